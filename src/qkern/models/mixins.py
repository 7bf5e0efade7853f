"""From a model's outputs to predictions and probabilities."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qkern._utils.rows import Array
from qkern.selection.calibration import class_scores, probabilities


class Regressor(RegressorMixin):
    def predict(self: Any, X: Any) -> Array:
        """Shape (rows,). Where the kernel's values have vanished, it is the bias."""
        return self._outputs(X)


class Classifier(ClassifierMixin):
    """Predicts from `decision_function`: shape (rows,) for two classes, else (rows, classes).

    A positive binary decision means `classes_[1]`. An exact tie goes to the earlier class. A fit
    sets `temperature_`, unless the model has `probability=False`.
    """

    def predict(self: Any, X: Any) -> Array:
        """The class of each row."""
        winners = class_scores(self.decision_function(X)).argmax(axis=1)
        return self.classes_[winners]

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
