"""A table in memory: its cells as they came, and where each row came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from qkern._utils.columns import find_name
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array, dense
from qkern._utils.wording import counted, listed, quoted
from qkern.tables.index import index_of, levels, require_same_order
from qkern.tables.numbers import ParsedNumber, parse_number


def clean_text(cell: str) -> str:
    cell = cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return cell.replace("\0", "").strip()


def to_text(value: Any) -> str:
    """A value from a spreadsheet or a DataFrame as text, the way a CSV file would hold it."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def unique_names(names: Iterable[str]) -> list[str]:
    """Empty names become "column 3", and a second "x" becomes "x (2)"."""
    wanted = [name or f"column {position}" for position, name in enumerate(names, 1)]
    taken: dict[str, None] = {}
    reserved = set(wanted)
    last_copy: dict[str, int] = {}  # counting on from it keeps many equal names quick
    for name in wanted:
        candidate, copy = name, last_copy.get(name, 1)
        while candidate in taken or (copy > 1 and candidate in reserved):
            copy += 1
            candidate = f"{name} ({copy})"
        taken[candidate] = None
        last_copy[name] = copy
    return list(taken)


@dataclass(frozen=True, eq=False)
class Source:
    """What the columns of a table share."""

    lines: Array
    """Each row's line in its file, or its position in a DataFrame."""
    line_word: str = "line"
    decimal: str | None = "."
    """The decimal mark that the file shows, if any."""
    decimal_given: bool = False
    is_text: bool = False
    """Whether even the columns of plain numbers were text, and were read by that mark."""

    @classmethod
    def of_rows(cls, count: int) -> Self:
        return cls(np.arange(count), "row")

    @property
    def is_file(self) -> bool:
        """Whether it is text or a sheet, whose rows are on lines."""
        return self.line_word == "line"

    def take(self, rows: Any) -> Self:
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


