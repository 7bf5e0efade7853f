"""Circuits whose angles are formulas of a row's values, held as plain data."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.ops import BARRIER, Operations

Formula = tuple[Any, ...]
"""("number", value), ("column", index), or a key of `FUNCTIONS` followed by its arguments."""

# The keys are SymPy's names, and for what Qiskit's angles lack, NumPy's.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Pow": np.power,
    "Abs": np.abs,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "conjugate": np.conj,
    "re": np.real,
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sign")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "arcsinh", "arctanh")},
    **{name: getattr(np, name) for name in ("arctan2", "maximum", "minimum", "remainder")},
    **{name: getattr(np, name) for name in ("divide", "floor", "ceil", "rint")},
}


@dataclass(frozen=True)
class Template:
    """An imported circuit: its operations, and for each angle a formula of the input columns."""

    n_qubits: int
    n_columns: int
    operations: Operations
    formulas: tuple[Formula, ...]
    names: tuple[str, ...] = ()
    """The names of the columns, if they have any."""

    def __repr__(self) -> str:
        return f"<Template: {self.n_qubits} qubits, {self.n_columns} parameters>"

    def bind(self, X: Array) -> Circuit:
        """The circuit of the rows X. Formulas of the same shape are evaluated together."""
        groups, places = _group_by_pattern(self.formulas)
        distinct_angles = np.empty((places.max(initial=-1) + 1, len(X)), X.dtype)
        for pattern, group_places, leaves in groups:
            distinct_angles[group_places] = _evaluate(pattern, X, leaves, known={})
        return Circuit(self.n_qubits, self.operations, distinct_angles[places].T)

    def on_qubits(self, kept: Sequence[int]) -> "Template":
        """The same circuit with `kept[k]` as qubit k. The other qubits must be idle."""
        new_number = {qubit: index for index, qubit in enumerate(kept)}
        operations = []
        for operation in self.operations:
            qubits = tuple(new_number[q] for q in operation.qubits if q in new_number)
            if qubits:  # a barrier may lie on idle qubits alone
                operations.append(operation._replace(qubits=qubits))
        return replace(self, n_qubits=len(kept), operations=tuple(operations))

    def active_qubits(self) -> set[int]:
        """The qubits that any gate acts on."""
        return {qubit for op in self.operations if op.name != BARRIER for qubit in op.qubits}


def substitute(formula: Formula, columns: Sequence[Formula]) -> Formula:
    """The formula with `columns[k]` in place of column k."""
    name, *arguments = formula
    if name == "number":
        return formula
    if name == "column":
        return columns[arguments[0]]
    return (name, *(substitute(part, columns) for part in arguments))


def columns_in(formula: Formula) -> Iterator[int]:
    """The columns that a formula reads, with repeats."""
    name, *arguments = formula
    if name == "column":
        yield arguments[0]
    elif name != "number":
        for part in arguments:
            yield from columns_in(part)


class _PatternGroup(NamedTuple):
    """Formulas that differ only in their leaves, which are their columns and numbers."""

    pattern: Formula
    """The formula that they share, in which each leaf is replaced by its index in `leaves`."""
    places: slice
    """Where they stand among the distinct formulas of all groups."""
    leaves: list[Array]
    """For each leaf of the pattern, the column or the number that each formula has there."""


@lru_cache(maxsize=32)
def _group_by_pattern(formulas: tuple[Formula, ...]) -> tuple[list[_PatternGroup], Array]:
    """Group the distinct formulas by pattern, and give each formula's place among those."""
    leaves_by_pattern: dict[Formula, dict[Formula, list[complex]]] = defaultdict(dict)
    for formula in dict.fromkeys(formulas):
        leaf_numbers: dict[Formula, int] = {}
        pattern = _pattern_of(formula, leaf_numbers)
        leaves_by_pattern[pattern][formula] = [value for _, value in leaf_numbers]

    groups = []
    place_of: dict[Formula, int] = {}
    for pattern, members in leaves_by_pattern.items():
        start = len(place_of)
        for formula in members:
            place_of[formula] = len(place_of)
        leaves = [np.array(values) for values in zip(*members.values(), strict=True)]
        groups.append(_PatternGroup(pattern, slice(start, len(place_of)), leaves))
    return groups, np.array([place_of[formula] for formula in formulas], np.intp)


def _pattern_of(formula: Formula, leaf_numbers: dict[Formula, int]) -> Formula:
    """The formula with its leaves numbered by first use, as is noted in `leaf_numbers`."""
    name, *arguments = formula
    if name in ("number", "column"):
        number = leaf_numbers.setdefault(formula, len(leaf_numbers))
        return name, number, type(arguments[0])  # so that real and complex numbers stay apart
    if name == "Pow":
        base, exponent = arguments
        if exponent[0] == "number":  # NumPy squares exactly only if the exponent is a scalar
            return name, _pattern_of(base, leaf_numbers), ("scalar", exponent[1])
    return (name, *(_pattern_of(part, leaf_numbers) for part in arguments))


def _evaluate(
    pattern: Formula, X: Array, leaves: list[Array], known: dict[Formula, Array]
) -> Array | float:
    """The values of a group's formulas, as (formulas, rows). `known` keeps repeated parts."""
    name, *arguments = pattern
    if name == "scalar":
        return arguments[0]
    if name == "number":
        return leaves[arguments[0]][:, None]
    if name == "column":
        return X.T[leaves[arguments[0]]]
    if pattern not in known:
        function = FUNCTIONS[name]
        if name == "sign" and X.dtype == object:  # Qiskit's parameters, which NumPy would compare
            function = np.frompyfunc(operator.methodcaller("sign"), 1, 1)
        known[pattern] = function(*(_evaluate(part, X, leaves, known) for part in arguments))
    return known[pattern]
