"""Scores of held-out predictions, their intervals, and the verdict."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from qkern._utils.rows import Array

ACCURACY, BALANCED_ACCURACY, R2 = "accuracy", "balanced_accuracy", "r2"
METRIC_NAMES = {ACCURACY: "accuracy", BALANCED_ACCURACY: "balanced accuracy", R2: "R²"}
QUANTUM, CLASSICAL, NO_DIFFERENCE = "quantum", "classical", "no difference"
LEVEL = 0.01
NEGLIGIBLE = 0.005
"""A smaller gap is no verdict, however sure. Near-perfect fits differ by solver tolerances."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def wilson(share: float, size: float, t: float) -> Interval:
    """The interval of a share of so many independent rows, which reaches t standard errors."""
    center = (share + t**2 / (2 * size)) / (1 + t**2 / size)
    half = t * np.sqrt(share * (1 - share) / size + (t / (2 * size)) ** 2) / (1 + t**2 / size)
    low, high = np.clip([center - half, center + half], [0, share], [share, 1]).tolist()
    return Interval(share, low, high)


def metric_for(classifies: bool, balanced: bool) -> str:
    return R2 if not classifies else BALANCED_ACCURACY if balanced else ACCURACY


@dataclass(frozen=True)
class Scorer:
    """Each metric is the mean of a score for each row, so one variance formula serves them all.

    Row scores have shape (rounds, rows), where a round of cross-validation holds each row out once.
    """

    metric: str
    y: Array
    n_folds: int | None
    """None for one model, tried on rows that it has never seen."""
    groups: Array
    """Rows of one group are not independent of each other."""

    def row_scores(self, predicted: Array) -> Array:
        if self.metric == R2:
            return 1 - ((predicted - self.y) / (self.y.std() or 1)) ** 2
        return (predicted == self.y) * self._weights()

    @property
    def floor(self) -> float:
        """The score of the best constant prediction."""
        if self.metric == R2:
            return 0.0
        return float(np.bincount(self.y, self._weights()).max() / len(self.y))

    def _weights(self) -> Array:
        if self.metric != BALANCED_ACCURACY:
            return np.ones(len(self.y))
        counts = np.bincount(self.y)
        return len(self.y) / (np.count_nonzero(counts) * counts[self.y])

    def _variance(self, row_scores: Array) -> float:
        """Of the mean score. The folds' models share training rows, so their errors are related.

        Nadeau and Bengio allow for that with (1/fits + test rows/training rows) times the variance
        of one fold's score. Here the rows give that variance, as five folds give too rough a one.
        """
        strata = self.y if self.metric == BALANCED_ACCURACY else np.zeros(len(self.y), int)
        variances = []
        for row in row_scores:  # the sizes of the strata are given, not drawn
            residuals = row - np.bincount(strata, row)[strata] / np.bincount(strata)[strata]
            sums = np.bincount(self.groups, residuals)
            variances.append(sums.var(ddof=1) * len(sums) / len(row) ** 2)
        overlap = self.n_folds / (self.n_folds - 1) if self.n_folds else 0
        return float(np.mean(variances)) * (1 / len(row_scores) + overlap)

    def _quantile(self, tail: float) -> float:
        return float(stdtrit(self.groups.max(), 1 - tail))

    def interval(self, row_scores: Array) -> Interval:
        """A model's score with a 95% interval: Wilson's for shares, so that 100% still has one."""
        score, variance = float(row_scores.mean()), self._variance(row_scores)
        t = self._quantile(0.025)
        if self.metric == R2:
            return Interval(score, score - t * variance**0.5, min(1.0, score + t * variance**0.5))
        score = min(score, 1.0)
        independent = len(self.y) ** 2 / (np.bincount(self.groups, self._weights()) ** 2).sum()
        size = independent if variance < 1e-20 else score * (1 - score) / variance
        return wilson(score, min(size, independent), t)

    def gap(self, quantum: list[Array], classical: list[Array]) -> Interval:
        """The best quantum score less the best classical one, with a paired 99% interval.

        A side is ahead only if one of its models beats every model of the other. It gets a try for
        each of its models, so they share the level (Bonferroni). The first quantum model is the
        one that users get by default, and it takes half of its side's share.
        """
        means = np.array([[(q - c).mean() for c in classical] for q in quantum])
        variances = np.array([[self._variance(q - c) for c in classical] for q in quantum])
        if self.metric != R2:  # never seeing two models disagree does not prove that they cannot
            variances += (self._weights() ** 2).mean() / len(self.y) ** 2
        errors = np.sqrt(variances)
        shares = np.ones(len(quantum))
        shares[0] = max(1, len(quantum) - 1)
        reaches = [[self._quantile(LEVEL / 2 * share)] for share in shares / shares.sum()]
        lows = means - reaches * errors
        highs = means + self._quantile(LEVEL / 2 / len(classical)) * errors
        value = means.min(axis=1).max()
        return Interval(float(value), float(lows.min(axis=1).max()), float(highs.max(axis=0).min()))


def verdict(gap: Interval) -> str:
    if abs(gap.value) < NEGLIGIBLE:
        return NO_DIFFERENCE
    return QUANTUM if gap.low > 0 else CLASSICAL if gap.high < 0 else NO_DIFFERENCE


def is_close_call(gap: Interval) -> bool:
    """Whether there is no verdict, but an interval half as wide would give one."""
    halved = Interval(gap.value, (gap.low + gap.value) / 2, (gap.high + gap.value) / 2)
    return verdict(gap) == NO_DIFFERENCE != verdict(halved)
