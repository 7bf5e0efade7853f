"""L-BFGS, Adam, SPSA and COBYLA."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Protocol, cast

import numpy as np
from scipy import optimize

from qkern._utils.rows import Array
from qkern.learning.monitor import Monitor

OPTIMIZERS = ("lbfgs", "adam", "spsa", "cobyla")
USE_GRADIENT = ("lbfgs", "adam")

_PATIENCE = {"lbfgs": 5, "adam": 30, "spsa": 100}
"""The steps without progress after which a run has stalled. Not tuned: they grow with the noise in
a method's steps. More take longer, and fewer may stop on a plateau."""
_LINE_SEARCH_TRIALS = 10
"""Half of SciPy's default. Under shots a line search often fails, and each trial is paid for."""

# The defaults of Kingma and Ba's Adam, where the first two are 1 − β₁ and 1 − β₂.
_ADAM_MEAN_RATE = 0.1
_ADAM_SQUARE_RATE = 0.001
_ADAM_EPSILON = 1e-8
_ADAM_HALVING_STEPS = 100
"""The number of steps in which the learning rate halves, so that shot and batch noise settle."""

# Spall's exponents, by which SPSA's gain and its perturbation fall.
_SPSA_GAIN_EXPONENT = 0.602
_SPSA_PERTURBATION_EXPONENT = 0.101

# The next three are not tuned. Halving or doubling one moved a three-qubit classifier's mean
# accuracy on three small tables, at 1,000 shots, by between −0.03 and +0.02.
_SPSA_PERTURBATION = 0.15
"""In radians. A larger one stands out more from shot noise, and sees more of the curvature."""
_SPSA_GAIN = 2.5
"""The length of a first step, in learning rates."""
_SPSA_STEADY_STEPS = 50
"""Spall's stability constant: the number of steps within which the gain falls little."""
_SPSA_EPSILON = 1e-12
"""This only keeps a flat loss from giving 0/0."""


class GradientObjective(Protocol):
    """A loss to minimise by L-BFGS or Adam. Each call may use new shots or other rows."""

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]: ...


class LossObjective(Protocol):
    """A loss to minimise by SPSA or COBYLA, which take no gradient."""

    def losses(self, points: Array) -> Array:
        """The loss at each row of `points`, all on the same batch."""


class _Finished(Exception):
    """Carries the end of a run out through SciPy's loops."""


@dataclass
class _Run:
    """Where a minimisation has got to."""

    point: Array
    monitor: Monitor
    patience: int

    def step_to(self, point: Array, loss: float) -> None:
        """Record a step, and raise `_Finished` if the monitor says that it was the last."""
        self.point = point.copy()
        if self.monitor.should_stop(loss, self.point, self.patience):
            raise _Finished


def minimize(
    objective: GradientObjective | LossObjective,
    point: Array,
    method: str,
    monitor: Monitor,
    rng: np.random.Generator | None = None,
    learning_rate: float = 0.1,
    patience: int | None = None,
    bounds: optimize.Bounds | Sequence[tuple[float | None, float | None]] | None = None,
    most_gradients: float = np.inf,
) -> Array:
    """The point that one of `OPTIMIZERS` has reached when the monitor stops it.

    `learning_rate` is about how far a parameter moves in the first steps of Adam and SPSA. Only
    SPSA needs `rng`. A step of COBYLA is one evaluation of the loss. L-BFGS alone takes `bounds`.
    Its line searches take any number of gradients, so it also ends after `most_gradients`.
    """
    if patience is None:
        patience = _default_patience(method, len(point))
    run = _Run(point, monitor, patience)
    with suppress(_Finished):
        if method == "lbfgs":
            _lbfgs(cast(GradientObjective, objective), run, bounds, most_gradients)
        elif method == "adam":
            _adam(cast(GradientObjective, objective), run, learning_rate)
        elif method == "spsa":
            assert rng is not None, "SPSA draws its directions"
            _spsa(cast(LossObjective, objective), run, learning_rate, rng)
        else:
            _cobyla(cast(LossObjective, objective), run)
    return run.point


def _default_patience(method: str, n_parameters: int) -> int:
    if method == "cobyla":  # it takes an evaluation for each parameter just to see the slope
        return 10 + 3 * n_parameters
    return _PATIENCE[method]


