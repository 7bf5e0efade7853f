"""Loss-and-gradient steps of the variational classifier: ZZ map, depth 3, parity, logistic loss.

qkern runs a whole `fit`: its checks, the feature states and every Adam step. A peer is timed on
one loss and gradient, compiled and with the feature states given, and that time is multiplied.
"""

import numpy as np
from scipy.special import expit

from benchmarks.harness import Case
from qkern import VariationalClassifier, ZZFeatureMap
from qkern.learning.data import TrainingData
from qkern.models.variational.training import TrainingJob
from qkern.simulation.statevector.engine import StatevectorEngine

DEPTH, STEPS, SHARPNESS = 3, 40, 10.0


def labelled_angles(n_rows, n_qubits):
    def make(rng):
        return rng.uniform(0, 2 * np.pi, (n_rows, n_qubits)), rng.choice([-1.0, 1.0], n_rows)

    return make


def feature_states(X):
    circuit = ZZFeatureMap()(X)
    engine = StatevectorEngine(circuit)
    return engine.to_complex(engine.prepare(circuit))


def peer_angles(n_qubits):
    return np.random.default_rng(0).normal(size=(DEPTH + 1, n_qubits, 2))


def ours(data):
    model = VariationalClassifier(
        ZZFeatureMap(), depth=DEPTH, optimizer="adam", max_iter=STEPS, tol=0, n_restarts=1
    )
    return lambda: (model.fit(*data), data)


def same_loss_and_gradient(fitted, theirs):
    model, (X, y) = fitted
    if model.n_iter_ != STEPS:
        raise AssertionError(f"qkern took {model.n_iter_} steps")
    training = TrainingJob(model, model.model_, TrainingData.of(X, y, "classification"))
    point = np.append(peer_angles(X.shape[1]), 0)
    loss, gradient = training.loss_and_gradient(point)
    np.testing.assert_allclose([loss, *gradient[:-1]], np.append(*theirs), rtol=0, atol=1e-9)


def pennylane(data):
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    X, y = data
    qubits = range(X.shape[1])

    # PennyLane's first wire is the highest bit.
    @qml.qnode(qml.device("default.qubit", wires=qubits[::-1]), interface="jax")
    def parities(theta, states):
        qml.StatePrep(states, qubits[::-1], validate_norm=False)
        for layer in range(DEPTH + 1):
            for qubit in qubits[:-1] if layer else ():
                qml.CZ([qubit, qubit + 1])
            for qubit in qubits:
                qml.RY(theta[layer, qubit, 0], qubit)
                qml.RZ(theta[layer, qubit, 1], qubit)
        return qml.expval(qml.prod(*map(qml.Z, qubits)))

    def loss(theta, states):
        return jax.nn.softplus(-SHARPNESS * y * parities(theta, states)).mean()

    step = jax.jit(jax.value_and_grad(loss))
    theta, states = (jax.numpy.asarray(a) for a in (peer_angles(len(qubits)), feature_states(X)))
    jax.block_until_ready(step(theta, states))  # compiles
    return lambda: jax.block_until_ready(step(theta, states))


def qulacs(data):
    """The adjoint method row by row. Its own `backprop` cannot start from a given state."""
    import qulacs

    X, y = data
    n, theta = X.shape[1], -peer_angles(X.shape[1])  # Qulacs turns the other way
    ket, bra, scratch, *features = (qulacs.QuantumState(n) for _ in range(3 + len(X)))
    for state, amplitudes in zip(features, feature_states(X), strict=True):
        state.load(amplitudes)
    parity = qulacs.gate.Pauli(list(range(n)), [3] * n)

    def run():
        circuit, way_back = qulacs.QuantumCircuit(n), []
        for layer in range(DEPTH + 1):
            steps = [(qulacs.gate.CZ(q, q + 1), None) for q in range(n - 1) if layer]
            for q in range(n):
                steps.append((qulacs.gate.RY(q, theta[layer, q, 0]), qulacs.gate.Y(q)))
                steps.append((qulacs.gate.RZ(q, theta[layer, q, 1]), qulacs.gate.Z(q)))
            for gate, generator in steps:
                circuit.add_gate(gate)
                way_back.insert(0, (gate.get_inverse().update_quantum_state, generator))
        means, slopes = [], []
        for state in features:
            ket.load(state)
            circuit.update_quantum_state(ket)
            bra.load(ket)
            parity.update_quantum_state(bra)
            means.append(qulacs.state.inner_product(bra, ket).real)
            for undo, generator in way_back:
                if generator:
                    scratch.load(ket)
                    generator.update_quantum_state(scratch)
                    slopes.append(qulacs.state.inner_product(bra, scratch).imag)
                undo(ket)
                undo(bra)
        errors, slopes = -SHARPNESS * y * means, np.reshape(slopes, (len(X), -1))[:, ::-1]
        return np.logaddexp(0, errors).mean(), -SHARPNESS * y * expit(errors) @ slopes / len(X)

    return run


def cases():
    for n_qubits, n_rows, target in ((4, 400, 3), (8, 400, 10), (12, 200, 10)):
        yield Case(
            f"{STEPS} loss-and-gradient steps, {n_qubits} qubits × {n_rows} rows",
            labelled_angles(n_rows, n_qubits),
            ours,
            {"PennyLane + JAX": pennylane, "Qulacs": qulacs},
            target=target,
            agree=same_loss_and_gradient,
            peer_share=1 / STEPS,
        )
