"""A table in memory: columns that are text and numbers at once, and where each row came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed, quoted
from qkern.tables.numbers import parse_column

TEXT = np.dtypes.StringDType()


def clean_text(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\0", "").strip()


def to_text(value: Any) -> str:
    """A value from a spreadsheet or a DataFrame as text, the way a CSV file would hold it."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The position of a name, or of the only one that differs in case, spacing or quotes."""
    if name in names:
        return names.index(name)
    alike = [j for j, other in enumerate(names) if normalize_name(other) == normalize_name(name)]
    return alike[0] if len(alike) == 1 else None


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_`'\"]", "", unicodedata.normalize("NFKC", name).casefold())


def unique_names(names: Iterable[str]) -> list[str]:
    """Empty names become "column 3", and a second "x" becomes "x (2)"."""
    wanted = [name or f"column {position}" for position, name in enumerate(names, 1)]
    taken: dict[str, None] = {}
    reserved = set(wanted)
    for name in wanted:
        candidate, copy = name, 1
        while candidate in taken or (copy > 1 and candidate in reserved):
            copy += 1
            candidate = f"{name} ({copy})"
        taken[candidate] = None
    return list(taken)


@dataclass(frozen=True)
class Column:
    name: str
    cells: Array
    """The text as written, or numbers where the source was typed."""
    numbers: Array
    """NaN where the cell is a gap or no finite number."""
    gaps: Array
    unit: str = ""
    ambiguity: str = ""
    """Why the numbers cannot be trusted. It becomes an error only if they are used."""

    @classmethod
    def of_text(cls, name: str, cells: Array, mark: str | None, lines: Array) -> Self:
        values, gaps, unit, row = parse_column(cells, mark)
        ambiguity = ""
        if row is not None:
            ambiguity = (
                f"In column {quoted(name)}, {quoted(cells[row])} on line {lines[row]} "
                "may have a decimal mark or a thousands separator. Say which mark is decimal, "
                "with --decimal point or --decimal comma."
            )
        return cls(name, cells, values, gaps, unit, ambiguity)

    @classmethod
    def of_series(cls, name: str, series: pd.Series) -> Self:
        if series.dtype.kind == "c":
            raise ValueError(f"Column {quoted(name)} holds complex numbers. Split it into two.")
        if series.dtype.kind in "iuf":
            values = series.to_numpy(np.float64, na_value=np.nan)
            cells = series.to_numpy() if isinstance(series.dtype, np.dtype) else values
            return cls(name, cells, np.where(np.isinf(values), np.nan, values), np.isnan(values))
        text = np.array([clean_text(to_text(value)) for value in series], TEXT)
        return cls.of_text(name, text, ".", np.arange(len(text)))

    @property
    def text(self) -> Array:
        """The cells as an object array of strings."""
        if self.cells.dtype == TEXT:
            return self.cells.astype(object)
        return np.array([to_text(value) for value in self.cells.tolist()], object)

    @property
    def unparsed(self) -> Array:
        """Whether each cell is neither a number nor a gap."""
        return np.isnan(self.numbers) & ~self.gaps

    @property
    def is_numeric(self) -> bool:
        return bool(np.isfinite(self.numbers).sum() > self.unparsed.sum())

    def checked_numbers(self) -> Array:
        if self.ambiguity:
            raise ValueError(self.ambiguity)
        return self.numbers

    def take(self, rows: Any) -> "Column":
        parts = {part: getattr(self, part)[rows] for part in ("cells", "numbers", "gaps")}
        return replace(self, **parts)


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    lines: Array
    """Each row's line in its file, or its position in a DataFrame."""
    named: bool = True
    """Whether the names came with the data. Otherwise they are "column 1" and so on."""
    notes: list[str] = field(default_factory=list)
    """How it was read."""
    line_word: str = "line"

    @classmethod
    def of(cls, data: Any) -> "Table":
        """A table as it is, or one made from a DataFrame, an array or a list of rows."""
        if isinstance(data, Table):
            return data
        if issparse(data):
            raise TypeError("X is a sparse matrix. Pass X.toarray() instead.")
        if np.ndim(data) != 2:
            raise ValueError(f"X must have rows and columns; got shape {np.shape(data)}.")
        frame = pd.DataFrame(data, columns=getattr(data, "columns", None)).infer_objects()
        named = any(isinstance(name, str) for name in frame.columns)
        names = unique_names(clean_text(str(name)) if named else "" for name in frame.columns)
        columns = [Column.of_series(name, frame.iloc[:, j]) for j, name in enumerate(names)]
        return cls(columns, np.arange(len(frame)), named, line_word="row")

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: Any) -> "Table":
        return replace(self, columns=[c.take(rows) for c in self.columns], lines=self.lines[rows])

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

    def describe_cells(self, column: Column, chosen: Array) -> str:
        """Words for the chosen cells of a column, with the first as an example."""
        row = chosen.argmax()
        return (
            f"{counted(chosen.sum(), 'value')} of {quoted(column.name)} "
            f"({quoted(to_text(column.cells[row]))} on {self.line_word} {self.lines[row]})"
        )

    def require_numbers(self, column: Column) -> None:
        if column.unparsed.any():
            cells = self.describe_cells(column, column.unparsed)
            raise ValueError(f"The model needs numbers, and not {cells}.")
