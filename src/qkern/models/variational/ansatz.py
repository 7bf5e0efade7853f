"""The trained circuit W(θ), and the Boolean function f that is read out after it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.backends.scores import Readout
from qkern.circuits.circuit import ROTATION, Circuit, Operation
from qkern.feature_maps.base import qubit_groups


@dataclass(frozen=True, eq=False)
class Ansatz:
    """`depth` + 1 layers of RY then RZ on each qubit, with CZ on `pairs` between the layers."""

    n_qubits: int
    depth: int
    pairs: Array
    n_measured: int
    """The readout looks at the qubits below this."""
    table: Array | None
    """f = ±1 for each outcome of those qubits, or None for their parity."""

    @classmethod
    def of(cls, n_qubits: int, depth: int, entanglement: Any, readout: Any) -> Self:
        pairs = qubit_groups(entanglement, n_qubits)
        if isinstance(readout, str):
            return cls(n_qubits, depth, pairs, n_qubits if readout == "parity" else 1, None)
        return cls(n_qubits, depth, pairs, n_qubits, _truth_table(readout, n_qubits))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of θ: layers, qubits, and the angles of RY and RZ."""
        return self.depth + 1, self.n_qubits, 2

    @property
    def readout(self) -> Readout:
        return Readout(tuple(range(self.n_measured)), self.table)

    def circuit(self, theta: Array) -> Circuit:
        """A row for each of theta, of shape (circuits, *shape)."""
        rotations = [Operation(ROTATION, (q,), axis) for q in range(self.n_qubits) for axis in "YZ"]
        links = [Operation("cz", tuple(pair)) for pair in self.pairs.tolist()]
        operations = (*rotations, *(links + rotations) * self.depth)
        return Circuit(self.n_qubits, operations, theta.reshape(len(theta), -1))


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
