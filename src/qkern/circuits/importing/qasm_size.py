"""The size of an OpenQASM 3 program, worked out from its syntax tree before anything is built.

Qiskit's importer allocates every register, and copies a gate's whole definition at each call.
What it does not take, such as `const` or `**`, counts as small here: it stops at that statement.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from openqasm3 import ast

from qkern._utils.memory import TooLargeError
from qkern.circuits.importing.limits import (
    GATES_PER_COPY,
    controlled_gates,
    matrix_gates,
    n_rounds,
    require_shallow,
    require_short_angle,
    require_small_estimate,
)
from qkern.circuits.importing.qasm_syntax import (
    GateCall,
    angles_of,
    constant_integer,
    descendants,
    line_of,
)

_MOST_QUBITS = 100_000
"""The qubits of a program, and likewise its bits: about a hundred times the largest device's."""
_PARTS_PER_GATE = 10
"""The number of operands, or of terms in an angle, that take as long to import as one gate."""
_X_GATES = ("x", "cx", "CX", "ccx")
"""Qiskit adds controls to these gates without decomposing the controls that they have."""


def require_small_program(program: ast.Program) -> None:
    """Refuse a program with too many qubits, bits or gates, or with too long an angle."""
    counter = _ProgramCounter()
    n_gates = 0
    for statement in program.statements:
        try:
            counter.registers.declare_physical_qubits(statement)
            n_gates += counter.count(statement, _Scope(argument_terms={}, depth=0))
            require_small_estimate(n_gates)
        except TooLargeError as error:
            raise TooLargeError(f"Line {line_of(statement)}: {error}") from None


class _Scope(NamedTuple):
    """Where a statement stands."""

    argument_terms: Mapping[str, int]
    """Inside a gate, the number of terms in the angle that each of its arguments stands for."""
    depth: int
    """The levels of gates and loops around it."""


class _Registers:
    """The qubits and the bits that the statements so far have declared."""

    def __init__(self) -> None:
        self.totals = {"qubits": 0, "bits": 0}
        self.widths: dict[str, int] = {}
        """The width of each register and alias, by name."""

    def declare(self, kind: str, name: str, size: ast.Expression | None) -> int:
        """Note a register of "qubits" or of "bits", and give its width."""
        self.widths[name] = _positive_count(size)
        self._grow(kind, self.totals[kind] + self.widths[name])
        return self.widths[name]

    def declare_physical_qubits(self, statement: ast.QASMNode) -> None:
        """Note the physical qubits in a statement. To name `$17` is to declare 18 qubits."""
        for node in descendants(statement):
            if isinstance(node, ast.Identifier) and node.name.startswith("$"):
                number = min(float(node.name[1:]), _MOST_QUBITS)  # `int` refuses many digits
                self._grow("qubits", int(number) + 1)

    def declare_alias(self, alias: ast.AliasStatement) -> int:
        """Note a `let`, and give its width."""
        width = self.width(alias.value)
        # An alias in a block may hide a wider register, which is back after the block.
        self.widths[alias.target.name] = max(width, self.widths.get(alias.target.name, 0))
        return width

    def _grow(self, kind: str, total: int) -> None:
        """Raise the number of qubits or of bits to `total`, if that is within the limit."""
        if total > _MOST_QUBITS:
            raise TooLargeError(
                f"The program has too many {kind}; the limit is {_MOST_QUBITS:,}. Declare only "
                f"the {kind} that it uses, and number them from 0."
            )
        self.totals[kind] = max(total, self.totals[kind])

    def width(self, operand: ast.QASMNode | None) -> int:
        """The number of qubits or bits that an operand stands for."""
        match operand:
            case ast.Identifier():
                return self.widths.get(operand.name, 1)
            case ast.Concatenation():
                return self.width(operand.lhs) + self.width(operand.rhs)
            case ast.IndexExpression():
                return _indexed_width(self.width(operand.collection), operand.index)
            case ast.IndexedIdentifier():
                width = self.width(operand.name)
                for index in operand.indices:
                    width = _indexed_width(width, index)
                return width
        return 1

    def total_width(self, operands: Sequence[ast.QASMNode]) -> int:
        """The number of qubits of a barrier or a delay, which acts on all if it names none."""
        if not operands:
            return self.totals["qubits"]
        return sum(map(self.width, operands))


