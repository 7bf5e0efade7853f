"""One cell as a number, as people write it: decimal marks, units, bounds, missing values."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

# These stand for a missing value in any column.
MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"]
) | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}
# The texts that stand for a missing value among numbers. Among words, the further ones may be real
# categories.
GAPS = MISSING | {"-", "--", "–", "—", ".", "..", "na", "None", "none"}
GAPS |= {"missing", "Missing", "MISSING", "unknown", "Unknown", "UNKNOWN"}
MARK_NAMES = {".": "point", ",": "comma"}

_LONGEST_NUMBER = 80
"""In characters. Not tuned: it is far above a number with its unit, and spares prose a search."""
_EXACT_DIGITS = 15
"""The most digits with which a float keeps all numbers apart."""

# A bound is read as a value just beside it, by this share of its last digit.
_BOUNDS = {"<": -0.5, "<=": -0.25, "≤": -0.25, ">=": 0.25, "≥": 0.25, "+": 0.25, ">": 0.5}
CURRENCY = r"[$€£¥₹]|(?:R|US)\$|Rs\.?|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_BRACKETED = re.compile(rf"({CURRENCY})? ?\((.*)\)(%?)")
# Excel's accounting format shows 0 as a dash beside the currency.
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) *-|- +({CURRENCY})")
# A sign and a code that name the same currency. A $ may be any of several dollars.
_SAME_CURRENCY = {("€", "EUR"), ("£", "GBP"), ("₹", "INR"), ("Rs", "INR"), ("US$", "USD")}
_POWERS = "²³"
_LETTER = rf"[^\W\d_{_POWERS}]"
# The parts of a cell, in order: a bound, a sign and a currency; the digits; a unit or a multiple;
# a currency; and a bound or the stars of a footnote.
_CELL = re.compile(
    r"(?P<before>[<>]=?|[≤≥~≈]|(?i:about|approx\.?|ca\.?))? ?"
    rf"(?P<sign>[+-]?)(?P<currency>{CURRENCY})? ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '’](?=[0-9]{3}))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf"(?P<space> ?)(?P<suffix>%|°?{_LETTER}{{1,8}}(?:/{_LETTER}{{1,4}})?[23{_POWERS}]?|°)??"
    rf"(?:(?: |(?<!{_LETTER})|(?=\W))(?P<late_currency>{CURRENCY}))?"
    r"(?P<after>\+|\*{1,3})?"
)
_ORDINAL = re.compile(r"[0-9]*(?:(?<!1)(?:1st|2nd|3rd)|(?:[04-9]|1[123])th)", re.IGNORECASE)


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Digits with these marks: ungrouped, in threes, or in India's twos and a three."""
    separator = f"[{thousands} '’]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:{separator}[0-9]{{2}})*{separator}[0-9]{{3}})+"
    return re.compile(rf"(?:[0-9]*|{grouped})(?:[{decimal}][0-9]*)?")


_DIGITS_BY_MARK = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
# A plain decimal whose point cannot separate thousands, as that of 1.250 could.
_SURELY_POINT = re.compile(r"-?(?![1-9][0-9]{0,2}\.[0-9]{3}$)[0-9]{1,30}\.[0-9]{1,30}")


class ParsedNumber(NamedTuple):
    """A cell that is a number, taken apart."""

    values: dict[str, float]
    """Its value under each decimal mark that fits it: 1,250 has two, and 0,25 has one."""
    currency: str = ""
    suffix: str = ""
    """A unit, or what else follows the digits, as in 12k and 1st."""
    qualified: bool = False
    """Whether it is a bound or an estimate, as <0.5 and ~3 are."""
    is_spaced: bool = False
    """Whether a space follows the digits."""
    is_ordinal: bool = False
    """Whether the suffix is the ordinal ending of these digits, as in 21st and not in 11st."""
    currency_leads: bool = False
    """Whether a currency stands before the digits."""

    def value(self, mark: str) -> float:
        """The value under this decimal mark, or under the other if only that one fits."""
        return self.values[mark] if mark in self.values else min(self.values.values())

    @property
    def is_ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark, as that of 1,250 does."""
        return self.value(".") != self.value(",")

    @property
    def is_bare(self) -> bool:
        """Whether it has nothing but a sign and digits."""
        return not (self.currency or self.suffix or self.qualified)


@lru_cache(maxsize=2**14)
def parse_number(cell: str) -> ParsedNumber | None:
    """The parts of a cell, or None unless each of its characters belongs to one of them."""
    if _SURELY_POINT.fullmatch(cell):  # most cells, at a tenth of the cost
        return ParsedNumber({".": float(cell)})
    if len(cell) > _LONGEST_NUMBER:
        return None
    if not cell.isascii():
        if has_special_digits(cell):
            return None
        cell = "".join(map(_plain_character, cell))
    match = _CELL.fullmatch(_without_accounting(cell))
    if not match:
        return None
    has_two_signs = match["sign"] and match["late_sign"]
    has_two_bounds = match["before"] and match["after"] == "+"
    if has_two_signs or has_two_bounds:
        return None
    sign = "-" if "-" in (match["sign"], match["late_sign"]) else ""
    digits = match["digits"]
    exponent = match["exponent"] or ""
    qualifier = match["before"] or match["after"]
    values = _values_by_mark(sign, digits, exponent)
    if qualifier in _BOUNDS:
        values = {mark: _beside_bound(value, qualifier) for mark, value in values.items()}
    if not values:
        return None
    suffix = unicodedata.normalize("NFKC", match["suffix"] or "")  # m² is m2
    currency = _currency(match["currency"] or "", match["late_currency"] or "")
    return ParsedNumber(
        values=values,
        currency=currency,
        suffix=suffix,
        qualified=bool(qualifier),
        is_spaced=bool(match["space"]),
        is_ordinal=not currency and _ORDINAL.fullmatch(digits + exponent + suffix) is not None,
        currency_leads=bool(match["currency"]),
    )


def _without_accounting(cell: str) -> str:
    """A cell with an accountant's zero or minus written in the usual way."""
    if "-" in cell and (parts := _ACCOUNTING_ZERO.fullmatch(cell)):  # $ -
        currency = parts[1] or parts[2]
        return f"{currency}0"
    if "(" in cell and (parts := _BRACKETED.fullmatch(cell)):  # $(1.5)
        return "-" + "".join(parts.groups(""))
    if cell.endswith("-") and re.search(r"[.,][0-9]+-$", cell):  # 1.5-, but 2- may be a grade
        return f"-{cell[:-1]}"
    return cell


