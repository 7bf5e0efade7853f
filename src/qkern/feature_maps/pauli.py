"""The Pauli family of Havlíček et al., with Qiskit's conventions and gates."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import wraps
from typing import Annotated

import numpy as np

from qkern._utils.params import Count, Kind, Numbers, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, gates, rotations
from qkern.circuits.lowering import to_z_rotations
from qkern.feature_maps.base import FeatureMap, times_bandwidth
from qkern.feature_maps.entanglement import Entanglement, changes_with_repetition, qubit_groups


def _refusing_a_width(kind: Kind) -> Kind:
    """Make a class explain itself to a caller who passes the number of columns.

    Qiskit's class of the same name takes that first, where it could be mistaken for `reps`.
    """
    initialize = kind.__init__

    @wraps(initialize)
    def checked(self: FeatureMap, *arguments: object, **params: object) -> None:
        if arguments or "feature_dimension" in params:
            raise TypeError(
                f"Unlike Qiskit's, qkern's {kind.__name__} takes its width from the rows, and only "
                f"keywords. Write {kind.__name__}(), or {kind.__name__}(reps=2) for repetitions."
            )
        initialize(self, **params)

    kind.__init__ = checked  # type: ignore[assignment]
    return kind


@parametrized
class PauliFeatureMap(FeatureMap):
    """`reps` × [H, then exp(−i·φ_S(x)·P_S) for each Pauli term and each group S of qubits].

    φ is x_j on one qubit and Π(π − x_j) on several. As in Qiskit, a term's last letter acts on the
    first qubit of its group. `entanglement` is one of Qiskit's names or a list of groups,
    and `bandwidth` (a number, or one per column) multiplies X.
    """

    paulis: Annotated[Sequence[str], "array-like"] = ("Z", "ZZ")
    _: KW_ONLY
    reps: Count = 2
    entanglement: Entanglement = "full"
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        X = times_bandwidth(X, self.bandwidth)
        return _pauli_layers(X, self.paulis, self.entanglement, self.reps)


@_refusing_a_width
@parametrized
class ZZFeatureMap(FeatureMap):
    """The map of Havlíček et al.: `PauliFeatureMap` with the terms Z and ZZ."""

    _: KW_ONLY
    reps: Count = 2
    entanglement: Entanglement = "full"
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        X = times_bandwidth(X, self.bandwidth)
        return _pauli_layers(X, ("Z", "ZZ"), self.entanglement, self.reps)


@_refusing_a_width
@parametrized
class ZFeatureMap(FeatureMap):
    """`reps` × [H, exp(−i·x_j·Z_j)]: a product state."""

    _: KW_ONLY
    reps: Count = 2
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        return _pauli_layers(times_bandwidth(X, self.bandwidth), ("Z",), (), self.reps)


def _pauli_layers(X: Array, terms: Sequence[str], entanglement: Entanglement, reps: int) -> Circuit:
    """All repetitions of the map. The layer is built once, unless its groups change."""
    if changes_with_repetition(entanglement):
        return Circuit.then(*(_pauli_layer(X, terms, entanglement, rep) for rep in range(reps)))
    return _pauli_layer(X, terms, entanglement, rep=0).repeat(reps)


def _pauli_layer(X: Array, terms: Sequence[str], entanglement: Entanglement, rep: int) -> Circuit:
    """One repetition: H on every qubit, and then each term's rotation on each of its groups."""
    n_qubits = X.shape[1]
    evolutions = []
    for term in terms:
        if not isinstance(term, str) or set(term) - set("IXYZ") or not term.strip("I"):
            raise ValueError(f'A Pauli term is a string of X, Y, Z and I, like "ZZ"; got {term!r}.')
        groups = qubit_groups(entanglement, n_qubits, size=len(term), rep=rep)
        phases = X if len(term) == 1 else (np.pi - X)[:, groups.T].prod(axis=1)
        letters = term[::-1]  # Qiskit writes the first qubit's letter last
        acted_on = groups[:, [letter != "I" for letter in letters]]
        evolutions.append(rotations(letters.replace("I", ""), acted_on, 2 * phases))
    layer = gates("h", range(n_qubits)).then(*evolutions)
    # Noise follows each gate, so even a lone X or Y term keeps Qiskit's change of basis.
    return Circuit(n_qubits, to_z_rotations(layer.operations), layer.angles)
