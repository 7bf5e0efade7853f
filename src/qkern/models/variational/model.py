"""Everything that turns a row into a decision, apart from the backend."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qkern._utils.rows import Array
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.scaling import Scaling
from qkern.models.variational.ansatz import Ansatz


@dataclass(frozen=True, eq=False)
class CircuitModel:
    """Circuit k decides by <Φ(x)|W(θ_k)† f W(θ_k)|Φ(x)> + b_k."""

    feature_map: FeatureMap
    ansatz: Ansatz
    theta: Array
    """Shape (circuits, *ansatz.shape)."""
    bias: Array
    scaling: Scaling | None = None
    """The learned linear layer, if any. Its columns are the angles of each circuit in turn."""
    decay: float = 0.0
    """The penalty on that layer's squared weights, in units of one row's loss."""

    @classmethod
    def blank(cls, feature_map: FeatureMap, ansatz: Ansatz, n_circuits: int) -> Self:
        return cls(feature_map, ansatz, np.zeros((n_circuits, *ansatz.shape)), np.zeros(n_circuits))

    def inputs(self, X: Array) -> Array:
        """What the map encodes: shape (rows, 1 or circuits, columns)."""
        if self.scaling is None:
            return X[:, None, :]
        return self.scaling(X).reshape(len(X), len(self.theta), -1)

    def for_rows(self, X: Array) -> Self:
        """This model, once its map has accepted the rows."""
        return replace(self, feature_map=self.feature_map.for_rows(X))

    def point(self, with_projection: bool = False) -> Array:
        """The flat vector that optimisers move: θ, perhaps the linear layer, and the biases."""
        layer = self.scaling.projection if self.scaling and with_projection else []
        return np.concatenate([self.theta.ravel(), np.ravel(layer), self.bias])

    def at(self, point: Array) -> Self:
        theta, layer, bias = np.split(point, [self.theta.size, -len(self.bias)])
        moved = replace(self, theta=theta.reshape(self.theta.shape), bias=bias)
        if not (self.scaling and len(layer)):
            return moved
        projection = layer.reshape(self.scaling.projection.shape)
        scaling = self.scaling.but(projection=projection)
        return replace(moved, scaling=scaling)

    def random_point(self, with_projection: bool, rng: np.random.Generator) -> Array:
        point = np.zeros_like(self.point(with_projection))
        theta, layer, _ = np.split(point, [self.theta.size, -len(self.bias)])
        theta[:] = rng.uniform(-np.pi, np.pi, len(theta))
        if self.scaling:  # angles begin with a spread of about half a radian
            layer[:] = rng.normal(0, 0.5 / np.sqrt(len(self.scaling.projection)), len(layer))
        return point
