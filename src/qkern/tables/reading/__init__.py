"""From a file to a `Table`, with notes on how it was read.

`containers` unpacks the file and tells its kind. A typed file goes to `arrays`. Text and sheets
become a `Grid`, in which `assembly` finds the header and the rows of data.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qkern._utils.memory import TooLargeError, require_memory
from qkern._utils.remarks import setting
from qkern.tables.reading import containers
from qkern.tables.reading.arrays import typed_table
from qkern.tables.reading.assembly import assemble_table
from qkern.tables.reading.delimited import TextFile, guess_encoding
from qkern.tables.reading.layout import Expected
from qkern.tables.reading.limits import FEWER_ROWS, MEMORY_PER_BYTE
from qkern.tables.reading.notes import Origin, TableRead, TextOrigin
from qkern.tables.reading.sheets import Sheet
from qkern.tables.reading.text_size import count_lines
from qkern.tables.table import Table


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    array: Sequence[str] = (),
    expected: Expected | None = None,
) -> Table:
    """Read a table in any of the forms that `containers` tells apart by their content.

    Parameters
    ----------
    header : whether the first row holds names. By default its cells decide.
    decimal : "." or ",", for numbers such as 1,250 where no other cell shows the decimal mark.
    sheet : the name of a spreadsheet's sheet. By default the first that holds a table.
    encoding : the encoding of a text file. By default it is guessed.
    array : the arrays of a .npz or .mat file to put side by side.
    expected : what a model knows of its table, if these are rows for it. No row is then skipped
        on a guess.
    """
    require_memory(MEMORY_PER_BYTE * Path(path).stat().st_size, f"Reading {path}", FEWER_ROWS)
    origin: Origin
    try:
        unpacked = containers.unpack(Path(path))
        if unpacked.kind == containers.TEXT:
            table, origin = _text_table(unpacked, encoding, header, decimal, expected)
        elif unpacked.kind in (containers.SPREADSHEET, containers.ODS):
            grid = Sheet(unpacked, sheet)
            table = assemble_table(grid, header, decimal, expected)
            origin = grid.origin
        else:
            table, origin = typed_table(unpacked, array)
        if not len(table) or not table.columns:
            raise ValueError("It has no rows of data.")
    except TooLargeError as error:
        raise TooLargeError(f"Cannot read {path}. {error}") from None
    except UnicodeError:
        raise ValueError(
            f"Cannot read {path} as {encoding}. Give another {setting('encoding')}."
        ) from None
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    summary = TableRead(
        n_rows=len(table),
        n_columns=len(table.columns),
        origin=origin,
        compression=unpacked.compression,
        has_header=table.named,
    )
    return replace(table, notes=[summary, *table.notes])


def _text_table(
    unpacked: containers.Unpacked,
    encoding: str | None,
    header: bool | None,
    decimal: str | None,
    expected: Expected | None,
) -> tuple[Table, TextOrigin]:
    """Read delimited text in the given encoding, or else in UTF-8, or else in a guessed one."""
    with containers.opened(unpacked.content) as file:
        n_lines = count_lines(file)
    try:  # UTF-8 comes first, as a guess takes longer than reading a large file does
        text = TextFile(unpacked, encoding or "utf-8", n_lines)
        table = assemble_table(text, header, decimal, expected)
    except UnicodeError:
        if encoding:
            raise
        text = TextFile(unpacked, guess_encoding(unpacked.content), n_lines)
        table = assemble_table(text, header, decimal, expected)
    is_unsure = not encoding and not text.encoding.startswith("utf")
    return table, TextOrigin(text.encoding, is_unsure, text.separator_name)
