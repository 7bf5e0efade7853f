"""Which of some Pauli observables a circuit leaves to be measured, and in which bases."""

from functools import cached_property, lru_cache

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.constants import constant_means
from qkern.circuits.paulis import AXES, Pauli, Paulis, commuting_groups, on_every_qubit


class Measurement:
    """Some observables of a circuit, split into those that must be measured and the constant ones.

    `varying` are the observables that depend on the angles, and `columns` their places among all.
    `one_qubit` says whether each of them acts on a single qubit, so that Bloch vectors give it.
    """

    def __init__(self, n_qubits: int, operations: Operations, observables: Paulis | None) -> None:
        """`observables=None` stands for whole Bloch vectors: X, Y and Z on every qubit."""
        self._is_bloch = observables is None
        if observables is None:
            observables = on_every_qubit(n_qubits)
        else:
            _check_observables(observables, n_qubits)
        self._constants = np.array(constant_means(n_qubits, operations, observables), float)
        self._is_constant = ~np.isnan(self._constants)
        self.columns = np.flatnonzero(~self._is_constant)
        self.varying = tuple(observables[column] for column in self.columns.tolist())
        self.one_qubit = all(len(pauli.qubits) == 1 for pauli in self.varying)
        self.components = np.array([_bloch_component(pauli) for pauli in observables])

    @cached_property
    def groups(self) -> list[list[Pauli]]:
        """The varying observables, in groups that one circuit each can measure."""
        if not self._is_bloch:
            return commuting_groups(self.varying)
        # Stores and seeds know whole Bloch vectors by these three circuits.
        by_letter = ([pauli for pauli in self.varying if pauli.letters == axis] for axis in AXES)
        return [group for group in by_letter if group]

    def from_bloch_vectors(self, vectors: Array) -> Array:
        """The means of all observables, where `one_qubit` holds. `vectors` may be overwritten."""
        flat = vectors.reshape(len(vectors), -1)
        means = flat if self._is_bloch else flat.take(self.components, axis=1)
        np.copyto(means, self._constants, where=self._is_constant)
        return means

    def means(self, measured: Array) -> Array:
        """The means of all observables, given the means of the varying ones."""
        return self._with_constants(measured, self._constants)

    def variances(self, measured: Array) -> Array:
        """The variances of all observables, given those of the varying ones."""
        return self._with_constants(measured, 0.0)

    def _with_constants(self, measured: Array, fill: Array | float) -> Array:
        """A column for every observable: `measured` for the varying, and `fill` for the rest."""
        whole = np.full((len(measured), len(self._constants)), fill)
        whole[:, self.columns] = measured
        return whole


_cached_measurement = lru_cache(maxsize=32)(Measurement)


def measurement_of(n_qubits: int, operations: Operations, observables: Paulis) -> Measurement:
    """The `Measurement` of these observables. It is cached, as every call of a kernel needs it."""
    # Comparing with the default is far quicker than hashing it, as the members are the same.
    is_bloch = observables == on_every_qubit(n_qubits, AXES)
    return _cached_measurement(n_qubits, operations, None if is_bloch else observables)


def _bloch_component(pauli: Pauli) -> int:
    """Where an observable, or its first factor, is in a row's flat Bloch vectors."""
    return len(AXES) * pauli.qubits[0] + AXES.index(pauli.letters[0])


def _check_observables(observables: Paulis, n_qubits: int) -> None:
    """Refuse an empty list, a repeated observable, or one beyond the circuit's qubits."""
    if not observables:
        raise ValueError("There is nothing to measure. Give at least one observable.")
    for pauli in observables:
        pauli.check(n_qubits)
    if len(set(observables)) < len(observables):
        raise ValueError("An observable is listed twice. List each one once.")
