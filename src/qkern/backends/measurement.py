"""Which of some Pauli observables a circuit leaves to be measured, and in which bases."""

from functools import cached_property, lru_cache

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.constants import constant_means
from qkern.circuits.paulis import AXES, Pauli, Paulis, commuting_groups, on_every_qubit


class Measurement:
    """`varying` are the observables that are not constant, and `columns` their places among all."""

    def __init__(self, n_qubits: int, operations: Operations, observables: Paulis | None) -> None:
        """None stands for whole Bloch vectors."""
        self._is_bloch = observables is None
        paulis = (
            on_every_qubit(n_qubits) if observables is None else _checked(observables, n_qubits)
        )
        self._constants = np.array(constant_means(n_qubits, operations, paulis), float)
        self._is_constant = ~np.isnan(self._constants)
        self.columns = np.flatnonzero(~self._is_constant)
        self.varying = tuple(paulis[column] for column in self.columns.tolist())
        self.one_qubit = all(len(pauli.qubits) == 1 for pauli in self.varying)
        self.components = np.array([3 * q[0] + AXES.index(letters[0]) for letters, q in paulis])
        """Where each observable, or its first factor, is in a row's flat Bloch vectors."""

    @cached_property
    def groups(self) -> list[list[Pauli]]:
        """The varying observables that share each circuit."""
        if not self._is_bloch:
            return commuting_groups(self.varying)
        # Stores and seeds know whole Bloch vectors by these three circuits.
        by_letter = ([pauli for pauli in self.varying if pauli.letters == axis] for axis in AXES)
        return [group for group in by_letter if group]

    def from_bloch_vectors(self, vectors: Array) -> Array:
        """All means, if only observables of one qubit vary. `vectors` may be overwritten."""
        flat = vectors.reshape(len(vectors), -1)
        means = flat if self._is_bloch else flat.take(self.components, axis=1)
        np.copyto(means, self._constants, where=self._is_constant)
        return means

    def means(self, measured: Array) -> Array:
        """Those of all observables, from those of the varying ones."""
        return self._among(self._constants, measured)

    def variances(self, measured: Array) -> Array:
        return self._among(0.0, measured)

    def _among(self, others: Array | float, measured: Array) -> Array:
        whole = np.full((len(measured), len(self._constants)), others)
        whole[:, self.columns] = measured
        return whole


_cached = lru_cache(maxsize=32)(Measurement)


def measurement_of(n_qubits: int, operations: Operations, observables: Paulis) -> Measurement:
    # Comparing with the default is far quicker than hashing it, as the members are the same.
    is_bloch = observables == on_every_qubit(n_qubits, AXES)
    return _cached(n_qubits, operations, None if is_bloch else observables)


def _checked(observables: Paulis, n_qubits: int) -> Paulis:
    if not observables:
        raise ValueError("There is nothing to measure. Give at least one observable.")
    for pauli in observables:
        pauli.check(n_qubits)
    if len(set(observables)) < len(observables):
        raise ValueError("An observable is listed twice. List each one once.")
    return observables
