"""Whether a column holds numbers or categories, or says nothing that carries over to new rows.

These are rules of thumb. Their bounds are not tuned.
"""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.tables.inference.amounts import amounts_in
from qkern.tables.inference.ids import count_values, is_repeating_id, repeats
from qkern.tables.inference.notation import Notation, units_of
from qkern.tables.inference.number_reader import is_word
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.inference.times import packed_dates
from qkern.tables.numbers import GAPS, MISSING
from qkern.tables.table import Column, Table

# The reasons to leave a column out, as `left_out_` shows them. Model files hold these values, so
# a change of one needs a migration.
IDENTIFIER = "an identifier"
CONSTANT = "constant"
DATES = "dates or times"
ASKED = "as asked"
_EMPTY = "empty"
_FREE_TEXT = "free text"
_ALMOST_CONSTANT = "almost constant"

_FEW_VALUES = 30
"""The most values that lose nothing as categories, if they recur."""
_MOST_UNITS = 4
"""Numbers with more different suffixes than this are codes, such as seats."""
_EXAMPLES = 200
"""The rough number of a column's different texts that are matched against patterns."""
_ROWS_PER_SLIP = 20
"""The fewest rows for each one in another form, if a column of few values is to be numbers."""
_ROWS_PER_CODE_LIKE = 10
"""The fewest rows for each code-like cell. With fewer, whole numbers are taken as codes."""
_LEAST_DATE_SHARE = 0.8
"""A column holds dates if more than this share of its different texts look like one."""
_MOST_RARE_LEVELS = 5
"""The most values that are categories even if most occur once, as they do in a tiny table."""
_FEWEST_WORDS_OF_PROSE = 4
_FEWEST_REMARKS = 3
"""The number of sentences that occur only once, from which a mostly empty column is free text."""
_ALMOST_ALL_ROWS = 0.9
"""A column is almost constant if its one value that recurs has more than this share of the rows."""
_FEWEST_COUNTED = 20
"""Fewer whole numbers may all differ, or follow each other, by chance."""
_SHORT_SERIES = 100
"""A running number with fewer rows than this is taken for a measurement, such as a year."""
_LONG_SERIES = 500
"""A running number with more rows than this is taken to count them."""
_LEAST_LONG_ID = 10_000
"""Whole numbers from here on, which hardly repeat, may be ids."""
_LEAST_RELATED_CORRELATION = 0.25
"""Spearman's correlation with another column, above which such numbers are a measurement."""

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|unnamed: 0|rownames"
    r"|(row|sample|serial|record|case|patient|subject|s\.?)([\W_]*code)?[\W_]*(no\.?|nr|num|number))"
    r"|.*[a-z](Id|ID)"
)
# These also name measurements, so they mean an id only where no value repeats.
_COUNTER_NAME = re.compile(
    r"index|idx|#|i|n[or]\.?|num(ber)?|row|obs(ervation)?|seq(uence)?|serial|record|case|sample"
    r"|patient|subject|participant|specimen|respondent|key|mrn|seqn|eid|barcode|accession"
    r"|.*[\W_](no\.?|nr|number|index)",
    re.I,
)
_MEASURE_NAME = re.compile(
    r"(.*[\W_])?(year|month|week|day|hour|minute|second|time|t|x|age|dose|temperature|wavelength"
    r"|frequency|depth|distance)s?([\W_].*)?",
    re.I,
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d{{4}}-\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T, ]+{_TIME}.*)?|{_TIME}",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?<![a-z])(?<!to[ _])(date|datum|fecha)(?![a-z])", re.I)
_AMOUNT = r"[<>~]?\d[\d.,]*"
# 51 years 108 days, 5'11", 120/80, 1.2 ± 0.3, 5-10 kg, 12 sq ft
_MEASUREMENT = re.compile(
    rf"""{_AMOUNT} ?([a-z]+|['°]),? ?({_AMOUNT} ?([a-z]+|['"])?,? ?){{1,3}}"""
    rf"|{_AMOUNT} ?([/±x×]|\+/?-) ?{_AMOUNT}( ?\S+)?|{_AMOUNT}( ?[-–] ?{_AMOUNT})?( [a-z]+){{1,2}}"
)
# Nor has an id a fraction, as tensor(0.12) and 1.257D-01 have, or a duration.
_ANY_MEASUREMENT = re.compile(
    rf"{_MEASUREMENT.pattern}|(\D{{0,9}}[ ($])?-?[\d,]+\.\d++[^.]\S{{0,20}}|\d+ days?,? {_TIME}.*"
)


