"""Parameterised Qiskit circuits as templates, checked against Qiskit's own simulation."""

import hashlib
import heapq
import io
import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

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
from qkern.circuits.importing.limits import TOO_DEEP, require_small_circuit
from qkern.circuits.importing.qiskit_gates import (
    Converter,
    definition_of,
    is_standard,
    load_qiskit,
    qubits_of,
)
from qkern.circuits.importing.synthesis import Steps
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import BARRIER, RESET

_MOST_REMEMBERED = 16
_remembered: dict[tuple[bytes, bool], Template] = {}


def from_qiskit(circuit: Any, *, from_zero: bool = False) -> Template:
    """The operations of a Qiskit circuit, and each angle as a formula of its parameters.

    Final measurements are left out. If the circuit starts `from_zero`, it may begin with resets.
    """
    if not isinstance(circuit, load_qiskit().QuantumCircuit):
        raise TypeError(f"A qiskit.QuantumCircuit is needed; got {type(circuit).__name__}.")
    try:
        return _remembered_or_converted(circuit, from_zero)
    except RecursionError:  # as from a gate that builds its definition out of itself
        raise TooLargeError(TOO_DEEP) from None


def _remembered_or_converted(circuit: Any, from_zero: bool) -> Template:
    """A circuit can be changed in place, so conversions are remembered by its content."""
    try:
        content = _content(circuit)
    except (pickle.PicklingError, AttributeError, TypeError):  # a local class, or odd metadata
        return _convert(circuit, from_zero)
    key = hashlib.sha256(content).digest(), from_zero
    if (template := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        template = _remembered[key] = _convert(circuit, from_zero)
    return template


def _content(circuit: Any) -> bytes:
    """QPY is ten times faster, but it leaves out what a gate of the user's own class holds."""
    others = (part for part in circuit.data if not (part.is_standard_gate() or part.is_directive()))
    if all(type(part.operation) is load_qiskit().circuit.library.UnitaryGate for part in others):
        import_extra("qiskit.qpy", "qiskit").dump(circuit, content := io.BytesIO())
        return content.getvalue()
    return pickle.dumps((circuit.qubits, circuit.parameters[:], circuit.data[:]))


def without_idle_qubits(template: Template, layout: Any) -> Template:
    """A transpiled circuit on the qubits that it had before, and then any that routing used."""
    if layout is None:
        return template
    try:
        own = layout.final_index_layout()
    except AttributeError:  # that of an OpenQASM program on physical qubits is only a mark
        own = list(range(template.n_qubits))
    active = template.active_qubits()
    if len(own) == template.n_qubits:  # it was written for the device's qubits
        own = [qubit for qubit in own if qubit in active] or own[:1]
    return template.on_qubits([*own, *sorted(active - set(own))])


def _convert(circuit: Any, from_zero: bool) -> Template:
    require_small_circuit(circuit)
    loop_variables: set[Any] = set()
    plain = _without_final_measurements(circuit, list(_unrolled(circuit, loop_variables)))
    parameters = [parameter for parameter in circuit.parameters if parameter not in loop_variables]
    converter = Converter(parameters)
    steps = _without_first_resets(converter.circuit(plain), from_zero)
    template = synthesis.to_template(_in_qiskits_order(steps), circuit.num_qubits, len(parameters))
    _check(plain, template, converter, from_zero)
    return replace(template, names=tuple(converter.columns))


def _unrolled(circuit: Any, loop_variables: set[Any]) -> Iterator[tuple[Any, list[int]]]:
    """Each operation with its qubits, with the bodies of boxes and `for` loops written out."""
    kinds = load_qiskit().circuit
    for instruction in circuit.data:
        operation, qubits = instruction.operation, qubits_of(instruction, circuit)
        if not isinstance(operation, kinds.ForLoopOp | kinds.BoxOp):
            yield operation, qubits
            continue
        is_loop, body = isinstance(operation, kinds.ForLoopOp), operation.blocks[0]
        values, variable = operation.params[:2] if is_loop else ([0], None)
        loop_variables.add(variable)
        is_varying = len(values) > 0 and variable in body.parameters
        inner = [] if is_varying else list(_unrolled(body, loop_variables))
        for value in values:
            if is_varying:
                inner = list(_unrolled(body.assign_parameters({variable: value}), loop_variables))
            yield from ((part, [qubits[qubit] for qubit in own]) for part, own in inner)


def _without_final_measurements(circuit: Any, operations: list[tuple[Any, list[int]]]) -> Any:
    qiskit = load_qiskit()
    kinds, plain = qiskit.circuit, qiskit.QuantumCircuit(circuit.num_qubits)
    measured: set[int] = set()
    for operation, qubits in operations:
        if isinstance(operation, kinds.Measure):
            measured.update(qubits)
        elif operation.num_clbits or isinstance(operation, kinds.ControlFlowOp | kinds.Store):
            raise ValueError(
                f"The circuit's {operation.name!r} reads or writes classical bits, so it prepares "
                "no fixed state. Write it with controlled gates; qkern adds its own measurements."
            )
        elif measured.intersection(qubits) and not isinstance(
            operation, kinds.Barrier | kinds.Delay
        ):
            raise ValueError(
                f"The circuit has {operation.name!r} after a 'measure' of the same qubit, so it "
                "prepares no fixed state. Remove the measurement; qkern adds its own."
            )
        elif not isinstance(operation, kinds.Delay):
            plain.append(operation, qubits, copy=False)
    return plain


def _without_first_resets(steps: Steps, from_zero: bool) -> Steps:
    used: set[int] = set()
    for (name, qubits, _), _ in steps:
        if name == RESET and (not from_zero or used.intersection(qubits)):
            raise ValueError(
                f"The circuit resets or initializes qubit {qubits[0]} when it is already in use, "
                "which no gate can do. Remove the 'reset', or use prepare_state for initialize."
            )
        used.update(qubits if name not in (RESET, BARRIER) else ())
    return [step for step in steps if step.operation.name != RESET and step.operation.qubits]


def _in_qiskits_order(steps: Steps) -> Steps:
    """Lowest qubits first, as its transpiler gives them. A store knows a circuit by its order."""
    wires, following = defaultdict(list), defaultdict(list)
    for index, step in enumerate(steps):
        for qubit in step.operation.qubits:
            wires[qubit].append(index)
    waits = [0] * len(steps)
    for earlier, later in (pair for wire in wires.values() for pair in pairwise(wire)):
        following[earlier].append(later)
        waits[later] += 1
    ready = sorted((step.operation.qubits, i) for i, step in enumerate(steps) if not waits[i])
    ordered = []
    while ready:
        ordered.append(steps[index := heapq.heappop(ready)[1]])
        for later in following[index]:
            waits[later] -= 1
            if not waits[later]:
                heapq.heappush(ready, (steps[later].operation.qubits, later))
    return ordered


def _check(
    circuit: Any, template: Template, converter: Converter, from_zero: bool, name: str = ""
) -> None:
    """A whole circuit, or one that holds only the gate with this `name`."""
    qiskit = load_qiskit()
    gates = [i for i in circuit.data if not isinstance(i.operation, qiskit.circuit.Barrier)]
    active = sorted({qubit for gate in gates for qubit in qubits_of(gate, circuit)})
    if len(active) > MOST_CHECKED_QUBITS or not len(rows := trial_rows(template)):
        _check_each([gate.operation for gate in gates], converter, alone=bool(name))
        return
    narrow = qiskit.QuantumCircuit([circuit.qubits[qubit] for qubit in active])
    for gate in gates:
        narrow.append(gate, copy=False)
    start = first_state(len(active), from_zero)

    def simulate(row: Array) -> Array:
        values = {p: row[converter.columns[p.name]] for p in narrow.parameters}
        return qiskit.quantum_info.Statevector(start).evolve(narrow.assign_parameters(values)).data

    if active:
        what = f"the gate {name!r}" if name else "the circuit"
        require_same(template.on_qubits(active), rows, start, simulate, what)


def _check_each(operations: list[Any], converter: Converter, alone: bool) -> None:
    """Each different gate by itself or, if it has been tried `alone`, by its parts."""
    qiskit, seen = load_qiskit(), set()
    for operation in operations:
        if alone:
            _check_each(_parts(operation), converter, alone=False)
            continue
        key = (
            (operation.base_class, *map(str, operation.params))
            if is_standard(operation)
            else id(operation)
        )
        if key in seen:
            continue
        seen.add(key)
        steps = converter.operation(operation)
        resets = any(step.operation.name == RESET for step in steps)
        steps = [step for step in steps if step.operation.name != RESET]
        template = synthesis.to_template(steps, operation.num_qubits, len(converter.columns))
        single = qiskit.QuantumCircuit(operation.num_qubits)
        single.append(operation, single.qubits, copy=False)
        _check(single, template, converter, resets, operation.name)


def _parts(operation: Any) -> list[Any]:
    if isinstance(operation, load_qiskit().circuit.AnnotatedOperation):
        return [operation.base_op]
    definition = None if is_standard(operation) else definition_of(operation)
    return [] if definition is None else [part.operation for part in definition.data]
