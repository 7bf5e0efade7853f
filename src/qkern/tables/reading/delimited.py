"""A text file as a grid. pandas reads the cells; `csv` samples rows, and examines the odd ones."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import compress, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from qkern._utils.memory import TooLargeError
from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.tables.numbers import GAPS, is_number
from qkern.tables.reading.containers import Content, opened
from qkern.tables.reading.grid import Body, Grid, RawRow, Shape, usual_width
from qkern.tables.reading.limits import ALWAYS_ALLOWED_CELLS, FileAllowance
from qkern.tables.reading.text_size import require_mostly_rows

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NO_SEPARATOR = "\x1f"
_SAMPLE_LINES, _FEWEST_LINES, _SAMPLE_LETTERS = 200, 12, 10**5
_MOST_PASSES, _WIDE = 20, 100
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


def guess_encoding(content: Content) -> tuple[str, bool]:
    import charset_normalizer

    with opened(content) as file:
        match = charset_normalizer.from_bytes(file.read(), cp_isolation=_ENCODINGS.split()).best()
    if match is None or match.encoding == "utf_8":
        raise ValueError(
            "It is not a table in any form that qkern reads. If it is text in an older encoding, "
            f"name that, as in {setting('encoding', 'cp1252')} or cp1251."
        )
    return match.encoding, not match.encoding.startswith("utf")


class TextFile(Grid):
    is_text = True

    def __init__(
        self, content: Content, encoding: str, n_lines: int, allowance: FileAllowance
    ) -> None:
        self.n_lines, self.allowance = n_lines, allowance
        try:
            self.content, self.encoding = content, codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        lines = dropwhile(str.isspace, self._lines())
        self.head = list(islice(lines, _FEWEST_LINES)) or [""]
        longest = max(1, *map(len, self.head))
        self.head += islice(lines, min(_SAMPLE_LINES, _SAMPLE_LETTERS // longest))
        if "\0" in self.head[0][:2]:
            raise UnicodeError  # UTF-16, whose bytes pass for UTF-8
        # Skipping spaces slows pandas down, and matters only in front of a quotation mark.
        self.skips_spaces = any(' "' in line for line in self.head)
        self.separator = self._choose_separator()
        self.usual_decimal = "." if self.separator in (",", " ") else None

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(opened(self.content), self.encoding, newline=None)

    def _lines(self) -> Iterator[str]:
        with self._opened() as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    def rows(self) -> Iterator[RawRow]:
        return _split(self._lines(), self.separator)

    def _sample(self, separator: str | None) -> list[list[str]]:
        filled = (row.cells for row in _split(self.head, separator) if "".join(row.cells).strip())
        sample = []
        with suppress(ValueError):  # quotes are out of place under the wrong separator
            for cells in filled:
                sample.append([cell.strip() for cell in cells])
        return sample

    def _choose_separator(self) -> str | None:
        """The one that gives rows of equal length and clean cells. None for a single column."""
        whole = [cells[0] for cells in self._sample(None)]
        one_name = len(whole) > 1 and not set(whole[0]) & set(",;|\t")
        if one_name and all(map(is_number, whole[1:])) and not all(" " in line for line in whole):
            return None  # any commas are decimal marks
        text = "".join(self.head)
        marks = [mark for mark in SEPARATORS if mark in text or (mark == " " and "\t" in text)]
        scores = {mark: _separator_score(self._sample(mark), mark) for mark in marks}
        return max(filter(scores.get, marks), key=scores.__getitem__, default=None)

    def body(self, start: int, shape: Shape, sample: list[RawRow], decimal: str | None) -> Body:
        self._require_room(shape.width)
        every, read = range(shape.width), partial(self._read, start, shape.width)
        whole = [row.cells for row in sample if len(row.cells) == shape.width]
        texts = [{cells[j].strip() for cells in whole} - GAPS for j in every]
        plain = [bool(cells) and all(map(_PLAIN[decimal].fullmatch, cells)) for cells in texts]
        options = {
            "decimal": decimal if decimal not in (None, self.separator) else ".",
            # pandas is slow with many lists of gaps. With one, text that holds any is read again.
            "na_values": GAPS if shape.width > _WIDE else {j: GAPS for j in every if plain[j]},
            # Declaring types slows it down too, and a word makes its column text anyway.
            "dtype": {j: str for j in every if not (plain[j] or _has_word(texts[j]))} or None,
        }
        frame = None
        if all(len(row.cells) <= shape.width for row in sample):  # it would cut a first row short
            with suppress(pd.errors.ParserError):
                frame = read(**options)
        # If a row is too long, or spans lines, `csv` examines them all and names any fault.
        rows = self._examined(start, shape) if frame is None or sample[0].line > start + 1 else None
        if frame is None:
            self.skips_spaces = True
            frame = read(**options, usecols=every)
        kinds = "iuf" if decimal == options["decimal"] else "iu"
        cells = [_settled(column, kinds if plain[j] else None) for j, column in frame.items()]
        if unsettled := [j for j in every if cells[j] is None]:
            for j, column in read(usecols=unsettled, dtype=str).items():
                cells[j] = column.values
        if rows is None and any(_has_break(column) for column in cells if column.dtype.kind == "O"):
            rows = self._examined(start, shape)  # pandas joins the rows between stray quotes
        lines, odd_rows = rows or self._examined_where_unfinished(start, shape, cells)
        if len(lines) != len(frame):
            raise ValueError("Its quotation marks leave open where its rows end. Correct them.")
        step = -(-shape.width // _MOST_PASSES)
        group = cache(lambda j: read(usecols=every[j : j + step], dtype=str))
        return Body(cells, lines, odd_rows, lambda j: group(j - j % step)[j].values)

    def _require_room(self, width: int) -> None:
        """pandas gives a blank or short line as many cells as a whole row has."""
        self.allowance.require_columns(width)
        with opened(self.content) as file:
            n_bytes = file.seek(0, io.SEEK_END)
        # A cell of a whole row takes at least its separator. Any further cells are padding.
        n_padded = self.n_lines * width - n_bytes
        if n_padded > max(n_bytes, ALWAYS_ALLOWED_CELLS):
            raise TooLargeError(
                f"It has {self.n_lines:,} lines and {width:,} columns, but most of the lines are "
                "blank or short. Remove those lines."
            )
        self.allowance.require_cells(min(self.n_lines * width, n_bytes))

    def _read(self, start: int, width: int, **options: Any) -> pd.DataFrame:
        separator = self.separator or _NO_SEPARATOR
        # A column that is numbers in one part of the file and text in another is read again.
        quiet = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
        with self._opened() as text, quiet:
            # Only by its name is a file read on several threads. But pandas miscounts rows that
            # it skips if they end in a bare carriage return.
            by_name = isinstance(self.content, Path) and self.encoding == "utf-8"
            by_name = by_name and not re.search(b"\r[^\n]", text.buffer.read(_SAMPLE_LETTERS))
            text.seek(0)
            return pd.read_csv(
                self.content if by_name else text,
                sep=r"\s+" if separator == " " else separator,
                compression=None,
                skiprows=start,
                header=None,
                names=range(width),
                index_col=False,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=self.skips_spaces,
                **options,
            )

    def _examined(self, start: int, shape: Shape) -> tuple[Array, dict[int, RawRow]]:
        """Each row's line, and the rows that are blank or ragged."""
        lines, odd_rows = [], {}
        for index, row in enumerate(islice(self.rows(), start, None)):
            lines.append(row.line)
            if any(self._holds_rows(cell, shape) for cell in row.cells if "\n" in cell):
                raise ValueError(
                    f"Line {row.line} has a quotation mark that takes whole rows into one value, "
                    'as a ditto mark would. Remove it, or write a value that is one mark as """".'
                )
            if _is_odd(row, shape):
                odd_rows[index] = row
                require_mostly_rows(index + 1, len(odd_rows))
        return np.array(lines, int), odd_rows

    def _holds_rows(self, cell: str, shape: Shape) -> bool:
        pieces = cell.split(self.separator or _NO_SEPARATOR)
        fills_lines = len(pieces) - 1 == cell.count("\n") * (shape.needed - 1) > 0
        return fills_lines and any(is_number(part) for piece in pieces for part in piece.split())

    def _examined_where_unfinished(
        self, start: int, shape: Shape, cells: list[Any]
    ) -> tuple[Array, dict[int, RawRow]]:
        """The same, where each row is a line. A short row is one that lacks a last value."""
        last = cells[shape.needed - 1]
        unfinished = np.asarray(last == "" if last.dtype.kind == "O" else np.isnan(last))
        lines, odd_rows = start + 1 + np.arange(len(last)), {}
        if unfinished.any():
            chosen = compress(islice(self._lines(), start, None), unfinished.tolist())
            found = zip(
                np.flatnonzero(unfinished).tolist(), _split(chosen, self.separator), strict=False
            )
            for index, row in found:
                if _is_odd(row, shape):
                    odd_rows[index] = RawRow(start + 1 + index, row.cells)
                    require_mostly_rows(index + 1, len(odd_rows))
        return lines, odd_rows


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


def _is_odd(row: RawRow, shape: Shape) -> bool:
    return shape.is_ragged(row.cells) or row.is_blank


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
    is_text = pd.api.types.infer_dtype(column) == "string" and not column.hasnans
    return column.values if is_text else None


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
