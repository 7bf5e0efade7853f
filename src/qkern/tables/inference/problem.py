"""A table with its target: what is to be predicted, from which rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qkern._utils.remarks import collecting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.learning.data import TrainingData
from qkern.models.targets import without_outliers
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.holding_out import (
    asked_order,
    choose_order,
    columns_named,
    describe_folds,
    found_group,
    names_column,
    time_column,
)
from qkern.tables.inference.ids import group_codes
from qkern.tables.inference.leaks import restating_columns
from qkern.tables.inference.roles import ASKED, repeating_id
from qkern.tables.inference.target import read_target
from qkern.tables.table import Column, Table

_STRAY_ROWS = 2
Key = str | int
"""A column's name, or its position from 1."""


@dataclass(frozen=True)
class Problem:
    """What `fit` and `compare` both start from."""

    table: Table
    """The rows that have a target, with all their columns."""
    encoder: TableEncoder
    """Fitted on them, with the roles that the whole table gave."""
    X: Array
    y: Array
    task: str
    groups: Array | None
    notes: list[str]
    warnings: list[str]
    """Those of the notes that tell of something left out, filled in or retyped."""
    rows: Array
    """The positions of these rows among all that were given."""
    order: Array | None = None
    """Each row's place in time, if the folds are to follow it."""
    on_folds: Sequence[str] = ()
    """Sentences on how rows are held out, and why."""
    leaks: Sequence[str] = ()
    """A sentence for each column that restates the target."""
    group_name: str | None = None
    time_name: str | None = None
    """Of the table's columns, or levels of its index, that give the groups and the order."""

    @cached_property
    def data(self) -> TrainingData:
        """Sorted, so that the file's order of rows changes no sample or fold."""
        return self.unsorted.sorted()

    @cached_property
    def unsorted(self) -> TrainingData:
        order = False if self.order is None else self.order
        return TrainingData.of(self.X, self.y, self.task, groups=self.groups, order=order)

    def sample(
        self, most: int, rng: np.random.Generator, robust: bool = True
    ) -> tuple[Table, TrainingData, list[str]]:
        """Rows to cross-validate on, and notes. One wild target would decide every model's R²."""
        data = self.data.take(self.data.subsample(most, rng))
        with collecting() as notes:
            kept = without_outliers(data) if robust else data
        if len(kept) < len(data):
            is_wild = np.isin(np.arange(len(self.y)), np.setdiff1d(data.positions, kept.positions))
            notes += wild_targets(self.table.column(str(self.encoder.target)), is_wild)
        return self.table.take(kept.positions), kept, notes

    @cached_property
    def is_skewed(self) -> bool:
        """Whether a class has twice the rows of another. Models then weigh the classes equally."""
        counts = np.bincount(self.data.y) if self.data.classifies else np.ones(1)
        if (counts > _STRAY_ROWS).sum() > 1:  # a mistyped label is no class to weigh
            counts = counts[counts > _STRAY_ROWS]
        return bool(counts.max() >= 2 * counts.min())


def wild_targets(column: Column, is_wild: Array) -> list[str]:
    if not is_wild.any():
        return []
    return [f"Not scored, being far from what the other rows predict: {column.describe(is_wild)}."]


def define_problem(
    table: Table,
    target: Key = -1,
    *,
    task: str | None = None,
    group: Key | bool | None = None,
    order: Any = None,
    by_name: bool = True,
    **roles: Sequence[Key],
) -> Problem:
    """Pick the target and the task, and the role of each other column.

    `group` and `order` are columns or levels of the index. None finds them, and False has none.
    The order may also be True, for that of the rows, or a time for each row.
    """
    column = table.column(target)
    if len(table.columns) < 2:
        raise ValueError(
            f"The table has only one column, {quoted(column.name)}. It needs features and a "
            "target, split by commas, semicolons, tabs, bars or spaces."
        )
    task, y, present, field, (about_target, *warnings) = read_target(column, task)
    grouping = None if group is None or group is False else table.column_or_level(group)
    order_key, order = order if names_column(order) else None, asked_order(order, table)
    for role, other in (("group", grouping), ("order", order)):
        if other is column:
            raise ValueError(f"{quoted(column.name)} cannot be both the target and the {role}.")
    encoder = fitted_encoder(table, target, group, order_key, by_name, **roles)
    encoder.target_, groups = field, None
    if group is None and (grouping := repeating_id(table, encoder.left_out_)):
        warnings.append(found_group(grouping))
    if grouping:
        groups = group_codes(grouping)[present]
        if n_alone := np.count_nonzero(groups >= len(present)):
            warnings.append(f"Each row with no group ({n_alone:,} in all) is a group of its own.")
    if not present.all():
        table = table.take(present)
        encoder = encoder.refit(table)
        order = order.take(present, table.source) if isinstance(order, Column) else order
    X, on_cells = encoder.encode(table, fitted_on=True)
    features, *left_out = encoder.summary()
    notes = [*table.notes, about_target, *warnings, features, *left_out, *on_cells]
    data = TrainingData.of(
        X, y, task, groups=groups if groups is not None and np.ptp(groups) else None
    )
    unused = encoder.left_out_ | {column.name: ASKED}
    chosen = choose_order(order, table, unused, data)
    names = grouping.name if grouping else None, time_column(chosen, order, table, unused)
    on_folds = describe_folds(chosen, data, grouping)
    leaks = restating_columns(table, encoder.schema_, data)
    warnings, rows = warnings + left_out + on_cells, np.flatnonzero(present)
    folds = chosen.places, on_folds, leaks
    return Problem(table, encoder, X, y, task, groups, notes, warnings, rows, *folds, *names)


def fitted_encoder(
    table: Table,
    target: Key | None,
    group: Key | bool | None,
    order: Key | bool | None,
    by_name: bool,
    **roles: Sequence[Key],
) -> TableEncoder:
    """`roles` are the encoder's parameters. The target, group and order are no features."""
    roles["drop"] = [*roles.get("drop", ()), *columns_named(table, group, order)]
    names = {role: [table.column(key).name for key in keys] for role, keys in roles.items()}
    encoder = TableEncoder(None if target is None else table.column(target).name).but(
        by_name=by_name, **names
    )
    with collecting():
        return encoder.fit(table)
