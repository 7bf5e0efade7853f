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
_SHEET_START = re.compile(rb"<(" + _PREFIX + rb")sheetData[\s>]")
_ROW_NUMBER = re.compile(rb"[^>]*?\sr\s*=\s*[\"']([0-9]+)")
# A cell's address has three groups: its letters and its digits if it is written as Excel does, or
# else the whole of it. All are empty if the cell has none.
_ADDRESS = rb"(?: r=\"([A-Z]+)([0-9]+)\"|[^>]*?\sr\s*=\s*[\"']([A-Za-z]+[0-9]+)|(?=[\s>]))"
_STRING_START = re.compile(rb"<" + _PREFIX + rb"si[\s>/]")
_STRING_USE = re.compile(rb"t=[\"']s[\"'][^>]*>\s*<" + _PREFIX + rb"v>\s*([0-9]+)")

_ODS_TABLE = re.compile(rb"<table:table[\s>]")
_ODS_ROW = re.compile(rb"<table:table-row[\s>/]")
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell[\s>/]")
_ODS_ROW_REPEATS = re.compile(rb"[^>]*?number-rows-repeated\s*=\s*[\"']([0-9]+)")
_ODS_CELL_REPEATS = re.compile(rb"number-columns-repeated\s*=\s*[\"']([0-9]+)")
_ODS_SPACES = re.compile(rb":c\s*=\s*[\"']([0-9]+)")


def require_sheet_cells(n_cells: int, allowance: FileAllowance) -> None:
    """Refuse a workbook if its `n_cells` are too many, as each becomes a Python object."""
    remedy = "Delete stray cells far from the table, in any sheet, and unmerge cells."
    allowance.require_cells(n_cells, OBJECT_COST, remedy)


def _elements(start: re.Pattern[bytes], xml: bytes) -> Iterator[bytes]:
    """The XML from each match of `start` up to the next."""
    places = chain((match.start() for match in start.finditer(xml)), [len(xml)])
    return (xml[first:last] for first, last in pairwise(places))


def _attribute(pattern: re.Pattern[bytes], element: bytes, default: int) -> int:
    """The number that a pattern finds in an element's first tag, or else the default."""
    match = pattern.match(element)
    return int(match[1]) if match else default


