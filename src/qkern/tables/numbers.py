"""One cell as a number, the way people write it: either decimal mark, units, bounds and gaps."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"]
) | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}
# Among numbers these are gaps too. Among words they may be real categories.
GAPS = MISSING | {"-", "--", "–", "—", ".", "..", "na", "None", "none"}
GAPS |= {
    case(word) for word in ("missing", "unknown") for case in (str.lower, str.title, str.upper)
}
MARK_NAMES = {".": "point", ",": "comma"}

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
_CELL = re.compile(
    r"(?P<before>[<>]=?|[≤≥~≈]|(?i:about|approx\.?|ca\.?))? ?"
    rf"(?P<sign>[+-]?)(?P<currency>{CURRENCY})? ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '’](?=[0-9]{3}))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf"(?P<space> ?)(?P<suffix>%|°?{_LETTER}{{1,8}}(?:/{_LETTER}{{1,4}})?[23{_POWERS}]?|°)??"
    rf"(?:(?: |(?<!{_LETTER})|(?=\W))(?P<late_currency>{CURRENCY}))?"
    r"(?P<after>\+|\*{1,3})?"
)
_ORDINAL = re.compile(r"[0-9]*(?:(?<!1)(?:1st|2nd|3rd)|(?:[04-9]|1[123])th)", re.IGNORECASE)
_SPELLINGS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{other} '’][0-9]{{2}})*[{other} '’][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_SURELY_POINT = re.compile(r"-?(?![1-9][0-9]{0,2}\.[0-9]{3}$)[0-9]{1,30}\.[0-9]{1,30}")


class ParsedNumber(NamedTuple):
    values: dict[str, float]
    """Under each decimal mark that fits the cell."""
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
        """Under this mark, unless only the other fits."""
        return self.values[mark] if mark in self.values else min(self.values.values())

    @property
    def is_open(self) -> bool:
        """Whether its value depends on the mark."""
        return self.value(".") != self.value(",")

    @property
    def is_bare(self) -> bool:
        return not (self.currency or self.suffix or self.qualified)


@lru_cache(maxsize=2**14)
def parse_number(cell: str) -> ParsedNumber | None:
    """The parts of a cell, or None unless each of its characters belongs to one of them."""
    if _SURELY_POINT.fullmatch(cell):  # most cells, at a tenth of the cost
        return ParsedNumber({".": float(cell)})
    if len(cell) > 80:
        return None
    if not cell.isascii():
        if has_special_digits(cell):
            return None
        cell = "".join(map(_plain_character, cell))
    if "-" in cell and (parts := _ACCOUNTING_ZERO.fullmatch(cell)):
        cell = f"{parts[1] or parts[2]}0"
    elif "(" in cell and (parts := _BRACKETED.fullmatch(cell)):  # an accountant's minus
        cell = "".join(["-", *parts.groups("")])
    elif cell.endswith("-") and re.search(r"[.,][0-9]+-$", cell):  # a ledger's; "2-" is a grade
        cell = f"-{cell[:-1]}"
    if not (match := _CELL.fullmatch(cell)):
        return None
    has_two_signs = match["sign"] and match["late_sign"]
    has_two_bounds = match["before"] and match["after"] == "+"
    if has_two_signs or has_two_bounds:
        return None
    sign = "-" if "-" in (match["sign"], match["late_sign"]) else ""
    digits, exponent = match["digits"], match["exponent"] or ""
    qualifier = match["before"] or match["after"]
    values = {
        mark: _beside(sign + re.sub(rf"[^0-9{mark}]", "", digits) + exponent, qualifier)
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(digits) and (not exponent or digits.replace(mark, "").isdigit())
    }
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
    """The usual form of one such as ９, − or ℃. A raised digit never becomes a plain one."""
    if unicodedata.category(character) == "No":
        return character
    return unicodedata.normalize("NFKC", character).replace("−", "-")


def _currency(before: str, after: str) -> str:
    """The currency on either side of the digits. Two that may differ are both kept: "$ CAD"."""
    if before == after or (before, after) in _SAME_CURRENCY:
        return before
    return f"{before} {after}".strip()


def _beside(digits: str, qualifier: str | None) -> float:
    value = float(digits.replace(",", "."))
    if qualifier not in _BOUNDS or abs(value) == float("inf"):
        return value
    last_digit = min(0, int(Decimal(repr(value)).normalize().as_tuple().exponent))
    return value + _BOUNDS[qualifier] * 10.0**last_digit


def is_number(cell: str) -> bool:
    """Bounds do not count, as they also name columns and classes."""
    if _SURELY_POINT.fullmatch(cell):
        return True
    return (parsed := parse_number(cell)) is not None and not parsed.qualified


def shown_marks(cells: Iterable[ParsedNumber | None]) -> set[str]:
    """The decimal marks that a column's cells show, as 0,25 does and 1,250 does not.

    A stray cell must not make many others a thousand times larger than itself. Then both count.
    """
    numbers = [cell for cell in cells if cell]
    showing = [cell for cell in numbers if len(cell.values) == 1]
    marks = {next(iter(cell.values)) for cell in showing}
    if len(marks) != 1:
        return marks
    sizes = [abs(cell.value(min(marks))) for cell in numbers if cell.is_open]
    thousands = [size for size in sizes if size >= 1000]
    largest = max(abs(cell.value(".")) for cell in showing)
    is_stray = len(thousands) > 2 * len(showing) and median(thousands) > 1000**0.5 * largest
    return set(MARK_NAMES) if is_stray else marks


def bare_value(text: str) -> float | None:
    """The value of a number that has one reading and nothing around it."""
    parsed = parse_number(text) if len(text) <= 15 else None
    values = set(parsed.values.values()) if parsed and parsed.is_bare else ()
    return min(values) if len(values) == 1 else None
