"""Whether a table's last row is a total or a remark. A word alone makes it neither."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.numbers import is_number
from qkern.tables.reading.grid import RawRow
from qkern.tables.reading.layout import PROSE, Expected, Layout
from qkern.tables.table import Table

_SUM = re.compile(r"((grand |sub)?totals?|sum(me|ma)?|gesamt|合計|合计):?", re.I)
_STATISTICS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(["mean", "average", "avg"], np.mean),
    **dict.fromkeys(["sd", "std", "stdev", "standard deviation"], np.std),
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "count": len,
    "n": len,
}


def is_footer(
    row: RawRow,
    above: RawRow,
    table: Table,
    is_data: Array,
    layout: Layout,
    expected: Expected | None,
) -> bool:
    """`is_data` marks the other rows of `table`."""
    filled = [cell for cell in row.cells if cell]
    if not filled or layout.shape.width == 1:
        return False
    label, position = filled[0], min(row.cells.index(filled[0]), layout.shape.width - 1)
    is_ragged, among_numbers = layout.shape.is_ragged(row.cells), layout.numeric[position]
    if expected is not None and label in expected.levels:
        return False
    if is_number(label) and " " not in label:  # a total that lacks its label
        if expected is not None or is_ragged or len(filled) == len(row.cells) or len(filled) < 2:
            return False
        return is_data.sum() > 2 and all(_agreements(row, table, is_data, np.sum))
    is_sum, other = _SUM.fullmatch(label), _STATISTICS.get(label.lower().rstrip(".:"))
    if is_sum or other:
        if table.columns[position].where(label.__eq__)[is_data].any():
            return False
        # Among rows to predict, an ordinary one may well be the mean of a few others.
        statistics = [np.sum] * bool(is_sum) + [other or np.mean] * (expected is None)
        is_data = is_data & ~table.columns[position].where(lambda text: text.lower() in _STATISTICS)
        halves = [*_agreements(row, table, is_data, lambda values: values.sum() / 2)]
        if is_sum and is_data.sum() > 4 and len(halves) < 2 * sum(halves):
            raise ValueError(f"Line {row.line} is half of the sum above it. Remove all subtotals.")
        agreements = ([*_agreements(row, table, is_data, each)] for each in statistics)
        adds_up = is_data.sum() > 1 and any(2 * sum(each) > len(each) for each in agreements)
        return adds_up or is_ragged or (among_numbers and expected is None)
    set_apart = row.line > above.line + 1 or (among_numbers and expected is None)
    has_data = layout.count_cells(row.cells).numbers and not set_apart
    is_prose = layout.counts[position][label] < 2 and PROSE.search(label) and not has_data
    return bool(is_prose) and layout.is_caption(row.cells) and (set_apart or is_ragged)


def _agreements(
    row: RawRow, table: Table, is_data: Array, statistic: Callable[..., float]
) -> Iterator[bool]:
    """Whether each number of the row is that statistic of its column, but for rounding."""
    index = np.searchsorted(table.source.lines, row.line)
    for cell, column in zip(row.cells, table.columns, strict=False):
        if is_number(cell):
            value, others = column.numbers[index], column.numbers[is_data]
            if len(others := others[np.isfinite(others)]) and value:
                share = 0.02 + (statistic is np.std) / len(others)  # of n or of n − 1
                slack = 0.005 * abs(value) + share * np.std(others)
                yield bool(abs(statistic(others) - value) <= slack)
            else:
                yield False
