"""From a table, and what the user says of it, to a `Problem`."""

from numbers import Integral
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qkern._utils.params import checked_weights
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.learning.data import SERIAL_OUTPUTS, TrainingData
from qkern.tables import notes
from qkern.tables.encoder import ROLES, TableEncoder, TableLike
from qkern.tables.inference.ids import group_codes
from qkern.tables.inference.leaks import restating_columns
from qkern.tables.inference.roles import ASKED, IDENTIFIER, columns_left_out_as, repeating_id
from qkern.tables.inference.time_order import TimeOrder, asked_order, found_order, time_column_name
from qkern.tables.problem import Problem, RowRole
from qkern.tables.table import Column, Table
from qkern.tables.targets import TargetColumn, columns_beside, read_targets

Key = str | int
"""A column's name, or its position from 1."""
Role = Column | bool | None
"""A `RowRole` whose column has been looked up, or made of its values."""


def is_key(setting: object) -> TypeGuard[Key]:
    """Whether a group or an order names a column, and is no flag or array."""
    return isinstance(setting, str | Integral) and not isinstance(setting, bool)


def define_problem(
    X: TableLike,
    y: ArrayLike | None,
    *,
    encoder: TableEncoder,
    target: Key | None,
    task: str | None,
    groups: RowRole,
    order: RowRole,
    sample_weight: ArrayLike | None,
    must_be_learnable: bool,
) -> Problem:
    """Read the target, give each other column its role, and find the group and the order.

    The parameters are those of `TableModel` and its `fit`, and the last is for `read_target`.
    """
    table = Table.of(X)
    outputs = _target_columns(X, table, y, target, task)
    group, asked_time = role_column(table, groups, "group"), role_column(table, order, "order")
    for role, column in (("group", group), ("order", asked_time)):
        if column is outputs[0].column:
            raise ValueError(f"{quoted(column.name)} cannot be both the target and the {role}.")
    encoder = encoder_for(table, encoder, target, groups, order)

    # A row of weight 0 is as if it were absent, so it decides nothing.
    weights = None
    if sample_weight is not None:
        table.require_aligned("weight", sample_weight)
        weights = checked_weights(sample_weight, table.source.lines)
        if not weights.all():
            kept = np.flatnonzero(weights)
            table, weights = table.take(kept), weights[kept]
            outputs = [output.take(kept, table) for output in outputs]
            group, asked_time = _take(group, kept, table), _take(asked_time, kept, table)

    targets = read_targets(outputs, task, must_be_learnable)
    encoder.fit_table(table, outputs[0].column if len(outputs) == 1 else None)
    encoder.target_ = targets.field
    encoder.target_names_ = tuple(output.name for output in outputs if output.name)

    # The whole table has decided the roles. The rows that have a target decide the rest.
    rows = np.flatnonzero(targets.is_present)
    labelled = table
    if len(rows) < len(table):
        labelled = table.take(rows)
        encoder = encoder.refit(labelled)
        asked_time = _take(asked_time, rows, labelled)
    encoded, on_cells = encoder.encode(labelled, fitted_on=True)
    group, group_ids, on_groups = _find_groups(table, rows, encoder, group)

    # Only several groups say anything of the rows. A single one is refused where folds are drawn.
    varied_ids = group_ids if group_ids is not None and np.ptp(group_ids) else None
    each_output = [
        TrainingData.of(encoded, output, targets.task, groups=varied_ids)
        for output in targets.y.reshape(len(rows), -1).T[:SERIAL_OUTPUTS]
    ]
    unused = encoder.left_out_ | {outputs[0].column.name: ASKED}
    time_order = _find_order(labelled, unused, each_output, asked_time)

    early_warnings = [*targets.warnings, *on_groups]
    late_warnings = [*encoder.left_out_remarks(), *on_cells]
    return Problem(
        table=table,
        rows=rows,
        X=encoded,
        y=targets.y,
        task=targets.task,
        encoder=encoder,
        target=outputs[0].column,
        sample_weight=None if weights is None else weights[rows],
        groups=group_ids,
        time_order=time_order,
        raw_X=None if isinstance(X, Table) else X,
        user_labels=targets.user_labels,
        group=group,
        group_name=_group_name(table, encoder, group) or _series_name(groups),
        time_name=time_column_name(time_order, labelled, unused),
        groups_setting=_as_setting(groups, group_ids, rows, len(table)),
        order_setting=_as_setting(order, time_order.ranks, rows, len(table)),
        remarks=[
            *table.notes,
            *targets.descriptions,
            *early_warnings,
            encoder.features_remark(),
            *late_warnings,
        ],
        warnings=[*early_warnings, *late_warnings],
        leaks=restating_columns(labelled, encoder.schema_, each_output[0]),
    )