class _ProgramCounter:
    """Counts the gates that statements stand for, given those before them, up to the limit."""

    def __init__(self) -> None:
        self.registers = _Registers()
        self.definitions: dict[str, ast.QuantumGateDefinition] = {}
        self.nesting: dict[str, int] = {}
        """The levels of gates inside each defined gate."""
        self.call_sizes: dict[tuple[str, tuple[int, ...]], int] = {}
        """The gates of a defined gate, by its name and the terms of its arguments."""
        self.n_side_gates = 0
        """The gates that the importer builds besides the circuit's, as for a definition."""

    def count(self, statement: ast.QASMNode, scope: _Scope) -> int:
        """The gates that a statement adds to the circuit. What it declares is noted."""
        registers = self.registers
        match statement:
            case ast.QuantumGate() | ast.QuantumPhase():
                return self._count_call(statement, scope)
            case ast.ForInLoop():
                return _loop_rounds(statement) * self._count_block(statement.block, scope)
            case ast.Box():
                return self._count_block(statement.body, scope)
            case ast.BranchingStatement():  # its condition may read every bit
                both_branches = statement.if_block + statement.else_block
                return registers.totals["bits"] + self._count_block(both_branches, scope)
            case ast.WhileLoop():
                return registers.totals["bits"] + self._count_block(statement.block, scope)
            case ast.QuantumMeasurementStatement(measure=ast.QuantumMeasurement(qubit=measured)):
                return max(registers.width(measured), registers.width(statement.target))
            case ast.QuantumReset():
                return registers.width(statement.qubits)
            case ast.DelayInstruction():
                return registers.total_width(statement.qubits)
            case ast.QuantumBarrier():
                return 1 + registers.total_width(statement.qubits) // _PARTS_PER_GATE
            case ast.ClassicalDeclaration(type=ast.BitType(size=size)):
                n_bits = registers.declare("bits", statement.identifier.name, size)
                if statement.init_expression:  # as in `bit[2] c = measure q;`
                    return n_bits
            case ast.QubitDeclaration():
                registers.declare("qubits", statement.qubit.name, statement.size)
            case ast.AliasStatement():
                self._add_side_gates(registers.declare_alias(statement))
            case ast.QuantumGateDefinition():
                self._define(statement)
        return 0

    def _add_side_gates(self, n_gates: int) -> None:
        """Note work that the importer does besides the circuit. The same limit holds for it."""
        self.n_side_gates += n_gates
        require_small_estimate(self.n_side_gates)

    def _count_block(self, statements: Sequence[ast.QASMNode], outer: _Scope) -> int:
        """The gates of a body. An empty one counts as one, since a loop must still go round it."""
        scope = outer._replace(depth=outer.depth + 1)
        require_shallow(scope.depth)
        n_gates = 0
        for statement in statements:
            n_gates += self.count(statement, scope)
            require_small_estimate(n_gates)
        return max(1, n_gates)

    def _define(self, definition: ast.QuantumGateDefinition) -> None:
        """Note a gate's definition, which the importer builds even if nothing calls it."""
        name = definition.name.name
        called = _called_names(definition)
        if name in called or name in self.definitions:
            return  # an error, which the importer names
        self.nesting[name] = 1 + max((self.nesting.get(other, 0) for other in called), default=0)
        require_shallow(self.nesting[name])
        self._add_side_gates(self._count_body(definition, _Scope(argument_terms={}, depth=0)))
        self.definitions[name] = definition

    def _count_body(self, definition: ast.QuantumGateDefinition, scope: _Scope) -> int:
        """The gates of a definition, with the cost of copying each defined gate that it calls."""
        n_copies = sum(name in self.definitions for name in _called_names(definition))
        return GATES_PER_COPY * n_copies + self._count_block(definition.body, scope)

    def _count_call(self, call: GateCall, scope: _Scope) -> int:
        """The gates of one call, with its modifiers, on every qubit of any register it is given."""
        name = call.name.name if isinstance(call, ast.QuantumGate) else "gphase"
        angle_terms = tuple(_n_terms(angle, scope.argument_terms) for angle in angles_of(call))
        require_short_angle(max(angle_terms, default=0))

        n_gates = self._count_gate(name, angle_terms, scope.depth)
        n_gates += (sum(angle_terms) + len(call.qubits)) // _PARTS_PER_GATE
        n_gates = self._count_with_modifiers(call, n_gates, is_x=name in _X_GATES)
        n_repeats = max([1, *map(self.registers.width, call.qubits)])
        if n_repeats > 1 and name in self.definitions:
            n_gates += GATES_PER_COPY
        return n_gates * n_repeats

    def _count_gate(self, name: str, angle_terms: tuple[int, ...], depth: int) -> int:
        """The gates that `name` stands for, if its angles have `angle_terms` terms each."""
        if name not in self.definitions:
            return 1
        if (name, angle_terms) not in self.call_sizes:
            definition = self.definitions[name]
            arguments = [argument.name for argument in definition.arguments]
            scope = _Scope(dict(zip(arguments, angle_terms, strict=False)), depth)
            self.call_sizes[name, angle_terms] = self._count_body(definition, scope)
        return self.call_sizes[name, angle_terms]

    def _count_with_modifiers(self, call: GateCall, n_gates: int, is_x: bool) -> int:
        """What a call's `ctrl`, `pow` and `inv` make of `n_gates`.

        Qiskit builds a new gate for each modifier, from the innermost to the outermost.
        """
        n_targets = len(call.qubits) - sum(map(_n_controls, call.modifiers))
        n_controls = 0
        for modifier in reversed(call.modifiers):
            n_added = _n_controls(modifier)
            n_controls += n_added
            if modifier.modifier.name == "pow":  # any power, however high, is taken of the matrix
                n_gates = max(n_gates, matrix_gates(max(0, n_targets + n_controls)))
                is_x = False
            elif n_added and is_x:
                n_gates = controlled_gates(1, n_controls)
            elif n_added:
                n_gates = controlled_gates(n_gates, n_added)
            require_small_estimate(n_gates)
            is_outermost = modifier is call.modifiers[0]
            if not is_outermost:
                self._add_side_gates(n_gates)
        return n_gates


