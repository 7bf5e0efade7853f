"""Jobs on pure states: exact values, or shots drawn from them."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import sampling
from qkern.backends.base import Encode, Estimate, Pairing, Readout
from qkern.backends.engines import choose_engine, statevector_engine
from qkern.backends.mitigation import Mitigation
from qkern.backends.plan import Plan
from qkern.backends.runner import overlap
from qkern.circuits.circuit import Circuit, Operations
from qkern.simulation.engine import Engine, fill_tiles
from qkern.simulation.statevector.engine import StatevectorEngine

_SIGNS, _HIT_OR_MISS = np.array([1.0, -1.0]), np.array([1.0, 0.0])


def rows_at_once(row_bytes: float) -> int:
    """The rows of a block that stays well inside the memory budget."""
    return max(1, int(min(get_config().memory_budget / 2, 2**26) // row_bytes))


class Noiseless(NamedTuple):
    """There is no noise to mitigate, so the mitigation is only checked."""

    simulator: Any
    mitigation: Mitigation

    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing:
        n_states = len(X) + (0 if Y is None else len(Y))
        n_pairs = len(X) * (len(X) + 1) // 2 if Y is None else len(X) * len(Y)
        sample, shots = _sample(encode, X), self.simulator.shots
        engine, reason = choose_engine(self.simulator, sample, n_states, n_pairs)
        exact = ExactPairing(encode, sample, engine, reason, n_states)
        return SampledPairing(exact, n_pairs, shots, self._salt(sample)) if shots else exact

    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate:
        sample, engine, _, row_bytes = self._projection(encode, X)
        shots = self.simulator.shots
        salt = self._salt(sample) if shots else None
        result = np.zeros((2, len(X), sample.n_qubits, 3))
        for rows in track(spans(len(X), rows_at_once(row_bytes)), "Projecting states"):
            circuit = encode(X[rows])
            result[0, rows] = vectors = engine.bloch_vectors(engine.prepare(circuit))
            if salt is not None:
                places = np.arange(vectors[0].size, dtype=np.uint64).reshape(-1, 3)
                keys = sampling.pair_keys(sampling.row_keys(circuit.angles, salt), places)
                result[:, rows] = sampling.estimate((1 + vectors) / 2, _SIGNS, keys, shots)
        return Estimate(*result)

    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan:
        sample, engine, reason, row_bytes = self._projection(encode, X)
        shots = self.simulator.shots
        plan = Plan.of(sample, engine.method, reason, len(X) * (3 if shots else 1), shots)
        return replace(plan, memory_bytes=_peak_bytes(engine, row_bytes, len(X)))

    def measure(self, circuit: Circuit, readout: Readout, draw: int) -> Estimate:
        engine, row_bytes = self._measurement(circuit, readout)
        shots = self.simulator.shots
        if readout.values is None:
            values, kinds = _SIGNS, np.bitwise_count(np.arange(2 ** len(readout.qubits))) % 2
        else:
            values, kinds = np.unique(readout.values, return_inverse=True)
        order = np.argsort(kinds, kind="stable")
        starts = np.searchsorted(kinds[order], np.arange(len(values)))
        salt = self._salt(circuit, draw, *readout.qubits)
        result = np.empty((2, len(circuit)))
        for rows in spans(len(circuit), rows_at_once(row_bytes)):
            outcomes = engine.probabilities(engine.prepare(circuit[rows]), readout.qubits)
            chances = np.add.reduceat(outcomes[:, order], starts, axis=1).T[:-1]
            keys = sampling.row_keys(circuit.angles[rows], salt)
            result[:, rows] = sampling.estimate(chances, values, keys, shots)
        return Estimate(*result)

    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan:
        engine, row_bytes = self._measurement(circuit, readout)
        reason = "a readout needs the probability of every outcome"
        plan = Plan.of(circuit, engine.method, reason, len(circuit), self.simulator.shots)
        return replace(plan, memory_bytes=_peak_bytes(engine, row_bytes, len(circuit)))

    def _projection(self, encode: Encode, X: Array) -> tuple[Circuit, Engine, str, int]:
        self.mitigation.refuse_bit_flip()
        sample = _sample(encode, X)
        engine, reason = choose_engine(self.simulator, sample, len(X), 0)
        return sample, engine, reason, _with_angles(engine, sample)

    def _measurement(self, circuit: Circuit, readout: Readout) -> tuple[StatevectorEngine, int]:
        self.mitigation.refuse_bit_flip()
        engine = statevector_engine(self.simulator, circuit)
        # The probabilities and their copy take as much as the state; the outcomes are sorted too.
        row_bytes = 2 * engine.row_bytes + 32 * 2 ** len(readout.qubits)
        if row_bytes + engine.scratch_bytes > (budget := get_config().memory_budget):
            raise TooLargeError(
                f"Measuring a circuit of {circuit.n_qubits} qubits takes a statevector and "
                f"{format_bytes(row_bytes + engine.scratch_bytes)} in all; the memory budget is "
                f"{format_bytes(budget)}. Use fewer qubits, or raise the budget with "
                "config_context(memory_budget=...)."
            )
        return engine, row_bytes

    def _salt(self, sample: Circuit, *context: int) -> Array:
        seed = sampling.seed_from(self.simulator.random_state)
        return sampling.salt(seed, sample.operations, *context)


def _sample(encode: Encode, X: Array) -> Circuit:
    """A few rows from all over the job, since an engine may size itself by their entanglement."""
    return encode(np.ascontiguousarray(X[:: -(-len(X) // 4)]))


def _with_angles(engine: Engine, sample: Circuit) -> int:
    # Building a row's angles passes through a few copies of them.
    return engine.row_bytes + 3 * sample.angles[0].nbytes


def _peak_bytes(engine: Engine, row_bytes: int, n_rows: int) -> int:
    return engine.scratch_bytes + row_bytes * min(n_rows, rows_at_once(row_bytes))


class ExactPairing(Pairing):
    def __init__(
        self, encode: Encode, sample: Circuit, engine: Engine, reason: str, n_states: int
    ) -> None:
        self.encode, self.sample, self.engine = encode, sample, engine
        self.reason, self.n_states = reason, n_states
        self.row_bytes = _with_angles(engine, sample)
        self.scratch_bytes = engine.scratch_bytes
        self.pair_seconds = engine.seconds(0, 1)

    def plan(self) -> Plan:
        return Plan.of(self.sample, self.engine.method, self.reason, self.n_states)

    def prepare(self, rows: Array) -> Any:
        return self.engine.prepare(self.encode(rows))

    def prepare_recurring(self, rows: Array) -> Any:
        engine = self.engine
        if type(engine) is not StatevectorEngine or len(rows) > rows_at_once(self.row_bytes):
            return self.prepare(rows)
        circuit = self.encode(rows)
        angles = np.asarray(circuit.angles, np.float64).tobytes()
        return _last_states(circuit.n_qubits, circuit.operations, len(rows), angles, engine.dtype)

    def pair(self, left: Any, right: Any, out: Array) -> None:
        self.engine.fidelities(left, right, out)


@lru_cache(maxsize=1)
def _last_states(
    n_qubits: int, operations: Operations, n_rows: int, angles: bytes, dtype: Any
) -> Array:
    """Kept for models that predict row by row. The key is the whole circuit, so none is stale."""
    circuit = Circuit(n_qubits, operations, np.frombuffer(angles).reshape(n_rows, -1))
    return StatevectorEngine(circuit, dtype).prepare(circuit)


class _Keyed(NamedTuple):
    states: Any
    keys: Array


class SampledPairing(Pairing):
    """Each entry is the share of shots in which compute-uncompute gives all zeros."""

    def __init__(self, exact: ExactPairing, n_pairs: int, shots: int, salt: Array) -> None:
        self.exact, self.n_pairs, self.shots, self.salt = exact, n_pairs, shots, salt
        self.row_bytes, self.scratch_bytes = exact.row_bytes + 8, exact.scratch_bytes
        self.pair_seconds = exact.pair_seconds + 5e-8

    def plan(self) -> Plan:
        exact = self.exact
        circuit = overlap(exact.sample, exact.sample)
        return Plan.of(circuit, exact.engine.method, exact.reason, self.n_pairs, self.shots)

    def prepare(self, rows: Array) -> _Keyed:
        circuit = self.exact.encode(rows)
        states = self.exact.engine.prepare(circuit)
        return _Keyed(states, sampling.row_keys(circuit.angles, self.salt))

    def pair(self, left: _Keyed, right: _Keyed, out: Array) -> None:
        self.exact.pair(left.states, right.states, out)

        def fill(rows: slice, columns: slice, block: Array) -> None:
            # Equal rows overlap fully, whatever the engine's rounding errors.
            block[left.keys[rows, None] == right.keys[columns]] = 1
            keys = sampling.pair_keys(left.keys[rows], right.keys[columns])
            block[:] = sampling.estimate(block, _HIT_OR_MISS, keys, self.shots).mean

        fill_tiles(out, right is left, 192, fill)

    def variances(self, left: _Keyed, right: _Keyed, out: Array) -> None:
        self.exact.pair(left.states, right.states, out)
        np.maximum(out * (1 - out) / self.shots, 0, out=out)
