"""Spreadsheets and Parquet files."""

import io
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from qkern._utils.wording import listed, quoted
from qkern.tables.reading.delimited import RawRow
from qkern.tables.table import find_name, to_text

SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_START = b"PAR1"
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def sheet_rows(data: bytes, wanted: str | None) -> tuple[Iterator[RawRow], str]:
    """The rows of the wanted sheet, or else of the first that holds a table, and which it was."""
    from python_calamine import CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        raise ValueError(f"It is not a spreadsheet that can be read ({error}).") from None
    names = list(sheets)
    if wanted is None:
        sizes = [sheet.height * (sheet.width > 1) for sheet in sheets.values()]
        index = next((i for i, size in enumerate(sizes) if 3 * size >= max(sizes)), None)
    else:
        index = find_name(wanted, names)
    if index is None:
        raise ValueError(f"It has no sheet {quoted(wanted or '')}. Its sheets: {listed(names)}.")
    sheet = sheets[names.pop(index)]
    first_line = 1 + (sheet.start or (0, 0))[0]
    cells = sheet.to_python()
    filled = ((line, row) for line, row in enumerate(cells, first_line) if set(row) != {""})
    rows = (RawRow(line, list(map(_cell, row))) for line, row in filled)
    others = f" (not {listed(names)}; see --sheet)" if names else ""
    return rows, f"sheet {quoted(sheet.name)}{others}"


def _cell(value: Any) -> str:
    text = to_text(value)
    # A stored 1.234 is no thousand, whatever the sheet's text cells use for a decimal mark.
    return f"{text}0" if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(text) else text


def parquet_frame(data: bytes) -> pd.DataFrame:
    import duckdb

    offline: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB reads a name as a pattern or an address, so it is given a copy under a plain name.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as database:
        copy = Path(folder, "table.parquet")
        copy.write_bytes(data)
        try:
            frame = database.read_parquet(str(copy), hive_partitioning=False).df()
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(copy), "")
            raise ValueError(f"It is not a Parquet file that can be read ({cause}).") from None
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]  # pandas' row labels
