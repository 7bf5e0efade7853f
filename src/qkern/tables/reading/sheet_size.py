"""The size of a workbook's sheets, from a search of their XML, before they are built.

calamine allocates the whole rectangle round a sheet's filled cells, and a copy of a text for each
cell that repeats it. It has no way to ask for that size first, and an XML parser called from
Python would take longer than reading the sheet does.
"""

import re
import zipfile
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO

from qkern.tables.reading.limits import OBJECT_COST, FileAllowance

_PREFIX = rb"(?:[\w.-]+:)?"
_IS_SHEET = re.compile(rb"<" + _PREFIX + rb"sheetData[\s>]")
_ROW_NUMBER = re.compile(rb"[^>]*?\sr\s*=\s*[\"']([0-9]+)")
_STRING_START = re.compile(rb"<" + _PREFIX + rb"si[\s>/]")
_STRING_USE = re.compile(rb"t=[\"']s[\"'][^>]*>\s*<" + _PREFIX + rb"v>\s*([0-9]+)")

_ODS_TABLE = re.compile(rb"<table:table[\s>]")
_ODS_ROW = re.compile(rb"<table:table-row[\s>/]")
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell[\s>/]")
_ODS_ROW_REPEATS = re.compile(rb"[^>]*?number-rows-repeated\s*=\s*[\"']([0-9]+)")
_ODS_CELL_REPEATS = re.compile(rb"number-columns-repeated\s*=\s*[\"']([0-9]+)")
_ODS_SPACES = re.compile(rb":c\s*=\s*[\"']([0-9]+)")


def require_sheet_cells(n_cells: int, allowance: FileAllowance) -> None:
    remedy = "Delete stray cells far from the table, in any sheet, and unmerge cells."
    allowance.require_cells(n_cells, OBJECT_COST, remedy)


def _parts(start: re.Pattern[bytes], xml: bytes) -> Iterator[bytes]:
    """The XML from each match of `start` up to the next."""
    places = chain((match.start() for match in start.finditer(xml)), [len(xml)])
    return (xml[first:last] for first, last in pairwise(places))


def _number(pattern: re.Pattern[bytes], xml: bytes, default: int) -> int:
    match = pattern.match(xml)
    return int(match[1]) if match else default


def check_xlsx(file: IO[bytes], allowance: FileAllowance) -> None:
    with zipfile.ZipFile(file) as archive:
        string_lengths: list[int] = []
        for name in archive.namelist():
            if name.lower().endswith("sharedstrings.xml"):
                xml = archive.read(name)
                require_sheet_cells(xml.count(b"<si"), allowance)
                string_lengths = [len(string) for string in _parts(_STRING_START, xml)]
        longest_string = max(string_lengths, default=0)

        # A sheet that is plainly within an equal share of the limits needs no exact count.
        n_sheets = max(1, sum("worksheets/" in name for name in archive.namelist()))
        cell_share = allowance.n_cells // (OBJECT_COST * n_sheets)
        byte_share = allowance.n_bytes // n_sheets

        n_cells = text_bytes = 0
        for name in archive.namelist():
            xml = archive.read(name)
            if not (sheet := _IS_SHEET.search(xml)):
                continue
            prefix = sheet[0][1:].partition(b"sheetData")[0]
            # Counting tags is quick, and ends the search early if there are too many.
            n_filled = xml.count(b"</%bc>" % prefix)
            require_sheet_cells(max(n_filled, xml.count(b"<%brow" % prefix)), allowance)
            if prefix or not _has_short_addresses(xml, cell_share):
                n_cells += _xlsx_cells(xml, re.escape(prefix))
                require_sheet_cells(n_cells, allowance)
            if n_filled * longest_string > byte_share:
                indices = (int(match[1]) for match in _STRING_USE.finditer(xml))
                text_bytes += sum(string_lengths[i] for i in indices if i < len(string_lengths))
                allowance.require_bytes(text_bytes)


