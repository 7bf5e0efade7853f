"""Guessing whether rows depend on their neighbours, as in a series, and over what distance.

Independent rows that were sorted also resemble their neighbours, but only by a smooth trend. In a
series the columns wander: their second differences grow with the lag.

The thresholds are heuristic, and follow from no formula. The tables that they must tell apart are
in tests/ordered_tables.py.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from qkern._utils.rows import Array

LONGEST_GAP = 0.1
"""The longest gap between training and test rows, as a share of the rows."""

_FEWEST_ROWS = 30
"""A shorter table is never taken for a series."""
_MOST_ROWS = 2000
"""The rows that are examined at once, which bounds the time."""
_MOST_COLUMNS = 200
"""The columns that are examined, and the classes."""
_N_QUERIES = 400
"""The rows whose nearest row is looked up."""

# Levels of the autocorrelation between neighbouring rows.
_STRONG = 0.75
"""A column above this changes slowly."""
_CLEAR = 0.35
"""A series has a wandering column above this."""
_RELATED = 0.2
"""Only the columns above this are examined."""
_UNRELATED = 0.1
"""Below this, rows count as independent."""

_LONG_BLOCK = 10
"""The mean number of rows from which the blocks of a sorted table are examined one by one."""
_LAGS_IN_BLOCK = 12
"""A block's length over the longest lag that is tried in it."""
_LEAST_GROWTH = 1.1
"""How many times larger a wandering column's second differences are at a lag than at lag 1."""
_LEAST_ROUGHNESS = 1.4
"""The gain of its squared second differences, over the gain of its squared first differences."""
_WANDERING_STANDARD_ERRORS = 4.5
"""The evidence that the columns together wander. One column alone needs a standard error more."""
_FEW_LEVELS = 10
"""The most distinct values in a column that may be a category by which the rows were sorted."""
_ONE_WAY_SHARE = 0.75
"""A sweep's steps in one direction less those in the other, as a share of all its steps."""
_FEWEST_SWEEP_STEPS = 10
"""The least number of steps that a column is taken to have, so that one jump is no sweep."""
_FEWEST_ROWS_PER_COLUMN = 10
"""With fewer, a linear fit of the target would explain anything."""
_N_FIT_QUANTILES = 10
"""The parts of that fit's range, in each of which it may be off by a constant."""
_LEAST_LEAK = 0.1
"""The share of a random guess's error that a row's neighbours in time must save."""
_LEAK_STANDARD_ERRORS = 2.5
"""The evidence for that saving."""


def is_series(X: Array, y: Array, classifies: bool, rows: Array) -> bool:
    """Whether, in the order of these `rows`, neighbours would give away each other's targets."""
    return any(
        _sample_is_series(_some_columns(X, sample), y[sample], classifies)
        for sample in _row_samples(rows)
    )


def in_class_blocks(y: Array) -> bool:
    """Whether the classes come one after another. Among many, some may come in two parts."""
    n_changes = int(np.count_nonzero(np.diff(y)))
    n_classes = len(np.unique(y))
    return n_changes <= max(1, 3 * n_classes - 5)


def measure_gap(X: Array, y: Array, classifies: bool, time_ranks: Array, rows: Array) -> float:
    """The distance in `time_ranks` at which the columns or the targets are no longer correlated.

    `rows` are the indices that sort the rows by time.
    """
    gaps = []
    for sample in _row_samples(rows):
        if classifies and _joint_autocorrelation(_target_columns(y[sample], True), 1) < _RELATED:
            sample = sample[np.argsort(y[sample], kind="stable")]  # each class may be a series
        columns = _standard_ranks(_some_columns(X, sample))
        if classifies:
            columns = _centred_within(columns, y[sample])
        lag = _decorrelation_lag(columns, _target_columns(y[sample], classifies))
        if lag > 0:
            distances = np.abs(time_ranks[sample[lag:]] - time_ranks[sample[:-lag]])
            gaps.append(np.median(distances))
    return float(min(max(gaps, default=0), LONGEST_GAP * len(time_ranks)))


def _row_samples(rows: Array) -> list[Array]:
    """The sets of rows to examine, each in order.

    A short table is examined whole. A long one gives evenly spaced rows, which show a slow drift,
    and a stretch from its middle, which shows a quick one.
    """
    if len(rows) <= _MOST_ROWS:
        return [rows]
    stride = math.ceil(len(rows) / _MOST_ROWS)
    start = (len(rows) - _MOST_ROWS) // 2
    return [rows[::stride], rows[start : start + _MOST_ROWS]]


def _some_columns(X: Array, rows: Array) -> Array:
    """These rows of X, with evenly spaced columns if there are too many."""
    stride = math.ceil(X.shape[1] / _MOST_COLUMNS)
    return X[rows, ::stride]


