"""What the SVMs, the ridge models and the RBF networks share: a weighted sum of kernel values."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from qkern._utils.config import get_config
from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import FEW_ROWS, Kernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.select import Family
from qkern.models.base import Estimator
from qkern.models.defaults import chain_kernel, default_kernels
from qkern.models.matrices import TrainingMatrices
from qkern.models.predictor import Block, kept


@parametrized
class KernelMachine(Estimator):
    """f(x) = Σ_j c_j·k(x, s_j) + b. The kernel is used as given, or chosen if it is None."""

    kernel: Kernel | list[Kernel] | None = None
    kernel_: Kernel = field(init=False)
    support_vectors_: Array = field(init=False)
    dual_coef_: Array = field(init=False)
    intercept_: Array = field(init=False)

    _default_parts = {"kernel": chain_kernel}

    @abstractmethod
    def _matrices(self, data: TrainingData) -> TrainingMatrices:
        """The choice of centres, and with it the kernel matrices of a fit."""

    @abstractmethod
    def _fit(self, data: TrainingData, given: list[Kernel], matrices: Any) -> None:
        """Learn, once the given kernels have had their own fits."""

    def fit_job(self, data: TrainingData) -> Job[Any]:
        """With no kernel given, its plan is for the first that tuning would try."""
        kernels = clone(self.kernel if isinstance(self.kernel, list) else [self._part("kernel")])
        if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
            raise ValueError(f"kernel must be a kernel, or a list of them; got {self.kernel!r}.")
        if len(kernels) > 1 and any(kernel.supervised for kernel in kernels):
            raise ValueError(
                "A kernel that learns from the target would see the held-out rows, and win the "
                "list unfairly. Choose with GridSearchCV, which trains it in each fold."
            )
        matrices, own_fits = self._matrices(data), [kernel.fit_job(data) for kernel in kernels]

        def fit() -> None:
            matrices.require_room()
            for kernel, own_fit in zip(kernels, own_fits, strict=True):
                matrices.resume(kernel)
                # Only a kernel's own fit is iterative, but a device's budget must cover it all.
                with kernel.session(job.plan):
                    own_fit.run()
            for kernel in kernels if self.kernel else ():
                if len(kernels) == 1 or not kernel.exact:  # tuning then reads the fit's own matrix
                    matrices.gram(kernel)
            self._states = {}
            self._fit(data, kernels if self.kernel else [], matrices)

        def parts() -> Iterator[Job[Any]]:
            for kernel, own_fit in zip(kernels, own_fits, strict=True):
                # A projected kernel's own fit runs its matrix's circuits, and a device keeps those.
                yield from [] if isinstance(kernel, ProjectedKernel) else [own_fit]
                yield from matrices.jobs(kernel._for_planning(data.X))

        job = CompositeJob(fit, parts)
        return job

    def predict_job(self, X: Array) -> Job[Any]:
        return self._basis_job(X)

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision or prediction; 0 on an exact backend.

        It is that of measuring the new rows' kernel entries, for the model as it was fitted.
        """
        return self._output_std(self._new_rows(X))

    def _output_std(self, rows: Array) -> Array:
        kernel = self._predicting_kernel()
        return np.sqrt(kernel.dot_variance(rows, self._centers(), self._weights()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_states"}

    @cached_property
    def _states(self) -> dict[str, Any]:
        """The centres as last prepared, which spares that work when rows come one by one."""
        return {}

    def _keeps_row_order(self) -> bool:
        """A pair's circuit follows its order, and a store may hold those of `kernel(X)` already."""
        kernels = self.kernel if isinstance(self.kernel, list) else [self.kernel]
        return not all(getattr(kernel, "exact", True) for kernel in kernels)

    def _is_given(self) -> bool:
        """Whether the parameters fix both the kernel and the penalty."""
        penalties = (getattr(self, name, None) for name in ("C", "alpha", "ridge"))
        has_kernel = (
            isinstance(self.kernel, Kernel | str) or getattr(self, "sigma", "auto") != "auto"
        )
        return has_kernel and not any(isinstance(penalty, str) for penalty in penalties)

    def _input_scaling(self) -> Scaling | None:
        kernel = self.kernel_
        while hasattr(kernel, "kernel_"):
            kernel = kernel.kernel_
        return kernel.scaling

    def _candidates(self, data: TrainingData, given: list[Kernel]) -> Sequence[Family]:
        return [Family(given)] if given else default_kernels(data)

    def _predicting_kernel(self) -> Kernel:
        return self.kernel_

    def _centers(self) -> Array:
        """The s_j."""
        return self.support_vectors_

    def _weights(self) -> Array:
        """The c_j: shape (centres,), or (centres, outputs)."""
        return self.dual_coef_

    def _basis_job(self, X: Array) -> MatrixJob:
        job = self._predicting_kernel().job(X, self._centers())
        job.streams, job.cache = True, None if get_config().client else self._states
        return job

    def _basis(self, X: Array) -> MatrixJob | Block:
        """The kernel values of these rows and the centres."""
        if len(X) <= FEW_ROWS and isinstance(self.kernel_, Kernel):
            features = getattr(self, "support_features_", None)
            sources = self.kernel_, self._centers(), features, get_config().memory_budget
            if values := kept(self._states, sources, lambda: self._predictor(X)):
                return Block(values(X))
        return self._basis_job(X)

    def _predictor(self, X: Array) -> Callable[[Array], Array] | None:
        kernel, centers = deepcopy((self._predicting_kernel(), self._centers()))
        return kernel._prepared(X, centers, self._states)

    def _outputs(self, X: Any) -> Array:
        return self._sums(self._new_rows(X))

    def _sums(self, rows: Array) -> Array:
        return self._basis(rows).dot(self._weights()) + self.intercept_
