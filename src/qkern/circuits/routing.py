"""Routing: circuits in a device's gates and on its qubits, and a router for a line of qubits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csc_array, eye_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, barrier
from qkern.circuits.lowering import to_device_gates, to_z_rotations
from qkern.circuits.ops import BARRIER, Operation, Operations
from qkern.circuits.scheduling import gate_orders, simplify, size


@dataclass(frozen=True, eq=False)
class Routed:
    """A circuit's operations as a device runs them.

    Their angles are `offsets + angles @ weights`, where `angles` are the original circuit's, with
    its state preparations expanded.
    """

    operations: Operations
    weights: Array | csc_array
    offsets: Array
    measured: tuple[int, ...]
    """The physical qubit on which each measured qubit ends."""
    qubits: tuple[int, ...]
    """The physical qubits that it uses: those on which ours start, and then any others."""
    depth: int
    two_qubit_gates: int


class _LineRoute(NamedTuple):
    """A circuit of gates between neighbours, with the place where each qubit starts and ends."""

    circuit: Circuit
    starts: list[int]
    ends: list[int]

    def cost(self) -> int:
        depth, two_qubit_gates = size(self.circuit)
        return depth * two_qubit_gates


def coupled_pairs(operations: Operations) -> list[tuple[int, ...]]:
    """The pairs of qubits that a two-qubit gate acts on, for operations in a device's gates."""
    return sorted({op.qubits for op in operations if len(op.qubits) == 2 and op.name != BARRIER})


def line_order(qubits: Sequence[int], pairs: Collection[tuple[int, ...]]) -> tuple[list[int], bool]:
    """The qubits in an order that keeps the pairs close, and whether all pairs are neighbours.

    An order that already makes them neighbours is kept.
    """
    place = {qubit: k for k, qubit in enumerate(qubits)}
    links = np.array([[place[qubit] for qubit in pair] for pair in pairs], int).reshape(-1, 2)
    if _are_neighbours(links):
        return list(qubits), True
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(qubits), len(qubits)))
    order = reverse_cuthill_mckee(graph.tocsr())
    new_places = order.argsort()
    return [qubits[k] for k in order], _are_neighbours(new_places[links])


def _are_neighbours(links: Array) -> bool:
    """Whether the two places in each row differ by one."""
    return bool((np.ptp(links, axis=1) == 1).all())


def route_on_line(sample: Circuit, measured: Sequence[int], mirrored: bool) -> Routed:
    """Route a circuit on a line: in CZ gates between neighbours, RZ, and fixed one-pulse gates.

    If `mirrored`, a barrier and the inverse follow, which takes the same swaps back.
    """
    routes = [_swap_into_line(to_device_gates(order)) for order in gate_orders(sample)]
    circuit, starts, ends = min(routes, key=_LineRoute.cost)
    source_columns = circuit.angles[0]  # `gate_orders` puts each angle's column in its place
    if mirrored:
        circuit = circuit.then(barrier(circuit.n_qubits), circuit.inverse())
        ends = starts
        # The inverse has its own columns after the others, and in reverse.
        last_column = 2 * len(source_columns) - 1
        source_columns = np.concatenate([source_columns, last_column - source_columns[::-1]])
    depth, two_qubit_gates = size(circuit)
    return Routed(
        operations=circuit.operations,
        weights=eye_array(len(source_columns), format="csc")[:, source_columns],
        offsets=np.zeros(len(source_columns)),
        measured=tuple(ends[qubit] for qubit in measured),
        qubits=tuple(starts),
        depth=depth,
        two_qubit_gates=two_qubit_gates,
    )


def _swap_into_line(circuit: Circuit) -> _LineRoute:
    """Before each gate on distant qubits, swap its first qubit along the line to its second."""
    qubit_at, _ = line_order(range(circuit.n_qubits), coupled_pairs(circuit.operations))
    place_of = np.argsort(qubit_at).tolist()
    starts = place_of.copy()
    operations = []
    for name, qubits, paulis in to_z_rotations(circuit.operations):
        moving, staying = qubits[0], qubits[-1]
        while name != BARRIER and abs(place_of[staying] - place_of[moving]) > 1:
            here = place_of[moving]
            there = here + 1 if place_of[staying] > here else here - 1
            operations += _in_cz_gates(Operation("swap", (here, there)))
            qubit_at[here], qubit_at[there] = qubit_at[there], qubit_at[here]
            place_of[qubit_at[here]] = here
            place_of[qubit_at[there]] = there
        places = tuple(place_of[qubit] for qubit in qubits)
        operations += _in_cz_gates(Operation(name, places, paulis))
    routed = simplify(replace(circuit, operations=tuple(operations)))
    return _LineRoute(routed, starts=starts, ends=place_of)


def _in_cz_gates(operation: Operation) -> list[Operation]:
    """A SWAP or a CX as CZ and H gates. Any other operation stays as it is."""
    name, qubits, _ = operation
    if name == "swap":
        forward = _in_cz_gates(Operation("cx", qubits))
        backward = _in_cz_gates(Operation("cx", qubits[::-1]))
        return forward + backward + forward
    if name == "cx":
        hadamard = Operation("h", qubits[1:])
        return [hadamard, Operation("cz", qubits), hadamard]
    return [operation]
