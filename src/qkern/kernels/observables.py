"""From a projected kernel's `observables` to the Pauli strings that they stand for."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, groupby
from numbers import Integral

import numpy as np

from qkern.circuits.circuit import BARRIER, Circuit, Operations
from qkern.circuits.paulis import AXES, Pauli, Paulis, on_every_qubit

_EXAMPLE = '["X", "Y", "ZZ", ("XY", (0, 2))]'
_LISTS = (list, tuple, range, np.ndarray)
Term = str | Pauli


def resolve(observables: Sequence[object], circuit: Circuit) -> Paulis:
    """The observables on this circuit, in the order of the list.

    One letter stands for every qubit, and neighbouring letters of the list go qubit by qubit. Two
    letters stand for every pair that an operation couples, with the first on its lower qubit.
    `(letters, qubits)` is one observable.
    """
    if not isinstance(observables, _LISTS) or not len(observables):
        raise ValueError(f"observables takes a list such as {_EXAMPLE}; got {observables!r}.")
    terms = tuple(map(_parse_term, observables))
    needs_pairs = any(isinstance(term, str) and len(term) == 2 for term in terms)
    # Hashing a long circuit for the cache is slow, and only pairs depend on it.
    operations = circuit.operations if needs_pairs else ()
    return _expand(terms, circuit.n_qubits, operations)


def _parse_term(given: object) -> Term:
    """One entry of `observables`, checked: its one or two letters, or a Pauli on named qubits."""
    if isinstance(given, str):
        if not given or set(given) - set(AXES):
            raise ValueError(f"An observable's letters are X, Y and Z; got {given!r}.")
        if len(given) > 2:
            raise ValueError(
                f"An observable of more than two letters needs its qubits, as in "
                f"{(given, tuple(range(len(given))))}; got {given!r}."
            )
        return str(given)
    match given:
        case [str(letters), qubits] if isinstance(qubits, _LISTS) and all(map(_is_index, qubits)):
            return Pauli(str(letters), tuple(map(int, qubits)))
    raise ValueError(
        "An observable is one or two letters, or a pair of letters and a tuple of their qubits, "
        f"as in observables={_EXAMPLE}; got {given!r}."
    )


def _is_index(qubit: object) -> bool:
    return isinstance(qubit, Integral) and not isinstance(qubit, bool)


@lru_cache(maxsize=32)
def _expand(terms: tuple[Term, ...], n_qubits: int, operations: Operations) -> Paulis:
    """The Pauli strings that the terms stand for, on a circuit of these operations."""
    paulis: list[Pauli] = []
    for is_letter, run in groupby(terms, _is_one_letter):
        if is_letter:
            paulis += on_every_qubit(n_qubits, "".join(map(str, run)))
            continue
        for term in run:
            if isinstance(term, Pauli):
                term.check(n_qubits)
                paulis.append(term)
            else:
                paulis += _on_coupled_pairs(term, operations)
    _refuse_repeats(paulis)
    return tuple(paulis)


def _is_one_letter(term: Term) -> bool:
    return isinstance(term, str) and len(term) == 1


def _on_coupled_pairs(letters: str, operations: Operations) -> list[Pauli]:
    """The two letters on each pair of qubits that some gate acts on together."""
    groups = {operation.qubits for operation in operations if operation.name != BARRIER}
    pairs = {pair for qubits in groups for pair in combinations(sorted(qubits), 2)}
    if not pairs:
        raise ValueError(
            f"The observable {letters!r} stands for the pairs of qubits that the map couples, and "
            f"it couples none for these rows. Name the qubits, as in {(letters, (0, 1))}, or use "
            "a map that entangles."
        )
    return [Pauli(letters, pair) for pair in sorted(pairs)]


def _refuse_repeats(paulis: list[Pauli]) -> None:
    seen = set()
    for pauli in paulis:
        factors = frozenset(pauli.factors())  # X0Y1 and Y1X0 are the same
        if factors in seen:
            raise ValueError(
                f"observables holds {pauli.name} twice. List it once; weights can make it count "
                "for more."
            )
        seen.add(factors)
