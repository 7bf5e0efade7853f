"""Which order a table's folds follow, and the words that say so."""

import re
from collections.abc import Iterator
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import counted, quoted
from qkern.learning.data import TrainingData
from qkern.learning.dependence import in_class_blocks
from qkern.learning.ordering import by_place, detected_order, places_of, reach_of
from qkern.tables.inference.roles import ASKED, DATES, left_out_as
from qkern.tables.inference.times import is_sorted, read_times, readings, rises_with
from qkern.tables.table import Column, Table

_TIME_NAME = re.compile(
    r"(?i:t|ts|epoch|(time)?step|frame|period|(.*[\W_])?((date|time)+(stamp)?|year|week|day)([\W_].*)?)"
)
_MOST_UNDATED, _MOST_TRIED = 0.05, 4


class Order(NamedTuple):
    places: Array | None
    how: str = ""
    """Words for what the folds follow."""
    is_asked: bool = False


def names_column(order: Any) -> bool:
    return isinstance(order, str | Integral) and not isinstance(order, bool)


def columns_named(table: Table, *keys: Any) -> list[str]:
    """The columns that a group and an order name, which are then no features."""
    named = (table.column_or_level(key) for key in keys if names_column(key))
    return [column.name for column in named if column in table.columns]


def asked_order(order: Any, table: Table) -> Column | bool | None:
    """From a column's name or position, a time for each row, a flag or None."""
    if names_column(order):
        return table.column_or_level(order)
    if np.ndim(order):
        return table.added_column("order", order)
    if not isinstance(order, bool | np.bool_ | None):
        raise ValueError(f"order is a column, a time for each row, True or False; got {order!r}.")
    return None if order is None else bool(order)


def choose_order(
    asked: Column | bool | None, table: Table, left_out: dict[str, str], data: TrainingData
) -> Order:
    """`data` holds the table's rows as they came. With nothing asked, the evidence decides."""
    if asked is False:
        return Order(None, is_asked=True)
    if asked is True:
        return Order(np.arange(len(table), dtype=float), "the order of the rows", True)
    if asked is not None:
        if not np.ptp(places := places_of(read_times(asked))):
            raise ValueError(f"{quoted(asked.name)} never varies, so it cannot be the order.")
        return Order(places, f"the order of {quoted(asked.name)}", True)
    for how, times in _candidates(table, left_out):
        found = detected_order(data.X, data.y, data.classifies, data.groups, times)
        if found is not None:
            y = data.y if times is None else data.y[by_place(data.X, data.y, times)]
            return Order(
                found, how + " within each class" * (data.classifies and in_class_blocks(y))
            )
    return Order(None)


def time_column(
    order: Order, asked: Column | bool | None, table: Table, left_out: dict[str, str]
) -> str | None:
    """The name of a column or a level of the index that tells the order, however that was given."""
    if isinstance(asked, Column) and asked.name in [c.name for c in table.columns + table.levels]:
        return asked.name
    if (places := order.places) is not None:
        for column in chain(*_time_columns(table, left_out)):
            if any(_is_usable(times) and rises_with(times, places) for times in readings(column)):
                return column.name
    return None


def _time_columns(table: Table, left_out: dict[str, str]) -> tuple[list[Column], list[Column]]:
    """Those of dates, and those of numbers."""
    dated = left_out_as(DATES, table, left_out)
    timed = [c for c in table.columns + table.levels if c.is_typed and _TIME_NAME.fullmatch(c.name)]
    timed = [c for c in timed if c not in dated and left_out.get(c.name) != ASKED]
    return dated[:_MOST_TRIED], timed[:_MOST_TRIED]


def _is_usable(times: Array) -> bool:
    return bool(np.isnan(times).mean() <= _MOST_UNDATED and np.nanmin(times) < np.nanmax(times))


def _candidates(table: Table, left_out: dict[str, str]) -> Iterator[tuple[str, Array | None]]:
    """Dates come first, as they also tell which end is the past. Then come numbers of time."""
    dated, timed = _time_columns(table, left_out)
    last, is_newest_first = [], False
    for column in dated + timed:
        for times in filter(_is_usable, readings(column)):
            # A row with no date is never tested.
            each = f"the order of {quoted(column.name)}", np.nan_to_num(times, nan=np.nanmin(times))
            is_newest_first |= is_sorted(times) and times[0] > times[-1]
            if column in dated:
                yield each
            else:
                last.append(each)
    if is_newest_first:
        yield "the rows from the last to the first", -np.arange(len(table))
    else:
        yield "the order of the rows", None
    yield from last


def found_group(column: Column) -> str:
    return (
        f"The id {quoted(column.name)} repeats, so it is the group. "
        "--group none, or groups=False, ignores it."
    )


def describe_folds(order: Order, data: TrainingData, group: Column | None) -> list[str]:
    if order.places is None:
        why = "as asked" if order.is_asked else "as no row was found to depend on its neighbours"
        other = "" if order.is_asked else " (--order COLUMN, or order=, makes them follow time)"
        sentences = [f"The folds are random, {why}{other}."]
    else:
        why = "as asked" if order.is_asked else "as neighbours there give away each other's targets"
        reach = round(reach_of(data.X, data.y, data.classifies, order.places))
        gap = f", after a gap of {counted(reach, 'row')}" if reach else ""
        other = "" if order.is_asked else " (--order none, or order=False, makes them random)"
        sentences = [
            f"The folds follow {order.how}, {why}: each tests later rows than it trains on"
            f"{gap}{other}."
        ]
    if group is not None:
        sentences.append(
            f"Rows that share {quoted(group.name)} never straddle a split, so the score is that "
            "of new ones."
        )
    return sentences
