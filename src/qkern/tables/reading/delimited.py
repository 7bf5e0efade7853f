"""A text file as a grid. pandas reads the cells; `csv` samples rows, and examines irregular ones.

pandas turns columns of plain numbers into numbers as it reads, and the few whose text is wanted
later, such as labels, are read again. Reading every cell as text once, and converting that, takes
over twice the processor time of both passes (100,000 rows of 21 columns).
"""

import codecs
import io
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import compress, dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from qkern._utils.memory import TooLargeError
from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.tables.numbers import GAPS, is_number
from qkern.tables.reading.containers import Content, Unpacked, opened
from qkern.tables.reading.grid import Body, Grid, RawRow, RowShape
from qkern.tables.reading.limits import ALWAYS_ALLOWED_CELLS
from qkern.tables.reading.separators import (
    NO_SEPARATOR,
    SEPARATOR_NAMES,
    choose_separator,
    split_lines,
)
from qkern.tables.reading.text_size import require_mostly_rows
from qkern.tables.table import Cells

# The separator comes from a sample of lines. It has `_FEWEST_SAMPLE_LINES` in any case, and up to
# `_MORE_SAMPLE_LINES` more within `_SAMPLE_LETTERS`. Not tuned: these trade time against evidence.
_FEWEST_SAMPLE_LINES = 12
_MORE_SAMPLE_LINES = 200
_SAMPLE_LETTERS = 10**5
_MOST_REREADS = 20
"""The most times that a file is read again to fetch the text of all its columns. Not tuned: it
trades the time of fetching one column against that of fetching them all."""
_MOST_NA_LISTS = 100
"""Up to this width, only the columns of numbers get a list of `na_values`, which saves reading a
column of text again. At 100 columns that costs nothing, and at 2,000 it doubles pandas' time."""
# Given more to choose from, the guess takes a Western table's few accents for another script.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

_WHOLE = r"[+-]?(?:0|[1-9][0-9]*)"  # no zero in front, as in a code
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_PLAIN_NUMBER = {
    ".": re.compile(rf"{_WHOLE}(?:\.[0-9]*)?{_EXPONENT}"),
    ",": re.compile(rf"{_WHOLE}(?:,[0-9]*)?{_EXPONENT}"),
    None: re.compile(_WHOLE),
}
"""By the file's decimal mark, the numbers that pandas may read by itself."""


def guess_encoding(content: Content) -> str:
    """The encoding of a file that is not valid UTF-8."""
    import charset_normalizer

    with opened(content) as file:
        match = charset_normalizer.from_bytes(file.read(), cp_isolation=_ENCODINGS).best()
    if match is None or match.encoding == "utf_8":
        raise ValueError(
            "It is not a table in any form that qkern reads. If it is text in an older encoding, "
            f"name that, as in {setting('encoding', 'cp1252')} or cp1251."
        )
    return match.encoding


class _RowSurvey(NamedTuple):
    """What pandas does not tell of the rows that it reads. The fields are those of `Body`."""

    lines: Array
    blank_or_ragged: dict[int, RawRow]