@dataclass(frozen=True, eq=False)
class Column:
    """What its cells mean is for a model's schema to say."""

    name: str
    cells: Any
    """Numbers, where the source was typed or held nothing else, and otherwise text."""
    source: Source
    spelled: Callable[[], Any] | None = None
    """Fetches numbers as they were written, which few columns need: labels, codes and keys."""
    declared: Literal["categories", "dates"] | None = None

    @classmethod
    def of_series(cls, name: str, series: pd.Series, source: Source) -> Self:
        kind = series.dtype.kind
        if kind == "c":
            raise ValueError(f"Column {quoted(name)} holds complex numbers. Split it into two.")
        if kind == "m":
            series, kind = series.dt.total_seconds(), "f"
        if kind in "iuf" and isinstance(series.dtype, np.dtype):
            return cls(name, series.to_numpy(), source)
        if kind in "iuf":
            numbers = series.to_numpy(np.float64, na_value=np.nan)
            return cls(name, numbers, source, lambda: series.array)
        if isinstance(series.dtype, pd.CategoricalDtype):
            return cls(name, series.array, source, declared="categories")
        if kind == "b":
            return cls(name, series.values, source)
        is_mixed = series.dtype == object  # a list has no hash, and True has that of 1
        cells = np.array([to_text(cell) for cell in series], object) if is_mixed else series.array
        return cls(name, cells, source, declared="dates" if kind == "M" else None)

    @property
    def is_typed(self) -> bool:
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def distinct(self) -> tuple[Array, list[str]]:
        """The different texts, after each row's position among them."""
        cells = self.spelled() if self.spelled else self.cells
        codes, values = pd.factorize(cells, use_na_sentinel=False)
        texts: dict[str, int] = {}
        merged = [texts.setdefault(clean_text(to_text(value)), len(texts)) for value in values]
        return np.array(merged, int)[codes], list(texts)

    @cached_property
    def parsed(self) -> list[ParsedNumber | None]:
        """For each distinct text."""
        return [parse_number(text) for text in self.distinct[1]]

    @cached_property
    def counts(self) -> Array:
        """The rows of each distinct text."""
        return np.bincount(self.distinct[0])

    @cached_property
    def numbers(self) -> Array:
        """The digits of each cell, or NaN. They serve as evidence, and never go to a model."""
        if self.is_typed:
            return self.cells.astype(float, copy=False)
        mark = self.source.decimal or "."
        values = [p.value(mark) if p else np.nan for p in self.parsed]
        return np.array(values, float)[self.distinct[0]]

    @property
    def text(self) -> Array:
        codes, texts = self.distinct
        return np.array(texts, object)[codes]

    def where(self, test: Callable[[str], Any]) -> Array:
        """Whether each cell's text passes."""
        codes, texts = self.distinct
        return np.array([bool(test(text)) for text in texts], bool)[codes]

    def cell(self, row: int) -> str:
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

    def take(self, rows: Any, source: Source) -> Self:
        spelled = self.spelled
        fetch = None if spelled is None else lambda: spelled()[rows]
        return replace(self, cells=self.cells[rows], source=source, spelled=fetch)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    source: Source
    named: bool = True
    """Whether the names came with the data. Otherwise they are "column 1" and so on."""
    notes: list[Remark] = field(default_factory=list)
    """How it was read."""
    units: dict[str, str] = field(default_factory=dict)
    """By column, the cells of a row of units under the header."""
    index: pd.Index | None = None
    """A DataFrame's. It may give the order or the group, and never a feature."""

    @classmethod
    def of(cls, data: Any) -> "Table":
        """A table as it is, or one made from a DataFrame, a matrix or a list of rows."""
        if isinstance(data, Table):
            return data
        if np.ndim(data) != 2:
            raise ValueError(f"X must have rows and columns; got shape {np.shape(data)}.")
        data = dense(data)
        frame = pd.DataFrame(data, columns=getattr(data, "columns", None)).infer_objects()
        labels, source = list(frame.columns), Source.of_rows(len(frame))
        named = labels != [*range(len(labels))]
        names = unique_names(clean_text(to_text(label)) if named else "" for label in labels)
        parts = zip(names, frame.items(), strict=True)
        columns = [Column.of_series(name, cells, source) for name, (_, cells) in parts]
        return cls(columns, source, named, index=index_of(data))

    def __len__(self) -> int:
        return len(self.source.lines)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def levels(self) -> list[Column]:
        """Those of the index that no column has the name of."""
        found = () if self.index is None else levels(self.index)
        named = {clean_text(to_text(name)): cells for name, cells in found}
        return [Column.of_series(n, named[n], self.source) for n in named if n not in self.names]

    def take(self, rows: Any) -> "Table":
        source, index = self.source.take(rows), None if self.index is None else self.index[rows]
        columns = [column.take(rows, source) for column in self.columns]
        return replace(self, columns=columns, source=source, index=index)

    def require_aligned(self, name: str, values: Any) -> None:
        require_same_order(self.index, index_of(values), name)

    def added_column(self, name: str, values: Any) -> Column:
        """One that belongs beside this table's, such as its target, under a name of its own."""
        if np.shape(values) not in ((len(self),), (len(self), 1)):
            raise ValueError(
                f"X has {len(self):,} rows, so the {name} needs as many values; "
                f"got shape {np.shape(values)}."
            )
        self.require_aligned(name, values)
        series = pd.DataFrame(values).infer_objects().iloc[:, 0]
        taken = [*self.names, *(level.name for level in self.levels)]
        return Column.of_series(unique_names([*taken, name])[-1], series, self.source)

    def named_column(self, name: str) -> Column | None:
        """A column, or a level of the index."""
        columns = self.columns + self.levels
        place = find_name(clean_text(name), [column.name for column in columns])
        return None if place is None else columns[place]

    def column_or_level(self, key: str | int) -> Column:
        return (self.named_column(key) if isinstance(key, str) else None) or self.column(key)

    def column(self, key: str | int) -> Column:
        """By name, or else by position: the first column is 1 and the last is −1."""
        text, count = str(key), len(self.columns)
        index = find_name(clean_text(text), self.names)
        if text == "last" and index is None:
            index = -1
        if index is None and re.fullmatch(r"-?[0-9]{1,9}", text) and 0 < abs(int(text)) <= count:
            index = int(text) - (int(text) > 0)
        if index is None:
            names = f"one of {listed(self.names, 30)}, or " if self.named else ""
            raise ValueError(
                f"There is no column {quoted(key)}. Give {names}a position from 1 to {count}."
                + ("" if self.named else " The table was read as having no header.")
            )
        return self.columns[index]
