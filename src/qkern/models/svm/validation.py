"""Cross-validation of support vector machines, along a path of C."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.training.weights import TargetNoise, distinct_rows, evidence
from qkern.learning.calibration import class_scores
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import one_vs_one, pair_rows
from qkern.learning.scoring import Trial
from qkern.learning.splitting import Fold
from qkern.models.matrices import TrainingMatrices
from qkern.models.svm.grid import SVMGrid
from qkern.models.svm.path import DualProblem, predict_path
from qkern.models.validation import KernelValidation, Setting

TUNING_CLASSES = 30
"""Not tuned. Each held-out row meets every pair of classes, so all would take cubic time."""

# The size of the sample, which is not tuned. Each pair of classes is a problem of its own, and too
# few rows of it would favour too smooth a kernel.
_ROWS_A_CLASS = 500
_REGRESSION_ROWS = 1000
_ONE_ROW_IN = 5
"""Tuning on a fifth of many rows costs about as much as the final fit."""
_MOST_ROWS = 4000

# The figures are for the default SVMs, on twelve public tables of up to 400 training rows, by
# their mean accuracy or R² on the other rows.
_EPSILON_PER_NOISE = 0.35
"""Epsilon over the noise's standard deviation. Half of it loses .007, and twice loses .001."""
_HINGE_WEIGHT = 1e-6
"""The hinge loss only breaks ties, so it must count for less than one row of the sample."""

_NOISE_ROWS = 400
"""The rows from which the final epsilon's noise is estimated. Not tuned: it limits the time."""
_NOISE_RIDGES = np.geomspace(1e-3, 3, 8)
"""The ratios of noise to signal that this estimate tries, about threefold apart."""


class _Multiples(NamedTuple):
    """Values of C, as multiples of the natural C for a kernel's noise."""

    tried: tuple[float, ...]
    """The values to try for a kernel with learned weights. Halving or doubling them moves the score
    by under 0.004."""
    likeliest: float
    """The value among `tried` that is chosen, unless another clearly beats it."""
    most_for_rival: float
    """A larger C is slow, and seldom wins. Halving or doubling this moves the score under .002."""


_FOR_CLASSES = _Multiples(tried=(0.04, 0.15, 0.6, 2.0, 10.0), likeliest=2.0, most_for_rival=30)
_FOR_REGRESSION = _Multiples(tried=(0.3, 1.2), likeliest=1.2, most_for_rival=8)


def epsilon_for(gram: Array, data: TrainingData) -> float:
    """The epsilon that suits the noise which this kernel matrix leaves in the targets."""
    rows, _ = distinct_rows(data, _NOISE_ROWS)
    _, noise = evidence(gram[np.ix_(rows, rows)], data.take(rows), _NOISE_RIDGES)
    return _EPSILON_PER_NOISE * noise.deviation


