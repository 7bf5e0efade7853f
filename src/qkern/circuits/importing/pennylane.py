"""PennyLane functions as templates, checked against PennyLane's own simulation."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Hashable
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.importing import synthesis
from qkern.circuits.importing.check import (
    MOST_CHECKED_QUBITS,
    first_state,
    require_same,
    trial_rows,
)
from qkern.circuits.importing.limits import require_few_gates
from qkern.circuits.importing.pennylane_gates import NotAGateError, load_pennylane, steps_on_wires
from qkern.circuits.importing.symbols import NeedsValueError, symbolic_row
from qkern.circuits.importing.synthesis import Steps
from qkern.circuits.importing.template import Template

if TYPE_CHECKING:
    from pennylane.operation import Operator

_ONE_ROW_ADVICE = (
    "For a kernel circuit k(x1, x2), give a function of one row that applies only the gates for "
    "x1, as in `lambda x: qml.AngleEmbedding(x, wires)`: FidelityKernel adds their inverse for x2, "
    "and the measurement."
)
_MOST_CACHED = 64
"""The most templates that are remembered as checked. Not tuned: one search uses fewer."""
_checked_templates: set[Template] = set()


class Recording(NamedTuple):
    """The operators that one call of a function applied. `wires[k]` is qubit k."""

    operators: list[Operator]
    wires: list[Hashable]


Recorder = Callable[[Array], Recording]
"""Calls a function on one row of inputs, which are numbers or symbols."""


def record(function: Callable[..., object], *arguments: Array) -> Recording:
    """Call a function or a QNode, without running it, and note the operators that it applies.

    The wires are the device's, if it lists them; or else sorted numbers, or labels as met.
    """
    qml = load_pennylane()
    is_qnode = isinstance(function, qml.QNode)
    try:
        with qml.QueuingManager.stop_recording():
            if is_qnode:
                tape = qml.workflow.construct_tape(function, level="user")(*arguments)
            else:
                tape = qml.tape.make_qscript(function)(*arguments)
    except TypeError:
        _require_signature(function, n_arguments=len(arguments))
        raise
    wires = list(tape.op_wires)
    if not wires:
        raise NotAGateError(
            "The function applied no PennyLane gates. Give the one that applies them to one row, "
            f"or its QNode, and not one that calls a QNode. {_ONE_ROW_ADVICE}"
        )
    device_wires = function.device.wires if is_qnode else None  # type: ignore[attr-defined]
    if device_wires is not None:
        wires = [*device_wires, *(wire for wire in wires if wire not in device_wires)]
    elif all(isinstance(wire, Integral) for wire in wires):
        wires.sort()
    return Recording(tape.operations, wires)


def _require_signature(function: Callable[..., object], n_arguments: int) -> None:
    """Refuse a function that cannot be called with a row, or with a row and weights."""
    signature = inspect.signature(function)  # a QNode gives that of the function that it wraps
    try:
        signature.bind(*range(n_arguments))
    except TypeError:
        takes = f"The PennyLane function takes ({', '.join(signature.parameters)})"
        if n_arguments == 1:
            raise NotAGateError(
                f"{takes}, and a feature map is called with one row. {_ONE_ROW_ADVICE} If the "
                "second argument holds weights, give them as PennyLaneFeatureMap's weights."
            ) from None
        raise NotAGateError(
            f"{takes}, and a map with weights calls function(row, weights). Let it take just "
            "those two, or leave out PennyLaneFeatureMap's weights."
        ) from None


def trace(recorder: Recorder, n_inputs: int) -> Template:
    """The checked template of a function, from one call on symbols.

    If the function needs plain numbers, `NeedsValueError` says why.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about np.object
            symbolic = recorder(symbolic_row(n_inputs))
            template = convert(symbolic, n_inputs)
    except (NotAGateError, NeedsValueError, MemoryError):
        raise
    except Exception as error:  # a fault of the function's own will show on numbers too
        raise NeedsValueError(f"{type(error).__name__}: {error}") from error
    if template in _checked_templates:
        return template

    rows = trial_rows(template)
    if len(rows) == 0:
        raise NeedsValueError("no row was found on which to check its formulas")
    check(symbolic, recorder, rows)
    if len(_checked_templates) >= _MOST_CACHED:
        _checked_templates.clear()
    _checked_templates.add(template)
    return template


