"""From a grid of cells to a `Table`, without what is not data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.tables.numbers import parse_number, shown_marks
from qkern.tables.reading.footers import is_footer
from qkern.tables.reading.grid import Body, Grid, RawRow
from qkern.tables.reading.layout import Expected, Layout
from qkern.tables.reading.notes import DecimalComma, LinesSkipped
from qkern.tables.table import Column, Source, Table, clean_text, unique_names

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS, _FOOTER_ROWS = 200, 24, 20_000, 20
_SAMPLE_COLUMNS = 300


def assemble_table(
    grid: Grid, header: bool | None, decimal: str | None, expected: Expected | None
) -> Table:
    head = _head(grid.rows())
    sample = [_cleaned(row) for row in head if not row.is_blank]
    if not sample:
        raise ValueError("It is empty.")
    layout = Layout(sample)
    top = layout.find_header(header, expected)
    start = sum(row.line <= top.last_line for row in head)
    rows = [row.cells[:_SAMPLE_COLUMNS] for row in sample if row.line > top.last_line]
    columns_of_text = zip_longest(*rows, fillvalue="")
    shown = {mark for cells in columns_of_text for mark in shown_marks(map(parse_number, cells))}
    mark = decimal or (None if len(shown) > 1 else next(iter(shown), grid.usual_decimal))
    if not rows:
        raise ValueError("It has no rows of data.")
    body = grid.body(start, layout.shape, head[start:], mark)
    source = Source(body.lines, "line", mark, decimal is not None, grid.is_text)
    names = ((top.names or []) + [""] * len(body.cells))[: len(body.cells)]
    columns = [
        Column(name, cells, source, partial(body.spelled, j) if cells.dtype.kind != "O" else None)
        for j, (name, cells) in enumerate(zip(names, body.cells, strict=True))
    ]
    table = Table(columns, source, top.names is not None)
    is_data, skipped = _rows_of_data(table, body, layout, expected)
    table = table if is_data.all() else table.take(is_data)
    used = _without_empty_edges(table, expected)
    names = unique_names(names[used])
    units = dict(zip(names, top.units[used], strict=False))
    columns = [replace(c, name=name) for c, name in zip(table.columns[used], names, strict=True)]
    notes: list[Remark] = [_skipping_note(top.skipped + skipped)] if top.skipped or skipped else []
    notes += [DecimalComma()] * (mark == ",")
    return replace(table, columns=columns, notes=notes, units=units)


def _head(rows: Iterator[RawRow]) -> list[RawRow]:
    """The first rows, with all the blank ones among them."""
    head, filled, cells = [], 0, 0
    for row in rows:
        head.append(row)
        filled, cells = filled + (not row.is_blank), cells + len(row.cells)
        if filled >= (_FEWEST_ROWS if cells > _SAMPLE_CELLS else _SAMPLE_ROWS):
            break
    return head


def _cleaned(row: RawRow) -> RawRow:
    return RawRow(row.line, [clean_text(cell) for cell in row.cells])


def _rows_of_data(
    table: Table, body: Body, layout: Layout, expected: Expected | None
) -> tuple[Array, list[RawRow]]:
    """Whether each row is data, and those that hold something else."""

    def row_at(index: int) -> RawRow:
        cells = [column.cell(index) for column in table.columns]
        return _cleaned(body.odd_rows.get(index, RawRow(int(body.lines[index]), cells)))

    is_data = np.ones(len(table), bool)
    blank = [index for index, row in body.odd_rows.items() if row.is_blank]
    comments = [index for index, row in body.odd_rows.items() if _is_comment(row)]
    headers = [i for i in _like_header(table) if row_at(i).cells == table.names]  # joined files
    is_data[blank + comments + headers] = False
    skipped = [row_at(index) for index in comments + headers]
    last = np.flatnonzero(is_data)[-_FOOTER_ROWS:].tolist()
    while len(last) > 1:
        is_data[last[-1]] = False
        if not is_footer(row_at(last[-1]), row_at(last[-2]), table, is_data, layout, expected):
            is_data[last[-1]] = True
            break
        skipped.append(row_at(last.pop()))
    if row := next((row for index, row in body.odd_rows.items() if is_data[index]), None):
        raise ValueError(
            f"Line {row.line} has {counted(len(row.cells), 'value')} where the table has "
            f"{counted(layout.shape.needed, 'column')}. Complete or remove that row, and put "
            "quotes round any value that holds the separator."
        )
    # Among rows to predict, one with no values holds its place, or the rest would shift.
    # A single column's missing value is written as "", and is a row anywhere.
    for index in blank:
        cells, end = body.odd_rows[index].cells, last[-1] if last else 0
        has_place = expected is not None and index < end and len(cells) >= layout.shape.needed
        is_data[index] = has_place or (layout.shape.width == 1 and cells == [""])
        is_data[index] |= layout.shape.width == 1 and expected is not None and index < end
    return is_data, skipped


def _is_comment(row: RawRow) -> bool:
    return not row.is_blank and row.cells[0].startswith("#") and " " in row.cells[0]


def _like_header(table: Table) -> list[int]:
    """The rows that start as the header does. There are none where a column has only numbers."""
    if not table.named or len(table.columns) < 2 or any(c.is_typed for c in table.columns):
        return []
    first = table.columns[0]
    return np.flatnonzero(first.where(first.name.__eq__)).tolist()


def _without_empty_edges(table: Table, expected: Expected | None) -> slice:
    """A stray separator makes an empty column at an edge, unless the columns are as expected."""
    width = len(table.columns)
    if not table.named and expected is not None and width in expected.widths:
        return slice(None)

    def is_used(j: int) -> bool:
        column = table.columns[j]
        return bool(column.name or column.cell(0) or column.where(bool).any())

    if not len(table):
        return slice(None)
    first = next(filter(is_used, range(width)), 0)
    return slice(first, next(filter(is_used, reversed(range(width))), 0) + 1)


def _skipping_note(skipped: list[RawRow]) -> Remark:
    texts = ((line, " ".join(filter(None, cells))) for line, cells in sorted(skipped))
    return LinesSkipped(tuple(texts))
