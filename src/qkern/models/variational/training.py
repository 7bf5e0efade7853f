"""The training loss, over batches of rows, and its minimisation from several starts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas, spans
from qkern.backends.base import Backend
from qkern.backends.gradients import Differences
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.backends.readouts import AdjointReadouts, Rows
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback, Monitor
from qkern.learning.optimizers import USE_GRADIENT, minimize
from qkern.learning.splitting import generator
from qkern.models.variational.losses import RowLosses
from qkern.models.variational.model import CircuitModel

_FIRST_GAIN = 2.0
"""A regression's gain at the start, at which <f> = ±1 is two standard deviations of the target."""
_GAIN_DECAY = 0.1
"""The penalty on the squared gain, as a share of the layer's. Not tuned: it trades fit against shot
noise. Half or twice as much moved the exact R² on two small tables by about ±0.01."""
_WARM_SPSA_SLOWDOWN = 4
"""SPSA's first steps are full size even at an optimum, so a warm start divides its rate by this."""
_TARGET_DECIMALS = 6
"""Standardised targets are rounded. Their last digits depend on the target's units, and training
would magnify them."""
_DIFFERENCE_STEP = 1e-5
"""Central differences are most exact near the cube root of the rounding error, which is 6e-6."""

Pullback = Callable[[Array], tuple[Array, Array]]
"""From the loss's gradient in the means <f>, to its gradients in the angles and in the layer."""


class TrainingSettings(Protocol):
    """What training reads of a variational estimator."""

    optimizer: str
    max_iter: int
    tol: float
    n_restarts: int
    initial_point: Any
    batch_size: int | None
    learning_rate: float
    callback: Callback | None
    random_state: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def _part(self, name: str) -> Any: ...

    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses: ...


class Weights(NamedTuple):
    """A point of the optimiser, in its parts. A regression's last two are for a standard target."""

    theta: Array
    """A row for each circuit."""
    layer: Array
    """The linear layer's matrix, or an empty array if no layer is trained."""
    gain: Array
    """The gain: one value in a regression, and empty for a classifier."""
    bias: Array

    @property
    def gain_factor(self) -> float:
        """What multiplies the means <f>: the gain, or 1 if there is none."""
        return self.gain.prod()

    def as_point(self) -> Array:
        return np.concatenate(self, axis=None)


