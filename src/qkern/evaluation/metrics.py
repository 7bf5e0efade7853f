"""What held-out outputs score, and how much each cluster of rows moves that score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer

from qkern._utils.params import positive_label
from qkern._utils.remarks import Remark, ignoring_warnings
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.evaluation.metric_names import (
    ACCURACY,
    BALANCED_ACCURACY,
    R2,
    checked_scoring,
    metric_label,
)
from qkern.evaluation.weighted_metrics import OF_ANY_TARGET, OF_TWO_CLASSES
from qkern.evaluation.within_folds import is_named_ranking, mean_within_folds
from qkern.learning.calibration import among_classes
from qkern.learning.data import TrainingData
from qkern.learning.influences import jackknife_influences, summed_influences
from qkern.learning.scoring import (
    LEAST_POSITIVE_SHARE,
    Scoring,
    apply_scorer,
    needs_positive_predictions,
    row_scores,
)

# The methods of a model that a scorer may call.
PREDICT = "predict"
DECIDE = "decision_function"
PROBABILITIES = "predict_proba"

_SHARE_PREFIXES = (
    ACCURACY,
    BALANCED_ACCURACY,
    "average_precision",
    "f1",
    "jaccard",
    "precision",
    "recall",
    "roc_auc",
    "top_k",
)
"""How the names begin of the metrics that lie between 0 and 1."""
_JACKKNIFE_BLOCKS = 40
"""Not tuned. With 39 degrees of freedom, Student's t is 3% above its limit."""
_MANY_ROWS = 20_000
"""With more rows the jackknife takes half the blocks, to save time. Not tuned."""
_MEDIAN_BLOCKS = 8
"""A median moves in steps, and only leaving out a large block takes enough of them."""


@dataclass(frozen=True)
class PositiveClass(Remark):
    """The class that a metric of two classes looks for."""

    metric: str
    label: object

    def __str__(self) -> str:
        return f"The positive class of {metric_label(self.metric)} is {quoted(self.label)}."


@dataclass(frozen=True)
class PredictionsMadePositive(Remark):
    """A metric of logarithms is undefined for a prediction of 0 or less."""

    metric: str

    def __str__(self) -> str:
        return (
            f"For {metric_label(self.metric)}, a prediction of 0 or less counts as "
            f"{LEAST_POSITIVE_SHARE:g} of the mean target."
        )


