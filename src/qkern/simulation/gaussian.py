"""Gaussians of the distances between rows."""

from typing import Any

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.simd import LANES, aligned_empty, load, splat, store_in_row
from qkern.simulation.tiles import fill_tiles


def gaussians(left: Array, right: Array, sigma: float, out: Array) -> None:
    """Fill `out` with exp(−‖left_i − right_j‖² / 2σ²).

    Differences are taken directly. Expanding the square into a matrix product is no faster here,
    and it cancels badly for rows far from the origin.
    """

    def fill(rows: slice, columns: slice, tile: Array) -> None:
        panel = aligned_empty((left.shape[1], LANES), np.float64)
        _exponents(left[rows], right[columns], 1 / sigma, panel, tile)
        np.exp(tile, out=tile)

    fill_tiles(out, right is left, 256, fill)


@inlined
def _add_square(sums: Any, left: Array, row: int, k: int, values: Any) -> Any:
    difference = values - left[np.uint64(row), np.uint64(k)]
    return sums + difference * difference


@compiled
def _exponents(left: Array, right: Array, inverse_sigma: float, panel: Array, out: Array) -> None:
    last = len(left) - 1
    for column in range(0, len(right), LANES):
        for j in range(LANES):
            values = right[min(column + j, len(right) - 1)]
            for k in range(len(panel)):
                panel[k, j] = values[k]
        for r0 in range(0, len(left), 4):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            s0 = s1 = s2 = s3 = splat(panel, 0.0)
            for k in range(len(panel)):
                v = load(panel, k * LANES)
                s0, s1 = _add_square(s0, left, r0, k, v), _add_square(s1, left, r1, k, v)
                s2, s3 = _add_square(s2, left, r2, k, v), _add_square(s3, left, r3, k, v)
            for row, sums in ((r0, s0), (r1, s1), (r2, s2), (r3, s3)):
                store_in_row(out, row, column, sums * inverse_sigma * (-0.5 * inverse_sigma))
