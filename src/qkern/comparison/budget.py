"""How many rows and columns a comparison takes: a budget of work, never of the clock."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from qkern._utils.memory import matrix_fits
from qkern.learning.data import TrainingData
from qkern.models.classical.baselines import TREE_STEP

_ROWS, _COLUMNS, _TESTED_PER_ROW = 2000, 200, 50
_FEWEST_ROWS, _WORK, _TREES = 400, 2000 * 150, 8 * TREE_STEP
_FEW_CLASSES, _MOST_CLASSES = 12, 100


class Allocation(NamedTuple):
    n_rows: int
    """The most that a model is trained on. A fold takes four fifths of them."""
    n_tested: int
    n_columns: int
    tree_step: int
    is_exact: bool
    """Whether a kernel matrix of those rows fits in memory."""
    spare_rounds: int
    """Further rounds of cross-validation that a close call may take."""
    cuts: list[str]


def check_budget(budget: float) -> None:
    if not (isinstance(budget, Real) and 0 < budget < np.inf):
        raise ValueError(f"budget is a positive number, where 1 is the default; got {budget!r}.")


def allocate(data: TrainingData, budget: float) -> Allocation:
    (n_rows, n_columns), n_classes = data.X.shape, data.n_classes
    if n_classes > _MOST_CLASSES * max(1, budget):
        raise ValueError(
            f"The target has {n_classes:,} classes, and the work budget allows {_MOST_CLASSES} for "
            "each unit. Merge rare classes, or raise --budget."
        )
    columns = min(n_columns, max(2, int(_COLUMNS * budget**0.5)))
    # Boosting grows a tree for each class, over every column, and kernels grow with the columns.
    row_work = (columns + 10) * (2 + (n_classes if n_classes > 2 else 1)) / 3
    most_rows = min(_ROWS * budget, max(_FEWEST_ROWS * budget, _WORK * budget / row_work))
    rows = min(n_rows, max(50, int(round(most_rows, -1))))
    tested = min(n_rows, _TESTED_PER_ROW * rows)
    step = int(np.clip(_TREES * max(1, budget) // max(1, n_classes), 1, TREE_STEP))
    few_classes = n_classes <= _FEW_CLASSES * budget
    possible_cuts = {
        f"trained on stratified samples of {rows:,} of the {n_rows:,} rows": rows < n_rows,
        f"tested on {tested:,} of them": tested < n_rows,
        f"kept each fold's best {columns} of {n_columns:,} columns": columns < n_columns,
        f"gave boosting {10 * step} rounds and one inner fold": step < TREE_STEP,
    }
    cuts = [cut for cut, was_made in possible_cuts.items() if was_made]
    remarks = [f"To stay within the work budget (--budget), it {'; '.join(cuts)}."] if cuts else []
    if not (is_exact := matrix_fits(rows * 4 // 5)):
        remarks.append(
            "An exact kernel matrix would not fit in memory, so kernel ridge models "
            "(QuantumRidgeClassifier, QuantumRidge) stream the rows past landmarks."
        )
    spare_rounds = int(np.clip(most_rows // rows - 1, 0, 2)) if few_classes else 0
    return Allocation(rows, tested, columns, step, is_exact, spare_rounds, remarks)
