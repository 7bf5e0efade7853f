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
from qkern.tables.reading.footers import FooterTest
from qkern.tables.reading.grid import Body, Grid, RawRow, RowShape
from qkern.tables.reading.header import find_header
from qkern.tables.reading.layout import Expected, Layout
from qkern.tables.reading.notes import DecimalComma, LinesSkipped
from qkern.tables.table import Column, Source, Table, unique_names

# The layout comes from a sample, which is parsed in Python. Its bounds are not tuned. They trade
# the time that this takes against the evidence.
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000
_FEWEST_SAMPLE_ROWS = 24
"""However wide they are. The test for a header of numbers needs more than 20."""
_SAMPLE_COLUMNS = 300
"""The columns in which the decimal mark is sought."""
_MOST_FOOTER_ROWS = 20


def assemble_table(
    grid: Grid, header: bool | None, decimal: str | None, expected: Expected | None
) -> Table:
    """The table in a grid. The other arguments are those of `read_table`."""
    head = _first_rows(grid.rows())
    sample = [row.cleaned() for row in head if not row.is_blank]
    if not sample:
        raise ValueError("It is empty.")
    layout = Layout(sample)
    top = find_header(layout, header, expected)
    data_sample = [row for row in sample if row.line > top.last_line]
    if not data_sample:
        raise ValueError("It has no rows of data.")

    mark = decimal or _decimal_mark(data_sample, grid.usual_decimal)
    n_top_rows = sum(row.line <= top.last_line for row in head)
    body = grid.body(n_top_rows, layout.shape, head[n_top_rows:], mark)
    source = Source(
        body.lines, decimal=mark, decimal_given=decimal is not None, is_text=grid.is_text
    )
    table = Table(_columns(body, top.names or [], source), source, named=top.names is not None)

    is_data, skipped = _rows_of_data(table, body, layout, expected)
    if not is_data.all():
        table = table.take(is_data)
    used = _used_columns(table, expected)
    columns = table.columns[used]
    names = unique_names(column.name for column in columns)
    return replace(
        table,
        columns=[replace(column, name=name) for column, name in zip(columns, names, strict=True)],
        notes=_notes(top.skipped + skipped, mark),
        units=dict(zip(names, top.units[used], strict=False)),
    )


def _first_rows(rows: Iterator[RawRow]) -> list[RawRow]:
    """Enough rows from the top to show the layout, with all the blank ones among them."""
    head = []
    n_filled = n_cells = 0
    for row in rows:
        head.append(row)
        n_cells += len(row.cells)
        if not row.is_blank:
            n_filled += 1
        n_wanted = _FEWEST_SAMPLE_ROWS if n_cells > _SAMPLE_CELLS else _SAMPLE_ROWS
        if n_filled >= n_wanted:
            break
    return head


def _decimal_mark(rows: list[RawRow], default: str | None) -> str | None:
    """The one decimal mark that these rows show, the default if none, and None if both."""
    marks: set[str] = set()
    for cells in zip_longest(*(row.cells[:_SAMPLE_COLUMNS] for row in rows), fillvalue=""):
        marks |= shown_marks(map(parse_number, cells))
    if not marks:
        return default
    return marks.pop() if len(marks) == 1 else None


def _columns(body: Body, names: list[str], source: Source) -> list[Column]:
    """The body's columns, under the header's names as they stand: empty or repeated ones too."""
    columns = []
    for position, cells in enumerate(body.columns):
        name = names[position] if position < len(names) else ""
        is_text = cells.dtype.kind == "O"
        fetch_spelling = None if is_text else partial(body.fetch_spelling, position)
        columns.append(Column(name, cells, source, fetch_spelling))
    return columns


