"""Whether a column holds numbers or categories, or says nothing that carries over to new rows."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.tables.inference.amounts import amounts_in
from qkern.tables.inference.ids import count_values, is_repeating_id, repeats
from qkern.tables.inference.notation import Notation, is_word, units_of
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.inference.times import packed_dates
from qkern.tables.numbers import GAPS, MISSING
from qkern.tables.table import Column, Table

IDENTIFIER, CONSTANT, DATES = "an identifier", "constant", "dates or times"
ASKED = "as asked"
_FEW_VALUES, _FEWEST_COUNTED = 30, 20
_SHORT_SERIES, _LONG_SERIES = 100, 500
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
        return _text_reason(column) or CategoricalField()
    notation = Notation.of(column)
    return _number_reason(notation.read(column), column, table, target) or NumericField(notation)


def left_out_as(reason: str, table: Table, left_out: dict[str, str]) -> list[Column]:
    """The columns that are left out for it, and the levels of the index that would be."""
    found = [column for column in table.columns if left_out.get(column.name) == reason]
    for level in table.levels:
        with suppress(ValueError):  # it need not be readable, as it is no feature
            found += [level] * (field_or_reason(level, table, None) == reason)
    return found


def repeating_id(table: Table, left_out: dict[str, str]) -> Column | None:
    """An id, such as a patient's, that a fifth of the rows share with an earlier one."""
    ids = left_out_as(IDENTIFIER, table, left_out)
    sizes = {c: size for c in ids if repeats(size := count_values(c), len(table))}
    repeating = [c for c in sizes if _ID_NAME.fullmatch(c.name) or is_repeating_id(c, table)]
    return min(repeating, key=lambda column: (sizes[column], column.name), default=None)


def kept_field(column: Column) -> Field:
    """For a column that is to be used, whatever it looks like."""
    return NumericField(Notation.of(column)) if holds_numbers(column) else CategoricalField()


def holds_numbers(column: Column) -> bool:
    """Whether it is meant as numbers, though not every cell need be one."""
    if column.declared or column.is_typed:
        return not column.declared and bool(np.isfinite(column.numbers).any())
    texts, counts = column.distinct[1], column.counts
    is_number = np.array([cell is not None for cell in column.parsed])
    is_other = ~is_number & [text not in GAPS for text in texts]
    is_odd = is_other & [not is_word(text) and bool(re.search(r"\d", text)) for text in texts]
    units, n_present = units_of(column), counts[is_number | is_other].sum()
    if is_number.sum() <= is_other.sum() or len(units) > 4:
        return False
    if _are_few(counts[is_number | is_other]):  # categories lose nothing of 01, 1a and 5-9
        in_other_forms = counts[is_odd].sum() + units.total() - max(units.values())
        return 20 * in_other_forms < n_present and not any(re.fullmatch(r"0\d+", t) for t in texts)
    are_codes = are_whole(column.numbers) and 10 * counts[is_odd].sum() > n_present  # as on tickets
    return not are_codes


def are_whole(values: Array) -> bool:
    """Gaps aside. The first few settle it for most long columns."""
    return not any((np.abs(np.modf(part)[0]) > 0).any() for part in (values[:100], values))


def _are_few(counts: Array) -> bool:
    return len(counts) <= _FEW_VALUES and 2 * counts[counts > 1].sum() >= counts.sum()


def _has_many_values(column: Column) -> bool:
    if column.is_typed and not are_whole(column.numbers):
        return False
    count = len(pd.unique(column.cells))
    return count > _FEWEST_COUNTED or 2 * count > len(column.cells)


