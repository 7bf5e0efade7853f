"""The kernels that each SVM of a comparison chooses among, given its training rows."""

from itertools import product
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.layered import AngleFeatureMap
from qkern.feature_maps.trainable import has_theta
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.periodic import PeriodicKernel
from qkern.kernels.radial import RadialKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.trained import TrainedKernel
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator
from qkern.models.defaults import (
    BANDWIDTHS,
    NUMBERS,
    default_kernels,
    look_like_angles,
    own_kernels,
    without_flags,
)
from qkern.models.targets import robust_targets
from qkern.models.tuning import likeliest
from qkern.search.space import PAIR_TERMS, SINGLE_TERMS, Design, Space

_PAULI_ROWS, _MOST_ANGLES, _FEW_LEVELS = 100, 6, 12
_MOST_PERIODIC_COLUMNS, _TRAINING_ROWS = 16, 200
_RATES, _PERIODS = (1, 2, np.pi, 4, 2 * np.pi), (0.5, 1, 2, 3, 4)
_MAP_BANDWIDTHS = (0.1, 0.25, 0.5, 1.0)


def entangling(data: TrainingData, seed: int) -> list[Kernel]:
    """The default model's kernels, but for those of product states; and others for angles."""
    kernels = [kernel for kernel in own_kernels(data) if not _is_product(kernel)]
    return kernels + _pauli_kernels(data)


def _pauli_kernels(data: TrainingData) -> list[Kernel]:
    """On raw angles a near miss scores no better than chance, so the whole family is screened."""
    levels = [len(np.unique(column)) for column in data.X.T if np.ptp(column)]
    if not (
        1 < len(levels) <= _MOST_ANGLES and min(levels) > _FEW_LEVELS and look_like_angles(data.X)
    ):
        return []
    space, graphs = Space(data.X, data.weights), ("full", "linear")[: len(levels) - 1]
    choices = product(SINGLE_TERMS, filter(None, PAIR_TERMS), graphs, (2, 1, 3))
    kernels = [space.kernel(Design(*choice, on_raw_angles=True), 1) for choice in choices]
    some = robust_targets(data.sorted())
    some = some.take(some.subsample(_PAULI_ROWS, generator(0)))
    return [kernel for kernel, _ in likeliest(kernels[1:], some)]  # the first is a default


def _is_product(kernel: Any) -> bool:
    return isinstance(kernel.feature_map, AngleFeatureMap)


def gaussian(data: TrainingData, seed: int) -> list[Kernel]:
    """As many widths as there are default kernels, over at least the range that they span."""
    standard = Scaling.robust(data.X)
    families = default_kernels(data, standard)
    count = sum(len(family.candidates) for family in families if family.name != NUMBERS)
    grids = [(standard, np.geomspace(BANDWIDTHS[0], 4 if count < 10 else 16, count).tolist())]
    grids += [(numbers, list(BANDWIDTHS))] if (numbers := without_flags(data.X, standard)) else []
    # Between near rows, the chain kernel of bandwidth b/√d is a Gaussian of width √(2d)/b.
    return [
        GaussianKernel(2**0.5 * scaling.spread(data.X) / bandwidth, scaling=scaling)
        for scaling, bandwidths in grids
        for bandwidth in bandwidths
    ]


def weighted(data: TrainingData, seed: int) -> Kernel:
    """The default projected kernel with no circuit, or its weights would look like a gain."""
    return RadialKernel(weights="auto", scaling=Scaling.ranked(data.X))


def periodic(data: TrainingData, seed: int) -> list[Kernel]:
    """The default model's product states, and periods in the columns' units or of their ranges."""
    standard, spans = Scaling.robust(data.X), np.ptp(data.X, axis=0)
    families = default_kernels(data, standard)
    kernels = [k for family in families for k in family.candidates if _is_product(k)]
    if np.count_nonzero(spans) > _MOST_PERIODIC_COLUMNS:
        maps = (AngleFeatureMap(bandwidth=2 * b / standard.spread(data.X)) for b in BANDWIDTHS)
        kernels += [FidelityKernel(feature_map, scaling=standard) for feature_map in maps]
    else:
        turn = np.divide(2 * np.pi, spans, out=0 * spans, where=spans > 0)
        scales = [count * turn for count in _PERIODS]
        scales += [rate * (spans > 0) for rate in _RATES if 2 < rate * spans.max() < 200]
        scalings = [Scaling(data.X[0], scale=scale, bounds=standard.bounds) for scale in scales]
        kernels += [PeriodicKernel(a, scaling=each) for a in (0.5, 0.0) for each in scalings]
    return [kernel for kernel, _ in likeliest(kernels, robust_targets(data.sorted()))]


def around_map(feature_map: FeatureMap, data: TrainingData, seed: int) -> list[Kernel]:
    """A user's map on the columns as they are, which wins ties; on scaled ones; and trained."""
    standard = Scaling.robust(data.X)
    scalings = [None, *(standard.but(scale=standard.scale * b) for b in _MAP_BANDWIDTHS)]
    usable = [each for each in scalings if _encodes(feature_map, each, data.X)] or [None]
    kernels: list[Kernel] = [FidelityKernel(feature_map, scaling=scaling) for scaling in usable]
    if has_theta(feature_map):
        trained = TrainedKernel(kernels[0], max_rows=_TRAINING_ROWS, random_state=seed)
        kernels.append(trained.fit_job(robust_targets(data.sorted())).run().kernel_)
    return kernels


def _encodes(feature_map: FeatureMap, scaling: Scaling | None, X: Array) -> bool:
    """A map may take only a range of values."""
    ends = np.array([X.min(axis=0), X.max(axis=0)])
    try:
        feature_map(scaling(ends) if scaling else X)
    except ValueError:
        return False
    return True
