"""The squared loss of a product-state network, its derivatives, and the three optimisers.

With a_t(θ) = w(θ)·f(x_t), the loss is Σ c_t (scale·a_t + bias − r_t)²/2, where the c_t sum to 1.
Each derivative of a is a itself at shifted angles. So the loss, its gradient and its Hessian are
all made of the sums Σ c_t·u_t·v_t, for u and v among 1, r and those a. These are the *moments*,
and it is all one to the optimiser whether a matrix product or circuits supply them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.learning.monitor import Callback, Monitor
from qkern.models.rbf.arrangement import PairNetwork
from qkern.models.rbf.pairs import squared_norms
from qkern.models.rbf.tensor import product_state, shifted

LOSSES = ("relaxed", "plain", "normalized")
OPTIMIZERS = ("gd", "newton", "lm")
Moments = Callable[[Array], Array]
"""From rows of angles, the moments of [1, r, a for the first 1 + m rows] with [1, r, every a]."""

# The rows and columns of a table of moments. The m first derivatives of a follow these three, and
# any second derivatives follow those.
ONE, TARGET, OUTPUT = range(3)
FIRST_DERIVATIVE = 3

# The damping adapts, so these are not tuned. Halving or doubling any of them moved the mean
# accuracy on three small tables by under 0.004.
_FIRST_DAMPING = 1e-2
"""A share of the Hessian's diagonal. After a failed step the damping is at least this again."""
_DAMPING_FALL = 5
"""What divides the damping after a step that lowered the loss."""
_DAMPING_RISE = 8
"""What multiplies it after one that did not."""
_GRADIENT_DAMPING = 10
"""A gradient step is shortened by 1 + this times the damping."""
# These keep the steps finite where the Hessian is singular, or the damping runs away.
_LEAST_DAMPING = 1e-9
_MOST_DAMPING = 1e12
_LEAST_RELATIVE_SIZE = 1e-8
_LEAST_SIZE = 1e-100


def moments_of(outputs: Array, targets: Array, shares: Array, m: int) -> Array:
    """The moments of outputs a, which have a row for each centre and a column for each θ."""
    columns = np.column_stack([np.ones(len(targets)), targets, outputs])
    return (columns[:, : FIRST_DERIVATIVE + m].T * shares) @ columns


class Loss(NamedTuple):
    """The squared loss over one pair's training rows, which are its centres."""

    gram: Array
    slots: Array
    targets: Array
    """The r_t of the formula."""
    shares: Array
    """The c_t of the formula."""
    gains: Array
    """What multiplies each row's basis values: 1/‖f(x_t)‖ in equation 26, and 1 in equation 6."""

    @classmethod
    def of(cls, name: str, network: PairNetwork, gram: Array, weights: Array) -> "Loss":
        """The loss of that name, for training that starts from `network`."""
        targets = network.signs
        gains = np.ones(len(gram))
        if name == "normalized":
            gains = squared_norms(gram) ** -0.5
        elif name == "relaxed":
            # Pulling a row that is beyond the margin back to ±1 would drag the boundary along.
            margins = targets * (gram @ network.weights + network.bias)
            targets = targets * np.maximum(margins, 1)
        shares = weights / weights.sum()
        return cls(gram=gram, slots=network.slots, targets=targets, shares=shares, gains=gains)

    def moments(self, thetas: Array) -> Array:
        """The exact `Moments`, by matrix products."""
        weights = product_state(thetas)[:, self.slots]
        outputs = (weights @ self.gram).T * self.gains[:, None]
        return moments_of(outputs, self.targets, self.shares, m=thetas.shape[1])


