"""The size of a Qiskit circuit, worked out before its gates and loops are written out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qkern.circuits.importing.limits import (
    GATES_PER_COPY,
    controlled_gates,
    matrix_gates,
    n_rounds,
    require_shallow,
    require_small_estimate,
)
from qkern.circuits.importing.qiskit_gates import load_qiskit

if TYPE_CHECKING:
    from qiskit.circuit import Operation as QiskitOperation
    from qiskit.circuit import QuantumCircuit


def require_small_circuit(circuit: QuantumCircuit) -> None:
    """Refuse a Qiskit circuit whose nested gates, loops and powers come to too many gates."""
    _GateCounter().count_circuit(circuit, depth=0)


class _GateCounter:
    """Counts gates without writing them out, and stops at the limit."""

    def __init__(self) -> None:
        self.counted: dict[int, tuple[QuantumCircuit, int]] = {}
        """Each circuit's gates, by its `id`. The circuit is held so that its id is not reused."""

    def count_circuit(
        self, circuit: QuantumCircuit, depth: int, is_definition: bool = False
    ) -> int:
        """The gates of a circuit that lies `depth` levels deep. An empty one counts as one."""
        require_shallow(depth)
        if id(circuit) in self.counted:
            _, n_gates = self.counted[id(circuit)]
            return n_gates
        n_gates = 0
        for instruction in circuit.data:
            if instruction.is_standard_gate():
                n_gates += 1
            else:
                n_gates += self.count_operation(instruction.operation, depth)
                if is_definition and _built_definition(instruction.operation) is not None:
                    n_gates += GATES_PER_COPY
            require_small_estimate(n_gates)
        n_gates = max(1, n_gates)
        self.counted[id(circuit)] = circuit, n_gates
        return n_gates

    def count_operation(self, operation: QiskitOperation, depth: int) -> int:
        """The gates that an operation other than a standard gate stands for."""
        require_shallow(depth)
        kinds = load_qiskit().circuit
        if isinstance(operation, kinds.ControlFlowOp):
            n_gates = sum(self.count_circuit(block, depth + 1) for block in operation.blocks)
            if isinstance(operation, kinds.ForLoopOp):
                n_gates *= max(1, n_rounds(operation.params[0]))
            return n_gates
        if isinstance(operation, kinds.AnnotatedOperation):
            n_gates = self.count_operation(operation.base_op, depth + 1)
            for modifier in operation.modifiers:
                if isinstance(modifier, kinds.PowerModifier) and modifier.power % 1 == 0:
                    n_gates *= max(1, abs(int(modifier.power)))
            return n_gates
        if isinstance(operation, kinds.library.UnitaryGate):
            return matrix_gates(operation.num_qubits)
        definition = _built_definition(operation)
        if definition is not None:
            return self.count_circuit(definition, depth + 1, is_definition=True)
        if isinstance(operation, kinds.ControlledGate):
            return controlled_gates(1, operation.num_ctrl_qubits)
        return 1


def _built_definition(operation: QiskitOperation) -> QuantumCircuit | None:
    """An operation's definition, if it has been built. Reading `definition` would build it."""
    return getattr(operation, "_definition", None)
