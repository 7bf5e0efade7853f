"""From a file to a `Table`, with notes on how it was read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.tables import binary
from qkern.tables.delimited import SEPARATORS, Row, TextFile
from qkern.tables.layout import Layout
from qkern.tables.numbers import read_cell, settle_mark
from qkern.tables.table import TEXT, Column, Table, tidy, unique_names
from qkern.tables.wording import counted, quoted

_SAMPLE_ROWS, _SAMPLE_CELLS, _FOOTER_ROWS, _CHUNK_CELLS = 200, 20_000, 20, 200_000


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    known: Sequence[str] = (),
) -> Table:
    """Read delimited text, a spreadsheet or Parquet, which are told apart by their content.

    Parameters
    ----------
    header : whether the first row holds names. By default its cells decide.
    decimal : "." or ",", for numbers such as 1,250 where no other cell shows the decimal mark.
    sheet : the name of a spreadsheet's sheet. By default the first that holds a table.
    encoding : that of a text file. By default it is guessed.
    known : the columns that are expected, which help to recognise a header.
    """
    require_memory(4 * Path(path).stat().st_size, f"Reading {path}", "Use a sample of its rows.")
    data = Path(path).read_bytes()
    try:
        if data.startswith(binary.PARQUET_START) and b"\0" in data:
            table, form = Table.of(binary.parquet_frame(data)), "Parquet"
        elif data.startswith(binary.SPREADSHEET_STARTS):
            rows, form = binary.sheet_rows(data, sheet)
            table = _arrange(rows, header, known, decimal, None)
        else:
            text = TextFile(data, encoding)
            fallback = "." if text.separator in (",", " ") else None
            table = _arrange(text.rows(text.separator), header, known, decimal, fallback)
            form = _text_form(text, guessed=encoding is None)
        if not len(table):
            raise ValueError("It has no rows of data.")
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    summary = f"Read {size} from {form}, with {'a' if table.named else 'no'} header."
    return replace(table, notes=[summary, *table.notes])


def _text_form(text: TextFile, guessed: bool) -> str:
    is_sure = not guessed or text.encoding.startswith(("ascii", "utf"))
    doubt = "" if is_sure else " (a guess; see --encoding)"
    split = f" split by {SEPARATORS[text.separator]}" if text.separator else ""
    return f"{text.encoding} text{doubt}{split}"


def _arrange(
    rows: Iterator[Row],
    header: bool | None,
    known: Sequence[str],
    decimal: str | None,
    fallback_mark: str | None,
) -> Table:
    # Among rows to predict, one with all values missing holds its place, or the rest would shift.
    rows = _not_blank(rows, keep_gaps=bool(known))
    head = [_tidied(row) for row in islice(rows, _SAMPLE_ROWS)]
    sample = [row for row in head if any(row.cells) or len(row.cells) == 1]
    if not sample:
        raise ValueError("It is empty.")
    layout = Layout(sample[: max(40, _SAMPLE_CELLS // len(sample[-1].cells))])
    top = layout.top(header, known)
    skipped = list(top.skipped)
    above = sample[top.first_data - 1].line if top.header else sample[top.first_data].line - 1
    body = _without_footer(chain((r for r in head if r.line > above), rows), layout, skipped)
    lines, cells = _columns(body, layout, top.header, skipped)
    names = (top.header or []) + [""] * layout.width
    # A stray separator makes an empty column at an edge, unless the columns are just as expected.
    if top.header or len(cells) not in (len(known), len(known) - 1):
        used = [j for j, column in enumerate(cells) if names[j] or (column != "").any()] or [0]
        names, cells = names[used[0] :], cells[used[0] : used[-1] + 1]
    readings = (read_cell(cell) for row in sample[top.first_data :] for cell in row.cells[:300])
    mark = decimal or settle_mark(readings, fallback_mark)
    columns = [
        Column.of_text(name, column, mark, lines)
        for name, column in zip(unique_names(names[: len(cells)]), cells, strict=True)
    ]
    notes = [_skipping_note(skipped)] if skipped else []
    if mark == ",":
        notes.append("The decimal mark is a comma.")
    return Table(columns, lines, top.header is not None, notes)


def _tidied(row: Row) -> Row:
    return Row(row.line, [tidy(cell) for cell in row.cells])


def _not_blank(rows: Iterator[Row], keep_gaps: bool) -> Iterator[Row]:
    """With `keep_gaps`, rows of bare separators stay, unless they end the file."""
    gaps: list[Row] = []
    for row in rows:
        # A single column's missing value is written as "", and is a row.
        if "".join(row.cells).strip(" \t\0\xa0\x1a") or row.cells == [""]:
            yield from gaps
            gaps.clear()
            yield row
        elif keep_gaps and len(row.cells) > 1:
            gaps.append(row)


def _without_footer(rows: Iterator[Row], layout: Layout, skipped: list[Row]) -> Iterator[list[Row]]:
    """The rows in chunks, less the totals and remarks at the end."""
    size, held = max(_FOOTER_ROWS, _CHUNK_CELLS // layout.width), []
    while chunk := list(islice(rows, size)):
        held += chunk
        yield held[:-_FOOTER_ROWS]
        held = held[-_FOOTER_ROWS:]
    filled = [_tidied(row) for row in held if any(row.cells)]
    while len(filled) > 1 and layout.is_footer(filled[-1], filled[-2]):
        skipped.append(filled.pop())
        held = [row for row in held if row.line <= filled[-1].line]
    yield held


def _columns(
    chunks: Iterator[list[Row]], layout: Layout, header: list[str] | None, skipped: list[Row]
) -> tuple[Array, list[Array]]:
    """The line of each row of data, and the tidy text of each column."""
    width = layout.width
    lines: list[int] = []
    pieces: list[list[Array]] = [[np.empty(0, TEXT)] for _ in range(width)]
    for chunk in chunks:
        regular = []
        for line, cells in chunk:
            if cells == header and any(layout.numeric):  # files were joined
                skipped.append(Row(line, cells))
                continue
            if len(cells) != width:
                cells = [tidy(cell) for cell in cells]
                if cells[0].startswith("#") and layout.is_ragged(cells) and " " in cells[0]:
                    skipped.append(Row(line, cells))
                    continue
                if not any(cells):
                    continue
                if layout.is_ragged(cells):
                    raise ValueError(
                        f"Line {line} has {counted(len(cells), 'value')} "
                        f"where the table has {counted(layout.needed, 'column')}. Complete or "
                        "remove that row, and put quotes round any value that holds the separator."
                    )
                cells = (cells + [""] * width)[:width]
            regular.append(cells)
            lines.append(line)
        for piece, column in zip(pieces, zip(*regular, strict=True), strict=False):
            joined = "".join(column)
            is_tidy = joined.isascii() and joined.isprintable() and " " not in joined
            piece.append(np.array(column if is_tidy else list(map(tidy, column)), TEXT))
    return np.array(lines, int), [np.concatenate(pieces.pop(0)) for _ in range(width)]


def _skipping_note(skipped: list[Row]) -> str:
    rows = sorted(skipped)
    shown = [f"line {r.line} ({quoted(' '.join(filter(None, r.cells)), 30)})" for r in rows[:4]]
    rest = f" and {len(rows) - 4} more" if len(rows) > 4 else ""
    return f"Skipped what is not data: {', '.join(shown)}{rest}."
