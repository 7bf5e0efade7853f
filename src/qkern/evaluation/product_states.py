"""Whether a circuit's states are products, whatever its gates."""

import numpy as np

from qkern._utils.memory import TooLargeError
from qkern.backends.simulator.backend import Simulator
from qkern.circuits.circuit import Circuit
from qkern.circuits.ops import BARRIER, with_columns
from qkern.circuits.paulis import Pauli
from qkern.simulation import mps

_ROWS, _ROUNDING = 16, 1e-9


def makes_products(circuit: Circuit, for_overlaps: bool = False) -> bool:
    """By the purity of each qubit on some of its rows, or by its gates if that is out of reach.

    In overlaps, the last gates cancel if they are the same for all rows.
    """
    if all(len(op.qubits) == 1 or op.name == BARRIER for op in circuit.operations):
        return True
    if for_overlaps and mps.bond_dimension(circuit) == 1:
        return True
    return _is_pure(circuit) or (for_overlaps and _is_pure(_without_fixed_end(circuit)))


def _is_pure(circuit: Circuit) -> bool:
    """A state is a product if each qubit's Bloch vector has length 1."""
    angles = np.unique(circuit.angles, axis=0) if circuit.angles.size else circuit.angles[:1]
    angles = np.random.default_rng(0).permutation(angles)[:_ROWS]
    paulis = [Pauli(letter, (q,)) for q in range(circuit.n_qubits) for letter in "XYZ"]
    try:
        means = Simulator(precision="double").pauli_means(circuit.with_angles, angles, paulis).run()
    except TooLargeError:
        return False
    return bool(np.square(means.mean).reshape(-1, 3).sum(axis=1).min() > 1 - _ROUNDING)


def _without_fixed_end(circuit: Circuit) -> Circuit:
    varies, is_kept = np.ptp(circuit.angles, axis=0) > 0, np.zeros(circuit.angles.shape[1], bool)
    operations, busy = [], set[int]()
    for op, start in reversed([*with_columns(circuit.operations)]):
        columns = slice(start, start + op.n_columns)
        if op.name != BARRIER and (varies[columns].any() or not busy.isdisjoint(op.qubits)):
            operations.append(op)
            busy.update(op.qubits)
            is_kept[columns] = True
    return Circuit(circuit.n_qubits, tuple(operations[::-1]), circuit.angles[:, is_kept].copy())
