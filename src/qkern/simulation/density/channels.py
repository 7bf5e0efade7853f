"""Noisy gates as Pauli transfer matrices.

A state is the real vector of Tr(ρP) over the Pauli strings P. Digit q of a string's index, in base
4, is its letter on qubit q, in the order I, X, Y, Z. A channel Λ is the real matrix
Tr(P_i Λ(P_j))/d, and most of its entries are 0.
"""

from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import DIAGONAL, GATES, PAULIS
from qkern.circuits.ops import ECR, RESET, ROTATION, Operation

_ECHOED = (np.kron(np.eye(2), PAULIS["X"]) - np.kron(PAULIS["X"], PAULIS["Y"])) / np.sqrt(2)
"""The matrix of the echoed cross-resonance gate, ECR."""
_ROUNDING = 1e-12
"""An entry this near a whole number is one. Any value well above rounding would do."""


class GateNoise(NamedTuple):
    """What follows each gate: depolarising, then relaxation. Tuples, so that it can key a cache.

    In `errors` and `durations`, entry [a][b] is for a gate on qubits a and b, and [a][a] for a gate
    on a alone.
    """

    errors: tuple[tuple[float, ...], ...]
    durations: tuple[tuple[float, ...], ...]
    t1: tuple[float, ...]
    t2: tuple[float, ...]
    virtual_z: bool
    """Whether a rotation about Z takes no time and has no error, as on most devices."""

    def after(self, operation: Operation) -> Array:
        """The transfer matrix of the noise that follows an operation, on its qubits."""
        qubits = operation.qubits
        duration = self.duration(operation)
        first, last = qubits[0], qubits[-1]
        if self._is_free(operation):
            return np.eye(4)
        if operation.name == RESET:
            return relaxation(np.inf, t1=1, t2=1)  # a complete decay
        if operation.wait is not None:
            return relaxation(duration, self.t1[first], self.t2[first])
        decays = [relaxation(duration, self.t1[qubit], self.t2[qubit]) for qubit in qubits]
        matrix = reduce(np.kron, decays[::-1])
        matrix[:, 1:] *= 1 - self.errors[first][last]  # depolarising shrinks all but the identity
        return matrix

    def duration(self, operation: Operation) -> float:
        """How long an operation takes."""
        if operation.wait is not None:
            return operation.wait
        first, last = operation.qubits[0], operation.qubits[-1]
        return 0.0 if self._is_free(operation) else self.durations[first][last]

    def _is_free(self, operation: Operation) -> bool:
        """Whether an operation is a virtual rotation about Z, which has no noise."""
        name, qubits, paulis = operation
        return self.virtual_z and (paulis == "Z" or (name in DIAGONAL and len(qubits) == 1))


def relaxation(duration: float, t1: float, t2: float) -> Array:
    """The transfer matrix of one qubit's decay towards |0> over a duration."""
    transverse, longitudinal = np.exp(-duration / t2), np.exp(-duration / t1)
    matrix = np.diag([1, transverse, transverse, longitudinal])
    matrix[3, 0] = 1 - longitudinal
    return matrix


@lru_cache(maxsize=256)
def ideal(name: str, axis: str) -> Array:
    """A, B and C, such that a gate's noiseless transfer matrix is A + B·cos(angle) + C·sin(angle).

    A delay and a reset are the identity here: all that they do is in `GateNoise.after`.
    """
    if name != ROTATION:
        matrix = _transfer(_unitary(name))
        return np.stack([matrix, 0 * matrix, 0 * matrix])
    # No turn gives A + B, half a turn A − B, and a quarter A + C.
    none = np.eye(4)
    half = _transfer(PAULIS[axis])
    quarter = _transfer((np.eye(2) - 1j * PAULIS[axis]) / np.sqrt(2))
    return np.stack([(none + half) / 2, (none - half) / 2, quarter - (none + half) / 2])


def _unitary(name: str) -> Array:
    """The matrix of a device's operation that has no angle."""
    if name in GATES:
        return GATES[name].matrix
    if name == ECR:
        return _ECHOED
    return np.eye(2)


def _transfer(unitary: Array) -> Array:
    """The Pauli transfer matrix of a unitary U: Tr(P_i·U·P_j·U†)/d."""
    letters = [np.eye(2), *(PAULIS[letter] for letter in "XYZ")]
    n_qubits = len(unitary).bit_length() - 1
    strings = np.array([reduce(np.kron, word) for word in product(letters, repeat=n_qubits)])
    conjugated = unitary @ strings @ unitary.conj().T
    matrix = np.einsum("iab,jba->ij", strings, conjugated).real / len(unitary)
    whole = np.rint(matrix)
    return np.where(np.abs(matrix - whole) < _ROUNDING, whole, matrix)  # zeros must be exact
