"""Circuits of 100 to 4,096 qubits, against Aer's and quimb's matrix product states."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Case, equal_to
from qkern import (
    FidelityKernel,
    HamiltonianFeatureMap,
    IQPFeatureMap,
    ProjectedKernel,
    Simulator,
    ZZFeatureMap,
)
from qkern.circuits.circuit import gates, rotations
from qkern.feature_maps.base import FeatureMap
from qkern.simulation.mps import TruncationWarning
from qkern.simulation.mps.compressed import CompressedEngine

AER_PAIRS = 32
DISTANCE, CUTOFF = 6, 1e-16
LONG_RANGE = HamiltonianFeatureMap(distance=DISTANCE)


class LadderMap(FeatureMap):
    """H, RZ and RY on each qubit, a ladder of CNOTs, and RZ: the circuit of cuTN-QSVM."""

    def encode(self, X):
        qubits = range(X.shape[1])
        return gates("h", qubits).then(
            rotations("Z", qubits, X),
            rotations("Y", qubits, X),
            gates("cx", [(qubit, qubit + 1) for qubit in qubits[:-1]]),
            rotations("Z", qubits, X),
        )


def uniform(n_rows, n_columns, high):
    return lambda rng: rng.uniform(0, high, (n_rows, n_columns))


def matrix(kernel):
    return lambda X: lambda: kernel(X)


def aer_first_row(X):
    """A compute-uncompute circuit for each pair, built beforehand and run on all cores."""
    from qiskit.circuit.library import zz_feature_map
    from qiskit_aer import AerSimulator

    template = zz_feature_map(X.shape[1], entanglement="linear")
    bound = [template.assign_parameters(row) for row in X[: AER_PAIRS + 1]]
    overlaps = [bound[0].compose(other.inverse()) for other in bound[1:]]
    for overlap in overlaps:
        overlap.save_amplitudes_squared([0])
    simulator = AerSimulator(method="matrix_product_state", max_parallel_experiments=0)

    def run():
        job = simulator.run(overlaps, shots=1).result()
        return [job.data(k)["amplitudes_squared"][0] for k in range(AER_PAIRS)]

    return run


# On matrices this small, a second BLAS thread makes quimb several times slower.
@threadpool_limits.wrap(limits=1)
def quimb_state(x):
    """The long-range map in the X basis, less its last H layer, which cancels in an overlap.

    A qubit's couplings go in together as one operator of bond 2, which is several times faster
    than quimb's own circuit classes, with their gate at a time.
    """
    import quimb as qu
    import quimb.tensor as qtn

    n, hadamard, signs = len(x), np.asarray(qu.hadamard()), np.array([1, -1])
    state, canonical = qtn.MPS_computational_state("0" * n, dtype=complex), {}
    for _ in range(2):
        for j in range(n):
            turn = hadamard @ np.diag(np.exp(-1j * x[j] * signs)) @ hadamard
            state.gate_(turn, j, contract=True)
        for j in range(n - 1):
            sites = range(j, min(n, j + DISTANCE + 1))
            arrays = [np.einsum("ru,ud->rud", np.eye(2), np.eye(2))]
            for k in sites[1:]:
                phases = np.exp(-0.5j * np.pi * (1 - x[j]) * (1 - x[k]) * np.outer(signs, signs))
                arrays.append(np.einsum("lr,lu,ud->lrud", np.eye(2), phases, np.eye(2)))
            arrays[-1] = arrays[-1].sum(axis=1)
            fan = qtn.MatrixProductOperator(arrays, sites=sites, L=n)
            state.gate_with_submpo_(fan, info=canonical, cutoff=CUTOFF, cutoff_mode="rsum2")
    state.compress(cutoff=CUTOFF, cutoff_mode="rsum2")
    return state


@threadpool_limits.wrap(limits=1)
def quimb_overlaps(states):
    out = np.empty((len(states), len(states)))
    for i, j in zip(*np.triu_indices(len(states)), strict=True):
        out[i, j] = out[j, i] = abs(states[i].overlap(states[j])) ** 2
    return out


def quimb_matrix(X):
    return lambda: quimb_overlaps([quimb_state(x) for x in X])


def quimb_pairing(X):
    states = [quimb_state(x) for x in X] * 4
    return lambda: (quimb_overlaps(states), max(state.max_bond() for state in states))


def our_pairing(X):
    circuit = LONG_RANGE(np.tile(X, (4, 1)))
    engine = CompressedEngine(circuit, truncation=CUTOFF)
    states, out = engine.prepare(circuit), np.empty((len(circuit), len(circuit)))

    def run():
        engine.fidelities(states, states, out)
        return out, states.bonds.max()

    return run


def cases():
    warnings.simplefilter("ignore", TruncationWarning)
    # Close rows keep the fidelities far from 0, so that their agreement means something.
    yield Case(
        "ZZ map, linear, 150 qubits × 1,000 rows (bond 4)",
        uniform(1000, 150, 0.02),
        matrix(FidelityKernel(ZZFeatureMap(entanglement="linear"))),
        {"Aer MPS": aer_first_row},
        target=5000,
        agree=lambda ours, theirs: equal_to(1e-9)(ours[0, 1 : AER_PAIRS + 1], theirs),
        peer_share=AER_PAIRS / (1000 * 999 / 2),
    )
    truncated = Simulator("mps", truncation=CUTOFF)
    yield Case(
        "Hamiltonian map, distance 6, 100 qubits: 4 states and their overlaps",
        uniform(4, 100, 0.09),
        matrix(FidelityKernel(LONG_RANGE, backend=truncated)),
        {"quimb": quimb_matrix},
        target=1,
    )
    yield Case(
        "Hamiltonian map, distance 6, 100 qubits: 36 overlaps of given states",
        uniform(2, 100, 0.09),
        our_pairing,
        {"quimb": quimb_pairing},
        target=1,
        agree=lambda ours, theirs: equal_to(1e-9)(ours[0], theirs[0]),
        remark=lambda result: f"bond {result[1]}",
    )
    yield Case(
        "Hamiltonian map, 165 qubits × 5,120 rows (bond 4); published: 10,557 s on 32 GPUs",
        uniform(5120, 165, 2),
        matrix(FidelityKernel(HamiltonianFeatureMap(bandwidth=0.1))),
    )
    yield Case(
        "CNOT ladder, 784 qubits × 1,000 rows (bond 2); published: 4,560 s on 16 H100s",
        uniform(1000, 784, 0.1),
        matrix(FidelityKernel(LadderMap())),
    )
    chain = IQPFeatureMap(entanglement="linear", bandwidth=4096**-0.5)
    yield Case(
        "IQP map, linear, 4,096 qubits × 1,000 rows (bond 2)",
        uniform(1000, 4096, 2),
        matrix(FidelityKernel(chain)),
    )
    yield Case(
        "Projected kernel, ZZ map, linear, 1,000 qubits × 1,000 rows",
        uniform(1000, 1000, 0.02),
        matrix(ProjectedKernel(ZZFeatureMap(entanglement="linear"))),
    )