def encoder_for(
    table: Table, encoder: TableEncoder, target: Key | None, groups: RowRole, order: RowRole
) -> TableEncoder:
    """An unfitted copy of `encoder` for which the target, the group and the order are no features.

    It has the table's own names for all its columns, in place of positions or other spellings.
    """
    names = {role: [table.column(key).name for key in encoder.keys_for(role)] for role in ROLES}
    for setting in (groups, order):
        if is_key(setting):
            column = table.column_or_level(setting)
            if column in table.columns and column.name not in names["drop"]:
                names["drop"].append(column.name)
    target_name = encoder.target if target is None else table.column(target).name
    return encoder.but(target=target_name, **names)


def role_column(table: Table, setting: RowRole, role: str) -> Role:
    """The column for a "group" or an "order", or else its flag or None."""
    if is_key(setting):
        return table.column_or_level(setting)
    if setting is None:
        return None
    if np.ndim(setting):
        return table.added_column(role, setting)
    if not isinstance(setting, bool | np.bool_) or (setting and role != "order"):
        flags = "True or False" if role == "order" else "or False"
        raise ValueError(f"The {role} is a column, a value for each row, {flags}; got {setting!r}.")
    return bool(setting)


def _target_columns(
    X: TableLike, table: Table, y: ArrayLike | None, target: Key | None, task: str | None
) -> list[TargetColumn]:
    """The outputs of y, or without that the table's column `target`."""
    if y is not None:
        return columns_beside(table, y, task)
    if target is None:
        raise ValueError("Give the target: its values as y, or the name of its column as target.")
    column = table.column(target)
    if len(table.columns) < 2:
        raise ValueError(
            f"The table has only one column, {quoted(column.name)}. It needs features and a "
            "target, split by commas, semicolons, tabs, bars or spaces."
        )
    if isinstance(X, pd.DataFrame):
        return [TargetColumn(column, X.iloc[:, table.columns.index(column)])]
    return [TargetColumn(column)]


def _take(role: Role, rows: Array, table: Table) -> Role:
    """A group or an order for `table`, which holds only these rows."""
    return role.take(rows, table.source) if isinstance(role, Column) else role


def _find_groups(
    table: Table, rows: Array, encoder: TableEncoder, asked: Role
) -> tuple[Column | None, Array | None, list[Remark]]:
    """The group's column, a number for the group of each of the `rows`, and remarks."""
    remarks: list[Remark] = []
    column = asked if isinstance(asked, Column) else None
    if asked is None:
        column = repeating_id(columns_left_out_as(IDENTIFIER, table, encoder.left_out_), table)
        if column is not None:
            remarks.append(notes.GroupFound(column.name))
    if column is None:
        return None, None, remarks
    group_ids = group_codes(column)[rows]
    n_without_group = np.count_nonzero(group_ids >= len(table))  # see `group_codes`
    if n_without_group:
        remarks.append(notes.RowsWithoutGroup(int(n_without_group)))
    return column, group_ids, remarks


def _group_name(table: Table, encoder: TableEncoder, group: Column | None) -> str | None:
    """The unused column or index level that holds the groups, also if they came as values."""
    if group is None:
        return None
    if group in table.columns + table.levels:
        return group.name
    unused = [column for column in table.columns if column.name in encoder.left_out_]
    texts = group.text
    return next((each.name for each in unused + table.levels if (each.text == texts).all()), None)


def _series_name(values: RowRole) -> str | None:
    """The name of a Series, under which a test set may have the same column."""
    return values.name if isinstance(values, pd.Series) and isinstance(values.name, str) else None


def _find_order(
    table: Table, unused: dict[str, str], each_output: list[TrainingData], asked: Role
) -> TimeOrder:
    """The order that was asked for, or else the first one that any output depends on."""
    if asked is not None:
        return asked_order(asked, len(table))
    for data in each_output:
        order = found_order(table, unused, data)
        if order.ranks is not None:
            return order
    return TimeOrder()


def _as_setting(setting: RowRole, numbers: Array | None, rows: Array, n_rows: int) -> RowRole:
    """A group or an order in a form that a model can keep, and a model file can hold.

    Values for each row become the plain `numbers` that were made of those in `rows`.
    """
    if numbers is None or setting is None or not np.ndim(setting):
        return setting
    values = np.zeros(n_rows, numbers.dtype)
    values[rows] = numbers
    return values