def _text_reason(column: Column) -> str | None:
    counts = pd.Series(column.counts, column.distinct[1]).sort_index()
    present = counts[~counts.index.isin(MISSING)]
    if len(counts) == 1 or not len(present):
        return CONSTANT if len(present) else "empty"
    examples = present.index[:: 1 + len(present) // 200]
    if np.mean([bool(_DATE.fullmatch(text)) for text in examples]) > 0.8:
        return DATES
    one_offs = int((present == 1).sum())
    are_one_offs = 2 * one_offs > present.sum()
    pattern = _ANY_MEASUREMENT if are_one_offs else _MEASUREMENT
    is_measured = np.mean([bool(pattern.fullmatch(text)) for text in examples]) > 0.5
    if not _are_few(present.to_numpy()):
        measured = column.where(pattern.fullmatch) if is_measured else amounts_in(column)
        if measured is not None:
            name = column.name
            raise ValueError(
                f"These look like measurements, but cannot be read as one number each: "
                f"{column.describe(measured)}. Write each as a number in "
                f"one unit. Or else {setting('categorical', name)} makes each value a "
                f"category, and {setting('drop', name)} leaves the column out."
            )
    are_long = np.mean([text.count(" ") + 1 for text in examples]) >= 4
    if are_one_offs and (len(present) > 5 or counts.max() == 1):
        return "free text" if are_long else IDENTIFIER
    if are_long and one_offs >= 3 and 2 * present.sum() < counts.sum():  # a remark now and then
        return "free text"
    is_one_value = (counts > 1).sum() == 1 and counts.max() > 0.9 * counts.sum()
    return "almost constant" if is_one_value else None


def _number_reason(
    values: Array, column: Column, table: Table, target: Column | None
) -> str | None:
    low, high = np.nanmin(values), np.nanmax(values)
    if low == high and not np.isnan(values).any():
        return CONSTANT
    are_days = 20_000 < low <= high < 80_000 or 1900_00_00 < low <= high < 2100_00_00
    if _DATE_NAME.search(column.name) and (are_days or packed_dates(values)):  # 45322, or 20240131
        return DATES
    is_unnamed_first = column is table.columns[0] and column.name == "column 1"
    if not (are_whole(values) and np.isfinite(values).all()):
        return None
    count, distinct = len(values), len(pd.unique(values))
    if is_unnamed_first and table.named:  # as pandas and R write the rows' labels
        return IDENTIFIER if _has_many_values(column) else None
    if distinct == count and _COUNTER_NAME.fullmatch(column.name):
        return IDENTIFIER if count >= _FEWEST_COUNTED or high - low < 10 * count else None
    if count < _FEWEST_COUNTED:
        return None
    if is_running_number(values):
        return IDENTIFIER if _counts_rows(values, column, is_unnamed_first, target) else None
    if is_unnamed_first and low >= 10_000 and distinct > 0.8 * count:
        others = [*table.columns[1:], *filter(None, [target])]
        return None if any(_related(values, other) for other in others) else IDENTIFIER
    if distinct == count >= _SHORT_SERIES and (np.diff(values) > 0).all():  # ids, with some missing
        _ask_if_in_blocks(values, column, target)
    return None


def is_running_number(values: Array) -> bool:
    """Measured values repeat long before they fill their range, unless they were planned so."""
    return bool(
        len(values) >= _FEWEST_COUNTED
        and np.isfinite(values).all()
        and len(values) - 1 <= values.max() - values.min() < 1.5 * len(values)
        and are_whole(values)
        and len(pd.unique(values)) == len(values)
    )


def _counts_rows(
    values: Array, column: Column, is_unnamed_first: bool, target: Column | None
) -> bool:
    """Whether a running number is that of the row, or else a series such as years or doses."""
    if is_unnamed_first and values.min() in (0, 1):
        return True
    if _SHORT_SERIES <= len(values) <= _LONG_SERIES:
        _ask_if_in_blocks(values, column, target)
    return len(values) > _LONG_SERIES and not _MEASURE_NAME.fullmatch(column.name)


def _ask_if_in_blocks(values: Array, column: Column, target: Column | None) -> None:
    if (
        target is not None
        and not _MEASURE_NAME.fullmatch(column.name)
        and _in_blocks(values, target)
    ):
        name = column.name
        raise ValueError(
            f"Column {quoted(name)} counts upwards, and the classes come in blocks along it. If it "
            f"only numbers the rows, it gives the answer away: use {setting('drop', name)}. "
            f"If it is a measurement, use {setting('keep', name)}."
        )


def _in_blocks(values: Array, target: Column) -> bool:
    """Whether neighbours share their class far more often than chance would have it."""
    classes = pd.factorize(target.cells, use_na_sentinel=False)[0][np.argsort(values)]
    by_chance = 1 - np.square(np.bincount(classes) / len(classes)).sum()
    return bool((np.diff(classes) != 0).mean() < by_chance / 4)


def _related(values: Array, other: Column) -> bool:
    """Whether another column, the target among them, rises or falls with these values."""
    theirs = other.numbers if holds_numbers(other) else pd.factorize(other.text, sort=True)[0]
    ranks = pd.DataFrame({"ours": values, "theirs": theirs}).rank()
    return bool(abs(ranks.corr().iloc[0, 1]) > 0.25)
