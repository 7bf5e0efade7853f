"""The one record of what a model learns from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from qkern._utils.params import checked_weights
from qkern._utils.rows import Array, row_order
from qkern.learning import ordering
from qkern.learning.routing import fit_keyword
from qkern.learning.splitting import Fold, GroupedFolds, linked_rows, quantile_strata, subsample
from qkern.learning.target_scaling import OutputScaling, TargetScaling

CLASSIFICATION = "classification"
REGRESSION = "regression"
TASKS = CLASSIFICATION, REGRESSION
MOST_NUMERIC_CLASSES = 20
"""The most distinct whole numbers that may be classes, as the manual states. Not tuned: it takes in
ratings and digits, and leaves out ages and counts."""
SERIAL_OUTPUTS = 5
"""The most outputs that are searched for a series. Not tuned: it bounds the time."""
_UNEVEN_RATIO = 2
"""The ratio of two classes' rows at which the classes count as uneven. The manual states it."""
_MOST_STRAY_ROWS = 2
"""A class with no more rows may be a mistyped label, and does not make the classes uneven."""
_TUNING_FOLDS = ((60, 10), (600, 5), (np.inf, 3))
"""Pairs of (most rows, number of folds) for tuning. Not tuned: on few rows each held-out row is a
loss and fits are cheap, and on many the reverse holds."""


def infer_task(y: Array) -> str:
    """The task, where none was given: text, two values or a few whole numbers are classes."""
    if y.dtype.kind not in "fiu":
        return CLASSIFICATION
    known = y[np.isfinite(y)]
    values = np.unique(known)
    if len(values) <= 2:
        return CLASSIFICATION
    are_few_and_recur = len(values) <= MOST_NUMERIC_CLASSES and 2 * len(values) <= len(known)
    are_whole = not (values % 1).any()
    return CLASSIFICATION if are_few_and_recur and are_whole else REGRESSION


