"""Text files as rows of cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import charset_normalizer

from qkern.tables.numbers import is_number

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_ROWS = 200
# Given more to choose from, the guess takes a Western table's few accents for another script.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252"
_BADLY_SPLIT = re.compile(r"[,;|\t]|^[0-9]+ +-?[0-9]")


class RawRow(NamedTuple):
    line: int
    cells: list[str]


class TextFile:
    """The bytes of a text file, with their encoding and separator."""

    def __init__(self, data: bytes, encoding: str | None) -> None:
        remark = ""
        if encoding is None:
            match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS.split()).best()
            if match is None:
                raise ValueError(
                    "It is not a table in text, Excel or Parquet form. If it is text in an older "
                    "encoding, name that, as in --encoding cp1252 or cp1251."
                )
            encoding = match.encoding
            remark = "" if encoding.startswith(("ascii", "utf")) else " (a guess; see --encoding)"
        try:
            self.data, self.encoding = data, codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        self.separator = self._choose_separator()
        split = f" split by {SEPARATORS[self.separator]}" if self.separator else ""
        self.form = f"{self.encoding} text{remark}{split}"

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline=None) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    def rows(self, separator: str | None) -> Iterator[RawRow]:
        """Every row, with the line on which it starts. With no separator, a line is one cell."""
        lines = self._lines()
        if separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(
            lines, delimiter=separator or "\x1f", skipinitialspace=True, strict=True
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

    def _sample(self, separator: str | None) -> list[list[str]]:
        filled = (row.cells for row in self.rows(separator) if "".join(row.cells).strip())
        sample = []
        with suppress(ValueError):  # quotes are out of place under the wrong separator
            for cells in islice(filled, _SAMPLE_ROWS):
                sample.append([cell.strip() for cell in cells])
        return sample

    def _choose_separator(self) -> str | None:
        """The one that gives rows of equal length and clean cells. None for a single column."""
        whole = [cells[0] for cells in self._sample(None)]
        one_name = len(whole) > 1 and not set(whole[0]) & set(",;|\t")
        if one_name and all(map(is_number, whole[1:])) and not all(" " in line for line in whole):
            return None  # any commas are decimal marks
        scores = {mark: _separator_score(self._sample(mark), mark) for mark in SEPARATORS}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else None


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells above 1, and the largest of those. 0 if there is none."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator_score(rows: list[list[str]], separator: str) -> float:
    width = usual_width(rows)
    regular = [cells for cells in rows if len(cells) == width]
    if 3 * len(regular) <= len(rows):
        return 0.0
    cells = [cell for row in regular[-30:] for cell in row[:100]]
    if separator == " " and not any(map(is_number, cells)) and width < 3:
        return 0.0  # one column of names
    clean = sum(is_number(cell) or not _BADLY_SPLIT.search(cell) for cell in cells) / len(cells)
    # Spaces also stand inside values, so they must fit clearly better.
    return (0.5 + len(regular) / len(rows)) * (0.1 + clean) * (0.85 if separator == " " else 1)
