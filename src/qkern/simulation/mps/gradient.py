"""The gradient of Σ G_xy·|<x|y>|² at any width, by running a network's overlap backwards.

It costs about three overlaps a pair, however many angles there are.
"""

from typing import Any

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.simulation.complex_vectors import add_conjugate_product, add_product
from qkern.simulation.mps import tables
from qkern.simulation.mps.loops import entry, offset
from qkern.simulation.mps.stages import Stages
from qkern.simulation.mps.tables import ENTRY, read, write
from qkern.simulation.simd import LANES, aligned_empty, load, splat


def overlap_gradient(
    updates: Array, program: Stages, angles: Array, others: Array, weights: Array
) -> Array:
    """∂/∂angles of Σ weights[i, j]·|<angles_i|others_j>|², in double precision."""
    # Every environment is kept for the way back: the first holds 1, the last the overlap.
    places = ENTRY * np.cumsum([0, 1, *program.stages[:, 1]])
    states = tables.build_tables(updates, angles, np.float64)
    fixed = states if others is angles else tables.build_tables(updates, others, np.float64)
    cotangents, padded = np.zeros_like(states), np.zeros((len(others), len(states) * LANES))
    padded[:, : len(angles)] = weights.T

    def run(block: int) -> None:
        work = (aligned_empty((places[-1],), np.float64) for _ in range(2))
        arguments = block, padded, program.stages, program.terms, places, *work, cotangents[block]
        _back_through_pairs(fixed, states, *arguments)

    parallel_map(run, range(len(states)))
    kets, bras = (_by_rows(array)[: len(angles)] for array in (states, cotangents))
    return _back_through_updates(updates, angles, kets, bras)


def _by_rows(blocks: Array) -> Array:
    return (blocks[:, :, 0] + 1j * blocks[:, :, 1]).swapaxes(1, 2).reshape(-1, blocks.shape[1])


def _back_through_updates(updates: Array, angles: Array, kets: Array, bras: Array) -> Array:
    """Undo the updates, all unitary, on the tables and their cotangents, and read each phase."""
    both, gradient = np.array([kets.T, bras.T]), np.zeros_like(angles)
    for kind, start, size, mask, argument, even, odd in updates[::-1].tolist():
        table, entries = both[:, start : start + size], np.arange(size)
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


@inlined
def _zero(like: Array) -> Any:
    return splat(like, 0.0), splat(like, 0.0)


@compiled
def _back_through_pairs(
    fixed: Array,
    states: Array,
    block: int,
    weights: Array,
    stages: Array,
    terms: Array,
    places: Array,
    values: Array,
    slopes: Array,
    cotangents: Array,
) -> None:
    """Add to the cotangents of one block of rows, on the right, from each fixed row on the left."""
    right, zero = offset(states, block * LANES), _zero(values)
    write(values, 0, (1.0, 0.0))
    for row in range(len(weights)):
        left = offset(fixed, row)
        for k in range(len(stages)):
            term, table = stages[k, 0], stages[k, 3] * ENTRY
            for output in range(stages[k, 1]):
                sums = zero
                for _ in range(stages[k, 2]):
                    value = read(values, places[k] + terms[term, 0] * ENTRY)
                    at, term = table + terms[term, 1] * ENTRY, term + 1
                    if k % 2:
                        sums = add_conjugate_product(sums, entry(fixed, left + at), value)
                    else:
                        sums = add_product(sums, read(states, right + at), value)
                write(values, places[k + 1] + output * ENTRY, sums)

        weight = load(weights, row * weights.shape[1] + block * LANES)
        real, imaginary = read(values, places[-2])
        write(slopes, places[-2], (weight * real, weight * imaginary))
        for k in range(len(stages) - 1, -1, -1):
            for at in range(places[k], places[k + 1], ENTRY):
                write(slopes, at, zero)
            term, table = stages[k, 0], stages[k, 3] * ENTRY
            for output in range(stages[k, 1]):
                slope = read(slopes, places[k + 1] + output * ENTRY)
                for _ in range(stages[k, 2]):
                    source = places[k] + terms[term, 0] * ENTRY
                    at, term = table + terms[term, 1] * ENTRY, term + 1
                    sums = read(slopes, source)
                    if k % 2:
                        write(slopes, source, add_product(sums, entry(fixed, left + at), slope))
                    else:
                        factor, value = read(states, right + at), read(values, source)
                        write(slopes, source, add_conjugate_product(sums, factor, slope))
                        sums = read(cotangents, at)
                        write(cotangents, at, add_conjugate_product(sums, value, slope))
