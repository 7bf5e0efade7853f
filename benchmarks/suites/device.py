"""The time spent around a sampler, against qiskit-machine-learning.

The sampler answers at once, with the same shots for every circuit, so what is timed is each
library's own work: compiling, binding, packing and counting, and for qkern its store on disk.
"""

import tempfile

import numpy as np
from qiskit.primitives import BaseSamplerV2, BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit.primitives.containers import SamplerPub
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from benchmarks.harness import Case
from qkern import FidelityKernel, QiskitBackend

SHOTS = 1024
DEVICE = FakeManilaV2()


class Finished:
    def __init__(self, parts):
        self.parts = parts

    def job_id(self):
        return "instant"

    def result(self):
        return PrimitiveResult(self.parts)


class InstantSampler(BaseSamplerV2):
    def run(self, pubs, *, shots=None):
        parts = []
        for pub in (SamplerPub.coerce(pub, shots or SHOTS) for pub in pubs):
            n_bits = pub.circuit.num_clbits
            outcomes = (np.arange(pub.shots) % 2**n_bits).astype(np.uint8)[:, None]
            bits = BitArray(np.broadcast_to(outcomes, (*pub.shape, pub.shots, 1)), n_bits)
            parts.append(
                SamplerPubResult(DataBin(meas=bits, shape=pub.shape), {"shots": pub.shots})
            )
        return Finished(parts)


def ours(X):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            backend = QiskitBackend(DEVICE, sampler=InstantSampler(), shots=SHOTS, store=folder)
            return FidelityKernel(backend=backend.set_params(max_executions=10**9))(X)

    return run


def peer(X):
    """It too compiles one parametrised circuit. It assumes the diagonal, and keeps nothing."""
    from qiskit.circuit.library import zz_feature_map
    from qiskit_machine_learning.kernels import FidelityQuantumKernel
    from qiskit_machine_learning.state_fidelities import ComputeUncompute

    def run():
        passes = generate_preset_pass_manager(1, backend=DEVICE, seed_transpiler=0)
        fidelity = ComputeUncompute(InstantSampler(), pass_manager=passes)
        feature_map = zz_feature_map(X.shape[1])
        kernel = FidelityQuantumKernel(
            feature_map=feature_map, fidelity=fidelity, enforce_psd=False
        )
        return kernel.evaluate(X)

    return run


def same_off_the_diagonal(first, second):
    upper = np.triu_indices(len(first), 1)
    np.testing.assert_allclose(first[upper], second[upper], rtol=0, atol=1e-12)


def cases():
    for n_qubits, n_rows in [(2, 10), (2, 40), (4, 100)]:
        yield Case(
            f"overhead around a sampler, {n_qubits} qubits × {n_rows} rows",
            lambda rng, shape=(n_rows, n_qubits): rng.uniform(0, 2 * np.pi, shape),
            ours,
            {"qiskit-machine-learning": peer},
            agree=same_off_the_diagonal,
            reason="Most is compiling the circuit, and recording each job on disk.",
        )
