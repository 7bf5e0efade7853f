"""Subsamples and folds for models that tune themselves on their training rows."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit
from sklearn.utils import check_random_state

from qkern._utils.rows import Array
from qkern.learning.repeats import repeat_by_chance

Fold = tuple[Array, Array]
"""The numbers of the rows to train on, and of the rows that are held out."""

_RESERVED_PART = 10
"""With 10, a tenth of a subsample is split equally among the strata. Not tuned: it trades giving a
rare class enough rows against keeping the table's proportions."""


def generator(random_state: int | np.random.RandomState | None) -> np.random.Generator:
    """The source of a fit's random choices. None is a fixed seed, so equal fits are equal."""
    state = check_random_state(0 if random_state is None else random_state)
    return np.random.default_rng(state.randint(2**31))


def subsample(strata: Array, most: int, rng: np.random.Generator) -> Array:
    """`most` sorted row numbers, in proportion to the strata, but with some rows of each first."""
    if len(strata) <= most:
        return np.arange(len(strata))
    shuffled = rng.permutation(len(strata))
    rows = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, sizes = np.unique(strata[rows], return_index=True, return_counts=True)
    rank_in_stratum = np.arange(len(rows)) - np.repeat(starts, sizes)

    # Rows are taken by rising priority: each stratum's reserved rows, then equal shares of each.
    n_reserved = max(1, most // (_RESERVED_PART * len(sizes)))
    share_of_stratum = rank_in_stratum / np.repeat(sizes, sizes)
    priority = np.where(
        rank_in_stratum < n_reserved, rank_in_stratum - n_reserved, share_of_stratum
    )
    return np.sort(rows[np.argpartition(priority, most - 1)[:most]])


def merged(folds: Sequence[Fold]) -> Fold:
    """One fold: the union of the folds' test rows, and the intersection of their training rows."""
    trains, tests = zip(*folds, strict=True)
    return reduce(np.intersect1d, trains), np.sort(np.concatenate(tests))


def quantile_strata(y: Array, count: int = 10) -> Array:
    """Strata of equal size for a continuous target. Several outputs go by their mean rank."""
    if y.ndim > 1:
        y = _ranks(y).sum(axis=1)
    return _ranks(y) * count // len(y)


def linked_rows(X: Array, groups: Array | None, most: float = 0.5) -> Array:
    """A number from 0 for each row, which it shares with the rows that it must not be split from.

    Rows are linked if they share their values or their group, also by a chain of such links. Equal
    rows would reward recall. But if a chain takes over `most` of all rows, only groups count. Nor
    are equal rows linked where chance explains them, as new rows will then repeat them too.
    """
    distinct, value_ids, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    value_ids = np.arange(len(X)) if repeat_by_chance(distinct, counts) else value_ids.ravel()
    if groups is None:
        return value_ids
    group_ids = _numbered(groups)
    # The graph's nodes are the values and then the groups, and each row is an edge between two.
    edges = value_ids, len(X) + group_ids
    graph = coo_array((np.ones(len(X)), edges), shape=(2 * len(X), 2 * len(X)))
    _, component_of_node = connected_components(graph, directed=False)
    cluster_ids = _numbered(component_of_node[value_ids])
    if np.bincount(cluster_ids).max() > most * len(X):
        return group_ids
    return cluster_ids


class GroupedFolds(BaseCrossValidator):
    """Stratified folds that keep `linked_rows` together, whatever the order of the rows.

    There are fewer than `n_splits` if there are fewer clusters of rows, and none for a single one.
    scikit-learn's `StratifiedGroupKFold` would take longer than a small model's whole tuning.
    """

    def __init__(self, n_splits: int = 5, random_state: int | np.random.Generator = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(
        self, X: Array | None = None, y: Array | None = None, groups: Array | None = None
    ) -> int:
        if X is None or y is None:
            return self.n_splits
        return len(list(self.split(X, y, groups)))

    def split(self, X: Array, y: Array, groups: Array | None = None) -> Iterator[Fold]:
        """Deal the clusters to the folds in turn, like cards. y holds the strata."""
        cluster_ids = linked_rows(X, groups)
        sizes = np.bincount(cluster_ids)
        cluster_strata = _rarest_strata(cluster_ids, _numbered(y))
        # They are dealt stratum by stratum, the largest first, and otherwise at random.
        shuffled = np.random.default_rng(self.random_state).permutation(len(sizes))
        dealing_order = shuffled[np.lexsort((-sizes[shuffled], cluster_strata[shuffled]))]
        if len(dealing_order) > 1:
            fold_of_cluster = np.argsort(dealing_order) % self.n_splits
            yield from PredefinedSplit(fold_of_cluster[cluster_ids]).split()


def _rarest_strata(cluster_ids: Array, strata: Array) -> Array:
    """For each cluster, the stratum among its rows that is the rarest in the whole table."""
    commonness = _ranks(np.bincount(strata))
    rows = np.lexsort((commonness[strata], cluster_ids))
    _, first_of_cluster = np.unique(cluster_ids[rows], return_index=True)
    return strata[rows[first_of_cluster]]


def _ranks(values: Array) -> Array:
    """Each value's place, from 0, among the sorted values of its column. Ties keep their order."""
    return np.argsort(np.argsort(values, axis=0, kind="stable"), axis=0)


def _numbered(labels: Array) -> Array:
    """The labels as numbers from 0, in their sorted order."""
    return np.unique(labels, return_inverse=True)[1]