def _sample_is_series(X: Array, y: Array, classifies: bool) -> bool:
    """Whether neighbours have related targets, a column wanders, and the two together leak."""
    differs_from_previous = np.append(True, (X[1:] != X[:-1]).any(axis=1))
    X, y = X[differs_from_previous], y[differs_from_previous]  # folds keep copies together anyway
    if len(y) < _FEWEST_ROWS:
        return False
    targets = _target_columns(y, classifies)
    if _joint_autocorrelation(targets, 1) < max(_UNRELATED, 3 / len(y) ** 0.5):
        return False

    # What a sort explains is set aside: its keys, and the means of its blocks and of the classes.
    sorted_by_class = classifies and in_class_blocks(y)
    is_key, block_ids = _sort_keys(X, y, sorted_by_class)
    target_is_key, is_free = is_key[0], ~is_key[1:]
    block_length = np.square(np.bincount(block_ids)).sum() / len(y)  # as the average row sees it
    cell_ids = block_ids
    if classifies:
        cell_ids = np.unique(block_ids * (y.max() + 1) + y, return_inverse=True)[1]
    columns = _standard_ranks(X)
    residuals = _centred_within(columns, cell_ids)[:, is_free]

    wanders = _wandering_columns(residuals, block_ids, block_length)
    if classifies and wanders.any():  # taking off the classes' means puts steps into a trend
        with_class_means = _centred_within(columns, block_ids)[:, is_free]
        wanders &= _wandering_columns(with_class_means, block_ids, block_length)
    # Rows that are nearly sorted by their target need clearer evidence.
    least_correlation = _STRONG if target_is_key and not classifies else _CLEAR
    if not (_autocorrelations(residuals[:, wanders], 1) > least_correlation).any():
        return False

    longest_gap = max(2, LONGEST_GAP * block_length)
    gap = min(_decorrelation_lag(residuals[:, wanders], targets), longest_gap)
    if sorted_by_class:
        leaks, _ = _neighbour_leak(columns, targets, gap)
        return leaks
    if _is_explained_by_columns(X, targets):
        return False
    if _wandering_columns_leak(columns[:, is_free][:, wanders], targets, gap):
        return True
    leaks, _ = _neighbour_leak(columns, targets, gap)
    return leaks


def _wandering_columns_leak(wandering: Array, targets: Array, gap: float) -> bool:
    """Whether the wandering columns alone would flatter a score on random folds."""
    leaks, error_beyond_gap = _neighbour_leak(wandering, targets, gap)
    if leaks:
        return True
    # One or two such columns single out no neighbour, yet follow a slow target by chance.
    mostly_moves = (np.diff(wandering, axis=0) != 0).mean(axis=0) > 0.5
    is_slow = (_autocorrelations(wandering, 1) > _STRONG) & mostly_moves
    target_is_slow = _joint_autocorrelation(targets, 1) > 0.5
    return bool(is_slow.any() and target_is_slow and error_beyond_gap > 0.5)


def _standard_ranks(X: Array) -> Array:
    """Each column's ranks with mean 0 and variance 1, so that no unit or wild value counts."""
    ranks = rankdata(X, axis=0) - (len(X) + 1) / 2
    return ranks / np.maximum(ranks.std(axis=0), 1e-9)


def _target_columns(y: Array, classifies: bool) -> Array:
    """The target as centred columns: its ranks, or indicators of the commonest classes."""
    if not classifies:
        return _standard_ranks(y[:, None])
    commonest = np.argsort(-np.bincount(y), kind="stable")[:_MOST_COLUMNS]
    indicators = y[:, None] == commonest
    return indicators - indicators.mean(axis=0)


def _centred_within(columns: Array, group_ids: Array) -> Array:
    """The columns less the mean of each row's group."""
    sums = np.zeros((group_ids.max() + 1, columns.shape[1]))
    np.add.at(sums, group_ids, columns)
    return columns - sums[group_ids] / np.bincount(group_ids)[group_ids, None]


def _autocorrelations(columns: Array, lag: int) -> Array:
    """The correlation of each centred column with itself, `lag` rows later."""
    products = (columns[lag:] * columns[:-lag]).mean(axis=0)
    return products / (np.square(columns).mean(axis=0) + 1e-12)


def _joint_autocorrelation(columns: Array, lag: int) -> float:
    """One autocorrelation for all the centred columns, in which each counts by its variance."""
    return float((columns[lag:] * columns[:-lag]).mean() / (np.square(columns).mean() + 1e-12))


