"""Reading an OpenQASM 3 syntax tree, and refusing what Qiskit's importer would get wrong.

The importer also refuses some ordinary OpenQASM in words that do not say what to do. Those parts
are refused here first, with their line and a way round.
"""

import operator
from collections.abc import Iterator, Set
from typing import Any

import openqasm3
from openqasm3 import ast

GateCall = ast.QuantumGate | ast.QuantumPhase

_INTEGER_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
}


class UnsupportedQasmError(ValueError):
    """A part of a program that cannot be imported. The message follows the words "FILE has"."""

    def __init__(self, node: ast.QASMNode, line: int, advice: str) -> None:
        super().__init__(f"`{openqasm3.dumps(node)}` in line {line}. {advice}")


def children(node: ast.QASMNode) -> Iterator[ast.QASMNode]:
    """The nodes directly under this one, in order. A field may hold them in lists of lists."""
    waiting: list[Any] = list(vars(node).values())[::-1]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item[::-1]
        elif isinstance(item, ast.QASMNode):
            yield item


def descendants(root: ast.QASMNode) -> Iterator[ast.QASMNode]:
    """A node and all the nodes under it, in no set order."""
    waiting: list[Any] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item
        elif isinstance(item, ast.QASMNode):
            yield item
            waiting += vars(item).values()


def line_of(node: ast.QASMNode) -> int:
    """The line at which a statement starts."""
    return node.span.start_line if node.span else 0


def angles_of(call: GateCall) -> list[ast.Expression]:
    """The expressions in the brackets of a gate or of `gphase`."""
    return [call.argument] if isinstance(call, ast.QuantumPhase) else call.arguments


def constant_integer(node: ast.QASMNode | None) -> int | None:
    """The value of an expression of integer literals, as the importer computes it, or None."""
    if isinstance(node, ast.IntegerLiteral | ast.BitstringLiteral):
        return node.value
    if isinstance(node, ast.UnaryExpression) and node.op.name == "-":
        value = constant_integer(node.expression)
        return None if value is None else -value
    if isinstance(node, ast.BinaryExpression) and node.op.name in _INTEGER_ARITHMETIC:
        left = constant_integer(node.lhs)
        right = constant_integer(node.rhs)
        if left is None or right is None or (node.op.name == "/" and right == 0):
            return None
        return _INTEGER_ARITHMETIC[node.op.name](left, right)
    return None


def require_supported(
    statement: ast.QASMNode, loop_variables: frozenset[str] = frozenset()
) -> None:
    """Refuse the angles and the uses of loop variables that cannot be imported as they are meant.

    `statement` may be a whole program, and `loop_variables` are those of the loops around it.
    """
    line = line_of(statement)
    if isinstance(statement, GateCall):
        for angle in _angles_and_modifier_arguments(statement):
            _require_plain_arithmetic(angle, loop_variables, line)

    body_variables = loop_variables
    if isinstance(statement, ast.ForInLoop):
        body_variables = loop_variables | {statement.identifier.name}
    elif isinstance(statement, ast.QuantumGateDefinition):
        body_variables = frozenset()  # a gate sees only its own arguments
    for child in children(statement):
        if isinstance(child, ast.Statement):
            require_supported(child, body_variables)
        elif loop_variables:
            _require_constant_indices(child, loop_variables, line)


def _angles_and_modifier_arguments(call: GateCall) -> list[ast.Expression]:
    """The expressions that a call computes: its angles, and any k of `pow(k)` or `ctrl(k)`."""
    arguments = [modifier.argument for modifier in call.modifiers if modifier.argument is not None]
    return [*angles_of(call), *arguments]


