"""Raw averages from a simulation of noise."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.memory import rows_at_once
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import sampling
from qkern.backends.jobs import Estimate
from qkern.backends.plan import Plan
from qkern.backends.requests import NO_ROWS, Request, SamplingJob
from qkern.backends.scores import Score, each_z, within_flips
from qkern.backends.simulator.draws import Draw, Scoring, scoring_of
from qkern.backends.simulator.engines import choose_engine, explain
from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import NoisyEngine, Workload

_ALL_ZEROS = partial(within_flips, 0)


class _NoisyStates(NamedTuple):
    engine: NoisyEngine
    states: Any
    keys: Array
    draw: Draw
    n_means: int


class NoisyJob(SamplingJob):
    def __init__(self, simulator: Any, requests: Sequence[Request]) -> None:
        self.requests, self.noise, self.shots = requests, simulator._part("noise"), simulator.shots
        self.seed, first = sampling.seed_from(simulator.random_state), requests[0]
        sample = first.encode(first.X[:1])
        self.workload = simulator._workload(
            sample,
            len(first.X),
            measured=first.qubits,
            noise=self.noise.on_gates(sample.n_qubits),
            rows_held=1,
        )
        self._scorings: dict[tuple[Score, tuple[int, ...], bool], Scoring] = {}
        # Every request gets its engine now, so one that is too deep is refused before any runs.
        self.engines = [choose_engine(self._typical(first))]
        method = self.workload.method if first.left == NO_ROWS else self.engines[0].option
        for request in requests[1:]:
            self.engines.append(choose_engine(self._typical(request)._replace(method=method)))

    def plan(self) -> Plan:
        plan = sum(map(self._plan, self.requests, self.engines), Plan(""))
        peaks = (
            engine.scratch_bytes
            + engine.row_bytes * min(self.workload.n_states, rows_at_once(engine.row_bytes))
            for engine in self.engines
        )
        return replace(plan, memory_bytes=max(peaks))

    def run(self) -> None:
        """Each part is simulated when it is read."""

    def footprint(self) -> tuple[int, int, float]:
        copies = self._copies(self._scoring(self.requests[0], _ALL_ZEROS))
        row_bytes = copies * max(engine.row_bytes for engine in self.engines)
        scratch_bytes = max(engine.scratch_bytes for engine in self.engines)
        return row_bytes, scratch_bytes, sum(engine.seconds(0, 1) for engine in self.engines)

    def averages(self, request: Request, score: Score) -> Estimate:
        scoring = self._scoring(request, score)
        engine = choose_engine(self._alone(request, scoring))
        result = np.empty((2, len(request.X), len(scoring.draws)))
        blocks = spans(len(request.X), rows_at_once(engine.row_bytes + 32 * request.X.shape[1]))
        for rows in track(blocks, "Simulating noise"):
            circuit = request.circuit(rows)
            means, keys = engine.measure(circuit).T, self._keys(request, circuit)
            for index, (draw, own) in enumerate(scoring.draws):
                result[:, rows, index] = draw(means[own], keys + index, self.shots)
        return Estimate(*result)

    def prepare(self, request: Request, score: Score) -> _NoisyStates:
        circuit, scoring = request.encode(request.X), self._scoring(request, score)
        # All tiles take one method, since the states of two could not be paired.
        workload = self._paired(request, scoring, len(circuit) ** 2)
        engine = choose_engine(workload._replace(method=self.engines[0].option))
        [(draw, _)], keys = scoring.draws, self._keys(request, circuit)
        return _NoisyStates(engine, engine.prepare(circuit), keys, draw, workload.n_values)

    def overlaps(
        self, left: _NoisyStates, right: _NoisyStates
    ) -> Callable[[slice, slice], Estimate]:
        means = np.empty((right.n_means, len(left.keys), len(right.keys)))
        right.engine.fidelities(left.states, right.states, means)

        def tile(rows: slice, columns: slice) -> Estimate:
            keys = sampling.pair_keys(left.keys[rows], right.keys[columns])
            return right.draw(means[:, rows, columns], keys, self.shots)

        return tile

    def _typical(self, request: Request) -> Workload:
        """The score is not yet known, so the usual one stands for it."""
        if request.left == NO_ROWS:
            return self._alone(request, self._scoring(request, each_z))
        return self._paired(request, self._scoring(request, _ALL_ZEROS), _count(request))

    def _alone(self, request: Request, scoring: Scoring) -> Workload:
        return self.workload._replace(
            sample=request.circuit(slice(1)),
            n_states=len(request.X),
            measured=request.qubits,
            noise_scale=request.scale,
            observables=scoring.observables,
        )

    def _paired(self, request: Request, scoring: Scoring, n_pairs: int) -> Workload:
        return self.workload._replace(
            n_pairs=n_pairs,
            noise_scale=request.scale,
            observables=scoring.observables,
            rows_held=2 * self._copies(scoring),
        )

    def _copies(self, scoring: Scoring) -> int:
        """A row is held at each scale: forwards, and backwards for each mean."""
        return len(self.requests) * (1 + sum(len(own) for _, own in scoring.draws))

    def _scoring(self, request: Request, score: Score) -> Scoring:
        qubits = request.qubits
        if (key := (score, qubits, request.calibrated)) not in self._scorings:
            confusion = self.noise.confusion(max(qubits) + 1)[list(qubits)]
            self._scorings[key] = scoring_of(*key, confusion, bool(self.shots))
        return self._scorings[key]

    def _keys(self, request: Request, circuit: Circuit) -> Array:
        context = (request.draw, request.scale, *request.qubits)
        salt = sampling.salt(self.seed, circuit.operations, *context)
        return sampling.row_keys(circuit.angles, salt)

    def _plan(self, request: Request, engine: NoisyEngine) -> Plan:
        method = engine.method, explain(engine, self.workload)
        plan = Plan.of(request.circuit(slice(1)), *method, _count(request), self.shots)
        depth, gates = plan.depth * request.scale, plan.two_qubit_gates * request.scale
        return replace(plan, depth=depth, two_qubit_gates=gates)


def _count(request: Request) -> int:
    """The circuits that it runs."""
    rows = range(len(request.X))
    alone, left, right = rows[request.alone], rows[request.left], rows[request.right]
    if left == right:  # then the left rows that run alone are on the diagonal
        return len(left) * (len(left) + 1) // 2 + len(alone[max(0, len(left) - alone.start) :])
    return len(left) * len(right) + len(alone)
