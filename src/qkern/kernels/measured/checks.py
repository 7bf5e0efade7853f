"""Checking a kernel matrix that was computed elsewhere."""

from typing import Any

import numpy as np

from qkern._utils.columns import column_names
from qkern._utils.rows import Array
from qkern._utils.threads import spans

_CHECKED_ROWS, _STRIP_ENTRIES = 500, 2**21
_MOST_ASYMMETRY, _MOST_NEGATIVE_PAIRS = 0.7, 1 / 3
"""A table of other numbers has about 1 and 1/2. Shots and noise give far less."""
_ROUNDING, _SAME, _SHOT_NOISE = 1e-12, 1e-6, 0.06
_REMEDY = "Give K[i, j] = k(row i, row j) for all training rows, in one order on both sides."


def require_square(K: Array) -> None:
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"A precomputed training matrix must be square; got shape {K.shape}. {_REMEDY} "
            "For raw rows, give a kernel."
        )


def require_one_order(K: Any) -> None:
    """Refuse a DataFrame that names the same rows on both sides, in two orders."""
    if (labels := column_names(K)) is None or not hasattr(K, "index"):
        return
    rows, columns = [*map(str, K.index)], [*map(str, labels)]  # a file's header is read as text
    if rows != columns and sorted(rows) == sorted(columns):
        raise ValueError(
            "The matrix has its index and its columns in different orders. Put the columns in the "
            "order of the index, as by K[K.index]. If the labels mean nothing, give K.to_numpy()."
        )


def require_kernel(K: Array) -> None:
    """Refuse what no amount of shots or noise makes of a training matrix."""
    require_square(K)
    if (fault := kernel_fault(K)) and not _is_flat(K):
        raise ValueError(f"This is no kernel matrix: {fault}")


def require_training_columns(K: Array, n_train: int, user: str) -> None:
    if K.shape[1] != n_train:
        hint = " This one may need transposing." * (len(K) == n_train)
        raise ValueError(
            f"X has {K.shape[1]} features, but {user} is expecting {n_train} features as input: a "
            f"precomputed matrix has a row for each new row, and a column for each of the "
            f"{n_train} training rows.{hint}"
        )


def kernel_fault(K: Array) -> str:
    """Why a square matrix cannot be a kernel's, and the remedy; or else ""."""
    step = 1 + len(K) // _CHECKED_ROWS
    K = K[::step, ::step]
    K, upper = K / (np.abs(K).max() or 1.0), np.triu_indices(len(K), 1)
    if len(K) < 2:
        return ""
    fewer, more = sorted(np.mean(side[upper] != 0) for side in (K, K.T))
    if len(K) > 3 and not fewer and more > 0.5:
        return "only one triangle is filled. Mirror it: K + K.T - np.diag(K.diagonal())."
    both = K + K.T
    if np.linalg.norm(K - K.T) > _MOST_ASYMMETRY * np.linalg.norm(both - both.mean()) + 1e-6:
        return f"it is far from symmetric, like raw rows or a matrix of new rows. {_REMEDY}"
    negative = np.mean(_squared_distances(both / 2, slice(None))[upper] < -_SAME)
    if negative <= _MOST_NEGATIVE_PAIRS:
        return ""
    if np.abs(K.diagonal()).max() < _SAME:
        return (
            "its diagonal is 0. Turn distances D into similarities, such as np.exp(-D**2). If "
            "the diagonal of a fidelity kernel was not measured, fill it with 1."
        )
    return f"{negative:.0%} of its pairs of rows are more alike than each is to itself. {_REMEDY}"


def first_twins(K: Array) -> Array:
    """For each row of a symmetric matrix, the first that the kernel cannot tell from it."""
    step = 1 + len(K) // _CHECKED_ROWS
    typical = np.abs(_squared_distances(K[::step, ::step], slice(None))).mean()
    limit = _SAME * typical + _ROUNDING * np.abs(K.diagonal()).max()
    strips = spans(len(K), max(1, _STRIP_ENTRIES // len(K)))
    return np.concatenate([(abs(_squared_distances(K, s)) <= limit).argmax(axis=1) for s in strips])


def _is_flat(K: Array) -> bool:
    """Whether these may be fidelities that differ by nothing but their shots."""
    return bool(K.diagonal().any() and K.mean() <= 1 and K.std() < min(_SHOT_NOISE, K.mean() / 2))


def _squared_distances(K: Array, rows: slice) -> Array:
    return K.diagonal()[rows, None] + K.diagonal() - 2 * K[rows]
