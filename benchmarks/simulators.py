"""Other simulators at their best: one state for each row, then one matrix product.

They run the operations of qkern's feature map, each as a native gate of their own. Angles are
worked out inside the timed call, and compiling is outside it.
"""

import numpy as np

from qkern.circuits.ops import PREPARE, ROTATION, with_columns


def qulacs_states(feature_map, X, read):
    """A call that gives `read(state)` for each row."""
    import qulacs

    sample = feature_map(X[:1])
    circuit = qulacs.ParametricQuantumCircuit(sample.n_qubits)
    fixed = {"h": "H", "cx": "CNOT", "cz": "CZ", "sx": "sqrtX", "sxdg": "sqrtXdag"}
    for name, qubits, paulis in sample.operations:
        if name != ROTATION:
            getattr(circuit, f"add_{fixed[name]}_gate")(*qubits)
        elif len(qubits) == 1:
            getattr(circuit, f"add_parametric_R{paulis}_gate")(qubits[0], 0.0)
        else:
            axes = ["IXYZ".index(letter) for letter in paulis]
            circuit.add_parametric_multi_Pauli_rotation_gate(list(qubits), axes, 0.0)
    state = qulacs.QuantumState(sample.n_qubits)

    def run():
        results = None
        for row, angles in enumerate(
            (-feature_map(X).angles).tolist()
        ):  # Qulacs turns the other way
            for column, angle in enumerate(angles):
                circuit.set_parameter(column, angle)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            values = read(state)
            if results is None:
                results = np.empty((len(X), len(values)), values.dtype)
            results[row] = values
        return results

    return run


def pennylane_results(feature_map, X, measure):
    """A call that gives `measure(qml, n_qubits)` for all rows at once, compiled by JAX."""
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    sample = feature_map(X[:1])
    fixed = {"h": qml.H, "cx": qml.CNOT, "cz": qml.CZ, "sx": qml.SX, "sxdg": qml.adjoint(qml.SX)}

    @jax.jit
    @qml.qnode(qml.device("default.qubit", wires=sample.n_qubits), interface="jax")
    def results(angles):
        for (name, qubits, paulis), column in with_columns(sample.operations):
            if name == PREPARE:
                qml.StatePrep(angles, qubits, validate_norm=False)
            elif name != ROTATION:
                fixed[name](wires=qubits)
            elif paulis in ("X", "Y", "Z", "XX", "YY", "ZZ"):
                getattr(qml, ("R", "Ising")[len(paulis) - 1] + paulis)(angles[:, column], qubits)
            else:
                qml.PauliRot(angles[:, column], paulis, qubits)
        return measure(qml, sample.n_qubits)

    results(feature_map(X).angles)
    return lambda: np.asarray(results(feature_map(X).angles))


def squared_overlaps(left, right):
    return np.abs(left.conj() @ right.T) ** 2


def _gram(states):
    def run():
        prepared = states()
        return squared_overlaps(prepared, prepared)

    return run


def qulacs_gram(feature_map, X):
    return _gram(qulacs_states(feature_map, X, lambda state: state.get_vector()))


def pennylane_gram(feature_map, X):
    return _gram(pennylane_results(feature_map, X, lambda qml, _: qml.state()))


def qulacs_projected(feature_map, X):
    from qulacs import PauliOperator
    from sklearn.metrics.pairwise import rbf_kernel

    qubits = range(feature_map(X[:1]).n_qubits)
    paulis = [PauliOperator(f"{letter} {qubit}", 1.0) for qubit in qubits for letter in "XYZ"]
    features = qulacs_states(
        feature_map,
        X,
        lambda state: np.array([p.get_expectation_value(state).real for p in paulis]),
    )
    return lambda: rbf_kernel(features(), gamma=1.0)


def pennylane_projected(feature_map, X):
    from sklearn.metrics.pairwise import rbf_kernel

    def measure(qml, n_qubits):
        return [qml.expval(pauli(q)) for q in range(n_qubits) for pauli in (qml.X, qml.Y, qml.Z)]

    features = pennylane_results(feature_map, X, measure)
    return lambda: rbf_kernel(features().T, gamma=1.0)


def qiskit_zz_gram(X):
    from qiskit.circuit.library import zz_feature_map
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(X.shape[1]), enforce_psd=False)
    return lambda: kernel.evaluate(X)
