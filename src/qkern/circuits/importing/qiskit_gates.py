"""Qiskit's instructions as steps. Each means what it does to a `Statevector`, whatever its name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from numbers import Real
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern.circuits.gates import GATES
from qkern.circuits.importing import synthesis
from qkern.circuits.importing.check import deviation, first_state
from qkern.circuits.importing.limits import (
    MOST_MATRIX_QUBITS,
    require_few_gates,
    require_short_angle,
    require_small_matrix,
)
from qkern.circuits.importing.symbols import Angle, Symbol, formula_of
from qkern.circuits.importing.synthesis import GateStep, Steps
from qkern.circuits.importing.template import FUNCTIONS, Formula, substitute
from qkern.circuits.ops import BARRIER, RESET

if TYPE_CHECKING:
    from qiskit.circuit import (
        AnnotatedOperation,
        CircuitInstruction,
        Parameter,
        ParameterExpression,
        QuantumCircuit,
    )
    from qiskit.circuit import Gate as QiskitGate
    from qiskit.circuit import Operation as QiskitOperation
    from qiskit.circuit.library import PauliEvolutionGate
    from qiskit.quantum_info import SparsePauliOp
    from sympy import Expr

_ROTATION_AXES = {
    "p": "Z",
    "rx": "X",
    "ry": "Y",
    "rz": "Z",
    "rxx": "XX",
    "ryy": "YY",
    "rzz": "ZZ",
    "rzx": "ZX",
}
_AMPLITUDE_CLASSES = {"ParameterizedInitialize", "Initialize", "StatePreparation"}
"""Classes whose parameters are amplitudes. They go by name, as the first is Qiskit ML's."""


@cache
def load_qiskit() -> ModuleType:
    """The `qiskit` package, with the subpackages that are used here imported."""
    for module in ("circuit.library", "quantum_info", "synthesis"):
        import_extra(f"qiskit.{module}", "qiskit")
    return import_extra("qiskit", "qiskit")


def is_standard(operation: QiskitOperation) -> bool:
    """Whether an operation is one of Qiskit's standard gates.

    That goes by its exact class, as a subclass may be any gate. Open controls make another gate.
    """
    example = _standard_gates().get(getattr(operation, "base_class", object))
    if example is None:
        return False
    return getattr(operation, "ctrl_state", None) == getattr(example, "ctrl_state", None)


def qubits_of(instruction: CircuitInstruction, circuit: QuantumCircuit) -> list[int]:
    """The numbers, within the circuit, of the qubits that an instruction acts on."""
    return [circuit.find_bit(qubit).index for qubit in instruction.qubits]


