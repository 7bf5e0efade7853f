"""A table in memory: its cells as they came, and where each row came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray

from qkern._utils.columns import find_name
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array, dense
from qkern._utils.wording import counted, listed, quoted
from qkern.tables.index import index_of, levels, require_same_order
from qkern.tables.numbers import ParsedNumber, parse_number

Cells: TypeAlias = Array | ExtensionArray
"""The values of one column. pandas keeps text and categories in arrays of its own."""
RowSelection: TypeAlias = Array | slice
"""A mask over the rows, their positions, or a slice of them."""


def clean_text(cell: str) -> str:
    """A cell without what cannot be seen: outer spaces, zero bytes, and variants of one letter."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return cell.replace("\0", "").strip()


def to_text(value: object) -> str:
    """A value from a spreadsheet or a DataFrame as text, the way a CSV file would hold it."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def unique_names(names: Iterable[str]) -> list[str]:
    """The names with none empty or repeated: "" becomes "column 3", and a second "x" is "x (2)"."""
    wanted = [name or f"column {position}" for position, name in enumerate(names, 1)]
    taken = set(wanted)
    last_copy: dict[str, int] = {}  # counting on from it keeps many equal names quick
    unique = []
    for name in wanted:
        if name not in last_copy:
            last_copy[name] = 1
            unique.append(name)
            continue
        new_name = name
        while new_name in taken:
            last_copy[name] += 1
            new_name = f"{name} ({last_copy[name]})"
        taken.add(new_name)
        unique.append(new_name)
    return unique


@dataclass(frozen=True, eq=False)
class Source:
    """Where a table's rows came from, and how that file writes numbers. Its columns share one."""

    lines: Array
    """Each row's line in its file, or its position in a DataFrame."""
    line_word: str = "line"
    """What a message calls one of `lines`: "line" or "row"."""
    decimal: str | None = "."
    """The decimal mark that the file shows, if any."""
    decimal_given: bool = False
    """Whether the user named that mark."""
    is_text: bool = False
    """Whether even the columns of plain numbers were text, and were read by that mark."""

    @classmethod
    def of_rows(cls, count: int) -> Self:
        """The source of a DataFrame or an array, whose rows are counted from 0."""
        return cls(np.arange(count), line_word="row")

    @property
    def is_file(self) -> bool:
        """Whether it is text or a sheet, whose rows are on lines."""
        return self.line_word == "line"

    def take(self, rows: RowSelection) -> Self:
        return replace(self, lines=self.lines[rows])


@dataclass(frozen=True)
class ChosenCells:
    """Some cells of a column, for a remark or an error: how many, and the first as an example."""

    column: str
    count: int
    example: str
    line_word: str
    line: int

    def __str__(self) -> str:
        example = f"{quoted(self.example)} on {self.line_word} {self.line}"
        return f"{counted(self.count, 'value')} of {quoted(self.column)} ({example})"


class DistinctTexts(NamedTuple):
    """A column with each different text once, so that slow work on text is not done by the row."""

    codes: Array
    """Each row's position in `texts`."""
    texts: list[str]


