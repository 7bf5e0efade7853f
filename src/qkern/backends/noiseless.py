"""Jobs on pure states: exact values, or shots drawn from them."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import rows_at_once
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import cluster, sampling
from qkern.backends.engines import choose_engine, explain
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.plan import Plan
from qkern.backends.requests import overlap
from qkern.backends.scores import Readout, check_readout
from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import Engine, ExpectationEngine, OverlapEngine
from qkern.simulation.tiles import fill_tiles

_SIGNS, _HIT_OR_MISS = np.array([1.0, -1.0]), np.array([1.0, 0.0])


def _sample(encode: Encode, X: Array) -> Circuit:
    """A few rows from all over the job, since an engine may size itself by their entanglement."""
    return encode(np.ascontiguousarray(X[:: -(-len(X) // 4)]))


def _with_angles(engine: Engine, sample: Circuit) -> int:
    # Building a row's angles passes through a few copies of them.
    return engine.row_bytes + 3 * sample.angles[0].nbytes


def _salt(simulator: Any, sample: Circuit, *context: int) -> Array:
    return sampling.salt(sampling.seed_from(simulator.random_state), sample.operations, *context)


class NoiselessExpectations(Job[Estimate]):
    def __init__(
        self, simulator: Any, encode: Encode, X: Array, readout: Readout | None, draw: int
    ) -> None:
        self.encode, self.X, self.readout, self.shots = encode, X, readout, simulator.shots
        sample, measured = _sample(encode, X), readout and tuple(readout.qubits)
        if readout:
            check_readout(readout, sample.n_qubits)
        self.workload = simulator._workload(sample, len(X), measured=measured, rows_held=1)
        self.engine: ExpectationEngine = choose_engine(self.workload)
        self.row_bytes = _with_angles(self.engine, sample)
        if self.shots:
            self.salt = _salt(simulator, sample, *((draw, *measured) if measured else ()))

    def plan(self) -> Plan:
        engine, n_rows = self.engine, len(self.X)
        count = n_rows * (3 if self.shots and not self.readout else 1)
        reason = explain(engine, self.workload)
        plan = Plan.of(self.workload.sample, engine.method, reason, count, self.shots)
        held = self.row_bytes * min(n_rows, rows_at_once(self.row_bytes))
        return replace(plan, memory_bytes=engine.scratch_bytes + held)

    def run(self) -> Estimate:
        client, n_rows, most = get_config().client, len(self.X), rows_at_once(self.row_bytes)
        if client is None or self.readout:  # a step of training is too short to send
            blocks = track(spans(n_rows, most), "Simulating")
            parts = [self._measure(self.X[rows]) for rows in blocks]
        else:
            pieces = spans(n_rows, min(most, cluster.rows_per_task(client, n_rows)))
            part = copy(self)
            part.X = self.X[:0]  # a task carries only its own rows
            parts = list(cluster.run(client, (partial(part._measure, self.X[r]) for r in pieces)))
        return Estimate(*np.concatenate(parts, axis=1))

    def _measure(self, X: Array) -> Array:
        """The means, and then their variances."""
        circuit = self.encode(X)
        exact = self.engine.measure(circuit)
        if not self.shots:
            mean = exact @ self.readout.diagonal() if self.readout else exact
            return np.stack([mean, np.zeros_like(mean)])
        keys = sampling.row_keys(circuit.angles, self.salt)
        if self.readout is None:
            places = np.arange(exact[0].size, dtype=np.uint64).reshape(-1, 3)
            keys = sampling.pair_keys(keys, places)
            return np.stack(sampling.estimate((1 + exact) / 2, _SIGNS, keys, self.shots))
        values, kinds = np.unique(self.readout.diagonal(), return_inverse=True)
        if self.readout.values is None:  # seeded shots draw the even outcomes first
            values, kinds = _SIGNS, 1 - kinds
        order = np.argsort(kinds, kind="stable")
        starts = np.searchsorted(kinds[order], np.arange(len(values)))
        chances = np.add.reduceat(exact[:, order], starts, axis=1).T[:-1]
        return np.stack(sampling.estimate(chances, values, keys, self.shots))


class ExactOverlaps(MatrixJob):
    def __init__(self, simulator: Any, encode: Encode, X: Array, Y: Array | None) -> None:
        super().__init__(X, Y)
        n_states = len(X) + (0 if Y is None else len(Y))
        n_pairs = len(X) * (len(X) + 1) // 2 if Y is None else len(X) * len(Y)
        self.encode = encode
        self.workload = simulator._workload(_sample(encode, X), n_states, n_pairs=n_pairs)
        self.engine: OverlapEngine = choose_engine(self.workload)
        self.row_bytes = _with_angles(self.engine, self.workload.sample)
        self.scratch_bytes, self.pair_seconds = self.engine.scratch_bytes, self.engine.seconds(0, 1)
        self.device = self.engine.device

    def circuits(self) -> Plan:
        workload, reason = self.workload, explain(self.engine, self.workload)
        return Plan.of(workload.sample, self.engine.method, reason, workload.n_states)

    def prepare(self, rows: Array) -> Any:
        return self.engine.prepare(self.encode(rows))

    def prepare_columns(self, rows: Array) -> Any:
        if self.cache is None or len(rows) > rows_at_once(self.row_bytes):
            return self.prepare(rows)
        # The key is all that the states depend on, so none is stale.
        circuit, workload = self.encode(rows), self.workload
        settings = type(self.engine), workload.dtype, workload.truncation
        key = (*settings, circuit.n_qubits, circuit.operations, circuit.angles.tobytes())
        kept, states = self.cache.get("columns", (None, None))
        if kept != key:
            self.cache["columns"] = key, (states := self.engine.prepare(circuit))
        return states

    def pair(self, left: Any, right: Any, out: Array) -> None:
        self.engine.fidelities(left, right, out)


class _KeyedStates(NamedTuple):
    states: Any
    keys: Array


class SampledOverlaps(ExactOverlaps):
    """Each entry is the share of shots in which compute-uncompute gives all zeros."""

    def __init__(self, simulator: Any, encode: Encode, X: Array, Y: Array | None) -> None:
        super().__init__(simulator, encode, X, Y)
        self.shots, self.salt = simulator.shots, _salt(simulator, self.workload.sample)
        self.row_bytes += 8
        self.pair_seconds += 5e-8

    def circuits(self) -> Plan:
        workload, reason = self.workload, explain(self.engine, self.workload)
        circuit = overlap(workload.sample, workload.sample)
        return Plan.of(circuit, self.engine.method, reason, workload.n_pairs, self.shots)

    def prepare(self, rows: Array) -> _KeyedStates:
        circuit = self.encode(rows)
        keys = sampling.row_keys(circuit.angles, self.salt)
        return _KeyedStates(self.engine.prepare(circuit), keys)

    prepare_columns = prepare

    def pair(self, left: _KeyedStates, right: _KeyedStates, out: Array) -> None:
        super().pair(left.states, right.states, out)

        def fill(rows: slice, columns: slice, block: Array) -> None:
            # Equal rows overlap fully, whatever the engine's rounding errors.
            block[left.keys[rows, None] == right.keys[columns]] = 1
            keys = sampling.pair_keys(left.keys[rows], right.keys[columns])
            block[:] = sampling.estimate(block, _HIT_OR_MISS, keys, self.shots).mean

        fill_tiles(out, right is left, 192, fill)

    def pair_variances(self, left: _KeyedStates, right: _KeyedStates, out: Array) -> None:
        super().pair(left.states, right.states, out)
        np.maximum(out * (1 - out) / self.shots, 0, out=out)
