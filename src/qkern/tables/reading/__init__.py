"""From a file to a `Table`, with notes on how it was read."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qkern._utils.memory import TooLargeError, require_memory
from qkern._utils.remarks import setting
from qkern.tables.reading import arrays, containers
from qkern.tables.reading.assembly import assemble_table
from qkern.tables.reading.delimited import SEPARATORS, TextFile, guess_encoding
from qkern.tables.reading.layout import Expected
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
    encoding : that of a text file. By default it is guessed.
    array : the arrays of a .npz or .mat file to put side by side.
    expected : what a model knows of its table, if these are rows for it. None is then skipped.
    """

    def text_table(encoding: str, is_unsure: bool = False) -> tuple[Table, Origin]:
        text = TextFile(content, encoding, n_lines, allowance)
        table = assemble_table(text, header, decimal, expected)
        return table, TextOrigin(text.encoding, is_unsure, SEPARATORS.get(text.separator or ""))

    form: Origin
    require_memory(3 * Path(path).stat().st_size, f"Reading {path}", "Use a sample of its rows.")
    try:
        content, kind, packing, allowance = containers.unpack(Path(path))
        if kind in (containers.SPREADSHEET, containers.ODS):
            page = Sheet(content, kind, sheet, allowance)
            table, form = assemble_table(page, header, decimal, expected), page.form
        elif kind != containers.TEXT:
            table, form = arrays.typed_table(content, kind, array, allowance)
        else:
            with containers.opened(content) as file:
                n_lines = count_lines(file)
            try:  # UTF-8 first, as a guess takes longer than reading a large file does
                table, form = text_table(encoding or "utf-8")
            except UnicodeError:
                if encoding:
                    raise
                table, form = text_table(*guess_encoding(content))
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
    summary = TableRead(len(table), len(table.columns), form, packing, table.named)
    return replace(table, notes=[summary, *table.notes])
