"""The compiled entry points: a program of blocks run forwards or backwards over a batch."""

from typing import NamedTuple, Self

import numpy as np

from qkern._utils.jit import compiled, inlined, subroutine, trailing_zeros
from qkern._utils.rows import Array
from qkern.simulation.complex_vectors import times
from qkern.simulation.simd import LANES, aligned_empty, load, load_register, register_lanes, store
from qkern.simulation.statevector.blocks import matrices, tile
from qkern.simulation.statevector.blocks.schedule import ACTION, BlockProgram

TILE_BYTES = 2**18
"""A tile stays in the second-level cache, beside the memory that it is copied from."""
# The two sides of a pass, as `BlockProgram.copies` numbers them.
_BEFORE = 0
_AFTER = 1
_RUN_BITS = 2
"""Threads that share a state take its tiles four in a row, as neighbours lie close in memory."""


class BlockScratch(NamedTuple):
    """One thread's working space for a program of blocks."""

    half_angles: Array
    """(2, columns and padding): cos(θ/2) and sin(θ/2) of one row's angles."""
    exact: Array
    """(blocks + 1, 4, 8): the blocks' matrices in double precision, or their reduced matrices."""
    matrices: Array
    """(blocks, 4, 8): the matrices as they are applied, in the states' precision."""
    partners: Array
    """(blocks, 4): which amplitudes each matrix mixes."""
    kets: Array
    """A tile of the state."""
    bras: Array
    """A tile of its cotangent."""

    @classmethod
    def of(cls, program: BlockProgram, n_columns: int, dtype: np.dtype) -> Self:
        """Room for this program."""
        n_blocks = len(program.factor_starts) - 1
        kets, bras = aligned_empty((2, TILE_BYTES // dtype.itemsize), dtype)
        return cls(
            half_angles=np.zeros((2, n_columns + LANES)),
            exact=np.empty((n_blocks + 1, 4, 8)),
            matrices=np.empty((n_blocks, 4, 8), dtype),
            partners=np.empty((n_blocks, 4), np.int64),
            kets=kets,
            bras=bras,
        )


@subroutine
def _copy_in(
    state: Array,
    at: int,
    program: BlockProgram,
    pass_index: int,
    side: int,
    phase: complex,
    out: Array,
) -> None:
    """Gather the tile that starts at amplitude `at` of a state into `out`, times `phase`.

    Only live amplitudes are read, and the rest of the tile is set to 0. `side` says whether the
    state is laid out as before this pass or as after it.
    """
    lanes = register_lanes(out)
    n_bits = program.copied_bits[pass_index, side]
    if n_bits < program.tile_bits[pass_index]:
        for place in range(0, 2 * lanes << program.tile_bits[pass_index], lanes):
            store(out, place, tile.splat_register(out, 0.0))
    factor = tile.splat_register(out, phase.real), tile.splat_register(out, phase.imag)
    place = 0
    increments = program.copies[pass_index, side]
    for k in range(1, 1 + (1 << n_bits)):
        value = load_register(state, at), load_register(state, at + state.shape[1])
        tile.store_amplitudes(out, place, times(factor, value))
        at ^= increments[0, np.uint64(trailing_zeros(k))]
        place ^= increments[1, np.uint64(trailing_zeros(k))]


@subroutine
def _copy_out(
    source: Array, program: BlockProgram, pass_index: int, side: int, state: Array, at: int
) -> None:
    """Scatter the live amplitudes of the tile `source` back into a state, undoing `_copy_in`."""
    place = 0
    increments = program.copies[pass_index, side]
    for k in range(1, 1 + (1 << program.copied_bits[pass_index, side])):
        value = tile.load_amplitudes(source, place)
        store(state, at, value[0])
        store(state, at + state.shape[1], value[1])
        at ^= increments[0, np.uint64(trailing_zeros(k))]
        place ^= increments[1, np.uint64(trailing_zeros(k))]


@inlined
def _next_tile(at: int, mask: int) -> int:
    """The next number that has only bits of the mask. After the last comes 0."""
    return (at - mask) & mask


@compiled
def evolve(
    states: Array,
    from_zero: bool,
    program: BlockProgram,
    angles: Array,
    passes: tuple[int, int],
    share: tuple[int, int],
    work: BlockScratch,
) -> None:
    """Run a range of the passes on each state in place, or on |0…0> in its place.

    `states` has shape (rows, 2, padded size), and `angles` a row for each state or one for all.
    Each tile takes all steps of a pass while it is cached, so a pass reads the state from memory
    once. The phase that was divided out of the matrices is put back in the first pass. With a
    `share` (k, n), only every n-th run of tiles from the k-th is done.
    """
    first_pass, stop_pass = passes
    own_share, n_shares = share
    phase = 1 + 0j
    for row in range(len(states)):
        state = states[row]
        if row < len(angles):  # a single row of angles needs its matrices only once
            matrices.multiply_factors(program, angles[row], work.half_angles, work.exact)
            phase = matrices.find_structure(work.exact, False, work.matrices, work.partners)
        if from_zero and first_pass == 0 and own_share == 0:
            # No qubit is live yet, so only the first vector of |0…0> will be read.
            for lane in range(register_lanes(state)):
                state[0, lane], state[1, lane] = lane == 0, 0
        for pass_index in range(first_pass, stop_pass):
            at = count = 0
            while count == 0 or at != 0:  # until the tiles come round to the first again
                if (count >> _RUN_BITS) % n_shares == own_share:
                    factor = phase if pass_index == 0 else 1 + 0j
                    _copy_in(state, at, program, pass_index, _BEFORE, factor, work.kets)
                    for k in range(
                        program.step_starts[pass_index], program.step_starts[pass_index + 1]
                    ):
                        tile.apply_step(work.kets, program.steps[k], work.matrices, work.partners)
                    _copy_out(work.kets, program, pass_index, _AFTER, state, at)
                at = _next_tile(at, program.outer_masks[pass_index])
                count += 1


@compiled
def backpropagate(
    kets: Array,
    bras: Array,
    program: BlockProgram,
    angles: Array,
    work: BlockScratch,
    gradient: Array,
) -> None:
    """The adjoint method: add 2·Re<bra|∂ket/∂angle> to `gradient`, which is shaped as `angles`.

    The passes are undone on both states, last first, and the states are overwritten. That gives
    |ket><bra| on each block's qubits, from which the gradients of its angles follow. Where a qubit
    is not yet live the ket is zero, so that part of the bra is dropped too.
    """
    reduced = work.exact
    for row in range(len(kets)):
        if row < len(angles):  # a single row of angles needs its matrices only once
            matrices.multiply_factors(program, angles[row], work.half_angles, work.exact)
            matrices.find_structure(work.exact, True, work.matrices, work.partners)
            for at in range(0, reduced.size, LANES):
                store(reduced, at, 0.0)
        for pass_index in range(len(program.tile_bits) - 1, -1, -1):
            at = count = 0
            while count == 0 or at != 0:  # until the tiles come round to the first again
                _undo_pass(kets[row], bras[row], at, program, pass_index, work)
                at = _next_tile(at, program.outer_masks[pass_index])
                count += 1
        # Rows that share their angles add up their reduced matrices first.
        if len(angles) > 1 or row == len(kets) - 1:
            matrices.add_gradient(program, work.half_angles, reduced, gradient[row % len(angles)])


@compiled
def block_matrices(program: BlockProgram, angles: Array, work: BlockScratch, out: Array) -> None:
    """Fill `out`, of shape (rows, blocks, 4, 8), with each row's matrices, for the GPU to apply."""
    for row in range(len(angles)):
        matrices.multiply_factors(program, angles[row], work.half_angles, work.exact)
        for at in range(0, out[row].size, LANES):
            store(out[row], at, load(work.exact, at))


@compiled
def block_gradients(
    program: BlockProgram, angles: Array, reduced: Array, work: BlockScratch, gradient: Array
) -> None:
    """Add each row's gradient, from the blocks' reduced matrices that the GPU has found.

    `reduced` has shape (rows, blocks + 1, 4, 8), with a spare matrix in each row.
    """
    for row in range(len(angles)):
        matrices.find_half_angles(angles[row], work.half_angles)
        matrices.add_gradient(program, work.half_angles, reduced[row], gradient[row])


@subroutine
def _undo_pass(
    ket: Array, bra: Array, at: int, program: BlockProgram, pass_index: int, work: BlockScratch
) -> None:
    """Undo a pass on one tile of both states, and add each block's |ket><bra| to `work.exact`."""
    pairs = (ket, work.kets), (bra, work.bras)
    for state, own_tile in pairs:
        _copy_in(state, at, program, pass_index, _AFTER, 1 + 0j, own_tile)
    for k in range(
        program.step_starts[pass_index + 1] - 1, program.step_starts[pass_index] - 1, -1
    ):
        step = program.steps[k]
        if step[ACTION] >= 0:
            tile.add_reduced_matrix(work.kets, work.bras, step, work.exact[step[ACTION]])
        for _, own_tile in pairs:
            tile.apply_step(own_tile, step, work.matrices, work.partners)
    for state, own_tile in pairs:
        _copy_out(own_tile, program, pass_index, _BEFORE, state, at)
