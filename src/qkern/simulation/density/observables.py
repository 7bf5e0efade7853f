"""Diagonal observables on any number of qubits, without a number for each outcome."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.rows import Array

Term = tuple[tuple[int, ...], float, float]
"""The power of each variable, and the coefficient where the qubit is 0 and where it is 1."""


class Transition(NamedTuple):
    """What one qubit's factor does to the coefficients so far, as a sparse matrix for each bit."""

    source: Array
    target: Array
    weights: Array


class Polynomial(NamedTuple):
    """A generating function: the product of a factor for each qubit, which depends on its bit.

    With the factor 1 for a 0 and z for a 1, the mean coefficient of zᵏ is the chance of k ones.
    Only the first `shape[v]` powers of variable v are kept, and the first variable runs fastest.
    """

    qubits: tuple[int, ...]
    shape: tuple[int, ...]
    factors: tuple[tuple[Term, ...], ...]

    @classmethod
    def of_outcomes(cls, qubits: Sequence[int]) -> Self:
        """With a variable for each qubit, the coefficients are the chances of the outcomes."""
        none = (0,) * len(qubits)
        own = ((*none[:k], 1, *none[k + 1 :]) for k in range(len(qubits)))
        factors = tuple(((none, 1.0, 0.0), (powers, 0.0, 1.0)) for powers in own)
        return cls(tuple(qubits), (2,) * len(qubits), factors)

    @classmethod
    def of_weights(cls, qubits: Sequence[int], shape: tuple[int, ...], weights: Array) -> Self:
        """`weights[k, bit, *powers]` is a coefficient of the factor of `qubits[k]`."""
        powers = [p for p in np.ndindex(weights.shape[2:]) if np.less(p, shape).all()]
        factors = tuple(tuple((p, w[0, *p], w[1, *p]) for p in powers) for w in weights)
        return cls(tuple(qubits), shape, factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def transitions(self, order: Sequence[int]) -> Iterator[Transition]:
        """For these qubits in turn. Only the coefficients that can be nonzero so far are held."""
        factor_of, shape = dict(zip(self.qubits, self.factors, strict=True)), np.array(self.shape)
        strides, held = np.cumprod(shape) // shape, np.zeros(1, np.int64)
        for qubit in order:
            terms = factor_of[qubit]
            powers = held[:, None, None] // strides % shape + [term[0] for term in terms]
            source, which = np.nonzero((powers < shape).all(axis=2))
            held, target = np.unique(powers[source, which] @ strides, return_inverse=True)
            yield Transition(source, target, np.array([term[1:] for term in terms])[which])


class Observable(NamedTuple):
    """Each row of `table` weighs the polynomial's coefficients into one value."""

    polynomial: Polynomial
    table: Array

    def diagonal(self, measured: Sequence[int]) -> Array:
        """Each value at each outcome of `measured`, of which the first is the lowest bit."""
        qubits, table = self.polynomial.qubits, self.table
        if self.polynomial != Polynomial.of_outcomes(qubits):
            table = table.T[:, :, None]
            for source, target, weights in reversed(list(self.polynomial.transitions(qubits))):
                earlier = np.zeros((source.max() + 1, *table.shape[1:], 2))
                np.add.at(earlier, source, table[target, ..., None] * weights[:, None, None])
                table = earlier.reshape(*earlier.shape[:2], -1)
            table = table[0]
        outcomes, own = np.arange(2 ** len(measured)), np.zeros(2 ** len(measured), np.intp)
        for bit, qubit in enumerate(qubits):
            own |= (outcomes >> measured.index(qubit) & 1) << bit
        return table[:, own]
