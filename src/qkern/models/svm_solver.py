"""Support vector machines on a given Gram matrix: the fit, by libsvm, and its cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern._utils.rows import Array
from qkern._utils.threads import interruptibly
from qkern.models.svm_path import TOLERANCE, predict_path
from qkern.models.targets import bulk_spread
from qkern.selection.calibration import class_scores
from qkern.selection.data import TrainingData
from qkern.selection.one_vs_one import one_vs_one, pair_rows
from qkern.selection.scoring import Trial, row_scores
from qkern.selection.splitting import Fold

C_GRID = (0.3, 3.0, 30.0, 300.0)
TUNING_CLASSES = 30
"""Every held-out row meets every pair of classes, so tuning on all would take cubic time."""
_QUICK_ROWS, _LOGARITHMIC_TUBE = 1000, 0.03


@dataclass(frozen=True)
class SVMSolver:
    Cs: Sequence[float]
    """Rising."""
    epsilon: float = 0.0
    unit: float = 1.0
    """The size of a regression's targets, to which the tolerance is relative."""

    @classmethod
    def of(cls, data: TrainingData, C: float | str = "auto", epsilon: float | str = "auto") -> Self:
        unit = 1.0 if data.classifies else bulk_spread(data)
        # Weights multiply C, so the grid is relative to them, and to a regression's targets.
        grid = [value * unit / float(data.weights.mean()) for value in C_GRID]
        # On a logarithmic scale, a tenth of the spread could be an error of a quarter.
        most = _LOGARITHMIC_TUBE * data.target_scaling.gain if data.target_scaling else np.inf
        tube = min(0.1 * unit, most) if isinstance(epsilon, str) else epsilon
        return cls(grid if isinstance(C, str) else [C], 0.0 if data.classifies else tube, unit)

    def solve(self, gram: Array, data: TrainingData, C: float) -> Any:
        """scikit-learn's fitted `SVC` or `SVR`, to read the solution from."""
        # libsvm squares the targets' units, and never ends if that underflows.
        unit, origin = self.unit, 0 if data.classifies else np.median(data.y)
        svm = (
            SVC(kernel="precomputed", C=C, random_state=0)
            if data.classifies
            else SVR(kernel="precomputed", C=C / unit, epsilon=self.epsilon / unit, tol=TOLERANCE)
        )

        def fit() -> Any:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                svm.fit(gram, (data.y - origin) / unit, sample_weight=data.weights)
            svm.dual_coef_, svm.intercept_ = unit * svm.dual_coef_, unit * svm.intercept_ + origin
            return svm.set_params(**({} if data.classifies else {"epsilon": self.epsilon}))

        return interruptibly(fit) if len(data) > _QUICK_ROWS else fit()


class CrossValidation:
    """A solver on folds. Their problems are set up once, for the matrices of many kernels."""

    def __init__(self, solver: SVMSolver, data: TrainingData, folds: Sequence[Fold]) -> None:
        self.solver, self.data = solver, data
        self.settings = solver.epsilon / solver.unit, np.divide(solver.Cs, solver.unit)
        self.folds = [(test, *self._problems(train)) for train, test in folds]

    def trials(self, gram: Array, **params: Any) -> Iterator[Trial]:
        """One for each C, by accuracy or R²."""
        data = self.data
        for C, outputs in zip(self.solver.Cs, self.held_out(gram), strict=True):
            scores = row_scores(outputs, data)
            if data.classifies:  # equal accuracies are common, and the hinge loss breaks ties
                own = outputs[data.targets > 0] if outputs.ndim == 2 else outputs * (2 * data.y - 1)
                scores -= 1e-6 * (1 - own).clip(0, 2)
            yield Trial(params | {"C": C}, data, outputs, scores)

    def held_out(self, gram: Array) -> Array:
        """For each C, each row's prediction or decision from the fold that leaves it out."""
        n_Cs, n_classes = len(self.solver.Cs), self.data.n_classes
        outputs = np.zeros((n_Cs, len(self.data), *[n_classes] * (n_classes > 2)))
        for test, seen, problems in self.folds:
            paths = [predict_path(gram, test, *problem, *self.settings) for problem in problems]
            if not n_classes:
                outputs[:, test] = seen + self.solver.unit * paths[0]
            elif n_classes == 2:
                outputs[:, test] = paths[0] if paths else 2 * seen - 1
            elif not paths:
                outputs[:, test, seen[0]] = 1
            else:
                scores = class_scores(one_vs_one(np.reshape(paths, (len(paths), -1)).T, len(seen)))
                scores = scores.reshape(n_Cs, len(test), -1)
                # A class that this fold has not seen scores below all others.
                outputs[:, test] = scores.min(axis=2, keepdims=True) - 1
                outputs[:, test[:, None], seen] = scores
        return outputs

    def _problems(self, train: Array) -> tuple[Array, list[tuple[Array, ...]]]:
        """The classes in these rows, or their mean target; and each SVM's rows, targets, bounds."""
        y, weights = self.data.y[train], self.data.weights[train]
        if not self.data.classifies:
            return y.mean(), [(train, (y - y.mean()) / self.solver.unit, -weights, weights)]
        return np.unique(y), [
            (train[rows], 1.0 * signs, *np.sort([0 * signs, signs * weights[rows]], axis=0))
            for rows, signs in pair_rows(y)
        ]
