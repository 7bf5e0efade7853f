"""The moments of the loss, measured by circuits for a classical optimiser (equations 27 to 30)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qkern._utils.rows import Array
from qkern.models.rbf.circuits.overlaps import Overlaps, Tests
from qkern.models.rbf.circuits.running import Meter
from qkern.models.rbf.training import Loss, moments_of


@dataclass(frozen=True)
class MeasuredLoss:
    """The paper's circuits sum over the rows themselves. The others measure each row's output."""

    loss: Loss
    overlaps: Overlaps
    kind: str

    def tests(self, thetas: Array) -> list[Tests]:
        """Every circuit that one set of moments takes."""
        overlaps, (gram, _, targets, shares, gains) = self.overlaps, self.loss
        if self.kind != "paper":
            return [overlaps.outputs(self.kind, overlaps.centers, gram, thetas)]
        left, right = self._products(thetas)
        return [
            overlaps.linear_sums(gram, shares * gains, thetas),
            overlaps.linear_sums(gram, shares * gains * targets, thetas),
            overlaps.quadratic_sums(gram, shares * gains**2, thetas[left], thetas[right]),
        ]

    def moments(self, meter: Meter, draws: Iterator[int], thetas: Array) -> Array:
        m, (_, _, targets, shares, gains) = thetas.shape[1], self.loss
        values = [meter.run(tests, next(draws)).mean for tests in self.tests(thetas)]
        if self.kind != "paper":
            return moments_of(
                values[0].reshape(len(targets), -1) * gains[:, None], targets, shares, m
            )
        table = np.zeros((len(thetas) + 2,) * 2)
        table[0, 0], table[0, 1], table[1, 1] = 1, shares @ targets, shares @ targets**2
        table[:2, 2:] = values[:2]
        table[2:, 2:][self._products(thetas)] = values[2]
        return (table + np.triu(table, 1).T)[: m + 3]

    def _products(self, thetas: Array) -> tuple[Array, ...]:
        return np.triu_indices(1 + thetas.shape[1], m=len(thetas))
