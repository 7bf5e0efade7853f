"""A table with its target: what is to be predicted, from which rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern.tables.numbers import MISSING
from qkern.tables.preparing.encoder import TableEncoder
from qkern.tables.preparing.target import CLASSIFICATION, read_target
from qkern.tables.table import Column, Table
from qkern.tables.wording import quoted

Key = str | int
"""A column's name, or its position from 1."""


@dataclass(frozen=True)
class Problem:
    table: Table
    """The rows that have a target, with all their columns."""
    y: Array
    task: str
    encoder: TableEncoder
    """Not fitted."""
    groups: Array | None
    notes: list[str]

    @property
    def classifies(self) -> bool:
        return self.task == CLASSIFICATION


def define_problem(
    table: Table,
    target: Key = -1,
    *,
    task: str | None = None,
    drop: Sequence[Key] = (),
    keep: Sequence[Key] = (),
    group: Key | None = None,
) -> Problem:
    """Pick the target and the task."""
    column = table.column(target)
    if len(table.columns) < 2:
        raise ValueError(
            f"The table has only one column, {quoted(column.name)}. It needs features and a "
            "target, split by commas, semicolons, tabs, bars or spaces."
        )
    task, y, present, notes = read_target(column, table, task)
    encoder = encoder_for(table, target, drop=drop, keep=keep, group=group)
    groups = None
    if group is not None:
        if table.column(group) is column:
            raise ValueError(f"{quoted(column.name)} cannot be both the target and the group.")
        groups = _group_codes(table.column(group))[present]
    labelled = table if present.all() else table.take(present)
    return Problem(labelled, y, task, encoder, groups, table.notes + notes)


def encoder_for(
    table: Table, target: Key | None, *, drop: Sequence[Key], keep: Sequence[Key], group: Key | None
) -> TableEncoder:
    """An unfitted encoder, for which neither the target nor the group is a feature."""
    return TableEncoder(
        None if target is None else table.column(target).name,
        drop=[table.column(key).name for key in (*drop, group) if key is not None],
        keep=[table.column(key).name for key in keep],
    )


def _group_codes(column: Column) -> Array:
    """A row with no group is a group of its own."""
    text = pd.Series(column.text)
    codes = pd.factorize(text)[0]
    return np.where(text.isin(MISSING), len(codes) + np.arange(len(codes)), codes)
