"""The Pauli observables whose means are the same for all angles of a circuit.

With its Clifford gates moved to the end and into the observable O, a circuit is a product of
rotations exp(−iθG/2) on |0…0>, each about a Pauli string G. Two things make <O> constant.

- O commutes with every G. It is then ±1 if it is made of Z alone, and else 0.
- A symmetry of |0…0> and of the rotations turns O into −O, so that <O> is 0. Those sought are
  strings of Z, with or without complex conjugation. Each is a linear form over GF(2) on a string's
  flipped qubits and whether it is imaginary. So there is one unless O lies in the span of the iG.

Every angle counts as free, even one that all rows share: training and parameter shift move those.
A constant may be missed, and is then measured.
"""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from qkern.circuits.gates import DIAGONAL, GATES, PAULIS
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operations
from qkern.circuits.paulis import Paulis

# The work and the memory grow with the square of the rotations, so these bound them.
_MOST_OPERATIONS = 2**16
_MOST_TRACED = 2**14
_MOST_IN_CONE = 64
_ALL = -1
"""Every bit is set."""


class _String(NamedTuple):
    """i^phase · X^x · Z^z, and as bits the rotations so far with which it anticommutes."""

    x: int = 0
    z: int = 0
    phase: int = 0
    anticommutes: int = 0

    def times(self, other: "_String") -> "_String":
        x, z, phase, anticommutes = self
        phase += other.phase + 2 * (z & other.x).bit_count()
        return _String(x ^ other.x, z ^ other.z, phase % 4, anticommutes ^ other.anticommutes)

    def vector(self) -> int:
        """What decides its sign under a symmetry: its flips, and whether it is imaginary."""
        return self.x << 1 | self.phase & 1


_TIMES_I = _String(phase=1)


class _Span:
    """Of vectors over GF(2), by Gaussian elimination."""

    def __init__(self) -> None:
        self.by_length: dict[int, int] = {}

    def remainder(self, vector: int) -> int:
        while pivot := self.by_length.get(vector.bit_length()):
            vector ^= pivot
        return vector

    def add(self, vector: int) -> None:
        if vector := self.remainder(vector):
            self.by_length[vector.bit_length()] = vector


class _Tableau:
    """X and Z of each qubit, taken back through the Clifford gates so far, and the rotations."""

    def __init__(self, n_qubits: int) -> None:
        self.xs = [_String(x=1 << qubit) for qubit in range(n_qubits)]
        self.zs = [_String(z=1 << qubit) for qubit in range(n_qubits)]
        self.vectors: list[int] = []
        self.earlier: list[int] = []
        """For each rotation, as bits, those before it that it may not commute with."""
        self.span = _Span()

    def string(self, letters: str, qubits: tuple[int, ...], sign: int = 1) -> _String:
        factors = [] if sign > 0 else [_String(phase=2)]
        for letter, qubit in zip(letters, qubits, strict=True):
            if letter == "Y":
                factors += [_TIMES_I, self.xs[qubit], self.zs[qubit]]
            elif letter != "I":
                factors.append((self.xs if letter == "X" else self.zs)[qubit])
        return reduce(_String.times, factors)

    def apply(self, name: str, qubits: tuple[int, ...]) -> None:
        if images := _clifford_images(name):
            strings = [self.string(letters, qubits, sign) for letters, sign in images]
            for qubit, x, z in zip(qubits, strings[::2], strings[1::2], strict=True):
                self.xs[qubit], self.zs[qubit] = x, z
        else:
            for axis in "Z" if name in DIAGONAL else "ZYZ":
                self.rotate(axis, qubits)

    def rotate(self, letters: str, qubits: tuple[int, ...]) -> None:
        axis = self.string(letters, qubits)
        if axis.x or axis.anticommutes:  # or else it only gives |0…0> a phase
            self._add(letters, qubits, axis.vector() ^ 1, axis.anticommutes)

    def prepare(self, qubits: tuple[int, ...]) -> None:
        """Real amplitudes keep the symmetries that RY does, and commute with no letter."""
        for qubit in qubits:
            for letter in "XZ":
                self._add(letter, (qubit,), self.string("Y", (qubit,)).vector() ^ 1, _ALL)

    def _add(self, letters: str, qubits: tuple[int, ...], vector: int, earlier: int) -> None:
        count = len(self.vectors)
        self.vectors.append(vector)
        self.earlier.append(earlier if count < _MOST_TRACED else _ALL)
        if len(self.span.by_length) <= len(self.xs):
            self.span.add(vector)
        for letter, qubit in zip(letters, qubits, strict=True):
            for own, strings in (("X", self.xs), ("Z", self.zs)):
                if letter != own:
                    x, z, phase, anticommutes = strings[qubit]
                    strings[qubit] = _String(x, z, phase, anticommutes | 1 << count)

    def constant(self, observable: _String) -> float | None:
        if not observable.anticommutes:
            return 0.0 if observable.x else 1.0 - observable.phase
        rest = observable.vector()
        if len(self.span.by_length) <= len(self.xs) and self.span.remainder(rest):
            return 0.0
        # A symmetry need only hold for the rotations that can reach the observable.
        span = _Span()
        for count, rotation in enumerate(self._cone(observable.anticommutes)):
            span.add(self.vectors[rotation])
            if not (rest := span.remainder(rest)) or count == _MOST_IN_CONE:
                return None
        return 0.0

    def _cone(self, rotations: int) -> Iterator[int]:
        while rotations:
            yield (last := rotations.bit_length() - 1)
            rotations = (rotations | self.earlier[last]) & ((1 << last) - 1)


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
            tableau.apply(name, qubits)
    return [tableau.constant(tableau.string(*pauli)) for pauli in paulis]


@cache
def _clifford_images(name: str) -> list[tuple[str, int]] | None:
    """g†Xg and g†Zg for each of a gate's qubits, as letters and a sign, if all are such."""
    gate, n_qubits = GATES[name].matrix, GATES[name].n_qubits
    strings = {"".join(each): _matrix(each) for each in product("IXYZ", repeat=n_qubits)}
    images = []
    for qubit, letter in product(range(n_qubits), "XZ"):
        image = gate.conj().T @ strings[("I" * qubit + letter).ljust(n_qubits, "I")] @ gate
        for letters, matrix in strings.items():
            images += [(letters, s) for s in (1, -1) if np.abs(image - s * matrix).max() < 1e-14]
    return images if len(images) == 2 * n_qubits else None


def _matrix(letters: Iterable[str]) -> np.ndarray:
    return reduce(np.kron, [PAULIS.get(letter, np.eye(2)) for letter in letters][::-1])
