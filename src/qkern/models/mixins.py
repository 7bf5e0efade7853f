"""From a model's real-valued outputs to its predictions and probabilities."""

from abc import abstractmethod
from dataclasses import dataclass, field

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Auto
from qkern._utils.rows import Array
from qkern.learning.calibration import probabilities
from qkern.learning.data import TrainingData
from qkern.learning.target_scaling import OutputScaling, TargetScaling
from qkern.models.base import ClassWeight, Estimator
from qkern.models.targets import TreatedTarget, treat_target


class DecisionModel(Estimator):
    """A model that predicts from real-valued outputs, to which shots may add an error.

    A family of models computes the outputs. `Regressor` or `Classifier` says what they mean.
    """

    @abstractmethod
    def _outputs(self, rows: Array) -> Array:
        """For checked rows: a classifier's decisions, or a regression's scaled target."""

    @abstractmethod
    def _output_std(self, rows: Array) -> Array:
        """The standard error that shots give each of `_outputs`."""

    def decision_std(self, X: ArrayLike) -> Array:
        """The standard error that shots give each decision or prediction; 0 on an exact backend.

        It is the error of measuring the new rows, for the model as it was fitted.
        """
        return self._output_std(self._new_rows(X))

    def _is_fully_given(self) -> bool:
        """Whether the user's parameters leave tuning nothing to choose."""
        return False

    def _treat_target(self, data: TrainingData) -> TreatedTarget:
        """The data to learn from. Only a regressor changes anything."""
        return TreatedTarget.untouched(data)

    def _store_target(self, target: TreatedTarget) -> None:
        """Record in the fitted attributes what `_treat_target` did."""

    def _calibrates(self) -> bool:
        """Whether a fit sets the `temperature_` that probabilities need."""
        return False


@dataclass(init=False, eq=False, repr=False)
class Regressor(RegressorMixin, DecisionModel):
    """A model whose outputs are the target, on the scale of `target_scaling_` if there is one."""

    robust_target: bool | Auto = field(default="auto", kw_only=True)
    target_scaling_: TargetScaling | OutputScaling | None = field(init=False)
    outliers_: Array = field(init=False)

    def predict(self, X: ArrayLike) -> Array:
        """Shape (rows,), or (rows, outputs) after a fit to several."""
        return self._unscaled(self._outputs(self._new_rows(X)))

    def decision_std(self, X: ArrayLike) -> Array:
        """The standard error that shots give each prediction, in the target's own units."""
        rows = self._new_rows(X)
        std = self._output_std(rows)
        if self.target_scaling_ is None or not std.any():
            return std
        return std * self.target_scaling_.inverse_slope(self._outputs(rows))

    def _unscaled(self, outputs: Array) -> Array:
        """Outputs in the target's own units."""
        if self.target_scaling_ is None:
            return outputs
        return self.target_scaling_.inverse(outputs)

    def _is_robust(self) -> bool:
        """`robust_target`, with "auto" decided: a model that is fully given is used as given."""
        if self.robust_target == "auto":
            return not self._is_fully_given()
        return self.robust_target

    def _needs_own_units(self) -> bool:
        """Whether a parameter is in the target's own units, so that it must not be rescaled."""
        return False

    def _treat_target(self, data: TrainingData) -> TreatedTarget:
        return treat_target(data, robust=self._is_robust(), keep_units=self._needs_own_units())

    def _store_target(self, target: TreatedTarget) -> None:
        self.target_scaling_ = target.data.target_scaling
        self.outliers_ = target.outliers


class Classifier(ClassifierMixin, DecisionModel):
    """Predicts from `decision_function`: shape (rows,) for two classes, else (rows, classes).

    A positive binary decision means `classes_[1]`. An exact tie goes to the earlier class. A fit
    sets `temperature_`, unless the model has `probability=False`.
    """

    class_weight: ClassWeight = None
    """A subclass makes this a parameter by declaring it again."""
    temperature_: float

    def decision_function(self, X: ArrayLike) -> Array:
        """Shape (rows,) for two classes, positive for `classes_[1]`. Else a score for each."""
        return self._outputs(self._new_rows(X))

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row."""
        decisions = self.decision_function(X)
        if decisions.ndim == 1:
            return self.classes_[(decisions > 0).astype(int)]
        return self.classes_[decisions.argmax(axis=1)]

    def _class_weight(self) -> ClassWeight:
        return self.class_weight

    def _calibrates(self) -> bool:
        return True

    def _offers_probabilities(self) -> bool:
        """True, or else the error by which `available_if` explains that the method is absent."""
        if not self._calibrates():
            raise AttributeError("predict_proba needs probability=True when the model is fitted.")
        return True

    @available_if(_offers_probabilities)
    def predict_proba(self, X: ArrayLike) -> Array:
        """A probability for each of `classes_`. The largest is that of the predicted class."""
        decisions = self.decision_function(X)
        check_is_fitted(self, "temperature_", msg="Fit the model again, with probability=True.")
        return probabilities(decisions, self.temperature_)
