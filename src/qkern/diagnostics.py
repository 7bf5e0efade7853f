"""Numbers that say whether a kernel can learn a target, and whether it needs a quantum computer."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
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

_IMPORTED_MAPS = (QiskitFeatureMap, PennyLaneFeatureMap)
"""Maps whose circuit has a fixed number of columns."""
_MOST_DEFAULT_WIDTHS = 12
"""The points of a concentration curve. Not tuned: each costs a kernel matrix."""
_SYMMETRY_TOLERANCE = 1e-6
"""The asymmetry that a Gram matrix may have, as a share of its largest entry.

It is about ten times the rounding error of single precision.
"""


def alignment(K: ArrayLike, y: ArrayLike, task: str | None = None) -> float:
    """<K, T>/(‖K‖‖T‖), with K and T = yyᵀ both centred: 1 when K holds the target and no more.

    `task` says if y is for "classification" or "regression". By default that is inferred.
    """
    gram = _checked_gram(K)
    loss, _gradient = misalignment(gram, TrainingData.of(gram, y, task))
    return -loss


class Terms(NamedTuple):
    """The two terms of a regularised bound. It is small only if both are."""

    generalization: float
    """The term for the size of the model's weights."""
    training: float
    """The term for what a regularised model fails to fit in its own training rows. 0 with no λ."""


def geometric_difference(
    classical: ArrayLike, quantum: ArrayLike, regularization: float = 0.0
) -> float:
    """g(K_c‖K_q) = √‖√K_q · K_c⁻¹ · √K_q‖₂, with both matrices scaled to trace N.

    For any labels, the classical model complexity is at most g² times the quantum one. So a small
    g rules an advantage out, and a g near √N leaves room for one. A near-singular K_c makes g huge,
    and mostly rounding, so give it a `regularization` λ. The result is then the larger of the two
    `geometric_terms`, since the first alone is small for a classical kernel that learns nothing.
    """
    return max(geometric_terms(classical, quantum, regularization))


def geometric_terms(classical: ArrayLike, quantum: ArrayLike, regularization: float = 0.0) -> Terms:
    """`generalization` is g with K_c·(K_c + λ)⁻² for K_c⁻¹, and `training` is g_tra.

    g_tra = λ·√‖√K_q · (K_c + λ)⁻² · √K_q‖₂. An advantage is ruled out only if both are small.
    """
    K_c = _checked_gram(classical, "classical")
    K_q = _checked_gram(quantum, "quantum")
    if K_c.shape != K_q.shape:
        raise ValueError(f"Both matrices must be of the same rows; got {len(K_c)} and {len(K_q)}.")
    K_q = _with_trace_n(K_q)
    # √K_q·R·Rᵀ·√K_q has the eigenvalues of Rᵀ·K_q·R, which needs no square root of K_q.
    return _bound_terms(K_c, regularization, lambda R: max(0, linalg.eigvalsh(R.T @ K_q @ R)[-1]))


def model_complexity(
    K: ArrayLike, y: ArrayLike, regularization: float = 0.0, task: str | None = None
) -> float:
    """s = yᵀK⁻¹y, with K scaled to trace N: the squared norm of the weights that fit y exactly.

    The error on new rows goes as √(s/N). With a `regularization` λ, s is such that √(s/N) is the
    larger of the two `error_terms`. Two classes count as ±1, and more give the mean over each
    against the rest. `task` is as in `alignment`.
    """
    gram = _checked_gram(K)
    return max(error_terms(gram, y, regularization, task)) ** 2 * len(gram)


def error_terms(
    K: ArrayLike, y: ArrayLike, regularization: float = 0.0, task: str | None = None
) -> Terms:
    """The error on new rows goes as the sum of these two, with K scaled to trace N.

    `generalization` is √(yᵀK·(K + λ)⁻²y/N), and `training` is √(λ²·yᵀ(K + λ)⁻²y/N): the root mean
    square error of kernel ridge on its own training rows.
    """
    gram = _checked_gram(K)
    targets = TrainingData.of(gram, y, task).targets
    return _bound_terms(gram, regularization, lambda R: np.square(R.T @ targets).mean())


