"""Jobs on pure states: exact values, or shots drawn from them."""

import zlib
from abc import abstractmethod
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
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.measurement import measurement_of
from qkern.backends.plan import Plan
from qkern.backends.requests import overlap
from qkern.backends.scores import Readout, check_readout
from qkern.backends.simulator.engines import choose_engine, explain
from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Paulis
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


class _NoiselessMeans(Job[Estimate]):
    """One state for each row, which stands for `circuits_per_row` circuits if there are shots."""

    circuits_per_row = 1
    distributable = False

    def __init__(
        self, simulator: Any, encode: Encode, X: Array, sample: Circuit, **wanted: Any
    ) -> None:
        self.encode, self.X, self.shots = encode, X, simulator.shots
        self.workload = simulator._workload(sample, len(X), rows_held=1, **wanted)
        self.engine: ExpectationEngine = choose_engine(self.workload)
        self.row_bytes = _with_angles(self.engine, sample)

    @abstractmethod
    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        """From what the engine measures."""

    def plan(self) -> Plan:
        engine, n_rows = self.engine, len(self.X)
        count, reason = n_rows * self.circuits_per_row, explain(engine, self.workload)
        plan = Plan.of(self.workload.sample, engine.method, reason, count, self.shots)
        held = self.row_bytes * min(n_rows, rows_at_once(self.row_bytes))
        return replace(plan, memory_bytes=engine.scratch_bytes + held)

    def run(self) -> Estimate:
        client, n_rows, most = get_config().client, len(self.X), rows_at_once(self.row_bytes)
        if n_rows == len(sample := self.workload.sample) <= most:  # then it holds all the rows
            return self._estimate(sample, self.engine.measure(sample))
        if client is None or not self.distributable:
            parts = [self.measure(self.X[r]) for r in track(spans(n_rows, most), "Simulating")]
        else:
            pieces = spans(n_rows, min(most, cluster.rows_per_task(client, n_rows)))
            part = copy(self)
            part.X = self.X[:0]  # a task carries only its own rows
            parts = list(cluster.run(client, (partial(part.measure, self.X[r]) for r in pieces)))
        if len(parts) == 1:
            return parts[0]
        return Estimate(*map(np.concatenate, zip(*parts, strict=True)))

    def measure(self, X: Array) -> Any:
        circuit = self.encode(X)
        return self._estimate(circuit, self.engine.measure(circuit))


class NoiselessPauliMeans(_NoiselessMeans):
    """With shots, each mean is drawn alone, from its exact binomial distribution."""

    distributable = True

    def __init__(
        self, simulator: Any, encode: Encode, X: Array, observables: Paulis, draw: int
    ) -> None:
        sample = _sample(encode, X)
        self.measurement = measurement_of(sample.n_qubits, sample.operations, observables)
        paulis = () if self.measurement.one_qubit else self.measurement.varying
        super().__init__(simulator, encode, X, sample, paulis=paulis)
        self.row_bytes += 32 * len(paulis)
        if self.shots:
            self.circuits_per_row = len(self.measurement.groups)
            self.salt = _salt(simulator, sample, *([draw] if draw else []))
            # An observable's shots do not depend on which others are measured.
            self.streams = self.measurement.components[self.measurement.columns].astype(np.uint64)
            for column, pauli in enumerate(paulis):
                if len(pauli.qubits) > 1:
                    self.streams[column] += np.uint64(zlib.crc32(pauli.name.encode()) << 31)

    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        measurement = self.measurement
        if measurement.one_qubit:
            means = measurement.from_bloch_vectors(exact)
        else:
            means = measurement.means(exact)
        if not self.shots:
            return Estimate(means, np.zeros(means.shape))
        chances = (1 + means.take(measurement.columns, axis=1)) / 2
        keys = sampling.pair_keys(sampling.row_keys(circuit.angles, self.salt), self.streams)
        mean, variance = sampling.estimate(chances, _SIGNS, keys, self.shots)
        return Estimate(measurement.means(mean), measurement.variances(variance))


class NoiselessExpectations(_NoiselessMeans):
    """It stays in this process, since a step of training is too short to send."""

    def __init__(
        self, simulator: Any, encode: Encode, X: Array, readout: Readout, draw: int
    ) -> None:
        self.readout, sample = readout, _sample(encode, X)
        check_readout(readout, sample.n_qubits)
        super().__init__(simulator, encode, X, sample, measured=tuple(readout.qubits))
        if self.shots:
            self.salt = _salt(simulator, sample, draw, *readout.qubits)

    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        if not self.shots:
            return Estimate(exact @ self.readout.diagonal(), np.zeros(len(exact)))
        keys = sampling.row_keys(circuit.angles, self.salt)
        values, kinds = np.unique(self.readout.diagonal(), return_inverse=True)
        if self.readout.values is None:  # seeded shots draw the even outcomes first
            values, kinds = _SIGNS, 1 - kinds
        order = np.argsort(kinds, kind="stable")
        starts = np.searchsorted(kinds[order], np.arange(len(values)))
        chances = np.add.reduceat(exact[:, order], starts, axis=1).T[:-1]
        return sampling.estimate(chances, values, keys, self.shots)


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
