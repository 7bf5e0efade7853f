"""PennyLane functions as templates, checked against PennyLane's own simulation."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern.circuits.importing import symbols, synthesis
from qkern.circuits.importing.check import (
    MOST_CHECKED_QUBITS,
    first_state,
    require_same,
    trial_rows,
)
from qkern.circuits.importing.symbols import NeedsValueError, Symbol
from qkern.circuits.importing.synthesis import MOST_MATRIX_QUBITS, Steps
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import BARRIER

_GATES = {"Hadamard": "h", "PauliX": "x", "PauliY": "y", "PauliZ": "z", "S": "s", "T": "t"}
_GATES |= {"SX": "sx", "CNOT": "cx", "CZ": "cz", "SWAP": "swap", "Barrier": BARRIER}
_ROTATIONS = {"RX": "X", "RY": "Y", "RZ": "Z", "IsingXX": "XX", "IsingYY": "YY", "IsingZZ": "ZZ"}
_MOST_OWN_CONTROLS = 6
_checked: set[Template] = set()


class NotAGateError(ValueError):
    """The function does something that no values could turn into a circuit of qkern's."""


class Recording(NamedTuple):
    """What one call of a function applied. Wire k is qubit k."""

    operators: list[Any]
    wires: list[Any]


Record = Callable[[Array], Recording]


@cache
def load_pennylane() -> Any:
    qml = import_extra("pennylane", "pennylane")
    # PennyLane looks for a value's array library by the package of its class.
    import_extra("autoray", "pennylane").register_backend(Symbol, "numpy")
    return qml


def record(function: Any, *arguments: Any) -> Recording:
    """The wires are the device's, if it lists them; or else sorted numbers, or labels as met."""
    qml = load_pennylane()
    is_qnode = isinstance(function, qml.QNode)
    with qml.QueuingManager.stop_recording():
        if is_qnode:
            tape = qml.workflow.construct_tape(function, level="user")(*arguments)
        else:
            tape = qml.tape.make_qscript(function)(*arguments)
    wires = list(tape.op_wires)
    if not wires:
        raise NotAGateError(
            "The function applied no PennyLane gates. Give the one that applies them, or its "
            "QNode, and not one that calls the QNode."
        )
    if is_qnode and function.device.wires is not None:
        wires = [*function.device.wires, *(w for w in wires if w not in function.device.wires)]
    elif all(isinstance(wire, Integral) for wire in wires):
        wires.sort()
    return Recording(tape.operations, wires)


def trace(record: Record, n_inputs: int) -> Template:
    """One call on symbols gives every row's angles. Or else `NeedsValueError` says why not."""
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about np.object
            symbolic = record(symbols.columns(n_inputs))
            template = convert(symbolic, n_inputs)
    except (NotAGateError, NeedsValueError, MemoryError):
        raise
    except Exception as error:  # a fault of the function's own will show on numbers too
        raise NeedsValueError(f"{type(error).__name__}: {error}") from error
    if template not in _checked:
        if not len(rows := trial_rows(template)):
            raise NeedsValueError("no row was found on which to check its formulas")
        check(symbolic, record, rows)
        if len(_checked) >= 64:
            _checked.clear()
        _checked.add(template)
    return template


def convert(recording: Recording, n_inputs: int) -> Template:
    operators, wires = recording
    steps: Steps = []
    used: set[Any] = set()
    with load_pennylane().QueuingManager.stop_recording():
        for operator in operators:
            is_first = not used.intersection(operator.wires)
            steps += _on_wires(_steps(operator, is_first), operator.wires, wires)
            used.update(operator.wires)
            synthesis.require_few(len(steps))
    return synthesis.to_template(steps, len(wires), n_inputs)


def _on_wires(steps: Steps, own: Sequence[Any], wires: Sequence[Any]) -> Steps:
    return synthesis.placed(steps, [wires.index(wire) for wire in own])


