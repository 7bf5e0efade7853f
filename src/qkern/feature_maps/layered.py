"""Maps of one qubit per column, made of layers of rotations."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from qkern._utils.params import FINITE, Count, Numbers, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, gates, rotations
from qkern.feature_maps.base import Entanglement, FeatureMap, qubit_groups, times_bandwidth


@parametrized
class AngleFeatureMap(FeatureMap):
    """One rotation by x_j on each qubit, so K(x, y) = Π cos²((x_j − y_j)/2).

    A Z rotation does nothing to |0>, so with `rotation="z"` a layer of H comes first.
    """

    rotation: Literal["x", "y", "z"] = "y"
    _: KW_ONLY
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        qubits = range(X.shape[1])
        layer = rotations(self.rotation.upper(), qubits, times_bandwidth(X, self.bandwidth))
        return gates("h", qubits).then(layer) if self.rotation == "z" else layer


@parametrized
class IQPFeatureMap(FeatureMap):
    """`reps` × [H, RZ(x_j), exp(−i·x_j·x_k·Z_jZ_k/2)], as in Bowles, Ahmed and Schuld.

    `coupling` multiplies the ZZ angles.
    """

    reps: Count = 1
    _: KW_ONLY
    entanglement: Entanglement = "full"
    bandwidth: Numbers = 1.0
    coupling: Annotated[float, FINITE] = 1.0

    def encode(self, X: Array) -> Circuit:
        X = times_bandwidth(X, self.bandwidth)
        qubits = range(X.shape[1])
        pairs = qubit_groups(self.entanglement, len(qubits))
        couple = rotations("ZZ", pairs, self.coupling * X[:, pairs[:, 0]] * X[:, pairs[:, 1]])
        return gates("h", qubits).then(rotations("Z", qubits, X), couple).repeat(self.reps)


@parametrized
class HamiltonianFeatureMap(FeatureMap):
    """H, then `reps` × [exp(−iγ·x_j·Z_j), exp(−i(π/2)γ²(1−x_j)(1−x_k)·X_jX_k)].

    The map of Metcalf et al., for x in [0, 2]. γ is the bandwidth, and qubits interact up to
    `distance` apart.
    """

    reps: Count = 2
    _: KW_ONLY
    distance: Count = 1
    bandwidth: Annotated[float, FINITE] = 1.0

    def encode(self, X: Array) -> Circuit:
        qubits = range(X.shape[1])
        pairs = [(j, k) for j in qubits for k in qubits[j + 1 : j + 1 + self.distance]]
        first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        couplings = np.pi * self.bandwidth**2 * (1 - X[:, first]) * (1 - X[:, second])
        fields = rotations("Z", qubits, 2 * self.bandwidth * X)
        step = fields.then(rotations("XX", pairs, couplings))
        return gates("h", qubits).then(step.repeat(self.reps))
