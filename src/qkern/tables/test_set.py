"""A test set as a `Problem`: new rows with true values, read as the training table was."""

import numpy as np
import pandas as pd

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array, is_float_matrix
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.ids import group_codes, is_repeating_id
from qkern.tables.inference.target import absent_rows
from qkern.tables.inference.test_labels import true_classes, true_numbers
from qkern.tables.inference.time_order import TimeOrder, asked_order
from qkern.tables.inference.times import time_readings
from qkern.tables.matching import ColumnSet
from qkern.tables.notes import GroupColumnAbsent
from qkern.tables.problem import Problem
from qkern.tables.table import Column, Table


def define_test_set(
    table: Table,
    target: Column,
    *,
    encoder: TableEncoder,
    classes: Array | None,
    groups: Column | str | bool | None,
    order: Column | str | bool,
) -> Problem:
    """The rows of `table` that have a true value in `target`, for a fitted encoder and `classes`.

    Its y holds numbers, or positions among the classes. A label that is no class has a position
    past them. `groups` and `order` say which rows are related. Each is a column of `table`, the
    name of a training column that `table` may lack, or a flag as for a `TableModel`.
    """
    columns = encoder.column_set()
    remarks: list[Remark] = []
    if classes is None:
        y = true_numbers(target, columns.target_field)
        has_target = ~np.isnan(y)
        positions = None
    else:
        y, has_target, remarks = true_classes(target, classes)
        positions = np.arange(max(len(classes), y[has_target].max() + 1))
    rows = np.flatnonzero(has_target)
    encoded, on_cells = encoder.encode(table if has_target.all() else table.take(rows))

    group = _group_column(table, target, columns, groups)
    if group is None and isinstance(groups, str):
        remarks.append(GroupColumnAbsent(groups))
    group_ids = None if group is None else group_codes(group)[rows]
    if group_ids is not None and not np.ptp(group_ids):
        group_ids = None  # one group has no spread between groups, so its rows must serve
    return Problem(
        table=table,
        rows=rows,
        X=_comparable_rows(encoded),
        y=y[rows],
        task=REGRESSION if classes is None else CLASSIFICATION,
        encoder=encoder,
        target=target,
        groups=group_ids,
        time_order=_time_order(table, rows, columns, order),
        classes=positions,
        group=group,
        remarks=[*table.notes, *on_cells, *absent_rows(target, has_target), *remarks],
    )


def _group_column(
    table: Table, target: Column, columns: ColumnSet, groups: Column | str | bool | None
) -> Column | None:
    """The test set's group: the one that is given, or else an unused id that repeats."""
    if groups is False:
        return None
    group = columns.find(table, groups) if isinstance(groups, str) else groups
    if isinstance(group, Column):
        return group
    used = {target, *columns.match(table)[0].values()}
    unused = [column for column in table.columns + table.levels if column not in used]
    return next((column for column in unused if is_repeating_id(column, table)), None)


def _time_order(
    table: Table, rows: Array, columns: ColumnSet, order: Column | str | bool
) -> TimeOrder:
    """The order of the `rows`. Without the training table's times, they are taken as they stand."""
    if not isinstance(order, str):
        if isinstance(order, Column):
            order = order.take(rows, table.source.take(rows))
        return asked_order(order, len(rows))
    column = columns.find(table, order)
    if column is not None:
        times = time_readings(column)[0][rows]
        if not np.isnan(times).any():
            return TimeOrder(times, column=column.name)
    return asked_order(True, len(rows))


def _comparable_rows(encoded: Array | pd.DataFrame) -> Array:
    """Finite numbers that are equal where the rows are, for a model that takes text or gaps."""
    if is_float_matrix(encoded) and np.isfinite(encoded).all():
        return encoded
    return pd.DataFrame(encoded).rank(method="dense").fillna(0).to_numpy(float)