class TextFile(Grid):
    """Delimited text, whose separator is found from its first lines."""

    is_text = True

    def __init__(self, file: Unpacked, encoding: str, n_lines: int) -> None:
        self.content = file.content
        self.allowance = file.allowance
        self.n_lines = n_lines
        try:
            self.encoding = codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
        head = self._first_lines()
        if "\0" in head[0][:2]:
            raise UnicodeError  # UTF-16, whose bytes pass for UTF-8
        # Skipping spaces slows pandas down, and matters only in front of a quotation mark.
        self.skips_spaces = any(' "' in line for line in head)
        self.separator = choose_separator(head)
        self.separator_name = SEPARATOR_NAMES[self.separator] if self.separator else None
        self.usual_decimal = "." if self.separator in (",", " ") else None

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(opened(self.content), self.encoding, newline=None)

    def _lines(self) -> Iterator[str]:
        """Every line, without the byte order mark."""
        with self._opened() as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text

    def _first_lines(self) -> list[str]:
        """A sample from the first line that is not blank. It is shorter if the lines are long."""
        lines = dropwhile(str.isspace, self._lines())
        head = list(islice(lines, _FEWEST_SAMPLE_LINES)) or [""]
        longest = max(1, *map(len, head))
        head += islice(lines, min(_MORE_SAMPLE_LINES, _SAMPLE_LETTERS // longest))
        return head

    def rows(self) -> Iterator[RawRow]:
        return split_lines(self._lines(), self.separator)

    def body(self, start: int, shape: RowShape, sample: list[RawRow], decimal: str | None) -> Body:
        self._require_room(shape.width)
        types = _ColumnTypes(sample, shape.width, decimal, self.separator)

        frame = None
        if all(len(row.cells) <= shape.width for row in sample):  # pandas would cut a first row
            with suppress(pd.errors.ParserError):  # a later row is too long
                frame = self._read(start, shape.width, **types.pandas_options)
        # If a row is too long, or spans lines, `csv` examines them all and names any fault.
        survey = None
        if frame is None or sample[0].line > start + 1:
            survey = self._survey_all_rows(start, shape)
        if frame is None:  # with `usecols`, pandas ignores the further cells of a long row
            self.skips_spaces = True
            every_column = range(shape.width)
            frame = self._read(start, shape.width, usecols=every_column, **types.pandas_options)

        columns = self._numbers_or_text(frame, types, start)
        if survey is None and any(map(_has_line_break, columns)):
            survey = self._survey_all_rows(start, shape)  # pandas joins rows between stray quotes
        if survey is None:
            survey = self._survey_unfinished_rows(start, shape, columns[shape.needed - 1])
        if len(survey.lines) != len(frame):
            raise ValueError("Its quotation marks leave open where its rows end. Correct them.")
        fetch_spelling = self._spelling_fetcher(start, shape.width)
        return Body(columns, survey.lines, survey.blank_or_ragged, fetch_spelling)

    def _require_room(self, width: int) -> None:
        """Refuse a table past the limits. pandas pads a blank or short line to a whole row."""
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

    def _read(self, start: int, width: int, **options: object) -> pd.DataFrame:
        """Have pandas read all but the first `start` rows. Blank rows stay."""
        separator = self.separator or NO_SEPARATOR
        # A column that is numbers in one part of the file and text in another is read again.
        quiet = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
        with self._opened() as text, quiet:
            return pd.read_csv(
                self.content if self._can_read_by_path() else text,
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

    def _can_read_by_path(self) -> bool:
        """Whether pandas may open the file itself, which lets it use several threads.

        It then miscounts the rows that it skips, if they end in a bare carriage return.
        """
        if not isinstance(self.content, Path) or self.encoding != "utf-8":
            return False
        with opened(self.content) as file:
            return not re.search(b"\r[^\n]", file.read(_SAMPLE_LETTERS))

    def _numbers_or_text(
        self, frame: pd.DataFrame, types: "_ColumnTypes", start: int
    ) -> list[Cells]:
        """The frame's columns. Any that did not come out as the sample foretold is read as text."""
        columns = {}
        surprises = []
        for position, series in frame.items():
            if not types.is_as_foretold(position, series):
                surprises.append(position)
            elif types.is_plain[position]:
                columns[position] = series.to_numpy()
            else:
                columns[position] = series.values
        if surprises:
            texts = self._read(start, frame.shape[1], usecols=surprises, dtype=str)
            columns |= {position: series.values for position, series in texts.items()}
        return [columns[position] for position in frame.columns]

    def _spelling_fetcher(self, start: int, width: int) -> Callable[[int], Cells]:
        """A function that gives a column's text. In a wide file, it reads its neighbours too."""
        batch_size = math.ceil(width / _MOST_REREADS)

        @cache
        def read_batch(first: int) -> pd.DataFrame:
            positions = range(first, min(first + batch_size, width))
            return self._read(start, width, usecols=positions, dtype=str)

        def fetch(position: int) -> Cells:
            return read_batch(position - position % batch_size)[position].values

        return fetch

    def _survey_all_rows(self, start: int, shape: RowShape) -> _RowSurvey:
        """Split every row in Python, which is slow, but right also where a row spans lines."""
        lines = []
        blank_or_ragged = {}
        for index, row in enumerate(islice(self.rows(), start, None)):
            lines.append(row.line)
            if any(self._holds_rows(cell, shape) for cell in row.cells if "\n" in cell):
                raise ValueError(
                    f"Line {row.line} has a quotation mark that takes whole rows into one value, "
                    'as a ditto mark would. Remove it, or write a value that is one mark as """".'
                )
            if _is_blank_or_ragged(row, shape):
                blank_or_ragged[index] = row
                require_mostly_rows(index + 1, len(blank_or_ragged))
        return _RowSurvey(np.array(lines, int), blank_or_ragged)

    def _holds_rows(self, cell: str, shape: RowShape) -> bool:
        """Whether a cell has a row's separators for each of its line breaks, and some number."""
        pieces = cell.split(self.separator or NO_SEPARATOR)
        n_separators = len(pieces) - 1
        if n_separators == 0 or n_separators != cell.count("\n") * (shape.needed - 1):
            return False
        return any(is_number(word) for piece in pieces for word in piece.split())

    def _survey_unfinished_rows(
        self, start: int, shape: RowShape, last_column: Cells
    ) -> _RowSurvey:
        """Split only the rows that lack a last value, as any blank or ragged one does.

        Each row must be one line.
        """
        if last_column.dtype.kind == "O":
            is_unfinished = np.asarray(last_column == "")
        else:
            is_unfinished = np.isnan(last_column)
        lines = start + 1 + np.arange(len(last_column))
        if not is_unfinished.any():
            return _RowSurvey(lines, {})
        indices = np.flatnonzero(is_unfinished).tolist()
        unfinished_lines = compress(islice(self._lines(), start, None), is_unfinished.tolist())
        blank_or_ragged = {}
        for index, row in zip(indices, split_lines(unfinished_lines, self.separator), strict=False):
            if _is_blank_or_ragged(row, shape):
                blank_or_ragged[index] = RawRow(start + 1 + index, row.cells)
                require_mostly_rows(index + 1, len(blank_or_ragged))
        return _RowSurvey(lines, blank_or_ragged)


class _ColumnTypes:
    """Which columns a sample shows to be plain numbers, and how to have pandas read them so.

    Any other column is to stay text, with its missing values as they are written.
    """

    def __init__(
        self, sample: list[RawRow], width: int, decimal: str | None, separator: str | None
    ) -> None:
        whole_rows = [row.cells for row in sample if len(row.cells) == width]
        self.is_plain: list[bool] = []
        # Declaring a type slows pandas down, and a word makes its column text anyway.
        declared_types = {}
        for position in range(width):
            texts = {cells[position].strip() for cells in whole_rows} - GAPS
            is_plain = bool(texts) and all(map(_PLAIN_NUMBER[decimal].fullmatch, texts))
            self.is_plain.append(is_plain)
            if not is_plain and not any(map(_is_text_to_pandas, texts)):
                declared_types[position] = str

        na_values: object = (
            GAPS  # with one list for all columns, text with a missing value is read again
        )
        if width <= _MOST_NA_LISTS:
            na_values = dict.fromkeys(compress(range(width), self.is_plain), GAPS)
        pandas_mark = "." if decimal in (None, separator) else decimal
        # Unless pandas has the file's own mark, only its whole numbers are sure to be right.
        self.number_kinds = "iuf" if pandas_mark == decimal else "iu"
        self.pandas_options = {
            "decimal": pandas_mark,
            "na_values": na_values,
            "dtype": declared_types or None,
        }

    def is_as_foretold(self, position: int, series: pd.Series) -> bool:
        """Whether pandas made numbers of a plain column, or kept all the text of another."""
        if self.is_plain[position]:
            return series.dtype.kind in self.number_kinds
        return pd.api.types.infer_dtype(series) == "string" and not series.hasnans


def _is_text_to_pandas(cell: str) -> bool:
    """Whether a cell is a word that pandas takes for neither a number nor a flag."""
    return cell[:1].isalpha() and cell.lower() not in ("true", "false", "inf")


def _is_blank_or_ragged(row: RawRow, shape: RowShape) -> bool:
    """Whether a row is empty or has the wrong number of cells, and so may not be data."""
    return shape.is_ragged(row.cells) or row.is_blank


def _has_line_break(cells: Cells) -> bool:
    """Whether any cell spans lines. Arrow's buffers of text are far faster to search than cells."""
    if cells.dtype.kind != "O":
        return False
    column = pyarrow.table({"cells": cells})[0]
    texts = (bytes(chunk.buffers()[-1] or b"") for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)