def _decorrelation_lag(columns: Array, targets: Array) -> int:
    """The lag, in rows, at which the columns or the targets are no longer autocorrelated.

    Either is enough, since a leak needs both. It is 0 if no column resembles its neighbours.
    """
    n_rows = len(targets)
    if n_rows < 4:
        return 0
    related = columns[:, _autocorrelations(columns, 1) > max(_RELATED, 3 / n_rows**0.5)]
    if related.size == 0:
        return 0
    lag = 1
    while (
        lag < LONGEST_GAP * n_rows
        and _joint_autocorrelation(related, lag) > _UNRELATED
        and _joint_autocorrelation(targets, lag) > _UNRELATED
    ):
        lag += 1 + lag // 4  # growing steps keep a long series cheap
    return lag


def _sort_keys(X: Array, y: Array, sorted_by_class: bool) -> tuple[Array, Array]:
    """Find what the rows were sorted by, or what an experiment's plan stepped through.

    It returns a mask of those keys over y and then the columns of X, and each row's block: a long
    run of rows in which the sort keys are constant.
    """
    values = np.column_stack([y, X])
    goes_up = values[1:] > values[:-1]
    goes_down = values[1:] < values[:-1]
    step_signs = goes_up.astype(int) - goes_down
    n_levels = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    is_key, block_ids = _nested_sort_keys(step_signs, n_levels, sorted_by_class)
    return is_key | _planned_columns(values, step_signs, n_levels), block_ids


