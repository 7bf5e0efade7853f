"""Simulating a device: its qubits, its routing and its schedule, in front of `NoisyJob`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern.backends.coupling import require_width
from qkern.backends.jobs import Encode, Estimate
from qkern.backends.noise import LINE, Noise
from qkern.backends.plan import Plan
from qkern.backends.requests import Footprint, Request, SamplingJob, overlap
from qkern.backends.scores import Score
from qkern.backends.simulator.noisy import NoisyJob, NoisyStates
from qkern.backends.simulator.settings import SimulatorSettings
from qkern.circuits.circuit import Circuit, blank, extent
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import BARRIER, RESET, Operation, Operations
from qkern.circuits.routing import Routed, coupled_pairs, line_order, route_on_line
from qkern.circuits.scheduling import with_delays
from qkern.simulation.density.channels import GateNoise

_DENSE_GROUPS_PER_QUBIT = 8
"""A circuit is dense if its gates act on more different groups of qubits than this, per qubit.

No device's lattice has this many: a square one has 3, the qubit itself and two couplers.
"""
_STAND_IN_NOISE = Noise(two_qubit=0.01)
"""Any noise on gates, for asking whether some engine could take a circuit at all."""


class _CircuitShape(NamedTuple):
    """All that routing depends on. A request shares it with its tiles and its other scales."""

    n_qubits: int
    operations: Operations
    measured: tuple[int, ...]
    mirrored: bool

    @classmethod
    def of(cls, request: Request) -> "_CircuitShape":
        circuit = expand_preparations(request.encode(request.X[:1]))
        return cls(
            n_qubits=circuit.n_qubits,
            operations=circuit.operations,
            measured=request.qubits,
            mirrored=request.mirrored,
        )

    def whole_circuit(self) -> Circuit:
        """The circuit as a device gets it, with its inverse if it is mirrored, and blank angles."""
        circuit = blank(self.n_qubits, self.operations)
        return overlap(circuit, circuit) if self.mirrored else circuit

    def is_dense(self) -> bool:
        """Whether it couples far more pairs than a device does, so that routing takes long."""
        n_groups = len({operation.qubits for operation in self.operations})
        return n_groups > _DENSE_GROUPS_PER_QUBIT * self.n_qubits


@dataclass(frozen=True, eq=False, repr=False)
class _ComputeHalf(Circuit):
    """The first half of a routed compute-uncompute circuit, whose `inverse` is the second half.

    Routing treats the halves differently, so the second is no mirror image of the first.
    """

    uncompute: Circuit

    def __getitem__(self, rows: Any) -> "_ComputeHalf":
        angles = np.atleast_2d(self.angles[rows])
        return replace(self, angles=angles, uncompute=self.uncompute[rows])

    def inverse(self) -> Circuit:
        return self.uncompute


class _PlacedCircuit(NamedTuple):
    """A routed circuit with its delays, on the numbers that the simulation gives its qubits."""

    routed: Routed
    n_qubits: int
    measured: tuple[int, ...]
    compute: Operations
    uncompute: Operations | None
    """What follows the barrier, if the circuit is mirrored."""

    def for_rows(self, encode_logical: Encode, X: Array) -> Circuit:
        """The placed circuits of the rows X. `encode_logical` gives them before any routing."""
        logical = expand_preparations(encode_logical(X))
        if self.uncompute is not None:
            # The routed angles are linear in those of the whole compute-uncompute circuit.
            # Following each row by its own inverse gives it the angles for both halves. `NoisyJob`
            # later joins one row's first half to another's second.
            logical = overlap(logical, logical)
        angles = self.routed.offsets + logical.angles @ self.routed.weights
        n_compute_angles = extent(self.compute).n_columns
        compute_angles = np.ascontiguousarray(angles[:, :n_compute_angles])
        if self.uncompute is None:
            return Circuit(self.n_qubits, self.compute, compute_angles)
        uncompute_angles = np.ascontiguousarray(angles[:, n_compute_angles:])
        uncompute = Circuit(self.n_qubits, self.uncompute, uncompute_angles)
        return _ComputeHalf(self.n_qubits, self.compute, compute_angles, uncompute)


class PlacedJob(SamplingJob):
    """Requests as a device would run them: routed on its qubits, with idle time, and with noise.

    It rewrites each request for a `NoisyJob` on the physical qubits that are in use.
    """

    def __init__(
        self, settings: SimulatorSettings, noise: Noise, requests: Sequence[Request]
    ) -> None:
        shapes = [_CircuitShape.of(request) for request in requests]
        if shapes[0].is_dense():
            # Routing only adds gates, so this refuses what is too deep before the long wait.
            NoisyJob(settings._replace(random_state=0), _STAND_IN_NOISE, requests)

        layout = _layout(noise, shapes[0])
        routes = {shape: _route(noise.device, shape, layout) for shape in shapes}
        self.routes_and_scales = [
            (routes[shape], request.scale) for shape, request in zip(shapes, requests, strict=True)
        ]
        qubits = _qubits_in_use(tuple(routes.values()))
        measured = {qubit for routed in routes.values() for qubit in routed.measured}
        local_noise = noise.on_qubits(qubits, measured)
        gate_noise = local_noise.on_gates(len(qubits))
        self.placed = {
            shape: _place(routed, qubits, gate_noise, shape.mirrored, requests[0].has_pairs)
            for shape, routed in routes.items()
        }
        self.job = NoisyJob(
            settings, local_noise, [self._placed_request(each) for each in requests]
        )

    def plan(self) -> Plan:
        runs = self.routes_and_scales
        layout = max((routed.qubits for routed, _ in runs), key=len)
        return replace(
            self.job.plan(),
            qubits=len(layout),
            depth=max(routed.depth * scale for routed, scale in runs),
            two_qubit_gates=max(routed.two_qubit_gates * scale for routed, scale in runs),
            layout=layout,
        )

    def run(self) -> None:
        self.job.run()

    def footprint(self) -> Footprint:
        return self.job.footprint()

    def averages(self, request: Request, score: Score) -> Estimate:
        return self.job.averages(self._placed_request(request), score)

    def prepare(self, request: Request, score: Score) -> NoisyStates:
        return self.job.prepare(self._placed_request(request), score)

    def overlaps(self, left: NoisyStates, right: NoisyStates) -> Callable[[slice, slice], Estimate]:
        return self.job.overlaps(left, right)

    def _placed_request(self, request: Request) -> Request:
        """The same request for the routed circuits, measured where their qubits end."""
        placed = self.placed[_CircuitShape.of(request)]
        encode = partial(placed.for_rows, request.encode)
        return request._replace(encode=encode, qubits=placed.measured)


def _layout(noise: Noise, shape: _CircuitShape) -> tuple[int, ...] | None:
    """The physical qubit on which each of ours starts, or None if routing is to choose.

    As on a device, the first circuit chooses the qubits for all of a job.
    """
    named = noise.named_qubits()
    if noise.device == LINE:
        return None
    if named is not None:
        require_width(shape.n_qubits, len(named), "this Noise's `qubits`")
        return named[: shape.n_qubits]
    require_width(shape.n_qubits, noise.coupling().n_qubits, "this Noise's device")
    return _best_layout(noise.device, shape)


@lru_cache(maxsize=64)
def _best_layout(device: str, shape: _CircuitShape) -> tuple[int, ...] | None:
    """The layout that `QiskitBackend` would choose on the described device."""
    import_extra("qiskit", "qiskit")
    from qkern.backends.device.offline_transpile import layout_on

    layout = layout_on(device, shape.whole_circuit())
    return None if layout is None else tuple(layout)


@lru_cache(maxsize=128)
def _route(device: str, shape: _CircuitShape, layout: tuple[int, ...] | None) -> Routed:
    """The circuit in a device's gates and with its swaps. A line needs no Qiskit for that."""
    if device == LINE:
        circuit = blank(shape.n_qubits, shape.operations)
        return route_on_line(circuit, shape.measured, shape.mirrored)
    import_extra("qiskit", "qiskit")
    from qkern.backends.device.offline_transpile import route_on

    return route_on(device, shape.whole_circuit(), shape.measured, layout)


