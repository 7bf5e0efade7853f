"""Squared overlaps of two batches of states, each of shape (rows, 2, padded size)."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.simulation.complex_vectors import Complex, add_conjugate_product, square
from qkern.simulation.simd import LANES, Floats, aligned_empty, load, splat, store_in_row, total
from qkern.simulation.statevector.local import load_amplitudes
from qkern.simulation.tiles import fill_tiles

# With no more amplitudes or rows than these, BLAS spends longer copying than multiplying.
MOST_SHORT_AMPLITUDES = 128
_MOST_THIN_ROWS = 32
# Not tuned: larger tiles and chunks suit BLAS better, and smaller ones take less memory.
# Halving or doubling any of the three changed the time on one thread by 5% at most.
_SHORT_TILE_SIDE = 256
_TILE_SIDE = 512
_CHUNK_AMPLITUDES = 4096
SCRATCH_BYTES = 8 * _TILE_SIDE * (2 * _CHUNK_AMPLITUDES + 6 * _TILE_SIDE)
"""The most that one thread holds: two sums of planes, three products, and their running sums."""
_SHARE_PRODUCTS = 2**19
"""The products of amplitudes for which it pays to use one more thread. Not tuned."""
_CACHED_AMPLITUDES = 512
"""A stretch of 8 kB a row: four rows fit the first-level cache."""
_STREAMED_AMPLITUDES = 8192
"""The stretch where no row is read twice. It only keeps sums in single precision accurate."""


def fidelities(left: Array, right: Array, size: int, real: bool, out: Array) -> None:
    """Fill `out` with |<left_i|right_j>|², from the first `size` amplitudes of each state."""
    symmetric = right is left

    def fill_short(rows: slice, columns: slice, tile: Array) -> None:
        panel = aligned_empty((size, 2, LANES), left.dtype)
        _fill_short_tile(left[rows], right[columns], panel, symmetric and rows == columns, tile)

    def fill_long(rows: slice, columns: slice, tile: Array) -> None:
        a = left[rows]
        b = a if symmetric and rows == columns else right[columns]
        _fill_long_tile(a, b, size, real, tile)

    # One or two rows do not repay transposing the other side, but the long way needs whole vectors.
    if size <= MOST_SHORT_AMPLITUDES and (size < LANES or len(left) > 2):
        fill_tiles(out, symmetric, _SHORT_TILE_SIDE, fill_short)
    else:
        fill_tiles(out, symmetric, _TILE_SIDE, fill_long)


def _fill_long_tile(a: Array, b: Array, size: int, real: bool, out: Array) -> None:
    """Fill one tile of fidelities: by BLAS, or by a compiled loop if one side has few rows."""
    is_thin = min(out.shape) <= _MOST_THIN_ROWS
    add_up = partial(_thin_overlaps, a, b, b is a) if is_thin else partial(_products, a, b, real)
    # A lone tile leaves threads idle, so they share out its amplitudes instead.
    n_shares = min(get_config().n_threads, 1 + out.size * size // _SHARE_PRODUCTS)
    if is_thin and n_shares == 1:
        sums = add_up(0, size)
    else:
        sums = _add_up_on_threads(add_up, size, n_shares)
    if is_thin or real:  # the sums are the overlaps' own parts
        np.einsum("pij,pij->ij", sums, sums, out=out)
    elif b is a:
        _square_own(sums, out)
    else:
        _square_crossed(sums, out)


def _add_up_on_threads(add_up: Callable[[int, int], Array], size: int, n_shares: int) -> Array:
    """The sum of `add_up(start, stop)` over near-equal shares of the amplitudes."""
    edges = {LANES * (size // LANES * k // n_shares) for k in range(n_shares + 1)}
    sums, *others = parallel_map(lambda ends: add_up(*ends), pairwise(sorted(edges)))
    for other in others:
        sums += other
    return sums


def _products(a: Array, b: Array, real: bool, start: int, stop: int) -> Array:
    """The real matrix products from which the overlaps of a = A + iB and b = C + iD follow.

    Three suffice: AC', BD' and (A + B)(C − D)'. If b is a, AB' and the symmetric (A + B)(A + B)'
    do, and for real states AC' alone. The amplitudes go a chunk at a time, which bounds the memory
    for the sums of planes.
    """
    if real:
        n_products = 1
    elif b is a:
        n_products = 2
    else:
        n_products = 3
    sums = np.empty((n_products, len(a), len(b)), a.dtype)
    products = np.empty_like(sums)
    for first in range(start, stop, _CHUNK_AMPLITUDES):
        chunk = slice(first, min(first + _CHUNK_AMPLITUDES, stop))
        A, B = a[:, 0, chunk], a[:, 1, chunk]
        C, D = b[:, 0, chunk], b[:, 1, chunk]
        results = sums if first == start else products
        if real:
            np.matmul(A, C.T, out=results[0])
        elif b is a:
            np.matmul(A, B.T, out=results[0])
            both = A + B  # one array on both sides lets BLAS compute only a triangle
            np.matmul(both, both.T, out=results[1])
            del both
        else:
            np.matmul(A, C.T, out=results[0])
            np.matmul(A + B, (C - D).T, out=results[2])
            np.matmul(B, D.T, out=results[1])
        if first != start:
            sums += products
    return sums


@compiled
def _thin_overlaps(a: Array, b: Array, upper_only: bool, start: int, stop: int) -> Array:
    """The overlaps over the amplitudes from `start` to `stop`, as real and imaginary parts.

    The result has shape (2, rows of a, rows of b). Two rows meet two at a time, so each load serves
    two products, and an odd last row is repeated. All pairs finish one stretch of amplitudes before
    the next, so that it is read from memory only once.
    """
    sums = np.zeros((2, len(a), len(b)))
    zero = splat(a, 0.0), splat(a, 0.0)
    stretch = _CACHED_AMPLITUDES if min(len(a), len(b)) > 2 else _STREAMED_AMPLITUDES
    for first in range(start, stop, stretch):
        for j in range(0, len(b), 2):
            b0, b1 = b[j], b[min(j + 1, len(b) - 1)]
            for i in range(0, j + 1 if upper_only else len(a), 2):
                a0, a1 = a[i], a[min(i + 1, len(a) - 1)]
                s00 = s01 = s10 = s11 = zero
                for k in range(first, min(first + stretch, stop), LANES):
                    x0, x1, y0, y1 = (
                        load_amplitudes(a0, k),
                        load_amplitudes(a1, k),
                        load_amplitudes(b0, k),
                        load_amplitudes(b1, k),
                    )
                    s00 = add_conjugate_product(s00, y0, x0)
                    s01 = add_conjugate_product(s01, y1, x0)
                    s10 = add_conjugate_product(s10, y0, x1)
                    s11 = add_conjugate_product(s11, y1, x1)
                pairs = (i, j, s00), (i, j + 1, s01), (i + 1, j, s10), (i + 1, j + 1, s11)
                for row, column, (re, im) in pairs:
                    if row < len(a) and column < len(b):
                        sums[0, row, column] += total(re)
                        sums[1, row, column] += total(im)
    return sums


@compiled
def _square_crossed(sums: Array, out: Array) -> None:
    """Fill `out` with the fidelities, from the three `_products` of two batches of states."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            re = sums[0, i, j] + sums[1, i, j]
            im = sums[2, i, j] - sums[0, i, j] + sums[1, i, j]
            out[i, j] = re * re + im * im


