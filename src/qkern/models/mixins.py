"""From a model's outputs to predictions and probabilities."""

from dataclasses import dataclass, field
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Auto
from qkern._utils.rows import Array
from qkern.learning.calibration import probabilities
from qkern.learning.data import TrainingData
from qkern.learning.target_scaling import OutputScaling, TargetScaling
from qkern.models.targets import left_out, with_scaled_outputs, with_scaled_target, without_outliers


@dataclass(init=False, eq=False, repr=False)
class Regressor(RegressorMixin):
    """For a `KernelMachine`, whose outputs are the target after `target_scaling_`, if any."""

    robust_target: bool | Auto = field(default="auto", kw_only=True)
    target_scaling_: TargetScaling | OutputScaling | None = field(init=False)
    outliers_: Array = field(init=False)

    def predict(self: Any, X: Any) -> Array:
        """Shape (rows,), or (rows, outputs) after a fit to several."""
        return self._unscaled(self._outputs(X))

    def _unscaled(self: Any, outputs: Array) -> Array:
        return self.target_scaling_.inverse(outputs) if self.target_scaling_ else outputs

    def _output_std(self: Any, rows: Array) -> Array:
        std = super()._output_std(rows)
        if not self.target_scaling_ or not std.any():
            return std
        return std * self.target_scaling_.inverse_slope(self._sums(rows))

    def _is_robust(self: Any) -> bool:
        return not self._is_given() if self.robust_target == "auto" else self.robust_target

    def _prepared(self: Any, data: TrainingData) -> TrainingData:
        kept = data = super()._prepared(data)
        if is_robust := self._is_robust():
            kept = without_outliers(data)
        if data.y.ndim > 1:
            kept = with_scaled_outputs(kept, is_robust)
        elif is_robust and getattr(self, "epsilon", "auto") == "auto":
            kept = with_scaled_target(kept)  # a given epsilon is in the target's own units
        self.target_scaling_, self.outliers_ = kept.target_scaling, left_out(data, kept)
        return kept


class Classifier(ClassifierMixin):
    """Predicts from `decision_function`: shape (rows,) for two classes, else (rows, classes).

    A positive binary decision means `classes_[1]`. An exact tie goes to the earlier class. A fit
    sets `temperature_`, unless the model has `probability=False`.
    """

    def predict(self: Any, X: Any) -> Array:
        """The class of each row."""
        decisions = self.decision_function(X)
        return self.classes_[
            decisions.argmax(axis=1) if decisions.ndim == 2 else 1 * (decisions > 0)
        ]

    def _wants_probabilities(self) -> bool:
        if not getattr(self, "probability", True):
            raise AttributeError("predict_proba needs probability=True when the model is fitted.")
        return True

    @available_if(_wants_probabilities)
    def predict_proba(self: Any, X: Any) -> Array:
        """A probability for each of `classes_`. The largest is that of the predicted class."""
        decisions = self.decision_function(X)
        check_is_fitted(self, "temperature_", msg="Fit the model again, with probability=True.")
        return probabilities(decisions, self.temperature_)
