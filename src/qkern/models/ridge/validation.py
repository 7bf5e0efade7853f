"""How the ridge models judge a kernel and a penalty: by leave-one-out."""

from collections.abc import Iterator, Sequence

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.training.weights import TargetNoise
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.splitting import Fold
from qkern.models.ridge.learned_landmarks import LearnedLandmarks
from qkern.models.ridge.least_squares import squeeze_outputs
from qkern.models.ridge.leave_one_out import LeaveOneOut
from qkern.models.ridge.penalties import best_ridge_per_output
from qkern.models.validation import KernelValidation, Setting

_ALPHA_MULTIPLES = (20, 4, 1, 0.25, 0.04, 0.004)
"""Multiples of the penalty that a learned kernel's noise suggests, smoothest first. Not tuned."""


class RidgeValidation(KernelValidation):
    """Leave-one-out. The folds only say which rows a kernel's weights have not seen."""

    n_folds = 3  # one for each set of weights that tuning learns

    def settings_for_learned(self, noise: TargetNoise) -> tuple[list[Setting], int]:
        if len(self.grid) == 1:  # the user gave it
            return self.grid, 0
        alpha = noise.ridge * float(self.pool.weights.mean())
        settings = [{"alpha": multiple * alpha} for multiple in _ALPHA_MULTIPLES]
        return settings, _ALPHA_MULTIPLES.index(1)

    def held_out(self, gram: Array, settings: list[Setting], folds: Sequence[Fold]) -> Array:
        outputs = LeaveOneOut(self.sample, _alphas(settings), _ridge_scores).of_gram(gram)
        if len(folds) == 1:  # the kernel's weights have seen all rows but this fold's
            [(_, test)] = folds
            outputs[:, np.delete(np.arange(len(self.sample)), test)] = 0
        return squeeze_outputs(outputs)

    def trials(self, kernel: Kernel, settings: list[Setting], outputs: Array) -> Iterator[Trial]:
        """A trial for each alpha, and one in which each of several outputs has its best."""
        yield from super().trials(kernel, settings, outputs)
        per_output = best_ridge_per_output(_alphas(settings), outputs, self.sample)
        if per_output is not None:
            alphas, predictions = per_output
            yield from super().trials(kernel, [{"alpha": alphas}], predictions[None])

    def row_scores(self, outputs: Array) -> Array:
        return _ridge_scores(outputs, self.sample)


class LearnedLandmarkValidation(RidgeValidation):
    """Leave-one-out on the rows' values at learned landmarks, which the fit needs anyway."""

    matrices: LearnedLandmarks

    def validate_given(self, kernel: Kernel) -> Iterator[Trial]:
        # The landmarks are few, so it is cheap to tune on the large sample that placed them.
        leave_one_out = LeaveOneOut(self.matrices.sample, _alphas(self.grid), _ridge_scores)
        features = self.matrices.features(kernel)[self.matrices.sample_rows]
        return leave_one_out.trials(leave_one_out.of_features(features), "alpha", kernel=kernel)


def _alphas(settings: list[Setting]) -> list[float]:
    return [setting["alpha"] for setting in settings]


def _ridge_scores(outputs: Array, data: TrainingData) -> Array:
    """Each row's share of R², or one less its squared hinge loss, which is smoother than a hit."""
    if not data.classifies:
        return row_scores(outputs, data)
    shortfalls = np.maximum(1 - data.targets * outputs.reshape(data.targets.shape), 0)
    return 1 - np.square(shortfalls).mean(axis=1)
