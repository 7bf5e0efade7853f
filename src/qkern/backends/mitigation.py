"""The choice of mitigation, and its arithmetic."""

import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate

METHODS = ("readout", "zne", "depolarizing", "bit_flip")
TOLERATED_DIAGONAL = 0.9
_LEAST_RATE = 0.1
"""Extrapolation multiplies the error of the shots by about the inverse of a rate of decay."""


class Mitigation(NamedTuple):
    readout: bool = False
    scales: tuple[int, ...] = (1,)
    depolarizing: bool = False
    bit_flip: bool = False

    @classmethod
    def parse(cls, names: Any, zne_scales: Sequence[int]) -> "Mitigation":
        names = [names] if isinstance(names, str) else list(names or ())
        for name in names:
            if name not in METHODS:
                raise ValueError(f"mitigation takes any of {METHODS}; got {name!r}.")
        scales: tuple[int, ...] = (1,)
        if "zne" in names:
            odd = {int(s) for s in zne_scales if isinstance(s, Integral) and s > 0 and s % 2}
            if len(odd) < max(2, len(zne_scales)) or 1 not in odd:
                raise ValueError(
                    f"zne_scales takes 1 and other odd numbers, such as (1, 3); got {zne_scales}."
                )
            scales = tuple(sorted(odd))
        return cls("readout" in names, scales, "depolarizing" in names, "bit_flip" in names)

    def refuse_bit_flip(self) -> None:
        if self.bit_flip:
            raise ValueError(
                'mitigation="bit_flip" counts outcomes near all zeros, which has a meaning only '
                'for FidelityKernel. Use "readout", "zne" or "depolarizing" here.'
            )


def undo_readout(confusion: Array) -> Array:
    """The inverse_confusion (see `scores`) under which mean scores are free of readout errors."""
    contrast = np.abs(np.linalg.det(confusion))
    if contrast.min() < 0.1:
        qubit = contrast.argmin()
        raise ValueError(
            f"Readout errors cannot be undone: qubit {qubit} reads 1 with probability "
            f"{confusion[qubit, 0, 1]:.2f} from |0> and {confusion[qubit, 1, 1]:.2f} from |1>. "
            'Choose other qubits, or leave "readout" out of mitigation.'
        )
    return np.linalg.inv(confusion)


def polynomial_weights(scales: Sequence[int]) -> Array:
    """Those that give the polynomial through values at these scales, at scale 0 (Richardson)."""
    return np.array([math.prod(t / (t - s) for t in scales if t != s) for s in scales])


def decay_weights(scales: Sequence[int], mirrored: Sequence[Estimate], floor: Array) -> Array:
    """Those that give the least-squares fit of a + b·r^scale, at scale 0.

    The rate r is that at which a circuit and its inverse, which should score 1, sink to the floor.
    """
    first, second = ((estimate.mean - floor).item() for estimate in mirrored[:2])
    errors = [math.sqrt(estimate.variance.item()) for estimate in mirrored]
    rate = 1.0  # with no signal to go by, a straight line amplifies the shots least
    if first > 1e-9 + 4 * errors[0]:
        # Both are lower bounds. The first counts readout errors too, which folding leaves alone.
        by_folding = max((second - 2 * errors[1]) / first, 0) ** (1 / (scales[1] - 1))
        rate = max(first / (1 - floor.item()), by_folding)
    rate = min(max(rate, _LEAST_RATE), 1 - 1e-6)
    lost = (1 - rate ** np.array(scales)) / (1 - rate)
    return np.linalg.pinv(np.vander(lost, 2))[1]


def extrapolate(weights: Array, estimates: Sequence[Estimate]) -> Estimate:
    """The weighted sum of the estimates at each noise scale."""
    if len(weights) == 1:
        return estimates[0]
    # Entry by entry, so that a value does not depend on its place in a tile.
    means, variances = zip(*estimates, strict=True)
    return Estimate(
        sum(map(np.multiply, weights, means)), sum(map(np.multiply, weights**2, variances))
    )


def survival_of(mirrored: Estimate, floor: Array) -> Estimate:
    """The share s of a state that its circuit's noise spares.

    The circuit and its inverse should score 1, and score floor + s²·(1 − floor).
    """
    square, variance = (mirrored.mean - floor) / (1 - floor), mirrored.variance / (1 - floor) ** 2
    if (square <= 1e-12 + np.sqrt(variance)).any():
        raise ValueError(
            'mitigation="depolarizing" has no signal to rescale: a circuit followed by its inverse '
            "cannot be told from pure noise. Use fewer qubits or repetitions, or more shots."
        )
    return Estimate(np.sqrt(square), variance / (4 * square))


def rescale(raw: Estimate, floor: Array, *survivals: Estimate) -> Estimate:
    """floor + (raw − floor)/Πs, with its variance to first order."""
    survival = math.prod(share.mean for share in survivals)
    signal = (raw.mean - floor) / survival
    doubt = sum(share.variance / share.mean**2 for share in survivals)
    return Estimate(floor + signal, raw.variance / survival**2 + signal**2 * doubt)


def flip_tolerance(diagonal: Array, floors: Array) -> int:
    """The fewest tolerated flips that lift the diagonal to 0.9, or else the most on offer.

    Entry d of each argument is the chance of at most d flips: in K(x, x), and in pure noise.
    """
    flips = min(int((diagonal < TOLERATED_DIAGONAL).sum()), len(diagonal) - 1)
    if floors[flips] > 0.5:
        warnings.warn(
            f'mitigation="bit_flip" accepts up to {flips} flipped bits, and so {floors[flips]:.0%} '
            'of all outcomes, which flattens the kernel. It suits wide circuits; prefer "readout".',
            stacklevel=2,
        )
    return flips
