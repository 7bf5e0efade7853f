"""OpenQASM 3 programs as templates."""

import contextlib
import io
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from qkern._utils.extras import import_extra
from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.wording import listed
from qkern.circuits.importing.limits import TOO_DEEP, require_few_gates
from qkern.circuits.importing.qasm_size import INTEGER_ARITHMETIC, require_small_program
from qkern.circuits.importing.qiskit import from_qiskit, without_idle_qubits
from qkern.circuits.importing.template import Formula, Template, substitute

_LONGEST_PROGRAM = 20_000_000
"""In characters: 40 for each gate of the largest circuit that is imported."""


def from_qasm(path: Path) -> Template:
    """The columns are the program's inputs, in the order of their declaration."""
    try:
        return _template(path)
    except TooLargeError as error:
        raise TooLargeError(f"Cannot import {path}. {error}") from None
    except RecursionError:
        raise TooLargeError(f"Cannot import {path}. {TOO_DEEP}") from None


def _template(path: Path) -> Template:
    importer = import_extra("qiskit_qasm3_import", "qiskit")
    ast = import_extra("openqasm3.ast", "qiskit")
    program = _parse(path)
    require_small_program(program)
    names = []
    for statement in program.statements:
        if isinstance(statement, ast.Include) and statement.filename != "stdgates.inc":
            raise ValueError(
                f"{path} includes {statement.filename!r}, and no other file is read. Only "
                '"stdgates.inc" is known: paste any other gates into the program.'
            )
        if isinstance(statement, ast.IODeclaration):
            names.append(statement.identifier.name)
    if not names:
        raise ValueError(
            f"{path} has no inputs, so every row would give the same state. Declare one for each "
            "column, as in `input float x0;`, or export the circuit before binding its parameters."
        )
    _refuse_integer_division(program, path)
    _rename_own_gates(program)
    try:
        circuit = importer.convert(program)
    except RecursionError:
        raise
    except Exception as error:  # the importer lets Qiskit's and Python's own errors through
        reason = getattr(error, "message", error)
        raise ValueError(f"Qiskit cannot import {path}: {reason}") from error
    template = without_idle_qubits(from_qiskit(circuit, from_zero=True), circuit.layout)
    columns = [("column", names.index(name)) for name in template.names]
    formulas = tuple(substitute(formula, columns) for formula in template.formulas)
    used = set().union(*map(_columns_in, formulas))
    if idle := [name for column, name in enumerate(names) if column not in used]:
        raise ValueError(
            f"No gate of {path} depends on {listed(idle)}, so a column would be ignored. Use "
            "each input, or remove it and leave its column out with --drop."
        )
    return replace(template, n_columns=len(names), formulas=formulas, names=tuple(names))


def _columns_in(formula: Formula) -> set[int]:
    name, *arguments = formula
    if name in ("number", "column"):
        return set(arguments) if name == "column" else set()
    return set().union(*map(_columns_in, arguments))


def _parse(path: Path) -> Any:
    openqasm3 = import_extra("openqasm3", "qiskit")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_LONGEST_PROGRAM + 1)
    if len(text) > _LONGEST_PROGRAM:
        raise TooLargeError(
            f"It is over {format_bytes(_LONGEST_PROGRAM)} long, which is the limit. Remove blank "
            "lines and comments, or give the circuit from Python."
        )
    require_few_gates(text.count(";"))  # parsing so many statements would take minutes
    if re.search(r"^[ \t]*OPENQASM\s+2", text, re.MULTILINE):
        raise ValueError(
            f"{path} is OpenQASM 2, which has no inputs to take the columns. Export the circuit, "
            "with its parameters free, by qiskit.qasm3.dump."
        )
    try:
        with contextlib.redirect_stderr(complaints := io.StringIO()):  # the parser prints them
            return openqasm3.parse(text)
    except RecursionError:
        raise
    except Exception as error:  # an empty file gives an AttributeError
        token = getattr(
            next(iter(getattr(error.__cause__, "args", ())), None), "offendingToken", None
        )
        reason = (
            f"line {token.line}, at {token.text!r}" if token else complaints.getvalue() or error
        )
        reason = str(reason).partition("\n")[0][:200] if text.strip() else "it is empty"
        raise ValueError(f"{path} is not valid OpenQASM 3: {reason}.") from error


def _refuse_integer_division(program: Any, path: Path) -> None:
    """The language makes 1/2 a 0, which few mean. The importer does so too, but not for k/2."""
    openqasm3 = import_extra("openqasm3", "qiskit")
    ast = openqasm3.ast
    integers: set[str] = set()

    def whole(node: Any) -> float | None:
        """An integer's value, or NaN if it varies. None for any other type."""
        if isinstance(node, ast.IntegerLiteral):
            return node.value
        if isinstance(node, ast.Identifier):
            return math.nan if node.name in integers else None
        if isinstance(node, ast.UnaryExpression):
            return (value := whole(node.expression)) and -value
        if not isinstance(node, ast.BinaryExpression):
            return None
        left, right = whole(node.lhs), whole(node.rhs)
        if left is None or right is None or node.op.name not in INTEGER_ARITHMETIC:
            return None
        if node.op.name == "/" and (not right or left % right != 0):
            raise ValueError(
                f"{path} has `{openqasm3.dumps(node)}` in line {node.span.start_line}. OpenQASM 3 "
                "drops the remainder when it divides integers, so that 1/2 is 0. Write one of "
                "them with a decimal point, as in 1/2.0."
            )
        return INTEGER_ARITHMETIC[node.op.name](left, right)

    class Checker(openqasm3.visitor.QASMVisitor):  # type: ignore[name-defined]
        def generic_visit(self, node: Any, context: Any = None) -> None:
            outer = set(integers)
            is_named = isinstance(node, ast.IODeclaration | ast.ForInLoop)
            if is_named and isinstance(node.type, ast.IntType | ast.UintType):
                integers.add(node.identifier.name)
            if isinstance(node, ast.QuantumGateDefinition):
                integers.clear()
            if isinstance(node, ast.QuantumGate | ast.QuantumPhase | ast.QuantumGateModifier):
                for angle in node.arguments if hasattr(node, "arguments") else [node.argument]:
                    whole(angle)
            super().generic_visit(node, context)
            if isinstance(node, ast.ForInLoop | ast.QuantumGateDefinition):
                integers.clear()
                integers.update(outer)

    Checker().visit(program)


def _rename_own_gates(program: Any) -> None:
    """The importer binds a gate's arguments in the order of their names, not of their places.

    And Qiskit controls a gate by its name, if that is a standard gate's.
    """
    visitor = import_extra("openqasm3.visitor", "qiskit").QASMVisitor
    gates: dict[str, str] = {}

    class Renamer(visitor):  # type: ignore[valid-type, misc]
        def visit_QuantumGateDefinition(self, node: Any, context: Any = None) -> None:
            arguments = {a.name: f"{place:06}:{a.name}" for place, a in enumerate(node.arguments)}
            for part in (*node.arguments, *node.body):
                self.visit(part, arguments)
            node.name.name = gates.setdefault(node.name.name, f"{node.name.name} (own)")

        def visit_QuantumGate(self, node: Any, context: Any = None) -> None:
            node.name.name = gates.get(node.name.name, node.name.name)
            for part in (*node.arguments, *node.modifiers):
                self.visit(part, context)

        def visit_Identifier(self, node: Any, context: Any = None) -> None:
            node.name = (context or {}).get(node.name, node.name)

    Renamer().visit(program)
