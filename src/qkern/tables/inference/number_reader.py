"""Reading one column's cells as numbers, and refusing those that may mean another number."""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np

from qkern._utils.columns import normalize_name
from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.tables.inference.levels import TRUTH
from qkern.tables.inference.sizes import fit_as_multiples, may_lack_multiple, near, typically_near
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
_FEWEST_IN_WRONG_COLUMN = 20
"""The number of bad cells, with no good one among them, that shows a new column to be wrong as a
whole. Not tuned: a few bad cells in a row may be chance."""


def is_word(text: str) -> bool:
    """Whether a cell is neither missing nor any kind of number. It holds no measurement."""
    has_digits = re.search(r"\d", text) or has_special_digits(text)
    return not (has_digits or text in GAPS or _INFINITE.fullmatch(text) or parse_number(text))


@dataclass(frozen=True)
class NotationFacts:
    """What a training column showed of how its numbers are written: the fields of a `Notation`."""

    unit: str | None = ""
    """The unit of most cells, or "" for none. It is None only in the files of qkern 0.1.0."""
    decimal: str | None = None
    """The decimal mark of the training column, if that was known."""
    words: tuple[str, ...] = ()
    """The words that stand among the numbers, each for a missing one."""
    lenient: bool = False
    """Whether the user has said that any cell that is no number is missing."""
    low: float = -np.inf
    """The least finite value in training."""
    high: float = np.inf
    """The greatest finite value in training."""
    has_multiples: bool = False
    """Whether the training column had numbers such as 12k or $1.2 million."""
    is_folded: bool = True
    """Whether `unit` has lost its case and plural. True in the model files that lack this field."""
    least_multiplied: float = 0.0
    """The least magnitude in the training column, if all its numbers but 0 had a multiple."""


