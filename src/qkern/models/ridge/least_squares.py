"""Ridge least squares with a free bias: min Σ s_i‖φ_i·W + b − y_i‖² + ridge·‖W‖²."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lstsq, solve_triangular
from scipy.linalg.lapack import dgeqrt, dtpqrt

from qkern._utils.rows import Array

_PANEL, _TALL_PANEL = 32, 128
_BATCH_ENTRIES = 8_000_000

Block = tuple[slice, Array]


@dataclass
class LeastSquares:
    """All rows seen so far, as the triangle R of the QR factors of [1, Φ, Y].

    This is recursive least squares in its square-root form. Its size does not depend on the number
    of rows, and the condition number is never squared, as it is in the normal equations.
    """

    triangle: Array
    n_basis: int

    @classmethod
    def empty(cls, n_basis: int, n_targets: int) -> Self:
        side = 1 + n_basis + n_targets
        return cls(np.zeros((side, side), order="F"), n_basis)

    def add(self, basis: Array, targets: Array, weights: Array | None = None) -> Self:
        """Take in rows: `basis` is (rows, n_basis), and `targets` is (rows, n_targets)."""
        return self.add_blocks([(slice(0, len(basis)), basis)], targets, weights)

    def add_blocks(
        self, blocks: Iterable[Block], targets: Array, weights: Array | None = None
    ) -> Self:
        """`add` each `(rows, basis)`, as `Kernel.blocks` yields them."""
        end = 1 + self.n_basis
        for batch in _batches(blocks):
            chosen = np.concatenate([np.arange(*rows.indices(len(targets))) for rows, _ in batch])
            tall = np.empty((len(chosen), len(self.triangle)), order="F")
            tall[:, 0], tall[:, end:] = 1, targets[chosen]
            np.concatenate([basis for _, basis in batch], out=tall[:, 1:end])
            batch.clear()
            if weights is not None:
                tall *= np.sqrt(weights[chosen])[:, None]
            self.triangle = _absorb(self.triangle, tall)
            del tall  # before the next batch is gathered
        return self

    def solve(self, ridge: Any, transform: Array | None = None) -> tuple[Array, Array]:
        """W of shape (n_basis, n_targets), and b of shape (n_targets,).

        With a `transform` T, W = T·U and the penalty is on U. So T = K^(−1/2) of the landmarks
        gives kernel ridge regression, with no product for each row. A ridge of 0 gives the
        shortest of the best solutions. Each target may have its own.
        """
        return by_ridge(partial(self._solve, transform=transform), ridge)

    def _solve(self, ridge: float, transform: Array | None) -> tuple[Array, Array]:
        end = 1 + self.n_basis
        # Below its first row, the triangle is that of the centred columns.
        basis, targets = self.triangle[1:end, 1:end], self.triangle[1:end, end:]
        if transform is not None:
            basis = basis @ transform
        size = basis.shape[1]
        if ridge > 0:
            prior = np.diag(np.r_[np.full(size, ridge**0.5), np.zeros(targets.shape[1])])
            top = _absorb(prior, np.hstack([basis, targets]))[:size]
            coef = solve_triangular(top[:, :size], top[:, size:], check_finite=False)
        else:
            coef = lstsq(basis, targets, cond=size * np.finfo(float).eps)[0]
        if transform is not None:
            coef = transform @ coef
        sums = self.triangle[0]
        return coef, (sums[end:] - sums[1:end] @ coef) / sums[0]

    def squared_error(self, coef: Array) -> float:
        """Σ s_i‖φ_i·W + b − y_i‖² over the rows so far, with the best b for this W."""
        end = 1 + self.n_basis
        return float(np.square(self.triangle[1:, 1:end] @ coef - self.triangle[1:, end:]).sum())


def by_ridge(solve: Callable[[float], tuple[Array, Array]], ridge: Any) -> tuple[Array, Array]:
    """W and b for a ridge, or for one for each target. Each distinct ridge takes one solve."""
    first, *others = np.unique(ridge).tolist()
    coef, bias = solve(first)
    for value in others:
        own, (own_coef, own_bias) = ridge == value, solve(value)
        coef[:, own], bias[own] = own_coef[:, own], own_bias[own]
    return coef, bias


def _batches(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Several blocks at once make a tall matrix, and change between thread pools less often."""
    batch: list[Block] = []
    for block in blocks:
        batch.append(block)
        height, width = len(batch) * len(block[1]), block[1].shape[1]
        if height >= 8 * width or height * width >= _BATCH_ENTRIES:
            yield batch
            batch = []
    if batch:
        yield batch


def _absorb(triangle: Array, rows: Array) -> Array:
    """The R of the triangle stacked on the rows, which are overwritten."""
    side, n_triangular = len(triangle), 0
    if len(rows) >= 4 * side:  # LAPACK's recursive routine is the faster on a tall matrix
        factors = dgeqrt(min(_TALL_PANEL, side), rows, overwrite_a=True)[0]
        rows, n_triangular = np.triu(factors[:side]), side
    return dtpqrt(n_triangular, min(_PANEL, side), triangle, rows, overwrite_b=True)[0]
