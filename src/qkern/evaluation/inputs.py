"""The form in which a model takes the rows of a split."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.stats import rankdata

from qkern._utils.rows import Array
from qkern.learning.columns import ranked_columns
from qkern.learning.data import TrainingData
from qkern.tables.encoder import TableEncoder
from qkern.tables.problem import Problem
from qkern.tables.table import Table


class SplitInputs(NamedTuple):
    """What a model is fitted on, and what it then predicts."""

    train: TrainingData
    X_test: Any


class Inputs(Protocol):
    """Makes a model's X from the rows of the user's table."""

    def prepare(self, train: TrainingData, test_positions: Array) -> SplitInputs:
        """`train.positions` and `test_positions` are positions in the tables that were given."""


@dataclass(frozen=True, eq=False)
class EncodedInputs:
    """The table as numbers, with medians and levels that come from the training rows alone."""

    table: Table
    test_table: Table
    """The same as `table`, unless there is a test set."""
    encoder: TableEncoder
    most_columns: float = np.inf
    """Of more features, the training rows choose the strongest."""

    @classmethod
    def of(cls, problem: Problem) -> "EncodedInputs":
        return cls(problem.table, problem.table, problem.encoder)

    def prepare(self, train: TrainingData, test_positions: Array) -> SplitInputs:
        encoder, train = self.learn(train)
        X_test, _ = encoder.encode(self.test_table.take(test_positions))
        return SplitInputs(train, X_test)

    def learn(self, train: TrainingData) -> tuple[TableEncoder, TrainingData]:
        """The encoder as these rows alone would fit it, and the rows as it encodes them."""
        table = self.table.take(train.positions)
        encoder = self.encoder.refit(table)
        X, _ = encoder.encode(table)
        if X.shape[1] > self.most_columns:
            encoder = encoder.keeping_only(self._strongest_columns(encoder, train.with_rows(X)))
            X, _ = encoder.encode(table)
        return encoder, train.with_rows(X)

    def _strongest_columns(self, encoder: TableEncoder, train: TrainingData) -> set[str]:
        """The table's columns that hold the strongest features, up to `most_columns` features."""
        positions = encoder.feature_positions()
        column_of_feature = [name for name, features in positions.items() for _ in features]
        strongest = ranked_columns(rankdata(train.X, axis=0), train, int(self.most_columns))
        kept: set[str] = set()
        width = 0
        for name in dict.fromkeys(column_of_feature[feature] for feature in strongest):
            width += len(positions[name])  # a categorical column is kept with all its levels
            if kept and width > self.most_columns:
                break
            kept.add(name)
        return kept
