"""A weight for each feature, from the marginal likelihood of a Gaussian process.

This is automatic relevance determination. The kernel is ℓ·exp(−d/2) + (1 − ℓ)·exp(−d²/2) of the
weighted distance d, and ℓ and the noise are learned along with the weights. The rows are dealt into
blocks that count as independent, so the work grows only in proportion to their number.
"""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.special import expit

from qkern._utils import lapack
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.kernels.gaussian import pulled
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Monitor
from qkern.learning.optimizers import minimize
from qkern.learning.splitting import linked_rows

_BLOCK_ROWS, MOST_ROWS, _GRADIENTS = 400, 2400, 12
_LEAST_NOISE, _FIRST_NOISE = 1e-3, 0.2
_SPREAD = 0.4
"""The prior's standard deviation for the logarithm of a weight. Twice as much overfits."""
_WIDTH, _NOISE, _SHARE, _GROUPS, _N_COMMON = range(5)
_PRECISIONS = (0.25, 0.3, 1.0, 0.3)
_NEARLY_ONE = 1.2
_RIDGES = np.geomspace(1e-5, 1.5, 6)


class TargetNoise(NamedTuple):
    """What a Gaussian process leaves unexplained."""

    ridge: float
    """Its variance over the kernel's: the best penalty of a ridge model, for rows of weight 1."""
    deviation: float
    """Its standard deviation, in the units of the targets."""


class Learned(NamedTuple):
    params: dict[str, Any]
    """`weights`, `outer` and `gamma`."""
    noise: TargetNoise
    point: Array
    """Where the optimiser stopped, for another run to start from."""


def learn_weights(
    data: TrainingData,
    start: Array | None = None,
    most_rows: int = MOST_ROWS,
    gradients: int = _GRADIENTS,
) -> Learned:
    """For data whose columns are the features."""
    rows, repeats = distinct_rows(data, most_rows)
    objective = _Likelihood(data.take(rows))
    point = np.zeros(_N_COMMON + data.X.shape[1]) if start is None else start
    point = minimize(objective, point, "lbfgs", Monitor(gradients, 0), most_gradients=gradients)
    weights, ridge, share, groups = objective.parameters(point)
    params = {"weights": weights, "outer": round(share, 4), "gamma": 0.5}
    # Rows that share an error need a larger penalty than if each had its own.
    noise = objective.noise(ridge + groups * objective.group_rows**0.5)
    return Learned(params, noise._replace(ridge=noise.ridge * repeats), point)


def distinct_rows(data: TrainingData, most: int) -> tuple[Array, float]:
    """The numbers of some rows, and how many each stands for.

    Repeats would pass for a target with no noise. So would the rows of groups that have one target.
    """
    some = data.take(rows := data.subsample(4 * most, np.random.default_rng(0)))
    sets = linked_rows(some.X, None)
    if some.groups is not None:
        pairs = np.unique(np.column_stack([some.groups, some.y]), axis=0, return_inverse=True)[1]
        sets = pairs if pairs.max() < _NEARLY_ONE * len(np.unique(some.groups)) else sets
    rows = rows[np.sort(np.unique(sets, return_index=True)[1])]
    return rows[data.take(rows).subsample(most, np.random.default_rng(0))], len(some) / len(rows)


def evidence(gram: Array, data: TrainingData, ridges: Array = _RIDGES) -> tuple[float, TargetNoise]:
    """The log marginal likelihood of a fixed kernel, but for a constant, at its best noise."""
    block = _Block(*_with_precisions(data))

    @cache
    def fit(k: int) -> _Fit:
        kind = np.float32 if ridges[k] >= _LEAST_NOISE else np.float64
        return block.factor(np.add(gram, block.group_effect(ridges[k]), dtype=kind), ridges[k])

    # Most targets are noisy, so this walks down from the most noise.
    best = len(ridges) - 1
    while best and fit(best - 1).loss < fit(best).loss:
        best -= 1
    return -fit(best).loss, block.noise(ridges[best], fit(best).amplitude)


