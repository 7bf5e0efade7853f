"""Checking rows of numbers, with errors that name the row or the column."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

Array: TypeAlias = NDArray[Any]


def is_float_matrix(X: Any) -> bool:
    """Whether X needs no converting. scikit-learn's checks would dominate a small call."""
    return type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0


def as_rows(X: Any, name: str = "X", columns: Sequence[Any] | None = None) -> Array:
    """A finite, C-ordered float64 matrix with at least one row and one column."""
    columns = columns or column_names(X)
    if not is_float_matrix(X):
        X = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name=name)
    if np.isfinite(X).all():
        return np.ascontiguousarray(X)
    row, column = np.argwhere(~np.isfinite(X))[0]
    kind = "NaN" if np.isnan(X[row, column]) else "infinity"
    where = column if columns is None else repr(columns[column])
    raise ValueError(
        f"Input {name} contains {kind} at row {row}, column {where}. "
        "Drop that row or fill the value in, for example with sklearn.impute.SimpleImputer."
    )


def column_names(X: Any) -> list[Any] | None:
    return list(X.columns) if hasattr(X, "columns") else None


def require_same_columns(given: Sequence[Any] | None, expected: Sequence[Any] | None) -> None:
    """Refuse named columns that are missing, extra or out of order."""
    if given is None or expected is None or list(given) == list(expected):
        return
    missing = [name for name in expected if name not in given]
    extra = [name for name in given if name not in expected]
    faults = [
        f"{kind} {names}" for kind, names in (("missing", missing), ("extra", extra)) if names
    ]
    raise ValueError(
        f"The columns do not match: {', '.join(faults) or f'they are in the order {list(given)}'}. "
        f"Pass the columns {list(expected)}, in that order."
    )