@lru_cache(maxsize=64)
def _qubits_in_use(routes: tuple[Routed, ...]) -> tuple[int, ...]:
    """The physical qubits of any of the routes, in an order in which a chain stays a chain."""
    qubits = list(dict.fromkeys(qubit for routed in routes for qubit in routed.qubits))
    pairs = [pair for routed in routes for pair in coupled_pairs(routed.operations)]
    ordered, _is_chain = line_order(qubits, pairs)
    return tuple(ordered)


@lru_cache(maxsize=128)
def _place(
    routed: Routed, qubits: tuple[int, ...], noise: GateNoise, mirrored: bool, paired: bool
) -> _PlacedCircuit:
    """Renumber a routed circuit's qubits by their places in `qubits`, and add its idle time."""
    number_of = {qubit: number for number, qubit in enumerate(qubits)}
    operations = tuple(
        operation._replace(qubits=tuple(number_of[qubit] for qubit in operation.qubits))
        for operation in routed.operations
    )
    if np.isfinite(noise.t2).any():  # without relaxation, waiting does no harm
        operations = with_delays(operations, noise.duration)
    measured = tuple(number_of[qubit] for qubit in routed.measured)
    if paired:
        # A kernel entry counts the bits that are set, so every qubit may be read, in any order,
        # once those that only helped with swaps are cleared.
        ancillas = [qubit for qubit in range(len(qubits)) if qubit not in measured]
        operations += tuple(Operation(RESET, (qubit,)) for qubit in ancillas)
        measured = tuple(range(len(qubits)))
    uncompute = None
    if mirrored:
        operations, uncompute = _split_at_middle_barrier(operations)
    return _PlacedCircuit(
        routed=routed,
        n_qubits=len(qubits),
        measured=measured,
        compute=operations,
        uncompute=uncompute,
    )


def _split_at_middle_barrier(operations: Operations) -> tuple[Operations, Operations]:
    """The two halves of compute-uncompute. A map's own barriers come once in each half."""
    barriers = [index for index, operation in enumerate(operations) if operation.name == BARRIER]
    middle = barriers[len(barriers) // 2]
    return operations[:middle], operations[middle + 1 :]
