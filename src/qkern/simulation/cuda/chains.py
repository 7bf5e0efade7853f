"""Overlaps of small bond on the GPU. Tables take time linear in the rows, and stay with the CPU."""

from typing import Any, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.simulation.cuda import choice, runtime
from qkern.simulation.engine import Workload
from qkern.simulation.mps import tables
from qkern.simulation.mps.chains import ChainEngine, Structure, structure_of
from qkern.simulation.mps.reports import least_fidelity, warn_of_underflow


class CudaNetworkEngine(ChainEngine):
    """Prepared rows are tables of shape (entries, 2, rows), so that threads read side by side."""

    device = "cuda"

    def __init__(self, structure: Structure, dtype: Any) -> None:
        n_numbers = 2 * tables.n_entries(structure.updates)
        super().__init__(structure, dtype, n_numbers, structure.network.cost)
        # The tables pass through the computer's own memory, twice over.
        self.card_bytes, self.row_bytes = self.row_bytes, 2 * self.row_bytes

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        if workload.device == "cuda":
            runtime.cupy()  # a missing card is an error even where this job would not use it
        if not (workload.n_pairs and choice.may_win(workload, to_beat)):
            return None
        structure = structure_of(workload.sample.n_qubits, workload.sample.operations)
        small = not structure.registers and structure.network.live_bits.max() <= 12
        if not (small and structure.stages.widest <= runtime.WIDEST):
            return None
        return choice.offered(cls(structure, workload.dtype), workload, to_beat)

    def prepare(self, circuit: Circuit) -> Any:
        blocks = tables.build_tables(
            self.structure.updates, self.structure.angles(circuit), self.dtype
        )
        return runtime.upload(blocks).transpose(1, 2, 0, 3).copy().reshape(blocks.shape[1], 2, -1)

    def fidelities(self, left: Any, right: Any, out: Array) -> None:
        if len(out) > left.shape[2] or out.shape[1] > right.shape[2]:
            raise ValueError(f"There are too few prepared rows to fill {out.shape} entries.")
        stages, terms = (runtime.upload(part) for part in self.structure.stages[:2])
        program = stages, len(stages), terms, least_fidelity(self.dtype)

        def compute(rows: slice, columns: slice) -> Any:
            tile = runtime.cupy().empty(out[rows, columns].shape, np.float64)
            sides = left, left.shape[2], rows.start, right, right.shape[2], columns.start
            n_blocks = runtime.blocks_over(tile)
            runtime.launch(
                "pair_networks", self.dtype, n_blocks, *sides, *program, tile, *tile.shape
            )
            return tile

        runtime.fill_from_card(out, right is left, compute)
        warn_of_underflow(out, right is left, self.structure.n_qubits, self.dtype)
