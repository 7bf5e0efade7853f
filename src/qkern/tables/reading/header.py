"""Telling the data from what people put above it: titles, a header and units.

An `index` here is a row's position in the layout's sample, which has no blank rows.
"""

from collections import Counter
from typing import NamedTuple

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import setting
from qkern._utils.wording import quoted
from qkern.tables.numbers import GAPS, is_number, parse_number
from qkern.tables.reading.grid import RawRow
from qkern.tables.reading.layout import PROSE, Expected, Layout

# Not tuned: these trade a missed header against a row of data taken for one.
_MOST_TOP_ROWS = 60
"""The rows in which a header is sought."""
_MOST_UNIT_ROWS = 2
_ROWS_TO_JUDGE_COUNTING = 8
"""With no more rows than this, a first row of 0, 1, 2 may be unlike the others by chance."""
_ROWS_TO_JUDGE_RANGE = 20
"""With no more rows than this, a first row may lie far outside the others by chance."""
_ROWS_PER_CATEGORY = 4
"""A column with more rows than this to a value holds categories."""


class Header(NamedTuple):
    """All that stands above the data."""

    names: list[str] | None
    """The column names, or None if there is no header."""
    skipped: list[RawRow]
    """The titles and the rows of units."""
    last_line: int
    """The data is what follows this line."""
    units: list[str]


class _Guess(NamedTuple):
    """Where the header is, if anywhere."""

    row: int
    """The header's index in the sample."""
    is_header: bool
    """Otherwise that row is the first of the data."""


def find_header(layout: Layout, header: bool | None, expected: Expected | None) -> Header:
    """Find the header, if any. `header` is what the user said, and None leaves it to the cells."""
    guess = _guess_header(layout, header, expected)
    if expected is not None:
        guess = _revised_for_model(layout, guess, header, expected)
    sample = layout.sample
    titles = sample[: guess.row]
    if not guess.is_header:
        last_line = titles[-1].line if titles else 0
        return Header(names=None, skipped=titles, last_line=last_line, units=[])

    names = sample[guess.row].cells
    if _lacks_a_corner(layout, guess.row):
        names = ["", *names]
    unit_rows = _unit_rows(layout, guess.row + 1, names, expected)
    if not unit_rows:
        return Header(names, skipped=titles, last_line=sample[guess.row].line, units=[])
    last = unit_rows[-1]
    return Header(names, skipped=titles + unit_rows, last_line=last.line, units=last.cells)


def _guess_header(layout: Layout, header: bool | None, expected: Expected | None) -> _Guess:
    """The row with the model's names, or else the fullest row of words, or else the first row."""
    rows = layout.sample[:_MOST_TOP_ROWS]
    start = next((i for i, row in enumerate(rows) if not layout.is_caption(row.cells)), 0)
    if header is False:
        return _no_header_from(layout, start)
    stop = start
    while stop < len(rows) and _may_be_above_data(layout, rows[stop].cells):
        stop += 1

    if expected is not None:
        for index in range(start, max(stop, start + 1)):
            if _holds_names(rows[index].cells, expected):
                return _Guess(index, is_header=True)

    def merit(index: int) -> tuple[int, bool]:
        # Group names repeat and units leave empty cells. Between equals, a blank line sets one
        # apart.
        n_names = len(set(rows[index].cells) - {""})
        follows_blank_line = index > 0 and rows[index].line > rows[index - 1].line + 1
        return n_names, follows_blank_line

    candidates = [
        index
        for index in range(start, stop)
        if not layout.is_caption(rows[index].cells)
        and layout.count_cells(rows[index].cells).like_header
    ]
    if candidates:
        return _Guess(max(candidates, key=merit), is_header=True)
    if header or _is_unusual_header(layout, start):
        return _Guess(start, is_header=True)
    return _no_header_from(layout, start)


def _may_be_above_data(layout: Layout, cells: list[str]) -> bool:
    """Whether a row may be a title, a header, or a detail such as "Rows:, 150"."""
    found = layout.count_cells(cells)
    has_empty_cells = not all(cells[: layout.shape.needed])
    is_detail = cells[0].endswith(":") or (found.non_numbers > 0 and has_empty_cells)
    return is_detail or found.like_header or layout.is_caption(cells)