class Converter:
    """Converts Qiskit's circuits, operations and angles. `parameters` become the columns."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.columns = {parameter.name: index for index, parameter in enumerate(parameters)}
        self._symbols: dict[str, Symbol] = {}
        """The expressions converted so far, by their text: hashing an expression can overflow."""

    def circuit(self, circuit: QuantumCircuit) -> Steps:
        """The steps of a circuit, with its global phase."""
        steps = synthesis.phase(self.angle(circuit.global_phase))
        for instruction in circuit.data:
            own_steps = self.operation(instruction.operation)
            steps += synthesis.placed(own_steps, qubits_of(instruction, circuit))
            require_few_gates(len(steps))
        return steps

    def operation(self, operation: QiskitOperation) -> Steps:
        """The steps of an operation, on qubits 0, 1, …"""
        kinds = load_qiskit().circuit
        if is_standard(operation):
            return self._standard_gate(operation)
        if isinstance(operation, kinds.Barrier):
            return synthesis.gate(BARRIER, range(operation.num_qubits))
        if isinstance(operation, kinds.Reset):
            return synthesis.gate(RESET, range(operation.num_qubits))
        if isinstance(operation, kinds.Delay):
            return []
        if isinstance(operation, kinds.AnnotatedOperation):
            return self._annotated_gate(operation)
        if isinstance(operation, kinds.library.HamiltonianGate):
            hamiltonian, time = operation.params
            return synthesis.evolution(hamiltonian, self.angle(time))
        if isinstance(operation, kinds.library.PauliEvolutionGate) and not _commutes(operation):
            return self._exact_evolution(operation)
        if operation.num_clbits or isinstance(operation, kinds.ControlFlowOp):
            raise ValueError(
                f"The circuit has {operation.name!r} before its end, so it is not made of gates "
                "alone. Remove it; qkern adds its own measurements."
            )
        return self._custom_gate(operation)

    def angle(self, angle: ParameterExpression | float) -> Angle:
        """A number as it is, and an expression of the parameters as a formula of the columns."""
        if not _is_parameterized(angle):
            return float(angle)
        return self._expression(angle)

    def _standard_gate(self, gate: QiskitGate) -> Steps:
        """The steps of the gate's class, with this gate's angles put into their formulas."""
        arguments = [formula_of(self.angle(angle)) for angle in gate.params]
        steps = []
        for operation, angle in _standard_steps(gate.base_class):
            if isinstance(angle, Symbol):
                angle = Symbol(substitute(angle.formula, arguments))
            steps.append(GateStep(operation, angle))
        return steps

    def _custom_gate(self, operation: QiskitOperation) -> Steps:
        """The steps of a gate's definition, or of its matrix if the definition misses that."""
        definition = definition_of(operation)
        has_matrix = hasattr(operation, "__array__") and not _has_parameters(operation)
        if definition is None and not has_matrix:
            raise ValueError(
                f"The circuit's {operation.name!r} has no definition in other gates, and no fixed "
                "matrix. Give it a definition, or write it in standard gates."
            )
        if definition is None:
            require_small_matrix(operation.num_qubits)
            return synthesis.unitary(operation.to_matrix())
        steps = self.circuit(definition)
        if has_matrix and operation.num_qubits <= MOST_MATRIX_QUBITS:
            matrix = operation.to_matrix()
            if not _steps_give_matrix(steps, matrix, operation.num_qubits):
                return synthesis.unitary(matrix)
        return steps

    def _annotated_gate(self, operation: AnnotatedOperation) -> Steps:
        """The steps of a gate that is controlled, inverted or raised to a power."""
        qiskit = load_qiskit()
        kinds = qiskit.circuit
        powers = [m.power for m in operation.modifiers if isinstance(m, kinds.PowerModifier)]
        if any(power % 1 != 0 for power in powers):
            if _has_parameters(operation):
                raise ValueError(
                    f"The circuit raises {operation.base_op.name!r}, which has parameters, to a "
                    "power that is not whole. Multiply the gate's angle instead."
                )
            require_small_matrix(operation.num_qubits)
            return synthesis.unitary(qiskit.quantum_info.Operator(operation).data)

        steps = self.operation(operation.base_op)
        if any(step.operation.name == RESET for step in steps):
            raise ValueError("A reset cannot be controlled, inverted or repeated. Remove it.")
        n_qubits = operation.base_op.num_qubits
        for modifier in operation.modifiers:
            if isinstance(modifier, kinds.ControlModifier):
                # The controls take the first qubits, and the gate moves up.
                controls = range(modifier.num_ctrl_qubits)
                values = [(modifier.ctrl_state >> control) & 1 for control in controls]
                n_qubits += len(controls)
                steps = synthesis.placed(steps, range(len(controls), n_qubits))
                steps = synthesis.controlled(steps, controls, values)
            elif isinstance(modifier, kinds.PowerModifier):
                steps = synthesis.power(steps, int(modifier.power))
            else:
                steps = synthesis.inverse(steps)
        return steps

    def _exact_evolution(self, gate: PauliEvolutionGate) -> Steps:
        """An evolution whose terms do not commute, by its matrix on the qubits that they touch."""
        terms = _hamiltonian(gate)
        support = np.flatnonzero((terms.paulis.x | terms.paulis.z).any(axis=0)).tolist()
        if len(support) > MOST_MATRIX_QUBITS:
            raise ValueError(
                f"The terms of a PauliEvolutionGate on {len(support)} qubits do not commute, and "
                f"qkern evolves those exactly on up to {MOST_MATRIX_QUBITS}. For the Trotter "
                "circuit, which is an approximation, give circuit.decompose('PauliEvolution'), "
                "or compose gate.definition in the gate's place."
            )
        info = load_qiskit().quantum_info
        paulis = info.PauliList.from_symplectic(
            terms.paulis.z[:, support], terms.paulis.x[:, support]
        )
        matrix = info.SparsePauliOp(paulis, terms.coeffs).to_matrix()
        return synthesis.placed(synthesis.evolution(matrix, self.angle(gate.time)), support)

    def _expression(self, angle: ParameterExpression) -> Symbol:
        """The formula of an angle that has parameters."""
        unknown = [p.name for p in angle.parameters if p.name not in self.columns]
        if unknown:
            raise ValueError(
                f"A gate's definition uses {unknown[0]}, which is not among the gate's own "
                "params, so the circuit cannot bind it. Make the gate with to_gate()."
            )
        if isinstance(angle, load_qiskit().circuit.Parameter):
            return Symbol(("column", self.columns[angle.name]))
        text = str(angle)
        if text not in self._symbols:
            n_operators = sum(map(text.count, "+-*/"))
            require_short_angle(n_operators + 1)
            # Where a parameter has cancelled, as in x - x + y, `sympify` may give the wrong term.
            cancelled = {p: 1 for p in angle.parameters if not _occurs(p.name, text)}
            self._symbols[text] = Symbol(self._from_sympy(angle.bind(cancelled).sympify(), text))
        return self._symbols[text]

    def _from_sympy(self, node: Expr, angle_text: str) -> Formula:
        """The formula of a SymPy expression, which is part of the angle that errors will name."""
        if isinstance(node, Real):
            return ("number", float(node))
        if node.is_Symbol:
            return ("column", self.columns[node.name])
        if node.is_number and node.is_real:
            return ("number", float(node))
        if node.is_number or node.func.__name__ not in FUNCTIONS:
            raise ValueError(f"The angle {angle_text} uses {node}, which qkern lacks.")
        return (node.func.__name__, *(self._from_sympy(part, angle_text) for part in node.args))


