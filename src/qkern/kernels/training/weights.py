"""A weight for each feature, from the marginal likelihood of a Gaussian process.

This is automatic relevance determination. The kernel is ℓ·exp(−d/2) + (1 − ℓ)·exp(−d²/2) of the
weighted distance d, and ℓ and the noise are learned along with the weights. The rows are dealt into
blocks that count as independent, so the work grows only in proportion to their number.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.kernels.gaussian import weighted_differences
from qkern.kernels.training.likelihood import (
    ProcessFit,
    ProcessRows,
    TargetNoise,
    decay,
    process_rows,
)
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Monitor
from qkern.learning.optimizers import minimize
from qkern.learning.splitting import linked_rows

# These are not tuned, and mostly trade time against accuracy. With the block, the gradients, the
# first noise or either prior halved or doubled, a ridge model's mean score on five tables (up to
# 800 rows of 12 columns) stayed within 0.003 of 0.853.
MOST_ROWS = 2400
"""The rows that weights are learned from: six blocks."""
_BLOCK_ROWS = 400
"""The rows of one block. The time for each row grows with the square of this number."""
_GRADIENTS = 12
"""The gradients that L-BFGS may take. The time is in proportion."""
_FIRST_NOISE = 0.2
"""The noise's variance over the kernel's, at the start and at the centre of its prior."""
_WEIGHT_PRIOR_SPREAD = 0.4
"""The prior's standard deviation for the logarithm of a weight. Twice as much overfits."""
_COMMON_PRECISIONS = (0.25, 0.3, 1.0, 0.3)
"""One over the prior's variance, for each of the four common coordinates of a point."""

_LEAST_NOISE = 1e-3
"""Single precision can factor a block with this much noise, as 400 roundings of 6e-8 are 2e-5."""
_RIDGES = np.geomspace(1e-5, 1.5, 6)
"""The levels of noise that `evidence` tries, about ten times apart."""
_TARGETS_A_GROUP = 1.2
"""Groups with fewer distinct targets, on average, have one each but for some mislabelled rows."""
_SURPLUS_ROWS = 4
"""`distinct_rows` draws this multiple of the rows that it wants, as repeats will drop out."""
_CONSTANT_VARIANCE = 1e-24
"""A feature with a smaller share of the largest variance varies by 1e-12 as much: by rounding."""
_SAME_ROW_DISTANCE = 1e-4
"""Nearer rows count as equal, where the Laplace form has a corner. Distances are about 1."""
_OUTER_DECIMALS = 4
"""The Laplace form's share is rounded, so that it reads well in a kernel's repr."""

# These keep a line search's wildest trial finite in single precision. No optimum is near them.
_LARGEST_LOG_WEIGHT = 7
_LARGEST_LOG_NOISE = 9
_LOSS_OF_FAILURE = 1e9

# A point of the optimiser has four common coordinates, and then one for each feature's weight.
_WIDTH, _NOISE, _LAPLACE_SHARE, _SHARED_NOISE = range(4)
_N_COMMON = 4


class Learned(NamedTuple):
    """The outer kernel that `learn_weights` found."""

    params: dict[str, Any]
    """`weights`, `outer` and `gamma`, as a `FeatureKernel` takes them."""
    noise: TargetNoise
    point: Array
    """Where the optimiser stopped, for another run to start from."""


def learn_weights(
    data: TrainingData,
    start: Array | None = None,
    most_rows: int = MOST_ROWS,
    gradients: int = _GRADIENTS,
) -> Learned:
    """The most probable weights and outer form, for data whose columns are the features.

    `start` is the `point` of an earlier run. By default all features start with equal weights.
    """
    rows, repeats = distinct_rows(data, most_rows)
    posterior = WeightPosterior(data.take(rows))
    if start is None:
        start = np.zeros(_N_COMMON + data.X.shape[1])
    monitor = Monitor(max_iter=gradients)
    point = minimize(posterior, start, "lbfgs", monitor, most_gradients=gradients)

    best = posterior.hyperparameters(point)
    outer = round(best.laplace_share, _OUTER_DECIMALS)
    # Rows that share an error need a larger penalty than if each had its own, and so do repeats.
    noise = posterior.noise(best.noise + best.shared_noise * posterior.related_rows**0.5)
    return Learned(
        params={"weights": best.weights, "outer": outer, "gamma": 0.5},
        noise=noise._replace(ridge=noise.ridge * repeats),
        point=point,
    )


