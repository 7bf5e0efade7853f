"""From rows of cells to a `Table`, without what is not data."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import counted, joined, quoted
from qkern.tables.numbers import infer_decimal_mark, parse_number
from qkern.tables.reading.delimited import RawRow
from qkern.tables.reading.layout import Layout
from qkern.tables.table import TEXT, Column, Table, clean_text, unique_names

_SAMPLE_ROWS, _SAMPLE_CELLS, _FOOTER_ROWS, _CHUNK_CELLS = 200, 20_000, 20, 200_000


def assemble_table(
    rows: Iterator[RawRow],
    header: bool | None,
    known: Sequence[str],
    decimal: str | None,
    fallback_mark: str | None,
) -> Table:
    # Among rows to predict, one with all values missing holds its place, or the rest would shift.
    rows = _not_blank(rows, keep_gaps=bool(known))
    head = [_cleaned(row) for row in islice(rows, _SAMPLE_ROWS)]
    sample = [row for row in head if any(row.cells) or len(row.cells) == 1]
    if not sample:
        raise ValueError("It is empty.")
    layout = Layout(sample[: max(40, _SAMPLE_CELLS // len(sample[-1].cells))])
    top = layout.find_header(header, known)
    skipped = list(top.skipped)
    above = sample[top.first_data - 1].line if top.names else sample[top.first_data].line - 1
    body = _without_footer(chain((r for r in head if r.line > above), rows), layout, skipped)
    lines, cells = _columns(body, layout, top.names, skipped)
    names = (top.names or []) + [""] * layout.width
    # A stray separator makes an empty column at an edge, unless the columns are just as expected.
    if top.names or len(cells) not in (len(known), len(known) - 1):
        used = [j for j, column in enumerate(cells) if names[j] or (column != "").any()] or [0]
        names, cells = names[used[0] :], cells[used[0] : used[-1] + 1]
    readings = (parse_number(cell) for row in sample[top.first_data :] for cell in row.cells[:300])
    mark = decimal or infer_decimal_mark(readings, fallback_mark)
    columns = [
        Column.of_text(name, column, mark, lines)
        for name, column in zip(unique_names(names[: len(cells)]), cells, strict=True)
    ]
    notes = [_skipping_note(skipped)] if skipped else []
    if mark == ",":
        notes.append("The decimal mark is a comma.")
    return Table(columns, lines, top.names is not None, notes)


def _cleaned(row: RawRow) -> RawRow:
    return RawRow(row.line, [clean_text(cell) for cell in row.cells])


def _not_blank(rows: Iterator[RawRow], keep_gaps: bool) -> Iterator[RawRow]:
    """With `keep_gaps`, rows of bare separators stay, unless they end the file."""
    gaps: list[RawRow] = []
    for row in rows:
        # A single column's missing value is written as "", and is a row.
        if "".join(row.cells).strip(" \t\0\xa0\x1a") or row.cells == [""]:
            yield from gaps
            gaps.clear()
            yield row
        elif keep_gaps and len(row.cells) > 1:
            gaps.append(row)


def _without_footer(
    rows: Iterator[RawRow], layout: Layout, skipped: list[RawRow]
) -> Iterator[list[RawRow]]:
    """The rows in chunks, less the totals and remarks at the end."""
    size, held = max(_FOOTER_ROWS, _CHUNK_CELLS // layout.width), []
    while chunk := list(islice(rows, size)):
        held += chunk
        yield held[:-_FOOTER_ROWS]
        held = held[-_FOOTER_ROWS:]
    filled = [_cleaned(row) for row in held if any(row.cells)]
    while len(filled) > 1 and layout.is_footer(filled[-1], filled[-2]):
        skipped.append(filled.pop())
        held = [row for row in held if row.line <= filled[-1].line]
    yield held


def _columns(
    chunks: Iterator[list[RawRow]], layout: Layout, header: list[str] | None, skipped: list[RawRow]
) -> tuple[Array, list[Array]]:
    """The line of each row of data, and the clean text of each column."""
    width = layout.width
    lines: list[int] = []
    pieces: list[list[Array]] = [[np.empty(0, TEXT)] for _ in range(width)]
    for chunk in chunks:
        regular = []
        for line, cells in chunk:
            if cells == header and any(layout.numeric):  # files were joined
                skipped.append(RawRow(line, cells))
                continue
            if len(cells) != width:
                cells = [clean_text(cell) for cell in cells]
                if cells[0].startswith("#") and layout.is_ragged(cells) and " " in cells[0]:
                    skipped.append(RawRow(line, cells))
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
            text = "".join(column)
            is_clean = text.isascii() and text.isprintable() and " " not in text
            piece.append(np.array(column if is_clean else list(map(clean_text, column)), TEXT))
    return np.array(lines, int), [np.concatenate(pieces.pop(0)) for _ in range(width)]


def _skipping_note(skipped: list[RawRow]) -> str:
    texts = ((line, " ".join(filter(None, cells))) for line, cells in sorted(skipped))
    shown = (f"line {line} ({quoted(text, 30)})" for line, text in texts)
    return f"Skipped what is not data: {joined(shown, 4)}."
