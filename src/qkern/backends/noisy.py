"""Jobs on density matrices.

A kernel entry is Tr(E_y·ρ_x), where E_y is the measurement taken backwards through the noisy
inverse circuit of y. So M rows need 2M simulations and one product, and not M²/2 simulations.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import sampling
from qkern.backends.base import Estimate
from qkern.backends.mitigation import undo_readout
from qkern.backends.noise import Noise
from qkern.backends.noiseless import rows_at_once
from qkern.backends.plan import Plan
from qkern.backends.runner import Request, Runner
from qkern.backends.scores import Score, as_seen, on_each_qubit
from qkern.circuits.circuit import Circuit
from qkern.simulation.density import engine
from qkern.simulation.density.channels import GateNoise

_MOST_LEVELS = 16
_WALSH = np.array([[0.5, 0.5], [0.5, -0.5]])


@dataclass(frozen=True)
class DensityRunner(Runner):
    noise: Noise
    shots: int | None
    seed: int

    def plan(self, requests: Sequence[Request]) -> Plan:
        plans = [self._plan(request) for request in requests]
        return sum(plans[1:], plans[0])

    def run(self, requests: Sequence[Request]) -> None:
        self._require_room(requests[0].encode(requests[0].X[:1]).n_qubits, 1)

    def averages(self, request: Request, score: Score) -> Estimate:
        n_qubits = request.encode(request.X[:1]).n_qubits
        noise, strings = self.noise.on_gates(n_qubits), engine.z_strings(request.qubits)
        levels = self.levels(request, score)
        result = np.empty((2, len(request.X), len(levels)))
        blocks = spans(len(request.X), rows_at_once(8 * 4**n_qubits + 32 * request.X.shape[1]))
        for rows in track(blocks, "Simulating noise"):
            circuit = request.circuit(rows)
            states = engine.states(circuit, noise, request.scale)[:, strings]
            keys = self.keys(request, circuit)
            for index, (values, observables) in enumerate(levels):
                drawn = sampling.estimate(observables @ states.T, values, keys + index, self.shots)
                result[:, rows, index] = drawn
        return Estimate(*result)

    def footprint(self, requests: Sequence[Request]) -> tuple[int, int, float]:
        n_qubits, n_effects = len(requests[0].qubits), 1
        if self.shots and requests[0].calibrated:
            alike = np.ndim(self.noise.readout) == 0
            n_effects = n_qubits if alike else min(2**n_qubits, _MOST_LEVELS) - 1
        n_matrices = len(requests) * (1 + n_effects)
        scratch = self._require_room(n_qubits, 2 * n_matrices)
        return 8 * 4**n_qubits * n_matrices, scratch, n_matrices * (3e-8 + 3e-11 * 4**n_qubits)

    def prepare(self, request: Request, score: Score) -> "_Rows":
        circuit = request.encode(request.X)
        [(values, observables)] = self.levels(request, score)
        noise, keys = self.noise.on_gates(circuit.n_qubits), self.keys(request, circuit)
        return _Rows(circuit, noise, request.scale, keys, values, observables)

    def overlaps(self, left: "_Rows", right: "_Rows") -> Callable[[slice, slice], Estimate]:
        states, effects = left.states, right.effects

        def tile(rows: slice, columns: slice) -> Estimate:
            chances = states[rows] @ effects[:, columns].transpose(0, 2, 1)
            keys = sampling.pair_keys(left.keys[rows], right.keys[columns])
            return sampling.estimate(chances, right.values, keys, self.shots)

        return tile

    def keys(self, request: Request, circuit: Circuit) -> Array:
        context = (request.draw, request.scale, *request.qubits)
        salt = sampling.salt(self.seed, circuit.operations, *context)
        return sampling.row_keys(circuit.angles, salt)

    def levels(self, request: Request, score: Score) -> list[tuple[Array, Array]]:
        """For each of the score's values: what a shot can score, and observables for the chances.

        There is an observable, in Z strings, for each level but the last.
        """
        n_qubits = len(request.qubits)
        bits = (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)) & 1
        confusion = self.noise.confusion(max(request.qubits) + 1)[list(request.qubits)]
        inverse_confusion = undo_readout(confusion) if request.calibrated else as_seen(n_qubits)
        to_strings = _WALSH @ confusion
        levels = []
        for table in score(inverse_confusion, bits).T:
            # Without shots only the mean counts, and one observable gives it.
            values, shares = _levels(table) if self.shots else (np.array([1.0, 0]), table[None])
            levels.append((values, on_each_qubit(to_strings, shares)))
        return levels

    def _plan(self, request: Request) -> Plan:
        n_qubits = request.encode(request.X[:1]).n_qubits
        scratch, rows = self._require_room(n_qubits, 1), range(len(request.X))
        self.noise.on_gates(n_qubits)
        alone, left, right = rows[request.alone], rows[request.left], rows[request.right]
        if left == right:  # then the left rows that run alone are on the diagonal
            count = len(left) * (len(left) + 1) // 2 + len(alone[max(0, len(left) - alone.start) :])
        else:
            count = len(left) * len(right) + len(alone)
        reason = "it holds noise exactly"
        plan = Plan.of(request.circuit(slice(1)), "density", reason, count, self.shots)
        return replace(
            plan,
            depth=plan.depth * request.scale,
            two_qubit_gates=plan.two_qubit_gates * request.scale,
            memory_bytes=scratch + 8 * 4**n_qubits * min(len(rows), rows_at_once(8 * 4**n_qubits)),
        )

    def _require_room(self, n_qubits: int, n_matrices: int) -> int:
        """Refuse unless so many density matrices fit beside the working bytes; return those."""
        config, size = get_config(), 8 * 4**n_qubits
        scratch = size * math.prod(engine.workspace(n_qubits))
        if (needed := scratch + n_matrices * size) > config.memory_budget:
            raise TooLargeError(
                f"A density matrix of {n_qubits} qubits takes {format_bytes(size)}, this job needs "
                f"{format_bytes(needed)}, and the memory budget is "
                f"{format_bytes(config.memory_budget)}. Use fewer columns, or shots without noise, "
                "or raise the budget with config_context(memory_budget=...)."
            )
        return scratch


@dataclass(frozen=True)
class _Rows:
    """Rows are simulated forwards once they stand on the left, and backwards on the right."""

    circuit: Circuit
    noise: GateNoise
    scale: int
    keys: Array
    values: Array
    observables: Array

    @cached_property
    def states(self) -> Array:
        return engine.states(self.circuit, self.noise, self.scale)

    @cached_property
    def effects(self) -> Array:
        return engine.effects(self.circuit.inverse(), self.noise, self.scale, self.observables)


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
