"""The hidden layer of a least-squares network: its centres, its basis function and its ridge."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, field
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans

from qkern._utils.params import NON_NEGATIVE, Auto, Count, one_of, parametrized
from qkern._utils.rows import Array, as_rows
from qkern.backends.jobs import Job
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.select import Proposer, best_of
from qkern.learning.splitting import generator
from qkern.models.many_classes import near_classes
from qkern.models.rbf.basis import RBFModel, scaled, search_widths, soft_accuracy, width
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.ridge.least_squares import squeeze_outputs
from qkern.models.ridge.leave_one_out import LeaveOneOut
from qkern.models.ridge.penalties import Ridge, checked_ridge, usable_ridges
from qkern.models.solver import as_list

RIDGES = np.geomspace(10, 1e-6, 15)
"""The ridges to try, in steps of √10, for rows of weight 1. The grid is not tuned. The smoothest
comes first, to win ties."""
_LEAST_VALIDATED_RIDGE = 1e-10
"""Stands in for a given ridge of 0, as leave-one-out needs one above about 1e-12."""

# The number of centres. Not tuned: more fit a finer pattern, in quadratic time a row.
_MOST_SAMPLE_CENTERS = 2048
_CENTERS_A_COLUMN = 128
_CENTER_LIMITS = (512, 1024)
"""The range within which the most centres follow the number of columns."""
_K_MEANS_ROWS_A_CENTER = 8
_K_MEANS_STEPS = 8
_MOST_ROWS_SORTED_BY_CLASS = 2**14
"""Not tuned: a sorted copy of more rows is not worth its time and memory."""

# The size of the problem that tuning solves. Not tuned: these only bound its time.
_TUNING_ROWS = 1500
_TUNING_CENTERS = 600
_TUNING_CLASSES = 300
_UNEVEN_SLOPES = 2
"""The ratio of two columns' slopes beyond which each is tried at its own scale. Not tuned."""


@parametrized
class LeastSquaresNetwork(RBFModel):
    """An RBF network under the squared error. A subclass says what form its weights take."""

    _: KW_ONLY
    centers: Annotated[ArrayLike, one_of("auto", "samples", "kmeans"), "array-like"] = "auto"
    n_centers: Count | Auto = "auto"
    ridge: Annotated[ArrayLike, NON_NEGATIVE, "array-like"] | Auto = "auto"
    coef_: Array = field(init=False)
    ridge_: Ridge = field(init=False)

    @abstractmethod
    def _fit_weights(self, data: TrainingData, problem: LandmarkRidge) -> None:
        """Set `coef_` and `intercept_`, once the hidden layer and the ridge are chosen."""

    def fit_job(self, data: TrainingData) -> Job[None]:
        target = self._treat_target(data)
        self._store_target(target)
        problem = self._choose_centers(target.data)

        def fit(given: Kernel | None) -> None:
            self._tune(given, problem)
            self._fit_weights(target.data, problem)

        return self._given_kernel_job(target.data, problem).then(fit)

    def _coefficients(self) -> Array:
        return squeeze_outputs(self.coef_)

    def _is_fully_given(self) -> bool:
        return not self._tunes_width() and not isinstance(self.ridge, str)

    def _choose_centers(self, data: TrainingData) -> LandmarkRidge:
        """The ridge problem on the given centres, on a sample of the rows, or on their K-means."""
        if not isinstance(self.centers, str):
            centers = as_rows(self.centers, "centers").copy()
            n_columns = data.X.shape[1]
            if centers.shape[1] != n_columns:
                raise ValueError(f"centers has {centers.shape[1]} columns, and X has {n_columns}.")
            return LandmarkRidge(data, centers)
        count = self._center_count(data)
        if data.classifies and len(data) <= _MOST_ROWS_SORTED_BY_CLASS:
            data = data.take(np.argsort(data.y, kind="stable"))  # so the centres go by class
        rng = generator(self.random_state)
        on_samples = LandmarkRidge(data, data.subsample(count, rng))
        if self.centers == "samples" or count >= len(data):
            return on_samples
        on_samples.require_room()  # as many means need as much, so refuse before the clustering
        clustered = data.subsample(max(_K_MEANS_ROWS_A_CENTER * count, _TUNING_ROWS), rng)
        return LandmarkRidge(data, _cluster_means(data.X[clustered], count, rng))

    def _center_count(self, data: TrainingData) -> int:
        """`n_centers`, with "auto" decided by the size of the data and the kind of centres."""
        if self.n_centers != "auto":
            return self.n_centers
        n_rows, n_columns = data.X.shape
        if self.centers == "samples":
            return min(n_rows, _MOST_SAMPLE_CENTERS)
        most = np.clip(_CENTERS_A_COLUMN * n_columns, *_CENTER_LIMITS)
        if self.centers == "kmeans":  # a rule of thumb: 8·√rows, but at least two rows to a mean
            return int(np.clip(min(n_rows / 2, 8 * n_rows**0.5), 1, most))
        return int(min(n_rows, most))

    def _tune(self, given: Kernel | None, problem: LandmarkRidge) -> None:
        """Choose the basis and the ridge by leave-one-out, on some rows and some of the centres."""
        rng = generator(self.random_state)
        _, pool = near_classes(problem.data, _TUNING_CLASSES, rng)
        sample = pool.take(pool.subsample(_TUNING_ROWS, rng))
        some_centers = np.sort(rng.permutation(len(problem.centers))[:_TUNING_CENTERS])
        centers = problem.centers[some_centers]
        if isinstance(self.ridge, str):
            given_ridge = None
            ridges = usable_ridges(RIDGES, as_list(given)) * sample.weights.mean()
        else:
            given_ridge = checked_ridge("ridge", self.ridge, sample, allow_zero=True)
            ridges = np.array([np.maximum(given_ridge, _LEAST_VALIDATED_RIDGE)])
        criterion = soft_accuracy if sample.classifies else row_scores
        leave_one_out = LeaveOneOut(sample, ridges, criterion)

        def validate(kernel: Kernel) -> Iterator[Trial]:
            nystroem_features = kernel.dot(sample.X, centers, inverse_root(kernel(centers)))
            predictions = leave_one_out.of_features(nystroem_features)
            for trial in leave_one_out.trials(predictions, "ridge", sigma=width(kernel)):
                yield trial._replace(fitted=kernel)

        def propose() -> Proposer:
            trials = yield from self._propose_bases(sample, problem.X, given, problem.centers, rng)
            if self._tunes_width() and not sample.classifies:
                yield from _search_column_scales(LandmarkRidge(sample, centers), trials, rng)

        best = self._select(propose(), validate)
        self.kernel_ = best.fitted
        self.centers_ = problem.centers
        self.ridge_ = best.params["ridge"] if given_ridge is None else given_ridge
        if self._calibrates():
            self.temperature_ = best.temperature()


