"""Qiskit's instructions as steps. Each means what it does to a `Statevector`, whatever its name."""

import re
from collections.abc import Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from qkern._utils.extras import import_extra
from qkern.circuits.gates import GATES
from qkern.circuits.importing import synthesis
from qkern.circuits.importing.check import deviation, first_state
from qkern.circuits.importing.limits import require_short_angle
from qkern.circuits.importing.symbols import Symbol, formula_of
from qkern.circuits.importing.synthesis import MOST_MATRIX_QUBITS, Step, Steps
from qkern.circuits.importing.template import FUNCTIONS, Formula, substitute
from qkern.circuits.ops import BARRIER, RESET

_ROTATIONS = {"p": "Z"} | {
    f"r{axes.lower()}": axes for axes in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX")
}
_STANDARD: dict[type, Steps] = {}


@cache
def load_qiskit() -> Any:
    for module in ("circuit.library", "quantum_info", "synthesis"):
        import_extra(f"qiskit.{module}", "qiskit")
    return import_extra("qiskit", "qiskit")


@cache
def _standard_gates() -> dict[type, Any]:
    qiskit = load_qiskit()
    examples = qiskit.circuit.library.get_standard_gate_name_mapping().values()
    return {gate.base_class: gate for gate in examples if isinstance(gate, qiskit.circuit.Gate)}


def is_standard(operation: Any) -> bool:
    """By its exact class, as a subclass may be any gate. Open controls make another gate too."""
    example = _standard_gates().get(getattr(operation, "base_class", object))
    state = getattr(operation, "ctrl_state", None)
    return example is not None and state == getattr(example, "ctrl_state", None)


def qubits_of(instruction: Any, circuit: Any) -> list[int]:
    return [circuit.find_bit(qubit).index for qubit in instruction.qubits]


