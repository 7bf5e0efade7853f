"""How well a candidate did on held-out rows: by a model's own criterion, or by a user's scorer."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from qkern._utils.rows import Array
from qkern.learning.calibration import class_scores, fit_temperature, probabilities
from qkern.learning.data import TrainingData

_JACKKNIFE_BLOCKS = 20
_BINARY = [
    "f1",
    "precision",
    "recall",
    "jaccard",
    "average_precision",
    "neg_brier_score",
    "d2_brier_score",
]
"""These take 1 as positive. If no label is 1, they are given the classes' numbers."""


class Trial(NamedTuple):
    """What one setting gave rows that it was not trained on."""

    params: dict[str, Any]
    data: TrainingData
    """Those rows."""
    outputs: Array
    """A regression's predictions, or a classifier's decisions."""
    row_scores: Array
    """The model's own criterion, whose weighted mean is the score unless a scorer is given."""
    fitted: Any = None
    """Anything that the model wants back."""
    score: float = np.nan
    """Filled in by `select`."""

    def temperature(self) -> float:
        return fit_temperature(self.outputs, self.data.y, self.data.weights)


def row_scores(outputs: Array, data: TrainingData) -> Array:
    """Each row's share of R², or 1 for a right class and 0 for a wrong one."""
    if data.classifies:
        return 1.0 * ((outputs > 0 if outputs.ndim == 1 else outputs.argmax(axis=1)) == data.y)
    scores = 1 - np.square((outputs - data.y) / data.spread)
    return scores.mean(axis=-1) if data.y.ndim > 1 else scores


def score(trial: Trial, scoring: Any) -> float:
    if scoring is None:
        return float(trial.row_scores @ trial.data.weights / trial.data.weights.sum())
    return apply_scorer(scoring, trial.data, trial.outputs)


def standard_error(trial: Trial, rival: Trial, scoring: Any) -> float:
    """Of the difference between two scores on the same rows."""
    data = trial.data
    if scoring is None:
        shares, gains = data.weights / data.weights.sum(), trial.row_scores - rival.row_scores
        return float(np.linalg.norm(shares * (gains - gains @ shares)))
    # A scorer need not be a mean over rows, so this is the jackknife. No class is left out whole.
    folds = data.folds(np.random.default_rng(0), _JACKKNIFE_BLOCKS)
    parts = [rows for rows, _ in folds if not data.classifies or set(data.y[rows]) == set(data.y)]
    if len(parts) < 2:
        return 0.0
    own, other = (
        [apply_scorer(scoring, data.take(rows), each.outputs[rows]) for rows in parts]
        for each in (trial, rival)
    )
    return float(np.std(np.subtract(own, other)) * np.sqrt(len(parts) - 1))


def apply_scorer(
    scoring: Any,
    data: TrainingData,
    outputs: Array,
    temperature: float | None = None,
    asked: set[str] | None = None,
) -> float:
    """`asked` gets the names of the methods that the scorer calls."""
    asked = set() if asked is None else asked
    model: Any = _HeldOutRegressor(data, data.unscaled(outputs), temperature, asked)
    y = data.unscaled(data.y)
    if data.classes is not None:
        keeps_labels = not has_positive(scoring) or takes_1(scoring, data.classes)
        model = _HeldOutClassifier(data, outputs, temperature, asked)
        model.classes_ = data.classes if keeps_labels else np.arange(data.n_classes)
        y = model.classes_[y]
    weights = {"sample_weight": data.sample_weight} if np.ptp(data.sample_weight) else {}
    scorer = get_scorer(scoring)
    try:
        return float(scorer(model, data.X, y, **weights))
    except (ValueError, AttributeError, TypeError, IndexError) as error:
        raise ValueError(
            f"scoring={scoring!r} cannot score this {data.task}: {error} Give one of scikit-"
            "learn's get_scorer_names(), or a function of (model, X, y, sample_weight=None)."
        ) from error


def has_positive(scoring: Any) -> bool:
    return scoring in _BINARY


def takes_1(scoring: Any, classes: Array) -> bool:
    """Whether the positive class is the label 1, as in scikit-learn, and not the later of two."""
    return has_positive(scoring) and 1 in classes.tolist()


class _HeldOut(BaseEstimator):
    """Stands in for a fitted model before a scorer, with outputs that are known already."""

    def __init__(
        self, data: TrainingData, outputs: Array, temperature: float | None, asked: set[str]
    ) -> None:
        self.data, self.outputs, self.temperature, self.asked = data, outputs, temperature, asked

    def outputs_for(self, X: Array, method: str) -> Array:
        if X is not self.data.X:
            raise ValueError("A scoring function can only ask about the rows that it is given.")
        self.asked.add(method)
        return self.outputs


class _HeldOutRegressor(RegressorMixin, _HeldOut):
    def predict(self, X: Array) -> Array:
        return self.outputs_for(X, "predict")


class _HeldOutClassifier(ClassifierMixin, _HeldOut):
    classes_: Array

    def decision_function(self, X: Array) -> Array:
        return self.outputs_for(X, "decision_function")

    def predict(self, X: Array) -> Array:
        return self.classes_[class_scores(self.outputs_for(X, "predict")).argmax(axis=1)]

    def predict_proba(self, X: Array) -> Array:
        decisions, data = self.outputs_for(X, "predict_proba"), self.data
        return probabilities(
            decisions, self.temperature or fit_temperature(decisions, data.y, data.weights)
        )
