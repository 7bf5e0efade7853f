"""Weights as the amplitudes of a state on m qubits. Qubit j is bit j of a weight's slot."""

from collections.abc import Sequence

import numpy as np

from qkern._utils.rows import Array


def n_bits(count: int) -> int:
    """The bits that it takes to number `count` slots: ⌈log₂ count⌉."""
    return (int(count) - 1).bit_length()


def contract(cores: Sequence[Array]) -> Array:
    """A matrix product state's amplitudes, from cores of shape (..., left bond, 2, right bond).

    The outer bonds stay open, so the result has shape (..., first bond, 2**m, last bond).
    """
    chain = cores[0]
    for core in cores[1:]:
        # The axes become (..., first bond, new bit, earlier bits, right bond).
        by_bit = np.swapaxes(core, -3, -2)
        joined = chain[..., None, :, :] @ by_bit[..., None, :, :, :]
        chain = joined.reshape(*chain.shape[:-2], -1, core.shape[-1])
    return chain


def product_state(theta: Array) -> Array:
    """⊗_j (cos θ_j, sin θ_j), the state of bond 1, for angles of shape (..., m): (..., 2**m)."""
    qubits = np.stack([np.cos(theta), np.sin(theta)], axis=-1)
    state = qubits[..., 0, :]
    for j in range(1, theta.shape[-1]):
        with_next_qubit = qubits[..., j, :, None] * state[..., None, :]
        state = with_next_qubit.reshape(*state.shape[:-1], -1)
    return state


def shifted(theta: Array, second: bool = False) -> Array:
    """The angles at which the product state equals itself and its derivatives, a row for each.

    Adding π/2 to θ_j differentiates by it. Row 0 is θ and row 1 + j is ∂_j. With `second`, ∂_j∂_k
    follows for each (j, k) of `np.triu_indices(m, 1)`. ∂_j∂_j needs no row: it is minus the state.
    """
    steps = np.eye(len(theta))
    shifts = [np.zeros_like(theta), steps]
    if second:
        j, k = np.triu_indices(len(theta), 1)
        shifts.append(steps[j] + steps[k])
    return theta + np.pi / 2 * np.vstack(shifts)


def decompose(amplitudes: Array, bond: int) -> list[Array]:
    """Cores with bonds of at most `bond` for 2**m amplitudes, by a truncated SVD at each qubit."""
    cores = []
    rest = amplitudes.reshape(1, -1)  # by the last bond, and the bits that have no core yet
    while rest.shape[1] > 2:
        left = len(rest)
        # The lowest of those bits moves from the columns to the rows.
        matrix = rest.reshape(left, -1, 2).swapaxes(1, 2).reshape(2 * left, -1)
        directions = np.linalg.svd(matrix, full_matrices=False)[0][:, :bond]
        cores.append(directions.reshape(left, 2, -1))
        rest = directions.T @ matrix
    return [*cores, rest[:, :, None]]


def environment(cores: Sequence[Array], site: int) -> Array:
    """The matrix that takes the flattened core at `site` to the state's 2**m amplitudes."""
    below = contract(cores[:site])[0] if site else np.ones((1, 1))
    above = contract(cores[site + 1 :])[..., 0] if site + 1 < len(cores) else np.ones((1, 1))
    # Slots run over (higher bits h, the site's bit b, lower bits l), and the core over (a, c, d).
    return np.einsum("la,bc,dh->hblacd", below, np.eye(2), above).reshape(-1, cores[site].size)
