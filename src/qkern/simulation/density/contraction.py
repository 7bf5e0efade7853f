"""Contracting noisy networks, for many rows side by side.

One sweep from each end serves all polynomials of a network. Each of them repeats only the tensors
from its first measurement to its last, so the means of all qubits take time linear in the width.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array
from qkern.simulation.density.network import NO_LEG, NoisyNetwork, Tensor
from qkern.simulation.density.observables import WALSH, Polynomial, Transition
from qkern.simulation.density.program import NO_ANGLE
from qkern.simulation.simd import LANES, load, splat, store
from qkern.simulation.statevector.phase import unit_circle

WIDTH = 4 * LANES
"""The rows that are contracted side by side. A boundary has this many numbers at each place."""
N_WORKING_BOUNDARIES = 3
"""The boundaries in use at once: the sweep's own, and one step's input and output."""
_CLOSE = -2
"""In place of a step's column: it joins two boundaries into a polynomial's coefficients."""
_TRACE = Transition(
    source=np.zeros(1, np.int64), target=np.zeros(1, np.int64), weights=np.ones((1, 2))
)
"""The measurement of a qubit outside the polynomial: both outcomes count 1."""


class ContractionProgram(NamedTuple):
    """Sweeps over networks as flat arrays. Addresses count the places of one memory."""

    steps: Array
    """A row for each `_TensorStep` or `_ClosingStep`."""
    places: Array
    """For each entry of a tensor: where in the boundaries it reads and writes."""
    terms: Array
    """For each entry: a, b and c of a + b·cos(angle) + c·sin(angle)."""
    axes: Array
    """For each leg that a step leaves alone: its size, and its stride before and after."""


class _TensorStep(NamedTuple):
    """A step that multiplies the boundary at `source` by a tensor, and writes it at `target`."""

    column: int
    source: int
    target: int
    size: int
    first_entry: int
    end_entry: int
    first_axis: int
    end_axis: int


class _ClosingStep(NamedTuple):
    """A step that takes the dot product of each coefficient's boundary with the far one."""

    column: int
    source: int
    first_output: int
    n_coefficients: int
    far_address: int
    boundary_size: int
    first_axis: int = 0
    end_axis: int = 0


class _Boundary(NamedTuple):
    """A boundary in memory: `size` places for each coefficient, with a stride for each open leg."""

    address: int
    strides: dict[int, int]
    size: int = 1
    n_coefficients: int = 1


_EMPTY = _Boundary(address=0, strides={})
"""The boundary before any tensor: the 1 at the start of the memory."""


def places_needed(network: NoisyNetwork) -> int:
    """The places of memory that a network takes, with the boundaries kept from its far end."""
    stops = {span.stop for span in network.spans}
    return _first_kept_address(network) + sum(network.boundaries[stop] for stop in stops)


def _first_kept_address(network: NoisyNetwork) -> int:
    """The memory holds the 1 that sweeps start from, the working boundaries, and then the kept."""
    return 1 + N_WORKING_BOUNDARIES * network.peak


def compile_networks(networks: Sequence[NoisyNetwork]) -> ContractionProgram:
    """The program that writes the mean coefficients of each polynomial in turn."""
    builder = _ProgramBuilder()
    for network in networks:
        builder.add(network)
    return ContractionProgram(
        steps=np.array(builder.steps, np.int64),
        places=np.vstack([np.empty((0, 2), np.int64), *builder.places]),
        terms=np.vstack([np.empty((0, 3)), *builder.terms]),
        axes=np.array(builder.axes, np.int64).reshape(-1, 3),
    )


