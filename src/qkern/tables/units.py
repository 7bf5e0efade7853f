"""What the letters and signs around a number mean: a multiple of its digits, or its unit.

Letters that are not known as a multiple are part of the unit. Two spellings are one unit only if
they cannot be two, so `kg` is `KG`, and `mPa` is not `MPa`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from qkern.tables.numbers import CURRENCY, ParsedNumber

# These name a multiple wherever they stand.
_NUMBER_WORDS = {
    "thousand": 1e3,
    "lakh": 1e5,
    "million": 1e6,
    "mio": 1e6,
    "mln": 1e6,
    "crore": 1e7,
    "billion": 1e9,
    "bln": 1e9,
    "bn": 1e9,
    "mrd": 1e9,
    "trillion": 1e12,
    "trn": 1e12,
}
# These name a multiple beside a currency. "Cr" is not among them, as it is a crore or a credit.
_MONEY_LETTERS = {"k": 1e3, "m": 1e6, "mm": 1e6, "mn": 1e6, "b": 1e9, "tn": 1e12}
# With no currency, the column must show that these are no units, such as kelvin or molar.
# "m" and "B" never count there: 400m stands beside 5k in races, and 512B beside 4K in file sizes.
LETTER_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "MM": 1e6, "mn": 1e6}
# Everyday units that some writers use for a million, a trillion or a lakh.
UNITS_LIKE_MULTIPLES = ("m", "mm", "t", "L")
_CREDIT_OR_DEBIT = ("cr", "dr", "db")

# Short units that no other unit resembles, whether in small letters, in capitals or with an s.
_EVERYDAY_UNITS = """
    kg lb oz ton cm km ft yd mph kph km/h cc sqft sqm cm2 km2 ft2 cm3 °C °F deg
    hr min sec day wk yr st nd rd th pc pt bed car cup bag
    kcal kJ kW kWh kPa hPa bar psi mmHg hp rpm bpm mpg ppm ppb Hz kHz GHz px mcg IU
    mg/dL g/dL mmol/L mg/L ng/mL
    mile meter metre inch in foot feet gram kilogram pound liter litre degree point percent
    second minute hour week month year piece person people page room bedroom
"""
_USUAL_SPELLINGS = {unit.lower(): unit for unit in _EVERYDAY_UNITS.split()}
_SHORTEST_WORD = 4  # anything shorter may be a symbol, as Cal and cal are
# A litre written with a small l, alone or on one side of a slash: l, ml, mg/dl.
_LITRE = re.compile(r"(?<![^/])([mcdμu]?)l(?![^/])")
_METRIC_SYMBOL = re.compile(
    r"[pnμumcdkKMGT]?(m[23]?|g|s|L|Pa|Hz|Wh?|V|Ah?|J|N|M|mol|eV|[bB](ps)?)(/\w+)?"
)


class Form(NamedTuple):
    """The meaning of all that a cell holds besides its number."""

    unit: str
    """With its currency, as in "kg", "$" and "$ hourly". Empty for none."""
    factor: float = 1.0
    """What the digits are multiplied by, as 1000 for 12k."""


def form_of(cell: ParsedNumber, column_unit: str = "", letters_multiply: bool = False) -> Form:
    """A cell's unit and multiple.

    Two things depend on its column. 21st is an ordinal only if the column has no unit, and 300K is
    300,000 only if `letters_multiply`.
    """
    if not cell.suffix or (cell.is_ordinal and not column_unit):
        return Form(cell.currency)
    if factor := sure_multiple(cell):
        return Form(cell.currency, factor)
    if letters_multiply and cell.suffix in LETTER_MULTIPLES:
        return Form(cell.currency, LETTER_MULTIPLES[cell.suffix])
    return Form(f"{cell.currency} {usual_spelling(cell.suffix)}".strip())


def sure_multiple(cell: ParsedNumber) -> float | None:
    """The factor of a suffix that can only be a multiple, as in 2 million and $2M."""
    if not _has_plain_case(cell.suffix):
        return None
    letters = cell.suffix.lower()
    if factor := _NUMBER_WORDS.get(letters.removesuffix("s")):
        return factor
    if not cell.currency:
        return None
    if cell.suffix == "T":  # $90 t is a price by the tonne, and 90 T€ is German for 90,000 €
        return 1e12 if cell.currency_leads else None
    return _MONEY_LETTERS.get(letters)


@lru_cache(maxsize=2**10)
def usual_spelling(unit: str) -> str:
    """One spelling for all those that are surely the same unit, as "kg" for "Kgs"."""
    if not _has_plain_case(unit):
        return _with_capital_litre(unit)
    singular = unit.lower().removesuffix("s")
    if singular in _USUAL_SPELLINGS:
        return _USUAL_SPELLINGS[singular]
    if len(singular) < _SHORTEST_WORD or not singular.isalpha():
        return _with_capital_litre(unit)
    if unit[0] in "MP":  # may be mega or peta, where m and p are milli and pico: Mbar is not mbar
        return unit[0] + singular[1:]
    return singular


def _with_capital_litre(symbol: str) -> str:
    """A symbol keeps its case, but for the litre, which has two: ml is mL."""
    return _LITRE.sub(r"\1L", symbol)


def _has_plain_case(letters: str) -> bool:
    """Whether letters are written as a word may be: kg, Kg or KG. In kG, the case was chosen."""
    return letters in (letters.lower(), letters.capitalize(), letters.upper())


def is_currency(unit: str) -> bool:
    """Whether a unit is money and nothing more, as "$" and "$ CAD" are."""
    return all(re.fullmatch(CURRENCY, part) for part in unit.split(" "))


def may_change_value(unit: str) -> bool:
    """Whether a unit may be a scale or a sign, so that a number without it is another number."""
    suffix = unit.rpartition(" ")[2]
    if suffix in UNITS_LIKE_MULTIPLES:
        return False
    is_scale = suffix in ("%", "T") or suffix.lower() in _MONEY_LETTERS
    return is_scale or suffix.lower() in _CREDIT_OR_DEBIT


def is_plain_unit(unit: str) -> bool:
    """Whether a unit is known to be no scale and no sign. An unknown one, as "BC", may be."""
    is_known = unit.lower() in _USUAL_SPELLINGS or _METRIC_SYMBOL.fullmatch(unit) is not None
    return (is_known or unit == "°" or is_currency(unit)) and not may_change_value(unit)


def stated_units(name: str) -> list[str]:
    """What may be a unit in a column's name: all that is in brackets, or else its last word."""
    if bracketed := re.findall(r"[(\[]([^)\]]+)", name):
        parts = ",".join(bracketed).split(",")
        return [part.strip().removeprefix("in ") for part in parts]
    return re.split(r"[\s_,]+", name.strip())[-1:]


def has_known_unit(cell: ParsedNumber) -> bool:
    """Whether a cell is an amount of something, as 12 kg is, and no code, as 12C may be."""
    unit = usual_spelling(cell.suffix)
    return bool(
        cell.currency or sure_multiple(cell) or may_change_value(unit) or is_plain_unit(unit)
    )
