"""What the size of numbers shows of their unit, and of letters such as the K of 300K."""

from collections.abc import Sequence

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.numbers import ParsedNumber
from qkern.tables.units import LETTER_MULTIPLES, sure_multiple


def near(values: Array, low: float, high: float) -> Array:
    """Whether each value is in a range, or within a factor of two of its ends."""
    return (low - abs(low) / 2 <= values) & (values <= high + abs(high))


def typically_near(values: Array, others: Array) -> bool:
    """Whether the median of the values is near the range of the others."""
    return bool(near(np.median(values), others.min(), others.max()))


def shows_multiples(cells: Sequence[ParsedNumber], mark: str) -> bool:
    """Whether a training column shortens its large numbers, so that k, K and M are multiples.

    A letter that all cells share is their unit. One that some cells lack may be a unit that was
    left off, as in 276 K beside 277, so the numbers must show that it is not.
    """
    suffixed = [cell for cell in cells if cell.suffix]
    if any(sure_multiple(cell) for cell in suffixed):
        return True
    lettered = [cell for cell in suffixed if cell.suffix in LETTER_MULTIPLES]
    if not lettered or len(lettered) < len(suffixed):
        return False
    letters = {cell.suffix for cell in lettered}
    if len({LETTER_MULTIPLES[letter] for letter in letters}) > 1:
        return True  # no column is in both kelvin and molar
    in_full = np.abs([cell.value(mark) for cell in cells if not cell.suffix])
    if not len(in_full):
        return letters == {"k", "K"}
    digits, multiplied = np.abs(_both_readings(lettered, mark))
    may_be_unit = typically_near(digits, in_full)
    if "k" in letters and not may_be_unit:  # a small k is the symbol of no unit
        return True
    if may_be_unit and _is_written_as_unit(lettered):
        return False
    # Shortened numbers go on where the others end, as 1.2K does after 950.
    return bool(near(multiplied[digits > 0], in_full.min(), in_full.max()).any())


def fit_as_multiples(cells: Sequence[ParsedNumber], mark: str, low: float, high: float) -> bool:
    """Whether k, K and M are multiples in new cells, for a column that had none in training.

    They are if that brings the numbers near the training range, from `low` to `high`.
    """
    lettered = [cell for cell in cells if cell.suffix in LETTER_MULTIPLES and not cell.currency]
    if not lettered:
        return False
    if not np.isfinite([low, high]).all():  # with no range to go by, only a small k is sure
        return all(cell.suffix == "k" for cell in lettered)
    digits, multiplied = _both_readings(lettered, mark)
    learnt = np.array([low, high])
    if typically_near(digits, learnt) and _is_written_as_unit(lettered):
        return False
    return typically_near(multiplied, learnt)


def may_lack_multiple(plain: Array, digits: Array, multiplied: Array) -> bool:
    """Whether a column's plain numbers look like the digits of the others, as $1.7 beside $16.9M.

    All are magnitudes. Numbers that were written in full reach up to those that were shortened.
    """
    return typically_near(plain, digits) and 2 * plain.max() < multiplied.min()


def _both_readings(lettered: Sequence[ParsedNumber], mark: str) -> tuple[Array, Array]:
    """The values if the letter is a unit, and if it is a multiple."""
    digits = np.array([cell.value(mark) for cell in lettered])
    factors = np.array([LETTER_MULTIPLES[cell.suffix] for cell in lettered])
    return digits, digits * factors


def _is_written_as_unit(lettered: Sequence[ParsedNumber]) -> bool:
    """Whether some letter is a capital after a space, as kelvin and molar are written."""
    return any(cell.is_spaced and cell.suffix.isupper() for cell in lettered)
