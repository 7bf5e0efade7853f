"""How much a model's outputs depend on each column."""

from collections.abc import Callable, Sequence

import numpy as np

from qkern._utils.parts import replace
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.base import Backend
from qkern.backends.simulator.backend import Simulator
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator

# Not tuned. More rows give steadier importances, for a larger model file or a longer wait.
_KEPT_VALUES = 100_000
"""The cells of training rows that a model keeps for its importances: 0.8 MB."""
_FEWEST_KEPT_ROWS = 100
_PREDICTIONS_IN_ALL = 20_000
"""The shuffled rows that are predicted, over all the sets of columns."""
_FEWEST_ROWS_A_SET = 24
_MOST_ROWS = 1000
"""The most rows that are kept, and that are shuffled for one set of columns."""
_BATCH_VALUES = 2**21
"""The cells of shuffled rows that are held at once: 16 MB."""
_NO_CHANGE = 1e-20
"""A total squared change, in units of the largest output, that is only rounding error."""


def rows_for_importances(data: TrainingData) -> Array:
    """The sample of its training rows that a model keeps, to compute importances on request."""
    n_rows = int(np.clip(_KEPT_VALUES // data.X.shape[1], _FEWEST_KEPT_ROWS, _MOST_ROWS))
    return data.X[data.subsample(n_rows, generator(0))]


def without_noise(kernel: Kernel) -> Kernel:
    """The kernel on an exact simulator. The original keeps its backend."""
    if kernel.exact:
        return kernel
    return replace(kernel, lambda part: Simulator() if isinstance(part, Backend) else None)


def shuffle_importances(
    outputs_of: Callable[[Array], Array], X: Array, sets: Sequence[Sequence[int] | Array]
) -> Array:
    """For each set of columns, its share of the mean squared change when it comes from another row.

    These are Sobol's total effects, scaled to sum to 1. They are all 0 if nothing changes.
    """
    rng = generator(0)
    n_rows = int(np.clip(_PREDICTIONS_IN_ALL // len(sets), _FEWEST_ROWS_A_SET, _MOST_ROWS))
    rows = X[np.resize(rng.permutation(len(X)), n_rows)]  # some repeat, if X has too few
    before = outputs_of(rows)
    unit = np.abs(before).max() or 1.0  # squares of the raw values could overflow
    changes = []
    for batch in spans(len(sets), _BATCH_VALUES // rows.size):
        tables = np.tile(rows, (batch.stop - batch.start, 1, 1))
        for table, columns in zip(tables, sets[batch], strict=True):
            donors = _donor_rows(X[:, columns], n_rows, rng)
            table[:, columns] = X[np.ix_(donors, columns)]
        outputs = outputs_of(tables.reshape(-1, X.shape[1]))
        for after in outputs.reshape(len(tables), *before.shape):
            changes.append(np.square((after - before) / unit).sum())
    total = sum(changes)
    if total > _NO_CHANGE:
        return np.array(changes) / total
    return np.zeros(len(sets))


def _donor_rows(values: Array, count: int, rng: np.random.Generator) -> Array:
    """The numbers of `count` rows at even quantiles of these values, in a random order.

    A few random rows would not cover the values' range.
    """
    ranks = ((np.arange(count) + 0.5) * len(values) / count).astype(int)
    return np.lexsort(values.T)[rng.permutation(ranks)]
