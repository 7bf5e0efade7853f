"""`LeastSquares` by sums of products, in a quarter of the time, where rounding allows."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from qkern._utils.config import get_config
from qkern._utils.lapack import add_product
from qkern._utils.memory import rows_at_once
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.models.ridge.least_squares import Block, by_ridge

_MOST_ERROR = 1e-4


def is_well_conditioned(gram: Array, whitening: Array, total_weight: float, ridge: Any) -> bool:
    """Whether the rounding of the sums, once whitened, is far below the ridge.

    The bound is for the direction that the rows determine least. Predictions err far less.
    """
    largest_sum = total_weight * np.square(gram).max()
    error = np.finfo(float).eps * largest_sum * np.square(whitening).sum()
    return bool(error < _MOST_ERROR * np.min(ridge))


class NormalEquations:
    """ΦᵀSΦ, ΦᵀS·[1, Y] and the sums of S·[1, Y], for the rows so far. Each thread has its own."""

    def __init__(self, n_basis: int, n_targets: int) -> None:
        count = min(get_config().n_threads, rows_at_once(8 * n_basis**2))
        self.products = np.zeros((count, n_basis, n_basis))
        self.moments = np.zeros((count, 1 + n_targets, n_basis))
        self.totals = np.zeros(1 + n_targets)
        self.offset: Array | None = None
        """Taken off the targets, as a large one would drown their products in rounding."""

    def add_blocks(self, blocks: Iterable[Block], targets: Array, weights: Array) -> None:
        """Take in each `(rows, basis)`, as `Kernel.blocks` yields them."""
        if self.offset is None:
            self.offset = np.average(targets, axis=0, weights=weights)
        sides = np.column_stack([weights, weights[:, None] * (targets - self.offset)])
        self.totals += sides.sum(axis=0)
        for rows, basis in blocks:
            shares = spans(len(basis), -(-len(basis) // len(self.products)))
            parallel_map(partial(self._add, basis, sides[rows]), enumerate(shares))

    def _add(self, basis: Array, sides: Array, share: tuple[int, slice]) -> None:
        own, rows = share
        basis, weights = basis[rows], sides[rows, :1]
        self.moments[own] += sides[rows].T @ basis
        add_product(basis if (weights == 1).all() else basis * np.sqrt(weights), self.products[own])

    def solve(self, ridge: Any, transform: Array) -> tuple[Array, Array]:
        """As `LeastSquares.solve`."""
        lower, moments = self.products.sum(axis=0), self.moments.sum(axis=0)
        means, target_means = moments[0] / self.totals[0], self.totals[1:] / self.totals[0]
        centred = lower + np.tril(lower, -1).T - np.outer(moments[0], means)
        whitened = transform.T @ centred @ transform
        pulls = transform.T @ (moments[1:].T - np.outer(moments[0], target_means))

        def solve(value: float) -> tuple[Array, Array]:
            factor = cho_factor(whitened + value * np.eye(len(whitened)), overwrite_a=True)
            coef = transform @ cho_solve(factor, pulls)
            return coef, self.offset + (target_means - means @ coef)

        return by_ridge(solve, ridge)
