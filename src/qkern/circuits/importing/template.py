"""Circuits whose angles are formulas of a row's values, held as plain data."""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import chain
from typing import Any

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
    n_qubits: int
    n_columns: int
    operations: Operations
    formulas: tuple[Formula, ...]
    names: tuple[str, ...] = ()
    """Of the columns, if they have any."""

    def __repr__(self) -> str:
        return f"<Template: {self.n_qubits} qubits, {self.n_columns} parameters>"

    def bind(self, X: Array) -> Circuit:
        (patterns, places), end = _by_pattern(self.formulas), 0
        distinct = np.empty((places.max(initial=-1) + 1, len(X)), X.dtype)
        for pattern, count, leaves in patterns:
            start, end = end, end + count
            distinct[start:end] = _evaluate(pattern, X, leaves, {})
        return Circuit(self.n_qubits, self.operations, distinct[places].T)

    def on_qubits(self, kept: Sequence[int]) -> "Template":
        """With `kept[k]` as qubit k. The others must be idle."""
        place = {qubit: index for index, qubit in enumerate(kept)}
        operations = [
            operation._replace(qubits=tuple(place[q] for q in operation.qubits if q in place))
            for operation in self.operations
        ]
        remaining = tuple(operation for operation in operations if operation.qubits)
        return replace(self, n_qubits=len(kept), operations=remaining)

    def active_qubits(self) -> set[int]:
        return {qubit for op in self.operations if op.name != BARRIER for qubit in op.qubits}


def substitute(formula: Formula, columns: Sequence[Formula]) -> Formula:
    """With `columns[k]` in place of column k."""
    name, *arguments = formula
    if name in ("number", "column"):
        return formula if name == "number" else columns[arguments[0]]
    return (name, *(substitute(part, columns) for part in arguments))


@lru_cache(maxsize=32)
def _by_pattern(formulas: tuple[Formula, ...]) -> tuple[list[tuple[Formula, int, Any]], Array]:
    """Formulas that differ only in their columns and numbers, which are evaluated together.

    Each pattern comes with its count of formulas, and what they have for each of its leaves. Last
    is the place of each formula among those of all patterns, where a repeated one stands once.
    """
    groups: dict[Formula, dict[Formula, list[Any]]] = defaultdict(dict)
    for formula in dict.fromkeys(formulas):
        order: dict[Formula, int] = {}
        pattern = _renumbered(formula, order)
        groups[pattern][formula] = [value for _, value in order]
    places = {formula: place for place, formula in enumerate(chain(*groups.values()))}
    patterns = [
        (pattern, len(group), [*map(np.array, zip(*group.values(), strict=True))])
        for pattern, group in groups.items()
    ]
    return patterns, np.array([places[formula] for formula in formulas], np.intp)


def _renumbered(formula: Formula, order: dict[Formula, int]) -> Formula:
    """With the columns and numbers numbered by their first use, which is noted in `order`."""
    name, *arguments = formula
    if name in ("number", "column"):
        return name, order.setdefault(formula, len(order)), type(arguments[0])
    if name == "Pow" and arguments[1][0] == "number":  # NumPy squares exactly only for a scalar
        return name, _renumbered(arguments[0], order), ("scalar", arguments[1][1])
    return (name, *(_renumbered(part, order) for part in arguments))


def _evaluate(formula: Formula, X: Array, leaves: list[Array], known: dict[Formula, Any]) -> Any:
    name, *arguments = formula
    if name == "scalar":
        return arguments[0]
    if name == "number":
        return leaves[arguments[0]][:, None]
    if name == "column":
        return X.T[leaves[arguments[0]]]
    if formula not in known:
        function = FUNCTIONS[name]
        if name == "sign" and X.dtype == object:  # Qiskit's parameters, which NumPy would compare
            function = np.frompyfunc(operator.methodcaller("sign"), 1, 1)
        known[formula] = function(*(_evaluate(part, X, leaves, known) for part in arguments))
    return known[formula]
