"""Support vector machines with a quantum kernel."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.params import Auto, NonNegative, Positive, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.base import FEW_ROWS, Kernel
from qkern.kernels.measured.repair import Repair
from qkern.learning.calibration import fit_temperature
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import OneVsOne, one_vs_one
from qkern.learning.splitting import generator
from qkern.models.base import ClassWeight
from qkern.models.matrices import TrainingMatrices
from qkern.models.mixins import Classifier, Regressor
from qkern.models.self_tuning import SelfTuningMachine
from qkern.models.svm.solver import TUNING_CLASSES, SVMSolver
from qkern.models.svm.validation import SVMValidation, tube_for
from qkern.models.tuning import Settings, Validation

_CALIBRATION_ROWS = 400


@parametrized
class _SupportVectorMachine(SelfTuningMachine):
    _: KW_ONLY
    C: Positive | Auto = "auto"
    repair: bool = True

    def _matrices(self, data: TrainingData) -> TrainingMatrices:
        return TrainingMatrices(data.X, repair=self.repair)

    def _solver(self, data: TrainingData) -> SVMSolver:
        return SVMSolver.of(data, self.C, getattr(self, "epsilon", 0.0), self._amplitude())

    def _settings(self, data: TrainingData) -> Settings:
        return [{"C": C} for C in self._solver(data).Cs]

    def _validation(
        self, data: TrainingData, matrices: Any, rng: np.random.Generator
    ) -> Validation:
        is_auto = {name for name in ("C", "epsilon") if getattr(self, name, None) == "auto"}
        return SVMValidation(self._solver(data), data, is_auto, rng)

    def _validate(self, validation: Any, matrices: TrainingMatrices, kernel: Kernel) -> Any:
        return validation.validate(kernel, matrices.block(kernel, validation.among_all))

    def _fit(self, data: TrainingData, given: list[Kernel], matrices: TrainingMatrices) -> None:
        choice, solver = self._choose(data, given, matrices), self._solver(data)
        self.kernel_, self.C_ = choice["kernel"], choice["C"]
        gram = matrices.gram(self.kernel_)
        if (
            getattr(self, "epsilon", 0) == "auto"
            and getattr(self.kernel_, "weights", None) is not None
        ):
            solver = replace(solver, epsilon=tube_for(gram.matrix, data))
        if getattr(self, "probability", False) and data.n_classes > TUNING_CLASSES:
            rng = generator(self.random_state)
            self.temperature_ = _temperature(solver, gram.matrix, data, self.C_, rng)
        svm = solver.solve(gram.matrix, data, self.C_)
        self.support_, self.support_vectors_ = data.positions[svm.support_], data.X[svm.support_]
        self.n_support_, self.n_iter_ = svm.n_support_, svm.n_iter_
        self._record(svm, gram, data)

    @abstractmethod
    def _record(self, svm: Any, gram: Repair, data: TrainingData) -> None:
        """Take over the coefficients of scikit-learn's model."""


def _temperature(
    solver: SVMSolver, gram: Array, data: TrainingData, C: float, rng: np.random.Generator
) -> float:
    """From a fit without a few rows, where tuning has not seen all the classes."""
    apart, test = data.folds(rng, 5)[0]
    test = rng.permutation(test)[:_CALIBRATION_ROWS]
    is_held = np.isin(data.groups, data.groups[test]) if data.groups is not None else test
    train = np.delete(np.arange(len(data)), is_held) if data.order is None else apart
    # A class that would be held out whole is trained on as well.
    train = np.union1d(train, np.flatnonzero(np.isin(data.y, data.y[train], invert=True)))
    require_memory(8 * len(train) ** 2, "Calibrating so many classes", "Set probability=False.")
    svm = solver.solve(gram[np.ix_(train, train)], data.take(train), C)
    layout = OneVsOne(-svm.dual_coef_, svm.n_support_)
    blocks = layout.short_blocks([(slice(0, len(test)), gram[np.ix_(test, train[svm.support_])])])
    pairs = (layout.sums(block) - svm.intercept_ for _, block in blocks)
    decisions = np.concatenate([one_vs_one(part, data.n_classes) for part in pairs])
    return fit_temperature(decisions, data.y[test], data.weights[test])


