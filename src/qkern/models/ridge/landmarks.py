"""Kernel ridge regression on a choice of centres, for the ridge models and the RBF networks."""

from functools import partial

import numpy as np
from scipy.linalg import solve

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.learning.data import TrainingData
from qkern.models.matrices import TrainingMatrices
from qkern.models.ridge.least_squares import LeastSquares
from qkern.models.ridge.normal_equations import NormalEquations, is_well_conditioned
from qkern.models.ridge.penalties import Ridge, solve_by_ridge


class LandmarkRidge(TrainingMatrices):
    """Minimises Σ w_i·(f(x_i) − y_i)² + ridge·‖f − b‖², for f = Σ_t c_t·k(x, centre_t) + b."""

    copies = 6  # an estimate: the matrix, its whitening, the triangle of QR, and LAPACK's work
    remedy = "Use fewer landmarks or centres."

    def __init__(self, data: TrainingData, centers: Array, repair: bool = True) -> None:
        super().__init__(data.X, centers, repair)
        self.data = data

    def solve(self, kernel: Kernel, ridge: Ridge) -> tuple[Array, Array]:
        """c, of shape (centres, outputs), and b, by the quickest method that is accurate."""
        if len(self.other_rows) == 0:
            return solve_by_ridge(partial(self._solve_exactly, kernel), ridge)
        gram = self.gram(kernel).measured
        whitening = self.whitening(kernel)
        if not is_well_conditioned(gram, whitening, self.data.weights.sum(), ridge):
            return self.least_squares(kernel).solve(ridge, whitening)
        equations = NormalEquations(len(self.centers), self.data.targets.shape[1])
        self._add_all_rows(kernel, equations)
        return equations.solve(ridge, whitening)

    def least_squares(self, kernel: Kernel) -> LeastSquares:
        """The problem of fitting every row's targets by its kernel values at the centres."""
        problem = LeastSquares.empty(len(self.centers), self.data.targets.shape[1])
        self._add_all_rows(kernel, problem)
        return problem

    def whitening(self, kernel: Kernel) -> Array:
        """The transform that makes the penalty of `LeastSquares.solve` the kernel's norm."""
        return inverse_root(self.gram(kernel).measured)

    def _add_all_rows(self, kernel: Kernel, problem: LeastSquares | NormalEquations) -> None:
        """Add the rows that are centres, whose values are known, and then stream the others."""
        targets, weights = self.data.targets, self.data.weights
        gram = self.gram(kernel).measured
        if len(self.center_rows):
            blocks = [(slice(0, len(gram)), gram)]
            problem.add_blocks(blocks, targets[self.center_rows], weights[self.center_rows])
        if len(self.other_rows):
            streamed = self.other_rows_job(kernel).blocks()
            problem.add_blocks(streamed, targets[self.other_rows], weights[self.other_rows])

    def _solve_exactly(self, kernel: Kernel, ridge: float) -> tuple[Array, Array]:
        """With every row a centre, solve (K + ridge/w)·c + b = y with Σc = 0, which is quicker."""
        gram = self.gram(kernel)
        data = self.data.take(self.center_rows)
        right_sides = np.column_stack([np.ones(len(data)), data.targets])
        solved = solve(gram.matrix + np.diag(ridge / data.weights), right_sides, overwrite_a=True)
        for_ones, for_targets = solved[:, 0], solved[:, 1:]
        bias = for_targets.sum(axis=0) / for_ones.sum()
        coef = for_targets - np.outer(for_ones, bias)
        return gram.weights(np.arange(len(data)), coef), bias
