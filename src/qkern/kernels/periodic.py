"""The classical periodic kernel, of which the kernels of rotated product states are a case."""

from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np

from qkern._utils.params import PROBABILITY, parametrized
from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.scaling import Scaling

_COLUMNS_A_FACTOR = 3
"""The kernel's factor for k columns is one matrix product over 3^k features. More columns take
fewer passes over the matrix, and three times the arithmetic for each. The result is the same."""


@parametrized
class PeriodicKernel(Kernel):
    """K(x, y) = ∏ (offset + (1 − offset)·cos(x_j − y_j)), after the `scaling` if there is one.

    An offset of 1/2 gives the fidelity of RY(x_j) on each qubit. One of 0 keeps only the products
    of all the columns' sines and cosines, such as a parity.
    """

    offset: Annotated[float, PROBABILITY] = 0.5
    _: KW_ONLY
    scaling: Scaling | None = None

    def evaluate(self, X: Array, Y: Array) -> Array:
        gram = self._factor(X, Y, first_column=0)
        for first_column in range(_COLUMNS_A_FACTOR, X.shape[1], _COLUMNS_A_FACTOR):
            gram *= self._factor(X, Y, first_column)
        return gram

    def _factor(self, X: Array, Y: Array, first_column: int) -> Array:
        """The kernel's matrix on only a few neighbouring columns."""
        columns = slice(first_column, first_column + _COLUMNS_A_FACTOR)
        return self._features(X[:, columns]) @ self._features(Y[:, columns]).T

    def _features(self, X: Array) -> Array:
        """Features whose dot products are the kernel: ⊗_j (√o, √(1 − o)·cos x_j, √(1 − o)·sin x_j).

        Here o is the offset.
        """
        lengths = np.sqrt([self.offset, 1 - self.offset, 1 - self.offset])
        features = np.ones((len(X), 1))
        for angles in X.T:
            of_column = np.column_stack([np.ones(len(X)), np.cos(angles), np.sin(angles)]) * lengths
            features = (features[:, :, None] * of_column[:, None]).reshape(len(X), -1)
        return features