def _steps(operator: Any, from_zero: bool = False) -> Steps:
    """On qubits 0, 1, … for its wires. A gate is known by its exact class, and not by its name."""
    qml = load_pennylane()
    kind, qubits = type(operator), range(len(operator.wires))
    name = kind.__name__ if getattr(qml, kind.__name__, None) is kind else ""
    if name in _GATES:
        return synthesis.gate(_GATES[name], qubits)
    if name in _ROTATIONS:
        return synthesis.rotation(_ROTATIONS[name], qubits, _angle(operator))
    if name in ("MultiRZ", "PauliRot"):
        word = operator.hyperparameters.get("pauli_word", "Z" * len(qubits))
        acting = [qubit for qubit in qubits if word[qubit] != "I"]
        return synthesis.rotation(word.replace("I", ""), acting, _angle(operator))
    if name == "PhaseShift":
        angle = _angle(operator)
        return synthesis.rotation("Z", qubits, angle) + synthesis.phase(angle * 0.5)
    if name == "GlobalPhase":
        return synthesis.phase(-_angle(operator))
    if name in ("Identity", "Snapshot", "WireCut"):
        return []
    if name in ("BasisState", "BasisEmbedding"):  # as angles, so that any bits give the same gates
        turns = [np.pi * int(bit) for bit in operator.data[0]]
        flips = (
            synthesis.rotation("X", [q], t) + synthesis.phase(t / 2) for q, t in enumerate(turns)
        )
        return [step for flip in flips for step in flip]
    if name in ("StatePrep", "AmplitudeEmbedding") and from_zero:
        steps = synthesis.state_preparation(_numbers(operator.state_vector()).ravel())
        return synthesis.placed(steps, qubits[::-1])
    if name == "DiagonalQubitUnitary":
        return synthesis.placed(synthesis.diagonal(_numbers(operator.data[0])), qubits[::-1])
    if name == "QubitUnitary":  # PennyLane's own decomposition may lose half of the digits
        return _by_matrix(operator)
    return _composite(operator)


def _composite(operator: Any) -> Steps:
    qml, wires = load_pennylane(), list(operator.wires)
    if isinstance(operator, qml.operation.Channel | qml.ops.MidMeasure | qml.ops.Conditional):
        raise NotAGateError(
            f"The function applies {operator.name}, so it prepares no fixed state. Use gates only: "
            "qkern adds its own measurements, and Simulator(noise=...) adds noise."
        )
    if isinstance(operator, qml.ops.op_math.Adjoint):
        return synthesis.inverse(_steps(operator.base))
    if isinstance(operator, qml.ops.op_math.Pow):
        if operator.z % 1:
            return _by_matrix(operator)
        return synthesis.power(_steps(operator.base), int(operator.z))
    if isinstance(operator, qml.ops.op_math.Exp):
        return _exponential(operator)
    is_controlled = isinstance(operator, qml.ops.op_math.Controlled)
    # PennyLane needs fewer gates for many controls, but cannot find them for symbols.
    if is_controlled and (operator.data or len(operator.control_wires) <= _MOST_OWN_CONTROLS):
        base = _on_wires(_steps(operator.base), operator.base.wires, wires)
        controls = [wires.index(wire) for wire in operator.control_wires]
        return synthesis.controlled(base, controls, operator.control_values)
    if not operator.has_decomposition:
        return _by_matrix(operator)
    steps: Steps = []
    for part in operator.decomposition():
        if any(wire not in wires for wire in part.wires):
            raise NotAGateError(f"{operator.name} borrows wires. Leave out its work_wires.")
        steps += _on_wires(_steps(part), part.wires, wires)
        synthesis.require_few(len(steps))
    return steps


def _exponential(operator: Any) -> Steps:
    """Exactly, as `default.qubit` does it."""
    qml, wires, base = load_pennylane(), list(operator.wires), operator.base
    if isinstance(operator, qml.ops.op_math.Evolution):
        time = _angle(operator)
    else:
        time = np.asarray(operator.coeff).item() * 1j
        time = symbols.real(time) if isinstance(time, Symbol) else time
    terms = base.pauli_rep or qml.pauli_decompose(
        _numbers(qml.matrix(base)), wire_order=wires, pauli=True
    )
    sizes = _numbers([*terms.values()]) * (time if isinstance(time, complex) else 1)
    if np.abs(sizes.imag).max(initial=0) > 1e-12:
        raise NotAGateError(
            f"{operator} is not unitary. Its exponent must be i times a Hamiltonian."
        )
    time = 1.0 if isinstance(time, complex) else time
    terms = qml.pauli.PauliSentence(zip(terms, sizes.real.tolist(), strict=True))
    if all(word.commutes_with(other) for word, other in combinations(terms, 2)):
        turns = (
            synthesis.rotation("".join(word.values()), map(wires.index, word), time * (2 * size))
            for word, size in terms.items()
        )
        return [step for turn in turns for step in turn]
    if len(wires) > MOST_MATRIX_QUBITS:
        raise NotAGateError(
            f"The terms of an evolution on {len(wires)} wires do not commute, and qkern evolves "
            f"those exactly on up to {MOST_MATRIX_QUBITS}. For the Trotter circuit, which is an "
            "approximation, use qml.TrotterProduct."
        )
    return synthesis.evolution(terms.to_mat(wire_order=wires[::-1]), time)


