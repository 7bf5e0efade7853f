"""From a score to observables of the noisy state, and from their means to the scores of shots.

The way depends on the score alone, never on the engine, so all engines draw the same shots.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends import sampling, scores
from qkern.backends.jobs import Estimate
from qkern.backends.mitigation import undo_readout
from qkern.circuits.gates import on_each_qubit
from qkern.simulation.density.observables import Observable, Polynomial

_MOST_LEVELS = 16
_FEW_BITS = 3
_MOST_LISTED_BITS = 11
"""The outcomes of so many bits are listed, where that gives the shots their own distribution."""
_HIT_OR_MISS, _SIGNS = np.array([1.0, 0.0]), np.array([-1.0, 0.0, 1.0])

Draw = Callable[[Array, Array, int | None], Estimate]
"""Takes the means that it needs, along their first axis, the keys and the shots."""


class Scoring(NamedTuple):
    observables: tuple[Observable, ...]
    draws: Sequence[tuple[Draw, Array]]
    """For each of the score's values: how to draw it, and from which values of the observables."""


def scoring_of(
    score: scores.Score, qubits: tuple[int, ...], calibrated: bool, confusion: Array, sampled: bool
) -> Scoring:
    """`confusion` has the readout errors of `qubits`, which the score undoes if `calibrated`."""
    inverse = undo_readout(confusion) if calibrated else scores.as_seen(len(qubits))
    observables: list[Observable] = []
    draws, n_means = [], 0
    for bits, part in scores.parts_of(score, len(qubits)):
        own = _part(part, [qubits[k] for k in bits], confusion[[*bits]], inverse[[*bits]], sampled)
        observables += own.observables
        draws += [(draw, n_means + means) for draw, means in own.draws]
        n_means += sum(len(observable.table) for observable in own.observables)
    return Scoring(tuple(observables), draws)


def _part(
    score: scores.Score, qubits: list[int], confusion: Array, inverse: Array, sampled: bool
) -> Scoring:
    many_levels = sampled and not np.isin(inverse, (0, 1)).all()
    form = scores.as_polynomial(score, inverse)
    if form is None or len(qubits) <= (_MOST_LISTED_BITS if many_levels else _FEW_BITS):
        return _listed(score, qubits, confusion, inverse, sampled)

    def mean_of(weights: Array, table: Array) -> Observable:
        by_true_bit = np.einsum("qts,qs...->qt...", confusion, weights)
        polynomial = Polynomial.of_weights(qubits, table.shape[1:], by_true_bit)
        return Observable(polynomial, table.reshape(len(table), -1))

    (weights, table), rows = form, range(len(form[1]))
    if not many_levels:
        low = -1.0 if score is scores.parity else 0.0
        draw = partial(_two_levels, low) if sampled else partial(_by_levels, _HIT_OR_MISS)
        return Scoring((mean_of(weights, table),), [(draw, np.array([k])) for k in rows])
    square = mean_of(*(each[..., None] * each[..., None, :] for each in form))
    largest = np.abs(score(inverse, np.zeros((1, len(qubits)), np.uint8))[0])
    draws = [(partial(_by_moments, largest[k]), np.array([k, len(rows) + k])) for k in rows]
    return Scoring((mean_of(weights, table), square), draws)


def _listed(
    score: scores.Score, qubits: list[int], confusion: Array, inverse: Array, sampled: bool
) -> Scoring:
    """By the chance of each level that a shot can score but the last."""
    bits = (np.arange(2 ** len(qubits))[:, None] >> np.arange(len(qubits))) & 1
    draws, tables, n_means = [], [], 0
    for table in score(inverse, bits).T:
        # Without shots only the mean counts, and one observable gives it.
        values, shares = _levels(table) if sampled else (_HIT_OR_MISS, table[None])
        draws.append((partial(_by_levels, values), n_means + np.arange(len(shares))))
        tables.append(on_each_qubit(confusion, shares))
        n_means += len(shares)
    return Scoring((Observable(Polynomial.of_outcomes(qubits), np.vstack(tables)),), draws)


def _levels(table: Array) -> tuple[Array, Array]:
    """The different scores of a table, and for each but the last, the share of every outcome in it.

    Past 16, the scores that matter most are kept, and any other is split between its two
    neighbours. That leaves the mean exact, and adds little to the variance.
    """
    distinct = table[np.unique(table.round(13), return_index=True)[1]]
    values = distinct if len(distinct) <= _MOST_LEVELS else distinct[[0, -1]]
    while len(values) < min(len(distinct), _MOST_LEVELS):
        added_variance = np.interp(distinct, values, values**2) - distinct**2
        values = np.sort(np.append(values, distinct[added_variance.argmax()]))
    shares = [np.interp(table, values, level) for level in np.eye(len(values))[:-1]]
    return values, np.reshape(shares, (-1, len(table)))


def _by_levels(values: Array, chances: Array, keys: Array, shots: int | None) -> Estimate:
    return sampling.estimate(chances, values, keys, shots)


def _two_levels(low: float, mean: Array, keys: Array, shots: int | None) -> Estimate:
    return sampling.estimate((1 - mean) / (1 - low), np.array([low, 1.0]), keys, shots)


def _by_moments(largest: float, moments: Array, keys: Array, shots: int | None) -> Estimate:
    """Shots that score −c, 0 or c, with the exact mean and mean square.

    c is the score of all zeros, or the nearest that leaves no chance negative.
    """
    mean, square = moments[0], np.maximum(moments[1], 1e-300)
    size = np.maximum(square / np.maximum(np.abs(mean), square / largest), np.sqrt(square))
    nonzero = square / size**2
    drawn = sampling.estimate(
        np.stack([(nonzero - mean / size) / 2, 1 - nonzero]), _SIGNS, keys, shots
    )
    return Estimate(size * drawn.mean, size**2 * drawn.variance)
