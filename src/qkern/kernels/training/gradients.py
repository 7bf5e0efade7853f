"""Exact Gram matrices as functions of a kernel's parameters, with their gradients.

Each kernel is split at its *features*: the scaled rows of a Gaussian kernel, or the angles of a
quantum one. From the matrix back to the features the gradient is analytic. The features are plain
NumPy arithmetic in `encode`, which central differences follow to about ten digits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.circuits.circuit import PREPARE, Circuit
from qkern.circuits.gates import PAULIS
from qkern.circuits.lowering import expand_preparations
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.steps import to_steps, without_shared_ending
from qkern.simulation.overlap_gradient import OverlapGradient
from qkern.simulation.statevector.engine import StatevectorEngine

Pullback = Callable[[Array], Array]
"""From a symmetric dLoss/dK to the gradient."""
Gram = Callable[[Any, Array], tuple[Array, Pullback]]
"""From a kernel and its features to its matrix, and the way back to those features."""

_MOST_LIVE_BITS = 10
_MOST_ADJOINT_QUBITS = 8


class Differences:
    """Central differences of a function from a vector to (rows, outputs).

    Inputs that share no output are shifted together, so a chain of any length takes a few calls.
    Which outputs an input moves is seen once, around `point`, on the function `probe`.
    """

    def __init__(self, probe: Callable[[Array], Array], point: Array) -> None:
        base, steps = probe(point), 0.3 * np.eye(len(point))
        self.moves = np.array([np.abs(probe(point + s) - base).max(axis=0) > 1e-14 for s in steps])
        taken, colours = np.zeros_like(self.moves), []
        for moved in self.moves:
            colours.append(taken[:, moved].any(axis=1).argmin())
            taken[colours[-1]] |= moved
        self.groups = np.unique(colours)[:, None] == colours

    def __call__(self, function: Callable[[Array], Array], step: float, slopes: Array) -> Array:
        """Σ_outputs slopes·(function(step·e_i) − function(−step·e_i)): shape (rows, inputs)."""
        sums = np.zeros((len(slopes), len(self.moves)))
        for group in self.groups:
            change = function(step * group) - function(-step * group)
            sums[:, group] = (slopes * change) @ self.moves[group].T
        return sums


def differentiable_gram(
    kernel_at: Callable[[Array], Kernel], X: Array, point: Array
) -> Callable[[Array], tuple[Array, Pullback]] | None:
    """From parameters to `kernel_at(parameters)(X)` and its pullback, if there is a way."""
    gram = _choose_gram(kernel_at(point), X)
    if gram is None:
        return None

    def features_at(parameters: Array) -> Array:
        kernel = kernel_at(parameters)
        if isinstance(kernel, GaussianKernel):
            return kernel._rows(X, None)[0]
        return expand_preparations(_circuit(kernel, X)).angles

    differences, step = Differences(features_at, point), 1e-5

    def evaluate(parameters: Array) -> tuple[Array, Pullback]:
        def shifted(offset: Array) -> Array:
            return features_at(parameters + offset)

        K, to_features = gram(kernel_at(parameters), features_at(parameters))
        return K, lambda G: differences(shifted, step, to_features(G)).sum(axis=0) / (2 * step)

    return evaluate


def _circuit(kernel: Any, X: Array) -> Circuit:
    return kernel._part("feature_map")(kernel._rows(X, None)[0])


def _choose_gram(kernel: Kernel, X: Array) -> Gram | None:
    if type(kernel) is GaussianKernel:
        return lambda kernel, rows: _gaussian(rows, 0.5 / kernel.sigma**2)
    if not kernel.exact or type(kernel) not in (FidelityKernel, ProjectedKernel):
        return None
    circuit = _circuit(kernel, X)
    if sum(operation.name == PREPARE for operation in circuit.operations) > 1:
        return None  # registers that are sized by the data would change with the bandwidths
    circuit = expand_preparations(circuit)
    engine, n = StatevectorEngine(circuit), circuit.n_qubits
    states_fit = 6 * len(X) * engine.row_bytes < get_config().memory_budget
    network = best_network(n, without_shared_ending(to_steps(n, circuit.operations)[0]))
    is_thin = network.live_bits.max() <= _MOST_LIVE_BITS
    prefers_network = is_thin and (not states_fit or 8 * network.cost < 2**n)
    if isinstance(kernel, ProjectedKernel):
        if states_fit and (n <= _MOST_ADJOINT_QUBITS or not prefers_network):
            return _projected_by_adjoint(engine, circuit)
        return _projected_by_shifts(kernel._part("backend"), circuit)
    if prefers_network:
        backwards = OverlapGradient(network)
        return lambda kernel, angles: (kernel(X), lambda G: backwards(angles, G))
    return _fidelity_by_adjoint(engine, circuit) if states_fit else None


def _gaussian(rows: Array, gamma: float) -> tuple[Array, Pullback]:
    K = np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))

    def pullback(G: Array) -> Array:
        pulls = G * K
        return 4 * gamma * (pulls @ rows - pulls.sum(axis=1, keepdims=True) * rows)

    return K, pullback


def _fidelity_by_adjoint(engine: StatevectorEngine, template: Circuit) -> Gram:
    def gram(kernel: Kernel, angles: Array) -> tuple[Array, Pullback]:
        circuit = template.with_angles(angles)
        states = engine.prepare(circuit)
        amplitudes = engine.to_complex(states)
        overlaps = amplitudes @ amplitudes.conj().T

        def pullback(G: Array) -> Array:
            cotangents = engine.from_complex((2 * G * overlaps) @ amplitudes)
            return engine.gradient(circuit, states, cotangents)

        return overlaps.real**2 + overlaps.imag**2, pullback

    return gram


def _projected_by_adjoint(engine: StatevectorEngine, template: Circuit) -> Gram:
    def gram(kernel: ProjectedKernel, angles: Array) -> tuple[Array, Pullback]:
        circuit, n_rows = template.with_angles(angles), len(angles)
        states = engine.prepare(circuit)
        K, to_vectors = _gaussian(
            engine.bloch_vectors(states).reshape(n_rows, -1), float(kernel.gamma)
        )

        def pullback(G: Array) -> Array:
            # The loss changes as the mean of Σ slope·P_j does, and each qubit's part is one matrix.
            slopes = to_vectors(G).reshape(n_rows, -1, 3)
            matrices = np.einsum("rqp,pij->qrij", slopes, np.array(list(PAULIS.values())))
            amplitudes = engine.to_complex(states)
            cotangents = np.zeros_like(amplitudes)
            for qubit, matrix in enumerate(matrices):
                halves = amplitudes.reshape(n_rows, -1, 2, 2**qubit)
                for bit in range(2):
                    image = matrix[:, None, :, bit, None] * halves[:, :, bit, None]
                    cotangents += image.reshape(n_rows, -1)
            return engine.gradient(circuit, states, engine.from_complex(cotangents))

        return K, pullback

    return gram


def _projected_by_shifts(backend: Any, template: Circuit) -> Gram:
    """Parameter shift, of all angles at once whose light cones do not meet."""

    def vectors(angles: Array) -> Array:
        return (
            backend.expectations(template.with_angles, angles).run().mean.reshape(len(angles), -1)
        )

    generic = np.random.default_rng(0).uniform(-np.pi, np.pi, (8, template.angles.shape[1]))
    differences = Differences(lambda offset: vectors(generic + offset), np.zeros(generic.shape[1]))

    def gram(kernel: ProjectedKernel, angles: Array) -> tuple[Array, Pullback]:
        K, to_vectors = _gaussian(vectors(angles), float(kernel.gamma))
        return (
            K,
            lambda G: (
                differences(lambda offset: vectors(angles + offset), np.pi / 2, to_vectors(G)) / 2
            ),
        )

    return gram
