"""The exact Gram matrix of the other maps, and the projected kernel."""

from functools import partial

import qkern
from benchmarks import simulators
from benchmarks.harness import PRODUCT, Case, angles, equal_to

# Each map, and the columns that it takes for n qubits.
MAPS = {
    "Z": (qkern.ZFeatureMap(), lambda n: n),
    "ZZ, circular": (qkern.ZZFeatureMap(entanglement="circular"), lambda n: n),
    "Pauli Y, XZ": (qkern.PauliFeatureMap(["Y", "XZ"], entanglement="linear"), lambda n: n),
    "IQP": (qkern.IQPFeatureMap(), lambda n: n),
    "angle": (qkern.AngleFeatureMap(), lambda n: n),
    "amplitude": (qkern.AmplitudeFeatureMap(), lambda n: 2**n),
    "Hamiltonian": (qkern.HamiltonianFeatureMap(distance=2, bandwidth=0.3), lambda n: n),
    "re-uploading": (qkern.ReuploadingFeatureMap(theta=0.3), lambda n: n),
    "covariant": (qkern.CovariantFeatureMap(), lambda n: 2 * n),
}


def case(name, kernel, make_input, peers):
    bound = {peer: partial(call, kernel.feature_map) for peer, call in peers.items()}
    return Case(
        name, make_input, lambda X: partial(kernel, X), bound, 3, equal_to(1e-11), reason=PRODUCT
    )


def cases():
    for n_qubits, n_rows in [(8, 1000), (13, 300)]:
        size = f"{n_qubits} qubits × {n_rows:,} rows"
        for name, (feature_map, columns) in MAPS.items():
            peers = {"PennyLane + JAX": simulators.pennylane_gram}
            if name != "amplitude":  # PennyLane only copies those, which Qulacs cannot beat
                peers["Qulacs"] = simulators.qulacs_gram
            rows = angles(n_rows, columns(n_qubits))
            yield case(f"{name}, {size}", qkern.FidelityKernel(feature_map), rows, peers)
        peers = {"Qulacs": simulators.qulacs_projected}
        if n_qubits <= 8:  # at 13, JAX did not finish on a machine of 24 GB
            peers["PennyLane + JAX"] = simulators.pennylane_projected
        kernel = qkern.ProjectedKernel(qkern.ZZFeatureMap())
        yield case(f"projected ZZ, {size}", kernel, angles(n_rows, n_qubits), peers)
