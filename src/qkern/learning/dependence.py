"""Whether rows depend on their neighbours, as in a series, and how far that reaches.

Independent rows that were sorted also resemble their neighbours, but only by a smooth trend. In a
series the columns wander: their second differences grow with the lag.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from qkern._utils.rows import Array

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _QUERIES = 30, 2000, 200, 400
_STRONG, _CLEAR, _RELATED, _UNRELATED = 0.75, 0.35, 0.2, 0.1
"""Correlations between neighbours."""
_LONG_BLOCK, _LAGS_IN_BLOCK = 10, 12
_GROWTH, _ROUGH, _SURE = 1.1, 1.4, 4.5
_FEW_LEVELS, _ONE_WAY = 10, 0.75
_LEAK = 0.1
"""The share of a guess's error that the neighbours must save."""
LONGEST_GAP = 0.1
"""As a share of the rows."""


def is_series(X: Array, y: Array, classifies: bool, rows: Array) -> bool:
    """Whether, in the order of these `rows`, neighbours would give away each other's targets."""
    return any(_is_series(_some_columns(X, view), y[view], classifies) for view in _views(rows))


def in_class_blocks(y: Array) -> bool:
    """Whether the classes come one after another. Among many, some may come in two parts."""
    return int(np.count_nonzero(np.diff(y))) <= max(1, 3 * len(np.unique(y)) - 5)


def measure_reach(X: Array, y: Array, classifies: bool, places: Array, rows: Array) -> float:
    """The distance in `places` at which the columns or the targets are unrelated.

    `rows` are sorted by place.
    """
    reaches = []
    for view in _views(rows):
        if classifies and _correlation(_targets(y[view], True), 1) < _RELATED:
            view = view[np.argsort(y[view], kind="stable")]  # each class may be a series
        columns, targets = _ranks(_some_columns(X, view)), _targets(y[view], classifies)
        columns = _centred(columns, y[view]) if classifies else columns
        if lag := _reach(columns, targets):
            reaches.append(np.median(np.abs(places[view[lag:]] - places[view[:-lag]])))
    return float(min(max(reaches, default=0), LONGEST_GAP * len(places)))


