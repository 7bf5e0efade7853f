"""The intervals of held-out scores, the paired test between two sides, and the verdict."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from qkern._utils.rows import Array
from qkern.evaluation.metrics import R2, SHARES, Metric
from qkern.evaluation.within_folds import can_rank_within

QUANTUM, CLASSICAL, NO_DIFFERENCE = "quantum", "classical", "no difference"
LEVEL, MARGIN = 0.01, 0.01
_NEGLIGIBLE = 0.005
"""A smaller gap is no verdict, however sure. Near-perfect fits differ by solver tolerances."""
_GROWTHS = np.geomspace(1.02, 1e12, 1400).tolist()
_UNSEEN_ROWS, _CLUSTER_ROWS, _LEAST_FREEDOM = 5, 5, 4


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


def below(best: float, value: float, reach: float) -> Interval:
    """For a score that falls short of the best by a loss, which is skewed unlike its logarithm."""
    if not (loss := best - value) > 0:
        return Interval(value, value - reach, value + reach)
    ratio = math.exp(min(reach / loss, 20))
    return Interval(value, best - loss * ratio, best - loss / ratio)


class Round(NamedTuple):
    """Rows that were each held out once."""

    metric: Metric
    clusters: Array
    """Numbers from 0. Rows that share one are not independent of each other."""
    folds: Array
    originals: Array | None = None
    """The numbers of the rows that copy no other, if copies are to add nothing."""


def within_folds(rounds: list[Round]) -> list[Round]:
    """With rows ranked only within their folds, unless too few of those hold every class."""
    if not all(can_rank_within(each.metric.data.y, each.folds) for each in rounds):
        return rounds
    return [each._replace(metric=replace(each.metric, folds=each.folds)) for each in rounds]


class Estimate(NamedTuple):
    """A model's score, or the difference of two."""

    value: float
    influences: list[Array]
    """Those of each round."""
    by_fold: Array

    def less(self, other: "Estimate") -> "Estimate":
        influences = list(map(np.subtract, self.influences, other.influences))
        return Estimate(self.value - other.value, influences, self.by_fold - other.by_fold)


@dataclass(frozen=True)
class Gap:
    """The best quantum score less the best classical one. Arrays are (quantum, classical).

    A side is ahead only if one of its models beats every model of the other. It gets a try for each
    of its models, so they share the level (Bonferroni).
    """

    means: Array
    variances: Array
    downwards: Array
    """The degrees of freedom for a bound from below."""
    upwards: Array
    unseen: float

    def interval(self, growth: float = 1) -> Interval:
        """At 99%. With `growth`, as it would be for that many times the rows and the same means."""
        reach = stdtrit(self.upwards, 1 - LEVEL / 2 / self.means.shape[1]) * self._errors(growth)
        ends = self.lows(growth).max(), (self.means + reach).max(axis=0).min()
        return Interval(float(self.means.min(axis=1).max()), *map(float, ends))

    def lows(self, growth: float = 1) -> Array:
        """For each quantum model, the least by which it beats all classical ones."""
        reach = stdtrit(self.downwards, 1 - LEVEL / 2 / len(self.means)) * self._errors(growth)
        return (self.means - reach).min(axis=1)

    @property
    def p_value(self) -> float:
        """The level at which the interval would just reach 0."""
        ratios, (n_quantum, n_classical) = self.means / self._errors(1), self.means.shape
        above = n_quantum * stdtr(self.downwards, -ratios).max(axis=1).min()
        below = n_classical * stdtr(self.upwards, ratios).max(axis=0).min()
        return min(1.0, 2 * float(min(above, below)))

    def _errors(self, growth: float) -> Array:
        return np.sqrt(self.variances / growth + self.unseen / growth**2 + 1e-300)


