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
    max_iter, tol : L-BFGS ends after so many steps, or once one gains under `tol` of the value.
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
        problem = MarginProblem(network, gram, C * weights, self.solver == "dual")
        total = np.abs(network.weights).sum() / 2
        point = np.append(np.log(np.tan(network.theta[:-1])), [np.log(total), network.bias])
        monitor = Monitor(self.max_iter, self.tol)
        monitor.begin_at(problem.loss_and_gradient(point)[0])
        bounds = [(-30, 30)] * (len(point) - 1) + [(None, None)]
        point = minimize(problem, point, "lbfgs", monitor, patience=1, bounds=bounds)
        bias = problem.dual_bias(point) if problem.is_dual else point[-1]
        trained = from_shares(network.slots, point[:-2], np.exp(point[-2]), bias)
        return replace(trained, losses=monitor.losses)


class MarginProblem:
    """The objectives of one pair of classes, with their gradients, at points (u, log A, b)."""

    def __init__(self, network: PairNetwork, gram: Array, penalties: Array, is_dual: bool) -> None:
        self.is_dual = is_dual
        self.gram, self.penalties, self.signs = gram, penalties, network.signs
        self.bits = 1.0 * ((network.slots[:, None] >> np.arange(len(network.theta) - 1)) & 1)
        self.split = np.count_nonzero(self.signs < 0)
        self.classes = (slice(0, self.split), slice(self.split, None))

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self.dual(point) if self.is_dual else self.primal(point)

    def primal(self, point: Array) -> tuple[float, Array]:
        weights = self._weights(point)
        outputs = self.gram @ weights
        shortfall = np.maximum(1 - self.signs * (outputs + point[-1]), 0)
        by_output = -2 * self.penalties * self.signs * shortfall
        gradient = self._pull_back(weights, outputs + self.gram @ by_output, by_output.sum())
        return weights @ outputs / 2 + self.penalties @ shortfall**2, gradient

    def dual(self, point: Array) -> tuple[float, Array]:
        """Minus the dual objective, which does not depend on b."""
        weights = self._weights(point)
        outputs = self._soft_outputs(weights)
        gradient = self._pull_back(weights, outputs - self.signs, 0.0)
        return float(weights @ (outputs / 2 - self.signs)), gradient

    def dual_bias(self, point: Array) -> float:
        """The b that puts the boundary midway between the weighted means of the classes."""
        weights = self._weights(point)
        return -np.average(self._soft_outputs(weights), weights=np.abs(weights))

    def _soft_outputs(self, weights: Array) -> Array:
        return self.gram @ weights + weights / (2 * self.penalties)

    def _weights(self, point: Array) -> Array:
        logits = self.bits @ point[:-2]
        shares = np.concatenate([softmax(logits[own]) for own in self.classes])
        return np.exp(point[-2]) * self.signs * shares

    def _pull_back(self, weights: Array, by_weight: Array, by_bias: float) -> Array:
        pulls = weights * by_weight
        by_logit = np.concatenate(
            [pulls[c] - weights[c] * (pulls[c].sum() / weights[c].sum()) for c in self.classes]
        )
        return np.append(by_logit @ self.bits, [pulls.sum(), by_bias])
