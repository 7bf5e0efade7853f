"""The GPU against the CPU, and against PennyLane with JAX on the same card. Empty without one."""

import os
import subprocess
import sys
import tempfile
from itertools import combinations

import numpy as np

from benchmarks.harness import Case, equal_to
from benchmarks.suites.wide import uniform
from qkern import (
    FidelityKernel,
    GaussianKernel,
    ProjectedKernel,
    Simulator,
    VariationalClassifier,
    ZZFeatureMap,
    config_context,
)
from qkern.simulation.cuda import runtime

SIZES = [(12, 20_000, 3), (16, 5000, 10), (20, 500, 10)]
BATCH_AMPLITUDES = 2**25  # XLA holds about 28 copies of a batch
CPU_BUDGET = 30e9
SCRIPT = """import numpy, qkern
qkern.FidelityKernel(backend=qkern.Simulator("statevector", device={!r}))(numpy.eye(4))"""


def fidelities(device, X):
    return FidelityKernel(backend=Simulator("statevector", device=device))(X)


def projected(device, X):
    return ProjectedKernel(backend=Simulator("statevector", device=device))(X)


def gaussian(device, X):
    return GaussianKernel(device=device)(X)


def variational(device, X):
    settings = {"depth": 2, "optimizer": "adam", "max_iter": 10, "n_restarts": 1, "random_state": 0}
    model = VariationalClassifier(ZZFeatureMap(), backend=Simulator(device=device), **settings)
    return np.array(model.fit(X, np.arange(len(X)) % 2).loss_curve_)


def process(device, X, **environment):
    command = [sys.executable, "-c", SCRIPT.format(device)]
    return subprocess.run(command, env=os.environ | environment, check=True).returncode


def first_process(device, X):
    with tempfile.TemporaryDirectory() as folder:
        return process(device, X, CUPY_CACHE_DIR=folder)


def on(device, work):
    def call(X):
        # With room for all states, the CPU too prepares each only once.
        with config_context(**({"memory_budget": CPU_BUDGET} if device == "cpu" else {})):
            return work(device, X)

    return lambda X: lambda: call(X)


def pennylane_matrix(X):
    """One compiled program for the states and their product, and one copy to pinned memory."""
    runtime.cupy().get_default_memory_pool().free_all_blocks()
    # JAX would otherwise keep three quarters of the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.4")
    import jax
    import jax._src.core

    # PennyLane 0.45 calls these, which JAX 0.11 took out of jax.core.
    jax.core.is_concrete = jax._src.core.is_concrete
    jax.core.concrete_or_error = jax._src.core.concrete_or_error
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    if jax.default_backend() != "gpu":
        raise RuntimeError('JAX does not see the GPU. Run: pip install "jax[cuda12]"')
    wires = range(X.shape[1])

    @qml.qnode(qml.device("default.qubit", wires=wires), interface="jax")
    def prepare(rows):
        shifted = np.pi - rows
        for _ in range(2):
            for wire in wires:
                qml.H(wire)
                qml.PhaseShift(2 * rows[:, wire], wire)
            # XLA fuses these three gates, and they run faster than one IsingZZ.
            for a, b in combinations(wires, 2):
                qml.CNOT((a, b))
                qml.PhaseShift(2 * shifted[:, a] * shifted[:, b], b)
                qml.CNOT((a, b))
        return qml.state()

    @jax.jit
    def matrix(batches):
        states = jax.lax.map(prepare, batches).reshape(len(X), -1)
        return abs(states @ states.conj().T) ** 2

    fewest = -(-len(X) * 2 ** len(wires) // BATCH_AMPLITUDES)
    n_batches = next(count for count in range(fewest, len(X) + 1) if len(X) % count == 0)
    batches = X.reshape(n_batches, -1, len(wires))
    compiled = matrix.lower(batches).compile()
    pinned = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    return lambda: np.asarray(jax.device_put(compiled(batches), pinned))


def cases():
    try:
        runtime.cupy()
    except (ImportError, ValueError) as error:
        print(error, file=sys.stderr)
        return
    for n_qubits, n_rows, target in SIZES:
        yield Case(
            f"Gram matrix, {n_qubits} qubits × {n_rows:,} rows",
            uniform(n_rows, n_qubits, 0.05),
            on("cuda", fidelities),
            {"PennyLane + JAX": pennylane_matrix},
            target=target,
            agree=equal_to(1e-10),
        )
    for name, work, high, sizes in [
        ("Gram matrix, {} qubits", fidelities, 0.05, [(4, 100), *(size[:2] for size in SIZES)]),
        ("projected kernel, {} qubits", projected, 0.05, [(8, 100), (20, 500)]),
        ("Gaussian kernel, {} columns", gaussian, 0.05, [(10, 200), (1000, 20_000)]),
        ("10 variational steps, {} qubits", variational, 1, [(4, 100), (16, 500)]),
        ("a whole process, {} qubits", process, 1, [(4, 4)]),
        ("the first process, which compiles the kernels, {} qubits", first_process, 1, [(4, 4)]),
    ]:
        for n_columns, n_rows in sizes:
            yield Case(
                f"{name.format(f'{n_columns:,}')} × {n_rows:,} rows",
                uniform(n_rows, n_columns, high),
                on("cuda", work),
                {"qkern on the CPU": on("cpu", work)},
                target=None,
                agree=equal_to(1e-10),
            )
