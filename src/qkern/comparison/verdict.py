"""The paired test between the quantum and the classical side, and the verdict that it gives."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from qkern._utils.rows import Array
from qkern.evaluation.intervals import Interval, Score

QUANTUM = "quantum"
CLASSICAL = "classical"
NO_DIFFERENCE = "no difference"
TOO_CLOSE = "too close to call"
"""What tables call a verdict of no difference where the sides are not known to be equivalent."""

LEVEL = 0.01
"""The chance of a false verdict, for both sides together. The manual states it."""
MARGIN = 0.01
"""By default, two sides within one point of each other are equivalent. The manual states it."""
_NEGLIGIBLE_GAP = MARGIN / 2
"""A smaller gap is no verdict, however sure. Near-perfect fits differ by solver tolerances."""
_CLOSE_CALL_GROWTH = 3
"""A call is close if this multiple of the rows would settle it. Up to three rounds are drawn."""
_GROWTHS = np.geomspace(1.02, 1e12, 1400).tolist()
"""The multiples of a table's rows among which `rows_needed` searches, in steps of 2%."""


@dataclass(frozen=True, kw_only=True)
class Gap:
    """The best quantum score less the best classical one. Arrays are (quantum, classical).

    A side is ahead only if one of its models beats every model of the other. It gets a try for each
    of its models, so they share the level (Bonferroni).
    """

    means: Array
    variances: Array
    freedoms_below: Array
    """The degrees of freedom for a bound from below."""
    freedoms_above: Array
    unseen_variance: float

    @classmethod
    def between(cls, quantum: Sequence[Score], classical: Sequence[Score]) -> Self:
        """The gap from the row-by-row differences of each pair of models."""
        differences = [[own.less(rival) for rival in classical] for own in quantum]
        variances = np.array([[each.variance() for each in row] for row in differences])
        return cls(
            means=np.array([[each.value for each in row] for row in differences]),
            variances=variances[..., 0],
            freedoms_below=variances[..., 1],
            freedoms_above=variances[..., 2],
            unseen_variance=quantum[0].scorer.unseen_variance,
        )

    def interval(self, growth: float = 1) -> Interval:
        """The 99% interval, as it would be for `growth` times the rows and the same means."""
        n_classical = self.means.shape[1]
        t = stdtrit(self.freedoms_above, 1 - LEVEL / 2 / n_classical)
        highs = self.means + t * self._standard_errors(growth)
        return Interval(
            value=float(self.means.min(axis=1).max()),
            low=float(self.least_leads(growth).max()),
            high=float(highs.max(axis=0).min()),
        )

    def least_leads(self, growth: float = 1) -> Array:
        """For each quantum model, the least by which it surely beats all classical ones."""
        t = stdtrit(self.freedoms_below, 1 - LEVEL / 2 / len(self.means))
        return (self.means - t * self._standard_errors(growth)).min(axis=1)

    @property
    def p_value(self) -> float:
        """The level at which the interval would just reach 0."""
        n_quantum, n_classical = self.means.shape
        t_values = self.means / self._standard_errors(1)
        p_quantum_ahead = n_quantum * stdtr(self.freedoms_below, -t_values).max(axis=1).min()
        p_classical_ahead = n_classical * stdtr(self.freedoms_above, t_values).max(axis=0).min()
        return min(1.0, 2 * float(min(p_quantum_ahead, p_classical_ahead)))

    def _standard_errors(self, growth: float) -> Array:
        """The standard errors for `growth` times the rows. They are never quite 0."""
        variances = self.variances / growth + self.unseen_variance / growth**2
        return np.sqrt(variances + np.finfo(float).tiny)


@dataclass(frozen=True)
class Rule:
    """What a gap's interval says, for a margin within which two sides count as equal."""

    margin: float
    unit: float = 1.0
    """The metric's: 1, or the error of always predicting the mean."""

    def equivalent(self, gap: Interval) -> bool:
        return bool(-self.margin < gap.low and gap.high < self.margin)

    def verdict(self, gap: Interval) -> str:
        """The side that is surely ahead by more than a trifle, or else "no difference"."""
        is_negligible = abs(gap.value) < min(_NEGLIGIBLE_GAP * self.unit, self.margin / 2)
        if is_negligible or self.equivalent(gap):
            return NO_DIFFERENCE
        if gap.low > 0:
            return QUANTUM
        if gap.high < 0:
            return CLASSICAL
        return NO_DIFFERENCE

    def settles(self, gap: Interval) -> bool:
        """Whether the interval shows a winner or an equivalence, and is not too close to call."""
        return self.equivalent(gap) or self.verdict(gap) != NO_DIFFERENCE

    def is_close_call(self, gap: Gap) -> bool:
        """Whether there is no verdict, but three times the rows would give one."""
        if self.settles(gap.interval()):
            return False
        return self.verdict(gap.interval(_CLOSE_CALL_GROWTH)) != NO_DIFFERENCE

    def rows_needed(self, gap: Gap, n_rows: int) -> int | None:
        """The rows that would settle the call if the scores stayed as they are, to two digits."""
        if self.settles(gap.interval()):
            return None
        step = bisect_left(_GROWTHS, True, key=lambda growth: self.settles(gap.interval(growth)))
        rows = n_rows * _GROWTHS[min(step, len(_GROWTHS) - 1)]
        last_digit = 10 ** max(0, int(math.log10(rows)) - 1)
        return math.ceil(rows / last_digit) * last_digit
