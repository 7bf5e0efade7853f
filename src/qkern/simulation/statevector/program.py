"""Fused layers as flat arrays, so that the loops compile once for all circuits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.fusion import FIXED, PhaseLayer, fuse
from qkern.circuits.gates import PAULIS


class LayerProgram(NamedTuple):
    """A circuit's layers. Each is its one-qubit gates, then its phase terms, then a permutation.

    A *factor* is one of the gates whose product is a qubit's matrix in a layer. A *term* is a
    rotation about Z…Z.
    """

    factor_starts: Array
    """(layers, qubits + 1): qubit q of layer l has the factors from [l, q] up to [l, q + 1]."""
    factor_columns: Array
    """The column of each factor's angle, or FIXED."""
    factor_matrices: Array
    """(factors, 2, 2): a fixed factor's matrix, or a rotation's Pauli matrix."""
    term_starts: Array
    """(layers + 1,): layer l has the terms from [l] up to [l + 1]."""
    term_masks: Array
    """The qubits of each term, as bits."""
    term_columns: Array
    """The column of each term's angle, or FIXED."""
    term_angles: Array
    """The angle of each term whose column is FIXED."""
    destinations: Array
    """(layers, qubits): the permutation sends |z> to the XOR of the entries at z's set bits."""
    permutes: Array
    """(layers,): whether the permutation moves anything."""


@lru_cache(maxsize=64)
def compile_program(operations: Operations, n_qubits: int) -> LayerProgram:
    """Fuse the operations into layers, and lay those out as arrays."""
    layers = fuse(operations)
    # One empty run beyond the last qubit gives each layer the end of its factors.
    runs = [local.get(q, []) for local, _ in layers for q in range(n_qubits + 1)]
    factors = [factor for run in runs for factor in run]
    matrices = [PAULIS[factor.axis] if factor.axis else factor.matrix for factor in factors]
    terms = [term for _, phase in layers for term in phase.terms]
    return LayerProgram(
        factor_starts=np.cumsum([0, *map(len, runs)])[:-1].reshape(len(layers), -1),
        factor_columns=np.array([factor.column for factor in factors], np.int64),
        factor_matrices=np.array(matrices, complex).reshape(-1, 2, 2),
        term_starts=np.cumsum([0, *(len(phase.terms) for _, phase in layers)]),
        term_masks=np.array([sum(1 << q for q in term.qubits) for term in terms], np.int64),
        term_columns=np.array([term.column for term in terms], np.int64),
        term_angles=np.array([term.angle for term in terms], np.float64),
        destinations=np.array([_destinations(phase, n_qubits) for _, phase in layers], np.int64),
        permutes=np.array([bool(phase.parities) for _, phase in layers]),
    )


def _destinations(layer: PhaseLayer, n_qubits: int) -> list[int]:
    """For each qubit, where the permutation sends the basis state in which only that qubit is 1."""
    bits = [0] * n_qubits
    for qubit in range(n_qubits):
        for source in layer.parity(qubit):
            bits[source] |= 1 << qubit
    return bits


def is_real(program: LayerProgram) -> bool:
    """Whether real states stay real. A rotation is real if its Pauli matrix is imaginary."""
    fixed = program.factor_columns == FIXED
    matrices = program.factor_matrices
    return not (
        len(program.term_masks) or matrices[fixed].imag.any() or matrices[~fixed].real.any()
    )
