"""The size of an OpenQASM 3 program, worked out from its syntax tree before anything is built.

Qiskit's importer allocates every register, and copies a gate's whole definition at each call.
What it does not take, such as `const` or `**`, counts as small here: it stops at that statement.
"""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

from qkern._utils.extras import import_extra
from qkern._utils.memory import TooLargeError
from qkern.circuits.importing.limits import (
    GATES_PER_COPY,
    controlled_gates,
    matrix_gates,
    n_rounds,
    require_few_gates,
    require_shallow,
    require_short_angle,
)

_MOST_QUBITS = 100_000
"""Also of classical bits. It is about a hundred times the qubits of the largest device."""
_PARTS_PER_GATE = 10
"""So many operands, or terms of an angle, take about as long to import as one more gate."""

INTEGER_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
}
# Qiskit adds controls to these without decomposing those that they have.
_X_GATES = ("x", "cx", "CX", "ccx")

Node = Any
"""A node of `openqasm3.ast`, which is an extra."""
Terms = Mapping[str, int]
"""Inside a gate, the number of terms in the angle that each of its arguments stands for."""


def require_small_program(program: Node) -> None:
    """Refuse a program with too many qubits, bits or gates, or with too long an angle."""
    _ProgramSize().check(program)


class _ProgramSize:
    """What the statements so far have declared. Its methods return numbers of gates."""

    def __init__(self) -> None:
        self.ast = import_extra("openqasm3.ast", "qiskit")
        self.declared = {"qubits": 0, "bits": 0}
        self.widths: dict[str, int] = {}
        """Of the registers and aliases."""
        self.definitions: dict[str, Node] = {}
        self.call_sizes: dict[tuple[str, tuple[int, ...]], int] = {}
        """By a gate's name and the terms of its arguments."""
        self.depths: dict[str, int] = {}
        """The levels of gates inside each defined gate."""
        self.n_copied = 0
        """Gates that the importer builds besides those of the circuit."""

    def check(self, program: Node) -> None:
        n_gates = 0
        for statement in program.statements:
            try:
                for node in self._descendants(statement):
                    self._note_physical_qubit(node)
                n_gates += self._statement(statement, terms={}, depth=0)
                require_few_gates(n_gates)
            except TooLargeError as error:
                raise TooLargeError(f"Line {statement.span.start_line}: {error}") from None

    def _descendants(self, root: Node) -> Iterator[Node]:
        waiting = [root]
        while waiting:
            item = waiting.pop()
            if isinstance(item, list):
                waiting += item
            elif isinstance(item, self.ast.QASMNode):
                yield item
                waiting += vars(item).values()

    def _note_physical_qubit(self, node: Node) -> None:
        """To name `$17` is to declare the 17 qubits before it too."""
        if isinstance(node, self.ast.Identifier) and node.name.startswith("$"):
            n_needed = int(min(float(node.name[1:]), _MOST_QUBITS)) + 1
            self._declare("qubits", n_needed - self.declared["qubits"])

    def _declare(self, kind: str, count: int) -> None:
        self.declared[kind] += max(0, count)
        if self.declared[kind] > _MOST_QUBITS:
            raise TooLargeError(
                f"The program has too many {kind}; the limit is {_MOST_QUBITS:,}. Declare only "
                f"the {kind} that it uses, and number them from 0."
            )

    def _register(self, kind: str, name: str, size: Node) -> int:
        self.widths[name] = max(1, self._integer(size) or 1)
        self._declare(kind, self.widths[name])
        return self.widths[name]

    def _note_copies(self, n_gates: int) -> None:
        self.n_copied += n_gates
        require_few_gates(self.n_copied)

    def _block(self, statements: list[Node], terms: Terms, depth: int) -> int:
        """An empty block counts as one gate, since a loop still has to go round it."""
        require_shallow(depth)
        n_gates = 0
        for statement in statements:
            n_gates += self._statement(statement, terms, depth)
            require_few_gates(n_gates)
        return max(1, n_gates)

    def _statement(self, node: Node, terms: Terms, depth: int) -> int:
        ast = self.ast
        if isinstance(node, ast.QuantumGate | ast.QuantumPhase):
            return self._call(node, terms, depth)
        if isinstance(node, ast.QubitDeclaration):
            self._register("qubits", node.qubit.name, node.size)
            return 0
        if isinstance(node, ast.ClassicalDeclaration) and isinstance(node.type, ast.BitType):
            width = self._register("bits", node.identifier.name, node.type.size)
            return width if node.init_expression else 0
        if isinstance(node, ast.AliasStatement):
            width = self._width(node.value)
            self._note_copies(width)
            # An alias in a block may hide a wider register, which is back after the block.
            self.widths[node.target.name] = max(width, self.widths.get(node.target.name, 0))
            return 0
        if isinstance(node, ast.QuantumGateDefinition):
            self._define(node)
            return 0
        if isinstance(node, ast.ForInLoop):
            rounds = max(1, self._n_values(node.set_declaration))
            return rounds * self._block(node.block, terms, depth + 1)
        if isinstance(node, ast.Box):
            return self._block(node.body, terms, depth + 1)
        if isinstance(node, ast.BranchingStatement):
            body = node.if_block + node.else_block
            return self.declared["bits"] + self._block(body, terms, depth + 1)
        if isinstance(node, ast.WhileLoop):
            return self.declared["bits"] + self._block(node.block, terms, depth + 1)
        if isinstance(node, ast.QuantumMeasurementStatement):
            return max(self._width(node.measure.qubit), self._width(node.target))
        if isinstance(node, ast.QuantumReset):
            return self._width(node.qubits)
        if isinstance(node, ast.DelayInstruction):
            return self._width_or_all(node.qubits)
        if isinstance(node, ast.QuantumBarrier):
            return 1 + self._width_or_all(node.qubits) // _PARTS_PER_GATE
        return 0

    def _define(self, definition: Node) -> None:
        """The importer builds a definition even if nothing calls it."""
        name = definition.name.name
        called = self._called_names(definition)
        if name in called or name in self.definitions:
            return  # an error, which the importer names
        self.depths[name] = 1 + max((self.depths.get(other, 0) for other in called), default=0)
        require_shallow(self.depths[name])
        self._note_copies(self._body(definition, terms={}, depth=0))
        self.definitions[name] = definition

    def _called_names(self, definition: Node) -> list[str]:
        nodes = self._descendants(definition)
        return [node.name.name for node in nodes if isinstance(node, self.ast.QuantumGate)]

    def _body(self, definition: Node, terms: Terms, depth: int) -> int:
        n_copies = sum(name in self.definitions for name in self._called_names(definition))
        return GATES_PER_COPY * n_copies + self._block(definition.body, terms, depth + 1)

    def _call(self, call: Node, terms: Terms, depth: int) -> int:
        is_phase = isinstance(call, self.ast.QuantumPhase)
        name = "gphase" if is_phase else call.name.name
        angles = [call.argument] if is_phase else call.arguments
        lengths = tuple(self._n_terms(angle, terms) for angle in angles)
        require_short_angle(max(lengths, default=0))

        n_gates = self._called_gate(name, lengths, depth)
        n_gates += (sum(lengths) + len(call.qubits)) // _PARTS_PER_GATE
        n_gates = self._modified(n_gates, call, is_x=name in _X_GATES)
        n_broadcast = max(map(self._width, call.qubits), default=1)
        if n_broadcast > 1 and name in self.definitions:
            n_gates += GATES_PER_COPY
        return n_gates * max(1, n_broadcast)

    def _called_gate(self, name: str, lengths: tuple[int, ...], depth: int) -> int:
        if name not in self.definitions:
            return 1
        if (name, lengths) not in self.call_sizes:
            definition = self.definitions[name]
            arguments = [argument.name for argument in definition.arguments]
            terms = dict(zip(arguments, lengths, strict=False))
            self.call_sizes[name, lengths] = self._body(definition, terms, depth)
        return self.call_sizes[name, lengths]

    def _modified(self, n_gates: int, call: Node, is_x: bool) -> int:
        """Qiskit builds a new gate for each modifier, from the last to the first."""
        n_controls = 0
        for modifier in reversed(call.modifiers):
            kind = modifier.modifier.name
            if kind in ("ctrl", "negctrl"):
                n_added = max(1, self._integer(modifier.argument) or 1)
                n_controls += n_added
                if is_x:
                    n_gates = controlled_gates(1, n_controls)
                else:
                    n_gates = controlled_gates(n_gates, n_added)
            elif kind == "pow":
                # Any power, however high, is taken of the matrix.
                is_x = False
                n_outer_controls = self._n_controls(call) - n_controls
                width = max(0, len(call.qubits) - n_outer_controls)
                n_gates = max(n_gates, matrix_gates(width))
            require_few_gates(n_gates)
            if modifier is not call.modifiers[0]:
                self._note_copies(n_gates)
        return n_gates

    def _n_controls(self, call: Node) -> int:
        controls = [each for each in call.modifiers if each.modifier.name in ("ctrl", "negctrl")]
        return sum(max(1, self._integer(control.argument) or 1) for control in controls)

    def _n_terms(self, angle: Node, terms: Terms) -> int:
        if isinstance(angle, self.ast.BinaryExpression):
            return self._n_terms(angle.lhs, terms) + self._n_terms(angle.rhs, terms)
        if isinstance(angle, self.ast.UnaryExpression):
            return self._n_terms(angle.expression, terms)
        if isinstance(angle, self.ast.Identifier):
            return terms.get(angle.name, 1)
        return 1

    def _width_or_all(self, operands: list[Node]) -> int:
        return sum(map(self._width, operands)) if operands else self.declared["qubits"]

    def _width(self, operand: Node) -> int:
        """The qubits or bits that an operand stands for."""
        ast = self.ast
        if isinstance(operand, ast.Identifier):
            return self.widths.get(operand.name, 1)
        if isinstance(operand, ast.Concatenation):
            return self._width(operand.lhs) + self._width(operand.rhs)
        if isinstance(operand, ast.IndexExpression):
            return self._indexed(self._width(operand.collection), operand.index)
        if isinstance(operand, ast.IndexedIdentifier):
            width = self._width(operand.name)
            for index in operand.indices:
                width = self._indexed(width, index)
            return width
        return 1

    def _indexed(self, width: int, index: Node) -> int:
        if isinstance(index, self.ast.DiscreteSet):
            return len(index.values)
        if isinstance(index[0], self.ast.RangeDefinition):
            return n_rounds(range(width)[self._slice(index[0])])
        return 1

    def _n_values(self, values: Node) -> int:
        """The rounds of a `for` loop."""
        if isinstance(values, self.ast.DiscreteSet):
            return len(values.values)
        if isinstance(values, self.ast.RangeDefinition):
            span = self._slice(values)
            return n_rounds(range(span.start or 0, span.stop or 0, span.step))
        return 1

    def _slice(self, span: Node) -> slice:
        """A range of OpenQASM includes its end."""
        step = self._integer(span.step) or 1
        stop = self._integer(span.end)
        if stop is not None:
            stop += 1 if step > 0 else -1
        return slice(self._integer(span.start), stop, step)

    def _integer(self, node: Node) -> int | None:
        """The value of a constant integer. None for anything else."""
        ast = self.ast
        if isinstance(node, ast.IntegerLiteral | ast.BitstringLiteral):
            return node.value
        if isinstance(node, ast.UnaryExpression) and node.op.name == "-":
            value = self._integer(node.expression)
            return None if value is None else -value
        if isinstance(node, ast.BinaryExpression) and node.op.name in INTEGER_ARITHMETIC:
            left, right = self._integer(node.lhs), self._integer(node.rhs)
            if left is None or right is None or (node.op.name == "/" and right == 0):
                return None
            return INTEGER_ARITHMETIC[node.op.name](left, right)
        return None
