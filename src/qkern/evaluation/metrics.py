"""What held-out outputs score, and how much each cluster of rows moves that score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from qkern._utils.params import positive_label
from qkern._utils.remarks import ignoring_warnings
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.evaluation.weighted_metrics import OF_ANY_TARGET, OF_TWO_CLASSES
from qkern.evaluation.within_folds import is_named_ranking, mean_within
from qkern.learning.data import REGRESSION, TrainingData
from qkern.learning.scoring import apply_scorer

ACCURACY, BALANCED_ACCURACY, R2 = "accuracy", "balanced_accuracy", "r2"
PREDICT, DECIDE, PROBABILITIES = "predict", "decision_function", "predict_proba"
SHARES = (ACCURACY, BALANCED_ACCURACY, "f1", "precision", "recall", "jaccard", "roc_auc")
"""How the names begin of the metrics that lie between 0 and 1."""
_ALIASES = {
    "auc": "roc_auc",
    "ap": "average_precision",
    "mcc": "matthews_corrcoef",
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "brier": "neg_brier_score",
}
_LABELS = {R2: "R²", "roc_auc": "ROC-AUC", "f1": "F1", "matthews_corrcoef": "MCC"}
_FOR_MORE_CLASSES = {"roc_auc": "roc_auc_ovr"} | {
    name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")
}
_REGRESSION = ("r2", "explained", "d2_absolute", "neg_mean", "neg_median", "neg_root", "neg_max")
_BLOCKS, _FEWER_BLOCKS, _MANY_ROWS, _MEDIAN_BLOCKS = 40, 20, 20_000, 8


def metric_for(classifies: bool, balanced: bool) -> str:
    return R2 if not classifies else BALANCED_ACCURACY if balanced else ACCURACY


def metric_label(name: str) -> str:
    words = name if "(" in name else name.replace("neg_", "negative ").replace("_", " ")
    return _LABELS.get(name, words)


def implied_task(scoring: Any) -> Any:
    """A metric of errors says that whole numbers are no classes."""
    is_for_numbers = isinstance(scoring, str) and _full_name(scoring).startswith(_REGRESSION)
    return REGRESSION if is_for_numbers else None


def _full_name(scoring: str) -> str:
    name = scoring.lower().replace("-", "_").replace(" ", "_")
    return f"neg_{name}" if f"neg_{name}" in get_scorer_names() else _ALIASES.get(name, name)


def checked_scoring(scoring: Any, classifies: bool) -> Any:
    """A scorer, or scikit-learn's name for one. Short names such as "mae" are taken too."""
    if not isinstance(scoring, str):
        if not callable(scoring):
            raise ValueError(f"scoring is one scorer or its name; got {scoring!r}.")
        return scoring
    if (name := _full_name(scoring)) not in get_scorer_names():
        raise ValueError(
            f"There is no metric {scoring!r}. Give roc_auc, average_precision, f1, mcc, log_loss, "
            "accuracy, balanced_accuracy, r2, mae, or another of scikit-learn's get_scorer_names()."
        )
    if name.startswith(_REGRESSION) == classifies:
        task = "classification" if classifies else "regression"
        raise ValueError(f"The task is {task}, which {scoring!r} cannot score. See `task`.")
    if name == "neg_max_error":
        raise ValueError(
            "The largest error of some rows says little of that of others, so it has no interval. "
            'Use scoring="neg_root_mean_squared_error" or "neg_mean_absolute_error".'
        )
    return name


