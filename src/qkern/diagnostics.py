"""Numbers that say whether a kernel can learn a target, and whether it needs a quantum computer."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import entr
from sklearn.base import clone

from qkern._utils.rows import Array, as_rows
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import QiskitFeatureMap, is_feature_map
from qkern.feature_maps.trainable import CovariantFeatureMap, TrainableFeatureMap
from qkern.kernels.base import Kernel, QuantumKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.training.criteria import misalignment
from qkern.learning.data import TrainingData
from qkern.simulation import mps

__all__ = [
    "Concentration",
    "Terms",
    "alignment",
    "bond_dimension",
    "concentration",
    "effective_rank",
    "error_terms",
    "geometric_difference",
    "geometric_terms",
    "model_complexity",
    "shots_needed",
    "spectrum",
]

_IMPORTED = QiskitFeatureMap, PennyLaneFeatureMap


def alignment(K: Any, y: Any, task: str | None = None) -> float:
    """<K, T>/(‖K‖‖T‖), with K and T = yyᵀ both centred: 1 when K holds the target and no more.

    `task` says if y is for "classification" or "regression". By default that is inferred.
    """
    K = _gram(K)
    return -misalignment(K, TrainingData.of(K, y, task))[0]


class Terms(NamedTuple):
    """The two terms of a regularised bound. It is small only if both are."""

    generalization: float
    training: float
    """For what a regularised model fails to fit in its own training rows. 0 with no λ."""


def geometric_difference(classical: Any, quantum: Any, regularization: float = 0.0) -> float:
    """g(K_c‖K_q) = √‖√K_q · K_c⁻¹ · √K_q‖₂, with both matrices scaled to trace N.

    For any labels, the classical model complexity is at most g² times the quantum one. So a small
    g rules an advantage out, and a g near √N leaves room for one. A near-singular K_c makes g huge,
    and mostly rounding, so give it a `regularization` λ. The result is then the larger of the two
    `geometric_terms`, since the first alone is small for a classical kernel that learns nothing.
    """
    return max(geometric_terms(classical, quantum, regularization))


def geometric_terms(classical: Any, quantum: Any, regularization: float = 0.0) -> Terms:
    """`generalization` is g with K_c·(K_c + λ)⁻² for K_c⁻¹, and `training` is g_tra.

    g_tra = λ·√‖√K_q · (K_c + λ)⁻² · √K_q‖₂. An advantage is ruled out only if both are small.
    """
    classical, quantum = _gram(classical, "classical"), _gram(quantum, "quantum")
    if classical.shape != quantum.shape:
        raise ValueError(
            f"Both matrices must be of the same rows; got {len(classical)} and {len(quantum)}."
        )
    quantum, roots = _unit_trace(quantum), _roots(classical, regularization)
    return Terms(*(math.sqrt(max(0, linalg.eigvalsh(R.T @ quantum @ R)[-1])) for R in roots))


def model_complexity(K: Any, y: Any, regularization: float = 0.0, task: str | None = None) -> float:
    """s = yᵀK⁻¹y, with K scaled to trace N: the squared norm of the weights that fit y exactly.

    The error on new rows goes as √(s/N). With a `regularization` λ, s is such that √(s/N) is the
    larger of the two `error_terms`. Two classes count as ±1, and more give the mean over each
    against the rest. `task` is as in `alignment`.
    """
    return max(error_terms(K, y, regularization, task)) ** 2 * len(K)


def error_terms(K: Any, y: Any, regularization: float = 0.0, task: str | None = None) -> Terms:
    """The error on new rows goes as the sum of these two, with K scaled to trace N.

    `generalization` is √(yᵀK·(K + λ)⁻²y/N), and `training` is √(λ²·yᵀ(K + λ)⁻²y/N): the root mean
    square error of kernel ridge on its own training rows.
    """
    K = _gram(K)
    columns = TrainingData.of(K, y, task).targets
    return Terms(*(math.sqrt(np.square(R.T @ columns).mean()) for R in _roots(K, regularization)))


def spectrum(K: Any) -> Array:
    """The eigenvalues, largest first. Those of a sampled matrix may be negative."""
    return linalg.eigvalsh(_gram(K))[::-1]


def effective_rank(K: Any) -> float:
    """exp of the entropy of the eigenvalues' shares: 1 if all rows look alike, N if none do."""
    values = spectrum(_unit_trace(_gram(K))).clip(min=0)
    return float(np.exp(entr(values / values.sum()).sum()))


def shots_needed(K: Any, precision: float = 0.1) -> float:
    """Shots for each entry of a fidelity kernel, so that their noise does not drown the data.

    It is mean(k·(1 − k))/(precision²·var(k)) over the entries k off the diagonal, rounded up: the
    standard error is then `precision` times their spread. It is infinite if they are all equal.
    """
    if not precision > 0:
        raise ValueError(f"precision is a positive share, such as 0.1; got {precision!r}.")
    entries = _off_diagonal(_gram(K)).clip(0, 1)
    if np.ptp(entries) == 0 or not entries.var():
        return math.inf
    return max(1.0, float(np.ceil(np.mean(entries * (1 - entries)) / entries.var() / precision**2)))


