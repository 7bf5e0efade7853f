"""The Pauli observables whose means are the same for all angles of a circuit.

With its Clifford gates moved to the end and into the observable O, a circuit is a product of
rotations exp(−iθG/2) on |0…0>, each about a Pauli string G. Two things make <O> constant.

- O commutes with every G. It is then ±1 if it is made of Z alone, and else 0.
- A symmetry of |0…0> and of the rotations turns O into −O, so that <O> is 0. Those sought are
  strings of Z, with or without complex conjugation. Each is a linear form over GF(2) on a string's
  flipped qubits and whether it is imaginary. So there is one unless O lies in the span of the iG.

Every angle counts as free, even one that all rows share: training and parameter shift move those.
A constant may be missed, and is then measured.

Sets of qubits and of rotations are Python integers, with a bit for each member.
"""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import DIAGONAL, GATES, PAULIS
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operations
from qkern.circuits.paulis import Paulis

# The work and the memory grow with the square of the rotations. These three limits bound them, and
# are not tuned. Past a limit, fewer constants are found, and no answer is wrong.
_MOST_OPERATIONS = 2**16
"""A longer circuit is not searched at all."""
_MOST_TRACED = 2**14
"""The number of rotations that record which earlier ones they anticommute with. For n of them that
takes n²/16 bytes, which is 17 MB."""
_MOST_IN_CONE = 64
"""The most rotations of an observable's light cone that are searched for a local symmetry."""

_ALL_ROTATIONS = -1
"""The integer in which every bit is set."""


class _PauliString(NamedTuple):
    """The operator i^phase · X^x · Z^z, where x and z are sets of qubits."""

    x: int = 0
    z: int = 0
    phase: int = 0
    anticommutes: int = 0
    """The set of the rotations so far with which it anticommutes."""

    def times(self, other: "_PauliString") -> "_PauliString":
        """The product, in which each Z that passes an X of `other` gives a sign."""
        x, z, phase, anticommutes = self
        phase += other.phase + 2 * (z & other.x).bit_count()
        return _PauliString(x ^ other.x, z ^ other.z, phase % 4, anticommutes ^ other.anticommutes)

    def symmetry_vector(self) -> int:
        """What decides its sign under a symmetry: its flips, and in bit 0 if it is imaginary."""
        return (self.x << 1) | (self.phase & 1)


_TIMES_I = _PauliString(phase=1)
_MINUS_ONE = _PauliString(phase=2)


class _Span:
    """The linear span of some vectors over GF(2), kept by Gaussian elimination."""

    def __init__(self) -> None:
        self.pivots: dict[int, int] = {}
        """A basis, by the place of each vector's highest bit."""

    def remainder(self, vector: int) -> int:
        """What elimination leaves of the vector, which is 0 exactly if it lies in the span."""
        while pivot := self.pivots.get(vector.bit_length()):
            vector ^= pivot
        return vector

    def add(self, vector: int) -> None:
        remainder = self.remainder(vector)
        if remainder:
            self.pivots[remainder.bit_length()] = remainder


