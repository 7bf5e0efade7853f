"""The step from raw columns to the numbers that a map encodes."""

from typing import Any, Self

import numpy as np

from qkern.support.params import Configurable
from qkern.support.rows import Array


class Scaling(Configurable):
    """x ↦ ((x − center) · scale) @ projection.

    `center` and `scale` are numbers, or hold one for each column. `projection` is None or a matrix
    of a row per column. All are constructor parameters, so a scaling survives `clone`.
    """

    def __init__(self, center: Any = 0.0, *, scale: Any = 1.0, projection: Any = None) -> None:
        self.center = center
        self.scale = scale
        self.projection = projection

    @classmethod
    def standard(cls, X: Array, weights: Array | None = None) -> Self:
        """To mean 0 and variance 1 on the rows X. A constant column becomes 0 for every row."""
        size = np.maximum(X.max(axis=0), -X.min(axis=0))
        size[size == 0] = 1
        unit = X / size  # squares of the raw values could overflow or underflow
        mean = np.average(unit, axis=0, weights=weights)
        unit -= mean
        spread = np.sqrt(np.average(np.square(unit, out=unit), axis=0, weights=weights))
        varies = (spread > 1e-14) & (np.ptp(X, axis=0) > 0)
        return cls(mean * size, scale=np.divide(1 / size, spread, where=varies, out=0 * size))

    def __call__(self, X: Array) -> Array:
        for values in (self.center, self.scale):
            if np.ndim(values) and np.shape(values) != X.shape[1:]:
                raise ValueError(
                    f"This scaling was made for {len(values)} columns; got {X.shape[1]}."
                )
        scaled = X - np.asarray(self.center)
        scaled *= np.asarray(self.scale)
        return scaled if self.projection is None else scaled @ np.asarray(self.projection)
