"""A classical kernel on the expectations that each row's state gives."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.memory import rows_at_once
from qkern._utils.params import checked_input_features, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.base import Backend
from qkern.backends.gradients import differentiate_pauli_means
from qkern.backends.jobs import Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.simulator.backend import Simulator
from qkern.circuits.circuit import Circuit
from qkern.kernels.base import FEW_ROWS, ColumnNames, Differentiable, QuantumKernel, RowFunction
from qkern.kernels.observables import resolve
from qkern.kernels.radial import Device, FeatureKernel
from qkern.simulation.engine import Differentiated

_BLOCK_ENTRIES = 2**21
"""The number of pairs whose slopes `dot_variance` holds at once. They take 16 MB."""


@parametrized
class ProjectedKernel(TransformerMixin, FeatureKernel, QuantumKernel):
    """K(x, y) = exp(−γ·d²), for d = ‖weights·(f(x) − f(y))‖ and f the `observables`' expectations.

    It takes a few circuits a row, where a fidelity kernel takes one a pair. As a transformer it
    gives f. The other parameters are as in `FidelityKernel`.

    Parameters
    ----------
    observables : one letter stands for every qubit, two for every pair that the map couples, and
        `(letters, qubits)` for one observable.
    outer : "gaussian"; "laplace", for exp(−γ·d); or the Laplace form's share in a mean of the two.
    gamma : "scale" makes the typical exponent about 1 or 2. `fit` fixes it, as `gamma_`, so that it
        never depends on the rows being predicted.
    weights : a factor on each feature. "auto" learns them from the target, together with `outer`
        and `gamma`, and measures nothing more.
    """

    _: KW_ONLY
    observables: Annotated[Any, "array-like", str] = ("X", "Y", "Z")

    _known: Array | None = field(default=None, init=False)
    """The features of Y, in a copy that `knowing` made. It is no parameter."""

    def transform(self, X: ArrayLike) -> Array:
        """The features, before the weights. By default <X>, <Y> and <Z> of qubit 0, and so on."""
        job = self.features_job(X)
        if hasattr(self, "n_features_in_"):  # it needs no fit, but keeps to the columns of one
            validate_data(self, X, reset=False, skip_check_array=True)
        return job.run()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """A name for each column of `transform`, such as "X0" for <X> on qubit 0."""
        check_is_fitted(self, "observables_")
        if input_features is not None:
            checked_input_features(self, input_features)
        return np.array(self.observables_, object)

    def features_job(self, X: ArrayLike) -> Job[Array]:
        scaled, _ = self._rows(X, None)
        return self._expectations(scaled).then(lambda estimate: estimate.mean)

    def knowing(self, features: Array) -> Self:
        """A copy that takes `features` for the features of any Y, and so measures only X."""
        kernel = self.but(**self.outer_params())
        kernel._known = features
        return kernel

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        outer = self._outer_kernel()
        features = self._stacked_expectations(X, Y).then(lambda estimate: estimate.mean)
        return outer.job_after(features, X, Y)

    def dot_variance(self, X: ArrayLike, Y: ArrayLike | None, weights: Array) -> Array:
        """The variance that shots give each value of `dot`, to first order in their errors.

        All entries of a row or column share the errors of that row's expectations.
        """
        left, right = self._rows(X, Y)
        outer = self._outer_kernel()
        mean, variance = self._stacked_expectations(left, left if right is None else right).run()
        x_features, y_features = np.split(outer.weighted(mean), [len(left)])
        # A variance takes the square of its feature's weight.
        x_variances, y_variances = np.split(outer.weighted(outer.weighted(variance)), [len(left)])

        variances = []
        for rows in spans(len(x_features), _BLOCK_ENTRIES // len(y_features)):
            for row, slopes in enumerate(outer.slopes(x_features[rows], y_features), rows.start):
                # Row j holds the gradient of k(x, y_j) in x's features, which is minus that in y's.
                gradients = slopes[:, None] * (y_features - x_features[row])
                through_x = x_variances[row] @ np.square(gradients.T @ weights)
                through_y = (np.square(gradients) * y_variances).sum(axis=1) @ np.square(weights)
                variances.append(through_x + through_y)
        return np.array(variances)

    def differentiable(self, X: Array) -> Differentiable | None:
        def through_outer_kernel(differentiated_features: Differentiated) -> Differentiated:
            features, to_angles = differentiated_features
            K, to_features = self._outer_kernel().differentiate(features).run()
            return K, lambda grad_K: to_angles(to_features(grad_K))

        def make_job(backend: Backend, circuit: Circuit) -> Job[Differentiated]:
            features = differentiate_pauli_means(
                backend, circuit, resolve(self.observables, circuit)
            )
            return features.then(through_outer_kernel)

        return self._differentiable_in_angles(X, make_job)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _keep(self, X: Array, names: ColumnNames) -> None:
        """Also name the features, which depend on the circuit that these columns make."""
        super()._keep(X, names)
        first_row, _ = self._rows(X[:1], None)
        circuit = self._part("feature_map")(first_row)
        self.observables_ = [pauli.name for pauli in resolve(self.observables, circuit)]

    def _outer_device(self) -> Device:
        backend = self._part("backend")
        return backend.device if isinstance(backend, Simulator) else "cpu"

    def _rows(self, X: ArrayLike, Y: ArrayLike | None) -> tuple[Array, Array | None]:
        """As for any kernel, but that the `_known` features stand in for Y if there are any."""
        if self._known is None:
            return super()._rows(X, Y)
        scaled, _ = super()._rows(X, None)
        return scaled, self._known

    def _job_rows_function(self, X: Array) -> RowFunction | None:
        """The function from scaled rows to their weighted features, by one job that is kept."""
        job: Any = self._expectations(X)  # every backend's has `measure` and `row_bytes`
        if super()._job_rows_function(X) is None or rows_at_once(job.row_bytes) < FEW_ROWS:
            return None
        n_features = job.measure(X).mean.shape[1]
        weighted = self._outer_kernel().weighting(n_features)
        return lambda rows: weighted(job.measure(rows).mean)

    def _expectations(self, X: Array) -> Job[Estimate]:
        """The job that measures the observables on the states of the scaled rows X."""
        self._part("feature_map").require_fixed()
        encode = self._encoder(X)
        observables = resolve(self.observables, encode(X[:1]))
        return self._part("backend").pauli_means(encode, X, observables)

    def _stacked_expectations(self, X: Array, Y: Array | None) -> Job[Estimate]:
        """The job that gives the expectations of the rows X, and below them those of Y."""
        known = self._known
        if known is None:
            # They go together, so that a device gets them in the same jobs.
            return self._expectations(X if Y is None else np.vstack([X, Y]))

        def above_known(measured: Estimate) -> Estimate:
            return Estimate(
                mean=np.vstack([measured.mean, known]),
                variance=np.vstack([measured.variance, np.zeros_like(known)]),
            )

        return self._expectations(X).then(above_known)
