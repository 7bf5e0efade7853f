"""Holding an imported circuit against the simulation of the library that it came from."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import GATES, PAULIS
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import ROTATION, with_columns

MOST_CHECKED_QUBITS = 8
"""A wider circuit is checked gate by gate."""
_N_ROWS, _N_CANDIDATES, _LARGEST_ANGLE = 3, 256, 1e4


def trial_rows(template: Template) -> Array:
    """A few rows that give moderate angles. There may be none, as for arccos(x − 1000)."""
    for rows in np.split(_candidates(template.n_columns), [_N_ROWS]):
        with np.errstate(all="ignore"):
            sizes = np.abs(template.bind(rows).angles).max(axis=1, initial=0)
        if (sizes < _LARGEST_ANGLE).sum() >= _N_ROWS:
            break
    best = np.argsort(np.maximum(sizes, _LARGEST_ANGLE), kind="stable")[:_N_ROWS]
    is_constant = all(formula[0] == "number" for formula in template.formulas)
    return rows[best[np.isfinite(sizes[best])]][: 1 if is_constant else None]


@lru_cache(maxsize=4)
def _candidates(n_columns: int) -> Array:
    """The first have both signs and go past a turn. The others are for narrow domains."""
    rng = np.random.default_rng(0)
    rows = rng.uniform(0.5, 1, (_N_CANDIDATES, n_columns))
    scales = rng.choice([-1, 1, 1], _N_CANDIDATES) * 10 ** rng.uniform(-2, 2, _N_CANDIDATES)
    rows[1:_N_ROWS] *= rng.choice([-1, 1], (_N_ROWS - 1, n_columns))
    scales[:_N_ROWS] = 1, 2, 7
    return rows * scales[:, None]


def first_state(n_qubits: int, from_zero: bool) -> Array:
    """|0…0>, or a random state, on which any wrong gate shows."""
    if from_zero:
        return np.eye(1, 2**n_qubits, dtype=complex)[0]
    state = np.random.default_rng(0).normal(size=2 ** (n_qubits + 1)).view(complex)
    return state / np.linalg.norm(state)


def deviation(circuit: Circuit, start: Array, expected: Array) -> float:
    """How far the rows' states are from those expected, or 0 if that is only rounding."""
    states = _evolve(circuit, start)
    overlaps = np.sum(states.conj() * expected, axis=1, keepdims=True)
    distance = np.linalg.norm(states * np.exp(1j * np.angle(overlaps)) - expected, axis=1).max()
    rounding = 2e-11 + 1e-15 * np.abs(circuit.angles).sum(axis=1).max()
    return 0.0 if distance <= rounding else float(distance)


def require_same(
    template: Template, rows: Array, start: Array, simulate: Callable[[Array], Array], what: str
) -> None:
    """`simulate` gives the library's state for a row, with qubit 0 as the lowest bit."""
    expected = np.array([simulate(row) for row in rows])
    if error := deviation(template.bind(rows), start, expected):
        raise ValueError(
            f"qkern's conversion of {what} differs from its own library's simulation, by "
            f"{error:.2g}. A gate's definition may not match its matrix, or may change from one "
            "call to the next. Write that gate in standard gates."
        )


def _evolve(circuit: Circuit, start: Array) -> Array:
    """A plain simulation, which needs nothing compiled."""
    n_qubits = circuit.n_qubits
    states = np.tile(start, (len(circuit), 1))

    def apply(matrix: Array, qubits: tuple[int, ...], states: Array) -> Array:
        groups = _groups(n_qubits, qubits)
        result = np.empty_like(states)
        result[:, groups] = states[:, groups] @ matrix.T
        return result

    for (name, qubits, paulis), column in with_columns(circuit.operations):
        if name == ROTATION:
            turned, half = states, circuit.angles[:, column, None] / 2
            for letter, qubit in zip(paulis, qubits, strict=True):
                turned = apply(PAULIS[letter], (qubit,), turned)
            states = np.cos(half) * states - 1j * np.sin(half) * turned
        elif name in GATES:
            states = apply(GATES[name].matrix, qubits, states)
    return states


@lru_cache(maxsize=256)
def _groups(n_qubits: int, qubits: tuple[int, ...]) -> Array:
    """The basis states, in rows that differ only in these qubits."""
    axes = [n_qubits - 1 - qubit for qubit in reversed(qubits)]
    indices = np.arange(2**n_qubits).reshape((2,) * n_qubits)
    return np.moveaxis(indices, axes, range(-len(qubits), 0)).reshape(-1, 2 ** len(qubits))
