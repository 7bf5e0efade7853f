"""What the SVMs and the ridge models share: a weighted sum of kernel values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from qkern._utils.params import Configurable
from qkern._utils.rows import Array, as_rows
from qkern.backends.plan import Plan
from qkern.kernels.base import Kernel
from qkern.kernels.repair import Repair
from qkern.models import tuning
from qkern.models.base import encode_labels, new_rows, row_weights, training_rows
from qkern.selection import splitting as selection


class Training(NamedTuple):
    """The rows that have weight. A classifier's `y` holds positions in `classes_`."""

    X: Array
    y: Array
    weights: Array
    strata: Array
    positions: Array
    """Where each row stood in what the model was given."""

    def take(self, rows: Array) -> "Training":
        return Training(*(part[rows] for part in self))


class KernelMachine(Configurable, ABC):
    """f(x) = Σ_j c_j·k(x, s_j) + b, over the rows s_j in `support_vectors_`."""

    kernel: Kernel | None
    repair: bool
    random_state: Any
    kernel_: Kernel
    support_vectors_: Array
    dual_coef_: Array
    intercept_: Array

    _default_parts = {"kernel": tuning.chain_kernel}
    _parameter_constraints = {
        "kernel": [Kernel, None],
        "repair": ["boolean"],
        "random_state": ["random_state"],
    }

    def plan(self, X: Any, y: Any = None) -> Plan:
        """What it takes to fit (X, y) or, with no y, to predict X. Nothing is run.

        With no kernel given, it is for the first that tuning would try.
        """
        if y is None:
            return self.kernel_.plan(new_rows(self, X), self.support_vectors_)
        self._validate_params()
        rows = as_rows(X)
        return self._plan_fit(self.kernel or tuning.default_families(rows)[0].kernels[0], rows)

    def _plan_fit(self, kernel: Kernel, X: Array) -> Plan:
        return kernel.plan_fit(X) + self._plan_matrices(kernel, X)

    def _plan_matrices(self, kernel: Kernel, X: Array) -> Plan:
        return kernel.plan(X)

    def _training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        rows, y = training_rows(self, X, y)
        weights = row_weights(rows, y, sample_weight, getattr(self, "class_weight", None))
        if len(kept := np.flatnonzero(weights)) < len(rows):
            rows, y, weights = rows[kept], y[kept], weights[kept]
        if not is_classifier(self):
            return Training(rows, y, weights, selection.quantile_strata(y), kept)
        self.classes_, codes = encode_labels(y)
        return Training(rows, codes, weights, codes, kept)

    def _choose(
        self,
        data: Training,
        name: str,
        values: Sequence[float],
        row_scores: Callable[[Kernel], Array],
        weights: Array,
    ) -> float:
        """Choose among the values and, unless `kernel_` is given, among the default kernels."""
        given = self.kernel is not None
        families = (
            [tuning.Family([self.kernel_])]
            if given
            else tuning.default_families(data.X, data.weights)
        )
        self.kernel_, value, self.cv_results_ = tuning.choose(
            families, name, values, row_scores, weights
        )
        return value

    def _fit_given_kernel(self, data: Training) -> None:
        for optional in ("cv_results_", "temperature_"):  # an earlier fit may have left them
            self.__dict__.pop(optional, None)
        if self.kernel is not None:
            labels = self.classes_[data.y] if is_classifier(self) else data.y
            kernel = clone(self.kernel)
            # Only the kernel's own fit is iterative, but a device's budget must cover it all.
            with kernel.session(lambda: self._plan_fit(kernel, data.X)):
                self.kernel_ = kernel.fit(data.X, labels)

    def _training_matrix(self, X: Array) -> tuple[Array, Repair | None]:
        """`kernel_` on the rows X and, if it was measured and so repaired, the repair."""
        gram = self.kernel_(X)
        if self.kernel_.exact or not self.repair:
            return gram, None
        repair = Repair(gram)
        return repair.matrix, repair

    @abstractmethod
    def _weights(self) -> Array:
        """The c_j: shape (support,), or (support, outputs)."""

    def _outputs(self, X: Any) -> Array:
        rows = new_rows(self, X)
        return self.kernel_.dot(rows, self.support_vectors_, self._weights()) + self.intercept_

    def decision_std(self, X: Any) -> Array:
        """The standard error that shots give each decision or prediction; 0 on an exact backend.

        It is that of measuring the new rows' kernel entries, for the model as it was fitted.
        """
        rows = new_rows(self, X)
        return np.sqrt(self.kernel_.dot_variance(rows, self.support_vectors_, self._weights()))
