"""A spreadsheet's sheet as a grid of cells."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qkern._utils.columns import find_name
from qkern._utils.rows import Array
from qkern._utils.wording import listed, quoted
from qkern.tables.reading import containers
from qkern.tables.reading.grid import Body, Grid, RawRow, RowShape
from qkern.tables.reading.notes import SheetOrigin
from qkern.tables.reading.sheet_size import check_ods, check_xlsx, require_sheet_cells
from qkern.tables.table import to_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Sheet(Grid):
    """The wanted sheet of a workbook, or else the first that holds a table."""

    def __init__(self, file: containers.Unpacked, wanted: str | None) -> None:
        knows_merges = file.kind != containers.ODS  # calamine refuses to give those of .ods
        sheets = _load_sheets(file, knows_merges)
        name = _choose_sheet(sheets, wanted)
        sheet = sheets.pop(name)
        self.origin = SheetOrigin(name, other_sheets=tuple(sheets))

        merged = sheet.merged_cell_ranges if knows_merges else []
        n_merged = sum(min(last + 1 - first, sheet.height) for (first, _), (last, _) in merged)
        # The binary forms, .xls and .xlsb, show their size only once they are loaded.
        require_sheet_cells(max(sheet.height * sheet.width, n_merged), file.allowance)
        file.allowance.require_columns(sheet.width)

        # calamine leaves out the empty rows and columns before the first value.
        top, left = sheet.start or (0, 0)
        self.first_line = top + 1
        self.cells = sheet.to_python()
        for (first_row, column), (last_row, _) in merged:
            self._fill_down(column - left, first_row - top, last_row - top)

    def _fill_down(self, column: int, first_row: int, last_row: int) -> None:
        """Copy a merged cell's value to each of its rows, as far as they are within the grid."""
        rows = self.cells[max(0, first_row) : max(0, last_row + 1)]
        if rows and 0 <= column < len(rows[0]):
            for row in rows:
                row[column] = rows[0][column]

    def rows(self) -> Iterator[RawRow]:
        return map(self._row, range(len(self.cells)))

    def _row(self, index: int) -> RawRow:
        return RawRow(self.first_line + index, [_cell_text(value) for value in self.cells[index]])

    def body(self, start: int, shape: RowShape, sample: list[RawRow], decimal: str | None) -> Body:
        rows = self.cells[start:]
        columns = [[row[position] for row in rows] for position in range(shape.width)]
        # A sheet has no ragged rows, and only a row that lacks its last value can be blank.
        blank_rows = {}
        for index, last_value in enumerate(columns[shape.needed - 1]):
            if not str(last_value).strip() and (row := self._row(start + index)).is_blank:
                blank_rows[index] = row

        def fetch_spelling(position: int) -> Array:
            return np.array([to_text(value) for value in columns[position]], object)

        return Body(
            columns=[_numbers_or_text(values) for values in columns],
            lines=self.first_line + start + np.arange(len(rows)),
            blank_or_ragged=blank_rows,
            fetch_spelling=fetch_spelling,
        )


def _load_sheets(file: containers.Unpacked, with_merges: bool) -> "dict[str, CalamineSheet]":
    """A workbook's sheets by name, once its size is checked."""
    from python_calamine import CalamineWorkbook

    with containers.opened(file.content) as stream, containers.reading(containers.SPREADSHEET):
        if file.kind == containers.ODS:
            check_ods(stream, file.allowance)
        elif stream.read(2) == b"PK":  # a zip, which an .xls file is not
            check_xlsx(stream, file.allowance)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=with_merges)
            for name in book.sheet_names
        }


def _choose_sheet(sheets: "dict[str, CalamineSheet]", wanted: str | None) -> str:
    """The name of the wanted sheet, or else of the first with a third of the longest's rows."""
    names = list(sheets)
    if wanted is None:
        # A single column is a page of notes.
        heights = [sheet.height if sheet.width > 1 else 0 for sheet in sheets.values()]
        index = next((i for i, height in enumerate(heights) if 3 * height >= max(heights)), None)
    else:
        index = find_name(wanted, names)
    if index is None:
        raise ValueError(f"It has no sheet {quoted(wanted or '')}. Its sheets: {listed(names)}.")
    return names[index]


def _numbers_or_text(values: Sequence[object]) -> Array:
    """A column as floats if it has only numbers and empty cells, and otherwise as text."""
    if set(map(type, values)) <= {int, float}:  # the usual case, and far quicker to test
        return np.array(values, float)
    if all(type(value) in (int, float) or value == "" for value in values):
        return np.array([np.nan if value == "" else value for value in values], float)
    return np.array([_cell_text(value) for value in values], object)


def _cell_text(value: object) -> str:
    """A cell as text. A stored 1.234 becomes 1.2340, so that it cannot be read as a thousand."""
    text = to_text(value)
    return f"{text}0" if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(text) else text
