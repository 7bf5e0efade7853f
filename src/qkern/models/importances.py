"""How much a model's outputs depend on each column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.learning.splitting import generator

_ROWS_IN_ALL, _ROWS_EACH, _BATCH_VALUES = 20_000, (24, 1000), 2**21


def shuffle_importances(outputs: Callable[[Array], Array], X: Array, sets: Sequence[Any]) -> Array:
    """For each set of columns, its share of the mean squared change when it comes from another row.

    These are Sobol's total effects, scaled to sum to 1. They are all 0 if nothing changes.
    """
    rng, count = generator(0), int(np.clip(_ROWS_IN_ALL // len(sets), *_ROWS_EACH))
    rows = X[np.resize(rng.permutation(len(X)), count)]
    before, changes = outputs(rows), []
    size = np.abs(before).max() or 1.0  # squares of the raw values could overflow
    for batch in spans(len(sets), _BATCH_VALUES // rows.size):
        shuffled = np.tile(rows, (batch.stop - batch.start, 1, 1))
        for table, columns in zip(shuffled, sets[batch], strict=True):
            table[:, columns] = X[np.ix_(_donors(X[:, columns], count, rng), columns)]
        after = outputs(shuffled.reshape(-1, X.shape[1])).reshape(len(shuffled), *before.shape)
        changes += [np.square((each - before) / size).sum() for each in after]
    total = sum(changes)
    return np.array(changes) / total if total > 1e-20 else np.zeros(len(sets))


def _donors(values: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows at even quantiles, which few random ones would not cover, in a random order."""
    places = ((np.arange(count) + 0.5) * len(values) / count).astype(int)
    return np.lexsort(values.T)[rng.permutation(places)]