@dataclass(frozen=True, eq=False)
class Column:
    """One column's cells, as text and as numbers. What they mean is for a model's schema to say."""

    name: str
    cells: Cells
    """Numbers, where the source was typed or held nothing else, and otherwise text."""
    source: Source
    fetch_spelling: Callable[[], Cells] | None = None
    """Fetches numbers as they were written, which few columns need: labels, codes and keys."""
    declared: Literal["categories", "dates"] | None = None
    """What the column's type says that it holds, in a DataFrame or a typed file."""

    @classmethod
    def of_series(cls, name: str, series: pd.Series, source: Source) -> Self:
        """A column of a DataFrame. A duration becomes its number of seconds."""
        if series.dtype.kind == "c":
            raise ValueError(f"Column {quoted(name)} holds complex numbers. Split it into two.")
        if series.dtype.kind == "m":
            series = series.dt.total_seconds()
        dtype = series.dtype
        if dtype.kind in "iuf" and isinstance(dtype, np.dtype):
            return cls(name, series.to_numpy(), source)
        if dtype.kind in "iuf":  # a nullable type, whose long integers a float would round
            numbers = series.to_numpy(np.float64, na_value=np.nan)
            return cls(name, numbers, source, fetch_spelling=lambda: series.array)
        if isinstance(dtype, pd.CategoricalDtype):
            return cls(name, series.array, source, declared="categories")
        if dtype.kind == "M":
            return cls(name, series.array, source, declared="dates")
        if dtype.kind == "b":
            return cls(name, series.values, source)
        if (
            series.dtype == object
        ):  # as text, since `factorize` refuses lists and merges True with 1
            return cls(name, np.array([to_text(cell) for cell in series], object), source)
        return cls(name, series.array, source)

    @property
    def is_typed(self) -> bool:
        """Whether the cells are held as numbers, so that none has to be parsed."""
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def distinct(self) -> DistinctTexts:
        """The different texts of the cells, once cleaned, and which of them each row has."""
        cells = self.fetch_spelling() if self.fetch_spelling else self.cells
        value_codes, values = pd.factorize(cells, use_na_sentinel=False)
        # Different values may have one text, as "a" and "a " do.
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(clean_text(to_text(value)), len(code_of)) for value in values]
        return DistinctTexts(np.array(codes, int)[value_codes], list(code_of))

    @cached_property
    def parsed(self) -> list[ParsedNumber | None]:
        """Each distinct text as a number, or None if it is no number."""
        return [parse_number(text) for text in self.distinct.texts]

    @cached_property
    def counts(self) -> Array:
        """The number of rows that have each distinct text."""
        return np.bincount(self.distinct.codes)

    @cached_property
    def numbers(self) -> Array:
        """The number in each cell, or NaN, with no regard to its unit or multiple.

        These serve as evidence of what the column is. A model gets those of a `Notation`.
        """
        if self.is_typed:
            return self.cells.astype(float, copy=False)
        mark = self.source.decimal or "."
        values = [number.value(mark) if number else np.nan for number in self.parsed]
        return np.array(values, float)[self.distinct.codes]

    @property
    def text(self) -> Array:
        """The cleaned text of each cell."""
        codes, texts = self.distinct
        return np.array(texts, object)[codes]

    def where(self, test: Callable[[str], object]) -> Array:
        """A mask of the rows whose text passes the test."""
        codes, texts = self.distinct
        return np.array([bool(test(text)) for text in texts], bool)[codes]

    def cell(self, row: int) -> str:
        """The text of one cell. A number is written anew, so its spelling is not fetched."""
        return clean_text(to_text(self.cells[row]))

    def chosen_cells(self, is_chosen: Array) -> ChosenCells:
        """A record of the cells that a mask chooses."""
        first = int(is_chosen.argmax())
        return ChosenCells(
            column=self.name,
            count=int(is_chosen.sum()),
            example=self.cell(first),
            line_word=self.source.line_word,
            line=int(self.source.lines[first]),
        )

    def describe(self, is_chosen: Array) -> str:
        """Words for the cells that a mask chooses, as in "3 values of 'age' ('?' on line 7)"."""
        return str(self.chosen_cells(is_chosen))

    def take(self, rows: RowSelection, source: Source) -> Self:
        """The column with only these rows. `source` is already cut to them."""
        taken = replace(self, cells=self.cells[rows], source=source)
        fetch_all = self.fetch_spelling
        if fetch_all is None:
            return taken
        return replace(taken, fetch_spelling=lambda: fetch_all()[rows])


