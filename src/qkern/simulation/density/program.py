"""Fusing noisy gates into sparse blocks on one or two qubits."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.ops import BARRIER, ROTATION, Operation, Operations, with_columns
from qkern.simulation.density.channels import GateNoise, ideal

_IDENTITY = np.eye(4)
_SWAPPED = np.arange(16).reshape(4, 4).T.ravel()


class ChannelProgram(NamedTuple):
    """Blocks to apply in order, each a sparse matrix whose entries are sorted by row."""

    blocks: Array
    """For each: first qubit, second qubit or −1, column of angles or −1, first and end entry."""
    places: Array
    """For each entry: row and column."""
    terms: Array
    """For each entry: a, b and c of a + b·cos(angle) + c·sin(angle)."""


@dataclass
class Channel:
    """Its matrix is terms[0] + terms[1]·cos + terms[2]·sin of the angle in `column`, if any."""

    qubits: tuple[int, ...]
    column: int
    terms: Array

    def absorb(self, later: "Channel") -> None:
        """Follow this block with one on its qubits. At most one of the two has an angle."""
        terms = later.terms
        if len(later.qubits) < len(self.qubits):
            own, other = terms[:, None, :, None, :], _IDENTITY[:, None, :, None]
            if later.qubits[0] != self.qubits[0]:
                own, other = terms[:, :, None, :, None], _IDENTITY[:, None, :]
            terms = (own * other).reshape(3, 16, 16)  # np.kron takes five times as long
        elif later.qubits != self.qubits:
            terms = terms[:, _SWAPPED][:, :, _SWAPPED]
        self.terms = terms[0] @ self.terms if later.column < 0 else terms @ self.terms[0]
        self.column = max(self.column, later.column)


@lru_cache(maxsize=64)
def compile_program(
    operations: Operations, noise: GateNoise, scale: int, backward: bool
) -> ChannelProgram:
    """Backward, it is the adjoint, which takes a measurement from the end to the start."""
    blocks = fuse(operations, noise, scale)
    if backward:
        blocks = [Channel(b.qubits, b.column, b.terms.mT) for b in reversed(blocks)]
    return _pack(blocks)


def fuse(operations: Operations, noise: GateNoise, scale: int) -> list[Channel]:
    """The channel of device gates, each folded to `scale` gates: G, G†, G and so on."""
    blocks: list[Channel] = []
    latest: dict[int, int] = {}
    for operation, column in with_columns(operations):
        if operation.name == BARRIER:
            continue
        for gate in _folded(operation, column, noise, scale):
            index = max(latest.get(qubit, -1) for qubit in gate.qubits)
            fits = index >= 0 and set(gate.qubits) <= set(blocks[index].qubits)
            if fits and min(gate.column, blocks[index].column) < 0:
                blocks[index].absorb(gate)
            else:
                latest.update(dict.fromkeys(gate.qubits, len(blocks)))
                blocks.append(gate)
    return blocks


def _folded(operation: Operation, column: int, noise: GateNoise, scale: int) -> list[Channel]:
    name, qubits, axis = operation
    if name == ROTATION:
        both = (ideal(name, axis), ideal(name, axis) * np.array([1, 1, -1])[:, None, None])
    else:
        both, column = (ideal(name, ""), ideal(name, "").mT), -1
    after = noise.after(operation)
    if scale > 1 and np.array_equal(after @ both[0], both[0] @ after):  # then G†·G cancels
        return [Channel(qubits, column, np.linalg.matrix_power(after, scale) @ both[0])]
    return [Channel(qubits, column, after @ both[fold % 2]) for fold in range(scale)]


def _pack(blocks: list[Channel]) -> ChannelProgram:
    table, places, terms, end = [], [np.empty((0, 2), np.int64)], [np.empty((0, 3))], 0
    for block in blocks:
        used = np.asarray(block.terms.any(axis=0))
        used[~used.any(axis=1), 0] = True  # a row of zeros must still be written
        places.append(np.argwhere(used))
        terms.append(block.terms[:, used].T)
        start, end = end, end + int(used.sum())
        table.append((*(*block.qubits, -1)[:2], block.column, start, end))
    arrays = (np.array(table, np.int64).reshape(-1, 5), np.vstack(places), np.vstack(terms))
    return ChannelProgram(*map(np.ascontiguousarray, arrays))
