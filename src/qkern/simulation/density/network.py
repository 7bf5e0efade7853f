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
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.simulation.density.observables import Polynomial
from qkern.simulation.density.program import NO_ANGLE, Channel

Letters = tuple[int, ...]
"""Some of I, X, Y and Z, as 0 to 3. The identity is always one of them."""
_Z = 3
_IDENTITY = (0,)
_DIAGONAL = (0, _Z)
_ALL_LETTERS = (0, 1, 2, 3)
NO_LEG = -1
"""In place of a leg that is cut, or starts at |0>."""
_SMALL_BOUNDARY = 64
"""The search for an order of contraction stops at one whose boundaries have at most this many
entries, which is three legs. Not tuned."""
_GROWTH_DIGITS = 6
"""The decimals to which sums of logarithms are rounded, so that equal growths tie."""

_Links = dict[int, list[tuple[int, float]]]
"""For each two-qubit tensor: its neighbours of that kind, each with log₂ of the leg's size."""


class Tensor(NamedTuple):
    """A channel, or else the measurement of a qubit."""

    qubits: tuple[int, ...]
    legs: tuple[int, ...]
    """The number of the leg going out of each qubit, and then of the leg coming in."""
    places: Array
    """For each entry, its value on each leg."""
    terms: Array | None = None
    """For each entry, a, b and c of a + b·cos(angle) + c·sin(angle). None for a measurement."""
    column: int = NO_ANGLE

    @property
    def is_measurement(self) -> bool:
        return self.terms is None


class _Entries(NamedTuple):
    """The nonzero entries of a channel that lie between some letters."""

    letters_out: tuple[Letters, ...]
    """For each qubit, the letters that these entries give."""
    letters_in: tuple[Letters, ...]
    """For each qubit, the letters that they read."""
    indices: Array
    """Their flat indices in the channel's whole matrix."""
    places: Array
    """(entries, legs): the number of each entry's letter among those of each leg."""


class _ReachedChannel(NamedTuple):
    """A channel, with the letters that can reach each of its qubits from |0…0>."""

    channel: Channel
    pattern: bytes
    """Which entries of its matrix are nonzero, in a form that can key a cache."""
    letters_in: tuple[Letters, ...]


class _Sweep(NamedTuple):
    """An order of contraction, and the size of the boundary before each tensor and at the end."""

    tensors: list[Tensor]
    boundary_sizes: list[int]


class NoisyGates:
    """The channels of a circuit, each with the letters that can reach it from |0…0>."""

    def __init__(self, n_qubits: int, channels: Sequence[Channel]) -> None:
        self.last_letters: list[Letters] = [_DIAGONAL] * n_qubits
        """The letters that can reach the end of each qubit."""
        self.steps: list[_ReachedChannel] = []
        for channel in channels:
            pattern = channel.terms.any(axis=0).tobytes()
            before = tuple(self.last_letters[qubit] for qubit in channel.qubits)
            self.steps.append(_ReachedChannel(channel, pattern, before))
            entries = _entries(pattern, (_ALL_LETTERS,) * len(before), before)
            for qubit, letters in zip(channel.qubits, entries.letters_out, strict=True):
                self.last_letters[qubit] = letters


@lru_cache(maxsize=4096)
def _entries(pattern: bytes, after: tuple[Letters, ...], before: tuple[Letters, ...]) -> _Entries:
    """A channel's nonzero entries that read only the letters `before`, and give only `after`."""
    n_qubits = len(before)
    nonzero = np.flatnonzero(np.frombuffer(pattern, bool))
    # A flat index has the column's letters as its low digits in base 4, and then the row's.
    digit_of_leg = np.roll(np.arange(2 * n_qubits), n_qubits)
    digits = (nonzero[:, None] >> (2 * digit_of_leg)) & 3
    allowed = [np.isin(leg, letters) for leg, letters in zip(digits.T, after + before, strict=True)]
    kept = np.all(allowed, axis=0)
    by_leg = digits[kept].T
    found = tuple(tuple(np.unique(leg).tolist()) for leg in by_leg)
    letters_out, letters_in = found[:n_qubits], found[n_qubits:]
    # The legs going out keep all the letters `after`, as a later tensor has numbered those.
    places = list(map(np.searchsorted, after + letters_in, by_leg))
    return _Entries(letters_out, letters_in, indices=nonzero[kept], places=np.column_stack(places))


