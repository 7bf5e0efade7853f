"""Maps made of layers of rotations."""

from dataclasses import KW_ONLY
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np

from qkern._utils.params import FINITE, Count, Numbers, between, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, gates, rotations
from qkern.feature_maps.base import FeatureMap, times_bandwidth
from qkern.feature_maps.entanglement import Entanglement, qubit_groups

_SCALER_ROUNDING = 1e-9
"""How far a scaler's rounding may take a value past ±1. Not tuned."""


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
        couplings = self.coupling * X[:, pairs[:, 0]] * X[:, pairs[:, 1]]
        layer = gates("h", qubits).then(
            rotations("Z", qubits, X), rotations("ZZ", pairs, couplings)
        )
        return layer.repeat(self.reps)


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


@parametrized
class HeisenbergFeatureMap(FeatureMap):
    """exp(−i·Σ x_j·(XX + YY + ZZ)_{j, j+1}) on a random product state, in `steps` Trotter steps.

    The map of Huang et al., on a qubit more than there are columns, with the state of IBM's
    projected-kernel tutorial: even pairs and then odd ones, and every second step in reverse.
    `bandwidth` is the time, and `seed` draws each qubit's Haar-random first state.
    """

    steps: Count = 6
    _: KW_ONLY
    seed: Annotated[int, between(0, 2**32 - 1)] = 42
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        angles = 2 / self.steps * times_bandwidth(X, self.bandwidth)
        qubits = range(X.shape[1] + 1)
        polar, azimuth = _random_directions(len(qubits), self.seed)
        layers = [rotations("Y", qubits, polar), rotations("Z", qubits, azimuth)]
        pairs = qubit_groups("linear", len(qubits))
        # A step begins with the pairs that the last one ended with, and those two half steps merge.
        # So the layers take even and odd pairs in turn, and the inner ones have twice the angle.
        for layer in range(self.steps + 1):
            every_other = slice(layer % 2, None, 2)
            n_merged = 2 if 0 < layer < self.steps else 1
            for axes in ("ZZ", "XX", "YY"):
                layers.append(
                    rotations(axes, pairs[every_other], n_merged * angles[:, every_other])
                )
        return Circuit.then(*layers)


@lru_cache(maxsize=8)
def _random_directions(n_qubits: int, seed: int) -> tuple[Array, Array]:
    """The polar and azimuthal angles of each qubit's first state.

    That is where Qiskit's `random_unitary` takes |0>, with the seeds that the tutorial draws.
    """
    seeds = np.random.RandomState(seed).randint(0, 100, n_qubits)
    draws = np.array([np.random.default_rng(each).normal(size=(2, 2, 2)) for each in seeds])
    # Each draw is the real and the imaginary part of a matrix, whose first column is the state.
    zero, one = (draws[:, 0, :, 0] + 1j * draws[:, 1, :, 0]).T
    polar = 2 * np.arctan2(np.abs(one), np.abs(zero))
    azimuth = np.angle(one / zero)
    return polar, azimuth


@parametrized
class ChebyshevFeatureMap(FeatureMap):
    """`reps` × [RY(α·k·arccos x_j) on qubit k = 1, …, `degree` of each column], with CX between.

    The tower map of Kyriienko et al., for x in [−1, 1]: qubit k's amplitude of |0> is the
    Chebyshev polynomial T_k(x). sQUlearn's `ChebyshevTower` has `alpha=1`, `hadamard=True` for a
    first layer of H, and `entanglement="pairwise"`.
    """

    degree: Count = 2
    _: KW_ONLY
    reps: Count = 1
    entanglement: Entanglement = ()
    alpha: Annotated[float, FINITE] = 2.0
    hadamard: bool = False
    bandwidth: Numbers = 1.0

    def encode(self, X: Array) -> Circuit:
        X = times_bandwidth(X, self.bandwidth)
        largest = np.abs(X).max(axis=0)
        outside = np.flatnonzero(largest > 1 + _SCALER_ROUNDING)
        if len(outside) > 0:
            raise ValueError(
                f"ChebyshevFeatureMap takes values from −1 to 1, and column {outside[0]} reaches "
                f"±{largest[outside[0]]:.3g}. Scale the columns, as with "
                "MinMaxScaler((-1, 1), clip=True), or lower the bandwidth."
            )
        factors = self.alpha * np.arange(1, self.degree + 1)
        angles = (np.arccos(X.clip(-1, 1))[:, :, None] * factors).reshape(len(X), -1)
        qubits = range(angles.shape[1])
        tower = rotations("Y", qubits, angles)

        layers = [gates("h", qubits), tower] if self.hadamard else [tower]
        for rep in range(self.reps - 1):
            layers.append(gates("cx", qubit_groups(self.entanglement, len(qubits), rep=rep)))
            layers.append(tower)
        return Circuit.then(*layers)