def distinct_rows(data: TrainingData, most: int) -> tuple[Array, float]:
    """The numbers of at most `most` rows that do not repeat, and how many rows each stands for.

    Repeats would pass for a target with no noise. So would the rows of groups that have one target.
    """
    drawn = data.subsample(_SURPLUS_ROWS * most, np.random.default_rng(0))
    _, first_of_each = np.unique(_repeat_ids(data.take(drawn)), return_index=True)
    distinct = drawn[np.sort(first_of_each)]
    kept = data.take(distinct).subsample(most, np.random.default_rng(0))
    return distinct[kept], len(drawn) / len(distinct)


def _repeat_ids(data: TrainingData) -> Array:
    """A number for each row, which it shares with the rows that repeat it."""
    if data.groups is not None:
        group_and_target = np.column_stack([data.groups, data.y])
        _, ids = np.unique(group_and_target, axis=0, return_inverse=True)
        if ids.max() < _TARGETS_A_GROUP * len(np.unique(data.groups)):
            return ids
    return linked_rows(data.X, groups=None)


def evidence(gram: Array, data: TrainingData, ridges: Array = _RIDGES) -> tuple[float, TargetNoise]:
    """The log marginal likelihood of a fixed kernel, but for a constant, and its best noise.

    The noise is one of the rising `ridges`.
    """
    [rows] = process_rows(data)

    @cache
    def fit(level: int) -> ProcessFit:
        ridge = ridges[level]
        precision = np.float32 if ridge >= _LEAST_NOISE else np.float64
        return rows.fit(np.add(gram, rows.shared_errors(ridge), dtype=precision), ridge)

    # Most targets are noisy, so this walks down from the most noise.
    best = len(ridges) - 1
    while best > 0 and fit(best - 1).loss < fit(best).loss:
        best -= 1
    return -fit(best).loss, rows.noise(ridges[best], fit(best).amplitude)


class _Hyperparameters(NamedTuple):
    """What a point of the optimiser stands for. Variances are shares of the kernel's."""

    weights: Array
    noise: float
    laplace_share: float
    shared_noise: float
    """The variance of the errors that rows of one group, or of nearby times, have in common."""


class _BlockLoss(NamedTuple):
    """One block's part of the loss and of its gradient, and the amplitude that it chose."""

    loss: float
    gradient: Array
    amplitude: float


