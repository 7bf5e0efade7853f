"""The exact Gram matrix of the ZZ map: two repetitions, full entanglement, double precision."""

from functools import partial

from benchmarks import simulators
from benchmarks.harness import OVERHEAD, PRODUCT, Case, angles, equal_to
from qkern import FidelityKernel, ZZFeatureMap, config_context

# Qubits, rows and the target. The first five are the sizes that the simulator was tuned on.
SIZES = [
    (4, 1000, 2),
    (8, 2000, 5),
    (12, 1000, 15),
    (16, 200, 30),
    (20, 20, 50),
    (2, 40, 2),
    (2, 20_000, 2),
    (6, 300, 2),
    (10, 1, 2),
    (10, 5000, 2),
    (24, 2, 2),
]


def ours(X):
    return partial(FidelityKernel(ZZFeatureMap()), X)


def within_two_gigabytes(X):
    def run():
        with config_context(memory_budget=2e9):
            return FidelityKernel(ZZFeatureMap())(X)

    return run


def cases():
    for n_qubits, n_rows, target in SIZES:
        peers = {"Qulacs": partial(simulators.qulacs_gram, ZZFeatureMap())}
        # The other two fall far behind as the size grows, and would take minutes.
        if n_qubits <= 8 or (n_qubits <= 12 and n_rows <= 1000):
            peers["PennyLane + JAX"] = partial(simulators.pennylane_gram, ZZFeatureMap())
        if n_qubits <= 6 and n_rows <= 1000:
            peers["qiskit-machine-learning"] = simulators.qiskit_zz_gram
        name = f"{n_qubits} qubits × {n_rows:,} rows"
        reason = OVERHEAD if n_qubits * n_rows < 100 else PRODUCT
        yield Case(
            name, angles(n_rows, n_qubits), ours, peers, target, equal_to(1e-12), reason=reason
        )
    yield Case("22 qubits × 100 rows, in a budget of 2 GB", angles(100, 22), within_two_gigabytes)
