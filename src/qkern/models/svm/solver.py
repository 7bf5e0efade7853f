"""The solvers of the support vector classifier and regressor."""

from dataclasses import dataclass

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.params import Auto, Seed
from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.radial import FeatureKernel
from qkern.learning.calibration import fit_temperature
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import OneVsOne, one_vs_one
from qkern.learning.scoring import Trial
from qkern.learning.splitting import Fold, generator
from qkern.models.matrices import TrainingMatrices
from qkern.models.solver import Solution, Solver
from qkern.models.svm.grid import SVMGrid
from qkern.models.svm.libsvm import fit_svc, fit_svr
from qkern.models.svm.validation import TUNING_CLASSES, SVMValidation, epsilon_for
from qkern.models.validation import Setting

# Not tuned: these hold out enough rows to fit one number, and leave most of them to train on.
_CALIBRATION_FOLDS = 5
_MOST_CALIBRATION_ROWS = 400


@dataclass(frozen=True)
class SVMSolution(Solution):
    """A solution by libsvm, with the C that it was found for."""

    C: float
    n_support: Array
    """The number of support vectors in each class. A regression has one entry."""
    n_iter: Array | int
    """The solver's iterations: for each pair of classes, or one number for a regression."""


@dataclass(frozen=True)
class SVRSolution(SVMSolution):
    """A regression's solution, in which errors within `epsilon` cost nothing."""

    epsilon: float


class SVCSolver(Solver):
    """A support vector classifier for each pair of classes."""

    def __init__(self, data: TrainingData, *, C: float | Auto, repair: bool, amplitude: float):
        self.data = data
        self.matrices = TrainingMatrices(data.X, repair=repair)
        self.grid = SVMGrid.of(data, C, amplitude=amplitude)
        self.settings = [{"C": value} for value in self.grid.Cs]
        self.tunes_C = C == "auto"

    def validation(self, rng: np.random.Generator) -> SVMValidation:
        return SVMValidation(self.data, self.matrices, self.grid, rng, tunes_C=self.tunes_C)

    def solve(self, kernel: Kernel, setting: Setting) -> SVMSolution:
        gram = self.matrices.gram(kernel)
        svc = fit_svc(gram.matrix, self.data, setting["C"])
        # With more than two classes, scikit-learn's decisions favour the first class of a pair.
        sign = -1 if self.data.n_classes > 2 else 1
        dual_coef = sign * svc.dual_coef_
        if gram.matrix is not gram.measured:  # it was repaired, and new rows will not be
            for coef_rows, centers in OneVsOne(dual_coef, svc.n_support_).entries:
                of_pair = dual_coef[coef_rows, centers]
                dual_coef[coef_rows, centers] = gram.weights(svc.support_[centers], of_pair)
        return SVMSolution(
            support=svc.support_,
            centers=self.data.X[svc.support_],
            dual_coef=dual_coef,
            intercept=sign * svc.intercept_,
            C=setting["C"],
            n_support=svc.n_support_,
            n_iter=svc.n_iter_,
        )

    def calibrate(self, best: Trial, random_state: Seed) -> float:
        """The temperature, from tuning's held-out rows, or a new fit if they lack classes."""
        data = self.data
        if data.n_classes <= TUNING_CLASSES:
            return best.temperature()
        gram = self.matrices.gram(best.params["kernel"]).matrix
        train, test = _calibration_split(data, generator(random_state))
        require_memory(8 * len(train) ** 2, "Calibrating so many classes", "Set probability=False.")
        svc = fit_svc(gram[np.ix_(train, train)], data.take(train), best.params["C"])
        layout = OneVsOne(-svc.dual_coef_, svc.n_support_)
        basis = gram[np.ix_(test, train[svc.support_])]
        decisions = [
            one_vs_one(layout.sums(block) - svc.intercept_, data.n_classes)
            for _, block in layout.short_blocks([(slice(0, len(test)), basis)])
        ]
        return fit_temperature(np.concatenate(decisions), data.y[test], data.weights[test])


def _calibration_split(data: TrainingData, rng: np.random.Generator) -> Fold:
    """A few rows to hold out, and the rows to train on, which include some of every class."""
    fold_train, fold_test = data.folds(rng, _CALIBRATION_FOLDS)[0]
    test = rng.permutation(fold_test)[:_MOST_CALIBRATION_ROWS]
    if data.order is not None:
        train = fold_train  # it keeps its distance in time
    elif data.groups is not None:
        train = np.flatnonzero(~np.isin(data.groups, data.groups[test]))
    else:
        train = np.delete(np.arange(len(data)), test)
    of_unseen_classes = np.flatnonzero(~np.isin(data.y, data.y[train]))
    return np.union1d(train, of_unseen_classes), test


class SVRSolver(Solver):
    """Support vector regression, in which errors within epsilon cost nothing."""

    def __init__(
        self,
        data: TrainingData,
        *,
        C: float | Auto,
        epsilon: float | Auto,
        repair: bool,
        amplitude: float,
    ) -> None:
        self.data = data
        self.matrices = TrainingMatrices(data.X, repair=repair)
        self.grid = SVMGrid.of(data, C, epsilon, amplitude)
        self.settings = [{"C": value} for value in self.grid.Cs]
        self.tunes_C = C == "auto"
        self.tunes_epsilon = epsilon == "auto"

    def validation(self, rng: np.random.Generator) -> SVMValidation:
        return SVMValidation(
            self.data,
            self.matrices,
            self.grid,
            rng,
            tunes_C=self.tunes_C,
            tunes_epsilon=self.tunes_epsilon,
        )

    def solve(self, kernel: Kernel, setting: Setting) -> SVRSolution:
        gram = self.matrices.gram(kernel)
        epsilon = self.grid.epsilon
        # Weights may have been learned, and such a kernel was validated with its noise's epsilon.
        if self.tunes_epsilon and isinstance(kernel, FeatureKernel) and kernel.weights is not None:
            epsilon = epsilon_for(gram.matrix, self.data)
        svr = fit_svr(gram.matrix, self.data, setting["C"], epsilon, self.grid.unit)
        if len(svr.support_):
            support = svr.support_
            dual_coef = gram.weights(support, svr.dual_coef_[0])[None]
        else:  # every target is within epsilon of the intercept, but a kernel needs a centre
            support = np.zeros(1, int)
            dual_coef = np.zeros((1, 1))
        return SVRSolution(
            support=support,
            centers=self.data.X[support],
            dual_coef=dual_coef,
            intercept=svr.intercept_,
            C=setting["C"],
            n_support=svr.n_support_,
            n_iter=svr.n_iter_,
            epsilon=epsilon,
        )
