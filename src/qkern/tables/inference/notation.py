"""A column as numbers, by the unit and the decimal mark that it had in training."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.tables.inference.folded_units import NEVER_LEFT_OFF, folded_form, refuse_misread
from qkern.tables.inference.levels import TRUTH
from qkern.tables.inference.sizes import (
    fit_as_multiples,
    may_lack_multiple,
    near,
    shows_multiples,
    typically_near,
)
from qkern.tables.numbers import (
    GAPS,
    MARK_NAMES,
    ParsedNumber,
    has_special_digits,
    parse_number,
    shown_marks,
)
from qkern.tables.table import Column
from qkern.tables.units import (
    LETTER_MULTIPLES,
    UNITS_LIKE_MULTIPLES,
    Form,
    form_of,
    is_currency,
    is_plain_unit,
    may_change_value,
    stated_units,
    usual_spelling,
)

_INFINITE = re.compile(r"([+−-]?)(inf(inity)?|∞)", re.I)
_LEAST_MULTIPLE = LETTER_MULTIPLES["k"]


def is_word(text: str) -> bool:
    """Whether a cell is neither a gap nor any kind of number. Such a cell holds no measurement."""
    has_digits = re.search(r"\d", text) or has_special_digits(text)
    return not (has_digits or text in GAPS or _INFINITE.fullmatch(text) or parse_number(text))


def units_of(column: Column) -> Counter[str]:
    """The number of rows in each unit, in a training column."""
    letters_multiply = _has_multiples(column)
    units: Counter[str] = Counter()
    for cell, count in zip(column.parsed, column.counts.tolist(), strict=True):
        if cell:
            units[form_of(cell, letters_multiply=letters_multiply).unit] += count
    return units


def _has_multiples(column: Column) -> bool:
    cells = [cell for cell in column.parsed if cell]
    if not any(cell.suffix for cell in cells):
        return False
    marks = shown_marks(cells)
    mark = marks.pop() if len(marks) == 1 else column.source.decimal or "."
    return shows_multiples(cells, mark)


def _commonest_affixes(column: Column) -> tuple[str, str]:
    """The currency and the suffix that most rows have."""
    rows = (cell for code in column.distinct[0] if (cell := column.parsed[code]))
    counts = Counter((cell.currency, cell.suffix) for cell in rows)
    return max(counts, key=counts.__getitem__, default=("", ""))


def _lacking_multiple(column: Column, rows: Array, least: float) -> ValueError:
    return ValueError(
        f"A multiple such as k or million may be missing from {column.describe(rows)}, as the "
        f"column's numbers that have one start at {least:,.0f}. Give those cells theirs, even "
        "if it is as in 0.5k, or write the whole column in full."
    )


@dataclass(frozen=True)
class Notation:
    """How a column's numbers are written. A cell in another form is read only if that is safe."""

    unit: str | None = ""
    """None in the files of qkern 0.1.0, which drop the commonest unit and read no bounds."""
    decimal: str | None = None
    words: tuple[str, ...] = ()
    """Those that stand among the numbers, for a missing one."""
    lenient: bool = False
    """Whether the user has said that any cell that is no number is missing."""
    low: float = -np.inf
    high: float = np.inf
    is_learnt: bool = True
    """False only while the training column is first read."""
    has_multiples: bool = False
    """Whether the training column had numbers such as 12k or $1.2 million."""
    is_folded: bool = True
    """Whether `unit` has lost its case and plural. True in the model files that lack this field."""
    least_multiplied: float = 0.0
    """The least magnitude in the training column, if all its numbers but 0 had a multiple."""

    @classmethod
    def of(cls, column: Column, lenient: bool = False) -> Self:
        form = cls(
            decimal=column.source.decimal if column.is_typed else None,
            lenient=lenient,
            is_learnt=False,
            is_folded=False,
        )
        if not column.is_typed:
            units = units_of(column)
            form = replace(
                form,
                unit=max(sorted(units), key=lambda unit: (units[unit], unit != ""), default=""),
                has_multiples=_has_multiples(column),
                decimal=form._decimal_mark(column),
                words=tuple(sorted({normalize_name(t) for t in column.distinct[1] if is_word(t)})),
            )
        if form.has_multiples:
            form = form._with_multiples_of(column)
        return replace(form.spanning(form.read(column)), is_learnt=True)

    def _with_multiples_of(self, column: Column) -> Self:
        """Refuse a training column whose multiples are in doubt, and note if all cells have one."""
        values, forms = self._parse(column)
        sizes = np.where(np.isfinite(values), np.abs(values), 0)
        factors = np.array([form.factor if form else 1 for form in forms])
        is_plain, is_multiplied = (sizes > 0) & (factors == 1), (sizes > 0) & (factors > 1)
        if self.lenient or not is_multiplied.any():
            return self
        codes, multiplied = column.distinct[0], sizes[is_multiplied]
        suffixes = np.array([cell.suffix if cell else "" for cell in column.parsed])
        if "M" in suffixes and "MM" in suffixes:
            raise ValueError(
                f"Beside MM, M may be a thousand or a million, in "
                f"{column.describe((suffixes == 'M')[codes])}. Write those cells with k or MM."
            )
        if not is_plain.any():
            return replace(self, least_multiplied=float(multiplied.min()))
        if may_lack_multiple(sizes[is_plain], multiplied / factors[is_multiplied], multiplied):
            raise _lacking_multiple(column, is_plain[codes], multiplied.min())
        return self

    def spanning(self, values: Array) -> Self:
        finite = values[np.isfinite(values)]
        if not len(finite):
            return self
        return replace(self, low=float(finite.min()), high=float(finite.max()))

    def read(self, column: Column) -> Array:
        """NaN for a missing value."""
        source = column.source
        may_be_grouped = source.is_text and {self.decimal, source.decimal} == {".", ","}
        if column.is_typed and not may_be_grouped:
            if not self.unit and not self.least_multiplied:
                return column.numbers
            return self._checked(column, column.numbers, {Form(""): np.isfinite(column.numbers)})
        if self.is_folded and self.unit is not None:
            refuse_misread(column)
        codes, texts = column.distinct
        values, forms = self._parse(column)
        is_other = np.isnan(values) & [
            text not in GAPS and normalize_name(text) not in self.words for text in texts
        ]
        values = values[codes]
        if is_other.any() and not (self.lenient and np.isfinite(values).any()):
            raise ValueError(
                f"The model needs numbers, and not {column.describe(is_other[codes])}. Correct "
                f"those cells, or empty them. {self._remedies(column)}"
            )
        rows_by_form = {
            form: np.array([each == form for each in forms])[codes]
            for form in sorted({form for form in forms if form})
        }
        return self._checked(column, values, rows_by_form)

    def _parse(self, column: Column) -> tuple[Array, list[Form | None]]:
        """The value and the form of each distinct text."""
        mark, texts = self._decimal_mark(column) or ".", column.distinct[1]
        letters_multiply = self._letters_multiply(column, mark)
        usual_affixes = _commonest_affixes(column) if self.unit is None else None
        values = np.full(len(texts), np.nan)
        forms: list[Form | None] = [None] * len(texts)
        for index, (text, cell) in enumerate(zip(texts, column.parsed, strict=True)):
            if cell is None or self._learnt_as_word(text, cell):
                values[index] = self._word_value(text)
            elif self.unit is None:
                is_usual = (cell.currency, cell.suffix) in (("", ""), usual_affixes)
                if is_usual and not cell.qualified:
                    values[index] = cell.value(mark)
            else:
                form = self._form(cell, letters_multiply)
                values[index], forms[index] = cell.value(mark) * form.factor, form
        return values, forms

    def _learnt_as_word(self, text: str, cell: ParsedNumber) -> bool:
        """Whether this is the accounting zero "$-", which a saved model may know as a word."""
        return bool(self.words) and cell.value(".") == 0 and normalize_name(text) in self.words

    def _form(self, cell: ParsedNumber, letters_multiply: bool) -> Form:
        if self.is_folded:
            return folded_form(cell, self.unit or "")
        return form_of(cell, self.unit or "", letters_multiply)

    def _letters_multiply(self, column: Column, mark: str) -> bool:
        """Whether the K of 300K is a thousand in this column, and no unit."""
        if self.unit and not is_currency(self.unit):
            return False
        if self.has_multiples or not self.is_learnt:
            return self.has_multiples
        cells = [cell for cell in column.parsed if cell]
        return fit_as_multiples(cells, mark, self.low, self.high)

    def _word_value(self, text: str) -> float:
        if infinite := _INFINITE.fullmatch(text):
            return np.inf if infinite[1] in "+" else -np.inf
        is_flag = (self.low, self.high) == (0, 1) and normalize_name(text) not in self.words
        return TRUTH.get(text.lower(), np.nan) if is_flag else np.nan

    def _checked(self, column: Column, values: Array, rows_by_form: dict[Form, Array]) -> Array:
        """The values. Those in another unit are refused, or with `lenient` they are missing."""
        units = {form.unit for form in rows_by_form} - {""}
        for form, rows in rows_by_form.items():
            if self.least_multiplied and form.factor == 1:
                short = rows & self._lack_multiple(values)
                if short.any():
                    raise _lacking_multiple(column, short, self.least_multiplied)
            if form == Form(self.unit or ""):
                continue
            misfits = rows & np.isfinite(values)
            if self._is_zero_in_any_unit(form.unit):
                misfits &= values != 0
            if misfits.any() and self._may_stand_in(form.unit, units, column.name):
                misfits = self._of_another_size(form, misfits, values, values[~rows])
            if not misfits.any():
                continue
            values = np.where(misfits, np.nan, values)
            if not (self.lenient and np.isfinite(values).any()):
                raise ValueError(self._other_form(column, misfits, form.unit))
        return values

    def _lack_multiple(self, values: Array) -> Array:
        """Which values are too small for the training column, and might fit with a multiple."""
        largest = max(abs(self.low), abs(self.high))
        limit = min(self.least_multiplied / 2, 2 * largest / _LEAST_MULTIPLE)
        return (values != 0) & (np.abs(values) < limit)

    def _is_zero_in_any_unit(self, unit: str) -> bool:
        """Whether a 0 in this unit is surely 0 in the column's, which 0 °F is not."""
        if self.lenient:
            return not unit
        return self.is_folded or unit in ("", "%") or is_currency(unit)

    def _may_stand_in(self, unit: str, units: set[str], name: str) -> bool:
        """Whether cells in `unit` are read if they have the usual size. `units` are all present."""
        usual = self.unit or ""
        if unit == usual:
            return True
        if not unit:  # left off
            if self.is_folded:
                return self.lenient or usual not in NEVER_LEFT_OFF
            # Within a column, a unit that is not understood may be what sets its cells apart.
            is_safe = not may_change_value(usual) if self.is_learnt else is_plain_unit(usual)
            return is_safe or self._is_stated(usual, name)
        if len(units) > 1:
            return False
        if (unit, usual) == ("K", "k"):  # a column in thousands, written in capitals
            return True
        if usual:  # a model with a folded unit knows a column of "$25 hourly" as one in "$"
            return self.is_folded and unit.startswith(f"{usual} ")
        return not self.lenient and (is_currency(unit) or self._is_stated(unit, name))

    def _is_stated(self, unit: str, name: str) -> bool:
        """Whether a column's name gives this unit, as "mass (kg)" does."""
        spelling = str.lower if self.is_folded else usual_spelling
        return unit != "%" and unit in map(spelling, stated_units(name))

    def _of_another_size(self, form: Form, rows: Array, values: Array, others: Array) -> Array:
        """Those of the rows, all in one form, whose size does not fit the column."""
        none = np.zeros_like(rows)
        is_own_unit = form.unit == self.unit
        if is_own_unit and (self.has_multiples or self.lenient):
            return none  # such a column's numbers differ in size by nature
        if self.is_folded and self.lenient and not form.unit:
            return none
        usual = np.array([self.low, self.high]) if self.is_learnt else others[np.isfinite(others)]
        if not len(usual):
            return none
        if self.unit in UNITS_LIKE_MULTIPLES and not self.is_folded:  # 850000 beside 1.2m
            return rows & ~near(values, usual.min(), usual.max())
        fits = typically_near(values[rows], usual)
        if not self.is_learnt:  # either form may be the rare one
            fits = fits or typically_near(usual, values[rows])
        return none if fits else rows

    def _other_form(self, column: Column, misfits: Array, unit: str) -> str:
        """The message for cells that are not in the column's unit."""
        usual = f"in {self.unit}" if self.unit else "with no unit"
        given = f"is in {unit}" if unit else "has no unit"
        has = "The model learnt it" if self.is_learnt else "Other values are"
        span = f", from {self.low:.6g} to {self.high:.6g}" if np.isfinite(self.low) else ""
        advice = f"Units are not converted, so write those cells {usual}."
        for letter in (unit, self.unit):
            if letter in LETTER_MULTIPLES:
                factor = LETTER_MULTIPLES[letter]
                advice += f" If {letter} stands for {factor:,.0f}, write the numbers in full."
        return (
            f"A column's form differs: {column.describe(misfits)} {given}. {has} {usual}{span}. "
            f"{advice} {self._remedies(column)}"
        )

    def _remedies(self, column: Column) -> str:
        if self.is_learnt:
            return "No row is skipped, so remove any that is not data."
        name = column.name
        as_missing = "" if self.lenient else f"{setting('numeric', name)} counts them as missing, "
        return (
            f"Or else {as_missing}{setting('categorical', name)} makes each "
            f"value a category, and {setting('drop', name)} leaves the column out."
        )

    def _decimal_mark(self, column: Column) -> str | None:
        """The option decides, then the column's own cells. Else the file and model must agree."""
        source, shown = column.source, shown_marks(column.parsed)
        is_open = [cell is not None and cell.is_open for cell in column.parsed]
        if len(shown) == 1 and not (source.decimal_given and any(is_open)):
            return shown.pop()
        if source.decimal_given or not any(is_open):
            return source.decimal or self.decimal
        marks = {mark for mark in (None if shown else source.decimal, self.decimal) if mark}
        if self.is_learnt and (shown or source.decimal != self.decimal):
            # The two readings are a thousand times apart, so the training range tells them apart.
            cells = [cell for cell in compress(column.parsed, is_open) if cell]
            fits = {
                mark: near(np.array([c.value(mark) for c in cells]), self.low, self.high).sum()
                for mark in MARK_NAMES
            }
            marks = {mark for mark in marks if fits[mark] == max(fits.values())}
        if len(marks) == 1:
            return marks.pop()
        trained = self.decimal if self.is_learnt else None
        learnt = f" In training it had a decimal {MARK_NAMES[trained]}." if trained else ""
        raise ValueError(
            f"A decimal mark cannot be told from a thousands separator in "
            f"{column.describe(np.array(is_open)[column.distinct[0]])}.{learnt} Say which mark is "
            f"decimal here, with {setting('decimal', 'point')} or {setting('decimal', 'comma')}."
        )
