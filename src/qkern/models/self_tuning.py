"""What the SVM and ridge models share: their choice of a kernel, and their use of features."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, field
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Count, parametrized
from qkern._utils.rows import Array, as_rows
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.simulator.backend import Simulator
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.base import Kernel, QuantumKernel, WrappingKernel
from qkern.kernels.measured.checks import require_training_columns
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.radial import FeatureKernel
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.select import Family
from qkern.learning.splitting import generator
from qkern.models.defaults import own_kernels, projected_kernel
from qkern.models.importances import shuffle_importances
from qkern.models.kernel_machine import KernelMachine
from qkern.models.precomputed import PRECOMPUTED, MatrixKernel, columns_job, numbered
from qkern.models.tuning import Validation, learned_families

_SAMPLE_ROWS, _SAMPLE_VALUES = (100, 1000), 100_000


@parametrized
class SelfTuningMachine(KernelMachine):
    """A kernel machine whose centres are training rows."""

    kernel: Kernel | list[Kernel] | Literal["precomputed"] | None = None  # type: ignore[assignment]
    _: KW_ONLY
    max_rows: Count | None = None
    support_: Array = field(init=False)
    support_features_: Array | None = field(init=False, default=None)
    """The centres' features under a projected kernel. The coefficients suit no others."""
    sample_rows_: Array | None = field(init=False, default=None)
    """For the importances, as support vectors are no fair sample."""

    @abstractmethod
    def _validation(
        self, data: TrainingData, matrices: Any, rng: np.random.Generator
    ) -> Validation:
        """On a sample of the rows."""

    @abstractmethod
    def _settings(self, data: TrainingData) -> list[dict[str, float]]:
        """The values of its own parameters that it would try."""

    def fit_job(self, data: TrainingData) -> Job[Any]:
        self.support_features_, kernel = None, self.kernel
        if self._takes_matrix():
            return self._matrix_job(data, self.__dict__.pop("_given_matrix"))
        if isinstance(kernel, ProjectedKernel):
            return self._measuring_job(data, kernel)
        is_plain = kernel is not None and not learns_weights(kernel)
        job = super().fit_job(data) if is_plain else self._learning_job(data, kernel)
        return job.then(lambda _: self._keep_rows(data))

    def decision_std(self, X: Any) -> Array:
        if self._has_matrix_fit():
            raise ValueError(
                "A precomputed matrix does not tell its shots, so decision_std is unknown. Fit on "
                "a kernel with Simulator(shots=...) to see it."
            )
        return super().decision_std(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._takes_matrix()
        return tags

    def _takes_matrix(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == PRECOMPUTED

    def _has_matrix_fit(self) -> bool:
        return isinstance(getattr(self, "kernel_", None), str)

    def _matrix_job(self, data: TrainingData, kernel: MatrixKernel) -> Job[Any]:
        inner = copy(self)
        inner.kernel = kernel

        def adopt(_: Any) -> None:
            self._adopt(inner, PRECOMPUTED)
            # New rows bring their own values, so no row is kept and none is out of range.
            self.support_vectors_, self.sample_rows_ = np.empty((0, 0)), None
            del self.training_range_

        return inner.fit_job(data).then(adopt)

    def _adopt(self, inner: "SelfTuningMachine", kernel: Any) -> None:
        """Take over the fit of a copy whose kernel stood in for this one."""
        self.__dict__ |= inner.__dict__ | {"kernel": self.kernel, "kernel_": kernel, "_states": {}}
        for params in getattr(self, "cv_results_", {}).get("params", ()):
            params["kernel"] = kernel

    def _amplitude(self) -> float:
        """The size of k(x, x), to which the penalties that are tried are relative."""
        return self.kernel.amplitude if isinstance(self.kernel, MatrixKernel) else 1.0

    def _new_rows(self, X: Any) -> Array:
        if self._has_matrix_fit():
            require_training_columns(as_rows(X), self.n_features_in_, type(self).__name__)
        return super()._new_rows(X)

    def _basis_job(self, X: Array) -> MatrixJob:
        return columns_job(X, self.support_) if self._has_matrix_fit() else super()._basis_job(X)

    def _measuring_job(self, data: TrainingData, kernel: ProjectedKernel) -> Job[Any]:
        if isinstance(kernel.scaling, AutoScaling):
            kernel = kernel.but(scaling=kernel.scaling.learned(data))
        matrices, features = self._matrices(data), kernel.features_job(data.X)

        def fit() -> None:
            matrices.require_room()  # before anything is paid for
            self._fit_features(data, kernel, features.run())

        def parts() -> list[Job[Any]]:
            matrix = kernel._for_planning(data.X).job(data.X)
            matrix.streams = bool(len(matrices.others))
            return [matrix]

        return CompositeJob(fit, parts)

    def _learning_job(self, data: TrainingData, kernel: Any) -> Job[Any]:
        matrices = self._matrices(data)
        given = clone(kernel if isinstance(kernel, list) else [kernel] * (kernel is not None))

        def fit() -> None:
            matrices.require_room()
            self._states = {}
            self._fit(data, given, matrices)

        def parts() -> Any:
            first: Any = given[0] if given else projected_kernel(data, Scaling.robust(data.X))
            return matrices.jobs(first._for_planning(data.X))

        return CompositeJob(fit, parts)

    def _prepared(self, data: TrainingData) -> TrainingData:
        if self._takes_matrix():
            self._given_matrix, data = numbered(data)  # until `fit_job` takes it
        if self.max_rows and self.max_rows < len(data):
            data = data.sorted()  # so that the order of the rows does not decide which are used
            data = data.take(data.subsample(self.max_rows, generator(self.random_state)))
        return super()._prepared(data)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of how much the outputs change when one column is shuffled."""
        check_is_fitted(self)
        return self.importances_of([[column] for column in range(self.n_features_in_)])

    def importances_of(self, sets: Sequence[Any]) -> Array:
        """`feature_importances_` for sets of columns, each shuffled as one. No device is used."""
        if self._has_matrix_fit():
            raise AttributeError("A precomputed matrix has no columns of data to be important.")
        exact = copy(self)
        exact.kernel_ = _without_noise(self.kernel_)
        rows = self.support_vectors_ if self.sample_rows_ is None else self.sample_rows_
        return shuffle_importances(exact._raw_outputs, rows, sets)

    def _keep_rows(self, data: TrainingData) -> None:
        count = int(np.clip(_SAMPLE_VALUES // data.X.shape[1], *_SAMPLE_ROWS))
        self.sample_rows_ = data.X[data.subsample(count, generator(0))]
        kernel = self.kernel_
        if isinstance(kernel, ProjectedKernel) and kernel.exact and self.support_features_ is None:
            self.support_features_ = kernel.features_job(self.support_vectors_).run()

    def _raw_outputs(self, rows: Array) -> Array:
        return self._sums(rows)

    def _fit_features(self, data: TrainingData, kernel: ProjectedKernel, features: Array) -> None:
        """Each row is measured once. What follows is classical, and sees the measured values."""
        inner = copy(self)
        inner.kernel = kernel.on_features()
        inner.fit_job(data.with_rows(features)).run()
        self._adopt(inner, clone(kernel))
        if kernel.supervised:
            self.kernel_.set_params(**inner.kernel_.outer_params())
        elif kernel.gamma == "scale":
            self.kernel_.gamma_ = inner.kernel_.gamma_
        by_position = np.argsort(data.positions)
        rows = by_position[data.positions.searchsorted(self.support_, sorter=by_position)]
        self.support_features_, self.support_vectors_ = inner.support_vectors_, data.X[rows]
        self._keep_rows(data)

    def _predicting_kernel(self) -> Kernel:
        if self.support_features_ is None or not isinstance(self.kernel_, ProjectedKernel):
            return self.kernel_
        return self.kernel_.knowing(self.support_features_)

    def _choose(self, data: TrainingData, given: list[Any], matrices: Any) -> dict[str, Any]:
        """The best kernel and settings. If both are given, rows are held out only to calibrate."""
        calibrates, learns = (
            getattr(self, "probability", False),
            not given or learns_weights(given[0]),
        )
        if len(given) == len(settings := self._settings(data)) == 1 and not (calibrates or learns):
            return {"kernel": given[0]} | settings[0]
        validation = self._validation(data, matrices, generator(self.random_state))
        first, *others = given or own_kernels(data)
        families = learned_families(first, others, validation) if learns else [Family(given)]
        best = self._select(families, partial(self._validate, validation, matrices))
        if calibrates:
            self.temperature_ = best.temperature()
        return best.params

    @abstractmethod
    def _validate(self, validation: Any, matrices: Any, kernel: Kernel) -> Any:
        """The trials of a given kernel, from the matrix that the fit needs anyway."""


def learns_weights(kernel: Any) -> bool:
    """A list does if its first kernel does, and the rest need no fit. All must be exact."""
    if isinstance(kernel, list):
        if not kernel or not all(isinstance(each, Kernel) and each.exact for each in kernel):
            return False
        needs_fit = (
            k.supervised or isinstance(k, FeatureKernel | WrappingKernel) for k in kernel[1:]
        )
        return learns_weights(kernel[0]) and not any(needs_fit)
    return isinstance(kernel, FeatureKernel) and kernel.supervised


def _without_noise(kernel: Any) -> Kernel:
    if kernel.exact:
        return kernel
    kernel = copy(kernel)
    if isinstance(kernel, WrappingKernel):
        kernel.kernel_ = _without_noise(kernel.kernel_)
    elif isinstance(kernel, QuantumKernel):
        kernel.backend = Simulator()
    return kernel
