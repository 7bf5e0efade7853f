"""Support vector machines on a given Gram matrix: the fit, by libsvm, and its cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern._utils.threads import interruptibly
from qkern.models.svm_path import TOLERANCE, solve_path
from qkern.selection.calibration import class_scores
from qkern.selection.data import TrainingData
from qkern.selection.one_vs_one import class_pairs, one_vs_one, pair_rows
from qkern.selection.scoring import Trial, row_scores
from qkern.selection.splitting import Fold

C_GRID = (0.3, 3.0, 30.0, 300.0)
_QUICK_ROWS = 1000


@dataclass(frozen=True)
class SVMSolver:
    Cs: Sequence[float]
    """Rising."""
    epsilon: float = 0.0
    unit: float = 1.0
    """The size of a regression's targets, to which the tolerance is relative."""

    @classmethod
    def of(cls, data: TrainingData, C: float | str = "auto", epsilon: float | str = "auto") -> Self:
        unit = 1.0 if data.classifies else data.spread
        # Weights multiply C, so the grid is relative to them, and to a regression's targets.
        grid = [value * unit / float(data.weights.mean()) for value in C_GRID]
        tube = 0.1 * unit if isinstance(epsilon, str) else epsilon
        return cls(grid if isinstance(C, str) else [C], 0.0 if data.classifies else tube, unit)

    def solve(self, gram: Array, data: TrainingData, C: float) -> Any:
        """scikit-learn's fitted `SVC` or `SVR`."""
        svm = (
            SVC(kernel="precomputed", C=C, random_state=0)
            if data.classifies
            else SVR(kernel="precomputed", C=C, epsilon=self.epsilon, tol=TOLERANCE * self.unit)
        )

        def fit() -> Any:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                return svm.fit(gram, data.y, sample_weight=data.weights)

        return interruptibly(fit) if len(data) > _QUICK_ROWS else fit()

    def trials(
        self, gram: Array, data: TrainingData, folds: Sequence[Fold], **params: Any
    ) -> Iterator[Trial]:
        """One for each C, by accuracy or R²."""
        for C, outputs in zip(self.Cs, self.held_out(gram, data, folds), strict=True):
            scores = row_scores(outputs, data)
            if data.classifies:  # equal accuracies are common, and the hinge loss breaks ties
                own = class_scores(outputs)[np.arange(len(data)), data.y]
                scores -= 1e-6 * np.clip(1 - own * (2 if data.n_classes == 2 else 1), 0, 2)
            yield Trial(params | {"C": C}, data, outputs, scores)

    def held_out(self, gram: Array, data: TrainingData, folds: Sequence[Fold]) -> Array:
        """For each C, each row's prediction or decision from the fold that leaves it out."""
        y, n_Cs = data.y, len(self.Cs)
        outputs = np.zeros((n_Cs, len(y), data.n_classes or 1))

        def path(train: Array, test: Array, targets: Array) -> Array:
            limits = data.weights[train]
            bounds = (
                np.sort([0 * limits, targets * limits], 0) if data.classifies else (-limits, limits)
            )
            square, block = (_submatrix(gram, rows, train) for rows in (train, test))
            epsilon, Cs = self.epsilon / self.unit, np.divide(self.Cs, self.unit)
            coefficients, biases = solve_path(square, targets, *bounds, epsilon, Cs)
            return coefficients @ block.T + biases[:, None]

        for train, test in folds:
            if not data.classifies:
                mean = y[train].mean()
                values = path(train, test, (y[train] - mean) / self.unit)
                outputs[:, test, 0] = mean + self.unit * values
                continue
            seen = np.unique(y[train])
            if len(seen) == 1:
                outputs[:, test, seen[0]] = 1
                continue
            problems = pair_rows(y[train], seen[class_pairs(len(seen))])
            pairs = [path(train[rows], test, 1.0 * signs).ravel() for rows, signs in problems]
            scores = class_scores(one_vs_one(np.transpose(pairs), len(seen)))
            scores = scores.reshape(n_Cs, len(test), -1)
            # A class that this fold has not seen scores below all others.
            outputs[:, test] = scores.min(axis=2, keepdims=True) - 1
            outputs[:, test[:, None], seen] = scores
        if data.n_classes == 2:
            return outputs[..., 1] - outputs[..., 0]
        return outputs if data.classifies else outputs[..., 0]


@compiled
def _submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = matrix[rows[i], columns[j]]
    return out
