"""A Gaussian kernel on what each qubit shows alone."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from qkern._utils.config import get_config
from qkern._utils.params import POSITIVE, one_of
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import cluster
from qkern.backends.base import Backend, Encode
from qkern.backends.plan import Plan
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.base import Job, QuantumKernel
from qkern.kernels.gaussian import GaussianKernel, GaussianPairing
from qkern.kernels.scaling import Scaling
from qkern.simulation.mps import UnderflowWarning

_LARGEST_EXPONENT = 700


class ProjectedKernel(QuantumKernel):
    """K(x, y) = exp(−γ Σ_j Σ_{P∈XYZ} (<P_j>_x − <P_j>_y)²).

    It takes three circuits a row, where a fidelity kernel takes one a pair. `gamma="scale"` is one
    over the summed variances of the expectations. `fit` fixes it, as `gamma_`, so that it never
    depends on the rows being predicted. The other parameters are those of `FidelityKernel`.
    """

    _parameter_constraints = QuantumKernel._parameter_constraints | {
        "gamma": [POSITIVE, one_of("scale")]
    }

    def __init__(
        self,
        feature_map: FeatureMap | None = None,
        *,
        gamma: float | str = 1.0,
        backend: Backend | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.gamma = gamma
        self.backend = backend
        self.scaling = scaling

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.gamma == "scale":
            spread = float(self.transform(X).var(axis=0).sum())
            self.gamma_ = 1 / spread if spread > 1e-20 else 1.0
        return self

    def transform(self, X: Any) -> Array:
        """<X>, <Y> and <Z> of qubit 0, then of qubit 1, and so on: shape (rows, 3 × qubits)."""
        rows, _ = self._rows(X, None)
        return self._features(rows)

    def plan(self, X: Any, Y: Any = None) -> Plan:
        left, right = self._rows(X, Y)
        rows = left if right is None else np.vstack([left, right])
        plan = self._part("backend").plan_bloch_vectors(self._encoder(rows, None), rows)
        matrix_bytes = 8 * len(left) * len(left if right is None else right)
        return replace(plan, memory_bytes=plan.memory_bytes + matrix_bytes)

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """To first order in the expectations' errors, which all entries of a row share."""
        left, right = self._rows(X, Y)
        rows = np.vstack([left, left if right is None else right])
        estimate = self._part("backend").bloch_vectors(self._encoder(rows, None), rows)
        (f, g), (f_variance, g_variance) = (
            np.split(part.reshape(len(rows), -1), [len(left)]) for part in estimate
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

    def _job(self, X: Array, Y: Array | None) -> Job:
        gamma = self._gamma()
        # Both sides go together, so that a device gets them in the same jobs.
        features = self._features(X if Y is None else np.vstack([X, Y]))
        if (exponent := 2 * gamma * features.var(axis=0).sum()) > _LARGEST_EXPONENT:
            warnings.warn(
                f"Most kernel values underflow to 0: with gamma={gamma:g} a typical one is "
                f'exp(−{exponent:.0f}). Use gamma="scale", or a smaller number.',
                UnderflowWarning,
                stacklevel=2,
            )
        device = getattr(self.backend, "device", "cpu")
        pairing = GaussianPairing((2 * gamma) ** -0.5, features.shape[1], device)
        return Job(pairing, features[: len(X)], None if Y is None else features[len(X) :])

    def _features(self, rows: Array) -> Array:
        backend, encode = self._part("backend"), self._encoder(rows, None)
        client = get_config().client
        if client is None or not backend.exact:
            return _project(backend, encode, rows)
        pieces = spans(len(rows), cluster.rows_per_task(client, len(rows)))
        calls = ((backend, encode, rows[piece]) for piece in pieces)
        return np.concatenate(list(cluster.run(client, _project, calls)))


def _project(backend: Backend, encode: Encode, rows: Array) -> Array:
    return backend.bloch_vectors(encode, rows).mean.reshape(len(rows), -1)
