"""How well a candidate did on held-out rows: by a model's own criterion, or by a user's scorer."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.learning.calibration import class_scores, fit_temperature, probabilities
from qkern.learning.data import TrainingData
from qkern.learning.influences import jackknife_influences, summed_influences

Scoring = str | Callable[..., float]
"""One of scikit-learn's scorers, or its name."""

_JACKKNIFE_BLOCKS = 20
"""Not tuned. It leaves a standard error 19 degrees of freedom, for 40 calls of a scorer."""
_SCORERS_WITH_POSITIVE_CLASS = (
    "f1",
    "precision",
    "recall",
    "jaccard",
    "average_precision",
    "neg_brier_score",
    "d2_brier_score",
)
"""These take the label 1 as the positive class."""
_LOGARITHMIC_ERRORS = re.compile("poisson_deviance|gamma_deviance|squared_log_error")
LEAST_POSITIVE_SHARE = 1e-6
"""For an error of logarithms, a prediction counts as at least this share of the mean target. One of
0 or less is then punished hard, but not infinitely. Not tuned."""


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
        """The temperature that turns these decisions into the best calibrated probabilities."""
        return fit_temperature(self.outputs, self.data.y, self.data.weights)


def row_scores(outputs: Array, data: TrainingData) -> Array:
    """Each row's share of R², or 1 for a right class and 0 for a wrong one."""
    if data.classifies:
        predicted = outputs > 0 if outputs.ndim == 1 else outputs.argmax(axis=1)
        return (predicted == data.y).astype(float)
    scores = 1 - np.square((outputs - data.y) / data.spread)
    return scores.mean(axis=-1) if data.y.ndim > 1 else scores


def score(trial: Trial, scoring: Scoring | None) -> float:
    """A trial's score, by a scorer or else by the model's own criterion."""
    if scoring is None:
        return float(trial.row_scores @ trial.data.weights / trial.data.weights.sum())
    return apply_scorer(scoring, trial.data, trial.outputs)


def standard_error(trial: Trial, rival: Trial, scoring: Scoring | None) -> float:
    """The standard error of the difference between two trials' scores on the same rows."""
    data = trial.data
    if scoring is None:
        shares = data.weights / data.weights.sum()
        gains = trial.row_scores - rival.row_scores
        # Only a group or an order makes clusters here, as a search for copies would slow each fit.
        are_related = data.groups is not None or data.order is not None
        clusters = data.clusters() if are_related else np.arange(len(data))
        return float(np.linalg.norm(summed_influences(shares * (gains - gains @ shares), clusters)))
    # A scorer need not be a mean over rows, so this is the jackknife. No class is left out whole.
    differences = []
    for rows, _ in data.folds(np.random.default_rng(0), _JACKKNIFE_BLOCKS):
        if not data.classifies or set(data.y[rows]) == set(data.y):
            part = data.take(rows)
            own_score = apply_scorer(scoring, part, trial.outputs[rows])
            differences.append(own_score - apply_scorer(scoring, part, rival.outputs[rows]))
    return float(np.linalg.norm(jackknife_influences(np.array(differences))))


def apply_scorer(
    scoring: Scoring,
    data: TrainingData,
    outputs: Array,
    temperature: float | None = None,
    called_methods: set[str] | None = None,
) -> float:
    """What a scorer gives a model whose predictions or decisions for `data` are `outputs`.

    Probabilities take the `temperature`, or else the one that fits these rows best. The names of
    the model's methods that the scorer calls are added to `called_methods`.
    """
    if called_methods is None:
        called_methods = set()
    model: _KnownOutputs
    if data.classes is None:
        y, predictions = data.unscaled(data.y), data.unscaled(outputs)
        if needs_positive_predictions(scoring):
            predictions = np.maximum(predictions, LEAST_POSITIVE_SHARE * np.abs(y).mean())
        model = _KnownPredictions(data, predictions, temperature, called_methods)
    else:
        model = _KnownDecisions(data, outputs, temperature, called_methods)
        model.classes_ = data.classes
        if scoring in _SCORERS_WITH_POSITIVE_CLASS and 1 not in data.classes.tolist():
            model.classes_ = np.arange(data.n_classes)  # so the later of two classes is positive
        y = model.classes_[data.y]
    weights = {"sample_weight": data.sample_weight} if np.ptp(data.sample_weight) else {}
    scorer = get_scorer(scoring)
    try:
        return float(scorer(model, data.X, y, **weights))
    except (ValueError, AttributeError, TypeError, IndexError) as error:
        raise ValueError(
            f"{setting('scoring', scoring)} cannot score this {data.task}: {error} Give one of "
            "scikit-learn's get_scorer_names(), or a function of (model, X, y, sample_weight=None)."
        ) from error


def needs_positive_predictions(scoring: Scoring) -> bool:
    """Whether a scorer takes the logarithm of predictions, which a regressor may make negative."""
    return bool(_LOGARITHMIC_ERRORS.search(str(scoring)))


class _KnownOutputs(BaseEstimator):
    """Stands in for a fitted model before a scorer, with outputs that are known already."""

    def __init__(
        self,
        data: TrainingData,
        outputs: Array,
        temperature: float | None,
        called_methods: set[str],
    ) -> None:
        self.data = data
        self.outputs = outputs
        self.temperature = temperature
        self.called_methods = called_methods

    def outputs_for(self, X: Array, method: str) -> Array:
        """The outputs, for a scorer that has called `method` on the rows that they belong to."""
        if X is not self.data.X:
            raise ValueError("A scoring function can only ask about the rows that it is given.")
        self.called_methods.add(method)
        return self.outputs


class _KnownPredictions(RegressorMixin, _KnownOutputs):
    """The stand-in for a regressor."""

    def predict(self, X: Array) -> Array:
        return self.outputs_for(X, "predict")


class _KnownDecisions(ClassifierMixin, _KnownOutputs):
    """The stand-in for a classifier, whose labels and probabilities follow from its decisions."""

    classes_: Array

    def decision_function(self, X: Array) -> Array:
        return self.outputs_for(X, "decision_function")

    def predict(self, X: Array) -> Array:
        return self.classes_[class_scores(self.outputs_for(X, "predict")).argmax(axis=1)]

    def predict_proba(self, X: Array) -> Array:
        decisions = self.outputs_for(X, "predict_proba")
        temperature = self.temperature
        if temperature is None:
            temperature = fit_temperature(decisions, self.data.y, self.data.weights)
        return probabilities(decisions, temperature)