def field_or_reason(column: Column, table: Table, target: Column | None) -> Field | str:
    """How to use a column, or why to leave it out. Where the evidence is for neither, it raises."""
    if column.declared == "dates":
        return DATES
    if is_repeating_id(column, table):
        return IDENTIFIER
    if column.declared == "categories":
        return CONSTANT if len(column.counts) == 1 else CategoricalField()
    if _ID_NAME.fullmatch(column.name) and _has_many_values(column):
        return IDENTIFIER
    if not holds_numbers(column):
        reason = _reason_against_text(column)
        return CategoricalField() if reason is None else reason
    notation = Notation.of(column)
    reason = _reason_against_numbers(notation.read(column), column, table, target)
    return NumericField(notation) if reason is None else reason


def columns_left_out_as(reason: str, table: Table, left_out: dict[str, str]) -> list[Column]:
    """The columns that are left out for this reason, and the levels of the index that would be."""
    found = [column for column in table.columns if left_out.get(column.name) == reason]
    return found + unused_columns_of_kind(reason, table.levels, table)


def unused_columns_of_kind(reason: str, unused: list[Column], table: Table) -> list[Column]:
    """Those of a table's `unused` columns that would be left out for this reason."""
    found = []
    for column in unused:
        with suppress(ValueError):  # it need not be readable, as it is no feature
            if field_or_reason(column, table, None) == reason:
                found.append(column)
    return found


def repeating_id(identifiers: list[Column], table: Table) -> Column | None:
    """The id, such as a patient's, that groups the rows. Of several, that with fewest values."""
    n_values = {}
    for column in identifiers:
        count = count_values(column)
        if not repeats(count, len(table)):
            continue
        if _ID_NAME.fullmatch(column.name) or is_repeating_id(column, table):
            n_values[column] = count
    return min(n_values, key=lambda column: (n_values[column], column.name), default=None)


def constant_numbers(columns: list[Column]) -> list[Column]:
    """The columns that hold one number throughout. A user's circuit still has a place for them."""
    return [column for column in columns if holds_numbers(column) and _is_constant(column.numbers)]


def kept_field(column: Column) -> Field:
    """The field for a column that is to be used, whatever it looks like."""
    return NumericField(Notation.of(column)) if holds_numbers(column) else CategoricalField()


def holds_numbers(column: Column) -> bool:
    """Whether a column is meant as numbers, though not every cell need be one."""
    if column.declared:
        return False
    if column.is_typed:
        return bool(np.isfinite(column.numbers).any())
    texts = column.distinct.texts
    is_number = np.array([cell is not None for cell in column.parsed])
    is_present = is_number | [text not in GAPS for text in texts]
    is_other = is_present & ~is_number
    if is_number.sum() <= is_other.sum():
        return False
    units = units_of(column)
    if len(units) > _MOST_UNITS:
        return False

    # A code-like cell has digits and is no number, as 5-9 and A/5 21171.
    is_code_like = is_other & [not is_word(text) and bool(re.search(r"\d", text)) for text in texts]
    n_code_like = column.counts[is_code_like].sum()
    n_present = column.counts[is_present].sum()
    if _are_few(column.counts[is_present]):  # categories lose nothing of 01, 1a and 5-9
        n_in_other_units = units.total() - max(units.values())
        has_one_form = _ROWS_PER_SLIP * (n_code_like + n_in_other_units) < n_present
        has_padded_codes = any(re.fullmatch(r"0\d+", text) for text in texts)
        return has_one_form and not has_padded_codes
    are_codes = (
        are_whole(column.numbers) and _ROWS_PER_CODE_LIKE * n_code_like > n_present
    )  # as on tickets
    return not are_codes


