"""What a learner must offer to the fit in `self_tuning.py`, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from qkern._utils.params import Seed
from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.models.matrices import TrainingMatrices
from qkern.models.validation import KernelValidation, Setting

GivenKernel: TypeAlias = Kernel | list[Kernel] | None
"""One kernel, a list to choose from, or None for the model's own choice."""


@dataclass(frozen=True)
class Solution:
    """f(x) = Σ_j dual_coef_j·k(x, centers_j) + intercept. A subclass may add what else it found."""

    support: Array
    """The numbers of the solver's rows that are centres. It is empty if the centres are no rows."""
    centers: Array
    dual_coef: Array
    intercept: Array


class Solver(Protocol):
    """A learner, such as an SVM, that is set up for some training rows but for no kernel yet."""

    data: TrainingData
    matrices: TrainingMatrices
    """The kernel matrices that it needs, from which the fit is planned and paid for."""
    settings: list[Setting]
    """The values of its own parameters to try. There is only one if the user fixed them."""

    def validation(self, rng: np.random.Generator) -> KernelValidation:
        """The solver's way to judge a kernel and a setting by held-out rows."""

    def solve(self, kernel: Kernel, setting: Setting) -> Solution:
        """The final fit, on all the rows."""

    def calibrate(self, best: Trial, random_state: Seed) -> float:
        """The temperature of a classifier's probabilities, given the trial that tuning chose."""
        return best.temperature()


MakeSolver: TypeAlias = Callable[[TrainingData, GivenKernel], Solver]


def as_list(kernel: GivenKernel) -> list[Kernel]:
    """The kernels that were given: none, one or several."""
    if kernel is None:
        return []
    return kernel if isinstance(kernel, list) else [kernel]
