"""A table with its target: what is to be predicted, from which rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed, quoted
from qkern.selection.data import CLASSIFICATION, REGRESSION, check_task, infer_task
from qkern.tables.numbers import MISSING, parse_number
from qkern.tables.preparing.encoder import TableEncoder
from qkern.tables.table import Column, Table

Key = str | int
"""A column's name, or its position from 1."""


@dataclass(frozen=True)
class Problem:
    table: Table
    """The rows that have a target, with all their columns."""
    y: Array
    task: str
    encoder: TableEncoder
    """Not fitted."""
    groups: Array | None
    notes: list[str]


def define_problem(
    table: Table,
    target: Key = -1,
    *,
    task: str | None = None,
    drop: Sequence[Key] = (),
    keep: Sequence[Key] = (),
    group: Key | None = None,
) -> Problem:
    """Pick the target and the task."""
    check_task(task)
    column = table.column(target)
    if len(table.columns) < 2:
        raise ValueError(
            f"The table has only one column, {quoted(column.name)}. It needs features and a "
            "target, split by commas, semicolons, tabs, bars or spaces."
        )
    chosen = task or (infer_task(column.numbers) if column.is_numeric else CLASSIFICATION)
    y, present, remarks = (_labels if chosen == CLASSIFICATION else _values)(column, table)
    notes = [*table.notes, _target_note(column, y, chosen, guessed=task is None), *remarks]
    if not present.all():
        notes.append(f"Left out the rows with no target: {table.describe_cells(column, ~present)}.")
    encoder = encoder_for(table, target, drop=drop, keep=keep, group=group)
    groups = None
    if group is not None:
        if table.column(group) is column:
            raise ValueError(f"{quoted(column.name)} cannot be both the target and the group.")
        groups = _group_codes(table.column(group))[present]
        if n_alone := np.count_nonzero(groups >= len(present)):
            notes.append(f"Each row with no group ({n_alone:,} in all) is a group of its own.")
    labelled = table if present.all() else table.take(present)
    return Problem(labelled, y, chosen, encoder, groups, notes)


def encoder_for(
    table: Table, target: Key | None, *, drop: Sequence[Key], keep: Sequence[Key], group: Key | None
) -> TableEncoder:
    """An unfitted encoder, for which neither the target nor the group is a feature."""
    return TableEncoder(
        None if target is None else table.column(target).name,
        drop=[table.column(key).name for key in (*drop, group) if key is not None],
        keep=[table.column(key).name for key in keep],
    )


def _group_codes(column: Column) -> Array:
    """A row with no group is a group of its own."""
    text = pd.Series(column.text)
    codes = pd.factorize(text)[0]
    return np.where(text.isin(MISSING), len(codes) + np.arange(len(codes)), codes)


def _values(column: Column, table: Table) -> tuple[Array, Array, list[str]]:
    if column.unparsed.any():
        raise ValueError(
            f"Regression needs a finite number as each target, and not "
            f"{table.describe_cells(column, column.unparsed)}. Correct or empty those cells, "
            "or use --task classification."
        )
    y = column.checked_numbers()[~column.gaps]
    if not len(y) or y.min() == y.max():
        raise ValueError(
            f"The target {quoted(column.name)} never varies, so nothing can be learnt."
        )
    remarks = [f"The target is read without its unit, {column.unit}."] if column.unit else []
    return y, ~column.gaps, remarks


def _labels(column: Column, table: Table) -> tuple[Array, Array, list[str]]:
    """Labels keep their spelling, so that predictions are written as the file has them."""
    codes, spellings = pd.factorize(column.text)
    counts = np.bincount(codes)
    missing = _missing_labels(set(spellings))
    present = np.array([spelling not in missing for spelling in spellings], bool)[codes]
    odd = present & np.isnan(column.numbers) & (counts[codes] == 1)
    if column.is_numeric and odd.any() and len(spellings) > 2:
        raise ValueError(
            f"The targets are numbers, but for {table.describe_cells(column, odd)}. "
            "Correct those cells, or empty them to leave their rows out."
        )
    usual: dict[str | float, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        usual.setdefault(_canonical_label(spellings[index]), spellings[index])
    labels = np.array([usual[_canonical_label(s)] for s in spellings], object)[codes][present]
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
            + (", or use --task regression." if column.is_numeric else ".")
        )
    remarks = []
    folded = pd.Series(classes).str.casefold().str.rstrip(".")
    if folded.duplicated().any():
        alike = np.array(classes, object)[folded.duplicated(keep=False)]
        remarks.append(f"These labels look alike but count as different classes: {listed(alike)}.")
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in classes):
        labels = labels.astype(np.int64)
    return labels, present, remarks


def _missing_labels(spellings: set[str]) -> frozenset[str]:
    """NA is a label beside other two-letter codes, or where it is one of only two values."""
    others = spellings - MISSING
    is_code = any(re.fullmatch("[A-Z]{2}", label) for label in others)
    is_second = len(others) == 1 and not re.fullmatch(r"[-+0-9.]+", next(iter(others)))
    return MISSING - {"NA"} if is_code or is_second else MISSING


def _canonical_label(label: str) -> str | float:
    """1, +1 and 1.0 are one label. Any other text, 01 among it, is itself."""
    reading = parse_number(label)
    if reading is None or reading.unit or re.match("0[0-9]", label) or len(label) > 15:
        return label
    values = set(reading.values.values())
    return values.pop() if len(values) == 1 and min(values).is_integer() else label


def _target_note(column: Column, y: Any, task: str, *, guessed: bool) -> str:
    other = REGRESSION if task == CLASSIFICATION else CLASSIFICATION
    may_be_other = guessed and column.is_numeric and not np.nansum(column.numbers % 1)
    if task == REGRESSION:
        what = f"numbers from {y.min():.6g} to {y.max():.6g}"
    else:
        counts = pd.Series(y).value_counts()
        shown = ", ".join(f"{quoted(label, 45)}: {n:,}" for label, n in counts.head(6).items())
        what = f"{counted(len(counts), 'class')} ({shown}{', …' if len(counts) > 6 else ''})"
        may_be_other = may_be_other and len(counts) > 2
    hint = f" To change that, use --task {other}." if may_be_other else ""
    return f"Target: {quoted(column.name)}, {what}, so the task is {task}.{hint}"
