"""One network for each pair of classes, over centres that are sorted by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import OneVsOne
from qkern.models.rbf.arrangement import PairNetwork
from qkern.models.rbf.basis import attenuated


def pair_problems(gram: Array, data: TrainingData) -> Iterator[tuple[Array, int, Array]]:
    """Each pair's Gram matrix, the size of its first class, and its row weights."""
    layout = OneVsOne.zeros(np.bincount(data.y))
    for (first, second), (_, rows) in zip(layout.pairs, layout.entries, strict=True):
        pair = layout.spans[first], layout.spans[second]
        matrix = (
            gram if len(rows) == len(gram) else np.block([[gram[a, b] for b in pair] for a in pair])
        )
        yield matrix, layout.counts[first], data.weights[rows]


class Outputs(NamedTuple):
    """A decision for each row and pair, in parts: gains·sums + biases."""

    sums: Array
    gains: Array
    biases: Array
    totals: Array
    """Each row's sum of basis values."""
    variances: Array | float = 0.0
    """What shots give the sums."""

    @property
    def decisions(self) -> Array:
        return self.gains * self.sums + self.biases


@dataclass(frozen=True)
class OutputLayer(OneVsOne):
    """With `normalized`, each pair's network divides its basis values by their norm."""

    bias: Array
    normalized: bool

    @classmethod
    def of(cls, networks: Sequence[PairNetwork], codes: Array, normalized: bool = False) -> Self:
        layout = OneVsOne.zeros(np.bincount(codes))
        for network, entries in zip(networks, layout.entries, strict=True):
            layout.coef[entries] = network.weights
        return cls(layout.coef, layout.counts, np.array([n.bias for n in networks]), normalized)

    def __call__(self, basis: Array) -> Outputs:
        """For basis values of shape (rows, centres)."""
        sums, blocks = self.sums(basis), [basis[:, own] for own in self.spans]
        totals = np.column_stack([block @ np.ones(block.shape[1]) for block in blocks])
        if self.normalized:
            squares = np.column_stack([squared_norms(block) for block in blocks])
            gains = squares[:, self.pairs].sum(axis=2) ** -0.5
            biases = np.broadcast_to(self.bias, sums.shape)
        else:
            gains, biases = (
                np.ones(sums.shape),
                attenuated(self.bias, totals[:, self.pairs].sum(axis=2)),
            )
        return Outputs(sums, gains, biases, totals.sum(axis=1))


def squared_norms(basis: Array) -> Array:
    """‖f(x)‖² for each row, never quite 0."""
    return np.einsum("ij,ij->i", basis, basis) + 1e-300
