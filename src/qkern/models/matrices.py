"""The kernel matrices that a fit takes."""

from collections.abc import Iterator

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel
from qkern.kernels.measured.repair import Repair


class TrainingMatrices:
    """The kernel among the centres, and between the other rows of X and the centres.

    `centers` is a matrix, or the numbers of some rows of X. By default it is all of them.
    """

    copies = 1
    """How many arrays of the size of the centres' Gram matrix a fit holds at once."""
    remedy = "Use QuantumRidgeClassifier or QuantumRidge, which stream the rows past landmarks."
    """The advice to a user who lacks the memory for them."""

    def __init__(self, X: Array, centers: Array | None = None, repair: bool = True) -> None:
        self.X = X
        self.repair = repair
        if centers is None:
            centers = np.arange(len(X))
        if centers.ndim == 1:
            self.center_rows = centers
            self.centers = X[centers]
        else:
            self.center_rows = np.zeros(0, int)
            self.centers = centers
        self.other_rows = np.delete(np.arange(len(X)), self.center_rows)
        self._grams: dict[Kernel, Repair] = {}

    def require_room(self) -> None:
        """Refuse a fit whose matrices would not fit in memory."""
        n_centers = len(self.centers)
        what = f"The kernel matrix of {n_centers:,} training rows"
        require_memory(8 * self.copies * n_centers**2, what, self.remedy)

    def jobs(self, kernel: Kernel) -> Iterator[MatrixJob]:
        """All the jobs that a fit runs with this kernel, for its plan."""
        yield self.gram_job(kernel)
        if len(self.other_rows):
            yield self.other_rows_job(kernel)

    def gram_job(self, kernel: Kernel) -> MatrixJob:
        """The job for the matrix among the centres."""
        return kernel.job(self.centers)

    def other_rows_job(self, kernel: Kernel) -> MatrixJob:
        """The job that streams the rows which are no centres past the centres."""
        rows = self.X[self.other_rows] if len(self.center_rows) else self.X  # to spare a copy
        job = kernel.job(rows, self.centers)
        job.streams = True
        return job

    def resume(self, kernel: Kernel) -> None:
        """Before a fit checks its budget: read any stored results on which later jobs depend."""

    def gram(self, kernel: Kernel) -> Repair:
        """The matrix among the centres, measured and repaired. It is kept, so it runs only once."""
        if kernel not in self._grams:
            needs_repair = self.repair and not kernel.exact
            self._grams[kernel] = Repair(self.gram_job(kernel).run(), needs_repair)
        return self._grams[kernel]

    def block(self, kernel: Kernel, rows: Array, columns: Array | None = None) -> Array:
        """The kernel between the centres with these numbers. `columns` are `rows` by default.

        It is cut from `gram` if that has been computed, and is otherwise evaluated alone.
        """
        if kernel in self._grams:
            return self.gram(kernel).matrix[np.ix_(rows, rows if columns is None else columns)]
        if columns is None:
            return kernel(self.centers[rows])
        return kernel(self.centers[rows], self.centers[columns])