class NumberReader:
    """Reads a column by the notation that a model learnt in training."""

    _SOURCE_OF_UNIT = "The model learnt it"
    """How a message introduces the column's unit."""

    def __init__(self, notation: NotationFacts, column: Column) -> None:
        self.notation = notation
        self.column = column
        self.unit = notation.unit or ""

    def read(self) -> Array:
        """The number in each cell, or NaN for a missing one."""
        column = self.column
        if self._has_sure_numbers():
            if not self.unit and not self.notation.least_multiplied:
                return column.numbers
            return self._in_one_unit(column.numbers, {Form(""): np.isfinite(column.numbers)})
        values, forms = self._parse()
        self._refuse_other_text(values)
        codes = column.distinct.codes
        rows_by_form = {
            form: np.array([each == form for each in forms])[codes]
            for form in sorted({form for form in forms if form})
        }
        return self._in_one_unit(values[codes], rows_by_form)

    def _has_sure_numbers(self) -> bool:
        """Whether the cells are numbers already, and their text need not be looked at.

        In text with another decimal mark than in training, a 1.250 may have been meant as 1250.
        """
        source = self.column.source
        marks_differ = {self.notation.decimal, source.decimal} == {".", ","}
        return self.column.is_typed and not (source.is_text and marks_differ)

    # From text to numbers.

    def _parse(self) -> tuple[Array, list[Form | None]]:
        """The value and the form of each distinct text. One that is no number has no form."""
        mark = self.decimal_mark() or "."
        letters_multiply = self._letters_multiply(mark)
        texts = self.column.distinct.texts
        values = np.full(len(texts), np.nan)
        forms: list[Form | None] = [None] * len(texts)
        for index, (text, cell) in enumerate(zip(texts, self.column.parsed, strict=True)):
            if cell is None or self._learnt_as_word(text, cell):
                values[index] = self._word_value(text)
            elif form := self._form(cell, letters_multiply):
                values[index] = cell.value(mark) * form.factor
                forms[index] = form
        return values, forms

    def _form(self, cell: ParsedNumber, letters_multiply: bool) -> Form | None:
        """A cell's unit and multiple, or None if it is not to be read as a number."""
        return form_of(cell, self.unit, letters_multiply)

    def _letters_multiply(self, mark: str) -> bool:
        """Whether the K of 300K is a thousand in this column, and no unit."""
        notation = self.notation
        if self.unit and not is_currency(self.unit):
            return False
        return notation.has_multiples or self._has_new_multiples(mark)

    def _has_new_multiples(self, mark: str) -> bool:
        """Whether k, K and M are multiples here, although training had none."""
        cells = [cell for cell in self.column.parsed if cell]
        return fit_as_multiples(cells, mark, self.notation.low, self.notation.high)

    def _learnt_as_word(self, text: str, cell: ParsedNumber) -> bool:
        """Whether this is the accounting zero "$-", which a saved model may know as a word."""
        words = self.notation.words
        return bool(words) and cell.value(".") == 0 and normalize_name(text) in words

    def _word_value(self, text: str) -> float:
        """The value of "inf", or of "yes" or "no" in a column of flags. Other text is NaN."""
        if infinite := _INFINITE.fullmatch(text):
            return np.inf if infinite[1] in ("", "+") else -np.inf
        is_flag = self.notation.low == 0 and self.notation.high == 1
        if is_flag and normalize_name(text) not in self.notation.words:
            return TRUTH.get(text.lower(), np.nan)
        return np.nan

    def _refuse_other_text(self, values: Array) -> None:
        """Refuse a distinct text that has no value, and is neither missing nor a known word."""
        codes, texts = self.column.distinct
        is_other = np.isnan(values)
        for index in np.flatnonzero(is_other).tolist():
            if self._is_known_as_missing(texts[index]):
                is_other[index] = False
        if is_other.any() and self._refuses_bad_cells(values):
            raise ValueError(
                f"The model needs numbers, and not {self.column.describe(is_other[codes])}. "
                f"Correct those cells, or empty them. {self._remedies()}"
            )

    def _is_known_as_missing(self, text: str) -> bool:
        """Whether a text always stands for a missing value, or did so in training."""
        return text in GAPS or normalize_name(text) in self.notation.words

    def _refuses_bad_cells(self, values: Array) -> bool:
        """Whether a cell that is no number, or is in another unit, is an error and not missing.

        In a column that the user has declared numeric it is missing, unless the whole column is
        wrong. `values` are those that could be read, with NaN for the others.
        """
        if not self.notation.lenient:
            return True
        return not np.isfinite(values).any() and self._has_enough_cells_to_refuse()

    def _has_enough_cells_to_refuse(self) -> bool:
        """Whether a column with no usable number has too many filled cells for that to be chance.

        A row that is predicted alone must get the answer that it gets among others.
        """
        n_filled = np.count_nonzero(~self.column.where(self._is_known_as_missing))
        return bool(n_filled >= _FEWEST_IN_WRONG_COLUMN)

    # The decimal mark.

    def decimal_mark(self) -> str | None:
        """The column's decimal mark, or None if it is unknown and no value depends on it.

        The user's option decides, and then the column's own cells. Otherwise the file and the model
        must leave only one.
        """
        source = self.column.source
        shown = shown_marks(self.column.parsed)
        is_ambiguous = [cell is not None and cell.is_ambiguous for cell in self.column.parsed]
        mark_matters = any(is_ambiguous)
        if mark_matters and source.decimal_given:
            return source.decimal
        if len(shown) == 1:
            return shown.pop()
        if not mark_matters:
            return source.decimal or self.notation.decimal

        shows_both = bool(shown)
        marks = {self.notation.decimal} if shows_both else {self.notation.decimal, source.decimal}
        if shows_both or source.decimal != self.notation.decimal:
            marks &= self._plausible_marks(is_ambiguous)
        marks.discard(None)
        if len(marks) == 1:
            return marks.pop()
        cells = self.column.describe(np.array(is_ambiguous)[self.column.distinct.codes])
        raise ValueError(
            f"A decimal mark cannot be told from a thousands separator in {cells}."
            f"{self._on_training_mark()} Say which mark is decimal here, with "
            f"{setting('decimal', 'point')} or {setting('decimal', 'comma')}."
        )

    def _plausible_marks(self, is_ambiguous: list[bool]) -> set[str]:
        """The marks that put the most ambiguous cells near the training range.

        The two readings of such a cell are a thousand times apart, so that usually leaves one.
        """
        cells = [cell for cell in compress(self.column.parsed, is_ambiguous) if cell]
        n_fitting = {}
        for mark in MARK_NAMES:
            values = np.array([cell.value(mark) for cell in cells])
            n_fitting[mark] = near(values, self.notation.low, self.notation.high).sum()
        return {mark for mark in n_fitting if n_fitting[mark] == max(n_fitting.values())}

    def _on_training_mark(self) -> str:
        """A sentence on the decimal mark in training, to follow another in a message."""
        mark = self.notation.decimal
        return f" In training it had a decimal {MARK_NAMES[mark]}." if mark else ""

    # Units and multiples.

    def _in_one_unit(self, values: Array, rows_by_form: dict[Form, Array]) -> Array:
        """The rows' values. Any in another unit is refused, or is missing if that is allowed."""
        units_present = {form.unit for form in rows_by_form} - {""}
        for form, rows in rows_by_form.items():
            if form.factor == 1:
                self._refuse_left_off_multiples(values, rows)
            if form == Form(self.unit):
                continue
            misfits = rows & np.isfinite(values)
            if self._zero_is_safe(form.unit):
                misfits &= values != 0
            if misfits.any() and self._may_stand_in(form.unit, units_present):
                misfits = self._of_another_size(form, misfits, values, other_values=values[~rows])
            if misfits.any():
                values = np.where(misfits, np.nan, values)
                if self._refuses_bad_cells(values):
                    raise self._other_unit_error(misfits, form.unit)
        return values

    def _refuse_left_off_multiples(self, values: Array, rows: Array) -> None:
        """Refuse a plain 39 where every training value was such as 39M."""
        notation = self.notation
        if not notation.least_multiplied:
            return
        # A suspect is not `near` the training values, but might be with the least multiple.
        largest = max(abs(notation.low), abs(notation.high))
        limit = min(notation.least_multiplied / 2, 2 * largest / _LEAST_MULTIPLE)
        is_suspect = rows & (values != 0) & (np.abs(values) < limit)
        if is_suspect.any():
            raise self._left_off_multiple_error(is_suspect, notation.least_multiplied)

    def _zero_is_safe(self, unit: str) -> bool:
        """Whether a 0 in this unit is surely 0 in the column's unit, which 0 °F is not."""
        if not unit:
            return True
        return not self.notation.lenient and (unit == "%" or is_currency(unit))

    def _may_stand_in(self, unit: str, units_present: set[str]) -> bool:
        """Whether cells in this unit are read, provided that they have the column's usual size."""
        if unit == self.unit:  # only their multiple differs
            return True
        if not unit:
            return self._unit_may_be_left_off()
        if len(units_present) > 1:
            return False
        if unit == "K" and self.unit == "k":  # a column in thousands, written in capitals
            return True
        return self._unit_may_be_added(unit)

    def _unit_may_be_left_off(self) -> bool:
        """Whether a plain number may be taken to be in the column's unit."""
        return not may_change_value(self.unit) or self._name_states(self.unit)

    def _unit_may_be_added(self, unit: str) -> bool:
        """Whether a column of plain numbers may have been in this unit all along."""
        if self.unit or self.notation.lenient:
            return False
        return is_currency(unit) or self._name_states(unit)

    def _name_states(self, unit: str) -> bool:
        """Whether the column's name gives this unit, as "mass (kg)" does."""
        return unit != "%" and unit in map(usual_spelling, stated_units(self.column.name))

    def _of_another_size(
        self, form: Form, rows: Array, values: Array, other_values: Array
    ) -> Array:
        """A mask of the rows, among these in one form, whose size does not fit the column."""
        no_rows = np.zeros_like(rows)
        if form.unit == self.unit and (self.notation.has_multiples or self.notation.lenient):
            return no_rows  # such a column's numbers differ in size by nature
        usual = self._usual_values(other_values)
        if not len(usual):
            return no_rows
        if self._unit_may_be_multiple():  # each cell must then fit, as 850000 beside 1.2m does not
            return rows & ~near(values, usual.min(), usual.max())
        return no_rows if self._are_of_one_size(values[rows], usual) else rows

    def _unit_may_be_multiple(self) -> bool:
        """Whether the column's unit is one that some writers use for a million, as m is."""
        return self.unit in UNITS_LIKE_MULTIPLES

    def _usual_values(self, other_values: Array) -> Array:
        """Values that span the column's usual size: the ends of the training range."""
        return np.array([self.notation.low, self.notation.high])

    def _are_of_one_size(self, values: Array, usual: Array) -> bool:
        """Whether the median of the values is near the range of the usual ones."""
        return typically_near(values, usual)

    # Messages.

    def _left_off_multiple_error(self, rows: Array, least_multiplied: float) -> ValueError:
        """The error for rows whose plain numbers look as if they had lost their k or M."""
        return ValueError(
            f"A multiple such as k or million may be missing from {self.column.describe(rows)}, as "
            f"the column's numbers that have one start at {least_multiplied:,.0f}. Give those "
            "cells theirs, even if it is as in 0.5k, or write the whole column in full."
        )

    def _other_unit_error(self, rows: Array, unit: str) -> ValueError:
        """The error for rows that are in `unit`, and not in the column's."""
        low, high = self.notation.low, self.notation.high
        usual = f"in {self.unit}" if self.unit else "with no unit"
        given = f"is in {unit}" if unit else "has no unit"
        span = f", from {low:.6g} to {high:.6g}" if np.isfinite(low) else ""
        advice = f"Units are not converted, so write those cells {usual}."
        for letter in (unit, self.unit):
            if letter in LETTER_MULTIPLES:
                factor = LETTER_MULTIPLES[letter]
                advice += f" If {letter} stands for {factor:,.0f}, write the numbers in full."
        return ValueError(
            f"A column's form differs: {self.column.describe(rows)} {given}. "
            f"{self._SOURCE_OF_UNIT} {usual}{span}. {advice} {self._remedies()}"
        )

    def _remedies(self) -> str:
        """The last sentence of a refusal, on what else the user can do."""
        return "No row is skipped, so remove any that is not data."


