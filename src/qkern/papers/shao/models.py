"""The paper's models as it describes them, and its measures of them."""

from typing import NamedTuple

import numpy as np

from qkern import QuantumRBFClassifier, RBFNetworkClassifier
from qkern._utils.rows import Array


class TrainingScores(NamedTuple):
    """The paper's measures of a network on its own training rows, and one of ours."""

    rcp: float
    """The paper's name for the training accuracy."""
    mse: float
    """The mean squared error with 1/M, which fits the paper's numbers. Its equation 6 has 1/2M."""
    left_out: float
    """The accuracy when a row does not see its own centre."""


def quantum(max_iter: int = 50) -> QuantumRBFClassifier:
    """The quantum network of equations 4 to 6. Its training starts from the Parzen classifier."""
    return QuantumRBFClassifier(
        "paper",
        C=0,
        loss="plain",
        max_iter=max_iter,
        tol=1e-4,
        fit_scale=False,
        fit_intercept=False,
    )


def classical() -> RBFNetworkClassifier:
    """The classical network of equation 3 with a bias, which interpolates the labels."""
    return RBFNetworkClassifier("paper", centers="samples", ridge=0)


def scores(model: QuantumRBFClassifier | RBFNetworkClassifier, y: Array) -> TrainingScores:
    """The training scores of a network that was fitted on these labels of 0 and 1."""
    # Each training row is a centre, and a network keeps its centres sorted by class.
    outputs = model.decision_function(model.centers_)
    signs = 2 * np.sort(y) - 1
    if isinstance(model, QuantumRBFClassifier):
        left_out = outputs - model.dual_coef_[0]  # a centre adds its weight times k(x, x) = 1
    else:
        left_out = outputs - _interpolation_errors(model)
    return TrainingScores(
        rcp=np.mean(outputs * signs > 0),
        mse=np.mean((outputs - signs) ** 2),
        left_out=np.mean(left_out * signs > 0),
    )


def _interpolation_errors(model: RBFNetworkClassifier) -> Array:
    """Each row's error by the interpolant of the others: its weight over the inverse's diagonal."""
    # The bias adds a row and a column of ones to the interpolation's equations.
    bordered = np.pad(model.kernel_(model.centers_), (0, 1), constant_values=1)
    bordered[-1, -1] = 0
    return model.coef_[:, 0] / np.diag(np.linalg.inv(bordered))[:-1]