@dataclass(frozen=True)
class Scorer:
    rounds: Sequence[Round]
    overlap: float = 0.0
    """Nadeau and Bengio's term, 1/training rows, for folds whose models share training rows."""
    resampled: bool = False
    """Whether each fold trains on a sample of its own, whose luck its test rows do not show."""

    @classmethod
    def of(cls, metric: Metric, clusters: Array, n_folds: int = 1) -> Self:
        """For one round. With one fold, it is for a fitted model and rows that it has not seen."""
        overlap = n_folds / (n_folds - 1) / len(clusters) if n_folds > 1 else 0.0
        return cls([Round(metric, clusters, np.zeros(len(clusters), int))], overlap)

    @property
    def metric(self) -> Metric:
        return self.rounds[0].metric

    @cached_property
    def n_tested(self) -> int:
        return len(np.unique(np.concatenate([r.metric.data.positions for r in self.rounds])))

    def estimate(self, outputs: Sequence[Array]) -> Estimate:
        """From a model's outputs in each round."""
        pairs = list(zip(self.rounds, outputs, strict=True))
        values = [each.metric.value(own) for each, own in pairs]
        by_fold = [
            each.metric.take(rows).value(own[rows])
            for each, own in pairs
            for rows in (np.flatnonzero(each.folds == fold) for fold in np.unique(each.folds))
        ]
        value = np.average(values, weights=[len(own) for own in outputs])
        influences = [each.metric.influences(own, each.clusters) for each, own in pairs]
        return Estimate(float(value), influences, np.array(by_fold))

    def interval(self, estimate: Estimate) -> Interval:
        """A model's 95% interval: Wilson's for shares, so that a perfect score still has one."""
        (variance, freedom, _), metric = self._variance(estimate), self.metric
        t, value = float(stdtrit(freedom, 0.975)), estimate.value
        lowest = -1 if metric.name == "matthews_corrcoef" else 0
        if not lowest and not metric.name.startswith((*SHARES, "average_precision", "top_k")):
            return below(metric.best, value, t * variance**0.5)
        span, weights = 1 - lowest, metric.row_weights()
        share = float(np.clip((value - lowest) / span, 0, 1))
        size = len(weights) ** 2 / np.square(np.bincount(self.rounds[0].clusters, weights)).sum()
        if variance > 1e-20 and 0 < share < 1:
            size = min(size, share * (1 - share) * span**2 / variance)
        return Interval(*(lowest + span * end for end in wilson(share, size, t)))

    def gap(self, quantum: Sequence[Estimate], classical: Sequence[Estimate]) -> Gap:
        """From each pair's differences, row by row."""
        differences = [[q.less(c) for c in classical] for q in quantum]
        means = np.array([[each.value for each in row] for row in differences])
        found = np.array([[self._variance(each) for each in row] for row in differences])
        variances, downwards, upwards = np.moveaxis(found, 2, 0)
        return Gap(means, variances, downwards, upwards, self._unseen)

    def _variance(self, estimate: Estimate) -> Array:
        """And its degrees of freedom, for a bound from below and for one from above.

        Nadeau and Bengio's is (1/fits + test rows/training rows) times that of one fold's score.
        Here the rows give the latter, as five folds give too rough a one.
        """
        sizes = np.array([len(each.clusters) for each in self.rounds])
        of_rounds = [terms @ terms for terms in estimate.influences]
        of_a_row = float(np.average(of_rounds * sizes, weights=sizes))
        variance = of_a_row * max(1 / sizes.sum() + self.overlap, 1 / self.n_tested)
        freedoms = np.max([self._freedoms(terms) for terms in estimate.influences], axis=0)
        scores = estimate.by_fold[np.isfinite(estimate.by_fold)]
        if not self.resampled or len(scores) < 2:
            return np.append(variance, freedoms)
        between = scores.var(ddof=1) / len(scores) - of_a_row / sizes.sum()
        if between <= 1e-12 * variance:
            return np.append(variance, freedoms)
        shares = np.array([variance, between]) / (variance + between)  # Welch and Satterthwaite
        freedoms = 1 / (shares[0] ** 2 / freedoms + shares[1] ** 2 / (len(scores) - 1))
        return np.append(variance + between, freedoms)

    def _freedoms(self, influences: Array) -> Array:
        """A few large errors leave their side of the interval unsure, as fewer rows would."""
        most = max(1.0, len(influences) - 1)
        if self.metric.data.classifies or not influences.any():
            return np.full(2, most)
        squares = np.square(influences / np.abs(influences).max())
        tails = np.bincount(influences > 0, squares**2, minlength=2)
        return np.minimum(most, (2 * squares.sum() ** 2 / (tails + 1e-300)).clip(_LEAST_FREEDOM))

    @cached_property
    def _unseen(self) -> float:
        """Never seeing two classifiers disagree does not prove that they cannot.

        This is the variance of the few disagreements that so many rows could have missed.
        """
        metric, clusters, _, originals = self.rounds[0]
        if not metric.data.classifies:
            return 0.0
        strata = metric.data.y * metric.is_by_class
        counts = np.bincount(strata)
        n_clusters = np.bincount(np.unique(np.column_stack([strata, clusters]), axis=0)[:, 0])
        n_rows = counts if originals is None else np.bincount(strata[originals])
        sizes = np.maximum(n_clusters, n_rows / _CLUSTER_ROWS)[counts > 0]
        sizes *= self.n_tested / len(strata)
        return float(min(_UNSEEN_ROWS / sizes.min() ** 2, 0.25) / len(sizes) ** 2)


def floor(metric: Metric) -> float:
    """The accuracy or R² of the best constant prediction."""
    if metric.scoring == R2:
        return 0.0
    return float(np.bincount(metric.data.y, metric.row_weights()).max() / len(metric.data))


@dataclass(frozen=True)
class Rule:
    """What a gap's interval says, for a margin within which two sides count as equal."""

    margin: float
    unit: float = 1.0

    def equivalent(self, gap: Interval) -> bool:
        return bool(-self.margin < gap.low and gap.high < self.margin)

    def verdict(self, gap: Interval) -> str:
        if self.equivalent(gap) or abs(gap.value) < min(_NEGLIGIBLE * self.unit, self.margin / 2):
            return NO_DIFFERENCE
        return QUANTUM if gap.low > 0 else CLASSICAL if gap.high < 0 else NO_DIFFERENCE

    def settles(self, gap: Interval) -> bool:
        return self.equivalent(gap) or self.verdict(gap) != NO_DIFFERENCE

    def is_close_call(self, gap: Gap) -> bool:
        """Whether there is no verdict, but three times the rows would give one."""
        return not self.settles(gap.interval()) and self.verdict(gap.interval(3)) != NO_DIFFERENCE

    def rows_needed(self, gap: Gap, n_rows: int) -> int | None:
        """The rows that would settle it if the scores stayed as they are, to two digits."""
        if self.settles(gap.interval()):
            return None
        step = bisect_left(_GROWTHS, True, key=lambda growth: self.settles(gap.interval(growth)))
        rows = n_rows * _GROWTHS[min(step, len(_GROWTHS) - 1)]
        last_digit = 10 ** max(0, int(math.log10(rows)) - 1)
        return math.ceil(rows / last_digit) * last_digit
