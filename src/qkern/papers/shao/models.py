"""The paper's models as it describes them, and its measures of them."""

from typing import Any, NamedTuple

import numpy as np

from qkern import QuantumRBFClassifier, RBFNetworkClassifier
from qkern._utils.rows import Array


class Scores(NamedTuple):
    """On the training rows."""

    rcp: float
    mse: float
    """With 1/M, which fits the paper's numbers. Its equation 6 has 1/2M."""
    left_out: float
    """The accuracy when a row does not see its own centre."""


def quantum(max_iter: int = 50) -> QuantumRBFClassifier:
    """Equations 4 to 6, from the Parzen classifier."""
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
    """Equation 3 with a bias, which interpolates the labels."""
    return RBFNetworkClassifier("paper", centers="samples", ridge=0)


def scores(model: Any, y: Array) -> Scores:
    """Of a model that was fitted on these labels. Each row is a centre, and they are by class."""
    outputs, signs = model.decision_function(model.centers_), 2 * np.sort(y) - 1
    if isinstance(model, QuantumRBFClassifier):
        left_out = outputs - model.dual_coef_[0]
    else:
        left_out = outputs - _interpolation_errors(model)
    errors = outputs - signs
    return Scores(np.mean(outputs * signs > 0), np.mean(errors**2), np.mean(left_out * signs > 0))


def _interpolation_errors(model: RBFNetworkClassifier) -> Array:
    """Each row's error by the interpolant of the others: its weight over the inverse's diagonal."""
    bordered = np.pad(model.kernel_(model.centers_), (0, 1), constant_values=1)
    bordered[-1, -1] = 0
    return model.coef_[:, 0] / np.diag(np.linalg.inv(bordered))[:-1]
