"""The monotone function of a regression's target that a model learns in its place."""

from dataclasses import dataclass

import numpy as np

from qkern._utils.rows import Array


@dataclass(frozen=True)
class TargetScaling:
    """y ↦ gain·asinh((y − center)/width): linear near the centre, and a logarithm far from it.

    Outside the training targets, from `low` to `high`, it goes on in a straight line. So a
    prediction that overshoots is not raised to a power.
    """

    center: float
    width: float
    gain: float
    low: float
    high: float

    def __call__(self, y: Array) -> Array:
        inside = np.clip(y, self.low, self.high)
        offsets = inside - self.center
        beyond = (y - inside) / np.hypot(self.width, offsets)
        return self.gain * (np.arcsinh(offsets / self.width) + beyond)

    def inverse(self, outputs: Array) -> Array:
        inside = self._inside(outputs)
        beyond = (outputs - inside) * self.inverse_slope(outputs)
        return self.center + self.width * np.sinh(inside / self.gain) + beyond

    def inverse_slope(self, outputs: Array) -> Array:
        return self.width / self.gain * np.cosh(self._inside(outputs) / self.gain)

    def _inside(self, outputs: Array) -> Array:
        return np.clip(outputs, *self(np.array([self.low, self.high])))
