"""Gate fusion into blocks of one or two qubits, each with a 4×4 matrix for every row.

A block of fewer nonzero entries is cheaper to apply. So one-qubit gates join a neighbour only where
that saves work, and a permutation such as CX is split off: a simulator need only relabel for it.

A circuit is first cut into cores, which are runs of gates on one pair of qubits. The one-qubit
gates before a core are its heads, and those after it its tails. `_cheapest_split` decides how much
of them the core's block takes in.
"""

from dataclasses import dataclass, field
from functools import cache, lru_cache, reduce
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.fusion import FIXED
from qkern.circuits.gates import GATES, MATRIX_ROUNDING, PAULIS
from qkern.circuits.lowering import narrow_rotations
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operation, Operations, with_columns

# The work of applying a matrix to four amplitudes, in complex multiplications or the time of as
# many. Only the first is an exact count. The others are estimates, which steer the speed alone.
_DENSE_COST = 16
"""A full 4×4 matrix."""
_COMPLEX_PAIR_COST = 4.4
"""A 2×2 part of complex entries."""
_REAL_PAIR_COST = 3
"""A 2×2 part whose entries are each real or imaginary, as in RY or RX."""
_PHASE_COST = 1.5
"""A lone entry on the diagonal."""
_DEFERRED_SHARE = 0.6
"""The share of its own cost that a gate is expected to add to the next block. On eight common
maps of 10 columns, halving it added up to 6% to the blocks' costs, and doubling it up to 35%."""
_MOST_PREFIXES = 6
"""How many of the shortest starts of a tail are tried, besides the whole of it. The search grows
with the square of this. On the same maps, 3 and 12 gave the same costs, and 1 added up to 2%."""
_ZERO_ENTRY = 1e-9
"""An entry below this costs nothing. Not tuned: it lies between rounding and a real entry."""

_IDENTITY = np.eye(4, dtype=complex)
_LINEAR_MAPS = np.array([(0, *images) for images in permutations((1, 2, 3))])
"""The six permutations of two qubits' basis states that CX gates can make, the identity first."""

Run = list[tuple[Operation, int]]
"""Consecutive operations, each with its column of angles."""


class Block(NamedTuple):
    """Fused gates: a product of matrices, and then a permutation of the basis states.

    On one qubit, only the top left quarter of a matrix counts.
    """

    qubits: tuple[int, ...]
    matrices: Array
    """(factors, 4, 4): a fixed matrix, or −iP for a rotation about P."""
    columns: list[int]
    """The column of each factor's angle, or FIXED."""
    sources: tuple[int, ...]
    """The permutation gives |z> the amplitude of |sources[z]>. It is linear in the bits of z."""
    cost: float


Cluster = list[Block]
"""A core's block, after the blocks of any heads that stayed apart. The last has all the qubits."""


@dataclass
class _Core:
    """Gates on a pair of qubits, and the one-qubit gates that follow on each."""

    qubits: tuple[int, ...]
    run: Run = field(default_factory=list)
    tails: tuple[Run, Run] = field(default_factory=lambda: ([], []))


class _Split(NamedTuple):
    """Which one-qubit gates a core's block takes in, for each of its two qubits."""

    head_joins: tuple[bool, bool]
    tail_lengths: tuple[int, int]


class _Factorization(NamedTuple):
    """The part of a `Block` that is the same wherever its gates stand in the circuit."""

    matrices: Array
    is_rotation: list[bool]
    sources: tuple[int, ...]
    cost: float


def fuse_into_blocks(operations: Operations) -> list[Cluster]:
    """The blocks of a circuit, in order. State preparations are left to the caller."""
    waiting, cores, last_cores = _find_cores(operations)
    clusters = []
    for core in cores:
        heads = [waiting.pop(qubit, []) for qubit in core.qubits]
        split = _cheapest_split(
            heads=tuple(_on_local_qubits(head, core.qubits) for head in heads),
            core=_on_local_qubits(core.run, core.qubits),
            tails=tuple(_on_local_qubits(tail, core.qubits) for tail in core.tails),
            is_last_core=tuple(last_cores[qubit] is core for qubit in core.qubits),
        )
        cluster: Cluster = []
        fused: Run = []
        for qubit, head, joins in zip(core.qubits, heads, split.head_joins, strict=True):
            if joins:
                fused += head
            elif head:
                cluster.append(_block(head, (qubit,)))
        fused += core.run
        for qubit, tail, length in zip(core.qubits, core.tails, split.tail_lengths, strict=True):
            fused += tail[:length]
            waiting[qubit] = tail[length:]
        cluster.append(_block(fused, core.qubits))
        clusters.append(cluster)

    for qubit, run in sorted(waiting.items()):
        if run:
            clusters.append([_block(run, (qubit,))])
    return clusters


