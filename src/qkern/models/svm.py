"""Support vector machines with a quantum kernel."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from qkern._utils.memory import require_memory
from qkern._utils.params import NON_NEGATIVE, POSITIVE, one_of
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.kernels.base import Kernel
from qkern.models import multiclass, svm_solver
from qkern.models.base import CLASS_WEIGHT, new_rows
from qkern.models.kernel_machine import KernelMachine, Training
from qkern.models.svm_solver import Margin
from qkern.selection import splitting as selection

C_GRID = (0.3, 3.0, 30.0, 300.0)


class _SupportVectorMachine(KernelMachine):
    C: float | str

    _parameter_constraints = KernelMachine._parameter_constraints | {
        "C": [POSITIVE, one_of("auto")]
    }

    def _fit(self, data: Training, margin: Margin | None, calibrate: bool = False) -> None:
        n_rows = len(data.X)
        require_memory(
            8 * n_rows**2,
            f"The kernel matrix of {n_rows:,} training rows",
            "Use QuantumRidgeClassifier or QuantumRidge, which stream the rows past landmarks.",
        )
        # Tuning on a fifth of many rows costs about as much as the final fit. Each pair of classes
        # is a problem of its own, and too few rows of it would favour too smooth a kernel.
        least = 1000 if margin else 500 * len(np.unique(data.y))
        rng = selection.generator(self.random_state)
        chosen = selection.subsample(data.strata, min(max(least, n_rows // 5), 4000), rng)
        part = data.take(chosen)
        folds = selection.folds(part.X, part.strata, selection.fold_count(len(chosen)), rng)
        # Weights multiply C, so the grid is relative to them, and to a regression's targets.
        unit = (margin.unit if margin else 1) / float(data.weights.mean())
        Cs = [unit * C for C in C_GRID] if isinstance(self.C, str) else [self.C]

        def held_out(gram: Array, values: list[float]) -> Array:
            return svm_solver.held_out(gram, part.y, part.weights, folds, values, margin)

        def row_scores(kernel: Kernel) -> Array:
            square = kernel(part.X) if self.kernel is None else gram[np.ix_(chosen, chosen)]
            return svm_solver.row_scores(held_out(square, Cs), part.y)

        self._fit_given_kernel(data)
        if self.kernel is None:
            self.C_ = self._choose(data, "C", Cs, row_scores, part.weights)
        gram, repair = self._training_matrix(data.X)
        if self.kernel is not None:
            self.C_ = self._choose(data, "C", Cs, row_scores, part.weights) if Cs[1:] else Cs[0]

        fit = svm_solver.solve(gram, data.y, data.weights, self.C_, margin)
        if repair is not None:
            for entries in svm_solver.pair_entries(fit.dual_coef, fit.n_support):
                support = fit.support[entries[1]]
                fit.dual_coef[entries] = repair.weights(support, fit.dual_coef[entries])
        self.support_, self.support_vectors_ = data.positions[fit.support], data.X[fit.support]
        _, self.dual_coef_, self.intercept_, self.n_support_, self.n_iter_ = fit
        if calibrate:
            (scores,) = held_out(gram[np.ix_(chosen, chosen)], [self.C_])
            self.temperature_ = multiclass.fit_temperature(scores, part.y, part.weights)


class QuantumSVC(multiclass.CalibratedClassifier, _SupportVectorMachine):
    """The quantum kernel classifier of Havlíček et al. Several classes go one against one.

    Parameters
    ----------
    kernel : used exactly as given. With None, the model scales the columns and chooses a kernel.
    C : used exactly as given, or "auto" to choose it by cross-validation.
    class_weight : "balanced", or a weight for each class.
    probability : whether to calibrate `predict_proba`, by temperature scaling on held-out rows.
    repair : whether a sampled or noisy training matrix is made positive semidefinite.
    random_state : seeds the folds, and the subsample that tunes on many rows.

    Attributes
    ----------
    kernel_, C_, cv_results_ : what was chosen, and from what. `kernel_` takes raw rows.
    support_, support_vectors_, dual_coef_, intercept_ : the solution.
    """

    _parameter_constraints = _SupportVectorMachine._parameter_constraints | {
        "class_weight": CLASS_WEIGHT,
        "probability": ["boolean"],
    }

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        C: float | str = "auto",
        class_weight: Any = None,
        probability: bool = False,
        repair: bool = True,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.class_weight = class_weight
        self.probability = probability
        self.repair = repair
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(self._training(X, y, sample_weight), None, self.probability)
        return self

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`; for more classes, each one's least margin over a rival."""
        blocks = self._pair_decisions(X)
        return np.concatenate([multiclass.one_vs_one(b, len(self.classes_)) for b in blocks])

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision; 0 on an exact backend."""
        pairs = np.concatenate(list(self._pair_decisions(X)))
        return multiclass.one_vs_one_std(pairs, super().decision_std(X), len(self.classes_))

    def _pair_decisions(self, X: Any) -> Iterator[Array]:
        rows = new_rows(self, X)
        for _, block in self.kernel_.blocks(rows, self.support_vectors_):
            with serial_blas():
                pairs = svm_solver.pair_decisions(
                    block, self.dual_coef_, self.n_support_, self.intercept_
                )
            yield pairs

    def _weights(self) -> Array:
        weights = np.zeros((len(self.support_), len(self.intercept_)))
        for pair, entries in enumerate(svm_solver.pair_entries(self.dual_coef_, self.n_support_)):
            weights[entries[1], pair] = self.dual_coef_[entries]
        return weights


class QuantumSVR(RegressorMixin, _SupportVectorMachine):
    """Support vector regression with a quantum kernel. It tunes itself as `QuantumSVC` does.

    Errors within `epsilon`, in the target's units, cost nothing. "auto" is a tenth of the target's
    standard deviation, and is then in `epsilon_`.
    """

    _parameter_constraints = _SupportVectorMachine._parameter_constraints | {
        "epsilon": [NON_NEGATIVE, one_of("auto")]
    }

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        C: float | str = "auto",
        epsilon: float | str = "auto",
        repair: bool = True,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.epsilon = epsilon
        self.repair = repair
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._training(X, y, sample_weight)
        spread = float(data.y.std()) or 1.0
        self.epsilon_ = 0.1 * spread if isinstance(self.epsilon, str) else self.epsilon
        self._fit(data, Margin(self.epsilon_, spread))
        if not len(self.support_):  # every target is inside the tube, and a kernel needs a row
            self.support_, self.support_vectors_ = data.positions[:1], data.X[:1].copy()
            self.dual_coef_ = np.zeros((1, 1))
        return self

    def predict(self, X: Any) -> Array:
        return self._outputs(X)

    def _weights(self) -> Array:
        return self.dual_coef_[0]
