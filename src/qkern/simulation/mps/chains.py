"""Engines for overlaps whose small bond follows from the operations alone. They never compress."""

import math
from abc import abstractmethod
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import DTypeLike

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
from qkern.simulation.simd import LANES, aligned_empty, n_vectors

STEP_SECONDS = 4e-9
"""The time for one step of the circuit, while one row's tables are built."""
NETWORK_COST_SECONDS = 3e-10
"""The time for one unit of `Network.cost`, in the loops that take one row at a time."""
_NUMBER_SECONDS = 5e-10
"""The time to write one number, of a prepared row or of a kernel matrix."""
_PRODUCT_SECONDS = 1e-11
"""The time for one real product in the loops that pair rows."""
_PRODUCTS_PER_COST = 5
"""About the real products that one unit of `Network.cost` takes."""
# An entry of a tile's environment takes 512 bytes, so these are 32 kB and 1 MB.
_FIRST_CACHE_BITS = 6
_SECOND_CACHE_BITS = 11
_GRADIENT_ENTRY_BYTES = 32 * tables.ENTRY
"""A gradient keeps each entry four times in doubles: a value and a slope, at two stages."""

# The size of a tile. Not tuned: smaller ones spread the work more evenly, but each is a call from
# Python.
_TILE_SECONDS = 2e-4
_SHORTEST_SIDE = 64
"""A tile is no shorter, unless the matrix would then have too few for the threads."""
_LONGEST_SIDE = 256


