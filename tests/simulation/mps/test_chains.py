import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import qkern
from qkern import FidelityKernel, Simulator
from qkern.circuits.circuit import barrier, gates, identity, preparation, rotations
from qkern.simulation.mps import UnderflowWarning, bond_dimension
from qkern.simulation.mps.chains import LadderEngine, NetworkEngine, ProductEngine, chain_engine

MAPS = [
    (qkern.AngleFeatureMap(), ProductEngine, 1),
    (qkern.ZFeatureMap(), ProductEngine, 1),
    (qkern.AmplitudeFeatureMap(), ProductEngine, 2),
    (qkern.ReuploadingFeatureMap(reps=1, theta=0.3), ProductEngine, 1),
    (qkern.IQPFeatureMap(entanglement="linear"), LadderEngine, 2),
    (qkern.ZZFeatureMap(reps=1, entanglement=[(1, 0), (1, 2), (0, 1), (4, 5)]), LadderEngine, 2),
    (qkern.IQPFeatureMap(entanglement="circular"), NetworkEngine, 4),
    (qkern.IQPFeatureMap(entanglement=[(3, k) for k in (0, 1, 2, 4, 5, 6, 7)]), NetworkEngine, 2),
    (qkern.IQPFeatureMap(entanglement=[(0, 7), (7, 1), (1, 6), (6, 2)]), LadderEngine, 2),
    (qkern.ZZFeatureMap(entanglement="linear"), NetworkEngine, 4),
    (qkern.HamiltonianFeatureMap(), NetworkEngine, 4),
    (qkern.HamiltonianFeatureMap(distance=2), NetworkEngine, 16),
    (qkern.ReuploadingFeatureMap(theta=0.3), NetworkEngine, 2),
    (qkern.CovariantFeatureMap(), NetworkEngine, 2),
]


def gram(left, right=None, dtype=np.float64):
    engine = chain_engine(left[:1], dtype)
    states = engine.prepare(left)
    others = states if right is None else engine.prepare(right)
    out = np.full((len(left), len(left if right is None else right)), np.nan)
    engine.fidelities(states, others, out)
    return out


@given(reference.circuits(max_qubits=6, max_operations=16))
def test_random_circuits(circuit):
    if chain_engine(circuit) is not None:
        np.testing.assert_allclose(gram(circuit), reference.fidelities(circuit), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5)])
@pytest.mark.parametrize(("feature_map", "kind", "bond"), MAPS)
def test_structure_is_found(feature_map, kind, bond, dtype, tolerance):
    circuit = feature_map(np.random.default_rng(0).normal(size=(15, 8)) / 3)
    assert type(chain_engine(circuit)) is kind
    assert bond_dimension(circuit) == bond
    expected = reference.fidelities(circuit)
    np.testing.assert_allclose(gram(circuit, None, dtype), expected, rtol=0, atol=tolerance)
    crossed = gram(circuit[:5], circuit[5:], dtype)
    np.testing.assert_allclose(crossed, expected[:5, 5:], rtol=0, atol=tolerance)


@given(st.integers(0, 2**32).map(np.random.default_rng), st.integers(0, 6))
def test_registers_in_any_place(rng, n_operations):
    def register(qubits):
        amplitudes = rng.normal(size=(3, 2 ** len(qubits)))
        return preparation(qubits, amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True))

    order = rng.permutation(5)
    lone = rotations("X", order[4:], rng.normal(size=(3, 1)))
    circuit = lone.then(register(order[:3]), barrier(5), register(order[3:4]))
    if n_operations:
        circuit = circuit.then(reference.random_circuit(rng, 5, n_operations))
    np.testing.assert_allclose(gram(circuit), reference.fidelities(circuit), rtol=0, atol=1e-12)


@pytest.mark.parametrize("circuit", [identity(3), gates("h", [0]).then(gates("cx", [(0, 1)]))])
def test_a_circuit_without_angles_gives_ones(circuit):
    np.testing.assert_array_equal(gram(circuit[[0, 0]]), np.ones((2, 2)))


@pytest.mark.parametrize("feature_map", [MAPS[0][0], MAPS[4][0], MAPS[9][0]])
@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (301, 301), (270, 523)])
def test_tiles_of_any_shape(feature_map, shape):
    rng = np.random.default_rng(1)
    X, Y = (rng.normal(size=(n_rows, 3)) for n_rows in shape)
    Y = None if shape[0] == shape[1] else Y
    ours, theirs = (
        FidelityKernel(feature_map, backend=Simulator(method))(X, Y)
        for method in ("mps", "statevector")
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-13)
    assert Y is not None or np.array_equal(ours, ours.T)


@pytest.mark.parametrize("n_qubits", [15, 16, 17, 18])
@pytest.mark.parametrize("feature_map", [MAPS[1][0], MAPS[4][0], MAPS[10][0]])
def test_widths_around_a_rescaling(feature_map, n_qubits):
    X = np.random.default_rng(2).normal(size=(3, n_qubits)) / 5
    expected = FidelityKernel(feature_map, backend=Simulator("statevector"))(X)
    np.testing.assert_allclose(gram(feature_map(X)), expected, rtol=1e-11)


def test_orthogonal_product_states_are_not_negative():
    X = np.random.default_rng(3).uniform(0, 7, (200, 1))
    values = gram(qkern.AngleFeatureMap()(X), qkern.AngleFeatureMap()(X + np.pi))
    assert values.min() >= 0
    assert values.diagonal().max() < 1e-15


def test_tiny_values_keep_their_digits():
    X = np.random.default_rng(4).uniform(0, 2, (4, 2000))
    expected = np.prod(np.cos((X[:, None] - X) / 2) ** 2, axis=2)
    assert 1e-250 < expected.min() < 1e-100
    uncoupled = qkern.IQPFeatureMap(entanglement="linear")(X)
    uncoupled.angles[:, 2000:] = 0
    for circuit in (qkern.AngleFeatureMap()(X), uncoupled):
        np.testing.assert_allclose(gram(circuit), expected, rtol=1e-9)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("feature_map", [MAPS[0][0], MAPS[4][0], MAPS[9][0]])
def test_underflow_is_diagnosed(feature_map, precision):
    X = np.random.default_rng(5).uniform(0, 6, (5, 1500))
    with pytest.warns(UnderflowWarning, match="1500 qubits.*smaller bandwidth"):
        K = FidelityKernel(feature_map, backend=Simulator(precision=precision))(X)
    assert np.count_nonzero(K) == 5
    np.testing.assert_allclose(K.diagonal(), 1, rtol=1e-11 if precision == "double" else 1e-3)


def test_fixed_gates_that_commute_to_the_end_add_no_bond():
    angles = np.random.default_rng(6).normal(size=(3, 4))
    graph = gates("h", range(4)).then(gates("cz", [(0, 1), (1, 2), (2, 3), (0, 3)]))
    circuit = graph.then(rotations("Z", range(4), angles))
    assert bond_dimension(circuit) == 1
    np.testing.assert_allclose(gram(circuit), reference.fidelities(circuit), rtol=0, atol=1e-13)


def test_other_operations_are_refused():
    engine = chain_engine(qkern.AngleFeatureMap()(np.ones((1, 4))))
    with pytest.raises(ValueError, match="same operations"):
        engine.prepare(qkern.AngleFeatureMap()(np.ones((1, 3))))
