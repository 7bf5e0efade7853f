"""A stand-in for a model's kernels, whose scalings and widths depend on the training rows."""

from abc import ABC, abstractmethod

from qkern._utils.params import Configurable
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData


class KernelProposer(Configurable, ABC):
    """As the `kernel` of an SVM or ridge model, it gives each fit the kernels to choose among.

    A list of kernels would keep the scaling of one table through `clone` and every later fit.
    """

    @abstractmethod
    def propose(self, data: TrainingData) -> Kernel | list[Kernel]:
        """The kernel, or the candidates, for these training rows."""
