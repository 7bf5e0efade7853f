"""Contracting noisy networks, for many rows side by side.

One sweep from each end serves all polynomials of a network. Each of them repeats only the tensors
from its first measurement to its last, so the means of all qubits take time linear in the width.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern.simulation.density.network import Network, Tensor
from qkern.simulation.density.observables import Polynomial, Transition
from qkern.simulation.simd import LANES, load, splat, store
from qkern.simulation.statevector.phase import unit_circle

WIDTH = 4 * LANES
"""The rows that are contracted side by side. A boundary has this many numbers at each place."""
_FIXED, _CLOSE = -1, -2
_TRACE = Transition(np.zeros(1, np.int64), np.zeros(1, np.int64), np.ones((1, 2)))
_TO_LETTERS = np.array([[0.5, 0.5], [0.5, -0.5]])


class Program(NamedTuple):
    steps: Array
    """For each: its column of angles, `_FIXED` or `_CLOSE`; where it reads and writes, and how much
    it writes; its first and end entry; and its first and end axis. One that closes a polynomial
    has, in place of entries, where the other boundary lies and its size."""
    places: Array
    """For each entry: where in the boundaries it reads and writes."""
    terms: Array
    axes: Array
    """For each leg that a step leaves alone: its size, and its stride before and after."""


class _Boundary(NamedTuple):
    """For each coefficient of a polynomial, `size` places, with a stride for each open leg."""

    address: int
    strides: dict[int, int]
    size: int = 1
    n_coefficients: int = 1


_EMPTY = _Boundary(0, {})


def places_needed(network: Network) -> int:
    """For the 1 that sweeps start from, three boundaries, and those kept from the far end."""
    stops = {span.stop for span in network.spans}
    return 1 + 3 * network.peak + sum(network.boundaries[stop] for stop in stops)


def compile_networks(networks: Sequence[Network]) -> Program:
    """The program that writes the mean coefficients of each polynomial in turn."""
    builder = _Builder()
    for network in networks:
        builder.add(network)
    places = np.vstack([np.empty((0, 2), np.int64), *builder.places])
    terms, axes = np.vstack([np.empty((0, 3)), *builder.terms]), np.array(builder.axes, np.int64)
    return Program(np.array(builder.steps, np.int64), places, terms, axes.reshape(-1, 3))


class _Builder:
    def __init__(self) -> None:
        self.steps: list[tuple[int, ...]] = []
        self.axes: list[tuple[int, int, int]] = []
        self.places: list[Array] = []
        self.terms: list[Array] = []
        self.n_entries = self.n_outputs = 0

    def add(self, network: Network) -> None:
        self.network, tensors, spans = network, network.tensors, network.spans
        stops, free = {span.stop for span in spans}, 1 + 3 * network.peak
        far = {len(tensors): (boundary := _EMPTY)}
        for k in reversed(range(min(stops), len(tensors))):
            address = free if k in stops else self._spare(boundary)
            far[k] = boundary = self._step(boundary, tensors[k], address)
            free += boundary.size * (k in stops)
        outputs = np.cumsum([self.n_outputs, *(each.size for each in network.polynomials)]).tolist()
        self.n_outputs, near, done = outputs[-1], _EMPTY, 0
        for index in sorted(range(len(spans)), key=lambda index: spans[index].start):
            span = spans[index]
            for tensor in tensors[done : span.start]:
                near = self._step(near, tensor, self._spare(near))
            boundary, done, own = near, span.start, tensors[span.start : span.stop]
            for tensor, transition in _with_transitions(own, network.polynomials[index]):
                boundary = self._step(boundary, tensor, self._spare(boundary, near), transition)
            written = outputs[index], boundary.n_coefficients
            other = far[span.stop].address, boundary.size
            self.steps.append((_CLOSE, boundary.address, *written, *other, 0, 0))

    def _spare(self, *in_use: _Boundary) -> int:
        slots = range(1, 1 + 3 * self.network.peak, self.network.peak)
        taken = [boundary.address for boundary in in_use]
        return next(slot for slot in slots if slot not in taken)

    def _step(
        self, old: _Boundary, tensor: Tensor, address: int, transition: Transition | None = None
    ) -> _Boundary:
        sizes, strides, size, first_axis = self.network.sizes, {}, 1, len(self.axes)
        for leg in sorted(old.strides.keys() ^ set(tensor.legs) - {-1}):
            strides[leg], size = size, size * sizes[leg]
            if leg in old.strides:
                self.axes.append((sizes[leg], old.strides[leg], strides[leg]))
        places = tensor.places @ [(old.strides.get(k, 0), strides.get(k, 0)) for k in tensor.legs]
        terms, n_coefficients = tensor.terms, old.n_coefficients
        if transition is None and n_coefficients > 1:
            self.axes.append((n_coefficients, old.size, size))
        if terms is None:
            source, target, weights = transition or _TRACE
            weights = weights @ _TO_LETTERS[:, : len(places)]
            move, letter = np.nonzero(weights)
            places = places[letter] + np.stack([source * old.size, target * size], axis=1)[move]
            terms = weights[move, letter, None] * [1.0, 0, 0]
            n_coefficients = int(target.max()) + 1 if transition else n_coefficients
        self.places.append(places)
        self.terms.append(terms)
        self.n_entries += len(places)
        entries = self.n_entries - len(places), self.n_entries
        addresses = old.address, address, n_coefficients * size
        self.steps.append((tensor.column, *addresses, *entries, first_axis, len(self.axes)))
        return _Boundary(address, strides, size, n_coefficients)


def _with_transitions(
    tensors: list[Tensor], polynomial: Polynomial
) -> Iterator[tuple[Tensor, Transition | None]]:
    """The measurement of a qubit outside the polynomial is a trace, and has none."""
    qubits = set(polynomial.qubits)
    is_own = [tensor.terms is None and tensor.qubits[0] in qubits for tensor in tensors]
    order = [tensor.qubits[0] for tensor, own in zip(tensors, is_own, strict=True) if own]
    transitions = polynomial.transitions(order)
    for tensor, own in zip(tensors, is_own, strict=True):
        yield tensor, next(transitions) if own else None


@compiled
def contract(
    steps: Array,
    places: Array,
    terms: Array,
    axes: Array,
    left: Array,
    right: Array,
    pairs: Array,
    memory: Array,
    bases: Array,
    out: Array,
) -> None:
    """Run the steps for each pair of a left and a right row, whose angles follow one another.

    `memory` has a row of WIDTH numbers for each place, and a last row to work in. `out` has a row
    for each coefficient, and is padded to a multiple of WIDTH.
    """
    memory[0] = 1
    work, n_left = (len(memory) - 1) * WIDTH, left.shape[1]
    for top in range(0, len(pairs), WIDTH):
        for step in range(len(steps)):
            column, source, target, size, begin, end, first_axis, end_axis = steps[step]
            if column == _CLOSE:
                for part in range(0, WIDTH, LANES):
                    for coefficient in range(size):
                        total, start = splat(memory, 0.0), source + coefficient * end
                        for k in range(end):
                            other = load(memory, (begin + k) * WIDTH + part)
                            total += load(memory, (start + k) * WIDTH + part) * other
                        store(out, (target + coefficient) * out.shape[1] + top + part, total)
                continue
            if column != _FIXED:
                for lane in range(WIDTH):
                    row, partner = pairs[min(top + lane, len(pairs) - 1)]
                    angle = (
                        left[row, column] if column < n_left else right[partner, column - n_left]
                    )
                    memory[-1, lane] = angle * (0.5 / math.pi)
                cos0, sin0 = unit_circle(load(memory, work))
                cos1, sin1 = unit_circle(load(memory, work + LANES))
                cos2, sin2 = unit_circle(load(memory, work + 2 * LANES))
                cos3, sin3 = unit_circle(load(memory, work + 3 * LANES))
            else:
                cos0 = cos1 = cos2 = cos3 = sin0 = sin1 = sin2 = sin3 = splat(memory, 0.0)
            bases[0, 0], bases[0, 1], count = source * WIDTH, target * WIDTH, 1
            for axis in range(first_axis, end_axis):
                for k in range(count, count * axes[axis, 0]):
                    bases[k, 0] = bases[k - count, 0] + axes[axis, 1] * WIDTH
                    bases[k, 1] = bases[k - count, 1] + axes[axis, 2] * WIDTH
                count *= axes[axis, 0]
            for at in range(target * WIDTH, (target + size) * WIDTH, LANES):
                store(memory, at, 0.0)
            for entry in range(begin, end):
                a, b, c = terms[entry, 0], terms[entry, 1], terms[entry, 2]
                f0, f1 = cos0 * b + a + sin0 * c, cos1 * b + a + sin1 * c
                f2, f3 = cos2 * b + a + sin2 * c, cos3 * b + a + sin3 * c
                read, written = places[entry, 0] * WIDTH, places[entry, 1] * WIDTH
                for k in range(count):
                    i, j = bases[k, 0] + read, bases[k, 1] + written
                    store(memory, j, load(memory, j) + f0 * load(memory, i))
                    i, j = i + LANES, j + LANES
                    store(memory, j, load(memory, j) + f1 * load(memory, i))
                    i, j = i + LANES, j + LANES
                    store(memory, j, load(memory, j) + f2 * load(memory, i))
                    i, j = i + LANES, j + LANES
                    store(memory, j, load(memory, j) + f3 * load(memory, i))
