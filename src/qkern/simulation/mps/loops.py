"""The loops that pair states of small bond: four left rows against a block of right rows at a time.

Each fills the part of `out` within `bounds`, which is (top, bottom, left, right, upper only).
Running values are rounded now and then to a multiple of a tiny number, by adding and subtracting
`floor`. So they fall to exactly 0 and never linger among the subnormal numbers, which are slow.
"""

from typing import Any

import numpy as np

from qkern.simulation.mps.tables import ENTRY, add_product, read, write
from qkern.simulation.simd import LANE_BITS, LANES, lane, load, splat, store, store_in_row
from qkern.support.jit import compiled, inlined, subroutine
from qkern.support.rows import Array

ROWS = 4
SLOT = ROWS * ENTRY
"""The numbers in one entry of an environment."""
FLUSH_EVERY = 16

Bounds = tuple[int, int, int, int, bool]


@inlined
def _columns(bounds: Bounds) -> Any:
    return range(bounds[2] & -LANES, bounds[3], LANES)


@inlined
def _bottom(bounds: Bounds, column: int) -> int:
    return min(bounds[1], column + LANES) if bounds[4] else bounds[1]


@inlined
def offset(states: Array, row: int) -> int:
    """Where a row's first number lies. Its others follow at steps of LANES."""
    return (row >> LANE_BITS) * (states.strides[0] // states.itemsize) + (row & (LANES - 1))


@inlined
def offsets(states: Array, row: int, bottom: int) -> Any:
    last = bottom - 1
    return (
        offset(states, row),
        offset(states, min(row + 1, last)),
        offset(states, min(row + 2, last)),
        offset(states, min(row + 3, last)),
    )


@inlined
def _number(states: Array, index: int) -> Any:
    return states.flat[np.uint64(index)]


@inlined
def add_conjugate_product(sums: Any, a: Any, b: Any) -> Any:
    return sums[0] + a[0] * b[0] + a[1] * b[1], sums[1] + a[0] * b[1] - a[1] * b[0]


@inlined
def entry(states: Array, index: int) -> Any:
    return _number(states, index), _number(states, index + LANES)


@inlined
def _flushed(value: Any, scale: float, floor: float) -> Any:
    return value[0] * scale + floor - floor, value[1] * scale + floor - floor


@inlined
def _square(value: Any) -> Any:
    return value[0] * value[0] + value[1] * value[1]


@inlined
def _emit(out: Array, bounds: Bounds, row: int, column: int, values: Any) -> None:
    for k in range(ROWS):
        if row + k >= bounds[1]:
            break
        if bounds[2] <= column <= bounds[3] - LANES:
            store_in_row(out, row + k, column, values[k])
        else:
            for j in range(max(column, bounds[2]), min(column + LANES, bounds[3])):
                out[row + k, j] = lane(values[k], j - column)


@compiled
def pair_products(
    left: Array, right: Array, factors: Array, floor: float, bounds: Bounds, out: Array
) -> None:
    """The product over factors of a dot product of features, which is squared or else gains ½.

    A row of `factors` holds the end of its features, and whether it is squared.
    """
    for column in _columns(bounds):
        bottom, start = _bottom(bounds, column), offset(right, column)
        for row in range(bounds[0], bottom, ROWS):
            r0, r1, r2, r3 = offsets(left, row, bottom)
            p0 = p1 = p2 = p3 = splat(right, 1.0)
            at = 0
            for k in range(len(factors)):
                squared, stop = factors[k, 1], factors[k, 0] * LANES
                s0 = s1 = s2 = s3 = splat(right, 0.0 if squared else 0.5)
                while at < stop:
                    y = load(right, start + at)
                    s0, s1 = s0 + _number(left, r0 + at) * y, s1 + _number(left, r1 + at) * y
                    s2, s3 = s2 + _number(left, r2 + at) * y, s3 + _number(left, r3 + at) * y
                    at += LANES
                p0, p1, p2, p3 = p0 * s0, p1 * s1, p2 * s2, p3 * s3
                if squared:
                    p0, p1, p2, p3 = p0 * s0, p1 * s1, p2 * s2, p3 * s3
                if squared or k % FLUSH_EVERY == FLUSH_EVERY - 1:
                    p0, p1 = _flushed((p0, p1), 1.0, floor)
                    p2, p3 = _flushed((p2, p3), 1.0, floor)
            _emit(out, bounds, row, column, (p0, p1, p2, p3))


@inlined
def _phase_between(left: Array, index: int, y: Any) -> Any:
    x = entry(left, index)
    return x[0] * y[0] + x[1] * y[1], x[0] * y[1] - x[1] * y[0]


@inlined
def _climb(sums: Any, left: Array, index: int, y0: Any, y1: Any) -> Any:
    """From the sums over paths that end in 0 and in 1 on one wire to those on the next."""
    zero, one = sums
    t = _phase_between(left, index, y0)
    after_zero = t[0] * zero[0] - t[1] * zero[1], t[0] * zero[1] + t[1] * zero[0]
    to_one = add_product(after_zero, _phase_between(left, index + ENTRY, y1), one)
    return (zero[0] + one[0], zero[1] + one[1]), to_one


@inlined
def _rescaled(sums: Any, floor: float) -> Any:
    return _flushed(sums[0], 0.5**FLUSH_EVERY, floor), _flushed(sums[1], 0.5**FLUSH_EVERY, floor)


@inlined
def _ladder_total(sums: Any, scale: float, floor: float) -> Any:
    return _square(_flushed((sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]), scale, floor))


