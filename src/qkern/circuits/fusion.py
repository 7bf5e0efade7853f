"""Gate fusion: any circuit as alternating layers of two kinds.

A local layer holds a 2×2 matrix for each qubit. A phase layer is a diagonal matrix followed by a
permutation of the basis: any run of Z…Z rotations, CZ, CX and SWAP is just that. Other rotations
are Z…Z rotations between changes of basis, and those cancel between neighbours.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import GATES
from qkern.circuits.lowering import basis_change
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operation, Operations, with_columns

FIXED = -1
_ROUNDING = 1e-15


class Factor(NamedTuple):
    """A fixed `matrix`, or else a rotation about `axis` by the angle in `column`."""

    matrix: Array | None
    axis: str = ""
    column: int = FIXED

    @property
    def is_diagonal(self) -> bool:
        return self.axis == "Z" if self.matrix is None else abs(self.matrix[0, 1]) < _ROUNDING


class Term(NamedTuple):
    """exp(−i·θ·Z…Z/2) on `qubits`, where θ is in `column` or, if that is FIXED, is `angle`."""

    qubits: frozenset[int]
    column: int
    angle: float = 0.0


LocalLayer = dict[int, list[Factor]]
"""The factors of each qubit, in the order in which they act."""


@dataclass
class PhaseLayer:
    terms: list[Term] = field(default_factory=list)
    parities: dict[int, frozenset[int]] = field(default_factory=dict)
    """After the terms, each qubit listed takes the parity of these qubits."""

    def parity(self, *qubits: int) -> frozenset[int]:
        """The qubits, as the layer received them, whose parity is now that of `qubits`."""
        sources: frozenset[int] = frozenset()
        for qubit in qubits:
            sources ^= self.parities.get(qubit, {qubit})
        return sources

    def assign(self, parities: dict[int, frozenset[int]]) -> None:
        for qubit, sources in parities.items():
            self.parities[qubit] = sources
            if sources == {qubit}:
                del self.parities[qubit]


Layers = list[tuple[LocalLayer, PhaseLayer]]


def fuse(operations: Operations) -> Layers:
    """The layers of a circuit, up to a global phase. State preparations are left to the caller."""
    scheduler = _Scheduler()
    for operation, column in with_columns(operations):
        if operation.name not in (BARRIER, PREPARE):
            scheduler.add(operation, column)
    for qubit in list(scheduler.pending):
        scheduler.flush(qubit, before_phase=False)
    return scheduler.layers


class _Scheduler:
    """Puts each operation in the earliest layer that it can reach."""

    def __init__(self) -> None:
        self.layers: Layers = [({}, PhaseLayer())]
        # One-qubit gates wait until their qubit is entangled again, so that they can cancel.
        self.pending: dict[int, list[Factor]] = {}
        self.last_phase: dict[int, int] = {}

    def add(self, operation: Operation, column: int) -> None:
        name, qubits = operation.name, operation.qubits
        if len(qubits) == 1:
            self.defer(operation, column)
        elif name == ROTATION:
            before, after = basis_change(operation)
            for gate in before:
                self.defer(gate)
            layer = self.phase_layer(qubits)
            layer.terms.append(Term(layer.parity(*qubits), column))
            for gate in after:
                self.defer(gate)
        else:
            layer, (first, second) = self.phase_layer(qubits), qubits
            a, b = layer.parity(first), layer.parity(second)
            if name == "cz":
                signed = ((a, 1), (b, 1), (a ^ b, -1))
                layer.terms += [Term(parity, FIXED, sign * np.pi / 2) for parity, sign in signed]
            else:
                layer.assign({"cx": {second: a ^ b}, "swap": {first: b, second: a}}[name])

    def defer(self, operation: Operation, column: int = FIXED) -> None:
        run = self.pending.setdefault(operation.qubits[0], [])
        if operation.name == ROTATION:
            run.append(Factor(None, operation.paulis, column))
            return
        matrix = GATES[operation.name].matrix
        if run and run[-1].matrix is not None:
            matrix = matrix @ run.pop().matrix
        if abs(matrix[0, 1]) + abs(matrix[0, 0] - matrix[1, 1]) > _ROUNDING:
            run.append(Factor(matrix))

    def phase_layer(self, qubits: tuple[int, ...]) -> PhaseLayer:
        """Flush the pending gates of these qubits, and give the first phase layer after them."""
        tails = {qubit: self.flush(qubit, before_phase=True) for qubit in qubits}
        depth = max(self.last_phase.get(qubit, 0) for qubit in qubits)
        layer = self.layers[depth][1]
        for qubit, tail in tails.items():
            self.last_phase[qubit] = depth
            layer.terms += [_as_term(factor, layer.parity(qubit)) for factor in tail]
        return layer

    def flush(self, qubit: int, *, before_phase: bool) -> list[Factor]:
        """Place a qubit's pending gates, and return those left for the coming phase layer.

        Diagonal gates cost nothing in a phase layer, so both ends of the run join one if they can.
        """
        run, tail = self.pending.pop(qubit, []), []
        depth = self.last_phase.get(qubit, -1)
        while depth >= 0 and run and run[0].is_diagonal:
            layer = self.layers[depth][1]
            layer.terms.append(_as_term(run.pop(0), layer.parity(qubit)))
        while before_phase and run and run[-1].is_diagonal:
            tail.append(run.pop())
        if run:
            if depth + 1 == len(self.layers):
                self.layers.append(({}, PhaseLayer()))
            self.layers[depth + 1][0][qubit] = run
            self.last_phase[qubit] = depth + 1
        return tail


def _as_term(factor: Factor, qubits: frozenset[int]) -> Term:
    if factor.matrix is None:
        return Term(qubits, factor.column)
    return Term(qubits, FIXED, float(np.angle(factor.matrix[1, 1] / factor.matrix[0, 0])))
