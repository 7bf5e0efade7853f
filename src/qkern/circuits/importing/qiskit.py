"""Parameterised Qiskit circuits as templates, checked against Qiskit's own simulation."""

from __future__ import annotations

import hashlib
import heapq
import io
import pickle
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from qkern._utils.extras import import_extra
from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.circuits.importing import synthesis
from qkern.circuits.importing.check import (
    MOST_CHECKED_QUBITS,
    first_state,
    require_same,
    trial_rows,
)
from qkern.circuits.importing.limits import TOO_DEEP
from qkern.circuits.importing.qiskit_gates import (
    Converter,
    definition_of,
    is_standard,
    load_qiskit,
    qubits_of,
)
from qkern.circuits.importing.qiskit_size import require_small_circuit
from qkern.circuits.importing.synthesis import Steps
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import BARRIER, RESET

if TYPE_CHECKING:
    from qiskit.circuit import Operation as QiskitOperation
    from qiskit.circuit import Parameter, QuantumCircuit
    from qiskit.transpiler import TranspileLayout

    OperationOnQubits = tuple[QiskitOperation, list[int]]

_MOST_CACHED = 16
"""The most conversions that are kept. Not tuned: one model holds fewer circuits."""
_cached_templates: dict[tuple[bytes, bool], Template] = {}


def from_qiskit(circuit: QuantumCircuit, *, from_zero: bool = False) -> Template:
    """The operations of a Qiskit circuit, and each angle as a formula of its parameters.

    Final measurements are left out. If the circuit starts `from_zero`, it may begin with resets.
    """
    if not isinstance(circuit, load_qiskit().QuantumCircuit):
        raise TypeError(f"A qiskit.QuantumCircuit is needed; got {type(circuit).__name__}.")
    try:
        return _convert_with_cache(circuit, from_zero)
    except RecursionError:  # as from a gate that builds its definition out of itself
        raise TooLargeError(TOO_DEEP) from None


def without_idle_qubits(template: Template, layout: TranspileLayout | None) -> Template:
    """A transpiled circuit on the qubits that it had before, and then any that routing used."""
    if layout is None:
        return template
    try:
        own_qubits = layout.final_index_layout()
    except AttributeError:  # an OpenQASM program on physical qubits has a layout with no mapping
        own_qubits = list(range(template.n_qubits))
    active = template.active_qubits()
    was_written_for_device = len(own_qubits) == template.n_qubits
    if was_written_for_device:
        used_qubits = [qubit for qubit in own_qubits if qubit in active]
        own_qubits = used_qubits if used_qubits else own_qubits[:1]
    routing_qubits = sorted(active - set(own_qubits))
    return template.on_qubits([*own_qubits, *routing_qubits])


def _convert_with_cache(circuit: QuantumCircuit, from_zero: bool) -> Template:
    """Convert a circuit once. It can be changed in place, so the cache goes by its content."""
    try:
        content = _serialize(circuit)
    except (pickle.PicklingError, AttributeError, TypeError):  # a local class, or odd metadata
        return _convert(circuit, from_zero)
    key = hashlib.sha256(content).digest(), from_zero
    template = _cached_templates.get(key)
    if template is None:
        if len(_cached_templates) >= _MOST_CACHED:
            _cached_templates.clear()
        template = _cached_templates[key] = _convert(circuit, from_zero)
    return template


def _serialize(circuit: QuantumCircuit) -> bytes:
    """Bytes that differ between any two different circuits. They are only hashed, never read.

    QPY is ten times faster than pickle, but leaves out what a gate of the user's own class holds.
    """
    unitary_gate = load_qiskit().circuit.library.UnitaryGate
    qpy_holds_all = all(
        part.is_standard_gate() or part.is_directive() or type(part.operation) is unitary_gate
        for part in circuit.data
    )
    if not qpy_holds_all:
        return pickle.dumps((circuit.qubits, circuit.parameters[:], circuit.data[:]))
    buffer = io.BytesIO()
    import_extra("qiskit.qpy", "qiskit").dump(circuit, buffer)
    return buffer.getvalue()


