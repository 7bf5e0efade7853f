"""Kernel ridge regression on a choice of centres, for the ridge models and the RBF networks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.splitting import linked_rows
from qkern.models.matrices import TrainingMatrices
from qkern.models.ridge.least_squares import LeastSquares, by_ridge
from qkern.models.ridge.normal_equations import NormalEquations, is_well_conditioned

_STRETCHES = 8
_LEAST_ROUNDED_RIDGE = 9e-4


class LandmarkRidge(TrainingMatrices):
    """Minimises Σ w_i·(f(x_i) − y_i)² + ridge·‖f − b‖², for f = Σ_t c_t·k(x, centre_t) + b."""

    copies = 6
    remedy = "Use fewer landmarks or centres."

    def __init__(self, data: TrainingData, centers: Array, repair: bool = True) -> None:
        super().__init__(data.X, centers, repair)
        self.data = data

    def least_squares(self, kernel: Kernel) -> LeastSquares:
        """Every row, streamed past the centres."""
        return self._streamed(kernel, LeastSquares.empty)

    def _streamed(self, kernel: Kernel, empty: Callable[[int, int], Any]) -> Any:
        targets, weights, gram = self.data.targets, self.data.weights, self.gram(kernel).measured
        problem = empty(len(self.centers), targets.shape[1])
        if len(self.own):
            problem.add_blocks([(slice(0, len(gram)), gram)], targets[self.own], weights[self.own])
        for job in list(self.jobs(kernel))[1:]:
            problem.add_blocks(job.blocks(), targets[self.others], weights[self.others])
        return problem

    def whitening(self, kernel: Kernel) -> Array:
        """What makes the penalty of `LeastSquares.solve` the kernel's norm."""
        return inverse_root(self.gram(kernel).measured)

    def solve(self, kernel: Kernel, ridge: Any) -> tuple[Array, Array]:
        """c, of shape (centres, outputs), and b."""
        if not len(self.others):
            return by_ridge(partial(self._solve_exactly, kernel), ridge)
        gram, whitening = self.gram(kernel).measured, self.whitening(kernel)
        is_safe = is_well_conditioned(gram, whitening, self.data.weights.sum(), ridge)
        problem = self._streamed(kernel, NormalEquations if is_safe else LeastSquares.empty)
        return problem.solve(ridge, whitening)

    def _solve_exactly(self, kernel: Kernel, ridge: float) -> tuple[Array, Array]:
        # With every row a centre it is (K + ridge/w)·c + b = y with Σc = 0, which is far quicker.
        gram, data = self.gram(kernel), self.data.take(self.own)
        sides = np.column_stack([np.ones(len(data)), data.targets])
        solved = solve(gram.matrix + np.diag(ridge / data.weights), sides, overwrite_a=True)
        bias = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
        coef = solved[:, 1:] - np.outer(solved[:, 0], bias)
        return gram.weights(np.arange(len(data)), coef), bias

    def support(self, coef: Array) -> tuple[Array, Array, Array]:
        """The centres' places among the given rows, the centres, and `coef`, in that order."""
        order = np.argsort(positions := self.data.positions[self.own])
        return positions[order], self.centers[order], coef[order]


