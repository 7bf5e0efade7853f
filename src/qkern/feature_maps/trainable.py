"""Maps with angles of their own, `theta`, which `TrainedKernel` can learn."""

from abc import abstractmethod
from dataclasses import KW_ONLY
from typing import Self

import numpy as np

from qkern._utils.params import Count, Numbers, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, gates, identity, rotations
from qkern.feature_maps.base import FeatureMap, scalar_or_shape, times_bandwidth
from qkern.feature_maps.entanglement import Entanglement, qubit_groups


class TrainableFeatureMap(FeatureMap):
    """A map whose `theta` is one number for all its angles, or an array of `theta_shape`.

    A new one takes `theta` in its constructor, writes `theta_shape`, and reads `full_theta` in
    `encode`. `TrainedKernel` differentiates any smooth use of it.
    """

    theta: Numbers

    @abstractmethod
    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        """The shape of the array of trainable angles, for rows of `n_columns` columns."""

    @property
    def has_theta(self) -> bool:
        """Whether there is anything to train. A user's own circuit may have no weights."""
        return True

    def with_theta(self, theta: Array) -> Self:
        """A copy with other values of the trainable angles."""
        return self.but(theta=theta)

    def full_theta(self, n_columns: int) -> Array:
        """`theta` as a new array of `theta_shape`, with one number spread over all of it."""
        shape = self.theta_shape(n_columns)
        rule = f"For {n_columns} columns, theta must be one number or have shape {shape}"
        return np.zeros(shape) + scalar_or_shape(self.theta, shape, rule)


# A user's map may also be trained without extending `TrainableFeatureMap`, if its constructor has a
# parameter `theta`. These three functions serve both kinds.


def has_theta(feature_map: object) -> bool:
    """Whether this is a map with angles to train."""
    if isinstance(feature_map, TrainableFeatureMap):
        return feature_map.has_theta
    return isinstance(feature_map, FeatureMap) and "theta" in feature_map.get_params(deep=False)


def theta_of(feature_map: FeatureMap, n_columns: int) -> Array:
    """A map's trainable angles, as an array of finite numbers."""
    if isinstance(feature_map, TrainableFeatureMap):
        return feature_map.full_theta(n_columns)
    try:
        theta = np.array(feature_map.theta, float)
    except (TypeError, ValueError):
        theta = np.array(np.nan)
    if not np.isfinite(theta).all():
        raise ValueError(
            f"The theta of {type(feature_map).__name__} is {feature_map.theta!r}, which cannot be "
            'trained. Give it a number or an array to start from, or use train="bandwidth".'
        )
    return theta


def with_theta(feature_map: FeatureMap, theta: Array) -> FeatureMap:
    """A copy of a map with other trainable angles."""
    if isinstance(feature_map, TrainableFeatureMap):
        return feature_map.with_theta(theta)
    return feature_map.but(theta=theta[()])  # a map that had one number gets a number back


@parametrized
class CovariantFeatureMap(TrainableFeatureMap):
    """RY(θ_j), CZ on the edges, then RZ(−2x_{2j+1}) and RX(−2x_{2j}) on qubit j (Glick et al.).

    Two columns go on each qubit. θ = π/2 makes the graph state of `edges`, which are given as
    `entanglement` is for other maps.
    """

    edges: Entanglement = "linear"
    _: KW_ONLY
    theta: Numbers = np.pi / 2
    bandwidth: Numbers = 1.0

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return (n_columns // 2,)

    def encode(self, X: Array) -> Circuit:
        if X.shape[1] % 2 != 0:
            raise ValueError(
                f"CovariantFeatureMap puts two columns on each qubit; got {X.shape[1]} columns. "
                "Drop one, or add a column of zeros."
            )
        X = times_bandwidth(X, self.bandwidth)
        qubits = range(X.shape[1] // 2)
        return rotations("Y", qubits, self.full_theta(X.shape[1])).then(
            gates("cz", qubit_groups(self.edges, len(qubits))),
            rotations("Z", qubits, -2 * X[:, 1::2]),
            rotations("X", qubits, -2 * X[:, 0::2]),
        )


@parametrized
class ReuploadingFeatureMap(TrainableFeatureMap):
    """`reps` × [for each column c: RY(x_c) and RZ(θ_c) on qubit c mod `n_qubits`; CX on the pairs].

    Any number of columns fits on `n_qubits` qubits, by default one each. When the columns wrap
    round, an RX(π/2) between the rounds keeps those on one qubit from simply adding up.
    `theta` has shape (reps, columns).
    """

    reps: Count = 2
    _: KW_ONLY
    n_qubits: Count | None = None
    entanglement: Entanglement = "linear"
    theta: Numbers = 0.0
    bandwidth: Numbers = 1.0

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return (self.reps, n_columns)

    def encode(self, X: Array) -> Circuit:
        X = times_bandwidth(X, self.bandwidth)
        n_columns = X.shape[1]
        n_qubits = n_columns if self.n_qubits is None else self.n_qubits
        layers = []
        for rep, theta in enumerate(self.full_theta(n_columns)):
            for start in range(0, n_columns, n_qubits):
                columns = slice(start, start + n_qubits)
                qubits = range(min(n_qubits, n_columns - start))
                if start > 0:
                    layers.append(gates("sx", qubits))
                layers.append(rotations("Y", qubits, X[:, columns]))
                layers.append(rotations("Z", qubits, theta[columns]))
            layers.append(gates("cx", qubit_groups(self.entanglement, n_qubits, rep=rep)))
        return identity(n_qubits).then(*layers)
