"""What designs give rows that they have not seen, and how sure that score is."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, stdtrit

from qkern._utils.remarks import collecting, ignoring_warnings
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.evaluation.folds import Split
from qkern.evaluation.metrics import ACCURACY, R2, SHARES
from qkern.evaluation.scoring import Interval, below, wilson
from qkern.evaluation.within_folds import can_rank_within, is_named_ranking, mean_within
from qkern.kernels.training.weights import learn_weights
from qkern.learning.calibration import among_classes
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores, score
from qkern.learning.select import Family, select
from qkern.learning.splitting import GroupedFolds, generator
from qkern.models.self_tuning import learns_weights
from qkern.tables.encoder import TableEncoder
from qkern.tables.table import Table

_FOLDS, _SMALL_TABLE, _TESTED_ROWS = 5, 400, 3000
_QUICK_ROWS, _QUICK_GRADIENTS = 800, 9
_CHOOSING_ROWS, _CLEAR_GAIN = 600, 1.0
_BLOCKS = 50


@dataclass(frozen=True)
class HeldOut:
    splits: list[Split]
    tested: TrainingData
    """The splits' test rows, one after another."""
    scoring: Any
    n_predict: int
    quick: bool
    """Whether to hold out fewer rows, and to fit without trying other penalties."""
    folds: Array | None = None
    """Each tested row's, if it is to be ranked only among the rows of that fold."""

    @classmethod
    def of(
        cls,
        table: Table,
        encoder: TableEncoder,
        data: TrainingData,
        rng: np.random.Generator,
        scoring: Any,
        n_predict: int,
        quick: bool,
    ) -> Self:
        """As many folds as hold out enough rows. A small table would miss a fifth of its own."""
        enough = _QUICK_ROWS if quick else _TESTED_ROWS
        is_small = len(data) <= _SMALL_TABLE and not quick
        folds = data.outer_folds(rng, _FOLDS * (1 + is_small))
        if not folds:
            raise ValueError(
                "No rows can be held out: all share their values or a group, or the target "
                "varies only at the end of the order."
            )
        splits, tested = [], []
        count, most = int(np.ceil(len(folds) * enough / len(data))), _TESTED_ROWS
        if data.order is not None:  # one stretch of time says little of the others
            count, most = len(folds), _TESTED_ROWS // len(folds)
        for train, test in folds[:count]:
            test = np.sort(rng.permutation(test)[:most])
            splits.append(Split.of(table, encoder, data, train, test))
            tested.append(test)
        numbers = np.repeat(np.arange(len(tested)), [*map(len, tested)])
        data = data.take(np.concatenate(tested))
        may_differ = is_named_ranking(scoring) and (
            data.order is not None or data.groups is not None
        )
        within = numbers if may_differ and can_rank_within(data.y, numbers) else None
        return cls(splits, data, scoring, n_predict, quick, within)

    def choose(self, models: Sequence[Any], data: TrainingData) -> int:
        """By folds within these rows. A later model needs a clear gain on those before it."""
        data = data.take(data.subsample(_CHOOSING_ROWS, rng := generator(0)))
        if len(models) == 1 or not (folds := data.folds(rng, 3)):
            return 0
        tested = data.take(np.concatenate([test for _, test in folds]))

        def validate(model: Any) -> list[Trial]:
            splits = (Split(data.take(train), data.X[test]) for train, test in folds)
            outputs = np.concatenate([self._outputs(model, split) for split in splits])
            return [Trial({}, tested, outputs, row_scores(outputs, tested))]

        families = [Family([model], _CLEAR_GAIN) for model in models]
        return select(families, validate, self.scoring).best_index

    def interval(self, model_for: Callable[[int], Any]) -> Interval:
        """The score of each split's model, and where that of `n_predict` new rows will fall."""
        parts = parallel_map(
            lambda k: self._outputs(model_for(k), self.splits[k]), range(len(self.splits))
        )
        outputs, data = np.concatenate(parts), self.tested
        if not np.isfinite(value := self._of_rows(np.arange(len(data)), outputs)):
            raise ValueError(f"scoring={self.scoring!r} is undefined on the held-out rows.")
        variance, freedom = self._jackknife(outputs)
        # The new rows are a sample. So are the held-out ones, whose errors count twice, since each
        # also trained the other folds' models.
        factor, t = 2 + len(data) / (self.n_predict or np.inf), float(stdtrit(freedom, 0.975))
        between = self._variance_between_models(parts, variance)
        if str(self.scoring).startswith(SHARES):
            size = min(len(data), value * (1 - value) / variance) if variance > 1e-20 else len(data)
            size = 1 / (factor / size + between / max(value * (1 - value), 1e-12))
            return self._to_whole_rows(wilson(value, size, t))
        reach = t * (variance * factor + between) ** 0.5
        best = 1 if self.scoring == R2 else 0 if str(self.scoring).startswith("neg_") else value
        return below(best, value, reach)

    def _variance_between_models(self, parts: list[Array], variance: float) -> float:
        """What the folds' scores vary beyond chance, as when tuning flips between two penalties."""
        if (count := len(parts)) < 2:
            return 0.0
        rows = np.split(np.arange(len(self.tested)), np.cumsum([*map(len, parts)])[:-1])
        whole = set(self.tested.y) if self.tested.classifies and self.scoring != ACCURACY else set()
        if not all(whole <= set(self.tested.y[each]) for each in rows):
            return 0.0
        # A fold's R² is of the whole spread, which its own few rows would misjudge.
        scores = [
            row_scores(np.concatenate(parts), self.tested)[each].mean()
            if self.scoring == R2
            else self._score(self.tested.take(each), part)
            for each, part in zip(rows, parts, strict=True)
        ]
        spread, by_chance = np.nan_to_num(np.var(scores, ddof=1)), count * variance
        is_real = spread * (count - 1) > chdtri(count - 1, 0.1) * by_chance
        # From so few folds the spread is itself uncertain, as Student's t would allow for.
        return float(spread - by_chance) * (stdtrit(count - 1, 0.975) / 2) ** 2 if is_real else 0.0

    def _to_whole_rows(self, interval: Interval) -> Interval:
        """Few rows give only a few scores, and the likeliest may be a perfect one."""
        if not self.n_predict:
            return interval
        sizes = np.bincount(self.tested.y) / len(self.tested)
        share = 1 if self.scoring == ACCURACY else sizes[sizes > 0].min()
        steps = np.ceil(self.n_predict * share)
        low, high = np.floor(interval.low * steps), np.ceil(interval.high * steps)
        if self.scoring == ACCURACY:
            return Interval(interval.value, float(low / steps), float(high / steps))
        return interval._replace(high=1.0) if high == steps else interval

    def _of_rows(self, rows: Array, outputs: Array) -> float:
        """The score of some of the tested rows, from the outputs of all."""
        data, outputs = self.tested.take(rows), outputs[rows]
        if self.folds is None:
            return self._score(data, outputs)

        def of_fold(own: Array, _: Array) -> Array:
            is_defined = len(set(data.y[own])) == data.n_classes
            return np.array([self._score(data.take(own), outputs[own]) if is_defined else np.nan])

        return float(
            mean_within(data.y, self.folds[rows], np.ones((1, len(rows)), bool), of_fold)[0]
        )

    def _score(self, data: TrainingData, outputs: Array) -> float:
        if self.scoring in (ACCURACY, R2):  # scikit-learn's checks would take longer than a fit
            return float(row_scores(outputs, data).mean())
        with ignoring_warnings():  # of classes that these rows lack
            return score(Trial({}, data, outputs, outputs), self.scoring)

    def _jackknife(self, outputs: Array) -> tuple[float, int]:
        """The variance of the score, and its degrees of freedom. New rows are not stratified."""
        data = self.tested
        groups = data.groups if data.order is None else data.clusters()
        blocks = GroupedFolds(_BLOCKS).split(data.X, np.zeros(len(data)), groups)
        parts = [rows for rows, _ in blocks]
        if not str(self.scoring).endswith("accuracy") and data.classifies:
            parts = [rows for rows in parts if set(data.y[rows]) == set(data.y)]
        scores = np.array([self._of_rows(rows, outputs) for rows in parts])
        if len(scores := scores[np.isfinite(scores)]) < 2:
            return 0.0, 1
        return float(scores.var() * (len(scores) - 1)), len(scores) - 1

    def _outputs(self, model: Any, split: Split) -> Array:
        """Predictions, or decisions among all the table's classes."""
        train, X, _ = split
        if not np.ptp(train.y):
            constant = np.repeat(train.targets[:1], len(X), axis=0)
            return constant[:, 0] if constant.shape[1] == 1 else constant
        with collecting():
            model = model.but(**{"probability": False} if train.classifies else {})
            if self.quick and learns_weights(model.kernel):
                model = _with_weights(model, train)
            train.fit(model)
            if not train.classifies:
                return model.predict(X)
            decisions = model.decision_function(X)
        seen = np.searchsorted(np.asarray(train.classes), model.classes_)
        return among_classes(decisions, seen, train.n_classes)


def _with_weights(model: Any, train: TrainingData) -> Any:
    """qkern's own ridge model, with the weights and the penalty under which y is likeliest."""
    data = copy(model)._prepared(train)
    kernel = model.kernel.but(scaling=model.kernel.scaling.learned(data))
    data = data.take(data.subsample(_QUICK_ROWS, generator(0)))
    features = data.with_rows(kernel.features_job(data.X).run())
    params, noise, _ = learn_weights(features, gradients=_QUICK_GRADIENTS)
    robust = {} if train.classifies else {"robust_target": True}
    return model.but(kernel=kernel.but(**params), alpha=noise.ridge, **robust)
