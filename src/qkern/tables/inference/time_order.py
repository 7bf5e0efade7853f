"""Which order of time, if any, a table's folds follow."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.learning.data import TrainingData
from qkern.learning.dependence import in_class_blocks
from qkern.learning.ordering import argsort_by_time, detected_order, time_ranks_of
from qkern.tables.inference.roles import ASKED, DATES, columns_left_out_as
from qkern.tables.inference.times import is_sorted, read_times, rises_with, time_readings
from qkern.tables.table import Column, Table

_TIME_NAME = re.compile(
    r"(?i:t|ts|epoch|(time)?step|frame|period|(.*[\W_])?((date|time)+(stamp)?|year|week|day)([\W_].*)?)"
)
_MOST_UNDATED_SHARE = 0.05
"""A column with more missing values is not tried as the order. Not tuned: a row with no date is
never tested, so few may be lost."""
_MOST_TRIED_COLUMNS = 4
"""The most date columns, and the most numeric ones, that are tried. Not tuned: it bounds the
time."""


@dataclass(frozen=True)
class TimeOrder:
    """The order that a table's rows follow, and where it came from."""

    ranks: Array | None = None
    """For each row, how many are earlier. None if the rows follow no order."""
    is_asked: bool = False
    column: str | None = None
    """The column that gave the ranks. None if the order of the rows did."""
    is_newest_first: bool = False
    is_within_classes: bool = False
    """Whether the classes stand one after another, each as a series over the same time."""


def asked_order(asked: Column | bool, n_rows: int) -> TimeOrder:
    """The order that the user gave: a column, True for that of the rows, or False for none."""
    if asked is False:
        return TimeOrder(is_asked=True)
    if asked is True:
        return TimeOrder(np.arange(n_rows, dtype=float), is_asked=True)
    ranks = time_ranks_of(read_times(asked))
    if not np.ptp(ranks):
        raise ValueError(f"{quoted(asked.name)} never varies, so it cannot be the order.")
    return TimeOrder(ranks, is_asked=True, column=asked.name)


def found_order(table: Table, left_out: Mapping[str, str], data: TrainingData) -> TimeOrder:
    """The first order in which rows depend on their neighbours. `data` holds the table's rows."""
    for order, times in _candidates(table, left_out):
        ranks = detected_order(data.X, data.y, data.classifies, data.groups, times)
        if ranks is not None:
            y = data.y if times is None else data.y[argsort_by_time(data.X, data.y, times)]
            is_within_classes = data.classifies and in_class_blocks(y)
            return replace(order, ranks=ranks, is_within_classes=is_within_classes)
    return TimeOrder()


def time_column_name(order: TimeOrder, table: Table, left_out: Mapping[str, str]) -> str | None:
    """The column or index level that tells this order, by which a test set can be dated too."""
    if order.ranks is None:
        return None
    if order.is_asked and order.column in [each.name for each in table.columns + table.levels]:
        return order.column
    dates, numbers = _time_columns(table, left_out)
    for column in dates + numbers:
        if any(
            _is_usable(times) and rises_with(times, order.ranks) for times in time_readings(column)
        ):
            return column.name
    return None


def _time_columns(table: Table, left_out: Mapping[str, str]) -> tuple[list[Column], list[Column]]:
    """The columns of dates, and the columns of numbers that are named like a time."""
    dates = columns_left_out_as(DATES, table, dict(left_out))
    numbers = [
        column
        for column in table.columns + table.levels
        if column.is_typed
        and _TIME_NAME.fullmatch(column.name)
        and column not in dates
        and left_out.get(column.name) != ASKED
    ]
    return dates[:_MOST_TRIED_COLUMNS], numbers[:_MOST_TRIED_COLUMNS]


def _is_usable(times: Array) -> bool:
    """Whether nearly all rows have a time, and those times vary."""
    is_complete = np.isnan(times).mean() <= _MOST_UNDATED_SHARE
    return bool(is_complete and np.nanmin(times) < np.nanmax(times))


def _candidates(
    table: Table, left_out: Mapping[str, str]
) -> Iterator[tuple[TimeOrder, Array | None]]:
    """The orders to try, each with the rows' times, which are None for the rows as they stand.

    Dates come first, as they also tell which end is the past. Then come the rows as they stand,
    and last the numbers that are named like a time.
    """
    dates, numbers = _time_columns(table, left_out)
    by_numbers = []
    is_newest_first = False
    for column in dates + numbers:
        for times in filter(_is_usable, time_readings(column)):
            is_newest_first |= is_sorted(times) and times[0] > times[-1]
            # A row with no date counts as the earliest, so it is never tested.
            candidate = TimeOrder(column=column.name), np.nan_to_num(times, nan=np.nanmin(times))
            if column in dates:
                yield candidate
            else:
                by_numbers.append(candidate)
    if is_newest_first:
        yield TimeOrder(is_newest_first=True), -np.arange(len(table))
    else:
        yield TimeOrder(), None
    yield from by_numbers
