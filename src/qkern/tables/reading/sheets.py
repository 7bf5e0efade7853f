"""A spreadsheet's sheet as a grid of cells."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from qkern._utils.columns import find_name
from qkern._utils.wording import listed, quoted
from qkern.tables.reading import containers
from qkern.tables.reading.grid import Body, Grid, RawRow, Shape
from qkern.tables.reading.limits import FileAllowance
from qkern.tables.reading.notes import SheetOrigin
from qkern.tables.reading.sheet_size import check_ods, check_xlsx, require_sheet_cells
from qkern.tables.table import to_text

_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Sheet(Grid):
    """The wanted sheet, or else the first that holds a table."""

    def __init__(
        self, content: containers.Content, kind: str, wanted: str | None, allowance: FileAllowance
    ) -> None:
        from python_calamine import CalamineWorkbook

        merges = kind != containers.ODS  # calamine refuses to give the merged cells of these
        with containers.opened(content) as file, containers.reading(containers.SPREADSHEET):
            if kind == containers.ODS:
                check_ods(file, allowance)
            elif file.read(2) == b"PK":  # a zip, which an .xls file is not
                check_xlsx(file, allowance)
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
            names = list(book.sheet_names)
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
        if wanted is None:
            sizes = [sheet.height * (sheet.width > 1) for sheet in sheets]
            index = next((i for i, size in enumerate(sizes) if 3 * size >= max(sizes)), None)
        else:
            index = find_name(wanted, names)
        if index is None:
            raise ValueError(
                f"It has no sheet {quoted(wanted or '')}. Its sheets: {listed(names)}."
            )
        sheet = sheets[index]
        merged = sheet.merged_cell_ranges if merges else []
        n_merged = sum(min(last + 1 - first, sheet.height) for (first, _), (last, _) in merged)
        # The binary forms, .xls and .xlsb, show their size only now.
        require_sheet_cells(max(sheet.height * sheet.width, n_merged), allowance)
        allowance.require_columns(sheet.width)
        top, left = sheet.start or (0, 0)
        self.first_line, self.cells = top + 1, sheet.to_python()
        for (first, column), (last, _) in merged:
            rows = self.cells[max(0, first - top) : max(0, last + 1 - top)]
            for row in rows if rows and 0 <= column - left < len(rows[0]) else ():
                row[column - left] = rows[0][column - left]  # a merged value stands for each row
        self.form = SheetOrigin(names.pop(index), tuple(names))

    def rows(self) -> Iterator[RawRow]:
        return map(self._row, range(len(self.cells)))

    def _row(self, index: int) -> RawRow:
        return RawRow(self.first_line + index, [_text(value) for value in self.cells[index]])

    def body(self, start: int, shape: Shape, sample: list[RawRow], decimal: str | None) -> Body:
        rows = self.cells[start:]
        columns = [[row[j] for row in rows] for j in range(shape.width)]
        unfinished = (
            i for i, value in enumerate(columns[shape.needed - 1]) if not str(value).strip()
        )
        blank = {i: row for i in unfinished if (row := self._row(start + i)).is_blank}

        def spelled(j: int) -> Any:
            return np.array([to_text(value) for value in columns[j]], object)

        lines = self.first_line + start + np.arange(len(rows))
        return Body([_array(column) for column in columns], lines, blank, spelled)


def _array(values: list[Any]) -> Any:
    if set(map(type, values)) <= {int, float}:  # the usual case, and far quicker to test
        return np.array(values, float)
    if all(type(value) in (int, float) or value == "" for value in values):
        return np.array([np.nan if value == "" else value for value in values], float)
    return np.array([_text(value) for value in values], object)


def _text(value: Any) -> str:
    text = to_text(value)
    # A stored 1.234 is no thousand, whatever the sheet's text cells use for a decimal mark.
    return f"{text}0" if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(text) else text
