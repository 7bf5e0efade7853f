"""Where to put landmarks, so that their shots tell the most about the target.

A shot of k(x, l) tells only how far x is from l, and a prediction Σ c_l·k(x, l) from s shots has
the variance Σ c_l²·k(1 − k)/s. The landmarks descend the training error plus that variance. No
circuit is simulated: a Gaussian, fitted to a few measured entries, stands in for the kernel.
"""

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData

_STEPS = 40
_PULL = 0.15
"""The penalty on a landmark's squared way from its start, which keeps it from fitting noise."""
_GRID, _APART = 2.0**-8, 1e-4


class Space:
    """Points whose coordinates are the kernel's scaled columns, each at variance 1 on X."""

    def __init__(self, X: Array, scaling: Scaling | None) -> None:
        scaling = scaling or Scaling()
        self._columns = scaling.but(projection=None)
        self._standard = Scaling.standard(columns := self._columns(X))
        self.points, spread = self._standard(columns), columns.std(axis=0)
        self.low, self.high = self.points.min(axis=0), self.points.max(axis=0)
        self._rows = X if scaling.bounds is None else X.clip(*scaling.bounds)
        self.to_map = Scaling(projection=scaling.projection)(np.diag(spread))
        """Takes points to what the feature map is given, but for a shift."""

    def of(self, rows: Array) -> Array:
        return self._standard(self._columns(rows))

    def rows(self, points: Array) -> Array:
        """The inverse of `of`, within the range of X."""
        order = self.points.argsort(axis=0, kind="stable")
        known = (np.take_along_axis(table, order, axis=0).T for table in (self.points, self._rows))
        return np.column_stack(list(map(np.interp, points.T, *known)))


def fit_gaussian(points: Array, gram: Array) -> tuple[float, float]:
    """The a and γ of a·exp(−γ‖x − y‖²) nearest to a measured matrix. Noise makes a less than 1."""
    squares = cdist(points, points, "sqeuclidean").ravel()
    gammas = np.geomspace(1e-3, 1e2, 100) / (squares.mean() or 1)
    shapes = np.exp(-np.outer(gammas, squares))
    overlaps = shapes @ gram.ravel()
    heights = overlaps / np.square(shapes).sum(axis=1)
    best = np.argmax(heights * overlaps)
    return float(heights[best].clip(0, 1)), float(gammas[best])


def descend(
    space: Space, data: TrainingData, count: int, gaussian: tuple[float, float], shots: int
) -> Array:
    """So many landmarks, as rows. `space` is that of the data, which has as many distinct rows."""
    shares = data.weights / data.weights.sum()
    targets = (data.targets - shares @ data.targets) / (1 if data.classifies else data.spread)
    targets /= np.sqrt(shares @ np.square(targets).sum(axis=1)) or 1
    height, metric = gaussian[0], np.sqrt(gaussian[1]) * space.to_map
    rows, pull = space.points @ metric, _PULL / len(data)

    def loss(flat: Array) -> tuple[float, Array]:
        points = flat.reshape(start.shape)
        error, slopes = _expected_error(rows, points @ metric, targets, shares, height, shots)
        way = points - start
        gradient = slopes @ metric.T / error + 2 * pull * way
        return np.log(error) + pull * np.square(way).sum(), gradient.ravel()

    with serial_blas():
        start = _cluster_means(space, targets, shares, count)
        bounds = Bounds(np.tile(space.low, count), np.tile(space.high, count))
        found = minimize(loss, start.ravel(), jac=True, bounds=bounds, options={"maxiter": _STEPS})
    # Landmarks that met in a corner would share their circuits, and so their shots.
    apart = 1 - _APART * np.arange(1, count + 1)[:, None] / count
    return space.rows(_on_grid(found.x.reshape(start.shape)).clip(space.low, space.high) * apart)


def _on_grid(points: Array) -> Array:
    """A rerun must find the circuits that a store holds, whatever its rounding errors."""
    return np.rint(points / _GRID) * _GRID


def _cluster_means(space: Space, targets: Array, shares: Array, count: int) -> Array:
    """Of rows that are alike both for the map and in their targets, which count equally."""
    seen = space.points @ space.to_map
    both = np.hstack([seen / (np.sqrt(seen.var(axis=0).sum()) or 1), targets])
    labels = KMeans(count, n_init=1, max_iter=10, random_state=0).fit_predict(both, None, shares)
    members = (labels == np.arange(count)[:, None]) * shares
    return members @ space.points / np.maximum(members.sum(axis=1, keepdims=True), 1e-300)


def _expected_error(
    rows: Array, landmarks: Array, targets: Array, shares: Array, height: float, shots: int
) -> tuple[float, Array]:
    """The least mean squared error on centred targets, shots included, and its gradient."""
    values = height * np.exp(-cdist(rows, landmarks, "sqeuclidean"))
    centred = values - shares @ values
    variances = shares @ (values * (1 - values)) / shots + 1e-9
    weighted = shares * centred.T
    coef = np.linalg.solve(weighted @ centred + np.diag(variances), weighted @ targets)
    residuals, squares = centred @ coef - targets, np.square(coef).sum(axis=1)
    error = shares @ np.square(residuals).sum(axis=1) + variances @ squares + 1e-12
    terms = (2 * residuals @ coef.T + (1 - 2 * values) * squares / shots) * values * shares[:, None]
    return error, 2 * (terms.T @ rows - terms.sum(axis=0)[:, None] * landmarks)
