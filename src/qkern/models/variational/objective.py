"""The training loss as the optimisers see it: over batches of rows, a block at a time."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.models.variational.losses import LOSSES

Rows = slice | Array
Pullback = Callable[[Array], Array]
"""From dLoss/d<f>, of shape (rows, circuits), to the gradient of the parameters."""


class Readouts(Protocol):
    """<f> for training rows and circuits, as a function of flat parameters."""

    def block_rows(self, n_circuits: int, gradient: bool) -> int:
        """How many rows to take at once."""

    def means(self, parameter_sets: Array, rows: Rows) -> Array:
        """Shape (sets, rows, circuits)."""

    def differentiate(self, parameters: Array, rows: Rows) -> tuple[Array, Pullback]: ...


@dataclass(frozen=True, eq=False)
class Target:
    """What the training rows should give, and how a miss is counted."""

    codes: Array
    signs: Array
    """±1 for each row and circuit."""
    weights: Array
    loss: str
    sharpness: float

    @classmethod
    def of(cls, codes: Array, n_classes: int, weights: Array, loss: str, sharpness: float) -> Self:
        """Two classes share one circuit, which stands for the later."""
        circuits = [1] if n_classes == 2 else np.arange(n_classes)
        return cls(codes, np.where(codes[:, None] == circuits, 1.0, -1.0), weights, loss, sharpness)

    def of_rows(self, rows: Array) -> Self:
        return replace(
            self, codes=self.codes[rows], signs=self.signs[rows], weights=self.weights[rows]
        )


class TrainingLoss:
    """The weighted mean loss, plus Σ decay·point². A point is the parameters, then the biases."""

    def __init__(
        self,
        readouts: Readouts,
        target: Target,
        *,
        decay: Array | None = None,
        learns_bias: bool = True,
    ) -> None:
        self.readouts, self.target = readouts, target
        self.batches: Iterator[Array] | None = None
        self.decay, self.learns_bias = decay, learns_bias
        self.shares = target.weights / target.weights.mean()
        self.n_circuits = target.signs.shape[1]
        self.row_losses = LOSSES[target.loss]

    def over(self, batches: Iterator[Array] | None) -> Self:
        """The same loss, of the next of these batches at each call."""
        batched = copy(self)
        batched.batches = batches
        return batched

    def split(self, point: Array) -> tuple[Array, Array]:
        """The parameters and the biases."""
        return point[..., : -self.n_circuits], point[..., -self.n_circuits :] * self.learns_bias

    def losses(self, points: Array) -> Array:
        parameter_sets, biases = self.split(points)
        totals = np.zeros(len(points)) if self.decay is None else parameter_sets**2 @ self.decay
        for rows, shares in self._next_blocks(gradient=False):
            for index, means in enumerate(self.readouts.means(parameter_sets, rows)):
                signs, sharpness = self.target.signs[rows], self.target.sharpness
                totals[index] += shares @ self.row_losses(means, biases[index], signs, sharpness)[0]
        return totals

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        parameters, bias = self.split(point)
        total, gradient = 0.0, np.zeros_like(point)
        by_parameter, by_bias = gradient[: len(parameters)], gradient[len(parameters) :]
        for rows, shares in self._next_blocks(gradient=True):
            means, pullback = self.readouts.differentiate(parameters, rows)
            losses = self.row_losses(means, bias, self.target.signs[rows], self.target.sharpness)
            total += shares @ losses.values
            by_parameter += pullback(shares[:, None] * losses.by_mean)
            by_bias += self.learns_bias * shares @ losses.by_bias
        if self.decay is not None:
            total += parameters**2 @ self.decay
            by_parameter += 2 * self.decay * parameters
        return total, gradient

    def _next_blocks(self, gradient: bool) -> Iterator[tuple[Rows, Array]]:
        """The blocks of the next batch, each with its rows' shares of the batch's loss."""
        batch = None if self.batches is None else next(self.batches)
        size = len(self.shares if batch is None else batch)
        for span in spans(size, self.readouts.block_rows(self.n_circuits, gradient)):
            rows = span if batch is None else batch[span]
            yield rows, self.shares[rows] / size


def mini_batches(n_rows: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows in a new order, in near-equal batches of at most `size`."""
    while True:
        order = rng.permutation(n_rows)
        yield from (order[span] for span in spans(n_rows, size))
