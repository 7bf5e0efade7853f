"""Checking an imported circuit against the simulation of the library that it came from."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import GATES, PAULIS
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import ROTATION, with_columns

MOST_CHECKED_QUBITS = 8
"""A wider circuit is checked gate by gate. Not tuned: each qubit doubles the work of
checking the whole circuit."""
_ROW_SCALES = (1, 2, 7)
"""The sizes of the rows that are tried first. The last passes 2π, where a rotation changes sign."""
_N_ROWS = len(_ROW_SCALES)
_N_CANDIDATES = 256
"""Rows that are drawn, in case the first ones give no finite angles. More would only find a
narrower domain."""
_ROUNDING_PER_RADIAN = 1e-15
"""The error that an angle adds to the state, for its size: some units of 2⁻⁵² = 2.2e-16."""
_ROUNDING = 2e-11
"""The distance between states that is always forgiven. It is under the 1e-10 to which imported
circuits are tested, and far above the rounding of a gate."""
_LARGEST_ANGLE = 1e4
"""Rows with smaller angles are preferred. The rounding of this one is about `_ROUNDING`."""


def trial_rows(template: Template) -> Array:
    """A few rows that give moderate angles. There may be none, as for arccos(x − 1000)."""
    candidates = _candidate_rows(template.n_columns)
    rows = candidates[:_N_ROWS]
    largest = _largest_angles(template, rows)
    if not (largest < _LARGEST_ANGLE).all():
        rows = candidates[_N_ROWS:]
        largest = _largest_angles(template, rows)
    # All moderate rows tie, so they come first and keep their order.
    best = np.argsort(np.maximum(largest, _LARGEST_ANGLE), kind="stable")[:_N_ROWS]
    chosen = rows[best[np.isfinite(largest[best])]]
    is_constant = all(formula[0] == "number" for formula in template.formulas)
    return chosen[:1] if is_constant else chosen


def _largest_angles(template: Template, rows: Array) -> Array:
    """The size of each row's largest angle, which is NaN outside the formulas' domain."""
    with np.errstate(all="ignore"):
        return np.abs(template.bind(rows).angles).max(axis=1, initial=0)


@lru_cache(maxsize=4)
def _candidate_rows(n_columns: int) -> Array:
    """Fixed random rows to check a circuit on.

    The first few have both signs and go past a turn. Each of the others has one sign, and a size
    from 0.01 to 100, so that some lie in the domain of a logarithm or an arccosine.
    """
    rng = np.random.default_rng(0)
    rows = rng.uniform(0.5, 1, (_N_CANDIDATES, n_columns))
    scales = rng.choice([-1, 1, 1], _N_CANDIDATES) * 10 ** rng.uniform(-2, 2, _N_CANDIDATES)
    rows[1:_N_ROWS] *= rng.choice([-1, 1], (_N_ROWS - 1, n_columns))
    scales[:_N_ROWS] = _ROW_SCALES
    return rows * scales[:, None]


def first_state(n_qubits: int, from_zero: bool) -> Array:
    """The state that a check starts from: |0…0>, or a random one, on which any wrong gate shows."""
    if from_zero:
        state = np.zeros(2**n_qubits, complex)
        state[0] = 1
        return state
    state = np.random.default_rng(0).normal(size=2 * 2**n_qubits).view(complex)
    return state / np.linalg.norm(state)


def deviation(circuit: Circuit, start: Array, expected: Array) -> float:
    """How far the rows' states are from those expected, up to a phase. Rounding counts as 0."""
    states = _evolve(circuit, start)
    overlaps = np.sum(states.conj() * expected, axis=1, keepdims=True)
    aligned = states * np.exp(1j * np.angle(overlaps))
    distance = np.linalg.norm(aligned - expected, axis=1).max()
    rounding = _ROUNDING + _ROUNDING_PER_RADIAN * np.abs(circuit.angles).sum(axis=1).max()
    return 0.0 if distance <= rounding else float(distance)


def require_same(
    template: Template, rows: Array, start: Array, expected: Sequence[Array], what: str
) -> None:
    """Refuse a template unless it takes `start` to the library's `expected` state for each row.

    Those states have qubit 0 as the lowest bit. `what` names the circuit or gate in the error.
    """
    error = deviation(template.bind(rows), start, np.array(expected))
    if error != 0:
        raise ValueError(
            f"qkern's conversion of {what} differs from its own library's simulation, by "
            f"{error:.2g}. A gate's definition may not match its matrix, or may change from one "
            "call to the next. Write that gate in standard gates."
        )


def _evolve(circuit: Circuit, start: Array) -> Array:
    """Each row's final state, by a plain simulation that needs nothing compiled."""
    states = np.tile(start, (len(circuit), 1))

    def apply(matrix: Array, qubits: tuple[int, ...], states: Array) -> Array:
        groups = _basis_groups(circuit.n_qubits, qubits)
        result = np.empty_like(states)
        result[:, groups] = states[:, groups] @ matrix.T
        return result

    for (name, qubits, paulis), column in with_columns(circuit.operations):
        if name == ROTATION:
            times_pauli = states
            for letter, qubit in zip(paulis, qubits, strict=True):
                times_pauli = apply(PAULIS[letter], (qubit,), times_pauli)
            half_angle = circuit.angles[:, column, None] / 2
            states = np.cos(half_angle) * states - 1j * np.sin(half_angle) * times_pauli
        elif name in GATES:
            states = apply(GATES[name].matrix, qubits, states)
    return states


@lru_cache(maxsize=256)
def _basis_groups(n_qubits: int, qubits: tuple[int, ...]) -> Array:
    """The indices of the basis states, in rows that differ only in these qubits."""
    axes = [n_qubits - 1 - qubit for qubit in reversed(qubits)]
    indices = np.arange(2**n_qubits).reshape((2,) * n_qubits)
    return np.moveaxis(indices, axes, range(-len(qubits), 0)).reshape(-1, 2 ** len(qubits))
