"""How well a Gram matrix K suits weighted targets: losses, each with its gradient dLoss/dK."""

from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from qkern._utils.rows import Array
from qkern.kernels.training.likelihood import at_best_noise
from qkern.learning.data import TrainingData
from qkern.learning.one_vs_one import pair_rows

_CONSTANT_ENTRY = 1e-13
"""A centred matrix whose entries are typically smaller holds only the rounding of a constant."""
_SVM_TOLERANCE = 1e-6
"""A thousandth of libsvm's default, since the gradient takes α to be at its optimum."""


def misalignment(K: Array, data: TrainingData) -> tuple[float, Array]:
    """−<K, T>/(‖K‖‖T‖) for centred K and T = yyᵀ. A constant matrix or target gives 0."""
    K, targets, entry_weights = _centred(K, data)
    T = targets @ targets.T
    kernel_norm = np.linalg.norm(K)
    target_norm = np.linalg.norm(T)
    if kernel_norm < _CONSTANT_ENTRY * len(K) or target_norm == 0:
        return 0.0, np.zeros_like(K)
    alignment = float(np.vdot(K, T) / (kernel_norm * target_norm))
    gradient = entry_weights * (alignment / kernel_norm * K - T / target_norm) / kernel_norm
    return -alignment, gradient


def svm_objective(K: Array, data: TrainingData, C: float) -> tuple[float, Array]:
    """The optimum Σα − ½·Σ α_i α_j y_i y_j K_ij of each pair of classes, over C·rows, summed.

    At the optimum, α's own change adds nothing to the gradient.
    """
    if not data.classifies:
        raise ValueError('objective="svm" needs classes. For this target use "alignment".')
    total = 0.0
    gradient = np.zeros_like(K)
    for rows, signs in pair_rows(data.y):
        machine = SVC(kernel="precomputed", C=C, tol=_SVM_TOLERANCE)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            machine.fit(K[np.ix_(rows, rows)], signs, data.weights[rows])
        support = rows[machine.support_]
        among_support = np.ix_(support, support)
        dual = machine.dual_coef_[0]  # α_i·y_i
        total += np.abs(dual).sum() - dual @ K[among_support] @ dual / 2
        gradient[among_support] -= np.outer(dual, dual) / 2
    unit = C * data.weights.sum()
    return total / unit, gradient / unit


def negative_log_likelihood(K: Array, data: TrainingData) -> tuple[float, Array]:
    """The negative log likelihood of y for each row, under a Gaussian process a·(K + λ/weights).

    K and y are centred, and the amplitude a and the noise λ take their best values.
    """
    K, targets, entry_weights = _centred(K, data)
    if not targets.any():
        return 0.0, np.zeros_like(K)
    loss, gradient = at_best_noise(K, targets, mean_direction=entry_weights / len(K))
    return loss, entry_weights * gradient


class _CentredProblem(NamedTuple):
    """A matrix and targets, less their weighted means, and with each row times its root weight."""

    K: Array
    targets: Array
    entry_weights: Array
    """What each entry of K was multiplied by, so a gradient must be too."""


def _centred(K: Array, data: TrainingData) -> _CentredProblem:
    shares = data.weights / data.weights.sum()
    root_weights = np.sqrt(len(K) * shares)
    entry_weights = np.outer(root_weights, root_weights)

    row_means = K @ shares
    centred_K = K - row_means - (row_means - row_means @ shares)[:, None]
    # Squares of the raw values could overflow, and equal ones must cancel exactly.
    targets = (data.targets - data.targets[0]) / (np.abs(data.targets).max() or 1.0)
    centred_targets = targets - shares @ targets
    return _CentredProblem(
        K=entry_weights * centred_K,
        targets=root_weights[:, None] * centred_targets,
        entry_weights=entry_weights,
    )
