"""A column as numbers, by the unit and the decimal mark that it had in training.

A `Notation` is what a model keeps. `number_reader.py` reads a column by one, and `old_notations.py`
has the rules for the notations in old model files.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qkern._utils.columns import normalize_name
from qkern._utils.rows import Array
from qkern.tables.inference.number_reader import (
    NotationFacts,
    NumberReader,
    TrainingReader,
    is_word,
)
from qkern.tables.inference.old_notations import FoldedUnitReader, UnitlessReader
from qkern.tables.inference.sizes import shows_multiples
from qkern.tables.numbers import shown_marks
from qkern.tables.table import Column
from qkern.tables.units import form_of


@dataclass(frozen=True)
class Notation(NotationFacts):
    """How a column's numbers are written. A cell in another form is read only if that is safe."""

    @classmethod
    def of(cls, column: Column, lenient: bool = False) -> Self:
        """Learn the notation of a training column. One that can be read in two ways is refused."""
        notation = cls(lenient=lenient, is_folded=False)
        if column.is_typed:
            notation = replace(notation, decimal=column.source.decimal)
        else:
            has_multiples = _has_multiples(column)
            words = {normalize_name(text) for text in column.distinct.texts if is_word(text)}
            notation = replace(
                notation,
                unit=_commonest_unit(_count_units(column, has_multiples)),
                decimal=TrainingReader(notation, column).decimal_mark(),
                words=tuple(sorted(words)),
                has_multiples=has_multiples,
            )
            if has_multiples and not lenient:
                least = TrainingReader(notation, column).least_multiplied()
                notation = replace(notation, least_multiplied=least)
        return notation.spanning(TrainingReader(notation, column).read())

    def spanning(self, values: Array) -> Self:
        """A copy whose range is that of these values, if any of them is finite."""
        finite = values[np.isfinite(values)]
        if not len(finite):
            return self
        return replace(self, low=float(finite.min()), high=float(finite.max()))

    def read(self, column: Column) -> Array:
        """The number in each cell, or NaN for a missing one. Cells that do not fit are refused."""
        if self.unit is None:
            return UnitlessReader(self, column).read()
        if self.is_folded:
            return FoldedUnitReader(self, column).read()
        return NumberReader(self, column).read()


def units_of(column: Column) -> Counter[str]:
    """The number of rows in each unit, in a training column."""
    return _count_units(column, _has_multiples(column))


def _count_units(column: Column, letters_multiply: bool) -> Counter[str]:
    """The number of rows in each unit. With `letters_multiply`, k and M are no units."""
    units: Counter[str] = Counter()
    for cell, count in zip(column.parsed, column.counts.tolist(), strict=True):
        if cell:
            units[form_of(cell, letters_multiply=letters_multiply).unit] += count
    return units


def _commonest_unit(units: Counter[str]) -> str:
    """The unit that most rows have. In a tie, a unit beats none, and then the alphabet decides."""
    return max(sorted(units), key=lambda unit: (units[unit], unit != ""), default="")


def _has_multiples(column: Column) -> bool:
    """Whether a training column shortens its large numbers, as with 12k."""
    cells = [cell for cell in column.parsed if cell]
    if not any(cell.suffix for cell in cells):
        return False
    marks = shown_marks(cells)
    if len(marks) == 1:
        return shows_multiples(cells, marks.pop())
    return shows_multiples(cells, column.source.decimal or ".")
