"""A program of blocks on states that lie on the GPU. A tile is a thread block's shared memory.

The CPU multiplies the small matrices, and takes the gradients back through them.
"""

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.circuits.circuit import Operations, extent
from qkern.simulation.cuda import runtime
from qkern.simulation.cuda.layers import planes, with_stride
from qkern.simulation.cuda.runtime import DeviceArray
from qkern.simulation.statevector.blocks.schedule import Tiling, schedule
from qkern.simulation.statevector.blocks.sweeps import BlockScratch, block_gradients, block_matrices
from qkern.simulation.statevector.fused import Fused, Load, angles_of

_CONTIGUOUS_BITS = 3
"""A tile is read in runs of 8 numbers, which fill the GPU's 32-byte reads in either precision."""
_MOST_MATRICES = 2**17
"""The matrices that are sent at once, for all rows together. They take 32 MB."""
_TASK_MATRICES = 2**12
"""The matrices in one task of the CPU's threads. Not tuned."""
# Both times are estimated from a GPU's bandwidths, and not measured.
_COST_SECONDS = 1e-12
"""For one unit of a schedule's cost on one amplitude."""
_MATRIX_SECONDS = 3e-8
"""For sending one matrix."""


class CudaBlocks(Fused):
    """A circuit as 4×4 matrices, with one kernel launch for each pass over the states."""

    def __init__(
        self, operations: Operations, width: int, dtype: np.dtype, from_zero: bool
    ) -> None:
        super().__init__(operations, width, dtype, from_zero)
        # The ket's tile and the bra's share the memory. With no lanes, every step is a block.
        tiling = Tiling(
            lane_bits=0, contiguous_bits=_CONTIGUOUS_BITS, tile_bits=runtime.TILE_BITS - 1
        )
        self.program, cost = schedule(operations, width, tiling, from_zero)
        self.n_columns = extent(operations).n_columns
        self.n_blocks = len(self.program.steps)
        self.is_real = not self.program.factor_matrices.imag.any()
        self.seconds = 2**width * cost * _COST_SECONDS + self.n_blocks * _MATRIX_SECONDS

    def evolve(self, states: DeviceArray, angles: Array, load: Load) -> DeviceArray:
        load(slice(0, len(states)))
        if self.from_zero:  # no qubit is live yet, so only the first amplitude will be read
            states[:, :, 0] = runtime.upload(np.array([1, 0]), self.dtype)
        for rows in self._batches(len(states), angles):
            self._run_passes(states[rows], None, angles_of(angles, rows))
        return states

    def backpropagate(self, kets: DeviceArray, bras: DeviceArray, angles: Array) -> Array:
        gradient = np.zeros_like(angles)
        for rows in self._batches(len(kets), angles):
            own_angles = angles_of(angles, rows)
            reduced = self._run_passes(kets[rows], bras[rows], own_angles).get()
            sums = gradient if len(angles) == 1 else gradient[rows]
            block_gradients(self.program, own_angles, reduced, self._scratch(), sums)
        return gradient

    def _batches(self, n_rows: int, angles: Array) -> list[slice]:
        """Slices of the rows whose matrices can be sent together."""
        if len(angles) == 1:
            return [slice(None)]
        return spans(n_rows, _MOST_MATRICES // (self.n_blocks + 1))

    def _multiply_factors(self, angles: Array) -> Array:
        """Each row's matrices, of shape (rows, blocks, 4, 8), multiplied out on the CPU."""
        matrices = np.empty((len(angles), self.n_blocks, 4, 8), self.dtype)

        def fill(rows: slice) -> None:
            block_matrices(self.program, angles[rows], self._scratch(), matrices[rows])

        parallel_map(fill, spans(len(angles), _TASK_MATRICES // (self.n_blocks + 1)))
        return matrices

    def _run_passes(
        self, kets: DeviceArray, bras: "DeviceArray | None", angles: Array
    ) -> DeviceArray:
        """Apply the passes. With `bras`, undo them on both, and give each block's |ket><bra|."""
        program = self.program
        undoes = bras is not None
        matrices = runtime.upload(self._multiply_factors(angles))
        # Going forwards, the kernel is given bras and `reduced` that it does not touch.
        n_reduced = len(angles) if undoes else 1
        reduced = runtime.cupy().zeros((n_reduced, self.n_blocks + 1, 4, 8), np.float64)
        both_planes = planes(kets, bras if undoes else kets)
        steps, copies = runtime.upload(program.steps), runtime.upload(program.copies)
        passes = range(len(copies))
        for index in reversed(passes) if undoes else passes:
            outer_mask = int(program.outer_masks[index])
            first_step, stop_step = program.step_starts[index : index + 2].tolist()
            bits_before, bits_after = program.copied_bits[index].tolist()
            n_tiles = len(kets) << outer_mask.bit_count()
            # apply_pass(ket_re, ket_im, bra_re, bra_im, width, undoes, matrices, stride, reduced,
            #            reduced_stride, steps, step_size, first, stop, outer_mask, copies,
            #            n_increments, bits_before, bits_after)
            runtime.launch(
                "apply_pass",
                self.dtype,
                n_tiles,
                *both_planes,
                self.width,
                int(undoes),
                *with_stride(matrices),
                *with_stride(reduced),
                steps,
                steps.shape[1],
                first_step,
                stop_step,
                outer_mask,
                copies[index],
                copies.shape[-1],
                bits_before,
                bits_after,
            )
        return reduced

    def _scratch(self) -> BlockScratch:
        return BlockScratch.of(self.program, self.n_columns, self.dtype)
