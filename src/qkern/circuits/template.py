"""Circuits whose angles are formulas of a row's values, held as plain data."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.ops import Operations

Formula = tuple[Any, ...]
"""("number", value), ("column", index), or a key of `FUNCTIONS` followed by its arguments."""

# The keys are SymPy's names.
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
}


@dataclass(frozen=True)
class Template:
    n_qubits: int
    n_columns: int
    operations: Operations
    formulas: tuple[Formula, ...]

    def bind(self, X: Array) -> Circuit:
        angles = np.empty((len(self.formulas), len(X)), X.dtype)
        known: dict[Formula, Any] = {}
        for index, formula in enumerate(self.formulas):
            angles[index] = _evaluate(formula, X, known)
        return Circuit(self.n_qubits, self.operations, angles.T)


def _evaluate(formula: Formula, X: Array, known: dict[Formula, Any]) -> Any:
    name, *arguments = formula
    if name == "number":
        return arguments[0]
    if name == "column":
        return X[:, arguments[0]]
    if formula not in known:
        known[formula] = FUNCTIONS[name](*(_evaluate(part, X, known) for part in arguments))
    return known[formula]
