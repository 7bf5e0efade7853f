"""Wilcoxon's signed-rank test, with the estimate and the bounds of Hodges and Lehmann."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qkern._utils.rows import Array


def fewest_pairs(tail: float) -> int:
    """With fewer, not even differences that all have one sign are so unlikely."""
    return math.ceil(-math.log2(tail))


@dataclass(frozen=True)
class SignedRank:
    """The statistic is the number of pairwise means above 0. A tie counts for no claim."""

    differences: Array

    @cached_property
    def _means(self) -> Array:
        first, second = np.triu_indices(len(self.differences))
        return np.sort(self.differences[first] + self.differences[second]) / 2

    @cached_property
    def _at_most(self) -> Array:
        """The chance of each statistic or a smaller one, if the signs are coin flips."""
        chances = np.zeros(len(self._means) + 1)
        chances[0] = 1
        for rank in range(1, len(self.differences) + 1):
            chances = (chances + np.roll(chances, rank)) / 2
        return chances.cumsum()

    @property
    def center(self) -> float:
        return float(np.median(self._means))

    @property
    def p_above(self) -> float:
        """For the claim that the differences are typically positive."""
        return float(self._at_most[np.count_nonzero(self._means <= 0)])

    @property
    def p_below(self) -> float:
        return float(self._at_most[np.count_nonzero(self._means >= 0)])

    def low(self, tail: float) -> float:
        count = np.count_nonzero(self._at_most <= tail)
        return float(self._means[count - 1]) if count else -math.inf

    def high(self, tail: float) -> float:
        return -SignedRank(-self.differences).low(tail)
