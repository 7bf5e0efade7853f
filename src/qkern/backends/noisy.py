"""Raw averages from a simulation of noise."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.memory import rows_at_once
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import sampling
from qkern.backends.engines import choose_engine, explain
from qkern.backends.jobs import Estimate
from qkern.backends.mitigation import undo_readout
from qkern.backends.plan import Plan
from qkern.backends.requests import Request, SamplingJob
from qkern.backends.scores import Score, as_seen
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import on_each_qubit
from qkern.simulation.engine import OverlapEngine

_MOST_LEVELS = 16


class _NoisyStates(NamedTuple):
    engine: OverlapEngine
    states: Any
    keys: Array
    values: Array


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
        self.engine = choose_engine(self.workload)

    def plan(self) -> Plan:
        plan = sum(map(self._plan, self.requests), Plan(""))
        n_rows = min(self.workload.n_states, rows_at_once(self.engine.row_bytes))
        peak = self.engine.scratch_bytes + n_rows * self.engine.row_bytes
        return replace(plan, memory_bytes=peak)

    def run(self) -> None:
        """Each part is simulated when it is read."""

    def footprint(self) -> tuple[int, int, float]:
        first, n_observables = self.requests[0], 1
        if self.shots and first.calibrated:
            n_qubits, alike = len(first.qubits), np.ndim(self.noise.readout) == 0
            n_observables = n_qubits if alike else min(2**n_qubits, _MOST_LEVELS) - 1
        copies = len(self.requests) * (1 + n_observables)
        engine = self._engine(first, n_pairs=len(first.X) ** 2, rows_held=2 * copies)
        return copies * engine.row_bytes, engine.scratch_bytes, copies * engine.seconds(0, 1)

    def averages(self, request: Request, score: Score) -> Estimate:
        engine = self._engine(request, sample=request.circuit(slice(1)))
        levels = self._levels(request, score)
        result = np.empty((2, len(request.X), len(levels)))
        blocks = spans(len(request.X), rows_at_once(engine.row_bytes + 32 * request.X.shape[1]))
        for rows in track(blocks, "Simulating noise"):
            circuit = request.circuit(rows)
            outcomes, keys = engine.measure(circuit), self._keys(request, circuit)
            for index, (values, shares) in enumerate(levels):
                drawn = sampling.estimate(shares @ outcomes.T, values, keys + index, self.shots)
                result[:, rows, index] = drawn
        return Estimate(*result)

    def prepare(self, request: Request, score: Score) -> _NoisyStates:
        circuit, [(values, shares)] = request.encode(request.X), self._levels(request, score)
        engine = self._engine(request, n_pairs=len(circuit) ** 2, observables=shares)
        return _NoisyStates(engine, engine.prepare(circuit), self._keys(request, circuit), values)

    def overlaps(
        self, left: _NoisyStates, right: _NoisyStates
    ) -> Callable[[slice, slice], Estimate]:
        chances = np.empty((len(right.values) - 1, len(left.keys), len(right.keys)))
        right.engine.fidelities(left.states, right.states, chances)

        def tile(rows: slice, columns: slice) -> Estimate:
            keys = sampling.pair_keys(left.keys[rows], right.keys[columns])
            return sampling.estimate(chances[:, rows, columns], right.values, keys, self.shots)

        return tile

    def _engine(self, request: Request, **changes: Any) -> Any:
        return choose_engine(self.workload._replace(noise_scale=request.scale, **changes))

    def _keys(self, request: Request, circuit: Circuit) -> Array:
        context = (request.draw, request.scale, *request.qubits)
        salt = sampling.salt(self.seed, circuit.operations, *context)
        return sampling.row_keys(circuit.angles, salt)

    def _levels(self, request: Request, score: Score) -> list[tuple[Array, Array]]:
        """For each of the score's values: what a shot can score, and the chances of that.

        For each level but the last, they are the chance that each true outcome is read as it.
        """
        n_qubits = len(request.qubits)
        bits = (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)) & 1
        confusion = self.noise.confusion(max(request.qubits) + 1)[list(request.qubits)]
        inverse_confusion = undo_readout(confusion) if request.calibrated else as_seen(n_qubits)
        levels = []
        for table in score(inverse_confusion, bits).T:
            # Without shots only the mean counts, and one observable gives it.
            values, shares = _levels(table) if self.shots else (np.array([1.0, 0]), table[None])
            levels.append((values, on_each_qubit(confusion, shares)))
        return levels

    def _plan(self, request: Request) -> Plan:
        rows = range(len(request.X))
        alone, left, right = rows[request.alone], rows[request.left], rows[request.right]
        if left == right:  # then the left rows that run alone are on the diagonal
            count = len(left) * (len(left) + 1) // 2 + len(alone[max(0, len(left) - alone.start) :])
        else:
            count = len(left) * len(right) + len(alone)
        method = self.engine.method, explain(self.engine, self.workload)
        plan = Plan.of(request.circuit(slice(1)), *method, count, self.shots)
        depth, gates = plan.depth * request.scale, plan.two_qubit_gates * request.scale
        return replace(plan, depth=depth, two_qubit_gates=gates)


def _levels(table: Array) -> tuple[Array, Array]:
    """The different scores of a table, and for each but the last, the share of every outcome in it.

    Past 16, the scores that matter most are kept, and any other is split between its two
    neighbours. That leaves the mean exact, and adds little to the variance.
    """
    distinct = table[np.unique(table.round(13), return_index=True)[1]]
    values = distinct if len(distinct) <= _MOST_LEVELS else distinct[[0, -1]]
    while len(values) < min(len(distinct), _MOST_LEVELS):
        added_variance = np.interp(distinct, values, values**2) - distinct**2
        values = np.sort(np.append(values, distinct[added_variance.argmax()]))
    shares = [np.interp(table, values, level) for level in np.eye(len(values))[:-1]]
    return values, np.reshape(shares, (-1, len(table)))
