"""Jobs on pure states: exact values, or shots drawn from them."""

import math
import zlib
from abc import abstractmethod
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import rows_at_once
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import cluster
from qkern.backends.jobs import ANGLE_COPIES, Encode, Estimate, Job
from qkern.backends.matrix import SAMPLED_BLOCK_SIDE, MatrixJob, PreparedRows
from qkern.backends.measurement import Measurement, measurement_of
from qkern.backends.plan import Plan
from qkern.backends.requests import overlap
from qkern.backends.row_keys import row_keys
from qkern.backends.scores import Readout, check_readout
from qkern.backends.simulator.engines import choose_engine, explain
from qkern.backends.simulator.settings import SimulatorSettings
from qkern.backends.simulator.shots import HIT_OR_MISS, estimate, pair_keys, salt, seed_from
from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import Engine, ExpectationEngine, OverlapEngine, Workload
from qkern.simulation.tiles import fill_tiles

_PLUS_OR_MINUS = np.array([1.0, -1.0])
_SAMPLE_ROWS = 4
"""The rows from which an engine estimates its cost. Not tuned: more give a better estimate, and
slow a small call."""
_BYTES_PER_MEAN = 32
"""Four doubles for each observable of a row: its exact mean, its chance, a mean and a variance."""
_SECONDS_PER_DRAW = 5e-8
"""The time to draw one entry's shots, which only sizes the tiles. 1,000 shots measured 4e-8."""


def _sample_circuit(encode: Encode, X: Array) -> Circuit:
    """A few rows from all over the job, since an engine may size itself by their entanglement."""
    stride = math.ceil(len(X) / _SAMPLE_ROWS)
    return encode(np.ascontiguousarray(X[::stride]))


def _row_bytes(engine: Engine, sample: Circuit) -> int:
    """The memory that one row takes: its state, and its angles while they are built."""
    return engine.row_bytes + ANGLE_COPIES * sample.angles[0].nbytes


def _salt(settings: SimulatorSettings, sample: Circuit, *context: int) -> Array:
    """The part of a job's random keys that all its rows share."""
    return salt(seed_from(settings.random_state), sample.operations, *context)


class _NoiselessMeans(Job[Estimate]):
    """A job that simulates one state for each row, in blocks, and takes some means of it."""

    circuits_per_row = 1
    """The circuits that a device would run for each state, which a plan with shots counts."""
    distributable = False
    """Whether its blocks may run on Dask."""

    def __init__(self, encode: Encode, X: Array, workload: Workload, shots: int | None) -> None:
        self.encode = encode
        self.X = X
        self.workload = workload
        self.shots = shots
        self.engine: ExpectationEngine = choose_engine(workload)
        self.row_bytes = _row_bytes(self.engine, workload.sample)

    @abstractmethod
    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        """The result for these rows, with shots if there are any, from what the engine measured."""

    def plan(self) -> Plan:
        plan = Plan.of(
            self.workload.sample,
            method=self.engine.method,
            reason=explain(self.engine, self.workload),
            count=len(self.X) * self.circuits_per_row,
            shots=self.shots,
        )
        rows_held = min(len(self.X), rows_at_once(self.row_bytes))
        return replace(plan, memory_bytes=self.engine.scratch_bytes + rows_held * self.row_bytes)

    def run(self) -> Estimate:
        n_rows = len(self.X)
        most_rows = rows_at_once(self.row_bytes)
        sample = self.workload.sample
        if n_rows == len(sample) and n_rows <= most_rows:  # the sample holds all the rows
            return self._estimate(sample, self.engine.measure(sample))

        client = get_config().client
        if client is None or not self.distributable:
            blocks = spans(n_rows, most_rows)
            parts = [self.measure(self.X[rows]) for rows in track(blocks, "Simulating")]
        else:
            blocks = spans(n_rows, min(most_rows, cluster.rows_per_task(client, n_rows)))
            without_rows = copy(self)
            without_rows.X = self.X[:0]  # a task carries only its own rows
            tasks = (partial(without_rows.measure, self.X[rows]) for rows in blocks)
            parts = list(cluster.run(client, tasks))
        if len(parts) == 1:
            return parts[0]
        return Estimate(
            mean=np.concatenate([part.mean for part in parts]),
            variance=np.concatenate([part.variance for part in parts]),
        )

    def measure(self, X: Array) -> Estimate:
        """The result for any rows, in one block. A fitted kernel calls it to predict a few rows."""
        circuit = self.encode(X)
        return self._estimate(circuit, self.engine.measure(circuit))


