"""A kernel that learns its bandwidths and circuit angles from the training rows."""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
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
from qkern.kernels.training.objective import N_STARTS, KernelObjective, fix_gamma, learns_gamma
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback, Monitor
from qkern.learning.optimizers import minimize
from qkern.learning.splitting import generator
from qkern.simulation.mps import UnderflowWarning

_MOST_MATRICES = 400
"""For one gradient by parameter shift. A whole run of SPSA takes fewer."""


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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, task: Any = None) -> Self:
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

        def parts() -> Iterator[Job[Any]]:
            X = data.X[: self.max_rows]
            kernel = self._part("kernel")._for_planning(X)
            matrix, n_starts = kernel.job(X), self._scales_columns() * N_STARTS
            yield in_turn([matrix], n_starts)
            if learns_gamma(self._part("kernel")):
                yield in_turn([matrix], 1 if self._trains_theta() else n_starts)
            yield in_turn([_gradient_job(kernel, X) or in_turn([matrix], 2)], self.max_iter)

        def fit() -> Any:
            with self._part("kernel").session(job.plan), warnings.catch_warnings():
                warnings.simplefilter("ignore", UnderflowWarning)  # trial bandwidths may be far off
                kernel, self.loss_curve_ = self._train(data)
            self.kernel_, self.n_iter_ = clone(kernel), len(self.loss_curve_)
            self.bandwidths_ = np.ones(data.X.shape[1]) * (kernel.scaling or Scaling()).scale
            self.feature_importances_ = _shares_of_variance(kernel.scaling or Scaling(), data.X)
            return self

        job = CompositeJob(fit, parts)
        return job

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self._fitted().job(X, Y)

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        return self._fitted().dot_variance(*self._rows(X, Y), weights)

    def diag(self, X: Any) -> Array:
        return self._fitted().diag(self._rows(X, None)[0])

    def _for_planning(self, X: Any) -> Kernel:
        return self if hasattr(self, "kernel_") else self._part("kernel")._for_planning(X)

    def _fitted(self) -> Kernel:
        check_is_fitted(self, "kernel_", msg="TrainedKernel must learn first: call fit(X, y).")
        return self.kernel_

    def _train(self, data: TrainingData) -> tuple[Kernel, list[float]]:
        rng, steps = generator(self.random_state), self.max_iter
        standard = Scaling.robust(data.X)
        # The kernel that a user gives may be meant for raw angles. The default one is not.
        raw = None if self.kernel is None else Scaling.angles(data.X)
        data = data.sorted() if self.exact else data
        objective = self._objective(data.take(data.subsample(self.max_rows, rng)))
        objective = replace(objective, extremes=data.X[[*data.X.argmin(0), *data.X.argmax(0)]])
        given = getattr(objective.kernel, "feature_map", None)
        if is_imported := isinstance(given, QiskitFeatureMap | PennyLaneFeatureMap):
            objective = objective.converted()
        first_steps = -(-steps // 2) if self._scales_columns() else steps
        monitor = _UntilFlat(first_steps, self.tol, self.callback)

        def descend(objective: KernelObjective, monitor: _UntilFlat) -> KernelObjective:
            method = "lbfgs" if _gradient_job(objective.kernel, objective.X) else "spsa"
            watched = _Watched(objective, monitor)
            end = minimize(watched, objective.start, method, monitor, rng, bounds=objective.bounds)
            return objective.moved_to(end)

        if objective.with_theta:  # first, since bandwidths that suit a poor one would hold it there
            kernel = fix_gamma(objective.kernel, objective.X)
            objective = descend(replace(objective, kernel=kernel), monitor)
        if self._scales_columns() and len(monitor.losses) < steps and not monitor.interrupted:
            monitor = _UntilFlat(steps, self.tol, self.callback, losses=monitor.losses)
            objective = descend(objective.from_best_common_bandwidth(standard, raw), monitor)
        return objective.with_map(given) if is_imported else objective.kernel, monitor.losses

    def _trains_theta(self) -> bool:
        feature_map = getattr(self._part("kernel"), "feature_map", None)
        return self.train != "bandwidth" and has_theta(feature_map)

    def _scales_columns(self) -> bool:
        feature_map = getattr(self._part("kernel"), "feature_map", None)
        keeps_symmetry = self.train == "auto" and isinstance(feature_map, CovariantFeatureMap)
        return self.train != "theta" and not keeps_symmetry

    def _objective(self, data: TrainingData) -> KernelObjective:
        kernel = clone(self._part("kernel"))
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
        criteria: dict[str, Any] = {
            "likelihood": negative_log_likelihood,
            "alignment": misalignment,
            "svm": partial(svm_objective, C=self.C),
        }
        # BLAS's own threads would spin after each small matrix, and slow the loops.
        criterion = serial_blas()(partial(criteria[self.objective], data=data))
        penalty = self.shrinkage / len(data)
        return KernelObjective(kernel, data.X, criterion, penalty, self._trains_theta())


@dataclass
class _Watched:
    """An objective that tells its monitor of each slope."""

    objective: KernelObjective
    monitor: "_UntilFlat"

    def losses(self, points: Array) -> Array:
        return self.objective.losses(points)

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self.objective.loss_and_gradient(point)
        self.monitor.slopes.append(float(np.linalg.norm(gradient)))
        return loss, gradient


@dataclass
class _UntilFlat(Monitor):
    """Also stops at a minimum, where each step that it takes to stall is a failed line search."""

    slopes: list[float] = field(default_factory=list)

    def should_stop(self, loss: float, *step: Any, **options: Any) -> bool:
        # On a plateau even the first slope is slight, and yet it may lead somewhere.
        is_flat = bool(self.slopes) and self.slopes[-1] < self.tol * min(abs(loss), self.slopes[0])
        return super().should_stop(loss, *step, **options) or is_flat


def _shares_of_variance(scaling: Scaling, X: Array) -> Array:
    columns = scaling.but(projection=None)(X)
    variances = (columns / (np.abs(columns).max() or 1.0)).var(axis=0)
    return variances / (variances.sum() or 1.0)


def _gradient_job(kernel: Kernel, X: Array) -> Job[Any] | None:
    """The job of a step of L-BFGS, or None where SPSA must do."""
    if not kernel.exact or not (differentiable := kernel.differentiable(X)):
        return None
    job = differentiable.job()
    if (plan := job.plan()).circuits <= _MOST_MATRICES * kernel.plan(X).circuits:
        return job
    warnings.warn(
        f"The method {plan.method!r} has no adjoint gradient for this circuit, and parameter shift "
        f"would take {plan.circuits:,} circuits a step, so SPSA trains the kernel. Statevectors "
        "have one: use fewer columns, or a larger memory_budget.",
        stacklevel=2,
    )
    return None
