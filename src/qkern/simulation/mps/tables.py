"""The numbers that stand for a state of small bond: one table for each variable of its network.

Prepared rows are an array of shape (lane groups, entries, 2, LANES). A *lane group* is LANES rows
that are computed together, one in each lane of a SIMD vector. An entry is a vector of real parts
and one of imaginary parts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array, writable
from qkern._utils.threads import parallel_map, spans
from qkern.circuits.circuit import ROTATION
from qkern.circuits.gates import GATES
from qkern.simulation.complex_vectors import Complex, add_product, times
from qkern.simulation.mps.network import Network
from qkern.simulation.simd import LANES, aligned_empty, load, n_vectors, splat, store
from qkern.simulation.statevector.phase import unit_circle

ENTRY = 2 * LANES
"""The numbers in one entry of a lane group: a vector of real parts, and one of imaginary parts."""
START, GATE, PHASE, SIGN = range(4)
"""The kinds of `Update`."""
_TASK_UPDATES = 2**14
"""The updates in one task. Not tuned: they are far more work than a task's overhead."""
_ONE_QUBIT = [name for name, gate in GATES.items() if gate.n_qubits == 1]
MATRICES = np.array([GATES[name].matrix for name in _ONE_QUBIT])


class Update(NamedTuple):
    """A change to the table of `size` entries from `start`.

    An entry is *even* or *odd* by the parity of the bits that its index shares with `mask`.

    - START sets the even entries to 1, and the odd ones to 0.
    - GATE applies one-qubit gate number `argument` to the lowest bit.
    - PHASE multiplies by exp(iθ) to the power `even` or `odd`, with θ in column `argument`.
    - SIGN negates the entries that have all bits of `mask`.
    """

    kind: int
    start: int
    size: int
    mask: int = 0
    argument: int = 0
    even: int = 0
    odd: int = 1


# Compiled loops take the updates as the rows of an array, with these columns.
_KIND, _START, _SIZE, _MASK, _ARGUMENT, _EVEN, _ODD = range(len(Update._fields))


def table_starts(network: Network) -> list[int]:
    """Where each variable's table begins, and then the number of entries."""
    sizes = (2 ** len(network.reads(index)) for index in range(len(network.variables)))
    return np.cumsum([0, *sizes]).tolist()


def network_updates(network: Network) -> Array:
    """The updates that build each variable's table, as an array with a row for each.

    A table starts as |0>, or as the identity from the variable before. Its run of one-qubit gates
    and then its couplings are applied to that.
    """
    updates = []
    starts = table_starts(network)
    for index, variable in enumerate(network.variables):
        start = starts[index]
        size = starts[index + 1] - start
        bit_of = {member: 1 << bit for bit, member in enumerate(network.reads(index))}
        own_bits = 0b01 if variable.previous is None else 0b11
        updates.append(Update(START, start, size, mask=own_bits))
        alone = [(step, (index,)) for step in variable.run]
        for step, members in [*alone, *variable.couplings]:
            mask = sum(bit_of[member] for member in members)
            if step.name == ROTATION:
                updates.append(Update(PHASE, start, size, mask, argument=step.column))
            elif step.name == "cz":
                updates.append(Update(SIGN, start, size, mask))
            else:
                updates.append(
                    Update(GATE, start, size, mask, argument=_ONE_QUBIT.index(step.name))
                )
    return np.array(updates, np.int64)


def is_ladder(network: Network) -> bool:
    """Whether the state is an even superposition with phases on wires and between neighbours."""
    for index, variable in enumerate(network.variables):
        mixing = [step.name for step in variable.run if not step.diagonal]
        if variable.previous is not None or mixing not in (["h"], ["sx"], ["sxdg"]):
            return False
        if variable.run[0].diagonal:  # a phase before the superposition is no phase of a path
            return False
        if any(min(members) != index - 1 for _, members in variable.couplings):
            return False
    return True


def ladder_updates(network: Network) -> Array:
    """For each wire, the phase that a 1 there gives after a 0, and after a 1, on the wire before.

    A coupling's phase θ·(t xor s) is θ·t + θ·s·(1 − 2t), so a 0 needs no phase at all. Fixed
    phases are the same in both states of an overlap, and are left out.
    """
    updates = []
    for index, variable in enumerate(network.variables):
        own = 2 * index  # where this wire's two entries start
        before = own - 2
        updates.append(Update(START, own, size=2))
        for step in variable.run:
            if step.name == ROTATION:
                updates.append(Update(PHASE, own, size=2, argument=step.column, even=1))
        for step, _ in variable.couplings:
            if step.name == ROTATION:
                updates.append(Update(PHASE, before, size=2, argument=step.column, even=1))
                updates.append(
                    Update(PHASE, own, size=2, mask=1, argument=step.column, even=1, odd=-1)
                )
    return np.array(updates, np.int64)


