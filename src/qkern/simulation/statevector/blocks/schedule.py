"""The order of a circuit's blocks, and where each qubit lies meanwhile. One plan serves all rows.

A state is too large for the cache, so it is worked on in passes. These are the terms.

- A *block* is some gates on one or two qubits, fused into a 4×4 matrix. A *cluster* is a few blocks
  that are scheduled together. Both come from `circuits/blocks.py`.
- A *bit* is a position in the index of an amplitude, and the *layout* says which qubit is at each
  bit. Passes move qubits between bits, and in the end qubit q is back at bit q.
- A *lane* is one number of a SIMD vector. The lowest `lane_bits` bits choose the lane, and the
  qubits at those bits take no gates. An *exchange* first swaps such a qubit with another.
- A *tile* is a part of the state that fits in the cache: the amplitudes that differ only in some
  qubits, which the tile *holds*. The other qubits are *outer*, and choose the tile.
- A *pass* copies each tile into the cache, applies all the blocks that it can, and copies it back.
- A qubit is *live* once a block has touched, or *activated*, it. Until then it is |0>, so half of
  the state is zero and is skipped. Blocks on live qubits therefore go first.
- A held qubit outside the lanes has an *offset*. An amplitude's index in the tile is the XOR of the
  offsets of its qubits that are 1. CX and SWAP only change the offsets, and move no data.
"""

from collections import deque
from collections.abc import Iterable
from itertools import accumulate, chain
from operator import xor
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.blocks import Block, Cluster, fuse_into_blocks
from qkern.circuits.circuit import Operations

# The fields of a row of `BlockProgram.steps`.
ACTION = 0
"""The number of the block to apply. For an exchange it is −1 − b, where b is the lane bit."""
FIRST_OFFSET = 1
"""The offset in the tile of the step's first qubit."""
SECOND_OFFSET = 2
"""The offset of its second qubit, or 0 if it has none."""
N_OTHERS = 3
"""The number of the tile's other live qubits."""
INCREMENTS = 4
"""From here on, the increments that walk over those other qubits."""

# Rough costs in the units of a block's, where a dense 4×4 matrix costs 16.
_EXCHANGE_COST = 4
_COPY_COST = 10
"""Copying a tile into the cache, or back."""


class BlockProgram(NamedTuple):
    """A circuit's blocks and passes as flat arrays, so that the loops compile once.

    Loops walk a set of amplitudes by *increments*: before the k-th, the index is XORed with the
    increment whose number is that of the trailing zeros of k.
    """

    factor_starts: Array
    """(blocks + 1,): block b is the product of the factors from [b] up to [b + 1]."""
    factor_columns: Array
    """The column of each factor's angle, or FIXED."""
    factor_matrices: Array
    """(factors, 4, 4): a fixed matrix, or −iP for a rotation about P."""
    steps: Array
    """A row for each block or exchange, with the fields from ACTION to INCREMENTS."""
    step_starts: Array
    """(passes + 1,): pass p has the steps from [p] up to [p + 1]."""
    tile_bits: Array
    """(passes,): the number of a tile's qubits, but for those of the lanes."""
    outer_masks: Array
    """(passes,): the bits of a state's index that choose among its live tiles."""
    copied_bits: Array
    """(passes, 2): how many of a tile's qubits are live, before the pass and after."""
    copies: Array
    """(passes, 2, 2, increments): before and after, their increments in the state and the tile."""


class Tiling(NamedTuple):
    """The shape of a tile, whose vectors are a register of real parts and one of imaginary."""

    lane_bits: int
    """The number of bits that choose a lane of a register. A state must have two more qubits."""
    contiguous_bits: int
    """The number of bits just above the lanes that every tile holds, so that memory is read in
    runs."""
    tile_bits: int
    """The most qubits that a tile holds outside the lanes."""


class Schedule(NamedTuple):
    """A program of blocks, and the work that it takes."""

    program: BlockProgram
    cost: float
    """For each amplitude of the whole state, in the units of a block's cost."""