def check_task(task: str | None) -> None:
    if task not in (None, *TASKS):
        raise ValueError(f'task must be "{CLASSIFICATION}" or "{REGRESSION}"; got {task!r}.')


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The rows that have weight. Each field but the last three has an entry for each."""

    X: Array
    y: Array
    """Positions in `classes`, or a regression's targets, in a column for each if several."""
    sample_weight: Array
    weights: Array
    """The sample weights times their classes' weights."""
    groups: Array | None
    """Numbers from 0. Rows that share one never straddle a split."""
    strata: Array
    """What samples and folds keep in proportion: the classes, or the tenths of the targets."""
    positions: Array
    """Where each row stood in what the model was given."""
    order: Array | None
    """Each row's place in time, if rows depend on their neighbours. Rows may share one."""
    classes: Array | None
    """The class labels, or None in a regression."""
    target_scaling: TargetScaling | OutputScaling | None = None
    """What has been applied to a regression's targets, if anything."""
    gap: float = 0.0
    """How far apart in `order` rows still depend on each other."""

    @classmethod
    def of(
        cls,
        X: Array,
        y: ArrayLike,
        task: str | None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        classes: Array | None = None,
        order: ArrayLike | bool | None = False,
        several_outputs: bool = False,
    ) -> Self:
        """The record for checked rows X. A row of weight 0 is left out, as if it were absent.

        With no `task`, it is inferred. `classes` are sorted, for a batch that may lack some.
        `order` is a time for each row, True for the rows' own order, False for none, or None to
        use their own order if they are a series.
        """
        check_task(task)
        if several_outputs and np.shape(y)[1:] > (1,):
            y = np.asarray(y, float)
        else:
            y = _for_each_row("targets", y, len(X))
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError("The target contains NaN or infinity. Drop those rows.")
        classifies = (task or infer_task(y)) == CLASSIFICATION

        sample_weight = weights = checked_weights(sample_weight, X)
        if class_weight is not None:
            if not classifies:
                raise ValueError("class_weight needs classes, and the task is regression.")
            factors = _class_weight_of_rows(class_weight, y, classes, sample_weight)
            weights = checked_weights(sample_weight * factors, X)
        positions = np.flatnonzero(weights)
        kept = positions if len(positions) < len(X) else slice(None)  # a slice copies nothing

        if groups is not None:
            groups = _group_numbers(_for_each_row("groups", groups, len(X))[kept])
        if order is not None and not isinstance(order, bool | np.bool_):
            order = _for_each_row("order", np.asarray(order), len(X))[kept]
        X, y = X[kept], y[kept]
        if classifies:
            if classes is None:
                classes = np.unique(y)
            y = classes.searchsorted(y)
        else:
            y = y.astype(float)
        time_ranks, gap = _time_ranks_and_gap(order, X, y, classifies, groups)
        return cls(
            X=X,
            y=y,
            sample_weight=sample_weight[kept],
            weights=weights[kept],
            groups=groups,
            strata=y if classifies else quantile_strata(y),
            positions=positions,
            order=time_ranks,
            classes=classes,
            gap=gap,
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def task(self) -> str:
        return REGRESSION if self.classes is None else CLASSIFICATION

    @property
    def classifies(self) -> bool:
        return self.classes is not None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def has_uneven_classes(self) -> bool:
        """Whether one class has twice the rows of another. Studies then weigh the classes alike."""
        if not self.classifies:
            return False
        counts = np.bincount(self.y)
        real_counts = counts[counts > _MOST_STRAY_ROWS]
        if len(real_counts) > 1:
            counts = real_counts
        return bool(counts.max() >= _UNEVEN_RATIO * counts.min())

    @property
    def labels(self) -> Array:
        """y as it was given."""
        return self.unscaled(self.y) if self.classes is None else self.classes[self.y]

    def unscaled(self, outputs: Array) -> Array:
        """A regression's outputs, in the units of the target as it was given."""
        return self.target_scaling.inverse(outputs) if self.target_scaling else outputs

    @cached_property
    def targets(self) -> Array:
        """A column for each output; ±1 for the later of two classes, or for each of more."""
        if not self.classifies:
            return self.y.reshape(len(self), -1)
        output_classes = [1] if self.n_classes == 2 else np.arange(self.n_classes)
        return np.where(self.y[:, None] == output_classes, 1.0, -1.0)

    @cached_property
    def spread(self) -> float:
        """The weighted standard deviation of a regression's targets; 1 if they are all equal."""
        if self.y.ndim > 1:
            return 1.0  # a model learns several outputs after their `OutputScaling`
        if not np.ptp(self.y):
            return 1.0
        size = np.abs(self.y).max()  # squares of the raw values could overflow
        deviation = float(size * np.sqrt(np.cov(self.y / size, aweights=self.weights, ddof=0)))
        return deviation if deviation > 0 else 1.0

    def take(self, rows: Array) -> Self:
        """The record of some of the rows."""
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            sample_weight=self.sample_weight[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            strata=self.strata[rows],
            positions=self.positions[rows],
            order=None if self.order is None else self.order[rows],
        )

    def with_rows(self, X: Array) -> Self:
        """The same rows, with other columns."""
        return replace(self, X=X)

    def sorted(self) -> Self:
        """The rows sorted by content, so that no sample, fold or sum depends on how they came."""
        ties = [part for part in (self.groups, self.order) if part is not None]
        data = self.take(row_order(self.X, self.y, self.weights, *ties))
        return data if data.classifies else replace(data, strata=quantile_strata(data.y))

    def subsample(self, most: int, rng: np.random.Generator) -> Array:
        """The sorted numbers of at most `most` rows, with the strata in proportion."""
        return subsample(self.strata, most, rng)

    def folds(self, rng: np.random.Generator, count: int | None = None) -> list[Fold]:
        """Folds for tuning, which hold out each row once. By default fewer rows get more."""
        if count is None:
            count = next(n_folds for most_rows, n_folds in _TUNING_FOLDS if len(self) <= most_rows)
        if folds := self.block_folds(count):
            return folds
        return list(GroupedFolds(count, rng).split(self.X, self.strata, self.groups))

    def block_folds(self, count: int) -> list[Fold]:
        """Folds that hold out stretches of the order, with a gap on either side.

        There are none without an order, or if the groups span it.
        """
        if self.order is None:
            return []
        return ordering.block_folds(self.order, self.gap, linked_rows(self.X, self.groups), count)

    def outer_folds(self, rng: np.random.Generator, count: int) -> list[Fold]:
        """Folds for a reported score. Of ordered rows, each fold tests later ones than it trains
        on.

        There may be fewer, or none, as each needs earlier rows whose targets differ.
        """
        if self.order is None:
            return self.folds(rng, count)
        sets = linked_rows(self.X, self.groups)
        return list(ordering.forward_folds(self.order, self.gap, sets, self.y, count, rng))

    def clusters(self) -> Array:
        """Each row's cluster, from 0. A cluster counts as one observation in a standard error."""
        sets = linked_rows(self.X, self.groups, most=1)
        if self.order is None:
            return sets
        return ordering.independent_blocks(self.order, self.gap, sets)

    def fit(self, model: BaseEstimator) -> BaseEstimator:
        """Fit any estimator on these rows, with their groups and order if it takes them."""
        return model.fit(self.X, self.labels, **self.fit_params(model))

    def fit_params(self, model: BaseEstimator) -> dict[str, Any]:
        """The groups and the order, as far as an estimator's `fit` takes them.

        One that takes groups but no order gets stretches of the order as its groups.
        """
        params: dict[str, Any] = {}
        groups = self.groups
        if keyword := fit_keyword(model, "order"):
            params[keyword] = False if self.order is None else self.order
        elif self.order is not None:
            groups = self.clusters()
        if groups is not None and np.ptp(groups) and (keyword := fit_keyword(model, "groups")):
            params[keyword] = groups
        return params

    def require_two_classes(self) -> None:
        if self.classes is not None and len(self.classes) == 1:
            raise ValueError(
                f"The target holds only one class, {self.classes.tolist()[0]!r}. "
                "Classifying needs rows of two or more."
            )


def _class_weight_of_rows(
    class_weight: str | Mapping[Any, float], y: Array, classes: Array | None, sample_weight: Array
) -> Array:
    """The weight of each row's class. A class whose rows all have weight 0 gets 0."""
    labels = np.unique(y) if classes is None else classes
    by_class = compute_class_weight(class_weight, classes=labels, y=y, sample_weight=sample_weight)
    return np.nan_to_num(by_class, posinf=0.0)[labels.searchsorted(y)]


def _time_ranks_and_gap(
    order: ArrayLike | None, X: Array, y: Array, classifies: bool, groups: Array | None
) -> tuple[Array | None, float]:
    """The fields `order` and `gap`, from the `order` that `TrainingData.of` was given."""
    outputs = y.reshape(len(y), -1).T[:SERIAL_OUTPUTS]
    if order is None:
        found = (ordering.detected_order(X, output, classifies, groups) for output in outputs)
        time_ranks = next((ranks for ranks in found if ranks is not None), None)
    elif isinstance(order, np.ndarray):
        time_ranks = ordering.time_ranks_of(order)
    else:
        time_ranks = np.arange(len(X), dtype=float) if order else None
    if time_ranks is None:
        return None, 0.0
    return time_ranks, max(ordering.gap_of(X, each, classifies, time_ranks) for each in outputs)


def _for_each_row(name: str, values: ArrayLike, n_rows: int) -> Array:
    """The values as a vector. They are refused unless there is one for each row."""
    if np.shape(values) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"There are {n_rows} rows and {name} of shape {np.shape(values)}; they must be as many."
        )
    return column_or_1d(values)


def _group_numbers(groups: Array) -> Array:
    """Groups of any type as numbers from 0. There must be two or more, and none missing."""
    sortable = groups.astype(str) if groups.dtype == object else groups
    names, numbers = np.unique(sortable, return_inverse=True)
    if missing := {"nan", "None", "NaT", "<NA>"}.intersection(map(str, names)):
        raise ValueError(f"groups has the missing value {missing.pop()}. Give each row a group.")
    if len(names) < 2:
        raise ValueError("All rows are in one group, so none can be held out. Give two or more.")
    return numbers
