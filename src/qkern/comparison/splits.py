"""Which rows train and which test: by qkern's own folds, the user's, or a test set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import PredefinedSplit

from qkern._utils.rows import Array
from qkern.comparison.budget import Allocation
from qkern.comparison.rows import Rows
from qkern.evaluation.metrics import Metric
from qkern.evaluation.scoring import Round, Scorer, within_folds
from qkern.learning.data import TrainingData
from qkern.learning.splitting import Fold, linked_rows

_FOLDS, _FEWEST_ROWS, _FEWEST_CLUSTERS = 5, 10, 4
_FEW_SHARED = 5
"""With so many times the rows of a sample, two samples have few in common."""


@dataclass(frozen=True)
class Splits:
    train: TrainingData
    test: TrainingData
    """The same as `train`, unless there is a test set."""
    rounds: list[list[Fold]]
    """No row is tested twice in a round."""
    n_offered: float
    """The rows that a fold had to train on before any were sampled, on average."""
    can_redraw: bool = False
    is_random: bool = False
    """Whether these are qkern's stratified folds, with no group or order to follow."""

    @classmethod
    def of(
        cls,
        rows: Rows,
        data: TrainingData,
        cv: Any,
        allocation: Allocation,
        rng: np.random.Generator,
    ) -> Self:
        is_count = cv is None or isinstance(cv, Integral)
        if rows.test is not None:
            if cv is not None:
                raise ValueError("Give cv or test, and not both: each says which rows are tested.")
            test, most = rows.test.data, allocation.n_rows
            folds = [(np.arange(len(data)), np.arange(len(test)))]
        else:
            _require_enough(test := data)
            most = (
                len(data)
                if allocation.n_rows == len(rows.problem.y)
                else allocation.n_rows * 4 // 5
            )
            count = _default_count(data, most) if cv is None else cv
            folds = _own_folds(data, count, rng) if is_count else _given_folds(cv, rows, data)
        offered = float(np.mean([len(train) for train, _ in folds]))
        is_random = is_count and test is data and data.order is None and data.groups is None
        splits = cls(data, test, _in_rounds(folds), offered, is_random=is_random)
        can_redraw = cv is None and test is data and data.order is None
        return replace(splits.sampled(lambda _: most, rng), can_redraw=can_redraw)

    def sampled(self, size: Any, rng: np.random.Generator) -> Self:
        """Each fold with a sample of its training rows, of a size that follows their number."""

        def cut(train: Array, test: Array) -> Fold:
            return train[self.train.take(train).subsample(size(len(train)), rng)], test

        return replace(self, rounds=[[cut(*fold) for fold in folds] for folds in self.rounds])

    def with_more_rounds(self, count: int, rng: np.random.Generator) -> Self:
        more = [self.train.outer_folds(rng, _FOLDS) for _ in range(count)]
        return replace(self, rounds=self.rounds + more)

    @property
    def folds(self) -> list[Fold]:
        return [fold for folds in self.rounds for fold in folds]

    @property
    def n_train(self) -> float:
        """In a fold, on average."""
        return float(np.mean([len(train) for train, _ in self.folds]))

    @property
    def leak(self) -> str | None:
        """What these folds do that qkern's own would not."""
        data = self.train
        times = data.order
        if times is not None and any(times[a].max() > times[b].min() for a, b in self.folds):
            return "train on rows that are later than some which they test"
        sets = linked_rows(data.X, data.groups)
        if any(np.isin(sets[test], sets[train]).any() for train, test in self.folds):
            return "part rows that share a group or their values"
        return None

    def rows(self, fold: Fold) -> tuple[TrainingData, Array]:
        return self.train.take(fold[0]), self.test.positions[fold[1]]

    def by_round(self, outputs: Array) -> list[Array]:
        """From the outputs of one fold after another."""
        ends = np.cumsum([sum(len(test) for _, test in folds) for folds in self.rounds])
        return np.split(outputs, ends[:-1])

    def scorer(self, metric: Metric) -> Scorer:
        rounds = []
        for folds in self.rounds:
            tests = [test for _, test in folds]
            tested = self.test.take(np.concatenate(tests))
            numbers = np.repeat(np.arange(len(tests)), [*map(len, tests)])
            own = replace(metric, data=tested.with_rows(tested.X[:, :0]))
            clusters = tested.clusters()
            rounds.append(Round(own, clusters, numbers, _originals(tested, clusters)))
        if self.test is not self.train:
            return Scorer(rounds)
        if not self.is_random and metric.ranks:
            rounds = within_folds(rounds)
        # Samples from many rows share few, but each has luck of its own.
        return Scorer(rounds, self.n_train / self.n_offered**2, self.n_train < self.n_offered)