def are_whole(values: Array) -> bool:
    """Whether all the finite values are whole numbers."""
    # The first few settle it for most long columns.
    return not _has_fraction(values[:100]) and not _has_fraction(values)


def _is_constant(values: Array) -> bool:
    """Whether all the values are one number, with none missing."""
    return bool(values.min() == values.max())


def _has_fraction(values: Array) -> bool:
    fractions, _ = np.modf(values)
    return bool((np.abs(fractions) > 0).any())


def _are_few(counts: Array) -> bool:
    """Whether values with these numbers of rows are few, and at least half the rows recur."""
    return len(counts) <= _FEW_VALUES and 2 * counts[counts > 1].sum() >= counts.sum()


def _has_many_values(column: Column) -> bool:
    """Whether a column has enough different values to be an id, and no fractions."""
    if column.is_typed and not are_whole(column.numbers):
        return False
    count = len(pd.unique(column.cells))
    return count > _FEWEST_COUNTED or 2 * count > len(column.cells)


def _reason_against_text(column: Column) -> str | None:
    """Why to leave out a column of text, or None if it holds categories."""
    counts = pd.Series(column.counts, column.distinct.texts).sort_index()
    present = counts[~counts.index.isin(MISSING)]
    if not len(present):
        return _EMPTY
    if len(counts) == 1:
        return CONSTANT
    examples = present.index[:: 1 + len(present) // _EXAMPLES]
    if _share_matching(_DATE, examples) > _LEAST_DATE_SHARE:
        return DATES

    n_one_offs = int((present == 1).sum())
    is_mostly_one_offs = 2 * n_one_offs > present.sum()
    if not _are_few(present.to_numpy()):
        pattern = _ANY_MEASUREMENT if is_mostly_one_offs else _MEASUREMENT
        _refuse_measurements(column, pattern, examples)
    is_prose = np.mean([text.count(" ") + 1 for text in examples]) >= _FEWEST_WORDS_OF_PROSE
    if is_mostly_one_offs and (len(present) > _MOST_RARE_LEVELS or counts.max() == 1):
        return _FREE_TEXT if is_prose else IDENTIFIER
    is_mostly_empty = 2 * present.sum() < counts.sum()
    if is_prose and is_mostly_empty and n_one_offs >= _FEWEST_REMARKS:  # a remark now and then
        return _FREE_TEXT
    is_one_value = (counts > 1).sum() == 1 and counts.max() > _ALMOST_ALL_ROWS * counts.sum()
    return _ALMOST_CONSTANT if is_one_value else None


def _share_matching(pattern: re.Pattern[str], texts: pd.Index) -> float:
    return float(np.mean([bool(pattern.fullmatch(text)) for text in texts]))


def _refuse_measurements(column: Column, pattern: re.Pattern[str], examples: pd.Index) -> None:
    """Refuse text such as 120/80 or $25 per hour, which must not be dropped as an id."""
    is_measurement: Array | None
    if _share_matching(pattern, examples) > 0.5:
        is_measurement = column.where(pattern.fullmatch)
    else:
        is_measurement = amounts_in(column)
    if is_measurement is not None:
        raise ValueError(
            "These look like measurements, but cannot be read as one number each: "
            f"{column.describe(is_measurement)}. Write each as a number in one unit. "
            f"Or else {setting('categorical', column.name)} makes each value a category, and "
            f"{setting('drop', column.name)} leaves the column out."
        )


def _reason_against_numbers(
    values: Array, column: Column, table: Table, target: Column | None
) -> str | None:
    """Why to leave out a column of numbers, or None if it is a measurement."""
    if _is_constant(values):
        return CONSTANT
    if _DATE_NAME.search(column.name):
        low, high = np.nanmin(values), np.nanmax(values)
        are_excel_days = 20_000 < low <= high < 80_000  # the years 1954 to 2119
        are_year_first = 1900_00_00 < low <= high < 2100_00_00  # as 20240131
        if are_excel_days or are_year_first or packed_dates(values):
            return DATES
    is_complete_and_whole = are_whole(values) and np.isfinite(values).all()
    if is_complete_and_whole and _is_numeric_id(values, column, table, target):
        return IDENTIFIER
    return None


def _is_numeric_id(values: Array, column: Column, table: Table, target: Column | None) -> bool:
    """Whether whole numbers with none missing only label their rows."""
    is_unnamed_first = column is table.columns[0] and column.name == "column 1"
    if is_unnamed_first and table.named:  # as pandas and R write the rows' labels
        return _has_many_values(column)
    n_rows = len(values)
    n_values = len(pd.unique(values))
    if n_values == n_rows and _COUNTER_NAME.fullmatch(column.name):
        return bool(n_rows >= _FEWEST_COUNTED or np.ptp(values) < 10 * n_rows)
    if n_rows < _FEWEST_COUNTED:
        return False
    if is_running_number(values):
        return _counts_rows(values, column, is_unnamed_first, target)
    if is_unnamed_first and values.min() >= _LEAST_LONG_ID and n_values > 0.8 * n_rows:
        others = table.columns[1:] if target is None else [*table.columns[1:], target]
        return not any(_are_related(values, other) for other in others)
    if n_rows >= _SHORT_SERIES and (np.diff(values) > 0).all():  # ids, with some missing
        _refuse_if_classes_in_blocks(values, column, target)
    return False


def is_running_number(values: Array) -> bool:
    """Whether whole numbers all differ, and nearly fill their range, in any order.

    Measured values repeat long before they do that, unless they were planned so.
    """
    n_rows = len(values)
    return bool(
        n_rows >= _FEWEST_COUNTED
        and np.isfinite(values).all()
        and n_rows - 1 <= values.max() - values.min() < 1.5 * n_rows
        and are_whole(values)
        and len(pd.unique(values)) == n_rows
    )


def _counts_rows(
    values: Array, column: Column, is_unnamed_first: bool, target: Column | None
) -> bool:
    """Whether a running number only counts the rows, and is no series such as years or doses."""
    if is_unnamed_first and values.min() in (0, 1):
        return True
    if _SHORT_SERIES <= len(values) <= _LONG_SERIES:
        _refuse_if_classes_in_blocks(values, column, target)
    return len(values) > _LONG_SERIES and not _MEASURE_NAME.fullmatch(column.name)


def _refuse_if_classes_in_blocks(values: Array, column: Column, target: Column | None) -> None:
    """Have the user decide on a rising number by which the classes are sorted."""
    if target is None or _MEASURE_NAME.fullmatch(column.name):
        return
    if _are_classes_in_blocks(values, target):
        raise ValueError(
            f"Column {quoted(column.name)} counts upwards, and the classes come in blocks along "
            "it. If it only numbers the rows, it gives the answer away: use "
            f"{setting('drop', column.name)}. If it is a measurement, use "
            f"{setting('keep', column.name)}."
        )


def _are_classes_in_blocks(values: Array, target: Column) -> bool:
    """Whether the class changes along the values under a quarter as often as by chance."""
    classes, _ = pd.factorize(target.cells, use_na_sentinel=False)
    change_rate = (np.diff(classes[np.argsort(values)]) != 0).mean()
    rate_by_chance = 1 - np.square(np.bincount(classes) / len(classes)).sum()
    return bool(change_rate < rate_by_chance / 4)


def _are_related(values: Array, other: Column) -> bool:
    """Whether another column, the target among them, rises or falls with these values."""
    theirs = other.numbers if holds_numbers(other) else pd.factorize(other.text, sort=True)[0]
    ranks = pd.DataFrame({"ours": values, "theirs": theirs}).rank()
    return bool(abs(ranks.corr().iloc[0, 1]) > _LEAST_RELATED_CORRELATION)