def _with_precisions(data: TrainingData) -> tuple[TrainingData, Array, float]:
    """With weights that only discount light rows; and the targets' centre and size.

    A row that counts for more, as those of a rare class do, is not the less noisy for it.
    """
    weights = data.sample_weight / data.sample_weight.max()
    classes = data.y if data.classifies else np.zeros(len(data), int)
    squares, sums = (np.bincount(classes, weights**power)[classes] for power in (2, 1))
    data = replace(data, weights=(weights * sums / np.maximum(squares, 1e-300)).clip(1e-6, 1))
    centre = np.average(data.targets, axis=0, weights=data.weights)
    return data, centre, 1.0 if data.classifies else data.spread


def _shared_errors(data: TrainingData) -> Array | None:
    """How far each two rows share an error: within a group, and fading over an order's reach."""
    parts = [] if data.groups is None else [data.groups[:, None] == data.groups]
    if data.order is not None:
        lags = np.abs(data.order[:, None] - data.order)
        parts.append(_decay(2 * lags / max(data.reach, 1e-3), 1.0))
    return np.asarray(np.mean(parts, axis=0), np.float32) if parts else None


class _Fit(NamedTuple):
    loss: float
    amplitude: float
    root: Array
    coefficients: Array


class _Block:
    def __init__(self, data: TrainingData, centre: Array, size: float) -> None:
        self.targets, self.size = (data.targets - centre) / size, size
        self.inverse_weights = 1 / data.weights
        self.same_group = _shared_errors(data)

    @cached_property
    def is_lower(self) -> Array:
        return np.tri(len(self.targets), dtype=bool)

    def group_effect(self, variance: float) -> Any:
        """What rows of one group share, which must not be put down to their being near."""
        return 0 if self.same_group is None else np.float32(variance) * self.same_group

    def factor(self, gram: Array, ridge: float) -> _Fit:
        """Overwrites the matrix. The amplitude takes its best value."""
        n_rows, n_outputs = self.targets.shape
        gram.flat[:: n_rows + 1] += ridge * self.inverse_weights
        if not lapack.factor(root := gram):
            return _Fit(np.inf, 1.0, root, self.targets)
        coefficients = get_lapack_funcs("potrs", (root,))(root.T, self.targets)[0]
        misfit = float(np.vdot(coefficients, self.targets)) + 1e-12
        loss = n_rows / 2 * np.log(misfit) + np.log(root.diagonal(), dtype=float).sum()
        return _Fit(float(loss), misfit / (n_rows * n_outputs), root, coefficients)

    def noise(self, ridge: float, amplitude: float) -> TargetNoise:
        return TargetNoise(float(ridge), self.size * max(float(ridge * amplitude) ** 0.5, 1e-6))