def spectrum(K: ArrayLike) -> Array:
    """The eigenvalues, largest first. Those of a sampled matrix may be negative."""
    return linalg.eigvalsh(_checked_gram(K))[::-1]


def effective_rank(K: ArrayLike) -> float:
    """exp of the entropy of the eigenvalues' shares: 1 if all rows look alike, N if none do."""
    values = spectrum(_with_trace_n(_checked_gram(K))).clip(min=0)
    return float(np.exp(entr(values / values.sum()).sum()))


def shots_needed(K: ArrayLike, precision: float = 0.1) -> float:
    """Shots for each entry of a fidelity kernel, so that their noise does not drown the data.

    It is mean(k·(1 − k))/(precision²·var(k)) over the entries k off the diagonal, rounded up: the
    standard error is then `precision` times their spread. It is infinite if they are all equal.
    """
    if not precision > 0:
        raise ValueError(f"precision is a positive share, such as 0.1; got {precision!r}.")
    entries = _off_diagonal(_checked_gram(K)).clip(0, 1)
    if np.ptp(entries) == 0 or not entries.var():
        return math.inf
    variance_of_a_shot = np.mean(entries * (1 - entries))
    return max(1.0, float(np.ceil(variance_of_a_shot / entries.var() / precision**2)))


class Concentration(NamedTuple):
    """Statistics of a kernel's entries off the diagonal. Each array has an item for each width."""

    qubits: Array
    mean: Array
    variance: Array
    shots: Array
    """`shots_needed`, at its default precision."""


def concentration(
    kernel: Kernel | FeatureMap, X: ArrayLike, widths: Iterable[int] | None = None
) -> Concentration:
    """How the entries draw together as the kernel is given the first 1, 2, … columns of X.

    A variance that falls exponentially means that shots must grow exponentially. `widths` are the
    numbers of columns to try, by default up to 12 spread from 1 to all, or all alone for an
    imported circuit. A map stands for its fidelity kernel.
    """
    quantum, rows = _with_scaled_rows(kernel, X)
    feature_map = quantum._part("feature_map")
    n_columns = rows.shape[1]
    widths = _default_widths(feature_map, n_columns) if widths is None else list(widths)
    if not widths or any(width not in range(1, n_columns + 1) for width in widths):
        raise ValueError(f"widths are numbers of columns from 1 to {n_columns}; got {widths}.")
    qubits, means, variances, shots = [], [], [], []
    for width in widths:
        narrow_map = _narrowed(feature_map, width)
        narrow_rows = rows[:, :width]
        narrow_kernel = quantum.but(feature_map=narrow_map).fit(narrow_rows)
        K = narrow_kernel(narrow_rows)
        entries = _off_diagonal(K)
        qubits.append(narrow_map(narrow_rows).n_qubits)
        means.append(entries.mean())
        variances.append(entries.var())
        shots.append(shots_needed(K))
    return Concentration(
        qubits=np.array(qubits),
        mean=np.array(means),
        variance=np.array(variances),
        shots=np.array(shots),
    )


