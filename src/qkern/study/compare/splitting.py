"""Which rows must stay together, and the folds that keep them so."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qkern._utils.rows import Array
from qkern.models.base import row_weights
from qkern.selection import splitting as selection

INNER_FOLDS = 3


def strata_of(y: Array, classifies: bool) -> Array:
    return y if classifies else selection.quantile_strata(y)


def join_duplicates(X: Array, groups: Array | None) -> Array:
    """Numbers from 0, equal for rows that share their values or their group, also by a chain."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(X + 0.0), index=False)  # −0 becomes 0
    twins = pd.factorize(hashes)[0]
    if groups is None:
        return twins
    links = (twins, len(X) + pd.factorize(groups)[0])
    graph = coo_array((np.ones(len(X)), links), shape=(2 * len(X), 2 * len(X)))
    return pd.factorize(connected_components(graph, directed=False)[1][twins])[0]


def assign_folds(groups: Array, strata: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Groups go, largest first, to the fold with the fewest rows like theirs."""
    groups = pd.factorize(groups)[0]
    members = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(members, (groups, strata), 1)
    order = rng.permutation(len(members))
    order = order[np.argsort(-members.sum(axis=1)[order], kind="stable")]
    held = np.zeros((min(count, len(members)), members.shape[1]))
    fold_of_group = np.empty(len(members), int)
    for group in order:
        fold = np.lexsort((held.sum(axis=1), held @ members[group]))[0]
        fold_of_group[group] = fold
        held[fold] += members[group]
    return fold_of_group[groups]


@dataclass(frozen=True)
class Rows:
    """All that an entrant may learn from. A classification's `y` holds class numbers."""

    X: Array
    y: Array
    groups: Array
    classifies: bool
    balanced: bool
    seed: int
    most_tuning_rows: int

    @property
    def class_weight(self) -> str | None:
        return "balanced" if self.balanced else None

    @cached_property
    def weights(self) -> Array:
        return row_weights(self.X, self.y, None, self.class_weight)

    @property
    def strata(self) -> Array:
        return strata_of(self.y, self.classifies)

    @cached_property
    def tuning(self) -> tuple[Array, list[selection.Fold]]:
        """The rows that every entrant tunes on, and (train, test) positions among them."""
        rng = selection.generator(self.seed)
        chosen = selection.subsample(self.strata, self.most_tuning_rows, rng)
        folds = assign_folds(self.groups[chosen], self.strata[chosen], INNER_FOLDS, rng)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in set(folds)]
        return chosen, [(train, test) for train, test in splits if len(train)]
