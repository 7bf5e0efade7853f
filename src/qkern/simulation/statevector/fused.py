"""The two ways to run a circuit on statevectors, and the choice between them by a count of work.

Layers cost the same however many diagonal gates and CX they hold, so they suit the ZZ family.
Blocks suit circuits that interleave such gates with others.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.circuits.circuit import Operations, extent
from qkern.simulation.simd import REGISTER_BYTES, aligned_empty
from qkern.simulation.statevector import sweeps
from qkern.simulation.statevector.blocks import sweeps as block_sweeps
from qkern.simulation.statevector.blocks.schedule import Tiling, schedule
from qkern.simulation.statevector.local import STRETCH
from qkern.simulation.statevector.program import compile_program, is_real

Load = Callable[[slice], None]
"""Writes the initial states of some rows, unless they start from |0…0>."""

Result = TypeVar("Result")

_TASK_AMPLITUDES = 2**16
"""The amplitudes in one thread's task. Not tuned: they are 1 MB of states, and far more work than a
task's overhead."""
_ROW_OVERHEAD_AMPLITUDES = 64
"""The fixed cost of a row, as the number of amplitudes that take about as long."""
_BLOCK_WIDTHS = range(7, 37)
"""The numbers of qubits for which blocks are planned. A narrower state gains less than planning
costs, and a wider one takes 2 TB."""
_MOST_BLOCK_OPERATIONS = 2**17
"""The most operations for which blocks are planned, as planning is a loop in Python. Not tuned."""
_SHARED_AMPLITUDES = 2**18
"""From this size threads may share one state. Not tuned: it has 16 tiles in double precision,
which is four runs of them."""
_CONTIGUOUS_BITS = 2
"""`Tiling.contiguous_bits` on the CPU. Not tuned: longer runs of vectors are read faster, but leave
a tile fewer free qubits."""

# The time of layers, in nanoseconds. These are for each amplitude in single precision:
_START_NS = 0.3
_GATE_NS = 0.12
_DIAGONAL_NS = 0.75
_PERMUTATION_NS = 1.6
_DOUBLE_SLOWDOWN = 1.2
# And these are for each row, whatever its width:
_FACTOR_NS = 15
_TERM_NS = 5
_LAYER_NS = 50

# The time of blocks, in nanoseconds.
_BLOCK_COST_NS = 0.16
"""For one unit of a schedule's cost on one register of amplitudes."""
_BLOCK_FACTOR_NS = 10
_BLOCK_STEP_NS = 80


def by_rows(run: Callable[[slice], Result], n_rows: int, size: int) -> list[Result]:
    """Call `run` on threads, for slices of the rows of states that have `size` amplitudes."""
    rows_per_task = _TASK_AMPLITUDES // (size + _ROW_OVERHEAD_AMPLITUDES)
    if 0 < n_rows < rows_per_task:
        return [run(slice(0, n_rows))]
    return parallel_map(run, spans(n_rows, rows_per_task))


def angles_of(angles: Array, rows: slice) -> Array:
    """The angles of some states. A single row of angles serves all states."""
    return angles if len(angles) == 1 else angles[rows]


def suits_blocks(operations: Operations, width: int) -> bool:
    """Whether it is worth planning blocks for a circuit, to weigh them against layers."""
    return width in _BLOCK_WIDTHS and len(operations) <= _MOST_BLOCK_OPERATIONS


class Fused(ABC):
    """A circuit's operations, ready to run on states of one width and precision, on one device.

    With `from_zero` it starts from |0…0>, and ignores what the states held before.
    """

    seconds: float
    """A rough time for one state."""
    is_real: bool
    """Whether real states stay real."""
    scratch_bytes: int = 0
    """The working memory of each of the CPU's threads."""

    def __init__(
        self, operations: Operations, width: int, dtype: np.dtype, from_zero: bool
    ) -> None:
        self.operations = operations
        self.width = width
        self.dtype = dtype
        self.from_zero = from_zero

    @abstractmethod
    def evolve(self, states: Array, angles: Array, load: Load) -> Array:
        """The final states, for a row of angles each or one for all. It overwrites `states`."""

    @abstractmethod
    def backpropagate(self, kets: Array, bras: Array, angles: Array) -> Array:
        """2·Re<bra|∂ket/∂angle>, shaped as `angles`, from the final states. It overwrites them."""


class _CpuFused(Fused):
    """A fused circuit that runs in place, with the rows shared out among the CPU's threads."""

    def __reduce__(self) -> tuple[Callable[..., Fused], tuple[object, ...]]:
        """Another machine plans afresh, as its registers may have other lanes."""
        return cheapest_fusion, (self.operations, self.width, self.dtype, self.from_zero)

    def evolve(self, states: Array, angles: Array, load: Load) -> Array:
        def run(rows: slice) -> None:
            load(rows)  # on the thread that goes on to use them, so that they are still cached
            self._evolve(states[rows], angles_of(angles, rows))

        by_rows(run, len(states), 2**self.width)
        return states

    @abstractmethod
    def _evolve(self, states: Array, angles: Array) -> None:
        """Run the whole circuit on these states, on the calling thread."""


