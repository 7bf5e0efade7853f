"""The moments of the loss, measured by circuits for a classical optimiser (equations 27 to 30)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate, Job, in_turn
from qkern.models.rbf.circuits.estimator import AmplitudeEstimator
from qkern.models.rbf.circuits.overlaps import HadamardTests, Overlaps
from qkern.models.rbf.training import FIRST_DERIVATIVE, ONE, OUTPUT, TARGET, Loss, moments_of


@dataclass(frozen=True)
class MeasuredLoss:
    """A `Loss` whose moments come from circuits of one `kind`.

    The paper's circuits sum over the rows themselves. The others measure each row's output.
    """

    loss: Loss
    overlaps: Overlaps
    kind: str
    estimator: AmplitudeEstimator
    draws: Iterator[int]
    """Numbers that give each batch of circuits its own shots."""

    def job(self, thetas: Array, draws: Iterator[int] | None = None) -> Job[list[Estimate]]:
        """Every circuit that one set of moments takes. A plan gives no `draws`, to use none up."""
        if draws is None:
            draws = repeat(0)
        return in_turn(self.estimator.job(tests, next(draws)) for tests in self._tests(thetas))

    def moments(self, thetas: Array) -> Array:
        """The measured `Moments`, in place of `Loss.moments`."""
        loss = self.loss
        m = thetas.shape[1]
        measured = [estimate.mean for estimate in self.job(thetas, self.draws).run()]
        if self.kind != "paper":
            outputs = measured[0].reshape(len(loss.targets), -1) * loss.gains[:, None]
            return moments_of(outputs, loss.targets, loss.shares, m)

        with_one, with_target, with_each_other = measured
        upper = np.zeros((OUTPUT + len(thetas), OUTPUT + len(thetas)))
        upper[ONE, ONE] = 1
        upper[ONE, TARGET] = loss.shares @ loss.targets
        upper[TARGET, TARGET] = loss.shares @ loss.targets**2
        upper[ONE, OUTPUT:] = with_one
        upper[TARGET, OUTPUT:] = with_target
        upper[OUTPUT:, OUTPUT:][_product_pairs(thetas)] = with_each_other
        table = upper + np.triu(upper, 1).T
        return table[: FIRST_DERIVATIVE + m]

    def _tests(self, thetas: Array) -> list[HadamardTests]:
        """Every row's output or, for the paper's circuits, the moments with 1, r and each other."""
        overlaps, loss = self.overlaps, self.loss
        if self.kind != "paper":
            return [overlaps.outputs(self.kind, overlaps.centers, loss.gram, thetas)]
        left, right = _product_pairs(thetas)
        return [
            overlaps.linear_sums(loss.gram, loss.shares * loss.gains, thetas),
            overlaps.linear_sums(loss.gram, loss.shares * loss.gains * loss.targets, thetas),
            overlaps.quadratic_sums(
                loss.gram, loss.shares * loss.gains**2, thetas[left], thetas[right]
            ),
        ]


def _product_pairs(thetas: Array) -> tuple[Array, ...]:
    """The pairs (j, k) of rows of angles whose product is needed: j ≤ k, with j up to m."""
    return np.triu_indices(1 + thetas.shape[1], m=len(thetas))
