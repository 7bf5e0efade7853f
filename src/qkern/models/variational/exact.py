"""Exact readouts for training, with adjoint gradients."""

from typing import Any

import numpy as np

from qkern.backends.engines import statevector_engine
from qkern.feature_maps.base import FeatureMap
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.objective import Pullback, Rows
from qkern.support.config import get_config
from qkern.support.rows import Array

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
        self.encoder = statevector_engine(simulator, sample, len(inputs))
        self.engine = statevector_engine(simulator, self.template, len(inputs))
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
        circuits = self._circuits(parameters)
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

    def _circuits(self, parameters: Array) -> list[Any]:
        angles = parameters.reshape(-1, 1, self.ansatz.size)
        return [self.template.with_angles(theta) for theta in angles]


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
        means, pullback = self._through_matrices(parameters, features)
        return means, lambda by_mean: pullback(by_mean)[0]

    def _through_matrices(self, parameters: Array, features: Array) -> tuple[Array, Any]:
        """The pullback gives θ's gradient, the cotangents of the final states, and the matrices."""
        circuits = self._circuits(parameters)
        images = [self.engine.prepare(circuit, self.basis) for circuit in circuits]
        matrices = np.array([self.engine.to_complex(states) for states in images])
        finals = features @ matrices

        def pullback(by_mean: Array) -> tuple[Array, Array, Array]:
            cotangents = finals * by_mean.T[:, :, None]
            by_image = features.conj().swapaxes(1, 2) @ cotangents * self.diagonal
            gradients = [
                self.engine.gradient(circuit, states, self.engine.from_complex(cotangent))
                for circuit, states, cotangent in zip(circuits, images, by_image, strict=True)
            ]
            return np.ravel(gradients), cotangents, matrices * self.diagonal

        return (np.square(finals.view(finals.real.dtype)) @ self.diagonal.repeat(2)).T, pullback


class ProjectionReadouts(MatrixReadouts):
    """Also trains a linear layer: circuit k encodes inputs @ P[:, k], an angle for each qubit.

    The parameters are θ and then P, of shape (columns, circuits, qubits). The map must take its
    inputs as its angles, unchanged.
    """

    def __init__(self, simulator: Any, feature_map: FeatureMap, X: Array, ansatz: Ansatz) -> None:
        super().__init__(simulator, feature_map, np.zeros((1, 1, ansatz.n_qubits)), ansatz)
        self.X, self.encoding = X, feature_map.checked_encode(self.inputs[0])

    def means(self, parameter_sets: Array, rows: Rows) -> Array:
        return np.array([self.differentiate(parameters, rows)[0] for parameters in parameter_sets])

    def differentiate(self, parameters: Array, rows: Rows) -> tuple[Array, Pullback]:
        X, n_qubits = self.X[rows], self.ansatz.n_qubits
        n_circuits = len(parameters) // (self.ansatz.size + X.shape[1] * n_qubits)
        theta, projection = np.split(parameters, [n_circuits * self.ansatz.size])
        angles = X @ projection.reshape(-1, n_circuits, n_qubits).swapaxes(0, 1)
        encoding = self.encoding.with_angles(angles.reshape(-1, n_qubits))
        states = self.encoder.prepare(encoding)
        features = self.encoder.to_complex(states).reshape(n_circuits, len(X), -1)
        means, through_ansatz = self._through_matrices(theta, features)

        def pullback(by_mean: Array) -> Array:
            by_theta, cotangents, matrices = through_ansatz(by_mean)
            by_feature = (cotangents @ matrices.conj().swapaxes(1, 2)).reshape(len(states), -1)
            by_angle = self.encoder.gradient(
                encoding, states, self.encoder.from_complex(by_feature)
            )
            by_projection = (X.T @ by_angle.reshape(angles.shape)).swapaxes(0, 1)
            return np.concatenate([by_theta, by_projection.ravel()])

        return means, pullback


def exact_readouts(
    simulator: Any, feature_map: FeatureMap, inputs: Array, ansatz: Ansatz, batch_rows: int
) -> StateReadouts:
    """The cheaper way, for steps over `batch_rows` rows."""
    few_qubits = ansatz.n_qubits <= _MOST_MATRIX_QUBITS and 2 * 2**ansatz.n_qubits <= batch_rows
    return (MatrixReadouts if few_qubits else StateReadouts)(simulator, feature_map, inputs, ansatz)
