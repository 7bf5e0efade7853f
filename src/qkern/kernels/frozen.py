"""A fitted kernel that keeps what it has learned."""

from copy import deepcopy
from typing import Any, Self

from sklearn.base import clone

from qkern._utils.columns import column_names
from qkern._utils.params import parametrized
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

    def __setattr__(self, name: str, value: Any) -> None:
        is_kernel = name == "kernel" and isinstance(value, Kernel)
        super().__setattr__(name, _with_its_fit(value) if is_kernel else value)

    def set_params(self, **params: Any) -> Self:
        if fixed := [name for name in params if "__" in name and not backend_param(name)]:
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

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        return self.kernel.dot_variance(*self._rows(X, Y), weights)

    def diag(self, X: Any) -> Array:
        return self.kernel.diag(self._rows(X, None)[0])

    def __sklearn_clone__(self) -> Self:
        return self._sharing_matrices(self.but())

    def _rows(self, X: Any, Y: Any) -> tuple[Any, Any]:
        self._validate_params()
        for rows in (X, Y):
            self._require_columns(column_names(rows))
        return X, Y  # the kernel checks the rest


def _with_its_fit(kernel: Kernel) -> Kernel:
    """A clone, as a device may not bear copying, with a copy of all that was learned."""
    twin = clone(kernel)
    for name, value in kernel.__getstate__().items():
        if isinstance(value, Kernel):
            vars(twin)[name] = _with_its_fit(value)
        elif name not in kernel._defaults():
            vars(twin)[name] = deepcopy(value)
    return twin
