"""PennyLane's operators as steps. Each means what it does on `default.qubit`, whatever its name.

PennyLane takes its first wire for the highest bit of an index, and qkern the lowest. So the wires
are reversed wherever a matrix or a state is read.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import combinations
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern.circuits.importing import synthesis
from qkern.circuits.importing.limits import (
    MOST_MATRIX_QUBITS,
    require_few_gates,
    require_small_matrix,
)
from qkern.circuits.importing.symbols import Angle, NeedsValueError, Symbol, as_real
from qkern.circuits.importing.synthesis import Steps
from qkern.circuits.ops import BARRIER

if TYPE_CHECKING:
    from pennylane.operation import Operator
    from pennylane.ops.op_math import Exp
    from pennylane.pauli import PauliSentence

_GATE_NAMES = {
    "Hadamard": "h",
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "S": "s",
    "T": "t",
    "SX": "sx",
    "CNOT": "cx",
    "CZ": "cz",
    "SWAP": "swap",
    "Barrier": BARRIER,
}
_ROTATION_AXES = {
    "RX": "X",
    "RY": "Y",
    "RZ": "Z",
    "IsingXX": "XX",
    "IsingYY": "YY",
    "IsingZZ": "ZZ",
}
_MOST_OWN_CONTROLS = 6
"""A fixed gate with more controls takes PennyLane's decomposition, since each control doubles the
gates of qkern's. With 6 controls an X takes 128 wide rotations, against 531 small gates of
PennyLane 0.45. With 12 it takes 8,192, against 3,303."""
_IMAGINARY_ROUNDING = 1e-12
"""A coefficient with a smaller imaginary part is real. Not tuned: it only exceeds rounding
errors."""


class NotAGateError(ValueError):
    """The function does something that no values could turn into a circuit of qkern's."""


@cache
def load_pennylane() -> ModuleType:
    """The `pennylane` package, made ready to compute with symbols."""
    qml = import_extra("pennylane", "pennylane")
    # PennyLane looks for a value's array library by the package of its class.
    import_extra("autoray", "pennylane").register_backend(Symbol, "numpy")
    return qml


def steps_on_wires(operator: Operator, wires: Sequence[Hashable], from_zero: bool = False) -> Steps:
    """The steps of an operator in a circuit whose qubit k is `wires[k]`.

    `from_zero` says that the operator's wires are still in |0…0>.
    """
    qubits = [wires.index(wire) for wire in operator.wires]
    return synthesis.placed(_steps(operator, from_zero), qubits)


def _steps(operator: Operator, from_zero: bool = False) -> Steps:
    """The steps of an operator, with its own wires as qubits 0, 1, …"""
    name = _builtin_name(operator)
    qubits = range(len(operator.wires))
    if name in _GATE_NAMES:
        return synthesis.gate(_GATE_NAMES[name], qubits)
    if name in _ROTATION_AXES:
        return synthesis.rotation(_ROTATION_AXES[name], qubits, _angle(operator))
    if name == "MultiRZ":
        return synthesis.rotation("Z" * len(qubits), qubits, _angle(operator))
    if name == "PauliRot":
        word = operator.hyperparameters["pauli_word"]
        acting = [qubit for qubit in qubits if word[qubit] != "I"]
        return synthesis.rotation(word.replace("I", ""), acting, _angle(operator))
    if name == "PhaseShift":
        angle = _angle(operator)
        return synthesis.rotation("Z", qubits, angle) + synthesis.phase(angle * 0.5)
    if name == "GlobalPhase":
        return synthesis.phase(-_angle(operator))
    if name in ("Identity", "Snapshot", "WireCut"):
        return []
    if name in ("BasisState", "BasisEmbedding"):
        return _basis_state(operator.data[0])
    if name in ("StatePrep", "AmplitudeEmbedding") and from_zero:
        steps = synthesis.state_preparation(_as_numbers(operator.state_vector()).ravel())
        return synthesis.placed(steps, qubits[::-1])
    if name == "DiagonalQubitUnitary":
        return synthesis.placed(synthesis.diagonal(_as_numbers(operator.data[0])), qubits[::-1])
    if name == "QubitUnitary":  # PennyLane's own decomposition may lose half of the digits
        return _by_matrix(operator)
    return _composite(operator)


def _builtin_name(operator: Operator) -> str | None:
    """The name of an operator's class, if that is PennyLane's own: a subclass may be any gate."""
    kind = type(operator)
    if getattr(load_pennylane(), kind.__name__, None) is kind:
        return kind.__name__
    return None


def _basis_state(bits: Sequence[int]) -> Steps:
    """An X on each qubit whose bit is set, as RX(π·bit), so that any bits give the same gates."""
    steps: Steps = []
    for qubit, bit in enumerate(bits):
        angle = np.pi * int(bit)
        steps += synthesis.rotation("X", [qubit], angle) + synthesis.phase(angle / 2)
    return steps


