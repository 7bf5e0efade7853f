"""Which known category, or class, a cell stands for."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.tables.inference.notes import LabelsRespelled
from qkern.tables.numbers import GAPS, MISSING, bare_value, has_special_digits, parse_number
from qkern.tables.table import Column
from qkern.tables.units import form_of

TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
}
UNKNOWN = -1
"""The code of a cell that is none of the levels."""

# A spelling is a slip if it has at most this share of the rows of the usual one. Not tuned: both
# trade a class of typing errors against two real classes that are merged.
_STRAY_SHARE_OF_WORD = 0.2
_STRAY_SHARE_OF_LETTER = 0.05
"""The share is lower for a single letter, as a and A are often two classes."""
_GENOTYPE = re.compile(r"(([a-z])/?\2)+", re.I)  # AA, Aa, a/a, AaBb
_FEET_OR_INCHES = re.compile(r"""[0-9.]+ ?['"]""")
# As in 1a and >50k, where the case says nothing. In 5m and 5M it does.
_CODE_LETTER = re.compile(r"[^mM]?")

_MatchKey = Callable[[str], Hashable]
"""Texts with equal keys are the same level. A text whose key is None matches nothing."""


def level_of(text: str) -> str:
    """The category of a cell: its text, or "" for every kind of missing value."""
    return "" if text in MISSING else text


def _loose_spelling(text: str) -> str | None:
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
    """For each label that is a slip for a commoner one, that commoner label.

    `counts` gives each label's rows. Nothing is a slip if only one class would be left.
    """
    classes_by_spelling: dict[str, list[str]] = {}
    strays = {}
    commonest_first = sorted(counts, key=lambda label: (-counts[label], len(label), label))
    for label in commonest_first:
        alike = classes_by_spelling.setdefault(_loose_spelling(label) or label, [])
        meant = _meant_label(label, alike, counts)
        if meant is None:
            alike.append(label)
        else:
            strays[label] = meant
    return strays if len(counts) - len(strays) > 1 else {}


def _meant_label(label: str, alike: list[str], counts: Mapping[str, int]) -> str | None:
    """Which of the commoner labels that look `alike` this is a slip for, if any.

    A full stop or a doubled space never makes a class. Case can, so there it must be rare.
    """
    for other in alike:
        if other.rstrip(".").split() == label.rstrip(".").split():
            return other
    if not alike or _GENOTYPE.fullmatch(label):
        return None
    commonest = alike[0]
    share = _STRAY_SHARE_OF_WORD if len(label) > 1 else _STRAY_SHARE_OF_LETTER
    is_rare = counts[label] <= max(share * counts[commonest], 1)
    return commonest if is_rare else None


def respelled(strays: Mapping[str, str]) -> list[Remark]:
    """The remark on these stray spellings of labels, if there are any."""
    return [LabelsRespelled(tuple(strays.items()))] if strays else []


def _as_flag(text: str) -> float | None:
    """1 or 0 for a cell such as "yes", "F" or "1.0", and None for any other."""
    value = TRUTH.get(text.lower(), bare_value(text))
    return value if value in (0, 1) else None


def level_codes(column: Column, levels: Sequence[str]) -> Array:
    """Each row's position among the levels, or UNKNOWN.

    Case, spacing and the way to write a number count only where they tell two levels apart.
    """
    codes, texts = column.distinct
    present = [text for text in texts if text not in GAPS]
    known = [level for level in levels if level not in GAPS]
    # From the strictest to the loosest. Each gets the texts that those before it have left.
    keys: list[_MatchKey] = [str, level_of, _loose_spelling, bare_value]
    if all(_as_flag(text) is not None for text in present + known):
        keys.append(_as_flag)
    found = np.full(len(texts), UNKNOWN)
    for key in keys:
        code_of = _codes_by_key(levels, key)
        for index in np.flatnonzero(found == UNKNOWN).tolist():
            found[index] = code_of.get(key(texts[index]), UNKNOWN)
    if "" in levels and "None" in texts:  # pandas may have read it as missing in training
        index = texts.index("None")
        if found[index] == UNKNOWN:
            found[index] = levels.index("")

    levels_are_words = known and all(bare_value(level) is None for level in known)
    is_unknown_number = (found == UNKNOWN) & [bare_value(text) is not None for text in texts]
    if levels_are_words and present and is_unknown_number.sum() == len(present):
        raise ValueError(
            f"The model knows the words {listed(known, 5)}, and not numbers such as "
            f"{column.describe(is_unknown_number[codes])}. Write those cells as in training."
        )
    return found[codes]


def _codes_by_key(levels: Sequence[str], key: _MatchKey) -> dict[Hashable, int]:
    """The position of each level by its key, or UNKNOWN where several levels share a key."""
    code_of: dict[Hashable, int] = {None: UNKNOWN}
    for code, level in enumerate(levels):
        level_key = key(level)
        code_of[level_key] = UNKNOWN if level_key in code_of else code
    return code_of