class NoiselessPauliMeans(_NoiselessMeans):
    """Each row's mean of some Pauli observables.

    With shots, each mean is drawn alone, from its exact binomial distribution.
    """

    distributable = True

    def __init__(
        self, settings: SimulatorSettings, encode: Encode, X: Array, observables: Paulis, draw: int
    ) -> None:
        sample = _sample_circuit(encode, X)
        self.measurement = measurement_of(sample.n_qubits, sample.operations, observables)
        # Asked for no observables, an engine gives Bloch vectors.
        paulis = () if self.measurement.one_qubit else self.measurement.varying
        workload = settings.workload(sample, len(X), rows_held=1, paulis=paulis)
        super().__init__(encode, X, workload, settings.shots)
        self.row_bytes += _BYTES_PER_MEAN * len(paulis)
        if self.shots:
            self.circuits_per_row = len(self.measurement.groups)
            context = [draw] if draw else []  # a fixed encoding, in which draw 0 is left out
            self.salt = _salt(settings, sample, *context)
            self.observable_keys = _observable_keys(self.measurement)

    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        measurement = self.measurement
        if measurement.one_qubit:
            means = measurement.from_bloch_vectors(exact)
        else:
            means = measurement.means(exact)
        if not self.shots:
            return Estimate(means, np.zeros(means.shape))
        chances_of_plus = (1 + means.take(measurement.columns, axis=1)) / 2
        keys = pair_keys(row_keys(circuit.angles, self.salt), self.observable_keys)
        drawn = estimate(chances_of_plus, _PLUS_OR_MINUS, keys, self.shots)
        return Estimate(measurement.means(drawn.mean), measurement.variances(drawn.variance))


def _observable_keys(measurement: Measurement) -> Array:
    """A key for each varying observable, so that its shots do not depend on the other observables.

    It is the observable's place in the Bloch vectors. A product adds a hash of its name above that.
    """
    keys = measurement.components[measurement.columns].astype(np.uint64)
    if not measurement.one_qubit:
        for column, pauli in enumerate(measurement.varying):
            if len(pauli.qubits) > 1:
                keys[column] += np.uint64(zlib.crc32(pauli.name.encode()) << 31)
    return keys


class NoiselessExpectations(_NoiselessMeans):
    """Each row's mean readout. It never goes to Dask: a training step is too short to send."""

    def __init__(
        self, settings: SimulatorSettings, encode: Encode, X: Array, readout: Readout, draw: int
    ) -> None:
        sample = _sample_circuit(encode, X)
        check_readout(readout, sample.n_qubits)
        workload = settings.workload(sample, len(X), rows_held=1, measured=tuple(readout.qubits))
        super().__init__(encode, X, workload, settings.shots)
        self.readout = readout
        if self.shots:
            self.salt = _salt(settings, sample, draw, *readout.qubits)

    def _estimate(self, circuit: Circuit, exact: Array) -> Estimate:
        if not self.shots:
            return Estimate(exact @ self.readout.diagonal(), np.zeros(len(exact)))
        # Outcomes that score the same are drawn as one level.
        levels, level_of = np.unique(self.readout.diagonal(), return_inverse=True)
        if self.readout.values is None:  # seeded shots draw the even outcomes first
            levels = _PLUS_OR_MINUS
            level_of = 1 - level_of
        by_level = np.argsort(level_of, kind="stable")
        starts = np.searchsorted(level_of[by_level], np.arange(len(levels)))
        chances = np.add.reduceat(exact[:, by_level], starts, axis=1).T
        return estimate(chances[:-1], levels, row_keys(circuit.angles, self.salt), self.shots)


