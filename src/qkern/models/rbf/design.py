"""The hidden layer of a least-squares network: its centres, its basis function and its ridge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.kernels.scaling import Scaling
from qkern.models.least_squares import LeastSquares, leave_one_out
from qkern.models.rbf.basis import robust_scaling, scaled, search_widths

RIDGES = np.geomspace(10, 1e-6, 15)


class Sweep(NamedTuple):
    """One basis function, with the leave-one-out predictions and score of each ridge."""

    kernel: Kernel
    predictions: Array
    scores: Array

    @property
    def best(self) -> float:
        return float(self.scores.max())


class Design(NamedTuple):
    """Rows to tune on, stand-ins for the centres, and the ridges to try."""

    X: Array
    targets: Array
    landmarks: Array
    ridges: Array
    score: Callable[[Array, Array], Array]

    def sweep(self, kernel: Kernel) -> Sweep:
        features = kernel.dot(self.X, self.landmarks, inverse_root(kernel(self.landmarks)))
        predictions = leave_one_out(features, self.targets, self.ridges)
        return Sweep(kernel, predictions, self.score(predictions, self.targets))

    def search(self, rng: np.random.Generator, weigh_columns: bool) -> list[Sweep]:
        """Sweep over widths. With `weigh_columns`, do so again with a scale for each column."""

        def widths(scaling: Scaling) -> list[Sweep]:
            return search_widths(self.X, scaling, rng, self.sweep, lambda sweep: sweep.best)

        scaling = robust_scaling(self.X)
        sweeps = widths(scaling)
        if weigh_columns and self.X.shape[1] > 1:
            slopes = self._slopes(max(sweeps, key=lambda sweep: sweep.best))
            if slopes.min() < slopes.max() / 2:
                sweeps += widths(scaling.but(scale=scaling.scale * slopes / slopes.max()))
        return sweeps

    def _slopes(self, sweep: Sweep) -> Array:
        """How steep a Gaussian network is along each scaled column, up to a factor."""
        kernel, ridge = sweep.kernel, self.ridges[sweep.scores.argmax()]
        basis = kernel(self.X, self.landmarks)
        rows = LeastSquares.empty(len(self.landmarks), 1).add(basis, self.targets)
        terms = basis * rows.solve(ridge, inverse_root(kernel(self.landmarks)))[0].T
        slopes = terms @ scaled(kernel, self.landmarks)
        slopes -= terms.sum(axis=1, keepdims=True) * scaled(kernel, self.X)
        return np.linalg.norm(slopes, axis=0)


def class_margins(predictions: Array, targets: Array) -> Array:
    """By how much each row's own class leads, for targets of ±1."""
    if targets.shape[1] == 1:
        return (predictions * targets)[..., 0]
    own = targets > 0
    return (predictions[:, own] - np.where(own, -np.inf, predictions).max(axis=2)) / 2


def cluster_means(X: Array, count: int, rng: np.random.Generator) -> Array:
    """K-means of the distinct standardised rows, as means of the raw ones."""
    points, first = np.unique(robust_scaling(X)(X), axis=0, return_index=True)
    if len(points) <= count:
        return X[first]
    seed = int(rng.integers(2**31))
    labels = KMeans(count, init="random", n_init=1, max_iter=8, random_state=seed).fit_predict(
        points
    )
    sums = np.zeros((count, X.shape[1]))
    np.add.at(sums, labels, X[first])
    sizes = np.bincount(labels, minlength=count)
    return sums[sizes > 0] / sizes[sizes > 0, None]
