"""The gate table.

Qubit 0 is the lowest bit of a basis state's index. Likewise, the first qubit that a gate is given
is the lowest bit of its matrix's index. A gate's name here is its name in Qiskit and OpenQASM.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.rows import Array

MATRIX_ROUNDING = 1e-15
"""The error in an entry of a product of a few fixed gates: some units of 2⁻⁵² = 2.2e-16."""


class Gate(NamedTuple):
    """A gate that has no angle: its matrix, and the name of the gate that undoes it."""

    matrix: Array
    inverse: str

    @property
    def n_qubits(self) -> int:
        return len(self.matrix).bit_length() - 1


def _gate(matrix: ArrayLike, inverse: str) -> Gate:
    return Gate(np.array(matrix, dtype=complex), inverse)


_ROOT_X = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2

GATES = {
    "h": _gate(np.array([[1, 1], [1, -1]]) * 0.5**0.5, "h"),
    "x": _gate([[0, 1], [1, 0]], "x"),
    "y": _gate([[0, -1j], [1j, 0]], "y"),
    "z": _gate(np.diag([1, -1]), "z"),
    "s": _gate(np.diag([1, 1j]), "sdg"),
    "sdg": _gate(np.diag([1, -1j]), "s"),
    "t": _gate(np.diag([1, 1j**0.5]), "tdg"),
    "tdg": _gate(np.diag([1, (-1j) ** 0.5]), "t"),
    "sx": _gate(_ROOT_X, "sxdg"),
    "sxdg": _gate(_ROOT_X.conj(), "sx"),
    "cx": _gate(np.eye(4)[[0, 3, 2, 1]], "cx"),  # control, then target
    "cz": _gate(np.diag([1, 1, 1, -1]), "cz"),
    "swap": _gate(np.eye(4)[[0, 2, 1, 3]], "swap"),
}
DIAGONAL = {name for name, gate in GATES.items() if not np.triu(gate.matrix, 1).any()}
"""The names of the gates whose matrices are diagonal."""

PAULIS = {letter: GATES[letter.lower()].matrix for letter in "XYZ"}
"""The matrices of the generators of rotations."""
TO_Z_BASIS = {"X": "h", "Y": "sx"}
"""For a Pauli P, the gate G with P = G† Z G."""


def on_each_qubit(matrices: Array, table: Array) -> Array:
    """Apply the 2×2 `matrices[q]` to bit q of the table's last axis."""
    shape = table.shape
    for qubit, matrix in enumerate(matrices):
        table = matrix @ table.reshape(-1, 2, 2**qubit)
    return table.reshape(shape)
