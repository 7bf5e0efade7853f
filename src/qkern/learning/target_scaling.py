"""The monotone function of a regression's target that a model learns in its place."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qkern._utils.rows import Array

_OVERSHOOT = 0.2
"""How far the argument of sinh may pass its training range, which lets a prediction pass it by
e^0.2, or 22%. Not tuned: it trades extrapolating a trend against magnifying an overshoot."""


@dataclass(frozen=True)
class TargetScaling:
    """y ↦ gain·asinh((y − center)/width): linear near the centre, and a logarithm far from it.

    A fit overshoots at a jump, and the inverse would raise that to a power. So beyond the training
    targets, from `low` to `high`, the inverse levels off, about a fifth further out.
    """

    center: float
    width: float
    gain: float
    low: float
    high: float

    def __call__(self, y: Array) -> Array:
        return self.gain * np.arcsinh((y - self.center) / self.width)

    def inverse(self, outputs: Array) -> Array:
        """A model's outputs, in the units of the target."""
        levelled, _ = self._levelled(outputs)
        return self.center + self.width * np.sinh(levelled)

    def inverse_slope(self, outputs: Array) -> Array:
        """The derivative of `inverse`, which carries a standard error into the target's units."""
        levelled, slope = self._levelled(outputs)
        return self.width / self.gain * np.cosh(levelled) * slope

    def widened(self, y: Array) -> Self:
        """A copy whose range holds the targets y too."""
        return replace(self, low=min(self.low, float(y.min())), high=max(self.high, float(y.max())))

    def _levelled(self, outputs: Array) -> tuple[Array, Array]:
        """outputs/gain, levelling off outside the training range, and the slope of that bend."""
        lowest, highest = self(np.array([self.low, self.high]))
        inside = np.clip(outputs, lowest, highest)
        beyond = (outputs - inside) / self.gain
        share = _OVERSHOOT / (_OVERSHOOT + np.abs(beyond))
        return inside / self.gain + share * beyond, share**2


@dataclass(frozen=True, eq=False)
class OutputScaling:
    """The scaling of several outputs, by which they count alike in tuning, whatever their units.

    Each has its own `TargetScaling`, or None, and is then brought to mean 0 and variance 1.
    """

    scalings: list[TargetScaling | None]
    centers: Array
    spreads: Array

    def __call__(self, y: Array) -> Array:
        scaled = np.array(y, float)
        for column, scaling in self._own_scalings():
            scaled[:, column] = scaling(y[:, column])
        return (scaled - self.centers) / self.spreads

    def inverse(self, outputs: Array) -> Array:
        """A model's outputs, in the units of the targets."""
        targets = self.centers + self.spreads * outputs
        for column, scaling in self._own_scalings():
            targets[:, column] = scaling.inverse(targets[:, column])
        return targets

    def inverse_slope(self, outputs: Array) -> Array:
        """The derivative of each column of `inverse`, in its own output."""
        unstandardised = self.centers + self.spreads * outputs
        slopes = np.ones_like(unstandardised)
        for column, scaling in self._own_scalings():
            slopes[:, column] = scaling.inverse_slope(unstandardised[:, column])
        return self.spreads * slopes

    def widened(self, y: Array) -> Self:
        """A copy whose ranges hold the targets y too."""
        scalings = list(self.scalings)
        for column, scaling in self._own_scalings():
            scalings[column] = scaling.widened(y[:, column])
        return replace(self, scalings=scalings)

    def _own_scalings(self) -> list[tuple[int, TargetScaling]]:
        """The number of each output that has a `TargetScaling`, with that scaling."""
        return [(k, scaling) for k, scaling in enumerate(self.scalings) if scaling is not None]
