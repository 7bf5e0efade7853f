"""Checking rows of numbers, with errors that name the row or the column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.stats import betabinom
from sklearn.utils import check_array

from qkern._utils.columns import column_names
from qkern._utils.memory import require_memory
from qkern._utils.wording import counted, joined, listed

Array: TypeAlias = NDArray[Any]
FLOAT_ROWS = {"accept_sparse": True, "dtype": np.float64, "ensure_all_finite": False}
"""Options for scikit-learn's input checks. `as_rows` then makes the rows dense and refuses NaN."""
_WORKING_COPIES = 4
"""The number of copies of a table that scaling, sorting and splitting it may make. Not tuned."""
_CLEARLY_BEYOND = 0.5
"""A value this share of a column's range past its end is always remarked on. Not tuned."""
_FALSE_ALARM_RATE = 1e-3
"""How often new rows like the training rows may be remarked on for their number outside.

Not tuned: a lower rate needs more rows to notice a drift.
"""
_MOST_NAMED_COLUMNS = 8
"""Not tuned: it keeps a remark to about a line."""


def is_float_matrix(X: object) -> bool:
    """Whether X needs no converting. scikit-learn's checks would dominate a small call."""
    return type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0


def as_rows(X: object, name: str = "X", columns: Sequence[object] | None = None) -> Array:
    """A finite, C-ordered float64 matrix with at least one row and column. X may be sparse.

    Errors call it `name`, and call its columns by `columns`, or else by X's own names.
    """
    if not columns:
        columns = column_names(X)
    if not is_float_matrix(X):
        X = check_array(X, input_name=name, **FLOAT_ROWS)
    matrix = dense(X, name)
    if np.isfinite(matrix).all():
        return np.ascontiguousarray(matrix)
    row, column = np.argwhere(~np.isfinite(matrix))[0]
    kind = "NaN" if np.isnan(matrix[row, column]) else "infinity"
    where = column if columns is None else repr(columns[column])
    raise ValueError(
        f"Input {name} contains {kind} at row {row}, column {where}. "
        "Drop that row or fill the value in, for example with sklearn.impute.SimpleImputer."
    )


def writable(values: ArrayLike) -> Array:
    """Floats that are contiguous and writable, so that a loop is compiled for one type only."""
    array = np.ascontiguousarray(values, np.float64)
    return array if array.flags.writeable else array.copy()


def dense(X: Any, name: str = "X") -> Any:
    """A sparse matrix as an array, if memory holds it. Anything else is returned as it is."""
    if not issparse(X):
        return X
    require_memory(
        8 * _WORKING_COPIES * math.prod(X.shape),
        f"Working on the sparse {name}, of {X.shape[0]:,} × {X.shape[1]:,}, as a dense matrix",
        "Take fewer rows, or fewer columns: for example by sklearn.decomposition.TruncatedSVD.",
    )
    return X.toarray()


def row_order(*parts: Array) -> Array:
    """The order that sorts rows by the first column of these parts, then by the next, and so on.

    It does not depend on the rows' own order, nor on a column's unit or offset.
    """
    n_rows = len(parts[0])
    order = np.arange(n_rows)
    ties_next = np.ones(n_rows - 1, bool)  # whether each sorted row equals the next, so far
    columns = (column for part in parts for column in np.atleast_2d(part.T))
    for column in columns:
        # Only rows that are still tied with a neighbour need a further column.
        starts_run = np.append(True, ~ties_next)
        tied = np.flatnonzero(~starts_run | np.append(ties_next, False))
        if not len(tied):
            break
        rows = order[tied]
        run_ids = np.cumsum(starts_run[tied])
        rows = rows[np.lexsort((column[rows], run_ids))]  # by this column, within each run
        order[tied] = rows
        ties_next[tied[:-1]] &= column[rows[1:]] == column[rows[:-1]]
    return order


@dataclass(frozen=True)
class RowsOutsideRange:
    """Which of some new rows lie outside the range of the training rows."""

    n_outside: int
    n_rows: int
    columns: tuple[int, ...]
    """The positions of the columns in which any do, starting with the one that has the most."""
    column_names: tuple[object, ...] | None
    """The names of those columns, if they have any."""

    def __str__(self) -> str:
        """A clause such as "3 of 50 rows lie outside the training range, in 'age'"."""
        if self.column_names is not None:
            where = listed(self.column_names, _MOST_NAMED_COLUMNS)
        elif len(self.columns) == 1:
            where = f"column {self.columns[0]}"
        else:
            where = f"columns {joined(map(str, self.columns), _MOST_NAMED_COLUMNS)}"
        verb = "lies" if self.n_outside == 1 else "lie"
        all_rows = counted(self.n_rows, "row")
        return f"{self.n_outside:,} of {all_rows} {verb} outside the training range, in {where}"


def outside_range(
    X: Array,
    low: Array,
    high: Array,
    n_train: int,
    names: Sequence[object] | Array | None = None,
    always: bool = False,
) -> RowsOutsideRange | None:
    """The rows of X that lie outside the training range, or None if that is not worth a remark.

    `low` and `high` are each column's least and greatest value among `n_train` training rows. A few
    new rows always lie just past them. So unless `always`, the result is None until a value is
    clearly outside, or a column has more outside than chance explains. NaN is never outside.
    """
    outside = (low > X) | (high < X)
    if not outside.any():
        return None
    if not (always or _any_clearly_outside(X, low, high) or _too_many_outside(outside, n_train)):
        return None
    counts = outside.sum(axis=0)
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return RowsOutsideRange(
        n_outside=int(outside.any(axis=1).sum()),
        n_rows=len(X),
        columns=tuple(columns),
        column_names=None if names is None else tuple(names[column] for column in columns),
    )


def _any_clearly_outside(X: Array, low: Array, high: Array) -> bool:
    """Whether a value is clearly beyond its column's range. Constant columns do not count."""
    slack = _CLEARLY_BEYOND * high - _CLEARLY_BEYOND * low  # high − low might overflow
    is_beyond = (low - slack > X) | (high + slack < X)
    return bool((is_beyond & (low < high)).any())


def _too_many_outside(outside: Array, n_train: int) -> bool:
    """Whether a column has more values outside its range than chance explains.

    The share of a distribution that lies outside n of its draws is Beta(2, n − 1), so the count
    among new rows is beta-binomial. Bonferroni's factor allows for testing every column.
    """
    n_rows, n_columns = outside.shape
    worst_count = outside.sum(axis=0).max()
    if worst_count < 2:
        return False
    p_value = betabinom.sf(worst_count - 1, n_rows, 2, max(n_train - 1, 1))
    return bool(p_value * n_columns <= _FALSE_ALARM_RATE)
