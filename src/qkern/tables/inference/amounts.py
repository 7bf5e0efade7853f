"""Amounts in a column that is not read as numbers. They must not pass for ids without a word."""

import re

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.numbers import CURRENCY, GAPS, ParsedNumber, has_special_digits
from qkern.tables.table import Column
from qkern.tables.units import form_of, has_known_unit

_SIGNS = r"[-−+(<>=~≈≤≥ ]"
_UNREADABLE_AMOUNT = re.compile(
    rf"{_SIGNS}*(?:[A-Z]{{0,2}}[$€£¥₹]|(?:{CURRENCY}) ){_SIGNS}*\d.{{0,30}}"  # $25 per hour
    rf"|{_SIGNS}*\d[\d.,]*[^\d]{{0,12}}[$€£¥₹%].{{0,12}}"  # 25 €/h
    rf"|{_SIGNS}*[^\d]{{1,4}}\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?"  # RM 16,880.00
    r"|\d[\d.,']*[./]-"  # 16880.- and 16880/-
    rf"|{_SIGNS}+\d[\d.,]*[-+)]*"  # (-5) and <5+
)
_LONGEST_AMOUNT = 20
"""In characters. Not tuned. Longer text with a power or a fraction is prose."""


def amounts_in(column: Column) -> Array | None:
    """A mask of the rows that hold an amount, or None if the column is mostly other text.

    Missing values and plain numbers count for neither side.
    """
    codes, texts = column.distinct
    cells = list(zip(texts, column.parsed, strict=True))
    is_amount = np.array([_is_amount(text, cell) for text, cell in cells], bool)
    n_amounts = is_amount.sum()
    n_plain = sum(text in GAPS or (cell is not None and cell.is_bare) for text, cell in cells)
    n_others = len(texts) - n_plain - n_amounts
    return is_amount[codes] if n_amounts > n_others else None


def _is_amount(text: str, cell: ParsedNumber | None) -> bool:
    """Whether a cell is a number with a known unit, or looks like one but cannot be parsed."""
    if cell is not None:
        return has_known_unit(cell)
    if len(text) <= _LONGEST_AMOUNT and has_special_digits(text):
        return True
    return _UNREADABLE_AMOUNT.fullmatch(text) is not None


def mixes_units(column: Column) -> bool:
    """Whether a column holds amounts in several units, or ones that cannot be read."""
    is_amount = amounts_in(column)
    if is_amount is None:
        return False
    is_number = np.array([cell is not None for cell in column.parsed])[column.distinct.codes]
    units = {form_of(cell).unit for cell in column.parsed if cell}
    return len(units) > 1 or not is_number[is_amount].all()
