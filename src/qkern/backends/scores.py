"""What a measured outcome counts for. A value is the mean score of its shots.

A score takes `bits` of shape (outcomes, qubits) and returns shape (outcomes, values).
`inverse_confusion[q, seen, true]` is the weight that the bit seen on qubit q gives to each true
bit. It is the identity, unless it undoes readout errors, and then some weights are negative.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.gates import on_each_qubit

Score: TypeAlias = Callable[[Array, Array], Array]


class Readout(NamedTuple):
    """A number for each outcome of measuring `qubits`, of which the first is the lowest bit.

    `values` has 2**len(qubits) entries. None stands for the parity: +1 if even, and −1 if odd.
    """

    qubits: tuple[int, ...]
    values: Array | None = None

    def diagonal(self) -> Array:
        """The number for each outcome."""
        if self.values is not None:
            return np.asarray(self.values)
        return 1.0 - 2 * (np.bitwise_count(np.arange(2 ** len(self.qubits))) % 2)


def each_z(inverse_confusion: Array, bits: Array) -> Array:
    signs = inverse_confusion[:, :, 0] - inverse_confusion[:, :, 1]
    return np.where(bits, signs[:, 1], signs[:, 0])


def parity(inverse_confusion: Array, bits: Array) -> Array:
    return each_z(inverse_confusion, bits).prod(axis=1, keepdims=True)


@dataclass(frozen=True)
class Parities:
    """A score: the parity of each set of bits, which are numbered as they are measured."""

    sets: tuple[tuple[int, ...], ...]

    def __call__(self, inverse_confusion: Array, bits: Array) -> Array:
        signs = each_z(inverse_confusion, bits)
        return np.column_stack([signs[:, list(each)].prod(axis=1) for each in self.sets])


def up_to_flips(most: int, inverse_confusion: Array, bits: Array) -> Array:
    """For each d from 0 to `most`: 1 if at most d bits are set."""
    exactly = np.zeros((len(bits), most + 1))
    exactly[:, 0] = 1
    for weights, seen in zip(inverse_confusion, bits.T, strict=True):
        flipped = exactly[:, :-1] * weights[seen, 1:]
        exactly *= weights[seen, :1]
        exactly[:, 1:] += flipped
    return exactly.cumsum(axis=1)


def within_flips(most: int, inverse_confusion: Array, bits: Array) -> Array:
    return up_to_flips(most, inverse_confusion, bits)[:, -1:]


def tabulated(values: Array, inverse_confusion: Array, bits: Array) -> Array:
    outcomes = bits @ (1 << np.arange(len(inverse_confusion)))
    return on_each_qubit(inverse_confusion, values)[outcomes, None]


def score_of(readout: Readout) -> Score:
    return parity if readout.values is None else partial(tabulated, np.asarray(readout.values))


def parts_of(score: Score, n_bits: int) -> list[tuple[tuple[int, ...], Score]]:
    """Scores of as few bits as may be, with those bits. Their values in turn are this score's."""
    if score is each_z:
        return [((bit,), parity) for bit in range(n_bits)]
    if isinstance(score, Parities):
        return [(tuple(bits), parity) for bits in score.sets]
    return [(tuple(range(n_bits)), score)]


def as_polynomial(score: Score, inverse_confusion: Array) -> tuple[Array, Array] | None:
    """Weights and a table, where the score has a form that lists no outcomes.

    Its values are the table times the first coefficients of Π_q Σ_k weights[q, seen, k]·zᵏ.
    """
    if score is parity:
        return inverse_confusion @ [[1.0], [-1.0]], np.ones((1, 1))
    if isinstance(score, partial) and score.func in (up_to_flips, within_flips):
        sums = np.tri(score.args[0] + 1)
        return inverse_confusion, sums if score.func is up_to_flips else sums[-1:]
    return None


def as_seen(n_qubits: int) -> Array:
    return np.tile(np.eye(2), (n_qubits, 1, 1))


def under_pure_noise(score: Score, n_qubits: int) -> Array:
    """The mean score when every outcome is as likely as any other."""
    return score(np.full((n_qubits, 2, 2), 0.5), np.zeros((1, n_qubits), np.uint8))[0]


def check_readout(readout: Readout, n_qubits: int) -> None:
    qubits, values = readout
    if not qubits or len(set(qubits)) < len(qubits) or not set(qubits) <= set(range(n_qubits)):
        raise ValueError(
            f"A readout takes different qubits from 0 to {n_qubits - 1}; got {qubits}."
        )
    if values is None:
        return
    if np.shape(values) != (2 ** len(qubits),) or not np.isfinite(values).all():
        raise ValueError(
            f"A readout of {len(qubits)} qubits needs {2 ** len(qubits)} finite values; "
            f"got shape {np.shape(values)}."
        )