class _Likelihood:
    """A point holds four common parameters, and then each log weight over the prior's spread.

    Single precision is ample beside the least noise, and twice as fast.
    """

    def __init__(self, data: TrainingData) -> None:
        size = np.abs(data.X).max() or 1.0  # squares of the raw values could overflow
        features = (data.X - data.X[0]) / size
        features -= features.mean(axis=0)
        variances = np.square(features).mean(axis=0)
        self.varies = variances > 1e-24 * variances.max()
        # The start is equal weights, at which the mean squared distance is 1.
        unit = (2 * variances.sum() or 1.0) ** -0.5
        self.unit, features = unit / size, features[:, self.varies] * unit
        order, count = np.random.default_rng(0).permutation(len(data)), -(-len(data) // _BLOCK_ROWS)
        data, centre, target_size = _with_precisions(data)
        parts = [order[k::count] for k in range(count)]
        self.blocks = [
            (features[rows], _Block(data.take(rows), centre, target_size)) for rows in parts
        ]
        # The outputs for several classes are far from independent.
        self.worth = data.targets.shape[1] ** 0.5
        self.precisions = np.append(_PRECISIONS, np.ones(len(variances)))
        self.group_rows = 0.0 if data.groups is None else len(data) / len(np.unique(data.groups))
        if data.order is not None:
            self.group_rows += len(data) * data.reach / max(np.ptp(data.order), 1)
        self.best = np.inf, 1.0

    def parameters(self, point: Array) -> tuple[Array, float, float, float]:
        """The weights, the noise, the Laplace form's share and the variance of group effects."""
        logs = (point[_WIDTH] / 2 + _SPREAD * point[_N_COMMON:]).clip(-7, 7)
        noise, groups = _FIRST_NOISE * np.exp(point[[_NOISE, _GROUPS]].clip(max=9))
        weights = self.unit * np.exp(logs) * self.varies
        return weights, _LEAST_NOISE + noise, float(expit(2 * point[_SHARE])), groups

    def noise(self, ridge: float) -> TargetNoise:
        return self.blocks[0][1].noise(ridge, self.best[1])

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        parts = parallel_map(lambda block: self._of_block(point, *block), self.blocks)
        losses, amplitudes, gradients = zip(*parts, strict=True)
        prior = self.precisions * point
        loss = self.worth * sum(losses) + prior @ point / 2
        self.best = min(self.best, (loss, float(np.mean(amplitudes))))
        return loss, self.worth * sum(gradients) + prior

    def _of_block(self, point: Array, features: Array, block: _Block) -> tuple[float, float, Array]:
        weights, ridge, share, groups = self.parameters(point)
        features = features * (weights[self.varies] / self.unit)
        squares = _squared_distances(features)
        distances = np.sqrt(squares)
        laplace, gaussian = _decay(distances, share), _decay(squares, 1 - share)
        fit = block.factor(laplace + gaussian + block.group_effect(groups), ridge)
        gradient = np.zeros(len(point))
        if fit.loss == np.inf:
            return 1e9, 1.0, gradient
        # Twice the loss's gradient in each entry of the matrix.
        lapack.invert(pulls := fit.root)
        pulls = np.where(block.is_lower, pulls, pulls.T)
        scaled = fit.coefficients * np.float32((fit.amplitude * block.targets.shape[1]) ** -0.5)
        pulls -= scaled * scaled.T if scaled.shape[1] == 1 else scaled @ scaled.T
        gradient[_NOISE] = pulls.diagonal() @ block.inverse_weights * (ridge - _LEAST_NOISE) / 2
        if block.same_group is not None:
            gradient[_GROUPS] = np.vdot(pulls, block.same_group) * groups / 2
        laplace *= pulls
        gaussian *= pulls
        gradient[_SHARE] = laplace.sum() * (1 - share) - gaussian.sum() * share
        distances[distances < 1e-4] = np.inf
        laplace /= 2 * distances
        gaussian += laplace
        gaussian.flat[:: len(pulls) + 1] = 0
        single = features.astype(np.float32)
        by_log = (single * pulled(single, gaussian)).sum(axis=0)
        gradient[_WIDTH], gradient[_N_COMMON:][self.varies] = by_log.sum() / 2, _SPREAD * by_log
        return fit.loss, fit.amplitude, gradient


def _squared_distances(X: Array) -> Array:
    """In single precision, but subtracted in double, where near rows do not cancel."""
    squares = X @ X.T
    halves = squares.diagonal() / 2
    squares -= halves
    squares -= halves[:, None]
    single = np.multiply(squares, -2, dtype=np.float32)
    return np.maximum(single, 0, out=single)


def _decay(exponents: Array, height: float) -> Array:
    """height·exp(−exponents/2), stopping short of denormal numbers, which are slow."""
    values = np.minimum(exponents, 40)
    values *= -0.5
    np.exp(values, out=values)
    values *= height
    return values
