"""Kernel ridge models: exact on few rows, and streamed past landmarks on many."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.linalg import solve
from sklearn.base import RegressorMixin

from qkern._utils.memory import require_memory
from qkern._utils.params import COUNT, POSITIVE, one_of
from qkern._utils.rows import Array
from qkern.backends.plan import Plan
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.models.base import CLASS_WEIGHT
from qkern.models.kernel_machine import KernelMachine, Training
from qkern.models.least_squares import LeastSquares
from qkern.models.multiclass import CalibratedClassifier, fit_temperature
from qkern.selection import splitting as selection

ALPHA_GRID = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
_MOST_EXACT_ROWS, _LANDMARKS = 4000, 1000
_TUNING_ROWS = 800


class _KernelRidge(KernelMachine):
    alpha: float | str
    n_landmarks: int | str

    _parameter_constraints = KernelMachine._parameter_constraints | {
        "alpha": [POSITIVE, one_of("auto")],
        "n_landmarks": [COUNT, one_of("auto")],
    }

    def _n_landmarks(self, n_rows: int) -> int:
        if isinstance(self.n_landmarks, str):
            return n_rows if n_rows <= _MOST_EXACT_ROWS else _LANDMARKS
        return min(self.n_landmarks, n_rows)

    def _plan_matrices(self, kernel: Kernel, X: Array) -> Plan:
        count = self._n_landmarks(len(X))
        if count == len(X):
            return kernel.plan(X)
        streamed = kernel.plan(X[count:], X[:count])
        # The strips of this matrix are used up as they come.
        held = streamed.memory_bytes - 8 * (len(X) - count) * count + _bytes_to_solve(count)
        return kernel.plan(X[:count]) + replace(streamed, memory_bytes=held)

    def _fit(self, data: Training, targets: Array, calibrate: bool = False) -> None:
        """Fit targets of shape (rows,) or (rows, outputs)."""
        count = self._n_landmarks(len(data.X))
        require_memory(
            _bytes_to_solve(count), f"A ridge model of {count:,} landmarks", "Lower n_landmarks."
        )
        rng = selection.generator(self.random_state)
        landmarks = selection.subsample(data.strata, count, rng)
        columns = targets.reshape(len(targets), -1)
        # A given kernel may be on a device, so it is tuned on entries that the fit needs anyway.
        pool = np.arange(len(data.X)) if self.kernel is None else landmarks
        chosen = _distinct(data.X, pool[selection.subsample(data.strata[pool], _TUNING_ROWS, rng)])
        unit = float(data.weights.mean())
        alphas = [unit * a for a in ALPHA_GRID] if isinstance(self.alpha, str) else [self.alpha]

        def held_out_errors(kernel: Kernel, values: list[float]) -> Array:
            among = np.searchsorted(landmarks, chosen)
            square = kernel(data.X[chosen]) if self.kernel is None else gram[np.ix_(among, among)]
            return leave_one_out_errors(square, columns[chosen], data.weights[chosen], values)

        def row_scores(kernel: Kernel) -> Array:
            return self._row_scores(columns[chosen], held_out_errors(kernel, alphas))

        self._fit_given_kernel(data)
        if self.kernel is None:
            self.alpha_ = self._choose(data, "alpha", alphas, row_scores, data.weights[chosen])
        gram, repair = self._training_matrix(data.X[landmarks])
        if self.kernel is not None:
            self.alpha_ = alphas[0]
            if alphas[1:]:
                self.alpha_ = self._choose(data, "alpha", alphas, row_scores, data.weights[chosen])
        if count < len(data.X):
            measured = gram if repair is None else repair.measured
            coef, bias = self._solve_streamed(measured, landmarks, data, columns)
        else:
            coef, bias = _solve_exact(gram, columns, self.alpha_ / data.weights)
            coef = coef if repair is None else repair.weights(landmarks, coef)
        self.support_, self.support_vectors_ = data.positions[landmarks], data.X[landmarks]
        self.dual_coef_, self.intercept_ = coef.reshape(-1, *targets.shape[1:]), bias
        if calibrate:
            errors = held_out_errors(self.kernel_, [self.alpha_]).reshape(targets[chosen].shape)
            decisions = targets[chosen] - errors
            self.temperature_ = fit_temperature(decisions, data.y[chosen], data.weights[chosen])

    def _solve_streamed(
        self, gram: Array, landmarks: Array, data: Training, targets: Array
    ) -> tuple[Array, Array]:
        others = np.delete(np.arange(len(data.X)), landmarks)
        blocks = self.kernel_.blocks(data.X[others], data.X[landmarks])
        problem = LeastSquares.empty(len(landmarks), targets.shape[1])
        problem.add(gram, targets[landmarks], data.weights[landmarks])
        problem.add_blocks(blocks, targets[others], data.weights[others])
        return problem.solve(self.alpha_, transform=inverse_root(gram))

    def _row_scores(self, targets: Array, errors: Array) -> Array:
        """Each row's share of R²."""
        return 1 - np.square(errors / (targets.std() or 1)).mean(axis=2)

    def _weights(self) -> Array:
        return self.dual_coef_