def _values_by_mark(sign: str, digits: str, exponent: str) -> dict[str, float]:
    """A number's value under each decimal mark that fits its digits."""
    values = {}
    for mark, pattern in _DIGITS_BY_MARK.items():
        if not pattern.fullmatch(digits):
            continue
        ungrouped = re.sub(rf"[^0-9{mark}]", "", digits)
        if exponent and ungrouped != digits:  # nobody groups the digits of 1.250e3
            continue
        values[mark] = float(sign + ungrouped.replace(",", ".") + exponent)
    return values


def _beside_bound(bound: float, qualifier: str) -> float:
    """The value that stands for a bound: just beside it, as 0.45 is for <0.5."""
    if abs(bound) == float("inf"):
        return bound
    last_digit = min(0, int(Decimal(repr(bound)).normalize().as_tuple().exponent))
    return bound + _BOUNDS[qualifier] * 10.0**last_digit


def has_special_digits(text: str) -> bool:
    """Whether it has a power, an index, a fraction or a circled digit, as 10³, 1½ and ① do.

    One that follows a letter belongs to a name, as in m² and CO₂, and does not count.
    """
    if text.isascii():
        return False
    return any(
        unicodedata.category(character) == "No" and not previous.isalpha()
        for previous, character in pairwise(f" {text}")
    )


def _plain_character(character: str) -> str:
    """The usual form of a character such as ９, − or ℃. A raised digit stays as it is."""
    if unicodedata.category(character) == "No":
        return character
    return unicodedata.normalize("NFKC", character).replace("−", "-")


def _currency(before: str, after: str) -> str:
    """The currency on either side of the digits. Two that may differ are both kept: "$ CAD"."""
    if before == after or (before, after) in _SAME_CURRENCY:
        return before
    return f"{before} {after}".strip()


def is_number(cell: str) -> bool:
    """Whether a cell is a number. A bound such as <5 is not, as it may name a column or a class."""
    if _SURELY_POINT.fullmatch(cell):
        return True
    parsed = parse_number(cell)
    return parsed is not None and not parsed.qualified


def shown_marks(cells: Iterable[ParsedNumber | None]) -> set[str]:
    """The decimal marks that a column's cells show, as 0,25 does and 1,250 does not.

    If the cells that show a mark seem to be slips, both marks are given, as nothing is settled.
    """
    numbers = [cell for cell in cells if cell]
    showing = [cell for cell in numbers if len(cell.values) == 1]
    marks = {next(iter(cell.values)) for cell in showing}
    if len(marks) == 1 and _are_stray(showing, numbers):
        return set(MARK_NAMES)
    return marks


def _are_stray(showing: list[ParsedNumber], numbers: list[ParsedNumber]) -> bool:
    """Whether a few cells' mark would make many others a thousand times larger than those few.

    So it is with one 1,5 among cells such as 1.250 and 2.125.
    """
    (mark,) = showing[0].values
    sizes = [abs(cell.value(mark)) for cell in numbers if cell.is_ambiguous]
    thousands = [size for size in sizes if size >= 1000]
    if len(thousands) <= 2 * len(showing):
        return False
    largest_showing = max(abs(cell.value(mark)) for cell in showing)
    # On a log scale, √1000 is halfway between being of one size and being 1000 times larger.
    return median(thousands) > 1000**0.5 * largest_showing


def bare_value(text: str) -> float | None:
    """The value of a number that has one reading and nothing around it, or else None."""
    if len(text) > _EXACT_DIGITS:
        return None
    parsed = parse_number(text)
    if parsed is None or not parsed.is_bare or parsed.is_ambiguous:
        return None
    return parsed.value(".")
