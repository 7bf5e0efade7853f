"""Engines for overlaps whose small bond follows from the operations alone. They never compress."""

import math
from abc import abstractmethod
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.circuits.circuit import PREPARE, Circuit, Operations, extent, require_operations
from qkern.circuits.lowering import expand_preparations
from qkern.simulation.engine import OverlapEngine, Workload
from qkern.simulation.mps import loops, sweeps, tables
from qkern.simulation.mps.gradient import overlap_gradient
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.reports import flush_level, warn_of_underflow
from qkern.simulation.mps.stages import MOST_LIVE_BITS, Stages, compile_stages, most_bytes
from qkern.simulation.mps.steps import WireOperation, to_steps, without_shared_ending
from qkern.simulation.simd import LANES, aligned_empty

_TASK_SECONDS = 2e-4


class Structure:
    """What the overlaps of circuits with these operations need. Each part is worked out once."""

    def __init__(self, n_qubits: int, operations: Operations) -> None:
        self.n_qubits, self.operations = n_qubits, operations
        steps = without_shared_ending(to_steps(n_qubits, operations)[0])
        registers = [step for step in steps if step.name == PREPARE]
        others = [step for step in steps if step.name != PREPARE]
        prepared = {wire for step in registers for wire in step.wires}
        self.is_product = all(len(s.wires) == 1 and s.wires[0] not in prepared for s in others)
        self.expands = bool(registers) and not self.is_product
        self.registers: list[WireOperation] = registers if self.is_product else []
        if self.is_product:
            wires = {wire: k for k, wire in enumerate(sorted({s.wires[0] for s in others}))}
            steps = [step._replace(wires=(wires[step.wires[0]],)) for step in others]
            n_qubits = max(1, len(wires))
        elif self.expands:
            blank = np.zeros((1, extent(operations)[1]))
            expanded = expand_preparations(Circuit(n_qubits, operations, blank))
            steps = without_shared_ending(to_steps(n_qubits, expanded.operations)[0])
        self.steps = steps
        self.network = best_network(n_qubits, steps)
        self.is_ladder = not self.is_product and tables.is_ladder(self.network)

    def angles(self, circuit: Circuit) -> Array:
        """The matrix whose columns the steps name."""
        require_operations(circuit, self.n_qubits, self.operations)
        return (expand_preparations(circuit) if self.expands else circuit).angles

    @cached_property
    def bond(self) -> int:
        """No row's bond dimension is larger, once the gates that cancel are left out."""
        halves = [len(register.wires) // 2 for register in self.registers]
        return 2 ** int(max([0, *halves, *self.network.bond_bits()]))

    @cached_property
    def updates(self) -> Array:
        return tables.network_updates(self.network)

    @cached_property
    def ladder_updates(self) -> Array:
        return tables.ladder_updates(self.network)

    @cached_property
    def stages(self) -> Stages:
        return compile_stages(self.network)

    @cached_property
    def register_columns(self) -> Array:
        return np.concatenate([s.column + np.arange(2 ** len(s.wires)) for s in self.registers])

    @cached_property
    def factors(self) -> Array:
        """For `loops.pair_products`: three features a qubit, and then each register's."""
        n_wires = len(self.network.order) if self.steps else 0
        widths = [3] * n_wires + [2 ** len(register.wires) for register in self.registers]
        squared = np.arange(len(widths)) >= n_wires
        return np.column_stack([np.cumsum(widths), squared]).astype(np.int64)


structure_of = lru_cache(maxsize=32)(Structure)


def chain_engine(sample: Circuit, dtype: Any = np.float64) -> "ChainEngine | None":
    """The fastest of these engines for circuits like `sample`. None if its bond is too large."""
    structure = structure_of(sample.n_qubits, sample.operations)
    if structure.is_product:
        return ProductEngine(structure, dtype)
    if structure.is_ladder:
        return LadderEngine(structure, dtype)
    if structure.network.live_bits.max() <= MOST_LIVE_BITS:
        return NetworkEngine(structure, dtype)
    return None


class ChainEngine(OverlapEngine):
    """Prepared rows serve for overlaps only, since gates that cancel there are left out."""

    method = option = "mps"
    has_adjoint = True

    def __init__(self, structure: Structure, dtype: Any, n_numbers: int, n_products: float) -> None:
        self.structure, self.dtype = structure, np.dtype(dtype)
        self.row_bytes = n_numbers * self.dtype.itemsize
        self._state_seconds = 4e-9 * len(structure.steps) + 5e-10 * n_numbers
        self._pair_seconds = 5e-10 + 1e-11 * n_products

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return n_states * self._state_seconds + n_pairs * self._pair_seconds

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> "ChainEngine | None":
        engine = chain_engine(workload.sample, workload.dtype) if workload.n_pairs else None
        if engine and workload.gradient:  # it goes back through the network, and keeps each stage
            network = engine.structure.network
            engine._pair_seconds += 3e-10 * network.cost
            n_entries = int(np.exp2(network.live_bits).sum())
            engine.scratch_bytes += get_config().n_threads * 32 * tables.ENTRY * n_entries
        return engine

    def overlap_gradient(self, circuit: Circuit, others: Circuit, weights: Array) -> Array:
        """∂/∂angles of Σ weights[i, j]·|<circuit_i|others_j>|², with the others held."""
        own, fixed = map(self.structure.angles, (circuit, others))
        return overlap_gradient(self.structure.updates, self.structure.stages, own, fixed, weights)

    @property
    def reason(self) -> str:
        return f"the gates keep the bond dimension within {self.structure.bond}"


class _VectorEngine(ChainEngine):
    """Pairs rows on the CPU, a vector of pairs at a time."""

    def fidelities(self, left: Array, right: Array, out: Array) -> None:
        if len(out) > len(left) * LANES or out.shape[1] > len(right) * LANES:
            raise ValueError(f"There are too few prepared rows to fill {out.shape} entries.")
        symmetric = right is left
        side = int(math.sqrt(_TASK_SECONDS / self._pair_seconds))
        least = max(LANES, min(64, max(out.shape) // (2 * get_config().n_threads)))
        pair = partial(self._pair, left, right, out=out)
        loops.pair_tiles(out, symmetric, min(max(side, least), 256), pair)
        warn_of_underflow(out, symmetric, self.structure.n_qubits, self.dtype)

    @abstractmethod
    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None: ...


class ProductEngine(_VectorEngine):
    """Bond 1: a qubit gives (1 + r·r')/2 of its Bloch vectors, and a register gives (a·a')²."""

    def __init__(self, structure: Structure, dtype: Any) -> None:
        self._n_features = int(structure.factors[:, 0].max(initial=0))
        super().__init__(structure, dtype, self._n_features, 1.5 * self._n_features)

    def prepare(self, circuit: Circuit) -> Array:
        structure = self.structure
        angles = structure.angles(circuit)
        n_blocks = -(-len(angles) // LANES)
        features, start = aligned_empty((n_blocks, self._n_features, LANES), self.dtype), 0
        if structure.steps:
            amplitudes = tables.build_tables(structure.updates, angles, self.dtype)
            loops.bloch_features(amplitudes, features)
            start = 3 * len(structure.network.order)
        if structure.registers:
            loops.copy_to_lanes(angles, structure.register_columns, start, features)
        return features

    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        floor = flush_level(self.dtype, squared=True)
        loops.pair_products(left, right, self.structure.factors, floor, bounds, out)
        # Rounding can take 1 + r·r' just below 0.
        tile = out[bounds[0] : bounds[1], bounds[2] : bounds[3]]
        np.abs(tile, out=tile)


class LadderEngine(_VectorEngine):
    """Phases on neighbouring wires of an even superposition: bond 2, and diagonal."""

    def __init__(self, structure: Structure, dtype: Any) -> None:
        super().__init__(structure, dtype, 4 * structure.n_qubits, 16 * structure.n_qubits - 8)

    def prepare(self, circuit: Circuit) -> Array:
        structure = self.structure
        return tables.build_tables(structure.ladder_updates, structure.angles(circuit), self.dtype)

    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        loops.pair_ladders(left, right, flush_level(self.dtype), bounds, out)


class NetworkEngine(_VectorEngine):
    """Any network, at a cost that doubles with each live variable."""

    def __init__(self, structure: Structure, dtype: Any) -> None:
        network = structure.network
        bits = int(network.live_bits.max())
        # An environment slows down as it outgrows each cache.
        slowdown = 1.5 if bits <= 6 else 2.5 if bits <= 11 else 6
        n_numbers = 2 * tables.n_entries(structure.updates)
        super().__init__(structure, dtype, n_numbers, 5 * slowdown * network.cost)
        work_bytes = 2**bits * sweeps.SLOT * self.dtype.itemsize
        self.scratch_bytes = get_config().n_threads * work_bytes + most_bytes(network)

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return super().seconds(n_states, n_pairs and max(n_pairs, loops.ROWS * LANES))

    def prepare(self, circuit: Circuit) -> Array:
        return tables.build_tables(
            self.structure.updates, self.structure.angles(circuit), self.dtype
        )

    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        stages, terms, widest = self.structure.stages
        work = aligned_empty((2 * widest * sweeps.SLOT,), self.dtype)
        floor = flush_level(self.dtype)
        sweeps.pair_networks(left, right, stages, terms, work, floor, bounds, out)
