"""Reading numbers for the models in old files, which must give the answers that they gave.

No model that is fitted today needs any of this.
"""

import re
from collections import Counter
from functools import cached_property

import numpy as np

from qkern._utils.rows import Array
from qkern.tables.inference.number_reader import NumberReader
from qkern.tables.numbers import ParsedNumber
from qkern.tables.units import Form, form_of, stated_units, sure_multiple

_ORDINALS = ("st", "nd", "rd", "th")
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9, "BN": 1e9}
_MONEY_MULTIPLES = ("K", "M", "B", "BN")
_MULTIPLES_AS_UNITS = ("k", "M", "b", "bn")
_NEVER_LEFT_OFF = ("%", "k", "M")


class UnitlessReader(NumberReader):
    """Reads for a model of qkern 0.1.0, which kept no unit.

    It drops the unit that most of the cells have. A cell in any other, or a bound, is missing.
    """

    def _form(self, cell: ParsedNumber, letters_multiply: bool) -> Form | None:
        """No unit for a plain cell or one with the commonest affixes, and None for any other."""
        is_usual = (cell.currency, cell.suffix) in (("", ""), self._commonest_affixes)
        return Form("") if is_usual and not cell.qualified else None

    @cached_property
    def _commonest_affixes(self) -> tuple[str, str]:
        """The currency and the suffix that most rows have. In a tie, the first row decides."""
        cells = (self.column.parsed[code] for code in self.column.distinct.codes)
        counts = Counter((cell.currency, cell.suffix) for cell in cells if cell)
        return max(counts, key=counts.__getitem__)


class FoldedUnitReader(NumberReader):
    """Reads for a model that knows its unit only in small letters and in the singular.

    Such a model was fitted without reading what followed an amount of money, other than k, M, B
    or bn.
    """

    def _parse(self) -> tuple[Array, list[Form | None]]:
        """The values and forms, once no cell is of a kind that the model misread."""
        self._refuse_misread()
        return super()._parse()

    def _refuse_misread(self) -> None:
        """Refuse the cells that such a model would have learnt wrongly, had it been given them."""
        column = self.column
        suffixes = {cell.suffix for cell in column.parsed if cell}
        is_misread = np.array([_is_misread(cell, suffixes) for cell in column.parsed], bool)
        if is_misread.any():
            raise ValueError(
                f"The model was fitted by a version of qkern that misread the letters of "
                f"{column.describe(is_misread[column.distinct.codes])}, so it may have learnt "
                "wrong numbers. Fit it again. If its training table had no such cells, you can "
                "instead write these in full, in the unit of that table."
            )

    def _form(self, cell: ParsedNumber, letters_multiply: bool) -> Form:
        """A cell's form, with its unit spelled as such a model has it."""
        if cell.currency == "$ USD":
            cell = cell._replace(currency="$")
        if cell.currency or not cell.suffix:
            return form_of(cell)
        if cell.suffix in _MULTIPLES and self.unit not in _MULTIPLES_AS_UNITS:
            return Form("", _MULTIPLES[cell.suffix])
        if cell.suffix.lower() in _ORDINALS:
            return Form("")
        unit = _folded(cell.suffix)
        if unit != self.unit and sure_multiple(cell):
            return form_of(cell)
        return Form(unit)

    def _zero_is_safe(self, unit: str) -> bool:
        """Such a model takes a 0 in any unit for 0, unless other units count as missing."""
        return not unit or not self.notation.lenient

    def _unit_may_be_left_off(self) -> bool:
        """Such a model lets any unit be left off, but for a few scales."""
        return self.notation.lenient or self.unit not in _NEVER_LEFT_OFF

    def _unit_may_be_added(self, unit: str) -> bool:
        """Such a model also lets words follow its currency, as it knows "$25 hourly" as "$"."""
        if self.unit:
            return unit.startswith(f"{self.unit} ")
        return super()._unit_may_be_added(unit)

    def _name_states(self, unit: str) -> bool:
        """Whether the column's name gives this unit, in any case."""
        return unit != "%" and unit in map(str.lower, stated_units(self.column.name))

    def _of_another_size(
        self, form: Form, rows: Array, values: Array, other_values: Array
    ) -> Array:
        """The rows that do not fit. With `lenient`, a plain number of any size does."""
        if self.notation.lenient and not form.unit:
            return np.zeros_like(rows)
        return super()._of_another_size(form, rows, values, other_values)

    def _unit_may_be_multiple(self) -> bool:
        """Never: such a model judges the cells of one form together, whatever its unit."""
        return False


def _folded(suffix: str) -> str:
    """A unit in small letters and in the singular. Only mega and a few millis keep their case."""
    unit = suffix if re.fullmatch("M.?|m[AMVW]", suffix) else suffix.lower()
    return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit


def _is_misread(cell: ParsedNumber | None, suffixes: set[str]) -> bool:
    """Whether a cell is money with a multiple that was skipped, or in mPa beside others in MPa."""
    if cell is None:
        return False
    if cell.currency:
        return bool(sure_multiple(cell)) and cell.suffix.upper() not in _MONEY_MULTIPLES
    is_milli = re.fullmatch(r"m[A-Z]\w+", cell.suffix) is not None
    return is_milli and f"M{cell.suffix[1:]}" in suffixes