def _nested_sort_keys(
    step_signs: Array, n_levels: Array, sorted_by_class: bool
) -> tuple[Array, Array]:
    """The keys of a sort by several columns, as a mask, and the block of each row.

    The keys are found from the outermost: each is in order among the rows that tie on the earlier
    keys. `step_signs` has +1, 0 or −1 for each step from a row to the next, with the target first.
    """
    n_rows = len(step_signs) + 1
    # Sorted categories come once each, in any order. The indicator of one changes twice.
    most_changes = np.where(n_levels <= _FEW_LEVELS, np.maximum(n_levels - 1, 2), 0)
    is_key = np.zeros(step_signs.shape[1], bool)
    is_key[0] = sorted_by_class
    is_tied: Array = np.count_nonzero(step_signs[:, is_key], axis=1) == 0
    stays_in_block = is_tied
    while is_tied.sum() >= _LONG_BLOCK:
        signs_in_ties = step_signs * is_tied[:, None]
        tie_starts = np.flatnonzero(np.append(True, ~is_tied[1:]))
        changes = np.add.reduceat(np.abs(signs_in_ties), tie_starts)
        is_monotone = (signs_in_ties > 0).any(axis=0) != (signs_in_ties < 0).any(axis=0)
        extra_changes = np.maximum(changes - most_changes, 0).sum(axis=0)  # of appended rows
        is_category = (most_changes > 0) & (extra_changes <= 2 + len(tie_starts) // 5)
        may_be_next = changes.any(axis=0) & (is_monotone | is_category)
        if not may_be_next.any():
            break

        # The column that changes least often is the outermost.
        key = np.flatnonzero(may_be_next)[changes.sum(axis=0)[may_be_next].argmin()]
        is_key[key] = True
        is_tied = is_tied & (step_signs[:, key] == 0)
        changes_only_with_keys = ~(step_signs * is_tied[:, None]).any(axis=0)
        is_key |= may_be_next & changes_only_with_keys
        n_blocks = np.count_nonzero(~is_tied) + 1
        key_is_target = key == 0
        if not key_is_target and _LONG_BLOCK * n_blocks <= n_rows:
            stays_in_block = is_tied
    return is_key, np.append(0, np.cumsum(~stays_in_block))


def _planned_columns(values: Array, step_signs: Array, n_levels: Array) -> Array:
    """A mask of the columns that look like an experiment's settings. The target is column 0.

    A sweep goes one way and starts again, and the experiment's other settings stay put meanwhile.
    """
    n_rows = len(values)
    n_moves = np.count_nonzero(step_signs, axis=0)
    net_moves = np.abs(step_signs.sum(axis=0))
    is_sweep = net_moves > _ONE_WAY_SHARE * np.maximum(n_moves, _FEWEST_SWEEP_STEPS)
    is_sweep |= [_repeats_exactly(column) for column in values.T]
    is_still = n_moves < n_rows / 2
    sweeps_a_grid = is_sweep & ~is_still & (n_levels < n_rows / 2)
    target_is_still = is_still[0]
    if sweeps_a_grid.any() and not target_is_still:
        return is_sweep | is_still
    return is_sweep


def _repeats_exactly(column: Array) -> bool:
    """Whether the column is periodic, in that its first half occurs again further on."""
    first_half = column[: len(column) // 2]
    return column.tobytes().find(first_half.tobytes(), 1) > 0


def _wandering_columns(columns: Array, block_ids: Array, block_length: float) -> Array:
    """A mask of the columns that move within the blocks like a random walk, not a trend."""
    wanders = np.zeros(columns.shape[1], bool)
    is_related = _autocorrelations(columns, 1) > _RELATED
    if not is_related.any():
        return wanders
    related = columns[:, is_related]
    longest_lag = max(3, int(block_length / _LAGS_IN_BLOCK))
    for lag in np.unique(np.geomspace(2, longest_lag, 5).astype(int)):
        # The rows that have `lag` rows of their own block on either side.
        rows = lag + np.flatnonzero(block_ids[: -2 * lag] == block_ids[2 * lag :])
        if len(rows) < _FEWEST_ROWS / 2:
            break
        wanders[is_related] |= _second_differences_grow(related, rows, lag)
    return wanders


def _second_differences_grow(columns: Array, rows: Array, lag: int) -> Array:
    """For each column, whether its second differences are clearly larger at `lag` than at 1."""
    near_first, near = _differences(columns, rows, 1)
    far_first, far = _differences(columns, rows, lag)
    # A walk's second differences gain twice what its first do, and a trend's next to nothing.
    second_gain = np.square(far).mean(axis=0) - np.square(near).mean(axis=0)
    is_rough = second_gain > _LEAST_ROUGHNESS * (far_first - near_first)
    grows = is_rough & (far.mean(axis=0) > _LEAST_GROWTH * near.mean(axis=0))

    growth = far - near
    most_grow = grows.sum() > len(grows) / 2
    if most_grow and _is_clearly_positive(growth.mean(axis=1), _WANDERING_STANDARD_ERRORS):
        return grows
    return grows & _is_clearly_positive(growth, _WANDERING_STANDARD_ERRORS + 1)


def _differences(columns: Array, rows: Array, lag: int) -> tuple[Array, Array]:
    """At `rows`, each column's mean squared first difference and absolute second differences."""
    forward = columns[rows + lag] - columns[rows]
    backward = columns[rows] - columns[rows - lag]
    return np.square([forward, backward]).mean(axis=(0, 1)), np.abs(forward - backward)


def _is_clearly_positive(values: Array, standard_errors: float) -> Array:
    """Whether the mean over the rows is above 0 by `standard_errors` times its standard error."""
    return values.mean(axis=0) * len(values) ** 0.5 > standard_errors * values.std(axis=0) + 1e-9


def _is_explained_by_columns(X: Array, targets: Array) -> bool:
    """Whether neighbours share nothing of their targets but a function of one sum of columns.

    Rows that were sorted by such a sum, as by a model's score, are independent all the same.
    """
    if _FEWEST_ROWS_PER_COLUMN * X.shape[1] > len(X):
        return False
    X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
    X = X - X.mean(axis=0)
    fitted = X @ np.linalg.lstsq(X, targets)[0]
    residuals = targets - fitted
    # Taking off the residuals' mean in each quantile of the fit allows for a curved function.
    quantiles = (rankdata(fitted, "ordinal", axis=0).astype(int) - 1) * _N_FIT_QUANTILES // len(X)
    unexplained = np.hstack(
        [_centred_within(residuals[:, [k]], quantiles[:, k]) for k in range(targets.shape[1])]
    )
    return _joint_autocorrelation(unexplained, 1) < max(_UNRELATED, 2 / len(X) ** 0.5)


def _neighbour_leak(columns: Array, targets: Array, gap: float) -> tuple[bool, float]:
    """Whether the nearest row predicts clearly worse once the rows within the gap are hidden.

    It also returns the error with those rows hidden, where a row drawn at random has an error of 1.
    """
    queries = np.unique(np.linspace(0, len(columns) - 1, _N_QUERIES).astype(int))
    distances = cdist(columns[queries], columns, "sqeuclidean")
    distances += 1e-9 * np.random.default_rng(0).random(len(columns))  # ties favour no time
    lags = np.abs(queries[:, None] - np.arange(len(columns)))
    random_error = 2 * np.square(targets).sum(axis=1).mean()

    def errors_beyond(hidden_lag: float) -> Array:
        nearest = np.where(lags <= hidden_lag, np.inf, distances).argmin(axis=1)
        return np.square(targets[nearest] - targets[queries]).sum(axis=1) / random_error

    errors_when_hidden = errors_beyond(gap)
    saved = errors_when_hidden - errors_beyond(0)
    leaks = saved.mean() > _LEAST_LEAK and _is_clearly_positive(saved, _LEAK_STANDARD_ERRORS)
    return bool(leaks), float(errors_when_hidden.mean())