class NoisyNetwork:
    """The light cone of some polynomials, with its tensors in the order of one sweep.

    A sweep holds a *boundary*: a number for each choice of letters on the legs that are open.
    """

    def __init__(self, gates: NoisyGates, polynomials: Sequence[Polynomial]) -> None:
        self.polynomials = polynomials
        self.sizes: list[int] = []
        """The number of letters on each leg."""
        measured = sorted({qubit for each in polynomials for qubit in each.qubits})
        self.tensors, self.boundaries = self._best_sweep(self._build_cone(gates, measured))
        self.spans = self._find_spans()
        """For each polynomial, the tensors from its first measurement to its last."""
        self.cost, self.peak = self._count_work()

    def _build_cone(self, gates: NoisyGates, measured: Sequence[int]) -> list[Tensor]:
        """The tensors that can change the measurements, in the order of time. It adds their legs.

        They are found backwards from the measurements, so each knows which letters are read later.
        """
        tensors: list[Tensor] = []
        # For each qubit: the earliest tensor so far, and the leg and the letters that it reads.
        first_reader: dict[int, int] = {}
        open_leg: dict[int, int] = defaultdict(lambda: NO_LEG)
        wanted: dict[int, Letters] = defaultdict(lambda: _IDENTITY)

        def add_leg(qubit: int, letters: Letters) -> int:
            """A leg into the tensor that is about to be added. With one letter, it is cut."""
            open_leg[qubit] = len(self.sizes) if len(letters) > 1 else NO_LEG
            self.sizes.append(len(letters))
            wanted[qubit] = letters
            first_reader[qubit] = len(tensors)
            return open_leg[qubit]

        for qubit in measured:
            letters = _DIAGONAL if _Z in gates.last_letters[qubit] else _IDENTITY
            leg = add_leg(qubit, letters)
            tensors.append(Tensor((qubit,), legs=(leg,), places=np.arange(len(letters))[:, None]))
        for channel, pattern, before in reversed(gates.steps):
            qubits = channel.qubits
            if open_leg[qubits[0]] == NO_LEG and open_leg[qubits[-1]] == NO_LEG:
                continue  # only its trace is read, and a channel keeps the trace
            legs_out = [open_leg[qubit] for qubit in qubits]
            entries = _entries(pattern, tuple(wanted[qubit] for qubit in qubits), before)
            legs_in = list(map(add_leg, qubits, entries.letters_in))
            tensors.append(
                Tensor(
                    qubits=qubits,
                    legs=(*legs_out, *legs_in),
                    places=entries.places,
                    terms=channel.terms.reshape(3, -1).T[entries.indices],
                    column=channel.column,
                )
            )
        # I and Z are both 1 in |0>, so a first leg is simply summed.
        for qubit, index in first_reader.items():
            legs = tuple(NO_LEG if leg == open_leg[qubit] else leg for leg in tensors[index].legs)
            tensors[index] = tensors[index]._replace(legs=legs)
        return tensors[::-1]

    def _best_sweep(self, tensors: list[Tensor]) -> _Sweep:
        """The order of the tensors whose boundaries are smallest in sum, and those boundaries."""
        sweeps = []
        for order in _orders(tensors, self.sizes):
            boundaries = self._boundary_sizes(order)
            sweeps.append(_Sweep(order, boundaries))
            if max(boundaries) <= _SMALL_BOUNDARY:
                break
        return min(sweeps, key=lambda sweep: sum(sweep.boundary_sizes))

    def _boundary_sizes(self, order: list[Tensor]) -> list[int]:
        """The size of a sweep's boundary before each tensor, and at the end."""
        boundaries = [1]
        opened = set()
        for tensor in order:
            size = boundaries[-1]
            for leg in tensor.legs:
                if leg in opened:  # this is its other end
                    size //= self.sizes[leg]
                elif leg != NO_LEG:
                    size *= self.sizes[leg]
                    opened.add(leg)
            boundaries.append(size)
        return boundaries

    def _find_spans(self) -> list[range]:
        """For each polynomial, the part of the sweep that holds its measurements."""
        measured_at = {t.qubits[0]: k for k, t in enumerate(self.tensors) if t.is_measurement}
        spans = []
        for polynomial in self.polynomials:
            places = [measured_at[qubit] for qubit in polynomial.qubits]
            spans.append(range(min(places), max(places) + 1) if places else range(0))
        return spans

    def _count_work(self) -> tuple[int, int]:
        """About the products for one row, and the most numbers that one step leaves."""
        products = []
        for tensor, (size, following) in zip(self.tensors, pairwise(self.boundaries), strict=True):
            own = math.prod(self.sizes[leg] for leg in tensor.legs if leg != NO_LEG)
            # Each own leg is in one of the two boundaries, and each other open leg is in both.
            passing = math.isqrt(size * following // own)
            products.append(len(tensor.places) * passing + following)
        # One sweep from each end reaches all spans.
        cost = sum(products[: max(span.start for span in self.spans)])
        cost += sum(products[min(span.stop for span in self.spans) :])
        peak = max(self.boundaries)
        # Within its span, a polynomial holds a boundary for each of its coefficients so far.
        for polynomial, span in zip(self.polynomials, self.spans, strict=True):
            n_terms = dict(zip(polynomial.qubits, map(len, polynomial.factors), strict=True))
            n_held = 1
            for k in span:
                if self.tensors[k].is_measurement:
                    n_own = n_terms.get(self.tensors[k].qubits[0], 1)
                    n_held = min(polynomial.size, n_held * n_own)
                cost += n_held * products[k]
                peak = max(peak, n_held * self.boundaries[k + 1])
        return cost, peak


def _orders(tensors: list[Tensor], sizes: list[int]) -> Iterator[list[Tensor]]:
    """Orders in which to sweep, the simplest first.

    Each is an order of the two-qubit tensors. The others only lengthen a leg, and stay beside one.
    """
    links, groups = _link_pairs(tensors, sizes)
    by_qubit = sorted(range(len(tensors)), key=lambda index: tensors[index].qubits)

    def with_the_others(pairs: Sequence[int]) -> list[Tensor]:
        """Each pair with its group, and then the tensors of qubits that no pair touches."""
        indices = [index for pair in pairs for index in groups[pair]]
        return [tensors[index] for index in dict.fromkeys(indices + by_qubit)]

    along_qubits = sorted(links, key=lambda index: max(tensors[index].qubits))
    yield with_the_others(along_qubits)
    # Light cone by light cone: from the end, or from the middle for a circuit and its inverse.
    in_time = list(links)
    for split in (len(links), len(links) // 2):
        lowest = _lowest_reached(tensors, in_time[:split][::-1])
        lowest |= _lowest_reached(tensors, in_time[split:])
        yield with_the_others(sorted(in_time, key=lowest.__getitem__))
    greedy = _greedy(links, along_qubits)
    yield with_the_others(greedy)
    yield with_the_others(_greedy(links, greedy[::-1]))  # the first may have begun mid-chain


def _link_pairs(tensors: list[Tensor], sizes: list[int]) -> tuple[_Links, dict[int, list[int]]]:
    """The links between two-qubit tensors, and each one's group: itself and those on its legs."""
    ends: dict[int, list[int]] = defaultdict(list)  # each leg's earlier tensor, and its later one
    for index, tensor in enumerate(tensors):
        for leg in tensor.legs:
            if leg != NO_LEG:
                ends[leg].append(index)

    def follow(leg: int, forwards: bool) -> tuple[list[int], int | None]:
        """The one-qubit tensors along a leg, and the two-qubit tensor beyond them, if any."""
        run: list[int] = []
        while leg != NO_LEG:
            earlier, later = ends[leg]
            index = later if forwards else earlier
            if len(tensors[index].qubits) == 2:
                return run, index
            run.append(index)
            if tensors[index].is_measurement:
                break
            leg_out, leg_in = tensors[index].legs
            leg = leg_out if forwards else leg_in
        return run, None

    links: _Links = {}
    groups = {}
    for index, tensor in enumerate(tensors):
        if len(tensor.qubits) != 2:
            continue
        links[index] = []
        group = [index]
        for position, leg in enumerate(tensor.legs):
            goes_out = position < 2
            run, neighbour = follow(leg, forwards=goes_out)
            if neighbour is not None:
                links[index].append((neighbour, math.log2(sizes[leg])))
            leads_from_start = neighbour is None and not goes_out
            if leads_from_start:
                group = [*reversed(run), *group]
            else:
                group.extend(run)
        groups[index] = group
    return links, groups


def _lowest_reached(tensors: list[Tensor], outwards: list[int]) -> dict[int, int]:
    """For each tensor, the lowest qubit in whose light cone it lies.

    The cones spread through the tensors in the order of `outwards`.
    """
    by_qubit: dict[int, int] = {}
    lowest = {}
    for index in outwards:
        qubits = tensors[index].qubits
        lowest[index] = min(by_qubit.get(qubit, qubit) for qubit in qubits)
        by_qubit |= dict.fromkeys(qubits, lowest[index])
    return lowest


def _greedy(links: _Links, starts: list[int]) -> list[int]:
    """An order in which each next tensor is the neighbour that grows the boundary least.

    Of equals, it takes the one that has waited longest. With no neighbour left, it goes on from
    the next of `starts`.
    """
    growth = {index: sum(bits for _, bits in own) for index, own in links.items()}
    order: dict[int, None] = {}  # a set that keeps its order
    arrival: dict[int, int] = {}
    for start in starts:
        queue = [(0.0, 0, start)]
        while queue:
            _, _, index = heapq.heappop(queue)
            if index in order:
                continue
            order[index] = None
            for other, bits in links[index]:
                growth[other] -= 2 * bits  # it would close this leg, in place of opening it
                arrival.setdefault(other, len(arrival))
                heapq.heappush(queue, (round(growth[other], _GROWTH_DIGITS), arrival[other], other))
    return list(order)
