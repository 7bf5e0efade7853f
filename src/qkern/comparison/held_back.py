"""A test set, and what it shares with the training rows."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from qkern._utils.remarks import collecting
from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.learning.data import REGRESSION, TrainingData
from qkern.learning.splitting import linked_rows
from qkern.models.targets import without_outliers
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.ids import group_codes
from qkern.tables.inference.problem import Problem, wild_targets
from qkern.tables.inference.target import absent_rows
from qkern.tables.inference.times import readings, rises_with
from qkern.tables.inference.truth import true_classes, true_numbers
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column, Source, Table

_FEWEST_TESTED, _MOST_WILD = 4, 0.1


class HeldBack(NamedTuple):
    table: Table
    data: TrainingData
    notes: list[str]
    leaks: list[str]
    """A sentence, if it is not new to the models in all the ways that a fold would be."""
    X: Any = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        encoder: TableEncoder,
        table: Table,
        target: Column,
        groups: Column | None,
        X: Any,
    ) -> Self:
        """`target` and `groups` belong to the rows of the table."""
        train = problem.data
        rows, notes = encoder.encode(table)
        y, scored, on_targets = _targets(target, rows, train, encoder)
        if len(y) < _FEWEST_TESTED or len(np.unique(y)) < 2:
            raise ValueError(
                f"A test set needs at least {_FEWEST_TESTED} rows whose targets are known and not "
                f"all equal; this one has {len(y):,}, with {counted(len(np.unique(y)), 'value')}."
            )
        rows, tested = rows[scored], table.take(scored)
        if groups is None:
            group = _counterpart(encoder, _group_name(problem, encoder), tested)
        else:
            group = groups.take(scored, tested.source)
        times, last = _times(problem, _counterpart(encoder, problem.time_name, tested))
        sets = linked_rows(np.vstack([rows, train.X]), None)
        shared = {
            "a group of the training rows": _in_known_groups(problem, group),
            "a time no later than the last training row's": times <= last,
            "the values of a training row": np.isin(sets[: len(y)], sets[len(y) :]),
        }
        # A few rows that repeat may look like chance, until they stand beside the training rows.
        copies = sets[: len(y)]
        codes = group_codes(group) if group and len(group.counts) > 1 else copies
        is_linked = 1 < len(np.unique(codes)) < len(y)
        if (count := len(np.unique(copies))) < len(y):
            on_targets.append(f"Copies count as one observation: {count:,} in {len(y):,} rows.")
        order = train.order is not None if np.isnan(times).any() else times
        data = TrainingData.of(
            rows, y, train.task, None, codes if is_linked else None, None, train.classes, order
        )
        data = replace(data, positions=np.flatnonzero(scored))
        notes = [f"Test set: {note}" for note in (*table.notes, *notes, *on_targets)]
        return cls(table, data, notes, _caution(shared), X)


def _targets(
    target: Column, rows: Array, train: TrainingData, encoder: TableEncoder
) -> tuple[Array, Array, list[str]]:
    """Those that are scored, which rows have them, and notes on the others."""
    if train.classes is not None:
        codes, present, is_new = true_classes(target, train.classes)
        notes = absent_rows(target, present)
        if is_new.any():
            notes.append(f"Not scored, as no model has seen the class: {target.describe(is_new)}.")
        return train.classes[codes[codes < train.n_classes]], present & ~is_new, notes
    y, present = true_numbers(target, encoder.target_)
    notes, is_wild = absent_rows(target, present), present.copy()
    # They are judged among all rows, as they would be in folds.
    both = TrainingData.of(np.vstack([rows[present], train.X]), np.append(y, train.y), REGRESSION)
    with collecting() as remarks:
        is_wild[present] = ~np.isin(np.arange(len(y)), without_outliers(both).positions)
    notes += [f"With the training rows, {remark}" for remark in remarks]
    if is_wild.sum() > max(1, _MOST_WILD * len(y)):
        notes.append(
            f"Far from what the other rows predict, but too many to leave out: "
            f"{target.describe(is_wild)}. If they stand for missing values, drop those rows."
        )
        return y, present, notes
    return y[~is_wild[present]], present & ~is_wild, notes + wild_targets(target, is_wild)


def _group_name(problem: Problem, encoder: TableEncoder) -> str | None:
    """Groups that came as values may be those of an unused column, or of a level of the index."""
    if problem.group_name is None:
        return None
    table = problem.table
    texts = table.column_or_level(problem.group_name).text
    unused = [*map(table.column, encoder.left_out_), *table.levels]
    return next((column.name for column in unused if (column.text == texts).all()), None)


def _counterpart(encoder: TableEncoder, name: str | None, table: Table) -> Column | None:
    """The test set's column or level for this one of the training rows."""
    names = encoder.names_
    if name is None or name not in names or (encoder.named_ and table.named):
        return table.named_column(name) if name else None
    return table.columns[names.index(name)] if len(names) == len(table.names) else None


def _in_known_groups(problem: Problem, group: Column | None) -> Array:
    if group is None or problem.group_name is None:
        return np.zeros(1, bool)
    known = set(problem.table.column_or_level(problem.group_name).distinct[1]) - MISSING
    return group.where(known.__contains__)


def _times(problem: Problem, theirs: Column | None) -> tuple[Array, float]:
    """The test rows', or NaN, and the last of the training rows', all read as one column."""
    if theirs is None or (name := problem.time_name) is None or problem.order is None:
        return np.full(1, np.nan), np.nan
    ours = problem.table.column_or_level(name)
    cells = pd.concat([pd.Series(ours.cells), pd.Series(theirs.cells)])
    count, both = len(ours.cells), Column.of_series(name, cells, Source.of_rows(len(cells)))
    found = readings(both)
    times = next((each for each in found if rises_with(each[:count], problem.order)), found[0])
    return times[count:], np.fmax.reduce(times[:count])


def _caution(shared: dict[str, Array]) -> list[str]:
    """From what test rows may have, and which of them do."""
    parts = [f"{rows.sum():,} with {what}" for what, rows in shared.items() if rows.any()]
    text = f"The test rows include {' and '.join(parts)}, so the scores may be flattered."
    return [text] * bool(parts)
