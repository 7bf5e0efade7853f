"""The step from raw columns to the numbers that a map encodes."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import Configurable, parametrized
from qkern._utils.rows import Array, as_rows
from qkern.kernels.column_curves import clip_to_bulk, flag_factors, rank_knots, shrink_tails
from qkern.kernels.knots import interpolate, knots_through, stack_knots

_CONSTANT_SPREAD = 1e-14
"""A column whose standard deviation is a smaller share of its size varies only by rounding."""
_LONGEST_ARC = 1.75 * np.pi
"""The most that a column's range may turn a qubit. It leaves an eighth of a turn between the two
ends. Not tuned: it trades keeping them apart against using the whole circle."""
_LIMIT_SHARPNESS = 16
"""The p of the smooth limit (1 + x^p)^(−1/p). An arc of 3/4 of the longest loses under 0.1%."""
_CHANCE_GAP = 7 * 2 * np.pi
"""n uniform angles leave a gap of this over n once in e⁷ draws."""
_LARGEST_ANGLE = 1e100
"""Maps multiply two angles, and the product must stay far below the largest float, 1e308."""
_RANKED_ROWS = 20_000
"""The most rows among which ranks are taken. At this size a rank's standard error is under
0.004."""
_SPREAD_ROWS = 5000
"""The most rows that `spread` looks at. They give a normal column's deviation to about 1%."""


