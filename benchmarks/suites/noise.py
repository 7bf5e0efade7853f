"""Noisy and sampled Gram matrices, against Aer and NumPy's binomial draws."""

import numpy as np

from benchmarks.harness import Case, equal_to
from qkern import FidelityKernel, IQPFeatureMap, Noise, ProjectedKernel, Simulator, ZZFeatureMap
from qkern.backends.requests import overlap
from qkern.circuits.lowering import to_device_gates

ONE_QUBIT, TWO_QUBIT, SHOTS = 1e-3, 0.01, 2000
AER_ROWS = 24
CHAIN, WIDE_SHOTS = IQPFeatureMap(reps=1, entanglement="linear"), 1000
WIDE_NOISE = Noise(2e-4, two_qubit=2e-3)


def uniform(n_rows, n_columns):
    return lambda rng: rng.uniform(0, 2 * np.pi, (n_rows, n_columns))


def matrix(feature_map=None, **settings):
    kernel = FidelityKernel(feature_map, backend=Simulator(**settings))
    return lambda X: lambda: kernel(X)


def aer_corner(X):
    """The upper triangle of the first rows: one circuit, bound by Aer itself, on all cores."""
    from qiskit.circuit import ParameterVector
    from qiskit.circuit.library import zz_feature_map
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, depolarizing_error

    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(TWO_QUBIT, 2), "cx")
    model.add_all_qubit_quantum_error(depolarizing_error(ONE_QUBIT, 1), ["h", "p"])
    left, right = (ParameterVector(name, X.shape[1]) for name in "uv")
    compute, uncompute = (zz_feature_map(X.shape[1]).assign_parameters(v) for v in (left, right))
    circuit = compute.compose(uncompute.inverse())
    circuit.save_amplitudes_squared([0])
    values = {}
    for vector, rows in zip((left, right), np.triu_indices(min(len(X), AER_ROWS)), strict=True):
        values |= dict(zip(vector, X[rows].T.tolist(), strict=True))
    aer = AerSimulator(method="density_matrix", noise_model=model, max_parallel_experiments=0)

    def run():
        experiments = aer.run(circuit, parameter_binds=[values], shots=1).result().results
        return np.array([experiment.data.amplitudes_squared[0] for experiment in experiments])

    return run


def same_corner(ours, theirs):
    corner = ours[np.triu_indices(min(len(ours), AER_ROWS))]
    np.testing.assert_allclose(corner, theirs, rtol=0, atol=1e-9)


def aer_trajectories(X):
    """The entry of the first two rows. Each shot is a matrix product state with its own errors."""
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, depolarizing_error

    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(WIDE_NOISE.two_qubit, 2), "cx")
    model.add_all_qubit_quantum_error(depolarizing_error(WIDE_NOISE.one_qubit, 1), ["h", "rz"])
    circuit = to_device_gates(overlap(CHAIN(X[:1]), CHAIN(X[1:2]))).to_qiskit(0)
    circuit.measure_all()
    aer = AerSimulator(method="matrix_product_state", noise_model=model, seed_simulator=0)
    zeros = "0" * X.shape[1]
    return lambda: aer.run(circuit, shots=WIDE_SHOTS).result().get_counts()[zeros] / WIDE_SHOTS


def same_entry(ours, theirs):
    spread = np.sqrt(2 * theirs * (1 - theirs) / WIDE_SHOTS)
    np.testing.assert_allclose(ours[0, 1], theirs, rtol=0, atol=4 * spread)


def features(noise):
    kernel = ProjectedKernel(ZZFeatureMap(entanglement="linear"), backend=Simulator(noise=noise))
    return lambda X: lambda: kernel.transform(X)


def numpy_draws(X):
    """The exact matrix is given to it for nothing, and it draws the upper triangle only."""
    upper = np.triu(np.ones((len(X), len(X)), bool), 1)
    chances, rng = FidelityKernel()(X)[upper].clip(0, 1), np.random.default_rng(0)

    def run():
        drawn = np.zeros(upper.shape)
        drawn[upper] = rng.binomial(SHOTS, chances) / SHOTS
        drawn += drawn.T
        np.fill_diagonal(drawn, 1)
        return drawn

    return run


def same_distribution(ours, theirs):
    variance = np.mean(ours * (1 - ours)) / SHOTS
    np.testing.assert_allclose(np.mean((ours - theirs) ** 2), 2 * variance, rtol=0.02)


def cases():
    for n_qubits, n_rows in [(2, 10), (2, 200), (6, 200)]:
        corner = min(n_rows, AER_ROWS)
        yield Case(
            f"noisy Gram matrix, {n_qubits} qubits × {n_rows} rows",
            uniform(n_rows, n_qubits),
            matrix(noise=Noise(ONE_QUBIT, two_qubit=TWO_QUBIT)),
            {"Aer": aer_corner},
            target=100 if n_rows == 200 else 2,
            agree=same_corner,
            peer_share=corner * (corner + 1) / (n_rows * (n_rows + 1)),
        )
    noise = Noise(ONE_QUBIT, two_qubit=TWO_QUBIT, readout=0.02)
    yield Case(
        f"the same with {SHOTS:,} shots, readout and zero-noise mitigation",
        uniform(200, 6),
        matrix(noise=noise, shots=SHOTS, mitigation=("readout", "zne")),
    )
    times = {"t1": 150, "t2": 100, "one_qubit_time": 0.03, "two_qubit_time": 0.1}
    yield Case(
        "noisy projected features, ZZ linear, 2 repetitions, 100 qubits × 1,000 rows",
        uniform(1000, 100),
        features(Noise(2e-4, two_qubit=2e-3, readout=0.01, **times)),
        {"qkern without noise": features(None)},
        target=0.034,  # within 30 times as long
        agree=equal_to(0.1),
    )
    yield Case(
        f"noisy Gram matrix of {WIDE_SHOTS:,} shots, IQP linear, 60 qubits × 200 rows",
        lambda rng: rng.uniform(0, 0.2, (200, 60)),
        matrix(CHAIN, noise=WIDE_NOISE, shots=WIDE_SHOTS, random_state=0),
        {"Aer MPS, by trajectories": aer_trajectories},
        target=1000,
        agree=same_entry,
        peer_share=2 / (200 * 201),
    )
    yield Case(
        f"Gram matrix of {SHOTS:,} shots, 4 qubits × 3,000 rows",
        uniform(3000, 4),
        matrix(shots=SHOTS),
        {"NumPy, given the exact matrix": numpy_draws},
        agree=same_distribution,
    )
