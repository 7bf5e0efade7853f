"""Rewriting circuits in simpler operations. The state stays the same, up to a global phase."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import PREPARE, ROTATION, Circuit, Operation, Operations, identity
from qkern.circuits.gates import GATES, TO_Z_BASIS


def to_device_gates(circuit: Circuit) -> Circuit:
    """Only fixed gates, one-qubit rotations and barriers: a ZZ rotation becomes CX, RZ, CX."""
    circuit = expand_preparations(circuit)
    operations: list[Operation] = []
    for operation in circuit.operations:
        if len(operation.paulis) < 2:
            operations.append(operation)
            continue
        before, after = basis_change(operation)
        ladder = [Operation("cx", pair) for pair in pairwise(operation.qubits)]
        turn = Operation(ROTATION, operation.qubits[-1:], "Z")
        operations += [*before, *ladder, turn, *reversed(ladder), *after]
    return Circuit(circuit.n_qubits, tuple(operations), circuit.angles)


@lru_cache(maxsize=32)
def to_z_rotations(operations: Operations) -> Operations:
    """Every rotation as one about Z…Z, between changes of basis."""
    rewritten: list[Operation] = []
    for operation in operations:
        before, after = basis_change(operation)
        rewritten += [*before, operation._replace(paulis="Z" * len(operation.paulis)), *after]
    return tuple(rewritten)


def basis_change(operation: Operation) -> tuple[list[Operation], list[Operation]]:
    """The gates that turn a rotation's axes to Z, and those that turn them back."""
    before = [
        Operation(TO_Z_BASIS[letter], (qubit,))
        for letter, qubit in zip(operation.paulis, operation.qubits, strict=False)
        if letter != "Z"
    ]
    return before, [gate._replace(name=GATES[gate.name].inverse) for gate in before]


def expand_preparations(circuit: Circuit) -> Circuit:
    """Every state preparation as RY and CX gates."""
    if all(operation.name != PREPARE for operation in circuit.operations):
        return circuit
    parts, column = [], 0
    for operation in circuit.operations:
        values = circuit.angles[:, column : column + operation.n_columns]
        column += operation.n_columns
        if operation.name == PREPARE:
            parts.append(multiplexed_preparation((), operation.qubits, values[:, None, :]))
        else:
            parts.append(Circuit(circuit.n_qubits, (operation,), values))
    return identity(circuit.n_qubits).then(*parts)


def multiplexed_preparation(
    controls: Sequence[int], qubits: Sequence[int], amplitudes: Array
) -> Circuit:
    """Take `qubits` from |0…0> to `amplitudes[row, c]` wherever the controls hold the number c.

    `amplitudes` is real, of shape (rows, 2**len(controls), 2**len(qubits)). Each qubit, from the
    highest, splits the weight between its two halves; the lowest also sets the signs.
    """
    levels, weights = [], amplitudes.reshape(len(amplitudes), -1)
    for position, target in enumerate(qubits):
        zero, one = weights[:, 0::2], weights[:, 1::2]
        above = (*qubits[position + 1 :], *controls)
        levels.append(multiplexed_ry(above, target, 2 * np.arctan2(one, zero)))
        weights = np.hypot(zero, one)
    return identity(0).then(*reversed(levels))


def multiplexed_ry(controls: Sequence[int], target: int, angles: Array) -> Circuit:
    """RY(angles[row, c]) on the target wherever the controls hold c: 2**k RY and CX gates.

    The CX gates walk a Gray code, so each RY is signed by the parity of another subset of the
    controls, and its angle is that subset's Walsh coefficient.
    """
    count = angles.shape[1]
    walsh = angles
    for _ in controls:
        even, odd = walsh[:, 0::2], walsh[:, 1::2]
        walsh = np.hstack([even + odd, even - odd]) / 2
    gray = [step ^ (step >> 1) for step in range(count)]
    operations = []
    for code, following in pairwise([*gray, 0]):
        operations.append(Operation(ROTATION, (target,), "Y"))
        if controls:
            operations.append(
                Operation("cx", (controls[(code ^ following).bit_length() - 1], target))
            )
    return Circuit(1 + max((target, *controls)), tuple(operations), walsh[:, gray])
