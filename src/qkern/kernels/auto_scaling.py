"""A scaling that a model's fit learns, so that an unfitted model can take raw rows."""

from dataclasses import KW_ONLY

import numpy as np

from qkern._utils.params import Count, Positive, parametrized
from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.learning.columns import principal_components, ranked_columns
from qkern.learning.data import TrainingData

_SAMPLE_ROWS = 3000
"""The most rows on which columns are chosen. Not tuned: at this size a correlation has a
standard error of 1/√3000, under 0.02."""
_LEAST_COMPONENT_SIZE = 1e-3
"""No component is magnified over 1,000 times more than the largest, as it may be only rounding."""


@parametrized
class AutoScaling(Scaling):
    """`Scaling.ranked` of the training rows, with no more columns than there are qubits.

    The SVM and ridge models learn it for a projected kernel, and leave a plain one in `kernel_`.

    Parameters
    ----------
    bandwidth : the feature map's bandwidth. No column's range then turns its qubit full circle.
    qubits : the most columns to give. By default all. A lone column goes on two qubits.
    merge : whether too many columns give way to their principal components, and not to those that
        tell most about the target.
    """

    _: KW_ONLY
    bandwidth: Positive = 1.0
    qubits: Count | None = None
    merge: bool = False

    def width(self, n_columns: int) -> int:
        """How many columns the learned scaling gives, for a table of `n_columns`."""
        wanted = max(n_columns, 2)
        return wanted if self.qubits is None else int(min(wanted, self.qubits))

    def learned(self, data: TrainingData) -> Scaling:
        """The plain scaling that this one stands for on these training rows."""
        self._validate_params()
        scaling = Scaling.ranked(data.X, data.sample_weight).within_a_turn(self.bandwidth)
        n_columns = data.X.shape[1]
        width = self.width(n_columns)
        if width == n_columns:
            return scaling
        if width > n_columns:  # a lone column is repeated
            return scaling.but(projection=np.ones((1, width)))

        sample = data.take(np.arange(0, len(data), 1 + len(data) // _SAMPLE_ROWS))
        scaled = scaling(sample.X)
        if self.merge:
            projection = _whitening(scaled, width, largest_value=np.pi / self.bandwidth)
        else:
            chosen = np.sort(ranked_columns(scaled, sample, width))
            projection = (np.arange(n_columns)[:, None] == chosen).astype(float)
        return scaling.but(projection=projection)

    def __call__(self, X: Array) -> Array:
        raise ValueError(
            "This scaling is learned when the SVM or ridge model around its projected kernel is "
            "fitted. Use the fitted model's kernel_."
        )


def _whitening(X: Array, count: int, largest_value: float) -> Array:
    """The projection of X onto its first `count` principal components, each with variance 1.

    A component gets less variance if one of its values would otherwise pass ±`largest_value`.
    """
    directions = principal_components(X).directions[:, :count]
    coordinates = X @ directions
    sizes = np.maximum(coordinates.std(axis=0), np.abs(coordinates).max(axis=0) / largest_value)
    if not sizes.any():
        return directions
    return directions / np.maximum(sizes, _LEAST_COMPONENT_SIZE * sizes.max())