class ExactOverlaps(MatrixJob):
    """A fidelity kernel's exact matrix: each row's state is simulated once, and paired often."""

    def __init__(
        self, settings: SimulatorSettings, encode: Encode, X: Array, Y: Array | None
    ) -> None:
        super().__init__(X, Y)
        if Y is None:
            n_states = len(X)
            n_pairs = len(X) * (len(X) + 1) // 2
        else:
            n_states = len(X) + len(Y)
            n_pairs = len(X) * len(Y)
        sample = _sample_circuit(encode, X)
        self.encode = encode
        self.workload = settings.workload(sample, n_states, rows_held=2, n_pairs=n_pairs)
        self.engine: OverlapEngine = choose_engine(self.workload)
        self.row_bytes = _row_bytes(self.engine, sample)
        self.scratch_bytes = self.engine.scratch_bytes
        self.pair_seconds = self.engine.seconds(0, 1)
        self.device = self.engine.device

    def circuits(self) -> Plan:
        return Plan.of(
            self.workload.sample,
            method=self.engine.method,
            reason=explain(self.engine, self.workload),
            count=self.workload.n_states,
        )

    def prepare(self, rows: Array) -> PreparedRows:
        return self.engine.prepare(self.encode(rows))

    def prepare_columns(self, rows: Array) -> PreparedRows:
        if self.cache is None or len(rows) > rows_at_once(self.row_bytes):
            return self.prepare(rows)
        circuit = self.encode(rows)
        # The key is all that the states depend on, so none is stale.
        key = (
            type(self.engine),
            self.workload.dtype,
            self.workload.truncation,
            circuit.n_qubits,
            circuit.operations,
            circuit.angles.tobytes(),
        )
        cached_key, states = self.cache.get("columns", (None, None))
        if cached_key != key:
            states = self.engine.prepare(circuit)
            self.cache["columns"] = (key, states)
        return states

    def pair(self, left: PreparedRows, right: PreparedRows, out: Array) -> None:
        self.engine.fidelities(left, right, out)


class _KeyedStates(NamedTuple):
    """Some rows' states, with the key that seeds each row's shots."""

    states: PreparedRows
    keys: Array


class SampledOverlaps(ExactOverlaps):
    """A fidelity kernel's matrix with shots, which are drawn from the exact entries.

    Each entry is the share of shots in which compute-uncompute gives all zeros.
    """

    def __init__(
        self, settings: SimulatorSettings, encode: Encode, X: Array, Y: Array | None
    ) -> None:
        super().__init__(settings, encode, X, Y)
        assert settings.shots is not None
        self.shots = settings.shots
        self.salt = _salt(settings, self.workload.sample)
        self.row_bytes += 8  # the row's key
        self.pair_seconds += _SECONDS_PER_DRAW

    def circuits(self) -> Plan:
        return Plan.of(
            overlap(self.workload.sample, self.workload.sample),
            method=self.engine.method,
            reason=explain(self.engine, self.workload),
            count=self.workload.n_pairs,
            shots=self.shots,
        )

    def prepare(self, rows: Array) -> _KeyedStates:
        circuit = self.encode(rows)
        return _KeyedStates(self.engine.prepare(circuit), row_keys(circuit.angles, self.salt))

    def prepare_columns(self, rows: Array) -> _KeyedStates:
        """Nothing is cached, since the keys depend on each job's seed."""
        return self.prepare(rows)

    def pair(self, left: _KeyedStates, right: _KeyedStates, out: Array) -> None:
        super().pair(left.states, right.states, out)

        def draw_block(rows: slice, columns: slice, block: Array) -> None:
            # Equal rows overlap fully, whatever the engine's rounding errors.
            block[left.keys[rows, None] == right.keys[columns]] = 1
            keys = pair_keys(left.keys[rows], right.keys[columns])
            block[:] = estimate(block, HIT_OR_MISS, keys, self.shots).mean

        fill_tiles(out, right is left, SAMPLED_BLOCK_SIDE, draw_block)

    def pair_variances(self, left: _KeyedStates, right: _KeyedStates, out: Array) -> None:
        super().pair(left.states, right.states, out)
        np.maximum(out * (1 - out) / self.shots, 0, out=out)
