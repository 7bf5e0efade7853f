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
from qkern.backends.requests import NO_ROWS, Request, SamplingJob, overlap
from qkern.backends.scores import Score
from qkern.backends.simulator.noisy import NoisyJob
from qkern.circuits.circuit import Circuit, blank, extent
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import BARRIER, RESET, Operation, Operations
from qkern.circuits.routing import Routed, coupled_pairs, line_order, route_on_line
from qkern.circuits.scheduling import with_delays
from qkern.simulation.density.channels import GateNoise

_DENSE = 8
"""Groups of qubits that gates act on, for each qubit. No lattice of qubits has so many."""


class _Kind(NamedTuple):
    """What a request shares with those for some of its rows, and for other scales."""

    n_qubits: int
    operations: Operations
    measured: tuple[int, ...]
    mirrored: bool

    @classmethod
    def of(cls, request: Request) -> "_Kind":
        circuit = expand_preparations(request.encode(request.X[:1]))
        return cls(circuit.n_qubits, circuit.operations, request.qubits, request.mirrored)

    def sample(self) -> Circuit:
        """The whole circuit, as a device gets it."""
        circuit = blank(self.n_qubits, self.operations)
        return overlap(circuit, circuit) if self.mirrored else circuit


@dataclass(frozen=True, eq=False, repr=False)
class _Half(Circuit):
    """The first half of compute-uncompute. The second is routed on its own, and is no mirror."""

    second: Circuit

    def __getitem__(self, rows: Any) -> "_Half":
        return replace(self, angles=np.atleast_2d(self.angles[rows]), second=self.second[rows])

    def inverse(self) -> Circuit:
        return self.second


class _Placed(NamedTuple):
    """A routed circuit with its delays, on the numbers that the simulation gives its qubits."""

    routed: Routed
    n_qubits: int
    measured: tuple[int, ...]
    first: Operations
    second: Operations | None
    """What follows the barrier of compute-uncompute."""

    def encode(self, encode: Encode, X: Array) -> Circuit:
        given = expand_preparations(encode(X))
        whole = given if self.second is None else overlap(given, given)
        angles = self.routed.offsets + whole.angles @ self.routed.weights
        early, late = map(np.ascontiguousarray, np.hsplit(angles, [extent(self.first)[1]]))
        if self.second is None:
            return Circuit(self.n_qubits, self.first, early)
        return _Half(self.n_qubits, self.first, early, Circuit(self.n_qubits, self.second, late))


class PlacedJob(SamplingJob):
    def __init__(self, simulator: Any, requests: Sequence[Request]) -> None:
        noise, kinds = simulator.noise, list(map(_Kind.of, requests))
        if len({op.qubits for op in kinds[0].operations}) > _DENSE * kinds[0].n_qubits:
            # Routing takes long here and only adds gates, so what is too deep is refused first.
            NoisyJob(simulator.but(noise=Noise(two_qubit=0.01), random_state=0), requests)
        layout = _layout(noise, kinds[0])
        routes = {kind: _route(noise.device, kind, layout) for kind in kinds}
        qubits = _numbering(tuple(routes.values()))
        local = noise.on_qubits(qubits, {q for routed in routes.values() for q in routed.measured})
        gate_noise, paired = local.on_gates(len(qubits)), requests[0].left != NO_ROWS
        self.placed = {
            kind: _place(routed, qubits, gate_noise, kind.mirrored, paired)
            for kind, routed in routes.items()
        }
        self.runs = [(routes[kind], r.scale) for kind, r in zip(kinds, requests, strict=True)]
        self.job = NoisyJob(simulator.but(noise=local), list(map(self._request, requests)))

    def plan(self) -> Plan:
        layout = max((routed.qubits for routed, _ in self.runs), key=len)
        return replace(
            self.job.plan(),
            qubits=len(layout),
            depth=max(routed.depth * scale for routed, scale in self.runs),
            two_qubit_gates=max(routed.two_qubit_gates * scale for routed, scale in self.runs),
            layout=layout,
        )

    def run(self) -> None:
        self.job.run()

    def footprint(self) -> tuple[int, int, float]:
        return self.job.footprint()

    def averages(self, request: Request, score: Score) -> Estimate:
        return self.job.averages(self._request(request), score)

    def prepare(self, request: Request, score: Score) -> Any:
        return self.job.prepare(self._request(request), score)

    def overlaps(self, left: Any, right: Any) -> Callable[[slice, slice], Estimate]:
        return self.job.overlaps(left, right)

    def _request(self, request: Request) -> Request:
        placed = self.placed[_Kind.of(request)]
        encode = partial(placed.encode, request.encode)
        return request._replace(encode=encode, qubits=placed.measured)


def _layout(noise: Noise, kind: _Kind) -> tuple[int, ...] | None:
    """As on a device, the first circuit chooses the qubits for all of a job."""
    named = noise.named_qubits()
    if noise.device == LINE:
        return None
    if named is not None:
        require_width(kind.n_qubits, len(named), "this Noise's `qubits`")
        return named[: kind.n_qubits]
    require_width(kind.n_qubits, noise.coupling().n_qubits, "this Noise's device")
    return _best_layout(noise.device, kind)


@lru_cache(maxsize=64)
def _best_layout(device: str, kind: _Kind) -> tuple[int, ...] | None:
    import_extra("qiskit", "qiskit")
    from qkern.backends.device.replay import layout_on

    layout = layout_on(device, kind.sample())
    return None if layout is None else tuple(layout)


@lru_cache(maxsize=128)
def _route(device: str, kind: _Kind, layout: tuple[int, ...] | None) -> Routed:
    if device == LINE:
        return route_on_line(blank(kind.n_qubits, kind.operations), kind.measured, kind.mirrored)
    import_extra("qiskit", "qiskit")
    from qkern.backends.device.replay import route_on

    return route_on(device, kind.sample(), kind.measured, layout)


@lru_cache(maxsize=64)
def _numbering(routes: tuple[Routed, ...]) -> tuple[int, ...]:
    """The physical qubits in use, in an order in which a chain stays a chain."""
    qubits = list(dict.fromkeys(qubit for routed in routes for qubit in routed.qubits))
    pairs = [pair for routed in routes for pair in coupled_pairs(routed.operations)]
    return tuple(line_order(qubits, pairs)[0])


@lru_cache(maxsize=128)
def _place(
    routed: Routed, qubits: tuple[int, ...], noise: GateNoise, mirrored: bool, paired: bool
) -> _Placed:
    number = {qubit: k for k, qubit in enumerate(qubits)}.__getitem__
    operations = tuple(
        op._replace(qubits=tuple(map(number, op.qubits))) for op in routed.operations
    )
    if np.isfinite(noise.t2).any():
        operations = with_delays(operations, noise.duration)
    measured = tuple(map(number, routed.measured))
    if paired:
        # A kernel entry counts the bits that are set, so every qubit may be read, in any order,
        # once those that only helped with swaps are cleared.
        operations += tuple(Operation(RESET, (q,)) for q in range(len(qubits)) if q not in measured)
        measured = tuple(range(len(qubits)))
    if not mirrored:
        return _Placed(routed, len(qubits), measured, operations, None)
    barriers = [k for k, operation in enumerate(operations) if operation.name == BARRIER]
    middle = barriers[len(barriers) // 2]  # the map's own come once in each half
    return _Placed(routed, len(qubits), measured, operations[:middle], operations[middle + 1 :])
