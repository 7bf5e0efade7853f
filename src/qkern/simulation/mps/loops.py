"""The loops that pair states of small bond: four left rows against LANES right rows at a time.

Prepared rows come in lane groups: LANES rows, one in each lane of a SIMD vector. So one load gives
a number of all right rows of a lane group, and four left rows share it. Each loop fills the part of
`out` within its `bounds`.

Running values are rounded now and then to a multiple of a tiny number, by adding and subtracting
`floor`. So they fall to exactly 0 and never linger among the subnormal numbers, which are slow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import (
    Complex,
    add_conjugate_product,
    add_product,
    square,
)
from qkern.simulation.mps.tables import ENTRY, load_complex, store_complex
from qkern.simulation.simd import LANE_BITS, LANES, Floats, lane, load, splat, store, store_in_row
from qkern.simulation.tiles import fill_tiles

ROWS = 4
"""The left rows that are paired at once. The loops name a variable for each."""
FLUSH_EVERY = 16
"""The wires between two roundings. Not tuned: more would leave values subnormal for longer."""


_PathSums = tuple[Complex, Complex]
"""A ladder's environment: the sums over the paths that end in 0 on a wire, and in 1."""


class Bounds(NamedTuple):
    """A tile of a matrix: the rows from `top` to `bottom`, the columns from `left` to `right`."""

    top: int
    bottom: int
    left: int
    right: int
    upper_only: bool
    """Whether it lies on the diagonal of a symmetric matrix, so its lower half is not needed."""


def pair_tiles(out: Array, symmetric: bool, side: int, pair: Callable[[Bounds], None]) -> None:
    """Fill a matrix on threads as `fill_tiles` does, by a loop that takes each tile's bounds."""

    def fill(rows: slice, columns: slice, _: Array) -> None:
        on_diagonal = symmetric and rows == columns
        pair(Bounds(rows.start, rows.stop, columns.start, columns.stop, on_diagonal))

    fill_tiles(out, symmetric, side, fill)


@inlined
def lane_group_starts(bounds: Bounds) -> range:
    """The first column of each lane group of right rows that the tile touches."""
    return range(bounds.left & -LANES, bounds.right, LANES)


@inlined
def row_stop(bounds: Bounds, column: int) -> int:
    """The end of the left rows that are paired with the lane group that starts at `column`."""
    return min(bounds.bottom, column + LANES) if bounds.upper_only else bounds.bottom


@inlined
def offset(states: Array, row: int) -> int:
    """Where a row's first number lies. Its others follow at steps of LANES."""
    lane_group_size = states.strides[0] // states.itemsize
    return (row >> LANE_BITS) * lane_group_size + (row & (LANES - 1))


@inlined
def offsets(states: Array, row: int, bottom: int) -> tuple[int, int, int, int]:
    """The offsets of four rows from `row` on. At `bottom`, the last row is repeated."""
    last = bottom - 1
    return (
        offset(states, row),
        offset(states, min(row + 1, last)),
        offset(states, min(row + 2, last)),
        offset(states, min(row + 3, last)),
    )


@inlined
def load_scalar(states: Array, index: int) -> float:
    """One number by its flat index, which is unsigned to spare Numba's test for a negative one."""
    return states.flat[np.uint64(index)]


@inlined
def load_row_entry(states: Array, index: int) -> Complex:
    """Load one row's complex entry, as two scalars."""
    return load_scalar(states, index), load_scalar(states, index + LANES)


@inlined
def flushed(value: Complex, scale: float, floor: float) -> Complex:
    """Both parts times `scale`, and exactly 0 where they are too small to change `floor`."""
    return value[0] * scale + floor - floor, value[1] * scale + floor - floor


@inlined
def store_results(
    out: Array, bounds: Bounds, row: int, column: int, values: tuple[Floats, ...]
) -> None:
    """Write four rows of LANES results from (row, column) on, as far as they are in the tile."""
    for k in range(ROWS):
        if row + k >= bounds.bottom:
            break
        if bounds.left <= column <= bounds.right - LANES:
            store_in_row(out, row + k, column, values[k])
        else:
            for j in range(max(column, bounds.left), min(column + LANES, bounds.right)):
                out[row + k, j] = lane(values[k], j - column)


@compiled
def pair_products(
    left: Array, right: Array, factors: Array, floor: float, bounds: Bounds, out: Array
) -> None:
    """The fidelities of product states: a product over the factors of a dot product of features.

    Both sides have shape (lane groups, features, LANES). A row of `factors` holds the end of a
    factor's features, and whether its dot product is squared, as a register's is. If not, it gains
    ½, as a qubit's does.
    """
    for column in lane_group_starts(bounds):
        bottom = row_stop(bounds, column)
        start = offset(right, column)
        for row in range(bounds.top, bottom, ROWS):
            r0, r1, r2, r3 = offsets(left, row, bottom)
            p0 = p1 = p2 = p3 = splat(right, 1.0)
            at = 0
            for k in range(len(factors)):
                stop = factors[k, 0] * LANES
                squared = factors[k, 1]
                s0 = s1 = s2 = s3 = splat(right, 0.0 if squared else 0.5)
                while at < stop:
                    y = load(right, start + at)
                    s0, s1 = (
                        s0 + load_scalar(left, r0 + at) * y,
                        s1 + load_scalar(left, r1 + at) * y,
                    )
                    s2, s3 = (
                        s2 + load_scalar(left, r2 + at) * y,
                        s3 + load_scalar(left, r3 + at) * y,
                    )
                    at += LANES
                p0, p1, p2, p3 = p0 * s0, p1 * s1, p2 * s2, p3 * s3
                if squared:
                    p0, p1, p2, p3 = p0 * s0, p1 * s1, p2 * s2, p3 * s3
                if squared or k % FLUSH_EVERY == FLUSH_EVERY - 1:
                    p0, p1 = flushed((p0, p1), 1.0, floor)
                    p2, p3 = flushed((p2, p3), 1.0, floor)
            store_results(out, bounds, row, column, (p0, p1, p2, p3))


