"""The monotone function of a regression's target that a model learns in its place."""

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
