"""A scaling that a model's fit learns, so that an unfitted model can take raw rows."""

from dataclasses import KW_ONLY

import numpy as np

from qkern._utils.params import Count, Positive, parametrized
from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData

_SAMPLE_ROWS = 3000


@parametrized
class AutoScaling(Scaling):
    """`Scaling.ranked` of the training rows, with no more columns than there are qubits.

    The SVM and ridge models learn it for a projected kernel, and leave a plain one in `kernel_`.

    Parameters
    ----------
    bandwidth : that of the map. No column's range then turns its qubit full circle.
    qubits : the most columns to give. By default all. A lone column goes on two qubits.
    merge : whether too many columns give way to their principal components, and not to those that
        tell most about the target.
    """

    _: KW_ONLY
    bandwidth: Positive = 1.0
    qubits: Count | None = None
    merge: bool = False

    def width(self, n_columns: int) -> int:
        return int(min(max(n_columns, 2), self.qubits or np.inf))

    def learned(self, data: TrainingData) -> Scaling:
        self._validate_params()
        scaling = Scaling.ranked(data.X, data.sample_weight).within_a_turn(self.bandwidth)
        width = self.width(n_columns := data.X.shape[1])
        if width >= n_columns:
            return scaling if width == n_columns else scaling.but(projection=np.ones((1, width)))
        sample = data.take(np.arange(0, len(data), 1 + len(data) // _SAMPLE_ROWS))
        scaled = scaling(sample.X)
        if self.merge:
            return scaling.but(projection=_components(scaled, width, np.pi / self.bandwidth))
        chosen = _strongest(scaled, sample.targets, width)
        return scaling.but(projection=1.0 * (np.arange(n_columns)[:, None] == chosen))

    def __call__(self, X: Array) -> Array:
        raise ValueError(
            "This scaling is learned when the SVM or ridge model around its projected kernel is "
            "fitted. Use the fitted model's kernel_."
        )


def _components(X: Array, count: int, reach: float) -> Array:
    """The leading directions, each scaled to variance 1, or else to stay within `reach`."""
    directions = np.linalg.eigh(np.cov(X.T))[1][:, ::-1][:, :count]
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), range(count)])
    sizes = np.maximum((X @ directions).std(axis=0), np.abs(X @ directions).max(axis=0) / reach)
    return directions / np.maximum(sizes, 1e-3 * sizes.max() or 1.0)


def _strongest(X: Array, targets: Array, count: int) -> Array:
    """One by one, the column most correlated with the targets, less what those before it hold."""
    X, squares, targets = _unit(X), _unit(np.square(X - X.mean(axis=0))), _unit(targets)
    relevance = np.maximum(*(np.square(targets.T @ each).sum(axis=0) for each in (X, squares)))
    relevance += 1e-12
    novelty, chosen = 1.0 * X.any(axis=0), []
    for _ in range(count):
        chosen.append(best := int(np.argmax((relevance * novelty).round(14))))
        novelty = np.minimum(novelty, np.maximum(1 - np.square(X[:, best] @ X), 0))
        novelty[best], relevance[best] = -1, 1
    return np.sort(chosen)


def _unit(columns: Array) -> Array:
    columns = columns / (np.abs(columns).max() or 1.0)  # squares of raw targets could overflow
    columns -= columns.mean(axis=0)
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > 1e-12, norms, np.inf)
