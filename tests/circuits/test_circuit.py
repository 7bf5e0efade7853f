import numpy as np
import pytest
import reference
from hypothesis import given

from qkern.circuits.circuit import gates, multiplexed_preparation, preparation, rotations
from qkern.circuits.fusion import fuse
from qkern.circuits.gates import GATES
from qkern.circuits.lowering import to_device_gates
from qkern.feature_maps.layered import HamiltonianFeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap


def unit_rows(*shape):
    values = np.random.default_rng(0).normal(size=shape)
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


@pytest.mark.parametrize("name", GATES)
def test_each_gate_names_its_inverse(name):
    gate = GATES[name]
    product = gate.matrix @ GATES[gate.inverse].matrix
    np.testing.assert_allclose(product, np.eye(2**gate.n_qubits), atol=1e-15)


@given(reference.circuits(max_qubits=5))
def test_a_circuit_then_its_inverse_does_nothing(circuit):
    np.testing.assert_allclose(reference.states(circuit.then(circuit.inverse()))[:, 0], 1)


@given(reference.circuits(max_qubits=5))
def test_device_gates_make_the_same_state(circuit):
    lowered = to_device_gates(circuit)
    assert all(len(operation.paulis) < 2 for operation in lowered.operations)
    np.testing.assert_allclose(reference.states(lowered), reference.states(circuit), atol=1e-13)


@pytest.mark.parametrize("n_qubits", [1, 2, 4])
def test_preparations_become_gates_with_their_signs(n_qubits):
    amplitudes = unit_rows(3, 2**n_qubits)
    lowered = to_device_gates(preparation(range(n_qubits), amplitudes))
    np.testing.assert_allclose(reference.states(lowered), amplitudes, atol=1e-14)


def test_a_multiplexed_preparation_follows_its_controls():
    amplitudes = unit_rows(2, 4, 4)
    circuit = gates("h", [2, 3]).then(multiplexed_preparation((2, 3), (0, 1), amplitudes))
    np.testing.assert_allclose(reference.states(circuit), amplitudes.reshape(2, 16) / 2, atol=1e-14)


def test_fusion_finds_the_layers_however_they_are_written():
    X = np.ones((1, 6))
    for circuit in (ZZFeatureMap()(X), to_device_gates(ZZFeatureMap()(X))):
        layers = fuse(circuit.operations)
        assert [(len(phase.terms), phase.parities) for _, phase in layers] == [(21, {})] * 2
    assert len(fuse(HamiltonianFeatureMap(reps=2, distance=3)(X).operations)) == 3
    assert len(fuse(gates("cx", [(0, 1), (1, 2), (2, 3)]).operations)) == 1


def test_a_diagram_shows_gates_angles_and_links():
    circuit = gates("h", [0]).then(gates("cx", [(0, 2)]), rotations("Y", [1], 0.5))
    assert str(circuit).splitlines() == [
        "q0: ─H──●──────────",
        "        │",
        "q1: ────┼──RY(0.5)─",
        "        │",
        "q2: ────⊕──────────",
    ]
    assert max(map(len, str(ZZFeatureMap()(np.ones((2, 6)))).splitlines())) <= 100


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gates("cnot", [(0, 1)]), "no gate 'cnot'"),
        (lambda: gates("cx", [(1, 1)]), "2 different qubits"),
        (lambda: rotations("Q", [0], 1.0), "X, Y and Z"),
        (lambda: rotations("X", [0, 1], np.ones((5, 3))), r"\(rows, 2\)"),
        (lambda: rotations("X", [0], [[1], [2]]).then(rotations("X", [0], [[1]] * 3)), "2, 3"),
    ],
)
def test_malformed_circuits_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
