"""How well a Gram matrix K suits weighted targets: losses, each with its gradient dLoss/dK."""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.svm import SVC

from qkern._utils.rows import Array
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import pair_rows

_LOG_NOISE = (-6.0, 5.0)


def _centred(K: Array, data: TrainingData) -> tuple[Array, Array, Array]:
    """K and the targets less their weighted means, times root weights; and the factors on K."""
    shares = data.weights / data.weights.sum()
    roots, means = np.sqrt(len(K) * shares), K @ shares
    factors = np.outer(roots, roots)
    # Squares of the raw values could overflow, and equal ones must cancel exactly.
    columns = (data.targets - data.targets[0]) / (np.abs(data.targets).max() or 1.0)
    centred = K - means - (means - means @ shares)[:, None]
    return factors * centred, roots[:, None] * (columns - shares @ columns), factors


def misalignment(K: Array, data: TrainingData) -> tuple[float, Array]:
    """−<K, T>/(‖K‖‖T‖) for centred K and T = yyᵀ. A constant matrix or target gives 0."""
    K, columns, factors = _centred(K, data)
    T = columns @ columns.T
    size, target_size = np.linalg.norm(K), np.linalg.norm(T)
    if size < 1e-13 * len(K) or not target_size:
        return 0.0, np.zeros_like(K)
    alignment = float(np.vdot(K, T) / (size * target_size))
    return -alignment, factors * (alignment / size * K - T / target_size) / size


def svm_objective(K: Array, data: TrainingData, C: float) -> tuple[float, Array]:
    """The optimum Σα − ½·Σ α_i α_j y_i y_j K_ij of each pair of classes, over C·rows, summed.

    At the optimum, α's own change adds nothing to the gradient.
    """
    if not data.classifies:
        raise ValueError('objective="svm" needs classes. For this target use "alignment".')
    total, gradient = 0.0, np.zeros_like(K)
    for rows, signs in pair_rows(data.y):
        machine = SVC(kernel="precomputed", C=C, tol=1e-6)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            machine.fit(K[np.ix_(rows, rows)], signs, data.weights[rows])
        support = np.ix_(*2 * [rows[machine.support_]])
        dual = machine.dual_coef_[0]
        total += np.abs(dual).sum() - dual @ K[support] @ dual / 2
        gradient[support] -= np.outer(dual, dual) / 2
    return total / (C * data.weights.sum()), gradient / (C * data.weights.sum())


def negative_log_likelihood(K: Array, data: TrainingData) -> tuple[float, Array]:
    """The negative log likelihood of y for each row, under a Gaussian process a·(K + λ/weights).

    K and y are centred, and the amplitude a and the noise λ take their best values, so their own
    change adds nothing to the gradient. Unlike a training score, it charges for flexibility.
    """
    K, columns, factors = _centred(K, data)
    if not columns.any():
        return 0.0, np.zeros_like(K)
    n_free = len(K) - 1  # centring empties one direction, whose projector is factors/rows
    values, vectors = linalg.eigh(K, driver="evd")
    values, loads = values.clip(min=0), vectors.T @ columns
    powers = np.square(loads).sum(axis=1)

    def loss(log_noise: float) -> float:
        spreads = values + np.exp(log_noise)
        return (np.log(powers @ (1 / spreads)) + (np.log(spreads).sum() - log_noise) / n_free) / 2

    best = minimize_scalar(loss, bounds=_LOG_NOISE, method="bounded", options={"xatol": 1e-7})
    noise = np.exp(best.x)
    inverse = vectors / (values + noise) @ vectors.T - factors / (len(K) * noise)
    dual = inverse @ columns
    slopes = inverse / n_free - dual @ dual.T / np.vdot(dual, columns)
    return float(best.fun), factors * slopes / 2
