import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import Statevector

from qkern import FidelityKernel, PauliFeatureMap, QiskitFeatureMap, ZFeatureMap, ZZFeatureMap


def assert_same_kernel(feature_map, circuit, seed=0, high=2 * np.pi):
    X = np.random.default_rng(seed).uniform(0.1, high, (4, circuit.num_parameters))
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in X])
    expected = np.abs(states.conj() @ states.T) ** 2
    np.testing.assert_allclose(FidelityKernel(feature_map)(X), expected, rtol=0, atol=1e-12)


terms = st.text("IXYZ", min_size=1, max_size=3).filter(lambda term: term.strip("I"))
entanglements = st.sampled_from(["full", "linear", "circular"])


@given(st.lists(terms, max_size=3), st.integers(3, 6), st.integers(1, 3), entanglements)
def test_the_pauli_family(paulis, n_qubits, reps, entanglement):
    settings = {"paulis": ["Z", *paulis], "reps": reps, "entanglement": entanglement}
    assert_same_kernel(PauliFeatureMap(**settings), library.pauli_feature_map(n_qubits, **settings))


@pytest.mark.parametrize("n_qubits", [2, 3, 9])
@pytest.mark.parametrize("entanglement", ["full", "linear", "circular"])
def test_the_z_and_zz_maps(n_qubits, entanglement):
    theirs = library.zz_feature_map(n_qubits, entanglement=entanglement)
    assert_same_kernel(ZZFeatureMap(entanglement=entanglement), theirs)
    assert_same_kernel(ZFeatureMap(), library.z_feature_map(n_qubits))


def test_listed_pairs():
    pairs = [(2, 0), (1, 3)]
    theirs = library.pauli_feature_map(
        4, paulis=["Z", "XY"], entanglement={1: [[0], [1], [2], [3]], 2: pairs}
    )
    assert_same_kernel(PauliFeatureMap(["Z", "XY"], entanglement=pairs), theirs)


@pytest.mark.parametrize(
    "circuit",
    [library.zz_feature_map(12, entanglement="linear"), library.efficient_su2(3, reps=2)],
    ids=["zz", "su2"],
)
def test_a_circuit_from_qiskits_library(circuit):
    assert_same_kernel(QiskitFeatureMap(circuit), circuit)


def test_a_circuit_of_expressions_and_compound_gates():
    x, z = ParameterVector("x", 2), Parameter("a z")
    inner = QuantumCircuit(2)
    inner.h(0)
    inner.cry(x[0] * z - 1, 0, 1)
    circuit = QuantumCircuit(4, global_phase=z)
    circuit.append(inner.to_gate(), [2, 0])
    circuit.u(x[1].sin() / z, (x[0] ** 2).exp(), z.arccos(), 1)
    circuit.barrier()
    circuit.rzx(abs(x[0] - 0.5) + x[1].log(), 1, 2)
    circuit.ccx(0, 1, 2)
    circuit.swap(0, 3)
    circuit.cp(2 ** x[0].tan(), 3, 1)
    circuit.rxx(0.3, 0, 1)
    circuit.ryy(z.arctan(), 1, 2)
    assert_same_kernel(QiskitFeatureMap(circuit), circuit, high=1)


def test_a_circuit_changed_in_place_is_read_again():
    circuit = library.z_feature_map(2)
    feature_map = QiskitFeatureMap(circuit)
    assert_same_kernel(feature_map, circuit)
    circuit.rxx(circuit.parameters[0], 0, 1)
    assert_same_kernel(feature_map, circuit)


def test_circuits_that_are_no_feature_map_are_refused():
    circuit = library.z_feature_map(2)
    with pytest.raises(ValueError, match="has 2 parameters"):
        QiskitFeatureMap(circuit)(np.ones((1, 3)))
    circuit.measure_all()
    with pytest.raises(ValueError, match="'measure'"):
        QiskitFeatureMap(circuit)(np.ones((1, 2)))
    with pytest.raises(TypeError, match="QuantumCircuit"):
        QiskitFeatureMap("h q[0];")(np.ones((1, 2)))
