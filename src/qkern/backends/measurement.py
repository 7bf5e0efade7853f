"""Which of some Pauli observables a circuit leaves to be measured, and in which bases."""

from functools import cached_property, lru_cache

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.constants import constant_means
from qkern.circuits.paulis import AXES, Pauli, Paulis, commuting_groups, on_every_qubit


class Measurement:
    """`varying` are the observables that are not constant. `measurement_of` makes one."""

    def __init__(self, n_qubits: int, operations: Operations, observables: Paulis) -> None:
        if not observables:
            raise ValueError("There is nothing to measure. Give at least one observable.")
        self._by_letter = observables == on_every_qubit(n_qubits)
        if not self._by_letter:
            for pauli in observables:
                pauli.check(n_qubits)
            if len(set(observables)) < len(observables):
                raise ValueError("An observable is listed twice. List each one once.")
        self._constants = np.array(constant_means(n_qubits, operations, observables), float)
        self.columns = np.flatnonzero(np.isnan(self._constants))
        """Where the varying observables stand among all."""
        self.varying = tuple(observables[column] for column in self.columns)
        self.one_qubit = all(len(pauli.qubits) == 1 for pauli in self.varying)

    @cached_property
    def groups(self) -> list[list[Pauli]]:
        """The varying observables that share each circuit."""
        if not self._by_letter:
            return commuting_groups(self.varying)
        # Stores and seeds know whole Bloch vectors by these three circuits.
        by_letter = ([pauli for pauli in self.varying if pauli.letters == axis] for axis in AXES)
        return [group for group in by_letter if group]

    @cached_property
    def components(self) -> Array:
        """Where each varying observable, or its first factor, is in a row's flat Bloch vectors."""
        return np.array([3 * q[0] + AXES.index(letters[0]) for letters, q in self.varying], np.intp)

    def means(self, measured: Array) -> Array:
        """Those of all observables, from those of the varying ones."""
        return self._among(self._constants, measured)

    def variances(self, measured: Array) -> Array:
        return self._among(0.0, measured)

    def _among(self, others: Array | float, measured: Array) -> Array:
        whole = np.full((len(measured), len(self._constants)), others)
        whole[:, self.columns] = measured
        return whole


measurement_of = lru_cache(maxsize=32)(Measurement)
