"""Reordering gates that commute, so that a device runs them side by side."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

from qkern.circuits.gates import DIAGONAL, GATES
from qkern.circuits.lowering import C, expand_preparations
from qkern.circuits.ops import ROTATION, Operation, Operations, with_columns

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
    steps = [steps[k] for k in sorted(range(len(steps)), key=layers.__getitem__)]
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
