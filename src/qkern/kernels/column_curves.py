"""The rules by which `Scaling.robust` and `Scaling.ranked` reshape one column.

Every rule is a rising function, so values keep their order. The limits are not tuned. Tighter
ones tame more outliers, and bend more of the columns that have none.
"""

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.knots import Curve

_BULK_QUANTILES = np.array([0.01, 0.1, 0.9, 0.99])
"""The bulk is the middle 98% of a column, as far as that lies near the middle 80%."""
_BULK_SPANS = 3
"""How near, in spans of the middle 80%. For normal values that is 9 standard deviations out."""
_LINEAR_DEVIATIONS = 3.0
"""The standard deviations of the bulk within which nothing is shrunk: 99.7% of normal values."""
_TAIL_DEVIATIONS = 4.0
"""The room that a tail gets beyond those. A normal value passes 3 + 4 once in 4e11 draws."""
_ROUNDING = 1e-12
"""Two values that differ by a smaller share of their size are the same but for rounding."""
# A value is a level, as of a rating, if it has at least this many rows and this percentage of all.
_LEVEL_ROWS = 3
_LEVEL_PERCENT = 1
_RANK_QUANTILES = (np.arange(23) + 0.4999) / 23
"""Where ranks get knots: at the middles of 23 equal shares. Just short of them, so that none ties
with a row's own rank, where rounding would choose between two values."""


def _narrow_gaps(values: Array, counts: Array) -> Curve:
    """The curve that narrows a column's very wide gaps between neighbouring `values`.

    The values are distinct and sorted, and `counts` has the rows of each. A code such as −999 can
    hold too many rows to be a tail, and would still flatten the rest. No gap is left over four
    times the span that typical gaps would fill.
    """
    gaps = np.diff(values)
    widest = _widest_plain_gap(values, gaps, counts)
    if widest is None:
        return Curve(values, values)
    # A value is an outlier if it lies more than this margin outside the quartiles.
    margin = 2 * widest
    quarter = len(values) // 4
    past_margin = np.maximum(values[quarter] - values, values - values[-1 - quarter]) - margin
    has_outliers = max(past_margin[0], past_margin[-1]) > 0
    if gaps.max() <= widest and not has_outliers:
        return Curve(values, values)

    # The part of a gap past the margin counts by its logarithm, so outlying clusters stay tight.
    inner_ends = np.minimum(past_margin[1:], past_margin[:-1])
    inner_parts = np.minimum(gaps, np.maximum(-inner_ends, 0))
    outlying_parts = gaps - inner_parts
    gaps = inner_parts + margin * np.log1p(outlying_parts / (margin + np.maximum(inner_ends, 0)))
    # A wide gap then levels off smoothly, towards twice the widest plain one.
    is_wide = gaps > widest
    gaps[is_wide] = widest * (2 - widest / gaps[is_wide])

    # The gaps are summed outwards from the middle value, which stays where it is.
    middle = len(values) // 2
    below = np.cumsum(gaps[:middle][::-1])[::-1]
    above = np.cumsum(gaps[middle:])
    return Curve(values, values[middle] + np.concatenate([-below, [0], above]))


def _widest_plain_gap(values: Array, gaps: Array, counts: Array) -> float | None:
    """The widest gap that needs no narrowing: twice the span that median gaps would fill.

    It is None for a column of one or two values, which has no typical gap.
    """
    is_real = gaps > _ROUNDING * np.abs(values[1:])
    n_gaps = np.count_nonzero(is_real)
    if n_gaps < 2:
        return None
    middle = (n_gaps - 1) // 2
    median_gap = np.partition(gaps[is_real], middle)[middle]
    # Two levels must stay apart however far off the others are, so their gap sets a limit too:
    # the span that such gaps would fill, and at least four of them.
    is_level = counts >= max(_LEVEL_ROWS, counts.sum() * _LEVEL_PERCENT / 100)
    closest_levels = gaps[is_real & is_level[1:] & is_level[:-1]].min(initial=np.inf)
    return n_gaps * min(2 * median_gap, max(1, 4 / n_gaps) * closest_levels)


def clip_to_bulk(column: Array) -> Curve:
    """Narrow a column's gaps and clip it to its bulk, in place. Returns the narrowing curve."""
    ordered = np.sort(column)
    first_of_value = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
    counts = np.diff(first_of_value, append=len(column))
    curve = _narrow_gaps(ordered[first_of_value], counts)

    quantiles = ordered[(_BULK_QUANTILES * (len(column) - 1)).round().astype(int)]
    if not curve.is_identity:
        column[:] = np.interp(column, curve.values, curve.images)
        quantiles = np.interp(quantiles, curve.values, curve.images)
    low, inner_low, inner_high, high = quantiles
    if inner_low < inner_high:
        margin = _BULK_SPANS * (inner_high - inner_low)
        low = max(low, inner_low - margin)
        high = min(high, inner_high + margin)
    if low < high:  # or else nearly all rows have one value, and the few others are all there is
        column.clip(low, high, out=column)
    return curve


def shrink_tails(curve: Curve, center: float, scale: float) -> Curve:
    """The curve with each tail that is too long shrunk linearly, to end 7 deviations out.

    `center` and `scale` standardise the bulk of the curve's images.
    """
    images = curve.images
    for side, end in ((-1, images[0]), (1, images[-1])):
        tail_deviations = side * (end - center) * scale - _LINEAR_DEVIATIONS
        if tail_deviations > _TAIL_DEVIATIONS:
            tail_start = center + side * _LINEAR_DEVIATIONS / scale
            shrunk = tail_start + (images - tail_start) * (_TAIL_DEVIATIONS / tail_deviations)
            is_in_tail = side * (images - tail_start) > 0
            images = np.where(is_in_tail, shrunk, images)
    return Curve(curve.values, images)


def flag_factors(curves: list[Curve], scales: Array) -> Array:
    """A factor on each column's standard scale, which is under 1 for rare flags.

    A flag is a column of two values. At variance 1 they lie 2 apart if the flag is even, and ever
    further as it grows rare, so the flags of many categories would swamp the other columns. A rare
    flag's span is cut to 1, unless all flags together would then count for less than one column.
    """
    is_two_valued = np.array([len(curve.images) == 2 for curve in curves])
    all_spans = np.array([np.ptp(curve.images) for curve in curves]) * scales
    is_flag = is_two_valued & (all_spans > 0)
    spans = all_spans[is_flag]
    factors = np.ones(len(curves))
    if len(spans):
        cut_spans = np.maximum(8 / spans**2, 1)  # from 2 for an even flag, down to 1
        factors[is_flag] = np.maximum(cut_spans / spans, len(spans) ** -0.5)
    return factors


def rank_knots(column: Array, required_values: Array, weights: Array) -> Array:
    """Knots of shape (2, knots) that take a column to its ranks, with mean 0 and variance 1.

    They stand at some quantiles, and at the `required_values`. A column of under three values has
    no use for ranks, and gets zeros for them.
    """
    values, value_of_row = np.unique(column, return_inverse=True)
    shares = np.bincount(value_of_row, weights) / weights.sum()
    mid_ranks = np.cumsum(shares) - shares / 2
    quantiles = values[mid_ranks.searchsorted(_RANK_QUANTILES).clip(max=len(values) - 1)]
    knot_values = np.union1d(quantiles, required_values)
    if len(values) < 3:
        return np.array([knot_values, np.zeros_like(knot_values)])
    # Ranks are uniform on [0, 1], with mean 1/2 and variance 1/12.
    return np.array([knot_values, (np.interp(knot_values, values, mid_ranks) - 0.5) * 12**0.5])
