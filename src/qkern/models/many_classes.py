"""Tuning on some of a target's many classes."""

from dataclasses import replace

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData

_NEIGHBOURHOODS = 3


def near_classes(
    data: TrainingData, most: int, rng: np.random.Generator
) -> tuple[Array, TrainingData]:
    """The numbers of the rows to tune on, and their data: of at most so many classes.

    They are a few neighbourhoods. Classes drawn at random would lie far apart, and favour too
    smooth a kernel.
    """
    if data.classes is None or len(np.unique(data.y)) <= most:
        return np.arange(len(data)), data
    counts = np.bincount(data.y, minlength=data.n_classes)
    means = np.zeros((data.n_classes, data.X.shape[1]))
    np.add.at(means, data.y, Scaling.robust(data.X)(data.X) / counts[data.y, None])
    is_free = np.ones(data.n_classes, bool)
    for seed in rng.choice(data.y, _NEIGHBOURHOODS):
        distances = np.square(means - means[seed]).sum(axis=1).round(9)
        # A class of one row can never be predicted when that is held out.
        order = np.lexsort((distances, -np.minimum(counts, 2), ~is_free))
        is_free[order[: most // _NEIGHBOURHOODS]] = False
    near = data.take(rows := np.flatnonzero(~is_free[data.y]))
    codes, y = np.unique(near.y, return_inverse=True)
    groups = near.groups if near.groups is not None and np.ptp(near.groups) else None
    return rows, replace(near, y=y, strata=y, groups=groups, classes=data.classes[codes])
