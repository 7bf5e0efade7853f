"""The training loss, over batches of rows, and its minimisation from several starts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas, spans
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.backends.readouts import Rows
from qkern.models.variational.losses import LOSSES
from qkern.models.variational.model import CircuitModel
from qkern.selection.data import TrainingData
from qkern.selection.monitor import Monitor
from qkern.selection.optimizers import USE_GRADIENT, minimize
from qkern.selection.splitting import generator
from qkern.simulation.engine import Differentiated


class TrainingJob(Job[tuple[CircuitModel, list[float]]]):
    """Trains as the estimator `settings` says, and gives the best start's model and losses.

    With `warm` there is one start, from where the model is. A point holds θ, then the linear layer
    if it is trained, then the biases. The layer has too many weights for all but adjoint gradients.
    """

    def __init__(self, settings: Any, model: Any, data: TrainingData, warm: bool = False) -> None:
        self.settings, self.model, self.data, self.warm = settings, model, data, warm
        self.n_starts = 1 if warm else max(1, settings.n_restarts)
        self.backend, self.method = settings._part("backend"), settings.optimizer
        if self.method == "auto":
            with_gradient = "adam" if settings.batch_size else "lbfgs"
            self.method = with_gradient if self.backend.exact else "spsa"
        # Shots cost money, so there L-BFGS gets two trials a step, and no more in all.
        self.most_gradients = 2 * settings.max_iter + 1 if self.backend.shots else None
        self.readouts = model.readouts(self.backend, data.X).with_adjoint()
        self.row_losses = partial(LOSSES[settings.loss], sharpness=settings.sharpness)
        self.shares, self.decay = data.weights / data.weights.mean(), model.decay / len(data)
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
        theta, layer, bias = self.model.theta, self.layer, self.model.bias
        if not self.warm:  # the layer's angles begin with a spread of about half a radian
            theta, bias = rng.uniform(-np.pi, np.pi, theta.shape), np.zeros_like(bias)
            layer = rng.normal(0, 0.5 / np.sqrt(self.data.X.shape[1]), layer.shape)
        return np.concatenate([theta.ravel(), layer.ravel(), bias])

    def model_at(self, point: Array) -> CircuitModel:
        (angles, layer, bias), model = self._split(point), self.model
        if self.learns_layer:
            model = replace(model, scaling=model.scaling.but(projection=layer))
        return replace(model, theta=angles.reshape(model.theta.shape), bias=bias)

    def losses(self, points: Array) -> Array:
        """The weighted mean loss, plus the decay."""
        parts, draw = list(map(self._split, points)), next(self.draws)
        totals = np.array([self.decay * np.vdot(layer, layer) for _, layer, _ in parts])
        for rows, shares in self._next_blocks():
            if self.readouts.has_adjoint:
                means = [self._means(angles, layer, rows, draw)[0] for angles, layer, _ in parts]
            else:
                angle_sets = np.array([angles for angles, _, _ in parts])
                means = self.readouts.estimates(angle_sets, rows, draw).run().mean
            for k, (_, _, bias) in enumerate(parts):
                totals[k] += shares @ self.row_losses(means[k].T, bias, self.data.targets[rows])[0]
        return totals

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        (angles, layer, bias), draw = self._split(point), next(self.draws)
        total, gradient = float(self.decay * np.vdot(layer, layer)), np.zeros_like(point)
        gradient[angles.size : -len(bias)] = 2 * self.decay * layer.ravel()
        for rows, shares in self._next_blocks():
            means, pullback = self._means(angles, layer, rows, draw)
            losses = self.row_losses(means.T, bias, self.data.targets[rows])
            total += shares @ losses.values
            gradient[: -len(bias)] += pullback(shares * losses.by_mean.T).ravel()
            gradient[-len(bias) :] += self.settings.bias * shares @ losses.by_bias
        return total, gradient

    def _split(self, point: Array) -> tuple[Array, Array, Array]:
        n_angles, n_circuits = self.model.theta.size, len(self.model.bias)
        angles, layer = point[:n_angles].reshape(n_circuits, -1), point[n_angles:-n_circuits]
        return angles, layer.reshape(self.layer.shape), point[-n_circuits:] * self.settings.bias

    def _means(self, angles: Array, layer: Array, rows: Rows, draw: int) -> Differentiated:
        if not self.learns_layer:
            return self.readouts.differentiate(angles, rows, draw).run()
        X = self.standard[rows]
        inputs = (layer.T @ X.T).reshape(len(angles), -1, len(X))
        means, to_angles, slopes = self.readouts.after_ry(inputs, angles)

        def pullback(weights: Array) -> Array:
            by_input = (slopes * weights[:, None]).reshape(-1, len(X))
            return np.append(to_angles(weights), X.T @ by_input.T)

        return means, pullback

    def _next_blocks(self) -> Iterator[tuple[Rows, Array]]:
        """The blocks of the next batch, each with its rows' shares of the batch's loss."""
        batch = next(self.batches)
        size = len(self.shares if batch is None else batch)
        for span in spans(size, self.readouts.most_rows):
            rows = span if batch is None else batch[span]
            yield rows, self.shares[rows] / size


def mini_batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows in a new order, in near-equal batches of at most `size`."""
    while True:
        order = rng.permutation(n_rows)
        yield from (order[span] for span in spans(n_rows, size))
