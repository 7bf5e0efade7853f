"""Folds for rows that are ordered in time.

- `time_ranks` gives, for each row, the number of rows that are earlier. Rows of one time share it.
- `gap` is the distance in time ranks up to which rows depend on each other.
- `cluster_ids` numbers the sets of rows that must stay on one side of a split: groups, and copies.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from qkern._utils.rows import Array, row_order
from qkern.learning.dependence import in_class_blocks, is_series, measure_gap
from qkern.learning.splitting import Fold

_FIRST_TRAINING_SHARE = 0.3
"""The earliest rows, which forward folds only train on. Not tuned: a larger share gives the first
fold a better model, and leaves fewer rows to test."""
_LEAST_TESTED_SHARE = _FIRST_TRAINING_SHARE / 3
"""Forward folds drop the gap if it would leave less than this to test. Not tuned."""
_FEWEST_CLUSTERS = 8
"""The fewest clusters for a standard error. With 8, Student's 95% interval is a fifth wider than
the normal one."""


def time_ranks_of(times: Array) -> Array:
    """The rows' time ranks: for each row, how many are earlier.

    So a gap is a number of the table's rows, even in a sample of them.
    """
    are_date_objects = times.dtype == object and len(times) > 0 and hasattr(times[0], "isoformat")
    if are_date_objects and (times == times).all():  # a missing date does not equal itself
        times = _renumbered(times)
    if times.dtype.kind not in "biufmM" or not np.isfinite(times).all():
        raise ValueError(
            "order needs a number or a datetime for each row, with none missing. Convert text "
            "with pandas.to_datetime, or give order=True for the rows' own order."
        )
    _, time_of_row, rows_per_time = np.unique(times, return_inverse=True, return_counts=True)
    n_earlier = np.cumsum(rows_per_time) - rows_per_time
    return n_earlier[time_of_row].astype(float)


def detected_order(
    X: Array, y: Array, classifies: bool, groups: Array | None, times: Array | None = None
) -> Array | None:
    """The rows' time ranks if the rows look like a series, and otherwise None.

    The order that is tried is that of `times`, or else the one in which the rows stand. Where the
    classes come one after another, each class is a series of its own over the same span of time.
    """
    rows = np.arange(len(y)) if times is None else argsort_by_time(X, y, times)
    examined = rows
    if groups is not None:
        # What neighbours within a group share never straddles a split.
        starts_a_group = np.append(True, np.diff(groups[rows]) != 0)
        examined = rows[starts_a_group]
    if not is_series(X, y, classifies, examined):
        return None

    time_ranks = rows.astype(float) if times is None else time_ranks_of(times)
    if classifies and in_class_blocks(y[rows]):
        for label in np.unique(y):
            in_class = y == label
            ranks_in_class = rankdata(time_ranks[in_class], "min") - 0.5
            time_ranks[in_class] = ranks_in_class * len(y) / in_class.sum()
    return time_ranks


def gap_of(X: Array, y: Array, classifies: bool, time_ranks: Array) -> float:
    """The gap to leave between training and test rows, as the autocorrelations show it."""
    return measure_gap(X, y, classifies, time_ranks, argsort_by_time(X, y, time_ranks))


def argsort_by_time(X: Array, y: Array, times: Array) -> Array:
    """The indices that sort the rows by time.

    Rows of one time are shuffled, in a way that does not depend on the order that they came in.
    """
    rows = row_order(times, X, y)
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[np.argsort(times[rows], kind="stable")]


def _time_blocks(time_ranks: Array, n_blocks: int) -> Array:
    """Each row's block, among at most `n_blocks` stretches of time with about equally many rows.

    The blocks are numbered from 0 in order of time. Rows of one time are in one block.
    """
    n_earlier = time_ranks_of(time_ranks)  # the ranks may be those of a larger table
    return _renumbered(n_earlier * n_blocks // len(time_ranks))


def independent_blocks(time_ranks: Array, gap: float, cluster_ids: Array) -> Array:
    """Each row's block, where a standard error may take the blocks as independent observations.

    A block is a stretch of time twice as long as the gap, or shorter if that would leave too few.
    A cluster goes whole to the block of its earliest row.
    """
    block_length = max(2 * gap, 1)
    n_wanted = max(int(np.ptp(time_ranks) // block_length) + 1, _FEWEST_CLUSTERS)
    block_ids = _time_blocks(time_ranks, n_wanted)
    n_blocks = block_ids.max() + 1
    n_clusters = cluster_ids.max() + 1

    first_block_of_cluster = np.full(n_clusters, n_wanted)
    np.minimum.at(first_block_of_cluster, cluster_ids, block_ids)
    joined_ids = _renumbered(first_block_of_cluster[cluster_ids])
    if joined_ids.max() + 1 >= min(_FEWEST_CLUSTERS, n_blocks):
        return joined_ids

    # The clusters span the time, as the ids of a panel do, so nearly all start in one block.
    # Then the clusters or the blocks serve alone. The fewer give the more cautious interval.
    if _FEWEST_CLUSTERS <= n_clusters < n_blocks:
        return cluster_ids
    return block_ids


def block_folds(time_ranks: Array, gap: float, cluster_ids: Array, n_folds: int) -> list[Fold]:
    """Blocked cross-validation: each stretch of time is tested once, with training on both sides.

    A fold does not train on the rows within the gap, nor on those in a tested row's cluster. If
    the clusters take half of some fold's training rows, as where groups span the whole time, there
    are no folds.
    """
    block_ids = _time_blocks(time_ranks, n_folds)
    folds = []
    for block in range(block_ids.max() + 1):
        test = np.flatnonzero(block_ids == block)
        is_before = time_ranks < time_ranks[test].min() - gap
        is_after = time_ranks > time_ranks[test].max() + gap
        is_beyond_gap = is_before | is_after
        in_tested_cluster = np.isin(cluster_ids, cluster_ids[test])
        train = np.flatnonzero(is_beyond_gap & ~in_tested_cluster)
        if len(train) <= is_beyond_gap.sum() / 2:
            return []
        folds.append((train, test))
    return folds


def forward_folds(
    time_ranks: Array,
    gap: float,
    cluster_ids: Array,
    y: Array,
    n_folds: int,
    rng: np.random.Generator,
) -> Iterator[Fold]:
    """Forward chaining: each fold tests a stretch of time, and trains on what is before the gap.

    Testing starts once the training rows' targets vary. No fold trains on a tested row's cluster.
    Where clusters span the time, as the ids of a panel do, that would leave little to train on.
    A fold then tests a random half of the clusters, and trains on the other half.
    """
    in_time_order = np.argsort(time_ranks, kind="stable")
    varied_at = _time_when_targets_vary(time_ranks[in_time_order], y[in_time_order])
    if varied_at is None:
        return
    if (time_ranks > varied_at + gap).mean() < _LEAST_TESTED_SHARE:
        gap = 0
    earliest_test = time_ranks[in_time_order[int(_FIRST_TRAINING_SHARE * len(y))]]
    testable = np.flatnonzero((time_ranks >= earliest_test) & (time_ranks > varied_at + gap))
    if len(testable) == 0:
        return

    block_ids = _time_blocks(time_ranks[testable], n_folds)
    half_of_cluster = rng.permutation(cluster_ids.max() + 1) % 2
    for block in range(block_ids.max() + 1):
        test = testable[block_ids == block]
        earlier = np.flatnonzero(time_ranks < time_ranks[test].min() - gap)
        in_tested_cluster = np.isin(cluster_ids[earlier], cluster_ids[test])
        if in_tested_cluster.sum() > len(earlier) / 2:
            tested_half = block % 2
            test = test[half_of_cluster[cluster_ids[test]] == tested_half]
            in_tested_cluster = np.isin(cluster_ids[earlier], cluster_ids[test])
        train = earlier[~in_tested_cluster]
        if len(test) > 0 and len(train) > 0 and np.ptp(y[train]) > 0:
            yield train, test


def _time_when_targets_vary(sorted_ranks: Array, sorted_y: Array) -> float | None:
    """The time rank by which a tenth of the targets that differ from the first one have appeared.

    A single such row would be too little to learn from. It is None if the target is constant.
    """
    differing = np.flatnonzero(sorted_y != sorted_y[0])
    if len(differing) == 0:
        return None
    n_needed = max(1, len(differing) // 10)
    return float(sorted_ranks[differing[n_needed - 1]])


def _renumbered(values: Array) -> Array:
    """0, 1, 2, … in place of the distinct values, in their order."""
    return np.unique(values, return_inverse=True)[1]
