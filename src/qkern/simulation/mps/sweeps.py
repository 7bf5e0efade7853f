"""The loops that run a network's stages, on tiles of pairs or on each row with itself."""

from typing import Any

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import add_conjugate_product, add_product, square
from qkern.simulation.mps import loops
from qkern.simulation.mps.loops import FLUSH_EVERY, entry, flushed, number, offset
from qkern.simulation.mps.tables import ENTRY, read, write
from qkern.simulation.simd import LANES, splat

SLOT = loops.ROWS * ENTRY
"""The numbers in one entry of a tile's environment."""


@inlined
def _write_slot(work: Array, index: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    write(work, index, s0)
    write(work, index + ENTRY, s1)
    write(work, index + 2 * ENTRY, s2)
    write(work, index + 3 * ENTRY, s3)


@inlined
def _term(terms: Array, index: int) -> Any:
    return number(terms, 2 * index) * SLOT, number(terms, 2 * index + 1) * ENTRY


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


@compiled
def pair_networks(
    left: Array,
    right: Array,
    stages: Array,
    terms: Array,
    work: Array,
    floor: float,
    bounds: loops.Bounds,
    out: Array,
) -> None:
    """The environment moves to the second half of `work` and back, once for each variable."""
    half, unit = work.size // 2, (splat(work, 1.0), splat(work, 0.0))
    for column in loops.block_starts(bounds):
        bottom, start = loops.row_stop(bounds, column), offset(right, column)
        for row in range(bounds[0], bottom, loops.ROWS):
            rows = loops.offsets(left, row, bottom)
            _write_slot(work, 0, unit, unit, unit, unit)
            for k in range(0, len(stages), 2):
                _right_stage(right, start, stages, k, terms, work, 0, half)
                _left_stage(left, rows, stages, k + 1, terms, work, half, 0)
                if k % (2 * FLUSH_EVERY) == 2 * FLUSH_EVERY - 2 or k == len(stages) - 2:
                    for at in range(0, stages[k + 1, 1] * SLOT, ENTRY):
                        write(work, at, flushed(read(work, at), 1.0, floor))
            k0, k1 = square(read(work, 0)), square(read(work, ENTRY))
            k2, k3 = square(read(work, 2 * ENTRY)), square(read(work, 3 * ENTRY))
            loops.emit(out, bounds, row, column, (k0, k1, k2, k3))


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
                    if k % 2:
                        sums = add_conjugate_product(sums, y, value)
                    else:
                        sums = add_product(sums, y, value)
                write(work, new + output * ENTRY, sums)
        # The entries left are those of the reduced density matrix, column by column.
        for j in range(min(LANES, len(out) - row)):
            out[row + j, 0], out[row + j, 1] = 2 * work[ENTRY + j], 2 * work[ENTRY + LANES + j]
            out[row + j, 2] = work[j] - work[3 * ENTRY + j]
