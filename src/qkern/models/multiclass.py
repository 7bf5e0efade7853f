"""From the decisions of binary models to classes and probabilities."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin

from qkern.support.rows import Array


class DecidingClassifier(ClassifierMixin):
    """Predicts from `decision_function`: shape (rows,) for two classes, else (rows, classes).

    A positive binary decision means `classes_[1]`. An exact tie goes to the earlier class.
    """

    classes_: Array
    decision_function: Any

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        winners = class_scores(self.decision_function(X)).argmax(axis=1)
        return self.classes_[winners]


def class_scores(decisions: Array) -> Array:
    """A column for each class, also for binary decisions."""
    return decisions if decisions.ndim == 2 else np.column_stack([-decisions, decisions]) / 2


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(n_classes) for b in range(a + 1, n_classes)]


def one_vs_one(pair_decisions: Array, n_classes: int) -> Array:
    """Combine a column for each of `class_pairs`, positive for its second class, into decisions.

    Votes decide, and the summed decisions, squashed to under a third of a vote, break ties.
    """
    if n_classes == 2:
        return pair_decisions[:, 0]
    first, second = np.eye(n_classes)[np.array(class_pairs(n_classes)).T]
    votes = (pair_decisions > 0) @ second + (pair_decisions <= 0) @ first
    margins = pair_decisions @ (second - first)
    return votes + margins / (3 * (np.abs(margins) + 1))


def fit_temperature(decisions: Array, codes: Array, weights: Array | None = None) -> float:
    """The temperature at which `probabilities` of held-out decisions have the least log loss.

    Labels are smoothed as in Platt's method, so that separable data does not give certainty.
    """
    scores = class_scores(decisions)
    n_rows, n_classes = scores.shape
    doubt = 1 / (n_rows + n_classes)
    targets = np.eye(n_classes)[codes] * (1 - n_classes * doubt) + doubt
    unit = float(np.ptp(scores, axis=1).mean()) or 1.0

    def loss(log_temperature: float) -> float:
        logs = log_softmax(scores / (unit * np.exp(log_temperature)), axis=1)
        return -np.average((targets * logs).sum(axis=1), weights=weights)

    return unit * float(np.exp(minimize_scalar(loss, bounds=(-8, 4), method="bounded").x))


def probabilities(decisions: Array, temperature: float = 1.0) -> Array:
    """The softmax of the decisions. It keeps their order, so the largest agrees with `predict`."""
    return softmax(class_scores(decisions) / temperature, axis=1)
