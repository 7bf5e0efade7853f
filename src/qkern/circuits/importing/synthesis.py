"""Other libraries' gates in qkern's operations: controls, inverses, matrices and evolutions.

Everything here is exact, global phase included, since a control turns that into a relative one.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from qkern._utils.rows import Array
from qkern.circuits.gates import GATES
from qkern.circuits.importing.limits import require_few_gates, require_small_matrix
from qkern.circuits.importing.symbols import Angle, formula_of, total
from qkern.circuits.importing.template import Template
from qkern.circuits.lowering import inverse_gate, synthesize_preparation, walsh_coefficients
from qkern.circuits.ops import BARRIER, ROTATION, Operation

_AS_HALF_TURNS = {
    "x": ("X", 1),
    "y": ("Y", 1),
    "z": ("Z", 1),
    "s": ("Z", 0.5),
    "sdg": ("Z", -0.5),
    "t": ("Z", 0.25),
    "tdg": ("Z", -0.25),
    "sx": ("X", 0.5),
    "sxdg": ("X", -0.5),
}
"""The Pauli P and the number t for which a gate is exp(iπt/2)·RP(πt)."""
_UNITARY_TOLERANCE = 1e-10
"""The largest error in U·U†: the ten digits to which imported circuits are tested."""


class GateStep(NamedTuple):
    """An operation with its angle. A rotation on no qubits is a global phase."""

    operation: Operation
    angle: Angle = 0.0
    """Only a rotation's is read."""


Steps = list[GateStep]


def gate(name: str, qubits: Iterable[int]) -> Steps:
    """A fixed gate, a barrier or a reset."""
    return [GateStep(Operation(name, tuple(qubits)))]


def rotation(paulis: str, qubits: Iterable[int], angle: Angle) -> Steps:
    """exp(−i·angle·P/2), where P has `paulis[k]` on the k-th of the qubits."""
    return [GateStep(Operation(ROTATION, tuple(qubits), paulis), angle)]


def phase(angle: Angle) -> Steps:
    """The factor exp(i·angle)."""
    return rotation("", (), -2 * angle)


def placed(steps: Steps, qubits: Sequence[int]) -> Steps:
    """The steps with `qubits[k]` in place of qubit k."""
    return [
        GateStep(Operation(name, tuple(qubits[q] for q in own_qubits), paulis), angle)
        for (name, own_qubits, paulis), angle in steps
    ]


def inverse(steps: Steps) -> Steps:
    """The steps that undo these."""
    inverted = []
    for operation, angle in reversed(steps):
        if operation.name in GATES:
            inverted.append(GateStep(inverse_gate(operation)))
        else:
            inverted.append(GateStep(operation, -angle))
    return inverted


def power(steps: Steps, exponent: int) -> Steps:
    """The steps repeated `exponent` times, and inverted if `exponent` is negative."""
    require_few_gates(len(steps) * abs(exponent))
    if exponent < 0:
        steps = inverse(steps)
    return steps * abs(exponent)


def controlled(steps: Steps, controls: Sequence[int], values: Sequence[int]) -> Steps:
    """The steps, applied only where each control qubit has its value.

    The projector on a control's value is (1 ± Z)/2. So each control splits a rotation about P into
    two of half the angle, about P and about ±Z⊗P.
    """
    rotations = [part for step in steps for part in _as_rotations(step)]
    phase_angle = total([angle for operation, angle in rotations if not operation.qubits])
    steps = [step for step in rotations if step.operation.qubits] + rotation("", (), phase_angle)
    require_few_gates(len(steps) * 2 ** len(controls))
    for control, value in zip(controls, values, strict=True):
        signed_half = -0.5 if value else 0.5
        halves: Steps = []
        for (_, qubits, paulis), angle in steps:
            halves += rotation(paulis, qubits, angle * 0.5)
            halves += rotation(f"Z{paulis}", (control, *qubits), angle * signed_half)
        steps = halves
    return steps


def _as_rotations(step: GateStep) -> Steps:
    """A step as Pauli rotations and global phases alone. A barrier gives none."""
    name, qubits, _ = step.operation
    if name in _AS_HALF_TURNS:
        axis, half_turns = _AS_HALF_TURNS[name]
        return phase(np.pi * half_turns / 2) + rotation(axis, qubits, np.pi * half_turns)
    if name == "h":  # H = RY(π/2)·Z
        return _as_rotations(GateStep(Operation("z", qubits))) + rotation("Y", qubits, np.pi / 2)
    if name == "swap":
        steps = phase(np.pi / 4)
        for axes in ("XX", "YY", "ZZ"):
            steps += rotation(axes, qubits, np.pi / 2)
        return steps
    if name in ("cx", "cz"):
        control, target = qubits
        return controlled(gate(name.removeprefix("c"), [target]), [control], values=[1])
    if name == BARRIER:
        return []
    return [step]