def check_xlsx(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse an .xlsx file whose sheets span too many cells, or repeat too much text."""
    with zipfile.ZipFile(file) as archive:
        string_lengths = _shared_string_lengths(archive, allowance)
        longest_string = max(string_lengths, default=0)

        # A sheet that is plainly within an equal share of the limits needs no exact count, which
        # would slow its reading by 40%.
        n_sheets = max(1, sum("worksheets/" in name for name in archive.namelist()))
        cell_share = allowance.n_cells // (OBJECT_COST * n_sheets)
        byte_share = allowance.n_bytes // n_sheets

        n_cells = text_bytes = 0
        for xml, prefix in _xlsx_sheets(archive):
            # Counting tags is quick, and ends the search early if there are too many.
            n_filled = xml.count(b"</%bc>" % prefix)
            n_rows = xml.count(b"<%brow" % prefix)
            require_sheet_cells(max(n_filled, n_rows), allowance)
            if prefix or not _has_short_addresses(xml, cell_share):
                n_cells += _xlsx_cells(xml, re.escape(prefix))
                require_sheet_cells(n_cells, allowance)
            if n_filled * longest_string > byte_share:
                indices = (int(match[1]) for match in _STRING_USE.finditer(xml))
                text_bytes += sum(string_lengths[i] for i in indices if i < len(string_lengths))
                allowance.require_bytes(text_bytes)


def _shared_string_lengths(archive: zipfile.ZipFile, allowance: FileAllowance) -> list[int]:
    """A bound on the length of each text in the list to which a workbook's cells refer."""
    lengths = []
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            xml = archive.read(name)
            require_sheet_cells(xml.count(b"<si"), allowance)
            lengths = [len(element) for element in _elements(_STRING_START, xml)]
    return lengths


def _xlsx_sheets(archive: zipfile.ZipFile) -> Iterator[tuple[bytes, bytes]]:
    """The XML of each sheet, with the namespace prefix of its tags, which is usually empty."""
    for name in archive.namelist():
        xml = archive.read(name)
        if match := _SHEET_START.search(xml):
            yield xml, match[1]


def _has_short_addresses(xml: bytes, most_cells: int) -> bool:
    """Whether every cell has an address with too few letters and digits to span `most_cells`."""
    for n_letters in (1, 2, 3):  # Excel's last column is XFD
        most_rows = most_cells // _column_number(b"Z" * n_letters)
        n_digits = len(str(most_rows)) - 1
        other_cell = rb'<c(?! r="[A-Z]{1,%d}[0-9]{1,%d}")[\s>]' % (n_letters, n_digits)
        if n_digits and not re.search(other_cell, xml):
            return True
    return False


def _xlsx_cells(xml: bytes, prefix: bytes) -> int:
    """The cells from A1 to the last row and the last column that hold a value."""
    row_start = re.compile(rb"<%brow[\s>/]" % prefix)
    # A cell that closes at once has a style and no value.
    filled_cell = re.compile(rb"<%bc%b[^>]*+(?<!/)>(?!</)" % (prefix, _ADDRESS))

    all_letters: set[bytes] = set()
    row_number = height = n_unaddressed = 0
    for row in _elements(row_start, xml):
        row_number = _attribute(_ROW_NUMBER, row, default=row_number + 1)
        addresses = filled_cell.findall(row)
        if not addresses:
            continue
        letters, digits, unusual = map(set, zip(*addresses, strict=True))
        for address in unusual - {b""}:
            column = address.rstrip(b"0123456789")
            letters.add(column.upper())
            digits.add(address.removeprefix(column))
        if (b"", b"", b"") in addresses:  # such a cell follows the one before it
            n_unaddressed = max(n_unaddressed, row.count(b"<%bc" % prefix))
        all_letters |= letters
        height = max(height, row_number, *map(int, digits - {b""}))
    width = max(map(_column_number, all_letters), default=0) + n_unaddressed
    return height * width


def _column_number(letters: bytes) -> int:
    """The position of a column with these letters: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters[:8]:  # eight are already past any limit
        number = 26 * number + letter - ord("A") + 1
    return number


def check_ods(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse an .ods file whose repeated rows and cells come to too much.

    Empty rows and cells after the last value do not count, as LibreOffice writes a million.
    """
    with zipfile.ZipFile(file) as archive:
        xml = archive.read("content.xml")
    require_sheet_cells(xml.count(b"<table:table-"), allowance)
    n_cells = text_bytes = 0
    for table in _elements(_ODS_TABLE, xml):
        row_number = height = width = 0
        for row in _elements(_ODS_ROW, table):
            n_repeats = _attribute(_ODS_ROW_REPEATS, row, default=1)
            row_number += n_repeats
            row_width, row_bytes = _ods_row_size(row)
            if row_width:
                height = row_number
                width = max(width, row_width)
                text_bytes += n_repeats * row_bytes
        allowance.require_columns(width)
        n_cells += height * width
    require_sheet_cells(n_cells, allowance)
    allowance.require_bytes(text_bytes)


def _ods_row_size(row: bytes) -> tuple[int, int]:
    """The columns up to a row's last value, and a bound on the bytes of its values."""
    row = row.partition(b"</table:table-row>")[0]
    last_value = max(row.rfind(b"value"), row.rfind(b"table:formula"))
    if last_value < 0:
        return 0, 0
    next_cell = _ODS_CELL.search(row, last_value)
    filled = row[: next_cell.start()] if next_cell else row
    if b"number-columns-repeated" not in filled:  # the usual case, in which counting tags will do
        width = filled.count(b"<table:table-cell") + filled.count(b"<table:covered-")
        return width, _ods_bytes(filled)
    width = n_bytes = 0
    for cell in _elements(_ODS_CELL, filled):
        repeats = _ODS_CELL_REPEATS.search(cell)
        n_repeats = int(repeats[1]) if repeats else 1
        width += n_repeats
        n_bytes += n_repeats * _ods_bytes(cell)
    return width, n_bytes


def _ods_bytes(xml: bytes) -> int:
    """The length of some XML, with its runs of spaces written out."""
    return len(xml) + sum(map(int, _ODS_SPACES.findall(xml)))