class Expansion(NamedTuple):
    """The loss around a point (θ, scale, bias), to second order."""

    loss: float
    gradient: Array
    hessian: Array
    """The Gauss–Newton approximation, unless second derivatives were asked for."""

    def along(self, is_free: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian in only some of the coordinates."""
        return self.gradient[is_free], self.hessian[is_free][:, is_free]


def expand(moments: Moments, point: Array, second: bool) -> Expansion:
    """The loss and its derivatives at (θ, scale, bias). `second` asks for the exact Hessian."""
    theta, scale, bias = point[:-2], point[-2], point[-1]
    m = len(theta)
    table = moments(shifted(theta, second))
    derivatives = slice(FIRST_DERIVATIVE, FIRST_DERIVATIVE + m)
    residual = np.array([bias, -1, scale])  # in terms of 1, r and a
    residual_moments = residual @ table[:FIRST_DERIVATIVE]
    loss = residual_moments[:FIRST_DERIVATIVE] @ residual / 2

    # By θ_j the residual's derivative is scale·∂_j a. By the scale it is a, and by the bias 1.
    terms = np.array([*range(derivatives.start, derivatives.stop), OUTPUT, ONE])
    factors = np.append(np.full(m, scale), [1, 1])
    gradient = factors * residual_moments[terms]
    hessian = table[terms][:, terms] * factors * factors[:, None]
    if second:
        # These are the residual's moments with its own second derivatives, above the diagonal.
        upper = np.zeros_like(hessian)
        upper[np.triu_indices(m, 1)] = scale * residual_moments[derivatives.stop :]
        upper[:m, m] = residual_moments[derivatives]  # by θ_j and the scale
        upper[range(m), range(m)] = -scale * residual_moments[OUTPUT] / 2  # ∂_j∂_j a is −a
        hessian += upper + upper.T
    return Expansion(loss=loss, gradient=gradient, hessian=hessian)


@dataclass(frozen=True)
class DampedOptimizer:
    """Gradient descent, Newton's method or Levenberg–Marquardt, all damped alike.

    A step takes one set of moments. If the loss has not fallen, the step is undone and the damping
    rises. The loss is quadratic in the scale and the bias, so the first step solves for only those.
    """

    optimizer: str
    max_iter: int
    tol: float
    fit_scale: bool
    fit_intercept: bool
    callback: Callback | None = None

    def train(self, network: PairNetwork, moments: Moments, pair: int = 0) -> PairNetwork:
        """The network after training. `pair` numbers its pair of classes, for the callback."""
        scale = network.scale if self.fit_scale else 1.0
        bias = network.bias if self.fit_intercept else 0.0
        point = np.append(network.theta, [scale, bias])
        losses: list[float] = []
        if self.max_iter > 0:
            monitor = Monitor(self.max_iter, self.tol, self.callback, start=pair)
            point, losses = self._descend(point, moments, monitor)
        return PairNetwork(
            slots=network.slots, theta=point[:-2], scale=point[-2], bias=point[-1], losses=losses
        )

    def _descend(
        self, point: Array, moments: Moments, monitor: Monitor
    ) -> tuple[Array, list[float]]:
        """The point (θ, scale, bias) where the monitor stops, and the loss before each step."""
        is_angle = np.arange(len(point)) < len(point) - 2
        is_linear = np.append(np.zeros(len(point) - 2, bool), [self.fit_scale, self.fit_intercept])
        is_free = is_angle | is_linear
        second = self.optimizer == "newton"
        take_step = _gradient_step if self.optimizer == "gd" else _newton_step

        here = expand(moments, point, second)
        first_loss = float(here.loss)
        monitor.begin_at(first_loss)
        damping = _FIRST_DAMPING
        while True:
            trial = point.copy()
            is_linear_step = not monitor.losses and is_linear.any()
            if is_linear_step:
                trial[is_linear] -= _newton_step(*here.along(is_linear), _LEAST_DAMPING)
            else:
                trial[is_free] -= take_step(*here.along(is_free), damping)
            there = expand(moments, trial, second)
            # Neither such a step nor one that overshot is a sign that the minimum is near.
            overshot = there.loss > here.loss * (1 + self.tol)
            may_stall = not (is_linear_step or overshot)
            if there.loss < here.loss:
                point, here = trial, there
                damping = max(damping / _DAMPING_FALL, _LEAST_DAMPING)
            else:
                damping = min(max(damping * _DAMPING_RISE, _FIRST_DAMPING), _MOST_DAMPING)
            if monitor.should_stop(here.loss, point, may_stall=may_stall):
                return point, [first_loss, *monitor.losses[:-1]]


def _gradient_step(gradient: Array, hessian: Array, damping: float) -> Array:
    """A step along the gradient, of the length that is best for the local quadratic, damped."""
    curvature = abs(gradient @ hessian @ gradient) * (1 + _GRADIENT_DAMPING * damping)
    if curvature == 0:
        return np.zeros_like(gradient)
    return gradient * (gradient @ gradient) / curvature


def _newton_step(gradient: Array, hessian: Array, damping: float) -> Array:
    """(|H| + damping·diag H)⁻¹·gradient, which is Marquardt's step if H is positive definite."""
    sizes = np.sqrt(np.abs(np.diag(hessian)))
    sizes += _LEAST_RELATIVE_SIZE * sizes.max() + _LEAST_SIZE
    curvatures, directions = np.linalg.eigh(hessian / sizes / sizes[:, None])
    slopes = directions.T @ (gradient / sizes)
    # The absolute value turns a step towards a saddle into one away from it.
    return directions @ (slopes / (np.abs(curvatures) + damping)) / sizes
