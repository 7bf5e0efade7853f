"""Support vector machines on a given Gram matrix: the fit, by libsvm, and its cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR

from qkern._utils.rows import Array
from qkern._utils.threads import interruptibly
from qkern.learning.data import TrainingData
from qkern.models.svm.path import TOLERANCE
from qkern.models.targets import bulk_spread

C_GRID = (0.3, 3.0, 30.0, 300.0)
TUNING_CLASSES = 30
"""Every held-out row meets every pair of classes, so tuning on all would take cubic time."""
_QUICK_ROWS, _LOGARITHMIC_TUBE = 1000, 0.03


@dataclass(frozen=True)
class SVMSolver:
    Cs: Sequence[float]
    """Rising."""
    epsilon: float = 0.0
    unit: float = 1.0
    """The size of a regression's targets, to which the tolerance is relative."""

    @classmethod
    def of(
        cls,
        data: TrainingData,
        C: float | str = "auto",
        epsilon: float | str = "auto",
        amplitude: float = 1.0,
    ) -> Self:
        unit = 1.0 if data.classifies else bulk_spread(data)
        # The grid is relative to the weights, the kernel's amplitude and a regression's targets.
        grid = [value * unit / float(data.weights.mean() * amplitude) for value in C_GRID]
        # On a logarithmic scale, a tenth of the spread could be an error of a quarter.
        most = _LOGARITHMIC_TUBE * getattr(data.target_scaling, "gain", np.inf)
        tube = min(0.1 * unit, most) if isinstance(epsilon, str) else epsilon
        return cls(grid if isinstance(C, str) else [C], 0.0 if data.classifies else tube, unit)

    def solve(self, gram: Array, data: TrainingData, C: float) -> Any:
        """scikit-learn's fitted `SVC` or `SVR`, to read the solution from."""
        # libsvm squares the targets' units, and never ends if that underflows.
        unit, origin = self.unit, 0 if data.classifies else np.median(data.y)
        svm = (
            SVC(kernel="precomputed", C=C, random_state=0)
            if data.classifies
            else SVR(kernel="precomputed", C=C / unit, epsilon=self.epsilon / unit, tol=TOLERANCE)
        )

        def fit() -> Any:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                svm.fit(gram, (data.y - origin) / unit, sample_weight=data.weights)
            svm.dual_coef_, svm.intercept_ = unit * svm.dual_coef_, unit * svm.intercept_ + origin
            return svm.set_params(**({} if data.classifies else {"epsilon": self.epsilon}))

        return interruptibly(fit) if len(data) > _QUICK_ROWS else fit()
