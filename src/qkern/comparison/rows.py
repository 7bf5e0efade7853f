"""The rows of a comparison as the user gave them, and a test set."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from qkern._utils.rows import Array
from qkern.comparison.held_back import HeldBack
from qkern.comparison.inputs import Prepared
from qkern.models.base import Estimator
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.problem import Problem
from qkern.tables.inference.roles import CONSTANT, are_whole, holds_numbers, kept_field
from qkern.tables.table import Column, Table


@dataclass(frozen=True, eq=False)
class Rows:
    problem: Problem
    table: Table
    """With the rows that have no target."""
    encoder: TableEncoder
    """For tables with these columns."""
    X: Any = None
    """From Python, as it came."""
    test: HeldBack | None = None
    labels: Array | None = None
    """The classes as given, if they are such as 0.5, which a fit only takes as text."""

    @classmethod
    def of_arrays(cls, problem: Problem, X: Any, y: Any) -> Self:
        """The models then give labels of the user's own type, and expect only the columns of X."""
        table, encoder = Table.of(X), copy(problem.encoder)
        encoder.target, encoder.names_ = None, table.names
        encoder.drop = [name for name in encoder.drop if name in table.names]
        encoder.left_out_ = {n: why for n, why in encoder.left_out_.items() if n in table.names}
        if not problem.data.classifies:
            return cls(problem, table, encoder, X)
        labels = _own_labels(problem, np.ravel(np.asarray(y, object)))
        if (
            labels.dtype.kind in "biu"
            or infer_dtype(labels) == "string"
            or (labels.dtype.kind == "f" and are_whole(labels))
        ):
            return cls(replace(problem, y=labels[problem.unsorted.y]), table, encoder, X)
        return cls(problem, table, encoder, X, labels=labels)

    @property
    def classes(self) -> Array | None:
        return self.problem.data.classes if self.labels is None else self.labels

    def relabelled(self, model: Any) -> Any:
        if self.labels is not None and isinstance(model, Estimator):
            model.classes_ = self.labels[np.isin(np.unique(self.problem.y), model.classes_)]
        return model

    def prepared(self, most_columns: int) -> Prepared:
        test = self.table if self.test is None else self.test.table
        return Prepared(self.table, test, self.encoder, most_columns)

    @cached_property
    def in_own_order(self) -> Prepared:
        """A user's circuit expects each column in its place, even one that is constant."""
        encoder = copy(self.encoder)
        idle = [c for c in self.table.columns if encoder.left_out_.get(c.name) == CONSTANT]
        kept = {column.name: kept_field(column) for column in idle if holds_numbers(column)}
        schema = dict(encoder.schema_) | kept
        encoder.schema_ = {name: schema[name] for name in self.table.names if name in schema}
        encoder.by_name, encoder.keep = False, [*encoder.keep, *kept]
        encoder.left_out_ = {n: why for n, why in encoder.left_out_.items() if n not in kept}
        return replace(self.prepared(0), encoder=encoder, most_columns=np.inf)

    def tested_on(
        self, table: Table, target: Column, groups: Column | None = None, X: Any = None
    ) -> Self:
        """`target` and `groups` belong to the rows of the table."""
        return replace(self, test=HeldBack.of(self.problem, self.encoder, table, target, groups, X))


def _own_labels(problem: Problem, y: Array) -> Array:
    """Each class as it was most often given."""
    by_class = pd.Series(y[problem.rows]).groupby(problem.unsorted.y)
    return by_class.agg(lambda own: own.value_counts().index[0]).infer_objects().to_numpy()