@dataclass(frozen=True)
class Table:
    """Named columns of equal length, from a file, a DataFrame or an array."""

    columns: list[Column]
    source: Source
    named: bool = True
    """Whether the names came with the data. Otherwise they are "column 1" and so on."""
    notes: list[Remark] = field(default_factory=list)
    """How it was read."""
    units: dict[str, str] = field(default_factory=dict)
    """By column, the cells of a row of units under the header."""
    index: pd.Index | None = None
    """The index of its DataFrame, which may give the order or the group, and never a feature."""

    @classmethod
    def of(cls, data: "Table | ArrayLike") -> "Table":
        """A table as it is, or one made from a DataFrame, a matrix or a list of rows."""
        if isinstance(data, Table):
            return data
        if np.ndim(data) != 2:
            raise ValueError(f"X must have rows and columns; got shape {np.shape(data)}.")
        data = dense(data)
        frame = pd.DataFrame(data, columns=getattr(data, "columns", None)).infer_objects()
        labels = list(frame.columns)
        named = labels != list(range(len(labels)))  # pandas counts the columns that have no names
        names = unique_names(clean_text(to_text(label)) if named else "" for label in labels)
        source = Source.of_rows(len(frame))
        columns = [
            Column.of_series(name, series, source)
            for name, (_, series) in zip(names, frame.items(), strict=True)
        ]
        return cls(columns, source, named=named, index=index_of(data))

    def __len__(self) -> int:
        return len(self.source.lines)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def levels(self) -> list[Column]:
        """The levels of the index as columns, leaving out any whose name a column has."""
        if self.index is None:
            return []
        by_name = {clean_text(to_text(name)): series for name, series in levels(self.index)}
        return [
            Column.of_series(name, series, self.source)
            for name, series in by_name.items()
            if name not in self.names
        ]

    def take(self, rows: RowSelection) -> "Table":
        """The table with only these rows."""
        source = self.source.take(rows)
        columns = [column.take(rows, source) for column in self.columns]
        index = None if self.index is None else self.index[rows]
        return replace(self, columns=columns, source=source, index=index)

    def require_aligned(self, name: str, values: object) -> None:
        """Refuse a Series, such as the target, that has this table's index in another order."""
        require_same_order(self.index, index_of(values), name)

    def added_column(self, name: str, values: ArrayLike) -> Column:
        """A column for values that come beside this table, such as its target, by a free name."""
        if np.shape(values) not in ((len(self),), (len(self), 1)):
            raise ValueError(
                f"X has {len(self):,} rows, so the {name} needs as many values; "
                f"got shape {np.shape(values)}."
            )
        self.require_aligned(name, values)
        series = pd.DataFrame(values).infer_objects().iloc[:, 0]
        taken = [*self.names, *(level.name for level in self.levels)]
        free_name = unique_names([*taken, name])[-1]
        return Column.of_series(free_name, series, self.source)

    def named_column(self, name: str) -> Column | None:
        """The column, or the level of the index, that has this name. None if there is neither."""
        columns = self.columns + self.levels
        position = find_name(clean_text(name), [column.name for column in columns])
        return None if position is None else columns[position]

    def column_or_level(self, key: str | int) -> Column:
        """As `column`, but the key may also name a level of the index."""
        if isinstance(key, str) and (column := self.named_column(key)):
            return column
        return self.column(key)

    def column(self, key: str | int) -> Column:
        """A column by its name, or else by its position: the first is 1 and the last is −1."""
        text = str(key)
        position = find_name(clean_text(text), self.names)
        if position is not None:
            return self.columns[position]
        if text == "last":
            return self.columns[-1]
        count = len(self.columns)
        number = int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else 0
        if 1 <= number <= count:
            return self.columns[number - 1]
        if -count <= number <= -1:
            return self.columns[number]
        if self.named:
            remedy = f"Give one of {listed(self.names, 30)}, or a position from 1 to {count}."
        else:
            remedy = f"Give a position from 1 to {count}. The table was read as having no header."
        raise ValueError(f"There is no column {quoted(key)}. {remedy}")
