"""Kernels of the weighted distance between two rows' features."""

from abc import abstractmethod
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Any, Literal, Self

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from qkern._utils.params import PROBABILITY, Auto, Positive, parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Differentiable, Kernel, RowFunction, without_target
from qkern.kernels.outer import OuterKernel, apply_weights
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.weights import learn_weights
from qkern.learning.data import TrainingData

Outer = Literal["gaussian", "laplace"] | Annotated[float, PROBABILITY]
Device = Literal["auto", "cpu", "cuda"]
_LAPLACE_SHARES = {"gaussian": 0.0, "laplace": 1.0}
_CONSTANT_VARIANCE = 1e-20
"""Features with less total variance are constant but for rounding, which γ must not magnify."""


@parametrized
class FeatureKernel(Kernel):
    """An outer kernel on weighted features. A subclass says what a row's features are."""

    _: KW_ONLY
    outer: Outer = "gaussian"
    gamma: Positive | Literal["scale"] = 1.0
    weights: Annotated[Any, "array-like", None] | Auto = None

    @abstractmethod
    def features_job(self, X: ArrayLike) -> Job[Array]:
        """The features of raw rows, before the weights: shape (rows, features)."""

    @abstractmethod
    def _outer_device(self) -> Device:
        """Where the outer kernel is computed."""

    @property
    def supervised(self) -> bool:
        return isinstance(self.weights, str)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Only gamma="scale" and weights="auto" learn, and only the weights need y."""
        with self._fitting(X) as rows:
            if not self.supervised:
                data = without_target(rows)
            elif y is None:
                raise ValueError('weights="auto" learns from the target: call fit(X, y).')
            else:
                data = TrainingData.of(rows, y, task=None)
            validate_data(self, X, skip_check_array=True)
            return self.fit_job(data).run()

    def fit_job(self, data: TrainingData) -> Job[Self]:
        self._validate_params()
        if self.supervised:
            return self.features_job(data.X).then(partial(self._learn_weights, data))
        if self.gamma == "scale":
            return self.features_job(data.X).then(self._learn_gamma)
        return CompositeJob(lambda: self)

    def outer_params(self) -> dict[str, Any]:
        """`weights`, `outer` and `gamma`, with what a fit has learned for "auto" and "scale"."""
        if self.supervised:
            self._require_learned("weights_", 'weights="auto"')
            return {"weights": self.weights_, "outer": self.outer_, "gamma": self.gamma_}
        gamma = self.gamma
        if gamma == "scale":
            self._require_learned("gamma_", 'gamma="scale"')
            gamma = self.gamma_
        return {"weights": self.weights, "outer": self.outer, "gamma": gamma}

    def on_features(self) -> "RadialKernel":
        """The classical kernel that is left once the features are known, before any fit."""
        return RadialKernel(
            weights=self.weights, outer=self.outer, gamma=self.gamma, device=self._outer_device()
        )

    def _learn_weights(self, data: TrainingData, features: Array) -> Self:
        """Learn the weights, the outer form and γ, from the features of the data's rows."""
        learned = learn_weights(data.with_rows(features).sorted()).params
        self.weights_: Array = learned["weights"]
        self.outer_: float = learned["outer"]
        self.gamma_: float = learned["gamma"]
        return self

    def _learn_gamma(self, features: Array) -> Self:
        """Set γ to 1/V for the Gaussian form and 1/√V for Laplace's, with V the total variance."""
        variance = float(apply_weights(features, self.weights).var(axis=0).sum())
        if variance > _CONSTANT_VARIANCE:
            self.gamma_ = variance ** (_laplace_share(self.outer) / 2 - 1)
        else:
            self.gamma_ = 1.0
        return self

    def _require_learned(self, attribute: str, option: str) -> None:
        message = f"{option} is learned: call fit first, or give numbers."
        check_is_fitted(self, attribute, msg=message)

    def _outer_kernel(self) -> OuterKernel:
        """The function of two rows' features, with any parameters that a fit has learned."""
        params = self.outer_params()
        return OuterKernel(
            weights=params["weights"],
            gamma=float(params["gamma"]),
            laplace_share=_laplace_share(params["outer"]),
            device=self._outer_device(),
        )

    def _has_unit_diagonal(self) -> bool:
        return True

    def _for_planning(self, X: ArrayLike) -> Self:
        return self.but(gamma=1.0, weights=None)


@parametrized
class RadialKernel(FeatureKernel):
    """K(x, y) = exp(−γ·d), for d = ‖weights·(x − y)‖ after the `scaling` if there is one.

    It is `ProjectedKernel` without the circuit: the features are the columns themselves, and
    `outer`, `gamma` and `weights` mean the same. `device` is as in `Simulator`.
    """

    _: KW_ONLY
    outer: Outer = "laplace"
    scaling: Scaling | None = None
    device: Device = "auto"

    def features_job(self, X: ArrayLike) -> Job[Array]:
        scaled, _ = self._rows(X, None)
        return CompositeJob(lambda: scaled)

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self._outer_kernel().job(X, Y)

    def differentiable(self, X: Array) -> Differentiable:
        outer = self._outer_kernel()
        scaled, _ = self._rows(X, None)
        return Differentiable(scaled, lambda: outer.differentiate(scaled))

    def _outer_device(self) -> Device:
        return self.device

    def _job_rows_function(self, X: Array) -> RowFunction:
        return self._outer_kernel().weighting(X.shape[1])


def _laplace_share(outer: Outer) -> float:
    """The `outer` parameter as a number: 0 for "gaussian", and 1 for "laplace"."""
    return _LAPLACE_SHARES[outer] if isinstance(outer, str) else float(outer)
