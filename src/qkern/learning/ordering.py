"""Each row's place in time, and folds that follow it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata

from qkern._utils.rows import Array, row_order
from qkern.learning.dependence import in_class_blocks, is_series, measure_reach
from qkern.learning.splitting import Fold

_FIRST_TRAINING = 0.3
_FEWEST_CLUSTERS = 8


def places_of(times: Array) -> Array:
    """For each row, how many are earlier. So a gap is a number of rows, also in a sample."""
    if times.dtype == object and len(times) and hasattr(times[0], "isoformat"):
        times = np.unique(times, return_inverse=True)[1] if (times == times).all() else times
    if times.dtype.kind not in "biufmM" or not np.isfinite(times).all():
        raise ValueError(
            "order needs a number or a datetime for each row, with none missing. Convert text "
            "with pandas.to_datetime, or give order=True for the rows' own order."
        )
    _, ranks, counts = np.unique(times, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[ranks].astype(float)


def detected_order(
    X: Array, y: Array, classifies: bool, groups: Array | None, times: Array | None = None
) -> Array | None:
    """The places by `times` or else as the rows stand, if rows depend on their neighbours there.

    Where the classes come one after another, each is a series of its own over the same time.
    """
    rows = np.arange(len(y)) if times is None else by_place(X, y, times)
    # What neighbours within a group share never straddles a split.
    apart = rows if groups is None else rows[np.append(True, np.diff(groups[rows]) != 0)]
    if not is_series(X, y, classifies, apart):
        return None
    places = rows.astype(float) if times is None else places_of(times)
    if classifies and in_class_blocks(y[rows]):
        for own in (y == label for label in np.unique(y)):
            places[own] = (rankdata(places[own], "min") - 0.5) * len(y) / own.sum()
    return places


def reach_of(X: Array, y: Array, classifies: bool, places: Array) -> float:
    return measure_reach(X, y, classifies, places, by_place(X, y, places))


def by_place(X: Array, y: Array, places: Array) -> Array:
    """Rows that share a place are shuffled, in a way that does not depend on how they came."""
    rows = row_order(places, X, y)
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[np.argsort(places[rows], kind="stable")]


def blocks(places: Array, count: int) -> Array:
    """Numbers from 0 for at most so many stretches of about equal size. No place is cut."""
    return np.unique(places_of(places) * count // len(places), return_inverse=True)[1]


def independent_blocks(places: Array, reach: float, sets: Array) -> Array:
    """Each twice as long as the reach, unless too few would be left for a standard error.

    A set of rows goes whole to the block of its first. Sets that span the time, as the ids of a
    panel do, would leave too few: then the sets or the blocks serve alone, whichever are fewer.
    """
    count = max(int(np.ptp(places) // max(2 * reach, 1)) + 1, _FEWEST_CLUSTERS)
    numbers, first = blocks(places, count), np.full(sets.max() + 1, count)
    np.minimum.at(first, sets, numbers)
    joined = np.unique(first[sets], return_inverse=True)[1]
    if joined.max() + 1 >= min(_FEWEST_CLUSTERS, numbers.max() + 1):
        return joined
    return sets if _FEWEST_CLUSTERS <= sets.max() + 1 <= numbers.max() else numbers


def block_folds(places: Array, reach: float, sets: Array, count: int) -> list[Fold]:
    """Each stretch is held out once, with the rows within reach and those that share its `sets`.

    There are none if that leaves little to train on, as where groups span the whole time.
    """
    numbers, folds = blocks(places, count), []
    for test in (np.flatnonzero(numbers == k) for k in range(numbers.max() + 1)):
        is_far = (places < places[test].min() - reach) | (places > places[test].max() + reach)
        train = np.flatnonzero(is_far & ~np.isin(sets, sets[test]))
        if 2 * len(train) <= is_far.sum():
            return []
        folds.append((train, test))
    return folds


def forward_folds(
    places: Array, reach: float, sets: Array, y: Array, count: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """Each tests a stretch, and trains on the rows before it but for those within reach.

    Testing starts once the training rows' targets vary. Where `sets` span the time, as the ids
    of a panel do, a fold tests half of them and trains on the others.
    """
    rows = np.argsort(places, kind="stable")
    start: Any = places[rows[int(_FIRST_TRAINING * len(rows))]]
    is_other = y[rows] != y[rows[0]]
    if not is_other.any():
        return
    varied = places[rows[is_other][: max(1, is_other.sum() // 10)][-1]]
    if (places > varied + reach).mean() < _FIRST_TRAINING / 3:
        reach = 0
    if not len(later := np.flatnonzero((places >= start) & (places > varied + reach))):
        return
    numbers, halves = blocks(places[later], count), rng.permutation(sets.max() + 1)[sets] % 2
    for k in range(numbers.max() + 1):
        test = later[numbers == k]
        earlier = np.flatnonzero(places < places[test].min() - reach)
        is_shared = np.isin(sets[earlier], sets[test])
        if 2 * is_shared.sum() > len(earlier):
            test = test[halves[test] == k % 2]
            is_shared = np.isin(sets[earlier], sets[test])
        train = earlier[~is_shared]
        if len(test) and len(train) and np.ptp(y[train]):
            yield train, test
