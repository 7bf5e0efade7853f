"""From a score to observables of the noisy state, and from their means to the scores of shots.

The way depends on the score alone, never on the engine, so all engines draw the same shots.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends import scores
from qkern.backends.jobs import Estimate
from qkern.backends.mitigation import undo_readout
from qkern.backends.simulator.shots import HIT_OR_MISS, estimate
from qkern.circuits.gates import on_each_qubit
from qkern.simulation.density.observables import Observable, Polynomial

# Seeded shots depend on these three, so a change to any changes seeded results.
_MOST_LEVELS = 16
"""The most scores that a shot may take. Not tuned: each costs the engine one more mean."""
_FEW_BITS = 3
"""Up to this number of bits, the outcomes are always listed. Not tuned: there are only 8."""
_MOST_LISTED_BITS = 11
"""Up to this number of bits, outcomes are listed where that gives the shots their own distribution.

It is about the width that density matrices reach at the default memory budget.
"""
_LEVEL_DECIMALS = 13
"""The decimals to which scores must agree to be one *level*: one value of a shot's score."""
_TINY = 1e-300
"""A floor under a mean square, which keeps 0/0 away."""


class Draw(NamedTuple):
    """How one value of a score is drawn."""

    sample: Callable[[Array, Array, int | None], Estimate]
    """Takes the means that it needs, along their first axis; the keys; and the shots."""
    mean_indices: Array
    """Which of the observables' means it needs."""


class ShotRecipe(NamedTuple):
    """The observables that an engine must measure for a score, and how shots follow from them."""

    observables: tuple[Observable, ...]
    draws: Sequence[Draw]
    """One for each of the score's values."""


class _Readings(NamedTuple):
    """Some measured qubits, with each one's readout errors and how the score undoes them."""

    qubits: list[int]
    confusion: Array
    inverse_confusion: Array


class _PolynomialForm(NamedTuple):
    """A score in a form that lists no outcomes, and so suits any number of qubits.

    Its values are `table` times the first coefficients of Π_q Σ_k weights[q, seen, k]·zᵏ.
    """

    weights: Array
    table: Array

    def squared(self) -> "_PolynomialForm":
        """The form of each value's square, as a polynomial in two variables."""
        return _PolynomialForm(
            weights=self.weights[..., None] * self.weights[..., None, :],
            table=self.table[..., None] * self.table[..., None, :],
        )

    def observable(self, readings: _Readings) -> Observable:
        """The observable whose means are the mean values, readout errors included."""
        by_true_bit = np.einsum("qts,qs...->qt...", readings.confusion, self.weights)
        polynomial = Polynomial.of_weights(readings.qubits, self.table.shape[1:], by_true_bit)
        return Observable(polynomial, self.table.reshape(len(self.table), -1))


def recipe_for(
    score: scores.Score, qubits: tuple[int, ...], calibrated: bool, confusion: Array, sampled: bool
) -> ShotRecipe:
    """The recipe for a score of these qubits: with shots if `sampled`, or else for their limit.

    `confusion` has the readout errors of `qubits`, which the score undoes if `calibrated`.
    """
    inverse = undo_readout(confusion) if calibrated else scores.as_seen(len(qubits))
    observables: list[Observable] = []
    draws = []
    n_earlier_means = 0
    for bits, part in _narrowest_parts(score, len(qubits)):
        readings = _Readings([qubits[bit] for bit in bits], confusion[bits], inverse[bits])
        recipe = _recipe_of_part(part, readings, sampled)
        observables += recipe.observables
        draws += [Draw(draw.sample, n_earlier_means + draw.mean_indices) for draw in recipe.draws]
        n_earlier_means += sum(len(observable.table) for observable in recipe.observables)
    return ShotRecipe(tuple(observables), draws)


def _narrowest_parts(score: scores.Score, n_bits: int) -> list[tuple[list[int], scores.Score]]:
    """Scores of as few bits as may be, with those bits. Their values in turn are this score's."""
    if score is scores.each_z:
        return [([bit], scores.parity) for bit in range(n_bits)]
    if isinstance(score, scores.Parities):
        return [(list(bits), scores.parity) for bits in score.sets]
    return [(list(range(n_bits)), score)]


def _recipe_of_part(score: scores.Score, readings: _Readings, sampled: bool) -> ShotRecipe:
    """The recipe for a score that cannot be split: by its outcomes if few, or else by its form."""
    # Where readout errors are undone, a shot's score takes many values, and not just two.
    has_many_levels = sampled and not np.isin(readings.inverse_confusion, (0, 1)).all()
    most_listed_bits = _MOST_LISTED_BITS if has_many_levels else _FEW_BITS
    form = _polynomial_form(score, readings.inverse_confusion)
    if form is None or len(readings.qubits) <= most_listed_bits:
        return _recipe_by_outcomes(score, readings, sampled)
    if has_many_levels:
        return _recipe_by_moments(score, form, readings)
    if sampled:
        sample = partial(_draw_two_levels, -1.0 if score is scores.parity else 0.0)
    else:
        sample = partial(_draw_levels, HIT_OR_MISS)  # which passes a mean on as it is
    draws = [Draw(sample, np.array([value])) for value in range(len(form.table))]
    return ShotRecipe((form.observable(readings),), draws)


