"""From a file to a `Table`, with notes on how it was read."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qkern._utils.memory import require_memory
from qkern._utils.wording import counted
from qkern.tables.reading import binary
from qkern.tables.reading.delimited import TextFile
from qkern.tables.reading.rows import assemble_table
from qkern.tables.table import Table


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    known: Sequence[str] = (),
) -> Table:
    """Read delimited text, a spreadsheet or Parquet, which are told apart by their content.

    Parameters
    ----------
    header : whether the first row holds names. By default its cells decide.
    decimal : "." or ",", for numbers such as 1,250 where no other cell shows the decimal mark.
    sheet : the name of a spreadsheet's sheet. By default the first that holds a table.
    encoding : that of a text file. By default it is guessed.
    known : the columns that are expected, which help to recognise a header.
    """
    require_memory(4 * Path(path).stat().st_size, f"Reading {path}", "Use a sample of its rows.")
    data = Path(path).read_bytes()
    try:
        if data.startswith(binary.PARQUET_START) and b"\0" in data:
            table, form = Table.of(binary.parquet_frame(data)), "Parquet"
        elif data.startswith(binary.SPREADSHEET_STARTS):
            rows, form = binary.sheet_rows(data, sheet)
            table = assemble_table(rows, header, known, decimal, None)
        else:
            text = TextFile(data, encoding)
            fallback = "." if text.separator in (",", " ") else None
            table = assemble_table(text.rows(text.separator), header, known, decimal, fallback)
            form = text.form
        if not len(table):
            raise ValueError("It has no rows of data.")
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    summary = f"Read {size} from {form}, with {'a' if table.named else 'no'} header."
    return replace(table, notes=[summary, *table.notes])
