"""Exact simulation at any width, for circuits whose states have a small bond dimension."""

from qkern.circuits.circuit import Circuit
from qkern.simulation.mps.chains import structure_of
from qkern.simulation.mps.reports import TruncationWarning, UnderflowWarning

__all__ = ["TruncationWarning", "UnderflowWarning", "bond_dimension"]


def bond_dimension(circuit: Circuit) -> int:
    """A bond dimension that suffices for a fidelity kernel of this circuit, at any angles.

    It is 1 for product states. It follows from the operations, so nothing is simulated, and
    particular angles may need less. Fixed gates at the end do not count, as they cancel.
    """
    return structure_of(circuit.n_qubits, circuit.operations).bond
