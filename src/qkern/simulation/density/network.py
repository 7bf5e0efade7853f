"""A noisy circuit as a tensor network, and a good order in which to contract it.

Each fused channel is a sparse tensor. A *leg* is a stretch of a qubit between two of them, and its
values are the Pauli letters that can both come from |0> and reach a measurement. A leg left with
the identity alone is cut, which gives the light cone under any noise. No gate is assumed to
commute with another: under relaxation, the cone of a ladder of ZZ rotations is the whole ladder.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.simulation.density.observables import Polynomial
from qkern.simulation.density.program import Channel

Letters = tuple[int, ...]
"""Some of I, X, Y and Z, as 0 to 3. The identity is always one of them."""
_IDENTITY, _DIAGONAL = (0,), (0, 3)
_SMALL_BOUNDARY = 64
"""No other order is tried once one holds this few numbers."""


class Tensor(NamedTuple):
    """A channel, or else the measurement of a qubit."""

    qubits: tuple[int, ...]
    legs: tuple[int, ...]
    """Going out and then coming in, for each qubit. A leg that is cut or starts at |0> is −1."""
    places: Array
    """For each entry, its value on each leg."""
    terms: Array | None = None
    """For each entry, a, b and c of a + b·cos(angle) + c·sin(angle). None for a measurement."""
    column: int = -1


class Gates:
    """The channels of a circuit, each with the letters that can reach it from |0…0>."""

    def __init__(self, n_qubits: int, channels: Sequence[Channel]) -> None:
        self.last: list[Letters] = [_DIAGONAL] * n_qubits
        self.steps = []
        for channel in channels:
            pattern = channel.terms.any(axis=0).tobytes()
            before = tuple(self.last[qubit] for qubit in channel.qubits)
            self.steps.append((channel, pattern, before))
            after = _entries(pattern, ((0, 1, 2, 3),) * len(before), before)[0]
            for qubit, letters in zip(channel.qubits, after, strict=False):
                self.last[qubit] = letters


@lru_cache(maxsize=4096)
def _entries(
    pattern: bytes, after: tuple[Letters, ...], before: tuple[Letters, ...]
) -> tuple[tuple[Letters, ...], Array, Array]:
    """Of the nonzero entries between these letters: the letters on each leg, and their places.

    The places are given in the whole matrix, and on each leg.
    """
    used, width = np.flatnonzero(np.frombuffer(pattern, bool)), len(before)
    digits = used[:, None] >> 2 * np.roll(np.arange(2 * width), width) & 3
    kept = np.all(list(map(np.isin, digits.T, after + before)), axis=0)
    letters = tuple(tuple(np.unique(leg).tolist()) for leg in digits[kept].T)
    places = map(np.searchsorted, after + letters[width:], digits[kept].T)
    return letters, used[kept], np.column_stack(list(places))


class Network:
    """The light cone of some polynomials, with its tensors in the order of one sweep.

    A sweep holds a *boundary*: a number for each choice of letters on the legs that are open.
    """

    def __init__(self, gates: Gates, polynomials: Sequence[Polynomial]) -> None:
        self.polynomials = polynomials
        self.sizes: list[int] = []
        """The number of letters on each leg."""
        tensors = self._cone(gates, sorted({q for each in polynomials for q in each.qubits}))
        sweeps = []
        for order in _orders(tensors, self.sizes):
            boundaries = self._boundaries(order)
            sweeps.append((sum(boundaries), boundaries, order))
            if max(boundaries) <= _SMALL_BOUNDARY:
                break
        _, self.boundaries, self.tensors = min(sweeps, key=lambda sweep: sweep[0])
        at = {t.qubits[0]: k for k, t in enumerate(self.tensors) if t.terms is None}
        ends = ([at[qubit] for qubit in each.qubits] for each in polynomials)
        self.spans = [range(min(k, default=0), max(k, default=-1) + 1) for k in ends]
        """For each polynomial, the tensors from its first measurement to its last."""
        self.cost, self.peak = self._work()

    def _cone(self, gates: Gates, measured: Sequence[int]) -> list[Tensor]:
        tensors: list[Tensor] = []
        first_reader = {}
        wanted: dict[int, tuple[int, Letters]] = defaultdict(lambda: (-1, _IDENTITY))

        def leg_into(qubit: int, letters: Letters) -> int:
            self.sizes.append(len(letters))
            wanted[qubit] = (len(self.sizes) - 1 if len(letters) > 1 else -1), letters
            first_reader[qubit] = len(tensors)
            return wanted[qubit][0]

        for qubit in measured:
            letters = _DIAGONAL if 3 in gates.last[qubit] else _IDENTITY
            places = np.arange(len(letters))[:, None]
            tensors.append(Tensor((qubit,), (leg_into(qubit, letters),), places))
        for channel, pattern, before in reversed(gates.steps):
            qubits = channel.qubits
            if wanted[qubits[0]][0] < 0 and wanted[qubits[-1]][0] < 0:
                continue  # a channel keeps the trace
            out, after = zip(*(wanted[qubit] for qubit in qubits), strict=True)
            on_legs, used, places = _entries(pattern, after, before)
            legs = (*out, *map(leg_into, qubits, on_legs[len(qubits) :]))
            terms = channel.terms.reshape(3, -1).T[used]
            tensors.append(Tensor(qubits, legs, places, terms, channel.column))
        # I and Z are both 1 in |0>, so a first leg is simply summed.
        for qubit, index in first_reader.items():
            legs = tuple(-1 if leg == wanted[qubit][0] else leg for leg in tensors[index].legs)
            tensors[index] = tensors[index]._replace(legs=legs)
        return tensors[::-1]

    def _boundaries(self, order: list[Tensor]) -> list[int]:
        """Its size before each tensor, and at the end."""
        boundaries, opened = [1], set()
        for tensor in order:
            size = boundaries[-1]
            for leg in tensor.legs:
                if leg >= 0:
                    size = size // self.sizes[leg] if leg in opened else size * self.sizes[leg]
                    opened.add(leg)
            boundaries.append(size)
        return boundaries

    def _work(self) -> tuple[int, int]:
        """About the products for one row, and the most numbers that one step leaves."""
        products = []
        for tensor, (size, following) in zip(self.tensors, pairwise(self.boundaries), strict=True):
            own = math.prod(self.sizes[leg] for leg in tensor.legs if leg >= 0)
            products.append(len(tensor.places) * math.isqrt(size * following // own) + following)
        cost = sum(products[: max(span.start for span in self.spans)])
        cost += sum(products[min(span.stop for span in self.spans) :])
        peak = max(self.boundaries)
        for polynomial, span in zip(self.polynomials, self.spans, strict=True):
            held, most = 1, polynomial.size
            n_terms = dict(zip(polynomial.qubits, map(len, polynomial.factors), strict=True))
            for k in span:
                if self.tensors[k].terms is None:
                    held = min(most, held * n_terms.get(self.tensors[k].qubits[0], 1))
                cost, peak = cost + held * products[k], max(peak, held * self.boundaries[k + 1])
        return cost, peak


def _orders(tensors: list[Tensor], sizes: list[int]) -> Iterator[list[Tensor]]:
    """Orders of the two-qubit tensors, with the others beside those that they lead to."""
    ends: dict[int, list[int]] = defaultdict(list)
    for index, tensor in enumerate(tensors):
        for leg in tensor.legs:
            if leg >= 0:
                ends[leg].append(index)

    def run_from(index: int, leg: int, side: int) -> tuple[list[int], int | None]:
        """The one-qubit tensors before (side 0) or after this one, and the tensor beyond them."""
        run: list[int] = []
        while leg >= 0:
            if len(tensors[index := ends[leg][side]].qubits) == 2:
                return run, index
            run.append(index)
            leg = -1 if tensors[index].terms is None else tensors[index].legs[1 - side]
        return run, None

    links: dict[int, list[tuple[int, float]]] = {}
    groups = {}
    for index, tensor in enumerate(tensors):
        if len(tensor.qubits) == 2:
            links[index], groups[index] = [], [index]
            for k, leg in enumerate(tensor.legs):
                run, other = run_from(index, leg, k < 2)
                if other is not None:
                    links[index].append((other, math.log2(sizes[leg])))
                from_start = other is None and k >= 2
                groups[index] = run[::-1] + groups[index] if from_start else groups[index] + run
    alone = sorted(range(len(tensors)), key=lambda index: tensors[index].qubits)

    def expanded(order: Sequence[int]) -> list[Tensor]:
        indices = [index for pair in order for index in groups[pair]]
        return [tensors[index] for index in dict.fromkeys(indices + alone)]

    along = sorted(links, key=lambda index: max(tensors[index].qubits))
    yield expanded(along)
    in_time = list(links)
    for split in (len(links), len(links) // 2):  # the middle suits a circuit and its inverse
        lowest = _lowest_reached(tensors, in_time[:split][::-1])
        lowest |= _lowest_reached(tensors, in_time[split:])
        yield expanded(sorted(in_time, key=lowest.__getitem__))
    greedy = _greedy(links, along)
    yield expanded(greedy)
    yield expanded(_greedy(links, greedy[::-1]))  # the first may have begun mid-chain


def _lowest_reached(tensors: list[Tensor], outwards: list[int]) -> dict[int, int]:
    """For each tensor, the lowest qubit in whose light cone it lies, from where these begin."""
    by_qubit: dict[int, int] = {}
    lowest = {}
    for index in outwards:
        qubits = tensors[index].qubits
        lowest[index] = min(by_qubit.get(qubit, qubit) for qubit in qubits)
        by_qubit |= dict.fromkeys(qubits, lowest[index])
    return lowest


def _greedy(links: dict[int, list[tuple[int, float]]], starts: list[int]) -> list[int]:
    """Next comes the neighbour that grows the boundary least, or else has waited longest."""
    growth = {index: sum(bits for _, bits in own) for index, own in links.items()}
    order: dict[int, None] = {}
    reached: dict[int, int] = defaultdict(count().__next__)
    for start in starts:
        queue = [(0.0, 0, start)]
        while queue:
            if (index := heapq.heappop(queue)[2]) in order:
                continue
            order[index] = None
            for other, bits in links[index]:
                growth[other] -= 2 * bits
                heapq.heappush(queue, (round(growth[other], 6), reached[other], other))
    return list(order)
