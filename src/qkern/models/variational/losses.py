"""The loss of each row, from its measured means <f> and the biases b.

`means` and `signs` have a column for each circuit; a sign is +1 where the row is of that circuit's
class, and −1 elsewhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from qkern._utils.rows import Array

_LEAST_VARIANCE = 1e-3
"""Sampled means reach ±1 and mitigated ones pass it, so 1 − <f>² has a floor. Not tuned: it is
about what a single odd shot in 4,000 gives."""


class RowLosses(NamedTuple):
    """The losses, of shape (rows,), and their derivatives, of shape (rows, circuits)."""

    values: Array
    by_mean: Array
    by_bias: Array


def logistic(means: Array, bias: Array, signs: Array, sharpness: float) -> RowLosses:
    """log(1 + exp(−s·y·(<f> + b))), and for several circuits the cross-entropy of their softmax."""
    scores = sharpness * (means + bias)
    if scores.shape[1] == 1:
        errors = -signs * scores
        slopes = -sharpness * signs * expit(errors)
        return RowLosses(values=np.logaddexp(0, errors[:, 0]), by_mean=slopes, by_bias=slopes)
    is_own_class = signs > 0
    scores -= scores.max(axis=1, keepdims=True)  # so that no exponential overflows
    odds = np.exp(scores)
    totals = odds.sum(axis=1)
    slopes = sharpness * (odds / totals[:, None] - is_own_class)
    return RowLosses(values=np.log(totals) - scores[is_own_class], by_mean=slopes, by_bias=slopes)


def sigmoid(means: Array, bias: Array, signs: Array, sharpness: float) -> RowLosses:
    """The paper's chance of a wrong label after R = 2s² shots, summed over the circuits.

    sigmoid(√R·((1 − y·b)/2 − p_y)/√(2·p_y·(1 − p_y))), where p_y = (1 + y·<f>)/2.
    """
    unclipped = 1 - means**2
    variance = np.maximum(unclipped, _LEAST_VARIANCE)
    gain = -sharpness * signs / np.sqrt(variance)
    chances = expit(gain * (means + bias))
    by_bias = chances * (1 - chances) * gain
    # The mean moves the variance too, unless that is at its floor.
    through_variance = np.where(unclipped == variance, means * (means + bias) / variance, 0)
    by_mean = by_bias * (1 + through_variance)
    return RowLosses(values=chances.sum(axis=1), by_mean=by_mean, by_bias=by_bias)


def squared_error(means: Array, bias: Array, targets: Array) -> RowLosses:
    """(g·<f> + b − y)², for a regression. Its `means` have been multiplied by the gain g."""
    errors = means + bias - targets
    return RowLosses(values=np.square(errors[:, 0]), by_mean=2 * errors, by_bias=2 * errors)


LOSSES = {"logistic": logistic, "sigmoid": sigmoid}