def _by_matrix(operator: Any) -> Steps:
    if not operator.has_matrix:
        raise NotAGateError(
            f"{operator.name} has neither a decomposition nor a matrix. Write it in other gates."
        )
    synthesis.require_small_matrix(len(operator.wires))
    for values in operator.data:
        _numbers(values)
    _require_one_row(operator)
    return synthesis.unitary(_numbers(operator.matrix(wire_order=operator.wires[::-1])))


def _angle(operator: Any) -> Any:
    _require_one_row(operator)
    angle = np.asarray(operator.data[0]).item()
    return symbols.real(angle) if isinstance(angle, Symbol) else float(np.real_if_close(angle))


def _require_one_row(operator: Any) -> None:
    if operator.batch_size not in (None, 1):
        raise NotAGateError(
            f"{operator.name} is given {operator.batch_size} values, which PennyLane takes for a "
            "batch of circuits. The function gets one row: give the gate one of its values."
        )


def _numbers(values: Any) -> Array:
    if (array := np.asarray(values)).dtype == object:
        raise NeedsValueError("it makes a matrix or a state from the values")
    return array


def check(converted: Recording, record: Record, rows: Array) -> None:
    """Hold the conversion of a recording against what the function does with each row."""
    with load_pennylane().QueuingManager.stop_recording():
        seen: set[Any] = set()
        for row in rows:
            _check_row(converted, record(row.copy()), row, seen)


def _check_row(
    converted: Recording, real: Recording, row: Array, seen: set[Any], gate: str = ""
) -> None:
    """Of the whole function, or of the `gate` with this name. A wide one is checked by parts."""
    qml, wires = load_pennylane(), converted.wires
    if len(wires) <= MOST_CHECKED_QUBITS and real.wires == wires:
        template = convert(converted, len(row))
        if (key := (type(real.operators[0]), template, row.tobytes())) not in seen:
            seen.add(key)
            from_zero = not gate or isinstance(real.operators[0], qml.operation.StatePrepBase)
            start = first_state(len(wires), from_zero)
            state = _simulate(real, None if from_zero else start)
            require_same(template, row[None], start, lambda _: state, gate or "the function")
        return
    if [op.wires for op in converted.operators] != [op.wires for op in real.operators]:
        raise NeedsValueError("it applies other gates to numbers than to symbols")
    for pair in zip(converted.operators, real.operators, strict=True):
        own = list(pair[0].wires)
        if len(own) > MOST_CHECKED_QUBITS:
            parts = [_parts(operator) for operator in pair]
        else:
            parts = [[operator] if own else [] for operator in pair]
        if parts[0]:
            ours, theirs = (Recording(each, own) for each in parts)
            _check_row(ours, theirs, row, seen, pair[0].name)


def _parts(operator: Any) -> list[Any]:
    """Of a wide operator. Controls, inverses and rotations are built alike at any width."""
    kinds = load_pennylane().ops.op_math
    if isinstance(operator, kinds.Exp | load_pennylane().operation.StatePrepBase):
        return []
    if isinstance(operator, kinds.SymbolicOp):
        return [operator.base]
    return operator.decomposition() if operator.has_decomposition else []


def _simulate(recording: Recording, start: Array | None) -> Array:
    qml, wires = load_pennylane(), recording.wires[::-1]  # its first wire is the highest bit
    # Matrices are far quicker, but a device may take a user's subclass for the gate it extends.
    are_own = all(type(op).__module__.startswith("pennylane.") for op in recording.operators)
    if start is not None and are_own and all(op.has_matrix for op in recording.operators):
        for operator in recording.operators:
            start = operator.matrix(wire_order=wires) @ start
        return np.asarray(start)
    first = [] if start is None else [qml.StatePrep(start, wires=wires)]
    tape = qml.tape.QuantumScript([*first, *recording.operators], [qml.state()])
    (state,) = qml.execute([tape], qml.devices.DefaultQubit(wires=wires), diff_method=None)
    return np.asarray(state).ravel()
