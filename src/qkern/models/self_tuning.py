"""The fit of the SVM and ridge models. `SelfTuningMachine.fit_job` tells it from top to bottom."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import Count, parametrized
from qkern._utils.parts import with_parts
from qkern._utils.rows import Array, as_rows
from qkern.backends.jobs import Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Kernel
from qkern.kernels.measured.checks import require_training_columns
from qkern.learning.data import TrainingData
from qkern.learning.select import Selection
from qkern.learning.splitting import generator
from qkern.models.defaults import chain_kernel
from qkern.models.importances import rows_for_importances, shuffle_importances, without_noise
from qkern.models.kernel_machine import KernelMachine
from qkern.models.precomputed import PRECOMPUTED, columns_job, numbered
from qkern.models.proposing import KernelProposer
from qkern.models.resolving import FittedKernel, ResolvedKernel, resolve_kernel
from qkern.models.solver import GivenKernel, Solution, Solver, as_list
from qkern.models.targets import TreatedTarget
from qkern.models.tuning import tune


@dataclass(frozen=True)
class MachineFit:
    """All that the fit of an SVM or ridge model found."""

    target: TreatedTarget
    kernel: FittedKernel
    solution: Solution
    selection: Selection | None
    """The trials of tuning, or None if there was nothing to choose or to calibrate."""
    temperature: float | None


@parametrized
class SelfTuningMachine(KernelMachine):
    """A kernel machine that chooses whatever it is not given. A subclass supplies its `Solver`."""

    kernel: Kernel | list[Kernel] | KernelProposer | Literal["precomputed"] | None = None
    _: KW_ONLY
    max_rows: Count | None = None
    support_: Array = field(init=False)
    support_vectors_: Array = field(init=False)
    support_features_: Array | None = field(init=False, default=None)
    """The centres' features under a projected kernel. The coefficients suit no others."""
    sample_rows_: Array | None = field(init=False, default=None)
    """Some training rows for the importances, as support vectors are no fair sample."""

    _default_parts = {"kernel": chain_kernel}
    _wants_sorted_rows = False  # `_sample` sorts them, once a precomputed matrix has been read

    @abstractmethod
    def _solver(self, data: TrainingData, kernel: GivenKernel) -> Solver:
        """The solver for these rows, under this kernel or any in this list."""

    def for_rows(self, data: TrainingData) -> Self:
        """A new estimator with the kernels of a `KernelProposer`, if that is what it was given."""
        if not isinstance(self.kernel, KernelProposer):
            return self
        without_class_weights = replace(data, weights=data.sample_weight)
        model = self.but(kernel=self.kernel.propose(without_class_weights))
        model._take_fit_from(self)
        return model

    def fit_job(self, data: TrainingData) -> Job[None]:
        """The job that tunes and solves. With no kernel given, it plans for the first candidate."""
        kernel = self.kernel
        assert not isinstance(kernel, KernelProposer)  # `for_rows` has replaced it
        if isinstance(kernel, str):
            kernel, data = numbered(data)  # a precomputed matrix is a kernel over row numbers
        target = self._treat_target(self._sample(data))

        def fit(resolved: ResolvedKernel) -> None:
            solver = resolved.solver
            choice = tune(
                resolved.candidates,
                solver,
                scoring=self.scoring,
                random_state=self.random_state,
                always_validate=self._calibrates(),
            )
            temperature = None
            if self._calibrates() and choice.selection is not None:
                temperature = solver.calibrate(choice.selection.best, self.random_state)
            solution = solver.solve(choice.kernel, choice.setting)
            fitted_kernel = resolved.for_raw_rows(choice.kernel, solution, target.data.X)
            self._store(
                MachineFit(
                    target=target,
                    kernel=fitted_kernel,
                    solution=solution,
                    selection=choice.selection,
                    temperature=temperature,
                )
            )

        return resolve_kernel(kernel, target.data, self._solver).then(fit)

    def _sample(self, data: TrainingData) -> TrainingData:
        """The rows to fit on: at most `max_rows`, and sorted unless their order must be kept."""
        if self.max_rows is not None and self.max_rows < len(data):
            data = data.sorted()  # so that the order of the rows does not decide which are used
            data = data.take(data.subsample(self.max_rows, generator(self.random_state)))
        return data if self._keeps_row_order() else data.sorted()

    def _keeps_row_order(self) -> bool:
        """Whether the rows must stay as they came, as they must under shots or noise.

        The circuit of a pair depends on which row comes first, and a device's store may already
        hold the results of `kernel(X)` in the given order.
        """
        if isinstance(self.kernel, str | KernelProposer):
            return False
        return any(isinstance(each, Kernel) and not each.exact for each in as_list(self.kernel))

    def _has_one_kernel(self) -> bool:
        """Whether one kernel or matrix was given, and so is not chosen."""
        return isinstance(self.kernel, Kernel | str)

    def learning_data(self, data: TrainingData) -> TrainingData:
        """The rows and the target that a fit on this data would learn from."""
        return self._treat_target(self._sample(data)).data

    def _store(self, fit: MachineFit) -> None:
        """Set all the fitted attributes."""
        data = fit.target.data
        self._store_target(fit.target)
        self.kernel_ = fit.kernel.kernel  # type: ignore[assignment]  # it may be "precomputed"
        self.support_ = data.positions[fit.solution.support]
        self.support_vectors_ = fit.kernel.support_vectors
        self.support_features_ = fit.kernel.support_features
        self._store_solution(fit.solution)
        if fit.selection is not None:
            self.cv_results_ = fit.selection.cv_results()
            self.best_index_ = fit.selection.best_index
            if fit.kernel.had_stand_in:
                for params in self.cv_results_["params"]:
                    params["kernel"] = self.kernel_
        if fit.temperature is not None:
            self.temperature_ = fit.temperature
        if self._was_fitted_on_matrix():
            # New rows bring their own values, so no row is kept and none is out of range.
            self.sample_rows_ = None
            del self.training_range_
        else:
            self.sample_rows_ = rows_for_importances(data)

    def _store_solution(self, solution: Solution) -> None:
        """Set the coefficients. A subclass adds what its own solver found, such as `C_`."""
        self.dual_coef_ = solution.dual_coef
        self.intercept_ = solution.intercept

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of how much the outputs change when one column is shuffled."""
        check_is_fitted(self)
        return self.importances_of([[column] for column in range(self.n_features_in_)])

    def importances_of(self, sets: Sequence[Sequence[int] | Array]) -> Array:
        """`feature_importances_` for sets of columns, each shuffled as one. No device is used."""
        if self._was_fitted_on_matrix():
            raise AttributeError("A precomputed matrix has no columns of data to be important.")
        exact_model = with_parts(self, {"kernel_": without_noise(self.kernel_)})
        # A model from an old file has no sample.
        rows = self.support_vectors_ if self.sample_rows_ is None else self.sample_rows_
        return shuffle_importances(exact_model._outputs, rows, sets)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == PRECOMPUTED
        return tags

    def _centers(self) -> Array:
        return self.support_vectors_

    def _center_features(self) -> Array | None:
        return self.support_features_

    def _was_fitted_on_matrix(self) -> bool:
        """Whether the model has been fitted, and on a precomputed matrix."""
        return isinstance(vars(self).get("kernel_"), str)

    def _new_rows(self, X: ArrayLike) -> Array:
        if self._was_fitted_on_matrix():
            require_training_columns(as_rows(X), self.n_features_in_, type(self).__name__)
        return super()._new_rows(X)

    def _basis_job(self, X: Array) -> MatrixJob:
        if self._was_fitted_on_matrix():
            return columns_job(X, self.support_)
        return super()._basis_job(X)

    def _output_std(self, rows: Array) -> Array:
        self._require_known_shots()
        return super()._output_std(rows)

    def _require_known_shots(self) -> None:
        if self._was_fitted_on_matrix():
            raise ValueError(
                "A precomputed matrix does not tell its shots, so decision_std is unknown. Fit on "
                "a kernel with Simulator(shots=...) to see it."
            )