def _composite(operator: Operator) -> Steps:
    """The steps of an operator that is made of others, such as an adjoint or a template."""
    qml = load_pennylane()
    kinds = qml.ops.op_math
    wires = list(operator.wires)
    if isinstance(operator, qml.operation.Channel | qml.ops.MidMeasure | qml.ops.Conditional):
        raise NotAGateError(
            f"The function applies {operator.name}, so it prepares no fixed state. Use gates only: "
            "qkern adds its own measurements, and Simulator(noise=...) adds noise."
        )
    if isinstance(operator, kinds.Adjoint):
        return synthesis.inverse(_steps(operator.base))
    if isinstance(operator, kinds.Pow):
        if operator.z % 1 != 0:
            return _by_matrix(operator)
        return synthesis.power(_steps(operator.base), int(operator.z))
    if isinstance(operator, kinds.Exp):
        return _exponential(operator)
    if isinstance(operator, kinds.Controlled):
        # PennyLane needs fewer gates for many controls, but cannot find them for symbols.
        has_parameters = bool(operator.data)
        if has_parameters or len(operator.control_wires) <= _MOST_OWN_CONTROLS:
            controls = [wires.index(wire) for wire in operator.control_wires]
            base = steps_on_wires(operator.base, wires)
            return synthesis.controlled(base, controls, operator.control_values)
    if not operator.has_decomposition:
        return _by_matrix(operator)
    steps: Steps = []
    for part in operator.decomposition():
        if any(wire not in wires for wire in part.wires):
            raise NotAGateError(f"{operator.name} borrows wires. Leave out its work_wires.")
        steps += steps_on_wires(part, wires)
        require_few_gates(len(steps))
    return steps


def _exponential(operator: Exp) -> Steps:
    """exp(−i·t·H), exactly: a rotation for each term if they commute, or else by H's matrix."""
    wires = list(operator.wires)
    time, hamiltonian = _time_and_hamiltonian(operator)
    if all(word.commutes_with(other) for word, other in combinations(hamiltonian, 2)):
        steps: Steps = []
        for word, coefficient in hamiltonian.items():
            qubits = [wires.index(wire) for wire in word]
            steps += synthesis.rotation("".join(word.values()), qubits, time * (2 * coefficient))
        return steps
    if len(wires) > MOST_MATRIX_QUBITS:
        raise NotAGateError(
            f"The terms of an evolution on {len(wires)} wires do not commute, and qkern evolves "
            f"those exactly on up to {MOST_MATRIX_QUBITS}. For the Trotter circuit, which is an "
            "approximation, use qml.TrotterProduct."
        )
    return synthesis.evolution(hamiltonian.to_mat(wire_order=wires[::-1]), time)


def _time_and_hamiltonian(operator: Exp) -> tuple[Angle, PauliSentence]:
    """The real t and the Hermitian sum of Paulis H for which an operator is exp(−i·t·H)."""
    qml = load_pennylane()
    time: Angle = 1.0
    scale: complex = 1
    if isinstance(operator, qml.ops.op_math.Evolution):
        time = _angle(operator)
    else:
        i_times_coefficient = np.asarray(operator.coeff).item() * 1j
        if isinstance(i_times_coefficient, Symbol):
            time = as_real(i_times_coefficient)
        else:
            scale = i_times_coefficient  # it may be complex, and cancel an i in the base

    terms = operator.base.pauli_rep
    if not terms:
        matrix = _as_numbers(qml.matrix(operator.base))
        terms = qml.pauli_decompose(matrix, wire_order=list(operator.wires), pauli=True)
    coefficients = _as_numbers(list(terms.values())) * scale
    if np.abs(coefficients.imag).max(initial=0) > _IMAGINARY_ROUNDING:
        raise NotAGateError(
            f"{operator} is not unitary. Its exponent must be i times a Hamiltonian."
        )
    return time, qml.pauli.PauliSentence(zip(terms, coefficients.real.tolist(), strict=True))


def _by_matrix(operator: Operator) -> Steps:
    """The steps of an operator's matrix, which may not depend on symbols."""
    if not operator.has_matrix:
        raise NotAGateError(
            f"{operator.name} has neither a decomposition nor a matrix. Write it in other gates."
        )
    require_small_matrix(len(operator.wires))
    for values in operator.data:
        _as_numbers(values)  # refuses symbols, before PennyLane computes with them
    _require_one_row(operator)
    return synthesis.unitary(_as_numbers(operator.matrix(wire_order=operator.wires[::-1])))


def _angle(operator: Operator) -> Angle:
    """An operator's first parameter, as a real number or formula."""
    _require_one_row(operator)
    angle = np.asarray(operator.data[0]).item()
    if isinstance(angle, Symbol):
        return as_real(angle)
    return float(np.real_if_close(angle))


def _require_one_row(operator: Operator) -> None:
    """Refuse an operator that was given an array where it takes one value."""
    if operator.batch_size not in (None, 1):
        raise NotAGateError(
            f"{operator.name} is given {operator.batch_size} values, which PennyLane takes for a "
            "batch of circuits. The function gets one row: give the gate one of its values."
        )


def _as_numbers(values: ArrayLike) -> Array:
    """The values as an array, or a `NeedsValueError` if any is a symbol."""
    array = np.asarray(values)
    if array.dtype == object:
        raise NeedsValueError("it makes a matrix or a state from the values")
    return array
