"""One network for each pair of classes, over centres that are sorted by class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.models.rbf.arrangement import Network
from qkern.models.rbf.basis import faded

Problem = tuple[Array, int, Array]
"""A pair's Gram matrix, the size of its first class, and its row weights."""


def pair_rows(codes: Array) -> list[Array]:
    """The centres of each of `class_pairs`."""
    rows = [np.arange(own.start, own.stop) for own in _class_spans(codes)]
    return [np.concatenate(pair) for pair in combinations(rows, 2)]


def pair_problems(gram: Array, codes: Array, weights: Array) -> Iterator[Problem]:
    classes = _class_spans(codes)
    for pair in combinations(classes, 2):
        matrix = gram if len(classes) == 2 else np.block([[gram[a, b] for b in pair] for a in pair])
        yield matrix, pair[0].stop - pair[0].start, np.concatenate([weights[own] for own in pair])


@cache
def _pair_ends(n_classes: int) -> tuple[Array, ...]:
    return np.triu_indices(n_classes, 1)


def _class_spans(codes: Array) -> list[slice]:
    return [slice(*edge) for edge in pairwise(np.searchsorted(codes, np.arange(codes[-1] + 2)))]


class Outputs(NamedTuple):
    """A decision for each row and pair, in parts: gains·sums + biases."""

    sums: Array
    gains: Array
    biases: Array
    totals: Array
    """Each row's sum of basis values."""

    @property
    def decisions(self) -> Array:
        return self.gains * self.sums + self.biases


@dataclass
class OutputLayer:
    """The networks of all pairs, in a form that evaluates them together.

    `coef[t, c]` is the weight of centre t in the network of its own class against class c, and 1
    for its own class. With `normalized`, each network divides its basis values by their norm.
    """

    codes: Array
    coef: Array
    bias: Array
    normalized: bool

    @classmethod
    def of(cls, networks: Sequence[Network], codes: Array, normalized: bool = False) -> Self:
        coef = np.ones((len(codes), codes[-1] + 1))
        for network, rows in zip(networks, pair_rows(codes), strict=True):
            coef[rows, codes[rows[0]] + codes[rows[-1]] - codes[rows]] = network.weights
        return cls(codes, coef, np.array([network.bias for network in networks]), normalized)

    def __call__(self, basis: Array) -> Outputs:
        """For basis values of shape (rows, centres)."""
        classes = _class_spans(self.codes)
        first, second = _pair_ends(len(classes))
        table = np.array([basis[:, own] @ self.coef[own] for own in classes]).swapaxes(0, 1)
        sums, totals = table[:, first, second] + table[:, second, first], table.diagonal(0, 1, 2)
        if self.normalized:
            squares = np.column_stack([squared_norms(basis[:, own]) for own in classes])
            gains = (squares[:, first] + squares[:, second]) ** -0.5
            biases = np.broadcast_to(self.bias, sums.shape)
        else:
            gains = np.ones(sums.shape)
            biases = faded(self.bias, totals[:, first] + totals[:, second])
        return Outputs(sums, gains, biases, totals.sum(axis=1))

    def pair_weights(self) -> Array:
        """The weights with a column for each pair: shape (centres, pairs)."""
        first, second = _pair_ends(self.coef.shape[1])
        own = self.codes[:, None]
        return self.coef[:, second] * (own == first) + self.coef[:, first] * (own == second)

    def pairs_of(self, codes: Array) -> Array:
        """The pairs that each row's class is in, by the other class: shape (rows, classes − 1)."""
        n_classes = self.coef.shape[1]
        numbers = np.zeros((n_classes, n_classes), int)
        numbers[_pair_ends(n_classes)] = np.arange(len(self.bias))
        return (numbers + numbers.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)[codes]

    def margins(self, decisions: Array, codes: Array) -> Array:
        """The decisions of `pairs_of` each row's class, signed towards that class."""
        own = np.take_along_axis(decisions, self.pairs_of(codes), axis=1)
        return np.where(np.arange(own.shape[1]) < codes[:, None], own, -own)


def squared_norms(basis: Array) -> Array:
    """‖f(x)‖² for each row, never quite 0."""
    return np.einsum("ij,ij->i", basis, basis) + 1e-300