class _Tableau:
    """A circuit so far, as rotations about Pauli strings and then one Clifford gate C."""

    def __init__(self, n_qubits: int) -> None:
        self.xs = [_PauliString(x=1 << qubit) for qubit in range(n_qubits)]
        """C†XC for each qubit."""
        self.zs = [_PauliString(z=1 << qubit) for qubit in range(n_qubits)]
        """C†ZC for each qubit."""
        self.generators: list[int] = []
        """For each rotation, the symmetry vector of iG."""
        self.conflicts: list[int] = []
        """For each rotation, the set of those before it that it may not commute with."""
        self.span = _Span()
        """The span of all the generators."""

    def pulled_back(self, letters: str, qubits: tuple[int, ...], sign: int = 1) -> _PauliString:
        """C†PC, for the Pauli string P with these letters and this sign."""
        factors = [] if sign > 0 else [_MINUS_ONE]
        for letter, qubit in zip(letters, qubits, strict=True):
            if letter == "X":
                factors.append(self.xs[qubit])
            elif letter == "Y":
                factors += [_TIMES_I, self.xs[qubit], self.zs[qubit]]
            elif letter == "Z":
                factors.append(self.zs[qubit])
        return reduce(_PauliString.times, factors)

    def apply_gate(self, name: str, qubits: tuple[int, ...]) -> None:
        """Take a Clifford gate into C. Any other gate counts as rotations by free angles."""
        images = _clifford_images(name)
        if images is None:
            euler_axes = "Z" if name in DIAGONAL else "ZYZ"
            for axis in euler_axes:
                self.rotate(axis, qubits)
            return
        strings = [self.pulled_back(letters, qubits, sign) for letters, sign in images]
        for qubit, x, z in zip(qubits, strings[::2], strings[1::2], strict=True):
            self.xs[qubit] = x
            self.zs[qubit] = z

    def rotate(self, letters: str, qubits: tuple[int, ...]) -> None:
        """Add a rotation about these letters, unless it only gives |0…0> a phase."""
        axis = self.pulled_back(letters, qubits)
        if axis.x or axis.anticommutes:
            self._add_rotation(letters, qubits, _generator(axis), axis.anticommutes)

    def prepare(self, qubits: tuple[int, ...]) -> None:
        """Add a preparation of real amplitudes. It has RY's symmetries, and commutes with nothing.

        So it stands as two rotations on each qubit, about X and Z, that have RY's generator.
        """
        for qubit in qubits:
            generator = _generator(self.pulled_back("Y", (qubit,)))
            for letter in "XZ":
                self._add_rotation(letter, (qubit,), generator, _ALL_ROTATIONS)

    def _add_rotation(
        self, letters: str, qubits: tuple[int, ...], generator: int, conflicts: int
    ) -> None:
        """Number a new rotation, and note it in each qubit's X and Z that anticommute with it."""
        number = len(self.generators)
        self.generators.append(generator)
        self.conflicts.append(conflicts if number < _MOST_TRACED else _ALL_ROTATIONS)
        if self._has_symmetry():
            self.span.add(generator)
        for letter, qubit in zip(letters, qubits, strict=True):
            for own_letter, strings in (("X", self.xs), ("Z", self.zs)):
                if letter != own_letter:
                    x, z, phase, anticommutes = strings[qubit]
                    strings[qubit] = _PauliString(x, z, phase, anticommutes | (1 << number))

    def _has_symmetry(self) -> bool:
        """Whether the generators fall short of the whole space, of n_qubits + 1 dimensions."""
        return len(self.span.pivots) <= len(self.xs)

    def constant_mean(self, observable: _PauliString) -> float | None:
        """The mean of a pulled-back observable if no angle can change it, and else None."""
        if not observable.anticommutes:
            if observable.x:
                return 0.0
            return 1.0 if observable.phase == 0 else -1.0
        vector = observable.symmetry_vector()
        if self._has_symmetry() and self.span.remainder(vector):
            return 0.0
        # A symmetry need only hold for the rotations that can reach the observable.
        local_span = _Span()
        for count, rotation in enumerate(self._light_cone(observable.anticommutes)):
            local_span.add(self.generators[rotation])
            vector = local_span.remainder(vector)
            if not vector or count == _MOST_IN_CONE:
                return None
        return 0.0

    def _light_cone(self, rotations: int) -> Iterator[int]:
        """The numbers of these rotations and of all that they depend on, from last to first."""
        while rotations:
            last = rotations.bit_length() - 1
            yield last
            all_before_last = (1 << last) - 1
            rotations = (rotations | self.conflicts[last]) & all_before_last


def constant_means(n_qubits: int, operations: Operations, paulis: Paulis) -> list[float | None]:
    """The mean of each observable if no angle can change it, and else None."""
    if len(operations) > _MOST_OPERATIONS:
        return [None] * len(paulis)
    tableau = _Tableau(n_qubits)
    for name, qubits, letters in operations:
        if name == ROTATION:
            tableau.rotate(letters, qubits)
        elif name == PREPARE:
            tableau.prepare(qubits)
        elif name != BARRIER:
            tableau.apply_gate(name, qubits)
    # One at a time, as each holds a bit for every qubit and rotation.
    observables = (tableau.pulled_back(letters, qubits) for letters, qubits in paulis)
    return [tableau.constant_mean(observable) for observable in observables]


def _generator(axis: _PauliString) -> int:
    """The symmetry vector of iG, for a rotation about G. The factor i flips the imaginary bit."""
    return axis.symmetry_vector() ^ 1


@cache
def _clifford_images(name: str) -> list[tuple[str, int]] | None:
    """g†Xg and g†Zg for each qubit of the gate g, as letters and a sign. None if not Clifford."""
    gate = GATES[name]
    images = []
    for qubit, letter in product(range(gate.n_qubits), "XZ"):
        letters = [letter if other == qubit else "I" for other in range(gate.n_qubits)]
        conjugated = gate.matrix.conj().T @ _pauli_matrix(letters) @ gate.matrix
        image = _as_pauli_string(conjugated, gate.n_qubits)
        if image is None:
            return None
        images.append(image)
    return images


def _as_pauli_string(matrix: Array, n_qubits: int) -> tuple[str, int] | None:
    """The letters and the sign of the Pauli string that has this matrix, if there is one."""
    for letters in product("IXYZ", repeat=n_qubits):
        pauli = _pauli_matrix(letters)
        for sign in (1, -1):
            if np.allclose(matrix, sign * pauli):
                return "".join(letters), sign
    return None


def _pauli_matrix(letters: Iterable[str]) -> Array:
    """The matrix of a string of I, X, Y and Z, whose first letter acts on the lowest bit."""
    factors = [PAULIS.get(letter, np.eye(2)) for letter in letters]
    return reduce(np.kron, factors[::-1])
