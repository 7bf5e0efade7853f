"""Which known category, or class, a cell stands for."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.tables.inference.notes import LabelsRespelled
from qkern.tables.numbers import GAPS, MISSING, bare_value, has_special_digits, parse_number
from qkern.tables.table import Column
from qkern.tables.units import form_of

TRUTH = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n"], 0.0
)
UNKNOWN = -1
_STRAY_WORD, _STRAY_LETTER = 0.2, 0.05
_GENOTYPE = re.compile(r"(([a-z])/?\2)+", re.I)
_FEET_OR_INCHES = re.compile(r"""[0-9.]+ ?['"]""")
# As in 1a and >50k, where the case says nothing. In 5m and 5M it does.
_CODE_LETTER = re.compile(r"[^mM]?")


def level_of(text: str) -> str:
    """All kinds of gap are the one category ""."""
    return "" if text in MISSING else text


def _loosely(text: str) -> str | None:
    """A label without its case, spacing and quotes, but for where they make another amount."""
    loose = normalize_name(text).rstrip(".")
    if not loose:
        return None
    if has_special_digits(text) or _FEET_OR_INCHES.match(text):  # 10³ is not 103, nor 5' 5"
        return "".join(text.casefold().split()).rstrip(".")
    cell = parse_number(text.rstrip("."))
    if cell and not _CODE_LETTER.fullmatch(cell.suffix):  # 5 mM is not 5 mm
        return f"{loose} {form_of(cell).unit}".strip()
    return loose


def stray_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label that is a slip for a commoner one, that one.

    A full stop or a doubled space never makes a class. Case can, so there it must be rare.
    """
    kept: dict[str | None, list[str]] = {}
    strays = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label), label)):
        alike = kept.setdefault(_loosely(label) or label, [])
        same = [each for each in alike if each.rstrip(".").split() == label.rstrip(".").split()]
        share = _STRAY_WORD if len(label) > 1 else _STRAY_LETTER
        is_rare = alike and counts[label] <= max(share * counts[alike[0]], 1)
        if same or (is_rare and not _GENOTYPE.fullmatch(label)):
            strays[label] = (same or alike)[0]
        else:
            alike.append(label)
    return strays if len(counts) - len(strays) > 1 else {}


def respelled(strays: Mapping[str, str]) -> list[Remark]:
    """The remark on these stray spellings of labels, if there are any."""
    return [LabelsRespelled(tuple(strays.items()))] if strays else []


def _as_flag(text: str) -> float | None:
    value = TRUTH.get(text.lower(), bare_value(text))
    return value if value in (0, 1) else None


def level_codes(column: Column, levels: Sequence[str]) -> Array:
    """Each row's position among the levels, or UNKNOWN.

    Case, spacing and the way to write a number count only where they tell two levels apart.
    """
    codes, texts = column.distinct
    found = np.full(len(texts), UNKNOWN)
    present = [text for text in texts if text not in GAPS]
    known = [level for level in levels if level not in GAPS]
    keys: list[Callable[[str], Any]] = [str, level_of, _loosely, bare_value]
    are_flags = all(_as_flag(text) is not None for text in present + known)
    for key in [*keys, _as_flag] if are_flags else keys:
        positions: dict[Any, int] = {}
        for code, level in enumerate(levels):
            positions[key(level)] = UNKNOWN if key(level) in positions else code
        positions[None] = UNKNOWN
        for index in np.flatnonzero(found == UNKNOWN).tolist():
            found[index] = positions.get(key(texts[index]), UNKNOWN)
    if "" in levels and "None" in texts and found[index := texts.index("None")] == UNKNOWN:
        found[index] = levels.index("")  # pandas read it as a gap in training
    are_words = known and all(bare_value(level) is None for level in known)
    is_number = (found == UNKNOWN) & [bare_value(text) is not None for text in texts]
    if are_words and present and is_number.sum() == len(present):
        raise ValueError(
            f"The model knows the words {listed(known, 5)}, and not numbers such as "
            f"{column.describe(is_number[codes])}. Write those cells as in training."
        )
    return found[codes]