@parametrized
class Scaling(Configurable):
    """x ↦ ((g(clip(x, *bounds)) − center) · scale) @ projection.

    `center`, `scale` and each of the two `bounds` are numbers, or hold one for each column.
    `projection` is a matrix of a row per column. g is the identity, or else piecewise linear
    through `knots`, of shape (columns, 2, knots): rising values of x, and those of g. Past its
    ends g has slope 1, and a column that needs fewer knots repeats its last. All are constructor
    parameters, so a scaling survives `clone`.
    """

    # Each is a number, a list or an array, as the user gave it. `__call__` checks their shapes.
    center: Any = 0.0
    _: KW_ONLY
    scale: Any = 1.0
    projection: Any = None
    bounds: Any = None
    knots: Any = None

    @classmethod
    def standard(cls, X: Array, weights: Array | None = None) -> Self:
        """To mean 0 and variance 1 on the rows X. A constant column becomes 0 for every row."""
        X = as_rows(X)
        size = np.maximum(X.max(axis=0), -X.min(axis=0))
        size[size == 0] = 1
        # All is in units of each column's size, as squares of raw values could overflow or vanish.
        deviations = X / size
        mean = np.average(deviations, axis=0, weights=weights)
        deviations -= mean
        squares = np.square(deviations, out=deviations)
        spread = np.sqrt(np.average(squares, axis=0, weights=weights))
        varies = (spread > _CONSTANT_SPREAD) & (np.ptp(X, axis=0) > 0)
        scale = np.divide(1 / size, spread, where=varies, out=np.zeros_like(size))
        return cls(center=mean * size, scale=scale)

    @classmethod
    def robust(cls, X: Array, weights: Array | None = None) -> Self:
        """`standard` on the bulk of each column, strictly rising, and bounded by the rows X.

        Wide gaps between values, and gaps among outliers, are narrowed. A tail that still reaches
        past 7 standard deviations of the bulk is shrunk, from 3 on, to end there. So outliers
        neither flatten a column nor merge. The bulk is the middle 98%, within three spans of the
        middle 80%.

        Rare flags, such as those of many categories, get less than variance 1 each.
        """
        X = as_rows(X)
        bulk = X.copy()
        curves = [clip_to_bulk(column) for column in bulk.T]
        standard = cls.standard(bulk, weights)
        scales = standard.scale * flag_factors(curves, standard.scale)
        curves = [
            shrink_tails(curve, center, scale)
            for curve, center, scale in zip(curves, standard.center, scales, strict=True)
        ]
        bounds = X.min(axis=0), X.max(axis=0)
        return standard.but(scale=scales, bounds=bounds, knots=knots_through(curves))

    @classmethod
    def ranked(cls, X: Array, weights: Array | None = None, share: float = 0.5) -> Self:
        """A mean of `robust` and, with this share, the values' ranks, spread to variance 1.

        Ranks spread out a skewed column, and the rest keeps some of its distances. Columns of two
        values are as in `robust`.
        """
        X = as_rows(X)
        return cls.robust(X, weights).towards_ranks(X, weights, share)

    def towards_ranks(self, X: Array, weights: Array | None, share: float = 0.5) -> Self:
        """The `ranked` scaling of the rows X, from this one, which is their `robust` scaling."""
        step = 1 + len(X) // _RANKED_ROWS
        columns = np.ascontiguousarray(X[::step].T)
        weights = np.ones(columns.shape[1]) if weights is None else weights[::step]
        # The new knots include this scaling's own, so that they follow it exactly.
        own_knots = np.transpose(self.bounds) if self.knots is None else self.knots[:, 0]
        knots_of_columns = [
            rank_knots(column, required_values, weights)
            for column, required_values in zip(columns, own_knots, strict=True)
        ]
        knots = stack_knots(knots_of_columns)
        values, ranks = knots[:, 0], knots[:, 1]
        robust = self(values.T).T
        has_ranks = ranks.any(axis=1, keepdims=True)
        knots[:, 1] = np.where(has_ranks, robust + share * (ranks - robust), robust)
        varies = self.scale > 0
        return type(self)(scale=varies.astype(float), bounds=self.bounds, knots=knots)

    @classmethod
    def angles(cls, X: Array) -> Self:
        """Only bounds: the range of the rows X, or 0 and 2π where it misses those by chance."""
        X = as_rows(X)
        slack = min(_CHANCE_GAP / len(X), 1)
        low, high = X.min(axis=0), X.max(axis=0)
        low = np.where(low < slack, np.minimum(low, 0), low)
        high = np.where(high > 2 * np.pi - slack, np.maximum(high, 2 * np.pi), high)
        return cls(bounds=tuple(np.clip([low, high], -_LARGEST_ANGLE, _LARGEST_ANGLE)))

    def spread(self, X: Array) -> float:
        """The root of the scaled columns' total variance, and at least 1."""
        sample = X[:: 1 + len(X) // _SPREAD_ROWS]
        total_variance = self(sample).var(axis=0).sum()
        return float(max(1, total_variance) ** 0.5)

    def widened(self, X: Array) -> Self:
        """A copy whose bounds, if it has any, hold the rows X too."""
        if self.bounds is None:
            return self
        low, high = self.bounds
        return self.but(bounds=(np.minimum(low, X.min(axis=0)), np.maximum(high, X.max(axis=0))))

    def within_a_turn(self, rate: ArrayLike) -> Self:
        """A copy, scaled down where a column times `rate` would turn a qubit until its ends met.

        The limit is smooth, so that a scale can be trained through it.
        """
        scaled_bounds = self.but(projection=None)(np.array(self.bounds))
        arcs = np.abs(rate) * np.ptp(scaled_bounds, axis=0)
        excess = (1 + (arcs / _LONGEST_ARC) ** _LIMIT_SHARPNESS) ** (1 / _LIMIT_SHARPNESS)
        return self.but(scale=self.scale / excess)

    def __call__(self, X: Array) -> Array:
        self._require_width(X)
        if self.bounds is not None:
            low, high = self.bounds
            X = np.minimum(np.maximum(X, low), high)
        if self.knots is not None:
            X = interpolate(X, self.knots)
        scaled = X - np.asarray(self.center)
        scaled *= np.asarray(self.scale)
        if self.projection is None:
            return scaled
        return scaled @ np.asarray(self.projection)

    def _require_width(self, X: Array) -> None:
        """Refuse rows of another number of columns than the scaling was made for."""
        per_column = [self.center, self.scale]
        if self.bounds is not None:
            per_column.extend(self.bounds)
        for values in per_column:
            if np.asarray(values).shape not in ((), X.shape[1:]):
                raise ValueError(
                    f"This scaling was made for {len(values)} columns; got {X.shape[1]}."
                )
