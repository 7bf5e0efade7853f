"""A held-out score, and its interval.

Rows come in clusters, such as a patient's rows or a stretch of time, that count as one observation
each. A `Metric` gives each cluster's influence on a score, and the squares of those add up to its
variance. Every interval that qkern reports for a score is made here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, stdtrit

from qkern._utils.rows import Array
from qkern.evaluation.metric_names import ACCURACY
from qkern.evaluation.metrics import Metric
from qkern.evaluation.splits import Scheme, Split, mean_training_rows
from qkern.evaluation.within_folds import can_rank_within
from qkern.learning.data import TrainingData

_UPPER_QUANTILE = 0.975
"""Of a two-sided 95% interval."""
_LEAST_FREEDOM = 4
"""The fewest degrees of freedom of a bound, however few rows hold all the error. Not tuned; the
intervals cover in the simulations of docs/benchmarks.md."""
_UNSEEN_DISAGREEMENTS = 5
"""The rows on which two classifiers may disagree although a sample shows none. A Poisson count of 0
allows a mean of 5.3 at the verdict's level of 0.5%."""
_ROWS_PER_OBSERVATION = 5
"""The rows of a large cluster that make one observation, in counting what a sample could have
missed. Not tuned."""
_UNSTABLE_FIT_LEVEL = 0.1
"""The level at which the folds' scores count as differing by more than chance. It is lenient, as
five folds give the test little power."""
_ROUNDING_VARIANCE = 1e-20
"""A smaller variance is 0 but for rounding."""
_MOST_LOG_RATIO = 20
"""Keeps an exponential finite. An interval that reaches it says nothing anyway."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Variance(NamedTuple):
    """A score's variance, with its degrees of freedom for a bound from below and from above."""

    value: float
    freedom_below: float
    freedom_above: float


