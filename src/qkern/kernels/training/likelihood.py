"""The marginal likelihood of a Gaussian process, by which weights and bandwidths are learned.

The targets y are taken to be normal with covariance a·A, where A is a kernel's matrix plus the
noise. The best amplitude a is in proportion to the misfit m = yᵀA⁻¹y. With it, the negative log
likelihood of each output is, but for a constant,

    loss = n/2·log m + ½·log det A,   and   2·dloss/dA = A⁻¹ − n/m·ccᵀ,   where c = A⁻¹y.

n is the number of rows, less any that centring has used up. Unlike a training score, this loss
charges for flexibility, through the determinant.

There are two ways to get m and the determinant. `ProcessRows` takes a Cholesky factor, which is
cheapest for one level of noise. `at_best_noise` takes eigenvalues, which serve all levels at once.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, get_lapack_funcs
from scipy.optimize import minimize_scalar

from qkern._utils import lapack
from qkern._utils.rows import Array
from qkern.learning.data import TrainingData

_LOG_NOISE_BOUNDS = (-6.0, 5.0)
"""The noise lies between 0.0025 and 150 times the kernel's variance. The ends are not tuned: a
target is then all but exact, or all but pure noise."""
_LOG_NOISE_TOLERANCE = 1e-7
"""The gradient takes the noise to be at its best, so it is found about as closely as double
precision can place a minimum."""
_LEAST_MISFIT = 1e-12
"""This keeps the logarithm finite for a constant target."""
_LEAST_DEVIATION = 1e-6
"""The noise of standardised targets is never reported as less, about single precision's limit."""
_LEAST_PRECISION = 1e-6
"""A row's noise is at most a million times the usual, at which it has no say anyway."""
_LARGEST_EXPONENT = 40
"""exp(−40/2) is 2e-9, which single precision loses beside a diagonal of 1."""
_LEAST_GAP = 1e-3
"""Used where `TrainingData.gap` is 0. Rows at different times then share no error, and nothing is
0/0."""


def likelihood_loss(misfit: float, log_determinant: float, n_free: int) -> float:
    """The negative log likelihood at the best amplitude, but for a constant."""
    return (n_free * np.log(misfit) + log_determinant) / 2


def twice_likelihood_gradient(
    inverse: Array, coefficients: Array, misfit: float, n_free: int
) -> Array:
    """2·dloss/dA, from A⁻¹ and the coefficients c = A⁻¹y. It overwrites `inverse`."""
    scaled = coefficients * float(misfit / n_free) ** -0.5
    if scaled.shape[1] == 1:  # broadcasting is quicker than a matrix product of depth 1
        inverse -= scaled * scaled.T
    else:
        inverse -= scaled @ scaled.T
    return inverse


def at_best_noise(K: Array, targets: Array, mean_direction: Array) -> tuple[float, Array]:
    """The loss for each row and its gradient dLoss/dK, for A = K + λ·I with the best noise λ.

    K and the targets are centred, which has emptied one direction. `mean_direction` is the matrix
    that projects onto it. Negative eigenvalues of K, which shots can cause, count as 0. At the best
    λ, its own change adds nothing to the gradient.
    """
    n_free = len(K) - 1
    eigenvalues, eigenvectors = eigh(K, driver="evd")
    eigenvalues = eigenvalues.clip(min=0)
    target_powers = np.square(eigenvectors.T @ targets).sum(axis=1)

    def loss_per_row(log_noise: float) -> float:
        variances = eigenvalues + np.exp(log_noise)
        misfit = target_powers @ (1 / variances)
        log_determinant = np.log(variances).sum() - log_noise  # less the empty direction's
        return likelihood_loss(misfit, log_determinant / n_free, n_free=1)

    best = minimize_scalar(
        loss_per_row,
        bounds=_LOG_NOISE_BOUNDS,
        method="bounded",
        options={"xatol": _LOG_NOISE_TOLERANCE},
    )
    noise = np.exp(best.x)
    inverse = eigenvectors / (eigenvalues + noise) @ eigenvectors.T - mean_direction / noise
    coefficients = inverse @ targets
    misfit = float(np.vdot(coefficients, targets))
    twice_gradient = twice_likelihood_gradient(inverse, coefficients, misfit, n_free)
    return float(best.fun), twice_gradient / (2 * n_free)


class TargetNoise(NamedTuple):
    """What a Gaussian process leaves unexplained."""

    ridge: float
    """Its variance over the kernel's: the best penalty of a ridge model, for rows of weight 1."""
    deviation: float
    """Its standard deviation, in the units of the targets."""


