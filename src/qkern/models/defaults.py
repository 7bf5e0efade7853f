"""The kernels that a model tries when it is given none. Each takes raw rows.

Throughout, `standard` is the robust scaling of the training rows X.
"""

import math
from collections.abc import Callable

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.feature_maps.layered import AngleFeatureMap, IQPFeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.select import Family

# The names of the families of fidelity kernels.
CHAIN = "IQP, linear"
NUMBERS = "without columns of two values"
REPEATED = "RY angles, repeated columns"
RAW = "ZZ, raw angles"

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""Factors on the bandwidth that suits the spread of the scaled rows. The grid is not tuned."""
_PROJECTED_BANDWIDTH = 0.35
"""On twelve public tables, the default SVMs gain .003 at half of it, and lose .019 at twice."""
_MOST_REPEATED_COLUMNS = 16
"""Not tuned: it keeps a map with repeated columns under 50 qubits."""
_FEWEST_COPIES = 3
"""The qubits of each repeated column. Not tuned: more add frequencies, and time."""
_FEWEST_REPEATED_QUBITS = 12
"""The number of qubits up to which very few columns get further copies. Not tuned."""
_MOST_RAW_COLUMNS = 8
"""Not tuned: the ZZ map entangles all pairs, and its states double with each column."""


def chain_kernel(bandwidth: float = 1.0, scaling: Scaling | None = None) -> FidelityKernel:
    """The IQP kernel along a line of qubits. Its bond dimension is 2, at any width."""
    return FidelityKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth), scaling=scaling
    )


def projected_kernel(
    data: TrainingData, standard: Scaling, bandwidth: float = _PROJECTED_BANDWIDTH
) -> ProjectedKernel:
    """The projected kernel on the IQP chain, with weights yet to be learned: two circuits a row.

    A qubit sees only its neighbours, so the bandwidth does not fall with the number of columns.
    """
    return ProjectedKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth),
        scaling=standard.towards_ranks(data.X, data.sample_weight),
        observables=("X", "Y"),
        weights="auto",
    )


def measured_kernel(backend: Backend, qubits: int | None, merge: bool = False) -> ProjectedKernel:
    """`projected_kernel` for shots, with a scaling that the model's fit learns.

    Its bandwidth is larger, but the ZZ angles stay as they are, since larger ones would shorten
    the Bloch vectors.
    """
    bandwidth = _bandwidth_for_shots(backend.shots)
    coupling = round((_PROJECTED_BANDWIDTH / bandwidth) ** 2, 3)
    return ProjectedKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth, coupling=coupling),
        backend=backend,
        scaling=AutoScaling(bandwidth=bandwidth, qubits=qubits, merge=merge),
        observables=("X", "Y"),
        weights="auto",
    )


def _bandwidth_for_shots(shots: int | None) -> float:
    """The fewer the shots, the further a column must turn its qubit to stand out from their noise.

    This is a rule of thumb. It falls from its widest, up to about 220 shots, to its narrowest,
    from about 3,300.
    """
    narrowest = 0.7
    widest = 1.1
    if shots is None:
        return narrowest
    return round(float(np.clip(2.7 * shots ** (-1 / 6), narrowest, widest)), 2)


def _chains(X: Array, standard: Scaling) -> Family:
    """The IQP chain at each bandwidth, clipped so that no value wraps round its qubit."""
    unit = 1 / standard.spread(X)
    bandwidths = [factor * unit for factor in BANDWIDTHS]
    kernels = [chain_kernel(each, standard.within_a_turn(each)) for each in bandwidths]
    return Family(kernels, name=CHAIN)


def _numbers_alone(X: Array, standard: Scaling) -> Family | None:
    """Kernels that ignore the columns of two values, if those are most of the columns.

    Many categories that tell nothing would still blur the distances between the numbers.
    """
    scaling = without_flags(X, standard)
    if scaling is None:
        return None
    family = _repeated_angles(X, scaling)
    if family is None:
        family = _chains(X, scaling)
    return family._replace(min_gain=1, name=NUMBERS)


def without_flags(X: Array, standard: Scaling) -> Scaling | None:
    """The scaling that ignores flags, which are columns of two values.

    It is None unless there are other columns, and the flags outnumber them.
    """
    low, high = standard.bounds
    is_flag = ((low == X) | (high == X)).all(axis=0) & (standard.scale > 0)
    n_flags = is_flag.sum()
    n_numbers = np.count_nonzero(standard.scale) - n_flags
    if not 0 < n_numbers < n_flags:
        return None
    return standard.but(scale=np.where(is_flag, 0, standard.scale))


def _repeated_angles(X: Array, standard: Scaling) -> Family | None:
    """Product states in which each of a few columns turns several qubits, at different rates.

    One qubit gives a column a single frequency, too few for an intricate function of it.
    """
    n_varying = int(np.count_nonzero(standard.scale))
    if not 1 <= n_varying <= _MOST_REPEATED_COLUMNS:
        return None
    copies = max(_FEWEST_COPIES, math.ceil(_FEWEST_REPEATED_QUBITS / n_varying))
    # At rates in whole-number ratios, the copies would all come full circle at once.
    rates = np.geomspace(1, math.e, copies)
    rates /= np.sqrt(np.mean(rates**2))
    repeating = standard.but(projection=np.kron(rates, varying_columns(standard)))
    n_qubits = copies * n_varying
    maps = [AngleFeatureMap(bandwidth=2 * factor / n_qubits**0.5) for factor in BANDWIDTHS]
    kernels = [FidelityKernel(feature_map, scaling=repeating) for feature_map in maps]
    return Family(kernels, min_gain=1, name=REPEATED)


def _raw_angles(X: Array, standard: Scaling) -> Family | None:
    """The map of Havlíček et al. Any change of a value, or a further qubit, would spoil it."""
    if not 2 <= np.count_nonzero(standard.scale) <= _MOST_RAW_COLUMNS:
        return None
    kernel = FidelityKernel(ZZFeatureMap(), scaling=raw_scaling(X, standard))
    return Family([kernel], min_gain=1, name=RAW)


FAMILIES: list[Callable[[Array, Scaling], Family | None]] = [
    _chains,
    _numbers_alone,
    _repeated_angles,
    _raw_angles,
]
"""Each is given the rows and their robust scaling, and gives None if it does not suit them."""


def default_kernels(data: TrainingData, standard: Scaling | None = None) -> list[Family]:
    """The families of fidelity kernels that suit these rows."""
    if standard is None:
        standard = Scaling.robust(data.X, data.weights)
    families = [propose(data.X, standard) for propose in FAMILIES]
    return [family for family in families if family is not None]


def own_kernels(data: TrainingData) -> list[Kernel]:
    """The candidates of an SVM or ridge model: the projected kernel, and then its rivals."""
    standard = Scaling.robust(data.X, data.weights)
    rivals = [kernel for family in default_kernels(data, standard) for kernel in family.candidates]
    return [projected_kernel(data, standard), *rivals]


def raw_scaling(X: Array, standard: Scaling) -> Scaling:
    """The scaling that passes on the columns that vary, as they are, and drops the others."""
    projection = None if standard.scale.all() else varying_columns(standard)
    return Scaling.angles(X).but(projection=projection)


def varying_columns(standard: Scaling) -> Array:
    """The projection that drops constant columns."""
    columns = np.arange(len(standard.scale))
    return (columns[:, None] == np.flatnonzero(standard.scale)).astype(float)


def look_like_angles(X: Array) -> bool:
    """Whether the bulk of each varying column lies within ±2π, and spans nearly half a turn."""
    varying = X[:, np.ptp(X, axis=0) > 0]
    low, high = np.quantile(varying, [0.05, 0.95], axis=0)
    is_within_a_turn = max(-low.min(), high.max()) <= 2 * np.pi
    least_span = 0.8 * np.pi  # that bulk of angles drawn evenly from 0 to π spans 0.9·π
    return bool(is_within_a_turn and (high - low).min() > least_span)
