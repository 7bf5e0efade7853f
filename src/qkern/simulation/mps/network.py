"""A state as a sum over paths, arranged along a chain.

Between two couplings that do not commute, a wire holds one bit, a *variable*. An amplitude is a
sum over the variables of a product of small tables: a 2×2 matrix from each variable of a wire to
its next, and a phase for each coupling. Sweeping the wires in order, only variables that a later
table still reads are alive. With b of them across a cut, the bond dimension there is at most 2**b.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qkern._utils.rows import Array
from qkern.simulation.mps.steps import WireOperation


@dataclass
class Variable:
    wire: int
    previous: int | None
    """The variable before it on its wire. None stands for |0>."""
    run: list[WireOperation]
    """The one-qubit steps that lead to it from there."""
    couplings: list[tuple[WireOperation, tuple[int, ...]]] = field(default_factory=list)
    """The couplings of which it is the last variable in the sweep, each with all of its own."""
    shared: bool = False
    """Whether it is traced out, so that it has the same value in both states of an overlap."""
    last_read: int = 0
    """The last variable whose table reads this one."""


class Network:
    """The variables of some steps, in the order of a sweep over the wires in `order`.

    The last variable of `open_wire` is not traced out, but stays alive to the end.
    """

    def __init__(
        self, steps: Sequence[WireOperation], order: Sequence[int], open_wire: int | None = None
    ) -> None:
        self.order = order
        runs, couplings = _cut_wires(steps, len(order))
        self.variables: list[Variable] = []
        first = {}
        for wire in order:
            first[wire] = start = len(self.variables)
            for index, run in enumerate(runs[wire], start):
                previous = index - 1 if index > start else None
                self.variables.append(Variable(wire, previous, run, last_read=index + 1))
            final = self.variables[-1]
            final.shared = wire != open_wire
            final.last_read = len(self.variables) - 1 if final.shared else sum(map(len, runs))
        for step, stretches in couplings:
            members = tuple(first[w] + k for w, k in zip(step.wires, stretches, strict=True))
            host = max(members)
            self.variables[host].couplings.append((step, members))
            for member in members:
                self.variables[member].last_read = max(self.variables[member].last_read, host)

        # Each entry of an overlap's environment is a choice of the live variables of both states.
        weights = np.array([1 if variable.shared else 2 for variable in self.variables])
        ends = np.array([variable.last_read for variable in self.variables]) + 1
        self.live_bits = np.cumsum(weights - np.bincount(ends, weights, len(ends))[: len(ends)])
        self.cost = float(np.exp2(np.minimum(self.live_bits, 900)).sum())
        """About the number of complex products in one overlap."""

    def reads(self, index: int) -> list[int]:
        """The variables of a table, from its lowest bit: its own, the previous, the coupled."""
        variable = self.variables[index]
        own = [index] if variable.previous is None else [index, variable.previous]
        coupled = {member for _, members in variable.couplings for member in members}
        return own + sorted(coupled - {index})

    def bond_bits(self) -> Array:
        """For each cut between wires, a b such that no row's bond dimension exceeds 2**b."""
        n_wires = len(self.order)
        place = np.argsort(self.order)[[variable.wire for variable in self.variables]]
        leftmost, rightmost = place.copy(), place.copy()
        for host, variable in enumerate(self.variables):
            for _, members in variable.couplings:
                for member in members:
                    leftmost[member] = min(leftmost[member], place[min(members)])
                    rightmost[member] = max(rightmost[member], place[host])

        def across(starts: Array, stops: Array) -> Array:
            return np.cumsum(np.bincount(starts, None, n_wires) - np.bincount(stops, None, n_wires))

        # The variables on either side of a cut's couplings suffice to tell the sides apart.
        bits = np.minimum(across(place, rightmost), across(leftmost, place))[:-1]
        sizes = np.arange(1, n_wires)
        return np.minimum(bits, np.minimum(sizes, sizes[::-1]))


def best_network(
    n_wires: int, steps: Sequence[WireOperation], open_wire: int | None = None
) -> Network:
    """The cheapest network among a few orders of the wires."""
    networks = []
    for order in _orders(n_wires, steps):
        networks.append(Network(steps, order, open_wire))
        if networks[-1].live_bits.max() <= 2:
            break
    return min(networks, key=lambda network: network.cost)


def _orders(n_wires: int, steps: Sequence[WireOperation]) -> Iterator[Sequence[int]]:
    yield range(n_wires)
    links = {pair for step in steps for pair in pairwise(sorted(step.wires))}
    # Nothing beats the given order for a chain, and nothing helps where all wires are linked.
    if all(b - a == 1 for a, b in links) or 2 * len(links) == n_wires * (n_wires - 1):
        return
    rows, columns = np.array(sorted(links), dtype=np.int32).T
    graph = coo_array((np.ones(len(links)), (rows, columns)), shape=(n_wires, n_wires))
    banded = reverse_cuthill_mckee((graph + graph.T).tocsr(), symmetric_mode=True).tolist()
    yield banded
    yield banded[::-1]
    yield np.argsort(-np.bincount([*rows, *columns], None, n_wires), kind="stable").tolist()


def _cut_wires(
    steps: Sequence[WireOperation], n_wires: int
) -> tuple[list[list[list[WireOperation]]], list[tuple[WireOperation, list[int]]]]:
    """The run of each variable of each wire, and which of its wires' variables a coupling reads."""
    runs: list[list[list[WireOperation]]] = [[[]] for _ in range(n_wires)]
    was_read = [False] * n_wires
    couplings = []
    for step in steps:
        if len(step.wires) > 1:
            couplings.append((step, [len(runs[wire]) - 1 for wire in step.wires]))
            for wire in step.wires:
                was_read[wire] = True
            continue
        (wire,) = step.wires
        if was_read[wire] and not step.diagonal:
            runs[wire].append([])
            was_read[wire] = False
        runs[wire][-1].append(step)
    return runs, couplings
