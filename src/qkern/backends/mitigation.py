"""The choice of mitigation, and its arithmetic."""

import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate

METHODS = ("readout", "zne", "depolarizing", "bit_flip")

TOLERATED_DIAGONAL = 0.9
"""The K(x, x) at which no more flips are tolerated. Not tuned: more flatten the kernel."""
_MOST_ACCEPTED_NOISE = 0.5
"""The share of all outcomes that "bit_flip" may accept with no warning: more is most of them."""
_LEAST_CONTRAST = 0.1
"""The least |P(1 | 1) − P(1 | 0)| of a qubit whose readout errors are undone.

Undoing them divides the error of the shots by it, so this allows ten times the error. Not tuned.
"""
_LEAST_RATE = 0.1
"""The fastest decay that extrapolation assumes.

Extrapolating divides the error of the shots by about the rate, so this allows ten times the error.
"""
_MOST_RATE = 1 - 1e-6
"""The slowest decay. It is a straight line in effect, whose formula is 0/0 at a rate of 1."""
_SIGNAL_SIGMAS = 4
"""The standard errors by which a signal must exceed 0, for its decay to count. Not tuned."""
_BOUND_SIGMAS = 2
"""The standard errors that are taken off a folded signal, for a lower bound at about 98%."""
_ROUNDING_OF_SIGNAL = 1e-9
"""A signal without shots that is smaller than this counts as rounding error."""
_ROUNDING_OF_SURVIVAL = 1e-12
"""A squared survival without shots that is smaller than this counts as rounding error."""


class Mitigation(NamedTuple):
    """The methods of error mitigation that a backend applies. The default is none."""

    readout: bool = False
    scales: tuple[int, ...] = (1,)
    """The noise scales of zero-noise extrapolation, in rising order. (1,) is no extrapolation."""
    depolarizing: bool = False
    bit_flip: bool = False

    @classmethod
    def parse(cls, names: str | Iterable[str] | None, zne_scales: Sequence[int]) -> "Mitigation":
        """The record for a backend's `mitigation` and `zne_scales` parameters, once checked."""
        if names is None:
            names = []
        elif isinstance(names, str):
            names = [names]
        else:
            names = list(names)
        for name in names:
            if name not in METHODS:
                raise ValueError(f"mitigation takes any of {METHODS}; got {name!r}.")
        return cls(
            readout="readout" in names,
            scales=_checked_scales(zne_scales) if "zne" in names else (1,),
            depolarizing="depolarizing" in names,
            bit_flip="bit_flip" in names,
        )

    def refuse_bit_flip(self) -> None:
        """Raise if "bit_flip" was chosen. Every job but that of fidelities calls this."""
        if self.bit_flip:
            raise ValueError(
                'mitigation="bit_flip" counts outcomes near all zeros, which has a meaning only '
                'for FidelityKernel. Use "readout", "zne" or "depolarizing" here.'
            )


def _checked_scales(zne_scales: Sequence[int]) -> tuple[int, ...]:
    """The scales in order. Folding gives only odd ones, and a line needs two, of which one is 1."""
    odd = {int(s) for s in zne_scales if isinstance(s, Integral) and s > 0 and s % 2 == 1}
    all_odd_and_distinct = len(odd) == len(zne_scales)
    if not all_odd_and_distinct or len(odd) < 2 or 1 not in odd:
        raise ValueError(
            f"zne_scales takes 1 and other odd numbers, such as (1, 3); got {zne_scales}."
        )
    return tuple(sorted(odd))


def undo_readout(confusion: Array) -> Array:
    """The inverse_confusion (see `scores`) under which mean scores are free of readout errors."""
    contrast = np.abs(np.linalg.det(confusion))
    if contrast.min() < _LEAST_CONTRAST:
        qubit = contrast.argmin()
        raise ValueError(
            f"Readout errors cannot be undone: qubit {qubit} reads 1 with probability "
            f"{confusion[qubit, 0, 1]:.2f} from |0> and {confusion[qubit, 1, 1]:.2f} from |1>. "
            'Choose other qubits, or leave "readout" out of mitigation.'
        )
    return np.linalg.inv(confusion)


def polynomial_weights(scales: Sequence[int]) -> Array:
    """Richardson's weights: those of values at these scales in their polynomial at scale 0."""
    return np.array([math.prod(t / (t - s) for t in scales if t != s) for s in scales])


