"""The trained circuit W(θ), and the Boolean function f that is read out after it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.backends.scores import Readout
from qkern.circuits.circuit import ROTATION, Circuit, Operation
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.circuits.importing.template import Template
from qkern.feature_maps.entanglement import Entanglement, qubit_groups

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

DEPTH = 3
"""The default depth. On Havlíček's data, depth 2 scores 99.6% and depth 3 is the first at 100%."""

ReadoutFunction = ArrayLike | Callable[[int], object]
"""The function f: "parity", "first", its value for each outcome, or a function of the outcome."""


@dataclass(frozen=True, eq=False)
class Ansatz:
    """The circuit W(θ) and its readout f.

    W is a user's `template`, or else `depth` + 1 layers of RY then RZ on each qubit, with CZ on the
    `pairs` between layers.
    """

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
        cls,
        n_qubits: int,
        depth: int,
        entanglement: Entanglement,
        readout: ReadoutFunction,
        template: Template | None = None,
    ) -> Self:
        """The ansatz that an estimator's parameters of these names describe."""
        pairs = qubit_groups(entanglement, n_qubits)
        table = None
        n_measured = n_qubits
        if not isinstance(readout, str):
            table = _truth_table(readout, n_qubits)
        elif readout == "first":
            n_measured = 1
        return cls(n_qubits, depth, pairs, n_measured=n_measured, table=table, template=template)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one circuit's θ: a template's columns, or (layers, qubits, RY and RZ)."""
        if self.template is not None:
            return (self.template.n_columns,)
        return self.depth + 1, self.n_qubits, 2

    @property
    def readout(self) -> Readout:
        return Readout(tuple(range(self.n_measured)), self.table)

    def circuit(self, theta: Array) -> Circuit:
        """W(θ) with a row of angles for each θ, from an array of shape (circuits, *shape)."""
        if self.template is not None:
            return Circuit(self.n_qubits, self.template.operations, self.angles(theta))
        rotations = [Operation(ROTATION, (q,), axis) for q in range(self.n_qubits) for axis in "YZ"]
        links = [Operation("cz", tuple(pair)) for pair in self.pairs.tolist()]
        operations = rotations + (links + rotations) * self.depth
        return Circuit(self.n_qubits, tuple(operations), self.angles(theta))

    def angles(self, theta: Array) -> Array:
        """The angles of `circuit`'s gates: θ itself, or a template's formulas of it."""
        if self.template is None:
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
        """Whether weight i is in the formula of angle j. It is None without a template."""
        if self.template is None:
            return None
        # NaN passes through any formula, whereas a probe could miss one that is flat there.
        probes = np.where(np.eye(self.template.n_columns, dtype=bool), np.nan, 0.5)
        with np.errstate(all="ignore"):
            return np.isnan(self.template.bind(probes).angles)

    def theta_from(self, initial_point: ArrayLike, n_circuits: int) -> Array:
        """The θ of all circuits, from a user's `initial_point` for one circuit or for each."""
        point = np.asarray(initial_point, float)
        size = math.prod(self.shape)
        shapes: list[tuple[int, ...]] = [(n_circuits * size,)]
        for of_one in ((size,), self.shape):  # flat or not
            shapes += [of_one, (1, *of_one), (n_circuits, *of_one)]
        if point.shape not in shapes or not np.isfinite(point).all():
            each = ""
            if n_circuits > 1:
                each = f", or a row of them for each of the {n_circuits} classes"
            raise ValueError(
                f"initial_point must hold a finite number for each of the ansatz's {size} "
                f"weights{each}; got shape {point.shape}, of which {np.isfinite(point).sum()} "
                "are finite."
            )
        return np.resize(point, (n_circuits, *self.shape))


def as_template(circuit: "QuantumCircuit | Template") -> Template:
    """A user's ansatz as a template. A loaded model holds it as one already."""
    template = circuit if isinstance(circuit, Template) else from_qiskit(circuit)
    if not template.n_columns:
        raise ValueError(
            "The ansatz has no parameters to train. Give the circuit before assign_parameters, and "
            "any values to start from as initial_point."
        )
    return template


def _truth_table(readout: ReadoutFunction, n_qubits: int) -> Array:
    """A user's readout as ±1 for each outcome."""
    n_outcomes = 2**n_qubits
    require_memory(
        16 * n_outcomes, f"A truth table of {n_qubits} qubits", 'Use readout="parity" or "first".'
    )
    if callable(readout):
        values = np.array([readout(outcome) for outcome in range(n_outcomes)])
    else:
        values = np.array(readout)
    if values.shape != (n_outcomes,) or set(values.tolist()) not in ({0, 1}, {-1, 1}):
        raise ValueError(
            f"readout must give True or False (or ±1) for each of the {n_outcomes} outcomes of "
            f"{n_qubits} qubits, and some of each; got {values!r}."
        )
    return np.where(values == 1, 1.0, -1.0)