class Layers(_CpuFused):
    """A circuit as layers: a 2×2 matrix on each qubit, then a diagonal, then a permutation."""

    def __init__(
        self, operations: Operations, width: int, dtype: np.dtype, from_zero: bool
    ) -> None:
        super().__init__(operations, width, dtype, from_zero)
        self.program = compile_program(operations, width)
        self.is_real = is_real(self.program)
        self._spare_size = 2**width if self.program.permutes.any() else 0
        self.scratch_bytes = self._spare_size * dtype.itemsize
        self.seconds = 1e-9 * self._nanoseconds()

    def _nanoseconds(self) -> float:
        """A rough time for one state, from the number of passes over its amplitudes."""
        program = self.program
        first_layer = (
            1 if self.from_zero else 0
        )  # on |0…0>, the first gates are written as a product
        n_gates = np.count_nonzero(np.diff(program.factor_starts[first_layer:]))
        n_diagonals = np.count_nonzero(np.diff(program.term_starts))
        per_amplitude = (
            _START_NS
            + _GATE_NS * n_gates
            + _DIAGONAL_NS * n_diagonals
            + _PERMUTATION_NS * program.permutes.sum()
        )
        if self.dtype == np.float64:
            per_amplitude *= _DOUBLE_SLOWDOWN
        for_angles = _FACTOR_NS * len(program.factor_columns) + _TERM_NS * len(program.term_masks)
        return 2**self.width * per_amplitude + for_angles + _LAYER_NS * len(program.permutes)

    def _evolve(self, states: Array, angles: Array) -> None:
        sweeps.evolve(states, self.from_zero, self.program, angles, self._scratch())

    def backpropagate(self, kets: Array, bras: Array, angles: Array) -> Array:
        gradient = np.zeros_like(angles)
        sweeps.backpropagate(kets, bras, self.program, angles, self._scratch(), gradient)
        return gradient

    def _scratch(self) -> sweeps.LayerScratch:
        """Fresh working space, as each thread needs its own."""
        memory = aligned_empty((STRETCH + self._spare_size,), self.dtype)
        return sweeps.LayerScratch(
            matrices=np.empty((self.width, 4), complex),
            turns=memory[:STRETCH],
            plane=memory[STRETCH:],
        )


class Blocks(_CpuFused):
    """A circuit as 4×4 matrices, of which many are applied to a tile while it is cached."""

    def __init__(
        self,
        operations: Operations,
        width: int,
        dtype: np.dtype,
        from_zero: bool,
        tile_bytes: int = block_sweeps.TILE_BYTES,
    ) -> None:
        super().__init__(operations, width, dtype, from_zero)
        n_lanes = REGISTER_BYTES // dtype.itemsize
        vectors_per_tile = tile_bytes // (2 * REGISTER_BYTES)
        tiling = Tiling(
            lane_bits=n_lanes.bit_length() - 1,
            contiguous_bits=_CONTIGUOUS_BITS,
            tile_bits=vectors_per_tile.bit_length() - 1,
        )
        self.program, cost = schedule(operations, width, tiling, from_zero)
        self.n_columns = extent(operations).n_columns
        factors = self.program.factor_matrices
        self.is_real = not factors.imag.any()
        self.scratch_bytes = sum(part.nbytes for part in self._scratch())
        per_row = _BLOCK_FACTOR_NS * len(factors) + _BLOCK_STEP_NS * len(self.program.steps)
        self.seconds = 1e-9 * (2**width * cost * _BLOCK_COST_NS / n_lanes + per_row)

    def evolve(self, states: Array, angles: Array, load: Load) -> Array:
        """Threads take whole rows. Wide rows that would leave some idle are shared by all."""
        n_threads = get_config().n_threads
        n_whole = len(states)
        if 2**self.width >= _SHARED_AMPLITUDES:
            n_whole -= len(states) % n_threads
        whole = slice(0, n_whole)
        super().evolve(states[whole], angles_of(angles, whole), load)
        if n_whole < len(states):
            left_over = slice(n_whole, len(states))
            load(left_over)
            self._evolve_together(states[left_over], angles_of(angles, left_over), n_threads)
        return states

    def _evolve(self, states: Array, angles: Array) -> None:
        all_passes = 0, len(self.program.tile_bits)
        self._run_passes(states, angles, all_passes, share=(0, 1))

    def _evolve_together(self, states: Array, angles: Array, n_threads: int) -> None:
        """Share out the tiles of each state. All threads finish a pass before the next begins."""
        shares = [(thread, n_threads) for thread in range(n_threads)]
        for index in range(len(self.program.tile_bits)):
            parallel_map(partial(self._run_passes, states, angles, (index, index + 1)), shares)

    def _run_passes(
        self, states: Array, angles: Array, passes: tuple[int, int], share: tuple[int, int]
    ) -> None:
        """Run a range of the passes on share k of n of the tiles."""
        block_sweeps.evolve(
            states, self.from_zero, self.program, angles, passes, share, self._scratch()
        )

    def backpropagate(self, kets: Array, bras: Array, angles: Array) -> Array:
        gradient = np.zeros_like(angles)
        block_sweeps.backpropagate(kets, bras, self.program, angles, self._scratch(), gradient)
        return gradient

    def _scratch(self) -> block_sweeps.BlockScratch:
        """Fresh working space, as each thread needs its own."""
        return block_sweeps.BlockScratch.of(self.program, self.n_columns, self.dtype)


@lru_cache(maxsize=64)
def cheapest_fusion(operations: Operations, width: int, dtype: np.dtype, from_zero: bool) -> Fused:
    """The circuit as layers or as blocks, whichever takes less time on the CPU.

    The choice ignores the number of rows. So all jobs fuse a circuit alike, and their states can be
    paired.
    """
    ways: list[Fused] = [Layers(operations, width, dtype, from_zero)]
    if suits_blocks(operations, width):
        ways.append(Blocks(operations, width, dtype, from_zero))
    return min(ways, key=lambda way: way.seconds)
