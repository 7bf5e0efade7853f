"""The classifier as a hyperplane: <f> = 2⁻ⁿ·Σ_α w_α(θ)·Φ_α(x), over the 4ⁿ Pauli strings P_α."""

from itertools import product

import numpy as np

from qkern._utils.memory import require_memory
from qkern._utils.rows import Array
from qkern.circuits.gates import PAULIS
from qkern.models.variational.model import CircuitModel
from qkern.simulation.statevector.engine import StatevectorEngine

_BASIS = np.array([np.eye(2), *PAULIS.values()])
"""I, X, Y and Z."""
_BYTES_A_STRING = 48
"""Three complex matrices are held at once, each with an entry for every Pauli string."""


def labels(n_qubits: int) -> list[str]:
    """The name of each Pauli string. As in Qiskit, the last letter acts on qubit 0."""
    _require_room(2, n_qubits)
    return ["".join(letters) for letters in product(["I", *PAULIS], repeat=n_qubits)]


def weights(model: CircuitModel) -> Array:
    """w_α = Tr(W† f W P_α): shape (circuits, 4ⁿ)."""
    ansatz = model.ansatz
    _require_room(len(model.theta) + 1, ansatz.n_qubits)
    circuits = ansatz.circuit(model.theta)
    # f looks at the lowest qubits, so its values repeat over the others.
    diagonal = np.resize(ansatz.readout.diagonal(), 2**ansatz.n_qubits)
    observables = StatevectorEngine(circuits).observables(circuits, diagonal)[0]
    return _pauli_traces(observables)


def features(model: CircuitModel, X: Array) -> Array:
    """Φ_α = <Φ(x)|P_α|Φ(x)>: shape (rows, 1 or circuits, 4ⁿ)."""
    inputs = model.inputs(X)
    _require_room(len(inputs) * inputs.shape[1], model.ansatz.n_qubits)
    circuits = model.feature_map.for_rows(X).checked_encode(inputs.reshape(-1, inputs.shape[2]))
    engine = StatevectorEngine(circuits)
    states = engine.to_complex(engine.prepare(circuits))
    densities = states[:, :, None] * states.conj()[:, None, :]
    return _pauli_traces(densities).reshape(*inputs.shape[:2], -1)


def _pauli_traces(matrices: Array) -> Array:
    """Tr(M·P_α) of Hermitian matrices, one qubit at a time from the highest."""
    count, side = len(matrices), matrices.shape[1]
    while side > 1:
        side //= 2
        # Each matrix becomes four of half the side: its partial traces with I, X, Y and Z.
        by_top_qubit = matrices.reshape(-1, 2, side, 2, side)
        matrices = np.einsum("miajb,pji->mpab", by_top_qubit, _BASIS)
    return np.ascontiguousarray(matrices.real.reshape(count, -1))


def _require_room(count: int, n_qubits: int) -> None:
    """Refuse to expand `count` matrices in Pauli strings if that would pass the memory budget."""
    require_memory(
        _BYTES_A_STRING * count * 4**n_qubits,
        f"The view over all 4^{n_qubits} Pauli strings",
        "It is for models of a few qubits; pass fewer rows, or use fewer columns.",
    )
