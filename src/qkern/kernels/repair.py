"""Making a measured training matrix positive semidefinite, and treating new rows alike."""

import numpy as np
from scipy.linalg import eigh, lstsq

from qkern._utils.rows import Array

_ROUNDING = 1e-11


class Repair:
    """`matrix` is the positive semidefinite matrix nearest to the measured one.

    Negative eigenvalues are dropped. That is a projection onto a convex set that holds the exact
    matrix, so it never moves away from it, in the Frobenius norm. An exact matrix is left alone.
    """

    def __init__(self, measured: Array, needed: bool = True) -> None:
        self.matrix = self.measured = measured
        self._noise = 0.0
        if not needed:
            return
        self.measured = (measured + measured.T) / 2
        values, vectors = eigh(self.measured, driver="evd")
        negative = values < -_ROUNDING
        excess = vectors[:, negative] * np.sqrt(-values[negative])
        self.matrix = self.measured + excess @ excess.T
        # The exact matrix has no negative eigenvalues, so their size tells that of the noise.
        self._noise = np.sqrt(np.mean(values[negative] ** 2)) if negative.any() else 0.0

    def weights(self, support: Array, coefficients: Array) -> Array:
        """Weights for measured rows k(x, support), from coefficients fitted to `matrix`.

        A new row is unrepaired, and projecting it would need its entry for every training row. So
        the weights are the ridge regression, over the training rows, of the repaired decisions
        on the measured columns of the support. They keep the shape of `coefficients`, which is
        (support,) or (support, outputs).
        """
        if not self._noise or not len(support):
            return coefficients
        columns = np.vstack([self.measured[:, support], self._noise * np.eye(len(support))])
        decisions = np.concatenate([self.matrix[:, support] @ coefficients, 0 * coefficients])
        return lstsq(columns, decisions, lapack_driver="gelsy")[0]