@dataclass(frozen=True)
class Metric:
    """A scorer for the targets of `data`. Higher is better.

    Outputs are what its `response` gives: numbers, or positions among the classes; or else scores
    or probabilities, with a column for each class or one for the later of two.
    """

    scoring: Any
    data: TrainingData
    response: str = PREDICT
    folds: Array | None = None
    """Each row's, if it is to be ranked only among the rows of that fold."""

    @classmethod
    def of(cls, scoring: Any, data: TrainingData) -> Self:
        """It tries the scorer, so that one which does not suit these targets fails at once."""
        scoring = checked_scoring(scoring, data.classifies)
        if data.n_classes > 2 and scoring in _FOR_MORE_CLASSES:
            raise ValueError(
                f"{scoring} is for two classes, and the target has {data.n_classes}. "
                f"Use {_FOR_MORE_CLASSES[scoring]}."
            )
        # A scorer gets no columns, as those that are prepared are not the ones that it expects.
        metric = cls(scoring, data.with_rows(data.X[:, :0]))
        if metric.has_formula:
            return metric
        asked: set[str] = set()
        metric._apply(metric.data, metric._decisions(data.y), asked)
        response = asked.pop() if len(asked) == 1 else PROBABILITIES
        return replace(metric, response=response if data.classifies else PREDICT)

    @property
    def name(self) -> str:
        if isinstance(scoring := self.scoring, str):
            return scoring
        return f"{scoring.__name__}()" if hasattr(scoring, "__name__") else repr(scoring)

    @property
    def has_formula(self) -> bool:
        return self.scoring in (ACCURACY, BALANCED_ACCURACY, R2)

    @cached_property
    def positive(self) -> int:
        """The position of the class that a metric of two classes looks for."""
        classes: Any = self.data.classes
        return 0 if classes.tolist()[0] == self._positive_label else 1

    @property
    def _positive_label(self) -> Any:
        return positive_label(get_scorer(self.scoring))

    def remarks(self) -> list[str]:
        data: Any = self.data
        if data.n_classes != 2 or (self.response == PREDICT and self._positive_label is None):
            return []
        label = quoted(data.classes[self.positive])
        return [f"The positive class of {metric_label(self.name)} is {label}."]

    @property
    def is_by_class(self) -> bool:
        """Whether a row of a rare class counts for more."""
        by_row = self.name.startswith((ACCURACY, "top_k", "neg_", "d2_"))
        return self.data.classifies and not (by_row or self.name.endswith(("_micro", "_weighted")))

    @cached_property
    def ranks(self) -> bool:
        """Whether it sees only the order of the rows' outputs."""
        if self.response == PREDICT or isinstance(self.scoring, str):
            return is_named_ranking(self.scoring) and self.response != PREDICT
        count = self.data.n_classes
        shares = np.random.default_rng(0).dirichlet(np.ones(count), len(self.data))
        pair = (
            (shares[:, 1], shares[:, 1] / 2) if count == 2 else (shares, shares / 2 + 0.5 / count)
        )
        return math.isclose(*map(self.value, pair))

    @cached_property
    def best(self) -> float:
        """The score of outputs that are all right."""
        data = self.data
        if self.has_formula:
            return 1.0
        is_scored = self.response != PREDICT and data.n_classes > 2
        return self.value(np.eye(data.n_classes)[data.y] if is_scored else data.y)

    @cached_property
    def unit(self) -> float:
        """1, or for an error in the target's units that of always predicting the mean."""
        if self.data.classifies or self.name.startswith((R2, "explained", "d2")):
            return 1.0
        span = self.best - self.value(np.full(len(self.data), self.data.y.mean()))
        return span if 0 < span < np.inf else 1.0

    def take(self, rows: Array) -> Self:
        folds = None if self.folds is None else self.folds[rows]
        return replace(self, data=self.data.take(rows), folds=folds)

    def value(self, outputs: Array) -> float:
        """NaN where it is undefined, as it may be on a few rows."""
        if self.has_formula:
            return float(self._row_scores(outputs).mean())
        return float(self._of_subsets(outputs, np.ones((1, len(outputs)), bool))[0])

    def influences(self, outputs: Array, clusters: Array) -> Array:
        """Terms for independent sets of rows, whose squares add up to the score's variance.

        They are the delta method's where there is a formula, and else the jackknife's, over blocks
        of clusters. Those of two models subtract to give the terms of their difference.
        """
        if self.has_formula:
            sums = np.bincount(clusters, self._residuals(outputs)) / len(outputs)
            return (sums - sums.mean()) * (len(sums) / max(1, len(sums) - 1)) ** 0.5
        count = _BLOCKS if len(outputs) <= _MANY_ROWS else _FEWER_BLOCKS
        # A median moves in steps, and only a large block takes enough of them.
        count = min(_MEDIAN_BLOCKS if "median" in self.name else count, clusters.max() + 1)
        blocks = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % count
        scores = self._of_subsets(outputs, blocks != np.arange(count)[:, None])
        is_defined = np.isfinite(scores)
        centre = scores[is_defined].mean() if is_defined.any() else 0.0
        return np.where(is_defined, centre - scores, 0) * ((count - 1) / count) ** 0.5

    def row_weights(self) -> Array:
        """What each row counts for in an accuracy, with a mean of 1."""
        if not self.is_by_class:
            return np.ones(len(self.data))
        counts = np.bincount(self.data.y)
        return len(self.data) / (np.count_nonzero(counts) * counts[self.data.y])

    def _of_subsets(self, outputs: Array, subsets: Array) -> Array:
        """The score of the rows that each row of `subsets` marks."""
        if self.folds is not None:
            pooled = replace(self, folds=None)

            def of_fold(rows: Array, own: Array) -> Array:
                return pooled.take(rows)._of_subsets(outputs[rows], own)

            return mean_within(self.data.y, self.folds, subsets, of_fold)
        y, formula = self.data.y, OF_ANY_TARGET.get(self.name)
        if self.data.n_classes == 2 and self.name in OF_TWO_CLASSES:
            formula = OF_TWO_CLASSES[self.name]
            if not self.positive:
                y, outputs = 1 - y, 1 - outputs if self.response == PREDICT else -outputs
        if formula is None:
            return np.array([self.take(rows)._by_scorer(outputs[rows]) for rows in subsets])
        with np.errstate(invalid="ignore", divide="ignore"):
            return formula(y, outputs, subsets.astype(float))

    def _by_scorer(self, outputs: Array) -> float:
        try:
            return self._apply(self.data, self._decisions(outputs))
        except ValueError:
            return np.nan

    def _row_scores(self, outputs: Array) -> Array:
        y = self.data.y
        if self.scoring == R2:
            return 1 - np.square((outputs - y) / self.data.spread)
        return (outputs == y) * self.row_weights()

    def _residuals(self, outputs: Array) -> Array:
        scores, y = self._row_scores(outputs), self.data.y
        if self.scoring == R2:  # the variance that it divides by is drawn too
            return scores - 1 + (1 - scores.mean()) * np.square((y - y.mean()) / self.data.spread)
        if self.scoring == ACCURACY:
            return scores - scores.mean()
        return scores - np.bincount(y, scores)[y] / np.bincount(y)[y]

    def _decisions(self, outputs: Array) -> Array:
        """Outputs as the scorer's stand-in takes them."""
        count = self.data.n_classes
        if not count or self.response == DECIDE:
            return 1.0 * outputs
        if self.response == PREDICT:
            return np.eye(count)[outputs] if count > 2 else 2.0 * outputs - 1
        shares = outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
        logs = np.log(np.maximum(shares, 1e-300))
        return logs if count > 2 else logs[:, 1] - logs[:, 0]

    def _apply(self, data: TrainingData, decisions: Array, asked: set[str] | None = None) -> float:
        with ignoring_warnings():  # of classes that these rows lack
            return apply_scorer(self.scoring, data, decisions, 1.0, asked)
