"""A column as what a model predicts: its task, and its labels or numbers."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from qkern._utils.remarks import Remark, setting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.learning.data import CLASSIFICATION, REGRESSION, check_task, infer_task
from qkern.tables.inference.levels import respelled, stray_spellings
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.notes import (
    LabelsAlike,
    RowsWithoutTarget,
    TargetOfClasses,
    TargetOfNumbers,
    TargetUnit,
)
from qkern.tables.inference.roles import are_whole, holds_numbers
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.numbers import GAPS, MISSING, bare_value, is_number
from qkern.tables.table import Column

_MOST_NUMERIC_CLASSES = 20
"""The most different numbers that may be classes. It is the bound that `infer_task` has."""
_ALWAYS_ALLOWED_CLASSES = 10
"""The most classes that are never refused for having few rows. Not tuned: it lets a toy table
through and stops a column of names."""
_INTEGER_LABEL = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 18 digits always fit an int64


class Target(NamedTuple):
    """A table's target column, as a model learns it."""

    task: str
    y: Array
    """The labels or numbers of the rows that have one."""
    is_present: Array
    """Whether each row of the table has a target."""
    field: Field
    """What is kept to read the true values of new rows in the same way."""
    notes: list[Remark]
    """The description of the target, and then any warnings."""


def read_target(column: Column, task: str | None, *, must_be_learnable: bool = True) -> Target:
    """Read a column as labels or as numbers. With no `task`, its cells decide which.

    With `must_be_learnable`, a target that never varies, or whose labels hardly recur, is refused
    as the wrong column.
    """
    check_task(task)
    is_guessed = task is None
    if task is None:
        task = _guess_task(column)
    if task == CLASSIFICATION:
        return _classification_target(column, is_guessed, must_be_learnable)
    return _regression_target(column, is_guessed, must_be_learnable)


def absent_rows(column: Column, is_present: Array) -> list[Remark]:
    """The remark on the rows that have no target, if there are any."""
    if is_present.all():
        return []
    return [RowsWithoutTarget(column.chosen_cells(~is_present))]


def _guess_task(column: Column) -> str:
    """Text and grades are classes. Numbers are judged as an array of them would be."""
    if not holds_numbers(column) or _holds_grades(column):
        return CLASSIFICATION
    return infer_task(column.numbers)


def _holds_grades(column: Column) -> bool:
    """Whether a few numbers recur beside bounds or words that recur too, as in <5, 5 and none."""
    if column.is_typed or not _are_few_and_recur(column.distinct.codes):
        return False
    for text, number, count in zip(
        column.distinct.texts, column.parsed, column.counts, strict=True
    ):
        is_bound_or_word = number.qualified if number else text not in GAPS
        if is_bound_or_word and count > 1:
            return True
    return False


def _are_few_and_recur(values: Array) -> bool:
    """Whether the values could be classes: there are few, with two rows each on average."""
    return len(pd.unique(values)) <= min(_MOST_NUMERIC_CLASSES, len(values) / 2)


def numbers_of(column: Column, notation: Notation | None = None) -> tuple[Array, Notation]:
    """A regression's targets, with NaN for a missing value, and the notation by which they were
    read.

    Without a `notation` from training, it is learnt from this column.
    """
    is_unusable = np.isinf(column.numbers)
    if not column.is_typed:
        is_unusable |= np.isnan(column.numbers) & ~column.where(GAPS.__contains__)
    if is_unusable.any():
        raise ValueError(
            "Regression needs a finite number as each target, and not "
            f"{column.describe(is_unusable)}. Correct or empty those cells, or use "
            f"{setting('task', CLASSIFICATION)}."
        )
    if notation is None:
        notation = Notation.of(column)
    return notation.read(column), notation


def _regression_target(column: Column, is_guessed: bool, must_be_learnable: bool) -> Target:
    """The target as numbers, with its notes. `is_guessed` if the user named no task."""
    values, notation = numbers_of(column)
    is_present = ~np.isnan(values)
    y = values[is_present]
    if not len(y) or (must_be_learnable and y.min() == y.max()):
        raise ValueError(
            f"The target {quoted(column.name)} never varies, so nothing can be learnt."
        )
    description = TargetOfNumbers(
        name=column.name,
        low=float(y.min()),
        high=float(y.max()),
        may_be_classification=is_guessed and (are_whole(y) or _are_few_and_recur(y)),
    )
    notes: list[Remark] = [description]
    if notation.unit:
        notes.append(TargetUnit(notation.unit))
    notes += absent_rows(column, is_present)
    return Target(REGRESSION, y, is_present, NumericField(notation), notes)


