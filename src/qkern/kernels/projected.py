"""A classical kernel on the expectations that each row's state gives."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.memory import rows_at_once
from qkern._utils.params import checked_input_features, parametrized
from qkern._utils.rows import Array, as_rows
from qkern._utils.threads import spans
from qkern.backends.base import Backend
from qkern.backends.gradients import differentiate_pauli_means
from qkern.backends.jobs import Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.circuits.circuit import Circuit
from qkern.kernels.base import FEW_ROWS, Differentiable, QuantumKernel, RowFunction
from qkern.kernels.observables import resolve
from qkern.kernels.radial import FeatureKernel
from qkern.simulation.engine import Differentiated


@parametrized
class ProjectedKernel(TransformerMixin, FeatureKernel, QuantumKernel):
    """K(x, y) = exp(−γ·d²), for d = ‖weights·(f(x) − f(y))‖ and f the `observables`' expectations.

    It takes a few circuits a row, where a fidelity kernel takes one a pair. As a transformer it
    gives f. The other parameters are those of `FidelityKernel`.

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

    def transform(self, X: Any) -> Array:
        """The features, before the weights. By default <X>, <Y> and <Z> of qubit 0, and so on."""
        job = self.features_job(X)
        if hasattr(self, "n_features_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return job.run()

    def fit(self, X: Any, y: Any = None) -> Self:
        super().fit(X, y)
        circuit = self._part("feature_map")(self._rows(as_rows(X)[:1], None)[0])
        self.observables_ = [pauli.name for pauli in resolve(self.observables, circuit)]
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Such as "X0", for <X> on qubit 0."""
        check_is_fitted(self, "observables_")
        checked_input_features(self, input_features)
        return np.array(self.observables_, object)

    def features_job(self, X: Any) -> Job[Array]:
        return self._expectations(self._rows(X, None)[0]).then(lambda estimate: estimate.mean)

    def knowing(self, features: Array) -> Self:
        """A copy that takes these for the features of Y, and measures only X."""
        kernel = self.but(**self.outer_params())
        kernel._known = features
        return kernel

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        outer = self._fitted_outer()

        features = self._both_sides(X, Y).then(lambda estimate: outer.checked(estimate.mean))
        return outer.pairing(X, Y, features)

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """To first order in the expectations' errors, which all entries of a row share."""
        left, right = self._rows(X, Y)
        outer, variances = self._fitted_outer(), []
        mean, variance = self._both_sides(left, left if right is None else right).run()
        f, g = np.split(outer.weighted(mean), [len(left)])
        f_variance, g_variance = np.split(outer.weighted(outer.weighted(variance)), [len(left)])
        for rows in spans(len(f), 2**21 // len(g)):
            block = outer.slopes(f[rows], g)
            for values, own, own_variance in zip(block, f[rows], f_variance[rows], strict=True):
                slopes = values[:, None] * (g - own)
                through_x = own_variance @ np.square(slopes.T @ weights)
                through_y = (np.square(slopes) * g_variance).sum(axis=1) @ np.square(weights)
                variances.append(through_x + through_y)
        return np.array(variances)

    def differentiable(self, X: Array) -> Differentiable | None:
        def outer(found: Differentiated) -> Differentiated:
            features, to_angles = found
            K, to_features = self._fitted_outer().differentiable(features).job().run()
            return K, lambda weights: to_angles(to_features(weights))

        def job(backend: Backend, circuit: Circuit) -> Job[Differentiated]:
            observables = resolve(self.observables, circuit)
            return differentiate_pauli_means(backend, circuit, observables).then(outer)

        return self._through_angles(X, job)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _rows(self, X: Any, Y: Any) -> tuple[Array, Array | None]:
        if self._known is None:
            return super()._rows(X, Y)
        return super()._rows(X, None)[0], self._known

    def _paired_rows(self, X: Array) -> RowFunction | None:
        job: Any = self._expectations(X)
        if super()._paired_rows(X) is None or rows_at_once(job.row_bytes) < FEW_ROWS:
            return None
        weighted = self._fitted_outer()._paired_rows(job.measure(X).mean)
        return lambda rows: weighted(job.measure(rows).mean)

    def _expectations(self, X: Array) -> Job[Estimate]:
        self._part("feature_map").require_fixed()
        encode = self._encoder(X)
        observables = resolve(self.observables, encode(X[:1]))
        return self._part("backend").pauli_means(encode, X, observables)

    def _both_sides(self, X: Array, Y: Array | None) -> Job[Estimate]:
        if self._known is None:
            # They go together, so that a device gets them in the same jobs.
            return self._expectations(X if Y is None else np.vstack([X, Y]))
        known = self._known, np.zeros_like(self._known)
        return self._expectations(X).then(
            lambda new: Estimate(*map(np.vstack, zip(new, known, strict=True)))
        )
