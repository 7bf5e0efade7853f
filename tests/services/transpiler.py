"""Whether Qiskit's transpiler gives the circuits that it gave when the old stores were written.

Nothing here imports qkern. So a change in qkern's own compiler can never be a reason to skip.
"""

import hashlib
import json
from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.transpiler import generate_preset_pass_manager

N_QUBITS = 5
RECORDED = {
    "fake_manila": "df20fb52f435caf0",
    "ibm_mock": "df20fb52f435caf0",
    "aer_simulator": "070c84bcc0f6fe7e",
}
"""`transpiled_digest` by device, with qiskit 2.6.3, Aer 0.18.4 and the runtime 0.52.1."""


def skip_if_it_has_changed(device):
    """Skip a test if Qiskit alone, with none of qkern's code, compiles otherwise for the device."""
    if transpiled_digest(device) != RECORDED[device.name]:
        pytest.skip(f"This Qiskit transpiles for {device.name} otherwise than the store's did.")


def transpiled_digest(device):
    """A digest of what Qiskit makes of three kinds of circuit, and of their inverses."""
    there, back = ParameterVector("there", N_QUBITS), ParameterVector("back", N_QUBITS)
    overlap = _encoding(there)
    overlap.barrier()
    overlap.compose(_encoding(back).inverse(), inplace=True)
    in_other_bases = _encoding(there)
    in_other_bases.sdg([0, 2])
    in_other_bases.h([0, 1, 2])

    settings = {"target": device.target, "seed_transpiler": 0}
    optimiser = generate_preset_pass_manager(1, initial_layout=list(range(N_QUBITS)), **settings)
    translator = generate_preset_pass_manager(0, **settings).translation
    gates = []
    for circuit in (overlap, in_other_bases, _to_route_and_optimise(there)):
        transpiled = optimiser.run(circuit)
        gates += [_gates(transpiled), _gates(translator.run(transpiled.inverse()))]
    return hashlib.sha256(json.dumps(gates).encode()).hexdigest()[:16]


def _encoding(angles):
    """A ZZ feature map on a line, in the kinds of gates that the stores' circuits have."""
    circuit = QuantumCircuit(N_QUBITS)
    circuit.h(range(N_QUBITS))
    for qubit in range(N_QUBITS):
        circuit.rz(angles[qubit], qubit)
    for qubit in range(1, N_QUBITS):
        circuit.cx(qubit - 1, qubit)
        circuit.rz(angles[qubit], qubit)
        circuit.cx(qubit - 1, qubit)
    return circuit


def _to_route_and_optimise(angles):
    """XX and YY rotations of all pairs: they need swaps, and their changes of basis cancel."""
    circuit = QuantumCircuit(N_QUBITS)
    for first, second in combinations(range(N_QUBITS), 2):
        for into, out_of in ((circuit.h, circuit.h), (circuit.sx, circuit.sxdg)):
            into([first, second])
            circuit.cx(first, second)
            circuit.rz(angles[second], second)
            circuit.cx(first, second)
            out_of([first, second])
        circuit.ry(angles[first], first)
    return circuit


def _gates(circuit):
    bound = circuit.assign_parameters(np.linspace(0.1, 0.9, circuit.num_parameters))
    return [
        [
            step.name,
            [bound.find_bit(qubit).index for qubit in step.qubits],
            [round(float(angle), 9) + 0.0 for angle in step.params],
        ]
        for step in bound.data
    ]
