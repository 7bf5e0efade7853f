"""Numbers as people write them: either decimal mark, grouped thousands, units and gaps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from qkern._utils.rows import Array

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"]
) | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}
# Among numbers these are gaps too. Among words they may be real categories.
GAPS = MISSING | {"-", "--", "–", "—", ".", "..", "na", "None", "none", "missing", "unknown"}

_CELL = re.compile(
    r"(?P<sign>[+-]?)(?P<currency>[$€£¥₹]?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '’](?=[0-9]{3}))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    r" ?(?P<unit>[%$€£¥₹]|°?[^\W\d_]{1,8}(?:/[^\W\d_]{1,4})?[23]?|°)?"
)
_SPELLINGS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{other} '’][0-9]{{2}})*[{other} '’][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}


class ParsedNumber(NamedTuple):
    """A cell's value under each decimal mark that fits it, and its unit."""

    values: dict[str, float]
    unit: str


@lru_cache(maxsize=2**14)
def parse_number(cell: str) -> ParsedNumber | None:
    """None where the text is no number."""
    if len(cell) > 80:
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if cell.startswith("(") and cell.endswith(")"):  # an accountant's minus
        cell = f"-{cell[1:-1]}"
    elif re.search(r"[.,][0-9]+-$", cell):  # a ledger's; "2-" alone may be a grade
        cell = f"-{cell[:-1]}"
    if not (match := _CELL.fullmatch(cell)):
        return None
    sign = "-" if "-" in (match["sign"], match["late_sign"]) else ""
    digits, exponent = match["digits"], match["exponent"] or ""
    values = {
        mark: float(sign + re.sub(rf"[^0-9{mark}]", "", digits).replace(",", ".") + exponent)
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(digits) and (not exponent or digits.replace(mark, "").isdigit())
    }
    return ParsedNumber(values, match["currency"] or match["unit"] or "") if values else None


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None


def infer_decimal_mark(readings: Iterable[ParsedNumber | None], fallback: str | None) -> str | None:
    """The decimal mark that cells show, as 0,25 does and 1,250 does not. None if they show both."""
    shown = {next(iter(r.values)) for r in readings if r is not None and len(r.values) == 1}
    return None if len(shown) > 1 else next(iter(shown), fallback)


def parse_column(cells: Array, usual_mark: str | None) -> tuple[Array, Array, str, int | None]:
    """The numbers, the gaps, the unit, and the first row whose decimal mark is ambiguous.

    The column's own cells show the decimal mark, or else `usual_mark` is taken.
    """
    if usual_mark == "." and (plain := _plain_numbers(cells)) is not None:
        return *plain, "", None
    codes, distinct = pd.factorize(cells.astype(object))
    readings = [parse_number(cell) for cell in distinct]
    mark = infer_decimal_mark(readings, usual_mark)
    units: Counter[str] = Counter()
    for reading, count in zip(readings, np.bincount(codes), strict=True):
        if reading is not None:
            units[reading.unit] += count
    unit = max(units, key=units.__getitem__, default="")
    values, ambiguous = np.full(len(distinct), np.nan), np.zeros(len(distinct), bool)
    for index, reading in enumerate(readings):
        if reading is not None and reading.unit in ("", unit):
            values[index] = reading.values.get(mark or ".", next(iter(reading.values.values())))
            ambiguous[index] = mark is None and len(set(reading.values.values())) > 1
    values[np.isinf(values)] = np.nan
    gaps = np.array([cell in GAPS for cell in distinct], bool)
    ambiguous_row = int(ambiguous[codes].argmax()) if ambiguous.any() else None
    return values[codes], gaps[codes], unit, ambiguous_row


def _plain_numbers(cells: Array) -> tuple[Array, Array] | None:
    """The quick way, for a column that holds only what Python's `float` reads, and usual gaps."""
    if (np.strings.find(cells, "_") >= 0).any():  # float("1_2") is 12
        return None
    with suppress(ValueError), np.errstate(over="ignore"):
        empty = (cells == "") | (cells == "NA") | (cells == "?")
        values = np.full(len(cells), np.nan)
        values[~empty] = (cells[~empty] if empty.any() else cells).astype(np.float64)
        return np.where(np.isinf(values), np.nan, values), np.isnan(values)
    return None
