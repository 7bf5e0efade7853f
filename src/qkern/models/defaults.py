"""The kernels that a model tries when it is given none. Each takes raw rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.feature_maps.layered import AngleFeatureMap, IQPFeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.select import Family

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
CHAIN, REPEATED, RAW = "IQP, linear", "RY angles, repeated columns", "ZZ, raw angles"
_FEW_COLUMNS, _FEWEST_COPIES, _FEWEST_QUBITS = 16, 3, 12
NUMBERS = "without columns of two values"
_MOST_ANGLES, _PROJECTED_BANDWIDTH = 8, 0.35


def chain_kernel(bandwidth: float = 1.0, scaling: Scaling | None = None) -> FidelityKernel:
    """The IQP kernel along a line of qubits. Its bond dimension is 2, at any width."""
    return FidelityKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth), scaling=scaling
    )


def projected_kernel(
    data: TrainingData, standard: Scaling, bandwidth: float = _PROJECTED_BANDWIDTH
) -> ProjectedKernel:
    """On the same chain, with weights yet to be learned. It takes two circuits a row.

    A qubit sees only its neighbours, so the bandwidth does not fall with the number of columns.
    """
    return ProjectedKernel(
        chain_kernel(bandwidth).feature_map,
        scaling=standard.towards_ranks(data.X, data.sample_weight),
        observables=("X", "Y"),
        weights="auto",
    )


def measured_kernel(backend: Backend, qubits: int | None, merge: bool = False) -> ProjectedKernel:
    """`projected_kernel` for shots, with a scaling that the model's fit learns.

    The fewer the shots, the further a column must turn its qubit to stand out from their noise.
    The ZZ angles stay as they are, since larger ones would shorten the Bloch vectors.
    """
    bandwidth = round(float(np.clip(2.7 * (backend.shots or np.inf) ** (-1 / 6), 0.7, 1.1)), 2)
    coupling = round((_PROJECTED_BANDWIDTH / bandwidth) ** 2, 3)
    return ProjectedKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth, coupling=coupling),
        backend=backend,
        scaling=AutoScaling(bandwidth=bandwidth, qubits=qubits, merge=merge),
        observables=("X", "Y"),
        weights="auto",
    )


def _chains(X: Array, standard: Scaling) -> Family:
    unit = 1 / standard.spread(X)
    kernels = [chain_kernel(b * unit, standard.within_a_turn(b * unit)) for b in BANDWIDTHS]
    return Family(kernels, name=CHAIN)


def _numbers_alone(X: Array, standard: Scaling) -> Family | None:
    """Many categories that tell nothing would still blur the distances between the numbers."""
    if (numbers := without_flags(X, standard)) is None:
        return None
    family = _repeated_angles(X, numbers) or _chains(X, numbers)
    return family._replace(min_gain=1, name=NUMBERS)


def without_flags(X: Array, standard: Scaling) -> Scaling | None:
    """None, unless the columns of two values outnumber the others, and there are others."""
    low, high = standard.bounds
    is_flag = ((low == X) | (high == X)).all(axis=0) & (standard.scale > 0)
    if not 0 < np.count_nonzero(standard.scale) - is_flag.sum() < is_flag.sum():
        return None
    return standard.but(scale=np.where(is_flag, 0, standard.scale))


def _repeated_angles(X: Array, standard: Scaling) -> Family | None:
    """One qubit gives a column a single frequency, too few for an intricate function of it."""
    if not 1 <= (n_varying := int(np.count_nonzero(standard.scale))) <= _FEW_COLUMNS:
        return None
    copies = max(_FEWEST_COPIES, -(-_FEWEST_QUBITS // n_varying))
    # At rates in whole-number ratios, the copies would all come full circle at once.
    rates = np.geomspace(1, np.e, copies)
    rates /= np.sqrt(np.mean(rates**2))
    repeated = standard.but(projection=np.kron(rates, varying_columns(standard)))
    maps = [AngleFeatureMap(bandwidth=2 * b / float(copies * n_varying) ** 0.5) for b in BANDWIDTHS]
    return Family([FidelityKernel(m, scaling=repeated) for m in maps], 1, REPEATED)


def _raw_angles(X: Array, standard: Scaling) -> Family | None:
    """The map of Havlíček et al. Any change of a value, or a further qubit, would spoil it."""
    if not 2 <= np.count_nonzero(standard.scale) <= _MOST_ANGLES:
        return None
    return Family([FidelityKernel(ZZFeatureMap(), scaling=raw_scaling(X, standard))], 1, RAW)


FAMILIES: list[Callable[[Array, Scaling], Family | None]] = [
    _chains,
    _numbers_alone,
    _repeated_angles,
    _raw_angles,
]
"""Each is given the rows and their robust scaling, and gives None if it does not suit them."""


def default_kernels(data: TrainingData, standard: Scaling | None = None) -> list[Family]:
    """The fidelity kernels."""
    standard = standard or Scaling.robust(data.X, data.weights)
    return [family for propose in FAMILIES if (family := propose(data.X, standard))]


def own_kernels(data: TrainingData) -> list[Any]:
    """Those of an SVM or ridge model: the projected kernel, and then its rivals."""
    standard = Scaling.robust(data.X, data.weights)
    rivals = (kernel for family in default_kernels(data, standard) for kernel in family.candidates)
    return [projected_kernel(data, standard), *rivals]


def raw_scaling(X: Array, standard: Scaling) -> Scaling:
    """The columns that vary, as they are."""
    projection = None if standard.scale.all() else varying_columns(standard)
    return Scaling.angles(X).but(projection=projection)


def varying_columns(standard: Scaling) -> Array:
    """The projection that drops constant columns."""
    return 1.0 * (np.arange(len(standard.scale))[:, None] == np.flatnonzero(standard.scale))


def look_like_angles(X: Array) -> bool:
    low, high = np.quantile(X[:, np.ptp(X, axis=0) > 0], [0.05, 0.95], axis=0)
    return bool(max(-low.min(), high.max()) <= 2 * np.pi and (high - low).min() > 0.8 * np.pi)
