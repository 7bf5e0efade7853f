"""One row of a circuit for Qiskit or OpenQASM 3, in a device's gates and without measurements."""

from typing import TYPE_CHECKING

from qkern._utils.extras import import_extra
from qkern.circuits.lowering import to_device_gates
from qkern.circuits.ops import ROTATION, CircuitData, with_columns

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


def to_qiskit(circuit: CircuitData, *, bound: bool) -> "QuantumCircuit":
    """The Qiskit circuit of the first row: with its angles if `bound`, and else with parameters.

    Parameter k stands for column k of `to_device_gates(circuit).angles`. Those are the circuit's
    own angles, unless it prepares amplitudes.
    """
    qiskit = import_extra("qiskit", "qiskit")
    lowered = to_device_gates(circuit)
    parameters = qiskit.circuit.ParameterVector("a", lowered.angles.shape[1])
    values = lowered.angles[0].tolist() if bound else parameters
    exported = qiskit.QuantumCircuit(lowered.n_qubits)
    for (name, qubits, paulis), column in with_columns(lowered.operations):
        if name == ROTATION:
            getattr(exported, f"r{paulis.lower()}")(values[column], *qubits)
        else:
            getattr(exported, name)(*qubits)
    return exported


def to_qasm(circuit: CircuitData) -> str:
    """The OpenQASM 3 program of the first row."""
    lowered = to_device_gates(circuit)
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";']
    if any(operation.name == "sxdg" for operation in lowered.operations):
        lines.append("gate sxdg a { s a; h a; s a; }")  # the standard library lacks it
    lines.append(f"qubit[{lowered.n_qubits}] q;")
    for (name, qubits, paulis), column in with_columns(lowered.operations):
        if name == ROTATION:
            name = f"r{paulis.lower()}({float(lowered.angles[0, column])!r})"
        operands = ", ".join(f"q[{qubit}]" for qubit in qubits)
        lines.append(f"{name} {operands};")
    return "\n".join(lines) + "\n"