def schedule(operations: Operations, n_qubits: int, tiling: Tiling, from_zero: bool) -> Schedule:
    """Fuse a circuit into blocks, and arrange those in passes over tiles."""
    clusters = fuse_into_blocks(operations)
    plans = [_PassPlanner(clusters, n_qubits, tiling, from_zero, activates_late=True)]
    # Activating qubits as late as possible takes more passes over smaller states. Either may win.
    if from_zero and n_qubits > tiling.lane_bits + tiling.tile_bits:
        plans.append(_PassPlanner(clusters, n_qubits, tiling, from_zero, activates_late=False))
    best = min(plans, key=lambda plan: plan.cost)
    return Schedule(best.program(), best.cost)


class _Frontier:
    """The clusters that are still to be applied, in the order that each qubit needs."""

    def __init__(self, clusters: list[Cluster], n_qubits: int) -> None:
        self.clusters = clusters
        self.qubits = [cluster[-1].qubits for cluster in clusters]
        self.queues: list[deque[int]] = [deque() for _ in range(n_qubits)]
        for index, qubits in enumerate(self.qubits):
            for qubit in qubits:
                self.queues[qubit].append(index)
        self.ready: dict[int, set[int]] = {}
        """The qubits of each cluster that waits for no other."""
        self._find_ready(range(n_qubits))

    def pop(self, index: int) -> Cluster:
        """Take a ready cluster, which may make others ready."""
        qubits = self.ready.pop(index)
        for qubit in qubits:
            self.queues[qubit].popleft()
        self._find_ready(qubits)
        return self.clusters[index]

    def next_use(self, qubit: int) -> int:
        """The number of the next cluster on a qubit, or one past the last if there is none."""
        return self.queues[qubit][0] if self.queues[qubit] else len(self.clusters)

    def _find_ready(self, qubits: Iterable[int]) -> None:
        """Mark the next cluster on each of these qubits as ready, if it is next on all its own."""
        for index in map(self.next_use, qubits):
            if index == len(self.clusters):
                continue
            if all(self.queues[qubit][0] == index for qubit in self.qubits[index]):
                self.ready[index] = set(self.qubits[index])


class _Copy(NamedTuple):
    """How a tile's live amplitudes are walked, to copy them out of the state or back."""

    n_bits: int
    state_increments: list[int]
    tile_increments: list[int]


class _Pass(NamedTuple):
    """One pass over a state, as `BlockProgram` will hold it."""

    step_stop: int
    tile_bits: int
    outer_mask: int
    before: _Copy
    after: _Copy


