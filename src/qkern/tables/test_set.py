"""A test set as a `Problem`: new rows with true values, read as the training table was."""

import numpy as np
import pandas as pd

from qkern._utils.remarks import setting
from qkern._utils.rows import Array, is_float_matrix
from qkern._utils.wording import listed, quoted
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.ids import group_codes
from qkern.tables.inference.roles import IDENTIFIER, repeating_id, unused_columns_of_kind
from qkern.tables.inference.target import absent_rows
from qkern.tables.inference.test_labels import true_values
from qkern.tables.inference.time_order import TimeOrder, asked_order
from qkern.tables.inference.times import rises_with, time_readings
from qkern.tables.matching import ColumnSet
from qkern.tables.notes import GroupColumnAbsent
from qkern.tables.problem import Problem
from qkern.tables.table import Column, Source, Table, to_text


def define_test_set(
    table: Table,
    target: Column,
    *,
    encoder: TableEncoder,
    classes: Array | None,
    groups: Column | str | bool | None,
    order: Column | str | bool,
    training: Problem | None = None,
) -> Problem:
    """The rows of `table` that have a true value in `target`, for a fitted encoder and `classes`.

    Its y holds numbers, or positions among the classes. A label that is no class has a position
    past them. `groups` and `order` say which rows are related. Each is a column of `table`, the
    name of a training column that `table` may lack, or a flag as for a `TableModel`. The
    `training` problem, where it is at hand, tells the day from the month in dates.
    """
    columns = encoder.column_set()
    y, has_target, remarks = true_values(target, classes, columns.target_field)
    positions = None
    if classes is not None:
        _require_known_class(y[has_target], target, classes)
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
        time_order=_time_order(table, rows, columns, order, training),
        classes=positions,
        group=group,
        remarks=[*table.notes, *on_cells, *absent_rows(target, has_target), *remarks],
    )


def _require_known_class(positions: Array, target: Column, classes: Array) -> None:
    if not (positions < len(classes)).any():
        raise ValueError(
            f"No value of {quoted(target.name)} is one of the model's classes, "
            f"{listed(map(to_text, classes))}. Write the labels as in training, or give another "
            f"{setting('target')}."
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
    return repeating_id(unused_columns_of_kind(IDENTIFIER, unused, table), table)


def _time_order(
    table: Table,
    rows: Array,
    columns: ColumnSet,
    order: Column | str | bool,
    training: Problem | None,
) -> TimeOrder:
    """The order of the `rows`. Without the training table's times, they are taken as they stand."""
    if not isinstance(order, str):
        if isinstance(order, Column):
            order = order.take(rows, table.source.take(rows))
        return asked_order(order, len(rows))
    column = columns.find(table, order)
    if column is not None:
        _, times = times_on_one_scale(training, column, rows)
        if not np.isnan(times).any():
            return TimeOrder(times, column=column.name)
    return asked_order(True, len(rows))


def times_on_one_scale(
    training: Problem | None, column: Column, rows: Array
) -> tuple[Array, Array]:
    """The times of the training rows, if they are at hand, and of the test `rows` of `column`.

    Both are read as one column, so that a day and a month mean the same in each. NaN is no time.
    """
    if training is None or training.time_name is None or training.time_order.ranks is None:
        return np.empty(0), time_readings(column)[0][rows]
    ranks = training.time_order.ranks
    earlier = training.table.column_or_level(training.time_name)
    cells = pd.concat([pd.Series(earlier.cells[training.rows]), pd.Series(column.cells[rows])])
    readings = time_readings(Column.of_series(column.name, cells, Source.of_rows(len(cells))))
    times = next((each for each in readings if rises_with(each[: len(ranks)], ranks)), readings[0])
    return times[: len(ranks)], times[len(ranks) :]


def _comparable_rows(encoded: Array | pd.DataFrame) -> Array:
    """Finite numbers that are equal where the rows are, for a model that takes text or gaps."""
    if is_float_matrix(encoded) and np.isfinite(encoded).all():
        return encoded
    return pd.DataFrame(encoded).rank(method="dense").fillna(0).to_numpy(float)
