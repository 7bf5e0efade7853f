"""The classical Gaussian kernel."""

from dataclasses import KW_ONLY
from typing import Literal

import numpy as np
from scipy.spatial.distance import pdist

from qkern._utils.params import Positive, parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Differentiable, Kernel, RowFunction
from qkern.kernels.scaling import Scaling
from qkern.simulation.cuda import gaussian as on_gpu
from qkern.simulation.engine import Differentiated
from qkern.simulation.gaussian import gaussians

# Rough times for one entry. They only size tiles, so that progress shows about once a second.
_SECONDS_AN_ENTRY = 1e-9
_CPU_SECONDS_A_COLUMN = 3e-11
_GPU_SECONDS_A_COLUMN = 2e-13

_MEDIAN_ROWS = 500
"""The most rows among which the median distance is taken. Not tuned: they give 124,750 pairs."""


@parametrized
class GaussianKernel(Kernel):
    """K(x, y) = exp(−‖x − y‖² / 2σ²), after the `scaling` if there is one.

    `device` is "cpu", "cuda" or "auto", as in `Simulator`.
    """

    sigma: Positive = 1.0
    _: KW_ONLY
    scaling: Scaling | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return GaussianJob(self.sigma, self.device, X, Y)

    def differentiable(self, X: Array) -> Differentiable:
        scaled, _ = self._rows(X, None)

        def with_pullback(K: Array) -> Differentiated:
            # The gradient of K_ij in row i is K_ij·(x_j − x_i)/σ².
            return K, lambda grad_K: weighted_differences(scaled, grad_K * K) / self.sigma**2

        return Differentiable(scaled, lambda: self.make_job(scaled, None).then(with_pullback))

    def _job_rows_function(self, X: Array) -> RowFunction:
        return np.asarray

    def _has_unit_diagonal(self) -> bool:
        return True


def weighted_differences(X: Array, weights: Array) -> Array:
    """Σ_j weights_ij·(X_j − X_i) for each row i, the form of every radial kernel's gradient."""
    return weights @ X - weights.sum(axis=1, keepdims=True) * X


class GaussianJob(MatrixJob):
    """The matrix (1 − ℓ)·exp(−d²/2σ²) + ℓ·exp(−d/2σ²), for distances d and ℓ = `laplace_share`."""

    def __init__(
        self,
        sigma: float,
        device: str,
        X: Array,
        Y: Array | None,
        features: Job[Array] | None = None,
        laplace_share: float = 0.0,
    ) -> None:
        super().__init__(X, Y, features)
        self.sigma = sigma
        self.device = device
        self.laplace_share = laplace_share
        column_seconds = _GPU_SECONDS_A_COLUMN if device == "cuda" else _CPU_SECONDS_A_COLUMN
        self.pair_seconds = _SECONDS_AN_ENTRY + column_seconds * X.shape[1]

    def pair(self, left: Array, right: Array, out: Array) -> None:
        fill = on_gpu.gaussians if self.device == "cuda" else gaussians
        fill(left, right, self.sigma, out, self.laplace_share)


def median_distance(X: Array, rng: np.random.Generator) -> float:
    """The median distance between distinct rows, from a sample of them; 1 if all are equal."""
    if len(X) > _MEDIAN_ROWS:
        X = X[rng.choice(len(X), _MEDIAN_ROWS, replace=False)]
    distances = pdist(X)
    distances = distances[distances > 0]
    return float(np.median(distances)) if len(distances) else 1.0
