"""Whether equal rows are copies, or repeat as independent draws of a few levels would."""

import math

import numpy as np

from qkern._utils.rows import Array

# These limits are not tuned. Looser ones take more copies for chance, so that a row may be tested
# on after its duplicate was trained on. Tighter ones put more unrelated rows in one fold.
_FEW_DISTINCT_ROWS = 8
"""A table with no more distinct rows is a design of a few levels, whatever its columns are."""
_MANY_REPEATS = 8
"""A design whose rows occur this often, on average, was drawn from and not copied."""
_SLACK = 3
"""The factor by which equal rows may outnumber what chance gives, since related columns agree more
often than their own frequencies say. It also bounds how sparse a lone column's grid may be."""
_TRIED_COLUMNS = 12
"""The most columns in which near misses are counted, as each takes a sort."""
_TRUSTED_ESTIMATES = 3
"""How many of the largest estimates count. A column that the others fix has no near misses."""


def repeat_by_chance(distinct: Array, counts: Array) -> bool:
    """Whether chance explains the equal rows of a table, so that new rows will repeat them too.

    `distinct` holds the table's different rows, and `counts` how often each occurs.
    """
    n_rows = counts.sum()
    if len(distinct) in (1, n_rows):
        return False
    columns = _level_codes(distinct)
    n_combinations = math.prod(_n_levels(column) for column in columns)
    is_full_design = len(distinct) <= _FEW_DISTINCT_ROWS or 2 * len(distinct) >= n_combinations
    if is_full_design and _MANY_REPEATS * len(distinct) <= n_rows:
        return True
    if len(columns) == 1:  # every other row is a near miss, so those tell nothing
        return _is_on_grid(distinct) and bool(_SLACK * len(distinct) <= n_rows)
    return _pairs(counts) <= _SLACK * _equal_pairs_by_chance(columns, counts)


def _is_on_grid(distinct: Array) -> bool:
    """Whether the values of the one varying column fill much of an even grid, as ratings do."""
    values = np.unique(distinct[:, np.ptp(distinct, axis=0).argmax()])
    return bool(np.ptp(values) <= _SLACK * len(values) * np.diff(values).min())


def _equal_pairs_by_chance(columns: list[Array], counts: Array) -> float:
    """An estimate of how many pairs of rows would be equal if no row were a copy.

    Chance that makes equal rows also makes near misses, which differ in just one column. If two
    rows agree in that column with probability p, there are p/(1 − p) equal pairs for each near
    miss. Copies come with no such near misses.
    """
    # A row's hash is a sum over its columns, so taking one term away hashes all the others.
    multipliers = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64)
    terms = np.array(columns, np.uint64) * multipliers[:, None]
    hashes = terms.sum(axis=0)

    equal_pairs = _pairs(counts)
    all_pairs = _pairs(counts.sum())
    recurring = [k for k, column in enumerate(columns) if 2 * _n_levels(column) <= len(counts)]
    estimates = [0.0]
    for k in recurring[:: 1 + len(recurring) // _TRIED_COLUMNS]:
        _, other_columns = np.unique(hashes - terms[k], return_inverse=True)
        near_misses = _pairs(np.bincount(other_columns, counts)) - equal_pairs
        agreement = _pairs(np.bincount(columns[k], counts)) / all_pairs
        estimates.append(near_misses * agreement / (1 - agreement))
    return float(np.mean(sorted(estimates)[-_TRUSTED_ESTIMATES:]))


def _pairs(counts: Array) -> float:
    """The number of pairs within sets of these sizes."""
    return float(np.sum(counts * (counts - 1.0)) / 2)


def _n_levels(codes: Array) -> int:
    return int(codes.max()) + 1


def _level_codes(distinct: Array) -> list[Array]:
    """Each varying column as numbers from 0. The indicators of one category become one column."""
    columns: list[Array] = []
    last_is_of_flags = False
    for values in distinct.T:
        levels, codes = np.unique(values, return_inverse=True)
        if len(levels) == 1:
            continue
        is_flag = len(levels) == 2
        # Neighbouring flags that are never set together are levels of one category.
        if is_flag and last_is_of_flags and not columns[-1][codes == 1].any():
            columns[-1] += codes * _n_levels(columns[-1])
        else:
            columns.append(codes)
            last_is_of_flags = is_flag
    return columns
