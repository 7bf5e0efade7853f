"""The ridge of a least-squares fit, which is one number, or an array with one for each output."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData

Ridge: TypeAlias = float | Array

_LEAST_SINGLE_PRECISION_RIDGE = 9e-4
"""Just under the grids' 1e-3, which magnifies single precision's 1e-7 to about 1e-4."""


def usable_ridges(grid: Sequence[float] | Array, kernels: Sequence[Kernel]) -> Array:
    """The ridges of a grid that would not amplify the rounding errors of any of these kernels."""
    ridges = np.array(grid)
    if any(isinstance(kernel, Kernel) and kernel._is_rounded() for kernel in kernels):
        return ridges[ridges >= _LEAST_SINGLE_PRECISION_RIDGE]
    return ridges


def checked_ridge(name: str, ridge: ArrayLike, data: TrainingData, *, allow_zero: bool) -> Ridge:
    """The user's parameter of this name, as a number or as an array with one for each output."""
    values = np.array(ridge, float)
    is_large_enough = values >= 0 if allow_zero else values > 0
    has_right_shape = values.shape in ((), data.y.shape[1:])
    if has_right_shape and (np.isfinite(values) & is_large_enough).all():
        return values if values.ndim else float(values)
    allowed = "one number from 0" if allow_zero else "one number above 0"
    if data.y.ndim > 1:
        allowed += f", or one for each of the {data.y.shape[-1]} outputs"
    raise ValueError(f"{name} must be {allowed}; got {ridge!r}.")


def solve_by_ridge(
    solve: Callable[[float], tuple[Array, Array]], ridge: Ridge
) -> tuple[Array, Array]:
    """Each output's coefficients and bias at its own ridge. Each distinct ridge takes one solve."""
    first, *others = np.unique(ridge).tolist()
    coef, bias = solve(first)
    for value in others:
        outputs = np.equal(ridge, value)
        other_coef, other_bias = solve(value)
        coef[:, outputs] = other_coef[:, outputs]
        bias[outputs] = other_bias[outputs]
    return coef, bias


def best_ridge_per_output(
    ridges: Sequence[Ridge] | Array, predictions: Array, data: TrainingData
) -> tuple[Array, Array] | None:
    """Each output's best ridge, and the predictions by those; or None if one ridge is best for all.

    The ridge that a noisy output needs would blur a clean one. `predictions` are held out, and of
    shape (ridges, rows, outputs).
    """
    if data.y.ndim == 1:
        return None
    best = (data.weights @ np.square(predictions - data.y)).argmin(axis=0)
    if np.ptp(best) == 0:
        return None
    best_predictions = np.take_along_axis(predictions, best[None, None], axis=0)[0]
    return np.asarray(ridges)[best], best_predictions
