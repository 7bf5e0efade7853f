"""Circuits in a device's gates, on its qubits; and the way to them on a line of qubits."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, eye_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, barrier
from qkern.circuits.lowering import to_device_gates, to_z_rotations
from qkern.circuits.ops import BARRIER, Operation, Operations
from qkern.circuits.scheduling import gate_orders, simplify, size


@dataclass(frozen=True, eq=False)
class Routed:
    """Its angles are `offsets + angles @ weights`, from the circuit's, preparations expanded."""

    operations: Operations
    weights: Any
    offsets: Array
    measured: tuple[int, ...]
    """The physical qubit on which each measured qubit ends."""
    qubits: tuple[int, ...]
    """The physical qubits that it uses: those on which ours start, and then any others."""
    depth: int
    two_qubit_gates: int


def coupled_pairs(operations: Operations) -> list[tuple[int, ...]]:
    """The qubits of the two-qubit gates, among a device's gates."""
    return sorted({op.qubits for op in operations if len(op.qubits) == 2 and op.name != BARRIER})


def line_order(qubits: Sequence[int], pairs: Collection[tuple[int, ...]]) -> tuple[list[int], bool]:
    """The qubits in an order that keeps the pairs close, and whether all pairs are neighbours.

    An order that already makes them neighbours is kept.
    """
    place = {qubit: k for k, qubit in enumerate(qubits)}
    links = np.array([[place[qubit] for qubit in pair] for pair in pairs], int).reshape(-1, 2)
    if (np.ptp(links, axis=1) == 1).all():
        return list(qubits), True
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(qubits), len(qubits)))
    order = reverse_cuthill_mckee(graph.tocsr())
    return [qubits[k] for k in order], bool((np.ptp(order.argsort()[links], axis=1) == 1).all())


def route_on_line(sample: Circuit, measured: Sequence[int], mirrored: bool) -> Routed:
    """In CZ gates between neighbours, rotations about Z, and fixed gates of one pulse each.

    If `mirrored`, a barrier and the inverse follow, which takes the same swaps back.
    """
    options = [_on_line(to_device_gates(order)) for order in gate_orders(sample)]
    circuit, starts, ends = min(options, key=lambda option: math.prod(size(option[0])))
    columns = circuit.angles[0]
    if mirrored:
        circuit, ends = circuit.then(barrier(circuit.n_qubits), circuit.inverse()), starts
        columns = np.concatenate([columns, 2 * len(columns) - 1 - columns[::-1]])
    weights, offsets = eye_array(len(columns), format="csc")[:, columns], np.zeros(len(columns))
    places = tuple(ends[qubit] for qubit in measured)
    return Routed(circuit.operations, weights, offsets, places, tuple(starts), *size(circuit))


def _on_line(circuit: Circuit) -> tuple[Circuit, list[int], list[int]]:
    """With where each qubit starts and ends. A gate's first qubit is swapped up to its second."""
    line, _ = line_order(range(circuit.n_qubits), coupled_pairs(circuit.operations))
    places = np.argsort(line).tolist()
    starts, operations = places.copy(), []
    for name, qubits, paulis in to_z_rotations(circuit.operations):
        first, last = qubits[0], qubits[-1]
        while name != BARRIER and abs(gap := places[last] - places[first]) > 1:
            here, there = places[first], places[first] + (1 if gap > 0 else -1)
            operations += _with_cz(Operation("swap", (here, there)))
            line[here], line[there] = line[there], line[here]
            places[line[here]], places[first] = here, there
        operations += _with_cz(Operation(name, tuple(places[qubit] for qubit in qubits), paulis))
    return simplify(replace(circuit, operations=tuple(operations))), starts, places


def _with_cz(operation: Operation) -> list[Operation]:
    name, qubits, _ = operation
    if name == "swap":
        pairs = qubits, qubits[::-1], qubits
        return [gate for pair in pairs for gate in _with_cz(Operation("cx", pair))]
    turn = Operation("h", qubits[1:])
    return [turn, Operation("cz", qubits), turn] if name == "cx" else [operation]
