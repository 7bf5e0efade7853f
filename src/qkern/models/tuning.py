"""Choosing a quantum kernel and a regularisation from the training rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.feature_maps.layered import AngleFeatureMap, IQPFeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.scaling import Scaling

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
_FEW_COLUMNS, _FEWEST_COPIES, _FEWEST_QUBITS = 16, 3, 12
_MOST_ANGLES = 8
_NEGLIGIBLE = 1e-5


class Family(NamedTuple):
    kernels: list[Kernel]
    handicap: float = 0.0
    """The standard errors by which it must beat the best of the families before it."""


def chain_kernel(bandwidth: float = 1.0, scaling: Scaling | None = None) -> FidelityKernel:
    """The IQP kernel along a line of qubits. Its bond dimension is 2, at any width."""
    return FidelityKernel(
        IQPFeatureMap(entanglement="linear", bandwidth=bandwidth), scaling=scaling
    )


def default_families(X: Array, weights: Array | None = None) -> list[Family]:
    """The kernels that a model tries when it is given none. Each takes raw rows."""
    n_columns, standard = X.shape[1], Scaling.robust(X, weights)
    n_varying = max(1, int(np.count_nonzero(standard.scale)))
    families = [Family([chain_kernel(b / n_varying**0.5, standard) for b in BANDWIDTHS])]
    if n_varying <= _FEW_COLUMNS:
        # One qubit gives a column a single frequency, too few for an intricate function of it.
        copies = max(_FEWEST_COPIES, -(-_FEWEST_QUBITS // n_varying))
        repeat = np.tile(np.eye(n_columns)[:, np.argsort(standard.scale == 0)[:n_varying]], copies)
        repeated, unit = standard.but(projection=repeat), 2 / (copies * n_varying) ** 0.5
        maps = [AngleFeatureMap(bandwidth=b * unit) for b in BANDWIDTHS]
        families.append(Family([FidelityKernel(m, scaling=repeated) for m in maps], handicap=1))
    if 2 <= n_columns <= _MOST_ANGLES and _look_like_angles(X):
        families.append(Family([FidelityKernel(ZZFeatureMap())]))
    return families


def _look_like_angles(X: Array) -> bool:
    # The slack is for 2π rounded upwards in a file.
    return bool(np.abs(X).max() <= 2 * np.pi + 0.02 and np.ptp(X, axis=0).min() > np.pi)


class Choice(NamedTuple):
    kernel: Kernel
    value: float
    results: dict[str, Any]
    """A `cv_results_`: `params`, `mean_test_score` and `rank_test_score` of every candidate."""


def choose(
    families: Sequence[Family],
    name: str,
    values: Sequence[float],
    row_scores: Callable[[Kernel], Array],
    weights: Array,
) -> Choice:
    """The best kernel, and the best of the `values` of the parameter `name`.

    `row_scores(kernel)` is each row's held-out score for each value, of shape (values, rows).
    Ties go to the earlier candidate, so smoother ones should come first.
    """
    kernels = [kernel for family in families for kernel in family.kernels]

    def score(kernel: Kernel) -> Array:
        scores = row_scores(kernel)
        advance()
        return scores

    # These matrices are too small to be worth a trip to a cluster.
    with progress("Tuning", len(kernels)) as advance, config_context(client=None):
        scores = np.concatenate(parallel_map(score, kernels))
    shares = weights / weights.sum()
    means = np.array([row @ shares for row in scores])
    best = start = 0
    for family in families:
        stop = start + len(family.kernels) * len(values)
        leader = start + int(np.argmax(means[start:stop] >= means[start:stop].max() - 1e-12))
        gain = means[leader] - means[best]
        error = np.linalg.norm(shares * (scores[leader] - scores[best] - gain))
        if start == 0 or gain > family.handicap * error + _NEGLIGIBLE:
            best = leader
        start = stop
    params = [{"kernel": kernel, name: value} for kernel in kernels for value in values]
    ranks = rankdata(-means, method="min")
    results = {"params": params, "mean_test_score": means, "rank_test_score": ranks}
    return Choice(kernels[best // len(values)], values[best % len(values)], results)
