"""Finding what the user should hear about the cells of a table that was encoded."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array, RowsOutsideRange, outside_range
from qkern.tables import notes
from qkern.tables.inference.amounts import mixes_units
from qkern.tables.inference.roles import is_running_number
from qkern.tables.inference.schema import (
    Encoded,
    Field,
    NumericField,
    text_taken_as_missing,
    typical_size,
)
from qkern.tables.table import Column

_OTHER_UNIT_RATIO = 8
"""A column this many times larger or smaller than in training may be in another unit. It is a
little under 10, the smallest step between metric units, so that sampling noise does not hide it."""


class EncodedColumn(NamedTuple):
    """A column of a table, with the field that read it and the numbers that it gave."""

    name: str
    """The model's name for the column. The column's own name may be spelled otherwise."""
    field: Field
    column: Column
    encoded: Encoded


class _NumericColumn(NamedTuple):
    """An `EncodedColumn` of numbers."""

    name: str
    field: NumericField
    column: Column
    encoded: Encoded
    numbers: Array
    """The numbers as they were read, with NaN for a missing value."""


def on_training_rows(
    columns: Sequence[EncodedColumn], categorical: Collection[str]
) -> list[Remark]:
    """Remarks on doubtful roles, and on the cells that were changed.

    `categorical` names the columns that the user has said hold categories.
    """
    remarks: list[Remark] = []
    running = [each.name for each in _numeric(columns) if is_running_number(each.numbers)]
    if running:
        remarks.append(notes.RunningNumbersUsed(tuple(running)))
    mixed = [each.name for each in columns if each.name not in categorical and _mixes_units(each)]
    if mixed:
        remarks.append(notes.MixedUnitsAsCategories(tuple(mixed)))
    return remarks + _on_changed_cells(columns, are_training_rows=True)


def on_new_rows(columns: Sequence[EncodedColumn], n_training_rows: int | None) -> list[Remark]:
    """Remarks on the cells that were changed, and on rows that are unlike the training rows."""
    remarks = _on_changed_cells(columns, are_training_rows=False)
    source = columns[0].column.source
    has_no_value = np.all([each.encoded.is_absent for each in columns], axis=0)
    if has_no_value.any() and len(columns) > 1:
        first_line = int(source.lines[has_no_value.argmax()])
        remarks.append(
            notes.RowsWithoutValues(int(has_no_value.sum()), source.line_word, first_line)
        )
    numeric = _numeric(columns)
    if ratios := _suspect_size_ratios(numeric):
        remarks.append(notes.OtherSizeThanTraining(ratios))
    if numeric and n_training_rows:
        outside = _outside_training_range(numeric, n_training_rows, count_all=source.is_file)
        if outside is not None:
            remarks.append(notes.CellsOutsideRange(outside))
    return remarks


def _numeric(columns: Sequence[EncodedColumn]) -> list[_NumericColumn]:
    return [
        _NumericColumn(name, field, column, encoded, encoded.numbers)
        for name, field, column, encoded in columns
        if isinstance(field, NumericField) and encoded.numbers is not None
    ]


def _mixes_units(each: EncodedColumn) -> bool:
    """Whether a column of text became categories only because its amounts have several units."""
    is_plain_text = not (each.column.declared or each.column.is_typed)
    return is_plain_text and not isinstance(each.field, NumericField) and mixes_units(each.column)


def _suspect_size_ratios(columns: Sequence[_NumericColumn]) -> tuple[tuple[str, float], ...]:
    """The columns whose typical size suggests another unit, with that size over the trained one."""
    ratios = []
    for each in columns:
        trained_size, size = each.field.size, typical_size(each.numbers)
        if trained_size and size:
            ratio = size / trained_size
            if max(ratio, 1 / ratio) > _OTHER_UNIT_RATIO:
                ratios.append((each.name, ratio))
    return tuple(ratios)


def _outside_training_range(
    columns: Sequence[_NumericColumn], n_training_rows: int, count_all: bool
) -> RowsOutsideRange | None:
    """The rows outside the training range, or None if they are too few to remark on."""
    lows = np.array([each.field.notation.low for each in columns])
    highs = np.array([each.field.notation.high for each in columns])
    X = np.array([each.numbers for each in columns]).T
    X[np.isinf(X)] = np.nan  # infinite cells have a remark of their own
    names = [each.name for each in columns]
    return outside_range(X, lows, highs, n_training_rows, names, count_all)


def _on_changed_cells(columns: Sequence[EncodedColumn], are_training_rows: bool) -> list[Remark]:
    """Remarks on cells that were read with a unit, taken as missing, bounded or filled in."""
    readings, words, infinities = [], [], []
    n_missing: dict[str, int] = {}
    for each in _numeric(columns):
        is_absent = each.encoded.is_absent
        if reading := _number_reading(each):
            readings.append(reading)
        is_word = text_taken_as_missing(each.column, each.encoded)
        if is_word.any():
            words.append(each.column.chosen_cells(is_word))
        is_infinite = np.isinf(each.numbers) & ~is_absent
        if is_infinite.any():
            infinities.append(each.column.chosen_cells(is_infinite))
        if is_absent.any():
            n_missing[each.name] = int(is_absent.sum())
    without_category = [
        each.column.chosen_cells(each.encoded.is_absent)
        for each in columns
        if not isinstance(each.field, NumericField) and each.encoded.is_absent.any()
    ]

    remarks: list[Remark] = []
    if readings:
        remarks.append(notes.ReadAsNumbers(tuple(readings)))
    if words:
        remarks.append(notes.WordsTakenAsMissing(tuple(words)))
    if infinities:
        remarks.append(notes.InfinitiesBounded(tuple(infinities)))
    if without_category:
        remarks.append(notes.CellsWithoutCategory(tuple(without_category), are_training_rows))
    if n_missing:
        remarks.append(notes.MissingValuesFilled(sum(n_missing.values()), tuple(n_missing)))
    return remarks


def _number_reading(each: _NumericColumn) -> notes.NumberReading | None:
    """The first cell that had a unit, a bound or a suffix, or else the unit that was assumed."""
    column = each.column
    if not column.is_typed:
        is_more_than_digits = np.array(
            [cell is not None and not cell.is_bare for cell in column.parsed]
        )
        rows = np.flatnonzero(
            is_more_than_digits[column.distinct.codes] & np.isfinite(each.numbers)
        )
        if len(rows):
            value = float(each.numbers[rows[0]])
            return notes.NumberReading(each.name, cell=column.cell(rows[0]), value=value)
    if each.field.notation.unit:
        return notes.NumberReading(each.name, unit=each.field.notation.unit)
    return None
