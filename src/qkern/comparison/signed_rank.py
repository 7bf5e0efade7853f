"""Wilcoxon's signed-rank test, with the estimate and the bounds of Hodges and Lehmann."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qkern._utils.rows import Array


def fewest_pairs(tail: float) -> int:
    """The fewest differences that can give a one-sided p-value of `tail` or less.

    The smallest p-value of n differences is 2⁻ⁿ, when they all have one sign.
    """
    return math.ceil(-math.log2(tail))


@dataclass(frozen=True)
class SignedRank:
    """The exact test of whether paired differences are centred on 0.

    Its statistic is the number of Walsh averages (d_i + d_j)/2, for i ≤ j, that are above 0. An
    average of exactly 0 counts against whichever claim is tested.
    """

    differences: Array

    @property
    def center(self) -> float:
        """The Hodges–Lehmann estimate of the typical difference: the median Walsh average."""
        return float(np.median(self._walsh_averages))

    @property
    def p_above(self) -> float:
        """The one-sided p-value for the claim that the differences are typically positive."""
        n_against = np.count_nonzero(self._walsh_averages <= 0)
        return float(self._null_cdf[n_against])

    @property
    def p_below(self) -> float:
        """The one-sided p-value for the claim that the differences are typically negative."""
        n_against = np.count_nonzero(self._walsh_averages >= 0)
        return float(self._null_cdf[n_against])

    def low(self, tail: float) -> float:
        """The lower confidence bound of the typical difference, which errs with chance `tail`.

        It is −∞ if there are too few differences for that confidence.
        """
        n_rejected = np.count_nonzero(self._null_cdf <= tail)
        if n_rejected == 0:
            return -math.inf
        return float(self._walsh_averages[n_rejected - 1])

    def high(self, tail: float) -> float:
        """The upper confidence bound, which mirrors `low`."""
        return -SignedRank(-self.differences).low(tail)

    @cached_property
    def _walsh_averages(self) -> Array:
        """The means of all pairs of differences, each also paired with itself, in rising order."""
        first, second = np.triu_indices(len(self.differences))
        return np.sort(self.differences[first] + self.differences[second]) / 2

    @cached_property
    def _null_cdf(self) -> Array:
        """Entry k is the chance of a statistic of k or less, if the signs are coin flips."""
        chances = np.zeros(len(self._walsh_averages) + 1)
        chances[0] = 1
        for rank in range(1, len(self.differences) + 1):
            # Each rank adds itself to the statistic, or nothing, with equal chance.
            chances = (chances + np.roll(chances, rank)) / 2
        return chances.cumsum()