def n_entries(updates: Array) -> int:
    """The number of entries in all of a row's tables."""
    return int(updates[-1, _START] + updates[-1, _SIZE])


def build_tables(updates: Array, angles: Array, dtype: DTypeLike) -> Array:
    """The prepared rows: the tables that the updates build at each row's angles."""
    angles = writable(angles)
    tables = aligned_empty((n_vectors(len(angles)), n_entries(updates), 2, LANES), dtype)

    def build(lane_groups: slice) -> None:
        rows = angles[lane_groups.start * LANES : lane_groups.stop * LANES]
        _apply_updates(
            updates, MATRICES, rows, np.empty((angles.shape[1], LANES)), tables[lane_groups]
        )

    tasks = spans(len(tables), _TASK_UPDATES // len(updates))
    if len(tasks) == 1:
        build(tasks[0])
    else:
        parallel_map(build, tasks)
    return tables


@inlined
def load_complex(values: Array, index: int) -> Complex:
    """Load the complex entry at a flat index, for all rows of its lane group."""
    return load(values, index), load(values, index + LANES)


@inlined
def store_complex(values: Array, index: int, value: Complex) -> None:
    """Store the complex entry at a flat index, for all rows of its lane group."""
    store(values, index, value[0])
    store(values, index + LANES, value[1])


@inlined
def _has_odd_parity(bits: int) -> bool:
    """Whether an odd number of the lowest 32 bits are set."""
    for shift in (16, 8, 4, 2, 1):
        bits ^= bits >> shift
    return bits & 1 == 1


@inlined
def _mix(m: complex, a: Complex, n: complex, b: Complex) -> Complex:
    """m·a + n·b, for two entries of a gate's matrix."""
    return add_product(times((m.real, m.imag), a), (n.real, n.imag), b)


@compiled
def _apply_updates(
    updates: Array, matrices: Array, angles: Array, turns: Array, tables: Array
) -> None:
    """Run the updates on each lane group of `tables`, with a row of `angles` in each lane.

    `turns`, of shape (columns, LANES), is working space for one lane group's angles over 2π. They
    are transposed so that one load gives an angle of all its rows. The last row fills spare lanes.
    """
    for lane_group in range(len(tables)):
        for k in range(LANES):
            row = min(lane_group * LANES + k, len(angles) - 1)
            for column in range(len(turns)):
                turns[column, k] = angles[row, column] * (1 / (2 * math.pi))
        for i in range(len(updates)):
            kind = updates[i, _KIND]
            size = updates[i, _SIZE]
            mask = updates[i, _MASK]
            argument = updates[i, _ARGUMENT]
            first = (lane_group * tables.shape[1] + updates[i, _START]) * ENTRY
            if kind == PHASE:
                exact = unit_circle(load(turns, argument * LANES))
                cosine, sine = splat(tables, exact[0]), splat(tables, exact[1])
                for entry in range(size):
                    power = updates[i, _ODD if _has_odd_parity(entry & mask) else _EVEN]
                    if power:  # it is 1 or −1
                        at = first + entry * ENTRY
                        store_complex(
                            tables, at, times(load_complex(tables, at), (cosine, sine * power))
                        )
            elif kind == GATE:
                for at in range(first, first + size * ENTRY, 2 * ENTRY):
                    a, b = load_complex(tables, at), load_complex(tables, at + ENTRY)
                    for bit in range(2):
                        m, n = matrices[argument, bit, 0], matrices[argument, bit, 1]
                        store_complex(tables, at + bit * ENTRY, _mix(m, a, n, b))
            elif kind == START:
                for entry in range(size):
                    value = 0.0 if _has_odd_parity(entry & mask) else 1.0
                    store_complex(tables, first + entry * ENTRY, (value, 0.0))
            else:  # SIGN
                for entry in range(size):
                    if entry & mask == mask:
                        at = first + entry * ENTRY
                        store_complex(tables, at, times(load_complex(tables, at), (-1.0, 0.0)))
