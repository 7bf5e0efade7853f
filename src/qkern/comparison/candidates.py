"""The kernels that each SVM of a comparison chooses among, given its training rows."""

from collections.abc import Callable
from itertools import product
from typing import Any, Literal

import numpy as np

from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.layered import AngleFeatureMap
from qkern.feature_maps.trainable import has_theta
from qkern.kernels.base import Kernel, QuantumKernel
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
from qkern.models.proposing import KernelProposer
from qkern.models.targets import robust_targets
from qkern.models.tuning import likeliest
from qkern.search.space import PAIR_TERMS, SINGLE_TERMS, KernelDesign, SearchSpace

_PAULI_SCREENING_ROWS = 100
"""The rows on which up to 89 Pauli kernels are screened, which bounds the time. Not tuned."""
_MOST_ANGLE_COLUMNS = 6
"""The widest table for that screening, since each column doubles a state's size. Not tuned."""
_MOST_DISCRETE_LEVELS = 12
"""A column with no more distinct values is a count or a code, and no angle. Not tuned."""
_PAULI_REPS = (2, 1, 3)
"""The depths that are screened. The first is that of Havlíček et al."""

_FEW_WIDTHS = 10
"""Fewer Gaussian widths than this span only the default bandwidths. Not tuned."""
_LARGEST_GAUSSIAN_BANDWIDTH = 4 * BANDWIDTHS[-1]
"""The end of a longer list of widths, which gains range as well as finer steps. Not tuned."""

_MOST_PERIODIC_COLUMNS = 16
"""The widest table for `PeriodicKernel`. The default kernels have product states up to this."""
_PERIODS_IN_RANGE = (0.5, 1, 2, 3, 4)
"""The numbers of periods in a column's range that are tried."""
_RADIANS_PER_UNIT = (1, 2, np.pi, 4, 2 * np.pi)
"""The frequencies in a column's own unit that are tried: those usual in a formula or a circuit."""
_FEWEST_RADIANS = 2
"""A frequency must turn the widest column by more, or it shows no period. Not tuned."""
_MOST_RADIANS = 200
"""The most by which a frequency may turn that column. More periods are too fine to learn. Not
tuned."""

_MAP_BANDWIDTHS = (0.1, 0.25, 0.5, 1.0)
"""The factors on standardised columns that a user's map is tried at, in steps of about 2."""
_MAP_TRAINING_ROWS = 200
"""The rows on which a user's map is trained, as the time grows with their square. Not tuned."""


KernelKind = Literal["default", "entangling", "gaussian", "weighted", "periodic"]


@parametrized
class KernelsOfKind(KernelProposer):
    """The candidates of one of qkern's own models."""

    kind: KernelKind

    def propose(self, data: TrainingData) -> Kernel | list[Kernel]:
        by_kind: dict[KernelKind, Callable[[TrainingData], Any]] = {
            "default": own_kernels,
            "entangling": _entangling_kernels,
            "gaussian": _gaussian_kernels,
            "weighted": _weighted_kernel,
            "periodic": _likeliest_periodic_kernels,
        }
        return by_kind[self.kind](data)


@parametrized
class KernelsOfMap(KernelProposer):
    """The fidelity kernels of a user's map: on the raw columns, on scaled ones, and trained.

    The raw columns come first, so they win a tie. Only a map with parameters is trained.
    """

    feature_map: FeatureMap
    seed: int = 0

    def propose(self, data: TrainingData) -> list[Kernel]:
        feature_map = self.feature_map
        standard = Scaling.robust(data.X)
        scaled = [standard.but(scale=standard.scale * bandwidth) for bandwidth in _MAP_BANDWIDTHS]
        scalings = [each for each in (None, *scaled) if _can_encode(feature_map, each, data.X)]
        if not scalings:
            scalings = [None]  # so that the fit raises the map's own error
        kernels: list[Kernel] = [FidelityKernel(feature_map, scaling=each) for each in scalings]
        if has_theta(feature_map):
            trainer = TrainedKernel(kernels[0], max_rows=_MAP_TRAINING_ROWS, random_state=self.seed)
            trained = trainer.fit_job(robust_targets(data.sorted())).run()
            kernels.append(trained.kernel_)
        return kernels


def _entangling_kernels(data: TrainingData) -> list[Kernel]:
    """The quantum side's kernels: the default ones that entangle, and for angles Pauli kernels."""
    kernels = [kernel for kernel in own_kernels(data) if not _has_product_states(kernel)]
    if _are_few_continuous_angles(data.X):
        kernels += _likeliest_pauli_kernels(data)
    return kernels


def _gaussian_kernels(data: TrainingData) -> list[Kernel]:
    """Gaussian kernels, as many as the default quantum ones, so that both sides tune as much.

    Their widths cover at least the range of the quantum kernels' bandwidths.
    """
    standard = Scaling.robust(data.X)
    families = default_kernels(data, standard)
    n_widths = sum(len(family.candidates) for family in families if family.name != NUMBERS)
    largest = BANDWIDTHS[-1] if n_widths < _FEW_WIDTHS else _LARGEST_GAUSSIAN_BANDWIDTH
    bandwidths = np.geomspace(BANDWIDTHS[0], largest, n_widths).tolist()
    kernels = [_gaussian_like_chain(data.X, standard, bandwidth) for bandwidth in bandwidths]

    numbers_alone = without_flags(data.X, standard)
    if numbers_alone is not None:
        kernels += [_gaussian_like_chain(data.X, numbers_alone, each) for each in BANDWIDTHS]
    return kernels


