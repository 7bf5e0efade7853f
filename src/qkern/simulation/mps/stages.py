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

# The columns of `Stages.stages`.
FIRST_TERM = 0
"""Where the stage's terms begin. They are listed output by output."""
N_OUTPUTS = 1
"""The entries of the environment after the stage."""
N_SUMMED = 2
"""The terms that are summed for each output."""
TABLE_START = 3
"""The first entry of the table that the stage multiplies by."""
# The columns of `Stages.terms`.
SOURCE = 0
"""The entry of the environment before the stage."""
FACTOR = 1
"""The entry of the table that multiplies it."""

_COST_BYTES = 12
"""One unit of `Network.cost` takes about one and a half terms, of two int32 each."""

Label = tuple[int, int]
"""A variable, and 1 if it is the left state's own copy."""


class Stages(NamedTuple):
    """A network's overlap as arrays. Even stages are the right state's, and odd ones the left's."""

    stages: Array
    """(2·variables, 4), with the columns from FIRST_TERM to TABLE_START."""
    terms: Array
    """(terms, 2), with the columns SOURCE and FACTOR."""
    widest: int
    """The most entries that the environment has."""


def most_bytes(network: Network) -> int:
    """About the memory that a network's stages take if no two are alike."""
    return int(_COST_BYTES * network.cost)


def compile_stages(network: Network) -> Stages:
    """List the terms of each stage, by numbering the choices of its labels as bits."""
    variables = network.variables
    starts = table_starts(network)
    stages, terms = [], []
    n_terms = 0
    # The inner stages of a regular chain are all alike, and share their terms.
    first_term: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}
    live: list[Label] = []
    for index in range(len(variables)):
        for side in (0, 1):  # the right state, then the left
            table = [(v, 0 if variables[v].shared else side) for v in network.reads(index)]
            labels = sorted({*live, *table})
            summed = [label for label in labels if _is_finished(network, label, index, side)]
            kept = [label for label in labels if label not in summed]
            # With the summed labels as the low bits, the terms of an output follow one another.
            bit_of = (summed + kept).index
            pattern = tuple(map(bit_of, live)), tuple(map(bit_of, table))
            if pattern not in first_term:
                first_term[pattern] = n_terms
                n_terms += 2 ** len(labels)
                terms.append(np.column_stack([_gather(len(labels), bits) for bits in pattern]))
            stages.append((first_term[pattern], 2 ** len(kept), 2 ** len(summed), starts[index]))
            live = kept
    widest = max(stage[N_OUTPUTS] for stage in stages)
    return Stages(stages=np.array(stages, np.int64), terms=np.concatenate(terms), widest=widest)


def _is_finished(network: Network, label: Label, index: int, side: int) -> bool:
    """Whether nothing reads a label after this side's stage of variable `index`."""
    number, copy = label
    variable = network.variables[number]
    if variable.last_read != index:
        return False
    left_stage_reads_it = copy == 1 or variable.shared
    return side == 1 or not left_stage_reads_it


def _gather(n_bits: int, bits: tuple[int, ...]) -> Array:
    """For each number of `n_bits` bits, the number that the listed bits of it make."""
    numbers = np.arange(2**n_bits, dtype=np.int32)
    gathered = np.zeros_like(numbers)
    for place, bit in enumerate(bits):
        gathered |= (numbers >> bit & 1) << place
    return gathered
