"""Gram matrices on the GPU, against PennyLane with JAX on the same card. Empty without one."""

import os
from itertools import combinations

import numpy as np

from benchmarks.harness import Case, equal_to
from benchmarks.suites.wide import uniform
from qkern import FidelityKernel, Simulator, ZZFeatureMap
from qkern.simulation.cuda import runtime

BATCH_AMPLITUDES = 2**27


def on_device(device, feature_map):
    kernel = FidelityKernel(feature_map, backend=Simulator(device=device))
    return lambda X: lambda: kernel(X)


def pennylane_matrix(X):
    """Compiled batches of states and one matrix product, all on the card, and one copy back."""
    # JAX would otherwise claim three quarters of the card when it starts.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    if jax.default_backend() != "gpu":
        raise RuntimeError('JAX does not see the GPU. Run: pip install "jax[cuda12]"')
    wires = range(X.shape[1])

    @jax.jit
    @qml.qnode(qml.device("default.qubit", wires=wires), interface="jax")
    def prepare(rows):
        shifted = np.pi - rows
        for _ in range(2):
            for wire in wires:
                qml.H(wire)
                qml.RZ(2 * rows[:, wire], wire)
            for a, b in combinations(wires, 2):
                qml.IsingZZ(2 * shifted[:, a] * shifted[:, b], (a, b))
        return qml.state()

    @jax.jit
    def overlaps(batches):
        states = jax.numpy.concatenate(batches)
        return abs(states @ states.conj().T) ** 2

    batches = np.array_split(X, -(-len(X) * 2 ** len(wires) // BATCH_AMPLITUDES))
    return lambda: np.asarray(overlaps([prepare(batch) for batch in batches]))


def cases():
    try:
        runtime.cupy()
    except (ImportError, ValueError) as error:
        print(error)
        return
    for n_qubits, n_rows, target in [(12, 20_000, 3), (16, 5000, 10), (20, 500, 10)]:
        yield Case(
            f"GPU: ZZ map, {n_qubits} qubits × {n_rows:,} rows",
            uniform(n_rows, n_qubits, 0.05),
            on_device("cuda", ZZFeatureMap()),
            {"PennyLane + JAX": pennylane_matrix},
            target=target,
            agree=equal_to(1e-10),
        )
    linear = ZZFeatureMap(entanglement="linear")
    for name, feature_map, rows in [
        ("ZZ map, 20 qubits × 100 rows", ZZFeatureMap(), uniform(100, 20, 0.05)),
        ("ZZ map, linear, 150 qubits × 4,000 rows", linear, uniform(4000, 150, 0.02)),
    ]:
        yield Case(
            f"GPU against CPU: {name}",
            rows,
            on_device("cuda", feature_map),
            {"qkern on the CPU": on_device("cpu", feature_map)},
            target=None,
            agree=equal_to(1e-10),
        )