def _lbfgs(objective: GradientObjective, run: _Run, bounds: object, most_gradients: float) -> None:
    """SciPy's L-BFGS-B, until the monitor ends the run or `most_gradients` are used up."""
    evaluated_losses: list[float] = []

    def loss_and_gradient(trial: Array) -> tuple[float, Array]:
        if len(evaluated_losses) >= most_gradients:
            if not run.monitor.losses:  # the first line search took them all
                run.step_to(run.point, evaluated_losses[0])
            raise _Finished
        loss, gradient = objective.loss_and_gradient(trial)
        evaluated_losses.append(loss)
        return loss, gradient

    def after_step(intermediate_result: optimize.OptimizeResult) -> None:
        run.step_to(intermediate_result.x, intermediate_result.fun)

    while True:  # SciPy may return early, and then begins again where it was
        result = optimize.minimize(
            loss_and_gradient,
            run.point,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=after_step,
            options={"ftol": 0, "gtol": 0, "maxls": _LINE_SEARCH_TRIALS},
        )
        if result.nit == 0:  # the line search found nothing better, which counts as a step
            loss, _ = loss_and_gradient(run.point)
            run.step_to(run.point, loss)


def _cobyla(objective: LossObjective, run: _Run) -> None:
    """SciPy's COBYLA, until the monitor ends the run. Each step reports the best point so far."""
    least_loss = np.inf

    def evaluate(trial: Array) -> float:
        nonlocal least_loss
        loss = objective.losses(trial[None])[0]
        if loss < least_loss:
            least_loss = loss
            run.step_to(trial, loss)
        else:
            run.step_to(run.point, least_loss)
        return loss

    while True:  # SciPy may return early, and then begins again where it was
        least_loss = np.inf
        optimize.minimize(evaluate, run.point, method="COBYLA", options={"maxiter": 10**6})


def _adam(objective: GradientObjective, run: _Run, learning_rate: float) -> None:
    """Adam, until the monitor ends the run. A step reports the loss of the point that it left."""
    mean = np.zeros_like(run.point)
    square = np.zeros_like(run.point)
    for step in count(1):
        loss, gradient = objective.loss_and_gradient(run.point)
        mean += _ADAM_MEAN_RATE * (gradient - mean)
        square += _ADAM_SQUARE_RATE * (gradient**2 - square)
        # Both averages start from 0, and these divisions take that bias out.
        unbiased_mean = mean / (1 - (1 - _ADAM_MEAN_RATE) ** step)
        unbiased_square = square / (1 - (1 - _ADAM_SQUARE_RATE) ** step)
        direction = unbiased_mean / (np.sqrt(unbiased_square) + _ADAM_EPSILON)
        rate = learning_rate / (1 + step / _ADAM_HALVING_STEPS)
        run.step_to(run.point - rate * direction, loss)


def _spsa(
    objective: LossObjective, run: _Run, learning_rate: float, rng: np.random.Generator
) -> None:
    """Spall's method, until the monitor ends the run: two losses give a slope along random signs.

    Slopes are divided by their size so far, so no steps are spent on calibrating the gain. It is
    smaller for more parameters, as a random direction then strays further from the gradient. The
    loss of a step is the mean of its two.
    """
    first_gain = learning_rate * _SPSA_GAIN / np.sqrt(len(run.point))
    mean_squared_slope = 0.0
    for step in count(1):
        point = run.point
        signs = rng.choice([-1.0, 1.0], len(point))
        perturbation = _SPSA_PERTURBATION / step**_SPSA_PERTURBATION_EXPONENT
        offset = perturbation * signs
        above, below = objective.losses(np.array([point + offset, point - offset]))
        slope = (above - below) / (2 * perturbation)
        mean_squared_slope += (slope**2 - mean_squared_slope) / step
        gain = first_gain / (1 + step / _SPSA_STEADY_STEPS) ** _SPSA_GAIN_EXPONENT
        distance = gain * slope / (np.sqrt(mean_squared_slope) + _SPSA_EPSILON)
        run.step_to(point - distance * signs, (above + below) / 2)
