"""When gates run: side by side where they commute, and with the waits that this leaves."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from qkern.circuits.gates import DIAGONAL, GATES
from qkern.circuits.lowering import C, expand_preparations, to_device_gates
from qkern.circuits.ops import (
    BARRIER,
    ROTATION,
    CircuitData,
    Operation,
    Operations,
    delay,
    with_columns,
)

# The Pauli that a gate commutes with on each of its qubits. A rotation's are its own.
_AXES = {"x": "X", "sx": "X", "sxdg": "X", "y": "Y", "cx": "ZX"}
_AXES |= {name: "Z" * GATES[name].n_qubits for name in DIAGONAL}
_Step = tuple[Operation, int]
"""An operation and its column of angles."""


def schedule(circuit: C) -> C:
    """The same unitary, with each gate in the first layer that is free for it.

    A chain of ZZ rotations becomes its even pairs, then its odd pairs. Nothing crosses a barrier.
    """
    circuit = expand_preparations(circuit)
    steps = _simplified(circuit.operations)
    layers = _layers([operation for operation, _ in steps])
    order = sorted(range(len(steps)), key=layers.__getitem__)
    return _of_steps(circuit, [steps[k] for k in order])


def simplify(circuit: C) -> C:
    """The same unitary, with no one-qubit gate beside its inverse."""
    return _of_steps(circuit, _simplified(circuit.operations))


def gate_orders(sample: C, reorders: bool = True) -> list[C]:
    """The circuit as given and then, if that is shallower, as scheduled.

    Each angle is the number of its column, so that it can be followed through the scheduling.
    """
    sample = expand_preparations(sample)
    orders = [replace(sample, angles=np.arange(sample.angles.shape[1])[None])]
    if reorders and size(scheduled := schedule(orders[0]))[0] < size(orders[0])[0]:
        orders.append(scheduled)
    return orders


def size(circuit: CircuitData) -> tuple[int, int]:
    """The depth and the number of two-qubit gates, in a device's gates."""
    depths, two_qubit_gates = [0] * circuit.n_qubits, 0
    for name, qubits, _ in to_device_gates(circuit).operations:
        depth = max(depths[qubit] for qubit in qubits) + (name != BARRIER)
        two_qubit_gates += len(qubits) == 2 and name != BARRIER
        for qubit in qubits:
            depths[qubit] = depth
    return max(depths, default=0), two_qubit_gates


def with_delays(operations: Operations, duration: Callable[[Operation], float]) -> Operations:
    """Each gate as late as possible, and a delay wherever a qubit waits after its first step.

    All qubits are measured together, at the end.
    """
    ahead: dict[int, float] = defaultdict(float)  # from a qubit's next step to the end
    steps: list[Operation] = []
    for operation in reversed(operations):
        end = max(ahead[qubit] for qubit in operation.qubits)
        start = end + (0 if operation.name == BARRIER else duration(operation))
        for qubit in operation.qubits:
            if end - ahead[qubit] > 1e-9 * end:
                steps.append(delay(qubit, end - ahead[qubit]))
            ahead[qubit] = start
        steps.append(operation)
    return tuple(reversed(steps))


def _of_steps(circuit: C, steps: list[_Step]) -> C:
    columns = [column for operation, column in steps if operation.n_columns]
    operations = tuple(operation for operation, _ in steps)
    return replace(circuit, operations=operations, angles=circuit.angles[:, columns])


def _layers(operations: list[Operation]) -> list[int]:
    """On each qubit, a run of gates about one axis may take its layers in any order."""
    axis: dict[int, str | None] = {}
    first: dict[int, int] = defaultdict(int)
    taken: dict[int, set[int]] = defaultdict(set)
    layers = []
    for name, qubits, paulis in operations:
        letters = paulis or _AXES.get(name) or [None] * len(qubits)
        for qubit, letter in zip(qubits, letters, strict=True):
            if letter is None or letter != axis.get(qubit):
                axis[qubit], first[qubit] = letter, 1 + max(taken.pop(qubit, [-1]))
        candidates = count(max(first[qubit] for qubit in qubits))
        layers.append(next(n for n in candidates if all(n not in taken[q] for q in qubits)))
        for qubit in qubits:
            taken[qubit].add(layers[-1])
    return layers


def _simplified(operations: Operations) -> list[_Step]:
    """Without what hides that rotations commute: a gate beside its inverse, or CX·RZ·CX for ZZ."""
    steps: dict[int, _Step] = {}
    wires: dict[int, list[int]] = defaultdict(list)

    def last(qubit: int) -> Operation | None:
        return steps[wires[qubit][-1]][0] if wires[qubit] else None

    for number, (operation, column) in enumerate(with_columns(operations)):
        name, qubits, _ = operation
        control, target = qubits[0], qubits[-1]
        if name in GATES and last(target) == Operation(GATES[name].inverse, (target,)):
            del steps[wires[target].pop()]
            continue
        is_zz = last(target) == Operation(ROTATION, (target,), "Z") and name == "cx"
        if is_zz and last(control) == operation and wires[control][-1:] == wires[target][-2:-1]:
            _, column = steps.pop(wires[target].pop())
            steps[wires[target][-1]] = Operation(ROTATION, qubits, "ZZ"), column
            continue
        steps[number] = operation, column
        for qubit in qubits:
            wires[qubit].append(number)
    return list(steps.values())
