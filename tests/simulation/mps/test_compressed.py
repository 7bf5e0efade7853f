import numpy as np
import pytest
import reference
from hypothesis import given

import qkern
from qkern import FidelityKernel, Simulator
from qkern._utils.memory import TooLargeError
from qkern.circuits.circuit import preparation
from qkern.simulation.mps import TruncationWarning, bond_dimension
from qkern.simulation.mps.compressed import CompressedBlochEngine, CompressedEngine
from qkern.simulation.statevector.engine import StatevectorEngine


def gram(engine, circuit):
    states, out = engine.prepare(circuit), np.full((len(circuit), len(circuit)), np.nan)
    engine.fidelities(states, states, out)
    return out


@given(reference.circuits())
def test_random_circuits(circuit):
    paired = CompressedEngine(circuit)
    expected = reference.fidelities(circuit)
    np.testing.assert_allclose(gram(paired, circuit), expected, rtol=0, atol=1e-12)
    assert paired.bond <= bond_dimension(circuit)
    whole = CompressedBlochEngine(circuit[:1])
    vectors = whole.measure(circuit)
    np.testing.assert_allclose(vectors, reference.bloch_vectors(circuit), rtol=0, atol=1e-12)
    paulis = reference.random_paulis(np.random.default_rng(0), circuit.n_qubits, 5)
    means = CompressedBlochEngine(circuit[:1], paulis=paulis).measure(circuit)
    np.testing.assert_allclose(means, reference.pauli_means(circuit, paulis), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_rows_of_different_bonds(dtype, tolerance):
    X = 1 + np.random.default_rng(0).uniform(-1, 1, (5, 13)) * np.c_[[0, 0.03, 0.1, 0.3, 1]]
    circuit = qkern.HamiltonianFeatureMap(distance=4)(X)
    engine = CompressedEngine(circuit, dtype)
    assert engine.bond == 64
    left, right, out = engine.prepare(circuit[:3]), engine.prepare(circuit), np.empty((3, 5))
    assert len(set(right.bonds.max(axis=1))) > 2
    engine.fidelities(left, right, out)
    expected = gram(StatevectorEngine(circuit), circuit)[:3]
    np.testing.assert_allclose(out, expected, rtol=0, atol=tolerance)


def test_a_register_followed_by_gates():
    rng = np.random.default_rng(1)
    amplitudes = rng.normal(size=(3, 16))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    circuit = preparation([4, 0, 2, 1], amplitudes).then(reference.random_circuit(rng, 5, 12))
    ours = gram(CompressedEngine(circuit), circuit)
    np.testing.assert_allclose(ours, reference.fidelities(circuit), rtol=0, atol=1e-12)


@pytest.mark.parametrize("truncation", [1e-14, 1e-8, 1e-4])
def test_truncation_stays_within_the_reported_bound(truncation):
    X = np.random.default_rng(2).uniform(0.5, 1.5, (4, 12))
    circuit = qkern.HamiltonianFeatureMap(distance=4, bandwidth=0.5)(X)
    engine = CompressedBlochEngine(circuit, truncation=truncation)
    assert engine.bond < CompressedBlochEngine(circuit).bond
    with pytest.warns(TruncationWarning, match="off by at most") as caught:
        K, states = gram(engine, circuit), engine.prepare(circuit)
    exact = StatevectorEngine(circuit)
    bound = caught[0].message.bound
    assert 0 < np.abs(K - gram(exact, circuit)).max() <= bound < 200 * truncation**0.5
    assert np.abs(states.means - exact.bloch_vectors(exact.prepare(circuit))).max() <= bound
    np.testing.assert_allclose(K.diagonal(), 1, rtol=1e-12)


@pytest.mark.parametrize("method", ["auto", "mps"])
def test_a_bond_that_explodes_is_refused(method):
    X = np.random.default_rng(3).uniform(0, 6, (4, 50))
    with pytest.raises(TooLargeError, match=r'50 qubits.*bond dimension.*"linear".*truncation'):
        FidelityKernel(qkern.ZZFeatureMap(), backend=Simulator(method))(X)


def test_a_row_beyond_the_budget_is_refused_though_the_sample_fits():
    X = np.vstack([np.ones(24), np.random.default_rng(4).uniform(0, 2, 24)])
    circuit = qkern.HamiltonianFeatureMap(distance=5)(X)
    with qkern.config_context(memory_budget=1e6):
        engine = CompressedBlochEngine(circuit[:1])
        with pytest.raises(TooLargeError, match="budget of 1 MB"):
            engine.prepare(circuit)
