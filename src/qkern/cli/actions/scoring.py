"""The scores that `fit` and `score` print, beside that of ignoring the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator, clone

from qkern._utils.remarks import Remark, collecting, ignoring_remarks
from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.cli.actions.notes import RelatedRows
from qkern.cli.actions.predicting import SavedModel, classes_by_output, require_target_for_each
from qkern.evaluation.cross_validate import Candidate, cross_validate
from qkern.evaluation.inputs import EncodedInputs
from qkern.evaluation.intervals import Interval, Score, Scorer
from qkern.evaluation.metric_names import (
    ACCURACY,
    BALANCED_ACCURACY,
    R2,
    default_scoring,
    metric_label,
)
from qkern.evaluation.metrics import Metric
from qkern.evaluation.splits import NoFoldsError, own_splits
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator
from qkern.models.targets import without_outliers
from qkern.tables.notes import TrueValuesColumn
from qkern.tables.problem import Problem
from qkern.tables.table import Column
from qkern.tables.test_set import define_test_set

_MOST_ROWS = 5000
"""A longer table is sampled for its score, so that scoring takes about as long as the fit."""
_TESTED_ROWS = 300
"""300 held-out rows give an accuracy to 6 points or better."""
_TESTED_OF_A_CLASS = 50
"""The held-out rows of the second largest class that a balanced accuracy needs. Not tuned."""
_WEAK_R2 = 0.1
"""Up to this R², only the interval can show that a model beats the mean. Not tuned."""
_CLEAR_CORRELATION = 3
"""In standard errors of a rank correlation."""


@dataclass(frozen=True, kw_only=True)
class ReportedScore:
    """A score as a command prints it."""

    metric: str
    interval: Interval
    floor: float
    """The score of the best constant prediction."""
    beats_floor: bool
    rows: str
    """Words for the rows that were scored."""
    remarks: Sequence[Remark] = ()

    @classmethod
    def of(cls, score: Score, rows: str, n_new_rows: int = 0) -> Self:
        """`n_new_rows` is as for `Score.interval`."""
        metric, interval = score.scorer.metric, score.interval(n_new_rows)
        return cls(
            metric=metric.name,
            interval=interval,
            floor=metric.baseline,
            beats_floor=bool(interval.low > metric.baseline) or _ranks_targets_well(score),
            rows=rows,
        )

    def __str__(self) -> str:
        name = metric_label(self.metric)
        value, low, high = self.interval
        words = f"{name[0].upper()}{name[1:]} on {self.rows}: {value:.3f}"
        if not np.isnan(low):
            words += f" (95% interval {low:.3f} to {high:.3f})"
        constants = {R2: "the mean", BALANCED_ACCURACY: "one class"}
        constant = constants.get(self.metric, "the commonest class")
        return f"{words}. The floor, for always predicting {constant}, is {self.floor:.3f}."


def held_out_score(
    problem: Problem, estimator: BaseEstimator, balanced: bool, seed: int
) -> ReportedScore | None:
    """The cross-validated score that `fit` prints. None if too few rows can be held out."""
    rng = generator(seed)
    keep_outliers = getattr(estimator, "robust_target", False) is False
    data, remarks = problem.sample(_MOST_ROWS, rng, keep_outliers=keep_outliers)
    n_tested = float(_TESTED_ROWS)
    if balanced:
        second_largest_class = np.sort(np.bincount(data.y))[-2]
        n_tested = max(n_tested, _TESTED_OF_A_CLASS * len(data) / second_largest_class)
    try:
        splits = own_splits(data, rng, n_tested=n_tested)
    except NoFoldsError:
        return None
    metric = Metric.of(default_scoring(data.classifies, balanced), data)
    candidate = Candidate(lambda _: clone(estimator), EncodedInputs.of(problem))
    (score,) = cross_validate([candidate], splits, metric)

    rows = counted(score.scorer.n_tested, "held-out row")
    if len(problem.y) > _MOST_ROWS:
        rows += f", after training on only {len(splits[-1].train_rows):,}"
    return replace(ReportedScore.of(score, rows), remarks=remarks)


def score_lines(
    saved: SavedModel,
    targets: Sequence[Column],
    groups: Column | bool | None,
    order: Column | bool | None,
) -> list[object]:
    """What `score` prints: remarks, and how a saved model's predictions meet the true values.

    `targets`, `groups` and `order` are what the user named. The model knows the defaults.
    """
    model = saved.model
    named = [*targets, *(role for role in (groups, order) if isinstance(role, Column))]
    table = saved.feature_table(named)
    targets = saved.target_columns(table, targets)
    all_classes: Sequence[Array | None] = [None] * len(targets)
    if hasattr(model, "classes_"):
        all_classes = classes_by_output(model)
    tests = [
        define_test_set(
            table,
            target,
            encoder=model.encoder_,
            classes=classes,
            groups=model.test_groups_ if groups is None else groups,
            order=model.test_order_ if order is None else order,
        )
        for target, classes in zip(targets, all_classes, strict=True)
    ]
    # Each row is predicted once, and only if it has a true value, as a device bills by the row.
    rows = np.unique(np.concatenate([test.rows for test in tests]))
    with collecting() as on_predicting:
        predictions = model.predict(table if len(rows) == len(table) else table.take(rows))
    predictions = np.reshape(predictions, (len(rows), -1))
    require_target_for_each(predictions.shape[1], targets)

    remarks = list(saved.remarks)
    scores: list[object] = []
    for output, (test, classes) in enumerate(zip(tests, all_classes, strict=True)):
        predicted = predictions[rows.searchsorted(test.rows), output]
        if classes is not None:
            predicted = classes.searchsorted(predicted)
        on_rows, lines = _test_set_scores(test, predicted, names_target=len(tests) > 1)
        remarks += [TrueValuesColumn(test.target.name), *test.remarks, *on_rows]
        scores += lines
    return [*dict.fromkeys([*remarks, *on_predicting]), *scores]


def _test_set_scores(
    test: Problem, predicted: Array, names_target: bool
) -> tuple[list[Remark], list[object]]:
    """The remark on related rows, and the usual scores of predictions for one output."""
    data = test.unsorted
    rows = counted(len(data), "row")
    if names_target:
        rows += f" of {test.target.name!r}"
    names = [ACCURACY, BALANCED_ACCURACY] if data.classifies else [R2]
    scorer = Scorer.of_test_set(data, Metric.of(names[0], data))
    lines: list[object] = []
    if data.classifies or np.ptp(data.y):  # R² is undefined for a target that does not vary
        for name in names:
            by_name = replace(scorer, metric=replace(scorer.metric, scoring=name))
            lines.append(ReportedScore.of(by_name.score(predicted), rows))
    if not data.classifies:
        lines.append(f"The mean absolute error is {np.abs(predicted - data.y).mean():.6g}.")
        lines += _score_without_outliers(data, predicted)

    n_observations = int(scorer.clusters.max()) + 1
    if n_observations == len(data):
        return [], lines
    group = None if test.group is None or test.groups is None else test.group.name
    return [RelatedRows(n_observations, len(data), group)], lines


def _score_without_outliers(data: TrainingData, predicted: Array) -> list[ReportedScore]:
    """The R² of the rows that a comparison would score, if it would leave any out."""
    with ignoring_remarks():
        kept = without_outliers(data)
    if len(kept) == len(data) or not np.ptp(kept.y):
        return []
    is_kept = np.isin(data.positions, kept.positions)
    score = Scorer.of_test_set(kept, Metric.of(R2, kept)).score(predicted[is_kept])
    outliers = counted(len(data) - len(kept), "outlying target")
    return [ReportedScore.of(score, f"{counted(len(kept), 'row')}, without {outliers}")]


def _ranks_targets_well(score: Score) -> bool:
    """Whether a regressor has clearly learnt something, though a few large targets blur its R²."""
    metric = score.scorer.metric
    if metric.name != R2 or score.value <= _WEAK_R2:
        return False
    correlation = spearmanr(score.outputs, metric.data.y).statistic
    # Under independence, n observations give a rank correlation the variance 1/(n − 1).
    return bool(correlation**2 * score.scorer.clusters.max() > _CLEAR_CORRELATION**2)