def _require_plain_arithmetic(angle: ast.Expression, loop_variables: Set[str], line: int) -> None:
    """Refuse a function or a power, which the importer lacks, and a division that may round.

    The language makes 1/2 a 0, which few mean. The importer does so too, but not for k/2.
    """
    for node in descendants(angle):
        if isinstance(node, ast.FunctionCall):
            raise UnsupportedQasmError(
                node,
                line,
                "Qiskit's importer takes only +, -, * and / in an angle, and no functions. Write "
                "a constant as a number. Compute any other value as a column of the table, and "
                "declare an input for it. A QuantumCircuit that is given from Python may hold "
                "functions, as in x.sin().",
            )
        if not isinstance(node, ast.BinaryExpression):
            continue
        if node.op.name == "**":
            raise UnsupportedQasmError(
                node,
                line,
                "To Qiskit's importer that is an unsupported binary operation '**'. Write a whole "
                "power as a product, as in a*a, and a constant as a number. Compute any other "
                "value as a column of the table, and declare an input for it.",
            )
        if node.op.name == "/" and _may_leave_remainder(node, loop_variables):
            raise UnsupportedQasmError(
                node,
                line,
                "OpenQASM 3 drops the remainder when it divides integers, so that 1/2 is 0. Write "
                "one of them with a decimal point, as in 1/2.0.",
            )


def _may_leave_remainder(division: ast.BinaryExpression, loop_variables: Set[str]) -> bool:
    """Whether this divides two integers that are not known to divide exactly."""
    if not _is_integer(division, loop_variables):
        return False
    dividend = constant_integer(division.lhs)
    divisor = constant_integer(division.rhs)
    if dividend is None or divisor is None or divisor == 0:
        return True
    return dividend % divisor != 0


def _is_integer(node: ast.Expression, loop_variables: Set[str]) -> bool:
    """Whether an expression is made only of integer literals and loop variables."""
    if isinstance(node, ast.Identifier):
        return node.name in loop_variables
    if isinstance(node, ast.UnaryExpression):
        return _is_integer(node.expression, loop_variables)
    if isinstance(node, ast.BinaryExpression):
        return _is_integer(node.rhs, loop_variables) and _is_integer(node.lhs, loop_variables)
    return isinstance(node, ast.IntegerLiteral)


def _require_constant_indices(part: ast.QASMNode, loop_variables: Set[str], line: int) -> None:
    """Refuse a loop variable in an index or a range. To the importer it is a free parameter."""
    indexing = ast.IndexedIdentifier | ast.IndexExpression | ast.RangeDefinition | ast.DiscreteSet
    for node in descendants(part):
        if not isinstance(node, indexing):
            continue
        names = {leaf.name for leaf in descendants(node) if isinstance(leaf, ast.Identifier)}
        if names & loop_variables:
            raise UnsupportedQasmError(
                node,
                line,
                "Qiskit's importer takes a loop's variable in angles, but not in an index or a "
                "range. Write each round of the loop out, with numbers in place of the variable. "
                "Or give the gate slices, as in `cx q[0:2], q[1:3];`, which applies it to each "
                "pair in turn.",
            )


def rename_own_gates(program: ast.Program) -> None:
    """Rename the program's own gates and their arguments, to avoid two faults of the importer.

    It binds a gate's arguments in the order of their names, so each name gets its place in front.
    And Qiskit controls a gate by its name, if that is a standard gate's, so each gets a suffix.
    """
    gate_names: dict[str, str] = {}
    for statement in program.statements:
        for node in descendants(statement):
            if isinstance(node, ast.QuantumGate):
                node.name.name = gate_names.get(node.name.name, node.name.name)
        if isinstance(statement, ast.QuantumGateDefinition):
            _number_arguments(statement)
            name = statement.name.name
            statement.name.name = gate_names[name] = f"{name} (own)"


def _number_arguments(definition: ast.QuantumGateDefinition) -> None:
    """Put each argument's place before its name, where it is declared and where it is used."""
    new_names = {
        argument.name: f"{place:06}:{argument.name}"
        for place, argument in enumerate(definition.arguments)
    }
    expressions: list[ast.Expression] = list(definition.arguments)
    for node in descendants(definition):
        if isinstance(node, GateCall):
            expressions += _angles_and_modifier_arguments(node)
    for expression in expressions:
        for node in descendants(expression):
            if isinstance(node, ast.Identifier):
                node.name = new_names.get(node.name, node.name)
