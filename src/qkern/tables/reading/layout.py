"""Telling the data from what people put around it: titles, headers, units, totals and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qkern._utils.wording import quoted
from qkern.tables.numbers import GAPS, is_number, parse_number
from qkern.tables.reading.delimited import RawRow, usual_width
from qkern.tables.table import normalize_name

_TOTAL = re.compile(r"((grand |sub)?totals?|sum(me|ma)?|gesamt|mean|average|合計|合计):?", re.I)
_PROSE = re.compile(r"\w\s+\S|:|^(#|```|\*|\(|\x1a)")
_MOST_TOP_ROWS = 60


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
    first_data: int


class Layout:
    """The shape of a table, from its first rows that are not blank."""

    def __init__(self, sample: list[RawRow]) -> None:
        self.sample = sample
        self.width = usual_width([row.cells for row in sample[len(sample) // 3 :]]) or 1
        if len(sample) < 4:  # too few rows for a majority; a header is the best witness
            self.width = next((len(row.cells) for row in sample if len(row.cells) > 1), 1)
        full = [row.cells for row in sample if len(row.cells) == self.width]
        self.needed = max((j for row in full for j, cell in enumerate(row, 1) if cell), default=1)
        """The cells that a row must have. Any further ones come of a separator at its end."""
        self.numeric = [_mostly_numbers(column) for column in zip(*full[1:], strict=True)]
        self.numeric = self.numeric or [False] * self.width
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

    def is_ragged(self, cells: list[str]) -> bool:
        return len(cells) < self.needed or any(cells[self.width :])

    def _is_caption(self, cells: list[str]) -> bool:
        """Whether a row is too short or too empty for the table, and starts with words."""
        filled = [cell for cell in cells if cell]
        sparse = 2 * len(filled) <= self.needed and (self.needed > 2 or bool(cells[0]))
        if not filled or filled[0] in GAPS or (is_number(filled[0]) and " " not in filled[0]):
            return False
        if self.is_ragged(cells) or (filled[0].startswith("# ") and len(filled) == 1):
            return True
        return sparse and (len(filled) == 1 or not self.count_cells(cells).recurring)

    def find_header(self, header: bool | None, known: Sequence[str]) -> Header:
        """Find the header, if any, and the first row of data. `known` names are looked for."""
        rows = self.sample[:_MOST_TOP_ROWS]
        start = next((i for i, row in enumerate(rows) if not self._is_caption(row.cells)), 0)
        if header is False:
            return self._without_header(start)
        stop = start
        while stop < len(rows) and self._may_be_above_data(rows[stop].cells):
            stop += 1
        above = [i for i in range(start, stop) if not self._is_caption(rows[i].cells)]
        names = set(map(normalize_name, known))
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
        first = chosen + 1
        while first < min(len(rows) - 1, chosen + 3) and self._is_units(rows[first].cells):
            first += 1
        return Header(rows[chosen].cells, rows[:chosen] + rows[chosen + 1 : first], first)

    def _may_be_above_data(self, cells: list[str]) -> bool:
        found = self.count_cells(cells)
        is_detail = cells[0].endswith(":") or (found.words > 0 and not all(cells[: self.needed]))
        return self._is_caption(cells) or found.like_header or is_detail

    def _is_units(self, cells: list[str]) -> bool:
        found = self.count_cells(cells)
        all_dashes = set(cells) - {""} == {"-"}
        is_words = found.words > 0 and not found.numbers and not found.recurring
        return (is_words or all_dashes) and not self.is_ragged(cells)

    def _without_header(self, start: int) -> Header:
        """A short row above the data may be a title, or data that was cut short, or names."""
        if start:
            cells = self.sample[start - 1].cells
            found = self.count_cells(cells)
            if len(cells) == self.needed - 1 and found.like_header and self._has_row_names(start):
                return Header(["", *cells], self.sample[: start - 1], start)  # as R writes tables
            if len(cells) > 1 and not _PROSE.search(cells[0]) and all(cells[:2]):
                start -= 1  # left in, to be read as data or refused as ragged
        return Header(None, self.sample[:start], start)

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
        if found.recurring or not found.numbers:
            return False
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
                "Say which, with --header or --no-header."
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

    def is_footer(self, row: RawRow, above: RawRow) -> bool:
        """Whether the last row is a total or a remark."""
        filled = [cell for cell in row.cells if cell]
        if not filled or self.width == 1:
            return False
        position = min(row.cells.index(filled[0]), self.width - 1)
        if self.counts[position][filled[0]] > 1:
            return False
        if _TOTAL.fullmatch(filled[0]):
            return True
        set_apart = row.line > above.line + 1 or self.numeric[position]
        has_data = self.count_cells(row.cells).numbers and not set_apart
        is_prose = self._is_caption(row.cells) and _PROSE.search(filled[0]) and not has_data
        return bool(is_prose) and (set_apart or self.is_ragged(row.cells))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in GAPS]
    return 2 * sum(map(is_number, present)) >= max(1, len(present))


def _holds(cells: list[str], names: set[str]) -> bool:
    """Whether a row is mostly these names. Names that are numbers count only if all are there."""
    found = names & set(map(normalize_name, cells))
    is_whole = len(found) == len(cells) >= max(2, len(names) - 1)
    return is_whole or 2 * sum(not is_number(name) for name in found) > min(len(names), len(cells))
