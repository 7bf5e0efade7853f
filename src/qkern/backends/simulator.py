"""The built-in simulator."""

from typing import Any

import numpy as np

from qkern.backends.base import Backend, Encode, Estimate, Pairing, Readout
from qkern.backends.engines import choose_engine
from qkern.backends.plan import Plan
from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import Engine
from qkern.support.config import get_config
from qkern.support.params import COUNT, one_of
from qkern.support.progress import track
from qkern.support.rows import Array
from qkern.support.threads import spans


class Simulator(Backend):
    """Runs circuits on this computer: exactly, unless it is given shots or noise."""

    _parameter_constraints = {
        "method": [one_of("auto", "statevector", "mps", "density")],
        "device": [one_of("auto", "cpu", "cuda")],
        "precision": [one_of("double", "single")],
        "shots": [COUNT, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        method: str = "auto",
        *,
        device: str = "auto",
        precision: str = "double",
        shots: int | None = None,
        noise: Any = None,
        mitigation: Any = (),
        truncation: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.device = device
        self.precision = precision
        self.shots = shots
        self.noise = noise
        self.mitigation = mitigation
        self.truncation = truncation
        self.random_state = random_state

    @property
    def exact(self) -> bool:
        return self.shots is None and self.noise is None

    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing:
        self._validate_params()
        n_states = len(X) + (0 if Y is None else len(Y))
        n_pairs = len(X) * (len(X) + 1) // 2 if Y is None else len(X) * len(Y)
        sample = encode(X[:1])
        return ExactPairing(encode, sample, *choose_engine(self, sample, n_states, n_pairs))

    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate:
        self._validate_params()
        sample = encode(X[:1])
        engine, _ = choose_engine(self, sample, len(X), 0)
        most = min(get_config().memory_budget / 2, 2**26) // (
            engine.row_bytes + sample.angles.nbytes
        )
        blocks = track(spans(len(X), max(most, 2)), "Projecting states")
        vectors = np.concatenate(
            [engine.bloch_vectors(engine.prepare(encode(X[b]))) for b in blocks]
        )
        return Estimate(vectors, np.zeros_like(vectors))

    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan:
        sample = encode(X[:1])
        engine, reason = choose_engine(self, sample, len(X), 0)
        return Plan(engine.method, reason, sample.n_qubits)

    def measure(self, circuit: Circuit, readout: Readout, draw: int = 0) -> Estimate:
        from qkern.simulation.statevector.engine import StatevectorEngine

        engine = StatevectorEngine(circuit, np.float64)
        values = readout.values
        if values is None:
            values = 1.0 - 2 * (np.bitwise_count(np.arange(2 ** len(readout.qubits))) % 2)
        means = engine.probabilities(engine.prepare(circuit), readout.qubits) @ values
        return Estimate(means, np.zeros_like(means))

    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan:
        return Plan("statevector", qubits=circuit.n_qubits, circuits=len(circuit))


class ExactPairing(Pairing):
    def __init__(self, encode: Encode, sample: Circuit, engine: Engine, reason: str) -> None:
        self.encode, self.sample, self.engine, self.reason = encode, sample, engine, reason
        # Building a row's angles passes through a few copies of them.
        self.row_bytes = engine.row_bytes + 3 * sample.angles[0].nbytes
        self.scratch_bytes = engine.scratch_bytes
        self.pair_seconds = engine.seconds(0, 1)

    def plan(self) -> Plan:
        return Plan(self.engine.method, self.reason, self.sample.n_qubits)

    def prepare(self, rows: Array) -> Any:
        return self.engine.prepare(self.encode(rows))

    def pair(self, left: Any, right: Any, out: Array) -> None:
        self.engine.fidelities(left, right, out)
