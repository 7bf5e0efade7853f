"""Remarks on how a file was read."""

from dataclasses import dataclass

from qkern._utils.remarks import Remark, setting
from qkern._utils.wording import counted, joined, listed, quoted


@dataclass(frozen=True)
class TextOrigin:
    """A table's place in a text file."""

    encoding: str
    is_encoding_unsure: bool
    separator_name: str | None
    """A plural such as "commas", or None for a single column."""

    def __str__(self) -> str:
        words = f"{self.encoding} text"
        if self.is_encoding_unsure:
            words += f" (a guess; see {setting('encoding')})"
        if self.separator_name:
            words += f" split by {self.separator_name}"
        return words


@dataclass(frozen=True)
class SheetOrigin:
    """A table's place in a workbook."""

    sheet: str
    other_sheets: tuple[str, ...]

    def __str__(self) -> str:
        words = f"sheet {quoted(self.sheet)}"
        if self.other_sheets:
            words += f" (not {listed(self.other_sheets)}; see {setting('sheet')})"
        return words


@dataclass(frozen=True)
class TypedOrigin:
    """A table's place in a typed file, such as Parquet. Arrays are named if it has several."""

    kind: str
    arrays: tuple[str, ...] = ()
    other_arrays: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.arrays:
            return self.kind
        words = f"the {self.kind} arrays {listed(self.arrays)}"
        if self.other_arrays:
            words += f" (not {listed(self.other_arrays)})"
        return words


Origin = TextOrigin | SheetOrigin | TypedOrigin


@dataclass(frozen=True)
class TableRead(Remark):
    """The size of a table, and where in its file it was found."""

    n_rows: int
    n_columns: int
    origin: Origin
    compression: str | None
    has_header: bool

    def __str__(self) -> str:
        size = f"{counted(self.n_rows, 'row')} and {counted(self.n_columns, 'column')}"
        compression = f" ({self.compression})" if self.compression else ""
        header = "a header" if self.has_header else "no header"
        return f"Read {size} from {self.origin}{compression}, with {header}."


@dataclass(frozen=True)
class LinesSkipped(Remark):
    """Lines that are not data, such as titles, comments and totals."""

    lines: tuple[tuple[int, str], ...]
    """The number and the text of each."""

    def __str__(self) -> str:
        shown = (f"line {number} ({quoted(text, 30)})" for number, text in self.lines)
        return f"Skipped what is not data: {joined(shown, 4)}."


@dataclass(frozen=True)
class DecimalComma(Remark):
    """The file writes one and a half as 1,5."""

    def __str__(self) -> str:
        return "The decimal mark is a comma."
