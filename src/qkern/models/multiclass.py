"""From the decisions of binary models to classes and probabilities."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.rows import Array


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


class CalibratedClassifier(DecidingClassifier):
    """Has `predict_proba` if it is asked to: its fit then sets `temperature_` on held-out rows."""

    probability: bool
    temperature_: float

    def _wants_probabilities(self) -> bool:
        if not self.probability:
            raise AttributeError("predict_proba needs probability=True when the model is fitted.")
        return True

    @available_if(_wants_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """A probability for each of `classes_`. The largest is that of the predicted class."""
        decisions = self.decision_function(X)
        check_is_fitted(self, "temperature_", msg="Fit the model again, with probability=True.")
        return probabilities(decisions, self.temperature_)


def class_scores(decisions: Array) -> Array:
    """A column for each class, also for binary decisions."""
    return decisions if decisions.ndim == 2 else np.column_stack([-decisions, decisions]) / 2


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(n_classes) for b in range(a + 1, n_classes)]


def one_vs_one(pair_decisions: Array, n_classes: int) -> Array:
    """Combine a column for each of `class_pairs`, positive for its second class, into decisions.

    A class's score is its margin against its closest rival, so only a class that beats all others
    is positive. Where none does, the class with the most votes takes the highest of the scores.
    """
    return pair_decisions[:, 0] if n_classes == 2 else _deciding_pairs(pair_decisions, n_classes)[0]


def one_vs_one_std(pair_decisions: Array, pair_stds: Array, n_classes: int) -> Array:
    """The standard errors of `one_vs_one`: each is that of the pair that sets the score."""
    if n_classes == 2:
        return pair_stds[:, 0]
    return np.take_along_axis(pair_stds, _deciding_pairs(pair_decisions, n_classes)[1], axis=1)


def _deciding_pairs(pair_decisions: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's score, and the pair that it comes from."""
    ends, rows = np.array(class_pairs(n_classes)), np.arange(len(pair_decisions))
    scores = np.empty((len(rows), n_classes))
    pairs, votes = np.empty((2, len(rows), n_classes), int)
    for own in range(n_classes):
        columns, is_second = np.nonzero(ends == own)
        margins = pair_decisions[:, columns] * (2 * is_second - 1)
        closest = margins.argmin(axis=1)
        scores[:, own], pairs[:, own] = margins[rows, closest], columns[closest]
        votes[:, own] = np.where(is_second, margins > 0, margins >= 0).sum(axis=1)
    elected, highest = votes.argmax(axis=1), scores.argmax(axis=1)
    for table in (scores, pairs):
        table[rows, elected], table[rows, highest] = table[rows, highest], table[rows, elected]
    return scores, pairs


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