class _ProgramBuilder:
    """Collects the rows of a `ContractionProgram`, one network after another."""

    network: NoisyNetwork
    """The network that is being added."""

    def __init__(self) -> None:
        self.steps: list[_TensorStep | _ClosingStep] = []
        self.axes: list[tuple[int, int, int]] = []
        self.places: list[Array] = []
        self.terms: list[Array] = []
        self.n_entries = 0
        self.n_outputs = 0

    def add(self, network: NoisyNetwork) -> None:
        """Add a sweep from the far end, and one from the near end that stops at each span."""
        self.network = network
        spans = network.spans
        far = self._sweep_from_far_end()
        sizes = (polynomial.size for polynomial in network.polynomials)
        first_outputs = list(accumulate(sizes, initial=self.n_outputs))
        self.n_outputs = first_outputs[-1]
        near = _EMPTY
        n_swept = 0
        for index in sorted(range(len(spans)), key=lambda index: spans[index].start):
            span = spans[index]
            for tensor in network.tensors[n_swept : span.start]:
                near = self._add_step(near, tensor, self._spare_address(near))
            n_swept = span.start
            boundary = self._sweep_span(near, span, network.polynomials[index])
            self.steps.append(
                _ClosingStep(
                    column=_CLOSE,
                    source=boundary.address,
                    first_output=first_outputs[index],
                    n_coefficients=boundary.n_coefficients,
                    far_address=far[span.stop].address,
                    boundary_size=boundary.size,
                )
            )

    def _sweep_from_far_end(self) -> dict[int, _Boundary]:
        """Add a backward sweep, and give the boundaries that it keeps, at the end of each span."""
        tensors = self.network.tensors
        stops = {span.stop for span in self.network.spans}
        free_address = _first_kept_address(self.network)
        boundary = _EMPTY
        kept = {len(tensors): boundary}
        for k in reversed(range(min(stops), len(tensors))):
            if k in stops:
                boundary = self._add_step(boundary, tensors[k], free_address)
                kept[k] = boundary
                free_address += boundary.size
            else:
                boundary = self._add_step(boundary, tensors[k], self._spare_address(boundary))
        return kept

    def _sweep_span(self, near: _Boundary, span: range, polynomial: Polynomial) -> _Boundary:
        """Add the steps through a polynomial's span. `near` is left intact for the next one."""
        tensors = self.network.tensors[span.start : span.stop]
        boundary = near
        for tensor, transition in _with_transitions(tensors, polynomial):
            address = self._spare_address(boundary, near)
            boundary = self._add_step(boundary, tensor, address, transition)
        return boundary

    def _spare_address(self, *in_use: _Boundary) -> int:
        """The address of a working boundary other than these."""
        addresses = range(1, _first_kept_address(self.network), self.network.peak)
        taken = [boundary.address for boundary in in_use]
        return next(address for address in addresses if address not in taken)

    def _add_step(
        self, old: _Boundary, tensor: Tensor, address: int, transition: Transition | None = None
    ) -> _Boundary:
        """Add the step that multiplies a boundary by a tensor. The new one is at `address`."""
        first_axis = len(self.axes)
        strides, size = self._add_axes(old, tensor)
        # A leg that the tensor closes has only an old stride, and one that it opens a new one.
        leg_strides = [(old.strides.get(leg, 0), strides.get(leg, 0)) for leg in tensor.legs]
        places = tensor.places @ leg_strides
        if transition is None:
            n_coefficients = old.n_coefficients
            if n_coefficients > 1:  # they pass through the step, as a leg does
                self.axes.append((n_coefficients, old.size, size))
        else:
            n_coefficients = int(transition.target.max()) + 1
        terms = tensor.terms
        if terms is None:
            moves = _TRACE if transition is None else transition
            places, terms = _measurement_entries(places, moves, old.size, size)
        self.places.append(places)
        self.terms.append(terms)
        self.steps.append(
            _TensorStep(
                column=tensor.column,
                source=old.address,
                target=address,
                size=n_coefficients * size,
                first_entry=self.n_entries,
                end_entry=self.n_entries + len(places),
                first_axis=first_axis,
                end_axis=len(self.axes),
            )
        )
        self.n_entries += len(places)
        return _Boundary(address, strides, size, n_coefficients)

    def _add_axes(self, old: _Boundary, tensor: Tensor) -> tuple[dict[int, int], int]:
        """The strides and size of the boundary after a tensor. Each passing leg adds an axis."""
        own_legs = set(tensor.legs) - {NO_LEG}
        strides = {}
        size = 1
        for leg in sorted(own_legs.symmetric_difference(old.strides)):
            strides[leg] = size
            size *= self.network.sizes[leg]
            if leg in old.strides:
                self.axes.append((self.network.sizes[leg], old.strides[leg], strides[leg]))
        return strides, size


