"""The step from raw columns to the numbers that a map encodes."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from qkern._utils.params import Configurable, parametrized
from qkern._utils.rows import Array

_MOST_DEVIATIONS = 6


@parametrized
class Scaling(Configurable):
    """x ↦ ((clip(x, *bounds) − center) · scale) @ projection.

    `center`, `scale` and each of the two `bounds` are numbers, or hold one for each column.
    `projection` is a matrix of a row per column. All are constructor parameters, so a scaling
    survives `clone`.
    """

    center: Any = 0.0
    _: KW_ONLY
    scale: Any = 1.0
    projection: Any = None
    bounds: Any = None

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

    @classmethod
    def robust(cls, X: Array, weights: Array | None = None) -> Self:
        """`standard` on the bulk of each column, with bounds at six of its standard deviations.

        The bulk is the middle 98%, as far as it lies within three spans of the middle 80%. So
        outliers neither flatten a column nor turn a qubit round and round.
        """
        low, lower, upper, high = np.quantile(X, [0.01, 0.1, 0.9, 0.99], axis=0, method="nearest")
        reach = np.where(lower < upper, 3 * (upper - lower), np.inf)
        low, high = np.maximum(low, lower - reach), np.minimum(high, upper + reach)
        bulk = cls.standard(np.where(low < high, np.clip(X, low, high), X), weights)
        half = np.divide(_MOST_DEVIATIONS, bulk.scale, where=bulk.scale > 0, out=0 * bulk.scale)
        return bulk.but(bounds=(bulk.center - half, bulk.center + half))

    def __call__(self, X: Array) -> Array:
        for values in (self.center, self.scale):
            if np.ndim(values) and np.shape(values) != X.shape[1:]:
                raise ValueError(
                    f"This scaling was made for {len(values)} columns; got {X.shape[1]}."
                )
        scaled = (X if self.bounds is None else X.clip(*self.bounds)) - np.asarray(self.center)
        scaled *= np.asarray(self.scale)
        return scaled if self.projection is None else scaled @ np.asarray(self.projection)