def _search_column_scales(
    problem: LandmarkRidge, trials: list[Trial], rng: np.random.Generator
) -> Proposer:
    """If the best network so far is far steeper in some columns, search the widths again.

    Each column is then scaled by its slope, so that those which matter little count for little.
    """
    best = best_of(trials)
    slopes = _slopes(problem, best.fitted, best.params["ridge"])
    if slopes.min() < slopes.max() / _UNEVEN_SLOPES:
        scaling = best.fitted.scaling
        by_slope = scaling.but(scale=scaling.scale * slopes / slopes.max())
        yield from search_widths(problem.X, by_slope, rng)


def _slopes(problem: LandmarkRidge, kernel: Kernel, ridge: Ridge) -> Array:
    """How steep a Gaussian network is along each scaled column, up to a factor."""
    basis = kernel(problem.X, problem.centers)
    centers = scaled(kernel, problem.centers)
    rows = scaled(kernel, problem.X)
    all_coef, _ = problem.solve(kernel, ridge)
    norms = []
    for coef in all_coef.T / problem.data.spread:
        # The gradient at x is Σ_t w_t·k(x, c_t)·(c_t − x), over σ².
        gradients = basis @ (coef[:, None] * centers) - (basis @ coef)[:, None] * rows
        norms.append(np.linalg.norm(gradients, axis=0))
    return np.linalg.norm(norms, axis=0)


def _cluster_means(X: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` centres: the means of the raw rows, in clusters of the standardised ones."""
    points, first_rows = np.unique(Scaling.robust(X)(X), axis=0, return_index=True)
    distinct = X[first_rows]
    if len(points) <= count:
        return distinct
    seed = int(rng.integers(2**31))
    k_means = KMeans(count, init="random", n_init=1, max_iter=_K_MEANS_STEPS, random_state=seed)
    labels = k_means.fit_predict(points)
    sums = np.zeros((count, X.shape[1]))
    np.add.at(sums, labels, distinct)
    sizes = np.bincount(labels, minlength=count)
    return sums[sizes > 0] / sizes[sizes > 0, None]
