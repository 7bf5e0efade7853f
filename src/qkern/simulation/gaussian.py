"""Gaussians of the distances between rows."""

import math

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.simd import LANES, Floats, aligned_empty, load, splat, store_in_row
from qkern.simulation.tiles import fill_tiles

_TILE_SIDE = 256
"""A tile of doubles takes 512 kB, and is still cached when it is exponentiated. Not tuned: half or
twice the side took about 7% longer."""
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
"""The Taylor coefficients of exp, highest first. For |x| ≤ ½·log 2 the next term is 2e-16."""
# log 2 in two parts. The head has so few bits that its whole multiples are exact.
_LOG_2_HEAD = 0.693359375
_LOG_2_TAIL = -2.1219444005469058e-4
_LEAST_EXPONENT = -708.0
"""The logarithm of the least normal double, rounded up."""
# The layout of a double, by IEEE 754.
_EXPONENT_BIAS = 1023
_MANTISSA_BITS = 52


def gaussians(
    left: Array, right: Array, sigma: float, out: Array, laplace_share: float = 0.0
) -> None:
    """Fill `out` with exp(−d²/2σ²) for d = ‖left_i − right_j‖, and that share of exp(−d/2σ²).

    Differences are taken directly. Expanding the square into a matrix product is no faster here,
    and it cancels badly for rows far from the origin.
    """

    def fill(rows: slice, columns: slice, tile: Array) -> None:
        panel = aligned_empty((left.shape[1], LANES), np.float64)
        _fill_exponents(left[rows], right[columns], 1 / sigma, panel, tile)
        if laplace_share:
            mixture = _mix_with_laplace(tile.ravel(), 0.5 / sigma**2, laplace_share)
            tile[:] = mixture.reshape(tile.shape)
        else:
            np.exp(tile, out=tile)

    fill_tiles(out, right is left, _TILE_SIDE, fill)


@inlined
def _exp(x: float) -> float:
    """exp(x) for x ≤ 0, to 1e-15. Unlike the C library's, it vectorises.

    With x = twos·log 2 + rest, exp(rest) is a short series and 2**twos is written as bits.
    """
    x = max(x, _LEAST_EXPONENT)
    twos = np.rint(x * math.log2(math.e))
    rest = (x - twos * _LOG_2_HEAD) - twos * _LOG_2_TAIL
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    exponent_field = np.int64(np.int32(twos)) + _EXPONENT_BIAS
    power = np.int64(exponent_field << _MANTISSA_BITS).view(np.float64)
    return series * power if x > _LEAST_EXPONENT else 0.0


@compiled
def _mix_with_laplace(exponents: Array, gamma: float, share: float) -> Array:
    """(1 − share)·exp(−γd²) + share·exp(−γd), for a flat array of the exponents −γd²."""
    out = np.empty(len(exponents))
    for k in range(len(out)):
        out[k] = (1 - share) * _exp(exponents[k]) + share * _exp(-np.sqrt(-gamma * exponents[k]))
    return out


@inlined
def _add_square(sums: Floats, left: Array, row: int, k: int, values: Floats) -> Floats:
    """sums + (values − left[row, k])². Unsigned indices spare Numba's test for negative ones."""
    difference = values - left[np.uint64(row), np.uint64(k)]
    return sums + difference * difference


@compiled
def _fill_exponents(
    left: Array, right: Array, inverse_sigma: float, panel: Array, out: Array
) -> None:
    """Fill `out[i, j]` with −‖left_i − right_j‖²/2σ².

    LANES rows of `right` at a time are transposed into `panel`, of shape (columns, LANES), so that
    one load gives a column of all of them. Each load serves four rows of `left`, whose sums stay in
    registers. Past the end of either side its last row is repeated, so the edges need no loop of
    their own.
    """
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
