"""The moments of the loss, measured by circuits for a classical optimiser (equations 27 to 30)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate, Job, in_turn
from qkern.models.rbf.circuits.estimator import AmplitudeEstimator
from qkern.models.rbf.circuits.overlaps import HadamardTests, Overlaps
from qkern.models.rbf.training import Loss, moments_of


@dataclass(frozen=True)
class MeasuredLoss:
    """The paper's circuits sum over the rows themselves. The others measure each row's output."""

    loss: Loss
    overlaps: Overlaps
    kind: str
    estimator: AmplitudeEstimator
    draws: Iterator[int]
    """Numbers that give each batch of circuits its own shots."""

    def job(self, thetas: Array, draws: Iterator[int] | None = None) -> Job[list[Estimate]]:
        """Every circuit that one set of moments takes. A plan uses up no draws."""
        return in_turn(map(self.estimator.job, self._tests(thetas), draws or repeat(0)))

    def _tests(self, thetas: Array) -> list[HadamardTests]:
        overlaps, (gram, _, targets, shares, gains) = self.overlaps, self.loss
        if self.kind != "paper":
            return [overlaps.outputs(self.kind, overlaps.centers, gram, thetas)]
        left, right = self._products(thetas)
        return [
            overlaps.linear_sums(gram, shares * gains, thetas),
            overlaps.linear_sums(gram, shares * gains * targets, thetas),
            overlaps.quadratic_sums(gram, shares * gains**2, thetas[left], thetas[right]),
        ]

    def moments(self, thetas: Array) -> Array:
        m, (_, _, targets, shares, gains) = thetas.shape[1], self.loss
        values = [estimate.mean for estimate in self.job(thetas, self.draws).run()]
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
