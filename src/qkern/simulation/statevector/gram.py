"""Squared overlaps of two batches of states, each of shape (rows, 2, padded size)."""

from typing import Any

import numpy as np

from qkern.simulation.engine import fill_tiles
from qkern.simulation.simd import LANES, aligned_empty, load, splat, store_in_row
from qkern.support.config import get_config
from qkern.support.jit import compiled, inlined
from qkern.support.rows import Array
from qkern.support.threads import parallel_map, spans

SHORT = 64
"""Up to this many amplitudes, BLAS's temporaries cost more than its products save."""
TILE = 384
_CHUNK = 1024


def fidelities(left: Array, right: Array, size: int, real: bool, out: Array) -> None:
    """Fill `out` with |<left_i|right_j>|², from the first `size` amplitudes of each state."""
    symmetric = right is left
    if size <= SHORT:

        def fill(rows: slice, columns: slice, tile: Array) -> None:
            panel = aligned_empty((size, 2, LANES), left.dtype)
            _short_tile(left[rows], right[columns], panel, symmetric and rows == columns, tile)

        fill_tiles(out, symmetric, 256, fill)
        return

    def fill_by_products(rows: slice, columns: slice, tile: Array) -> None:
        a = left[rows]
        b = a if symmetric and rows == columns else right[columns]
        # A lone tile leaves threads idle, so they share out its amplitudes instead.
        shares = spans(size, max(_CHUNK, -(-size // get_config().n_threads)))
        sums, *others = parallel_map(lambda share: _products(a, b, share, real), shares)
        for other in others:
            sums += other
        if real:
            np.square(sums[0], out=tile)
        else:
            (_square_own if b is a else _square_crossed)(sums, tile)

    fill_tiles(out, symmetric, TILE, fill_by_products)


def _products(a: Array, b: Array, amplitudes: slice, real: bool) -> Array:
    """The real matrix products from which the overlaps of a = A + iB and b = C + iD follow.

    Three suffice: AC', BD' and (A + B)(C − D)'. If b is a, AB' and the symmetric (A + B)(A + B)'
    do. The amplitudes go a chunk at a time, so that the sums of planes are still in cache.
    """
    shape = (1 if real else 2 if b is a else 3, len(a), len(b))
    sums, products = np.empty(shape, a.dtype), np.empty(shape, a.dtype)
    # Thin batches would spend their time in Python, unless their chunks are longer.
    chunk = _CHUNK * max(1, 64 // max(len(a), len(b)))
    for start in range(amplitudes.start, amplitudes.stop, chunk):
        part = slice(start, min(start + chunk, amplitudes.stop))
        A, B, C, D = a[:, 0, part], a[:, 1, part], b[:, 0, part], b[:, 1, part]
        if real:
            operands = [(A, C)]
        elif b is a:
            operands = [(A, B), (both := A + B, both)]
        else:
            operands = [(A, C), (B, D), (A + B, C - D)]
        first = start == amplitudes.start
        for (x, y), product in zip(operands, sums if first else products, strict=True):
            np.matmul(x, y.T, out=product)
        if not first:
            sums += products
    return sums


@compiled
def _square_crossed(sums: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            re, im = sums[0, i, j] + sums[1, i, j], sums[2, i, j] - sums[0, i, j] + sums[1, i, j]
            out[i, j] = re * re + im * im


@compiled
def _square_own(sums: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(i, out.shape[1]):
            re, im = sums[1, i, j] - sums[0, i, j] - sums[0, j, i], sums[0, i, j] - sums[0, j, i]
            out[i, j] = re * re + im * im


@inlined
def _accumulate(sums: Any, left: Array, row: int, k: int, re: Any, im: Any) -> Any:
    a, b = left[np.uint64(row), 0, np.uint64(k)], left[np.uint64(row), 1, np.uint64(k)]
    return sums[0] + a * re + b * im, sums[1] + a * im - b * re


@compiled
def _short_tile(left: Array, right: Array, panel: Array, upper_only: bool, out: Array) -> None:
    """Four rows against a vector of columns at a time, squared while still in registers."""
    zero = splat(panel, 0.0), splat(panel, 0.0)
    for column in range(0, len(right), LANES):
        for j in range(LANES):
            state = right[min(column + j, len(right) - 1)]
            for k in range(len(panel)):
                panel[k, 0, j], panel[k, 1, j] = state[0, k], state[1, k]
        last = (min(len(left), column + LANES) if upper_only else len(left)) - 1
        for r0 in range(0, last + 1, 4):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            s0 = s1 = s2 = s3 = zero
            for k in range(len(panel)):
                re, im = load(panel, 2 * k * LANES), load(panel, (2 * k + 1) * LANES)
                s0, s1 = _accumulate(s0, left, r0, k, re, im), _accumulate(s1, left, r1, k, re, im)
                s2, s3 = _accumulate(s2, left, r2, k, re, im), _accumulate(s3, left, r3, k, re, im)
            for row, sums in ((r0, s0), (r1, s1), (r2, s2), (r3, s3)):
                store_in_row(out, row, column, sums[0] * sums[0] + sums[1] * sums[1])