def _find_cores(operations: Operations) -> tuple[dict[int, Run], list[_Core], dict[int, _Core]]:
    """The gates of each qubit before its first core, all the cores, and each qubit's last core."""
    first_gates: dict[int, Run] = {}
    cores: list[_Core] = []
    last_cores: dict[int, _Core] = {}
    for operation, column in with_columns(narrow_rotations(operations, most_qubits=2)):
        if operation.name in (BARRIER, PREPARE):
            continue
        qubit = operation.qubits[0]
        core = last_cores.get(qubit)
        if len(operation.qubits) == 1:
            if core is None:
                first_gates.setdefault(qubit, []).append((operation, column))
            else:
                core.tails[core.qubits.index(qubit)].append((operation, column))
            continue

        partner = operation.qubits[1]
        if core is None or core is not last_cores.get(partner):
            core = _Core(operation.qubits)
            cores.append(core)
            last_cores[qubit] = last_cores[partner] = core
        # The core goes on, so what were its tails lie inside it.
        core.run += [*core.tails[0], *core.tails[1], (operation, column)]
        core.tails = [], []
    return first_gates, cores, last_cores


def _on_local_qubits(run: Run, qubits: tuple[int, ...]) -> Operations:
    """The run's operations, renumbered to qubits 0 and 1, so that equal runs share cached work."""
    return tuple(
        Operation(operation.name, tuple(map(qubits.index, operation.qubits)), operation.paulis)
        for operation, _ in run
    )


def _block(run: Run, qubits: tuple[int, ...]) -> Block:
    """The block that does what the run's gates do on these qubits."""
    factors = _factorize(_on_local_qubits(run, qubits), len(qubits))
    angle_columns = (column for operation, column in run if operation.name == ROTATION)
    columns = [next(angle_columns) if rotates else FIXED for rotates in factors.is_rotation]
    return Block(qubits, factors.matrices, columns, factors.sources, factors.cost)


@lru_cache(maxsize=1024)
def _factorize(operations: Operations, n_qubits: int) -> _Factorization:
    """Write the operations as factors, and then the permutation that leaves those cheapest.

    Neighbouring fixed gates become one factor, so no factor is left of a mere permutation.
    """
    candidates = _LINEAR_MAPS if n_qubits == 2 else _LINEAR_MAPS[:1]
    whole = _prefix_products(operations)[-1]
    costs = _costs(whole[candidates])
    images = candidates[costs.argmin()]

    steps = [(_matrix(operation), operation.name == ROTATION) for operation in operations]
    steps.append((_IDENTITY[images], False))  # the inverse of the permutation that follows
    matrices: list[Array] = []
    is_rotation: list[bool] = []
    for matrix, rotates in steps:
        follows_fixed_gate = bool(is_rotation) and not is_rotation[-1]
        if not rotates and follows_fixed_gate:
            matrix = matrix @ matrices.pop()
            is_rotation.pop()
        if rotates or np.abs(matrix - _IDENTITY).max() > MATRIX_ROUNDING:
            matrices.append(matrix)
            is_rotation.append(rotates)
    return _Factorization(
        matrices=np.array(matrices, complex).reshape(-1, 4, 4),
        is_rotation=is_rotation,
        sources=tuple(np.argsort(images).tolist()),
        cost=float(costs.min()),
    )


