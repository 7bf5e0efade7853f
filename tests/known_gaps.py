"""Two simple learners on endless rows, so that the true gap between them is known."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from qkern.comparison.verdict import Gap, Rule
from qkern.evaluation.intervals import Scorer
from qkern.evaluation.metrics import PREDICT, Metric
from qkern.evaluation.splits import Scheme, Split
from qkern.evaluation.within_folds import can_rank_within
from qkern.learning.data import TrainingData

FOR_CLASSES = [
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    "average_precision",
    "f1",
    "mcc",
    "log_loss",
]
METRICS = [*FOR_CLASSES, "r2", "mae", "rmse"]
SLOPES = np.array([1.5, 1.0, 0.7, 0.35])


def draw(name, n_rows, rng):
    """About a quarter of the labels are positive, and the targets' noise has heavy tails."""
    X = np.column_stack([np.ones(n_rows), rng.normal(size=(n_rows, len(SLOPES)))])
    signal = X[:, 1:] @ SLOPES
    if name in FOR_CLASSES:
        return TrainingData.of(X, 1 * (rng.random(n_rows) < expit(signal - 1.7)), "classification")
    return TrainingData.of(X, signal + rng.standard_t(5, n_rows), "regression")


def outputs(metric, train, X):
    """Of least squares on all the columns, and on all but the last."""
    for width in (X.shape[1], X.shape[1] - 1):
        fitted = X[:, :width] @ np.linalg.lstsq(train.X[:, :width], train.y)[0]
        if not train.classifies:
            yield fitted
        else:
            yield 1 * (fitted > 0.45) if metric.response == PREDICT else expit(7 * (fitted - 0.5))


def in_five_folds(data, scheme):
    """Five stretches of the rows, as they stand."""
    rows = np.arange(len(data))
    return [
        Split.of_fold(data, (np.delete(rows, test), test), scheme)
        for test in np.array_split(rows, 5)
    ]


def true_scores(name, trains, n_rows, rng):
    """Each model's mean score on new rows, over these training sets."""
    scores = []
    for train in trains:
        new = draw(name, n_rows // len(trains), rng)
        metric = Metric.of(name, new.take(np.arange(200)))
        metric = Metric(metric.scoring, new, metric.response)
        scores.append([metric.value(each) for each in outputs(metric, train, new.X)])
    return np.mean(scores, axis=0)


def outputs_of_both(splits, metric):
    return np.hstack([[*outputs(metric, s.train, s.test_data.X[s.test_rows])] for s in splits])


def scores_of_both(splits, metric):
    scorer = Scorer.of_splits(splits, metric)
    return [scorer.score(each) for each in outputs_of_both(splits, metric)]


def rates(name, n_rows, folds, count, new_rows=1_000_000):
    """Of covering a score and the gap, and of "equivalent" where the gap is at the margin."""
    rng = np.random.default_rng([n_rows, folds, METRICS.index(name)])
    trains = (
        [draw(name, n_rows * 4 // 5, rng) for _ in range(100)] if folds else [draw(name, 300, rng)]
    )
    truth = true_scores(name, trains, new_rows, rng)
    first, found = Metric.of(name, trains[0]), []
    for _ in range(count):
        data = draw(name, n_rows, rng)
        metric = Metric(first.scoring, data, first.response)
        splits = (
            in_five_folds(data, Scheme.RANDOM) if folds else [Split.of_test_set(trains[0], data)]
        )
        full, short = scores_of_both(splits, metric)
        score, gap = full.interval(), Gap.between([full], [short]).interval()
        true_gap = truth[0] - truth[1]
        covers = score.low <= truth[0] <= score.high, gap.low <= true_gap <= gap.high
        found.append([*covers, Rule(abs(true_gap)).equivalent(gap)])
    return np.mean(found, axis=0)


def rates_within_folds(name, n_groups, size, count, n_truth=2000):
    """Of covering a ranking score and the gap, in five folds of groups that differ in prevalence.

    The truth is the mean score of so many other tables.
    """
    rng, found = np.random.default_rng([n_groups, size, METRICS.index(name)]), []
    first, groups = Metric.of(name, draw(name, 200, rng)), np.arange(n_groups).repeat(size)
    folds = np.repeat(np.arange(5), len(groups) // 5)
    for k in range(count + n_truth):
        X = draw(name, len(groups), rng).X
        odds = X[:, 1:] @ SLOPES - 1.2 + rng.normal(0, 1.5, n_groups)[groups]
        y = 1 * (rng.random(len(X)) < expit(odds))
        data = TrainingData.of(X, y, "classification", groups=groups)
        metric, splits = first.for_rows(data), in_five_folds(data, Scheme.BLOCKED)
        if k >= count:
            within = replace(metric, folds=folds) if can_rank_within(y, folds) else metric
            found.append([within.value(each) for each in outputs_of_both(splits, metric)])
            continue
        full, short = scores_of_both(splits, metric)
        found.append([full.interval(), Gap.between([full], [short]).interval()])
    score, other = np.mean(found[count:], axis=0)
    _, lows, highs = np.transpose(found[:count], (2, 0, 1))
    truths = [score, score - other]
    return ((lows <= truths) & (truths <= highs)).mean(axis=0)
