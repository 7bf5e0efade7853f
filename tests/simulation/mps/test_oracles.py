"""Wide circuits against simulators that share no code with these engines."""

import numpy as np
import pytest

import qkern
from qkern import FidelityKernel, ProjectedKernel, Simulator
from qkern.circuits.lowering import to_device_gates
from qkern.circuits.ops import with_columns
from qkern.simulation.mps.chains import chain_engine
from qkern.simulation.mps.compressed import CompressedBlochEngine, CompressedEngine

MAPS = [
    qkern.ZZFeatureMap(entanglement="linear"),
    qkern.IQPFeatureMap(entanglement="linear"),
    qkern.IQPFeatureMap(entanglement="circular"),
    qkern.HamiltonianFeatureMap(bandwidth=0.7),
    qkern.ReuploadingFeatureMap(theta=0.4),
    qkern.PauliFeatureMap(["Y", "XZY"], reps=1, entanglement="linear"),
]


def close_rows(n_rows, n_columns):
    """Rows whose fidelities are far from both 0 and 1, so that agreeing on them means something."""
    rng = np.random.default_rng(0)
    return (
        rng.uniform(1, 3, n_columns) + 0.2 * rng.normal(size=(n_rows, n_columns)) / n_columns**0.5
    )


@pytest.mark.parametrize("kernel_class", [FidelityKernel, ProjectedKernel])
@pytest.mark.parametrize("feature_map", MAPS)
def test_twenty_qubits_equal_the_statevector(feature_map, kernel_class):
    X = close_rows(2, 20)
    ours, theirs = (
        kernel_class(feature_map, backend=Simulator(method))(X) for method in ("mps", "statevector")
    )
    assert 1e-3 < theirs[0, 1] < 0.999
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("feature_map", MAPS)
def test_a_hundred_qubits_equal_aer(feature_map):
    aer = pytest.importorskip("qiskit_aer")
    from qiskit.quantum_info import Pauli

    X, qubits = close_rows(2, 101), [0, 1, 50, 100]
    circuit = feature_map(X)
    first, second = (to_device_gates(circuit).to_qiskit(row) for row in range(2))
    for qubit in qubits:
        for letter in "XYZ":
            first.save_expectation_value(Pauli(letter), [qubit], label=f"{letter}{qubit}")
    first.compose(second.inverse(), inplace=True)
    first.save_amplitudes_squared([0], label="fidelity")
    simulator = aer.AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-22
    )
    data = simulator.run(first, shots=1).result().data()
    fidelity = data["fidelity"][0]
    vectors = [[data[f"{letter}{qubit}"] for letter in "XYZ"] for qubit in qubits]
    assert 1e-3 < fidelity < 0.999

    assert FidelityKernel(feature_map)(X)[0, 1] == pytest.approx(fidelity, abs=1e-9)
    projected = ProjectedKernel(feature_map).transform(X)[0].reshape(-1, 3)
    np.testing.assert_allclose(projected[qubits], vectors, rtol=0, atol=1e-9)
    engine, out = CompressedBlochEngine(circuit), np.empty((2, 2))
    states = engine.prepare(circuit)
    engine.fidelities(states, states, out)
    assert out[0, 1] == pytest.approx(fidelity, abs=1e-9)
    np.testing.assert_allclose(states.means[0], projected, rtol=0, atol=1e-11)


def test_longer_range_gates_equal_quimb():
    tensor = pytest.importorskip("quimb.tensor")
    X, states = close_rows(2, 100) / 2, []
    circuit = qkern.HamiltonianFeatureMap(distance=2)(X)
    for angles in circuit.angles:
        theirs = tensor.CircuitMPS(100, cutoff=1e-26)
        for operation, column in with_columns(circuit.operations):
            turn = [angles[column]] if operation.paulis else []
            theirs.apply_gate(f"R{operation.paulis}" if turn else "H", *turn, *operation.qubits)
        states.append(theirs.psi)
    expected = abs(states[0].overlap(states[1])) ** 2
    assert 1e-3 < expected < 0.999
    for engine in (chain_engine(circuit), CompressedEngine(circuit)):
        out = np.empty((1, 1))
        engine.fidelities(engine.prepare(circuit[:1]), engine.prepare(circuit[1:]), out)
        assert out[0, 0] == pytest.approx(expected, abs=1e-10)
