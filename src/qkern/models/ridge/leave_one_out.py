"""The held-out predictions of ridge regression, in closed form, for many ridges at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.splitting import linked_rows
from qkern.models.ridge.least_squares import squeeze_outputs
from qkern.models.ridge.penalties import Ridge, best_ridge_per_output

_N_STRETCHES = 8
"""The number of stretches in which ordered rows are left out. Not tuned: the fewer there are, the
less is left to fit on."""
_LEAST_SLACK = 1e-12
"""Keeps 1 − H from being singular where a fit interpolates. It is well above rounding error."""


class _LinkedSet(NamedTuple):
    """Rows that are left out together."""

    rows: Array
    predicted: Array | slice
    """Which of them are predicted. The others are the gap around a stretch of time."""


class LeaveOneOut:
    """Each row's prediction by the ridge fit to all but it and the rows that are linked to it.

    With an order, that is all but its stretch of time and a gap. Without `links`, each row is left
    out alone. One eigendecomposition serves every ridge above about 1e-12 of the top eigenvalue.
    """

    def __init__(
        self,
        data: TrainingData,
        ridges: Sequence[Ridge] | Array,
        row_scores: Callable[[Array, TrainingData], Array],
        links: bool = True,
    ) -> None:
        self.data = data
        self.ridges = np.asarray(ridges)
        self.row_scores = row_scores
        self.root_weights = np.sqrt(data.weights)[:, None]
        self.shares = data.weights / data.weights.sum()
        self.linked_sets = _linked_sets(data) if links else []

    def of_gram(self, gram: Array) -> Array:
        """The predictions with every row a centre: shape (ridges, rows, outputs)."""
        means = gram @ self.shares
        centred = gram - means - means[:, None] + means @ self.shares
        spectrum, vectors = np.linalg.eigh(self.root_weights * centred * self.root_weights.T)
        return self._predictions(spectrum, vectors * np.sqrt(np.maximum(spectrum, 0)))

    def of_features(self, features: Array) -> Array:
        """The predictions from features whose dot products are the kernel, in the same shape."""
        centred = self.root_weights * (features - self.shares @ features)
        spectrum, directions = np.linalg.eigh(centred.T @ centred)
        return self._predictions(spectrum, centred @ directions)

    def trials(self, predictions: Array, name: str, **params: object) -> Iterator[Trial]:
        """A trial for each ridge, and one in which each of several outputs has its best.

        Their parameters are `params`, and the ridge under `name`.
        """
        ridges = self.ridges.tolist() if self.ridges.ndim == 1 else self.ridges
        candidates = list(zip(ridges, predictions, strict=True))
        per_output = best_ridge_per_output(self.ridges, predictions, self.data)
        if per_output is not None:
            candidates.append(per_output)
        for ridge, columns in candidates:
            outputs = squeeze_outputs(columns)
            scores = self.row_scores(outputs, self.data)
            yield Trial(params | {name: ridge}, self.data, outputs, scores)

    def _predictions(self, spectrum: Array, components: Array) -> Array:
        """The predictions from the rows' principal components, whose variances are `spectrum`."""
        if self.ridges.ndim == 1:
            return self._predictions_at(self.ridges, spectrum, components)
        # Each output has a ridge of its own, so try every value on all, and pick.
        values, positions = np.unique(self.ridges, return_inverse=True)
        by_value = self._predictions_at(values, spectrum, components)
        return np.take_along_axis(by_value, positions.reshape(len(self.ridges), 1, -1), axis=0)

    def _predictions_at(self, ridges: Array, spectrum: Array, components: Array) -> Array:
        """The held-out predictions at these ridges, each of which serves all outputs.

        The fit is H·y, and leaving out a set S turns its residuals r into (1 − H_SS)⁻¹·r.
        """
        # H = components·diag(gains)·componentsᵀ. The bias is one more component, with no penalty.
        components = np.column_stack([np.sqrt(self.shares), components])
        gains = 1 / (np.maximum(spectrum, 0) + ridges[:, None])
        gains = np.column_stack([np.ones(len(gains)), gains])
        targets = self.root_weights * (self.data.targets - self.shares @ self.data.targets)
        coef = gains[:, :, None] * (components.T @ targets)
        residuals = targets - np.tensordot(coef, components, (1, 1)).swapaxes(1, 2)
        leverages = gains @ np.square(components).T
        errors = residuals / np.maximum(1 - leverages, _LEAST_SLACK)[:, :, None]
        for rows, predicted in self.linked_sets:
            hat = (components[rows] * gains[:, None]) @ components[rows].T
            slack = (1 + _LEAST_SLACK) * np.eye(len(rows)) - hat
            errors[:, rows[predicted]] = np.linalg.solve(slack, residuals[:, rows])[:, predicted]
        return self.data.targets - errors / self.root_weights


def _linked_sets(data: TrainingData) -> list[_LinkedSet]:
    """Stretches of time with their gaps, or else groups and repeated rows."""
    sets = []
    for train, test in data.block_folds(_N_STRETCHES):
        rows = np.delete(np.arange(len(data)), train)
        sets.append(_LinkedSet(rows, predicted=rows.searchsorted(test)))
    if sets:
        return sets
    set_of_row = linked_rows(data.X, data.groups)
    of_several_rows = np.flatnonzero(np.bincount(set_of_row) > 1)
    return [_LinkedSet(np.flatnonzero(set_of_row == k), slice(None)) for k in of_several_rows]
