"""Diagonal observables on any number of qubits, without a number for each outcome."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.rows import Array

Term = tuple[tuple[int, ...], float, float]
"""The power of each variable, and the coefficient where the qubit is 0 and where it is 1."""


WALSH = np.array([[0.5, 0.5], [0.5, -0.5]])
"""It takes a qubit's values at 0 and 1 to the coefficients of I and Z; and also the means of I and
Z to the chances of 0 and 1."""


class Transition(NamedTuple):
    """What one qubit's factor does to the coefficients so far, as a sparse matrix for each bit."""

    source: Array
    """For each entry, the coefficient that it reads, numbered among those held before."""
    target: Array
    """For each entry, the coefficient that it adds to, numbered among those held after."""
    weights: Array
    """(entries, 2): its factor where the qubit is 0, and where it is 1."""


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
        constant = (0,) * len(qubits)
        factors = []
        for k in range(len(qubits)):
            own_variable = (*constant[:k], 1, *constant[k + 1 :])
            factors.append(((constant, 1.0, 0.0), (own_variable, 0.0, 1.0)))
        return cls(qubits=tuple(qubits), shape=(2,) * len(qubits), factors=tuple(factors))

    @classmethod
    def of_weights(cls, qubits: Sequence[int], shape: tuple[int, ...], weights: Array) -> Self:
        """The polynomial where `weights[k, bit, *powers]` is a coefficient for `qubits[k]`."""
        powers = [p for p in np.ndindex(weights.shape[2:]) if np.less(p, shape).all()]
        factors = tuple(tuple((p, w[0, *p], w[1, *p]) for p in powers) for w in weights)
        return cls(tuple(qubits), shape, factors)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return math.prod(self.shape)

    def transitions(self, order: Sequence[int]) -> Iterator[Transition]:
        """What each qubit's factor does, as the product is multiplied out in this order.

        Only the coefficients that can be nonzero so far are held.
        """
        factor_of = dict(zip(self.qubits, self.factors, strict=True))
        shape = np.array(self.shape)
        strides = np.cumprod(shape) // shape
        held = np.zeros(1, np.int64)  # the flat indices of the coefficients so far
        for qubit in order:
            terms = factor_of[qubit]
            term_powers = np.array([powers for powers, _, _ in terms], np.int64)
            term_weights = np.array([(at_zero, at_one) for _, at_zero, at_one in terms])
            # Shape (held, terms, variables): the powers of each product. Too high ones are dropped.
            powers = held[:, None, None] // strides % shape + term_powers
            source, which = np.nonzero((powers < shape).all(axis=2))
            held, target = np.unique(powers[source, which] @ strides, return_inverse=True)
            yield Transition(source, target, term_weights[which])


class Observable(NamedTuple):
    """Diagonal observables. Each row of `table` weighs the polynomial's coefficients into one."""

    polynomial: Polynomial
    table: Array

    def diagonal(self, measured: Sequence[int]) -> Array:
        """Each value at each outcome of `measured`, of which the first is the lowest bit."""
        outcomes = np.arange(2 ** len(measured))
        own_outcomes = np.zeros(len(outcomes), np.intp)
        for bit, qubit in enumerate(self.polynomial.qubits):
            own_outcomes |= (outcomes >> measured.index(qubit) & 1) << bit
        return self._at_own_outcomes()[:, own_outcomes]

    def _at_own_outcomes(self) -> Array:
        """Each value at each outcome of the polynomial's own qubits."""
        qubits = self.polynomial.qubits
        if self.polynomial == Polynomial.of_outcomes(qubits):
            return self.table
        # The table goes backwards through the transitions, as (coefficients, values, outcomes).
        table = self.table.T[:, :, None]
        for source, target, weights in reversed(list(self.polynomial.transitions(qubits))):
            earlier = np.zeros((source.max() + 1, *table.shape[1:], 2))
            np.add.at(earlier, source, table[target, ..., None] * weights[:, None, None])
            table = earlier.reshape(*earlier.shape[:2], -1)
        return table[0]
