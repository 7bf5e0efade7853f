"""The largest circuits that are imported, and the size of a Qiskit circuit before it is converted.

The limit on gates is `synthesis.require_few`.
"""

from typing import Any

from qkern._utils.extras import import_extra
from qkern._utils.memory import TooLargeError
from qkern.circuits.importing.synthesis import require_few

MOST_NESTING = 50
"""Levels of gates and loops inside each other. Qiskit copies a gate by recursion, and exhausts
Python's stack at about 100 levels."""
MOST_TERMS = 20_000
"""Numbers and parameters in one angle, as for a formula traced from a PennyLane function."""
GATES_PER_COPY = 25
"""What a defined gate counts besides its own gates, wherever Qiskit copies its definition. A copy
took as much time and memory as so many standard gates, in Qiskit 2.6."""

TOO_DEEP = (
    f"Gates, loops or formulas are nested over {MOST_NESTING} levels deep, which is the limit. "
    "Write the inner gates and loops out, and split a long formula over several gates."
)


def require_few_gates(n_gates: int) -> None:
    try:
        require_few(n_gates)
    except TooLargeError as error:
        raise TooLargeError(
            f"{error} Nested gates, loops and gates on whole registers count as written out, and "
            f"a defined gate inside another counts {GATES_PER_COPY} more."
        ) from None


def require_shallow(depth: int) -> None:
    if depth > MOST_NESTING:
        raise TooLargeError(TOO_DEEP)


def require_short_angle(n_terms: int) -> None:
    if n_terms > MOST_TERMS:
        raise TooLargeError(
            f"An angle's formula has over {MOST_TERMS:,} terms when written out, which is the "
            "limit. Compute the value beforehand, as a column of the table."
        )


def matrix_gates(n_qubits: int) -> int:
    """About how many gates Qiskit's decomposition of a matrix comes to."""
    return 4 ** (n_qubits + 1)


def controlled_gates(n_gates: int, n_controls: int) -> int:
    """About how many gates Qiskit makes of `n_gates` under controls.

    In Qiskit 2.6 a control multiplied the gates by 8, and an X with n controls took 10n².
    """
    return 8 * n_controls * n_gates + 10 * n_controls * (n_controls - 1)


def n_rounds(values: range | tuple[int, ...]) -> int:
    """The length of a loop. `len` overflows on a range of 2⁶³ values."""
    if isinstance(values, range):
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def require_small_circuit(circuit: Any) -> None:
    """Refuse a Qiskit circuit whose nested gates, loops and powers come to too many gates."""
    _GateCounter().circuit(circuit, depth=0)


def _built_definition(operation: Any) -> Any:
    """Its circuit, or None. The public `definition` would make Qiskit build a missing one."""
    return getattr(operation, "_definition", None)


class _GateCounter:
    """Counts gates without writing them out, and stops at the limit."""

    def __init__(self) -> None:
        self.kinds = import_extra("qiskit.circuit", "qiskit")
        self.library = import_extra("qiskit.circuit.library", "qiskit")
        # By `id`, with the circuit itself, so that the id is not given to another.
        self.counted: dict[int, tuple[Any, int]] = {}

    def circuit(self, circuit: Any, depth: int, is_definition: bool = False) -> int:
        require_shallow(depth)
        if id(circuit) not in self.counted:
            n_gates = 0
            for part in circuit.data:
                if part.is_standard_gate():
                    n_gates += 1
                    continue
                n_gates += self.operation(part.operation, depth)
                if is_definition and _built_definition(part.operation) is not None:
                    n_gates += GATES_PER_COPY
                require_few_gates(n_gates)
            require_few_gates(n_gates)
            self.counted[id(circuit)] = circuit, max(1, n_gates)
        return self.counted[id(circuit)][1]

    def operation(self, operation: Any, depth: int) -> int:
        require_shallow(depth)
        if isinstance(operation, self.kinds.ControlFlowOp):
            n_gates = sum(self.circuit(block, depth + 1) for block in operation.blocks)
            if isinstance(operation, self.kinds.ForLoopOp):
                n_gates *= max(1, n_rounds(operation.params[0]))
            return n_gates
        if isinstance(operation, self.kinds.AnnotatedOperation):
            n_gates = self.operation(operation.base_op, depth + 1)
            for modifier in operation.modifiers:
                if isinstance(modifier, self.kinds.PowerModifier) and modifier.power % 1 == 0:
                    n_gates *= max(1, abs(int(modifier.power)))
            return n_gates
        if isinstance(operation, self.library.UnitaryGate):
            return matrix_gates(operation.num_qubits)
        if (definition := _built_definition(operation)) is not None:
            return self.circuit(definition, depth + 1, is_definition=True)
        if isinstance(operation, self.kinds.ControlledGate):
            return controlled_gates(1, operation.num_ctrl_qubits)
        return 1
