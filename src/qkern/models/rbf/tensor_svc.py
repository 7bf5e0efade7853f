"""A support vector machine whose dual weights are a product state (Shao, section IV)."""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal

import numpy as np
from scipy.special import softmax

from qkern._utils.params import Auto, Count, NonNegative, between, parametrized
from qkern._utils.rows import Array
from qkern.learning.monitor import Monitor
from qkern.learning.optimizers import minimize
from qkern.models.rbf.arrangement import PairNetwork, from_shares
from qkern.models.rbf.product import ProductClassifier

_MOST_LOGARITHM = 30
"""A bound on each u_j and on log A. Not tuned: it keeps their exponentials far from overflow."""


@parametrized
class TensorSVC(ProductClassifier):
    """Σ v_t·k(x, x_t) + b, with v = A·r·softmax(bits·u) within each class and u_j = log tan θ_j.

    Both constraints of the SVM's dual hold by construction. Every centre has a weight, so there
    are no support vectors. Attributes are as for `QuantumRBFClassifier`.

    Parameters
    ----------
    C : the penalty on margins under 1, or "auto". With `solver="dual"`, infinity is a hard margin.
    solver : "primal" minimises ½vᵀKv + C·Σ max(0, 1 − r(Kv + b))². "dual" maximises
        Σ|v| − ½vᵀ(K + I/2C)v, which is the paper's equation 35 when C is infinite.
    max_iter, tol : L-BFGS ends after `max_iter` steps, or once one gains under `tol` of the value.
    sigma, kernel, max_centers, class_weight, scoring, random_state : as in `QuantumRBFClassifier`.
    """

    _: KW_ONLY
    C: Annotated[float, between(0.0, np.inf, "right")] | Auto = "auto"
    solver: Literal["primal", "dual"] = "primal"
    max_iter: Count = 30
    tol: NonNegative = 1e-4

    def _train(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> PairNetwork:
        if self.solver == "primal" and np.isinf(C):
            raise ValueError('An infinite C is a hard margin, which needs solver="dual".')
        problem = MarginProblem(network, gram, C * weights, is_dual=self.solver == "dual")
        start = _point_of(network)
        monitor = Monitor(self.max_iter, self.tol)
        start_loss, _ = problem.loss_and_gradient(start)
        monitor.begin_at(start_loss)
        logarithm_bounds = [(-_MOST_LOGARITHM, _MOST_LOGARITHM)] * (len(start) - 1)
        bounds = [*logarithm_bounds, (None, None)]  # the bias is free
        point = minimize(problem, start, "lbfgs", monitor, patience=1, bounds=bounds)
        logits, log_total, bias = _parts_of(point)
        if problem.is_dual:
            bias = problem.dual_bias(point)
        trained = from_shares(network.slots, logits, np.exp(log_total), bias)
        return replace(trained, losses=monitor.losses)


def _point_of(network: PairNetwork) -> Array:
    """The optimiser's point (u, log A, b) for a network, where A is each class's total weight."""
    logits = np.log(np.tan(network.theta[:-1]))
    total = np.abs(network.weights).sum() / 2
    return np.append(logits, [np.log(total), network.bias])


def _parts_of(point: Array) -> tuple[Array, float, float]:
    """u, log A and b."""
    return point[:-2], point[-2], point[-1]


class MarginProblem:
    """The objectives of one pair of classes, with their gradients, at points (u, log A, b).

    `penalties` is each row's C.
    """

    def __init__(self, network: PairNetwork, gram: Array, penalties: Array, is_dual: bool) -> None:
        self.is_dual = is_dual
        self.gram = gram
        self.penalties = penalties
        self.signs = network.signs
        n_bits = len(network.theta) - 1
        self.bits = ((network.slots[:, None] >> np.arange(n_bits)) & 1).astype(float)
        """The binary digits of each centre's slot within its class."""
        n_first = np.count_nonzero(self.signs < 0)
        self.classes = (slice(0, n_first), slice(n_first, None))
        """The centres of each class."""

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self.dual(point) if self.is_dual else self.primal(point)

    def primal(self, point: Array) -> tuple[float, Array]:
        """½vᵀKv + Σ C·max(0, 1 − r(Kv + b))², and its gradient."""
        _, _, bias = _parts_of(point)
        weights = self._weights(point)
        outputs = self.gram @ weights
        shortfalls = np.maximum(1 - self.signs * (outputs + bias), 0)
        loss = weights @ outputs / 2 + self.penalties @ shortfalls**2
        grad_outputs = -2 * self.penalties * self.signs * shortfalls
        grad_weights = outputs + self.gram @ grad_outputs
        return loss, self._gradient(weights, grad_weights, grad_bias=grad_outputs.sum())

    def dual(self, point: Array) -> tuple[float, Array]:
        """Minus the dual objective, which does not depend on b, and its gradient."""
        weights = self._weights(point)
        outputs = self._soft_outputs(weights)
        loss = float(weights @ (outputs / 2 - self.signs))
        return loss, self._gradient(weights, outputs - self.signs, grad_bias=0.0)

    def dual_bias(self, point: Array) -> float:
        """The b that puts the boundary midway between the weighted means of the classes."""
        weights = self._weights(point)
        return -np.average(self._soft_outputs(weights), weights=np.abs(weights))

    def _soft_outputs(self, weights: Array) -> Array:
        """(K + I/2C)·v. Under that kernel, the soft margin is a hard one."""
        return self.gram @ weights + weights / (2 * self.penalties)

    def _weights(self, point: Array) -> Array:
        """v = A·r·softmax(bits·u), with the softmax taken within each class."""
        logits, log_total, _ = _parts_of(point)
        center_logits = self.bits @ logits
        shares = np.concatenate([softmax(center_logits[centers]) for centers in self.classes])
        return np.exp(log_total) * self.signs * shares

    def _gradient(self, weights: Array, grad_weights: Array, grad_bias: float) -> Array:
        """The gradient in (u, log A, b), from that in v, by the chain rule through `_weights`."""
        grad_logs = weights * grad_weights
        grad_center_logits = np.empty(len(weights))
        for centers in self.classes:
            mean_gradient = grad_logs[centers].sum() / weights[centers].sum()
            grad_center_logits[centers] = grad_logs[centers] - weights[centers] * mean_gradient
        return np.append(grad_center_logits @ self.bits, [grad_logs.sum(), grad_bias])
