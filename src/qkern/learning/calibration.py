"""From a classifier's decisions to scores for each class, and to probabilities.

Decisions have shape (rows,) for two classes, positive for the later, and else (rows, classes).
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from qkern._utils.rows import Array


def class_scores(decisions: Array) -> Array:
    """A column for each class, also for binary decisions."""
    return decisions if decisions.ndim == 2 else np.column_stack([-decisions, decisions]) / 2


def among_classes(decisions: Array, seen: Array, n_classes: int) -> Array:
    """Decisions among the `seen` positions, as decisions among all. The others come last."""
    if len(seen) == n_classes or not n_classes:
        return decisions
    known = class_scores(decisions)
    outputs = np.full((len(known), n_classes), known.min() - 1)
    outputs[:, seen] = known
    return outputs


def margins(decisions: Array, codes: Array) -> Array:
    """By how much each row's own class leads its closest rival."""
    scores = class_scores(decisions)
    own = codes[:, None] == np.arange(scores.shape[1])
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)


def fit_temperature(decisions: Array, codes: Array, weights: Array | None = None) -> float:
    """The temperature at which `probabilities` of held-out decisions have the least log loss.

    Labels are smoothed as in Platt's method, so that separable data does not give certainty.
    """
    scores = class_scores(decisions)
    n_rows, n_classes = scores.shape
    doubt = min(1, 3 / n_classes) / (n_rows + n_classes)  # many classes would outweigh the rows
    targets = np.eye(n_classes)[codes] * (1 - n_classes * doubt) + doubt
    unit = float(np.ptp(scores, axis=1).mean()) or 1.0

    def loss(log_temperature: float) -> float:
        logs = log_softmax(scores / (unit * np.exp(log_temperature)), axis=1)
        return -np.average((targets * logs).sum(axis=1), weights=weights)

    return unit * float(np.exp(minimize_scalar(loss, bounds=(-8, 4), method="bounded").x))


def probabilities(decisions: Array, temperature: float = 1.0) -> Array:
    """The softmax of the decisions. It keeps their order, so the largest agrees with `predict`."""
    return softmax(class_scores(decisions) / temperature, axis=1)