def _convert(circuit: QuantumCircuit, from_zero: bool) -> Template:
    """Convert a circuit, and check the result against Qiskit's simulation."""
    require_small_circuit(circuit)
    loop_variables: set[Parameter] = set()
    operations = list(_unroll_loops(circuit, loop_variables))
    unitary_part = _without_final_measurements(operations, circuit.num_qubits)
    parameters = [parameter for parameter in circuit.parameters if parameter not in loop_variables]

    converter = Converter(parameters)
    steps = _without_first_resets(converter.circuit(unitary_part), from_zero)
    template = synthesis.to_template(_in_qiskits_order(steps), circuit.num_qubits, len(parameters))
    _check_circuit(unitary_part, template, converter, from_zero)
    return replace(template, names=tuple(converter.columns))


def _unroll_loops(
    circuit: QuantumCircuit, loop_variables: set[Parameter]
) -> Iterator[OperationOnQubits]:
    """Each operation with its qubits, with the bodies of boxes and `for` loops written out.

    The variables of the loops are added to `loop_variables`.
    """
    kinds = load_qiskit().circuit
    for instruction in circuit.data:
        operation = instruction.operation
        qubits = qubits_of(instruction, circuit)
        if isinstance(operation, kinds.ForLoopOp):
            body = _loop_rounds(operation, loop_variables)
        elif isinstance(operation, kinds.BoxOp):
            body = _unroll_loops(operation.blocks[0], loop_variables)
        else:
            yield operation, qubits
            continue
        for inner, inner_qubits in body:
            yield inner, [qubits[qubit] for qubit in inner_qubits]


def _loop_rounds(
    loop: QiskitOperation, loop_variables: set[Parameter]
) -> Iterator[OperationOnQubits]:
    """The operations of each round of a `for` loop in turn, on the qubits of its body."""
    values, variable, body = loop.params
    loop_variables.add(variable)
    if len(values) > 0 and variable in body.parameters:
        for value in values:
            yield from _unroll_loops(body.assign_parameters({variable: value}), loop_variables)
    else:
        every_round = list(_unroll_loops(body, loop_variables))
        for _ in values:
            yield from every_round


def _without_final_measurements(
    operations: list[OperationOnQubits], n_qubits: int
) -> QuantumCircuit:
    """The circuit of these operations, less delays and measurements, which must come last."""
    qiskit = load_qiskit()
    kinds = qiskit.circuit
    circuit = qiskit.QuantumCircuit(n_qubits)
    measured: set[int] = set()
    for operation, qubits in operations:
        if isinstance(operation, kinds.Measure):
            measured.update(qubits)
            continue
        if isinstance(operation, kinds.Delay):
            continue
        if operation.num_clbits or isinstance(operation, kinds.ControlFlowOp | kinds.Store):
            raise ValueError(
                f"The circuit's {operation.name!r} reads or writes classical bits, so it prepares "
                "no fixed state. Write it with controlled gates; qkern adds its own measurements."
            )
        if measured.intersection(qubits) and not isinstance(operation, kinds.Barrier):
            raise ValueError(
                f"The circuit has {operation.name!r} after a 'measure' of the same qubit, so it "
                "prepares no fixed state. Remove the measurement; qkern adds its own."
            )
        circuit.append(operation, qubits, copy=False)
    return circuit


def _without_first_resets(steps: Steps, from_zero: bool) -> Steps:
    """The steps, less global phases and resets of qubits still in |0>. Other resets are refused."""
    used: set[int] = set()
    kept = []
    for step in steps:
        name, qubits, _ = step.operation
        if name == RESET:
            if not from_zero or used.intersection(qubits):
                raise ValueError(
                    f"The circuit resets or initializes qubit {qubits[0]} when it is already in "
                    "use, which no gate can do. Remove the 'reset', or use prepare_state for "
                    "initialize."
                )
        elif qubits:
            kept.append(step)
            if name != BARRIER:
                used.update(qubits)
    return kept