def _originals(data: TrainingData, clusters: Array) -> Array:
    return np.unique(np.column_stack([clusters, data.y, data.X]), axis=0, return_index=True)[1]


def _require_enough(data: TrainingData) -> None:
    count = data.clusters().max() + 1
    if len(data) < _FEWEST_ROWS or count < _FEWEST_CLUSTERS:
        raise ValueError(
            f"A comparison needs at least {_FEWEST_ROWS} rows, in {_FEWEST_CLUSTERS} sets that "
            f"share neither values nor a group; this table has {len(data):,} in {count:,}."
        )


def _default_count(data: TrainingData, n_sampled: int) -> int:
    """A sample with few rows of some class has much luck, and five folds say little of it."""
    counts = np.bincount(data.y) if data.classifies else np.ones(1)
    is_uneven = counts.max() >= 2 * counts.min()
    return _FOLDS * (2 if is_uneven and len(data) >= _FEW_SHARED * n_sampled else 1)


def _own_folds(data: TrainingData, count: int, rng: np.random.Generator) -> list[Fold]:
    if count < 2:
        raise ValueError(f"cv is a number of folds from 2, or a splitter; got {count!r}.")
    if not (folds := data.outer_folds(rng, int(count))):
        raise ValueError(
            "The target varies only at the end of the order, so no fold can learn it from earlier "
            "rows. If the rows are no series, use --order none, or order=False."
        )
    return folds


def _given_folds(cv: Any, rows: Rows, data: TrainingData) -> list[Fold]:
    """The user's are of X in its own order, with the rows that are not used."""
    problem, count = rows.problem, len(rows.table)
    pairs: Any = cv
    if isinstance(cv, PredefinedSplit):
        if len(cv.test_fold) != count:
            raise ValueError(f"cv has {len(cv.test_fold):,} rows, and X has {count:,}.")
        pairs = cv.split()
    elif hasattr(cv, "split") and not isinstance(cv, str):
        found = cv.split(problem.X, problem.y, problem.groups)
        pairs = ((problem.rows[train], problem.rows[test]) for train, test in found)
    elif isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(
            "cv is a number of folds, a scikit-learn splitter, or pairs of the positions to train "
            f"and to test; got {cv!r}."
        )
    places = np.full(count, -1)
    places[data.positions] = np.arange(len(data))
    folds = [_checked(pair, places) for pair in pairs]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used already.")
    return folds


def _checked(pair: Any, places: Array) -> Fold:
    try:
        train, test = (np.sort(own[own >= 0]) for own in (places[np.asarray(p)] for p in pair))
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give pairs of positions among the rows of X: {error}") from error
    if not len(train) or not len(test):
        raise ValueError("A fold of cv has no rows to train on, or none to test.")
    if len(np.intersect1d(train, test)):
        raise ValueError(
            "A fold of cv tests rows that it trains on, which would flatter all models."
        )
    return train, np.unique(test)


def _in_rounds(folds: Sequence[Fold]) -> list[list[Fold]]:
    rounds: list[list[Fold]] = []
    tested: set[int] = set()
    for fold in folds:
        if not rounds or not tested.isdisjoint(fold[1].tolist()):
            rounds.append([])
            tested.clear()
        rounds[-1].append(fold)
        tested.update(fold[1].tolist())
    return rounds