class _PassPlanner:
    """Plans passes greedily, until all blocks are applied and each qubit is back at its own bit.

    With `activates_late`, it ends a pass rather than activate a new qubit, as long as the live
    qubits have work left.
    """

    def __init__(
        self,
        clusters: list[Cluster],
        n_qubits: int,
        tiling: Tiling,
        from_zero: bool,
        activates_late: bool,
    ) -> None:
        self.n_qubits = n_qubits
        self.lane_bits = tiling.lane_bits
        self.contiguous_bits = tiling.contiguous_bits
        self.tile_bits = tiling.tile_bits
        self.activates_late = activates_late
        self.frontier = _Frontier(clusters, n_qubits)
        self.layout = list(range(n_qubits))
        """The qubit at each bit of a state's index."""
        self.live = set() if from_zero else set(self.layout)
        self.offsets: dict[int, int] = {}
        """During a pass: the offset in the tile of each of its qubits outside the lanes."""
        self.n_outer = 0
        """During a pass: the number of live qubits outside the tile."""
        self.blocks: list[Block] = []
        self.steps: list[list[int]] = []
        self.passes: list[_Pass] = []
        self.cost = 0.0
        self._add_pass()
        while self.frontier.ready or self._unfinished_qubits():
            self._add_pass()

    def program(self) -> BlockProgram:
        """The plan as flat arrays."""
        columns = [block.columns for block in self.blocks]
        matrices = [np.empty((0, 4, 4), complex), *(block.matrices for block in self.blocks)]
        copies = [(each.before, each.after) for each in self.passes]
        return BlockProgram(
            factor_starts=np.cumsum([0, *map(len, columns)]),
            factor_columns=np.array(list(chain(*columns)), np.int64),
            factor_matrices=np.concatenate(matrices),
            steps=np.array(self.steps, np.int64).reshape(-1, INCREMENTS + self.tile_bits + 1),
            step_starts=np.array([0, *(each.step_stop for each in self.passes)]),
            tile_bits=np.array([each.tile_bits for each in self.passes]),
            outer_masks=np.array([each.outer_mask for each in self.passes]),
            copied_bits=np.array([[copy.n_bits for copy in both] for both in copies]),
            copies=np.array(
                [
                    [(copy.state_increments, copy.tile_increments) for copy in both]
                    for both in copies
                ]
            ),
        )

    def _add_pass(self) -> None:
        """Plan one pass: choose its tile, copy it in, apply its clusters, and copy it back."""
        needed, clusters = self._choose_clusters()
        if not self.live:  # all are |0>, so those that are needed first may as well fill the lanes
            for bit, qubit in enumerate(needed[: self.lane_bits]):
                self.layout[self.layout.index(qubit)] = self.layout[bit]
                self.layout[bit] = qubit
        is_last = not self.frontier.ready
        held = self._choose_tile_qubits(needed, is_last)

        bits = [bit for bit in range(self.lane_bits, self.n_qubits) if self.layout[bit] in held]
        outer_bits = [b for b, q in enumerate(self.layout) if q in self.live and q not in held]
        self.n_outer = len(outer_bits)
        # A vector of the tile takes two registers, hence the 2.
        self.offsets = {self.layout[b]: 2 << (self.lane_bits + k) for k, b in enumerate(bits)}
        before = self._plan_copy(bits)
        self._add_cluster_steps(clusters)
        if is_last:
            self._restore_lanes(held)
            self.live.update(held)
        # Copying back is free to reorder the tile's qubits, so each takes its own bit if it can.
        displaced = [qubit for qubit in self.offsets if qubit not in bits]
        for bit in bits:
            self.layout[bit] = bit if bit in self.offsets else displaced.pop()
        after = self._plan_copy(bits)
        self.passes.append(
            _Pass(
                step_stop=len(self.steps),
                tile_bits=len(bits),
                outer_mask=sum(1 << bit for bit in outer_bits),
                before=before,
                after=after,
            )
        )

    def _choose_clusters(self) -> tuple[list[int], list[Cluster]]:
        """Pop clusters while the tile has room. Return the qubits needed, and the clusters.

        The next cluster is the one that activates the fewest qubits, and among those the one that
        adds the fewest to the tile.
        """
        low = self.layout[: self.lane_bits + self.contiguous_bits] if self.live else []
        held = dict.fromkeys(low)  # a set that keeps its order
        live = set(self.live)
        clusters = []
        while self.frontier.ready:
            room = self.lane_bits + self.tile_bits - len(held)
            needs = [
                (len(qubits - live), len(qubits - held.keys()), index)
                for index, qubits in self.frontier.ready.items()
            ]
            fitting = [
                (n_activated, n_added, k) for n_activated, n_added, k in needs if n_added <= room
            ]
            if not fitting:
                break
            n_activated, _, index = min(fitting)
            if self.activates_late and n_activated > 0 and any(n_new == 0 for n_new, _, _ in needs):
                break
            cluster = self.frontier.pop(index)
            clusters.append(cluster)
            held |= dict.fromkeys(cluster[-1].qubits)
            live.update(cluster[-1].qubits)
        return list(held), clusters

    def _choose_tile_qubits(self, needed: list[int], is_last: bool) -> list[int]:
        """The qubits that a tile holds: the `needed` ones and the lanes', then others that fit.

        The last pass also takes the qubits that it must put back in place. Any room left goes to
        live qubits. Each of those would otherwise be outer and double the number of tiles, so
        holding it gives fewer and longer loops for the same work.
        """
        wanted = [*needed, *self.layout[: self.lane_bits]]
        if is_last:
            wanted += self._unfinished_qubits()
        wanted += [qubit for qubit in self.layout if qubit in self.live]
        held = list(dict.fromkeys(wanted))[: self.lane_bits + self.tile_bits]
        # A block on two qubits needs two beyond the lanes.
        size = max(len(held), self.lane_bits + 2)
        return list(dict.fromkeys([*held, *self.layout]))[:size]

    def _unfinished_qubits(self) -> list[int]:
        """The qubits that a pass must hold to make all live, and to put each at its own bit."""
        qubits = []
        for bit, qubit in enumerate(self.layout):
            if bit != qubit or qubit not in self.live:
                qubits += [bit, qubit]
        return qubits

    def _add_cluster_steps(self, clusters: list[Cluster]) -> None:
        """Add the steps of a pass, in an order that activates qubits late and exchanges few."""
        frontier = _Frontier(clusters, self.n_qubits)

        def cost_of(index: int) -> tuple[int, int, int]:
            qubits = frontier.ready[index]
            return len(qubits - self.live), len(qubits - self.offsets.keys()), index

        def fitness_for_lanes(qubit: int) -> int:
            # Prefer the live qubit that is needed last, or else the next qubit to be activated.
            wait = 1 + frontier.next_use(qubit)
            return wait if qubit in self.live else -wait

        while frontier.ready:
            index = min(frontier.ready, key=cost_of)
            qubits = frontier.ready[index]
            for in_lanes in sorted(qubits - self.offsets.keys()):
                others = (qubit for qubit in self.offsets if qubit not in qubits)
                self._exchange(in_lanes, max(others, key=fitness_for_lanes))
            for block in frontier.pop(index):
                self._add_block(block)

    def _add_block(self, block: Block) -> None:
        """Add a step for the block's matrix, if it has one. Its permutation changes the offsets."""
        if block.columns:
            self._add_step(len(self.blocks), block.qubits, block.cost)
            self.blocks.append(block)
        self.live.update(block.qubits)
        if len(block.qubits) == 2:
            first, second = block.qubits
            places = (
                0,
                self.offsets[first],
                self.offsets[second],
                self.offsets[first] ^ self.offsets[second],
            )
            self.offsets[first] = places[block.sources[0b01]]
            self.offsets[second] = places[block.sources[0b10]]

    def _restore_lanes(self, held: list[int]) -> None:
        """Bring each of the lowest qubits back to its own bit of the lanes, if the tile has it."""
        for bit in range(self.lane_bits):
            if self.layout[bit] != bit and bit in held:
                if bit not in self.offsets:  # it is at another bit of the lanes, and must leave
                    self._exchange(bit, max(self.offsets))
                self._exchange(self.layout[bit], bit)

    def _exchange(self, in_lanes: int, in_tile: int) -> None:
        """Let a qubit of the lanes change places with another. If both are |0>, it is free."""
        bit = self.layout.index(in_lanes)  # the lanes come first, and are always up to date
        if in_lanes in self.live or in_tile in self.live:
            self._add_step(-1 - bit, (in_tile,), _EXCHANGE_COST)
        self.layout[bit] = in_tile
        self.offsets[in_lanes] = self.offsets.pop(in_tile)

    def _add_step(self, action: int, qubits: tuple[int, ...], cost: float) -> None:
        """Add a row to the steps, which walks over the tile's other live qubits."""
        others = sorted(o for q, o in self.offsets.items() if q in self.live and q not in qubits)
        first = self.offsets[qubits[0]]
        second = self.offsets[qubits[1]] if len(qubits) == 2 else 0
        self.steps.append([action, first, second, len(others), *self._increments(others)])
        self._add_cost(cost, len(others) + len(qubits))

    def _plan_copy(self, bits: list[int]) -> _Copy:
        """The copy between a tile and these bits of the state, as the qubits lie at present."""
        live_bits = [bit for bit in bits if self.layout[bit] in self.live]
        self._add_cost(_COPY_COST, len(live_bits))
        return _Copy(
            n_bits=len(live_bits),
            state_increments=self._increments([1 << bit for bit in live_bits]),
            tile_increments=self._increments([self.offsets[self.layout[b]] for b in live_bits]),
        )

    def _increments(self, offsets: list[int]) -> list[int]:
        """The increments that visit every XOR of some of the offsets, padded to one length.

        Counting up to a number with t trailing zeros flips bits 0 to t, so increment t is the XOR
        of the offsets 0 to t.
        """
        padding = [0] * (self.tile_bits + 1 - len(offsets))
        return [*accumulate(offsets, xor), *padding]

    def _add_cost(self, cost: float, n_tile_bits: int) -> None:
        """Add the cost of a step or a copy that walks `n_tile_bits` qubits of each live tile.

        It is weighted by the share of the whole state that those amplitudes are.
        """
        n_bits = self.n_outer + n_tile_bits + self.lane_bits
        self.cost += cost * 2.0 ** (n_bits - self.n_qubits)
