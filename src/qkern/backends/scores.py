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
        n_ones = np.bitwise_count(np.arange(2 ** len(self.qubits)))
        return 1.0 - 2 * (n_ones % 2)


def each_z(inverse_confusion: Array, bits: Array) -> Array:
    """A score with a value for each qubit: its Z, which is +1 for a 0 and −1 for a 1."""
    z_by_seen_bit = inverse_confusion[:, :, 0] - inverse_confusion[:, :, 1]
    return np.where(bits, z_by_seen_bit[:, 1], z_by_seen_bit[:, 0])


def parity(inverse_confusion: Array, bits: Array) -> Array:
    """A score with one value: +1 if an even number of bits is set, and otherwise −1."""
    return each_z(inverse_confusion, bits).prod(axis=1, keepdims=True)


@dataclass(frozen=True)
class Parities:
    """A score: the parity of each set of bits, which are numbered as they are measured."""

    sets: tuple[tuple[int, ...], ...]

    def __call__(self, inverse_confusion: Array, bits: Array) -> Array:
        signs = each_z(inverse_confusion, bits)
        return np.column_stack([signs[:, list(each)].prod(axis=1) for each in self.sets])


def up_to_flips(most: int, inverse_confusion: Array, bits: Array) -> Array:
    """A score with a value for each d from 0 to `most`: 1 if at most d bits are set."""
    # exactly[k, d] is the weight that outcome k gives to d true ones among the qubits so far.
    exactly = np.zeros((len(bits), most + 1))
    exactly[:, 0] = 1
    for weights, seen in zip(inverse_confusion, bits.T, strict=True):
        with_one_more = exactly[:, :-1] * weights[seen, 1:]
        exactly *= weights[seen, :1]
        exactly[:, 1:] += with_one_more
    return exactly.cumsum(axis=1)


def within_flips(most: int, inverse_confusion: Array, bits: Array) -> Array:
    """A score with one value: 1 if at most `most` bits are set. With 0, its mean is a fidelity."""
    return up_to_flips(most, inverse_confusion, bits)[:, -1:]


def tabulated(values: Array, inverse_confusion: Array, bits: Array) -> Array:
    """A score with one value, looked up in `values` by the outcome, whose first bit is lowest."""
    outcomes = bits @ (1 << np.arange(len(inverse_confusion)))
    return on_each_qubit(inverse_confusion, values)[outcomes, None]


def score_of(readout: Readout) -> Score:
    """The score whose mean is this readout."""
    if readout.values is None:
        return parity
    return partial(tabulated, np.asarray(readout.values))


def as_seen(n_qubits: int) -> Array:
    """The `inverse_confusion` that takes each bit as it was read, and undoes no error."""
    return np.tile(np.eye(2), (n_qubits, 1, 1))


def under_pure_noise(score: Score, n_qubits: int) -> Array:
    """The mean score when every outcome is as likely as any other."""
    # Weights of ½ average over all true outcomes, whichever one is seen.
    either_bit = np.full((n_qubits, 2, 2), 0.5)
    any_outcome = np.zeros((1, n_qubits), np.uint8)
    return score(either_bit, any_outcome)[0]


def check_readout(readout: Readout, n_qubits: int) -> None:
    """Refuse a readout whose qubits or values do not suit a circuit of this width."""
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