def _bytes_to_solve(n_landmarks: int) -> int:
    return 6 * 8 * n_landmarks**2


def _distinct(X: Array, rows: Array) -> Array:
    """Those of the rows that repeat no earlier one. A twin would give a left-out row away."""
    return rows[np.sort(np.unique(X[rows], axis=0, return_index=True)[1])]


def _solve_exact(gram: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
    """(K + diag(ridges))·c + b = y with Σc = 0, which leaves the bias unpenalised."""
    system = gram + np.diag(ridges)
    solved = solve(system, np.column_stack([np.ones(len(gram)), targets]), overwrite_a=True)
    bias = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
    return solved[:, 1:] - np.outer(solved[:, 0], bias), bias


def leave_one_out_errors(gram: Array, targets: Array, weights: Array, alphas: list[float]) -> Array:
    """Each target less its prediction by the fit to all other rows: (alphas, rows, outputs).

    It is c_i / G_ii, where G takes targets to coefficients. One eigendecomposition gives every G.
    """
    errors = np.zeros((len(alphas), *targets.shape))
    if len(gram) < 2:
        return errors
    roots = np.sqrt(weights)[:, None]
    spectrum, vectors = np.linalg.eigh(roots * gram * roots.T)
    vectors *= roots
    moments, squares = vectors.T @ np.column_stack([np.ones(len(gram)), targets]), vectors**2
    for index, alpha in enumerate(alphas):
        inverse = 1 / (np.maximum(spectrum, 0) + alpha)
        ones, solved = np.split(vectors @ (inverse[:, None] * moments), [1], axis=1)
        coefficients = solved - ones * solved.sum(axis=0) / ones.sum()
        errors[index] = coefficients / ((squares @ inverse)[:, None] - ones**2 / ones.sum())
    return errors


class QuantumRidge(RegressorMixin, _KernelRidge):
    """Minimises Σ w_i·(f(x_i) − y_i)² + α·‖f − b‖², in the kernel's norm.

    Parameters
    ----------
    kernel : used exactly as given. With None, the model scales the columns and chooses a kernel.
    alpha : used exactly as given, or "auto" to choose it by leave-one-out on a subsample.
    n_landmarks : the rows that f is built from. With no more rows than that the fit is exact.
        Otherwise the rows stream past, in time and memory linear in their number. "auto" is exact
        up to 4,000 rows, and then takes 1,000.
    repair : whether a sampled or noisy training matrix is made positive semidefinite.
    random_state : seeds the landmarks and the subsample.

    Attributes
    ----------
    kernel_, alpha_, cv_results_ : what was chosen, and from what. `kernel_` takes raw rows.
    support_, support_vectors_, dual_coef_, intercept_ : the landmarks, and the solution.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        alpha: float | str = "auto",
        n_landmarks: int | str = "auto",
        repair: bool = True,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.n_landmarks = n_landmarks
        self.repair = repair
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._training(X, y, sample_weight)
        self._fit(data, data.y)
        return self

    def predict(self, X: Any) -> Array:
        return self._outputs(X)


class QuantumRidgeClassifier(CalibratedClassifier, _KernelRidge):
    """`QuantumRidge` on targets of +1 for a row's class and −1 for the others.

    It is the classifier for more rows than an SVM's matrix allows. `class_weight` and
    `probability` are those of `QuantumSVC`.
    """

    _parameter_constraints = _KernelRidge._parameter_constraints | {
        "class_weight": CLASS_WEIGHT,
        "probability": ["boolean"],
    }

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        alpha: float | str = "auto",
        n_landmarks: int | str = "auto",
        class_weight: Any = None,
        probability: bool = False,
        repair: bool = True,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.n_landmarks = n_landmarks
        self.class_weight = class_weight
        self.probability = probability
        self.repair = repair
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._training(X, y, sample_weight)
        n_classes = len(self.classes_)
        members = data.y == 1 if n_classes == 2 else data.y[:, None] == np.arange(n_classes)
        self._fit(data, np.where(members, 1.0, -1.0), self.probability)
        return self

    def decision_function(self, X: Any) -> Array:
        """Positive for `classes_[1]`; for more classes, a score for each."""
        return self._outputs(X)

    def _row_scores(self, targets: Array, errors: Array) -> Array:
        """One less the squared hinge loss: smoother than accuracy, and no row is too right."""
        return 1 - np.square(np.maximum(targets * errors, 0)).mean(axis=2)
