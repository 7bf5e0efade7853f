"""Checking rows of numbers, with errors that name the row or the column."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.stats import betabinom
from sklearn.utils import check_array

from qkern._utils.columns import column_names
from qkern._utils.memory import require_memory
from qkern._utils.wording import counted, joined, listed

Array: TypeAlias = NDArray[Any]
FLOAT_ROWS = {"accept_sparse": True, "dtype": np.float64, "ensure_all_finite": False}
"""For scikit-learn's checks, which leave the rest to `as_rows`."""
_WORKING_COPIES = 4
_CLEARLY_BEYOND, _BY_CHANCE = 0.5, 1e-3


def is_float_matrix(X: Any) -> bool:
    """Whether X needs no converting. scikit-learn's checks would dominate a small call."""
    return type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0


def as_rows(X: Any, name: str = "X", columns: Sequence[Any] | None = None) -> Array:
    """A finite, C-ordered float64 matrix with at least one row and column. X may be sparse."""
    columns = columns or column_names(X)
    if not is_float_matrix(X):
        X = check_array(X, input_name=name, **FLOAT_ROWS)
    X = dense(X, name)
    if np.isfinite(X).all():
        return np.ascontiguousarray(X)
    row, column = np.argwhere(~np.isfinite(X))[0]
    kind = "NaN" if np.isnan(X[row, column]) else "infinity"
    where = column if columns is None else repr(columns[column])
    raise ValueError(
        f"Input {name} contains {kind} at row {row}, column {where}. "
        "Drop that row or fill the value in, for example with sklearn.impute.SimpleImputer."
    )


def writable(values: Any) -> Array:
    """Floats that are contiguous and writable, so that a loop is compiled for one type only."""
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.writeable else values.copy()


def dense(X: Any, name: str = "X") -> Any:
    """X as it is, unless it is sparse."""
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
    order, same = np.arange(len(parts[0])), np.ones(len(parts[0]) - 1, bool)
    for column in (column for part in parts for column in np.atleast_2d(part.T)):
        # Only rows that are still tied with a neighbour need a further column.
        starts = np.append(True, ~same)
        if not len(tied := np.flatnonzero(~starts | np.append(same, False))):
            break
        rows = order[tied]
        order[tied] = rows = rows[np.lexsort((column[rows], np.cumsum(starts[tied])))]
        same[tied[:-1]] &= column[rows[1:]] == column[rows[:-1]]
    return order


def outside_range(
    X: Array, low: Array, high: Array, n_train: int, names: Any = None, always: bool = False
) -> str:
    """A clause that counts the rows outside the range of `n_train` training rows, or else "".

    A few new rows always lie just past it. So unless `always`, there is something to say only if
    one is further out than half the range, or a column has more than chance explains. NaN is never
    outside.
    """
    outside = (low > X) | (high < X)
    if not outside.any():
        return ""
    counts, slack = outside.sum(axis=0), _CLEARLY_BEYOND * high - _CLEARLY_BEYOND * low
    if not always and not (((low - slack > X) | (high + slack < X)) & (low < high)).any():
        # The share of a distribution that lies outside n of its draws is Beta(2, n − 1).
        most, inside = counts.max(), max(n_train - 1, 1)
        if most < 2 or betabinom.sf(most - 1, len(X), 2, inside) * len(counts) > _BY_CHANCE:
            return ""
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    where = (
        f"column{'s' * (len(columns) > 1)} {joined(map(str, columns), 8)}"
        if names is None
        else listed(names[column] for column in columns)
    )
    n_outside = np.count_nonzero(outside.any(axis=1))
    return (
        f"{n_outside:,} of {counted(len(X), 'row')} {'lies' if n_outside == 1 else 'lie'} "
        f"outside the training range, in {where}"
    )