@dataclass(frozen=True)
class Metric:
    """A scorer for the targets of `data`. Higher is better.

    Outputs are what its `response` gives: numbers, or positions among the classes; or else scores
    or probabilities, with a column for each class or one for the later of two.
    """

    scoring: Scoring
    data: TrainingData
    response: str = PREDICT
    folds: Array | None = None
    """Each row's fold, if it is to be ranked only among the rows of that fold."""

    @classmethod
    def of(cls, scoring: object, data: TrainingData) -> Self:
        """Try the scorer, which shows the method that it calls, and fails at once if it cannot."""
        metric = cls(checked_scoring(scoring, data), data).for_rows(data)
        if metric.has_formula:
            return metric
        called_methods: set[str] = set()
        metric._apply_scorer(data.y, called_methods)
        if not data.classifies:
            return metric
        # Probabilities also give labels and decisions, for a scorer that calls several methods.
        response = called_methods.pop() if len(called_methods) == 1 else PROBABILITIES
        return replace(metric, response=response)

    def for_rows(self, data: TrainingData) -> Self:
        """The same metric, for the targets of other rows."""
        # A scorer gets no columns, as the prepared ones are not those that it would expect.
        return replace(self, data=data.with_rows(data.X[:, :0]), folds=None)

    def take(self, rows: Array) -> Self:
        """The metric for some of its rows."""
        folds = None if self.folds is None else self.folds[rows]
        return replace(self, data=self.data.take(rows), folds=folds)

    @property
    def name(self) -> str:
        if isinstance(self.scoring, str):
            return self.scoring
        if hasattr(self.scoring, "__name__"):
            return f"{self.scoring.__name__}()"
        return repr(self.scoring)

    @property
    def has_formula(self) -> bool:
        """Whether it is a mean over rows, whose influences need no jackknife."""
        return self.scoring in (ACCURACY, BALANCED_ACCURACY, R2)

    @property
    def is_by_class(self) -> bool:
        """Whether a row of a rare class counts for more than one of a common class."""
        if not self.data.classifies or self.name.endswith(("_micro", "_weighted")):
            return False
        return not self.name.startswith((ACCURACY, "top_k", "neg_", "d2_"))

    def class_weight(self, has_uneven_classes: bool) -> Literal["balanced"] | None:
        """The `class_weight` of a model that is to score well by this metric.

        Uneven classes are weighed equally, unless that would spoil an accuracy or probabilities.
        """
        if self.name in (BALANCED_ACCURACY, "recall_macro"):
            return "balanced"
        needs_true_rates = self.response == PROBABILITIES and not self.is_by_class
        if has_uneven_classes and self.scoring != ACCURACY and not needs_true_rates:
            return "balanced"
        return None

    @cached_property
    def ranks(self) -> bool:
        """Whether it sees only the order of the rows' outputs, as ROC-AUC does."""
        if self.response == PREDICT:
            return False
        if isinstance(self.scoring, str):
            return is_named_ranking(self.scoring)
        # The user's own scorer does, if squeezing random probabilities leaves its value the same.
        n_classes = self.data.n_classes
        shares = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(self.data))
        if n_classes == 2:
            return math.isclose(self.value(shares[:, 1]), self.value(shares[:, 1] / 2))
        return math.isclose(self.value(shares), self.value((shares + 1 / n_classes) / 2))

    @cached_property
    def positive(self) -> int:
        """The position of the class that a metric of two classes looks for."""
        assert self.data.classes is not None
        return 0 if self.data.classes.tolist()[0] == self._positive_label else 1

    @property
    def is_share_of_one_class(self) -> bool:
        """Whether only the rows that are positive count, or only those that are called so."""
        return self.name in ("recall", "precision")

    def deciding_rows(self, outputs: Array) -> Array | None:
        """A mask of the rows whose number limits what a score of two classes can prove.

        It is None for a mean over all rows or over both classes, and for any other target.
        """
        is_mean_of_classes = self.has_formula or self.name.endswith("_macro")
        if self.data.n_classes != 2 or not self.is_by_class or is_mean_of_classes:
            return None
        if self.name == "precision":
            return outputs == self.positive
        if self._positive_label is not None and self.name != "roc_auc":
            return self.data.y == self.positive
        return self.data.y == np.bincount(self.data.y, minlength=2).argmin()

    @property
    def lowest(self) -> float | None:
        """The least value of a metric that lies between that and 1. None for any other metric."""
        if self.name == "matthews_corrcoef":
            return -1.0
        return 0.0 if self.name.startswith(_SHARE_PREFIXES) else None

    @cached_property
    def best(self) -> float:
        """The score of outputs that are all right."""
        data = self.data
        if self.has_formula:
            return 1.0
        has_column_per_class = self.response != PREDICT and data.n_classes > 2
        return self.value(np.eye(data.n_classes)[data.y] if has_column_per_class else data.y)

    @property
    def baseline(self) -> float:
        """The score of the best constant prediction, for a metric that `has_formula`."""
        if self.scoring == R2:
            return 0.0
        return float(np.bincount(self.data.y, self.row_weights()).max() / len(self.data))

    @cached_property
    def unit(self) -> float:
        """1, or for an error in the target's units, the error of always predicting the mean."""
        if self.data.classifies or self.name.startswith((R2, "explained", "d2")):
            return 1.0
        error = self.best - self.value(np.full(len(self.data), self.data.y.mean()))
        return error if 0 < error < np.inf else 1.0

    def remarks(self) -> list[Remark]:
        """What the user must know to read this metric's scores."""
        classes = self.data.classes
        if classes is None:
            is_bounded = needs_positive_predictions(self.scoring)
            return [PredictionsMadePositive(self.name)] if is_bounded else []
        has_positive_class = self.response != PREDICT or self._positive_label is not None
        if len(classes) == 2 and has_positive_class:
            return [PositiveClass(self.name, classes[self.positive])]
        return []

    def outputs_of(self, model: BaseEstimator, X: Any) -> Array:
        """A fitted model's outputs for the rows X, in the form that this metric takes."""
        classes = self.data.classes
        if classes is None:
            outputs = np.asarray(model.predict(X), float).reshape(len(X))
        elif self.response == PREDICT:
            labels = np.ravel(model.predict(X))
            outputs = classes.searchsorted(labels).clip(max=len(classes) - 1)
            if (classes[outputs] != labels).any():
                raise ValueError("It predicts values that are no labels of the target.")
        elif hasattr(model, PROBABILITIES):  # unlike decisions, these mean the same in every fold
            outputs = np.zeros((len(X), len(classes)))
            outputs[:, classes.searchsorted(model.classes_)] = model.predict_proba(X)
            if len(classes) == 2:
                # Taken from the positive class, so that its own probabilities have the same ties.
                outputs = outputs[:, 1] if self.positive else 1 - outputs[:, 0]
        else:
            seen = classes.searchsorted(model.classes_)
            outputs = among_classes(model.decision_function(X), seen, len(classes))
        if not np.isfinite(outputs).all():
            raise ValueError("It predicts NaN or infinity.")
        return outputs

    def value(self, outputs: Array) -> float:
        """The score of these outputs. It is NaN where undefined, as it may be on a few rows."""
        if self.has_formula:
            return float(self._row_scores(outputs).mean())
        all_rows = np.ones((1, len(outputs)), bool)
        return float(self._values_of_subsets(outputs, all_rows)[0])

    def influences(self, outputs: Array, clusters: Array) -> Array:
        """The influences of the clusters if there is a formula, and else of blocks of them."""
        if self.has_formula:
            return summed_influences(self.residuals(outputs) / len(outputs), clusters)
        n_clusters = clusters.max() + 1
        n_blocks = min(self._jackknife_blocks(), n_clusters)
        blocks = np.random.default_rng(0).permutation(n_clusters)[clusters] % n_blocks
        without_each_block = blocks != np.arange(n_blocks)[:, None]
        return jackknife_influences(self._values_of_subsets(outputs, without_each_block))

    def residuals(self, outputs: Array) -> Array:
        """Each row's term in the delta method, for a metric that `has_formula`. Their mean is 0."""
        scores, y = self._row_scores(outputs), self.data.y
        if self.scoring == R2:  # the variance that it divides by is drawn too
            return scores - 1 + (1 - scores.mean()) * np.square((y - y.mean()) / self.data.spread)
        if self.scoring == ACCURACY:
            return scores - scores.mean()
        mean_of_own_class = np.bincount(y, scores)[y] / np.bincount(y)[y]
        return scores - mean_of_own_class

    def row_weights(self) -> Array:
        """What each row counts for in an accuracy, with a mean of 1."""
        if not self.is_by_class:
            return np.ones(len(self.data))
        counts = np.bincount(self.data.y)
        return len(self.data) / (np.count_nonzero(counts) * counts[self.data.y])

    @property
    def _positive_label(self) -> object:
        return positive_label(get_scorer(self.scoring))

    def _jackknife_blocks(self) -> int:
        if "median" in self.name:
            return _MEDIAN_BLOCKS
        return _JACKKNIFE_BLOCKS if len(self.data) <= _MANY_ROWS else _JACKKNIFE_BLOCKS // 2

    def _row_scores(self, outputs: Array) -> Array:
        """The terms whose mean is the score, for a metric that `has_formula`."""
        if self.scoring == R2:
            return row_scores(outputs, self.data)
        return (outputs == self.data.y) * self.row_weights()

    def _values_of_subsets(self, outputs: Array, subsets: Array) -> Array:
        """The score of the rows that each row of the mask `subsets` marks."""
        if self.folds is not None:
            pooled = replace(self, folds=None)

            def values_in_fold(rows: Array, subsets_in_fold: Array) -> Array:
                return pooled.take(rows)._values_of_subsets(outputs[rows], subsets_in_fold)

            return mean_within_folds(self.data.y, self.folds, subsets, values_in_fold)

        y = self.data.y
        if self.name in OF_ANY_TARGET:
            formula = OF_ANY_TARGET[self.name]
        elif self.name in OF_TWO_CLASSES and self.data.n_classes == 2:
            formula = OF_TWO_CLASSES[self.name]
            if self.positive == 0:  # the formulas look for class 1
                y = 1 - y
                outputs = 1 - outputs if self.response == PREDICT else -outputs
        else:
            return np.array([self.take(rows)._value_by_scorer(outputs[rows]) for rows in subsets])
        with np.errstate(invalid="ignore", divide="ignore"):
            return formula(y, outputs, subsets.astype(float))

    def _value_by_scorer(self, outputs: Array) -> float:
        """The score from scikit-learn's scorer, or NaN if that refuses these rows."""
        try:
            return self._apply_scorer(outputs)
        except ValueError:
            return np.nan

    def _apply_scorer(self, outputs: Array, called_methods: set[str] | None = None) -> float:
        with ignoring_warnings():  # of classes that these rows lack
            decisions = self._as_decisions(outputs)
            return apply_scorer(self.scoring, self.data, decisions, 1.0, called_methods)

    def _as_decisions(self, outputs: Array) -> Array:
        """Decisions from which `apply_scorer`, at temperature 1, gets these outputs back."""
        n_classes = self.data.n_classes
        if not self.data.classifies or self.response == DECIDE:
            return outputs.astype(float)
        if self.response == PREDICT:
            return np.eye(n_classes)[outputs] if n_classes > 2 else 2.0 * outputs - 1
        shares = outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
        logs = np.log(np.maximum(shares, np.finfo(float).tiny))
        return logs if n_classes > 2 else logs[:, 1] - logs[:, 0]