def _no_header_from(layout: Layout, start: int) -> _Guess:
    """The guess if the first whole row, at `start`, is data.

    A short row just above it may be a title, or R's header, or data that was cut short.
    """
    if start == 0:
        return _Guess(start, is_header=False)
    if _lacks_a_corner(layout, start - 1):
        return _Guess(start - 1, is_header=True)
    cells = layout.sample[start - 1].cells
    if len(cells) > 1 and all(cells[:2]) and not PROSE.search(cells[0]):
        return _Guess(start - 1, is_header=False)  # to be read as data, or refused as ragged
    return _Guess(start, is_header=False)


def _lacks_a_corner(layout: Layout, index: int) -> bool:
    """Whether a row is a header with no cell over the rows' names, as R writes tables."""
    cells = layout.sample[index].cells
    return (
        len(cells) == layout.shape.needed - 1
        and layout.count_cells(cells).like_header
        and _has_row_names(layout, index + 1)
    )


def _has_row_names(layout: Layout, start: int) -> bool:
    """Whether from `start` on, each row's first cell is a different word or whole number."""
    firsts = [row.cells[0] for row in layout.sample[start:]]
    if len(set(firsts)) < len(firsts):
        return False
    return not layout.numeric[0] or all(cell.isdigit() for cell in firsts)


def _is_unusual_header(layout: Layout, index: int) -> bool:
    """Whether a first row is a header, although it is not plainly names over numeric columns."""
    cells = layout.sample[index].cells
    found = layout.count_cells(cells)
    if not any(layout.numeric):
        if index == len(layout.sample) - 1:  # there is nothing to compare it with
            return not any(map(is_number, cells))
        return 2 * found.recurring < len(set(cells) - GAPS)
    if found.recurring:
        return False
    if not found.numbers:  # pandas leaves the corner over its index empty
        return not cells[0] and all(cells[1:]) and _has_row_names(layout, index + 1)
    if _are_numeric_names(layout, cells):
        return True
    for cell, is_numeric in zip(cells, layout.numeric, strict=False):
        if is_numeric and cell not in GAPS and not is_number(cell):
            raise _names_or_data(layout.sample[index], f"mixes numbers with {quoted(cell)}")
    return False


def _are_numeric_names(layout: Layout, cells: list[str]) -> bool:
    """Whether a first row's numbers are names: 0, 1, 2, or such as wavelengths and years."""
    n_rows = len(layout.sample)
    found = layout.count_cells(cells)
    has_new_category = any(
        counts[cell] == 1 and _ROWS_PER_CATEGORY * len(counts) < n_rows
        for cell, counts in zip(cells, layout.counts, strict=False)
    )
    has_a_name = found.non_numbers > 0 or has_new_category

    numbers = [cell for cell in cells if is_number(cell)]
    counts_up = numbers in (_counting(0, len(numbers)), _counting(1, len(numbers)))
    is_counting = len(numbers) > 1 and counts_up and n_rows > _ROWS_TO_JUDGE_COUNTING
    if is_counting and (has_a_name or _tops_decimals(layout, cells)):
        return True

    n_outside = sum(
        is_numeric and _is_far_outside(cell, counts)
        for cell, counts, is_numeric in zip(cells, layout.counts, layout.numeric, strict=False)
    )
    return has_a_name and n_rows > _ROWS_TO_JUDGE_RANGE and 2 * n_outside > found.numbers


def _counting(first: int, length: int) -> list[str]:
    """`length` whole numbers as text, from `first` upwards."""
    return [str(first + step) for step in range(length)]


def _tops_decimals(layout: Layout, cells: list[str]) -> bool:
    """Whether several of a row's cells are the only whole numbers in their columns."""
    n_alone = 0
    for cell, counts in zip(cells, layout.counts, strict=False):
        n_whole = sum(count for text, count in counts.items() if text.isdigit())
        if cell.isdigit() and n_whole == 1:
            n_alone += 1
    return n_alone > 1


def _is_far_outside(cell: str, counts: Counter[str]) -> bool:
    """Whether a number lies beyond the others of its column by more than their range."""
    values = {}
    for text in counts:
        if number := parse_number(text):
            values[text] = min(number.values.values())
    if cell not in values or counts[cell] > 1 or len(values) < 2:
        return False
    value = values.pop(cell)
    low = min(values.values())
    high = max(values.values())
    return not 2 * low - high <= value <= 2 * high - low