class TrainingJob(Job[tuple[CircuitModel, list[float]]]):
    """Trains as the estimator `settings` says, and gives the best start's model and losses.

    With `warm` there is one start, from where the model is. A point holds the `Weights` that are
    trained. The linear layer has too many for all but adjoint gradients.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        model: CircuitModel,
        data: TrainingData,
        warm: bool = False,
    ) -> None:
        if not warm and settings.initial_point is not None:
            theta = model.ansatz.theta_from(settings.initial_point, len(model.theta))
            model = replace(model, theta=theta)
        self.settings = settings
        self.model = model
        self.data = data
        self.warm = warm
        self.starts_at_random = not warm and settings.initial_point is None
        self.n_starts = max(1, settings.n_restarts) if self.starts_at_random else 1
        self.backend: Backend = settings._part("backend")
        self.method = _optimizer_for(settings, self.backend)
        # Only the classifier has this parameter. A regression always needs its bias.
        self.trains_bias = settings.get_params(deep=False).get("bias", True)
        self.draws = count(1)
        """Numbers that give each evaluation shots of its own."""
        self._set_up_circuits()
        self._set_up_targets()
        self._set_up_batches()
        self._set_up_layer()

    def _set_up_circuits(self) -> None:
        """Bind the rows to the backend, and find which angles the weights move."""
        moves = self.model.ansatz.moves()
        readouts = self.model.readouts(self.backend, self.data.X)
        self.formula_differences = None if moves is None else Differences(moves)
        readouts.trained = True if moves is None else moves.any(axis=0)
        self.readouts = readouts.with_adjoint()

    def _set_up_targets(self) -> None:
        """Give the rows weights of mean 1, and standardise a regression's target."""
        data = self.data
        self.row_weights = data.weights / data.weights.mean()
        self.center = 0.0
        self.unit = 1.0
        if not data.classifies:
            self.center = float(self.row_weights / len(data) @ data.y)
            self.unit = data.spread
        self.targets = ((data.targets - self.center) / self.unit).round(_TARGET_DECIMALS)

    def _set_up_batches(self) -> None:
        """Choose how many rows a step takes. `run` makes the batches themselves."""
        self.batch_rows = len(self.data)
        # L-BFGS and COBYLA compare losses between steps, which must then be of the same rows.
        if self.method in ("adam", "spsa") and self.settings.batch_size is not None:
            self.batch_rows = min(self.settings.batch_size, len(self.data))
        self.batches: Iterator[Array | None] = repeat(None)  # None stands for all rows

    def _set_up_layer(self) -> None:
        """Decide whether the linear layer is trained, and if so keep the columns that it takes."""
        has_adjoint_gradient = self.method in USE_GRADIENT and self.readouts.has_adjoint
        self.learns_layer = has_adjoint_gradient and self.model.decay > 0
        self.decay = self.model.decay / len(self.data)
        self.scaling = self.model.scaling or Scaling()
        self.layer = np.empty(0)
        if self.learns_layer:
            self.layer = self.scaling.projection
            self.layer_inputs = self.scaling.but(projection=None)(self.data.X)

    @property
    def most_gradients(self) -> float:
        """The limit on L-BFGS's gradients. Shots cost money, so with them it gets two a step."""
        return 2 * self.settings.max_iter + 1 if self.backend.shots else np.inf

    def plan(self) -> Plan:
        """The cost if every step is taken. Without shots, L-BFGS is taken to accept each trial."""
        readouts = self.readouts
        batch = slice(self.batch_rows)
        # Any angles will do: two sets for a step, and one for the end of each start.
        shape = (2 + self.n_starts, *readouts.ansatz.angles.shape)
        angles = np.random.default_rng(0).uniform(-np.pi, np.pi, shape)
        if self.method in USE_GRADIENT:
            step = readouts.differentiate(angles[0], batch).plan()
        elif self.method == "spsa":
            step = readouts.estimates(angles[:2], batch).plan()
        else:
            step = readouts.estimates(angles[:1], batch).plan()

        n_steps = self.settings.max_iter
        if self.method == "lbfgs":
            n_steps = int(self.most_gradients) if self.backend.shots else n_steps + 1
        plan = step * self.n_starts * n_steps
        if self.n_starts > 1:  # the starts are compared on all rows
            plan += readouts.estimates(angles[2:], slice(None)).plan()
        return replace(plan, memory_bytes=plan.memory_bytes + readouts.kept_bytes)

    def run(self) -> tuple[CircuitModel, list[float]]:
        settings = self.settings
        rng = generator(settings.random_state)
        if self.batch_rows < len(self.data):
            self.batches = mini_batches(len(self.data), self.batch_rows, rng)
        ends, loss_curves = [], []
        with self.backend.session(self.plan), serial_blas():  # no product is worth sharing out
            for start in range(self.n_starts):
                monitor = Monitor(settings.max_iter, settings.tol, settings.callback, start)
                ends.append(self._minimize(monitor, rng))
                loss_curves.append(monitor.losses)
                if monitor.interrupted:
                    break
            self.batches = repeat(None)
            best = self.losses(np.array(ends)).argmin() if len(ends) > 1 else 0
        return self.model_at(ends[best]), loss_curves[best]

    def _minimize(self, monitor: Monitor, rng: np.random.Generator) -> Array:
        """The point where one start ends."""
        learning_rate = self.settings.learning_rate
        if self.warm and self.method == "spsa":
            learning_rate /= _WARM_SPSA_SLOWDOWN
        return minimize(
            self,
            self.first_point(rng),
            method=self.method,
            monitor=monitor,
            rng=rng,
            learning_rate=learning_rate,
            most_gradients=self.most_gradients,
        )

    def first_point(self, rng: np.random.Generator) -> Array:
        """Where a start begins: at the model's own weights if it is warm, and else at new ones."""
        model = self.model
        theta = model.theta
        if self.starts_at_random:
            theta = rng.uniform(-np.pi, np.pi, theta.shape)
        if self.warm:
            layer = self.layer
            gain = model.gain / self.unit
            bias = (model.bias - self.center) / self.unit
        else:
            layer = rng.normal(0, model.spread / np.sqrt(self.data.X.shape[1]), self.layer.shape)
            gain = _FIRST_GAIN
            bias = np.zeros_like(model.bias)
        gains = np.empty(0) if self.data.classifies else np.array([gain])
        return Weights(theta=theta, layer=layer, gain=gains, bias=bias).as_point()

    def model_at(self, point: Array) -> CircuitModel:
        """The model with the weights of this point, in the target's own units."""
        weights = self._split(point)
        unit = self.unit if self.targets.any() else 0.0  # a constant target needs no circuit
        model = replace(
            self.model,
            theta=weights.theta.reshape(self.model.theta.shape),
            gain=float(unit * weights.gain_factor),
            bias=self.center + unit * weights.bias,
        )
        if self.learns_layer:
            return replace(model, scaling=self.scaling.but(projection=weights.layer))
        return model

    def losses(self, points: Array) -> Array:
        """The weighted mean loss of the next batch, plus the penalty, at each of the points."""
        candidates = [self._split(point) for point in points]
        draw = next(self.draws)
        totals = np.array([self._penalty(weights)[0] for weights in candidates])
        for rows, shares in self._next_blocks():
            all_means = self._means_of_each(candidates, rows, draw)
            for k, (weights, means) in enumerate(zip(candidates, all_means, strict=True)):
                totals[k] += shares @ self._row_losses(means, weights, rows).values
        return totals

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        """The loss of the next batch, as in `losses`, and its gradient."""
        weights = self._split(point)
        draw = next(self.draws)
        total, gradient = self._penalty(weights)
        for rows, shares in self._next_blocks():
            means, pullback = self._means_and_pullback(weights, rows, draw)
            losses = self._row_losses(means, weights, rows)
            total += shares @ losses.values
            grad_outputs = shares * losses.by_mean.T
            grad_angles, grad_layer = pullback(weights.gain_factor * grad_outputs)
            grad_bias = shares @ losses.by_bias if self.trains_bias else np.zeros_like(weights.bias)
            gradient += Weights(
                theta=self._through_formulas(weights.theta, grad_angles),
                layer=grad_layer,
                gain=np.full_like(weights.gain, np.vdot(grad_outputs, means)),
                bias=grad_bias,
            ).as_point()
        return total, gradient

    def _split(self, point: Array) -> Weights:
        """The inverse of `Weights.as_point`."""
        n_circuits = len(self.model.bias)
        layer_start = self.model.theta.size
        gain_start = layer_start + self.layer.size
        return Weights(
            theta=point[:layer_start].reshape(n_circuits, -1),
            layer=point[layer_start:gain_start].reshape(self.layer.shape),
            gain=point[gain_start:-n_circuits],
            bias=point[-n_circuits:].copy() if self.trains_bias else np.zeros(n_circuits),
        )

    def _penalty(self, weights: Weights) -> tuple[float, Array]:
        """The penalty on the squares of the layer and the gain, and its gradient.

        A free gain would undo the layer's decay, and magnify shot noise.
        """
        half_gradient = Weights(
            theta=np.zeros_like(weights.theta),
            layer=self.decay * weights.layer,
            gain=_GAIN_DECAY * self.decay * weights.gain,
            bias=np.zeros_like(weights.bias),
        )
        of_layer = np.vdot(weights.layer, half_gradient.layer)
        of_gain = np.vdot(weights.gain, half_gradient.gain)
        return float(of_layer + of_gain), 2 * half_gradient.as_point()

    def _row_losses(self, means: Array, weights: Weights, rows: Rows) -> RowLosses:
        """The estimator's loss of these rows, from their means of shape (circuits, rows)."""
        outputs = weights.gain_factor * means.T
        return self.settings._row_losses(outputs, weights.bias, self.targets[rows])

    def _means_of_each(self, candidates: list[Weights], rows: Rows, draw: int) -> Iterable[Array]:
        """The means <f> of these rows under each set of weights. A device gets all in one job."""
        if self.readouts.has_adjoint:
            return [self._means_and_pullback(weights, rows, draw)[0] for weights in candidates]
        angle_sets = np.array([self.model.ansatz.angles(weights.theta) for weights in candidates])
        return self.readouts.estimates(angle_sets, rows, draw).run().mean

    def _means_and_pullback(
        self, weights: Weights, rows: Rows, draw: int
    ) -> tuple[Array, Pullback]:
        """The means <f> of these rows, of shape (circuits, rows), and their `Pullback`."""
        angles = self.model.ansatz.angles(weights.theta)
        if not self.learns_layer:
            means, to_angles = self.readouts.differentiate(angles, rows, draw).run()
            return means, lambda grad_means: (to_angles(grad_means), np.empty(0))

        X = self.layer_inputs[rows]
        ry_angles = (weights.layer.T @ X.T).reshape(len(angles), -1, len(X))
        assert isinstance(self.readouts, AdjointReadouts), "only these train the layer"
        means, to_angles, ry_slopes = self.readouts.after_ry(ry_angles, angles)

        def pullback(grad_means: Array) -> tuple[Array, Array]:
            grad_ry_angles = (ry_slopes * grad_means[:, None]).reshape(-1, len(X))
            return to_angles(grad_means), X.T @ grad_ry_angles.T

        return means, pullback

    def _through_formulas(self, theta: Array, grad_angles: Array) -> Array:
        """The gradient in θ, from the gradient in the angles of the ansatz's gates.

        A template's angles are plain arithmetic of θ, which central differences follow closely.
        """
        differences = self.formula_differences
        if differences is None:
            return grad_angles
        shifted_angles = (
            self.model.ansatz.angles(theta + _DIFFERENCE_STEP * shift)
            for shift in differences.shifts
        )
        return differences.pullback(shifted_angles, grad_angles) / _DIFFERENCE_STEP

    def _next_blocks(self) -> Iterator[tuple[Rows, Array]]:
        """The next batch in blocks that fit in memory, each with its rows' shares of the loss."""
        batch = next(self.batches)
        size = len(self.data) if batch is None else len(batch)
        for span in spans(size, self.readouts.most_rows):
            rows = span if batch is None else batch[span]
            yield rows, self.row_weights[rows] / size


def _optimizer_for(settings: TrainingSettings, backend: Backend) -> str:
    """The optimiser that the settings name, or that "auto" stands for on this backend."""
    if settings.optimizer != "auto":
        return settings.optimizer
    if not backend.exact:
        return "spsa"
    return "lbfgs" if settings.batch_size is None else "adam"


def mini_batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows in a new order, in near-equal batches of at most `size`."""
    while True:
        order = rng.permutation(n_rows)
        yield from (order[span] for span in spans(n_rows, size))
