"""The statevector engine on the GPU. Its states stay there, and all else is NumPy's."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.config import get_config
from qkern._utils.memory import format_bytes
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.circuits.circuit import Circuit, Operations
from qkern.circuits.paulis import Paulis
from qkern.simulation.cuda import choice, runtime
from qkern.simulation.cuda.blocks import CudaBlocks
from qkern.simulation.cuda.layers import CudaLayers, empty_states, reduce_to_qubits
from qkern.simulation.cuda.runtime import DeviceArray
from qkern.simulation.engine import Workload
from qkern.simulation.statevector.engine import StatevectorEngine
from qkern.simulation.statevector.fused import Fused, suits_blocks

_PRODUCT_SPEED_UP = 300
"""How many times faster an H100 multiplies matrices than the CPU's engine estimates."""
_HOST_OPERATION_SECONDS = 1e-8
"""The CPU's time to compute and send one operation's angle, for one row."""
_HOST_PAIR_SECONDS = 5e-10
"""The CPU's time to write one entry of a kernel matrix."""
_BLOCKS_MARGIN = 2
"""Blocks are chosen only if they should halve the time, as only layers have been timed on a GPU."""
_TRANSFER_AMPLITUDES = 2**22
"""The most amplitudes that pass through the CPU's memory at once: 64 MB. Not tuned."""


@lru_cache(maxsize=64)
def cheapest_fusion(operations: Operations, width: int, dtype: np.dtype, from_zero: bool) -> Fused:
    """The circuit as layers or as blocks, whichever takes less time on the GPU."""
    layers = CudaLayers(operations, width, dtype, from_zero)
    if not suits_blocks(operations, width):
        return layers
    blocks = CudaBlocks(operations, width, dtype, from_zero)
    return blocks if _BLOCKS_MARGIN * blocks.seconds < layers.seconds else layers


