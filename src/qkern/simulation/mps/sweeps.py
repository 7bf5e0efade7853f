"""The loops that run a network's stages, on tiles of pairs or on each row with itself.

Tables are laid out as in `tables.py`, and `stages` and `terms` as in `stages.py`. The environment
lies in one half of `work`, and each stage writes the next one to the other half.
"""

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import Complex, add_conjugate_product, add_product, square
from qkern.simulation.mps import loops
from qkern.simulation.mps.loops import FLUSH_EVERY, flushed, load_row_entry, load_scalar, offset
from qkern.simulation.mps.stages import FACTOR, FIRST_TERM, N_OUTPUTS, N_SUMMED, SOURCE, TABLE_START
from qkern.simulation.mps.tables import ENTRY, load_complex, store_complex
from qkern.simulation.simd import LANES, splat

SLOT = loops.ROWS * ENTRY
"""The numbers in one entry of the environment: a complex vector for each of four left rows."""


@inlined
def _store_slot(
    work: Array, index: int, s0: Complex, s1: Complex, s2: Complex, s3: Complex
) -> None:
    """Write one entry of the environment, for each of the four left rows."""
    store_complex(work, index, s0)
    store_complex(work, index + ENTRY, s1)
    store_complex(work, index + 2 * ENTRY, s2)
    store_complex(work, index + 3 * ENTRY, s3)


@inlined
def _term(terms: Array, index: int) -> tuple[int, int]:
    """Where a term reads: its offset in the environment, and its offset in the table."""
    return load_scalar(terms, 2 * index + SOURCE) * SLOT, load_scalar(
        terms, 2 * index + FACTOR
    ) * ENTRY


@inlined
def _right_stage(
    right: Array, start: int, stages: Array, k: int, terms: Array, work: Array, old: int, new: int
) -> None:
    """Stage k, from the environment at `old` to that at `new`, by the right lane group at `start`.

    Each vector of the table is loaded once for all four left rows.
    """
    term = stages[k, FIRST_TERM]
    table = start + stages[k, TABLE_START] * ENTRY
    for output in range(stages[k, N_OUTPUTS]):
        s0 = s1 = s2 = s3 = splat(work, 0.0), splat(work, 0.0)
        stop = term + stages[k, N_SUMMED]
        while term < stop:
            source, at = _term(terms, term)
            y = load_complex(right, table + at)
            source += old
            term += 1
            s0 = add_product(s0, y, load_complex(work, source))
            s1 = add_product(s1, y, load_complex(work, source + ENTRY))
            s2 = add_product(s2, y, load_complex(work, source + 2 * ENTRY))
            s3 = add_product(s3, y, load_complex(work, source + 3 * ENTRY))
        _store_slot(work, new + output * SLOT, s0, s1, s2, s3)


@inlined
def _left_stage(
    left: Array,
    rows: tuple[int, ...],
    stages: Array,
    k: int,
    terms: Array,
    work: Array,
    old: int,
    new: int,
) -> None:
    """Stage k, from the environment at `old` to that at `new`, by the left rows' conjugates.

    `rows` holds their four offsets. Each entry of their tables is a scalar, for all lanes alike.
    """
    term = stages[k, FIRST_TERM]
    table = stages[k, TABLE_START] * ENTRY
    r0, r1, r2, r3 = rows[0] + table, rows[1] + table, rows[2] + table, rows[3] + table
    for output in range(stages[k, N_OUTPUTS]):
        s0 = s1 = s2 = s3 = splat(work, 0.0), splat(work, 0.0)
        stop = term + stages[k, N_SUMMED]
        while term < stop:
            source, at = _term(terms, term)
            source += old
            term += 1
            s0 = add_conjugate_product(
                s0, load_row_entry(left, r0 + at), load_complex(work, source)
            )
            s1 = add_conjugate_product(
                s1, load_row_entry(left, r1 + at), load_complex(work, source + ENTRY)
            )
            s2 = add_conjugate_product(
                s2, load_row_entry(left, r2 + at), load_complex(work, source + 2 * ENTRY)
            )
            s3 = add_conjugate_product(
                s3, load_row_entry(left, r3 + at), load_complex(work, source + 3 * ENTRY)
            )
        _store_slot(work, new + output * SLOT, s0, s1, s2, s3)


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
    """Fill a tile with the fidelities of any network, for four rows by LANES columns at a time.

    The environment starts as 1. It moves to the second half of `work` and back, once for each
    variable, and ends as the overlap.
    """
    half = work.size // 2
    unit = splat(work, 1.0), splat(work, 0.0)
    for column in loops.lane_group_starts(bounds):
        bottom = loops.row_stop(bounds, column)
        start = offset(right, column)
        for row in range(bounds.top, bottom, loops.ROWS):
            rows = loops.offsets(left, row, bottom)
            _store_slot(work, 0, unit, unit, unit, unit)
            for k in range(0, len(stages), 2):
                _right_stage(right, start, stages, k, terms, work, 0, half)
                _left_stage(left, rows, stages, k + 1, terms, work, half, 0)
                n_done = k + 2  # stages, of which each variable has two
                if n_done % (2 * FLUSH_EVERY) == 0 or n_done == len(stages):
                    for at in range(0, stages[k + 1, N_OUTPUTS] * SLOT, ENTRY):
                        store_complex(work, at, flushed(load_complex(work, at), 1.0, floor))
            k0, k1 = square(load_complex(work, 0)), square(load_complex(work, ENTRY))
            k2, k3 = square(load_complex(work, 2 * ENTRY)), square(load_complex(work, 3 * ENTRY))
            loops.store_results(out, bounds, row, column, (k0, k1, k2, k3))


@compiled
def reduce_rows(tables: Array, stages: Array, terms: Array, work: Array, out: Array) -> None:
    """Fill `out`, of shape (rows, 3), with the Bloch vector of a network's open wire.

    Each row is paired with itself, one in each lane. That traces out all other wires, and leaves
    the open one's density matrix as the last environment.
    """
    half = work.size // 2
    for row in range(0, len(out), LANES):
        store_complex(work, 0, (1.0, 0.0))
        for k in range(len(stages)):
            old, new = k % 2 * half, (k + 1) % 2 * half
            start = offset(tables, row) + stages[k, TABLE_START] * ENTRY
            term = stages[k, FIRST_TERM]
            for output in range(stages[k, N_OUTPUTS]):
                sums = splat(work, 0.0), splat(work, 0.0)
                for _ in range(stages[k, N_SUMMED]):
                    y = load_complex(tables, start + terms[term, FACTOR] * ENTRY)
                    value = load_complex(work, old + terms[term, SOURCE] * ENTRY)
                    term += 1
                    if k % 2:  # a stage of the left state
                        sums = add_conjugate_product(sums, y, value)
                    else:
                        sums = add_product(sums, y, value)
                store_complex(work, new + output * ENTRY, sums)
        # The entries left are those of the reduced density matrix, column by column.
        for j in range(min(LANES, len(out) - row)):
            out[row + j, 0] = 2 * work[ENTRY + j]  # 2·Re ρ₁₀
            out[row + j, 1] = 2 * work[ENTRY + LANES + j]  # 2·Im ρ₁₀
            out[row + j, 2] = work[j] - work[3 * ENTRY + j]  # ρ₀₀ − ρ₁₁
