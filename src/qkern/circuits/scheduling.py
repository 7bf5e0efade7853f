"""When gates run: side by side where they commute, and with the waits that this leaves."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from qkern.circuits.gates import DIAGONAL, GATES
from qkern.circuits.lowering import AnyCircuit, expand_preparations, to_device_gates
from qkern.circuits.ops import (
    BARRIER,
    ROTATION,
    CircuitData,
    Operation,
    Operations,
    delay,
    with_columns,
)

_COMMUTING_AXES = {
    "x": "X",
    "sx": "X",
    "sxdg": "X",
    "y": "Y",
    "cx": "ZX",
    **{name: "Z" * GATES[name].n_qubits for name in DIAGONAL},
}
"""The Pauli that a fixed gate commutes with on each of its qubits."""
_SHORTEST_WAIT = 1e-9
"""A wait under this share of the time to the end is rounding in the sum of the durations."""

_OperationAndColumn = tuple[Operation, int]


def schedule(circuit: AnyCircuit) -> AnyCircuit:
    """The same unitary, with each gate in the first layer that is free for it.

    A chain of ZZ rotations becomes its even pairs, then its odd pairs. Nothing crosses a barrier.
    """
    circuit = expand_preparations(circuit)
    steps = _simplified_steps(circuit.operations)
    layers = _earliest_layers([operation for operation, _ in steps])
    order = sorted(range(len(steps)), key=layers.__getitem__)
    return _with_steps(circuit, [steps[k] for k in order])


def simplify(circuit: AnyCircuit) -> AnyCircuit:
    """The same unitary, with no one-qubit gate beside its inverse, and with CX·RZ·CX as ZZ."""
    return _with_steps(circuit, _simplified_steps(circuit.operations))


def gate_orders(sample: AnyCircuit, reorders: bool = True) -> list[AnyCircuit]:
    """The circuit as given and then, if that is shallower, as scheduled.

    Each angle is the number of its column, so that it can be followed through the scheduling.
    """
    sample = expand_preparations(sample)
    as_given = replace(sample, angles=np.arange(sample.angles.shape[1])[None])
    if not reorders:
        return [as_given]
    scheduled = schedule(as_given)
    scheduled_depth, _ = size(scheduled)
    given_depth, _ = size(as_given)
    return [as_given, scheduled] if scheduled_depth < given_depth else [as_given]


def size(circuit: CircuitData) -> tuple[int, int]:
    """The depth and the number of two-qubit gates, in a device's gates."""
    depths = [0] * circuit.n_qubits
    two_qubit_gates = 0
    for name, qubits, _ in to_device_gates(circuit).operations:
        depth = max(depths[qubit] for qubit in qubits)
        if name != BARRIER:
            depth += 1
            if len(qubits) == 2:
                two_qubit_gates += 1
        for qubit in qubits:
            depths[qubit] = depth
    return max(depths, default=0), two_qubit_gates


def with_delays(operations: Operations, duration: Callable[[Operation], float]) -> Operations:
    """Run each gate as late as possible, with a delay wherever a qubit waits after its first gate.

    All qubits are measured together at the end, so times are counted backwards from there.
    """
    next_start: dict[int, float] = defaultdict(float)
    backwards: list[Operation] = []
    for operation in reversed(operations):
        end = max(next_start[qubit] for qubit in operation.qubits)
        start = end if operation.name == BARRIER else end + duration(operation)
        for qubit in operation.qubits:
            wait = end - next_start[qubit]
            if wait > _SHORTEST_WAIT * end:
                backwards.append(delay(qubit, wait))
            next_start[qubit] = start
        backwards.append(operation)
    return tuple(reversed(backwards))


def _with_steps(circuit: AnyCircuit, steps: list[_OperationAndColumn]) -> AnyCircuit:
    """The circuit of these operations, each with its angles from its column of `circuit`."""
    columns = [column for operation, column in steps if operation.n_columns]
    operations = tuple(operation for operation, _ in steps)
    return replace(circuit, operations=operations, angles=circuit.angles[:, columns])


def _earliest_layers(operations: list[Operation]) -> list[int]:
    """The first free layer for each operation.

    On each qubit, the gates of a run about one axis commute, and may take their layers in any
    order. A gate about another axis starts a new run, after all the layers of the last one.
    """
    run_axis: dict[int, str | None] = {}
    run_start: dict[int, int] = {}
    run_layers: dict[int, set[int]] = defaultdict(set)
    layers = []
    for operation in operations:
        qubits = operation.qubits
        for qubit, axis in zip(qubits, _commuting_axes(operation), strict=True):
            if axis is None or axis != run_axis.get(qubit):
                run_axis[qubit] = axis
                run_start[qubit] = 1 + max(run_layers[qubit], default=-1)
                run_layers[qubit] = set()
        layer = max(run_start[qubit] for qubit in qubits)
        while any(layer in run_layers[qubit] for qubit in qubits):
            layer += 1
        for qubit in qubits:
            run_layers[qubit].add(layer)
        layers.append(layer)
    return layers


def _commuting_axes(operation: Operation) -> Sequence[str | None]:
    """The Pauli that an operation commutes with on each of its qubits, or None for no Pauli."""
    if operation.name == ROTATION:
        return operation.paulis
    if operation.name in _COMMUTING_AXES:
        return _COMMUTING_AXES[operation.name]
    return [None] * len(operation.qubits)


def _simplified_steps(operations: Operations) -> list[_OperationAndColumn]:
    """The operations with their columns, less two patterns that hide that rotations commute.

    A one-qubit gate cancels with its inverse just before it, and CX·RZ·CX becomes a ZZ rotation.
    """
    kept: dict[int, _OperationAndColumn] = {}  # by the place in `operations`
    wires: dict[int, list[int]] = defaultdict(list)  # each qubit's keys of `kept`, in order

    def last_on(qubit: int) -> Operation | None:
        if not wires[qubit]:
            return None
        operation, _column = kept[wires[qubit][-1]]
        return operation

    def closes_zz(cx: Operation) -> bool:
        """Whether only an RZ of the target lies between this CX and an equal one."""
        control, target = cx.qubits
        return (
            last_on(target) == Operation(ROTATION, (target,), "Z")
            and last_on(control) == cx
            and wires[control][-1:] == wires[target][-2:-1]
        )

    for place, (operation, column) in enumerate(with_columns(operations)):
        name, qubits, _ = operation
        target = qubits[-1]
        if name in GATES and last_on(target) == Operation(GATES[name].inverse, (target,)):
            del kept[wires[target].pop()]
        elif name == "cx" and closes_zz(operation):
            _, rz_column = kept.pop(wires[target].pop())
            first_cx = wires[target][-1]
            kept[first_cx] = Operation(ROTATION, qubits, "ZZ"), rz_column
        else:
            kept[place] = operation, column
            for qubit in qubits:
                wires[qubit].append(place)
    return list(kept.values())
