"""What text files and sheets have in common: rows of cells, not all of which are data."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from qkern._utils.rows import Array


class RawRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip(" \t\0\xa0\x1a")


class Shape(NamedTuple):
    """What the first rows show of the rest."""

    width: int
    needed: int
    """The cells that a row must have. Any further ones come of a separator at its end."""

    def is_ragged(self, cells: list[str]) -> bool:
        return len(cells) < self.needed or any(cell.strip() for cell in cells[self.width :])


class Body(NamedTuple):
    """The rows from some row on, as columns."""

    cells: list[Any]
    """For each column, an array of numbers if it holds nothing else, or else one of text."""
    lines: Array
    odd_rows: dict[int, RawRow]
    """Those that are blank or ragged, by their position."""
    spelled: Callable[[int], Any]
    """Fetches the text of a column of numbers."""


class Grid(ABC):
    is_text = False
    usual_decimal: str | None = None
    """The decimal mark, if no cell shows one."""

    @abstractmethod
    def rows(self) -> Iterator[RawRow]:
        """Every row, with the line on which it starts."""

    @abstractmethod
    def body(self, start: int, shape: Shape, sample: list[RawRow], decimal: str | None) -> Body:
        """All but the first `start` rows. `sample` has some of them."""


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells above 1, and the largest of those. 0 if there is none."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=0)
