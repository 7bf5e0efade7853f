"""The training loss, over batches of rows, and its minimisation from several starts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas, spans
from qkern.backends.gradients import Differences
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.backends.readouts import Rows
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Monitor
from qkern.learning.optimizers import USE_GRADIENT, minimize
from qkern.learning.splitting import generator
from qkern.models.variational.losses import RowLosses
from qkern.models.variational.model import CircuitModel

_FIRST_GAIN, _GAIN_DECAY, _TARGET_DECIMALS, _STEP = 2.0, 0.1, 6, 1e-5


class Weights(NamedTuple):
    """A point of the optimiser, in its parts. A regression's last two are for a standard target."""

    theta: Array
    """A row for each circuit."""
    layer: Array
    gain: Array
    """One value in a regression, and otherwise none."""
    bias: Array


class TrainingJob(Job[tuple[CircuitModel, list[float]]]):
    """Trains as the estimator `settings` says, and gives the best start's model and losses.

    With `warm` there is one start, from where the model is. A point holds the `Weights` that are
    trained. The linear layer has too many for all but adjoint gradients.
    """

    def __init__(self, settings: Any, model: Any, data: TrainingData, warm: bool = False) -> None:
        self.settings, self.model, self.data, self.warm = settings, model, data, warm
        if not warm and settings.initial_point is not None:
            theta = model.ansatz.theta_from(settings.initial_point, len(model.theta))
            self.model = model = replace(model, theta=theta)
        self.is_random = not warm and settings.initial_point is None
        self.n_starts = max(1, settings.n_restarts) if self.is_random else 1
        self.backend, self.method = settings._part("backend"), settings.optimizer
        if self.method == "auto":
            with_gradient = "adam" if settings.batch_size else "lbfgs"
            self.method = with_gradient if self.backend.exact else "spsa"
        # Shots cost money, so there L-BFGS gets two trials a step, and no more in all.
        self.most_gradients = 2 * settings.max_iter + 1 if self.backend.shots else None
        moves, readouts = model.ansatz.moves(), model.readouts(self.backend, data.X)
        self.formulas = None if moves is None else Differences(moves)
        readouts.trained = moves is None or moves.any(axis=0)
        self.readouts = readouts.with_adjoint()
        self.has_bias = getattr(settings, "bias", True)
        self.shares, self.decay = data.weights / data.weights.mean(), model.decay / len(data)
        self.center, self.unit = 0.0, 1.0
        if not data.classifies:
            self.center, self.unit = float(self.shares / len(data) @ data.y), data.spread
        # Training would magnify the last digits, which depend on the target's units.
        self.targets = ((data.targets - self.center) / self.unit).round(_TARGET_DECIMALS)
        # L-BFGS and COBYLA compare losses between steps, which must then be of the same rows.
        allowed = settings.batch_size if self.method in ("adam", "spsa") else None
        self.batch_rows = min(allowed or len(data), len(data))
        self.batches: Iterator[Array | None] = repeat(None)  # None stands for all rows
        self.draws, self.layer = count(1), np.empty(0)
        by_adjoint = self.method in USE_GRADIENT and self.readouts.has_adjoint
        self.learns_layer = by_adjoint and model.decay > 0
        if self.learns_layer:
            self.layer = model.scaling.projection
            self.standard = model.scaling.but(projection=None)(data.X)

    def plan(self) -> Plan:
        """If every step is taken. Without shots, L-BFGS is taken to accept each first trial."""
        readouts, batch, rng = self.readouts, slice(self.batch_rows), np.random.default_rng(0)
        angles = rng.uniform(-np.pi, np.pi, (2 + self.n_starts, *readouts.ansatz.angles.shape))
        step: Job[Any] = readouts.differentiate(angles[0], batch)
        if self.method not in USE_GRADIENT:
            step = readouts.estimates(angles[: 1 + (self.method == "spsa")], batch)
        n_steps = self.settings.max_iter
        if self.method == "lbfgs":
            n_steps = self.most_gradients or n_steps + 1
        plan = step.plan() * self.n_starts * n_steps
        if self.n_starts > 1:
            plan += readouts.estimates(angles[2:], slice(None)).plan()
        return replace(plan, memory_bytes=plan.memory_bytes + readouts.kept_bytes)

    def run(self) -> tuple[CircuitModel, list[float]]:
        settings, rng = self.settings, generator(self.settings.random_state)
        if self.batch_rows < len(self.data):
            self.batches = mini_batches(len(self.data), self.batch_rows, rng)
        # The first steps of SPSA are full size, even at an optimum.
        rate = settings.learning_rate / (4 if self.warm and self.method == "spsa" else 1)
        ends, curves = [], []
        with self.backend.session(self.plan), serial_blas():  # no product is worth sharing out
            for start in range(self.n_starts):
                monitor = Monitor(settings.max_iter, settings.tol, settings.callback, start)
                point, most = self.first_point(rng), self.most_gradients or np.inf
                ends.append(
                    minimize(self, point, self.method, monitor, rng, rate, most_gradients=most)
                )
                curves.append(monitor.losses)
                if monitor.interrupted:
                    break
            self.batches = repeat(None)
            best = self.losses(np.array(ends)).argmin() if len(ends) > 1 else 0
        return self.model_at(ends[best]), curves[best]

    def first_point(self, rng: np.random.Generator) -> Array:
        model, layer = self.model, self.layer
        theta = rng.uniform(-np.pi, np.pi, model.theta.shape) if self.is_random else model.theta
        gain, bias = model.gain / self.unit, (model.bias - self.center) / self.unit
        if not self.warm:
            layer = rng.normal(0, model.spread / np.sqrt(self.data.X.shape[1]), layer.shape)
            gain, bias = _FIRST_GAIN, np.zeros_like(bias)
        return _joined(Weights(theta, layer, np.full(int(not self.data.classifies), gain), bias))

    def model_at(self, point: Array) -> CircuitModel:
        (theta, layer, gain, bias), model = self._split(point), self.model
        if self.learns_layer:
            model = replace(model, scaling=model.scaling.but(projection=layer))
        unit = self.unit if self.targets.any() else 0.0  # a constant target needs no circuit
        model = replace(model, gain=float(unit * gain.prod()), bias=self.center + unit * bias)
        return replace(model, theta=theta.reshape(model.theta.shape))

    def losses(self, points: Array) -> Array:
        """The weighted mean loss, plus the decay."""
        parts, draw = list(map(self._split, points)), next(self.draws)
        totals = np.array([self._penalty(weights)[0] for weights in parts])
        for rows, shares in self._next_blocks():
            if self.readouts.has_adjoint:
                means = [self._means(weights, rows, draw)[0] for weights in parts]
            else:
                angle_sets = np.array([self.model.ansatz.angles(each.theta) for each in parts])
                means = self.readouts.estimates(angle_sets, rows, draw).run().mean
            for k, weights in enumerate(parts):
                totals[k] += shares @ self._row_losses(means[k], weights, rows).values
        return totals

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        weights, draw = self._split(point), next(self.draws)
        total, gradient = self._penalty(weights)
        for rows, shares in self._next_blocks():
            means, pullback = self._means(weights, rows, draw)
            losses = self._row_losses(means, weights, rows)
            total += shares @ losses.values
            by_output = shares * losses.by_mean.T
            by_angle, by_layer = pullback(weights.gain.prod() * by_output)
            by_theta = self._through_formulas(weights.theta, by_angle)
            by_gain = np.full_like(weights.gain, np.vdot(by_output, means))
            by_bias = self.has_bias * shares @ losses.by_bias
            gradient += _joined(Weights(by_theta, by_layer, by_gain, by_bias))
        return total, gradient

    def _split(self, point: Array) -> Weights:
        n_theta, n_circuits = self.model.theta.size, len(self.model.bias)
        theta, rest = point[:n_theta].reshape(n_circuits, -1), point[n_theta:-n_circuits]
        layer, gain = rest[: self.layer.size].reshape(self.layer.shape), rest[self.layer.size :]
        return Weights(theta, layer, gain, point[-n_circuits:] * self.has_bias)

    def _penalty(self, weights: Weights) -> tuple[float, Array]:
        """And its gradient. A free gain would undo the layer's decay, and magnify shot noise."""
        theta, layer, gain, bias = weights
        by_layer, by_gain = self.decay * layer, _GAIN_DECAY * self.decay * gain
        value = np.vdot(layer, by_layer) + np.vdot(gain, by_gain)
        return float(value), 2 * _joined(Weights(0 * theta, by_layer, by_gain, 0 * bias))

    def _row_losses(self, means: Array, weights: Weights, rows: Rows) -> RowLosses:
        outputs = weights.gain.prod() * means.T
        return self.settings._row_losses(outputs, weights.bias, self.targets[rows])

    def _means(self, weights: Weights, rows: Rows, draw: int) -> tuple[Array, Callable[..., Any]]:
        """And their pullback, to the angles of the ansatz and to the layer."""
        angles = self.model.ansatz.angles(weights.theta)
        if not self.learns_layer:
            means, to_angles = self.readouts.differentiate(angles, rows, draw).run()
            return means, lambda by_mean: (to_angles(by_mean), self.layer)
        X = self.standard[rows]
        inputs = (weights.layer.T @ X.T).reshape(len(angles), -1, len(X))
        means, to_angles, slopes = self.readouts.after_ry(inputs, angles)

        def pullback(by_mean: Array) -> tuple[Array, Array]:
            by_input = (slopes * by_mean[:, None]).reshape(-1, len(X))
            return to_angles(by_mean), X.T @ by_input.T

        return means, pullback

    def _through_formulas(self, theta: Array, by_angle: Array) -> Array:
        """A template's angles are plain arithmetic, which central differences follow closely."""
        if not self.formulas:
            return by_angle
        shifted = (self.model.ansatz.angles(theta + _STEP * s) for s in self.formulas.shifts)
        return self.formulas.pullback(shifted, by_angle) / _STEP

    def _next_blocks(self) -> Iterator[tuple[Rows, Array]]:
        """The blocks of the next batch, each with its rows' shares of the batch's loss."""
        batch = next(self.batches)
        size = len(self.shares if batch is None else batch)
        for span in spans(size, self.readouts.most_rows):
            rows = span if batch is None else batch[span]
            yield rows, self.shares[rows] / size


def _joined(weights: Weights) -> Array:
    return np.concatenate(weights, axis=None)


def mini_batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows in a new order, in near-equal batches of at most `size`."""
    while True:
        order = rng.permutation(n_rows)
        yield from (order[span] for span in spans(n_rows, size))
