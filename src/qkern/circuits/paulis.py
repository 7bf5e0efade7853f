"""Pauli observables, and the bases in which several of them are measured at once."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from qkern.circuits.gates import PAULIS

AXES = "".join(PAULIS)


class Pauli(NamedTuple):
    """A Pauli observable: the product of `letters[k]` on `qubits[k]`."""

    letters: str
    qubits: tuple[int, ...]

    @property
    def name(self) -> str:
        """Its letters with their qubits, such as "X0" or "X0Y2"."""
        return "".join(f"{letter}{qubit}" for qubit, letter in self.factors())

    def factors(self) -> list[tuple[int, str]]:
        """Each qubit with its letter."""
        return list(zip(self.qubits, self.letters, strict=True))

    def masks(self) -> tuple[int, int]:
        """The qubits that it flips (X and Y) and those that it signs (Y and Z), as bits."""
        factors = self.factors()
        flips = sum(1 << qubit for qubit, letter in factors if letter != "Z")
        signs = sum(1 << qubit for qubit, letter in factors if letter != "X")
        return flips, signs

    def check(self, n_qubits: int) -> None:
        """Refuse an observable that is malformed, or lies outside a circuit of this width."""
        letters, qubits = self
        if not letters or set(letters) - set(AXES):
            raise ValueError(f"An observable's letters are X, Y and Z; got {letters!r}.")
        if not len(letters) == len(qubits) == len(set(qubits)):
            raise ValueError(
                f"The observable {letters!r} needs a different qubit for each letter; got {qubits}."
            )
        if not 0 <= min(qubits) <= max(qubits) < n_qubits:
            raise ValueError(
                f"The observable {letters!r} is on qubits {qubits}, and the circuit of these rows "
                f"has qubits 0 to {n_qubits - 1}."
            )


Paulis = tuple[Pauli, ...]


@lru_cache(maxsize=32)
def on_every_qubit(n_qubits: int, letters: str = AXES) -> Paulis:
    """The one-qubit observables: each letter on qubit 0, then each on qubit 1, and so on."""
    return tuple(Pauli(letter, (qubit,)) for qubit in range(n_qubits) for letter in letters)


def commuting_groups(paulis: Iterable[Pauli]) -> list[list[Pauli]]:
    """Groups that commute qubit-wise: in each, a qubit has one letter.

    An observable joins the first group that it can, the heaviest first. So there is at most one
    group more than an observable has conflicts, however many qubits there are.
    """
    groups: list[list[Pauli]] = []
    bases: list[dict[int, str]] = []
    for pauli in sorted(paulis, key=lambda pauli: -len(pauli.qubits)):
        factors = pauli.factors()
        for group, basis in zip(groups, bases, strict=True):
            if all(basis.get(qubit, letter) == letter for qubit, letter in factors):
                group.append(pauli)
                basis.update(factors)
                break
        else:
            groups.append([pauli])
            bases.append(dict(factors))
    return groups


def basis_of(group: Iterable[Pauli], n_qubits: int) -> str:
    """The letter in which each qubit is measured, for a group that commutes qubit-wise.

    The qubits that the group leaves free take Z. But a group of a single letter takes that letter
    on all qubits, so that it shares its circuit with any other group of that letter.
    """
    letters = {qubit: letter for pauli in group for qubit, letter in pauli.factors()}
    distinct_letters = set(letters.values())
    elsewhere = distinct_letters.pop() if len(distinct_letters) == 1 else "Z"
    return "".join(letters.get(qubit, elsewhere) for qubit in range(n_qubits))