def _default_widths(feature_map: FeatureMap, n_columns: int) -> list[int]:
    """Numbers of columns that the map can take, spread evenly from the fewest to all."""
    if isinstance(feature_map, _IMPORTED_MAPS):
        return [n_columns]
    columns_per_qubit = 2 if isinstance(feature_map, CovariantFeatureMap) else 1
    qubits = np.linspace(1, n_columns // columns_per_qubit, _MOST_DEFAULT_WIDTHS, dtype=int)
    return (columns_per_qubit * np.unique(qubits)).tolist()


def bond_dimension(kernel: Kernel | FeatureMap, X: ArrayLike) -> int:
    """The largest bond that the states of the rows X need as matrix product states.

    1 is a product state. A kernel entry costs about qubits × bond³ operations on an ordinary
    computer, so a kernel whose bond stays small as it widens needs no quantum one.
    """
    quantum, rows = _with_scaled_rows(kernel, X)
    return int(mps.bond_dimension(quantum._part("feature_map")(rows)))


def _with_scaled_rows(kernel: object, X: ArrayLike) -> tuple[QuantumKernel, Array]:
    """A copy of the quantum kernel without its scaling, and the rows that its map sees.

    `kernel` may also be a feature map, or a fitted model or wrapper that holds a `kernel_`.
    """
    while hasattr(kernel, "kernel_"):
        kernel = kernel.kernel_
    if is_feature_map(kernel):
        kernel = FidelityKernel(cast(FeatureMap, kernel))
    if not isinstance(kernel, QuantumKernel):
        raise TypeError(f"This needs a feature map, or a kernel that has one; got {kernel!r}.")
    scaled_rows, _ = kernel._rows(X, None)
    return clone(kernel).set_params(scaling=None), scaled_rows


def _narrowed(feature_map: FeatureMap, width: int) -> FeatureMap:
    """A copy of the map for the first `width` columns, without the parameters of the others."""
    narrow = clone(feature_map)
    params = feature_map.get_params()
    if np.ndim(params.get("bandwidth")):
        narrow.set_params(bandwidth=params["bandwidth"][:width])
    if isinstance(narrow, _IMPORTED_MAPS):
        return narrow
    if isinstance(narrow, TrainableFeatureMap) and np.ndim(narrow.theta):
        narrow.theta = np.asarray(narrow.theta)[..., : narrow.theta_shape(width)[-1]]
    # Links between qubits are named by a word, or listed. A map with `edges` has two columns each.
    for name, n_qubits in (("entanglement", width), ("edges", width // 2)):
        if name in params and not isinstance(params[name], str):
            links = [link for link in params[name] if max(link) < n_qubits]
            narrow.set_params(**{name: links})
    return narrow


def _checked_gram(K: ArrayLike, name: str = "K") -> Array:
    """K as an array of floats, which must be finite, square and symmetric."""
    gram = as_rows(K, name)
    tolerance = _SYMMETRY_TOLERANCE * np.abs(gram).max()
    if gram.shape[0] != gram.shape[1] or not np.allclose(gram, gram.T, rtol=0, atol=tolerance):
        raise ValueError(
            f"{name} must be a symmetric Gram matrix, such as kernel(X); got another of shape "
            f"{gram.shape}."
        )
    return gram


def _with_trace_n(K: Array) -> Array:
    """K scaled so that its diagonal has a mean of 1."""
    if not np.trace(K) > 0:
        raise ValueError(f"A Gram matrix has a positive trace; got {np.trace(K):.3g}.")
    return K * (len(K) / np.trace(K))


def _bound_terms(K: Array, regularization: float, squared_term: Callable[[Array], float]) -> Terms:
    """Both terms of a bound, each the square root of `squared_term(R)`, with K scaled to trace N.

    R·Rᵀ is K·(K + λ)⁻² for `generalization`, and λ²·(K + λ)⁻² for `training`.
    """
    if not 0 <= regularization < math.inf:
        raise ValueError(f"regularization must be 0 or more, and finite; got {regularization!r}.")
    values, vectors = linalg.eigh(_with_trace_n(K))
    rounding_level = len(K) * np.finfo(float).eps * values[-1]
    values = values.clip(min=rounding_level)
    shrunk = vectors / (values + regularization)
    return Terms(
        generalization=math.sqrt(squared_term(shrunk * np.sqrt(values))),
        training=math.sqrt(squared_term(shrunk * regularization)),
    )


def _off_diagonal(K: Array) -> Array:
    """The entries above the diagonal, of which there must be enough to have a spread."""
    if len(K) < 3:
        raise ValueError(f"A spread of entries needs at least 3 rows; got {len(K)}.")
    return K[np.triu_indices(len(K), 1)]