class Structure:
    """What the overlaps of circuits with these operations need. Each part is worked out once."""

    def __init__(self, n_qubits: int, operations: Operations) -> None:
        self.n_qubits = n_qubits
        self.operations = operations
        steps = _overlap_steps(n_qubits, operations)
        registers = [step for step in steps if step.name == PREPARE]
        gates = [step for step in steps if step.name != PREPARE]
        prepared = {wire for step in registers for wire in step.wires}
        self.is_product = all(len(s.wires) == 1 and s.wires[0] not in prepared for s in gates)
        """Whether the state is a product of single qubits and of untouched registers."""
        self.expands = bool(registers) and not self.is_product
        """Whether preparations are written out as gates."""
        self.registers: list[WireOperation] = []
        """The preparations whose amplitudes serve as they are."""
        n_wires = n_qubits
        if self.is_product:
            self.registers = registers
            # The network has only the wires with gates, counted from 0.
            number = {wire: k for k, wire in enumerate(sorted({s.wires[0] for s in gates}))}
            steps = [step._replace(wires=(number[step.wires[0]],)) for step in gates]
            n_wires = max(1, len(number))
        elif self.expands:
            n_columns = extent(operations).n_columns
            expanded = expand_preparations(Circuit(n_qubits, operations, np.zeros((1, n_columns))))
            steps = _overlap_steps(n_qubits, expanded.operations)
        self.steps = steps
        self.network = best_network(n_wires, steps)
        self.is_ladder = not self.is_product and tables.is_ladder(self.network)

    def angles(self, circuit: Circuit) -> Array:
        """The matrix whose columns the steps name."""
        require_operations(circuit, self.n_qubits, self.operations)
        if self.expands:
            circuit = expand_preparations(circuit)
        return circuit.angles

    @cached_property
    def bond(self) -> int:
        """A bound on every row's bond dimension, once the gates that cancel are left out."""
        halves = [len(register.wires) // 2 for register in self.registers]
        return 2 ** int(max([0, *halves, *self.network.bond_bits()]))

    @cached_property
    def updates(self) -> Array:
        """The instructions that build a row's tables."""
        return tables.network_updates(self.network)

    @cached_property
    def ladder_updates(self) -> Array:
        """The instructions that build a ladder's smaller tables."""
        return tables.ladder_updates(self.network)

    @cached_property
    def stages(self) -> Stages:
        """The instructions that pair two rows' tables."""
        return compile_stages(self.network)

    @cached_property
    def register_columns(self) -> Array:
        """The columns of the angles that hold the registers' amplitudes."""
        return np.concatenate([s.column + np.arange(2 ** len(s.wires)) for s in self.registers])

    @cached_property
    def factors(self) -> Array:
        """A product state's factors, for `loops.pair_products`: the qubits, then the registers.

        A qubit has three features, and a register one for each amplitude.
        """
        n_wires = len(self.network.order) if self.steps else 0
        widths = [3] * n_wires + [2 ** len(register.wires) for register in self.registers]
        squared = np.arange(len(widths)) >= n_wires
        return np.column_stack([np.cumsum(widths), squared]).astype(np.int64)


structure_of = lru_cache(maxsize=32)(Structure)


def _overlap_steps(n_qubits: int, operations: Operations) -> list[WireOperation]:
    """The steps that can change an overlap."""
    steps, _ = to_steps(n_qubits, operations)
    return without_shared_ending(steps)


def chain_engine(sample: Circuit, dtype: DTypeLike = np.float64) -> "ChainEngine | None":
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
    """The base of the engines that pair tables of small bond, with a row in each lane of a vector.

    Prepared rows serve for overlaps only, since gates that cancel there are left out.
    """

    method = option = "mps"
    has_adjoint = True

    def __init__(
        self, structure: Structure, dtype: DTypeLike, n_numbers: int, n_products: float
    ) -> None:
        """A prepared row holds `n_numbers`, and a pair takes the time of `n_products` real ones."""
        self.structure = structure
        self.dtype = np.dtype(dtype)
        self.row_bytes = n_numbers * self.dtype.itemsize
        self._state_seconds = STEP_SECONDS * len(structure.steps) + _NUMBER_SECONDS * n_numbers
        self._pair_seconds = _NUMBER_SECONDS + _PRODUCT_SECONDS * n_products

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return n_states * self._state_seconds + n_pairs * self._pair_seconds

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> "ChainEngine | None":
        if not workload.n_pairs:
            return None
        engine = chain_engine(workload.sample, workload.dtype)
        if engine and workload.gradient:  # it goes back through the network, and keeps each stage
            network = engine.structure.network
            engine._pair_seconds += NETWORK_COST_SECONDS * network.cost
            n_entries = int(np.exp2(network.live_bits).sum())
            engine.scratch_bytes += get_config().n_threads * _GRADIENT_ENTRY_BYTES * n_entries
        return engine

    def overlap_gradient(self, circuit: Circuit, others: Circuit, weights: Array) -> Array:
        """∂/∂angles of Σ weights[i, j]·|<circuit_i|others_j>|², with the others held."""
        structure = self.structure
        own, fixed = structure.angles(circuit), structure.angles(others)
        return overlap_gradient(structure.updates, structure.stages, own, fixed, weights)

    @property
    def reason(self) -> str:
        return f"the gates keep the bond dimension within {self.structure.bond}"

    def fidelities(self, left: Array, right: Array, out: Array) -> None:
        if len(out) > len(left) * LANES or out.shape[1] > len(right) * LANES:
            raise ValueError(f"There are too few prepared rows to fill {out.shape} entries.")
        symmetric = right is left
        pair = partial(self._pair, left, right, out=out)
        loops.pair_tiles(out, symmetric, self._tile_side(max(out.shape)), pair)
        warn_of_underflow(out, symmetric, self.structure.n_qubits, self.dtype)

    def _tile_side(self, length: int) -> int:
        """The side of a tile that takes about `_TILE_SECONDS`, in a matrix of this longer side."""
        by_time = int(math.sqrt(_TILE_SECONDS / self._pair_seconds))
        two_for_each_thread = length // (2 * get_config().n_threads)
        shortest = max(LANES, min(_SHORTEST_SIDE, two_for_each_thread))
        return min(max(by_time, shortest), _LONGEST_SIDE)

    @abstractmethod
    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        """Fill the tile of `out` within `bounds`."""


class ProductEngine(ChainEngine):
    """Bond 1: a qubit gives (1 + r·r')/2 of its Bloch vectors, and a register gives (a·a')²."""

    def __init__(self, structure: Structure, dtype: DTypeLike) -> None:
        self._n_features = int(structure.factors[:, 0].max(initial=0))
        # A feature takes one product, and a share of multiplying the factors together.
        super().__init__(
            structure, dtype, n_numbers=self._n_features, n_products=1.5 * self._n_features
        )

    def prepare(self, circuit: Circuit) -> Array:
        structure = self.structure
        angles = structure.angles(circuit)
        features = aligned_empty((n_vectors(len(angles)), self._n_features, LANES), self.dtype)
        start = 0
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
        tile = out[bounds.top : bounds.bottom, bounds.left : bounds.right]
        np.abs(tile, out=tile)


class LadderEngine(ChainEngine):
    """Phases on neighbouring wires of an even superposition: bond 2, and diagonal."""

    def __init__(self, structure: Structure, dtype: DTypeLike) -> None:
        # A wire holds two complex phases. Pairing takes four complex products, two on the first.
        n_wires = structure.n_qubits
        super().__init__(structure, dtype, n_numbers=4 * n_wires, n_products=16 * n_wires - 8)

    def prepare(self, circuit: Circuit) -> Array:
        structure = self.structure
        return tables.build_tables(structure.ladder_updates, structure.angles(circuit), self.dtype)

    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        loops.pair_ladders(left, right, flush_level(self.dtype), bounds, out)


def _cache_slowdown(live_bits: int) -> float:
    """Roughly how much an environment slows the loop down, as it outgrows each cache."""
    if live_bits <= _FIRST_CACHE_BITS:
        return 1.5
    if live_bits <= _SECOND_CACHE_BITS:
        return 2.5
    return 6


class NetworkEngine(ChainEngine):
    """Any network, at a cost that doubles with each live variable."""

    def __init__(self, structure: Structure, dtype: DTypeLike) -> None:
        network = structure.network
        bits = int(network.live_bits.max())
        super().__init__(
            structure,
            dtype,
            n_numbers=2 * tables.n_entries(structure.updates),
            n_products=_PRODUCTS_PER_COST * _cache_slowdown(bits) * network.cost,
        )
        work_bytes = 2**bits * sweeps.SLOT * self.dtype.itemsize
        self.scratch_bytes = get_config().n_threads * work_bytes + most_bytes(network)

    def seconds(self, n_states: int, n_pairs: int) -> float:
        if n_pairs:  # fewer pairs than one step of the loop takes cost as much
            n_pairs = max(n_pairs, loops.ROWS * LANES)
        return super().seconds(n_states, n_pairs)

    def prepare(self, circuit: Circuit) -> Array:
        return tables.build_tables(
            self.structure.updates, self.structure.angles(circuit), self.dtype
        )

    def _pair(self, left: Array, right: Array, bounds: loops.Bounds, out: Array) -> None:
        stages, terms, widest = self.structure.stages
        work = aligned_empty((2 * widest * sweeps.SLOT,), self.dtype)
        floor = flush_level(self.dtype)
        sweeps.pair_networks(left, right, stages, terms, work, floor, bounds, out)