class ProcessFit(NamedTuple):
    """A Gaussian process, fitted with one covariance matrix A."""

    loss: float
    """Infinite if A is not positive definite. The other fields then mean nothing."""
    misfit: float
    cholesky: Array
    """The Cholesky factor of A, in the lower triangle."""
    coefficients: Array

    @property
    def amplitude(self) -> float:
        """The factor on A that fits the targets best."""
        return self.misfit / self.coefficients.size


class ProcessRows:
    """The rows that one Gaussian process is fitted to: their targets, and how they are noisy."""

    def __init__(self, data: TrainingData, center: Array, unit: float) -> None:
        """`data.weights` are the rows' precisions. The targets become (targets − center)/unit."""
        self.targets = (data.targets - center) / unit
        self.unit = unit
        self.relative_noise = 1 / data.weights
        self.error_correlations = _error_correlations(data)

    def shared_errors(self, variance: float) -> Array | float:
        """The covariance of the errors that related rows share, whatever their nearness."""
        if self.error_correlations is None:
            return 0
        return np.float32(variance) * self.error_correlations

    def fit(self, covariance: Array, ridge: float) -> ProcessFit:
        """Fit with A = `covariance` + noise of variance `ridge`. It overwrites the matrix."""
        n_rows = len(self.targets)
        covariance.flat[:: n_rows + 1] += ridge * self.relative_noise
        is_definite = lapack.factor(covariance)
        cholesky = covariance
        if not is_definite:
            return ProcessFit(np.inf, self.targets.size, cholesky, self.targets)
        solve = get_lapack_funcs("potrs", (cholesky,))
        coefficients, _ = solve(cholesky.T, self.targets)
        misfit = float(np.vdot(coefficients, self.targets)) + _LEAST_MISFIT
        log_determinant = 2 * np.log(cholesky.diagonal(), dtype=float).sum()
        loss = float(likelihood_loss(misfit, log_determinant, n_rows))
        return ProcessFit(loss, misfit, cholesky, coefficients)

    def twice_gradient(self, fit: ProcessFit) -> Array:
        """2·dloss/dA. It overwrites the fit's Cholesky factor."""
        lower_inverse = fit.cholesky
        lapack.invert(lower_inverse)
        inverse = np.where(self._is_lower, lower_inverse, lower_inverse.T)
        return twice_likelihood_gradient(inverse, fit.coefficients, fit.misfit, len(inverse))

    def noise(self, ridge: float, amplitude: float) -> TargetNoise:
        """The noise of a fit with this ridge and amplitude, in the targets' own units."""
        deviation = max(float(ridge * amplitude) ** 0.5, _LEAST_DEVIATION)
        return TargetNoise(ridge=float(ridge), deviation=self.unit * deviation)

    @cached_property
    def _is_lower(self) -> Array:
        return np.tri(len(self.targets), dtype=bool)


def process_rows(data: TrainingData, blocks: list[Array] | None = None) -> list[ProcessRows]:
    """The data for one Gaussian process, or for one on each block of rows.

    All blocks share one centre and one unit for their targets.
    """
    data = replace(data, weights=_precisions(data))
    center = np.average(data.targets, axis=0, weights=data.weights)
    unit = 1.0 if data.classifies else data.spread
    if blocks is None:
        return [ProcessRows(data, center, unit)]
    return [ProcessRows(data.take(rows), center, unit) for rows in blocks]


def decay(exponents: Array, height: float) -> Array:
    """height·exp(−exponents/2), stopping short of denormal numbers, which are slow."""
    values = np.minimum(exponents, _LARGEST_EXPONENT)
    values *= -0.5
    np.exp(values, out=values)
    values *= height
    return values


def _precisions(data: TrainingData) -> Array:
    """One over each row's share of noise: its weight over a typical one in its class, up to 1.

    So weights only discount light rows. A row that counts for more, as those of a rare class do,
    is not the less noisy for it.
    """
    weights = data.sample_weight / data.sample_weight.max()
    classes = data.y if data.classifies else np.zeros(len(data), int)
    # The typical weight is Σw²/Σw, which many rows of next to no weight do not lower.
    sums = np.bincount(classes, weights)[classes]
    sums_of_squares = np.bincount(classes, weights**2)[classes]
    precisions = weights * sums / np.maximum(sums_of_squares, np.finfo(float).tiny)
    return precisions.clip(_LEAST_PRECISION, 1)


def _error_correlations(data: TrainingData) -> Array | None:
    """The correlation of each two rows' errors: within a group, and fading over `data.gap`.

    It is None for rows that have neither groups nor an order.
    """
    correlations = []
    if data.groups is not None:
        correlations.append(data.groups[:, None] == data.groups)
    if data.order is not None:
        lags = np.abs(data.order[:, None] - data.order)
        correlations.append(decay(2 * lags / max(data.gap, _LEAST_GAP), 1.0))
    if not correlations:
        return None
    return np.asarray(np.mean(correlations, axis=0), np.float32)
