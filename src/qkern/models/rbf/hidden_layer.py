"""The hidden layer of a least-squares network: its centres, its basis function and its ridge."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, field
from typing import Annotated, Any

import numpy as np
from sklearn.cluster import KMeans

from qkern._utils.params import NON_NEGATIVE, Auto, Count, one_of, parametrized
from qkern._utils.rows import Array, as_rows
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.select import Proposer, best_of
from qkern.learning.splitting import generator
from qkern.models.many_classes import near_classes
from qkern.models.rbf import basis
from qkern.models.ridge.landmarks import LandmarkRidge, LeaveOneOut, given_ridge, usable_ridges

RIDGES = np.geomspace(10, 1e-6, 15)
_MOST_SORTED = 2**14
_TUNING_ROWS, _TUNING_CENTERS, _TUNING_CLASSES = 1500, 600, 300


@parametrized
class LeastSquaresNetwork(basis.RBFModel):
    _: KW_ONLY
    centers: Annotated[Any, one_of("auto", "samples", "kmeans"), "array-like"] = "auto"
    n_centers: Count | Auto = "auto"
    ridge: Annotated[Any, NON_NEGATIVE, "array-like"] | Auto = "auto"
    coef_: Array = field(init=False)

    def _weights(self) -> Array:
        return self.coef_[:, 0] if self.coef_.shape[1] == 1 else self.coef_

    def _matrices(self, data: TrainingData) -> LandmarkRidge:
        n_rows, n_columns = data.X.shape
        if not isinstance(self.centers, str):
            centers = as_rows(self.centers, "centers").copy()
            if centers.shape[1] != n_columns:
                raise ValueError(f"centers has {centers.shape[1]} columns, and X has {n_columns}.")
            return LandmarkRidge(data, centers)
        most = 2048 if self.centers == "samples" else np.clip(128 * n_columns, 512, 1024)
        wanted = min(n_rows / 2, 8 * n_rows**0.5) if self.centers == "kmeans" else n_rows
        count = int(np.clip(wanted, 1, most)) if self.n_centers == "auto" else self.n_centers
        if data.classifies and n_rows <= _MOST_SORTED:  # the centres then go by class
            data = data.take(np.argsort(data.y, kind="stable"))
        rng = generator(self.random_state)
        samples = LandmarkRidge(data, data.subsample(count, rng))
        if self.centers == "samples" or count >= n_rows:
            return samples
        samples.require_room()
        X = data.X[data.subsample(max(8 * count, _TUNING_ROWS), rng)]
        return LandmarkRidge(data, _cluster_means(X, count, rng))

    def _tune(self, given: list[Kernel], problem: LandmarkRidge) -> None:
        """Choose the basis and the ridge by leave-one-out, on some rows and some of the centres."""
        rng, centers = generator(self.random_state), problem.centers
        data = near_classes(problem.data, _TUNING_CLASSES, rng)[1]
        data = data.take(data.subsample(_TUNING_ROWS, rng))
        some = np.sort(rng.permutation(len(centers))[:_TUNING_CENTERS])
        ridge = None if isinstance(self.ridge, str) else given_ridge("ridge", self.ridge, data)
        grid = usable_ridges(RIDGES, given) * data.weights.mean()
        ridges = grid if ridge is None else [np.maximum(ridge, 1e-10)]
        criterion = basis.soft_accuracy if data.classifies else row_scores
        held_out = LeaveOneOut(data, ridges, criterion)

        def validate(kernel: Kernel) -> Iterator[Trial]:
            features = kernel.dot(data.X, centers[some], inverse_root(kernel(centers[some])))
            sigma = basis.width(kernel)
            trials = held_out.trials(held_out.of_features(features), "ridge", sigma=sigma)
            return (trial._replace(fitted=kernel) for trial in trials)

        def propose() -> Proposer:
            best = best_of((yield from self._bases(data, problem.X, given, centers, rng)))
            if given or self.sigma != "auto" or data.classifies:
                return
            slopes = _slopes(LandmarkRidge(data, centers[some]), best.fitted, best.params["ridge"])
            if slopes.min() < slopes.max() / 2:  # a regression also tries a scale for each column
                scaling = best.fitted.scaling
                scaling = scaling.but(scale=scaling.scale * slopes / slopes.max())
                yield from basis.search_widths(data.X, scaling, rng)

        best = self._select(propose(), validate)
        self.kernel_, self.centers_ = best.fitted, centers
        self.ridge_ = best.params["ridge"] if ridge is None else ridge
        if data.classifies:
            self.temperature_ = best.temperature()


def _slopes(problem: LandmarkRidge, kernel: Kernel, ridge: float) -> Array:
    """How steep a Gaussian network is along each scaled column, up to a factor."""
    values, norms = kernel(problem.X, problem.centers), []
    centers, rows = (basis.scaled(kernel, each) for each in (problem.centers, problem.X))
    for coef in problem.solve(kernel, ridge)[0].T / problem.data.spread:
        slopes = values @ (coef[:, None] * centers) - (values @ coef)[:, None] * rows
        norms.append(np.linalg.norm(slopes, axis=0))
    return np.linalg.norm(norms, axis=0)


def _cluster_means(X: Array, count: int, rng: np.random.Generator) -> Array:
    """K-means of the distinct standardised rows, as means of the raw ones."""
    points, first = np.unique(Scaling.robust(X)(X), axis=0, return_index=True)
    if len(points) <= count:
        return X[first]
    seed = int(rng.integers(2**31))
    k_means = KMeans(count, init="random", n_init=1, max_iter=8, random_state=seed)
    labels = k_means.fit_predict(points)
    sums = np.zeros((count, X.shape[1]))
    np.add.at(sums, labels, X[first])
    sizes = np.bincount(labels, minlength=count)
    return sums[sizes > 0] / sizes[sizes > 0, None]
