"""Parameterised Qiskit circuits as templates."""

import io
from functools import lru_cache
from typing import Any

from qkern._utils.extras import import_extra
from qkern.circuits.gates import GATES
from qkern.circuits.ops import BARRIER, ROTATION, Operation
from qkern.circuits.template import FUNCTIONS, Formula, Template

_ROTATIONS = {"p": "Z"} | {
    f"r{axes.lower()}": axes for axes in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX")
}


def from_qiskit(circuit: Any) -> Template:
    """The operations of a Qiskit circuit, and each angle as a formula of its parameters."""
    qiskit = import_extra("qiskit", "qiskit")
    if not isinstance(circuit, qiskit.QuantumCircuit):
        raise TypeError(f"A qiskit.QuantumCircuit is needed; got {type(circuit).__name__}.")
    # A circuit can be changed in place, so conversions are remembered by its content.
    import_extra("qiskit.qpy", "qiskit").dump(circuit, content := io.BytesIO())
    return _convert(content.getvalue())


@lru_cache(maxsize=16)
def _convert(content: bytes) -> Template:
    qiskit = import_extra("qiskit", "qiskit")
    (circuit,) = qiskit.qpy.load(io.BytesIO(content))
    columns = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    known = [*GATES, *_ROTATIONS]
    try:
        flat = qiskit.transpile(circuit, basis_gates=known, optimization_level=0)
    except qiskit.QiskitError as error:
        raise ValueError(f"The circuit cannot be written in standard gates: {error}") from error
    operations, formulas = [], []
    for instruction in flat.data:
        name = instruction.name
        qubits = tuple(flat.find_bit(qubit).index for qubit in instruction.qubits)
        if name in _ROTATIONS:
            operations.append(Operation(ROTATION, qubits, _ROTATIONS[name]))
            formulas.append(_formula(instruction.params[0], columns))
        elif name in GATES or name == BARRIER:
            operations.append(Operation(name, qubits))
        else:
            raise ValueError(
                f"A feature map holds gates only, and this circuit has {name!r}. Remove it; "
                "qkern adds its own measurements."
            )
    return Template(circuit.num_qubits, len(columns), tuple(operations), tuple(formulas))


def _formula(angle: Any, columns: dict[Any, int]) -> Formula:
    if not getattr(angle, "parameters", None):
        return ("number", float(angle))
    by_name = {parameter.name: columns[parameter] for parameter in angle.parameters}

    def convert(node: Any) -> Formula:
        if node.is_Symbol:
            return ("column", by_name[node.name])
        if node.is_number:
            return ("number", float(node))
        if node.func.__name__ not in FUNCTIONS:
            raise ValueError(f"The angle {angle} uses {node.func.__name__}, which qkern lacks.")
        return (node.func.__name__, *map(convert, node.args))

    return convert(angle.sympify())
