"""The trained circuit W(θ), and the Boolean function f that is read out after it."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.backends.scores import Readout
from qkern.circuits.circuit import ROTATION, Circuit, Operation
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.circuits.importing.template import Template
from qkern.feature_maps.base import qubit_groups

DEPTH = 3


@dataclass(frozen=True, eq=False)
class Ansatz:
    """A template; or `depth` + 1 layers of RY then RZ on each qubit, with CZ on `pairs` between."""

    n_qubits: int
    depth: int
    pairs: Array
    n_measured: int
    """The readout looks at the qubits below this."""
    table: Array | None
    """f = ±1 for each outcome of those qubits, or None for their parity."""
    template: Template | None = None
    """A user's circuit, whose columns are θ."""

    @classmethod
    def of(
        cls, n_qubits: int, depth: int, entanglement: Any, readout: Any, template: Any = None
    ) -> Self:
        pairs = qubit_groups(entanglement, n_qubits)
        table = None if isinstance(readout, str) else _truth_table(readout, n_qubits)
        n_measured = 1 if table is None and readout == "first" else n_qubits
        return cls(n_qubits, depth, pairs, n_measured, table, template)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of θ: the template's columns; or layers, qubits, and the angles of RY and RZ."""
        return (self.template.n_columns,) if self.template else (self.depth + 1, self.n_qubits, 2)

    @property
    def readout(self) -> Readout:
        return Readout(tuple(range(self.n_measured)), self.table)

    def circuit(self, theta: Array) -> Circuit:
        """A row for each of theta, of shape (circuits, *shape)."""
        if self.template:
            return Circuit(self.n_qubits, self.template.operations, self.angles(theta))
        rotations = [Operation(ROTATION, (q,), axis) for q in range(self.n_qubits) for axis in "YZ"]
        links = [Operation("cz", tuple(pair)) for pair in self.pairs.tolist()]
        operations = (*rotations, *(links + rotations) * self.depth)
        return Circuit(self.n_qubits, operations, self.angles(theta))

    def angles(self, theta: Array) -> Array:
        """Those of `circuit`'s gates."""
        if not self.template:
            return theta.reshape(len(theta), -1)
        with np.errstate(all="ignore"):
            angles = self.template.bind(theta).angles
        if not np.isfinite(angles).all():
            raise ValueError(
                f"An angle of the ansatz is NaN or infinite, for weights from {theta.min():.3g} to "
                f"{theta.max():.3g}. Training may try any weight, so use expressions that are "
                "defined for all, or give an initial_point well inside their domain."
            )
        return angles

    def moves(self) -> Array | None:
        """For a template, whether weight i is in the formula of angle j."""
        if not self.template:
            return None
        # NaN passes through any formula, whereas a probe could miss one that is flat there.
        probes = np.where(np.eye(self.template.n_columns, dtype=bool), np.nan, 0.5)
        with np.errstate(all="ignore"):
            return np.isnan(self.template.bind(probes).angles)

    def theta_from(self, initial_point: Any, n_circuits: int) -> Array:
        """The weights of all circuits, from those of one or of each."""
        point, size = np.asarray(initial_point, float), math.prod(self.shape)
        shapes = [(size,), self.shape]
        shapes += [(n_circuits * size,), *((n, *s) for n in (1, n_circuits) for s in shapes)]
        if point.shape not in shapes or not np.isfinite(point).all():
            each = f", or a row of them for each of the {n_circuits} classes" * (n_circuits > 1)
            raise ValueError(
                f"initial_point must hold a finite number for each of the ansatz's {size} "
                f"weights{each}; got shape {point.shape}, of which {np.isfinite(point).sum()} "
                "are finite."
            )
        return np.resize(point, (n_circuits, *self.shape))


def as_template(circuit: Any) -> Template:
    """Of a user's ansatz, which a loaded model holds as one already."""
    template = circuit if isinstance(circuit, Template) else from_qiskit(circuit)
    if not template.n_columns:
        raise ValueError(
            "The ansatz has no parameters to train. Give the circuit before assign_parameters, and "
            "any values to start from as initial_point."
        )
    return template


def _truth_table(readout: Any, n_qubits: int) -> Array:
    n_outcomes = 2**n_qubits
    require_memory(
        16 * n_outcomes, f"A truth table of {n_qubits} qubits", 'Use readout="parity" or "first".'
    )
    values = np.array(list(map(readout, range(n_outcomes))) if callable(readout) else readout)
    if values.shape != (n_outcomes,) or set(values.tolist()) not in ({0, 1}, {-1, 1}):
        raise ValueError(
            f"readout must give True or False (or ±1) for each of the {n_outcomes} outcomes of "
            f"{n_qubits} qubits, and some of each; got {values!r}."
        )
    return np.where(values == 1, 1.0, -1.0)
