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
    """How many matrices as large as that of the centres a fit holds at once."""
    remedy = "Use QuantumRidgeClassifier or QuantumRidge, which stream the rows past landmarks."

    def __init__(self, X: Array, centers: Array | None = None, repair: bool = True) -> None:
        self.X, self.repair = X, repair
        centers = np.arange(len(X)) if centers is None else centers
        self.own = centers if centers.ndim == 1 else np.zeros(0, int)
        self.centers = X[centers] if centers.ndim == 1 else centers
        self.others = np.delete(np.arange(len(X)), self.own)
        self._kept: dict[Kernel, Repair] = {}

    def require_room(self) -> None:
        count = len(self.centers)
        what = f"The kernel matrix of {count:,} training rows"
        require_memory(8 * self.copies * count**2, what, self.remedy)

    def jobs(self, kernel: Kernel) -> Iterator[MatrixJob]:
        yield kernel.job(self.centers)
        if len(self.others):
            job = kernel.job(self.X[self.others] if len(self.own) else self.X, self.centers)
            job.streams = True
            yield job

    def resume(self, kernel: Kernel) -> None:
        """Before a fit checks its budget: read any stored results on which later jobs depend."""

    def gram(self, kernel: Kernel) -> Repair:
        """Among the centres. It is kept, so that no circuit runs twice."""
        if kernel not in self._kept:
            needed = self.repair and not kernel.exact
            self._kept[kernel] = Repair(next(self.jobs(kernel)).run(), needed)
        return self._kept[kernel]

    def block(self, kernel: Kernel, rows: Array, columns: Array | None = None) -> Array:
        """Between some centres, for tuning: part of `gram` if that has been computed."""
        if kernel in self._kept:
            return self.gram(kernel).matrix[np.ix_(rows, rows if columns is None else columns)]
        return kernel(self.centers[rows], None if columns is None else self.centers[columns])
