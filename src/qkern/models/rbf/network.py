"""The classical RBF network (Shao, section I.A): a free weight for each centre."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from qkern._utils.columns import column_names
from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.learning.calibration import class_scores
from qkern.learning.data import TrainingData
from qkern.models.base import ClassWeight
from qkern.models.mixins import Classifier, Regressor
from qkern.models.rbf.basis import attenuated
from qkern.models.rbf.hidden_layer import LeastSquaresNetwork
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.targets import left_out, without_outliers

_WARM_UP_ROWS = 4096


class FreeWeightNetwork(LeastSquaresNetwork):
    """Σ_t w_t·k(x, c_t) + b, where w minimises ‖Φw + b − y‖² + ridge·wᵀk(c, c)w.

    Parameters
    ----------
    sigma : "auto" scales the columns and tunes the Gaussian's width. A number is a width in the
        data's own units, and "paper" is the greatest distance between centres over √(2M).
    kernel : any qkern kernel, in place of the Gaussian.
    centers : "samples", "kmeans", or a matrix of them. "auto" takes the samples if they are few.
    n_centers : the most centres. "auto" is up to 1,024, or 2,048 for "samples".
    ridge : a number, or "auto" to choose by leave-one-out. With 0, the samples are interpolated.
        Several outputs may have one each.
    class_weight : the classifier's "balanced", or a weight for each label.
    robust_target : the regressor's, as in `QuantumRidge`.
    scoring : what tuning maximises, as in `QuantumSVC`.
    random_state : seeds the samples and K-means. None is a fixed seed.

    Attributes
    ----------
    centers_, coef_, intercept_ : c, w of shape (centres, outputs), and b.
    kernel_, sigma_, ridge_, cv_results_, best_index_ : what tuning chose, and what it tried.
    """

    def _fit(self, data: TrainingData, given: list[Kernel], matrices: LandmarkRidge) -> None:
        self._tune(given, matrices)
        self.least_squares_ = matrices.least_squares(self.kernel_)
        self.whitening_ = matrices.whitening(self.kernel_)
        self.warm_up_: tuple[Array, ...] | None = None
        self._solve()

    def _partial_fit(self, data: TrainingData, columns: list[Any] | None) -> Self:
        """Recursive least squares. While the rows are few they are kept, to choose the layer anew.

        Otherwise a first batch of one row, or of one class, would fix the centres for good.
        """
        seen: tuple[Array, ...] = (data.X.copy(), data.y, data.weights.copy())
        if not hasattr(self, "coef_"):
            self._whole_fit(data, columns).run()
            is_open = isinstance(self.centers, str) or isinstance(self.ridge, str)
            if is_open or (self.sigma == "auto" and self.kernel is None):
                self.warm_up_ = seen if len(data) < _WARM_UP_ROWS else None
            return self
        if self.warm_up_ is not None:
            X, y, weights = seen = tuple(map(np.concatenate, zip(self.warm_up_, seen, strict=True)))
            # Choosing anew for every tiny batch would take quadratic time.
            grown = len(y).bit_length() > len(self.warm_up_[1]).bit_length()
            if grown or len(data) >= max(8, len(y) / 32):
                codes = np.arange(data.n_classes) if data.classifies else None
                data = TrainingData.of(
                    X, y, data.task, weights, classes=codes, several_outputs=True
                )
                self._whole_fit(data, columns).run()
                self.warm_up_ = seen if len(y) < _WARM_UP_ROWS else None
                return self
            self.warm_up_ = seen
        if self.kernel is None and self.kernel_.scaling:
            self.kernel_ = self.kernel_.but(scaling=self.kernel_.scaling.widened(data.X))
        data = self._prepared_batch(data)
        self.least_squares_.add_blocks(self._basis(data.X).blocks(), data.targets, data.weights)
        self._solve()
        return self

    def _prepared_batch(self, data: TrainingData) -> TrainingData:
        return data

    def _solve(self) -> None:
        # Without a penalty there is nothing for the whitening to do but lose directions.
        whitening = self.whitening_ if np.any(self.ridge_) else None
        self.coef_, self.intercept_ = self.least_squares_.solve(self.ridge_, whitening)


@parametrized
class RBFNetworkRegressor(MultiOutputMixin, Regressor, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, by recursive least squares."""
        is_first = not hasattr(self, "coef_")
        data = self._training_data(X, y, sample_weight, None, is_first)
        if not is_first and (given := data.targets.shape[1]) != (known := self.coef_.shape[1]):
            raise ValueError(
                f"y has {given} outputs, and had {known} at first. Give the same ones."
            )
        return self._partial_fit(data, column_names(X))

    def _prepared_batch(self, data: TrainingData) -> TrainingData:
        """The model has yet to see these rows, so its own predictions are the held-out ones."""
        if self._is_robust():
            kept = without_outliers(data, self._unscaled(self._sums(data.X)))
            left_out(data, kept)
            data = kept
        if not self.target_scaling_:
            return data
        self.target_scaling_ = self.target_scaling_.widened(data.y)
        return replace(data, y=self.target_scaling_(data.y))


@parametrized
class RBFNetworkClassifier(Classifier, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    _: KW_ONLY
    class_weight: ClassWeight = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, by recursive least squares. The first call names all `classes`."""
        if self.class_weight == "balanced":
            raise ValueError("One batch cannot balance the classes. Give a weight for each label.")
        is_first, labels = not hasattr(self, "coef_"), np.unique(y)
        known = self.classes_ if not is_first else labels if classes is None else np.unique(classes)
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes={classes!r} is not the same as at first, {known.tolist()}.")
        if unknown := set(labels.tolist()) - set(known.tolist()):
            raise ValueError(
                f"y holds {sorted(unknown)}, which the classes {known.tolist()} lack. "
                "Name them all in the first call, with classes=."
            )
        data = self._training_data(X, y, sample_weight, None, is_first, known)
        data.require_two_classes()
        self.classes_ = known
        return self._partial_fit(data, column_names(X))

    def decision_function(self, X: Any) -> Array:
        """Shape (rows,) for two classes, positive for `classes_[1]`. Else (rows, classes)."""
        X = self._new_rows(X)
        sums = self._basis(X).dot(np.column_stack([self.coef_, np.ones(len(self.coef_))]))
        decisions = sums[:, :-1] + attenuated(self.intercept_, sums[:, -1:])
        decisions = decisions[:, 0] if len(self.classes_) == 2 else decisions
        return self._defer_to_nearest(X, sums[:, -1], decisions, self._class_of_centers)

    def _class_of_centers(self, numbers: Array) -> Array:
        outputs = self._basis(self.centers_[numbers]).dot(self._weights())
        return class_scores(outputs + self.intercept_).argmax(axis=1)
