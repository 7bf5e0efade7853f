"""The commonest metrics for many subsets of the rows at once, where a scorer would take seconds.

Each takes the targets, the outputs, and weights of shape (subsets, rows). For two classes, targets
and predictions are 1 for the positive class, and a score is higher for it.
"""

from collections.abc import Callable

import numpy as np

from qkern._utils.rows import Array

_LEAST_PROBABILITY = np.finfo(float).eps  # as scikit-learn's


def _mean_loss(loss: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda y, outputs, weights: -(weights @ loss(y, outputs)) / weights.sum(axis=1)


def _log_loss(y: Array, shares: Array) -> Array:
    own = shares[np.arange(len(y)), y] if shares.ndim == 2 else np.where(y, shares, 1 - shares)
    return -np.log(own.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))


def _f1(y: Array, predicted: Array, weights: Array) -> Array:
    return np.nan_to_num(2 * (weights @ (y * predicted)) / (weights @ (y + predicted)))


def _mcc(y: Array, predicted: Array, weights: Array) -> Array:
    truths, guesses, hits = (weights @ np.column_stack([y, predicted, y * predicted])).T
    total = weights.sum(axis=1)
    spread = truths * (total - truths) * guesses * (total - guesses)
    return np.nan_to_num((hits * total - truths * guesses) / np.sqrt(spread), posinf=0, neginf=0)


def _by_score(y: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of the positive rows and of the others at each score, from the highest down."""
    order = np.argsort(-scores)
    starts = np.flatnonzero(np.append(True, np.diff(scores[order]) != 0))
    weights = weights[:, order]
    positives = np.add.reduceat(weights * y[order], starts, axis=1)
    return positives, np.add.reduceat(weights, starts, axis=1) - positives


def _roc_auc(y: Array, scores: Array, weights: Array) -> Array:
    positives, negatives = _by_score(y, scores, weights)
    pairs = (negatives * (positives.cumsum(axis=1) - positives / 2)).sum(axis=1)
    return pairs / (positives.sum(axis=1) * negatives.sum(axis=1))


def _average_precision(y: Array, scores: Array, weights: Array) -> Array:
    positives, negatives = _by_score(y, scores, weights)
    precisions = positives.cumsum(axis=1) / (positives + negatives).cumsum(axis=1).clip(min=1)
    return (positives * precisions).sum(axis=1) / positives.sum(axis=1)


_squared_error = _mean_loss(lambda y, outputs: np.square(outputs - y))
OF_ANY_TARGET = {
    "neg_mean_absolute_error": _mean_loss(lambda y, outputs: np.abs(outputs - y)),
    "neg_mean_squared_error": _squared_error,
    "neg_root_mean_squared_error": lambda *given: -np.sqrt(-_squared_error(*given)),
    "neg_log_loss": _mean_loss(_log_loss),
}
OF_TWO_CLASSES = {
    "f1": _f1,
    "matthews_corrcoef": _mcc,
    "roc_auc": _roc_auc,
    "average_precision": _average_precision,
}
