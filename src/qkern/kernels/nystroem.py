"""A low-rank stand-in for a kernel, from its values at a few landmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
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

_ROUNDING_EIGENVALUE = 1e-12
"""An eigenvalue under this share of the largest is rounding: 1e-16 for each of 10,000 landmarks."""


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

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        self._validate_params()
        with self._fitting(X) as rows:
            inner = clone(self._part("kernel")).fit(rows, y)
            return self._fit_landmarks(inner, rows)

    def fit_job(self, data: TrainingData) -> Job[Self]:
        self._validate_params()
        inner_fit = clone(self._part("kernel")).fit_job(data)

        def parts() -> Iterator[Job[object]]:
            draft = self.but()._for_planning(data.X)
            yield inner_fit
            yield draft.kernel_.job(draft.components_)

        return CompositeJob(lambda: self._fit_landmarks(inner_fit.run(), data.X), parts)

    def transform(self, X: ArrayLike) -> Array:
        """Features of shape (rows, landmarks)."""
        check_is_fitted(self)
        rows, _ = self._rows(X, None)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._features(rows).run()

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """A name for each column of `transform`."""
        check_is_fitted(self)
        require_same_columns(input_features, vars(self).get("feature_names_in_"))
        return np.array([f"nystroem{k}" for k in range(len(self.components_))], object)

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        check_is_fitted(self)
        all_rows = X if Y is None else np.vstack([X, Y])
        return FormulaJob(np.inner, X, Y, features=self._features(all_rows))

    def dot_variance(self, X: ArrayLike, Y: ArrayLike | None, weights: Array) -> Array:
        """The variance that shots give each value of `dot`, to first order in their errors.

        The errors are those of k(X, L) and k(Y, L). k(L, L) counts as exact, as it was fitted.
        """
        check_is_fitted(self)
        left, _ = self._rows(X, Y)
        right, _ = self._rows(X if Y is None else Y, None)
        # k(·, L)·k(L, L)⁻¹ of one side is what multiplies the errors of the other.
        x_coefficients = self._features(left).run() @ self.normalization_
        y_coefficients = self._features(right).run() @ self.normalization_
        through_x = self.kernel_.dot_variance(left, self.components_, y_coefficients.T @ weights)
        at_landmarks = self.kernel_.dot_variance(self.components_, right, weights)
        return through_x + np.square(x_coefficients) @ at_landmarks

    def diag(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows, _ = self._rows(X, None)
        return np.square(self._features(rows).run()).sum(axis=1)

    def _fit_landmarks(self, kernel: Kernel, X: Array) -> Self:
        """Draw the landmarks from the rows X, and factor the fitted inner kernel's matrix."""
        one_stratum = np.zeros(len(X), int)
        drawn = subsample(one_stratum, self.n_components, generator(self.random_state))
        # The draw is among the sorted rows, so that their order in X does not change it.
        self.components_ = X[np.sort(row_order(X)[drawn])]
        self.kernel_ = kernel
        self.n_features_in_ = X.shape[1]
        self.normalization_ = inverse_root(kernel(self.components_))
        return self

    def _for_planning(self, X: ArrayLike) -> Self:
        if self._has_fitted_copy():
            return self
        self._validate_params()
        draft = self.but()
        draft.kernel_ = self._part("kernel")._for_planning(X)
        draft.components_ = as_rows(X)[: self.n_components]
        return draft

    def _features(self, rows: Array) -> Job[Array]:
        """The job that gives k(rows, L)·k(L, L)^(−½), whose dot products are this kernel."""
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
    kept = values > max(_ROUNDING_EIGENVALUE * values[-1], -values[0])
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
