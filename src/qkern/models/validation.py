"""How a solver judges a kernel and a setting: by its outputs for held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.training.weights import TargetNoise
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, row_scores
from qkern.learning.splitting import Fold
from qkern.models.many_classes import near_classes
from qkern.models.matrices import TrainingMatrices

Setting: TypeAlias = dict[str, Any]
"""Values of a solver's own parameters by name, such as `{"C": 3.0}`."""


class KernelValidation(ABC):
    """Trials of kernels on a sample of the training rows. A solver need only write `held_out`."""

    most_classes: ClassVar[int] = 150
    """The classes to tune on. Not tuned: each adds a column to every trial's outputs."""
    n_folds: ClassVar[int | None] = None
    """The number of folds. None leaves it to `TrainingData.folds`."""

    def __init__(
        self,
        data: TrainingData,
        matrices: TrainingMatrices,
        grid: list[Setting],
        rng: np.random.Generator,
    ) -> None:
        self.matrices = matrices
        self.grid = grid
        pool_rows, pool = near_classes(data, self.most_classes, rng)
        self.pool = pool
        """All rows of the classes that are tuned on."""
        self.rows_in_pool = pool.subsample(self.sample_size(), rng)
        self.rows_in_data = pool_rows[self.rows_in_pool]
        self.sample = pool.take(self.rows_in_pool)
        """The rows of the pool that are validated."""
        self.folds = self.sample.folds(rng, self.n_folds)

    @abstractmethod
    def held_out(self, gram: Array, settings: list[Setting], folds: Sequence[Fold]) -> Array:
        """For each setting, an output for each row of the sample, whose kernel matrix is `gram`.

        The outputs of rows that none of these folds holds out are 0.
        """

    def sample_size(self) -> int:
        """The most rows to validate. Not tuned: the time grows with the cube of their number."""
        return 800

    def row_scores(self, outputs: Array) -> Array:
        """What tuning maximises for each row of the sample, unless the user gives a scorer."""
        return row_scores(outputs, self.sample)

    def settings_for_rival(self, noise: TargetNoise) -> list[Setting]:
        """The part of the grid that is worth trying on a fixed kernel which leaves this noise."""
        return self.grid

    def settings_for_learned(self, noise: TargetNoise) -> tuple[list[Setting], int]:
        """The settings to try on a kernel with learned weights, and the position of the likeliest.

        There must be as many for any noise, since each part of the folds finds its own.
        """
        return self.grid, 0

    def trials(self, kernel: Kernel, settings: list[Setting], outputs: Array) -> Iterator[Trial]:
        """A trial for each setting, from the outputs that `held_out` gave."""
        for setting, own in zip(settings, outputs, strict=True):
            yield Trial({"kernel": kernel} | setting, self.sample, own, self.row_scores(own))

    def validate_given(self, kernel: Kernel) -> Iterator[Trial]:
        """The trials of a kernel that the user gave, from the matrix that the fit needs anyway."""
        gram = self.matrices.block(kernel, self.rows_in_data)
        return self.trials(kernel, self.grid, self.held_out(gram, self.grid, self.folds))

    def validate_rival(self, kernel: Kernel, noise: TargetNoise) -> list[Trial]:
        """The trials of an exact kernel that competes with the one that learns weights."""
        settings = self.settings_for_rival(noise)
        outputs = self.held_out(kernel(self.sample.X), settings, self.folds)
        return list(self.trials(kernel, settings, outputs))