def _weighted_kernel(data: TrainingData) -> Kernel:
    """The default projected kernel with its circuit left out, and its learned weights kept.

    Without this rival, what the weights gain would look like a gain from the circuit.
    """
    return RadialKernel(weights="auto", scaling=Scaling.ranked(data.X))


def _likeliest_periodic_kernels(data: TrainingData) -> list[Kernel]:
    """The likeliest few of the kernels that are products of cosines, as those of product states.

    They are classical rivals, so that a periodic target does not pass for a gain from entanglement.
    """
    standard = Scaling.robust(data.X)
    kernels: list[Kernel] = []
    for family in default_kernels(data, standard):
        kernels += [kernel for kernel in family.candidates if _has_product_states(kernel)]
    if np.count_nonzero(np.ptp(data.X, axis=0)) <= _MOST_PERIODIC_COLUMNS:
        kernels += _periodic_kernels(data.X, standard)
    else:
        spread = standard.spread(data.X)
        maps = [AngleFeatureMap(bandwidth=2 * bandwidth / spread) for bandwidth in BANDWIDTHS]
        kernels += [FidelityKernel(feature_map, scaling=standard) for feature_map in maps]
    return [kernel for kernel, _ in likeliest(kernels, robust_targets(data.sorted()))]


def _has_product_states(default_kernel: QuantumKernel) -> bool:
    """Whether one of the default kernels has no entangling gates."""
    return isinstance(default_kernel.feature_map, AngleFeatureMap)


def _are_few_continuous_angles(X: Array) -> bool:
    """Whether the columns that vary look like the inputs of a small circuit."""
    n_levels = [len(np.unique(column)) for column in X.T if np.ptp(column) > 0]
    if not 2 <= len(n_levels) <= _MOST_ANGLE_COLUMNS:
        return False
    return min(n_levels) > _MOST_DISCRETE_LEVELS and look_like_angles(X)


def _likeliest_pauli_kernels(data: TrainingData) -> list[Kernel]:
    """The few Pauli kernels of the raw angles under which a sample's targets are likeliest.

    On raw angles a near miss scores no better than chance, so no search could climb to the right
    map. The whole family is screened.
    """
    space = SearchSpace(data.X, data.weights)
    pair_terms = [terms for terms in PAIR_TERMS if terms]
    n_varying = np.count_nonzero(np.ptp(data.X, axis=0))
    graphs = ["full"] if n_varying == 2 else ["full", "linear"]  # two qubits have only one graph
    designs = [
        KernelDesign(singles=singles, pairs=pairs, graph=graph, reps=reps, on_raw_angles=True)
        for singles, pairs, graph, reps in product(SINGLE_TERMS, pair_terms, graphs, _PAULI_REPS)
    ]
    # The first design is the ZZ map, which is among the default kernels already.
    kernels = [space.kernel(design, width=1) for design in designs[1:]]
    rows = robust_targets(data.sorted())
    sample = rows.take(rows.subsample(_PAULI_SCREENING_ROWS, generator(0)))
    return [kernel for kernel, _ in likeliest(kernels, sample)]


def _gaussian_like_chain(X: Array, scaling: Scaling, bandwidth: float) -> Kernel:
    """The Gaussian kernel that agrees, between near rows, with the default chain of a bandwidth.

    For columns of total variance d, the chain of bandwidth b/√d is a Gaussian of width √(2d)/b.
    """
    return GaussianKernel(2**0.5 * scaling.spread(X) / bandwidth, scaling=scaling)


def _periodic_kernels(X: Array, standard: Scaling) -> list[Kernel]:
    """Periodic kernels with a few periods in each column's range, or at round frequencies."""
    spans = np.ptp(X, axis=0)
    varies = spans > 0
    one_period = np.divide(2 * np.pi, spans, out=np.zeros_like(spans), where=varies)
    frequencies = [n_periods * one_period for n_periods in _PERIODS_IN_RANGE]
    for radians in _RADIANS_PER_UNIT:
        if _FEWEST_RADIANS < radians * spans.max() < _MOST_RADIANS:
            frequencies.append(np.where(varies, radians, 0))
    scalings = [Scaling(center=X[0], scale=each, bounds=standard.bounds) for each in frequencies]
    # An offset of 1/2 is the fidelity of one rotation a column, and an offset of 0 suits a parity.
    return [PeriodicKernel(offset, scaling=each) for offset in (0.5, 0.0) for each in scalings]


def _can_encode(feature_map: FeatureMap, scaling: Scaling | None, X: Array) -> bool:
    """Whether the map accepts the rows under this scaling. Some take only a range of values."""
    try:
        if scaling is None:
            feature_map(X)
        else:  # a scaling is monotone, so the columns' ends stand for all rows
            feature_map(scaling(np.array([X.min(axis=0), X.max(axis=0)])))
    except ValueError:
        return False
    return True
