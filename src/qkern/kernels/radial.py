"""Kernels of the weighted distance between two rows' features."""

import warnings
from abc import abstractmethod
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.params import PROBABILITY, Auto, Positive, parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.feature_maps.base import scalar_or_shape
from qkern.kernels.base import Differentiable, Kernel, RowFunction
from qkern.kernels.gaussian import GaussianJob, pulled
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.weights import learn_weights
from qkern.learning.data import REGRESSION, TrainingData
from qkern.simulation.mps import UnderflowWarning

Outer = Literal["gaussian", "laplace"] | Annotated[float, PROBABILITY]
_LAPLACE_SHARES = {"gaussian": 0.0, "laplace": 1.0}
_LARGEST_EXPONENT = 700
_OUTER_PARAMS = ["weights", "outer", "gamma"]


@parametrized
class FeatureKernel(Kernel):
    """An outer kernel on weighted features. A subclass says what a row's features are."""

    _: KW_ONLY
    outer: Outer = "gaussian"
    gamma: Positive | Literal["scale"] = 1.0
    weights: Annotated[Any, "array-like", None] | Auto = None

    @abstractmethod
    def features_job(self, X: Any) -> Job[Array]:
        """The features of raw rows, before the weights: shape (rows, features)."""

    @property
    def supervised(self) -> bool:
        return isinstance(self.weights, str)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Only gamma="scale" and weights="auto" learn, and only the weights need y."""
        with self._fitting(X) as rows:
            if not self.supervised:
                data = TrainingData.of(rows, np.zeros(len(rows)), REGRESSION)
            elif y is None:
                raise ValueError('weights="auto" learns from the target: call fit(X, y).')
            else:
                data = TrainingData.of(rows, y, None)
            validate_data(self, X, skip_check_array=True)
            return self.fit_job(data).run()

    def fit_job(self, data: TrainingData) -> Job[Self]:
        def learn(features: Array) -> Any:
            if self.supervised:
                learned = learn_weights(data.with_rows(features).sorted()).params
                self.weights_, self.outer_, self.gamma_ = learned.values()
                return self
            spread = float(self._weighted(features, self.weights).var(axis=0).sum())
            self.gamma_ = spread ** (self._laplace_share() / 2 - 1) if spread > 1e-20 else 1.0
            return self

        self._validate_params()
        if self.supervised or self.gamma == "scale":
            return self.features_job(data.X).then(learn)
        return CompositeJob(lambda: self)

    def outer_params(self) -> dict[str, Any]:
        """`weights`, `outer` and `gamma`, with what a fit has learned in place of their words."""
        learned = _OUTER_PARAMS if self.supervised else ["gamma"] * (self.gamma == "scale")
        if learned:
            asked = 'weights="auto"' if self.supervised else 'gamma="scale"'
            message = f"{asked} is learned: call fit first, or give numbers."
            check_is_fitted(self, [f"{name}_" for name in learned], msg=message)
        return {name: getattr(self, name + "_" * (name in learned)) for name in _OUTER_PARAMS}

    def on_features(self) -> "RadialKernel":
        """The classical kernel that is left once the features are known, before any fit."""
        params = {name: getattr(self, name) for name in _OUTER_PARAMS}
        return RadialKernel(device=self._device(), **params)

    def _has_unit_diagonal(self) -> bool:
        return True

    def _fitted_outer(self) -> "RadialKernel":
        return RadialKernel(device=self._device(), **self.outer_params())

    def _device(self) -> Any:
        return getattr(self._source() or self, "device", "cpu")

    def _laplace_share(self) -> float:
        return _LAPLACE_SHARES[self.outer] if isinstance(self.outer, str) else float(self.outer)

    def _for_planning(self, X: Any) -> Self:
        return self.but(gamma=1.0, weights=None)

    @staticmethod
    def _weighted(features: Array, weights: Any) -> Array:
        if weights is None:
            return features
        rule = f"weights must hold a number for each of the {features.shape[1]} features"
        weights = scalar_or_shape(weights, features.shape[1:], rule).astype(float)
        if not np.isfinite(weights).all():
            raise ValueError(f"{rule}; got NaN or infinity.")
        return features * weights


@parametrized
class RadialKernel(FeatureKernel):
    """K(x, y) = exp(−γ·d), for d = ‖weights·(x − y)‖ after the `scaling` if there is one.

    It is `ProjectedKernel` without the circuit: the features are the columns themselves, and
    `outer`, `gamma` and `weights` mean the same. `device` is that of `Simulator`.
    """

    _: KW_ONLY
    outer: Outer = "laplace"
    scaling: Scaling | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def features_job(self, X: Any) -> Job[Array]:
        rows, _ = self._rows(X, None)
        return CompositeJob(lambda: rows)

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        outer = self._fitted_outer()
        return outer.pairing(outer.checked(X), None if Y is None else outer.weighted(Y))

    def _paired_rows(self, X: Array) -> RowFunction:
        return partial(np.multiply, self._fitted_outer().weighted(np.ones((1, X.shape[1]))))

    def weighted(self, features: Array) -> Array:
        return self._weighted(features, self.weights)

    def checked(self, features: Array) -> Array:
        """`weighted`, with a warning if they lie too far apart for gamma."""
        weighted = self.weighted(features)
        square = 2 * weighted[:: 1 + len(weighted) // 100].var(axis=0).sum()
        exponent = float(self.gamma) * (square**0.5 if self._laplace_share() else square)
        if exponent > _LARGEST_EXPONENT:
            warnings.warn(
                f"Most kernel values underflow to 0: with gamma={self.gamma:g} a typical one is "
                f'exp(−{exponent:.0f}). Use gamma="scale", or a smaller number.',
                UnderflowWarning,
                stacklevel=2,
            )
        return weighted

    def pairing(self, X: Array, Y: Array | None, features: Job[Array] | None = None) -> MatrixJob:
        """The job for weighted features: X and Y, or else those that a job gives for them."""
        sigma = (2 * float(self.gamma)) ** -0.5
        return GaussianJob(sigma, self.device, X, Y, features, self._laplace_share())

    def slopes(self, X: Array, Y: Array) -> Array:
        """For weighted features: the gradient of K_ij in X_i is slopes_ij·(Y_j − X_i)."""
        distances, gamma, share = cdist(X, Y), float(self.gamma), self._laplace_share()
        slopes = 2 * gamma * (1 - share) * np.exp(-gamma * np.square(distances))
        # The Laplace kernel has a corner where rows meet, and no slope there.
        distances[distances < 1e-12] = np.inf
        return slopes + gamma * share * np.exp(-gamma * distances) / distances

    def differentiable(self, X: Array) -> Differentiable:
        outer = self._fitted_outer()
        X, _ = self._rows(X, None)
        weighted = outer.weighted(X)

        def pullback(pulls: Array) -> Array:
            return outer.weighted(pulled(weighted, pulls * outer.slopes(weighted, weighted)))

        return Differentiable(X, lambda: self.make_job(X, None).then(lambda K: (K, pullback)))
