"""`LeastSquares` by sums of products, in a quarter of the time, where rounding allows."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from qkern._utils.config import get_config
from qkern._utils.lapack import add_product
from qkern._utils.memory import rows_at_once
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.models.ridge.least_squares import BasisBlock
from qkern.models.ridge.penalties import Ridge, solve_by_ridge

_MOST_ERROR_PER_RIDGE = 1e-4
"""Not tuned. Within this bound, the tests find predictions that agree with QR's to 1e-6."""


def is_well_conditioned(gram: Array, whitening: Array, total_weight: float, ridge: Ridge) -> bool:
    """Whether the rounding of the sums, once whitened, is far below the ridge.

    The bound is for the direction that the rows determine least. Predictions err far less.
    """
    largest_sum = total_weight * np.square(gram).max()
    error = np.finfo(float).eps * largest_sum * np.square(whitening).sum()
    return bool(error < _MOST_ERROR_PER_RIDGE * np.min(ridge))


class NormalEquations:
    """The sums over the rows so far, for a basis Φ, targets Y and the diagonal of weights S."""

    def __init__(self, n_basis: int, n_targets: int) -> None:
        n_threads = min(get_config().n_threads, rows_at_once(8 * n_basis**2))
        self.products = np.zeros((n_threads, n_basis, n_basis))
        """Each thread's share of the lower triangle of ΦᵀSΦ."""
        self.moments = np.zeros((n_threads, 1 + n_targets, n_basis))
        """Each thread's share of [1, Y]ᵀSΦ."""
        self.totals = np.zeros(1 + n_targets)
        """The sums of the columns of S·[1, Y]."""
        self.offset: Array | None = None
        """Taken off the targets, as a large one would drown their products in rounding."""

    def add_blocks(self, blocks: Iterable[BasisBlock], targets: Array, weights: Array) -> None:
        """Take in rows whose basis comes block by block. The threads share each block."""
        if self.offset is None:
            self.offset = np.average(targets, axis=0, weights=weights)
        weighted = np.column_stack([weights, weights[:, None] * (targets - self.offset)])
        self.totals += weighted.sum(axis=0)
        n_threads = len(self.products)
        for rows, basis in blocks:
            shares = spans(len(basis), math.ceil(len(basis) / n_threads))
            parallel_map(partial(self._add_share, basis, weighted[rows]), enumerate(shares))

    def _add_share(self, basis: Array, weighted: Array, share: tuple[int, slice]) -> None:
        """Add one thread's rows of a block to that thread's sums. `weighted` is S·[1, Y]."""
        thread, rows = share
        basis, weighted = basis[rows], weighted[rows]
        self.moments[thread] += weighted.T @ basis
        weights = weighted[:, :1]
        if not (weights == 1).all():
            basis = basis * np.sqrt(weights)
        add_product(basis, self.products[thread])

    def solve(self, ridge: Ridge, transform: Array) -> tuple[Array, Array]:
        """W and b, as from `LeastSquares.solve`."""
        lower = self.products.sum(axis=0)
        moments = self.moments.sum(axis=0)
        basis_sums, target_moments = moments[0], moments[1:]
        basis_means = basis_sums / self.totals[0]
        target_means = self.totals[1:] / self.totals[0]
        # Centring both sides takes the bias out of the equations.
        centred = lower + np.tril(lower, -1).T - np.outer(basis_sums, basis_means)
        left_side = transform.T @ centred @ transform
        right_side = transform.T @ (target_moments.T - np.outer(basis_sums, target_means))

        def solve_at(value: float) -> tuple[Array, Array]:
            factor = cho_factor(left_side + value * np.eye(len(left_side)), overwrite_a=True)
            coef = transform @ cho_solve(factor, right_side)
            return coef, self.offset + (target_means - basis_means @ coef)

        return solve_by_ridge(solve_at, ridge)
