"""Circuits as OpenQASM 3."""

from qkern.circuits.circuit import ROTATION, Circuit, with_columns
from qkern.circuits.lowering import to_device_gates

_NOT_IN_STANDARD_LIBRARY = {"sxdg": "gate sxdg a { s a; h a; s a; }"}


def to_qasm(circuit: Circuit, row: int) -> str:
    """The program of one row, in the gates that a device would run, without measurements."""
    lowered = to_device_gates(circuit[row])
    names = {operation.name for operation in lowered.operations}
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";']
    lines += [text for name, text in _NOT_IN_STANDARD_LIBRARY.items() if name in names]
    lines.append(f"qubit[{lowered.n_qubits}] q;")
    for operation, column in with_columns(lowered.operations):
        gate = operation.name
        if gate == ROTATION:
            gate = f"r{operation.paulis.lower()}({float(lowered.angles[0, column])!r})"
        lines.append(f"{gate} {', '.join(f'q[{qubit}]' for qubit in operation.qubits)};")
    return "\n".join([*lines, ""])
