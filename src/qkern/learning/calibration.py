"""From a classifier's decisions to scores for each class, and to probabilities.

Decisions have shape (rows,) for two classes, positive for the later, and else (rows, classes).
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from qkern._utils.rows import Array

_LOG_TEMPERATURE_BOUNDS = (-8, 4)
"""In units of the scores' typical range. At e⁻⁸ every probability is 0 or 1, and at e⁴ all are
within 2% of each other, so nothing lies beyond."""
_DOUBTFUL_CLASSES = 3
"""The most made-up rows that smooth the labels. Laplace's rule adds one for each class, but with
many classes those would outweigh the real rows."""


def class_scores(decisions: Array) -> Array:
    """A column for each class, also for binary decisions."""
    return decisions if decisions.ndim == 2 else np.column_stack([-decisions, decisions]) / 2


def among_classes(decisions: Array, seen: Array, n_classes: int) -> Array:
    """Decisions among the `seen` classes, as decisions among all. The others get the least score.

    `n_classes` is 0 in a regression, whose outputs stay as they are.
    """
    if len(seen) == n_classes or n_classes == 0:
        return decisions
    known = class_scores(decisions)
    outputs = np.full((len(known), n_classes), known.min() - 1)
    outputs[:, seen] = known
    return outputs


def margins(decisions: Array, codes: Array) -> Array:
    """By how much each row's own class leads its closest rival."""
    scores = class_scores(decisions)
    is_own = codes[:, None] == np.arange(scores.shape[1])
    best_rival = np.where(is_own, -np.inf, scores).max(axis=1)
    return scores[is_own] - best_rival


def fit_temperature(decisions: Array, codes: Array, weights: Array | None = None) -> float:
    """The temperature at which `probabilities` of held-out decisions have the least log loss.

    Labels are smoothed as in Platt's method, so that separable data does not give certainty.
    """
    scores = class_scores(decisions)
    n_rows, n_classes = scores.shape
    doubt = min(1, _DOUBTFUL_CLASSES / n_classes) / (n_rows + n_classes)
    targets = np.eye(n_classes)[codes] * (1 - n_classes * doubt) + doubt
    unit = float(np.ptp(scores, axis=1).mean()) or 1.0

    def log_loss(log_temperature: float) -> float:
        logs = log_softmax(scores / (unit * np.exp(log_temperature)), axis=1)
        return -np.average((targets * logs).sum(axis=1), weights=weights)

    best = minimize_scalar(log_loss, bounds=_LOG_TEMPERATURE_BOUNDS, method="bounded")
    return unit * float(np.exp(best.x))


def probabilities(decisions: Array, temperature: float = 1.0) -> Array:
    """The softmax of the decisions. It keeps their order, so the largest agrees with `predict`."""
    return softmax(class_scores(decisions) / temperature, axis=1)
