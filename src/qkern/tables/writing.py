"""CSV that spreadsheets will not run."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

# A number or a lone sign starts as a formula does, but is none.
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?|[+-]")


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(file: BinaryIO, rows: Iterable[Sequence[object]]) -> None:
    """Write the rows as CSV in UTF-8. Numbers keep all their digits."""
    writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
    writer.writerows(map(_escape_formula, row) for row in rows)
