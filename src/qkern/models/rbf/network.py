"""The classical RBF network (Shao, section I.A): a free weight for each centre."""

from dataclasses import KW_ONLY, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from qkern._utils.columns import column_names
from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.learning.calibration import class_scores
from qkern.learning.data import TrainingData
from qkern.models.base import ClassWeight
from qkern.models.mixins import Classifier, Regressor
from qkern.models.rbf.basis import attenuated
from qkern.models.rbf.hidden_layer import LeastSquaresNetwork
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.ridge.least_squares import squeeze_outputs
from qkern.models.targets import report_outliers, without_outliers

# Not tuned: these trade the time of `partial_fit` against how well its hidden layer suits.
_WARM_UP_ROWS = 4096
"""The number of rows up to which all are kept, so that the hidden layer may be chosen anew."""
_FEWEST_REFIT_ROWS = 8
"""The smallest batch for which the hidden layer is chosen anew."""
_LEAST_REFIT_SHARE = 1 / 32
"""The least share of all rows so far that such a batch must be."""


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

    warm_up_: tuple[Array, ...] | None
    """The X, y and weights of all rows so far, while `partial_fit` may still start again."""

    def _fit_weights(self, data: TrainingData, problem: LandmarkRidge) -> None:
        self.least_squares_ = problem.least_squares(self.kernel_)
        self.whitening_ = problem.whitening(self.kernel_)
        self.warm_up_ = None
        self._solve()

    def _solve(self) -> None:
        """Set the weights and the bias, from all the rows in `least_squares_`."""
        # Without a penalty there is nothing for the whitening to do but lose directions.
        whitening = self.whitening_ if np.any(self.ridge_) else None
        self.coef_, self.intercept_ = self.least_squares_.solve(self.ridge_, whitening)

    def _is_fitted(self) -> bool:
        return "coef_" in vars(self)

    def _partial_fit(self, batch: TrainingData, columns: list[str] | None) -> Self:
        """Recursive least squares. While the rows are few they are kept, to choose the layer anew.

        Otherwise a first batch of one row, or of one class, would fix the centres for good.
        """
        rows: tuple[Array, ...] = (batch.X.copy(), batch.y, batch.weights.copy())
        if not self._is_fitted():
            self._choose_layer_and_fit(batch, columns)
            chooses_layer = isinstance(self.centers, str) or not self._is_fully_given()
            if chooses_layer:
                self._keep_for_warm_up(rows)
            return self
        if self.warm_up_ is not None:
            n_earlier = len(self.warm_up_[0])
            rows = tuple(np.concatenate(pair) for pair in zip(self.warm_up_, rows, strict=True))
            if _is_worth_refitting(n_earlier, len(batch)):
                self._choose_layer_and_fit(_as_training_data(rows, like=batch), columns)
                self._keep_for_warm_up(rows)
                return self
            self.warm_up_ = rows
        self._add_batch(batch)
        return self

    def _choose_layer_and_fit(self, data: TrainingData, columns: list[str] | None) -> None:
        """A whole fit on checked rows. It keeps the columns, range and classes seen so far."""
        model = self._with_bound_circuits(columns)
        model._whole_fit_job(data).run()
        self._take_fit_from(model)

    def _keep_for_warm_up(self, rows: tuple[Array, ...]) -> None:
        """Keep the rows so far, unless they are enough to fix the hidden layer."""
        self.warm_up_ = rows if len(rows[0]) < _WARM_UP_ROWS else None

    def _add_batch(self, batch: TrainingData) -> None:
        """Update the weights by further rows, under the hidden layer as it is."""
        if self.kernel is None and self.kernel_.scaling is not None:
            self.kernel_ = self.kernel_.but(scaling=self.kernel_.scaling.widened(batch.X))
        batch = self._treat_batch_target(batch)
        self.least_squares_.add_blocks(self._basis(batch.X).blocks(), batch.targets, batch.weights)
        self._solve()

    def _treat_batch_target(self, batch: TrainingData) -> TrainingData:
        """Further rows, with their target scaled and rid of outliers as in the first fit."""
        return batch


