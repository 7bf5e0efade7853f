"""Support vector machines with a quantum kernel."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, field
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import Auto, NonNegative, Positive, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.base import FEW_ROWS
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import OneVsOne, one_vs_one
from qkern.models.base import ClassWeight
from qkern.models.mixins import Classifier, Regressor
from qkern.models.precomputed import amplitude_of
from qkern.models.self_tuning import SelfTuningMachine
from qkern.models.solver import GivenKernel, Solution
from qkern.models.svm.solver import SVCSolver, SVMSolution, SVRSolution, SVRSolver


@parametrized
class _SupportVectorMachine(SelfTuningMachine):
    """The parameters that the classifier and the regressor share."""

    _: KW_ONLY
    C: Positive | Auto = "auto"
    repair: bool = True
    C_: float = field(init=False)
    n_support_: Array = field(init=False)
    n_iter_: Array | int = field(init=False)

    def _store_solution(self, solution: Solution) -> None:
        super()._store_solution(solution)
        solution = cast(SVMSolution, solution)
        self.C_ = solution.C
        self.n_support_ = solution.n_support
        self.n_iter_ = solution.n_iter

    def _is_fully_given(self) -> bool:
        return self._has_one_kernel() and self.C != "auto"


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
    max_rows : if there are more rows, only a stratified sample of `max_rows` is used, and measured.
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

    _most_classes = 1000  # not tuned; there are then half a million pairs to train

    def decision_function(self, X: ArrayLike) -> Array:
        """Positive for `classes_[1]`; for more classes, each one's least margin over a rival."""
        return self._outputs(self._new_rows(X))

    def _solver(self, data: TrainingData, kernel: GivenKernel) -> SVCSolver:
        return SVCSolver(data, C=self.C, repair=self.repair, amplitude=amplitude_of(kernel))

    def _calibrates(self) -> bool:
        return self.probability

    def _keeps_row_order(self) -> bool:
        # With nothing to tune it is scikit-learn's `SVC`, down to where the solver stops.
        return self._is_fully_given() or super()._keeps_row_order()

    def _outputs(self, rows: Array) -> Array:
        blocks = self._pair_decisions(rows)
        return np.concatenate([one_vs_one(pairs, len(self.classes_)) for _, pairs in blocks])

    def _output_std(self, rows: Array) -> Array:
        self._require_known_shots()
        n_classes = len(self.classes_)
        if self.kernel_.exact:
            return np.zeros((len(rows), n_classes) if n_classes > 2 else len(rows))
        layout = OneVsOne(self.dual_coef_, self.n_support_)
        variance = partial(self._predicting_kernel().dot_variance, Y=self.support_vectors_)
        blocks = self._pair_decisions(rows)
        return np.concatenate([layout.std(pairs, rows[part], variance) for part, pairs in blocks])

    def _pair_decisions(self, X: Array) -> Iterator[tuple[slice, Array]]:
        """For one slice of the rows after another, the decision of each pair of classes."""
        layout = OneVsOne(self.dual_coef_, self.n_support_)
        for rows, block in layout.short_blocks(self._basis(X).blocks()):
            # For a few rows, limiting BLAS's threads would take longer than the product.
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
    epsilon_: float = field(init=False)

    def _solver(self, data: TrainingData, kernel: GivenKernel) -> SVRSolver:
        return SVRSolver(
            data, C=self.C, epsilon=self.epsilon, repair=self.repair, amplitude=amplitude_of(kernel)
        )

    def _store_solution(self, solution: Solution) -> None:
        super()._store_solution(solution)
        self.epsilon_ = cast(SVRSolution, solution).epsilon

    def _needs_own_units(self) -> bool:
        return self.epsilon != "auto"

    def _coefficients(self) -> Array:
        return self.dual_coef_[0]
