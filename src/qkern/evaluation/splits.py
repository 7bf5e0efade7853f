"""Which rows train and which test: by qkern's own folds, by the user's, or by a test set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

import numpy as np
from sklearn.model_selection import PredefinedSplit

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.learning.splitting import Fold
from qkern.tables.problem import Problem

N_FOLDS = 5
"""As in scikit-learn's `cross_validate`."""
FEWEST_ROWS = 2 * N_FOLDS
"""Each fold then tests two rows."""
_MANY_SAMPLES = 5
"""The ratio of a table's rows to a training sample's, from which two samples share few rows."""
_FEWEST_GROUPS = 8
"""The fewest groups to test, as a standard error counts groups. With 8, Student's t is a fifth
above its limit."""


class NoFoldsError(ValueError):
    """No rows can be held out of a table."""


class Scheme(Enum):
    """How a split was made."""

    RANDOM = auto()
    """By qkern's stratified folds, with no group or order to follow."""
    BLOCKED = auto()
    """By groups, an order or the user's own folds. These may differ in their shares of classes."""
    TEST_SET = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """The rows that a model trains on, and those that it is then tested on."""

    data: TrainingData
    train_rows: Array
    test_data: TrainingData
    """The same as `data`, unless it is a test set."""
    test_rows: Array
    scheme: Scheme
    n_available: int
    """The rows that it could train on, before any sample of them was taken."""
    round: int = 0
    """No row is tested twice in a round."""

    @classmethod
    def of_fold(cls, data: TrainingData, fold: Fold, scheme: Scheme, round: int = 0) -> Self:
        train_rows, test_rows = fold
        return cls(
            data=data,
            train_rows=train_rows,
            test_data=data,
            test_rows=test_rows,
            scheme=scheme,
            n_available=len(train_rows),
            round=round,
        )

    @classmethod
    def of_test_set(cls, data: TrainingData, test_data: TrainingData) -> Self:
        return cls(
            data=data,
            train_rows=np.arange(len(data)),
            test_data=test_data,
            test_rows=np.arange(len(test_data)),
            scheme=Scheme.TEST_SET,
            n_available=len(data),
        )

    @property
    def train(self) -> TrainingData:
        return self.data.take(self.train_rows)

    @property
    def test_positions(self) -> Array:
        """Where the tested rows stand in the table that the user gave."""
        return self.test_data.positions[self.test_rows]

    def sampled(self, most_rows: int, rng: np.random.Generator) -> Self:
        """The same split, training on a stratified sample of at most `most_rows` of its rows."""
        return replace(self, train_rows=self.train_rows[self.train.subsample(most_rows, rng)])


def mean_training_rows(splits: Sequence[Split]) -> float:
    return float(np.mean([len(split.train_rows) for split in splits]))


def own_splits(
    data: TrainingData,
    rng: np.random.Generator,
    *,
    n_folds: int | None = None,
    most_training_rows: int | None = None,
    n_tested: float = np.inf,
    round: int = 0,
) -> list[Split]:
    """One round of qkern's folds, which follow the rows' groups and order.

    Each trains on a sample of at most `most_training_rows`. Only the first folds are kept, once
    they test `n_tested` rows, since one fold of a long table tells as much as all of a short one.
    """
    if len(data) < FEWEST_ROWS:
        raise NoFoldsError(f"Holding rows out needs at least {FEWEST_ROWS} rows; got {len(data)}.")
    if most_training_rows is None:
        most_training_rows = len(data)
    folds = data.outer_folds(rng, n_folds or _fold_count(data, most_training_rows))
    if not folds and data.order is None:
        raise NoFoldsError("No rows can be held out, as all share their values or a group.")
    if not folds:
        raise NoFoldsError(
            "The target varies only at the end of the order, so no fold can learn it from earlier "
            f"rows. If the rows are no series, use {setting('order', False)}."
        )
    if data.order is None:  # one stretch of time would say little of the others
        folds = _first_folds(folds, data, n_tested)
    scheme = Scheme.RANDOM if data.order is None and data.groups is None else Scheme.BLOCKED
    splits = [Split.of_fold(data, fold, scheme, round) for fold in folds]
    return [split.sampled(most_training_rows, rng) for split in splits]


def users_splits(cv: Any, problem: Problem, data: TrainingData) -> list[Split]:
    """The splits of a scikit-learn splitter, or of pairs of positions in the user's table.

    They keep only the rows that are in `data`. A new round starts where a row is tested again.
    """
    row_by_position = np.full(len(problem.table), -1)
    row_by_position[data.positions] = np.arange(len(data))
    splits = []
    round = 0
    tested: set[int] = set()
    for pair in _position_pairs(cv, problem):
        train_rows, test_rows = _checked_fold(pair, row_by_position)
        if not tested.isdisjoint(test_rows.tolist()):
            round += 1
            tested.clear()
        tested.update(test_rows.tolist())
        splits.append(Split.of_fold(data, (train_rows, test_rows), Scheme.BLOCKED, round))
    if not splits:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used already.")
    return splits


def _fold_count(data: TrainingData, most_training_rows: int) -> int:
    """Five folds; or ten, where each trains on a small sample of a table with uneven classes.

    Such a sample has few rows of some class, and its luck is too large for five scores to measure.
    """
    trains_on_samples = len(data) >= _MANY_SAMPLES * most_training_rows
    return 2 * N_FOLDS if trains_on_samples and data.has_uneven_classes else N_FOLDS


def _first_folds(folds: list[Fold], data: TrainingData, n_tested: float) -> list[Fold]:
    """The fewest folds that test `n_tested` rows, of enough groups for a standard error."""
    for count in range(1, len(folds)):
        tested = np.concatenate([test_rows for _, test_rows in folds[:count]])
        groups = tested if data.groups is None else np.unique(data.groups[tested])
        if len(tested) >= n_tested and len(groups) >= _FEWEST_GROUPS:
            return folds[:count]
    return folds


def _position_pairs(cv: Any, problem: Problem) -> Iterable[Any]:
    """The user's folds as positions in their table, which may have rows with no target."""
    if isinstance(cv, PredefinedSplit):
        if len(cv.test_fold) != len(problem.table):
            raise ValueError(
                f"cv has {len(cv.test_fold):,} rows, and X has {len(problem.table):,}."
            )
        return cv.split()
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv is a number of folds, a scikit-learn splitter, or pairs of the positions to train "
            f"and to test; got {cv!r}."
        )
    if hasattr(cv, "split"):
        folds = cv.split(problem.X, problem.y, problem.groups)
        return ((problem.rows[train], problem.rows[test]) for train, test in folds)
    return cv


def _checked_fold(pair: Any, row_by_position: Array) -> Fold:
    """A pair of positions as rows of the data. `row_by_position` is −1 for a row that is unused."""
    try:
        train_rows, test_rows = (row_by_position[np.asarray(positions)] for positions in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give pairs of positions among the rows of X: {error}") from error
    train_rows = np.sort(train_rows[train_rows >= 0])
    test_rows = np.unique(test_rows[test_rows >= 0])
    if not len(train_rows) or not len(test_rows):
        raise ValueError("A fold of cv has no rows to train on, or none to test.")
    if len(np.intersect1d(train_rows, test_rows)):
        raise ValueError(
            "A fold of cv tests rows that it trains on, which would flatter all models."
        )
    return train_rows, test_rows
