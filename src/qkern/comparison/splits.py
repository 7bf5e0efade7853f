"""The splits of a comparison, and what there is to say about them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from qkern._utils.remarks import Remark
from qkern.comparison import notes
from qkern.comparison.test_set import FEWEST_CLUSTERS
from qkern.comparison.work_budget import Allocation
from qkern.evaluation.intervals import Scorer
from qkern.evaluation.splits import (
    FEWEST_ROWS,
    Scheme,
    Split,
    own_splits,
    users_splits,
)
from qkern.learning.data import TrainingData
from qkern.learning.splitting import linked_rows
from qkern.tables.problem import Problem


def choose_splits(
    problem: Problem,
    data: TrainingData,
    test: Problem | None,
    cv: Any,
    allocation: Allocation,
    rng: np.random.Generator,
) -> list[Split]:
    """A test set, the user's folds or qkern's own, each training on as many rows as are allowed."""
    if test is not None:
        if cv is not None:
            raise ValueError("Give cv or test, and not both: each says which rows are tested.")
        return [Split.of_test_set(data, test.unsorted)]
    _require_enough_rows(data)
    if _are_users_folds(cv):
        splits = users_splits(cv, problem, data)
        return [split.sampled(allocation.n_fold_rows, rng) for split in splits]
    if cv is not None and cv < 2:
        raise ValueError(f"cv is a number of folds from 2, or a splitter; got {cv!r}.")
    return own_splits(data, rng, n_folds=cv, most_training_rows=allocation.n_fold_rows)


def redrawn_splits(
    data: TrainingData, allocation: Allocation, rng: np.random.Generator
) -> list[Split]:
    """The further rounds of qkern's own folds that the work budget has room for."""
    splits = []
    for round in range(1, 1 + allocation.spare_rounds):
        splits += own_splits(data, rng, most_training_rows=allocation.n_fold_rows, round=round)
    return splits


def fold_remarks(
    problem: Problem, splits: Sequence[Split], cv: Any, scorer: Scorer
) -> list[Remark]:
    """How rows were held out, and why."""
    first = splits[0]
    if first.scheme is Scheme.TEST_SET:
        return [notes.ScoredOnTestSet(len(first.test_rows))]
    if _are_users_folds(cv):
        splitter = type(cv).__name__ if hasattr(cv, "split") else None
        remarks: list[Remark] = [notes.FoldsGiven(len(splits), splitter)]
    else:
        remarks = problem.fold_remarks
        n_sets = int(scorer.clusters.max()) + 1
        if first.data.order is None and n_sets < len(first.data):
            remarks.append(notes.LinkedRowsKeptTogether(n_sets, first.data.groups is not None))
    if first.scheme is Scheme.BLOCKED and len(splits) > 1 and scorer.metric.ranks:
        remarks.append(notes.RankingScope(is_within_folds=scorer.metric.folds is not None))
    return remarks


def leaks_of_users_folds(splits: Sequence[Split], cv: Any) -> list[Remark]:
    """What the user's own folds allow that qkern's would not."""
    if not _are_users_folds(cv):
        return []
    data = splits[0].data
    if data.order is not None:
        for split in splits:
            if data.order[split.train_rows].max() > data.order[split.test_rows].min():
                return [notes.GivenFoldsLeak(trains_on_future=True)]
    cluster_ids = linked_rows(data.X, data.groups)
    for split in splits:
        if np.isin(cluster_ids[split.test_rows], cluster_ids[split.train_rows]).any():
            return [notes.GivenFoldsLeak(trains_on_future=False)]
    return []


def _are_users_folds(cv: object) -> bool:
    return cv is not None and not isinstance(cv, Integral)


def _require_enough_rows(data: TrainingData) -> None:
    n_clusters = data.clusters().max() + 1
    if len(data) < FEWEST_ROWS or n_clusters < FEWEST_CLUSTERS:
        raise ValueError(
            f"A comparison needs at least {FEWEST_ROWS} rows, in {FEWEST_CLUSTERS} sets that "
            f"share neither values nor a group; this table has {len(data):,} in {n_clusters:,}."
        )
