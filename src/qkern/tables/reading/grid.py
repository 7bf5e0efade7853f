"""What text files and sheets have in common: rows of cells, not all of which are data."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from qkern._utils.rows import Array
from qkern.tables.table import Cells, clean_text


class RawRow(NamedTuple):
    """The text of one row's cells, and the line on which the row starts."""

    line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip(" \t\0\xa0\x1a")  # DOS ends a file with 1A

    def cleaned(self) -> "RawRow":
        return RawRow(self.line, [clean_text(cell) for cell in self.cells])


class RowShape(NamedTuple):
    """How many cells a row of the table has, as its first rows show."""

    width: int
    """The cells of a usual row."""
    needed: int
    """The cells that a row must have. Any further ones come of a separator at its end."""

    def is_ragged(self, cells: list[str]) -> bool:
        """Whether a row has too few cells, or a value past the last column."""
        return len(cells) < self.needed or any(cell.strip() for cell in cells[self.width :])


class Body(NamedTuple):
    """The rows under the header, as columns."""

    columns: list[Cells]
    """For each column, an array of numbers if it holds nothing else, or else one of text."""
    lines: Array
    """The line on which each row starts."""
    blank_or_ragged: dict[int, RawRow]
    """The rows that are blank or ragged, by their position."""
    fetch_spelling: Callable[[int], Cells]
    """Fetches the text of the column of numbers at a position."""


class Grid(ABC):
    """A text file or a sheet: a few rows can be sampled as text, and then all read as columns."""

    is_text = False
    """Whether its numbers are stored as text, and so depend on the decimal mark."""
    usual_decimal: str | None = None
    """The decimal mark, if no cell shows one."""

    @abstractmethod
    def rows(self) -> Iterator[RawRow]:
        """Every row, from the top."""

    @abstractmethod
    def body(self, start: int, shape: RowShape, sample: list[RawRow], decimal: str | None) -> Body:
        """The rows after the first `start`, as columns. `sample` holds the first few of them."""


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells above 1, or of equally common ones the largest. 0 for none."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=0)
