"""A fitted kernel that keeps what it has learned."""

from copy import copy, deepcopy
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import clone

from qkern._utils.columns import column_names
from qkern._utils.params import parametrized
from qkern._utils.parts import named_parts, with_parts
from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel, WrappingKernel, backend_param


@parametrized
class FrozenKernel(WrappingKernel):
    """A fitted kernel whose fit survives `clone`, and which no later `fit` changes.

    It is for scikit-learn's Gaussian processes and searches, which clone a kernel and never fit it.
    It holds a copy of `kernel`, in which `set_params` can change only the backend.
    """

    kernel: Kernel

    _is_frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        """Store a copy of `kernel`, so that a later fit of the original changes nothing here."""
        if name == "kernel" and isinstance(value, Kernel):
            value = _copy_with_fit(value)
        super().__setattr__(name, value)

    def set_params(self, **params: Any) -> Self:
        fixed = [name for name in params if "__" in name and not backend_param(name)]
        if fixed:
            raise ValueError(
                f"A FrozenKernel keeps the fit that was made with its {fixed[0]}. Fit and freeze "
                "a kernel for each value, and give that as a whole."
            )
        if "kernel" in params:  # first, so that the rest goes to the copy
            self.kernel = params.pop("kernel")
        return super().set_params(**params)

    @property
    def kernel_(self) -> Kernel:
        return self.kernel

    @kernel_.setter
    def kernel_(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self.kernel.job(X, Y)

    def dot_variance(self, X: ArrayLike, Y: ArrayLike | None, weights: Array) -> Array:
        return self.kernel.dot_variance(*self._rows(X, Y), weights)

    def diag(self, X: ArrayLike) -> Array:
        rows, _ = self._rows(X, None)
        return self.kernel.diag(rows)

    def __sklearn_clone__(self) -> Self:
        return self._sharing_matrices(self.but())

    def _rows(self, X: Any, Y: Any) -> tuple[Any, Any]:
        """X and Y as they were given. Only their names are checked, as `kernel` does the rest."""
        self._validate_params()
        for rows in (X, Y):
            self._require_columns(column_names(rows))
        return X, Y


def _copy_with_fit(kernel: Kernel) -> Kernel:
    """An independent copy of a kernel, with all that it and the kernels inside it have learned.

    Its parameters are cloned and not deep-copied, as a device's client may not bear copying.
    """
    copied_parts = {}
    for name, part in named_parts(copy(kernel)).items():  # `copy` leaves out cached matrices
        if isinstance(part, Kernel):
            copied_parts[name] = _copy_with_fit(part)
        elif name not in kernel._defaults():
            copied_parts[name] = deepcopy(part)
    return with_parts(clone(kernel), copied_parts)
