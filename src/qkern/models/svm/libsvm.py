"""The final fit of a support vector machine on a Gram matrix, by scikit-learn's libsvm."""

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern._utils.rows import Array
from qkern._utils.threads import interruptibly
from qkern.learning.data import TrainingData
from qkern.models.svm.path import TOLERANCE

_MOST_QUICK_ROWS = 1000
"""Not tuned: up to this size a fit ends too soon to need a thread that listens for Ctrl-C."""


def fit_svc(gram: Array, data: TrainingData, C: float) -> SVC:
    """scikit-learn's fitted classifier, to read the solution from."""
    svc = SVC(kernel="precomputed", C=C, random_state=0)
    _fit(svc, gram, data.y, data.weights)
    return svc


def fit_svr(gram: Array, data: TrainingData, C: float, epsilon: float, unit: float) -> SVR:
    """scikit-learn's fitted regressor, whose `dual_coef_` and `intercept_` are the solution.

    It is solved in multiples of `unit`: libsvm squares targets, and never ends if that underflows.
    """
    origin = np.median(data.y)
    svr = SVR(kernel="precomputed", C=C / unit, epsilon=epsilon / unit, tol=TOLERANCE)
    _fit(svr, gram, (data.y - origin) / unit, data.weights)
    svr.dual_coef_ = unit * svr.dual_coef_
    svr.intercept_ = unit * svr.intercept_ + origin
    return svr


def _fit(svm: SVC | SVR, gram: Array, y: Array, weights: Array) -> None:
    """Fit in place, without repeating the checks, and so that Ctrl-C can end a long solve."""

    def fit() -> None:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(gram, y, sample_weight=weights)

    if len(y) > _MOST_QUICK_ROWS:
        interruptibly(fit)
    else:
        fit()