@lru_cache(maxsize=1024)
def _cheapest_split(
    heads: tuple[Operations, ...],
    core: Operations,
    tails: tuple[Operations, ...],
    is_last_core: tuple[bool, ...],
) -> _Split:
    """Choose which heads join the core, and how much of each tail, for the least work.

    All combinations are priced at once. Each of the four choices adds an axis to `fused`, the
    block's matrix, and to `outside_cost`, the work of the gates that it leaves out.
    """
    fused = _prefix_products(core)[-1]
    outside_cost = np.zeros(())
    for qubit, head in enumerate(heads):
        head_matrix = _prefix_products(head, seed=1 + qubit)[-1]
        fused = np.stack([fused @ head_matrix, fused], axis=-3)
        outside_cost = outside_cost[..., None] + [0, _costs(head_matrix)]

    length_choices = []
    for qubit, tail in enumerate(tails):
        lengths = sorted({len(tail), *range(min(len(tail), _MOST_PREFIXES))}, reverse=True)
        length_choices.append(lengths)
        prefixes = _prefix_products(tail, seed=3 + qubit)
        taken = prefixes[lengths]
        fused = taken @ fused[..., None, :, :]
        remainder_cost = _costs(prefixes[-1] @ taken.conj().mT)
        if not is_last_core[qubit]:
            remainder_cost = remainder_cost * _DEFERRED_SHARE
        outside_cost = outside_cost[..., None] + remainder_cost

    totals = outside_cost + _costs(fused[..., _LINEAR_MAPS, :]).min(axis=-1)
    splits = [
        _Split(head_joins=(joins_0, joins_1), tail_lengths=(length_0, length_1))
        for joins_0, joins_1 in product((True, False), repeat=2)
        for length_0, length_1 in product(*length_choices)
    ]
    return splits[totals.argmin()]


@lru_cache(maxsize=1024)
def _prefix_products(operations: Operations, seed: int = 0) -> Array:
    """The matrix of the first k operations, for each k from 0, at generic angles.

    The angles are logarithms of unrelated numbers, so that an entry is zero only if it is zero at
    all angles. Runs that will be multiplied together take different seeds.
    """
    products = [_IDENTITY]
    for index, operation in enumerate(operations):
        matrix = _matrix(operation)
        if operation.name == ROTATION:
            angle = np.log(3.1 + index + seed / np.pi)
            matrix = np.cos(angle) * _IDENTITY + np.sin(angle) * matrix
        products.append(matrix @ products[-1])
    return np.array(products)


@cache
def _matrix(operation: Operation) -> Array:
    """The 4×4 matrix of a gate on qubits 0 and 1, or −iP for a rotation about P."""
    name, qubits, paulis = operation
    if name == ROTATION:
        parts = (_on_qubit(PAULIS[letter], q) for letter, q in zip(paulis, qubits, strict=True))
        return -1j * reduce(np.matmul, parts)
    if len(qubits) == 1:
        return _on_qubit(GATES[name].matrix, qubits[0])
    basis_order = [0, 1 << qubits[0], 1 << qubits[1], 3]
    return GATES[name].matrix[np.ix_(basis_order, basis_order)]


def _on_qubit(matrix: Array, qubit: int) -> Array:
    """A 2×2 matrix on qubit 0 or 1, as a 4×4 matrix on both."""
    if qubit == 0:
        return np.kron(np.eye(2), matrix)
    return np.kron(matrix, np.eye(2))


def _costs(matrices: Array) -> Array:
    """The work of applying each 4×4 matrix: as 2×2 parts and phases, if it falls into those."""
    has_real = np.abs(matrices.real) > _ZERO_ENTRY
    has_imaginary = np.abs(matrices.imag) > _ZERO_ENTRY
    is_nonzero = has_real | has_imaginary
    on_diagonal = np.eye(4, dtype=bool)
    # For each basis state, the number of others that the matrix mixes it with.
    n_partners = ((is_nonzero | is_nonzero.mT) & ~on_diagonal).sum(axis=-1)

    is_real = ~has_imaginary.any(axis=(-2, -1))
    is_like_rx = ~((has_imaginary & on_diagonal) | (has_real & ~on_diagonal)).any(axis=(-2, -1))
    pair_cost = np.where(is_real | is_like_rx, _REAL_PAIR_COST, _COMPLEX_PAIR_COST)
    n_pairs = n_partners.sum(axis=-1) / 2

    # One phase is free, as it can be taken out of the whole matrix.
    phases = matrices.diagonal(axis1=-2, axis2=-1)
    is_alone = n_partners == 0
    free_phase = np.take_along_axis(phases, is_alone.argmax(axis=-1)[..., None], axis=-1)
    n_phases = (is_alone & (np.abs(phases - free_phase) > _ZERO_ENTRY)).sum(axis=-1)

    sparse_cost = n_pairs * pair_cost + n_phases * _PHASE_COST
    return np.where(n_partners.max(axis=-1) > 1, _DENSE_COST, sparse_cost)
