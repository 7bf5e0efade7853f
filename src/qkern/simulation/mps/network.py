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

_LEAST_LIVE_BITS = 2
"""The live bits of a plain chain. An order that needs no more is not improved on."""
_MOST_COST_BITS = 900
"""Costs are counted up to this power of two, so that their sum stays a finite double."""

Run = list[WireOperation]
"""One-qubit steps that follow one another on a wire."""
Coupling = tuple[WireOperation, list[int]]
"""A step on several wires, and for each wire, the number along it of the variable that it reads."""


@dataclass
class Variable:
    """The bit that a wire holds during a stretch of couplings."""

    wire: int
    previous: int | None
    """The variable before it on its wire. None stands for |0>."""
    run: Run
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
        self.variables: list[Variable] = []
        runs, couplings = _cut_wires(steps, len(order))
        first_of_wire = self._add_variables(runs, open_wire)
        for step, along_wires in couplings:
            members = [first_of_wire[w] + k for w, k in zip(step.wires, along_wires, strict=True)]
            self._add_coupling(step, tuple(members))
        self.live_bits = self._count_live_bits()
        """At each variable, log₂ of the entries of an overlap's environment."""
        self.cost = float(np.exp2(np.minimum(self.live_bits, _MOST_COST_BITS)).sum())
        """About the number of complex products in one overlap."""

    def _add_variables(self, runs: list[list[Run]], open_wire: int | None) -> dict[int, int]:
        """Number the variables wire by wire, and give the number of each wire's first."""
        first_of_wire = {}
        for wire in self.order:
            first = first_of_wire[wire] = len(self.variables)
            for index, run in enumerate(runs[wire], first):
                previous = index - 1 if index > first else None
                self.variables.append(Variable(wire, previous, run, last_read=index + 1))
            final = self.variables[-1]
            if wire == open_wire:
                final.last_read = sum(map(len, runs))  # beyond the last variable
            else:
                final.shared = True
                final.last_read = len(self.variables) - 1
        return first_of_wire

    def _add_coupling(self, step: WireOperation, members: tuple[int, ...]) -> None:
        """Put a coupling in the table of its last variable. Its others stay alive until then."""
        host = max(members)
        self.variables[host].couplings.append((step, members))
        for member in members:
            self.variables[member].last_read = max(self.variables[member].last_read, host)

    def _count_live_bits(self) -> Array:
        """The bits that are alive at each variable: one for each state, unless both share it."""
        n_variables = len(self.variables)
        born = np.array([1 if variable.shared else 2 for variable in self.variables])
        ends = np.array([variable.last_read for variable in self.variables]) + 1
        dead = np.bincount(ends, weights=born, minlength=n_variables)[:n_variables]
        return np.cumsum(born - dead)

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
        # How far the couplings of each variable reach along the chain.
        leftmost, rightmost = place.copy(), place.copy()
        for host, variable in enumerate(self.variables):
            for _, members in variable.couplings:
                for member in members:
                    leftmost[member] = min(leftmost[member], place[min(members)])
                    rightmost[member] = max(rightmost[member], place[host])

        def across(starts: Array, stops: Array) -> Array:
            """For the cut after each wire, how many of these stretches of wires cross it."""
            opened = np.bincount(starts, minlength=n_wires)
            return np.cumsum(opened - np.bincount(stops, minlength=n_wires))

        # The variables on either side of a cut's couplings suffice to tell the sides apart.
        bits = np.minimum(across(place, rightmost), across(leftmost, place))[:-1]
        wires_on_left = np.arange(1, n_wires)
        smaller_side = np.minimum(wires_on_left, n_wires - wires_on_left)
        return np.minimum(bits, smaller_side)


def best_network(
    n_wires: int, steps: Sequence[WireOperation], open_wire: int | None = None
) -> Network:
    """The cheapest network among a few orders of the wires."""
    networks = []
    for order in _orders(n_wires, steps):
        networks.append(Network(steps, order, open_wire))
        if networks[-1].live_bits.max() <= _LEAST_LIVE_BITS:
            break
    return min(networks, key=lambda network: network.cost)


def _orders(n_wires: int, steps: Sequence[WireOperation]) -> Iterator[Sequence[int]]:
    """Orders of the wires to try: as given, banded in both directions, and most linked first.

    A banded order keeps linked wires close, and the last one suits a star.
    """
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
    n_links = np.bincount([*rows, *columns], minlength=n_wires)
    yield np.argsort(-n_links, kind="stable").tolist()


def _cut_wires(
    steps: Sequence[WireOperation], n_wires: int
) -> tuple[list[list[Run]], list[Coupling]]:
    """Cut each wire into variables: the run that leads to each, and the couplings between them.

    A gate that is not diagonal begins a new variable, if a coupling has read the one before.
    """
    runs: list[list[Run]] = [[[]] for _ in range(n_wires)]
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