@compiled
def pair_ladders(left: Array, right: Array, floor: float, bounds: Bounds, out: Array) -> None:
    """The whole environment is two complex numbers a pair, and stays in registers."""
    n_wires = left.shape[1] // 2
    scale = 1 / (2 << (n_wires - 1) % FLUSH_EVERY)
    unit = splat(right, 1.0), splat(right, 0.0)
    for column in _columns(bounds):
        bottom, start = _bottom(bounds, column), offset(right, column)
        for row in range(bounds[0], bottom, ROWS):
            r0, r1, r2, r3 = offsets(left, row, bottom)
            y = read(right, start)
            s0, s1 = (unit, _phase_between(left, r0, y)), (unit, _phase_between(left, r1, y))
            s2, s3 = (unit, _phase_between(left, r2, y)), (unit, _phase_between(left, r3, y))
            for wire in range(1, n_wires):
                if wire % FLUSH_EVERY == 0:
                    s0, s1 = _rescaled(s0, floor), _rescaled(s1, floor)
                    s2, s3 = _rescaled(s2, floor), _rescaled(s3, floor)
                at = 2 * wire * ENTRY
                y0, y1 = read(right, start + at), read(right, start + at + ENTRY)
                s0, s1 = _climb(s0, left, r0 + at, y0, y1), _climb(s1, left, r1 + at, y0, y1)
                s2, s3 = _climb(s2, left, r2 + at, y0, y1), _climb(s3, left, r3 + at, y0, y1)
            k0, k1 = _ladder_total(s0, scale, floor), _ladder_total(s1, scale, floor)
            k2, k3 = _ladder_total(s2, scale, floor), _ladder_total(s3, scale, floor)
            _emit(out, bounds, row, column, (k0, k1, k2, k3))


