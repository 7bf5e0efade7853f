"""Whether a circuit prepares product states, even if it has entangling gates."""

import numpy as np

from qkern._utils.memory import TooLargeError
from qkern.backends.simulator.backend import Simulator
from qkern.circuits.circuit import Circuit
from qkern.circuits.ops import BARRIER, with_columns
from qkern.circuits.paulis import Pauli
from qkern.simulation import mps

_SIMULATED_ROWS = 16
"""Not tuned. One generic row would do, but a row of special angles may entangle nothing."""
_PURITY_TOLERANCE = 1e-9
"""How far below 1 a squared Bloch length may be. Not tuned, and well above double rounding."""


def makes_products(circuit: Circuit, for_overlaps: bool = False) -> bool:
    """Whether the circuit leaves its qubits unentangled, judged by its gates or on a few rows.

    With `for_overlaps`, the last gates do not count if they are the same for all rows, since they
    cancel in an overlap. A circuit that is too large to simulate is judged by its gates alone.
    """
    if all(len(op.qubits) == 1 or op.name == BARRIER for op in circuit.operations):
        return True
    if not for_overlaps:
        return _each_qubit_is_pure(circuit)
    return (
        mps.bond_dimension(circuit) == 1
        or _each_qubit_is_pure(circuit)
        or _each_qubit_is_pure(_without_fixed_end(circuit))
    )


def _each_qubit_is_pure(circuit: Circuit) -> bool:
    """Whether each qubit's Bloch vector has length 1 on a few rows, as in a product state only.

    It is False if the circuit is too large to simulate.
    """
    has_angles = circuit.angles.size > 0
    distinct_rows = np.unique(circuit.angles, axis=0) if has_angles else circuit.angles[:1]
    angles = np.random.default_rng(0).permutation(distinct_rows)[:_SIMULATED_ROWS]
    paulis = [Pauli(letter, (qubit,)) for qubit in range(circuit.n_qubits) for letter in "XYZ"]
    simulator = Simulator(precision="double")
    try:
        estimate = simulator.pauli_means(circuit.with_angles, angles, paulis).run()
    except TooLargeError:
        return False
    squared_lengths = np.square(estimate.mean).reshape(-1, 3).sum(axis=1)
    return bool(squared_lengths.min() > 1 - _PURITY_TOLERANCE)


def _without_fixed_end(circuit: Circuit) -> Circuit:
    """The circuit without its last gates that are the same for all rows.

    Going backwards, a gate stays if its angles vary, or if a gate that stays follows on its qubits.
    """
    angle_varies = np.ptp(circuit.angles, axis=0) > 0
    keeps_angle = np.zeros(circuit.angles.shape[1], bool)
    kept_backwards = []
    qubits_used_later: set[int] = set()
    for op, first_column in reversed(list(with_columns(circuit.operations))):
        if op.name == BARRIER:
            continue
        columns = slice(first_column, first_column + op.n_columns)
        if angle_varies[columns].any() or not qubits_used_later.isdisjoint(op.qubits):
            kept_backwards.append(op)
            qubits_used_later.update(op.qubits)
            keeps_angle[columns] = True
    operations = tuple(reversed(kept_backwards))
    return Circuit(circuit.n_qubits, operations, circuit.angles[:, keeps_angle].copy())