def definition_of(operation: QiskitOperation) -> QuantumCircuit | None:
    """The circuit that an operation stands for, or None if it has no definition."""
    qiskit = load_qiskit()
    library = qiskit.circuit.library
    if isinstance(operation, qiskit.quantum_info.Clifford):
        return operation.to_circuit()
    if isinstance(operation, library.PermutationGate):
        return qiskit.synthesis.synth_permutation_basic(operation.pattern)
    if isinstance(operation, library.PauliEvolutionGate):  # its own synthesis may be a random one
        return library.PauliEvolutionGate(_hamiltonian(operation), operation.time).definition
    takes_amplitudes = any(kind.__name__ in _AMPLITUDE_CLASSES for kind in type(operation).__mro__)
    if takes_amplitudes and _has_parameters(operation):
        raise ValueError(
            "The circuit takes its parameters as amplitudes, as raw_feature_vector does. "
            "Use qkern.AmplitudeFeatureMap(), which prepares the same state."
        )
    try:
        return getattr(operation, "definition", None)
    except (qiskit.QiskitError, TypeError) as error:
        raise ValueError(
            f"Qiskit cannot write {operation.name!r} in other gates while its parameters are "
            f"free ({error}). Write it in standard gates."
        ) from error


@cache
def _standard_gates() -> dict[type, QiskitGate]:
    """An example of each standard gate, with free parameters, by its class."""
    qiskit = load_qiskit()
    examples = qiskit.circuit.library.get_standard_gate_name_mapping().values()
    return {gate.base_class: gate for gate in examples if isinstance(gate, qiskit.circuit.Gate)}


@cache
def _standard_steps(gate_class: type) -> Steps:
    """The steps of a standard gate by Qiskit's own rules, with its parameters as the columns."""
    qiskit = load_qiskit()
    gate = _standard_gates()[gate_class]
    converter = Converter(gate.params)
    if gate.num_qubits == 0:  # GlobalPhaseGate
        return synthesis.phase(converter.angle(gate.params[0]))
    circuit = qiskit.QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    basis = [*GATES, *_ROTATION_AXES]
    if gate.name not in basis:
        circuit = qiskit.transpile(circuit, basis_gates=basis, optimization_level=0)

    steps = synthesis.phase(converter.angle(circuit.global_phase))
    for instruction in circuit.data:
        qubits = qubits_of(instruction, circuit)
        if instruction.name in GATES:
            steps += synthesis.gate(instruction.name, qubits)
            continue
        angle = converter.angle(instruction.params[0])
        steps += synthesis.rotation(_ROTATION_AXES[instruction.name], qubits, angle)
        if instruction.name == "p":  # P(θ) = exp(iθ/2)·RZ(θ)
            steps += synthesis.phase(angle * 0.5)
    return steps


def _steps_give_matrix(steps: Steps, matrix: Array, n_qubits: int) -> bool:
    """Whether fixed steps act as this matrix. They are put under a control, so the phase counts."""
    controlled = synthesis.controlled(steps, controls=[n_qubits], values=[1])
    template = synthesis.to_template(controlled, n_qubits + 1, n_columns=0)
    start = first_state(n_qubits + 1, from_zero=False)
    control_off, control_on = np.split(start, 2)
    expected = np.concatenate([control_off, matrix @ control_on])
    return deviation(template.bind(np.empty((1, 0))), start, expected[None]) == 0


def _occurs(name: str, text: str) -> bool:
    """Whether a parameter's name stands in an expression's text, and not only inside another."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w\[])", text))


def _is_parameterized(value: object) -> bool:
    """Whether an angle, or any other of a gate's `params`, has free parameters."""
    return bool(getattr(value, "parameters", None))


def _has_parameters(operation: QiskitOperation) -> bool:
    """Whether any of an operation's `params` has free parameters."""
    return any(map(_is_parameterized, getattr(operation, "params", ())))


def _hamiltonian(gate: PauliEvolutionGate) -> SparsePauliOp:
    """The operator of an evolution as one sum of Paulis. The gate may hold a list of parts."""
    pauli_sum = load_qiskit().quantum_info.SparsePauliOp
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    sums = [p if isinstance(p, pauli_sum) else pauli_sum.from_sparse_observable(p) for p in parts]
    return pauli_sum.sum(sums)


def _commutes(gate: PauliEvolutionGate) -> bool:
    """Whether all the terms of an evolution commute, so that their product is exact."""
    paulis = _hamiltonian(gate).paulis
    return all(paulis.commutes(pauli).all() for pauli in paulis)