class LeaveOneOut:
    """Each row's prediction by the ridge fit to all but it and the rows that are linked to it.

    With an order, that is all but its stretch of time and a gap.
    One eigendecomposition serves every ridge above about 1e-12 of the largest eigenvalue.
    """

    def __init__(
        self,
        data: TrainingData,
        ridges: Sequence[float] | Array,
        row_scores: Callable[[Array, TrainingData], Array],
        links: bool = True,
    ) -> None:
        self.data, self.ridges, self.row_scores = data, np.asarray(ridges), row_scores
        self.roots, self.shares = np.sqrt(data.weights)[:, None], data.weights / data.weights.sum()
        self.linked = _left_out_together(data) if links else []

    def of_gram(self, gram: Array) -> Array:
        """With every row a centre. The shape is (ridges, rows, outputs)."""
        means = gram @ self.shares
        centred = gram - means - means[:, None] + means @ self.shares
        spectrum, vectors = np.linalg.eigh(self.roots * centred * self.roots.T)
        return self._predictions(spectrum, vectors * np.sqrt(np.maximum(spectrum, 0)))

    def of_features(self, features: Array) -> Array:
        """With features whose dot products are the kernel."""
        centred = self.roots * (features - self.shares @ features)
        spectrum, directions = np.linalg.eigh(centred.T @ centred)
        return self._predictions(spectrum, centred @ directions)

    def trials(self, predictions: Array, name: str, **params: object) -> Iterator[Trial]:
        """One for each ridge, which goes by `name` among the parameters."""
        each = zip(
            self.ridges if self.ridges.ndim > 1 else self.ridges.tolist(), predictions, strict=True
        )
        for ridge, columns in [*each, *own_ridges(self.ridges, predictions, self.data)]:
            outputs = columns[:, 0] if columns.shape[1] == 1 else columns
            scores = self.row_scores(outputs, self.data)
            yield Trial(params | {name: ridge}, self.data, outputs, scores)

    def _predictions(self, spectrum: Array, components: Array) -> Array:
        if self.ridges.ndim == 1:
            return self._at(self.ridges, spectrum, components)
        values, places = np.unique(self.ridges, return_inverse=True)  # each output has its own
        places = places.reshape(len(self.ridges), 1, -1)
        return np.take_along_axis(self._at(values, spectrum, components), places, axis=0)

    def _at(self, ridges: Array, spectrum: Array, components: Array) -> Array:
        """The fit is H·y, and leaving out a set S turns its residuals r into (1 − H_SS)⁻¹·r."""
        # The bias is one more component, with no penalty.
        components = np.column_stack([np.sqrt(self.shares), components])
        gains = 1 / (np.maximum(spectrum, 0) + ridges[:, None])
        gains = np.column_stack([np.ones(len(gains)), gains])
        targets = self.roots * (self.data.targets - self.shares @ self.data.targets)
        moments = gains[:, :, None] * (components.T @ targets)
        residuals = targets - np.tensordot(moments, components, (1, 1)).swapaxes(1, 2)
        errors = residuals / np.maximum(1 - gains @ np.square(components).T, 1e-12)[:, :, None]
        for rows, tested in self.linked:
            hat = (components[rows] * gains[:, None]) @ components[rows].T
            rest = (1 + 1e-12) * np.eye(len(rows)) - hat
            errors[:, rows[tested]] = np.linalg.solve(rest, residuals[:, rows])[:, tested]
        return self.data.targets - errors / self.roots


def usable_ridges(grid: Any, kernel: Any) -> Array:
    """Those that would not amplify the rounding of the kernel, or of any in a list."""
    kernels = kernel if isinstance(kernel, list) else [kernel]
    is_rounded = any(isinstance(each, Kernel) and each._is_rounded() for each in kernels)
    return np.array([ridge for ridge in grid if ridge >= _LEAST_ROUNDED_RIDGE * is_rounded])


def given_ridge(name: str, ridge: Any, data: TrainingData, positive: bool = False) -> Any:
    """A parameter as a number, or as an array with one for each output."""
    values = np.array(ridge, float)
    is_allowed = np.isfinite(values) & (values > 0 if positive else values >= 0)
    if values.shape not in ((), data.y.shape[1:]) or not is_allowed.all():
        each = f", or one for each of the {data.y.shape[-1]} outputs" * (data.y.ndim > 1)
        least = "above 0" if positive else "from 0"
        raise ValueError(f"{name} must be one number {least}{each}; got {ridge!r}.")
    return values if values.ndim else float(values)


def own_ridges(ridges: Any, predictions: Array, data: TrainingData) -> list[tuple[Array, Array]]:
    """Each output's best ridge, and those predictions; or nothing, if one ridge is best for all.

    The ridge that a noisy output needs would blur a clean one.
    """
    if data.y.ndim == 1:
        return []
    best = (data.weights @ np.square(predictions - data.y)).argmin(axis=0)
    chosen = np.take_along_axis(predictions, best[None, None], axis=0)[0]
    return [(np.asarray(ridges)[best], chosen)] if np.ptp(best) else []


def _left_out_together(data: TrainingData) -> list[tuple[Array, Array | slice]]:
    """Sets of rows, and which of each are predicted. The others are the gap around a stretch."""
    if folds := data.block_folds(_STRETCHES):
        left_out = [(np.delete(np.arange(len(data)), train), test) for train, test in folds]
        return [(rows, rows.searchsorted(test)) for rows, test in left_out]
    sets = linked_rows(data.X, data.groups)
    return [(np.flatnonzero(sets == k), slice(None)) for k in np.flatnonzero(np.bincount(sets) > 1)]