class Concentration(NamedTuple):
    """Of the entries off the diagonal, with an item for each width."""

    qubits: Array
    mean: Array
    variance: Array
    shots: Array
    """`shots_needed`, at its default precision."""


def concentration(
    kernel: Kernel | FeatureMap, X: Any, widths: Iterable[int] | None = None
) -> Concentration:
    """How the entries draw together as the kernel is given the first 1, 2, … columns of X.

    A variance that falls exponentially means that shots must grow exponentially. `widths` are the
    numbers of columns to try, by default up to 12 spread from 1 to all, or all alone for an
    imported circuit. A map stands for its fidelity kernel.
    """
    quantum, rows = _with_scaled_rows(kernel, X)
    n_columns = rows.shape[1]
    step = 2 if isinstance(quantum._part("feature_map"), CovariantFeatureMap) else 1
    spread = step * np.unique(np.linspace(1, n_columns // step, 12, dtype=int))
    if isinstance(quantum._part("feature_map"), _IMPORTED):
        spread = np.array([n_columns])
    widths = list(spread if widths is None else widths)
    if not len(widths) or any(width not in range(1, n_columns + 1) for width in widths):
        raise ValueError(f"widths are numbers of columns from 1 to {n_columns}; got {widths}.")
    table = []
    for width in widths:
        feature_map = _narrowed(quantum._part("feature_map"), width)
        K = quantum.but(feature_map=feature_map).fit(first := rows[:, :width])(first)
        entries, qubits = _off_diagonal(K), feature_map(first).n_qubits
        table.append((qubits, entries.mean(), entries.var(), shots_needed(K)))
    return Concentration(*map(np.array, zip(*table, strict=True)))


def bond_dimension(kernel: Kernel | FeatureMap, X: Any) -> int:
    """The largest bond that the states of the rows X need as matrix product states.

    1 is a product state. A kernel entry costs about qubits × bond³ operations on an ordinary
    computer, so a kernel whose bond stays small as it widens needs no quantum one.
    """
    quantum, rows = _with_scaled_rows(kernel, X)
    return int(mps.bond_dimension(quantum._part("feature_map")(rows)))


def _with_scaled_rows(kernel: Any, X: Any) -> tuple[QuantumKernel, Array]:
    """A copy of the quantum kernel without its scaling, and the rows that its map sees."""
    while hasattr(kernel, "kernel_"):
        kernel = kernel.kernel_
    if is_feature_map(kernel):
        kernel = FidelityKernel(kernel)
    if not isinstance(kernel, QuantumKernel):
        raise TypeError(f"This needs a feature map, or a kernel that has one; got {kernel!r}.")
    return clone(kernel).set_params(scaling=None), kernel._rows(X, None)[0]


def _narrowed(feature_map: FeatureMap, width: int) -> FeatureMap:
    """The map without the bandwidths, angles and links of the columns from `width` on."""
    narrow, given = clone(feature_map), feature_map.get_params()
    if np.ndim(given.get("bandwidth")):
        narrow.set_params(bandwidth=given["bandwidth"][:width])
    if isinstance(narrow, _IMPORTED):
        return narrow
    if isinstance(narrow, TrainableFeatureMap) and np.ndim(narrow.theta):
        narrow.theta = np.asarray(narrow.theta)[..., : narrow.theta_shape(width)[-1]]
    for name, n_qubits in (("entanglement", width), ("edges", width // 2)):
        if not isinstance(given.get(name, ""), str):
            narrow.set_params(**{name: [g for g in given[name] if max(g) < n_qubits]})
    return narrow


def _gram(K: Any, name: str = "K") -> Array:
    K = as_rows(K, name)
    if K.shape[0] != K.shape[1] or not np.allclose(K, K.T, rtol=0, atol=1e-6 * np.abs(K).max()):
        raise ValueError(
            f"{name} must be a symmetric Gram matrix, such as kernel(X); got another of shape "
            f"{K.shape}."
        )
    return K


def _unit_trace(K: Array) -> Array:
    if not np.trace(K) > 0:
        raise ValueError(f"A Gram matrix has a positive trace; got {np.trace(K):.3g}.")
    return K * (len(K) / np.trace(K))


def _roots(K: Array, regularization: float) -> tuple[Array, Array]:
    """R with R·Rᵀ = K·(K + λ)⁻², and λ²·(K + λ)⁻². Eigenvalues are raised to rounding's level."""
    if not 0 <= regularization < math.inf:
        raise ValueError(f"regularization must be 0 or more, and finite; got {regularization!r}.")
    values, vectors = linalg.eigh(_unit_trace(K))
    values = values.clip(min=len(K) * np.finfo(float).eps * values[-1])
    shrunk = vectors / (values + regularization)
    return shrunk * np.sqrt(values), shrunk * regularization


def _off_diagonal(K: Array) -> Array:
    if len(K) < 3:
        raise ValueError(f"A spread of entries needs at least 3 rows; got {len(K)}.")
    return K[np.triu_indices(len(K), 1)]
