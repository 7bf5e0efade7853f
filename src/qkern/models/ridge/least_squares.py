"""Ridge least squares with a free bias: min Σ s_i‖φ_i·W + b − y_i‖² + ridge·‖W‖²."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np
from scipy.linalg import lstsq, solve_triangular
from scipy.linalg.lapack import dgeqrt, dtpqrt

from qkern._utils.rows import Array
from qkern.models.ridge.penalties import Ridge, solve_by_ridge

# Not tuned: these affect only the speed, and the memory.
_PANEL = 32
"""The columns that LAPACK's blocked QR takes at once, as in its own `dgeqrf`."""
_TALL_PANEL = 128
"""The columns that its recursive QR takes at once."""
_TALL_RATIO = 4
"""The rows for each column, from which the recursive QR is used."""
_BATCH_RATIO = 8
"""The rows for each column that are gathered before they are factored."""
_MOST_BATCH_ENTRIES = 8_000_000
"""A batch ends sooner if it reaches 64 MB."""

BasisBlock: TypeAlias = tuple[slice, Array]
"""Some rows, and their basis values, as `Kernel.blocks` yields them."""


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
        """The problem before any rows are added."""
        side = 1 + n_basis + n_targets
        return cls(np.zeros((side, side), order="F"), n_basis)

    def add(self, basis: Array, targets: Array, weights: Array | None = None) -> Self:
        """Take in rows: `basis` is (rows, n_basis), and `targets` is (rows, n_targets)."""
        return self.add_blocks([(slice(0, len(basis)), basis)], targets, weights)

    def add_blocks(
        self, blocks: Iterable[BasisBlock], targets: Array, weights: Array | None = None
    ) -> Self:
        """`add` rows whose basis comes block by block, so that it is never held whole."""
        basis_end = 1 + self.n_basis
        for batch in _batches(blocks):
            rows = np.concatenate([np.arange(*part.indices(len(targets))) for part, _ in batch])
            stacked = np.empty((len(rows), len(self.triangle)), order="F")  # [1, Φ, Y]
            stacked[:, 0] = 1
            np.concatenate([basis for _, basis in batch], out=stacked[:, 1:basis_end])
            stacked[:, basis_end:] = targets[rows]
            batch.clear()  # the blocks' memory is free before the factoring
            if weights is not None:
                stacked *= np.sqrt(weights[rows])[:, None]
            self.triangle = _absorb(self.triangle, stacked)
            del stacked  # before the next batch is gathered
        return self

    def solve(self, ridge: Ridge, transform: Array | None = None) -> tuple[Array, Array]:
        """W of shape (n_basis, n_targets), and b of shape (n_targets,).

        With a `transform` T, W = T·U and the penalty is on U. So T = K^(−1/2) of the landmarks
        gives kernel ridge regression, with no product for each row. A ridge of 0 gives the
        shortest of the best solutions. Each target may have its own.
        """
        return solve_by_ridge(partial(self._solve_at, transform=transform), ridge)

    def _solve_at(self, ridge: float, transform: Array | None) -> tuple[Array, Array]:
        """`solve`, with one ridge for all targets."""
        basis_end = 1 + self.n_basis
        # Below its first row, the triangle is that of the centred columns.
        basis = self.triangle[1:basis_end, 1:basis_end]
        targets = self.triangle[1:basis_end, basis_end:]
        if transform is not None:
            basis = basis @ transform
        n_unknowns = basis.shape[1]
        if ridge > 0:  # the penalty is as further rows, √ridge·I, whose targets are 0
            diagonal = np.append(np.full(n_unknowns, ridge**0.5), np.zeros(targets.shape[1]))
            top = _absorb(np.diag(diagonal), np.hstack([basis, targets]))[:n_unknowns]
            coef = solve_triangular(top[:, :n_unknowns], top[:, n_unknowns:], check_finite=False)
        else:
            coef = lstsq(basis, targets, cond=n_unknowns * np.finfo(float).eps)[0]
        if transform is not None:
            coef = transform @ coef
        sums = self.triangle[0]  # in proportion to each column's weighted sum
        bias = (sums[basis_end:] - sums[1:basis_end] @ coef) / sums[0]
        return coef, bias

    def squared_error(self, coef: Array) -> float:
        """Σ s_i‖φ_i·W + b − y_i‖² over the rows so far, with the best b for this W."""
        basis_end = 1 + self.n_basis
        residuals = self.triangle[1:, 1:basis_end] @ coef - self.triangle[1:, basis_end:]
        return float(np.square(residuals).sum())


def squeeze_outputs(values: Array) -> Array:
    """An array whose last axis is the outputs, without that axis if there is only one."""
    return values[..., 0] if values.shape[-1] == 1 else values


def _batches(blocks: Iterable[BasisBlock]) -> Iterator[list[BasisBlock]]:
    """The blocks, gathered into tall batches.

    Those are quicker to factor, and change between qkern's and BLAS's threads less often.
    """
    batch: list[BasisBlock] = []
    for rows, basis in blocks:
        batch.append((rows, basis))
        height = len(batch) * len(basis)
        width = basis.shape[1]
        if height >= _BATCH_RATIO * width or height * width >= _MOST_BATCH_ENTRIES:
            yield batch
            batch = []
    if batch:
        yield batch


def _absorb(triangle: Array, rows: Array) -> Array:
    """The R of the QR factors of the triangle stacked on the rows, which are overwritten."""
    side = len(triangle)
    n_triangular_rows = 0
    if len(rows) >= _TALL_RATIO * side:  # LAPACK's recursive routine is the faster on a tall matrix
        factors = dgeqrt(min(_TALL_PANEL, side), rows, overwrite_a=True)[0]
        rows = np.triu(factors[:side])
        n_triangular_rows = side
    return dtpqrt(n_triangular_rows, min(_PANEL, side), triangle, rows, overwrite_b=True)[0]
