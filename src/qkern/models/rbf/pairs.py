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

_LEAST_SQUARED_NORM = 1e-300
"""Near the least normal float. A row far from every centre has a basis of all zeros."""


class PairProblem(NamedTuple):
    """The centres of two classes, with those of the first class first."""

    gram: Array
    split: int
    """The size of the first class."""
    weights: Array


def pair_problems(gram: Array, data: TrainingData) -> Iterator[PairProblem]:
    """The problem of each pair of classes, from the Gram matrix of data that is sorted by class."""
    layout = OneVsOne.zeros(np.bincount(data.y))
    for (first, second), (_, rows) in zip(layout.pairs, layout.entries, strict=True):
        if len(rows) == len(gram):  # two classes need no copy
            pair_gram = gram
        else:
            a, b = layout.spans[first], layout.spans[second]
            pair_gram = np.block([[gram[a, a], gram[a, b]], [gram[b, a], gram[b, b]]])
        yield PairProblem(gram=pair_gram, split=layout.counts[first], weights=data.weights[rows])


class PairOutputs(NamedTuple):
    """A decision for each row and pair, in parts: gains·sums + biases."""

    sums: Array
    gains: Array
    biases: Array
    totals: Array
    """Each row's sum of basis values."""
    variances: Array | float = 0.0
    """The variance that shots give each of the sums."""

    @property
    def decisions(self) -> Array:
        return self.gains * self.sums + self.biases


@dataclass(frozen=True)
class OutputLayer(OneVsOne):
    """The weights and biases of all pairs' networks, which turn basis values into decisions.

    With `normalized`, each pair's network divides its basis values by their norm.
    """

    bias: Array
    normalized: bool

    @classmethod
    def of(cls, networks: Sequence[PairNetwork], codes: Array, normalized: bool = False) -> Self:
        """The layer of a network for each pair, whose centres have the classes `codes`."""
        layout = OneVsOne.zeros(np.bincount(codes))
        for network, entries in zip(networks, layout.entries, strict=True):
            layout.coef[entries] = network.weights
        biases = np.array([network.bias for network in networks])
        return cls(coef=layout.coef, counts=layout.counts, bias=biases, normalized=normalized)

    def __call__(self, basis: Array) -> PairOutputs:
        """The outputs for basis values of shape (rows, centres)."""
        sums = self.sums(basis)
        by_class = [basis[:, centers] for centers in self.spans]
        class_totals = np.column_stack([block @ np.ones(block.shape[1]) for block in by_class])
        if self.normalized:
            class_squares = np.column_stack([squared_norms(block) for block in by_class])
            gains = class_squares[:, self.pairs].sum(axis=2) ** -0.5
            biases = np.broadcast_to(self.bias, sums.shape)
        else:
            gains = np.ones(sums.shape)
            biases = attenuated(self.bias, class_totals[:, self.pairs].sum(axis=2))
        return PairOutputs(sums=sums, gains=gains, biases=biases, totals=class_totals.sum(axis=1))


def squared_norms(basis: Array) -> Array:
    """‖f(x)‖² for each row, never quite 0."""
    return np.einsum("ij,ij->i", basis, basis) + _LEAST_SQUARED_NORM
