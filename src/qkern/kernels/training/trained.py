"""A kernel that learns its bandwidths and circuit angles from the training rows."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.params import Count, NonNegative, Positive, Seed, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.backends.jobs import CompositeJob, Job, in_turn
from qkern.backends.matrix import MatrixJob
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import QiskitFeatureMap
from qkern.feature_maps.layered import IQPFeatureMap
from qkern.feature_maps.trainable import CovariantFeatureMap, has_theta
from qkern.kernels.base import Kernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.criteria import misalignment, negative_log_likelihood, svm_objective
from qkern.kernels.training.objective import (
    N_STARTS,
    Criterion,
    KernelObjective,
    fix_gamma,
    given_map,
    learns_gamma,
)
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback, Monitor
from qkern.learning.optimizers import minimize
from qkern.learning.splitting import generator
from qkern.simulation.engine import Differentiated
from qkern.simulation.mps import UnderflowWarning

_MOST_MATRICES = 400
"""The most matrices that one gradient by parameter shift may take. A whole run of SPSA, at two
for each of 100 steps, takes fewer."""


@parametrized
class TrainedKernel(WrappingKernel):
    """`kernel`, with a bandwidth for each column and its map's `theta` fitted to the target.

    Exact kernels are trained by L-BFGS on analytic gradients, and the others by SPSA.

    Parameters
    ----------
    kernel : a fidelity, projected, radial or Gaussian kernel. Default: the IQP map on a line.
    objective : "likelihood" raises that of a Gaussian process, which overfits least. "alignment"
        raises the centred alignment. "svm" lowers the optimum of an SVM with penalty `C`.
    train : "bandwidth", "theta", or "all" of those that the kernel has. "auto" is all, but
        leaves the columns of a covariant map alone, as scaling them breaks its symmetry.
    shrinkage : how strongly the bandwidths are held near their common start, and below it.
    max_rows : larger tables are trained on a sample of this many rows.
    max_iter, tol, callback : as in `VariationalClassifier`.

    Attributes
    ----------
    kernel_ : a plain kernel, whose constructor parameters hold what was learned.
    bandwidths_ : the factor on each column in that kernel's scaling.
    feature_importances_ : each column's share of the scaled columns' variance, which has no unit.
    n_iter_, loss_curve_ : the steps taken, and the loss after each.
    """

    kernel: Kernel | None = None
    _: KW_ONLY
    objective: Literal["likelihood", "alignment", "svm"] = "likelihood"
    C: Positive = 1.0
    train: Literal["auto", "all", "bandwidth", "theta"] = "auto"
    shrinkage: NonNegative = 0.1
    max_rows: Count = 500
    max_iter: Count = 100
    tol: NonNegative = 1e-4
    callback: Callback | None = None
    random_state: Seed = None

    _default_parts = {"kernel": lambda: FidelityKernel(IQPFeatureMap(entanglement="linear"))}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        task: str | None = None,
    ) -> Self:
        """`task` is "classification" or "regression". By default it is inferred from y."""
        if y is None:
            raise ValueError("TrainedKernel learns from the target: call fit(X, y).")
        with self._fitting(X) as rows:
            self.fit_job(TrainingData.of(rows, y, task, sample_weight)).run()
        validate_data(self, X, skip_check_array=True)
        return self

    def fit_job(self, data: TrainingData) -> Job[Self]:
        """Its plan is for every step, and for L-BFGS to accept its first trial at each."""
        self._validate_params()

        def fit() -> Any:
            with self._part("kernel").session(job.plan), warnings.catch_warnings():
                warnings.simplefilter("ignore", UnderflowWarning)  # trial bandwidths may be far off
                kernel, losses = self._train(data)
            self._set_fitted_attributes(kernel, losses, data.X)
            return self

        job: Job[Self] = CompositeJob(fit, partial(self._planned_jobs, data.X[: self.max_rows]))
        return job

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self._fitted().job(X, Y)

    def dot_variance(self, X: ArrayLike, Y: ArrayLike | None, weights: Array) -> Array:
        trained = self._fitted()
        left, right = self._rows(X, Y)
        return trained.dot_variance(left, right, weights)

    def diag(self, X: ArrayLike) -> Array:
        trained = self._fitted()
        rows, _ = self._rows(X, None)
        return trained.diag(rows)

    def _for_planning(self, X: ArrayLike) -> Kernel:
        return self if self._has_fitted_copy() else self._part("kernel")._for_planning(X)

    def _fitted(self) -> Kernel:
        """`kernel_`, or an error that says how to get one."""
        check_is_fitted(self, "kernel_", msg="TrainedKernel must learn first: call fit(X, y).")
        return self.kernel_

    def _planned_jobs(self, X: Array) -> Iterator[Job[object]]:
        """Jobs that together cost as much as training on the rows X."""
        kernel = self._part("kernel")._for_planning(X)
        matrix = kernel.job(X)
        n_starts = N_STARTS if self._trains_bandwidths() else 0
        yield in_turn([matrix], times=n_starts)
        if learns_gamma(self._part("kernel")):  # it is fixed once for theta, or else at each start
            yield in_turn([matrix], times=1 if self._trains_theta() else n_starts)
        gradient = _gradient_job(kernel, X)
        if gradient is None:  # a step of SPSA takes two matrices
            yield in_turn([matrix], times=2 * self.max_iter)
        else:
            yield in_turn([gradient], times=self.max_iter)

    def _train(self, data: TrainingData) -> tuple[Kernel, list[float]]:
        """The trained kernel, and the loss after each step."""
        rng = generator(self.random_state)
        standard = Scaling.robust(data.X)
        # The kernel that a user gives may be meant for raw angles. The default one is not.
        raw = None if self.kernel is None else Scaling.angles(data.X)
        objective = self._objective(data.sorted() if self.exact else data, rng)
        feature_map = given_map(objective.kernel)
        if isinstance(feature_map, QiskitFeatureMap | PennyLaneFeatureMap):
            objective = objective.with_converted_map()

        # Theta goes first, since bandwidths that suit a poor one would hold it there.
        theta_steps = math.ceil(self.max_iter / 2) if self._trains_bandwidths() else self.max_iter
        monitor = _FlatnessMonitor(theta_steps, self.tol, self.callback)
        if objective.with_theta:
            objective = replace(objective, kernel=fix_gamma(objective.kernel, objective.X))
            objective = _descend(objective, monitor, rng)

        has_steps_left = len(monitor.losses) < self.max_iter and not monitor.interrupted
        if self._trains_bandwidths() and has_steps_left:
            monitor = _FlatnessMonitor(
                self.max_iter, self.tol, self.callback, losses=monitor.losses
            )
            objective = _descend(objective.from_best_common_bandwidth(standard, raw), monitor, rng)

        if isinstance(feature_map, QiskitFeatureMap | PennyLaneFeatureMap):
            return objective.kernel_with_map(feature_map), monitor.losses
        return objective.kernel, monitor.losses

    def _set_fitted_attributes(self, kernel: Kernel, losses: list[float], X: Array) -> None:
        """Set the fitted attributes, from the kernel that training on the rows X gave."""
        scaling = kernel.scaling or Scaling()
        self.kernel_ = clone(kernel)
        self.loss_curve_ = losses
        self.n_iter_ = len(losses)
        self.bandwidths_ = np.ones(X.shape[1]) * scaling.scale
        self.feature_importances_ = _shares_of_variance(scaling, X)

    def _trains_theta(self) -> bool:
        return self.train != "bandwidth" and has_theta(given_map(self._part("kernel")))

    def _trains_bandwidths(self) -> bool:
        if self.train == "auto":  # scaling a covariant map's columns would break its symmetry
            return not isinstance(given_map(self._part("kernel")), CovariantFeatureMap)
        return self.train != "theta"

    def _objective(self, data: TrainingData, rng: np.random.Generator) -> KernelObjective:
        """The loss of the untrained kernel, on a sample of the rows."""
        kernel = clone(self._part("kernel"))
        self._require_trainable(kernel)
        sample = data.take(data.subsample(self.max_rows, rng))
        return KernelObjective(
            kernel=kernel,
            X=sample.X,
            # BLAS's own threads would spin after each small matrix, and slow the loops.
            criterion=serial_blas()(self._criterion(sample)),
            penalty=self.shrinkage / len(sample),
            with_theta=self._trains_theta(),
            extremes=data.X[[*data.X.argmin(axis=0), *data.X.argmax(axis=0)]],
        )

    def _criterion(self, data: TrainingData) -> Criterion:
        """The loss that `objective` names, for these targets."""
        if self.objective == "likelihood":
            return partial(negative_log_likelihood, data=data)
        if self.objective == "alignment":
            return partial(misalignment, data=data)
        return partial(svm_objective, data=data, C=self.C)

    def _require_trainable(self, kernel: Kernel) -> None:
        kernel._validate_params()
        if "scaling" not in kernel.get_params(deep=False):
            raise ValueError(
                f"{type(kernel).__name__} has nothing to train. Put TrainedKernel directly around "
                "a fidelity, projected, radial or Gaussian kernel."
            )
        if kernel.supervised:
            raise ValueError(
                'weights="auto" and TrainedKernel would both learn from the target. Give the '
                "kernel to a model as it is, or train it with fixed weights."
            )
        if self.train == "theta" and not self._trains_theta():
            raise ValueError(
                'train="theta" needs a map that has one, such as CovariantFeatureMap or '
                'QiskitFeatureMap(circuit, trainable=...). Use train="bandwidth".'
            )


@dataclass
class _FlatnessMonitor(Monitor):
    """A monitor that also stops where the gradient has all but vanished.

    At a minimum, each further step that it takes to stall would be a failed line search.
    """

    gradient_norms: list[float] = field(default_factory=list)

    def should_stop(
        self, loss: float, parameters: Array, patience: int = 1, may_stall: bool = True
    ) -> bool:
        if super().should_stop(loss, parameters, patience, may_stall):
            return True
        if not self.gradient_norms:  # SPSA takes no gradient
            return False
        # On a plateau even the first gradient is slight, and yet it may lead somewhere.
        first, last = self.gradient_norms[0], self.gradient_norms[-1]
        return last < self.tol * min(abs(loss), first)


@dataclass
class _WatchedObjective:
    """An objective that tells its monitor the norm of each gradient."""

    objective: KernelObjective
    monitor: _FlatnessMonitor

    def losses(self, points: Array) -> Array:
        return self.objective.losses(points)

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self.objective.loss_and_gradient(point)
        self.monitor.gradient_norms.append(float(np.linalg.norm(gradient)))
        return loss, gradient


def _descend(
    objective: KernelObjective, monitor: _FlatnessMonitor, rng: np.random.Generator
) -> KernelObjective:
    """Minimise the objective, and give it back with its kernel at the point that was reached."""
    has_gradient = _gradient_job(objective.kernel, objective.X) is not None
    end = minimize(
        _WatchedObjective(objective, monitor),
        objective.start,
        method="lbfgs" if has_gradient else "spsa",
        monitor=monitor,
        rng=rng,
        bounds=objective.bounds,
    )
    return objective.moved_to(end)


def _shares_of_variance(scaling: Scaling, X: Array) -> Array:
    """Each scaled column's share of the total variance. All are 0 if no column varies."""
    columns = scaling.but(projection=None)(X)
    size = np.abs(columns).max() or 1.0  # squares of the raw values could overflow
    variances = (columns / size).var(axis=0)
    return variances / (variances.sum() or 1.0)


def _gradient_job(kernel: Kernel, X: Array) -> Job[Differentiated] | None:
    """The job of a step of L-BFGS, or None where SPSA must do."""
    if not kernel.exact:
        return None
    differentiable = kernel.differentiable(X)
    if differentiable is None:
        return None
    job = differentiable.job()
    plan = job.plan()
    if plan.circuits <= _MOST_MATRICES * kernel.plan(X).circuits:
        return job
    warnings.warn(
        f"The method {plan.method!r} has no adjoint gradient for this circuit, and parameter shift "
        f"would take {plan.circuits:,} circuits a step, so SPSA trains the kernel. Statevectors "
        "have one: use fewer columns, or a larger memory_budget.",
        stacklevel=2,
    )
    return None