def _in_qiskits_order(steps: Steps) -> Steps:
    """Sort the steps topologically, lowest qubits first, as Qiskit's transpiler gives them.

    The order matters because a store of a device's results knows a circuit by it.
    """
    wires = defaultdict(list)
    for index, step in enumerate(steps):
        for qubit in step.operation.qubits:
            wires[qubit].append(index)
    successors = defaultdict(list)
    n_waited_for = [0] * len(steps)
    for wire in wires.values():
        for earlier, later in pairwise(wire):
            successors[earlier].append(later)
            n_waited_for[later] += 1

    ready = [(step.operation.qubits, i) for i, step in enumerate(steps) if n_waited_for[i] == 0]
    heapq.heapify(ready)
    ordered = []
    while ready:
        _, index = heapq.heappop(ready)
        ordered.append(steps[index])
        for later in successors[index]:
            n_waited_for[later] -= 1
            if n_waited_for[later] == 0:
                heapq.heappush(ready, (steps[later].operation.qubits, later))
    return ordered


def _check_circuit(
    circuit: QuantumCircuit, template: Template, converter: Converter, from_zero: bool
) -> None:
    """Check a circuit's template against Qiskit: as a whole if it can be, or else gate by gate."""
    if not _check_by_simulation(circuit, template, converter, from_zero, "the circuit"):
        _check_gates((instruction.operation for instruction in circuit.data), converter)


def _check_gates(operations: Iterable[QiskitOperation], converter: Converter) -> None:
    """Check each different gate by itself or, if that cannot be simulated, by its parts."""
    qiskit = load_qiskit()
    # Each key is kept with its operation, so that an `id` is not reused.
    distinct = {_gate_key(operation): operation for operation in operations}
    for operation in distinct.values():
        if isinstance(operation, qiskit.circuit.Barrier):
            continue
        steps = converter.operation(operation)
        gate_steps = [step for step in steps if step.operation.name != RESET]
        has_reset = len(gate_steps) < len(steps)
        template = synthesis.to_template(gate_steps, operation.num_qubits, len(converter.columns))
        alone = qiskit.QuantumCircuit(operation.num_qubits)
        alone.append(operation, alone.qubits, copy=False)
        what = f"the gate {operation.name!r}"
        if not _check_by_simulation(alone, template, converter, from_zero=has_reset, what=what):
            _check_gates(_parts(operation), converter)


def _check_by_simulation(
    circuit: QuantumCircuit, template: Template, converter: Converter, from_zero: bool, what: str
) -> bool:
    """Refuse a template whose states differ from Qiskit's. False if they cannot be compared.

    That is so for a circuit that is too wide, or where no row is found that gives finite angles.
    """
    qiskit = load_qiskit()
    gates = [
        gate for gate in circuit.data if not isinstance(gate.operation, qiskit.circuit.Barrier)
    ]
    active = sorted({qubit for gate in gates for qubit in qubits_of(gate, circuit)})
    if not active:
        return True
    if len(active) > MOST_CHECKED_QUBITS:
        return False
    rows = trial_rows(template)
    if len(rows) == 0:
        return False

    narrow = qiskit.QuantumCircuit([circuit.qubits[qubit] for qubit in active])
    for gate in gates:
        narrow.append(gate, copy=False)
    start = first_state(len(active), from_zero)

    def simulate(row: Array) -> Array:
        values = {p: row[converter.columns[p.name]] for p in narrow.parameters}
        return qiskit.quantum_info.Statevector(start).evolve(narrow.assign_parameters(values)).data

    expected = [simulate(row) for row in rows]
    require_same(template.on_qubits(active), rows, start, expected, what)
    return True


def _gate_key(operation: QiskitOperation) -> Hashable:
    """A key that equal standard gates share. Any other gate is equal only to itself."""
    if is_standard(operation):
        return (operation.base_class, *map(str, operation.params))
    return id(operation)


def _parts(operation: QiskitOperation) -> list[QiskitOperation]:
    """The operations that a gate is made of. A standard gate has none."""
    if isinstance(operation, load_qiskit().circuit.AnnotatedOperation):
        return [operation.base_op]
    if is_standard(operation):
        return []
    definition = definition_of(operation)
    if definition is None:
        return []
    return [instruction.operation for instruction in definition.data]
