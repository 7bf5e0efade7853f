"""How the SVMs, the ridge models and the RBF networks predict: a weighted sum of kernel values."""

from abc import abstractmethod
from copy import deepcopy
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import FEW_ROWS, Kernel, RowFunction, WrappingKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.models.mixins import DecisionModel
from qkern.models.predictor import KnownValues, PredictionCache


@parametrized
class KernelMachine(DecisionModel):
    """f(x) = Σ_j c_j·k(x, s_j) + b. The s_j are the centres, and the k(x, s_j) a row's basis."""

    kernel_: Kernel = field(init=False)
    dual_coef_: Array = field(init=False)
    intercept_: Array = field(init=False)

    @abstractmethod
    def _centers(self) -> Array:
        """The s_j."""

    def _center_features(self) -> Array | None:
        """The centres' features under a projected kernel, if the model has kept them."""
        return None

    def _coefficients(self) -> Array:
        """The c_j: shape (centres,), or (centres, outputs)."""
        return self.dual_coef_

    def _predicting_kernel(self) -> Kernel:
        """`kernel_`, told any features that are kept of the centres, so that it measures none."""
        features = self._center_features()
        if features is not None and isinstance(self.kernel_, ProjectedKernel):
            return self.kernel_.knowing(features)
        return self.kernel_

    def predict_job(self, X: Array) -> Job[Any]:
        return self._basis_job(X)

    def _outputs(self, rows: Array) -> Array:
        return self._basis(rows).dot(self._coefficients()) + self.intercept_

    def _output_std(self, rows: Array) -> Array:
        kernel = self._predicting_kernel()
        return np.sqrt(kernel.dot_variance(rows, self._centers(), self._coefficients()))

    def _basis(self, X: Array) -> MatrixJob | KnownValues:
        """The kernel values between these rows and the centres, by the quickest way."""
        if len(X) <= FEW_ROWS and isinstance(self.kernel_, Kernel):
            budget = get_config().memory_budget
            sources = self.kernel_, self._centers(), self._center_features(), budget
            basis_of = self._cache.basis_function(sources, lambda: self._basis_function(X))
            if basis_of is not None:
                return KnownValues(basis_of(X))
        return self._basis_job(X)

    def _basis_job(self, X: Array) -> MatrixJob:
        """The job that streams the kernel values between these rows and the centres."""
        job = self._predicting_kernel().job(X, self._centers())
        job.streams = True
        job.cache = None if get_config().client else self._cache.prepared_centers
        return job

    def _basis_function(self, X: Array) -> RowFunction | None:
        """A function from a few rows like X to their basis, or None if the kernel needs a job."""
        kernel, centers = deepcopy((self._predicting_kernel(), self._centers()))
        return kernel._prepared(X, centers, self._cache.prepared_centers)

    @cached_property
    def _cache(self) -> PredictionCache:
        """A fit sets it. A model that was loaded or copied gets a new one here."""
        return PredictionCache()

    def __getstate__(self) -> dict[str, object]:
        """All attributes but the cache, which no file or copy needs."""
        return {name: value for name, value in super().__getstate__().items() if name != "_cache"}

    def _after_fit(self, X: Array) -> None:
        """Drop what was cached for an earlier fit, and let the kernel remember the columns."""
        self._cache = PredictionCache()
        if isinstance(self.kernel_, Kernel):
            self.kernel_._keep(X, self._fitted_names())

    def _input_scaling(self) -> Scaling | None:
        kernel = self.kernel_
        while isinstance(kernel, WrappingKernel):
            kernel = kernel.kernel_
        return kernel.scaling
