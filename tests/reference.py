"""A plain simulation, gate by gate, that the fast paths are tested against."""

from functools import reduce

import numpy as np
from hypothesis import strategies as st

from qkern.circuits.circuit import gates, identity, rotations
from qkern.circuits.gates import GATES, PAULIS
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, with_columns
from qkern.circuits.paulis import Pauli, on_every_qubit


def apply(matrix, qubits, state):
    n = state.size.bit_length() - 1
    axes = [n - 1 - qubit for qubit in reversed(qubits)]
    front = np.moveaxis(state.reshape((2,) * n), axes, range(len(axes)))
    moved = (matrix @ front.reshape(len(matrix), -1)).reshape(front.shape)
    return np.moveaxis(moved, range(len(axes)), axes).ravel()


def states(circuit):
    """Complex statevectors, of shape (rows, 2**qubits)."""
    result = np.zeros((len(circuit), 2**circuit.n_qubits), complex)
    result[:, 0] = 1
    for row, angles in enumerate(circuit.angles):
        for operation, column in with_columns(circuit.operations):
            size = 2 ** len(operation.qubits)
            if operation.name == BARRIER:
                continue
            if operation.name == ROTATION:
                pauli = reduce(np.kron, [PAULIS[letter] for letter in operation.paulis[::-1]])
                half = angles[column] / 2
                matrix = np.cos(half) * np.eye(size) - 1j * np.sin(half) * pauli
            elif operation.name == PREPARE:
                matrix = np.outer(angles[column : column + size], np.eye(size)[0])
            else:
                matrix = GATES[operation.name].matrix
            result[row] = apply(matrix, operation.qubits, result[row])
    return result


def fidelities(left, right=None):
    return np.abs(states(left).conj() @ states(left if right is None else right).T) ** 2


def bloch_vectors(circuit):
    return pauli_means(circuit, on_every_qubit(circuit.n_qubits)).reshape(len(circuit), -1, 3)


def pauli_means(circuit, paulis):
    def mean(state, pauli):
        matrix = reduce(np.kron, [PAULIS[letter] for letter in pauli.letters[::-1]])
        return np.vdot(state, apply(matrix, pauli.qubits, state)).real

    return np.array([[mean(state, pauli) for pauli in paulis] for state in states(circuit)])


def random_paulis(rng, n_qubits, count):
    """Different observables of any weight."""
    weights = rng.integers(1, n_qubits + 1, count)
    qubits = [tuple(rng.permutation(n_qubits)[:weight].tolist()) for weight in weights]
    return tuple(dict.fromkeys(Pauli("".join(rng.choice(list("XYZ"), len(q))), q) for q in qubits))


def random_circuit(rng, n_qubits, n_operations, n_rows=3):
    """Any gates of the table, and Pauli rotations on up to three qubits."""
    names = [name for name, gate in GATES.items() if gate.n_qubits <= n_qubits]
    parts = [rotations("Y", [0], rng.uniform(-7, 7, (n_rows, 1)))]
    for _ in range(n_operations):
        order = rng.permutation(n_qubits)
        if rng.random() < 0.5:
            name = str(rng.choice(names))
            parts.append(gates(name, [order[: GATES[name].n_qubits]]))
        else:
            letters = "".join(rng.choice(list("XYZZ"), rng.integers(1, min(3, n_qubits) + 1)))
            parts.append(
                rotations(letters, [order[: len(letters)]], rng.uniform(-7, 7, (n_rows, 1)))
            )
    return identity(n_qubits).then(*parts)


def circuits(max_qubits=7, max_operations=40):
    """A hypothesis strategy of random circuits."""
    return st.builds(
        random_circuit,
        st.integers(0, 2**32).map(np.random.default_rng),
        st.integers(1, max_qubits),
        st.integers(0, max_operations),
    )


def one_qubit_means(backend, encode, X):
    """The job for X, Y and Z of every qubit."""
    return backend.pauli_means(encode, X, on_every_qubit(encode(X[:1]).n_qubits))


def rows_of(circuit):
    """A circuit as a backend takes it: a way to encode rows, and the rows."""
    return circuit.with_angles, circuit.angles