@dataclass(frozen=True, eq=False)
class Score:
    """A model's score on held-out rows, or the difference between two models' scores."""

    scorer: "Scorer"
    value: float
    influences: list[Array]
    """For each round, the influences of its clusters."""
    by_fold: Array
    outputs: Array
    """The model's outputs for the tested rows. For a difference, those of the first model."""

    def less(self, other: Self) -> Self:
        """The difference, paired row by row."""
        pairs = zip(self.influences, other.influences, strict=True)
        return replace(
            self,
            value=self.value - other.value,
            influences=[own - theirs for own, theirs in pairs],
            by_fold=self.by_fold - other.by_fold,
        )

    def interval(self, n_new_rows: int = 0) -> Interval:
        """The 95% interval of the score to expect.

        With `n_new_rows`, it is that of the score which a new fit will get on that many new rows.
        The ends are NaN if all the tested rows are one cluster.
        """
        scorer, metric = self.scorer, self.scorer.metric
        if not scorer.clusters.any():
            return Interval(self.value, np.nan, np.nan)
        variance, freedom, _ = self.variance()
        t = float(stdtrit(freedom, _UPPER_QUANTILE))
        n_observations = scorer.n_observations
        if n_new_rows:
            variance += self._variance_of_a_row / n_new_rows + self._variance_between_fits()
            n_observations /= 1 + scorer.n_tested / n_new_rows

        lowest = metric.lowest
        if lowest is None and metric.data.classifies and self.value == metric.best == 1:
            lowest = 0.0  # a perfect score has no spread, so it is bounded as a share would be
        if lowest is None:
            return _skewed_interval(self.value, metric.best, t * variance**0.5)
        span = 1 - lowest
        share = float(np.clip((self.value - lowest) / span, 0, 1))
        if variance > _ROUNDING_VARIANCE and 0 < share < 1:
            n_observations = min(n_observations, share * (1 - share) * span**2 / variance)
        interval = wilson_interval(share, n_observations, t)
        if n_new_rows:
            interval = _to_whole_rows(interval, metric, n_new_rows)
        return self._allowing_for_few_rows(Interval(*(lowest + span * end for end in interval)), t)

    def baseline_interval(self) -> Interval:
        """The interval of a model that ignores the features.

        Its balanced accuracy, ROC-AUC or MCC is the same on any rows, and so is known exactly.
        """
        is_constant = not np.ptp(self.outputs, axis=0).any()
        if is_constant and self._variance_of_a_row < _ROUNDING_VARIANCE:
            return Interval(self.value, self.value, self.value)
        return self.interval()

    def variance(self) -> Variance:
        """The variance of Nadeau and Bengio: (1/predictions + 1/training rows) times a row's.

        They take a row's variance from the folds' scores. Here the rows give it, as five folds
        give too rough a one.
        """
        scorer = self.scorer
        n_predictions = len(scorer.clusters)
        factor = max(1 / n_predictions + scorer.overlap, 1 / scorer.n_tested)
        variance = self._variance_of_a_row * factor
        freedoms = np.max([self._freedoms(terms) for terms in self.influences], axis=0)
        fold_scores = self.by_fold[np.isfinite(self.by_fold)]
        if scorer.resampled and len(fold_scores) > 1:
            # Beyond the luck of their test rows, the folds' scores vary by that of their samples.
            by_chance = self._variance_of_a_row / n_predictions
            of_samples = fold_scores.var(ddof=1) / len(fold_scores) - by_chance
            if of_samples > _ROUNDING_VARIANCE:
                rows_share, samples_share = np.array([variance, of_samples]) / (
                    variance + of_samples
                )
                # Welch and Satterthwaite's degrees of freedom for a sum of variances.
                freedoms = 1 / (
                    rows_share**2 / freedoms + samples_share**2 / (len(fold_scores) - 1)
                )
                variance += of_samples
        return Variance(float(variance), *freedoms.tolist())

    @property
    def standard_error_of_rows(self) -> float:
        """The standard error that the tested rows alone give, without the luck of the training."""
        return math.sqrt(self._variance_of_a_row / self.scorer.n_tested)

    @cached_property
    def _variance_of_a_row(self) -> float:
        """The variance that the score would have on one row, averaged over the rounds."""
        sizes = np.bincount(self.scorer.rounds)
        of_rounds = np.array([terms @ terms for terms in self.influences])
        return float(np.average(of_rounds * sizes, weights=sizes))

    def _allowing_for_few_rows(self, interval: Interval, t: float) -> Interval:
        """Widen the interval of a score, such as recall, that rests on the rows of one class.

        A few such rows may happen to be all easy or all hard, and then show no variance. Wilson's
        bound gives the share of new rows that could be unlike every one of them.
        """
        scorer = self.scorer
        is_deciding = scorer.metric.deciding_rows(self.outputs)
        if is_deciding is None:
            return interval
        n_deciding = len(np.unique(scorer.clusters[is_deciding & (scorer.rounds == 0)]))
        unseen_share = t**2 / (n_deciding + t**2)
        value, low, high = interval
        low = min(low, value * (1 - unseen_share))
        high = max(high, value + (1 - value) * unseen_share)
        return Interval(value, low, high)

    def _variance_between_fits(self) -> float:
        """What the folds' scores vary beyond chance, as when tuning flips between two penalties."""
        scorer, metric = self.scorer, self.scorer.metric
        fold_scores = self.by_fold
        if metric.has_formula:  # a fold's own few rows would misjudge R²'s spread, or lack a class
            residuals = metric.residuals(self.outputs)
            fold_scores = np.array([residuals[rows].mean() for rows in scorer.rows_by_fold])
        fold_scores = fold_scores[np.isfinite(fold_scores)]
        freedom = len(fold_scores) - 1
        if freedom < 1:
            return 0.0
        observed = float(fold_scores.var(ddof=1))
        by_chance = self._variance_of_a_row * len(self.by_fold) / len(scorer.clusters)
        if observed * freedom <= chdtri(freedom, _UNSTABLE_FIT_LEVEL) * by_chance:
            return 0.0
        # From so few folds the spread is itself uncertain, so Student's t stands in for about 2.
        return (observed - by_chance) * float(stdtrit(freedom, _UPPER_QUANTILE) / 2) ** 2

    def _freedoms(self, influences: Array) -> Array:
        """The degrees of freedom of one round, for a bound from below and for one from above.

        In a regression a few large errors leave their side of the interval unsure, as fewer rows
        would. Satterthwaite's formula takes that from the fourth powers of each side.
        """
        most = max(1.0, len(influences) - 1)
        if self.scorer.metric.data.classifies or not influences.any():
            return np.full(2, most)
        squares = np.square(influences / np.abs(influences).max())
        fourth_powers = np.bincount(influences > 0, squares**2, minlength=2)
        with np.errstate(divide="ignore"):  # a side with no influences has all the freedom
            freedoms = 2 * squares.sum() ** 2 / fourth_powers
        return np.minimum(most, freedoms.clip(min=_LEAST_FREEDOM))


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer:
    """Scores any model's outputs for the same tested rows. Arrays have an entry for each output."""

    metric: Metric
    """Its data are the tested rows, one split after another."""
    clusters: Array
    """Numbers from 0 in each round. Rows that share one are not independent of each other."""
    folds: Array
    """Numbers from 0 in each round."""
    rounds: Array
    is_original: Array
    """False for a copy of another row of its cluster, which proves nothing more."""
    overlap: float = 0.0
    """Nadeau and Bengio's term, 1/training rows, for folds whose models share training rows."""
    resampled: bool = False
    """Whether each fold trains on a sample of its own, whose luck its test rows do not show."""

    @classmethod
    def of_test_set(cls, data: TrainingData, metric: Metric) -> Self:
        """The scorer for one fitted model, and rows that it has not seen."""
        return cls.of_splits([Split.of_test_set(data, data)], metric)

    @classmethod
    def of_splits(cls, splits: Sequence[Split], metric: Metric) -> Self:
        """The scorer for the test rows of these splits."""
        scheme = splits[0].scheme
        tested = splits[0].test_data.take(np.concatenate([split.test_rows for split in splits]))
        sizes = [len(split.test_rows) for split in splits]
        rounds = np.repeat([split.round for split in splits], sizes)
        rounds -= rounds[0]
        folds = np.repeat(np.arange(len(splits)), sizes)
        clusters = np.empty(len(tested), int)
        is_original = np.empty(len(tested), bool)
        rows_by_round = _rows_by_number(rounds)
        for rows in rows_by_round:
            in_round = tested.take(rows)
            folds[rows] -= folds[rows[0]]
            clusters[rows] = in_round.clusters()
            is_original[rows] = _are_originals(in_round, clusters[rows])

        metric = metric.for_rows(tested)
        # Folds that differ in their shares of the classes would bias one ranking of all rows.
        may_be_biased = scheme is Scheme.BLOCKED and metric.ranks
        if may_be_biased and all(can_rank_within(tested.y[r], folds[r]) for r in rows_by_round):
            metric = replace(metric, folds=folds)
        scorer = cls(
            metric=metric, clusters=clusters, folds=folds, rounds=rounds, is_original=is_original
        )
        if scheme is Scheme.TEST_SET:
            return scorer
        n_train = mean_training_rows(splits)
        n_available = float(np.mean([split.n_available for split in splits]))
        # Samples from many rows share few of them, but each has luck of its own.
        return replace(scorer, overlap=n_train / n_available**2, resampled=n_train < n_available)

    def score(self, outputs: Array) -> Score:
        """A model's score. Each round is scored as a whole, and rounds count by their rows."""
        values, influences = [], []
        for rows in _rows_by_number(self.rounds):
            metric = self.metric.take(rows)
            values.append(metric.value(outputs[rows]))
            influences.append(metric.influences(outputs[rows], self.clusters[rows]))
        by_fold = [self.metric.take(rows).value(outputs[rows]) for rows in self.rows_by_fold]
        value = float(np.average(values, weights=np.bincount(self.rounds)))
        return Score(self, value, influences, np.array(by_fold), outputs)

    @cached_property
    def rows_by_fold(self) -> list[Array]:
        """The tested rows of each fold, round by round."""
        return _rows_by_number(self.rounds * (self.folds.max() + 1) + self.folds)

    @cached_property
    def n_tested(self) -> int:
        """The different rows that were tested, in any round."""
        return len(np.unique(self.metric.data.positions))

    @cached_property
    def n_observations(self) -> float:
        """Kish's effective size of a round: its rows, less for clusters and for class weights."""
        rows = np.flatnonzero(self.rounds == 0)
        cluster_weights = np.bincount(self.clusters[rows], self.metric.take(rows).row_weights())
        return float(len(rows) ** 2 / np.square(cluster_weights).sum())

    @cached_property
    def unseen_variance(self) -> float:
        """The variance of the few disagreements between two classifiers that these rows could miss.

        Never seeing two classifiers disagree does not prove that they cannot.
        """
        if not self.metric.data.classifies:
            return 0.0
        rows = np.flatnonzero(self.rounds == 0)
        if self.metric.is_share_of_one_class:
            rows = rows[self.metric.data.y[rows] == self.metric.positive]
        # Where each class counts alike, the rarest one limits what can be seen.
        strata = self.metric.data.y[rows] if self.metric.is_by_class else np.zeros(len(rows), int)
        sizes = []
        for stratum in np.unique(strata):
            own = rows[strata == stratum]
            n_clusters = len(np.unique(self.clusters[own]))
            sizes.append(max(n_clusters, self.is_original[own].sum() / _ROWS_PER_OBSERVATION))
        smallest = min(sizes) * self.n_tested / np.count_nonzero(self.rounds == 0)
        largest_variance_of_a_share = 0.25
        variance = min(_UNSEEN_DISAGREEMENTS / smallest**2, largest_variance_of_a_share)
        return float(variance / len(sizes) ** 2)


