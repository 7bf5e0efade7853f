"""A kernel in training: its parameters as one vector, and its loss as the optimisers see it."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from qkern._utils.rows import Array
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.gradients import differentiable_gram

START_FACTORS = 2.0 ** np.arange(-3, 3)
_MOST_LOG_FACTOR = 12


@dataclass(frozen=True, eq=False)
class KernelObjective:
    """A point holds the logarithm of a factor on each column, and then theta, as far as trained."""

    kernel: Any
    X: Array
    criterion: Callable[[Array], tuple[float, Array]]
    penalty: float
    """On the squared logarithms."""
    with_bandwidths: bool
    with_theta: bool

    @property
    def start(self) -> Array:
        return np.concatenate([np.zeros(self._n_factors), self._theta.ravel()])

    @cached_property
    def gram(self) -> Any:
        """None where there is no analytic gradient."""
        return differentiable_gram(self.kernel_at, self.X, self.start)

    def kernel_at(self, point: Array) -> Any:
        kernel = copy(self.kernel)
        logarithms, theta = np.split(point, [self._n_factors])
        if self.with_bandwidths:
            scaling = kernel.scaling or Scaling()
            factors = np.exp(logarithms.clip(-_MOST_LOG_FACTOR, _MOST_LOG_FACTOR))
            kernel.scaling = scaling.but(scale=scaling.scale * factors)
        if self.with_theta:
            kernel.feature_map = _with(kernel.feature_map, theta=theta.reshape(self._theta.shape))
        return kernel

    def moved_to(self, point: Array) -> Self:
        """Starting from there, with theta within ±π if that changes angles by whole turns only."""
        wrapped, theta = point.copy(), point[self._n_factors :]
        wrapped[self._n_factors :] = (theta + np.pi) % (2 * np.pi) - np.pi
        kernel, twin = self.kernel_at(point), self.kernel_at(wrapped)
        if self.with_theta:
            rows = kernel._rows(self.X, None)[0]
            change = kernel.feature_map(rows).angles - twin.feature_map(rows).angles
            kernel = twin if np.allclose(np.exp(1j * change), 1, rtol=0, atol=1e-9) else kernel
        return replace(self, kernel=kernel)

    def from_best_common_bandwidth(self) -> Self:
        """Training the bandwidths, from the best of a few that all columns share.

        Far from there the matrix is all ones or the identity, and the loss is flat. A kernel with
        no scaling is also tried on standardised columns.
        """
        given = self.kernel.scaling
        base = given or Scaling.robust(self.X)
        factors = START_FACTORS / (1 if given else np.sqrt(self.X.shape[1]))
        scalings = [given, *(base.but(scale=base.scale * factor) for factor in factors)]
        kernels = [_with(self.kernel, scaling=scaling) for scaling in scalings]
        kernels = [with_fixed_gamma(kernel, self.X) for kernel in kernels]
        best = min(kernels, key=lambda kernel: self.criterion(kernel(self.X))[0])
        return replace(self, kernel=best, with_bandwidths=True)

    def losses(self, points: Array) -> Array:
        values = [self.criterion(self.kernel_at(point)(self.X))[0] for point in points]
        return values + self.penalty * np.square(points[:, : self._n_factors]).sum(axis=1)

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        K, pullback = self.gram(point)
        value, by_entry = self.criterion(K)
        gradient, logarithms = pullback(by_entry), point[: self._n_factors]
        gradient[: self._n_factors] += 2 * self.penalty * logarithms
        return value + self.penalty * float(logarithms @ logarithms), gradient

    @property
    def _n_factors(self) -> int:
        return self.X.shape[1] * self.with_bandwidths

    @cached_property
    def _theta(self) -> Array:
        if not self.with_theta:
            return np.empty(0)
        return self.kernel.feature_map.full_theta(self.kernel._rows(self.X, None)[0].shape[1])


def with_fixed_gamma(kernel: Any, X: Array) -> Any:
    """The kernel, with a number in place of a projected kernel's gamma="scale"."""
    if isinstance(kernel, ProjectedKernel) and kernel.gamma == "scale":
        return _with(kernel, gamma=clone(kernel).fit(X).gamma_)
    return kernel


def _with(original: Any, **parameters: Any) -> Any:
    """A shallow copy with other parameters, far quicker than `clone` and `set_params`."""
    changed = copy(original)
    vars(changed).update(parameters)
    return changed