def convert(recording: Recording, n_inputs: int) -> Template:
    """The template of a recording, unchecked."""
    steps: Steps = []
    used_wires: set[Hashable] = set()
    with load_pennylane().QueuingManager.stop_recording():
        for operator in recording.operators:
            from_zero = used_wires.isdisjoint(operator.wires)
            steps += steps_on_wires(operator, recording.wires, from_zero)
            used_wires.update(operator.wires)
            require_few_gates(len(steps))
    return synthesis.to_template(steps, len(recording.wires), n_inputs)


def check(traced: Recording, recorder: Recorder, rows: Array) -> None:
    """Refuse a recording whose conversion differs from what the function does with each row."""
    with load_pennylane().QueuingManager.stop_recording():
        for row in rows:
            _RowCheck(row).compare(traced, actual=recorder(row.copy()))


class _RowCheck:
    """Compares converted operators with PennyLane's simulation of them, for one row."""

    def __init__(self, row: Array) -> None:
        self.row = row
        self.passed: set[tuple[type, Template]] = set()
        """The gates compared so far, as a wide circuit repeats the same few."""

    def compare(self, traced: Recording, actual: Recording, gate_name: str | None = None) -> None:
        """Compare the whole function, or the gate of this name. A wide one goes by its parts.

        `traced` is what was converted, and `actual` is what the function applied to the row.
        """
        if len(traced.wires) <= MOST_CHECKED_QUBITS and actual.wires == traced.wires:
            self._compare_states(traced, actual, gate_name)
            return
        if [op.wires for op in traced.operators] != [op.wires for op in actual.operators]:
            raise NeedsValueError("it applies other gates to numbers than to symbols")
        for traced_gate, actual_gate in zip(traced.operators, actual.operators, strict=True):
            wires = list(traced_gate.wires)
            traced_parts = Recording(_checkable_parts(traced_gate), wires)
            actual_parts = Recording(_checkable_parts(actual_gate), wires)
            if traced_parts.operators:
                self.compare(traced_parts, actual_parts, traced_gate.name)

    def _compare_states(self, traced: Recording, actual: Recording, gate_name: str | None) -> None:
        """Simulate both: from |0…0> for the function or a preparation, else from a random state."""
        template = convert(traced, len(self.row))
        first_gate = actual.operators[0]
        if (type(first_gate), template) in self.passed:
            return
        prepares_state = isinstance(first_gate, load_pennylane().operation.StatePrepBase)
        from_zero = gate_name is None or prepares_state
        start = first_state(len(traced.wires), from_zero)
        expected = _simulate(actual, None if from_zero else start)
        what = "the function" if gate_name is None else gate_name
        require_same(template, self.row[None], start, [expected], what)
        self.passed.add((type(first_gate), template))


def _checkable_parts(operator: Operator) -> list[Operator]:
    """What is checked of an operator: itself if it is narrow enough, and else its parts.

    Controls, inverses, exponentials and preparations are built alike at any width, so only the
    gate under a control or an inverse needs checking.
    """
    qml = load_pennylane()
    kinds = qml.ops.op_math
    if len(operator.wires) == 0:
        return []
    if len(operator.wires) <= MOST_CHECKED_QUBITS:
        return [operator]
    if isinstance(operator, kinds.Exp | qml.operation.StatePrepBase):
        return []
    if isinstance(operator, kinds.SymbolicOp):
        return [operator.base]
    return operator.decomposition() if operator.has_decomposition else []


def _simulate(recording: Recording, start: Array | None) -> Array:
    """PennyLane's final state, from `start` or else from |0…0>, with qubit 0 as the lowest bit."""
    qml = load_pennylane()
    operators = recording.operators
    wires = recording.wires[::-1]  # PennyLane's first wire is the highest bit
    if start is not None:
        # Matrices are far quicker, but a device may take a user's subclass for the gate it extends.
        are_builtin = all(type(op).__module__.startswith("pennylane.") for op in operators)
        if are_builtin and all(op.has_matrix for op in operators):
            state = start
            for operator in operators:
                state = operator.matrix(wire_order=wires) @ state
            return np.asarray(state)
        operators = [qml.StatePrep(start, wires=wires), *operators]
    tape = qml.tape.QuantumScript(operators, [qml.state()])
    (state,) = qml.execute([tape], qml.devices.DefaultQubit(wires=wires), diff_method=None)
    return np.asarray(state).ravel()