class TrainingReader(NumberReader):
    """Reads a training column while its notation is being learnt.

    There is no training range yet, so each cell is judged against the column's other cells.
    """

    _SOURCE_OF_UNIT = "Other values are"

    def least_multiplied(self) -> float:
        """The least magnitude if all numbers but 0 have a multiple, and otherwise 0.

        A column whose multiples are in doubt is refused.
        """
        values, forms = self._parse()
        sizes = np.where(np.isfinite(values), np.abs(values), 0)
        factors = np.array([form.factor if form else 1 for form in forms])
        is_plain = (sizes > 0) & (factors == 1)
        is_multiplied = (sizes > 0) & (factors > 1)
        if not is_multiplied.any():
            return 0.0
        self._refuse_m_beside_mm()
        multiplied = sizes[is_multiplied]
        if not is_plain.any():
            return float(multiplied.min())
        if may_lack_multiple(sizes[is_plain], multiplied / factors[is_multiplied], multiplied):
            plain_rows = is_plain[self.column.distinct.codes]
            raise self._left_off_multiple_error(plain_rows, multiplied.min())
        return 0.0

    def _refuse_m_beside_mm(self) -> None:
        """Those who write MM for a million may write M for a thousand, as the Romans did."""
        suffixes = np.array([cell.suffix if cell else "" for cell in self.column.parsed])
        if "M" in suffixes and "MM" in suffixes:
            cells = self.column.describe((suffixes == "M")[self.column.distinct.codes])
            raise ValueError(
                f"Beside MM, M may be a thousand or a million, in {cells}. "
                "Write those cells with k or MM."
            )

    def _has_enough_cells_to_refuse(self) -> bool:
        """Always, as nothing can be learnt from a column with no usable number."""
        return True

    def _has_new_multiples(self, mark: str) -> bool:
        """Never, as `Notation.of` has already sought the multiples of this very column."""
        return False

    def _plausible_marks(self, is_ambiguous: list[bool]) -> set[str]:
        """Both marks, as there is no range yet by which to rule one out."""
        return set(MARK_NAMES)

    def _on_training_mark(self) -> str:
        """Nothing, as there is no earlier training to speak of."""
        return ""

    def _unit_may_be_left_off(self) -> bool:
        """Only a known unit may be left off. Another may be what sets its cells apart."""
        return is_plain_unit(self.unit) or self._name_states(self.unit)

    def _usual_values(self, other_values: Array) -> Array:
        """The column's values that are written in other forms."""
        return other_values[np.isfinite(other_values)]

    def _are_of_one_size(self, values: Array, usual: Array) -> bool:
        """Whether either median is near the other range, as either form may be the rare one."""
        return typically_near(values, usual) or typically_near(usual, values)

    def _remedies(self) -> str:
        """The ways to give the column another role, in which these cells are no fault."""
        name = self.column.name
        as_missing = f"{setting('numeric', name)} counts them as missing, "
        return (
            f"Or else {'' if self.notation.lenient else as_missing}"
            f"{setting('categorical', name)} makes each value a category, "
            f"and {setting('drop', name)} leaves the column out."
        )
