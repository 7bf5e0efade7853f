from itertools import combinations, product

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import qkern
from qkern.circuits.circuit import gates, identity, preparation, rotations
from qkern.circuits.constants import constant_means
from qkern.circuits.paulis import Pauli, on_every_qubit

ROWS = np.random.default_rng(0).uniform(0, 6, (4, 4))
CHAIN = qkern.IQPFeatureMap(entanglement="linear")


def all_paulis(n_qubits):
    sets = [s for weight in range(n_qubits) for s in combinations(range(n_qubits), weight + 1)]
    return [Pauli("".join(letters), s) for s in sets for letters in product("XYZ", repeat=len(s))]


def constants(circuit, paulis):
    return np.array(constant_means(circuit.n_qubits, circuit.operations, paulis), float)


def assert_sound(circuit, paulis):
    found = constants(circuit, paulis)
    known = np.flatnonzero(~np.isnan(found))
    means = reference.pauli_means(circuit, [paulis[k] for k in known])
    np.testing.assert_allclose(means - found[known], 0, atol=1e-12)


@settings(max_examples=100)
@given(reference.circuits(max_qubits=3, max_operations=14))
def test_what_is_called_constant_has_that_value(circuit):
    assert_sound(circuit[:1], all_paulis(circuit.n_qubits))


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_after_a_preparation_too(rng):
    amplitudes = rng.normal(size=(1, 4))
    register = preparation([2, 1], amplitudes / np.linalg.norm(amplitudes))
    before, after = (reference.random_circuit(rng, n, 3, n_rows=1) for n in (1, 3))
    assert_sound(before.then(gates("cz", [(0, 1)]), register, after), all_paulis(3))


@pytest.mark.parametrize(
    "circuit",
    [
        CHAIN(ROWS),
        qkern.ZZFeatureMap(reps=1)(ROWS[:, :3]),
        *(qkern.AngleFeatureMap(axis)(ROWS[:, :3]) for axis in "xyz"),
        qkern.AmplitudeFeatureMap()(ROWS),
        rotations("Y", [0, 1], ROWS[:, :2]).then(
            gates("cx", [(0, 1)]), rotations("Y", [0, 1], ROWS[:, 2:])
        ),
        rotations("Z", [0], ROWS[:, :1]).then(rotations("Y", [0], ROWS[:, 1:2])),
        identity(3).then(gates("x", [0]), rotations("XX", [(0, 1)], ROWS[:, :1])),
    ],
)
def test_every_constant_of_these_circuits_is_found(circuit):
    paulis = all_paulis(circuit.n_qubits)
    means = reference.pauli_means(circuit, paulis)
    expected = np.where(np.ptp(means, axis=0) < 1e-12, means[0], np.nan)
    np.testing.assert_allclose(constants(circuit, paulis), expected, atol=1e-12)


def test_an_angle_that_all_rows_share_counts_as_free():
    circuit = rotations("Y", [0], 0.0)  # parameter shift moves it
    np.testing.assert_array_equal(constants(circuit, on_every_qubit(1)), [np.nan, 0, np.nan])


def test_a_thousand_qubits():
    found = constants(CHAIN(np.ones((1, 1000))), on_every_qubit(1000))
    np.testing.assert_array_equal(found, np.tile([np.nan, np.nan, 0], 1000))


@pytest.mark.parametrize("limit", ["_MOST_OPERATIONS", "_MOST_TRACED", "_MOST_IN_CONE"])
def test_past_a_limit_it_only_finds_less(limit, monkeypatch):
    monkeypatch.setattr(f"qkern.circuits.constants.{limit}", 1)
    assert_sound(CHAIN.but(reps=2)(ROWS[:1, :3]), all_paulis(3))
