"""How many rows and columns a comparison takes: a budget of work, never of the clock.

The limits are those of docs/compare.md, for a budget of 1. They are not tuned, and keep a
comparison of any table to some tens of seconds, as docs/benchmarks.md measures.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np

from qkern._utils.memory import matrix_fits
from qkern._utils.remarks import Remark, setting
from qkern.comparison import notes
from qkern.evaluation.splits import N_FOLDS
from qkern.learning.data import TrainingData
from qkern.models.classical.baselines import TREE_STEP

_MOST_ROWS = 2000
"""The rows to train on, for few columns and classes."""
_ROWS_OF_A_WIDE_TABLE = 400
"""The rows to train on, however many columns and classes there are."""
_FEWEST_ROWS = 50
"""The rows to train on, however small the budget is."""
_WORK = _MOST_ROWS * 150
"""Rows times the work of a row. Two classes get all the rows up to 140 columns."""
_ROW_OVERHEAD = 10
"""What a row costs whatever its width, in columns."""
_MOST_COLUMNS = 200
_TESTED_PER_TRAINING_ROW = 50
_MOST_CLASSES = 100
_CLASSES_WITH_FULL_BOOSTING = 8
_BOOSTING_STEPS = 10
"""How many numbers of trees boosting tries, a `tree_step` apart."""
_CLASSES_WITH_SPARE_ROUNDS = 12
_MOST_SPARE_ROUNDS = 2


class Allocation(NamedTuple):
    """What a work budget allows for one table."""

    n_rows: int
    """The most that a model is trained on."""
    n_fold_rows: int
    """The most that a fold trains on."""
    n_tested: int
    n_columns: int
    tree_step: int
    is_exact: bool
    """Whether a kernel matrix of a fold's rows fits in memory."""
    spare_rounds: int
    """Further rounds of cross-validation that a close call may take."""
    cuts: list[Remark]


def allocate(data: TrainingData, budget: float) -> Allocation:
    """Share a budget out among rows, columns, trees and rounds."""
    if not (isinstance(budget, Real) and 0 < budget < np.inf):
        raise ValueError(f"budget is a positive number, where 1 is the default; got {budget!r}.")
    n_rows, n_columns = data.X.shape
    if data.n_classes > _MOST_CLASSES * max(1, budget):
        raise ValueError(
            f"The target has {data.n_classes:,} classes, and the work budget allows "
            f"{_MOST_CLASSES} for each unit. Merge rare classes, or raise {setting('budget')}."
        )
    columns = min(n_columns, max(2, int(_MOST_COLUMNS * budget**0.5)))
    affordable_rows = _affordable_rows(columns, data.n_classes, budget)
    rows = min(n_rows, max(_FEWEST_ROWS, int(round(affordable_rows, -1))))
    rows_in_a_fold = rows * (N_FOLDS - 1) // N_FOLDS
    tested = min(n_rows, _TESTED_PER_TRAINING_ROW * rows)
    trees_a_step = _CLASSES_WITH_FULL_BOOSTING * TREE_STEP * max(1, budget)
    tree_step = int(np.clip(trees_a_step // max(1, data.n_classes), 1, TREE_STEP))
    spare_rounds = 0
    if data.n_classes <= _CLASSES_WITH_SPARE_ROUNDS * budget:
        spare_rounds = int(np.clip(affordable_rows // rows - 1, 0, _MOST_SPARE_ROUNDS))

    cuts: list[Remark] = []
    if rows < n_rows or columns < n_columns or tree_step < TREE_STEP:
        cuts.append(
            notes.WorkCut(
                n_rows=n_rows,
                n_columns=n_columns,
                training_rows=rows if rows < n_rows else None,
                tested_rows=tested if tested < n_rows else None,
                columns=columns if columns < n_columns else None,
                boosting_rounds=_BOOSTING_STEPS * tree_step if tree_step < TREE_STEP else None,
            )
        )
    is_exact = matrix_fits(rows_in_a_fold)
    if not is_exact:
        cuts.append(notes.RidgeInPlaceOfSVM())
    return Allocation(
        n_rows=rows,
        n_fold_rows=rows_in_a_fold if rows < n_rows else n_rows,
        n_tested=tested,
        n_columns=columns,
        tree_step=tree_step,
        is_exact=is_exact,
        spare_rounds=spare_rounds,
        cuts=cuts,
    )


def _affordable_rows(n_columns: int, n_classes: int, budget: float) -> float:
    """The training rows that a budget pays for, at this width."""
    # Boosting grows a tree for each of more than two classes. It is a third of the work with one.
    n_trees = n_classes if n_classes > 2 else 1
    work_of_a_row = (n_columns + _ROW_OVERHEAD) * (2 + n_trees) / 3
    return budget * float(np.clip(_WORK / work_of_a_row, _ROWS_OF_A_WIDE_TABLE, _MOST_ROWS))