@inlined
def _phase_between(left: Array, index: int, y: Complex) -> Complex:
    """conj(the left row's phase at `index`)·y."""
    x = load_row_entry(left, index)
    return x[0] * y[0] + x[1] * y[1], x[0] * y[1] - x[1] * y[0]


@inlined
def _advance(sums: _PathSums, left: Array, index: int, y0: Complex, y1: Complex) -> _PathSums:
    """Take the sums on to the next wire, whose right phases are y0 after a 0 and y1 after a 1."""
    zero, one = sums
    t = _phase_between(left, index, y0)
    after_zero = t[0] * zero[0] - t[1] * zero[1], t[0] * zero[1] + t[1] * zero[0]
    to_one = add_product(after_zero, _phase_between(left, index + ENTRY, y1), one)
    return (zero[0] + one[0], zero[1] + one[1]), to_one


@inlined
def _rescaled(sums: _PathSums, floor: float) -> _PathSums:
    """The sums, halved once for each wire since they were last flushed, and flushed."""
    return flushed(sums[0], 0.5**FLUSH_EVERY, floor), flushed(sums[1], 0.5**FLUSH_EVERY, floor)


@inlined
def _ladder_total(sums: _PathSums, scale: float, floor: float) -> Floats:
    """The fidelity, from the sums on the last wire."""
    return square(flushed((sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]), scale, floor))


@compiled
def pair_ladders(left: Array, right: Array, floor: float, bounds: Bounds, out: Array) -> None:
    """The fidelities of ladders: |Σ over bit strings of their phases' ratio|²/4ⁿ.

    Both sides have shape (lane groups, 2·wires, 2, LANES), as `tables.ladder_updates` fills them.
    The sum is taken wire by wire. Its whole environment is two complex numbers a pair, and stays in
    registers.
    """
    n_wires = left.shape[1] // 2
    # Each wire adds a factor ½. `_rescaled` applies most, and `scale` those since its last call.
    scale = 1 / (2 << (n_wires - 1) % FLUSH_EVERY)
    unit = splat(right, 1.0), splat(right, 0.0)
    for column in lane_group_starts(bounds):
        bottom = row_stop(bounds, column)
        start = offset(right, column)
        for row in range(bounds.top, bottom, ROWS):
            r0, r1, r2, r3 = offsets(left, row, bottom)
            y = load_complex(right, start)
            s0, s1 = (unit, _phase_between(left, r0, y)), (unit, _phase_between(left, r1, y))
            s2, s3 = (unit, _phase_between(left, r2, y)), (unit, _phase_between(left, r3, y))
            for wire in range(1, n_wires):
                if wire % FLUSH_EVERY == 0:
                    s0, s1 = _rescaled(s0, floor), _rescaled(s1, floor)
                    s2, s3 = _rescaled(s2, floor), _rescaled(s3, floor)
                at = 2 * wire * ENTRY
                y0, y1 = load_complex(right, start + at), load_complex(right, start + at + ENTRY)
                s0, s1 = _advance(s0, left, r0 + at, y0, y1), _advance(s1, left, r1 + at, y0, y1)
                s2, s3 = _advance(s2, left, r2 + at, y0, y1), _advance(s3, left, r3 + at, y0, y1)
            k0, k1 = _ladder_total(s0, scale, floor), _ladder_total(s1, scale, floor)
            k2, k3 = _ladder_total(s2, scale, floor), _ladder_total(s3, scale, floor)
            store_results(out, bounds, row, column, (k0, k1, k2, k3))


@compiled
def bloch_features(amplitudes: Array, features: Array) -> None:
    """Write each qubit's Bloch vector over √2, so that (1 + r·r')/2 is ½ plus a dot product.

    `amplitudes` has shape (lane groups, 2·qubits, 2, LANES), and `features` (lane groups, features,
    LANES).
    """
    for lane_group in range(len(features)):
        for wire in range(amplitudes.shape[1] // 2):
            at = offset(amplitudes, lane_group * LANES) + 2 * wire * ENTRY
            a, b = load_complex(amplitudes, at), load_complex(amplitudes, at + ENTRY)
            x, y = add_conjugate_product((0.0, 0.0), a, b)
            at = offset(features, lane_group * LANES) + 3 * wire * LANES
            store_complex(features, at, (x * 2**0.5, y * 2**0.5))
            store(features, at + 2 * LANES, (square(a) - square(b)) * 0.5**0.5)


@compiled
def copy_to_lanes(values: Array, columns: Array, start: int, features: Array) -> None:
    """Copy these columns of `values` to the features from `start` on, with a row in each lane.

    The last row fills the spare lanes.
    """
    for lane_group in range(len(features)):
        for k in range(len(columns)):
            for j in range(LANES):
                row = min(lane_group * LANES + j, len(values) - 1)
                features[lane_group, start + k, j] = values[row, columns[k]]
