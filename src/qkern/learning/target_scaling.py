"""The monotone function of a regression's target that a model learns in its place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qkern._utils.rows import Array

_OVERSHOOT = 0.2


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
        return self.center + self.width * np.sinh(self._levelled(outputs)[0])

    def inverse_slope(self, outputs: Array) -> Array:
        levelled, slope = self._levelled(outputs)
        return self.width / self.gain * np.cosh(levelled) * slope

    def widened(self, y: Array) -> Self:
        return replace(self, low=min(self.low, float(y.min())), high=max(self.high, float(y.max())))

    def _levelled(self, outputs: Array) -> tuple[Array, Array]:
        """The argument of sinh, and its derivative by outputs/gain."""
        inside = np.clip(outputs, *self(np.array([self.low, self.high])))
        beyond = (outputs - inside) / self.gain
        share = _OVERSHOOT / (_OVERSHOOT + np.abs(beyond))
        return inside / self.gain + share * beyond, share**2


@dataclass(frozen=True, eq=False)
class OutputScaling:
    """For several outputs: each one's own `TargetScaling`, if any, and then mean 0 and variance 1.

    So they count alike in tuning, whatever their units.
    """

    scalings: list[TargetScaling | None]
    centers: Array
    spreads: Array

    def __call__(self, y: Array) -> Array:
        return (self._each(y, TargetScaling.__call__, y) - self.centers) / self.spreads

    def inverse(self, outputs: Array) -> Array:
        outputs = self.centers + self.spreads * outputs
        return self._each(outputs, TargetScaling.inverse, outputs)

    def inverse_slope(self, outputs: Array) -> Array:
        outputs = self.centers + self.spreads * outputs
        return self.spreads * self._each(
            outputs, TargetScaling.inverse_slope, np.ones_like(outputs)
        )

    def widened(self, y: Array) -> Self:
        pairs = zip(self.scalings, y.T, strict=True)
        return replace(self, scalings=[each and each.widened(column) for each, column in pairs])

    def _each(self, values: Array, method: Callable[..., Array], otherwise: Array) -> Array:
        parts = zip(self.scalings, values.T, otherwise.T, strict=True)
        return np.column_stack([method(each, own) if each else plain for each, own, plain in parts])
