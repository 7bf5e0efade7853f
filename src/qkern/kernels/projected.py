"""A Gaussian kernel on what each qubit shows alone."""

import warnings
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Positive, parametrized
from qkern._utils.rows import Array
from qkern.backends.gradients import differentiate_bloch_vectors
from qkern.backends.jobs import CompositeJob, Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Differentiable, QuantumKernel
from qkern.kernels.gaussian import GaussianJob, GaussianKernel
from qkern.selection.data import TrainingData
from qkern.simulation.engine import Differentiated
from qkern.simulation.mps import UnderflowWarning

_LARGEST_EXPONENT = 700


@parametrized
class ProjectedKernel(QuantumKernel):
    """K(x, y) = exp(−γ Σ_j Σ_{P∈XYZ} (<P_j>_x − <P_j>_y)²).

    It takes three circuits a row, where a fidelity kernel takes one a pair. `gamma="scale"` is one
    over the summed variances of the expectations. `fit` fixes it, as `gamma_`, so that it never
    depends on the rows being predicted. The other parameters are those of `FidelityKernel`.
    """

    _: KW_ONLY
    gamma: Positive | Literal["scale"] = 1.0

    supervised = False

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.gamma == "scale":
            spread = float(self.transform(X).var(axis=0).sum())
            self.gamma_ = 1 / spread if spread > 1e-20 else 1.0
        return self

    def fit_job(self, data: TrainingData) -> Job[Self]:
        def parts() -> list[Job[Estimate]]:
            return [self._expectations(*self._rows(data.X, None))] if self.gamma == "scale" else []

        return CompositeJob(super().fit_job(data).run, parts)

    def transform(self, X: Any) -> Array:
        """<X>, <Y> and <Z> of qubit 0, then of qubit 1, and so on: shape (rows, 3 × qubits)."""
        rows, _ = self._rows(X, None)
        return self._expectations(rows).run().mean.reshape(len(rows), -1)

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """To first order in the expectations' errors, which all entries of a row share."""
        left, right = self._rows(X, Y)
        estimate = self._expectations(left, left if right is None else right).run()
        (f, g), (f_variance, g_variance) = (
            np.split(part.reshape(len(part), -1), [len(left)]) for part in estimate
        )
        gamma, variances = self._gamma(), []
        for piece, block in GaussianKernel((2 * gamma) ** -0.5).blocks(f, g):
            for values, own, own_variance in zip(block, f[piece], f_variance[piece], strict=True):
                slopes = 2 * gamma * values[:, None] * (g - own)
                through_x = own_variance @ np.square(slopes.T @ weights)
                through_y = (np.square(slopes) * g_variance).sum(axis=1) @ np.square(weights)
                variances.append(through_x + through_y)
        return np.array(variances)

    def _gamma(self) -> float:
        if not isinstance(self.gamma, str):
            return self.gamma
        check_is_fitted(self, msg='gamma="scale" is learned: call fit first, or give a number.')
        return self.gamma_

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        gamma, expectations = self._gamma(), self._expectations(X, Y)

        def features() -> Array:
            vectors = expectations.run().mean
            if (exponent := 2 * gamma * vectors.var(axis=0).sum()) > _LARGEST_EXPONENT:
                warnings.warn(
                    f"Most kernel values underflow to 0: with gamma={gamma:g} a typical one is "
                    f'exp(−{exponent:.0f}). Use gamma="scale", or a smaller number.',
                    UnderflowWarning,
                    stacklevel=2,
                )
            return vectors.reshape(len(vectors), -1)

        outer = self._outer()
        return GaussianJob(outer.sigma, outer.device, X, Y, CompositeJob(features, [expectations]))

    def differentiable(self, X: Array) -> Differentiable | None:
        def outer(found: Differentiated) -> Differentiated:
            vectors, to_angles = found
            K, to_vectors = self._outer().differentiable(vectors).job().run()
            return K, lambda weights: to_angles(to_vectors(weights))

        return self._through_angles(X, lambda *on: differentiate_bloch_vectors(*on).then(outer))

    def _outer(self) -> GaussianKernel:
        device: Any = getattr(self.backend, "device", "cpu")
        return GaussianKernel((2 * self._gamma()) ** -0.5, device=device)

    def _for_planning(self, X: Any) -> Self:
        return self.but(gamma=1.0) if self.gamma == "scale" else self

    def _expectations(self, X: Array, Y: Array | None = None) -> Job[Estimate]:
        # Both sides go together, so that a device gets them in the same jobs.
        rows = X if Y is None else np.vstack([X, Y])
        return self._part("backend").expectations(self._encoder(rows), rows)
