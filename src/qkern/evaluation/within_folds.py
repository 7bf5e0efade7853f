"""A ranking metric that compares rows only with others of their fold.

A fold that holds more positive rows leaves fewer to train on, so its model scores all rows lower.
Where folds differ so, ranking their rows together makes a good model look worse than chance.
"""

from collections.abc import Callable

import numpy as np

from qkern._utils.rows import Array

FoldScore = Callable[[Array, Array], Array]
"""From the indices of a fold's rows, and masks of subsets of them, to each subset's score."""


def is_named_ranking(scoring: object) -> bool:
    """Whether a scorer's name shows that it ranks rows: ROC AUC, or average precision."""
    name = str(scoring)
    return "roc_auc" in name or "average_precision" in name


def can_rank_within(y: Array, folds: Array) -> bool:
    """Whether ranking within folds would score at least half of the rarest class.

    `folds` numbers each row's fold. Only a fold that holds every class has a score.
    """
    counts = np.zeros((folds.max() + 1, y.max() + 1), int)
    np.add.at(counts, (folds, y), 1)
    rarest_class = counts.sum(axis=0).argmin()
    has_every_class = counts.all(axis=1)
    n_rare = counts[:, rarest_class].sum()
    n_rare_scored = counts[has_every_class, rarest_class].sum()
    return bool(n_rare_scored > 0 and n_rare_scored >= n_rare / 2)


def mean_within_folds(y: Array, folds: Array, subsets: Array, score: FoldScore) -> Array:
    """For each subset of the rows, the weighted mean of its scores within the folds.

    `subsets` is a mask of shape (subsets, rows). A subset that no fold can score gets NaN.
    """
    weighted_sums = np.zeros(len(subsets))
    total_weights = np.zeros(len(subsets))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        if np.ptp(y[rows]) == 0:
            continue
        fold_subsets = subsets[:, rows]
        weights = _van_elteren_weights(y[rows], fold_subsets)
        has_two_classes = weights > 0
        scores = np.full(len(subsets), np.nan)
        scores[has_two_classes] = _scores_in_fold(score, rows, fold_subsets[has_two_classes])
        weighted_sums += np.nan_to_num(scores) * weights
        total_weights += np.where(np.isfinite(scores), weights, 0)
    means = np.full(len(subsets), np.nan)
    return np.divide(weighted_sums, total_weights, out=means, where=total_weights > 0)


def _van_elteren_weights(y: Array, subsets: Array) -> Array:
    """A fold's weight in each subset: its pairs of rows of unlike classes, over its size.

    These are the weights of van Elteren's stratified rank test. A fold with few rows of a class,
    whose score is rough, counts for little.
    """
    class_counts = np.column_stack([subsets[:, y == label].sum(axis=1) for label in np.unique(y)])
    sizes = class_counts.sum(axis=1)
    return sizes - np.square(class_counts).sum(axis=1) / sizes.clip(min=1)


def _scores_in_fold(score: FoldScore, rows: Array, subsets: Array) -> Array:
    """Each subset's score in one fold. All that leave the fold whole share one computation."""
    keys = np.arange(len(subsets))
    keys[subsets.all(axis=1)] = -1
    _, distinct, position_in_distinct = np.unique(keys, return_index=True, return_inverse=True)
    return score(rows, subsets[distinct])[position_in_distinct]
