"""How well a Gram matrix K suits a target: losses, each with its gradient dLoss/dK."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from sklearn.svm import SVC
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from qkern._utils.rows import Array

_LOG_NOISE = (-6.0, 5.0)


def target_vector(y: Any, n_rows: int) -> Array:
    y = column_or_1d(y)
    if len(y) != n_rows:
        raise ValueError(f"There are {n_rows} rows and {len(y)} targets; they must be as many.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("The target contains NaN or infinity. Drop those rows.")
    return y


def is_continuous(y: Array) -> bool:
    """Whether y holds fractions, or whole numbers with too many values to be classes."""
    if y.dtype.kind not in "fiu":
        return False
    n_values = len(np.unique(y))
    return n_values > max(20, len(y) // 5) or (n_values > 2 and type_of_target(y) == "continuous")


def target_columns(y: Array) -> Array:
    """A continuous target as one column; two classes as one of ±1; more as one of ±1 each."""
    if is_continuous(y):
        return y[:, None].astype(float)
    classes, codes = np.unique(y, return_inverse=True)
    signs = 2.0 * (codes[:, None] == np.arange(len(classes))) - 1
    return signs[:, 1:] if len(classes) == 2 else signs


def _centred_columns(y: Array) -> Array:
    columns = target_columns(y)
    columns /= np.abs(columns).max() or 1.0  # squares of the raw values could overflow
    return columns - columns.mean(axis=0)


def centre(K: Array) -> Array:
    """The Gram matrix of the features less their mean."""
    return K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()


def misalignment(K: Array, y: Array) -> tuple[float, Array]:
    """−<K, T>/(‖K‖‖T‖) for centred K and T = yyᵀ. A constant matrix or target gives 0."""
    columns = _centred_columns(y)
    K, T = centre(K), columns @ columns.T
    size, target_size = np.linalg.norm(K), np.linalg.norm(T)
    if size < 1e-13 * len(K) or not target_size:
        return 0.0, np.zeros_like(K)
    alignment = float(np.vdot(K, T) / (size * target_size))
    return -alignment, (alignment / size * K - T / target_size) / size


def svm_objective(K: Array, y: Array, C: float) -> tuple[float, Array]:
    """The optimum Σα − ½·Σ α_i α_j y_i y_j K_ij of each pair of classes, over C·rows, summed.

    At the optimum, α's own change adds nothing to the gradient.
    """
    if is_continuous(y):
        raise ValueError('objective="svm" needs classes. For this target use "alignment".')
    total, gradient = 0.0, np.zeros_like(K)
    for first, second in combinations(np.unique(y), 2):
        rows = np.flatnonzero((y == first) | (y == second))
        machine = SVC(kernel="precomputed", C=C, tol=1e-6)
        machine.fit(K[np.ix_(rows, rows)], y[rows] == second)
        support = np.ix_(*2 * [rows[machine.support_]])
        dual = machine.dual_coef_[0]
        total += np.abs(dual).sum() - dual @ K[support] @ dual / 2
        gradient[support] -= np.outer(dual, dual) / 2
    return total / (C * len(K)), gradient / (C * len(K))


def negative_log_likelihood(K: Array, y: Array) -> tuple[float, Array]:
    """The negative log likelihood of y for each row, under a Gaussian process a·(K + λ).

    K and y are centred, and the amplitude a and the noise λ take their best values, so their own
    change adds nothing to the gradient. Unlike a training score, it charges for flexibility.
    """
    columns = _centred_columns(y)
    if not columns.any():
        return 0.0, np.zeros_like(K)
    n_free = len(K) - 1  # centring empties one direction
    values, vectors = linalg.eigh(centre(K), driver="evd")
    values, loads = values.clip(min=0), vectors.T @ columns
    powers = np.square(loads).sum(axis=1)

    def loss(log_noise: float) -> float:
        spreads = values + np.exp(log_noise)
        return (np.log(powers @ (1 / spreads)) + (np.log(spreads).sum() - log_noise) / n_free) / 2

    best = minimize_scalar(loss, bounds=_LOG_NOISE, method="bounded", options={"xatol": 1e-7})
    inverse = centre(vectors / (values + np.exp(best.x)) @ vectors.T)
    dual = inverse @ columns
    return float(best.fun), (inverse / n_free - dual @ dual.T / np.vdot(dual, columns)) / 2