def _names_or_data(row: RawRow, what_it_does: str) -> ValueError:
    """The error for a first row that can be read in both ways."""
    return ValueError(
        f"Line {row.line} {what_it_does}, so it may be names or data. "
        f"Say which, with {setting('header', True)} or {setting('header', False)}."
    )


def _revised_for_model(
    layout: Layout, guess: _Guess, header: bool | None, expected: Expected
) -> _Guess:
    """The guess for rows to predict. No row that could be one of them is a header or a title."""
    if guess.is_header:
        cells = layout.sample[guess.row].cells[: layout.shape.needed]
        if header or _holds_names(cells, expected) or not _has_model_values(cells, expected):
            return guess
    is_whole = (not layout.shape.is_ragged(row.cells) for row in layout.sample)
    first_whole = next((index for index, whole in enumerate(is_whole) if whole), 0)
    above = _no_header_from(layout, first_whole)
    first = first_whole if above.is_header else above.row
    is_header = header is None and _is_pandas_numbering(layout, layout.sample[first])
    return _Guess(first, is_header)


def _holds_names(cells: list[str], expected: Expected) -> bool:
    """Whether a row is mostly the model's names. Numbers count only if all names are there."""
    names = set(map(normalize_name, expected.names))
    found = names & set(map(normalize_name, cells))
    n_features = max(2, len(names) - 1)  # the target need not be there
    if len(found) == len(cells) >= n_features:
        return True
    n_words = sum(not is_number(name) for name in found)
    return 2 * n_words > min(len(names), len(cells))


def _has_model_values(cells: list[str], expected: Expected) -> bool:
    """Whether a row has one of the model's categories, or a missing value outside the corner."""
    has_level = any(cell in expected.levels for cell in cells)
    return has_level or any(cell in GAPS for cell in cells[1:])


def _is_pandas_numbering(layout: Layout, row: RawRow) -> bool:
    """Whether a row is 0, 1, 2, as pandas names columns. It is refused if it may also be data."""
    has_empty_corner = not row.cells[0]  # over pandas' index
    names = row.cells[1:] if has_empty_corner else row.cells
    numbering = _counting(0, len(names))
    if not names or set(names) != set(numbering):
        return False
    if has_empty_corner or _tops_decimals(layout, row.cells):
        return True
    if names == numbering:
        raise _names_or_data(row, "counts up from 0")
    return False


def _unit_rows(
    layout: Layout, start: int, names: list[str], expected: Expected | None
) -> list[RawRow]:
    """The rows of units from `start` on, which is just under the header. The last row is none."""
    unit_rows = []
    for row in layout.sample[start:-1][:_MOST_UNIT_ROWS]:
        if expected is None:
            is_units = _looks_like_units(layout, row.cells)
        else:
            is_units = _repeats_training_units(row.cells, names, expected)
            if not is_units and set(row.cells[: layout.shape.needed]) == {"-", ""}:
                raise ValueError(
                    f"Line {row.line} has only dashes and empty cells, so it may be units or "
                    "a row with no values. Remove it, or write NA in each cell."
                )
        if not is_units:
            break
        unit_rows.append(row)
    return unit_rows


def _looks_like_units(layout: Layout, cells: list[str]) -> bool:
    """Whether a row has only words in the numeric columns, or only dashes."""
    has_bounds = any(cell[:1] in "<>≤≥~" and parse_number(cell) for cell in cells)
    if has_bounds or layout.shape.is_ragged(cells):
        return False
    found = layout.count_cells(cells)
    is_words = found.non_numbers > 0 and not found.numbers and not found.recurring
    return is_words or set(cells) - {""} == {"-"}


def _repeats_training_units(cells: list[str], names: list[str], expected: Expected) -> bool:
    """Whether a row is the row of units that the training file had."""
    known = [
        (expected.units[name], cell)
        for name, cell in zip(names, cells, strict=False)
        if name in expected.units
    ]
    return any(unit for unit, _ in known) and all(unit == cell for unit, cell in known)
