import numpy as np
import pytest
import reference
from hypothesis import given

from qkern.circuits.circuit import gates, identity, preparation, rotations
from qkern.simulation.statevector.engine import StatevectorEngine


def assert_same_states(ours, theirs, tolerance=1e-13):
    phase = np.vdot(ours[0], theirs[0])
    np.testing.assert_allclose(ours * phase, theirs, rtol=0, atol=tolerance)


def gram(engine, left, right):
    out = np.full((len(left), len(right)), np.nan)
    engine.fidelities(left, right, out)
    return out


@given(reference.circuits())
def test_random_circuits_match_the_plain_simulation(circuit):
    engine = StatevectorEngine(circuit)
    states = engine.prepare(circuit)
    assert_same_states(engine.to_complex(states), reference.states(circuit))
    np.testing.assert_allclose(
        engine.bloch_vectors(states), reference.bloch_vectors(circuit), rtol=0, atol=1e-13
    )


@pytest.mark.parametrize("n_qubits", [11, 12, 13, 14, 15])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 2e-5)])
def test_states_longer_than_a_cache_block(n_qubits, dtype, tolerance):
    rng = np.random.default_rng(n_qubits)
    every = rotations("X", range(n_qubits), rng.normal(size=(2, n_qubits)))
    circuit = every.then(reference.random_circuit(rng, n_qubits, 80, n_rows=2), every)
    engine = StatevectorEngine(circuit, dtype)
    states = engine.prepare(circuit)
    assert_same_states(engine.to_complex(states), reference.states(circuit), tolerance)
    np.testing.assert_allclose(
        engine.bloch_vectors(states), reference.bloch_vectors(circuit), rtol=0, atol=tolerance
    )


@pytest.mark.parametrize("n_qubits", [1, 4, 7, 8, 13])
@pytest.mark.parametrize(
    ("n_left", "n_right"), [(1, 1), (3, 21), (521, 9), (35, 40), (2, 1030), (7, None), (530, None)]
)
@pytest.mark.parametrize("axis", ["Y", "X"])
def test_gram_tiles_of_every_shape(n_qubits, n_left, n_right, axis):
    rng = np.random.default_rng(0)
    turns = [
        rotations(axis, range(n_qubits), rng.normal(size=(rows, n_qubits)))
        for rows in (n_left, n_right or 1)
    ]
    engine = StatevectorEngine(turns[0])
    left = engine.prepare(turns[0])
    right = engine.prepare(turns[1]) if n_right else left
    differences = turns[0].angles[:, None] - turns[bool(n_right)].angles
    expected = np.prod(np.cos(differences / 2) ** 2, axis=2)
    np.testing.assert_allclose(gram(engine, left, right), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("registers", [[(0, 1)], [(0,), (1, 2)], [(2, 0)], [(1,), (0, 2)]])
def test_state_preparations_in_any_place(registers):
    rng = np.random.default_rng(1)
    parts = []
    for qubits in registers:
        amplitudes = rng.normal(size=(3, 2 ** len(qubits)))
        parts.append(preparation(qubits, amplitudes / np.linalg.norm(amplitudes, axis=1)[:, None]))
    circuit = identity(4).then(*parts, reference.random_circuit(rng, 4, 10))
    engine = StatevectorEngine(circuit)
    assert_same_states(engine.to_complex(engine.prepare(circuit)), reference.states(circuit))


def test_probabilities_put_the_first_qubit_lowest():
    circuit = identity(4).then(gates("x", [3]), gates("h", [1]))
    engine = StatevectorEngine(circuit)
    states = engine.prepare(circuit)
    np.testing.assert_allclose(engine.probabilities(states, [3, 0]), [[0, 1, 0, 0]], atol=1e-15)
    np.testing.assert_allclose(engine.probabilities(states, [1, 3]), [[0, 0, 0.5, 0.5]], atol=1e-15)


def assert_gradient_matches_differences(circuit):
    rng = np.random.default_rng(0)
    diagonal, weights = rng.normal(size=2**circuit.n_qubits), rng.normal(size=len(circuit))
    direction = rng.normal(size=circuit.angles.shape)
    ahead, behind = (
        np.abs(reference.states(circuit.with_angles(circuit.angles + step * direction))) ** 2
        for step in (1e-6, -1e-6)
    )
    engine = StatevectorEngine(circuit)
    states = engine.prepare(circuit)
    gradient = engine.expectation_gradient(circuit, states, diagonal, weights)
    slopes = weights * ((ahead - behind) @ diagonal) / 2e-6
    np.testing.assert_allclose((gradient * direction).sum(axis=1), slopes, rtol=0, atol=1e-7)
    cotangents = engine.from_complex(weights[:, None] * diagonal * engine.to_complex(states))
    np.testing.assert_allclose(engine.gradient(circuit, states, cotangents), gradient, atol=1e-12)


@given(reference.circuits())
def test_adjoint_gradients_match_finite_differences(circuit):
    assert_gradient_matches_differences(circuit)


def test_adjoint_gradient_of_states_longer_than_a_cache_block():
    assert_gradient_matches_differences(reference.random_circuit(np.random.default_rng(3), 13, 90))


def test_one_row_of_angles_serves_many_initial_states():
    rng = np.random.default_rng(2)
    first, second = (
        reference.random_circuit(rng, 9, 30, 300),
        reference.random_circuit(rng, 9, 30, 1),
    )
    whole, diagonal, weights = first.then(second), rng.normal(size=2**9), rng.normal(size=300)
    engine, whole_engine = StatevectorEngine(second), StatevectorEngine(whole)
    states = engine.prepare(second, StatevectorEngine(first).prepare(first))
    whole_states = whole_engine.prepare(whole)
    assert_same_states(engine.to_complex(states), whole_engine.to_complex(whole_states))
    np.testing.assert_allclose(
        engine.expectations(states, diagonal), np.abs(engine.to_complex(states)) ** 2 @ diagonal
    )
    by_row = whole_engine.expectation_gradient(whole, whole_states, diagonal, weights)
    np.testing.assert_allclose(
        engine.expectation_gradient(second, states, diagonal, weights)[0],
        by_row[:, first.angles.shape[1] :].sum(axis=0),
        atol=1e-11,
    )


def test_a_circuit_of_other_operations_is_refused():
    engine = StatevectorEngine(rotations("X", range(3), 1.0))
    with pytest.raises(ValueError, match="same operations"):
        engine.prepare(gates("h", range(3)))
