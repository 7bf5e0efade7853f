"""A table with its target: what is to be predicted, from which rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from qkern._utils.remarks import Remark, collecting
from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.learning.splitting import linked_rows
from qkern.models.targets import without_outliers
from qkern.tables import notes
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.time_order import TimeOrder
from qkern.tables.table import Column, Table

RowRole = str | int | bool | Array | None
"""How a group or an order is given: a column, a flag, a value for each row, or None to find it."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What every fit, study and score starts from. `TableModel.problem` makes it."""

    table: Table
    """All the rows that were given, also those with no target."""
    rows: Array
    """The positions in `table` of the rows that count. The arrays below have an entry for each."""
    X: Array
    y: Array
    task: str
    encoder: TableEncoder
    """Fitted on those rows, with the roles that the whole table gave."""
    target: Column
    """Of the whole table. If there are several outputs, the first."""
    sample_weight: Array | None = None
    groups: Array | None = None
    time_order: TimeOrder

    raw_X: Any = None
    """The table as it came from Python, for a model that prepares its own columns."""
    classes: Array | None = None
    """All the classes, for rows that may lack some. By default those of y."""
    user_labels: Array | None = None
    """The classes as the user gave them, if they are such as 0.5, which y must hold as text."""
    group: Column | None = None
    """Of the whole table, whether it is one of its columns or was given beside it."""
    group_name: str | None = None
    """The table's column or index level that holds the groups, if one does."""
    time_name: str | None = None
    """The table's column or index level that tells the order, if one does."""
    groups_setting: RowRole = None
    """The `groups` with which a `TableModel` would find the same ones in the same table."""
    order_setting: RowRole = None
    """Likewise, its `order`."""

    remarks: Sequence[Remark] = ()
    """How the table was read and prepared."""
    warnings: Sequence[Remark] = ()
    """Those of the remarks that tell of something left out, filled in or retyped."""
    leaks: Sequence[Remark] = ()
    """What may flatter a score, such as a column that restates the target."""

    @cached_property
    def data(self) -> TrainingData:
        """The rows sorted by content, so that their order in a file changes no sample or fold."""
        return self.unsorted.sorted()

    @cached_property
    def unsorted(self) -> TrainingData:
        """The rows in the table's order. Their `positions` are those in `table`."""
        ranks = self.time_order.ranks
        data = TrainingData.of(
            self.X,
            self.y if self.y.ndim == 1 else self.y[:, 0],
            self.task,
            groups=self.groups,
            classes=self.classes,
            order=False if ranks is None else ranks,
        )
        return replace(data, positions=self.rows)

    @property
    def labels(self) -> Array | None:
        """The classes as a model gives them, in the order of `data.classes`."""
        return self.data.classes if self.user_labels is None else self.user_labels

    @property
    def test_groups(self) -> str | bool | None:
        """The `groups` for a test set: a column, False for none, or None to find an id there."""
        return False if self.groups_setting is False else self.group_name

    @property
    def test_order(self) -> str | bool:
        """The `order` for a test set: a column, or whether its rows stand in order."""
        if self.time_order.ranks is None:
            return False
        return True if self.time_name is None else self.time_name

    @property
    def fold_remarks(self) -> list[Remark]:
        """How folds of these rows are drawn, and why."""
        order = self.time_order
        remarks: list[Remark] = []
        if order.ranks is None:
            remarks.append(notes.RandomFolds(order.is_asked))
        else:
            remarks.append(
                notes.OrderedFolds(
                    column=order.column,
                    is_newest_first=order.is_newest_first,
                    is_within_classes=order.is_within_classes,
                    is_asked=order.is_asked,
                    gap=round(self.unsorted.gap),
                )
            )
        if self.group is not None:
            remarks.append(notes.GroupsKeptTogether(self.group.name))
        return remarks

    def sample(
        self, most_rows: int, rng: np.random.Generator, *, keep_outliers: bool = False
    ) -> tuple[TrainingData, list[Remark]]:
        """The rows to cross-validate on, with remarks on any whose target is wild.

        Those are left out unless `keep_outliers`, as one would decide every model's R².
        """
        data = self.data.take(self.data.subsample(most_rows, rng))
        if data.groups is not None:
            # However long a chain of groups and copies is, no fold may part it.
            data = replace(data, groups=linked_rows(data.X, data.groups, most=1))
        if keep_outliers:
            return data, []
        with collecting() as remarks:
            kept = without_outliers(data)
        if len(kept) < len(data):
            is_wild = np.zeros(len(self.table), bool)
            is_wild[np.setdiff1d(data.positions, kept.positions)] = True
            remarks.append(notes.WildTargetsNotScored(self.target.chosen_cells(is_wild)))
        return kept, remarks

    def keeping(self, is_kept: Array) -> Self:
        """The same problem, where only the `rows` that a mask marks still count."""
        ranks = self.time_order.ranks
        return replace(
            self,
            rows=self.rows[is_kept],
            X=self.X[is_kept],
            y=self.y[is_kept],
            sample_weight=None if self.sample_weight is None else self.sample_weight[is_kept],
            groups=None if self.groups is None else self.groups[is_kept],
            time_order=replace(self.time_order, ranks=None if ranks is None else ranks[is_kept]),
        )

    def restricted_to(self, data: TrainingData, encoder: TableEncoder) -> Self:
        """The same problem on some of its rows, whose `data.X` is what `encoder` made of them."""
        user_labels = self.user_labels
        if user_labels is not None:
            user_labels = user_labels[np.unique(data.y)]
        sample_weight = self.sample_weight
        if sample_weight is not None:
            sample_weight = sample_weight[self.rows.searchsorted(data.positions)]
        return replace(
            self,
            rows=data.positions,
            X=data.X,
            y=data.labels,
            encoder=encoder,
            sample_weight=sample_weight,
            groups=data.groups,
            time_order=replace(self.time_order, ranks=data.order),
            user_labels=user_labels,
        )
