"""Subsamples and folds for models that tune themselves on their training rows."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit
from sklearn.utils import check_random_state

from qkern._utils.rows import Array
from qkern.learning.repeats import repeat_by_chance

Fold = tuple[Array, Array]
"""The numbers of the rows to train on, and of those held out."""


def generator(random_state: Any) -> np.random.Generator:
    """The source of a fit's random choices. None is a fixed seed, so equal fits are equal."""
    state = check_random_state(0 if random_state is None else random_state)
    return np.random.default_rng(state.randint(2**31))


def subsample(strata: Array, most: int, rng: np.random.Generator) -> Array:
    """`most` sorted row numbers, in proportion to the strata, but with some rows of each first."""
    if len(strata) <= most:
        return np.arange(len(strata))
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.arange(len(order)) - np.repeat(starts, counts)
    floor = max(1, most // (10 * len(counts)))
    priority = np.where(ranks < floor, ranks - floor, ranks / np.repeat(counts, counts))
    return np.sort(order[np.argpartition(priority, most - 1)[:most]])


def merged(folds: Sequence[Fold]) -> Fold:
    """One that holds out what any of these does, and trains on what all do."""
    trains, tests = zip(*folds, strict=True)
    return reduce(np.intersect1d, trains), np.sort(np.concatenate(tests))


def quantile_strata(y: Array, count: int = 10) -> Array:
    """Strata of equal size for a continuous target. Several outputs go by their mean rank."""
    if y.ndim > 1:
        y = np.argsort(np.argsort(y, axis=0, kind="stable"), axis=0).sum(axis=1)
    return np.argsort(np.argsort(y, kind="stable")) * count // len(y)


def linked_rows(X: Array, groups: Array | None, most: float = 0.5) -> Array:
    """Numbers from 0, equal for rows that share their values or their group, also by a chain.

    Equal rows would reward recall. But if a chain takes over `most` of all rows, only groups count.
    Nor are equal rows linked where chance explains them, as new rows will then repeat them too.
    """
    distinct, twins, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    twins = np.arange(len(X)) if repeat_by_chance(distinct, counts) else twins.ravel()
    if groups is None:
        return twins
    groups = np.unique(groups, return_inverse=True)[1]
    graph = coo_array((np.ones(len(X)), (twins, len(X) + groups)), shape=(2 * len(X),) * 2)
    sets = np.unique(connected_components(graph, directed=False)[1][twins], return_inverse=True)[1]
    return sets if np.bincount(sets).max() <= most * len(X) else groups


class GroupedFolds(BaseCrossValidator):
    """Stratified folds that keep `linked_rows` together, whatever the order of the rows.

    There are fewer than `n_splits` if there are fewer sets of rows, and none for a single one.
    scikit-learn's `StratifiedGroupKFold` would take longer than a small model's whole tuning.
    """

    def __init__(self, n_splits: int = 5, random_state: Any = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits if X is None else len(list(self.split(X, y, groups)))

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[Fold]:
        """y holds the strata."""
        sets, strata = linked_rows(X, groups), np.unique(y, return_inverse=True)[1]
        # Sets are dealt in turn: by their rarest stratum, and within it the largest first.
        rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
        rarest = np.lexsort((rarity[strata], sets))[np.searchsorted(np.sort(sets), np.unique(sets))]
        order = np.random.default_rng(self.random_state).permutation(len(rarest))
        order = order[np.lexsort((-np.bincount(sets)[order], strata[rarest[order]]))]
        if len(order) > 1:
            yield from PredefinedSplit((np.argsort(order) % self.n_splits)[sets]).split()