def wilson_interval(share: float, size: float, t: float) -> Interval:
    """Wilson's interval for a share of `size` independent rows, which reaches t standard errors.

    Unlike share ± t·error it stays within 0 and 1, and a perfect score still has one.
    """
    shrinking = 1 + t**2 / size
    center = (share + t**2 / (2 * size)) / shrinking
    half_width = t * math.sqrt(share * (1 - share) / size + (t / (2 * size)) ** 2) / shrinking
    # Rounding must not put an end past the share, or past 0 or 1.
    low = min(max(center - half_width, 0.0), share)
    high = max(min(center + half_width, 1.0), share)
    return Interval(share, low, high)


def _skewed_interval(value: float, best: float, half_width: float) -> Interval:
    """The interval of a score that falls short of the best by a loss.

    A loss is skewed and its logarithm hardly is, so the interval is symmetric in the logarithm.
    """
    loss = best - value
    if not loss > 0:
        return Interval(value, value - half_width, value + half_width)
    ratio = math.exp(min(half_width / loss, _MOST_LOG_RATIO))
    return Interval(value, best - loss * ratio, best - loss / ratio)


def _to_whole_rows(interval: Interval, metric: Metric, n_rows: int) -> Interval:
    """Widen a share's interval to the scores that so few rows can give, such as a perfect one."""
    if metric.scoring == ACCURACY:
        low = math.floor(interval.low * n_rows) / n_rows
        return Interval(interval.value, low, math.ceil(interval.high * n_rows) / n_rows)
    counts = np.bincount(metric.data.y)
    n_rarest = math.ceil(n_rows * counts[counts > 0].min() / counts.sum())
    if math.ceil(interval.high * n_rarest) == n_rarest:
        return interval._replace(high=1.0)
    return interval


def _rows_by_number(numbers: Array) -> list[Array]:
    """The rows of each run of equal numbers."""
    return np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1)


def _are_originals(data: TrainingData, clusters: Array) -> Array:
    """Whether each row is the first in its cluster with its values and target."""
    if clusters.max() + 1 == len(data):
        return np.ones(len(data), bool)
    first_rows = np.unique(np.column_stack([clusters, data.y, data.X]), axis=0, return_index=True)[
        1
    ]
    return np.isin(np.arange(len(data)), first_rows)
