"""A kernel that learns its bandwidths and circuit angles from the training rows."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from qkern._utils.params import COUNT, NON_NEGATIVE, POSITIVE, one_of
from qkern._utils.rows import Array, as_rows, column_names, require_same_columns
from qkern.backends.matrix import MatrixJob
from qkern.backends.plan import Plan
from qkern.feature_maps.layered import IQPFeatureMap
from qkern.feature_maps.trainable import CovariantFeatureMap, TrainableFeatureMap
from qkern.kernels.base import Kernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.criteria import (
    is_continuous,
    misalignment,
    negative_log_likelihood,
    svm_objective,
    target_vector,
)
from qkern.kernels.training.objective import START_FACTORS, KernelObjective, with_fixed_gamma
from qkern.selection import splitting as selection
from qkern.selection.monitor import Callback, Step, _is_told_to_stop
from qkern.selection.optimizers import Optimizer
from qkern.simulation.mps import UnderflowWarning


def _default_kernel() -> Kernel:
    return FidelityKernel(IQPFeatureMap(entanglement="linear"))


class TrainedKernel(WrappingKernel):
    """`kernel`, with a bandwidth for each column and its map's `theta` fitted to the target.

    Exact kernels are trained by L-BFGS on analytic gradients, and the others by SPSA.

    Parameters
    ----------
    kernel : a fidelity, projected or Gaussian kernel. Default: the IQP map on a line of qubits.
    objective : "likelihood" raises that of a Gaussian process, which overfits least. "alignment"
        raises the centred alignment. "svm" lowers the optimum of an SVM with penalty `C`.
    train : "bandwidth", "theta", or "all" of those that the kernel has. "auto" is all, but
        leaves the columns of a covariant map alone, as scaling them breaks its symmetry.
    shrinkage : how strongly the bandwidths are drawn to their common start.
    max_rows : larger tables are trained on a sample of this many rows.
    max_iter, tol, callback : as in `VariationalClassifier`.

    Attributes
    ----------
    kernel_ : a plain kernel, whose constructor parameters hold what was learned.
    bandwidths_ : the factor on each column in that kernel's scaling.
    n_iter_, loss_curve_ : the steps taken, and the loss after each.
    """

    _default_parts = {"kernel": _default_kernel}
    _parameter_constraints = {
        "kernel": [Kernel, None],
        "objective": [one_of("likelihood", "alignment", "svm")],
        "C": [POSITIVE],
        "train": [one_of("auto", "all", "bandwidth", "theta")],
        "shrinkage": [NON_NEGATIVE],
        "max_rows": [COUNT],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE],
        "callback": [callable, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        objective: str = "likelihood",
        C: float = 1.0,
        train: str = "auto",
        shrinkage: float = 0.1,
        max_rows: int = 500,
        max_iter: int = 100,
        tol: float = 1e-4,
        callback: Callback | None = None,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.objective = objective
        self.C = C
        self.train = train
        self.shrinkage = shrinkage
        self.max_rows = max_rows
        self.max_iter = max_iter
        self.tol = tol
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        if y is None:
            raise ValueError("TrainedKernel learns from the target: call fit(X, y).")
        rows = as_rows(X)
        y = target_vector(y, len(rows))
        rng = selection.generator(self.random_state)
        strata = selection.quantile_strata(y) if is_continuous(y) else y
        sample = selection.subsample(strata, self.max_rows, rng)
        objective, steps = self._trainee(rows[sample], y[sample]), self.max_iter
        losses: list[float] = []
        interrupted = False

        def descend(objective: KernelObjective, max_iter: int) -> KernelObjective:
            nonlocal interrupted

            def relay(step: Step) -> bool:
                numbered = step._replace(iteration=len(losses) + step.iteration)
                return self.callback and _is_told_to_stop(self.callback, numbered)

            name = "spsa" if objective.gram is None else "lbfgs"
            optimizer = Optimizer(name, max_iter, self.tol, callback=relay)
            point, curve, interrupted = optimizer.minimize(objective, objective.start, rng)
            losses.extend(curve)
            return objective.moved_to(point)

        with objective.kernel.session(lambda: self.plan_fit(rows)), warnings.catch_warnings():
            warnings.simplefilter("ignore", UnderflowWarning)  # trial bandwidths may be far off
            if objective.with_theta:
                # Theta goes first, since bandwidths that suit a poor one would hold it there.
                first = replace(objective, kernel=with_fixed_gamma(objective.kernel, objective.X))
                objective = descend(first, -(-steps // 2) if self._scales_columns() else steps)
            if self._scales_columns() and len(losses) < steps and not interrupted:
                objective = descend(objective.from_best_common_bandwidth(), steps - len(losses))
        self.kernel_ = clone(objective.kernel)
        self.bandwidths_ = np.ones(rows.shape[1]) * (self.kernel_.scaling or Scaling()).scale
        self.loss_curve_, self.n_iter_, self.columns_ = losses, len(losses), column_names(X)
        return self

    def plan_fit(self, X: Any) -> Plan:
        """What `fit` would take, at two matrices a step as under SPSA, if every step is taken."""
        self._validate_params()
        n_matrices = 2 * self.max_iter + self._scales_columns() * (1 + len(START_FACTORS))
        return self._part("kernel").plan(as_rows(X)[: self.max_rows]) * n_matrices

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        return self._fitted(X).dot_variance(X, Y, weights)

    def _rows(self, X: Any, Y: Any) -> tuple[Array, Array | None]:
        return self._fitted(X)._rows(X, Y)

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self.kernel_.make_job(X, Y)

    def _stand_in(self, X: Any) -> Kernel:
        return self if hasattr(self, "kernel_") else self._part("kernel")._stand_in(X)

    def _fitted(self, X: Any) -> Kernel:
        check_is_fitted(self, msg="TrainedKernel must learn first: call fit(X, y).")
        require_same_columns(column_names(X), self.columns_)
        return self.kernel_

    def _scales_columns(self) -> bool:
        feature_map = getattr(self._part("kernel"), "feature_map", None)
        keeps_symmetry = self.train == "auto" and isinstance(feature_map, CovariantFeatureMap)
        return self.train != "theta" and not keeps_symmetry

    def _trainee(self, X: Array, y: Array) -> KernelObjective:
        kernel = clone(self._part("kernel"))
        kernel._validate_params()
        if "scaling" not in kernel.get_params(deep=False):
            raise ValueError(
                f"{type(kernel).__name__} has nothing to train. Put TrainedKernel directly around "
                "a fidelity, projected or Gaussian kernel."
            )
        has_theta = isinstance(getattr(kernel, "feature_map", None), TrainableFeatureMap)
        if self.train == "theta" and not has_theta:
            raise ValueError(
                'train="theta" needs a map that has one, such as CovariantFeatureMap. '
                'Use train="bandwidth".'
            )
        criteria: dict[str, Any] = {
            "likelihood": negative_log_likelihood,
            "alignment": misalignment,
            "svm": partial(svm_objective, C=self.C),
        }
        return KernelObjective(
            kernel,
            X,
            partial(criteria[self.objective], y=y),
            penalty=self.shrinkage / len(X),
            with_bandwidths=False,
            with_theta=has_theta and self.train != "bandwidth",
        )
