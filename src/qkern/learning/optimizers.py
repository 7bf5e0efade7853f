"""L-BFGS, Adam, SPSA and COBYLA."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Protocol

import numpy as np
from scipy import optimize

from qkern._utils.rows import Array
from qkern.learning.monitor import Monitor

OPTIMIZERS = ("lbfgs", "adam", "spsa", "cobyla")
USE_GRADIENT = ("lbfgs", "adam")


class Objective(Protocol):
    """A loss to minimise. Each call may use new shots or another batch of rows."""

    def losses(self, points: Array) -> Array:
        """The loss at each row of `points`, all on the same batch."""

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]: ...


Report = Callable[[Array, float], None]


class _Finished(Exception):
    """Carries the end of a run out through SciPy's loops."""


def minimize(
    objective: Any,
    point: Array,
    method: str,
    monitor: Monitor,
    rng: Any = None,
    learning_rate: float = 0.1,
    patience: int = 0,
    bounds: Any = None,
    most_gradients: float = np.inf,
) -> Array:
    """The point that one of `OPTIMIZERS` has reached when the monitor stops it.

    `learning_rate` is about how far a parameter moves in the first steps of Adam and SPSA. A step
    of COBYLA is one evaluation of the loss. L-BFGS alone takes `bounds`, and needs no `losses`.
    Its line searches take any number of gradients, so it also ends after `most_gradients`.
    """
    patience = patience or {"lbfgs": 5, "adam": 30, "spsa": 100}.get(method, 10 + 3 * len(point))

    def report(reached: Array, loss: float) -> None:
        nonlocal point
        point = reached.copy()
        if monitor.should_stop(loss, point, patience):
            raise _Finished

    losses: list[float] = []

    def loss_and_gradient(trial: Array) -> tuple[float, Array]:
        if len(losses) >= most_gradients:
            if not monitor.losses:  # the first line search took them all
                report(point, losses[0])
            raise _Finished
        loss, gradient = objective.loss_and_gradient(trial)
        losses.append(loss)
        return loss, gradient

    try:
        while True:  # SciPy's methods may return early, and then begin again where they were
            if method == "lbfgs":
                _lbfgs(loss_and_gradient, point, report, bounds)
            elif method == "cobyla":
                _cobyla(objective, point, report)
            else:
                steps = _adam if method == "adam" else _spsa
                for reached, loss in steps(objective, point, learning_rate, rng):
                    report(reached, loss)
    except _Finished:
        return point


def _lbfgs(
    loss_and_gradient: Callable[[Array], Any], point: Array, report: Report, bounds: Any
) -> None:
    def after_step(intermediate_result: optimize.OptimizeResult) -> None:
        report(intermediate_result.x, intermediate_result.fun)

    result = optimize.minimize(
        loss_and_gradient,
        point,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        callback=after_step,
        options={"ftol": 0, "gtol": 0, "maxls": 10},
    )
    if not result.nit:  # the line search found nothing better
        report(point, loss_and_gradient(point)[0])


def _cobyla(objective: Objective, point: Array, report: Report) -> None:
    best, least = point, np.inf

    def evaluate(trial: Array) -> float:
        nonlocal best, least
        loss = objective.losses(trial[None])[0]
        if loss < least:
            best, least = trial.copy(), loss
        report(best, least)
        return loss

    optimize.minimize(evaluate, point, method="COBYLA", options={"maxiter": 10**6})


def _adam(
    objective: Objective, point: Array, learning_rate: float, rng: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """The loss of a step is that of the point which it left."""
    mean, square = np.zeros_like(point), np.zeros_like(point)
    for step in count(1):
        loss, gradient = objective.loss_and_gradient(point)
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        # A falling rate lets the noise of shots and batches settle.
        point = point - learning_rate / (1 + step / 100) * direction
        yield point, loss


def _spsa(
    objective: Objective, point: Array, learning_rate: float, rng: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """Spall's method: the slope along a random sign vector, from two losses.

    Slopes are divided by their size so far, so no steps are spent on calibrating the gain. It is
    smaller for more parameters, as a random direction then strays further from the gradient. The
    loss of a step is the mean of its two.
    """
    square = 0.0
    for step in count(1):
        signs = rng.choice([-1.0, 1.0], len(point))
        reach = 0.15 / step**0.101
        above, below = objective.losses(np.array([point + reach * signs, point - reach * signs]))
        slope = (above - below) / (2 * reach)
        square += (slope**2 - square) / step
        gain = learning_rate * 2.5 / np.sqrt(len(point)) / (1 + step / 50) ** 0.602
        point = point - gain * slope / (np.sqrt(square) + 1e-12) * signs
        yield point, (above + below) / 2
