"""What the SVMs, the ridge models and the RBF networks share: a weighted sum of kernel values."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel
from qkern.models.base import Estimator
from qkern.models.default_kernels import chain_kernel, default_kernels
from qkern.models.matrices import TrainingMatrices
from qkern.selection.data import TrainingData
from qkern.selection.select import Family, Validate
from qkern.selection.splitting import generator


class KernelMachine(Estimator):
    """f(x) = Σ_j c_j·k(x, s_j) + b. The kernel is used as given, or chosen if it is None."""

    kernel: Kernel | None
    kernel_: Kernel
    support_vectors_: Array
    dual_coef_: Array
    intercept_: Array

    _default_parts = {"kernel": chain_kernel}
    _parameter_constraints = Estimator._parameter_constraints | {"kernel": [Kernel, None]}

    @abstractmethod
    def _matrices(self, data: TrainingData) -> TrainingMatrices:
        """The choice of centres, and with it the kernel matrices of a fit."""

    @abstractmethod
    def _fit(self, data: TrainingData, kernel: Kernel | None, matrices: Any) -> None:
        """Learn, once a given kernel has had its own fit."""

    def fit_job(self, data: TrainingData) -> Job[Any]:
        """With no kernel given, its plan is for the first that tuning would try."""
        kernel, matrices = clone(self._part("kernel")), self._matrices(data)
        own_fit = kernel.fit_job(data)

        def parts() -> Iterator[Job[Any]]:
            yield own_fit
            yield from matrices.jobs(kernel._stand_in(data.X))

        def fit() -> None:
            matrices.require_room()
            # Only the kernel's own fit is iterative, but a device's budget must cover it all.
            with kernel.session(job.plan):
                own_fit.run()
            self._states = {}
            self._fit(data, None if self.kernel is None else kernel, matrices)

        job = CompositeJob(fit, parts())
        return job

    def predict_job(self, X: Array) -> Job[Any]:
        return self._basis(X)

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision or prediction; 0 on an exact backend.

        It is that of measuring the new rows' kernel entries, for the model as it was fitted.
        """
        rows = self._new_rows(X)
        return np.sqrt(self.kernel_.dot_variance(rows, self._centers(), self._weights()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_states"}

    @cached_property
    def _states(self) -> dict[str, Any]:
        """The centres as last prepared, which spares that work when rows come one by one."""
        return {}

    def _candidates(
        self, data: TrainingData, kernel: Kernel | None, matrices: TrainingMatrices
    ) -> Sequence[Family]:
        if kernel is None:
            return default_kernels(data)
        matrices.gram(kernel)  # it may be on a device, so tuning reads the fit's own matrix
        return [Family([kernel])]

    def _choose(
        self,
        families: Sequence[Family],
        penalties: Sequence[float],
        validation: Callable[[np.random.Generator], Validate],
    ) -> tuple[Any, ...]:
        """The best kernel and penalty. If both are given, rows are held out only to calibrate."""
        calibrates = getattr(self, "probability", False)
        if self.kernel is not None and len(penalties) == 1 and not calibrates:
            return families[0].candidates[0], penalties[0]
        best = self._select(families, validation(generator(self.random_state)))
        if calibrates:
            self.temperature_ = best.temperature()
        return tuple(best.params.values())

    def _centers(self) -> Array:
        """The s_j."""
        return self.support_vectors_

    def _weights(self) -> Array:
        """The c_j: shape (centres,), or (centres, outputs)."""
        return self.dual_coef_

    def _basis(self, X: Array) -> MatrixJob:
        job = self.kernel_.job(X, self._centers())
        job.streams, job.cache = True, None if get_config().client else self._states
        return job

    def _outputs(self, X: Any) -> Array:
        return self._basis(self._new_rows(X)).dot(self._weights()) + self.intercept_
