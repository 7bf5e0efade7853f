"""Where to put landmarks, so that their shots tell the most about the target.

A shot of k(x, l) tells only how far x is from l, and a prediction Σ c_l·k(x, l) from s shots has
the variance Σ c_l²·k(1 − k)/s. The landmarks descend the training error plus that variance. No
circuit is simulated: a Gaussian, fitted to a few measured entries, stands in for the kernel.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData

# The figures are mean accuracy or R² on twelve public tables of up to 400 rows, at 100 shots.
_MOST_STEPS = 40
"""The steps of L-BFGS. Half or twice as many move the score by under .003."""
_TETHER = 0.15
"""The penalty on a landmark's squared distance from its start, which keeps it from fitting noise.

Half of it loses .006, and twice loses .008.
"""
_K_MEANS_STEPS = 10
"""Not tuned, as the clusters are only a start."""
_GRID_STEP = 2.0**-8
"""In standard deviations: far above any rounding error, and far below a kernel's width."""
_SEPARATION = 1e-4
"""The most by which a landmark is shrunk to differ from the others. It is under a grid step."""
_RELATIVE_GAMMAS = np.geomspace(1e-3, 1e2, 100)
"""The γ that are tried, times the mean squared distance: from a flat kernel to a diagonal one."""
_LEAST_VARIANCE = 1e-9
"""Keeps the equations for the coefficients from being singular where landmarks meet."""
_LEAST_ERROR = 1e-12
"""Keeps the logarithm of a perfect fit's error finite."""


class GaussianStandIn(NamedTuple):
    """The kernel height·exp(−gamma·‖x − y‖²). Noise makes the height less than 1."""

    height: float
    gamma: float


class LandmarkSpace:
    """The space in which landmarks move: the kernel's scaled columns, each at variance 1 on X."""

    def __init__(self, X: Array, scaling: Scaling | None) -> None:
        if scaling is None:
            scaling = Scaling()
        self._scale_columns = scaling.but(projection=None)
        columns = self._scale_columns(X)
        self._standardize = Scaling.standard(columns)
        self._rows = X if scaling.bounds is None else X.clip(*scaling.bounds)
        self.points = self._standardize(columns)
        """The rows of X."""
        self.low, self.high = self.points.min(axis=0), self.points.max(axis=0)
        self.to_map = Scaling(projection=scaling.projection)(np.diag(columns.std(axis=0)))
        """The matrix that takes points to what the feature map is given, but for a shift."""

    def points_of(self, rows: Array) -> Array:
        """Raw rows, as points of this space."""
        return self._standardize(self._scale_columns(rows))

    def rows_of(self, points: Array) -> Array:
        """The inverse of `points_of`, by interpolating each column within the range of X."""
        columns = []
        for wanted, known, raw in zip(points.T, self.points.T, self._rows.T, strict=True):
            order = known.argsort(kind="stable")
            columns.append(np.interp(wanted, known[order], raw[order]))
        return np.column_stack(columns)


def fit_gaussian(points: Array, gram: Array) -> GaussianStandIn:
    """The Gaussian kernel that is nearest, by least squares, to these points' measured matrix."""
    squares = cdist(points, points, "sqeuclidean").ravel()
    gammas = _RELATIVE_GAMMAS / (squares.mean() or 1)
    shapes = np.exp(-np.outer(gammas, squares))
    overlaps = shapes @ gram.ravel()
    heights = overlaps / np.square(shapes).sum(axis=1)
    best = np.argmax(heights * overlaps)  # the part of the squared norm that each one explains
    return GaussianStandIn(height=float(heights[best].clip(0, 1)), gamma=float(gammas[best]))


def descend(
    space: LandmarkSpace, data: TrainingData, count: int, gaussian: GaussianStandIn, shots: int
) -> Array:
    """`count` landmarks, as raw rows. `space` is that of the data, with as many distinct rows."""
    shares = data.weights / data.weights.sum()
    targets = _standard_targets(data, shares)
    metric = np.sqrt(gaussian.gamma) * space.to_map  # after it, the Gaussian has γ = 1
    rows = space.points @ metric
    tether = _TETHER / len(data)

    def loss_and_gradient(flat_points: Array) -> tuple[float, Array]:
        points = flat_points.reshape(start.shape)
        error, error_gradient = _expected_error(
            rows, points @ metric, targets, shares, gaussian.height, shots
        )
        moves = points - start
        loss = np.log(error) + tether * np.square(moves).sum()
        gradient = error_gradient @ metric.T / error + 2 * tether * moves
        return loss, gradient.ravel()

    with serial_blas():
        start = _cluster_means(space, targets, shares, count)
        found = minimize(
            loss_and_gradient,
            start.ravel(),
            jac=True,
            bounds=Bounds(np.tile(space.low, count), np.tile(space.high, count)),
            options={"maxiter": _MOST_STEPS},
        )
    # A rerun must find the circuits that a store holds, whatever its rounding errors.
    points = np.rint(found.x.reshape(start.shape) / _GRID_STEP) * _GRID_STEP
    points = points.clip(space.low, space.high)
    # Landmarks that met in a corner would share their circuits, and so their shots.
    shrinkage = 1 - _SEPARATION * np.arange(1, count + 1)[:, None] / count
    return space.rows_of(points * shrinkage)


def _standard_targets(data: TrainingData, shares: Array) -> Array:
    """The targets, centred and scaled to a total variance of 1."""
    targets = data.targets - shares @ data.targets
    if not data.classifies:
        targets /= data.spread  # squares of the raw values could overflow
    return targets / (np.sqrt(shares @ np.square(targets).sum(axis=1)) or 1)


def _cluster_means(space: LandmarkSpace, targets: Array, shares: Array, count: int) -> Array:
    """The mean points of clusters of rows that are alike, equally for the map and in target."""
    inputs = space.points @ space.to_map
    input_spread = np.sqrt(inputs.var(axis=0).sum()) or 1
    k_means = KMeans(count, n_init=1, max_iter=_K_MEANS_STEPS, random_state=0)
    labels = k_means.fit_predict(np.hstack([inputs / input_spread, targets]), sample_weight=shares)
    members = (labels == np.arange(count)[:, None]) * shares
    totals = np.maximum(members.sum(axis=1, keepdims=True), 1e-300)  # a cluster may be empty
    return members @ space.points / totals


def _expected_error(
    rows: Array, landmarks: Array, targets: Array, shares: Array, height: float, shots: int
) -> tuple[float, Array]:
    """The least mean squared error on centred targets, shots included, and its gradient.

    The gradient is in the landmarks. The coefficients are at their optimum, so they add nothing.
    """
    values = height * np.exp(-cdist(rows, landmarks, "sqeuclidean"))
    centred = values - shares @ values
    shot_variances = shares @ (values * (1 - values)) / shots + _LEAST_VARIANCE
    weighted = shares * centred.T
    coef = np.linalg.solve(weighted @ centred + np.diag(shot_variances), weighted @ targets)
    residuals = centred @ coef - targets
    squared_coef = np.square(coef).sum(axis=1)
    error = shares @ np.square(residuals).sum(axis=1) + shot_variances @ squared_coef + _LEAST_ERROR
    grad_values = 2 * residuals @ coef.T + (1 - 2 * values) * squared_coef / shots
    grad_logs = grad_values * values * shares[:, None]
    return error, 2 * (grad_logs.T @ rows - grad_logs.sum(axis=0)[:, None] * landmarks)