def _classification_target(column: Column, is_guessed: bool, must_be_learnable: bool) -> Target:
    """The target as labels. They keep their spelling, so predictions match the file."""
    is_present = has_label(column)
    is_numeric = holds_numbers(column)
    if is_numeric:
        _refuse_lone_words(column, is_present)
    labels = _commonest_spellings(column)[is_present]
    strays = stray_spellings(pd.Series(labels).value_counts().to_dict())
    if strays:
        labels = np.array([strays.get(label, label) for label in labels], object)
    classes = sorted(pd.unique(labels))
    if must_be_learnable or not classes:
        _check_class_count(column.name, classes, len(labels), is_numeric)
    if all(_INTEGER_LABEL.fullmatch(label) for label in classes):
        labels = labels.astype(np.int64)

    description = TargetOfClasses(
        name=column.name,
        class_sizes=tuple(pd.Series(labels).value_counts().to_dict().items()),
        may_be_regression=is_guessed and is_numeric and len(classes) > 2,
    )
    notes = [
        description,
        *respelled(strays),
        *_lookalike_labels(classes),
        *absent_rows(column, is_present),
    ]
    return Target(CLASSIFICATION, labels, is_present, CategoricalField(tuple(classes)), notes)


def _refuse_lone_words(column: Column, is_present: Array) -> None:
    """Among numeric labels, a word that occurs once is a slip, and would become a class."""
    codes, spellings = column.distinct
    is_lone_word = is_present & ~column.where(is_number) & (column.counts[codes] == 1)
    if is_lone_word.any() and len(spellings) > 2:
        raise ValueError(
            f"The targets are numbers, but for {column.describe(is_lone_word)}. "
            "Correct those cells, or empty them to leave their rows out."
        )


def _commonest_spellings(column: Column) -> Array:
    """Each row's label, with 1, +1 and 1.0 all written in the commonest of those ways."""
    codes, spellings = column.distinct
    commonest: dict[str | float, str] = {}
    for _, spelling in sorted(zip(-column.counts, spellings, strict=True)):
        commonest.setdefault(_canonical_label(spelling), spelling)
    labels = [commonest[_canonical_label(spelling)] for spelling in spellings]
    return np.array(labels, object)[codes]


def _canonical_label(label: str) -> str | float:
    """The value of a label that is a whole number. Any other text, 01 among it, is itself."""
    value = None if re.match("0[0-9]", label) else bare_value(label)
    return value if value is not None and value.is_integer() else label


def _check_class_count(name: str, classes: list[str], n_rows: int, is_numeric: bool) -> None:
    """Refuse a target with under two classes, or with under two rows to a class."""
    if len(classes) < 2:
        holds = f"only one class, {quoted(classes[0])}" if classes else "no values"
        raise ValueError(
            f"The target {quoted(name)} holds {holds}. Classifying needs rows of two or "
            f"more classes; {setting('target')} chooses another column."
        )
    if len(classes) > _ALWAYS_ALLOWED_CLASSES and 2 * len(classes) > n_rows:
        remedy = f"Choose another column with {setting('target')}"
        if is_numeric:
            remedy += f", or use {setting('task', REGRESSION)}"
        raise ValueError(
            f"The target {quoted(name)} has {len(classes):,} different values in "
            f"{n_rows:,} rows, too many to be classes. {remedy}."
        )


def _lookalike_labels(classes: list[str]) -> list[Remark]:
    """The remark on classes that differ only in case or a full stop, if there are any."""
    folded = pd.Series(classes).str.casefold().str.rstrip(".")
    alike = np.array(classes, object)[folded.duplicated(keep=False)]
    return [LabelsAlike(tuple(alike))] if len(alike) else []


def has_label(column: Column, known: tuple[str, ...] = ()) -> Array:
    """Whether each row has a label. One of the `known` classes is a label, however it looks."""
    missing = _missing_labels({*column.distinct.texts, *known}) - set(known)
    return ~column.where(missing.__contains__)


def _missing_labels(spellings: set[str]) -> frozenset[str]:
    """The spellings that mean "no label" in a column that has these.

    NA is a label beside other two-letter codes, or where it is one of only two words.
    """
    others = spellings - MISSING
    is_among_codes = any(re.fullmatch("[A-Z]{2}", label) for label in others)
    is_one_of_two = len(others) == 1 and not re.fullmatch(r"[-+0-9.]+", next(iter(others)))
    return MISSING - {"NA"} if is_among_codes or is_one_of_two else MISSING
