"""Rewriting circuits in simpler operations. The state stays the same, up to a global phase."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import GATES, TO_Z_BASIS
from qkern.circuits.ops import (
    BARRIER,
    PREPARE,
    ROTATION,
    CircuitData,
    Operation,
    Operations,
    with_columns,
)

AnyCircuit = TypeVar("AnyCircuit", bound=CircuitData)
Fragment = tuple[Operations, Array]
"""Operations with their columns of angles."""


def to_device_gates(circuit: AnyCircuit) -> AnyCircuit:
    """The circuit in fixed gates, one-qubit rotations and barriers: ZZ becomes CX, RZ, CX."""
    circuit = expand_preparations(circuit)
    return replace(circuit, operations=narrow_rotations(circuit.operations, most_qubits=1))


def narrow_rotations(operations: Operations, most_qubits: int) -> Operations:
    """Rewrite each rotation on more than `most_qubits` as an RZ between two ladders of CX."""
    rewritten: list[Operation] = []
    for operation in operations:
        if len(operation.paulis) <= most_qubits:
            rewritten.append(operation)
            continue
        before, after = basis_change(operation)
        ladder = [Operation("cx", pair) for pair in pairwise(operation.qubits)]
        rotation = Operation(ROTATION, operation.qubits[-1:], "Z")
        rewritten += [*before, *ladder, rotation, *reversed(ladder), *after]
    return tuple(rewritten)


@lru_cache(maxsize=32)
def without_last_fixed_gates(operations: Operations) -> Operations:
    """Drop the gates at the end that have no angle. All rows share them, so no overlap changes."""
    used_later: set[int] = set()
    kept = []
    for operation in reversed(operations):
        if operation.name in GATES and used_later.isdisjoint(operation.qubits):
            continue
        kept.append(operation)
        if operation.name != BARRIER:
            used_later.update(operation.qubits)
    return tuple(reversed(kept))


@lru_cache(maxsize=32)
def to_z_rotations(operations: Operations) -> Operations:
    """Rewrite every rotation as one about Z…Z, between changes of basis."""
    rewritten: list[Operation] = []
    for operation in operations:
        before, after = basis_change(operation)
        rewritten += [*before, operation._replace(paulis="Z" * len(operation.paulis)), *after]
    return tuple(rewritten)


def basis_change(operation: Operation) -> tuple[list[Operation], list[Operation]]:
    """The gates that take a rotation's axes to Z, and those that take them back."""
    before = [
        Operation(TO_Z_BASIS[letter], (qubit,))
        for letter, qubit in zip(operation.paulis, operation.qubits, strict=False)
        if letter != "Z"
    ]
    return before, [inverse_gate(gate) for gate in before]


def inverse_gate(gate: Operation) -> Operation:
    """The inverse of a fixed gate, on the same qubits."""
    return Operation(GATES[gate.name].inverse, gate.qubits)


def expand_preparations(circuit: AnyCircuit) -> AnyCircuit:
    """The circuit with every state preparation written as RY and CX gates."""
    if all(operation.name != PREPARE for operation in circuit.operations):
        return circuit
    fragments = []
    for operation, column in with_columns(circuit.operations):
        values = circuit.angles[:, column : column + operation.n_columns]
        if operation.name == PREPARE:
            fragments.append(synthesize_preparation((), operation.qubits, values[:, None, :]))
        else:
            fragments.append(((operation,), values))
    operations, angles = _concatenate(fragments)
    return replace(circuit, operations=operations, angles=angles)


def synthesize_preparation(
    controls: Sequence[int], qubits: Sequence[int], amplitudes: Array
) -> Fragment:
    """RY and CX gates for real `amplitudes`, of shape (rows, 2**len(controls), 2**len(qubits)).

    Each qubit, from the highest, splits the weight between its two halves; the lowest also sets
    the signs.
    """
    weights = amplitudes.reshape(len(amplitudes), -1)
    if len(qubits) == 0:
        return (), weights[:, :0]
    levels = []
    for position, target in enumerate(qubits):
        where_zero = weights[:, 0::2]
        where_one = weights[:, 1::2]
        higher_qubits = (*qubits[position + 1 :], *controls)
        levels.append(_multiplexed_ry(higher_qubits, target, 2 * np.arctan2(where_one, where_zero)))
        weights = np.hypot(where_zero, where_one)
    return _concatenate(levels[::-1])


def _concatenate(fragments: list[Fragment]) -> Fragment:
    """One fragment that runs these in order."""
    operations, angles = zip(*fragments, strict=True)
    return tuple(chain.from_iterable(operations)), np.concatenate(angles, axis=1)


def _multiplexed_ry(controls: Sequence[int], target: int, angles: Array) -> Fragment:
    """RY(angles[row, c]) on the target wherever the controls hold c: 2**k RY and CX gates.

    The CX gates walk a Gray code, so each RY is signed by the parity of another subset of the
    controls, and its angle is that subset's Walsh coefficient.
    """
    gray_codes = [step ^ (step >> 1) for step in range(angles.shape[1])]
    operations = []
    for code, next_code in pairwise([*gray_codes, 0]):
        operations.append(Operation(ROTATION, (target,), "Y"))
        if controls:
            changed_bit = (code ^ next_code).bit_length() - 1
            operations.append(Operation("cx", (controls[changed_bit], target)))
    return tuple(operations), walsh_coefficients(angles)[:, gray_codes]


def walsh_coefficients(values: Array) -> Array:
    """The w with values[c] = Σ_s w[s]·(−1)^(bits shared by s and c), along a last axis of 2**k."""
    n_bits = values.shape[-1].bit_length() - 1
    for _ in range(n_bits):
        even = values[..., 0::2]
        odd = values[..., 1::2]
        values = np.concatenate([even + odd, even - odd], axis=-1) / 2
    return values