def _has_short_addresses(xml: bytes, most_cells: int) -> bool:
    """Whether every cell has an address with too few letters and digits to span `most_cells`."""
    for n_letters in (1, 2, 3):
        most_rows = most_cells // _column_number(b"Z" * n_letters)
        n_digits = len(str(most_rows)) - 1
        other_cell = rb'<c(?! r="[A-Z]{1,%d}[0-9]{1,%d}")[\s>]' % (n_letters, n_digits)
        if n_digits and not re.search(other_cell, xml):
            return True
    return False


def _xlsx_cells(xml: bytes, prefix: bytes) -> int:
    """The cells from A1 to the last row and the last column that hold a value."""
    row_start = re.compile(rb"<%brow[\s>/]" % prefix)
    # A cell that closes at once has a style and no value. The address is optional.
    address = rb"(?: r=\"([A-Z]+)([0-9]+)\"|[^>]*?\sr\s*=\s*[\"']([A-Za-z]+[0-9]+)|(?=[\s>]))"
    filled_cell = re.compile(rb"<%bc%b[^>]*+(?<!/)>(?!</)" % (prefix, address))

    letters: set[bytes] = set()
    row_number = height = n_unaddressed = 0
    for row in _parts(row_start, xml):
        row_number = _number(_ROW_NUMBER, row, default=row_number + 1)
        if not (cells := filled_cell.findall(row)):
            continue
        columns, rows, unusual = map(set, zip(*cells, strict=True))
        for name in unusual - {b""}:
            column = name.rstrip(b"0123456789")
            columns.add(column.upper())
            rows.add(name[len(column) :])
        if (b"", b"", b"") in cells:
            n_unaddressed = max(n_unaddressed, row.count(b"<%bc" % prefix))
        letters |= columns
        height = max(height, row_number, *map(int, rows - {b""}))
    width = max(map(_column_number, letters), default=0) + n_unaddressed
    return height * width


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters[:8]:  # eight are already past any limit
        number = 26 * number + letter - ord("A") + 1
    return number


def check_ods(file: IO[bytes], allowance: FileAllowance) -> None:
    """Empty rows and cells after the last value do not count. LibreOffice writes a million."""
    with zipfile.ZipFile(file) as archive:
        xml = archive.read("content.xml")
    require_sheet_cells(xml.count(b"<table:table-"), allowance)
    n_cells = text_bytes = 0
    for table in _parts(_ODS_TABLE, xml):
        row_number = height = width = 0
        for row in _parts(_ODS_ROW, table):
            n_repeats = _number(_ODS_ROW_REPEATS, row, default=1)
            row_number += n_repeats
            row_width, row_bytes = _ods_row_size(row)
            if row_width:
                height, width = row_number, max(width, row_width)
                text_bytes += n_repeats * row_bytes
        allowance.require_columns(width)
        n_cells += height * width
    require_sheet_cells(n_cells, allowance)
    allowance.require_bytes(text_bytes)


def _ods_row_size(row: bytes) -> tuple[int, int]:
    """The columns up to a row's last value, and a bound on the bytes of its values."""
    row = row.partition(b"</table:table-row>")[0]
    last_value = row.rfind(b"value")
    last_value = max(last_value, row.rfind(b"table:formula", last_value + 1))
    if last_value < 0:
        return 0, 0
    filled = row[: match.start()] if (match := _ODS_CELL.search(row, last_value)) else row
    if b"number-columns-repeated" not in filled:
        width = filled.count(b"<table:table-cell") + filled.count(b"<table:covered-")
        return width, _ods_bytes(filled)
    width = n_bytes = 0
    for cell in _parts(_ODS_CELL, filled):
        repeats = _ODS_CELL_REPEATS.search(cell)
        n_repeats = int(repeats[1]) if repeats else 1
        width += n_repeats
        n_bytes += n_repeats * _ods_bytes(cell)
    return width, n_bytes


def _ods_bytes(xml: bytes) -> int:
    """The length of some XML, with its runs of spaces written out."""
    return len(xml) + sum(map(int, _ODS_SPACES.findall(xml)))
