"""Telling the data from what people put above it: titles, a header and units."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import setting
from qkern._utils.wording import quoted
from qkern.tables.numbers import GAPS, is_number, parse_number
from qkern.tables.reading.grid import RawRow, Shape, usual_width

PROSE = re.compile(r"\w\s+\S|:|^(#|```|\*|\(|\x1a)")
_MOST_TOP_ROWS = 60


class Expected(NamedTuple):
    """What a model knows of the rows that it is to be given."""

    names: Sequence[str]
    """Empty if its columns had none."""
    widths: Collection[int]
    """Of a file whose columns go by position."""
    levels: Collection[str] = ()
    """The values of all its columns of categories."""
    units: Mapping[str, str] = {}
    """The row under the header, if its training file had one."""


class CellCounts(NamedTuple):
    """What a row's cells are, against the columns under them."""

    words: int
    """Words on top of numbers."""
    numbers: int
    """Numbers on top of numbers."""
    recurring: int
    """Words that come again in their column."""

    @property
    def like_header(self) -> bool:
        return self.words > self.numbers + self.recurring


class Header(NamedTuple):
    names: list[str] | None
    skipped: list[RawRow]
    last_line: int
    """The data is what follows it."""
    units: list[str] = []


class Layout:
    """The shape of a table, from its first rows that are not blank."""

    def __init__(self, sample: list[RawRow]) -> None:
        self.sample = sample
        width = usual_width([row.cells for row in sample[len(sample) // 3 :]]) or 1
        if len(sample) < 4:  # too few rows for a majority; a header is the best witness
            width = next((len(row.cells) for row in sample if len(row.cells) > 1), 1)
        full = [row.cells for row in sample if len(row.cells) == width]
        columns = list(zip(*full, strict=True))
        needed = max((j for j, column in enumerate(columns, 1) if any(column)), default=1)
        self.shape = Shape(width, needed)
        self.numeric = [_mostly_numbers(column[1:]) for column in columns] or [False] * width
        if any(self.numeric):  # joined files repeat their header, which does not make it data
            full = [c for i, c in enumerate(full) if any(map(is_number, c)) or c not in full[:i]]
        self.counts = [Counter(column) for column in zip(*full, strict=True)]

    def count_cells(self, cells: list[str]) -> CellCounts:
        words = numbers = recurring = 0
        for cell, counts, numeric in zip(cells, self.counts, self.numeric, strict=False):
            if cell in GAPS:
                continue
            if numeric and is_number(cell):
                numbers += 1
            elif counts[cell] > 1:
                recurring += 1
            else:
                words += numeric
        return CellCounts(words, numbers, recurring)

    def is_caption(self, cells: list[str]) -> bool:
        """Whether a row is too short or too empty for the table, and starts with words."""
        filled = [cell for cell in cells if cell]
        sparse = 2 * len(filled) <= self.shape.needed and (self.shape.needed > 2 or bool(cells[0]))
        if not filled or filled[0] in GAPS or (is_number(filled[0]) and " " not in filled[0]):
            return False
        if self.shape.is_ragged(cells) or (filled[0].startswith("# ") and len(filled) == 1):
            return True
        return sparse and (len(filled) == 1 or not self.count_cells(cells).recurring)

    def find_header(self, header: bool | None, expected: Expected | None) -> Header:
        """Find the header, if any. Under it, no row for a model is skipped on a guess."""
        chosen, first = self._guess_header(header, expected)
        if expected is not None and (chosen is None or self._is_row_for(expected, chosen, header)):
            chosen, first = None, self._first_whole_row()
            if header is None and self._is_counting(self.sample[first].cells):
                chosen, first = self._settle_counting(first), first + 1
        if chosen is None:
            return Header(None, self.sample[:first], self.sample[first - 1].line if first else 0)
        names, last = self.sample[chosen].cells, chosen
        names = ["", *names] if self._lacks_a_corner(chosen) else names
        for row in self.sample[chosen + 1 : min(chosen + 3, len(self.sample) - 1)]:
            if not self._is_units(row.cells, names, expected):
                if expected is not None and set(row.cells[: self.shape.needed]) == {"-", ""}:
                    raise ValueError(
                        f"Line {row.line} has only dashes and empty cells, so it may be units or "
                        "a row with no values. Remove it, or write NA in each cell."
                    )
                break
            last += 1
        skipped = self.sample[:chosen] + self.sample[chosen + 1 : last + 1]
        units = self.sample[last].cells if last > chosen else []
        return Header(names, skipped, self.sample[last].line, units)

    def _guess_header(
        self, header: bool | None, expected: Expected | None
    ) -> tuple[int | None, int]:
        """The positions of the header, and of the first row that is no title."""
        rows = self.sample[:_MOST_TOP_ROWS]
        start = next((i for i, row in enumerate(rows) if not self.is_caption(row.cells)), 0)
        if header is False:
            return self._without_header(start)
        stop = start
        while stop < len(rows) and self._may_be_above_data(rows[stop].cells):
            stop += 1
        above = [i for i in range(start, stop) if not self.is_caption(rows[i].cells)]
        names = set(map(normalize_name, expected.names if expected else ()))
        if named := [i for i in range(start, max(stop, start + 1)) if _holds(rows[i].cells, names)]:
            chosen = named[0]
        elif headers := [i for i in above if self.count_cells(rows[i].cells).like_header]:
            # Group names repeat and units leave gaps. Between equals, a blank line sets one apart.
            chosen = max(
                headers,
                key=lambda i: (
                    len(set(rows[i].cells) - {""}),
                    i > 0 and rows[i].line > rows[i - 1].line + 1,
                ),
            )
        elif header or self._is_header(rows[start]):
            chosen = start
        else:
            return self._without_header(start)
        return chosen, start

    def _is_row_for(self, expected: Expected, index: int, header: bool | None) -> bool:
        """Whether what looked like a header has values or gaps that a model's row could have."""
        cells = self.sample[index].cells[: self.shape.needed]
        if header or _holds(cells, set(map(normalize_name, expected.names))):
            return False
        return any(cell in expected.levels or (j and cell in GAPS) for j, cell in enumerate(cells))

    def _first_whole_row(self) -> int:
        whole = (i for i, row in enumerate(self.sample) if not self.shape.is_ragged(row.cells))
        return self._without_header(next(whole, 0))[1]

    def _is_counting(self, cells: list[str]) -> bool:
        """Whether the cells may be 0, 1, 2, as pandas names columns, after none for its index."""
        names, numbers = cells[not cells[0] :], [*map(str, range(len(cells) - (not cells[0])))]
        is_moved = set(names) == set(numbers) and (not cells[0] or self._unlike_decimals(cells))
        return bool(names) and (names == numbers or is_moved)

    def _settle_counting(self, index: int) -> int:
        cells = self.sample[index].cells
        if cells[0] and not self._unlike_decimals(cells):
            raise ValueError(
                f"Line {self.sample[index].line} counts up from 0, so it may be names or data. "
                f"Say which, with {setting('header', True)} or {setting('header', False)}."
            )
        return index

    def _may_be_above_data(self, cells: list[str]) -> bool:
        found = self.count_cells(cells)
        is_detail = cells[0].endswith(":") or (
            found.words > 0 and not all(cells[: self.shape.needed])
        )
        return self.is_caption(cells) or found.like_header or is_detail

    def _is_units(self, cells: list[str], names: list[str], expected: Expected | None) -> bool:
        if expected is not None:
            pairs = zip(names, cells, strict=False)
            known = [(expected.units[name], cell) for name, cell in pairs if name in expected.units]
            return any(unit for unit, _ in known) and all(unit == cell for unit, cell in known)
        found = self.count_cells(cells)
        all_dashes = set(cells) - {""} == {"-"}
        is_words = found.words > 0 and not found.numbers and not found.recurring
        has_values = any(cell[:1] in "<>≤≥~" and parse_number(cell) for cell in cells)
        return (is_words or all_dashes) and not has_values and not self.shape.is_ragged(cells)

    def _without_header(self, start: int) -> tuple[int | None, int]:
        """A short row above the data may be a title, or data that was cut short, or names."""
        if start:
            cells = self.sample[start - 1].cells
            if self._lacks_a_corner(start - 1):
                return start - 1, start
            if len(cells) > 1 and not PROSE.search(cells[0]) and all(cells[:2]):
                start -= 1  # left in, to be read as data or refused as ragged
        return None, start

    def _lacks_a_corner(self, index: int) -> bool:
        """Whether a header has no cell over the rows' names, as R writes tables."""
        cells = self.sample[index].cells
        is_short = len(cells) == self.shape.needed - 1 and self.count_cells(cells).like_header
        return is_short and self._has_row_names(index + 1)

    def _has_row_names(self, start: int) -> bool:
        firsts = [row.cells[0] for row in self.sample[start:]]
        counts = all(cell.isdigit() for cell in firsts)
        return len(set(firsts)) == len(firsts) and (counts or not self.numeric[0])

    def _is_header(self, row: RawRow) -> bool:
        """For a first row that is not plainly words on top of numbers."""
        cells, found = row.cells, self.count_cells(row.cells)
        numbers = [cell for cell in cells if is_number(cell)]
        if not any(self.numeric):
            alone = row is self.sample[-1]
            return not numbers if alone else 2 * found.recurring < len(set(cells) - GAPS)
        if found.recurring or not found.numbers:  # but words after the corner of pandas' index
            return (
                not (cells[0] or found.recurring)
                and all(cells[1:])
                and self._has_row_names(self.sample.index(row) + 1)
            )
        lone = [
            counts[cell] == 1 and 4 * len(counts) < len(self.sample)
            for cell, counts in zip(cells, self.counts, strict=False)
        ]
        outside = sum(map(self._is_outside, cells, self.counts, self.numeric))
        unlike_data = found.words or any(lone) or self._unlike_decimals(cells)
        counting = any(numbers == [str(i + k) for i in range(len(numbers))] for k in (0, 1))
        if len(numbers) > 1 and counting and unlike_data and len(self.sample) > 8:
            return True  # 0, 1, 2, as pandas names columns
        if 2 * outside > found.numbers and len(self.sample) > 20 and (found.words or any(lone)):
            return True  # wavelengths, years
        if found.words:
            word = next(
                cell
                for cell, numeric in zip(cells, self.numeric, strict=False)
                if numeric and cell not in GAPS and not is_number(cell)
            )
            raise ValueError(
                f"Line {row.line} mixes numbers with {quoted(word)}, so it may be names or data. "
                f"Say which, with {setting('header', True)} or {setting('header', False)}."
            )
        return False

    def _unlike_decimals(self, cells: list[str]) -> bool:
        """Whether whole numbers stand on columns that otherwise hold none."""
        wholes = [sum(n for c, n in counts.items() if c.isdigit()) for counts in self.counts]
        return sum(c.isdigit() and n == 1 for c, n in zip(cells, wholes, strict=False)) > 1

    @staticmethod
    def _is_outside(cell: str, counts: Counter[str], numeric: bool) -> bool:
        """Whether a number is far beyond the others of its column."""
        readings = {text: parse_number(text) for text in counts} if numeric else {}
        values = {text: min(r.values.values()) for text, r in readings.items() if r}
        if cell not in values or counts[cell] > 1 or len(values) < 2:
            return False
        value = values.pop(cell)
        low, high = min(values.values()), max(values.values())
        return not 2 * low - high <= value <= 2 * high - low


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in GAPS]
    return 2 * sum(map(is_number, present)) >= max(1, len(present))


def _holds(cells: list[str], names: set[str]) -> bool:
    """Whether a row is mostly these names. Names that are numbers count only if all are there."""
    found = names & set(map(normalize_name, cells))
    is_whole = len(found) == len(cells) >= max(2, len(names) - 1)
    return is_whole or 2 * sum(not is_number(name) for name in found) > min(len(names), len(cells))
