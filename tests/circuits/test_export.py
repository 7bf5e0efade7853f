import numpy as np
import pytest
import reference
from hypothesis import given, settings
from qiskit import qasm3
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Statevector

from qkern import AmplitudeFeatureMap
from qkern.circuits.gates import GATES


@pytest.mark.parametrize("name", GATES)
def test_each_gate_is_qiskits_gate_of_that_name(name):
    theirs = get_standard_gate_name_mapping()[name].to_matrix()
    np.testing.assert_allclose(GATES[name].matrix, theirs, atol=1e-15)


@given(reference.circuits(max_qubits=5))
def test_qiskit_simulates_the_export_to_the_same_state(circuit):
    expected = reference.states(circuit)[1]
    for exported in (
        circuit.to_qiskit(1),
        circuit.to_qiskit().assign_parameters(circuit.angles[1]),
    ):
        np.testing.assert_allclose(Statevector(exported).data, expected, atol=1e-13)


@settings(max_examples=15)
@given(reference.circuits(max_qubits=4, max_operations=25))
def test_qiskit_reads_the_openqasm_to_the_same_state(circuit):
    state = Statevector(qasm3.loads(circuit.to_qasm(2))).data
    assert abs(np.vdot(state, reference.states(circuit)[2])) == pytest.approx(1, abs=1e-13)


def test_amplitudes_export_as_gates():
    circuit = AmplitudeFeatureMap()([[3, -4, 0]])
    for exported in (circuit.to_qiskit(0), qasm3.loads(circuit.to_qasm())):
        np.testing.assert_allclose(Statevector(exported).data, [0.6, -0.8, 0, 0], atol=1e-14)
