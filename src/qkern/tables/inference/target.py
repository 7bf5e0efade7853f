"""A column as what a model predicts: its task, and its labels or numbers."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed, quoted
from qkern.learning.data import CLASSIFICATION, REGRESSION, check_task, infer_task
from qkern.tables.inference.levels import respelled, stray_spellings
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import are_whole, holds_numbers
from qkern.tables.inference.schema import CategoricalField, Field, NumericField
from qkern.tables.numbers import GAPS, MISSING, bare_value, is_number
from qkern.tables.table import Column

_MOST_LEVELS = 20


class Target(NamedTuple):
    task: str
    y: Array
    """For the rows that have one."""
    is_present: Array
    field: Field
    notes: list[str]


def read_target(column: Column, task: str | None) -> Target:
    check_task(task)
    if (task or _guess_task(column)) == CLASSIFICATION:
        target, other = _labels(column), REGRESSION
        counts = pd.Series(target.y).value_counts()
        shown = ", ".join(f"{quoted(label, 45)}: {n:,}" for label, n in counts.head(6).items())
        what = f"{counted(len(counts), 'class')} ({shown}{', …' if len(counts) > 6 else ''})"
        may_be_other = len(counts) > 2 and holds_numbers(column)
    else:
        target, other = _values(column), CLASSIFICATION
        what = f"numbers from {target.y.min():.6g} to {target.y.max():.6g}"
        may_be_other = are_whole(target.y) or _recur(target.y)
    hint = f" To change that, use --task {other}." if may_be_other and task is None else ""
    notes = [f"Target: {quoted(column.name)}, {what}, so the task is {target.task}.{hint}"]
    return target._replace(notes=notes + target.notes + absent_rows(column, target.is_present))


def absent_rows(column: Column, is_present: Array) -> list[str]:
    if is_present.all():
        return []
    return [f"Left out the rows with no target: {column.describe(~is_present)}."]


def _recur(values: Array) -> bool:
    return len(pd.unique(values)) <= min(_MOST_LEVELS, len(values) / 2)


def _guess_task(column: Column) -> str:
    if not holds_numbers(column):
        return CLASSIFICATION
    if not column.is_typed and _recur(column.distinct[0]):
        cells = zip(column.distinct[1], column.parsed, column.counts, strict=True)
        if any(n > 1 and (c.qualified if c else text not in GAPS) for text, c, n in cells):
            return CLASSIFICATION  # as in <5, 5, >5 and none
    return infer_task(column.numbers)


def numbers_of(column: Column, notation: Notation | None = None) -> tuple[Array, Notation]:
    """A regression's targets, with NaN for a gap."""
    is_word = np.isinf(column.numbers)
    if not column.is_typed:
        is_word |= np.isnan(column.numbers) & ~column.where(GAPS.__contains__)
    if is_word.any():
        raise ValueError(
            f"Regression needs a finite number as each target, and not {column.describe(is_word)}. "
            "Correct or empty those cells, or use --task classification."
        )
    notation = notation or Notation.of(column)
    return notation.read(column), notation


def _values(column: Column) -> Target:
    values, notation = numbers_of(column)
    y = values[~np.isnan(values)]
    if not len(y) or y.min() == y.max():
        raise ValueError(
            f"The target {quoted(column.name)} never varies, so nothing can be learnt."
        )
    notes = [f"The target is in {notation.unit}, and so are predictions."] * bool(notation.unit)
    return Target(REGRESSION, y, ~np.isnan(values), NumericField(notation), notes)


def has_label(column: Column, known: tuple[str, ...] = ()) -> Array:
    missing = _missing_labels({*column.distinct[1], *known}) - set(known)
    return ~column.where(missing.__contains__)


def _labels(column: Column) -> Target:
    """Labels keep their spelling, so that predictions are written as the file has them."""
    (codes, spellings), counts, present = column.distinct, column.counts, has_label(column)
    is_numeric = holds_numbers(column)
    odd = present & ~column.where(is_number) & (counts[codes] == 1)
    if is_numeric and odd.any() and len(spellings) > 2:
        raise ValueError(
            f"The targets are numbers, but for {column.describe(odd)}. "
            "Correct those cells, or empty them to leave their rows out."
        )
    usual: dict[str | float, str] = {}
    for _, spelling in sorted(zip(-counts, spellings, strict=True)):
        usual.setdefault(_canonical_label(spelling), spelling)
    labels = np.array([usual[_canonical_label(s)] for s in spellings], object)[codes][present]
    strays = stray_spellings(pd.Series(labels).value_counts().to_dict())
    labels = np.array([strays.get(label, label) for label in labels], object) if strays else labels
    classes = sorted(pd.unique(labels))
    if len(classes) < 2:
        holds = f"only one class, {quoted(classes[0])}" if classes else "no values"
        raise ValueError(
            f"The target {quoted(column.name)} holds {holds}. Classifying needs rows of two or "
            "more classes; --target chooses another column."
        )
    if len(classes) > 10 and 2 * len(classes) > len(labels):
        raise ValueError(
            f"The target {quoted(column.name)} has {len(classes):,} different values in "
            f"{len(labels):,} rows, too many to be classes. Choose another column with --target"
            + (", or use --task regression." if is_numeric else ".")
        )
    remarks = respelled(strays)
    folded = pd.Series(classes).str.casefold().str.rstrip(".")
    if folded.duplicated().any():
        alike = np.array(classes, object)[folded.duplicated(keep=False)]
        remarks.append(f"These labels look alike but count as different classes: {listed(alike)}.")
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in classes):
        labels = labels.astype(np.int64)
    return Target(CLASSIFICATION, labels, present, CategoricalField(tuple(classes)), remarks)


def _missing_labels(spellings: set[str]) -> frozenset[str]:
    """NA is a label beside other two-letter codes, or where it is one of only two values."""
    others = spellings - MISSING
    is_code = any(re.fullmatch("[A-Z]{2}", label) for label in others)
    is_second = len(others) == 1 and not re.fullmatch(r"[-+0-9.]+", next(iter(others)))
    return MISSING - {"NA"} if is_code or is_second else MISSING


def _canonical_label(label: str) -> str | float:
    """1, +1 and 1.0 are one label. Any other text, 01 among it, is itself."""
    value = None if re.match("0[0-9]", label) else bare_value(label)
    return value if value is not None and value.is_integer() else label
