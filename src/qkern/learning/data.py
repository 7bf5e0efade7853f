"""The one record of what a model learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import has_fit_parameter

from qkern._utils.params import checked_weights
from qkern._utils.rows import Array, row_order
from qkern.learning import ordering
from qkern.learning.splitting import Fold, GroupedFolds, linked_rows, quantile_strata, subsample
from qkern.learning.target_scaling import OutputScaling, TargetScaling

CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"
_MOST_NUMERIC_CLASSES = 20
_SERIAL_OUTPUTS = 5
"""Of several outputs, so many are searched for a series."""


def infer_task(y: Array) -> str:
    """For callers that were told no task: text, two values or a few whole numbers are classes."""
    if y.dtype.kind not in "fiu":
        return CLASSIFICATION
    values = np.unique(y[np.isfinite(y)])
    recur = len(values) <= _MOST_NUMERIC_CLASSES and 2 * len(values) <= np.isfinite(y).sum()
    return CLASSIFICATION if len(values) <= 2 or (recur and not (values % 1).any()) else REGRESSION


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
    """None in a regression."""
    target_scaling: TargetScaling | OutputScaling | None = None
    """What has been applied to a regression's targets, if anything."""
    reach: float = 0.0
    """How far apart in `order` rows still depend on each other."""

    @classmethod
    def of(
        cls,
        X: Array,
        y: Any,
        task: str | None,
        sample_weight: Any = None,
        groups: Any = None,
        class_weight: Any = None,
        classes: Any = None,
        order: Any = False,
        several_outputs: bool = False,
    ) -> Self:
        """From checked rows. One of weight 0 is as if absent. With no task, it is inferred.

        `classes` are sorted, for a batch that may lack some. `order` is a time for each row, True
        for the rows' own order, False for none, or None to use theirs if they are a series.
        """
        check_task(task)
        has_outputs = several_outputs and np.shape(y)[1:] > (1,)
        y = np.asarray(y, float) if has_outputs else _for_each_row("targets", y, X)
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError("The target contains NaN or infinity. Drop those rows.")
        classifies = (task or infer_task(y)) == CLASSIFICATION
        weights = sample_weight = checked_weights(sample_weight, X)
        if class_weight is not None:
            if not classifies:
                raise ValueError("class_weight needs classes, and the task is regression.")
            labels = np.unique(y) if classes is None else classes
            by_class = compute_class_weight(
                class_weight, classes=labels, y=y, sample_weight=weights
            )
            factors = np.nan_to_num(by_class, posinf=0.0)[labels.searchsorted(y)]
            weights = checked_weights(weights * factors, X)
        positions = np.flatnonzero(weights)
        kept = positions if len(positions) < len(X) else slice(None)
        if groups is not None:
            groups = _group_numbers(_for_each_row("groups", groups, X)[kept])
        classes = np.unique(y[kept]) if classifies and classes is None else classes
        y = classes.searchsorted(y[kept]) if classifies else y[kept].astype(float)
        strata = y if classifies else quantile_strata(y)
        X, reach = X[kept], 0.0
        outputs = y.reshape(len(y), -1).T[:_SERIAL_OUTPUTS]
        if order is None:
            found = (ordering.detected_order(X, each, classifies, groups) for each in outputs)
            order = next((places for places in found if places is not None), None)
        elif isinstance(order, bool | np.bool_):
            order = np.arange(len(X), dtype=float) if order else None
        else:
            order = ordering.places_of(_for_each_row("order", np.asarray(order), weights)[kept])
        if order is not None:
            reach = max(ordering.reach_of(X, each, classifies, order) for each in outputs)
        fields = sample_weight[kept], weights[kept], groups, strata, positions, order
        return cls(X, y, *fields, classes, reach=reach)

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
        return 2.0 * (self.y[:, None] == np.arange(int(self.n_classes == 2), self.n_classes)) - 1

    @cached_property
    def spread(self) -> float:
        """The weighted standard deviation of a regression's targets; 1 if they are all equal."""
        if self.y.ndim > 1:
            return 1.0  # a model learns several outputs after their `OutputScaling`
        size = np.abs(self.y).max() or 1.0  # squares of the raw values could overflow
        variance = np.cov(self.y / size, aweights=self.weights, ddof=0) if np.ptp(self.y) else 0
        return float(size * np.sqrt(variance)) or 1.0

    def take(self, rows: Array) -> Self:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        del fields["classes"], fields["target_scaling"], fields["reach"]
        return replace(self, **{k: part[rows] for k, part in fields.items() if part is not None})

    def with_rows(self, X: Array) -> Self:
        """With other columns for the same rows."""
        return replace(self, X=X)

    def sorted(self) -> Self:
        """By content, so that no sample, fold or sum depends on the order that the rows came in."""
        ties = [part for part in (self.groups, self.order) if part is not None]
        data = self.take(row_order(self.X, self.y, self.weights, *ties))
        return data if data.classifies else replace(data, strata=quantile_strata(data.y))

    def subsample(self, most: int, rng: np.random.Generator) -> Array:
        """The numbers of at most so many rows, in order."""
        return subsample(self.strata, most, rng)

    def folds(self, rng: np.random.Generator, count: int | None = None) -> list[Fold]:
        """By default more for fewer rows, where each held-out row is a loss and fits are cheap."""
        count = count or (10 if len(self) <= 60 else 5 if len(self) <= 600 else 3)
        return self.block_folds(count) or list(
            GroupedFolds(count, rng).split(self.X, self.strata, self.groups)
        )

    def block_folds(self, count: int) -> list[Fold]:
        """Stretches of the order, with a gap. None without one, or if the groups span it."""
        if self.order is None:
            return []
        return ordering.block_folds(self.order, self.reach, linked_rows(self.X, self.groups), count)

    def outer_folds(self, rng: np.random.Generator, count: int) -> list[Fold]:
        """For a score that is reported. Rows in order are only tested after those trained on.

        There may be fewer, or none, as each needs earlier rows whose targets differ.
        """
        if self.order is None:
            return self.folds(rng, count)
        sets = linked_rows(self.X, self.groups)
        return list(ordering.forward_folds(self.order, self.reach, sets, self.y, count, rng))

    def clusters(self) -> Array:
        """Numbers from 0. Rows that share one count as a single observation in a standard error."""
        sets = linked_rows(self.X, self.groups, most=1)
        if self.order is None:
            return sets
        return ordering.independent_blocks(self.order, self.reach, sets)

    def fit(self, model: Any) -> Any:
        """Fit any estimator on these rows, with their groups and order if it takes them."""
        return model.fit(self.X, self.labels, **self.fit_params(model))

    def fit_params(self, model: Any) -> dict[str, Any]:
        """An estimator that takes groups but no order gets stretches of the order as groups."""
        params: dict[str, Any] = {}
        groups = self.groups
        if has_fit_parameter(model, "order"):
            params["order"] = False if self.order is None else self.order
        elif self.order is not None:
            groups = self.clusters()
        if groups is not None and np.ptp(groups) and has_fit_parameter(model, "groups"):
            params["groups"] = groups
        return params

    def require_two_classes(self) -> None:
        if self.classes is not None and len(self.classes) == 1:
            raise ValueError(
                f"The target holds only one class, {self.classes.tolist()[0]!r}. "
                "Classifying needs rows of two or more."
            )


def _for_each_row(name: str, values: Any, X: Array) -> Array:
    if np.shape(values) not in ((len(X),), (len(X), 1)):
        raise ValueError(
            f"There are {len(X)} rows and {name} of shape {np.shape(values)}; they must be as many."
        )
    return column_or_1d(values)


def _group_numbers(groups: Array) -> Array:
    sortable = groups.astype(str) if groups.dtype == object else groups
    names, numbers = np.unique(sortable, return_inverse=True)
    if missing := {"nan", "None", "NaT", "<NA>"}.intersection(map(str, names)):
        raise ValueError(f"groups has the missing value {missing.pop()}. Give each row a group.")
    if len(names) < 2:
        raise ValueError("All rows are in one group, so none can be held out. Give two or more.")
    return numbers