@inlined
def _write_slot(work: Array, index: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    write(work, index, s0)
    write(work, index + ENTRY, s1)
    write(work, index + 2 * ENTRY, s2)
    write(work, index + 3 * ENTRY, s3)


@inlined
def _term(terms: Array, index: int) -> Any:
    return _number(terms, 2 * index) * SLOT, _number(terms, 2 * index + 1) * ENTRY


@inlined
def _right_stage(
    right: Array, start: int, stages: Array, k: int, terms: Array, work: Array, old: int, new: int
) -> None:
    term, start = stages[k, 0], start + stages[k, 3] * ENTRY
    for output in range(stages[k, 1]):
        s0 = s1 = s2 = s3 = splat(work, 0.0), splat(work, 0.0)
        stop = term + stages[k, 2]
        while term < stop:
            source, at = _term(terms, term)
            y, source, term = read(right, start + at), old + source, term + 1
            s0 = add_product(s0, y, read(work, source))
            s1 = add_product(s1, y, read(work, source + ENTRY))
            s2 = add_product(s2, y, read(work, source + 2 * ENTRY))
            s3 = add_product(s3, y, read(work, source + 3 * ENTRY))
        _write_slot(work, new + output * SLOT, s0, s1, s2, s3)


@inlined
def _left_stage(
    left: Array, rows: Any, stages: Array, k: int, terms: Array, work: Array, old: int, new: int
) -> None:
    term, start = stages[k, 0], stages[k, 3] * ENTRY
    r0, r1, r2, r3 = rows[0] + start, rows[1] + start, rows[2] + start, rows[3] + start
    for output in range(stages[k, 1]):
        s0 = s1 = s2 = s3 = splat(work, 0.0), splat(work, 0.0)
        stop = term + stages[k, 2]
        while term < stop:
            source, at = _term(terms, term)
            source, term = old + source, term + 1
            s0 = add_conjugate_product(s0, entry(left, r0 + at), read(work, source))
            s1 = add_conjugate_product(s1, entry(left, r1 + at), read(work, source + ENTRY))
            s2 = add_conjugate_product(s2, entry(left, r2 + at), read(work, source + 2 * ENTRY))
            s3 = add_conjugate_product(s3, entry(left, r3 + at), read(work, source + 3 * ENTRY))
        _write_slot(work, new + output * SLOT, s0, s1, s2, s3)


@subroutine
def sweep(
    left: Array,
    rows: Any,
    right: Array,
    start: int,
    stages: Array,
    terms: Array,
    floor: float,
    places: Array,
    work: Array,
) -> None:
    """Run all stages. The environment before stage k lies at `places[k]` in `work`."""
    unit = splat(work, 1.0), splat(work, 0.0)
    _write_slot(work, places[0], unit, unit, unit, unit)
    for k in range(0, len(stages), 2):
        _right_stage(right, start, stages, k, terms, work, places[k], places[k + 1])
        _left_stage(left, rows, stages, k + 1, terms, work, places[k + 1], places[k + 2])
        if k % (2 * FLUSH_EVERY) == 2 * FLUSH_EVERY - 2 or k == len(stages) - 2:
            for at in range(places[k + 2], places[k + 2] + stages[k + 1, 1] * SLOT, ENTRY):
                write(work, at, _flushed(read(work, at), 1.0, floor))


@compiled
def pair_networks(
    left: Array,
    right: Array,
    stages: Array,
    terms: Array,
    places: Array,
    work: Array,
    floor: float,
    bounds: Bounds,
    out: Array,
) -> None:
    end = places[-1]
    for column in _columns(bounds):
        bottom, start = _bottom(bounds, column), offset(right, column)
        for row in range(bounds[0], bottom, ROWS):
            rows = offsets(left, row, bottom)
            sweep(left, rows, right, start, stages, terms, floor, places, work)
            k0, k1 = _square(read(work, end)), _square(read(work, end + ENTRY))
            k2, k3 = _square(read(work, end + 2 * ENTRY)), _square(read(work, end + 3 * ENTRY))
            _emit(out, bounds, row, column, (k0, k1, k2, k3))


@compiled
def reduce_rows(tables: Array, stages: Array, terms: Array, work: Array, out: Array) -> None:
    """Pair each row with itself, for a network with an open wire: that wire's Bloch vector."""
    half = work.size // 2
    for row in range(0, len(out), LANES):
        write(work, 0, (1.0, 0.0))
        for k in range(len(stages)):
            old, new = k % 2 * half, (k + 1) % 2 * half
            start, term = offset(tables, row) + stages[k, 3] * ENTRY, stages[k, 0]
            for output in range(stages[k, 1]):
                sums = splat(work, 0.0), splat(work, 0.0)
                for _ in range(stages[k, 2]):
                    y = read(tables, start + terms[term, 1] * ENTRY)
                    value, term = read(work, old + terms[term, 0] * ENTRY), term + 1
                    sums = (
                        add_conjugate_product(sums, y, value)
                        if k % 2
                        else add_product(sums, y, value)
                    )
                write(work, new + output * ENTRY, sums)
        # The entries left are those of the reduced density matrix, column by column.
        for j in range(min(LANES, len(out) - row)):
            out[row + j, 0], out[row + j, 1] = 2 * work[ENTRY + j], 2 * work[ENTRY + LANES + j]
            out[row + j, 2] = work[j] - work[3 * ENTRY + j]


@compiled
def bloch_features(amplitudes: Array, features: Array) -> None:
    """The Bloch vector of each qubit's two amplitudes, over √2."""
    for block in range(len(features)):
        for wire in range(amplitudes.shape[1] // 2):
            at = offset(amplitudes, block * LANES) + 2 * wire * ENTRY
            a, b = read(amplitudes, at), read(amplitudes, at + ENTRY)
            x, y = add_conjugate_product((0.0, 0.0), a, b)
            at = offset(features, block * LANES) + 3 * wire * LANES
            write(features, at, (x * 2**0.5, y * 2**0.5))
            store(features, at + 2 * LANES, (_square(a) - _square(b)) * 0.5**0.5)