@compiled
def _square_own(sums: Array, out: Array) -> None:
    """Fill the upper triangle with fidelities, from the two `_products` of a batch with itself."""
    for i in range(out.shape[0]):
        for j in range(i, out.shape[1]):
            re = sums[1, i, j] - sums[0, i, j] - sums[0, j, i]
            im = sums[0, i, j] - sums[0, j, i]
            out[i, j] = re * re + im * im


@inlined
def _accumulate(sums: Complex, left: Array, row: int, k: int, re: Floats, im: Floats) -> Complex:
    """sums + conj(amplitude k of a left row)·(re + i·im)."""
    a, b = left[np.uint64(row), 0, np.uint64(k)], left[np.uint64(row), 1, np.uint64(k)]
    return sums[0] + a * re + b * im, sums[1] + a * im - b * re


@compiled
def _fill_short_tile(left: Array, right: Array, panel: Array, upper_only: bool, out: Array) -> None:
    """Fill `out` with the fidelities of states that have few amplitudes.

    LANES right states at a time are transposed into `panel`, of shape (amplitudes, 2, LANES), so
    that each lane is a column of `out` and no sum across lanes is needed. Four left rows share each
    load, and their overlaps are squared while still in registers. Past the end of either side its
    last row is repeated.
    """
    zero = splat(panel, 0.0), splat(panel, 0.0)
    for column in range(0, len(right), LANES):
        for j in range(LANES):
            state = right[min(column + j, len(right) - 1)]
            for k in range(len(panel)):
                panel[k, 0, j], panel[k, 1, j] = state[0, k], state[1, k]
        n_rows = min(len(left), column + LANES) if upper_only else len(left)
        last = n_rows - 1
        for r0 in range(0, n_rows, 4):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            s0 = s1 = s2 = s3 = zero
            for k in range(len(panel)):
                re, im = load(panel, 2 * k * LANES), load(panel, (2 * k + 1) * LANES)
                s0, s1 = _accumulate(s0, left, r0, k, re, im), _accumulate(s1, left, r1, k, re, im)
                s2, s3 = _accumulate(s2, left, r2, k, re, im), _accumulate(s3, left, r3, k, re, im)
            for row, sums in ((r0, s0), (r1, s1), (r2, s2), (r3, s3)):
                store_in_row(out, row, column, square(sums))
