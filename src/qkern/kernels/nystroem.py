"""A low-rank stand-in for a kernel, from its values at a few landmarks."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.columns import require_same_columns
from qkern._utils.memory import require_memory
from qkern._utils.params import Count, Seed, parametrized
from qkern._utils.rows import Array, as_rows, row_order
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import FormulaJob, Kernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator, subsample


@parametrized
class Nystroem(TransformerMixin, WrappingKernel):
    """K(x, y) ≈ k(x, L) k(L, L)⁻¹ k(L, y), for `n_components` landmarks L among the fit's rows.

    Once fitted it is both a kernel, and a transformer to features whose dot products are that
    kernel. The landmarks are in `components_`.
    """

    kernel: Kernel | None = None
    n_components: Count = 100
    _: KW_ONLY
    random_state: Seed = None

    _default_parts = {"kernel": FidelityKernel}

    @property
    def supervised(self) -> bool:
        return self._part("kernel").supervised

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        with self._fitting(X) as rows:
            return self._fit_landmarks(clone(self._part("kernel")).fit(rows, y), rows)

    def fit_job(self, data: TrainingData) -> Job[Self]:
        self._validate_params()
        inner = clone(self._part("kernel")).fit_job(data)

        def parts() -> Iterator[Job[Any]]:
            draft = self.but()._for_planning(data.X)
            yield from (inner, draft.kernel_.job(draft.components_))

        return CompositeJob(lambda: self._fit_landmarks(inner.run(), data.X), parts)

    def transform(self, X: Any) -> Array:
        """Features of shape (rows, landmarks)."""
        check_is_fitted(self)
        rows, _ = self._rows(X, None)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._features(rows).run()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        require_same_columns(input_features, getattr(self, "feature_names_in_", None))
        return np.array([f"nystroem{k}" for k in range(len(self.components_))], object)

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        check_is_fitted(self)
        return FormulaJob(np.inner, X, Y, self._features(X if Y is None else np.vstack([X, Y])))

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """To first order in the errors of k(X, L) and k(Y, L), with k(L, L) as it was fitted."""
        check_is_fitted(self)
        X, Y = self._rows(X, X if Y is None else Y)
        by_x, by_y = (self._features(rows).run() @ self.normalization_ for rows in (X, Y))
        through_x = self.kernel_.dot_variance(X, self.components_, by_y.T @ weights)
        return through_x + np.square(by_x) @ self.kernel_.dot_variance(self.components_, Y, weights)

    def diag(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.square(self._features(self._rows(X, None)[0]).run()).sum(axis=1)

    def _fit_landmarks(self, kernel: Kernel, X: Array) -> Self:
        chosen = subsample(np.zeros(len(X), int), self.n_components, generator(self.random_state))
        chosen = np.sort(row_order(X)[chosen])
        self.kernel_, self.components_, self.n_features_in_ = kernel, X[chosen], X.shape[1]
        self.normalization_ = inverse_root(kernel(self.components_))
        return self

    def _for_planning(self, X: Any) -> Self:
        if hasattr(self, "components_"):
            return self
        self._validate_params()
        draft = self.but()
        draft.kernel_ = self._part("kernel")._for_planning(X)
        draft.components_ = as_rows(X)[: self.n_components]
        return draft

    def _features(self, rows: Array) -> Job[Array]:
        matrix = self.kernel_.job(rows, self.components_)

        def features() -> Array:
            require_memory(
                8 * len(rows) * len(self.components_),
                f"A table of {len(self.components_):,} features for {len(rows):,} rows",
                "Transform it in pieces, or use QuantumRidge or QuantumRidgeClassifier, which "
                "stream.",
            )
            return matrix.dot(self.normalization_)

        return CompositeJob(features, [matrix])


def inverse_root(gram: Array) -> Array:
    """gram^(−½), without the directions that hold only rounding or sampling error.

    A kernel has no negative eigenvalue, so the most negative one measures that error.
    """
    values, vectors = eigh(gram, driver="evd")
    kept = values > max(1e-12 * values[-1], -values[0])
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
