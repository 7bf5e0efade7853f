"""A model's score on rows that it has not seen, beside that of ignoring the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.stats import spearmanr
from sklearn.base import clone

from qkern._utils.remarks import collecting
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern._utils.wording import counted
from qkern.evaluation.folds import Split
from qkern.evaluation.metrics import BALANCED_ACCURACY, R2, Metric, metric_for, metric_label
from qkern.evaluation.scoring import Interval, Scorer, floor
from qkern.learning.data import TrainingData
from qkern.learning.splitting import Fold, generator
from qkern.tables.inference.problem import Problem

_WEAK_R2 = 0.1
_FOLDS, _ENOUGH_ROWS, _ENOUGH_OF_A_CLASS, _MOST_ROWS, _FEWEST_ROWS = 5, 300, 50, 5000, 10


@dataclass(frozen=True)
class Scored:
    metric: str
    score: Interval
    floor: float
    beats_floor: bool
    rows: str
    """Words for the rows that were scored."""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, name: str, data: TrainingData, predicted: Array, rows: str, n_folds: int = 1
    ) -> Self:
        """`predicted` holds numbers, or positions among the classes."""
        metric, clusters = Metric.of(name, data), data.clusters()
        scorer = Scorer.of(metric, clusters, n_folds)
        estimate = scorer.estimate([predicted])
        unknown = Interval(estimate.value, np.nan, np.nan)
        score = scorer.interval(estimate) if clusters.any() else unknown
        beats_floor = score.low > floor(metric)
        if name == R2 and score.value > _WEAK_R2:  # a few large targets make the interval wide
            beats_floor |= spearmanr(predicted, data.y).statistic ** 2 * clusters.max() > 3**2
        return cls(name, score, floor(metric), bool(beats_floor), rows)

    def __str__(self) -> str:
        name, (value, low, high) = metric_label(self.metric), self.score
        interval = "" if np.isnan(low) else f" (95% interval {low:.3f} to {high:.3f})"
        constant = {R2: "the mean", BALANCED_ACCURACY: "one class"}.get(self.metric)
        return (
            f"{name[0].upper()}{name[1:]} on {self.rows}: {value:.3f}{interval}. The floor, for "
            f"always predicting {constant or 'the commonest class'}, is {self.floor:.3f}."
        )


def held_out_score(problem: Problem, estimator: Any, balanced: bool, seed: int) -> Scored | None:
    """Each fold is prepared, tuned and fitted afresh. None if too few rows can be held out."""
    rng, is_robust = generator(seed), getattr(estimator, "robust_target", False) is not False
    table, data, notes = problem.sample(_MOST_ROWS, rng, is_robust)
    # One fold of a large table tells as much as all those of a small one.
    share = _ENOUGH_ROWS / len(data)
    if balanced:
        share = max(share, _ENOUGH_OF_A_CLASS / np.sort(np.bincount(data.y))[-2])
    folds = [fold for fold in data.outer_folds(rng, _FOLDS) if np.ptp(data.y[fold[0]])]
    if data.order is None:  # one stretch of time says little of the others
        folds = folds[: int(np.ceil(_FOLDS * share))]
    if len(data) < _FEWEST_ROWS or not folds:
        return None

    def predictions(fold: Fold) -> Array:
        with collecting():
            train, X, _ = Split.of(table, problem.encoder, data, *fold)
            guesses = train.fit(clone(estimator)).predict(X)
        return guesses if data.classes is None else data.classes.searchsorted(guesses)

    predicted = np.concatenate(parallel_map(predictions, folds))
    tested = data.take(np.concatenate([test for _, test in folds]))
    metric = metric_for(data.classifies, balanced)
    rows = counted(len(tested), "held-out row")
    if len(problem.y) > _MOST_ROWS:
        rows += f", after training on only {len(folds[-1][0]):,}"
    return replace(Scored.of(metric, tested, predicted, rows, len(folds)), notes=notes)
