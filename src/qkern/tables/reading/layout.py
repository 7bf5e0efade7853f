"""What the first rows of a file show of its table: its width, and what each column holds."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from qkern.tables.numbers import GAPS, is_number
from qkern.tables.reading.grid import RawRow, RowShape, usual_width

PROSE = re.compile(r"\w\s+\S|:|^(#|```|\*|\(|\x1a)")
"""Finds the signs of a title or a footnote: several words, a colon, or a mark in front."""
_FEWEST_FOR_MAJORITY = 4
"""With fewer rows, the rows of data cannot outnumber a title and a header."""


class Expected(NamedTuple):
    """What a model knows of the rows that it is to be given."""

    names: Sequence[str]
    """The names of its training columns, or nothing if they had none."""
    widths: Collection[int]
    """The numbers of columns that a file may have, if they go by position."""
    levels: Collection[str] = ()
    """The values of all its columns of categories."""
    units: Mapping[str, str] = {}
    """The row under the header, if its training file had one."""


class CellCounts(NamedTuple):
    """The evidence on whether a row is a header, from comparing each cell with its column."""

    non_numbers: int
    """Cells of text in numeric columns, which occur only once there. They suggest a header."""
    numbers: int
    """Numbers in numeric columns. They suggest data."""
    recurring: int
    """Other cells whose text occurs again in their column, as a category's does. Data, too."""

    @property
    def like_header(self) -> bool:
        """Whether more of the cells look like names than like data."""
        return self.non_numbers > self.numbers + self.recurring


class Layout:
    """The shape of a table and the kinds of its columns, against which a row can be judged.

    Attributes
    ----------
    sample : the first rows that are not blank, with any titles and the header.
    shape : the number of cells in a row.
    numeric : whether each column is mostly numbers.
    counts : for each column, how often each text is in it.
    """

    def __init__(self, sample: list[RawRow]) -> None:
        self.sample = sample
        width = _table_width([row.cells for row in sample])
        full_rows = [row.cells for row in sample if len(row.cells) == width]
        columns = list(zip(*full_rows, strict=True))
        last_filled = max((n for n, column in enumerate(columns, 1) if any(column)), default=1)
        self.shape = RowShape(width, needed=last_filled)
        # The first cell of each column may be its name.
        self.numeric = [_mostly_numbers(column[1:]) for column in columns]
        if any(self.numeric):
            full_rows = _without_repeated_headers(full_rows)
        self.counts = [Counter(column) for column in zip(*full_rows, strict=True)]

    def count_cells(self, cells: list[str]) -> CellCounts:
        """Count the cells of a row that look like column names, and those that look like data.

        Two kinds of cell could be either, and are not counted: a missing value, and a text that
        occurs only once in a column of text.
        """
        non_numbers = numbers = recurring = 0
        for cell, counts, is_numeric in zip(cells, self.counts, self.numeric, strict=False):
            if cell in GAPS:
                continue
            if is_numeric and is_number(cell):
                numbers += 1
            elif counts[cell] > 1:
                recurring += 1
            elif is_numeric:
                non_numbers += 1
        return CellCounts(non_numbers=non_numbers, numbers=numbers, recurring=recurring)

    def is_caption(self, cells: list[str]) -> bool:
        """Whether a row starts with words, and is too short or too empty for the table."""
        filled = [cell for cell in cells if cell]
        if not filled or filled[0] in GAPS or is_lone_number(filled[0]):
            return False
        is_comment = len(filled) == 1 and filled[0].startswith("# ")
        if is_comment or self.shape.is_ragged(cells):
            return True
        if 2 * len(filled) > self.shape.needed:
            return False
        if self.shape.needed <= 2 and not cells[0]:  # the header of pandas' index and one column
            return False
        return len(filled) == 1 or not self.count_cells(cells).recurring


def is_lone_number(cell: str) -> bool:
    """Whether a cell is a number and one word. "2024 survey" parses as a number with a unit."""
    return is_number(cell) and " " not in cell


def _table_width(rows: list[list[str]]) -> int:
    """The number of cells in a row of data."""
    if len(rows) < _FEWEST_FOR_MAJORITY:  # the header is then the best witness
        return next((len(cells) for cells in rows if len(cells) > 1), 1)
    under_any_titles = rows[len(rows) // 3 :]
    return usual_width(under_any_titles) or 1


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in GAPS]
    return bool(present) and 2 * sum(map(is_number, present)) >= len(present)


def _without_repeated_headers(rows: list[list[str]]) -> list[list[str]]:
    """Each row with no numbers only once. Joined files repeat their header, yet it is no data."""
    return [
        cells
        for index, cells in enumerate(rows)
        if any(map(is_number, cells)) or cells not in rows[:index]
    ]