class Converter:
    """For circuits whose parameters are among `parameters`, which become the columns."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self.columns = {parameter.name: index for index, parameter in enumerate(parameters)}
        self._angles: dict[str, Symbol] = {}

    def circuit(self, circuit: Any) -> Steps:
        steps = synthesis.phase(self._angle(circuit.global_phase))
        for instruction in circuit.data:
            own = self.operation(instruction.operation)
            steps += synthesis.placed(own, qubits_of(instruction, circuit))
            synthesis.require_few(len(steps))
        return steps

    def operation(self, operation: Any) -> Steps:
        """On qubits 0, 1, …"""
        kinds = load_qiskit().circuit
        if is_standard(operation):
            return self._standard(operation)
        if isinstance(operation, kinds.Barrier | kinds.Reset):
            name = BARRIER if isinstance(operation, kinds.Barrier) else RESET
            return synthesis.gate(name, range(operation.num_qubits))
        if isinstance(operation, kinds.Delay):
            return []
        if isinstance(operation, kinds.AnnotatedOperation):
            return self._annotated(operation)
        if isinstance(operation, kinds.library.HamiltonianGate):
            return synthesis.evolution(operation.params[0], self._angle(operation.params[1]))
        if isinstance(operation, kinds.library.PauliEvolutionGate) and not _commutes(operation):
            return self._exact_evolution(operation)
        if operation.num_clbits or isinstance(operation, kinds.ControlFlowOp):
            raise ValueError(
                f"The circuit has {operation.name!r} before its end, so it is not made of gates "
                "alone. Remove it; qkern adds its own measurements."
            )
        return self._defined(operation)

    def _standard(self, gate: Any) -> Steps:
        if gate.base_class not in _STANDARD:
            _STANDARD[gate.base_class] = _translate(_standard_gates()[gate.base_class])
        given = [formula_of(self._angle(angle)) for angle in gate.params]
        return [
            Step(op, Symbol(substitute(angle.formula, given)) if type(angle) is Symbol else angle)
            for op, angle in _STANDARD[gate.base_class]
        ]

    def _defined(self, operation: Any) -> Steps:
        """Its definition, unless it also has a matrix, which that only approximates."""
        definition = definition_of(operation)
        has_matrix = hasattr(operation, "__array__") and not _has_parameters(operation)
        if definition is None and not has_matrix:
            raise ValueError(
                f"The circuit's {operation.name!r} has no definition in other gates, and no fixed "
                "matrix. Give it a definition, or write it in standard gates."
            )
        if definition is None:
            synthesis.require_small_matrix(operation.num_qubits)
            return synthesis.unitary(operation.to_matrix())
        steps = self.circuit(definition)
        if not has_matrix or operation.num_qubits > MOST_MATRIX_QUBITS:
            return steps
        # Under a control, so that the phase counts.
        width, matrix = operation.num_qubits, operation.to_matrix()
        start = first_state(width + 1, from_zero=False)
        idle, turned = np.split(start, 2)
        trial = synthesis.to_template(synthesis.controlled(steps, [width], [1]), width + 1, 0)
        expected = np.concatenate([idle, matrix @ turned])
        is_off = deviation(trial.bind(np.empty((1, 0))), start, expected[None])
        return synthesis.unitary(matrix) if is_off else steps

    def _annotated(self, operation: Any) -> Steps:
        qiskit = load_qiskit()
        kinds, width = qiskit.circuit, operation.base_op.num_qubits
        if any(getattr(modifier, "power", 1) % 1 for modifier in operation.modifiers):
            if _has_parameters(operation):
                raise ValueError(
                    f"The circuit raises {operation.base_op.name!r}, which has parameters, to a "
                    "power that is not whole. Multiply the gate's angle instead."
                )
            synthesis.require_small_matrix(operation.num_qubits)
            return synthesis.unitary(qiskit.quantum_info.Operator(operation).data)
        steps = self.operation(operation.base_op)
        if any(step.operation.name == RESET for step in steps):
            raise ValueError("A reset cannot be controlled, inverted or repeated. Remove it.")
        for modifier in operation.modifiers:
            if isinstance(modifier, kinds.ControlModifier):
                controls = range(count := modifier.num_ctrl_qubits)
                values = [modifier.ctrl_state >> control & 1 for control in controls]
                steps = synthesis.placed(steps, range(count, width := width + count))
                steps = synthesis.controlled(steps, controls, values)
            else:
                is_power = isinstance(modifier, kinds.PowerModifier)
                steps = synthesis.power(steps, int(modifier.power) if is_power else -1)
        return steps

    def _exact_evolution(self, gate: Any) -> Steps:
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
        return synthesis.placed(synthesis.evolution(matrix, self._angle(gate.time)), support)

    def _angle(self, angle: Any) -> Any:
        if not getattr(angle, "parameters", None):
            return float(angle)
        if unknown := [p.name for p in angle.parameters if p.name not in self.columns]:
            raise ValueError(
                f"A gate's definition uses {unknown[0]}, which is not among the gate's own "
                "params, so the circuit cannot bind it. Make the gate with to_gate()."
            )
        if isinstance(angle, load_qiskit().circuit.Parameter):
            return Symbol(("column", self.columns[angle.name]))
        if (text := str(angle)) not in self._angles:  # hashing an expression can overflow
            require_short_angle(1 + sum(map(text.count, "+-*/")))
            # Where a parameter has cancelled, as in x - x + y, `sympify` may give the wrong term.
            gone = {p: 1 for p in angle.parameters if not _occurs(p.name, text)}
            self._angles[text] = Symbol(self._formula(angle.bind(gone).sympify(), angle))
        return self._angles[text]

    def _formula(self, node: Any, angle: Any) -> Formula:
        if isinstance(node, Real):
            return ("number", float(node))
        if node.is_Symbol:
            return ("column", self.columns[node.name])
        if node.is_number and node.is_real:
            return ("number", float(node))
        if node.is_number or node.func.__name__ not in FUNCTIONS:
            raise ValueError(f"The angle {angle} uses {node}, which qkern lacks.")
        return (node.func.__name__, *(self._formula(part, angle) for part in node.args))


def definition_of(operation: Any) -> Any:
    """The circuit that it stands for, or None."""
    qiskit = load_qiskit()
    library = qiskit.circuit.library
    if isinstance(operation, qiskit.quantum_info.Clifford):
        return operation.to_circuit()
    if isinstance(operation, library.PermutationGate):
        return qiskit.synthesis.synth_permutation_basic(operation.pattern)
    if isinstance(operation, library.PauliEvolutionGate):  # its own synthesis may be a random one
        return library.PauliEvolutionGate(_hamiltonian(operation), operation.time).definition
    names = {kind.__name__ for kind in type(operation).__mro__}
    if names & {"ParameterizedInitialize", "Initialize", "StatePreparation"} and _has_parameters(
        operation
    ):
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


def _translate(gate: Any) -> Steps:
    """A standard gate by Qiskit's own rules, with its parameters as the columns."""
    qiskit = load_qiskit()
    circuit = qiskit.QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    if gate.name not in (basis := [*GATES, *_ROTATIONS]):
        circuit = qiskit.transpile(circuit, basis_gates=basis, optimization_level=0)
    angle_of = Converter(gate.params)._angle
    if not gate.num_qubits:
        return synthesis.phase(angle_of(gate.params[0]))
    steps = synthesis.phase(angle_of(circuit.global_phase))
    for instruction in circuit.data:
        name, qubits = instruction.name, qubits_of(instruction, circuit)
        if name in GATES:
            steps += synthesis.gate(name, qubits)
            continue
        angle = angle_of(instruction.params[0])
        steps += synthesis.rotation(_ROTATIONS[name], qubits, angle)
        steps += synthesis.phase(angle * 0.5) if name == "p" else []
    return steps


def _occurs(name: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w\[])", text))


def _has_parameters(operation: Any) -> bool:
    return any(getattr(value, "parameters", None) for value in getattr(operation, "params", ()))


def _hamiltonian(gate: Any) -> Any:
    paulis = load_qiskit().quantum_info.SparsePauliOp
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    return paulis.sum(
        [
            part if isinstance(part, paulis) else paulis.from_sparse_observable(part)
            for part in parts
        ]
    )


def _commutes(gate: Any) -> bool:
    paulis = _hamiltonian(gate).paulis
    return all(paulis.commutes(pauli).all() for pauli in paulis)
