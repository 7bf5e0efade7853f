"""A low-rank stand-in for a kernel, from its values at a few landmarks."""

from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.memory import require_memory
from qkern._utils.params import COUNT
from qkern._utils.rows import Array, as_rows, column_names, require_same_columns
from qkern.backends.base import Pairing
from qkern.backends.plan import Plan
from qkern.kernels.base import Job, Kernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.selection import splitting as selection


class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WrappingKernel):
    """K(x, y) ≈ k(x, L) k(L, L)⁻¹ k(L, y), for `n_components` landmarks L among the fit's rows.

    Once fitted it is both a kernel, and a transformer to features whose dot products are that
    kernel. The landmarks are in `components_`.
    """

    _default_parts = {"kernel": FidelityKernel}
    _parameter_constraints = {
        "kernel": [Kernel, None],
        "n_components": [COUNT],
        "random_state": ["random_state"],
    }

    def __init__(
        self, kernel: Kernel | None = None, n_components: int = 100, *, random_state: Any = None
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        rows = as_rows(X)
        validate_data(self, X, skip_check_array=True)
        rng = selection.generator(self.random_state)
        chosen = selection.subsample(np.zeros(len(rows), int), self.n_components, rng)
        self.kernel_ = clone(self._part("kernel")).fit(rows, y)
        self.components_ = rows[chosen]
        self.normalization_ = inverse_root(self.kernel_(self.components_))
        return self

    def transform(self, X: Any) -> Array:
        """Features of shape (rows, landmarks)."""
        check_is_fitted(self)
        require_same_columns(column_names(X), getattr(self, "feature_names_in_", None))
        rows = as_rows(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._features(rows)

    def plan(self, X: Any, Y: Any = None) -> Plan:
        """What `self(X, Y)` would take. Before `fit`, X stands for the training rows."""
        left, right = self._rows(X, Y)
        landmarks = getattr(self, "components_", left[: self.n_components])
        return self._current().plan(left if right is None else np.vstack([left, right]), landmarks)

    def plan_fit(self, X: Any) -> Plan:
        kernel = self._part("kernel")
        return kernel.plan_fit(X) + kernel.plan(as_rows(X)[: self.n_components])

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """To first order in the errors of k(X, L) and k(Y, L), with k(L, L) as it was fitted."""
        by_x, by_y = (self.transform(rows) @ self.normalization_ for rows in (X, Y))
        through_x = self.kernel_.dot_variance(X, self.components_, by_y.T @ weights)
        return through_x + np.square(by_x) @ self.kernel_.dot_variance(self.components_, Y, weights)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _features(self, rows: Array) -> Array:
        require_memory(
            8 * len(rows) * len(self.components_),
            f"A table of {len(self.components_):,} features for {len(rows):,} rows",
            "Transform it in pieces, or use QuantumRidge or QuantumRidgeClassifier, which stream.",
        )
        return self.kernel_.dot(rows, self.components_, self.normalization_)

    def _job(self, X: Array, Y: Array | None) -> Job:
        check_is_fitted(self)
        pairing = _DotPairing(len(self.components_))
        return Job(pairing, self._features(X), None if Y is None else self._features(Y))


def inverse_root(gram: Array) -> Array:
    """gram^(−½), without the directions that hold only rounding or sampling error.

    A kernel has no negative eigenvalue, so the most negative one measures that error.
    """
    values, vectors = eigh(gram, driver="evd")
    kept = values > max(1e-12 * values[-1], -values[0])
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T


class _DotPairing(Pairing):
    def __init__(self, n_features: int) -> None:
        self.row_bytes = 8 * n_features

    def plan(self) -> Plan:
        return Plan("classical", "dot products of features run no circuit")

    def prepare(self, rows: Array) -> Any:
        return rows.view()

    def pair(self, left: Any, right: Any, out: Array) -> None:
        np.matmul(left, right.T, out=out)
