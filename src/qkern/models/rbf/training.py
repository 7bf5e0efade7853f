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


def moments_of(outputs: Array, targets: Array, shares: Array, m: int) -> Array:
    """The moments of outputs a, which have a row for each centre and a column for each θ."""
    columns = np.column_stack([np.ones(len(targets)), targets, outputs])
    return (columns[:, : m + 3].T * shares) @ columns


class Loss(NamedTuple):
    """One pair's training rows, which are its centres."""

    gram: Array
    slots: Array
    targets: Array
    """r."""
    shares: Array
    """c."""
    gains: Array
    """What multiplies each row's basis values: 1/‖f(x_t)‖ in equation 26, and 1 in equation 6."""

    @classmethod
    def of(cls, name: str, network: PairNetwork, gram: Array, weights: Array) -> "Loss":
        """The loss of that name, for training that starts from `network`."""
        targets, gains = network.signs, np.ones(len(gram))
        if name == "normalized":
            gains = squared_norms(gram) ** -0.5
        elif name == "relaxed":
            # Pulling a row that is beyond the margin back to ±1 would drag the boundary along.
            targets *= np.maximum(targets * (gram @ network.weights + network.bias), 1)
        return cls(gram, network.slots, targets, weights / weights.sum(), gains)

    def moments(self, thetas: Array) -> Array:
        outputs = (product_state(thetas)[:, self.slots] @ self.gram).T * self.gains[:, None]
        return moments_of(outputs, self.targets, self.shares, thetas.shape[1])


class Expansion(NamedTuple):
    """The loss around a point (θ, scale, bias)."""

    loss: float
    gradient: Array
    hessian: Array
    """Gauss and Newton's, unless second derivatives were asked for."""

    def along(self, free: Array) -> tuple[Array, Array]:
        return self.gradient[free], self.hessian[free][:, free]


def expand(moments: Moments, point: Array, second: bool) -> Expansion:
    m, (scale, bias) = len(point) - 2, point[-2:]
    table = moments(shifted(point[:m], second))
    residual = np.array([bias, -1, scale])  # in terms of 1, r and a
    with_residual = residual @ table[:3]
    # By θ_j the output's derivative is scale·∂_j a. By the scale it is a, and by the bias 1.
    sources = np.array([*range(3, m + 3), 2, 0])
    factors = np.array([scale] * m + [1, 1])
    hessian = table[sources][:, sources] * factors * factors[:, None]
    if second:
        bends = np.zeros_like(hessian)
        bends[np.triu_indices(m, 1)] = scale * with_residual[m + 3 :]
        bends[:m, m] = with_residual[3 : m + 3]
        bends[range(m), range(m)] = -scale * with_residual[2] / 2
        hessian += bends + bends.T
    return Expansion(with_residual[:3] @ residual / 2, factors * with_residual[sources], hessian)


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
        scale = network.scale if self.fit_scale else 1.0
        point = np.append(network.theta, [scale, network.bias * self.fit_intercept])
        linear = np.append(np.zeros(len(network.theta), bool), [self.fit_scale, self.fit_intercept])
        free = linear | (np.arange(len(point)) < len(network.theta))
        second, damping = self.optimizer == "newton", 1e-2
        if not self.max_iter:
            return PairNetwork(network.slots, point[:-2], point[-2], point[-1])
        here = expand(moments, point, second)
        monitor = Monitor(self.max_iter, self.tol, self.callback, pair)
        monitor.begin_at(first := float(here.loss))
        stop = False
        while not stop:
            calibrates, trial = not monitor.losses and linear.any(), point.copy()
            if calibrates:
                trial[linear] -= _newton_step(*here.along(linear), 1e-9)
            else:
                method = _gradient_step if self.optimizer == "gd" else _newton_step
                trial[free] -= method(*here.along(free), damping)
            there = expand(moments, trial, second)
            overshot = there.loss > here.loss * (1 + self.tol)  # no sign that the minimum is near
            if there.loss < here.loss:
                point, here, damping = trial, there, max(damping / 5, 1e-9)
            else:
                damping = min(max(damping * 8, 1e-2), 1e12)
            stop = monitor.should_stop(here.loss, point, may_stall=not (calibrates or overshot))
        losses = [first, *monitor.losses[:-1]]
        return PairNetwork(network.slots, point[:-2], point[-2], point[-1], losses)


def _gradient_step(gradient: Array, hessian: Array, damping: float) -> Array:
    """The learning rate is the best one for the local quadratic."""
    curvature = abs(gradient @ hessian @ gradient) * (1 + 10 * damping)
    return gradient * (gradient @ gradient) / curvature if curvature else 0 * gradient


def _newton_step(gradient: Array, hessian: Array, damping: float) -> Array:
    sizes = np.sqrt(np.abs(np.diag(hessian)))
    sizes += 1e-8 * sizes.max() + 1e-100
    values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
    # The absolute value turns a step towards a saddle into one away from it.
    return vectors @ (vectors.T @ (gradient / sizes) / (np.abs(values) + damping)) / sizes
