"""The gradient of Σ G_xy·|<x|y>|² at any width, by running a network's overlap backwards.

It costs about three overlaps a pair, however many angles there are.
"""

import numpy as np

from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.simulation.complex_vectors import add_conjugate_product, add_product
from qkern.simulation.mps import tables
from qkern.simulation.mps.loops import load_row_entry, offset
from qkern.simulation.mps.stages import (
    FACTOR,
    FIRST_TERM,
    N_OUTPUTS,
    N_SUMMED,
    SOURCE,
    TABLE_START,
    Stages,
)
from qkern.simulation.mps.tables import ENTRY, load_complex, store_complex
from qkern.simulation.simd import LANES, aligned_empty, load, splat


def overlap_gradient(
    updates: Array, program: Stages, angles: Array, others: Array, weights: Array
) -> Array:
    """∂/∂angles of Σ weights[i, j]·|<angles_i|others_j>|², in double precision."""
    # Every environment is kept for the way back: the first holds 1, the last the overlap.
    places = ENTRY * np.cumsum([0, 1, *program.stages[:, N_OUTPUTS]])
    states = tables.build_tables(updates, angles, np.float64)
    fixed = states if others is angles else tables.build_tables(updates, others, np.float64)
    cotangents = np.zeros_like(states)
    padded_weights = np.zeros((len(others), len(states) * LANES))
    padded_weights[:, : len(angles)] = weights.T

    def run(lane_group: int) -> None:
        values = aligned_empty((places[-1],), np.float64)
        slopes = aligned_empty((places[-1],), np.float64)
        _back_through_pairs(
            fixed,
            states,
            lane_group,
            padded_weights,
            program.stages,
            program.terms,
            places,
            values,
            slopes,
            cotangents[lane_group],
        )

    parallel_map(run, range(len(states)))
    kets = _by_rows(states)[: len(angles)]
    bras = _by_rows(cotangents)[: len(angles)]
    return _back_through_updates(updates, angles, kets, bras)


def _by_rows(lane_groups: Array) -> Array:
    """Tables in lane groups, as a complex matrix of shape (padded rows, entries)."""
    return (
        (lane_groups[:, :, 0] + 1j * lane_groups[:, :, 1])
        .swapaxes(1, 2)
        .reshape(-1, lane_groups.shape[1])
    )


def _back_through_updates(updates: Array, angles: Array, kets: Array, bras: Array) -> Array:
    """The gradient in the angles, from the tables `kets` and their cotangents `bras`.

    This is the adjoint method: the updates are unitary, so they are undone on both, last first, and
    each phase's derivative is read on the way.
    """
    both = np.array([kets.T, bras.T])
    gradient = np.zeros_like(angles)
    for kind, start, size, mask, argument, even, odd in updates[::-1].tolist():
        table = both[:, start : start + size]  # a view, of the kets' table and the bras'
        entries = np.arange(size)
        if kind == tables.PHASE:
            powers = np.where(np.bitwise_count(entries & mask) % 2, odd, even)
            gradient[:, argument] -= 2 * powers @ (table[1].conj() * table[0]).imag
            table *= np.exp(-1j * np.outer(powers, angles[:, argument]))
        elif kind == tables.GATE:
            inverse = tables.MATRICES[argument].conj().T
            table[:] = (inverse @ table.reshape(2, -1, 2, len(angles))).reshape(table.shape)
        elif kind == tables.SIGN:
            table[:, entries & mask == mask] *= -1
    return gradient


@compiled
def _back_through_pairs(
    fixed: Array,
    states: Array,
    lane_group: int,
    weights: Array,
    stages: Array,
    terms: Array,
    places: Array,
    values: Array,
    slopes: Array,
    cotangents: Array,
) -> None:
    """Add to the cotangents of one lane group, on the right, from each fixed row on the left.

    This is reverse-mode differentiation of the stages, with a row of the lane group in each lane.
    `values` keeps the environment before each stage k, from `places[k]` on, and `slopes` holds its
    cotangent at the same place. `weights` has shape (fixed rows, padded rows), and `cotangents` is
    laid out as one lane group of `states`.
    """
    right = offset(states, lane_group * LANES)
    zero = splat(values, 0.0), splat(values, 0.0)
    store_complex(values, 0, (1.0, 0.0))
    for row in range(len(weights)):
        left = offset(fixed, row)
        # Forwards: the overlaps of this fixed row with the lane group.
        for k in range(len(stages)):
            term = stages[k, FIRST_TERM]
            table = stages[k, TABLE_START] * ENTRY
            for output in range(stages[k, N_OUTPUTS]):
                sums = zero
                for _ in range(stages[k, N_SUMMED]):
                    value = load_complex(values, places[k] + terms[term, SOURCE] * ENTRY)
                    at = table + terms[term, FACTOR] * ENTRY
                    term += 1
                    if k % 2:  # a stage of the left state
                        sums = add_conjugate_product(sums, load_row_entry(fixed, left + at), value)
                    else:
                        sums = add_product(sums, load_complex(states, right + at), value)
                store_complex(values, places[k + 1] + output * ENTRY, sums)

        # Backwards, from the cotangent of weight·|overlap|², which is weight·overlap.
        weight = load(weights, row * weights.shape[1] + lane_group * LANES)
        real, imaginary = load_complex(values, places[-2])
        store_complex(slopes, places[-2], (weight * real, weight * imaginary))
        for k in range(len(stages) - 1, -1, -1):
            for at in range(places[k], places[k + 1], ENTRY):
                store_complex(slopes, at, zero)
            term = stages[k, FIRST_TERM]
            table = stages[k, TABLE_START] * ENTRY
            for output in range(stages[k, N_OUTPUTS]):
                slope = load_complex(slopes, places[k + 1] + output * ENTRY)
                for _ in range(stages[k, N_SUMMED]):
                    source = places[k] + terms[term, SOURCE] * ENTRY
                    at = table + terms[term, FACTOR] * ENTRY
                    term += 1
                    sums = load_complex(slopes, source)
                    if k % 2:  # the left state is held, so its table needs no cotangent
                        store_complex(
                            slopes,
                            source,
                            add_product(sums, load_row_entry(fixed, left + at), slope),
                        )
                    else:
                        factor, value = (
                            load_complex(states, right + at),
                            load_complex(values, source),
                        )
                        store_complex(slopes, source, add_conjugate_product(sums, factor, slope))
                        sums = load_complex(cotangents, at)
                        store_complex(cotangents, at, add_conjugate_product(sums, value, slope))