class CudaStatevectorEngine(StatevectorEngine):
    """`StatevectorEngine` with its states on the GPU, where they take none of the CPU's memory."""

    device = "cuda"

    def __init__(self, sample: Circuit, dtype: DTypeLike = np.float64) -> None:
        super().__init__(sample, dtype)
        self.gpu_bytes = self.row_bytes
        """The GPU's memory that one prepared row holds."""
        self.row_bytes = 0
        self.scratch_bytes = 0

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        if not choice.may_win(workload, to_beat):
            return None
        engine = cls._for_workload(workload)
        is_auto = workload.device == "auto"
        if is_auto:
            seconds = engine.seconds(workload.n_states, workload.n_pairs)
            if not (choice.may_win(workload, to_beat, seconds) and choice.is_ready(engine.dtype)):
                return None
        if workload.gradient and workload.measured is None:
            engine.row_bytes = engine.gpu_bytes  # a kernel's cotangents are made on the CPU
        engine.row_bytes = max(engine.row_bytes, runtime.as_budget_share(engine.gpu_bytes))
        if is_auto and workload.rows_held * engine.row_bytes > get_config().memory_budget:
            return None  # the CPU can do it, so there is no need to refuse
        return engine

    def _memory_limit(self) -> tuple[str, str]:
        return f"the GPU has {format_bytes(runtime.usable_bytes())}", 'use precision="single"'

    def seconds(self, n_states: int, n_pairs: int) -> float:
        for_angles = _HOST_OPERATION_SECONDS * len(self._operations) * n_states
        on_host = for_angles + _HOST_PAIR_SECONDS * n_pairs
        for_states = super().seconds(n_states, 0)
        for_products = super().seconds(0, n_pairs) / _PRODUCT_SPEED_UP
        return on_host + for_states + for_products

    def _fuse(self, from_zero: bool) -> Fused:
        return cheapest_fusion(self._simulated, self._width, self.dtype, from_zero)

    def _new_states(self, n_rows: int) -> DeviceArray:
        return empty_states(n_rows, self._size, self.dtype)

    def _load_registers(self, angles: Array, states: DeviceArray) -> None:
        """Multiply the registers out on the CPU, a few rows at a time, and upload them."""
        for rows in self._transfers(len(angles)):
            loaded = self._empty(rows.stop - rows.start)
            super()._load_registers(angles[rows], loaded)
            states[rows] = runtime.upload(loaded[:, :, : self._size])

    def fidelities(self, left: DeviceArray, right: DeviceArray, out: Array) -> None:
        is_real = self._from_start.is_real
        if not is_real:
            sums = left[:, 0] + left[:, 1]
            differences = right[:, 0] - right[:, 1]

        def compute(rows: slice, columns: slice) -> DeviceArray:
            a, b = left[rows, 0], left[rows, 1]
            c, d = right[columns, 0], right[columns, 1]
            if is_real:
                re = a @ c.T
                return re * re
            # Three real products give a complex one, and two do for rows against themselves.
            if right is left and rows == columns:
                ab = a @ b.T
                re = sums[rows] @ sums[rows].T - ab - ab.T
                im = ab - ab.T
                return re * re + im * im
            ac = a @ c.T
            bd = b @ d.T
            mixed = sums[rows] @ differences[columns].T
            # square_overlaps(ac, bd, mixed, total) leaves the fidelities in `ac`.
            runtime.launch(
                "square_overlaps", self.dtype, runtime.blocks_for(ac.size), ac, bd, mixed, ac.size
            )
            return ac

        runtime.fill_from_gpu(out, right is left, compute)

    def bloch_vectors(self, states: DeviceArray) -> Array:
        reduced = reduce_to_qubits(states, states).get().view(complex)[:, : self.n_qubits]
        coherence = reduced[..., 1, 0]
        height = reduced[..., 0, 0] - reduced[..., 1, 1]
        return np.stack([2 * coherence.real, 2 * coherence.imag, height.real], axis=-1)

    def pauli_means(self, states: DeviceArray, paulis: Paulis) -> Array:
        """The mean of each Pauli string. The GPU has no kernel for it, so the CPU takes it."""
        parts = self._transfers(len(states))
        on_cpu = super().pauli_means
        return np.concatenate([on_cpu(states[rows].get(), paulis) for rows in parts])

    def probabilities(self, states: DeviceArray, qubits: Sequence[int]) -> Array:
        """The distribution of outcomes on `qubits`, which the CPU sums from the GPU's states."""
        parts = self._transfers(len(states))
        on_cpu = super().probabilities
        return np.concatenate([on_cpu(states[rows].get(), qubits) for rows in parts])

    def expectations(self, states: DeviceArray, diagonal: Array) -> Array:
        squares = states[:, 0] * states[:, 0] + states[:, 1] * states[:, 1]
        return (squares @ self._padded(diagonal)).get()

    def gradient(
        self,
        circuit: Circuit,
        states: DeviceArray,
        cotangents: DeviceArray,
        from_zero: bool = False,
    ) -> Array:
        angles = self._differentiable_angles(circuit)
        fused = self._from_start if from_zero else self._from_any_state
        return fused.backpropagate(self._copy(states), self._copy(cotangents), angles)

    def expectation_gradient(
        self, circuit: Circuit, states: DeviceArray, diagonal: Array, weights: Array
    ) -> Array:
        cotangents = states * runtime.upload(weights[:, None, None], self.dtype)
        cotangents *= self._padded(diagonal)
        return self.gradient(circuit, states, cotangents)

    def _download(self, states: DeviceArray) -> Array:
        return states.get()

    def _upload(self, states: Array) -> DeviceArray:
        return self._copy(runtime.upload(states[:, :, : self._size]))

    def _copy(self, states: DeviceArray) -> DeviceArray:
        """A copy of states on the GPU, laid out as the kernels need."""
        copy = self._new_states(len(states))
        copy[:] = states
        return copy

    def _transfers(self, n_rows: int) -> list[slice]:
        """Slices of as many rows as may pass through the CPU's memory at once."""
        return spans(n_rows, _TRANSFER_AMPLITUDES // self._size)

    def _padded(self, diagonal: Array) -> DeviceArray:
        """A diagonal on the GPU, with zeros for the idle qubits that fill a vector."""
        return runtime.upload(np.pad(diagonal, (0, self._size - len(diagonal))), np.float64)
