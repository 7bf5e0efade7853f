"""Fusing noisy gates into sparse blocks on one or two qubits."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.ops import BARRIER, ROTATION, Operation, Operations, with_columns
from qkern.simulation.density.channels import GateNoise, ideal

NO_ANGLE = -1
"""In place of a channel's column of angles."""
NO_QUBIT = -1
"""In place of the second qubit of a channel on one."""
_IDENTITY = np.eye(4)
_SWAPPED = np.arange(16).reshape(4, 4).T.ravel()
"""The order of the 16 Pauli strings on two qubits, once the qubits have changed places."""


class ChannelProgram(NamedTuple):
    """Blocks to apply in order, each a sparse matrix whose entries are sorted by row."""

    blocks: Array
    """For each: its first qubit, its second, its column of angles, and its first and end entry."""
    places: Array
    """For each entry: row and column."""
    terms: Array
    """For each entry: a, b and c of a + b·cos(angle) + c·sin(angle)."""


@dataclass
class Channel:
    """Noisy gates on one or two qubits, fused into a transfer matrix that has at most one angle.

    The matrix is terms[0] + terms[1]·cos + terms[2]·sin of the angle in `column`.
    """

    qubits: tuple[int, ...]
    column: int
    terms: Array

    def can_absorb(self, later: "Channel") -> bool:
        """Whether another channel lies within this one's qubits, and at most one has an angle."""
        return set(later.qubits) <= set(self.qubits) and NO_ANGLE in (self.column, later.column)

    def absorb(self, later: "Channel") -> None:
        """Make this channel the product of itself and one that follows it."""
        terms = later.terms_on(self.qubits)
        if later.column == NO_ANGLE:
            self.terms = terms[0] @ self.terms
        else:
            self.terms = terms @ self.terms[0]
            self.column = later.column

    def terms_on(self, qubits: tuple[int, ...]) -> Array:
        """The terms as matrices on these qubits, which include the channel's own in any order."""
        if self.qubits == qubits:
            return self.terms
        if len(self.qubits) == len(qubits):
            return self.terms[:, _SWAPPED][:, :, _SWAPPED]
        # Kronecker products with the identity, by broadcasting: np.kron takes five times as long.
        if self.qubits[0] == qubits[0]:
            product = self.terms[:, None, :, None, :] * _IDENTITY[:, None, :, None]
        else:
            product = self.terms[:, :, None, :, None] * _IDENTITY[:, None, :]
        return product.reshape(3, 16, 16)


@lru_cache(maxsize=64)
def compile_program(
    operations: Operations, noise: GateNoise, scale: int, backward: bool
) -> ChannelProgram:
    """A noisy circuit as flat arrays of fused channels.

    With `backward` it is their adjoint, which takes a measurement from the end to the start.
    """
    blocks = fuse(operations, noise, scale)
    if backward:
        blocks = [Channel(b.qubits, b.column, b.terms.mT) for b in reversed(blocks)]
    return _pack(blocks)


def fuse(operations: Operations, noise: GateNoise, scale: int) -> list[Channel]:
    """The noisy channels of device gates, each folded to `scale` gates.

    A gate joins the last block on its qubits where it can, so there are fewer to apply.
    """
    blocks: list[Channel] = []
    latest: dict[int, int] = {}  # the number of the last block on each qubit
    for operation, column in with_columns(operations):
        if operation.name == BARRIER:
            continue
        for gate in _folded(operation, column, noise, scale):
            index = max(latest.get(qubit, -1) for qubit in gate.qubits)
            if index >= 0 and blocks[index].can_absorb(gate):
                blocks[index].absorb(gate)
            else:
                latest.update(dict.fromkeys(gate.qubits, len(blocks)))
                blocks.append(gate)
    return blocks


def _folded(operation: Operation, column: int, noise: GateNoise, scale: int) -> list[Channel]:
    """The channels of a gate G that is run as G, G†, G and so on, each followed by its noise."""
    name, qubits, axis = operation
    if name == ROTATION:
        gate = ideal(name, axis)
        inverse = gate * np.array([1, 1, -1])[:, None, None]  # the sine changes its sign
    else:
        gate = ideal(name, "")
        inverse = gate.mT
        column = NO_ANGLE
    after = noise.after(operation)
    if scale > 1 and np.array_equal(after @ gate, gate @ after):  # then G†·G cancels
        return [Channel(qubits, column, np.linalg.matrix_power(after, scale) @ gate)]
    return [
        Channel(qubits, column, after @ (inverse if fold % 2 else gate)) for fold in range(scale)
    ]


def _pack(blocks: list[Channel]) -> ChannelProgram:
    """The channels' nonzero entries as flat arrays."""
    table = []
    places = [np.empty((0, 2), np.int64)]
    terms = [np.empty((0, 3))]
    start = 0
    for block in blocks:
        used = np.asarray(block.terms.any(axis=0))
        used[~used.any(axis=1), 0] = True  # a row of zeros must still be written
        places.append(np.argwhere(used))
        terms.append(block.terms[:, used].T)
        end = start + int(used.sum())
        second = block.qubits[1] if len(block.qubits) == 2 else NO_QUBIT
        table.append((block.qubits[0], second, block.column, start, end))
        start = end
    return ChannelProgram(
        blocks=np.array(table, np.int64).reshape(-1, 5),
        places=np.ascontiguousarray(np.vstack(places)),
        terms=np.ascontiguousarray(np.vstack(terms)),
    )
