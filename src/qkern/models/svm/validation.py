"""Cross-validation of support vector machines, along a path of C."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.training.weights import TargetNoise, distinct_rows, evidence
from qkern.learning.calibration import class_scores
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import one_vs_one, pair_rows
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.splitting import Fold
from qkern.models.many_classes import near_classes
from qkern.models.svm.path import predict_path
from qkern.models.svm.solver import TUNING_CLASSES, SVMSolver
from qkern.models.tuning import Settings, Validation

_CLASS_FACTORS, _TARGET_FACTORS = (0.04, 0.15, 0.6, 2.0, 10.0), (0.3, 1.2)
_TUBE, _MOST_CLASS_FACTOR, _MOST_TARGET_FACTOR = 0.35, 30, 8
_TUBE_ROWS, _TUBE_RIDGES = 400, np.geomspace(1e-3, 3, 8)


def tube_for(gram: Array, data: TrainingData) -> float:
    """The epsilon that suits the noise which this kernel leaves in the targets."""
    rows, _ = distinct_rows(data, _TUBE_ROWS)
    return _TUBE * evidence(gram[np.ix_(rows, rows)], data.take(rows), _TUBE_RIDGES)[1].deviation


class SVMValidation(Validation):
    """A ridge model's coefficients are its residuals over the penalty, and C bounds an SVM's.

    So C goes by the noise over the penalty, where a label's noise is about 1.
    """

    def __init__(
        self, solver: SVMSolver, data: TrainingData, is_auto: set[str], rng: np.random.Generator
    ) -> None:
        # Tuning on a fifth of many rows costs about as much as the final fit. Each pair of classes
        # is a problem of its own, and too few rows of it would favour too smooth a kernel.
        near, self.pool = near_classes(data, TUNING_CLASSES, rng)
        most = min(max(500 * self.pool.n_classes or 1000, len(self.pool) // 5), 4000)
        self.rows = self.pool.subsample(most, rng)
        self.sample, self.among_all = self.pool.take(self.rows), near[self.rows]
        self.folds, self.solver, self.is_auto = self.sample.folds(rng), solver, is_auto

    def settings(self, noise: TargetNoise | None = None) -> Settings:
        """A C that is far too large for the noise takes most of the time, and never wins."""
        Cs = self.solver.Cs
        factor = _MOST_CLASS_FACTOR if self.sample.classifies else _MOST_TARGET_FACTOR
        most = max(Cs[0], factor * self._natural_C(noise)) if noise else np.inf
        return [{"C": C} for C in Cs if most >= C]

    def settings_around(self, noise: TargetNoise) -> tuple[Settings, int]:
        tube = {"epsilon": _TUBE * noise.deviation} if "epsilon" in self.is_auto else {}
        if "C" not in self.is_auto:
            return [{"C": self.solver.Cs[0]} | tube], 0
        factors, best = (_CLASS_FACTORS, 3) if self.sample.classifies else (_TARGET_FACTORS, 1)
        return [{"C": factor * self._natural_C(noise)} | tube for factor in factors], best

    def held_out(self, gram: Array, settings: Settings, folds: Sequence[Fold]) -> Array:
        Cs, epsilon = [s["C"] for s in settings], settings[0].get("epsilon", self.solver.epsilon)
        solver = replace(self.solver, Cs=Cs, epsilon=epsilon)
        return CrossValidation(solver, self.sample, folds).held_out(gram)

    def trials(self, kernel: Kernel, settings: Settings, outputs: Array) -> Iterator[Trial]:
        return super().trials(kernel, [{"C": setting["C"]} for setting in settings], outputs)

    def row_scores(self, outputs: Array) -> Array:
        data, scores = self.sample, row_scores(outputs, self.sample)
        if data.classifies:  # equal accuracies are common, and the hinge loss breaks ties
            own = outputs[data.targets > 0] if outputs.ndim == 2 else outputs * (2 * data.y - 1)
            scores -= 1e-6 * (1 - own).clip(0, 2)
        return scores

    def _natural_C(self, noise: TargetNoise) -> float:
        residual = 1.0 if self.sample.classifies else noise.deviation
        return residual / noise.ridge / float(self.pool.weights.mean())


class CrossValidation:
    """A solver on folds. Their problems are set up once, for the matrices of many kernels."""

    def __init__(self, solver: SVMSolver, data: TrainingData, folds: Sequence[Fold]) -> None:
        self.solver, self.data = solver, data
        self.settings = solver.epsilon / solver.unit, np.divide(solver.Cs, solver.unit)
        self.folds = [(test, *self._problems(train)) for train, test in folds]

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
            mean = np.asarray(y.mean())
            return mean, [(train, (y - mean) / self.solver.unit, -weights, weights)]
        return np.unique(y), [
            (train[rows], 1.0 * signs, *np.sort([0 * signs, signs * weights[rows]], axis=0))
            for rows, signs in pair_rows(y)
        ]
