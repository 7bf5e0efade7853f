"""Subsamples and folds for models that tune themselves on their training rows."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.utils import check_random_state

from qkern._utils.rows import Array

Fold = tuple[Array, Array]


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


def quantile_strata(y: Array, count: int = 10) -> Array:
    """Strata of equal size for a continuous target."""
    return np.argsort(np.argsort(y, kind="stable")) * count // len(y)


def fold_count(n_rows: int) -> int:
    """More folds for fewer rows, where each held-out row is a larger loss and fits are cheap."""
    return 10 if n_rows <= 60 else 5 if n_rows <= 600 else 3


def folds(X: Array, strata: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    """Stratified (train, test) row numbers. Equal rows stay together, or they would reward recall.

    The folds do not depend on the order of the rows. There are fewer than `count` when there are
    fewer distinct rows, and none for a single one.
    """
    _, first, group = np.unique(X, axis=0, return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    order = order[np.argsort(strata[first[order]], kind="stable")]
    fold_of_row = (np.argsort(order) % count)[group.ravel()]
    splits = [
        (np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k)) for k in range(count)
    ]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def median_distance(X: Array, rng: np.random.Generator) -> float:
    """The median distance between distinct rows, from at most 500 of them; 1 if there are none."""
    distances = pdist(X[rng.choice(len(X), 500, replace=False)] if len(X) > 500 else X)
    distances = distances[distances > 0]
    return float(np.median(distances)) if len(distances) else 1.0
