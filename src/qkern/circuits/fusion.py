"""Gate fusion: any circuit as alternating layers of two kinds.

A local layer holds a 2×2 matrix for each qubit. A phase layer is a diagonal matrix followed by a
permutation of the basis: any run of Z…Z rotations, CZ, CX and SWAP is just that. Other rotations
are Z…Z rotations between changes of basis, and those cancel between neighbours.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import GATES, MATRIX_ROUNDING
from qkern.circuits.lowering import basis_change
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operation, Operations, with_columns

FIXED = -1
"""Stands for the column of angles where a gate takes no angle from the rows."""


class Factor(NamedTuple):
    """A one-qubit gate: a fixed `matrix`, or a rotation about `axis` by the angle in `column`."""

    matrix: Array | None
    axis: str = ""
    column: int = FIXED

    @property
    def is_diagonal(self) -> bool:
        if self.matrix is None:
            return self.axis == "Z"
        return abs(self.matrix[0, 1]) < MATRIX_ROUNDING


class Term(NamedTuple):
    """exp(−i·θ·Z…Z/2) on `qubits`, where θ is in `column` or, if that is FIXED, is `angle`."""

    qubits: frozenset[int]
    column: int
    angle: float = 0.0


LocalLayer = dict[int, list[Factor]]
"""The factors of each qubit, in the order in which they act."""


@dataclass
class PhaseLayer:
    """A diagonal matrix, which is the product of `terms`, and then a permutation of the basis."""

    terms: list[Term] = field(default_factory=list)
    parities: dict[int, frozenset[int]] = field(default_factory=dict)
    """After the terms, each qubit listed takes the parity of these qubits."""

    def parity(self, *qubits: int) -> frozenset[int]:
        """The qubits at the layer's start whose parity is that of `qubits` at its end."""
        sources: frozenset[int] = frozenset()
        for qubit in qubits:
            sources ^= self.parities.get(qubit, {qubit})
        return sources

    def set_parity(self, qubit: int, sources: frozenset[int]) -> None:
        """Let `qubit` end as the parity of `sources`. One that ends as it began is not listed."""
        self.parities[qubit] = sources
        if sources == {qubit}:
            del self.parities[qubit]

    def add_diagonal(self, factor: Factor, qubit: int) -> None:
        """Append a diagonal one-qubit gate, which is a Z rotation up to a global phase."""
        if factor.matrix is None:
            self.terms.append(Term(self.parity(qubit), factor.column))
        else:
            angle = float(np.angle(factor.matrix[1, 1] / factor.matrix[0, 0]))
            self.terms.append(Term(self.parity(qubit), FIXED, angle))

    def add_two_qubit_gate(self, name: str, first: int, second: int) -> None:
        """Append a CZ, which adds three terms, or a CX or SWAP, which changes the permutation."""
        first_sources = self.parity(first)
        second_sources = self.parity(second)
        if name == "cz":
            self.terms.append(Term(first_sources, FIXED, np.pi / 2))
            self.terms.append(Term(second_sources, FIXED, np.pi / 2))
            self.terms.append(Term(first_sources ^ second_sources, FIXED, -np.pi / 2))
        elif name == "cx":
            self.set_parity(second, first_sources ^ second_sources)
        elif name == "swap":
            self.set_parity(first, second_sources)
            self.set_parity(second, first_sources)
        else:
            raise ValueError(f"The gate {name!r} is neither a diagonal nor a permutation.")


Layers = list[tuple[LocalLayer, PhaseLayer]]


def fuse(operations: Operations) -> Layers:
    """The layers of a circuit, up to a global phase. State preparations are left to the caller."""
    builder = _LayerBuilder()
    for operation, column in with_columns(operations):
        if operation.name not in (BARRIER, PREPARE):
            builder.add(operation, column)
    return builder.finish()


class _LayerBuilder:
    """Puts each operation in the earliest layer that it can reach.

    A diagonal gate costs nothing in a phase layer. So where a qubit's run of one-qubit gates begins
    or ends with such gates, they join the phase layer on that side.
    """

    def __init__(self) -> None:
        self.layers: Layers = [({}, PhaseLayer())]
        self.pending: dict[int, list[Factor]] = {}
        """One-qubit gates, which wait until their qubit is entangled again so they can cancel."""
        self.depths: dict[int, int] = {}
        """For each qubit, the last pair of layers that holds one of its gates."""

    def add(self, operation: Operation, column: int) -> None:
        """Append the circuit's next operation."""
        qubits = operation.qubits
        if len(qubits) == 1:
            self._defer(operation, column)
        elif operation.name == ROTATION:
            to_z, from_z = basis_change(operation)
            for gate in to_z:
                self._defer(gate)
            layer = self._next_phase_layer(qubits)
            layer.terms.append(Term(layer.parity(*qubits), column))
            for gate in from_z:
                self._defer(gate)
        else:
            self._next_phase_layer(qubits).add_two_qubit_gate(operation.name, *qubits)

    def finish(self) -> Layers:
        """Place the gates that still wait, and give all the layers."""
        for qubit in list(self.pending):
            self._place_locally(qubit, self._take_pending(qubit))
        return self.layers

    def _defer(self, operation: Operation, column: int = FIXED) -> None:
        """Let a one-qubit gate wait. Fixed gates in a row merge, and vanish if they cancel."""
        run = self.pending.setdefault(operation.qubits[0], [])
        if operation.name == ROTATION:
            run.append(Factor(None, operation.paulis, column))
            return
        matrix = GATES[operation.name].matrix
        if run and run[-1].matrix is not None:
            matrix = matrix @ run.pop().matrix
        distance_from_phase = abs(matrix[0, 1]) + abs(matrix[0, 0] - matrix[1, 1])
        if distance_from_phase > MATRIX_ROUNDING:
            run.append(Factor(matrix))

    def _next_phase_layer(self, qubits: tuple[int, ...]) -> PhaseLayer:
        """Place the pending gates of these qubits, and give the first phase layer after them."""
        last_diagonals = []
        for qubit in qubits:
            run = self._take_pending(qubit)
            while run and run[-1].is_diagonal:
                last_diagonals.append((run.pop(), qubit))
            self._place_locally(qubit, run)

        depth = max(self.depths.get(qubit, 0) for qubit in qubits)
        for qubit in qubits:
            self.depths[qubit] = depth
        _, layer = self.layers[depth]
        for factor, qubit in last_diagonals:
            layer.add_diagonal(factor, qubit)
        return layer

    def _take_pending(self, qubit: int) -> list[Factor]:
        """A qubit's pending gates, less the first diagonal ones: those join its last layer."""
        run = self.pending.pop(qubit, [])
        if qubit in self.depths:
            _, layer = self.layers[self.depths[qubit]]
            while run and run[0].is_diagonal:
                layer.add_diagonal(run.pop(0), qubit)
        return run

    def _place_locally(self, qubit: int, run: list[Factor]) -> None:
        """Put a run of one-qubit gates in the first local layer after the qubit's other gates."""
        if not run:
            return
        depth = self.depths.get(qubit, -1) + 1
        if depth == len(self.layers):
            self.layers.append(({}, PhaseLayer()))
        local_layer, _ = self.layers[depth]
        local_layer[qubit] = run
        self.depths[qubit] = depth
