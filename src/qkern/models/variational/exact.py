"""Exact readouts for training, with adjoint gradients."""

from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.backends.engines import statevector_engine
from qkern.feature_maps.base import FeatureMap
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.objective import Pullback, Rows

_BLOCK_BYTES = 2**26
_MOST_MATRIX_QUBITS = 6


class StateReadouts:
    """Runs the ansatz on each row's feature state. Those states are kept while memory allows.

    `inputs` is what the map encodes, of shape (rows, 1 or circuits, columns).
    """

    def __init__(
        self, simulator: Any, feature_map: FeatureMap, inputs: Array, ansatz: Ansatz
    ) -> None:
        self.feature_map, self.inputs, self.ansatz = feature_map, inputs, ansatz
        sample = feature_map.checked_encode(inputs[0])
        self.template = ansatz.circuit(np.zeros(ansatz.size))
        self.encoder = statevector_engine(simulator, sample)
        self.engine = statevector_engine(simulator, self.template)
        self.diagonal = ansatz.diagonal()
        self.row_bytes = inputs.shape[1] * self.encoder.row_bytes + 3 * sample.angles.nbytes
        self.kept: dict[tuple[int, int], Any] = {}
        self.room = get_config().memory_budget / 2

    def block_rows(self, n_circuits: int, gradient: bool) -> int:
        row_bytes = self.row_bytes + (n_circuits + 2) * self.engine.row_bytes
        return int(min(get_config().memory_budget / 4, _BLOCK_BYTES) // row_bytes)

    def means(self, parameter_sets: Array, rows: Rows) -> Array:
        features = self._features(rows)
        return np.array([self._run(parameters, features)[0] for parameters in parameter_sets])

    def differentiate(self, parameters: Array, rows: Rows) -> tuple[Array, Pullback]:
        return self._run(parameters, self._features(rows))

    def _features(self, rows: Rows) -> Any:
        key = (rows.start, rows.stop) if isinstance(rows, slice) else None
        if key in self.kept:
            return self.kept[key]
        inputs = self.inputs[rows]
        features = self._encode(inputs)
        size = len(inputs) * inputs.shape[1] * self.encoder.row_bytes
        if key and size <= self.room:
            self.kept[key], self.room = features, self.room - size
        return features

    def _encode(self, inputs: Array) -> Any:
        groups = inputs.swapaxes(0, 1)
        return [self.encoder.prepare(self.feature_map.checked_encode(group)) for group in groups]

    def _run(self, parameters: Array, features: Any) -> tuple[Array, Pullback]:
        angles = parameters.reshape(-1, 1, self.ansatz.size)
        circuits = [self.template.with_angles(theta) for theta in angles]
        finals = [
            self.engine.prepare(circuit, features[k % len(features)])
            for k, circuit in enumerate(circuits)
        ]

        def pullback(by_mean: Array) -> Array:
            return np.ravel(
                [
                    self.engine.expectation_gradient(circuit, states, self.diagonal, weights)
                    for circuit, states, weights in zip(circuits, finals, by_mean.T, strict=True)
                ]
            )

        means = [self.engine.expectations(states, self.diagonal) for states in finals]
        return np.column_stack(means), pullback


class MatrixReadouts(StateReadouts):
    """Runs the ansatz on the 2ⁿ basis states only, and applies that matrix to the rows."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.basis = self.engine.from_complex(np.eye(len(self.diagonal), dtype=complex))

    def block_rows(self, n_circuits: int, gradient: bool) -> int:
        # Smaller blocks stay in the cache.
        return min(super().block_rows(4 * n_circuits, gradient), max(512, 4096 // n_circuits))

    def _encode(self, inputs: Array) -> Array:
        return np.array([self.encoder.to_complex(states) for states in super()._encode(inputs)])

    def _run(self, parameters: Array, features: Array) -> tuple[Array, Pullback]:
        matrices, to_theta = self._matrices(parameters)
        finals = features @ matrices

        def pullback(by_mean: Array) -> Array:
            return to_theta(features.conj().swapaxes(1, 2) @ (finals * by_mean.T[:, :, None]))

        return (np.square(finals.view(finals.real.dtype)) @ self.diagonal.repeat(2)).T, pullback

    def _matrices(self, theta: Array) -> tuple[Array, Pullback]:
        """Each circuit's Wᵀ, and the way from Σ dLoss/d<f>·conj(Φ)·(WΦ)ᵀ to θ's gradient."""
        angles, size = theta.reshape(-1, self.ansatz.size), len(self.diagonal)
        # One call for all circuits, unless one row of angles can serve every basis state.
        circuit = self.template.with_angles(angles.repeat(size if len(angles) > 1 else 1, axis=0))
        basis = self.basis if len(angles) == 1 else self.basis[np.arange(len(angles) * size) % size]
        images = self.engine.prepare(circuit, basis)

        def pullback(by_image: Array) -> Array:
            cotangents = self.engine.from_complex((by_image * self.diagonal).reshape(-1, size))
            gradients = self.engine.gradient(circuit, images, cotangents)
            return gradients.reshape(len(angles), -1, self.ansatz.size).sum(axis=1).ravel()

        return self.engine.to_complex(images).reshape(-1, size, size), pullback


class ProjectionReadouts(MatrixReadouts):
    """Also trains a linear layer: circuit k turns its qubits by the RY angles inputs @ P[:, k].

    The parameters are θ and then P, of shape (columns, circuits, qubits). The states are real, so
    <f> = ΦᵀOΦ with O the real part of W†fW.
    """

    def __init__(self, simulator: Any, feature_map: FeatureMap, X: Array, ansatz: Ansatz) -> None:
        super().__init__(simulator, feature_map, np.zeros((1, 1, ansatz.n_qubits)), ansatz)
        self.X = X

    def block_rows(self, n_circuits: int, gradient: bool) -> int:
        return max(512, 4096 // n_circuits)

    def means(self, parameter_sets: Array, rows: Rows) -> Array:
        return np.array([self.differentiate(parameters, rows)[0] for parameters in parameter_sets])

    def differentiate(self, parameters: Array, rows: Rows) -> tuple[Array, Pullback]:
        X, n_qubits = self.X[rows], self.ansatz.n_qubits
        n_circuits = len(parameters) // (self.ansatz.size + X.shape[1] * n_qubits)
        theta, projection = np.split(parameters, [n_circuits * self.ansatz.size])
        halves = (projection.reshape(X.shape[1], -1).T / 2 @ X.T).reshape(n_circuits, n_qubits, -1)
        states = np.ones((n_circuits, 1, len(X)))  # rows go last, where NumPy's loops are long
        for qubit in np.stack([np.cos(halves), np.sin(halves)], axis=2).swapaxes(0, 1):
            states = (qubit[:, :, None] * states[:, None]).reshape(n_circuits, -1, len(X))
        matrices, to_theta = self._matrices(theta)
        observed = (matrices * self.diagonal @ matrices.conj().swapaxes(1, 2)).real.copy() @ states

        def pullback(by_mean: Array) -> Array:
            by_theta = to_theta(states * by_mean.T[:, None] @ states.swapaxes(1, 2) @ matrices)
            by_angle = np.empty_like(halves)
            for j in range(n_qubits):  # turning qubit j takes its (a, b) towards (−b, a)/2
                shape = (n_circuits, -1, 2, 2**j, len(X))
                left, right = observed.reshape(shape), states.reshape(shape)
                by_angle[:, j] = np.einsum("khlr,khlr->kr", left[:, :, 1], right[:, :, 0])
                by_angle[:, j] -= np.einsum("khlr,khlr->kr", left[:, :, 0], right[:, :, 1])
            by_angle *= by_mean.T[:, None]
            return np.append(by_theta, X.T @ by_angle.reshape(-1, len(X)).T)

        return np.einsum("kar,kar->rk", states, observed), pullback


def exact_readouts(
    simulator: Any, feature_map: FeatureMap, inputs: Array, ansatz: Ansatz, batch_rows: int
) -> StateReadouts:
    """The cheaper way, for steps over `batch_rows` rows."""
    few_qubits = ansatz.n_qubits <= _MOST_MATRIX_QUBITS and 2 * 2**ansatz.n_qubits <= batch_rows
    return (MatrixReadouts if few_qubits else StateReadouts)(simulator, feature_map, inputs, ansatz)