class SVMValidation(KernelValidation):
    """Cross-validation of an SVM, on values of C that follow the noise that a kernel leaves."""

    most_classes = TUNING_CLASSES

    def __init__(
        self,
        data: TrainingData,
        matrices: TrainingMatrices,
        grid: SVMGrid,
        rng: np.random.Generator,
        *,
        tunes_C: bool,
        tunes_epsilon: bool = False,
    ) -> None:
        super().__init__(data, matrices, [{"C": C} for C in grid.Cs], rng)
        self.svm_grid = grid
        self.tunes_C = tunes_C
        self.tunes_epsilon = tunes_epsilon
        self.multiples = _FOR_CLASSES if data.classifies else _FOR_REGRESSION

    def sample_size(self) -> int:
        pool = self.pool
        fewest = _ROWS_A_CLASS * pool.n_classes if pool.classifies else _REGRESSION_ROWS
        return min(max(fewest, len(pool) // _ONE_ROW_IN), _MOST_ROWS)

    def settings_for_rival(self, noise: TargetNoise) -> list[Setting]:
        most = self.multiples.most_for_rival * self._natural_C(noise)
        smallest, *others = self.grid
        return [smallest] + [setting for setting in others if setting["C"] <= most]

    def settings_for_learned(self, noise: TargetNoise) -> tuple[list[Setting], int]:
        if self.tunes_C:
            Cs = [multiple * self._natural_C(noise) for multiple in self.multiples.tried]
            likeliest_position = self.multiples.tried.index(self.multiples.likeliest)
        else:
            Cs = list(self.svm_grid.Cs)
            likeliest_position = 0
        settings = [{"C": C} for C in Cs]
        if self.tunes_epsilon:
            for setting in settings:
                setting["epsilon"] = _EPSILON_PER_NOISE * noise.deviation
        return settings, likeliest_position

    def held_out(self, gram: Array, settings: list[Setting], folds: Sequence[Fold]) -> Array:
        grid = replace(
            self.svm_grid,
            Cs=[setting["C"] for setting in settings],
            epsilon=settings[0].get("epsilon", self.svm_grid.epsilon),
        )
        return CrossValidation(grid, self.sample, folds).held_out(gram)

    def trials(self, kernel: Kernel, settings: list[Setting], outputs: Array) -> Iterator[Trial]:
        """The trials name only C, as each part of the folds had an epsilon of its own."""
        return super().trials(kernel, [{"C": setting["C"]} for setting in settings], outputs)

    def row_scores(self, outputs: Array) -> Array:
        """R² or accuracy. Equal accuracies are common, so the hinge loss breaks their ties."""
        scores = super().row_scores(outputs)
        data = self.sample
        if not data.classifies:
            return scores
        margins = outputs * (2 * data.y - 1) if outputs.ndim == 1 else outputs[data.targets > 0]
        return scores - _HINGE_WEIGHT * (1 - margins).clip(0, 2)

    def _natural_C(self, noise: TargetNoise) -> float:
        """The C at which the SVM's coefficients may grow as large as a ridge model's would.

        A ridge model's coefficients are its residuals over its penalty. A label's residual is about
        1.
        """
        residual = 1.0 if self.sample.classifies else noise.deviation
        return residual / noise.ridge / float(self.pool.weights.mean())


class _FoldProblems(NamedTuple):
    """One fold, set up for `predict_path`."""

    train: Array
    test: Array
    problems: list[DualProblem]
    """The one of a regression, or one for each pair of the classes in `train`."""


class CrossValidation:
    """SVMs on folds, for each C. The problems are set up once, for the matrices of many kernels."""

    def __init__(self, grid: SVMGrid, data: TrainingData, folds: Sequence[Fold]) -> None:
        self.grid = grid
        self.data = data
        self.folds = [_FoldProblems(train, test, self._problems(train)) for train, test in folds]

    def held_out(self, gram: Array) -> Array:
        """For each C, each row's prediction or decision from the fold that leaves it out."""
        grid, data = self.grid, self.data
        Cs = np.divide(grid.Cs, grid.unit)
        epsilon = grid.epsilon / grid.unit
        shape = (len(data), data.n_classes) if data.n_classes > 2 else (len(data),)
        outputs = np.zeros((len(Cs), *shape))
        for train, test, problems in self.folds:
            paths = [predict_path(gram, test, problem, epsilon, Cs) for problem in problems]
            y = data.y[train]
            if not data.classifies:
                outputs[:, test] = y.mean() + grid.unit * paths[0]
            elif not paths:  # the fold has seen one class, and so predicts it for every row
                outputs[:, test] = _certain_decision(y[0], data.n_classes)
            elif data.n_classes == 2:
                outputs[:, test] = paths[0]
            else:
                outputs[:, test] = _scores_from_pairs(paths, np.unique(y), data.n_classes)
        return outputs

    def _problems(self, train: Array) -> list[DualProblem]:
        """The SVMs that a fold with these training rows solves."""
        y, weights = self.data.y[train], self.data.weights[train]
        if not self.data.classifies:
            targets = (y - y.mean()) / self.grid.unit
            return [DualProblem(train, targets, lower=-weights, upper=weights)]
        problems = []
        for rows, signs in pair_rows(y):
            bounds = signs * weights[rows]
            lower, upper = np.minimum(bounds, 0), np.maximum(bounds, 0)
            problems.append(DualProblem(train[rows], signs.astype(float), lower, upper))
        return problems


def _certain_decision(code: int, n_classes: int) -> Array | int:
    """A row's decision in favour of the class with this number."""
    if n_classes == 2:
        return 2 * code - 1
    return np.eye(n_classes)[code]


def _scores_from_pairs(paths: list[Array], seen: Array, n_classes: int) -> Array:
    """Scores of shape (Cs, rows, classes), from the decisions of each pair of `seen` classes.

    A class that was not seen scores below all others.
    """
    n_Cs, n_rows = paths[0].shape
    pair_decisions = np.reshape(paths, (len(paths), -1)).T
    seen_scores = class_scores(one_vs_one(pair_decisions, len(seen))).reshape(n_Cs, n_rows, -1)
    scores = np.repeat(seen_scores.min(axis=2, keepdims=True) - 1, n_classes, axis=2)
    scores[:, :, seen] = seen_scores
    return scores
