"""Fused layers as flat arrays, so that the loops compile once for all circuits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Operations
from qkern.circuits.fusion import FIXED, PhaseLayer, fuse
from qkern.circuits.gates import PAULIS


class Program(NamedTuple):
    """Layer l is its local gates, then its phase terms, then its permutation if it has one."""

    factor_starts: Array
    """(layers, qubits + 1): qubit q of layer l has the factors from [l, q] up to [l, q + 1]."""
    factor_columns: Array
    """The column of each factor's angle, or FIXED."""
    factor_matrices: Array
    """(factors, 2, 2): a fixed factor's matrix, or a rotation's Pauli matrix."""
    term_starts: Array
    """(layers + 1,)"""
    term_masks: Array
    """The qubits of each term, as bits."""
    term_columns: Array
    term_angles: Array
    """The angle of each term whose column is FIXED."""
    destinations: Array
    """(layers, qubits): the permutation sends |z> to the XOR of the entries at z's set bits."""
    permutes: Array
    """(layers,): whether the permutation moves anything."""


@lru_cache(maxsize=64)
def compile_program(operations: Operations, n_qubits: int) -> Program:
    layers = fuse(operations)
    runs = [local.get(q, []) for local, _ in layers for q in range(n_qubits + 1)]
    factors = [factor for run in runs for factor in run]
    matrices = [PAULIS[factor.axis] if factor.axis else factor.matrix for factor in factors]
    terms = [term for _, phase in layers for term in phase.terms]
    return Program(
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
    bits = [0] * n_qubits
    for qubit in range(n_qubits):
        for source in layer.parity(qubit):
            bits[source] |= 1 << qubit
    return bits


def is_real(program: Program) -> bool:
    """Whether real states stay real. A rotation is real if its Pauli matrix is imaginary."""
    fixed = program.factor_columns == FIXED
    matrices = program.factor_matrices
    return not (
        len(program.term_masks) or matrices[fixed].imag.any() or matrices[~fixed].real.any()
    )
