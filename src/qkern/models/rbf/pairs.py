"""One network for each pair of classes, over centres that are sorted by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from qkern.models.multiclass import class_pairs
from qkern.models.rbf.arrangement import Network
from qkern.support.rows import Array

Problem = tuple[Array, int, Array]
"""A pair's Gram matrix, the size of its first class, and its row weights."""


def pair_rows(codes: Array) -> list[Array]:
    """The centres of each of `class_pairs`."""
    rows = np.split(np.arange(len(codes)), np.cumsum(np.bincount(codes))[:-1])
    return [np.concatenate([rows[a], rows[b]]) for a, b in class_pairs(len(rows))]


def submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    """`matrix[rows][:, columns]` for sorted numbers, without a copy if they leave nothing out."""
    if (len(rows), len(columns)) == matrix.shape:
        return matrix
    out = np.empty((len(rows), len(columns)))
    for row, target in zip(rows, out, strict=True):  # several times faster than np.ix_
        matrix[row].take(columns, out=target, mode="clip")
    return out


def pair_problems(gram: Array, codes: Array, weights: Array) -> Iterator[Problem]:
    counts = np.bincount(codes)
    for rows in pair_rows(codes):
        yield submatrix(gram, rows, rows), int(counts[codes[rows[0]]]), weights[rows]


@dataclass
class OutputLayer:
    """The networks of all pairs, in a form that evaluates them together.

    `coef[t, c]` is the weight of centre t in the network of its own class against class c. With
    `normalized`, each network divides its basis values by their norm.
    """

    codes: Array
    coef: Array
    bias: Array
    normalized: bool

    @classmethod
    def of(cls, networks: Sequence[Network], codes: Array, normalized: bool = False) -> Self:
        coef = np.zeros((len(codes), codes[-1] + 1))
        for network, rows in zip(networks, pair_rows(codes), strict=True):
            coef[rows, codes[rows[0]] + codes[rows[-1]] - codes[rows]] = network.weights
        return cls(codes, coef, np.array([network.bias for network in networks]), normalized)

    def __call__(self, basis: Array) -> Array:
        """The decision of each pair, shape (rows, pairs), for basis values (rows, centres)."""
        first, second = np.triu_indices(self.coef.shape[1], 1)
        sums = np.stack([basis[:, own] @ self.coef[own] for own in self._classes()], axis=1)
        return (sums[:, first, second] + sums[:, second, first]) * self.gains(basis) + self.bias

    def gains(self, basis: Array) -> Array | float:
        """What multiplies the basis values in each row's decision of each pair."""
        if not self.normalized:
            return 1.0
        first, second = np.triu_indices(self.coef.shape[1], 1)
        squares = np.column_stack([squared_norms(basis[:, own]) for own in self._classes()])
        return (squares[:, first] + squares[:, second]) ** -0.5

    def pair_weights(self) -> Array:
        """The weights with a column for each pair: shape (centres, pairs)."""
        first, second = np.triu_indices(self.coef.shape[1], 1)
        own = self.codes[:, None]
        return self.coef[:, second] * (own == first) + self.coef[:, first] * (own == second)

    def pairs_of(self, codes: Array) -> Array:
        """The pairs that each row's class is in, by the other class: shape (rows, classes − 1)."""
        n_classes = self.coef.shape[1]
        numbers = np.zeros((n_classes, n_classes), int)
        numbers[np.triu_indices(n_classes, 1)] = np.arange(len(self.bias))
        return (numbers + numbers.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)[codes]

    def margins(self, decisions: Array, codes: Array) -> Array:
        """The decisions of `pairs_of` each row's class, signed towards that class."""
        own = np.take_along_axis(decisions, self.pairs_of(codes), axis=1)
        return np.where(np.arange(own.shape[1]) < codes[:, None], own, -own)

    def _classes(self) -> list[slice]:
        edges = np.searchsorted(self.codes, np.arange(self.coef.shape[1] + 1))
        return [slice(*edge) for edge in pairwise(edges)]


def squared_norms(basis: Array) -> Array:
    """‖f(x)‖² for each row, never quite 0."""
    return np.einsum("ij,ij->i", basis, basis) + 1e-300