def _views(rows: Array) -> list[Array]:
    """Of a long table, rows from all over it and a stretch from its middle."""
    if len(rows) <= _MOST_ROWS:
        return [rows]
    start = (len(rows) - _MOST_ROWS) // 2
    return [rows[:: -(-len(rows) // _MOST_ROWS)], rows[start : start + _MOST_ROWS]]


def _some_columns(X: Array, rows: Array) -> Array:
    return X[rows, :: -(-X.shape[1] // _MOST_COLUMNS)]


def _is_series(X: Array, y: Array, classifies: bool) -> bool:
    is_new = np.append(True, (X[1:] != X[:-1]).any(axis=1))  # copies are linked anyway
    X, y = X[is_new], y[is_new]
    if len(y) < _FEWEST_ROWS:
        return False
    targets = _targets(y, classifies)
    if _correlation(targets, 1) < max(_UNRELATED, 3 / len(y) ** 0.5):
        return False
    by_class = classifies and in_class_blocks(y)
    is_key, blocks = _sort_keys(X, y, by_class)
    columns, is_free = _ranks(X), ~is_key[1:]
    kinds = np.unique(blocks * (y.max() + 1) + y, return_inverse=True)[1] if classifies else blocks
    free = _centred(columns, kinds)[:, is_free]
    length = np.square(np.bincount(blocks)).sum() / len(y)
    wanders = _wandering(free, blocks, length)
    if classifies and wanders.any():  # taking off the classes' means puts steps into a trend
        wanders &= _wandering(_centred(columns, blocks)[:, is_free], blocks, length)
    # Rows that are nearly sorted by their target need clearer evidence.
    least = _STRONG if not classifies and is_key[0] else _CLEAR
    if not (_correlations(free[:, wanders], 1) > least).any():
        return False
    serial = columns[:, is_free][:, wanders]
    gap = min(_reach(free[:, wanders], targets), max(2, LONGEST_GAP * length))
    if by_class:
        return _hiding_neighbours(columns, targets, gap)[0]
    if _is_explained(X, targets):
        return False
    leaks, error = _hiding_neighbours(serial, targets, gap)
    # One or two such columns single out no neighbour, yet follow a slow target by chance.
    is_slow = (_correlations(serial, 1) > _STRONG) & ((np.diff(serial, axis=0) != 0).mean(0) > 0.5)
    by_chance = is_slow.any() and _correlation(targets, 1) > 0.5 and error > 0.5
    return bool(leaks or by_chance or _hiding_neighbours(columns, targets, gap)[0])


def _ranks(X: Array) -> Array:
    """With mean 0 and variance 1, so that neither units nor wild values count."""
    ranks = rankdata(X, axis=0) - (len(X) + 1) / 2
    return ranks / np.maximum(ranks.std(axis=0), 1e-9)


def _targets(y: Array, classifies: bool) -> Array:
    if not classifies:
        return _ranks(y[:, None])
    flags = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:_MOST_COLUMNS]
    return flags - flags.mean(axis=0)


def _centred(columns: Array, kinds: Array) -> Array:
    sums = np.zeros((kinds.max() + 1, columns.shape[1]))
    np.add.at(sums, kinds, columns)
    return columns - sums[kinds] / np.bincount(kinds)[kinds, None]


def _correlations(columns: Array, lag: int) -> Array:
    """Of each centred column with itself, so many rows later."""
    products = (columns[lag:] * columns[:-lag]).mean(axis=0)
    return products / (np.square(columns).mean(axis=0) + 1e-12)


def _correlation(columns: Array, lag: int) -> float:
    """Of the centred columns together."""
    return float((columns[lag:] * columns[:-lag]).mean() / (np.square(columns).mean() + 1e-12))


def _reach(columns: Array, targets: Array) -> int:
    """In rows. A leak needs both the columns and the targets to be related."""
    if len(targets) < 4:
        return 0
    columns = columns[:, _correlations(columns, 1) > max(_RELATED, 3 / len(targets) ** 0.5)]
    if not columns.size:
        return 0
    lag = 1
    while lag < LONGEST_GAP * len(targets) and all(
        _correlation(part, lag) > _UNRELATED for part in (columns, targets)
    ):
        lag += 1 + lag // 4
    return lag


def _sort_keys(X: Array, y: Array, by_class: bool) -> tuple[Array, Array]:
    """Which of y and the columns the rows were sorted or planned by, and their long blocks."""
    values = np.column_stack([y, X])
    signs = 1 * (values[1:] > values[:-1]) - (values[1:] < values[:-1])
    levels = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    # Sorted categories come once each, in any order. The indicator of one changes twice.
    most_changes = np.where(levels <= _FEW_LEVELS, np.maximum(levels - 1, 2), 0)
    is_key = np.append(by_class, np.zeros(X.shape[1], bool))
    is_tied: Array = np.count_nonzero(signs[:, is_key], axis=1) == 0
    is_in_block = is_tied
    while is_tied.sum() >= _LONG_BLOCK:
        within = signs * is_tied[:, None]
        starts = np.flatnonzero(np.append(True, ~is_tied[1:]))
        changes = np.add.reduceat(np.abs(within), starts)
        is_monotone = (within > 0).any(axis=0) != (within < 0).any(axis=0)
        extra = np.maximum(changes - most_changes, 0).sum(axis=0)  # of a few appended rows
        is_category = (most_changes > 0) & (extra <= 2 + len(starts) // 5)
        is_next = changes.any(axis=0) & (is_monotone | is_category)
        if not is_next.any():
            break
        key = np.flatnonzero(is_next)[changes.sum(axis=0)[is_next].argmin()]
        is_key[key], is_tied = True, is_tied & (signs[:, key] == 0)
        is_key |= is_next & ~(signs * is_tied[:, None]).any(axis=0)
        if key and _LONG_BLOCK * (np.count_nonzero(~is_tied) + 1) <= len(y):
            is_in_block = is_tied
    # A sweep goes one way and starts again. An experiment's other settings stay put meanwhile.
    moves = np.count_nonzero(signs, axis=0)
    is_sweep = np.abs(signs.sum(axis=0)) > _ONE_WAY * np.maximum(moves, _LONG_BLOCK)
    is_sweep |= [_is_periodic(column) for column in values.T]
    is_still = 2 * moves < len(y)
    if not is_still[0] and (is_sweep & ~is_still & (2 * levels < len(y))).any():
        is_key |= is_still
    return is_key | is_sweep, np.append(0, np.cumsum(~is_in_block))


def _is_periodic(column: Array) -> bool:
    return column.tobytes().find(column[: len(column) // 2].tobytes(), 1) > 0


def _wandering(columns: Array, blocks: Array, length: float) -> Array:
    """Whether each column's second differences grow with the lag, as a trend's would not."""
    found, is_related = np.zeros(columns.shape[1], bool), _correlations(columns, 1) > _RELATED
    columns, longest = columns[:, is_related], max(3, int(length / _LAGS_IN_BLOCK))
    for lag in np.unique(np.geomspace(2, longest, 5).astype(int)) if is_related.any() else ():
        rows = lag + np.flatnonzero(blocks[: -2 * lag] == blocks[2 * lag :])
        if len(rows) < _FEWEST_ROWS / 2:
            break
        steps = [
            (columns[rows + h] - columns[rows], columns[rows] - columns[rows - h]) for h in (1, lag)
        ]
        near, far = (np.abs(after - before) for after, before in steps)
        slopes = [np.square(step).mean(axis=(0, 1)) for step in steps]
        # A walk's second differences gain twice what its first do, and a trend's next to nothing.
        is_rough = np.square(far).mean(0) - np.square(near).mean(0) > _ROUGH * (
            slopes[1] - slopes[0]
        )
        grows = is_rough & (far.mean(axis=0) > _GROWTH * near.mean(axis=0))
        together = _is_sure((far - near).mean(axis=1), _SURE) and 2 * grows.sum() > len(grows)
        found[is_related] |= grows & (together | _is_sure(far - near, _SURE + 1))
    return found


def _is_sure(gains: Array, errors: float) -> Array:
    """Whether the mean is so many standard errors above 0."""
    return gains.mean(axis=0) * len(gains) ** 0.5 > errors * gains.std(axis=0) + 1e-9


def _is_explained(X: Array, targets: Array) -> bool:
    """Whether neighbours share nothing of their targets but a function of one sum of columns."""
    if _LONG_BLOCK * X.shape[1] > len(X):
        return False
    X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
    X = X - X.mean(axis=0)
    fitted = X @ np.linalg.lstsq(X, targets)[0]
    parts = (rankdata(fitted, "ordinal", axis=0).astype(int) - 1) * _LONG_BLOCK // len(X)
    left = [_centred((targets - fitted)[:, [k]], parts[:, k]) for k in range(targets.shape[1])]
    return _correlation(np.hstack(left), 1) < max(_UNRELATED, 2 / len(X) ** 0.5)


def _hiding_neighbours(columns: Array, targets: Array, gap: float) -> tuple[bool, float]:
    """Whether the nearest row predicts clearly worse from beyond the gap, and its error there.

    The error of a row that is drawn at random is 1.
    """
    rows = np.unique(np.linspace(0, len(columns) - 1, _QUERIES).astype(int))
    distances = cdist(columns[rows], columns, "sqeuclidean")
    distances += 1e-9 * np.random.default_rng(0).random(len(columns))  # ties favour no place
    lags, errors = np.abs(rows[:, None] - np.arange(len(columns))), []
    for hidden in (0, gap):
        nearest = np.where(lags <= hidden, np.inf, distances).argmin(axis=1)
        errors.append(np.square(targets[nearest] - targets[rows]).sum(axis=1))
    near, far = np.array(errors) / (2 * np.square(targets).sum(axis=1).mean())
    return bool((far - near).mean() > _LEAK and _is_sure(far - near, 2.5)), float(far.mean())
