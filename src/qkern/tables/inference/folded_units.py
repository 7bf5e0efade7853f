"""Cells for a saved model that knows its unit only in small letters and in the singular.

Such a model was fitted without reading what followed an amount of money, other than k, M, B or bn.
"""

import re

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.numbers import ParsedNumber
from qkern.tables.table import Column
from qkern.tables.units import Form, form_of, sure_multiple

_ORDINALS = ("st", "nd", "rd", "th")
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9, "BN": 1e9}
_MONEY_MULTIPLES = ("K", "M", "B", "BN")
_MULTIPLES_AS_UNITS = ("k", "M", "b", "bn")
NEVER_LEFT_OFF = ("%", "k", "M")


def folded_form(cell: ParsedNumber, column_unit: str) -> Form:
    """A cell's form, with its unit spelled as such a model has it."""
    if cell.currency == "$ USD":
        cell = cell._replace(currency="$")
    if cell.currency or not cell.suffix:
        return form_of(cell)
    if cell.suffix in _MULTIPLES and column_unit not in _MULTIPLES_AS_UNITS:
        return Form("", _MULTIPLES[cell.suffix])
    if cell.suffix.lower() in _ORDINALS:
        return Form("")
    unit = _folded(cell.suffix)
    if unit != column_unit and sure_multiple(cell):
        return form_of(cell)
    return Form(unit)


def _folded(suffix: str) -> str:
    unit = suffix if re.fullmatch("M.?|m[AMVW]", suffix) else suffix.lower()
    return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit


def refuse_misread(column: Column) -> None:
    """Refuse the cells that such a model would have learnt wrongly, had it been given them."""
    suffixes = {cell.suffix for cell in column.parsed if cell}
    is_misread: Array = np.array([_is_misread(cell, suffixes) for cell in column.parsed], bool)
    if is_misread.any():
        raise ValueError(
            f"The model was fitted by a version of qkern that misread the letters of "
            f"{column.describe(is_misread[column.distinct[0]])}, so it may have learnt wrong "
            "numbers. Fit it again. If its training table had no such cells, you can instead "
            "write these in full, in the unit of that table."
        )


def _is_misread(cell: ParsedNumber | None, suffixes: set[str]) -> bool:
    """Whether it is money with a multiple that was skipped, or in mPa beside others in MPa."""
    if cell is None:
        return False
    if cell.currency:
        return bool(sure_multiple(cell)) and cell.suffix.upper() not in _MONEY_MULTIPLES
    is_milli = re.fullmatch(r"m[A-Z]\w+", cell.suffix) is not None
    return is_milli and f"M{cell.suffix[1:]}" in suffixes
