"""The names of metrics: those that a user may give, and those that are shown."""

import math

from sklearn.metrics import get_scorer_names

from qkern._utils.remarks import setting
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.scoring import Scoring

ACCURACY = "accuracy"
BALANCED_ACCURACY = "balanced_accuracy"
R2 = "r2"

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
_FOR_MORE_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    "f1": "f1_macro",
    "precision": "precision_macro",
    "recall": "recall_macro",
    "jaccard": "jaccard_macro",
}
_REGRESSION_PREFIXES = (
    R2,
    "explained",
    "d2_absolute",
    "neg_mean",
    "neg_median",
    "neg_root",
    "neg_max",
)


def default_scoring(classifies: bool, balanced: bool) -> str:
    """R², accuracy, or balanced accuracy where the classes are to count alike."""
    if not classifies:
        return R2
    return BALANCED_ACCURACY if balanced else ACCURACY


def metric_label(name: str) -> str:
    """A metric's name for a sentence. That of a function, such as "f()", stays as it is."""
    if name in _LABELS:
        return _LABELS[name]
    return name if "(" in name else name.replace("neg_", "negative ").replace("_", " ")


def score_text(score: float, unit: float, sign: str = "") -> str:
    """A score in writing, to a thousandth of the metric's unit. A `sign` of "+" shows one."""
    decimals = max(0, 3 - math.floor(math.log10(unit)))
    rounded = round(score, decimals) + 0.0  # the sum turns −0.0 into 0.0
    return f"{rounded:{sign},.{decimals}f}"


def implied_task(scoring: Scoring | None) -> str | None:
    """Regression for a metric of errors, which says that whole numbers are no classes."""
    if isinstance(scoring, str) and _full_name(scoring).startswith(_REGRESSION_PREFIXES):
        return REGRESSION
    return None


def checked_scoring(scoring: object, data: TrainingData) -> Scoring:
    """A scorer, or scikit-learn's name for one that suits the target. It takes "mae" too."""
    if not isinstance(scoring, str):
        if not callable(scoring):
            raise ValueError(f"scoring is one scorer or its name; got {scoring!r}.")
        return scoring
    name = _full_name(scoring)
    if name not in get_scorer_names():
        raise ValueError(
            f"There is no metric {scoring!r}. Give roc_auc, average_precision, f1, mcc, log_loss, "
            "accuracy, balanced_accuracy, r2, mae, or another of scikit-learn's get_scorer_names()."
        )
    if (implied_task(name) or CLASSIFICATION) != data.task:
        raise ValueError(
            f"The task is {data.task}, which {scoring!r} cannot score. See {setting('task')}."
        )
    if name == "neg_max_error":
        raise ValueError(
            "The largest error of some rows says little of that of others, so it has no interval. "
            f"Use {setting('scoring', 'rmse')} or {setting('scoring', 'mae')}."
        )
    if data.n_classes > 2 and name in _FOR_MORE_CLASSES:
        raise ValueError(
            f"{name} is for two classes, and the target has {data.n_classes}. "
            f"Use {_FOR_MORE_CLASSES[name]}."
        )
    return name


def _full_name(scoring: str) -> str:
    """scikit-learn's name for "MAE", "log-loss", "poisson deviance" and the like."""
    name = scoring.lower().replace("-", "_").replace(" ", "_")
    for prefix in ("neg_", "neg_mean_"):
        if prefix + name in get_scorer_names():
            return prefix + name
    return _ALIASES.get(name, name)
