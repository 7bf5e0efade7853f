"""Splitting lines of text into cells, and finding the separator by which to do it."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from qkern.tables.numbers import is_number
from qkern.tables.reading.grid import RawRow, usual_width

SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
NO_SEPARATOR = "\x1f"
"""The separator for a file of one column. Parsers need one, and no text holds this character."""

_BADLY_SPLIT = re.compile(r"[,;|\t]|^[0-9]+ +-?[0-9]")
"""Finds in a cell what is left if the separator was wrong: another one, or two numbers."""
# These bound the time of scoring. They are not tuned.
_SCORED_ROWS = 30
_SCORED_COLUMNS = 100
# The next two are not tuned. Each decides under 1% of small, untidy test files.
_EVEN_ROWS_FLOOR = 0.5
"""Added to the share of rows with the usual length, so that a few titles cost little."""
_DISCOUNT_OF_SPACES = 0.85
"""Spaces also stand inside values, so they must fit clearly better."""

csv.field_size_limit(2**31 - 1)  # the most that every platform takes; `text_size` has our limit


def split_lines(lines: Iterable[str], separator: str | None) -> Iterator[RawRow]:
    """The rows in these lines. With no separator a line is one cell, and " " is any white space."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(
        lines, delimiter=separator or NO_SEPARATOR, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield RawRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {line} has a quotation mark that is not closed at the end of its value "
            f'({error}). Close it, and write a mark inside a value as "".'
        ) from None


def choose_separator(lines: list[str]) -> str | None:
    """The separator that gives rows of equal length and clean cells. None for a single column."""
    if _is_one_column_of_numbers(lines):
        return None
    text = "".join(lines)
    best = None
    best_score = 0.0
    for separator in SEPARATOR_NAMES:
        is_present = separator in text or (separator == " " and "\t" in text)
        score = _score(_filled_rows(lines, separator), separator) if is_present else 0.0
        if score > best_score:
            best, best_score = separator, score
    return best


def _is_one_column_of_numbers(lines: list[str]) -> bool:
    """Whether the lines are one name over numbers, so that any commas are decimal marks."""
    cells = [row[0] for row in _filled_rows(lines, None)]
    if len(cells) < 2 or set(cells[0]) & set(",;|\t"):
        return False
    # "1 250" is a number, but with a space in every line it is two.
    return all(map(is_number, cells[1:])) and not all(" " in cell for cell in cells)


def _filled_rows(lines: list[str], separator: str | None) -> list[list[str]]:
    """The cells of the rows that are not blank, up to any that cannot be split."""
    rows = []
    with suppress(ValueError):  # quotes are out of place under the wrong separator
        for row in split_lines(lines, separator):
            cells = [cell.strip() for cell in row.cells]
            if any(cells):
                rows.append(cells)
    return rows


def _score(rows: list[list[str]], separator: str) -> float:
    """How much rows that were split by this separator look like a table. 0 if not at all."""
    width = usual_width(rows)
    even_rows = [cells for cells in rows if len(cells) == width]
    if 3 * len(even_rows) <= len(rows):
        return 0.0
    cells = [cell for row in even_rows[-_SCORED_ROWS:] for cell in row[:_SCORED_COLUMNS]]
    if separator == " " and width < 3 and not any(map(is_number, cells)):
        return 0.0  # one column of people's names
    n_clean = sum(is_number(cell) or not _BADLY_SPLIT.search(cell) for cell in cells)
    even_share = len(even_rows) / len(rows)
    clean_share = n_clean / len(cells)
    score = (_EVEN_ROWS_FLOOR + even_share) * clean_share
    return score * _DISCOUNT_OF_SPACES if separator == " " else score