class WeightPosterior:
    """The loss that `learn_weights` minimises: the blocks' likelihood, and a normal prior about 0.

    Single precision is ample beside the least noise, and twice as fast.
    """

    def __init__(self, data: TrainingData) -> None:
        size = np.abs(data.X).max() or 1.0  # squares of the raw values could overflow
        features = (data.X - data.X[0]) / size
        features -= features.mean(axis=0)
        variances = np.square(features).mean(axis=0)
        self.varies = variances > _CONSTANT_VARIANCE * variances.max()
        # The start is equal weights, at which the mean squared distance is 1.
        mean_squared_distance = 2 * variances.sum()
        factor = (mean_squared_distance or 1.0) ** -0.5
        self.first_weight = factor / size
        features = features[:, self.varies] * factor

        shuffled = np.random.default_rng(0).permutation(len(data))
        n_blocks = math.ceil(len(data) / _BLOCK_ROWS)
        blocks = [shuffled[k::n_blocks] for k in range(n_blocks)]
        self.block_features = [features[rows] for rows in blocks]
        self.block_rows = process_rows(data, blocks)

        # The outputs for several classes are far from independent, so k of them count as √k.
        self.effective_outputs = data.targets.shape[1] ** 0.5
        self.prior_precisions = np.append(_COMMON_PRECISIONS, np.ones(len(variances)))
        self.related_rows = _related_rows(data)
        self.least_loss = np.inf
        self.best_amplitude = 1.0

    def hyperparameters(self, point: Array) -> _Hyperparameters:
        log_weights = point[_WIDTH] / 2 + _WEIGHT_PRIOR_SPREAD * point[_N_COMMON:]
        log_weights = log_weights.clip(-_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT)
        log_noises = point[[_NOISE, _SHARED_NOISE]].clip(max=_LARGEST_LOG_NOISE)
        noise, shared_noise = _FIRST_NOISE * np.exp(log_noises)
        return _Hyperparameters(
            weights=self.first_weight * np.exp(log_weights) * self.varies,
            noise=_LEAST_NOISE + noise,
            laplace_share=float(expit(2 * point[_LAPLACE_SHARE])),
            shared_noise=shared_noise,
        )

    def noise(self, ridge: float) -> TargetNoise:
        """This ridge as noise in the targets' units, by the amplitude of the best point so far."""
        return self.block_rows[0].noise(ridge, self.best_amplitude)

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        settings = self.hyperparameters(point)

        def block_loss(block: int) -> _BlockLoss:
            return self._block_loss(settings, self.block_features[block], self.block_rows[block])

        blocks = parallel_map(block_loss, range(len(self.block_rows)))
        prior_gradient = self.prior_precisions * point
        prior_loss = prior_gradient @ point / 2
        loss = self.effective_outputs * sum(block.loss for block in blocks) + prior_loss
        gradient = self.effective_outputs * sum(block.gradient for block in blocks) + prior_gradient
        if loss < self.least_loss:
            self.least_loss = loss
            self.best_amplitude = float(np.mean([block.amplitude for block in blocks]))
        return loss, gradient

    def _block_loss(
        self, settings: _Hyperparameters, features: Array, rows: ProcessRows
    ) -> _BlockLoss:
        """The negative log likelihood of one block, and its gradient in the optimiser's point.

        Matrices are reused in place, since passes over them take much of the time.
        """
        share = settings.laplace_share
        features = features * (settings.weights[self.varies] / self.first_weight)
        squared_distances = _squared_distances(features)
        distances = np.sqrt(squared_distances)
        laplace = decay(distances, share)
        gaussian = decay(squared_distances, 1 - share)
        covariance = laplace + gaussian + rows.shared_errors(settings.shared_noise)
        fit = rows.fit(covariance, settings.noise)
        gradient = np.zeros(_N_COMMON + len(self.varies))
        if fit.loss == np.inf:
            return _BlockLoss(_LOSS_OF_FAILURE, gradient, amplitude=1.0)

        twice_grad_K = rows.twice_gradient(fit)
        free_noise = settings.noise - _LEAST_NOISE
        gradient[_NOISE] = twice_grad_K.diagonal() @ rows.relative_noise * free_noise / 2
        if rows.error_correlations is not None:
            along_correlations = np.vdot(twice_grad_K, rows.error_correlations)
            gradient[_SHARED_NOISE] = along_correlations * settings.shared_noise / 2

        laplace *= twice_grad_K
        gaussian *= twice_grad_K
        gradient[_LAPLACE_SHARE] = laplace.sum() * (1 - share) - gaussian.sum() * share

        # The slope of exp(−d/2) in d² is that of exp(−d²/2), with a further factor of 1/2d.
        distances[distances < _SAME_ROW_DISTANCE] = np.inf
        laplace /= 2 * distances
        pair_slopes = np.add(gaussian, laplace, out=gaussian)
        pair_slopes.flat[:: len(features) + 1] = 0
        features = features.astype(np.float32)
        grad_log_weights = (features * weighted_differences(features, pair_slopes)).sum(axis=0)
        gradient[_WIDTH] = grad_log_weights.sum() / 2
        gradient[_N_COMMON:][self.varies] = _WEIGHT_PRIOR_SPREAD * grad_log_weights
        return _BlockLoss(fit.loss, gradient, fit.amplitude)


def _related_rows(data: TrainingData) -> float:
    """About how many rows share each error: those of a group, and those within `data.gap`."""
    count = 0.0
    if data.groups is not None:
        count += len(data) / len(np.unique(data.groups))
    if data.order is not None:
        count += len(data) * data.gap / max(np.ptp(data.order), 1)
    return count


def _squared_distances(X: Array) -> Array:
    """‖x_i − x_j‖² in single precision, but subtracted in double, where near rows do not cancel."""
    products = X @ X.T
    half_norms = products.diagonal() / 2
    products -= half_norms
    products -= half_norms[:, None]
    squares = np.multiply(products, -2, dtype=np.float32)
    return np.maximum(squares, 0, out=squares)