def _is_worth_refitting(n_earlier: int, n_new: int) -> bool:
    """Whether the rows pass a power of two, or the batch is large.

    Choosing the hidden layer anew for every tiny batch would take quadratic time.
    """
    n_rows = n_earlier + n_new
    passes_power_of_two = n_rows.bit_length() > n_earlier.bit_length()
    return passes_power_of_two or n_new >= max(_FEWEST_REFIT_ROWS, _LEAST_REFIT_SHARE * n_rows)


def _as_training_data(rows: tuple[Array, ...], like: TrainingData) -> TrainingData:
    """The record of kept X, y and weights, with the task and the number of classes of `like`."""
    X, y, weights = rows
    codes = np.arange(like.n_classes) if like.classifies else None
    return TrainingData.of(X, y, like.task, weights, classes=codes, several_outputs=True)


@parametrized
class RBFNetworkRegressor(MultiOutputMixin, Regressor, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from more rows, by recursive least squares."""
        is_first = not self._is_fitted()
        batch = self._training_data(X, y, sample_weight, groups=None, reset=is_first)
        n_outputs = batch.targets.shape[1]
        if not is_first and n_outputs != self.coef_.shape[1]:
            raise ValueError(
                f"y has {n_outputs} outputs, and had {self.coef_.shape[1]} at first. "
                "Give the same ones."
            )
        return self._partial_fit(batch, column_names(X))

    def _treat_batch_target(self, batch: TrainingData) -> TrainingData:
        if self._is_robust():
            # The model has yet to see these rows, so its own predictions are held-out ones.
            kept = without_outliers(batch, self._unscaled(self._outputs(batch.X)))
            report_outliers(batch, kept)
            batch = kept
        if self.target_scaling_ is None:
            return batch
        self.target_scaling_ = self.target_scaling_.widened(batch.y)
        return replace(batch, y=self.target_scaling_(batch.y))


@parametrized
class RBFNetworkClassifier(Classifier, FreeWeightNetwork):
    __doc__ = FreeWeightNetwork.__doc__

    _: KW_ONLY
    class_weight: ClassWeight = None

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from more rows, by recursive least squares. The first call names all `classes`."""
        if self.class_weight == "balanced":
            raise ValueError("One batch cannot balance the classes. Give a weight for each label.")
        all_classes = self._all_classes(np.unique(y), classes)
        batch = self._training_data(
            X, y, sample_weight, groups=None, reset=not self._is_fitted(), classes=all_classes
        )
        batch.require_two_classes()
        self.classes_ = all_classes
        return self._partial_fit(batch, column_names(X))

    def _all_classes(self, labels: Array, classes: ArrayLike | None) -> Array:
        """The classes of all batches, after checking this one's `labels` and stated `classes`."""
        if self._is_fitted():
            known = self.classes_
        else:
            known = labels if classes is None else np.unique(classes)
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes={classes!r} is not the same as at first, {known.tolist()}.")
        unknown = set(labels.tolist()) - set(known.tolist())
        if unknown:
            raise ValueError(
                f"y holds {sorted(unknown)}, which the classes {known.tolist()} lack. "
                "Name them all in the first call, with classes=."
            )
        return known

    def _outputs(self, rows: Array) -> Array:
        # A further column of ones gives each row's sum of basis values in the same pass.
        products = self._basis(rows).dot(np.column_stack([self.coef_, np.ones(len(self.coef_))]))
        sums, totals = products[:, :-1], products[:, -1]
        decisions = squeeze_outputs(sums + attenuated(self.intercept_, totals[:, None]))
        return self._defer_to_nearest(rows, totals, decisions, self._class_of_centers)

    def _class_of_centers(self, numbers: Array) -> Array:
        """The class that the network gives the centres with these numbers, as its position."""
        outputs = self._basis(self.centers_[numbers]).dot(self._coefficients())
        return class_scores(outputs + self.intercept_).argmax(axis=1)