def _rows_of_data(
    table: Table, body: Body, layout: Layout, expected: Expected | None
) -> tuple[Array, list[RawRow]]:
    """A mask of the rows that are data, and the comments, headers and footers among the others."""

    def row_at(index: int) -> RawRow:
        if index in body.blank_or_ragged:
            return body.blank_or_ragged[index].cleaned()
        return RawRow(int(body.lines[index]), [column.cell(index) for column in table.columns])

    blank = [index for index, row in body.blank_or_ragged.items() if row.is_blank]
    comments = [index for index, row in body.blank_or_ragged.items() if _is_comment(row)]
    # Files that were joined repeat their header.
    headers = [i for i in _rows_starting_as_header(table) if row_at(i).cells == table.names]
    is_data = np.ones(len(table), bool)
    is_data[blank + comments + headers] = False
    skipped = [row_at(index) for index in comments + headers]

    footer_test = FooterTest(table, layout, expected)
    last_rows = np.flatnonzero(is_data)[-_MOST_FOOTER_ROWS:].tolist()
    while len(last_rows) > 1:
        row = row_at(last_rows[-1])
        is_other_data = is_data.copy()
        is_other_data[last_rows[-1]] = False
        if not footer_test.is_footer(row, int(body.lines[last_rows[-2]]), is_other_data):
            break
        is_data = is_other_data
        skipped.append(row)
        last_rows.pop()

    _refuse_ragged_rows(body, is_data, layout.shape)
    last_data_row = last_rows[-1] if last_rows else 0
    for index in blank:
        holds_place = expected is not None and index < last_data_row
        is_data[index] = _is_row_of_missing_values(
            body.blank_or_ragged[index], layout.shape, holds_place
        )
    return is_data, skipped


def _is_comment(row: RawRow) -> bool:
    """Whether a row starts with # and words. A cell such as #12 is a value."""
    return not row.is_blank and row.cells[0].startswith("#") and " " in row.cells[0]


def _rows_starting_as_header(table: Table) -> list[int]:
    """The rows whose first cell is its column's name.

    The search is skipped if any column holds only numbers, as a repeated header would put text
    there.
    """
    if not table.named or len(table.columns) < 2:
        return []
    if any(column.is_typed for column in table.columns):
        return []
    first = table.columns[0]
    return np.flatnonzero(first.where(lambda text: text == first.name)).tolist()


def _refuse_ragged_rows(body: Body, is_data: Array, shape: RowShape) -> None:
    """Refuse the first row of data that has too few or too many cells."""
    for index, row in body.blank_or_ragged.items():
        if is_data[index]:
            raise ValueError(
                f"Line {row.line} has {counted(len(row.cells), 'value')} where the table has "
                f"{counted(shape.needed, 'column')}. Complete or remove that row, and put "
                "quotes round any value that holds the separator."
            )


def _is_row_of_missing_values(blank: RawRow, shape: RowShape, holds_place: bool) -> bool:
    """Whether a blank row is data, with every value missing.

    Among rows to predict, such a row `holds_place`, or the later predictions would shift.
    """
    if shape.width == 1:  # a single column's missing value is written as "", and is a row anywhere
        return holds_place or blank.cells == [""]
    return holds_place and len(blank.cells) >= shape.needed


def _used_columns(table: Table, expected: Expected | None) -> slice:
    """All but the empty, nameless columns at the edges, which stray separators make."""
    width = len(table.columns)
    is_as_expected = not table.named and expected is not None and width in expected.widths
    if is_as_expected or not len(table):
        return slice(None)

    def is_used(position: int) -> bool:
        column = table.columns[position]
        # The first cell settles it for most columns, without a look at the others.
        return bool(column.name or column.cell(0) or column.where(bool).any())

    first = next(filter(is_used, range(width)), 0)
    last = next(filter(is_used, reversed(range(width))), 0)
    return slice(first, last + 1)


def _notes(skipped: list[RawRow], decimal: str | None) -> list[Remark]:
    """The remarks on the lines that were skipped, and on a decimal comma."""
    notes: list[Remark] = []
    if skipped:
        lines = [(row.line, " ".join(filter(None, row.cells))) for row in sorted(skipped)]
        notes.append(LinesSkipped(tuple(lines)))
    if decimal == ",":
        notes.append(DecimalComma())
    return notes
