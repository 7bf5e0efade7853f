"""The commonest metrics for many subsets of the rows at once, where a scorer would take seconds.

Each takes the targets, the outputs, and weights of shape (subsets, rows), and returns a score for
each subset. For two classes, targets and predictions are 1 for the positive class, and a decision
is higher for it. The names in the two tables are those of scikit-learn's scorers.
"""

from collections.abc import Callable

import numpy as np

from qkern._utils.rows import Array

WeightedMetric = Callable[[Array, Array, Array], Array]

_LEAST_PROBABILITY = np.finfo(float).eps
"""Where scikit-learn's `log_loss` clips a probability."""


def _weighted_means(values: Array, weights: Array) -> Array:
    """The mean of the rows' values in each subset."""
    return (weights @ values) / weights.sum(axis=1)


def _neg_mean_absolute_error(y: Array, predicted: Array, weights: Array) -> Array:
    return -_weighted_means(np.abs(predicted - y), weights)


def _neg_mean_squared_error(y: Array, predicted: Array, weights: Array) -> Array:
    return -_weighted_means(np.square(predicted - y), weights)


def _neg_root_mean_squared_error(y: Array, predicted: Array, weights: Array) -> Array:
    return -np.sqrt(_weighted_means(np.square(predicted - y), weights))


def _neg_log_loss(y: Array, probabilities: Array, weights: Array) -> Array:
    """The mean log of the probability that was given to the true class.

    `probabilities` has a column for each class, or is a vector for the positive one.
    """
    if probabilities.ndim == 2:
        of_true_class = probabilities[np.arange(len(y)), y]
    else:
        of_true_class = np.where(y, probabilities, 1 - probabilities)
    clipped = of_true_class.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return _weighted_means(np.log(clipped), weights)


def _f1(y: Array, predicted: Array, weights: Array) -> Array:
    """2·TP / (positives + predicted positives), or 0 where there are neither."""
    true_positives = weights @ (y * predicted)
    return np.nan_to_num(2 * true_positives / (weights @ (y + predicted)))


def _matthews_correlation(y: Array, predicted: Array, weights: Array) -> Array:
    """The correlation of the targets with the predictions, or 0 where either is constant."""
    sums = weights @ np.column_stack([y, predicted, y * predicted])
    positives, predicted_positives, true_positives = sums.T
    total = weights.sum(axis=1)
    covariance = true_positives * total - positives * predicted_positives
    variances = (
        positives * (total - positives) * predicted_positives * (total - predicted_positives)
    )
    return np.nan_to_num(covariance / np.sqrt(variances), posinf=0, neginf=0)


def _class_weights_by_decision(y: Array, decisions: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of the positive rows, and of the negative ones, at each distinct decision.

    Both have the shape (subsets, distinct decisions), with the highest decision first.
    """
    order = np.argsort(-decisions)
    tie_starts = np.flatnonzero(np.append(True, np.diff(decisions[order]) != 0))
    weights = weights[:, order]
    positives = np.add.reduceat(weights * y[order], tie_starts, axis=1)
    negatives = np.add.reduceat(weights, tie_starts, axis=1) - positives
    return positives, negatives


def _roc_auc(y: Array, decisions: Array, weights: Array) -> Array:
    """The share of (positive, negative) pairs that are ranked rightly. A tie counts as half."""
    positives, negatives = _class_weights_by_decision(y, decisions, weights)
    positives_above = positives.cumsum(axis=1) - positives / 2
    right_pairs = (negatives * positives_above).sum(axis=1)
    return right_pairs / (positives.sum(axis=1) * negatives.sum(axis=1))


def _average_precision(y: Array, decisions: Array, weights: Array) -> Array:
    """The mean, over the positive rows, of the precision with the threshold at that row."""
    positives, negatives = _class_weights_by_decision(y, decisions, weights)
    predicted_positives = (positives + negatives).cumsum(axis=1)
    precisions = positives.cumsum(axis=1) / predicted_positives.clip(min=1)
    return (positives * precisions).sum(axis=1) / positives.sum(axis=1)


OF_ANY_TARGET: dict[str, WeightedMetric] = {
    "neg_mean_absolute_error": _neg_mean_absolute_error,
    "neg_mean_squared_error": _neg_mean_squared_error,
    "neg_root_mean_squared_error": _neg_root_mean_squared_error,
    "neg_log_loss": _neg_log_loss,
}
OF_TWO_CLASSES: dict[str, WeightedMetric] = {
    "f1": _f1,
    "matthews_corrcoef": _matthews_correlation,
    "roc_auc": _roc_auc,
    "average_precision": _average_precision,
}
