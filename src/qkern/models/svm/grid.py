"""The values of C and epsilon that a support vector machine tries, in the units of its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from qkern._utils.params import Auto
from qkern.learning.data import TrainingData
from qkern.learning.target_scaling import TargetScaling
from qkern.models.targets import bulk_spread

C_GRID = (0.3, 3.0, 30.0, 300.0)
"""The values of C to try, for weights, k(x, x) and targets of size 1. The grid is not tuned."""
_EPSILON = 0.1
"""Epsilon as a share of the targets' spread. It is scikit-learn's default for a spread of 1."""
_MOST_LOGARITHMIC_EPSILON = 0.03
"""An error of 3%. Not tuned: on a log scale, a tenth of the spread could be a quarter off."""


@dataclass(frozen=True)
class SVMGrid:
    """Rising values of C, and one epsilon, which is 0 for a classifier."""

    Cs: Sequence[float]
    epsilon: float = 0.0
    unit: float = 1.0
    """The size of a regression's targets, to which the solver's tolerance is relative."""

    @classmethod
    def of(
        cls,
        data: TrainingData,
        C: float | Auto = "auto",
        epsilon: float | Auto = "auto",
        amplitude: float = 1.0,
    ) -> Self:
        """The grid for this data, and for a kernel whose k(x, x) is about `amplitude`."""
        unit = 1.0 if data.classifies else bulk_spread(data)
        if C == "auto":
            strength = float(data.weights.mean() * amplitude)
            Cs = [value * unit / strength for value in C_GRID]
        else:
            Cs = [C]
        if data.classifies:
            return cls(Cs)
        if epsilon == "auto":
            epsilon = _EPSILON * unit
            if isinstance(data.target_scaling, TargetScaling):
                epsilon = min(epsilon, _MOST_LOGARITHMIC_EPSILON * data.target_scaling.gain)
        return cls(Cs, epsilon, unit)