def _measurement_entries(
    letter_places: Array, transition: Transition, old_size: int, new_size: int
) -> tuple[Array, Array]:
    """The places and terms of a measurement: one for each move of a coefficient, and letter.

    `letter_places` says where I, and Z if the leg has it, are read and written in one boundary.
    """
    by_letter = transition.weights @ WALSH[:, : len(letter_places)]
    move, letter = np.nonzero(by_letter)
    shifts = np.stack([transition.source * old_size, transition.target * new_size], axis=1)
    terms = by_letter[move, letter, None] * [1.0, 0, 0]  # constants, with no cosine or sine
    return letter_places[letter] + shifts[move], terms


def _with_transitions(
    tensors: list[Tensor], polynomial: Polynomial
) -> Iterator[tuple[Tensor, Transition | None]]:
    """Each tensor, with its transition if it measures a qubit of the polynomial."""
    qubits = set(polynomial.qubits)
    is_own = [tensor.is_measurement and tensor.qubits[0] in qubits for tensor in tensors]
    order = [tensor.qubits[0] for tensor, own in zip(tensors, is_own, strict=True) if own]
    transitions = polynomial.transitions(order)
    for tensor, own in zip(tensors, is_own, strict=True):
        yield tensor, next(transitions) if own else None


@inlined
def _store_dot_products(
    memory: Array, near: int, far: int, size: int, n_coefficients: int, out: Array, at: int
) -> None:
    """Write the dot product of each coefficient's boundary, from `near` on, with that at `far`.

    They go down the rows of `out`, from its flat index `at`.
    """
    for part in range(0, WIDTH, LANES):
        for coefficient in range(n_coefficients):
            start = near + coefficient * size
            total = splat(memory, 0.0)
            for k in range(size):
                other = load(memory, (far + k) * WIDTH + part)
                total += load(memory, (start + k) * WIDTH + part) * other
            store(out, at + coefficient * out.shape[1] + part, total)


@inlined
def _list_bases(
    axes: Array, first_axis: int, end_axis: int, source: int, target: int, bases: Array
) -> int:
    """List where a step reads and writes, for each choice on its passing legs, and count them."""
    bases[0, 0] = source * WIDTH
    bases[0, 1] = target * WIDTH
    count = 1
    for axis in range(first_axis, end_axis):
        for k in range(count, count * axes[axis, 0]):
            bases[k, 0] = bases[k - count, 0] + axes[axis, 1] * WIDTH
            bases[k, 1] = bases[k - count, 1] + axes[axis, 2] * WIDTH
        count *= axes[axis, 0]
    return count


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
    """Run the steps of a `ContractionProgram` for each pair of a left and a right row.

    A pair's columns of angles are those of its row in `left`, and then of its row in `right`. WIDTH
    pairs run side by side, so each entry of a sparse tensor is one multiply-add of four vectors.

    `memory` has a row of WIDTH numbers for each place, and a last row to work in. `bases` is room
    for two addresses a place. `out` has a row for each coefficient and a column for each pair, and
    is padded to a multiple of WIDTH.
    """
    memory[0] = 1
    work = (len(memory) - 1) * WIDTH
    n_left = left.shape[1]
    for top in range(0, len(pairs), WIDTH):
        for step in range(len(steps)):
            if steps[step, 0] == _CLOSE:
                _, near, first_output, n_coefficients, far, size, _, _ = steps[step]
                at = first_output * out.shape[1] + top
                _store_dot_products(memory, near, far, size, n_coefficients, out, at)
                continue
            column, source, target, size, begin, end, first_axis, end_axis = steps[step]
            if column != NO_ANGLE:
                for lane in range(WIDTH):
                    row, partner = pairs[min(top + lane, len(pairs) - 1)]
                    if column < n_left:
                        angle = left[row, column]
                    else:
                        angle = right[partner, column - n_left]
                    memory[-1, lane] = angle * (0.5 / math.pi)
                cos0, sin0 = unit_circle(load(memory, work))
                cos1, sin1 = unit_circle(load(memory, work + LANES))
                cos2, sin2 = unit_circle(load(memory, work + 2 * LANES))
                cos3, sin3 = unit_circle(load(memory, work + 3 * LANES))
            else:
                cos0 = cos1 = cos2 = cos3 = sin0 = sin1 = sin2 = sin3 = splat(memory, 0.0)
            count = _list_bases(axes, first_axis, end_axis, source, target, bases)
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
