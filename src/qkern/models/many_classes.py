"""Tuning on some of a target's many classes."""

from dataclasses import replace

import numpy as np

from qkern._utils.rows import Array
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData

_N_NEIGHBOURHOODS = 3
"""Not tuned: one neighbourhood may be untypical, and many would each hold few classes."""
_DISTANCE_DECIMALS = 9
"""Classes whose distances differ only by rounding errors tie."""


def near_classes(
    data: TrainingData, most: int, rng: np.random.Generator
) -> tuple[Array, TrainingData]:
    """The numbers of the rows to tune on, and their data, which has at most `most` classes.

    The classes are a few neighbourhoods. Classes drawn at random would lie far apart, and favour
    too smooth a kernel.
    """
    if data.classes is None or len(np.unique(data.y)) <= most:
        return np.arange(len(data)), data
    is_chosen = _choose_neighbourhoods(data, most, rng)
    rows = np.flatnonzero(is_chosen[data.y])
    near = data.take(rows)
    old_codes, new_y = np.unique(near.y, return_inverse=True)
    has_several_groups = near.groups is not None and np.ptp(near.groups) > 0
    return rows, replace(
        near,
        y=new_y,
        strata=new_y,
        groups=near.groups if has_several_groups else None,
        classes=data.classes[old_codes],
    )


def _choose_neighbourhoods(data: TrainingData, most: int, rng: np.random.Generator) -> Array:
    """For each class, whether it is among the nearest to a few random classes, by their means."""
    sizes = np.bincount(data.y, minlength=data.n_classes)
    scaled = Scaling.robust(data.X)(data.X)
    means = np.zeros((data.n_classes, data.X.shape[1]))
    np.add.at(means, data.y, scaled / sizes[data.y, None])
    is_chosen = np.zeros(data.n_classes, bool)
    for middle in rng.choice(data.y, _N_NEIGHBOURHOODS):
        distances = np.square(means - means[middle]).sum(axis=1).round(_DISTANCE_DECIMALS)
        # A class of one row can never be predicted when that is held out, so it comes late.
        nearest_first = np.lexsort((distances, -np.minimum(sizes, 2), is_chosen))
        is_chosen[nearest_first[: most // _N_NEIGHBOURHOODS]] = True
    return is_chosen