def _polynomial_form(score: scores.Score, inverse_confusion: Array) -> _PolynomialForm | None:
    """The form of a parity or of a count of flips. Other scores have none."""
    if score is scores.parity:
        return _PolynomialForm(weights=inverse_confusion @ [[1.0], [-1.0]], table=np.ones((1, 1)))
    if isinstance(score, partial) and score.func in (scores.up_to_flips, scores.within_flips):
        # The coefficient of zᵈ is the weight of exactly d flips, and a value sums those up to d.
        most_flips = score.args[0]
        sums = np.tri(most_flips + 1)
        table = sums if score.func is scores.up_to_flips else sums[-1:]
        return _PolynomialForm(weights=inverse_confusion, table=table)
    return None


def _recipe_by_moments(
    score: scores.Score, form: _PolynomialForm, readings: _Readings
) -> ShotRecipe:
    """A recipe from each value's mean and mean square, for levels that are too many to list."""
    n_values = len(form.table)
    all_zeros = np.zeros((1, len(readings.qubits)), np.uint8)
    largest = np.abs(score(readings.inverse_confusion, all_zeros)[0])
    draws = [
        Draw(partial(_draw_by_moments, largest[value]), np.array([value, n_values + value]))
        for value in range(n_values)
    ]
    return ShotRecipe((form.observable(readings), form.squared().observable(readings)), draws)


def _recipe_by_outcomes(score: scores.Score, readings: _Readings, sampled: bool) -> ShotRecipe:
    """A recipe that lists every outcome, to measure the chance of each level of a shot's score."""
    n_bits = len(readings.qubits)
    outcomes = (np.arange(2**n_bits)[:, None] >> np.arange(n_bits)) & 1
    draws = []
    tables = []
    n_earlier_means = 0
    for outcome_scores in score(readings.inverse_confusion, outcomes).T:
        if sampled:
            levels, shares = _levels(outcome_scores)
        else:  # only the mean counts, and one observable gives it
            levels, shares = HIT_OR_MISS, outcome_scores[None]
        draws.append(Draw(partial(_draw_levels, levels), n_earlier_means + np.arange(len(shares))))
        tables.append(on_each_qubit(readings.confusion, shares))
        n_earlier_means += len(shares)
    observable = Observable(Polynomial.of_outcomes(readings.qubits), np.vstack(tables))
    return ShotRecipe((observable,), draws)


def _levels(outcome_scores: Array) -> tuple[Array, Array]:
    """The different scores, and for each but the last, the share of every outcome that goes to it.

    Past `_MOST_LEVELS`, the scores that matter most are kept, and any other is split between its
    two neighbours. That leaves the mean exact, and adds little to the variance.
    """
    _, first_of_each = np.unique(outcome_scores.round(_LEVEL_DECIMALS), return_index=True)
    distinct = outcome_scores[first_of_each]
    levels = distinct
    if len(distinct) > _MOST_LEVELS:
        levels = distinct[[0, -1]]
        while len(levels) < _MOST_LEVELS:
            added_variance = np.interp(distinct, levels, levels**2) - distinct**2
            levels = np.sort(np.append(levels, distinct[added_variance.argmax()]))
    shares = [np.interp(outcome_scores, levels, one_hot) for one_hot in np.eye(len(levels))[:-1]]
    return levels, np.reshape(shares, (-1, len(outcome_scores)))


def _draw_levels(levels: Array, chances: Array, keys: Array, shots: int | None) -> Estimate:
    """Shots that score one of these levels, given the chances of all but the last."""
    return estimate(chances, levels, keys, shots)


def _draw_two_levels(low: float, mean: Array, keys: Array, shots: int | None) -> Estimate:
    """Shots that score `low` or 1, given their mean."""
    chance_of_low = (1 - mean) / (1 - low)
    return estimate(chance_of_low, np.array([low, 1.0]), keys, shots)


def _draw_by_moments(largest: float, moments: Array, keys: Array, shots: int | None) -> Estimate:
    """Shots that score −c, 0 or c, with the exact mean and mean square.

    c is `largest`, the score of all zeros, or the nearest that leaves no chance negative.
    """
    mean = moments[0]
    square = np.maximum(moments[1], _TINY)
    # No chance is negative where √square ≤ c ≤ square/|mean|.
    c = np.maximum(square / np.maximum(np.abs(mean), square / largest), np.sqrt(square))
    chance_of_nonzero = square / c**2
    chance_of_minus = (chance_of_nonzero - mean / c) / 2
    chances = np.stack([chance_of_minus, 1 - chance_of_nonzero])
    signs = estimate(chances, np.array([-1.0, 0.0, 1.0]), keys, shots)
    return Estimate(mean=c * signs.mean, variance=c**2 * signs.variance)
