"""A text file as a grid. pandas reads the cells; `csv` samples rows, and examines the odd ones."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, compress, islice, repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from qkern._utils.rows import Array
from qkern.tables.numbers import GAPS, is_number
from qkern.tables.reading.containers import Content, opened
from qkern.tables.reading.grid import Body, Grid, RawRow, Shape, usual_width

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS, _MOST_PASSES = 200, 20
# Given more to choose from, the guess takes a Western table's few accents for another script.
_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252"
_BADLY_SPLIT = re.compile(r"[,;|\t]|^[0-9]+ +-?[0-9]")
# No zero in front, as in a code. With no known decimal mark, only whole numbers are plain.
_PLAIN = {
    mark: re.compile(rf"[+-]?(?:0|[1-9][0-9]*){fraction}")
    for mark in (".", ",", None)
    for fraction in [rf"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?" if mark else ""]
}
csv.field_size_limit(2**31 - 1)


def guess_encoding(content: Content) -> tuple[str, str]:
    """The encoding, and words to follow its name."""
    import charset_normalizer

    with opened(content) as file:
        match = charset_normalizer.from_bytes(file.read(), cp_isolation=_ENCODINGS.split()).best()
    if match is None or match.encoding == "utf_8":
        raise ValueError(
            "It is not a table in any form that qkern reads. If it is text in an older encoding, "
            "name that, as in --encoding cp1252 or cp1251."
        )
    return match.encoding, "" if match.encoding.startswith("utf") else " (a guess; see --encoding)"


class TextFile(Grid):
    is_text = True

    def __init__(self, content: Content, encoding: str) -> None:
        try:
            self.content, self.encoding = content, codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        self.head = list(islice(self._lines(), 2 * _SAMPLE_ROWS))
        if (
            self.head[1:2]
            and "\0" in (self.head[1][0], self.head[1][-2:][0])
            and "\0" in self.head[0]
        ):
            raise UnicodeError  # UTF-16, whose bytes pass for UTF-8
        self.separator = self._choose_separator()
        self.split = f" split by {SEPARATORS[self.separator]}" if self.separator else ""
        self.usual_decimal = "." if self.separator in (",", " ") else None

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(opened(self.content), self.encoding, newline=None) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    def rows(self) -> Iterator[RawRow]:
        return _split(self._lines(), self.separator)

    def _sample(self, separator: str | None) -> list[list[str]]:
        filled = (row.cells for row in _split(self.head, separator) if "".join(row.cells).strip())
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

    def body(self, start: int, shape: Shape, sample: list[RawRow], decimal: str | None) -> Body:
        read = partial(self._read, start, shape.width, sample)
        columns = [
            *zip(*(row.cells for row in sample if len(row.cells) == shape.width), strict=True)
        ]
        texts = [set(map(str.strip, column)) - GAPS for column in columns] or [set()] * shape.width
        plain = [bool(cells) and all(map(_PLAIN[decimal].fullmatch, cells)) for cells in texts]
        options = {
            "decimal": decimal if decimal not in (None, self.separator) else ".",
            "na_values": dict.fromkeys(compress(range(shape.width), plain), GAPS),
            # Declaring types slows pandas down, and a word makes its column text anyway.
            "dtype": {
                j: str for j, cells in enumerate(texts) if not plain[j] and not _has_word(cells)
            },
        }
        try:
            if any(len(row.cells) > shape.width for row in sample):
                raise pd.errors.ParserError  # pandas would cut a long first row short
            frame, has_long_rows = read(**options), False
        except pd.errors.ParserError:
            frame, has_long_rows = read(**options, usecols=range(shape.width)), True
        kinds = "iuf" if decimal == options["decimal"] else "iu"
        cells = {j: _settled(frame[j], kinds if plain[j] else None) for j in frame}
        if unsettled := [j for j in cells if cells[j] is None]:
            again = read(usecols=unsettled, dtype=str)
            cells |= {j: again[j].array for j in again}
        lines, odd_rows = self._examine(start, shape, cells, has_long_rows)
        step = -(-shape.width // _MOST_PASSES)
        group = cache(lambda j: read(usecols=range(shape.width)[j : j + step], dtype=str))
        return Body([*cells.values()], lines, odd_rows, lambda j: group(j - j % step)[j].array)

    def _read(self, start: int, width: int, sample: list[RawRow], **options: Any) -> pd.DataFrame:
        separator = self.separator or _NO_SEPARATOR
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such columns are read again
            try:
                return pd.read_csv(
                    io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content,
                    sep=r"\s+" if separator == " " else separator,
                    encoding=self.encoding,
                    compression=None,
                    skiprows=start,
                    header=None,
                    names=range(width),
                    index_col=False,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=any(' "' in line for line in self.head),
                    **options | {"dtype": options["dtype"] or None},
                )
            except pd.errors.ParserError:
                if "usecols" in options:  # no row is too long for that, so `csv` names the cause
                    for _ in self.rows():
                        pass
                raise

    def _examine(
        self, start: int, shape: Shape, cells: dict[int, Any], has_long_rows: bool
    ) -> tuple[Array, dict[int, RawRow]]:
        """pandas fills short rows silently, and joins those between two stray quotation marks."""
        last = cells[shape.needed - 1]
        has_breaks = any(
            _has_break(column) for column in cells.values() if column.dtype.kind == "O"
        )
        if has_long_rows or has_breaks or '"' in "".join(self.head[:start]):
            rows = list(islice(_odd_only(self.rows(), shape), start, None))
            lines = np.array([row if isinstance(row, int) else row.line for row in rows], int)
            if len(lines) != len(last):
                raise ValueError("Its quotation marks leave open where its rows end. Correct them.")
            return lines, {i: row for i, row in enumerate(rows) if isinstance(row, RawRow)}
        # Each row is one line, and only those that lack a last value can be odd.
        unfinished = np.asarray(last == "" if last.dtype.kind == "O" else np.isnan(last))
        chosen = compress(self._lines(), chain(repeat(False, start), unfinished.tolist()))
        found = _odd_only(_split(chosen, self.separator), shape) if unfinished.any() else ()
        pairs = zip(np.flatnonzero(unfinished).tolist(), found, strict=False)
        odd = {i: RawRow(start + 1 + i, row.cells) for i, row in pairs if isinstance(row, RawRow)}
        return start + 1 + np.arange(len(last)), odd


def _split(lines: Iterable[str], separator: str | None) -> Iterator[RawRow]:
    """With no separator, a line is one cell."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(
        lines, delimiter=separator or _NO_SEPARATOR, skipinitialspace=True, strict=True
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


def _odd_only(rows: Iterable[RawRow], shape: Shape) -> Iterator[RawRow | int]:
    """Of a row that is neither blank nor ragged, only its line."""
    return (row if shape.is_ragged(row.cells) or row.is_blank else row.line for row in rows)


def _has_break(cells: Any) -> bool:
    """It searches the bytes of all cells at once, which is far faster than each alone."""
    column = pyarrow.table({"cells": cells})[0]
    texts = (bytes(piece.buffers()[-1] or b"") for piece in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _has_word(cells: set[str]) -> bool:
    return any(
        cell[:1].isalpha() and cell.lower() not in ("true", "false", "inf") for cell in cells
    )


def _settled(column: pd.Series, kinds: str | None) -> Any:
    """The numbers of one of these kinds, or with none the text. None if it is anything else."""
    if kinds is not None:
        return column.to_numpy() if column.dtype.kind in kinds else None
    return column.array if pd.api.types.infer_dtype(column, skipna=False) == "string" else None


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
