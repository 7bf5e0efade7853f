"""Other libraries' gates in qkern's operations: controls, inverses, matrices and evolutions.

Everything here is exact, global phase included, since a control turns that into a relative one.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.circuits.gates import GATES
from qkern.circuits.importing.symbols import formula_of, total
from qkern.circuits.importing.template import Template
from qkern.circuits.lowering import synthesize_preparation
from qkern.circuits.ops import BARRIER, ROTATION, Operation

MOST_MATRIX_QUBITS = 6
"""A matrix takes about 4ⁿ rotations."""
_MOST_STEPS = 500_000
# Each is exp(iπt/2)·RP(πt), for this P and t.
_TURNS = {"x": ("X", 1), "y": ("Y", 1), "z": ("Z", 1), "s": ("Z", 0.5), "sdg": ("Z", -0.5)}
_TURNS |= {"t": ("Z", 0.25), "tdg": ("Z", -0.25), "sx": ("X", 0.5), "sxdg": ("X", -0.5)}


class Step(NamedTuple):
    """An operation, with a number or a `Symbol` if it is a rotation. On no qubits, a phase."""

    operation: Operation
    angle: Any = None


Steps = list[Step]


def gate(name: str, qubits: Iterable[int]) -> Steps:
    return [Step(Operation(name, tuple(qubits)))]


def rotation(paulis: str, qubits: Iterable[int], angle: Any) -> Steps:
    return [Step(Operation(ROTATION, tuple(qubits), paulis), angle)]


def phase(angle: Any) -> Steps:
    """The factor exp(i·angle)."""
    return rotation("", (), -2 * angle)


def require_few(n_steps: float) -> None:
    if n_steps > _MOST_STEPS:
        raise TooLargeError(
            f"The circuit takes over {_MOST_STEPS:,} of qkern's gates, which is the limit. Use "
            "fewer repetitions, or fewer controls: each one doubles the gates under it."
        )


def placed(steps: Steps, qubits: Sequence[int]) -> Steps:
    """With `qubits[k]` in place of qubit k."""
    return [
        Step(Operation(name, tuple(qubits[q] for q in own), paulis), angle)
        for (name, own, paulis), angle in steps
    ]


def inverse(steps: Steps) -> Steps:
    return [
        Step(op._replace(name=GATES[op.name].inverse))
        if op.name in GATES
        else Step(op, None if angle is None else -angle)
        for op, angle in reversed(steps)
    ]


def power(steps: Steps, exponent: int) -> Steps:
    require_few(len(steps) * abs(exponent))
    return (steps if exponent >= 0 else inverse(steps)) * abs(exponent)


def controlled(steps: Steps, controls: Sequence[int], values: Sequence[Any]) -> Steps:
    """The steps, wherever each control has its value. That projector is (1 ± Z)/2."""
    steps = [part for step in steps for part in _as_rotations(step)]
    phases = total([angle for op, angle in steps if not op.qubits])
    steps = [step for step in steps if step.operation.qubits] + rotation("", (), phases)
    require_few(len(steps) * 2 ** len(controls))
    for control, value in zip(controls, values, strict=True):
        halves: Steps = []
        for (_, qubits, paulis), angle in steps:
            halves += rotation(paulis, qubits, angle * 0.5)
            halves += rotation(f"Z{paulis}", (control, *qubits), angle * (-0.5 if value else 0.5))
        steps = halves
    return steps


def _as_rotations(step: Step) -> Steps:
    name, qubits, _ = step.operation
    if name in _TURNS:
        axis, turns = _TURNS[name]
        return phase(np.pi * turns / 2) + rotation(axis, qubits, np.pi * turns)
    if name == "h":
        return _as_rotations(*gate("z", qubits)) + rotation("Y", qubits, np.pi / 2)
    if name == "swap":
        parts = (rotation(2 * axis, qubits, np.pi / 2) for axis in "XYZ")
        return sum(parts, phase(np.pi / 4))
    if name in ("cx", "cz"):
        return controlled(gate(name[1], qubits[1:]), qubits[:1], [1])
    return [] if name == BARRIER else [step]


def unitary(matrix: Array) -> Steps:
    """The quantum Shannon decomposition. Its operations depend on the size alone."""
    n_qubits = _small_width(matrix)
    if not np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), rtol=0, atol=1e-10):
        raise ValueError("A gate's matrix is not unitary to ten digits. Give it in full precision.")
    return _shannon(np.asarray(matrix, complex), n_qubits)


def _shannon(matrix: Array, n_qubits: int) -> Steps:
    if not n_qubits:
        return phase(np.angle(matrix[0, 0]))
    half, top = len(matrix) // 2, n_qubits - 1

    def block_diagonal(upper: Array, lower: Array) -> Steps:
        squares, vectors = linalg.schur(upper @ lower.conj().T, output="complex")
        angles = np.angle(squares.diagonal())
        first = np.exp(0.5j * angles)[:, None] * (vectors.conj().T @ lower)
        return _shannon(first, top) + _multiplexed(-angles, "Z") + _shannon(vectors, top)

    last, angles, first = linalg.cossin(matrix, p=half, q=half, separate=True)
    return block_diagonal(*first) + _multiplexed(2 * angles, "Y") + block_diagonal(*last)


def _multiplexed(angles: Array, axis: str = "") -> Steps:
    """A rotation of the next qubit by `angles[c]`, where the lowest qubits hold the number c."""
    width, walsh = len(angles).bit_length() - 1, angles
    for _ in range(width):
        walsh = np.concatenate([walsh[0::2] + walsh[1::2], walsh[0::2] - walsh[1::2]]) / 2
    steps = []
    for subset, angle in enumerate(walsh.tolist()):
        qubits = [qubit for qubit in range(width) if subset >> qubit & 1]
        steps += rotation("Z" * len(qubits) + axis, qubits + [width] * len(axis), angle)
    return steps


def diagonal(entries: Array) -> Steps:
    return _multiplexed(-2 * np.angle(entries))


def evolution(hamiltonian: Array, time: Any) -> Steps:
    """exp(−i·time·H), as a diagonal between two fixed changes of basis."""
    _small_width(hamiltonian)
    energies, vectors = np.linalg.eigh(hamiltonian)
    basis = unitary(vectors)
    turns = [Step(op, time * angle) for op, angle in _multiplexed(2 * energies)]
    return inverse(basis) + turns + basis


def state_preparation(amplitudes: Array) -> Steps:
    """From |0…0>."""
    is_real = not np.imag(amplitudes).any()
    sizes = np.real(amplitudes) if is_real else np.abs(amplitudes)
    qubits = range(len(sizes).bit_length() - 1)
    operations, angles = synthesize_preparation((), qubits, sizes[None, None, :].astype(float))
    values = iter(angles[0].tolist())
    steps = [Step(op, next(values) if op.n_columns else None) for op in operations]
    return steps if is_real else steps + diagonal(amplitudes)


def require_small_matrix(n_qubits: int) -> None:
    if n_qubits > MOST_MATRIX_QUBITS:
        raise TooLargeError(
            f"A gate on {n_qubits} qubits is given only as a matrix, and the limit for that is "
            f"{MOST_MATRIX_QUBITS} qubits. Write it in smaller gates."
        )


def _small_width(matrix: Array) -> int:
    require_small_matrix(n_qubits := len(matrix).bit_length() - 1)
    return n_qubits


def to_template(steps: Steps, n_qubits: int, n_columns: int) -> Template:
    """Without the global phase."""
    steps = [step for step in steps if step.operation.qubits]
    formulas = tuple(formula_of(angle) for _, angle in steps if angle is not None)
    return Template(n_qubits, n_columns, tuple(op for op, _ in steps), formulas)
