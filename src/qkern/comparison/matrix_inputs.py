"""A kernel matrix that the user has computed, as the inputs of a model."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qkern._utils.rows import Array, as_rows
from qkern._utils.wording import quoted
from qkern.evaluation.inputs import SplitInputs
from qkern.learning.data import TrainingData
from qkern.tables.index import require_same_order
from qkern.tables.problem import Problem


@dataclass(frozen=True, eq=False)
class MatrixInputs:
    """A kernel matrix of the table's rows, and one of the rows to test against them."""

    gram: Array
    test_gram: Array

    @classmethod
    def of(cls, name: str, matrix: ArrayLike, problem: Problem, test: Problem | None) -> Self:
        """Check a matrix of the table's rows, which has any test set's rows below them."""
        gram = as_rows(matrix, f"The matrix {quoted(name)}")
        if isinstance(matrix, pd.DataFrame):
            _require_aligned(name, matrix, problem, test)
        n_rows = len(problem.table)
        if test is None:
            if gram.shape != (n_rows, n_rows):
                raise ValueError(
                    f"The matrix {quoted(name)} needs a row and a column for each of the "
                    f"{n_rows:,} rows of X, in their order; got shape {gram.shape}."
                )
            return cls(gram, gram)
        n_all = n_rows + len(test.table)
        if len(gram) != n_all or gram.shape[1] not in (n_rows, n_all):
            raise ValueError(
                f"The matrix {quoted(name)} needs the rows of X and then those of the test set, "
                f"against the rows of X: shape {n_all, n_rows}; got {gram.shape}."
            )
        return cls(gram[:n_rows], gram[n_rows:])

    def prepare(self, train: TrainingData, test_positions: Array) -> SplitInputs:
        among_training_rows = self.gram[np.ix_(train.positions, train.positions)]
        against_training_rows = self.test_gram[np.ix_(test_positions, train.positions)]
        return SplitInputs(train.with_rows(among_training_rows), against_training_rows)


def _require_aligned(
    name: str, matrix: pd.DataFrame, problem: Problem, test: Problem | None
) -> None:
    """Refuse a DataFrame whose rows or columns have the table's index labels in another order."""
    indexes = [problem.table.index]
    remedy = ".loc[X.index, X.index]"
    if test is not None and problem.table.index is not None and test.table.index is not None:
        indexes.append(problem.table.index.append(test.table.index))
        remedy = ".loc[X.index.append(X_test.index), X.index]"
    for index, labels in product(indexes, matrix.axes):
        require_same_order(index, labels, f"matrix {quoted(name)}", remedy)
