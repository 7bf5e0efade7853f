"""The outer kernel: the function of two rows' features that radial and projected kernels share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from qkern._utils.rows import Array
from qkern.backends.jobs import Job
from qkern.backends.matrix import MatrixJob
from qkern.feature_maps.base import scalar_or_shape
from qkern.kernels.gaussian import GaussianJob, weighted_differences
from qkern.simulation.engine import Differentiated
from qkern.simulation.mps import UnderflowWarning

_LARGEST_EXPONENT = 700
"""exp(−x) leaves the normal range of double precision at x = 708."""
_SAMPLE_ROWS = 100
"""The most rows from which a typical distance is judged, since only its magnitude matters."""
_SAME_ROW_DISTANCE = 1e-12
"""Features of about size 1 that are this near differ only by rounding."""


@dataclass(frozen=True, eq=False)
class OuterKernel:
    """(1 − ℓ)·exp(−γ·d²) + ℓ·exp(−γ·d), for d = ‖weights·(f − g)‖ and ℓ the `laplace_share`."""

    weights: ArrayLike | None
    gamma: float
    laplace_share: float
    device: str

    def weighted(self, features: Array) -> Array:
        return apply_weights(features, self.weights)

    def weighting(self, n_features: int) -> Callable[[Array], Array]:
        """`weighted` as a function that is quick on few rows, as the weights are checked once."""
        return partial(np.multiply, self.weighted(np.ones((1, n_features))))

    def weighted_and_checked(self, features: Array) -> Array:
        """`weighted`, with a warning if the rows lie so far apart that most values underflow."""
        weighted = self.weighted(features)
        sample = weighted[:: 1 + len(weighted) // _SAMPLE_ROWS]
        exponent = self._exponent(2 * sample.var(axis=0).sum())
        if exponent > _LARGEST_EXPONENT and not self._sees_neighbours(sample, weighted):
            warnings.warn(
                f"Most kernel values underflow to 0: with gamma={self.gamma:g} a typical one is "
                f'exp(−{exponent:.0f}). Use gamma="scale", or a smaller number.',
                UnderflowWarning,
                stacklevel=2,
            )
        return weighted

    def _exponent(self, squared_distance: float) -> float:
        """−log of the kernel's slower-falling term, for two rows this far apart."""
        if self.laplace_share:
            return self.gamma * squared_distance**0.5
        return self.gamma * squared_distance

    def _sees_neighbours(self, sample: Array, weighted: Array) -> bool:
        """Whether a typical row has a value above 0 with the nearest row that differs from it.

        Such a kernel is narrow but of use. Learned weights make one where rows come in clusters.
        """
        squares = cdist(sample, weighted, "sqeuclidean")
        squares[squares == 0] = np.inf
        return self._exponent(float(np.median(squares.min(axis=1)))) <= _LARGEST_EXPONENT

    def job(self, X: Array, Y: Array | None) -> MatrixJob:
        """The matrix of the features X against the features Y, both before the weights."""
        left = self.weighted_and_checked(X)
        right = None if Y is None else self.weighted(Y)
        return GaussianJob(self._sigma, self.device, left, right, laplace_share=self.laplace_share)

    def job_after(self, features: Job[Array], X: Array, Y: Array | None) -> MatrixJob:
        """The matrix of the rows X against Y, once a job has given the features of both in turn."""
        weighted = features.then(self.weighted_and_checked)
        return GaussianJob(self._sigma, self.device, X, Y, weighted, self.laplace_share)

    def slopes(self, X: Array, Y: Array) -> Array:
        """For weighted features: the gradient of K_ij in X_i is slopes_ij·(Y_j − X_i)."""
        gamma, share = self.gamma, self.laplace_share
        distances = cdist(X, Y)
        gaussian_slopes = 2 * gamma * (1 - share) * np.exp(-gamma * np.square(distances))
        # The Laplace kernel has a corner where rows meet, and no slope there.
        distances[distances < _SAME_ROW_DISTANCE] = np.inf
        laplace_slopes = gamma * share * np.exp(-gamma * distances) / distances
        return gaussian_slopes + laplace_slopes

    def differentiate(self, features: Array) -> Job[Differentiated]:
        """The job that gives the Gram matrix, and its pullback to each pair's first features."""
        weighted = self.weighted(features)

        def pullback(grad_K: Array) -> Array:
            grad_weighted = weighted_differences(weighted, grad_K * self.slopes(weighted, weighted))
            return self.weighted(grad_weighted)

        return self.job(features, None).then(lambda K: (K, pullback))

    @property
    def _sigma(self) -> float:
        """The width for which 1/2σ² is γ."""
        return (2 * self.gamma) ** -0.5


def apply_weights(features: Array, weights: ArrayLike | None) -> Array:
    """Each feature times its weight, after a check of the weights. None leaves them as they are."""
    if weights is None:
        return features
    rule = f"weights must hold a number for each of the {features.shape[1]} features"
    factors = scalar_or_shape(weights, features.shape[1:], rule).astype(float)
    if not np.isfinite(factors).all():
        raise ValueError(f"{rule}; got NaN or infinity.")
    return features * factors
