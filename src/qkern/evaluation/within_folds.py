"""A ranking metric that compares rows only with others of their fold.

A fold that holds more positive rows leaves fewer to train on, so its model scores all rows lower.
Where folds differ so, ranking their rows together makes a good model look worse than chance.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from qkern._utils.rows import Array


def is_named_ranking(scoring: Any) -> bool:
    return bool(re.search("roc_auc|average_precision", str(scoring)))


def can_rank_within(y: Array, folds: Array) -> bool:
    """Whether the folds that hold every class hold at least half of the rarest one."""
    counts = np.zeros((folds.max() + 1, y.max() + 1), int)
    np.add.at(counts, (folds, y), 1)
    rarest = counts[:, counts.sum(axis=0).argmin()]
    return bool(2 * rarest[counts.all(axis=1)].sum() >= max(1, rarest.sum()))


def mean_within(
    y: Array, folds: Array, subsets: Array, score: Callable[[Array, Array], Array]
) -> Array:
    """For the rows that each row of `subsets` marks. `score` takes a fold's rows, and its subsets.

    A fold counts by its pairs of unlike rows over its size, as in van Elteren's test. So one with
    few rows of a class, whose score is rough, counts for little.
    """
    totals, weights = np.zeros((2, len(subsets)))
    for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
        if not np.ptp(y[rows]):
            continue
        own = subsets[:, rows]
        counts = np.column_stack([own[:, y[rows] == c].sum(axis=1) for c in np.unique(y[rows])])
        sizes = counts.sum(axis=1)
        weight = sizes - np.square(counts).sum(axis=1) / sizes.clip(min=1)
        # All the subsets that leave this fold whole have the same score.
        keys = np.where(own.all(axis=1), -1, np.arange(len(own)))[weight > 0]
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        scores = np.full(len(own), np.nan)
        scores[weight > 0] = score(rows, own[weight > 0][first])[places]
        totals += np.nan_to_num(scores) * weight
        weights += np.isfinite(scores) * weight
    return np.divide(totals, weights, out=np.full(len(subsets), np.nan), where=weights > 0)
