"""Making a measured training matrix positive semidefinite, and treating new rows alike."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh, lstsq

from qkern._utils import lapack
from qkern._utils.columns import column_names, require_same_columns
from qkern._utils.memory import require_memory
from qkern._utils.rows import Array, as_rows
from qkern.kernels.measured.checks import (
    require_kernel,
    require_one_order,
    require_training_columns,
)

_ROUNDING = 1e-11
"""A negative eigenvalue under this share of the diagonal is rounding: 1e-16 for each of 100,000
rows."""
_COPIES = 5
"""The matrices that a repair holds: the measured one, its symmetric part, the eigenvectors, and two
of the eigensolver's workspace."""


def repair_kernel(K: ArrayLike, K_new: ArrayLike | None = None) -> Array:
    """The symmetric positive semidefinite matrix nearest to a measured training matrix K.

    With `K_new`, of shape (new rows, training rows), it gives those rows instead, made fit for a
    model that was trained on the repaired K. A sound K leaves both as they are.
    """
    require_one_order(K)
    require_same_columns(column_names(K_new), column_names(K))
    K = as_rows(K, "K")
    require_kernel(K)
    if K_new is None:
        return Repair(K).matrix
    K_new = as_rows(K_new, "K_new")
    require_training_columns(K_new, len(K), "repair_kernel")
    return K_new @ Repair(K).weights(np.arange(len(K)), np.eye(len(K)))


class Repair:
    """A measured training matrix, and in `matrix` the positive semidefinite one nearest to it.

    Negative eigenvalues are dropped. That is a projection onto a convex set that holds the exact
    matrix, so it never moves away from it, in the Frobenius norm. An exact matrix is left alone.
    """

    def __init__(self, measured: Array, needed: bool = True) -> None:
        """Without `needed`, as for an exact kernel, the matrix is taken as it is, unchecked."""
        self.measured = (measured + measured.T) / 2 if needed else measured
        self.matrix = self.measured
        self._noise = 0.0
        if not needed:
            return
        rounding = _ROUNDING * np.abs(measured.diagonal()).max()
        if _is_definite(self.measured, rounding):
            return
        what = f"Repairing a matrix of {len(measured):,} rows"
        require_memory(8 * _COPIES * measured.size, what, "Take fewer rows, or set repair=False.")
        values, vectors = eigh(self.measured, driver="evd")
        negative = values < -rounding
        excess = vectors[:, negative] * np.sqrt(-values[negative])
        self.matrix = self.measured + excess @ excess.T
        # The exact matrix has no negative eigenvalues, so their size tells that of the noise.
        if negative.any():
            self._noise = np.sqrt(np.mean(values[negative] ** 2))

    def weights(self, support: Array, coefficients: Array) -> Array:
        """Weights for measured rows k(x, support), from coefficients fitted to `matrix`.

        A new row is unrepaired, and projecting it would need its entry for every training row. So
        the weights are the ridge regression, over the training rows, of the repaired decisions
        on the measured columns of the support. They keep the shape of `coefficients`, which is
        (support,) or (support, outputs).
        """
        if not self._noise or not len(support):
            return coefficients
        # Further rows, with targets of 0, put the ridge penalty into plain least squares.
        penalty_rows = self._noise * np.eye(len(support))
        design = np.vstack([self.measured[:, support], penalty_rows])
        decisions = self.matrix[:, support] @ coefficients
        targets = np.concatenate([decisions, np.zeros_like(coefficients)])
        return lstsq(design, targets, lapack_driver="gelsy")[0]


def _is_definite(matrix: Array, shift: float) -> bool:
    """Whether matrix + shift·I is positive definite.

    Cholesky's factorisation tells that in a small part of the eigensolver's time.
    """
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    return lapack.factor(shifted)