def decay_weights(scales: Sequence[int], mirrored: Sequence[Estimate], noise_floor: Array) -> Array:
    """The weights of values at these scales in their least-squares fit a + b·r^scale, at scale 0.

    `mirrored` are the scores of one circuit and its inverse at each scale, which give the rate r.
    """
    rate = _decay_rate(scales, mirrored, noise_floor)
    # The fit is a straight line in this variable, which is 0 at scale 0.
    lost = (1 - rate ** np.array(scales)) / (1 - rate)
    _slope_weights, intercept_weights = np.linalg.pinv(np.vander(lost, 2))
    return intercept_weights


def _decay_rate(scales: Sequence[int], mirrored: Sequence[Estimate], noise_floor: Array) -> float:
    """The share of its signal that a circuit and its inverse keep for each unit of noise scale.

    They should score 1. Their signal is their score above `noise_floor`, the score of pure noise.
    """
    unfolded, folded = mirrored[:2]
    signal = (unfolded.mean - noise_floor).item()
    if signal <= _ROUNDING_OF_SIGNAL + _SIGNAL_SIGMAS * math.sqrt(unfolded.variance.item()):
        return _MOST_RATE  # with no signal to go by, a straight line amplifies the shots least
    folded_signal = (folded.mean - noise_floor).item() - _BOUND_SIGMAS * math.sqrt(
        folded.variance.item()
    )
    # Both are lower bounds. The first counts readout errors too, which folding leaves alone.
    by_level = signal / (1 - noise_floor.item())
    by_folding = max(folded_signal / signal, 0) ** (1 / (scales[1] - 1))
    return min(max(by_level, by_folding, _LEAST_RATE), _MOST_RATE)


def extrapolate(weights: Array, estimates: Sequence[Estimate]) -> Estimate:
    """The weighted sum of the estimates at each noise scale."""
    if len(weights) == 1:
        return estimates[0]
    # Entry by entry, so that a value does not depend on its place in a tile.
    means, variances = zip(*estimates, strict=True)
    return Estimate(
        mean=sum(map(np.multiply, weights, means)),
        variance=sum(map(np.multiply, weights**2, variances)),
    )


def survival_of(mirrored: Estimate, noise_floor: Array) -> Estimate:
    """The share s of a state that its circuit's noise spares.

    Without noise the circuit and its inverse score 1. With it they score f + s²·(1 − f), where f is
    `noise_floor`, the score of pure noise.
    """
    square = (mirrored.mean - noise_floor) / (1 - noise_floor)
    variance_of_square = mirrored.variance / (1 - noise_floor) ** 2
    if (square <= _ROUNDING_OF_SURVIVAL + np.sqrt(variance_of_square)).any():
        raise ValueError(
            'mitigation="depolarizing" has no signal to rescale: a circuit followed by its inverse '
            "cannot be told from pure noise. Use fewer qubits or repetitions, or more shots."
        )
    return Estimate(mean=np.sqrt(square), variance=variance_of_square / (4 * square))


def rescale(raw: Estimate, noise_floor: Array, *survivals: Estimate) -> Estimate:
    """Undo global depolarising noise, and propagate the variance to first order.

    The result is f + (raw − f)/Πs, for the `noise_floor` f and the `survivals` s.
    """
    survival = math.prod(share.mean for share in survivals)
    signal = (raw.mean - noise_floor) / survival
    relative_variance = sum(share.variance / share.mean**2 for share in survivals)
    variance = raw.variance / survival**2 + signal**2 * relative_variance
    return Estimate(mean=noise_floor + signal, variance=variance)


def flip_tolerance(diagonal: Array, noise_floors: Array) -> int:
    """The fewest tolerated flips that lift the diagonal to 0.9, or else the most on offer.

    Entry d of each argument is the chance of at most d flips: in K(x, x), and in pure noise.
    """
    needed = int((diagonal < TOLERATED_DIAGONAL).sum())  # the diagonal rises with d
    flips = min(needed, len(diagonal) - 1)
    if noise_floors[flips] > _MOST_ACCEPTED_NOISE:
        warnings.warn(
            f"{setting('mitigation', 'bit_flip')} accepts up to {flips} flipped bits, and so "
            f"{noise_floors[flips]:.0%} of all outcomes, which flattens the kernel. It suits wide "
            f"circuits; prefer {setting('mitigation', 'readout')}.",
            stacklevel=2,
        )
    return flips