def unitary(matrix: Array) -> Steps:
    """The steps of a unitary matrix. Their operations depend on its size alone."""
    n_qubits = _n_qubits(matrix)
    require_small_matrix(n_qubits)
    product = matrix @ matrix.conj().T
    if not np.allclose(product, np.eye(len(matrix)), rtol=0, atol=_UNITARY_TOLERANCE):
        raise ValueError("A gate's matrix is not unitary to ten digits. Give it in full precision.")
    return _shannon_decomposition(np.asarray(matrix, complex))


def _shannon_decomposition(matrix: Array) -> Steps:
    """The quantum Shannon decomposition, by recursion on the highest qubit.

    The cosine-sine decomposition gives a multiplexed RY between two block-diagonal matrices.
    """
    if len(matrix) == 1:
        return phase(np.angle(matrix[0, 0]))
    half = len(matrix) // 2
    last, angles, first = linalg.cossin(matrix, p=half, q=half, separate=True)
    return _block_diagonal(*first) + _multiplexed(2 * angles, "Y") + _block_diagonal(*last)


def _block_diagonal(upper: Array, lower: Array) -> Steps:
    """The matrix `upper` where the highest qubit is 0, and `lower` where it is 1.

    With upper·lower† = V·D²·V† and W = D·V†·lower, that is W, a multiplexed RZ, and then V.
    """
    D_squared, V = linalg.schur(upper @ lower.conj().T, output="complex")
    angles = np.angle(D_squared.diagonal())
    W = np.exp(0.5j * angles)[:, None] * (V.conj().T @ lower)
    return _shannon_decomposition(W) + _multiplexed(-angles, "Z") + _shannon_decomposition(V)


def _multiplexed(angles: Array, axis: str = "") -> Steps:
    """A rotation of the next qubit by `angles[c]`, where the lowest qubits hold the number c.

    With no `axis` there is no such qubit, and this is the diagonal matrix of exp(−i·angles[c]/2).
    """
    n_controls = _n_qubits(angles)
    target = [n_controls] if axis else []
    steps = []
    for subset, angle in enumerate(walsh_coefficients(angles).tolist()):
        controls = [qubit for qubit in range(n_controls) if (subset >> qubit) & 1]
        steps += rotation("Z" * len(controls) + axis, controls + target, angle)
    return steps


def diagonal(entries: Array) -> Steps:
    """The diagonal matrix of the phases of these entries."""
    return _multiplexed(-2 * np.angle(entries))


def evolution(hamiltonian: Array, time: Angle) -> Steps:
    """exp(−i·time·H), as a diagonal between two fixed changes of basis."""
    require_small_matrix(_n_qubits(hamiltonian))
    energies, eigenvectors = np.linalg.eigh(hamiltonian)
    from_eigenbasis = unitary(eigenvectors)
    phases = [GateStep(operation, time * rate) for operation, rate in _multiplexed(2 * energies)]
    return inverse(from_eigenbasis) + phases + from_eigenbasis


def state_preparation(amplitudes: Array) -> Steps:
    """The steps that take |0…0> to these amplitudes: their sizes first, and then any phases."""
    if np.imag(amplitudes).any():
        return state_preparation(np.abs(amplitudes)) + diagonal(amplitudes)
    real_amplitudes = np.real(amplitudes).astype(float)
    qubits = range(_n_qubits(amplitudes))
    operations, angles = synthesize_preparation((), qubits, real_amplitudes[None, None, :])
    unused_angles = iter(angles[0].tolist())
    return [
        GateStep(op, next(unused_angles)) if op.name == ROTATION else GateStep(op)
        for op in operations
    ]


def _n_qubits(array: Array) -> int:
    """The n of a vector or a matrix of length 2ⁿ."""
    return len(array).bit_length() - 1


def to_template(steps: Steps, n_qubits: int, n_columns: int) -> Template:
    """The template of these steps, without their global phase."""
    steps = [step for step in steps if step.operation.qubits]
    operations = tuple(operation for operation, _ in steps)
    formulas = tuple(formula_of(angle) for operation, angle in steps if operation.name == ROTATION)
    return Template(n_qubits, n_columns, operations, formulas)
