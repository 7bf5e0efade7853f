"""OpenQASM 3 programs as templates. Importing this module needs the `qiskit` extra."""

import contextlib
import io
import re
from dataclasses import replace
from pathlib import Path

import openqasm3
import qiskit_qasm3_import
from openqasm3 import ast
from qiskit import QuantumCircuit

from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.remarks import setting
from qkern._utils.wording import listed
from qkern.circuits.importing.limits import MOST_GATES, TOO_DEEP, require_small_estimate
from qkern.circuits.importing.qasm_size import require_small_program
from qkern.circuits.importing.qasm_syntax import (
    UnsupportedQasmError,
    rename_own_gates,
    require_supported,
)
from qkern.circuits.importing.qiskit import from_qiskit, without_idle_qubits
from qkern.circuits.importing.template import Template, columns_in, substitute

_LONGEST_PROGRAM = 40 * MOST_GATES
"""In characters: a line of 40 for each gate of the largest circuit that is imported."""
_LONGEST_REASON = 200
"""Characters of the parser's complaint that are quoted, as it may list every token it expected."""


def from_qasm(path: Path) -> Template:
    """The template of a file. Its columns are the program's inputs, in order of declaration."""
    try:
        program = _parse(_read_text(path), path)
        require_small_program(program)
        _require_standard_includes(program, path)
        input_names = _input_names(program, path)
        require_supported(program)
        rename_own_gates(program)
        circuit = _to_qiskit(program, path)
        template = without_idle_qubits(from_qiskit(circuit, from_zero=True), circuit.layout)
        return _with_inputs_as_columns(template, input_names, path)
    except UnsupportedQasmError as error:
        raise ValueError(f"{path} has {error}") from None
    except TooLargeError as error:
        raise TooLargeError(f"Cannot import {path}. {error}") from None
    except RecursionError:
        raise TooLargeError(f"Cannot import {path}. {TOO_DEEP}") from None


def _read_text(path: Path) -> str:
    """The text of a file, unless it is too long to parse."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_LONGEST_PROGRAM + 1)
    if len(text) > _LONGEST_PROGRAM:
        raise TooLargeError(
            f"It is over {format_bytes(_LONGEST_PROGRAM)} long, which is the limit. Remove blank "
            "lines and comments, or give the circuit from Python."
        )
    require_small_estimate(text.count(";"))  # parsing too many statements would take minutes
    return text


def _parse(text: str, path: Path) -> ast.Program:
    """The syntax tree of a program, or an error that says where it is not OpenQASM 3."""
    if re.search(r"^[ \t]*OPENQASM\s+2", text, re.MULTILINE):
        raise ValueError(
            f"{path} is OpenQASM 2, which has no inputs to take the columns. Export the circuit, "
            "with its parameters free, by qiskit.qasm3.dump."
        )
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):  # the parser prints its complaints
            return openqasm3.parse(text)
    except RecursionError:
        raise
    except Exception as error:  # an empty file gives an AttributeError
        reason = _syntax_fault(error, printed.getvalue()) if text.strip() else "it is empty"
        raise ValueError(f"{path} is not valid OpenQASM 3: {reason}.") from error


def _syntax_fault(error: Exception, printed: str) -> str:
    """One line on why parsing failed: the token at fault, or else what the parser said."""
    # The parser's error is caused by one of ANTLR's, which holds the error that has the token.
    antlr_errors = error.__cause__.args if error.__cause__ else ()
    token = getattr(antlr_errors[0], "offendingToken", None) if antlr_errors else None
    if token:
        reason = f"line {token.line}, at {token.text!r}"
    elif printed:
        reason = printed
    else:
        reason = str(error)
    first_line, _, _ = reason.partition("\n")
    return first_line[:_LONGEST_REASON]


def _require_standard_includes(program: ast.Program, path: Path) -> None:
    """Refuse a program that includes any file but the standard gates."""
    for statement in program.statements:
        if isinstance(statement, ast.Include) and statement.filename != "stdgates.inc":
            raise ValueError(
                f"{path} includes {statement.filename!r}, and no other file is read. Only "
                '"stdgates.inc" is known: paste any other gates into the program.'
            )


def _input_names(program: ast.Program, path: Path) -> list[str]:
    """The names of the program's inputs, in order of declaration. There must be at least one."""
    names = [
        statement.identifier.name
        for statement in program.statements
        if isinstance(statement, ast.IODeclaration)
    ]
    if not names:
        raise ValueError(
            f"{path} has no inputs, so every row would give the same state. Declare one for each "
            "column, as in `input float x0;`, or export the circuit before binding its parameters."
        )
    return names


def _to_qiskit(program: ast.Program, path: Path) -> QuantumCircuit:
    """The circuit that Qiskit's importer builds, with any failure of it as a `ValueError`."""
    try:
        return qiskit_qasm3_import.convert(program)
    except RecursionError:
        raise
    except Exception as error:  # the importer lets Qiskit's and Python's own errors through
        reason = str(getattr(error, "message", error))
        reason = re.sub(r"^(\d+),\d+:", r"line \1:", reason)  # it starts with "line,column:"
        if "already inserted in symbol table" in reason:
            reason += ". Give it another name. Those of gates, such as x, y and z, are taken."
        raise ValueError(f"Qiskit cannot import {path}: {reason}") from error


def _with_inputs_as_columns(template: Template, input_names: list[str], path: Path) -> Template:
    """Reorder the columns from Qiskit's order of parameters to the program's order of inputs."""
    columns = [("column", input_names.index(name)) for name in template.names]
    formulas = tuple(substitute(formula, columns) for formula in template.formulas)
    used = {column for formula in formulas for column in columns_in(formula)}
    idle = [name for column, name in enumerate(input_names) if column not in used]
    if idle:
        raise ValueError(
            f"No gate of {path} depends on {listed(idle)}, so a column would be ignored. Use "
            f"each input, or remove it and leave its column out with {setting('drop')}."
        )
    return replace(
        template, n_columns=len(input_names), formulas=formulas, names=tuple(input_names)
    )
