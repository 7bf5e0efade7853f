"""The target of a table, given as one of its columns or beside it, with one output or several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from qkern._utils.remarks import Remark
from qkern._utils.rows import Array, dense
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.tables.inference.roles import are_whole
from qkern.tables.inference.schema import Field
from qkern.tables.inference.target import Target, read_target
from qkern.tables.table import Column, Table


class TargetColumn(NamedTuple):
    """One output of a table, before it is read."""

    column: Column
    values: pd.Series | None = None
    """The values as given in Python, so that a model can give labels of the user's own type."""
    name: str | None = None
    """The user's own name for values that were given beside the table."""

    def take(self, rows: Array, table: Table) -> Self:
        """The target of only these `rows`. `table` is already cut to them."""
        values = None if self.values is None else self.values.iloc[rows]
        return self._replace(column=self.column.take(rows, table.source), values=values)


@dataclass(frozen=True)
class Targets:
    """What a model is to learn."""

    task: str
    y: Array
    """The targets of the rows that have one, with a column for each output if there are several."""
    is_present: Array
    """Whether each row of the table has all its targets."""
    field: Field | None
    """How a single output was read."""
    user_labels: Array | None
    """The classes as they were given, if scikit-learn would not take them as labels."""
    descriptions: list[Remark]
    warnings: list[Remark]


def columns_beside(table: Table, y: ArrayLike, task: str | None) -> list[TargetColumn]:
    """A column for each output of a y that was given beside the table."""
    y = dense(y, "y")
    if np.ndim(y) not in (1, 2):
        table.added_column("target", y)  # which says what is wrong with the shape
    table.require_aligned("target", y)
    columns = []
    for label, values in pd.DataFrame(y).items():
        if task == REGRESSION and values.dtype == bool:
            values = values.astype(float)  # flags would be read as words
        column = table.added_column("target", values.array)
        if isinstance(label, str) and table.named_column(label) is None:
            columns.append(TargetColumn(replace(column, name=label), values, label))
        else:
            columns.append(TargetColumn(column, values))
    return columns


def read_targets(
    columns: Sequence[TargetColumn], task: str | None, must_be_learnable: bool
) -> Targets:
    """Read each output as labels or numbers. With no `task`, the first output's cells decide."""
    outputs: list[Target] = []
    for each in columns:
        outputs.append(read_target(each.column, task, must_be_learnable=must_be_learnable))
        task = outputs[0].task
    is_present = np.all([output.is_present for output in outputs], axis=0)

    ys, user_labels = [], None
    for each, output in zip(columns, outputs, strict=True):
        y = output.y
        if task == CLASSIFICATION and each.values is not None:
            labels, positions = _own_labels(each.column, each.values, output)
            if _are_valid_labels(labels):
                y = labels[positions]
            else:
                user_labels = labels
        ys.append(y[is_present[output.is_present]])

    is_single = len(outputs) == 1
    return Targets(
        task=outputs[0].task,
        y=ys[0] if is_single else np.column_stack(ys),
        is_present=is_present,
        field=outputs[0].field if is_single else None,
        user_labels=user_labels if is_single else None,
        descriptions=[output.notes[0] for output in outputs],
        warnings=[warning for output in outputs for warning in output.notes[1:]],
    )


def _own_labels(column: Column, values: pd.Series, target: Target) -> tuple[Array, Array]:
    """Each class as the user most often wrote it, and each labelled row's position among them."""
    positions, classes = pd.factorize(target.y, sort=True)
    rows = np.flatnonzero(target.is_present)
    spellings = column.distinct.codes[rows]
    _, first_rows, counts = np.unique(spellings, return_index=True, return_counts=True)
    examples = np.empty(len(classes), int)
    for first in first_rows[np.argsort(counts, kind="stable")]:  # the commonest is written last
        examples[positions[first]] = rows[first]
    labels = np.asarray(values.iloc[examples])
    return np.asarray(pd.Series(labels).infer_objects()), positions


def _are_valid_labels(labels: Array) -> bool:
    """Whether scikit-learn takes these as classes. It takes 0.5 for a regression's target."""
    if labels.dtype.kind == "f":
        return are_whole(labels)
    return labels.dtype.kind in "biu" or infer_dtype(labels) == "string"