@parametrized
class QuantumSVC(Classifier, _SupportVectorMachine):
    """The quantum kernel classifier of Havlíček et al. Several classes go one against one.

    Parameters
    ----------
    kernel : used exactly as given, or a list to choose from. With None, the model scales the
        columns and chooses among its own. With "precomputed", X is the kernel's values: of shape
        (rows, rows) in `fit`, and (new rows, training rows) after.
    C : used exactly as given, or "auto" to choose it by cross-validation.
    class_weight : "balanced", or a weight for each class.
    probability : whether to calibrate `predict_proba`, by temperature scaling on held-out rows.
    max_rows : if there are more rows, only a stratified sample of so many is used, and measured.
    repair : whether a sampled, noisy or precomputed training matrix is made positive semidefinite.
    scoring : what tuning maximises: a scorer of scikit-learn's, or its name. None is accuracy.
    random_state : seeds the folds, and the subsample that tunes on many rows.

    Attributes
    ----------
    kernel_, C_, cv_results_, best_index_ : what was chosen, and from what.
    support_, support_vectors_, dual_coef_, intercept_ : the solution.
    """

    _: KW_ONLY
    class_weight: ClassWeight = None
    probability: bool = False

    _most_classes = 1000

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`; for more classes, each one's least margin over a rival."""
        return self._raw_outputs(self._new_rows(X))

    def _raw_outputs(self, rows: Array) -> Array:
        blocks = self._pair_decisions(rows)
        return np.concatenate([one_vs_one(pairs, len(self.classes_)) for _, pairs in blocks])

    def _output_std(self, rows: Array) -> Array:
        layout, n_classes = OneVsOne(self.dual_coef_, self.n_support_), len(self.classes_)
        if self.kernel_.exact:
            return np.zeros((len(rows), n_classes) if n_classes > 2 else len(rows))
        variance = partial(self._predicting_kernel().dot_variance, Y=self.support_vectors_)
        blocks = self._pair_decisions(rows)
        return np.concatenate([layout.std(pairs, rows[part], variance) for part, pairs in blocks])

    def _keeps_row_order(self) -> bool:
        """With nothing to tune it is scikit-learn's `SVC`, down to where the solver stops."""
        return self._is_given() or super()._keeps_row_order()

    def _record(self, svm: Any, gram: Repair, data: TrainingData) -> None:
        sign = -1 if data.n_classes > 2 else 1  # scikit-learn favours a pair's first class
        self.dual_coef_, self.intercept_ = sign * svm.dual_coef_, sign * svm.intercept_
        layout = OneVsOne(self.dual_coef_, self.n_support_)
        for entries in layout.entries if gram.matrix is not gram.measured else ():
            support = svm.support_[entries[1]]
            self.dual_coef_[entries] = gram.weights(support, self.dual_coef_[entries])

    def _pair_decisions(self, X: Array) -> Iterator[tuple[slice, Array]]:
        layout = OneVsOne(self.dual_coef_, self.n_support_)
        for rows, block in layout.short_blocks(self._basis(X).blocks()):
            with serial_blas() if len(block) > FEW_ROWS else nullcontext():
                sums = layout.sums(block)
            yield rows, sums + self.intercept_


@parametrized
class QuantumSVR(Regressor, _SupportVectorMachine):
    """Support vector regression with a quantum kernel. It tunes itself as `QuantumSVC` does.

    Errors within `epsilon`, in the target's units, cost nothing. "auto" is a tenth of the target's
    standard deviation or, for a kernel with `weights`, a third of the noise that it leaves. It is
    then in `epsilon_`. `robust_target` is as in `QuantumRidge`, but a given `epsilon` keeps the
    target's own scale.
    """

    _: KW_ONLY
    epsilon: NonNegative | Auto = "auto"

    def _record(self, svm: Any, gram: Repair, data: TrainingData) -> None:
        self.dual_coef_ = gram.weights(svm.support_, svm.dual_coef_[0])[None]
        self.intercept_, self.epsilon_ = svm.intercept_, svm.epsilon
        if not len(self.support_):  # every target is inside the tube, and a kernel needs a row
            self.support_, self.support_vectors_ = data.positions[:1], data.X[:1].copy()
            self.dual_coef_ = np.zeros((1, 1))

    def _weights(self) -> Array:
        return self.dual_coef_[0]
