"""The solvers of the ridge models: on rows as landmarks, or on learned landmarks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import Auto
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.models.precomputed import amplitude_of
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.ridge.learned_landmarks import LEARNED_LANDMARKS, LearnedLandmarks
from qkern.models.ridge.least_squares import squeeze_outputs
from qkern.models.ridge.penalties import Ridge, checked_ridge, usable_ridges
from qkern.models.ridge.validation import LearnedLandmarkValidation, RidgeValidation
from qkern.models.solver import GivenKernel, Solution, Solver, as_list
from qkern.models.tuning import learns_weights
from qkern.models.validation import Setting

ALPHA_GRID = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
"""The penalties to try, for rows of weight 1 and k(x, x) = 1. The grid is not tuned. The smoothest
comes first, to win ties."""
_MOST_EXACT_ROWS = 4000
"""Not tuned. An exact fit takes cubic time, and at this size 0.8 GB."""
_LANDMARKS = 1000
"""The landmarks for more rows. Not tuned: each row's cost grows with its square."""


@dataclass(frozen=True)
class RidgeSolution(Solution):
    """A solution, with the penalty that it was found for."""

    alpha: Ridge


class RidgeSolver(Solver):
    """Kernel ridge regression, whose landmarks are all the rows or a sample of them."""

    matrices: LandmarkRidge

    def __init__(
        self,
        data: TrainingData,
        kernel: GivenKernel,
        *,
        alpha: ArrayLike,
        n_landmarks: int | Auto,
        repair: bool,
        rng: np.random.Generator,
    ) -> None:
        if n_landmarks == "auto":
            n_landmarks = len(data) if len(data) <= _MOST_EXACT_ROWS else _LANDMARKS
        self.data = data
        self.matrices = LandmarkRidge(data, data.subsample(n_landmarks, rng), repair)
        self.settings = _settings(data, kernel, alpha)
        self.learns_kernel = kernel is None or learns_weights(kernel)

    def validation(self, rng: np.random.Generator) -> RidgeValidation:
        # A given kernel is tuned among the landmarks, whose matrix the fit needs anyway.
        data = self.data if self.learns_kernel else self.data.take(self.matrices.center_rows)
        return RidgeValidation(data, self.matrices, self.settings, rng)

    def solve(self, kernel: Kernel, setting: Setting) -> RidgeSolution:
        coef, intercept = self.matrices.solve(kernel, setting["alpha"])
        landmark_rows = self.matrices.center_rows
        users_order = np.argsort(self.data.positions[landmark_rows])
        return RidgeSolution(
            support=landmark_rows[users_order],
            centers=self.matrices.centers[users_order],
            dual_coef=squeeze_outputs(coef[users_order]),
            intercept=intercept,
            alpha=setting["alpha"],
        )


class LearnedLandmarkSolver(Solver):
    """Ridge regression on a fidelity kernel's values at a few learned points."""

    matrices: LearnedLandmarks

    def __init__(
        self,
        data: TrainingData,
        kernel: GivenKernel,
        *,
        alpha: ArrayLike,
        n_landmarks: int | Auto,
        fit_shots: int | None,
        rng: np.random.Generator,
    ) -> None:
        if n_landmarks == "auto":
            n_landmarks = LEARNED_LANDMARKS
        self.data = data
        self.matrices = LearnedLandmarks(data, kernel, n_landmarks, fit_shots, rng)
        self.settings = _settings(data, kernel, alpha)

    def validation(self, rng: np.random.Generator) -> LearnedLandmarkValidation:
        return LearnedLandmarkValidation(self.data, self.matrices, self.settings, rng)

    def solve(self, kernel: Kernel, setting: Setting) -> RidgeSolution:
        coef, intercept = self.matrices.solve(kernel, setting["alpha"])
        return RidgeSolution(
            support=np.zeros(0, int),
            centers=self.matrices.landmarks,
            dual_coef=squeeze_outputs(coef),
            intercept=intercept,
            alpha=setting["alpha"],
        )


def _settings(data: TrainingData, kernel: GivenKernel, alpha: ArrayLike) -> list[Setting]:
    """The alpha that was given or, for "auto", a grid in the units of the weights and kernel."""
    if not isinstance(alpha, str):
        return [{"alpha": checked_ridge("alpha", alpha, data, allow_zero=False)}]
    unit = float(data.weights.mean()) * amplitude_of(kernel)
    grid = usable_ridges(ALPHA_GRID, as_list(kernel))
    return [{"alpha": unit * value} for value in grid.tolist()]
