"""The overlap of two networks as a list of sparse linear maps on an environment.

The environment has an entry for each choice of the live variables of both states. Each variable
takes two stages. The first multiplies by the right state's table, and the second by the conjugate
of the left state's. Each sums over the variables that nothing reads any more.
"""

from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.simulation.mps.network import Network
from qkern.simulation.mps.tables import table_starts

MOST_LIVE_BITS = 18
"""Beyond this an environment fits in no cache, and matrix products do better."""

Label = tuple[int, int]
"""A variable, and 1 if it is the left state's own copy."""


class Stages(NamedTuple):
    stages: Array
    """(2·variables, 4): the first term, the outputs, the terms of each, and the table's start."""
    terms: Array
    """(terms, 2): an entry of the environment, and the entry of the table that multiplies it."""
    widest: int
    """The most entries that the environment has."""


def most_bytes(network: Network) -> int:
    """What the stages take if no two are alike."""
    return int(12 * network.cost)


def compile_stages(network: Network) -> Stages:
    variables, starts = network.variables, table_starts(network)
    stages, terms, n_terms = [], [], 0
    # The inner stages of a regular chain are all alike, and share their terms.
    first_term: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}
    live: list[Label] = []
    for index in range(len(variables)):
        for side in (0, 1):
            table = [(v, 0 if variables[v].shared else side) for v in network.reads(index)]
            labels = sorted({*live, *table})
            summed = [
                (v, copy)
                for v, copy in labels
                if variables[v].last_read == index and (side or not (copy or variables[v].shared))
            ]
            kept = [label for label in labels if label not in summed]
            bit_of = (summed + kept).index
            pattern = tuple(map(bit_of, live)), tuple(map(bit_of, table))
            if pattern not in first_term:
                first_term[pattern], n_terms = n_terms, n_terms + 2 ** len(labels)
                terms.append(np.column_stack([_gather(len(labels), bits) for bits in pattern]))
            stages.append((first_term[pattern], 2 ** len(kept), 2 ** len(summed), starts[index]))
            live = kept
    widest = max(outputs for _, outputs, _, _ in stages)
    return Stages(np.array(stages, np.int64), np.concatenate(terms), widest)


def _gather(n_bits: int, bits: tuple[int, ...]) -> Array:
    """For each number of `n_bits` bits, the number that the listed bits of it make."""
    numbers = np.arange(2**n_bits, dtype=np.int32)
    gathered = np.zeros_like(numbers)
    for place, bit in enumerate(bits):
        gathered |= (numbers >> bit & 1) << place
    return gathered
