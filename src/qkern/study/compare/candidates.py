"""The kernels that each SVM of a comparison chooses among, given its training rows."""

from typing import Any

import numpy as np
from sklearn.base import clone

from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.radial import RadialKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.trained import TrainedKernel
from qkern.models.default_kernels import (
    BANDWIDTHS,
    NUMBERS,
    default_kernels,
    without_flags,
)
from qkern.models.targets import robust_targets
from qkern.selection.data import TrainingData
from qkern.study.search.search import search_kernel

_TRAINING_ROWS, _TRAINING_STEPS = 300, 20
_SEARCH_ROWS, _SEARCH_BUDGET = 200, 36


def gaussian(data: TrainingData, seed: int) -> list[Kernel]:
    """As many widths as there are default kernels, over at least the range that they span."""
    count = sum(
        len(family.candidates) for family in default_kernels(data) if family.name != NUMBERS
    )
    standard = Scaling.robust(data.X)
    grids = [(standard, np.geomspace(BANDWIDTHS[0], 4 if count < 10 else 16, count).tolist())]
    grids += [(numbers, BANDWIDTHS)] if (numbers := without_flags(data.X, standard)) else []
    # Between near rows, the chain kernel of bandwidth b/√d is a Gaussian of width √(2d)/b.
    return [
        GaussianKernel(2**0.5 * scaling.spread(data.X) / bandwidth, scaling=scaling)
        for scaling, bandwidths in grids
        for bandwidth in bandwidths
    ]


def weighted(data: TrainingData, seed: int) -> Kernel:
    """The default projected kernel with no circuit, or its weights would look like a gain."""
    return RadialKernel(weights="auto", scaling=Scaling.ranked(data.X))


def trained(start: Kernel, data: TrainingData, seed: int) -> list[Kernel]:
    """A width for each column. The Gaussian gets this too, or it alone would look like a gain."""
    most_rows = int(_TRAINING_ROWS / max(1, data.X.shape[1] / 40) ** 0.5)
    start = start.but(scaling=Scaling.robust(data.X))
    kernel = TrainedKernel(start, max_rows=most_rows, max_iter=_TRAINING_STEPS, random_state=seed)
    scales = np.outer(
        [0.3, 0.6, 1.2], kernel.fit_job(robust_targets(data.sorted())).run().bandwidths_
    )
    return [clone(kernel.kernel_).set_params(scaling__scale=scale) for scale in scales]


def searched(data: TrainingData, seed: int) -> list[Kernel]:
    rows: dict[str, Any] = {"task": data.task, "sample_weight": data.weights, "groups": data.groups}
    rows |= {"max_rows": _SEARCH_ROWS, "random_state": seed}
    return [search_kernel(data.X, data.y, budget=_SEARCH_BUDGET, **rows).kernel]
