"""Checking a kernel matrix that was computed elsewhere."""

import numpy as np

from qkern._utils.columns import column_names
from qkern._utils.rows import Array
from qkern._utils.threads import spans

_CHECKED_ROWS = 500
"""The most rows, evenly spaced, on which a matrix is judged. Not tuned: they give 124,750 pairs."""
_STRIP_ENTRIES = 2**21
"""The distances that are held at once, which take 16 MB."""
_MOST_ASYMMETRY = 0.7
"""‖K − Kᵀ‖ over ‖K + Kᵀ‖ less its mean. A table of other numbers has about 1, and shots and noise
give far less."""
_MOST_NEGATIVE_PAIRS = 1 / 3
"""The share of pairs with a negative squared distance. A table of other numbers has about 1/2, and
shots and noise give far less."""
_FULL_TRIANGLE = 0.5
"""A triangle counts as filled if most of its entries are not 0."""
_FEWEST_ROWS_OF_A_TRIANGLE = 4
"""A smaller matrix has at most three entries in a triangle, which shots can leave 0 by chance."""
_NEGLIGIBLE = 1e-6
"""A smaller share of the largest entry, or of a typical distance, is lost in single precision."""
_ROUNDING = 1e-12
"""A smaller share of the diagonal is rounding in double precision."""
_SHOT_NOISE = 0.06
"""A fidelity from 100 shots has a standard deviation of up to 0.05, and this is a little more."""
_REMEDY = "Give K[i, j] = k(row i, row j) for all training rows, in one order on both sides."


def require_square(K: Array) -> None:
    """Refuse a training matrix that has not as many rows as columns."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"A precomputed training matrix must be square; got shape {K.shape}. {_REMEDY} "
            "For raw rows, give a kernel."
        )


def require_one_order(K: object) -> None:
    """Refuse a DataFrame that names the same rows on both sides, in two orders."""
    labels = column_names(K)
    if labels is None or not hasattr(K, "index"):
        return
    # They are compared as text, since that is how a file's header is read.
    rows = [str(label) for label in K.index]
    columns = [str(label) for label in labels]
    if rows != columns and sorted(rows) == sorted(columns):
        raise ValueError(
            "The matrix has its index and its columns in different orders. Put the columns in the "
            "order of the index, as by K[K.index]. If the labels mean nothing, give K.to_numpy()."
        )


def require_kernel(K: Array) -> None:
    """Refuse what no amount of shots or noise makes of a training matrix."""
    require_square(K)
    fault = kernel_fault(K)
    if fault and not _is_only_shot_noise(K):
        raise ValueError(f"This is no kernel matrix: {fault}")


def require_training_columns(K: Array, n_train: int, user: str) -> None:
    """Refuse a matrix of new rows that lacks a column for each training row of `user`."""
    if K.shape[1] != n_train:
        hint = " This one may need transposing." if len(K) == n_train else ""
        raise ValueError(
            f"X has {K.shape[1]} features, but {user} is expecting {n_train} features as input: a "
            f"precomputed matrix has a row for each new row, and a column for each of the "
            f"{n_train} training rows.{hint}"
        )


def kernel_fault(K: Array) -> str:
    """Why a square matrix cannot be a kernel's, and the remedy; or else ""."""
    K = _sample(K)
    if len(K) < 2:
        return ""
    K = K / (np.abs(K).max() or 1.0)
    upper = np.triu_indices(len(K), 1)

    emptier, fuller = sorted([np.mean(K[upper] != 0), np.mean(K.T[upper] != 0)])
    if len(K) >= _FEWEST_ROWS_OF_A_TRIANGLE and emptier == 0 and fuller > _FULL_TRIANGLE:
        return "only one triangle is filled. Mirror it: K + K.T - np.diag(K.diagonal())."

    symmetric_sum = K + K.T
    symmetric_size = np.linalg.norm(symmetric_sum - symmetric_sum.mean())
    if np.linalg.norm(K - K.T) > _MOST_ASYMMETRY * symmetric_size + _NEGLIGIBLE:
        return f"it is far from symmetric, like raw rows or a matrix of new rows. {_REMEDY}"

    negative = np.mean(_squared_distances(symmetric_sum / 2)[upper] < -_NEGLIGIBLE)
    if negative <= _MOST_NEGATIVE_PAIRS:
        return ""
    if np.abs(K.diagonal()).max() < _NEGLIGIBLE:
        return (
            "its diagonal is 0. Turn distances D into similarities, such as np.exp(-D**2). If "
            "the diagonal of a fidelity kernel was not measured, fill it with 1."
        )
    return f"{negative:.0%} of its pairs of rows are more alike than each is to itself. {_REMEDY}"


def first_twins(K: Array) -> Array:
    """For each row of a symmetric matrix, the first row that the kernel cannot tell from it.

    A row with no earlier duplicate gets its own number.
    """
    typical_distance = np.abs(_squared_distances(_sample(K))).mean()
    limit = _NEGLIGIBLE * typical_distance + _ROUNDING * np.abs(K.diagonal()).max()
    first_duplicates = []
    for rows in spans(len(K), max(1, _STRIP_ENTRIES // len(K))):
        is_duplicate = np.abs(_squared_distances(K, rows)) <= limit
        first_duplicates.append(is_duplicate.argmax(axis=1))
    return np.concatenate(first_duplicates)


def _sample(K: Array) -> Array:
    """The matrix of at most _CHECKED_ROWS of a square matrix's rows."""
    step = 1 + len(K) // _CHECKED_ROWS
    return K[::step, ::step]


def _is_only_shot_noise(K: Array) -> bool:
    """Whether these may be fidelities that are all the same but for their shots.

    Such a matrix is useless, but is a kernel's, though it looks as unsymmetric as any table.
    """
    has_diagonal = K.diagonal().any()
    varies_little = K.std() < min(_SHOT_NOISE, K.mean() / 2)
    return bool(has_diagonal and K.mean() <= 1 and varies_little)


def _squared_distances(K: Array, rows: slice = slice(None)) -> Array:
    """K_ii + K_jj − 2·K_ij, the squared distance in the kernel's feature space, for some rows i."""
    return K.diagonal()[rows, None] + K.diagonal() - 2 * K[rows]