def _called_names(definition: ast.QuantumGateDefinition) -> list[str]:
    """The name of the gate in each call of a definition."""
    return [node.name.name for node in descendants(definition) if isinstance(node, ast.QuantumGate)]


def _n_controls(modifier: ast.QuantumGateModifier) -> int:
    """The controls that a modifier adds: k for `ctrl(k)` or `negctrl(k)`, and none for others."""
    if modifier.modifier.name in ("ctrl", "negctrl"):
        return _positive_count(modifier.argument)
    return 0


def _positive_count(expression: ast.Expression | None) -> int:
    """A size in brackets. It is 1 where there is none, or one that the importer will refuse."""
    value = constant_integer(expression)
    return 1 if value is None else max(1, value)


def _n_terms(angle: ast.Expression, argument_terms: Mapping[str, int]) -> int:
    """The numbers and inputs in an angle, once the arguments of the gate around it are put in."""
    match angle:
        case ast.BinaryExpression():
            return _n_terms(angle.lhs, argument_terms) + _n_terms(angle.rhs, argument_terms)
        case ast.UnaryExpression():
            return _n_terms(angle.expression, argument_terms)
        case ast.Identifier():
            return argument_terms.get(angle.name, 1)
    return 1


def _indexed_width(width: int, index: ast.IndexElement) -> int:
    """How many of a register's `width` members an index picks."""
    if isinstance(index, ast.DiscreteSet):
        return len(index.values)
    if isinstance(index[0], ast.RangeDefinition):
        return n_rounds(range(width)[_as_slice(index[0])])
    return 1


def _loop_rounds(loop: ast.ForInLoop) -> int:
    """The rounds of a `for` loop. It is at least 1, since the importer always builds the body."""
    values = loop.set_declaration
    if isinstance(values, ast.DiscreteSet):
        return max(1, len(values.values))
    if isinstance(values, ast.RangeDefinition):
        bounds = _as_slice(values)
        return max(1, n_rounds(range(bounds.start or 0, bounds.stop or 0, bounds.step)))
    return 1


def _as_slice(span: ast.RangeDefinition) -> slice:
    """A range of OpenQASM, which includes its end, as a slice of Python, which does not."""
    step = constant_integer(span.step) or 1
    stop = constant_integer(span.end)
    if stop is not None:
        stop += 1 if step > 0 else -1
    return slice(constant_integer(span.start), stop, step)
