"""A piecewise linear function of each column, as the `knots` of a `Scaling`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.jit import compiled
from qkern._utils.rows import Array, writable

_MOST_KNOTS = 128
"""The knots that a column may have. Not tuned: more follow a curve more closely, but
finding a value's piece compares it with every knot."""
_WIDEST_PIECES = 16
"""The number of widest pieces, on each axis, that are kept when knots are thinned. Their ends take
up to half of the knots."""
_SLOPE_ROUNDING = 1e-6
"""A piece whose slope is within this of 1 has not been bent."""


class Curve(NamedTuple):
    """A rising function of one column, at each of that column's distinct values."""

    values: Array
    images: Array
    """The very same array as `values`, if the function is the identity."""

    @property
    def is_identity(self) -> bool:
        return self.images is self.values


def knots_through(curves: Sequence[Curve]) -> Array | None:
    """The knots that follow each column's curve, or None if every curve is the identity."""
    if all(curve.is_identity for curve in curves):
        return None
    return stack_knots([_corners(curve) for curve in curves])


def stack_knots(columns: Sequence[Array]) -> Array:
    """One array of shape (columns, 2, knots), from each column's own of shape (2, knots).

    A column with fewer knots than the others repeats its last.
    """
    places = np.arange(max(column.shape[1] for column in columns))
    return np.stack([column.take(places, axis=1, mode="clip") for column in columns])


def interpolate(X: ArrayLike, knots: ArrayLike) -> Array:
    """Each column of X through its piecewise linear function, which has slope 1 past its ends."""
    X, knots = writable(X), writable(knots)
    # The compiled loop checks no bounds.
    if X.ndim != 2 or knots.ndim != 3 or knots.shape[:2] != (X.shape[1], 2) or not knots.size:
        raise ValueError(
            f"knots must have the shape (columns, 2, knots); got {knots.shape}, for rows of shape "
            f"{X.shape}."
        )
    return _interpolate(X, knots)


def _corners(curve: Curve) -> Array:
    """The knots of one curve: its two ends, and the ends of each piece whose slope is under 1."""
    values, images = curve
    if curve.is_identity:
        ends = values[[0, -1]]
        return np.array([ends, ends])
    is_bent = np.diff(images) < (1 - _SLOPE_ROUNDING) * np.diff(values)
    is_corner = np.append(True, is_bent) | np.append(is_bent, True)
    corners = np.array([values, images])[:, is_corner]
    return corners if corners.shape[1] <= _MOST_KNOTS else _thinned(corners)


def _thinned(knots: Array) -> Array:
    """At most _MOST_KNOTS of the knots: the ends of the widest pieces, and an even choice."""
    widest_starts = np.argsort(np.diff(knots))[:, -_WIDEST_PIECES:].ravel()
    n_even = _MOST_KNOTS - 2 * len(widest_starts)
    even = np.linspace(0, knots.shape[1] - 1, n_even).astype(int)
    return knots[:, np.unique(np.concatenate([even, widest_starts, widest_starts + 1]))]


@compiled
def _interpolate(X: Array, knots: Array) -> Array:
    """The loop of `interpolate`."""
    out = np.empty(X.shape)
    for column in range(X.shape[1]):
        values, images = knots[column, 0], knots[column, 1]
        # The current piece covers [start, stop), and is the line through (origin, image).
        start, stop = np.inf, -np.inf
        origin, image, slope = 0.0, 0.0, 1.0
        for row in range(len(X)):
            x = X[row, column]
            if not start <= x < stop:  # most rows lie on the same piece as the last
                n_below = 0
                for value in values:
                    n_below += value <= x
                left_knot = max(n_below - 1, 0)
                origin, image = values[left_knot], images[left_knot]
                start = origin if n_below > 0 else -np.inf
                stop = values[n_below] if n_below < len(values) else np.inf
                slope = 1.0
                if 0 < n_below < len(values):
                    slope = (images[n_below] - image) / (stop - start)
            out[row, column] = image + (x - origin) * slope
    return out
