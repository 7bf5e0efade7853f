"""Whether equal rows are copies, or repeat as independent draws of a few levels would."""

import math

import numpy as np

from qkern._utils.rows import Array

_MANY_REPEATS, _FEW_LEVELS = 8, 8
_TRIED_COLUMNS = 12
_SLACK = 3
"""Related columns agree more often than their own frequencies say."""


def repeat_by_chance(distinct: Array, counts: Array) -> bool:
    """For the different rows, and how often each occurs. If so, new rows will repeat them too.

    Chance that makes equal rows also makes rows that differ in just one column, in a ratio that the
    column's frequencies give. Copies come with no such near misses.
    """
    if len(distinct) in (1, n_rows := counts.sum()):
        return False
    codes = _codes(distinct)
    levels = [int(column.max()) + 1 for column in codes]
    is_full = len(distinct) <= _FEW_LEVELS or 2 * len(distinct) >= math.prod(levels)
    if is_full and _MANY_REPEATS * len(distinct) <= n_rows:
        return True
    if len(codes) == 1:  # every other row is a near miss, so the levels must be on a grid
        values = np.unique(distinct[:, np.ptp(distinct, axis=0).argmax()])
        is_grid = np.ptp(values) <= _SLACK * len(values) * np.diff(values).min()
        return bool(is_grid and _SLACK * len(distinct) <= n_rows)
    factors = np.random.default_rng(0).integers(2**63, size=len(codes), dtype=np.uint64)
    terms = np.array(codes, np.uint64) * factors[:, None]
    hashes, equal, expected = terms.sum(axis=0), _pairs(counts), [0.0]
    few = [k for k, count in enumerate(levels) if 2 * count <= len(distinct)]
    for k in few[:: 1 + len(few) // _TRIED_COLUMNS]:
        others = np.unique(hashes - terms[k], return_inverse=True)[1]
        agreement = _pairs(np.bincount(codes[k], counts)) / _pairs(n_rows)
        near_misses = _pairs(np.bincount(others, counts)) - equal
        expected.append(near_misses * agreement / (1 - agreement))
    return bool(equal <= _SLACK * np.mean(sorted(expected)[-3:]))


def _pairs(counts: Array) -> float:
    return float(np.sum(counts * (counts - 1.0)) / 2)


def _codes(distinct: Array) -> list[Array]:
    """Each varying column as numbers from 0. The indicators of one category become one column."""
    columns: list[Array] = []
    is_open = False
    for values in distinct.T:
        levels, codes = np.unique(values, return_inverse=True)
        if len(levels) == 2 and is_open and not columns[-1][codes == 1].any():
            columns[-1] += codes * (columns[-1].max() + 1)
        elif len(levels) > 1:
            columns.append(codes)
            is_open = len(levels) == 2
    return columns
