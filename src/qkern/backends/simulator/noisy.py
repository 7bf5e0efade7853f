"""Raw averages from a simulation of noise."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qkern._utils.memory import rows_at_once
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.jobs import Estimate
from qkern.backends.matrix import PreparedRows
from qkern.backends.noise import Noise
from qkern.backends.plan import Plan
from qkern.backends.requests import Footprint, Request, SamplingJob
from qkern.backends.row_keys import row_keys
from qkern.backends.scores import Score, each_z, within_flips
from qkern.backends.simulator.draws import Draw, ShotRecipe, recipe_for
from qkern.backends.simulator.engines import choose_engine, explain
from qkern.backends.simulator.settings import SimulatorSettings
from qkern.backends.simulator.shots import pair_keys, salt, seed_from
from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import NoisyEngine, Workload

_ALL_ZEROS = partial(within_flips, 0)
"""The score of a plain fidelity."""
_BYTES_PER_COLUMN = 32
"""Four doubles for the angles that each column of a row becomes. Not tuned."""


class NoisyStates(NamedTuple):
    """Some rows that are ready to be paired, with all that drawing their entries needs."""

    engine: NoisyEngine
    states: PreparedRows
    keys: Array
    draw: Draw
    n_means: int
    """The means that the engine gives for each pair."""


class NoisyJob(SamplingJob):
    """Requests simulated with noise on the gates as they are written, with no routing.

    An engine gives the exact means of some observables, and the shots are drawn from those.
    """

    def __init__(
        self, settings: SimulatorSettings, noise: Noise, requests: Sequence[Request]
    ) -> None:
        self.requests = requests
        self.noise = noise
        self.shots = settings.shots
        self.seed = seed_from(settings.random_state)
        self._recipes: dict[tuple[Score, tuple[int, ...], bool], ShotRecipe] = {}

        first = requests[0]
        sample = first.encode(first.X[:1])
        noiseless = settings.workload(sample, len(first.X), rows_held=1, measured=first.qubits)
        self.workload = noiseless._replace(noise=noise.on_gates(sample.n_qubits))
        # Every request gets its engine now, so one that is too deep is refused before any runs.
        self.engines: list[NoisyEngine] = [choose_engine(self._typical_workload(first))]
        method = self.engines[0].option if first.has_pairs else self.workload.method
        for request in requests[1:]:
            workload = self._typical_workload(request)._replace(method=method)
            self.engines.append(choose_engine(workload))

    def plan(self) -> Plan:
        plan = Plan(method="")
        peak_bytes = 0
        for request, engine in zip(self.requests, self.engines, strict=True):
            plan += self._plan_of(request, engine)
            rows_held = min(self.workload.n_states, rows_at_once(engine.row_bytes))
            peak_bytes = max(peak_bytes, engine.scratch_bytes + rows_held * engine.row_bytes)
        return replace(plan, memory_bytes=peak_bytes)

    def run(self) -> None:
        """Do nothing, since each part is simulated when it is read."""

    def footprint(self) -> Footprint:
        n_copies = self._copies_per_row(self._recipe(self.requests[0], _ALL_ZEROS))
        row_bytes = n_copies * max(engine.row_bytes for engine in self.engines)
        scratch_bytes = max(engine.scratch_bytes for engine in self.engines)
        pair_seconds = sum(engine.seconds(0, 1) for engine in self.engines)
        return Footprint(row_bytes, scratch_bytes, pair_seconds)

    def averages(self, request: Request, score: Score) -> Estimate:
        recipe = self._recipe(request, score)
        engine: NoisyEngine = choose_engine(self._unpaired_workload(request, recipe))
        n_rows, n_columns = request.X.shape
        mean, variance = np.empty((2, n_rows, len(recipe.draws)))
        blocks = spans(n_rows, rows_at_once(engine.row_bytes + _BYTES_PER_COLUMN * n_columns))
        for rows in track(blocks, "Simulating noise"):
            circuit = request.circuit(rows)
            exact = engine.measure(circuit).T
            keys = self._keys(request, circuit)
            for value, draw in enumerate(recipe.draws):  # each value has its own random stream
                drawn = draw.sample(exact[draw.mean_indices], keys + value, self.shots)
                mean[rows, value] = drawn.mean
                variance[rows, value] = drawn.variance
        return Estimate(mean, variance)

    def prepare(self, request: Request, score: Score) -> NoisyStates:
        circuit = request.encode(request.X)
        recipe = self._recipe(request, score)
        workload = self._paired_workload(request, recipe, n_pairs=len(circuit) ** 2)
        # All tiles take one method, since the states of two could not be paired.
        engine: NoisyEngine = choose_engine(workload._replace(method=self.engines[0].option))
        (draw,) = recipe.draws
        return NoisyStates(
            engine=engine,
            states=engine.prepare(circuit),
            keys=self._keys(request, circuit),
            draw=draw,
            n_means=workload.n_values,
        )

    def overlaps(self, left: NoisyStates, right: NoisyStates) -> Callable[[slice, slice], Estimate]:
        exact = np.empty((right.n_means, len(left.keys), len(right.keys)))
        right.engine.fidelities(left.states, right.states, exact)

        def draw_block(rows: slice, columns: slice) -> Estimate:
            keys = pair_keys(left.keys[rows], right.keys[columns])
            return right.draw.sample(exact[:, rows, columns], keys, self.shots)

        return draw_block

    def _typical_workload(self, request: Request) -> Workload:
        """A request's workload before its score is known, for which the usual score stands."""
        if not request.has_pairs:
            return self._unpaired_workload(request, self._recipe(request, each_z))
        recipe = self._recipe(request, _ALL_ZEROS)
        return self._paired_workload(request, recipe, n_pairs=_n_circuits(request))

    def _unpaired_workload(self, request: Request, recipe: ShotRecipe) -> Workload:
        """What to ask of an engine for the request's rows, each run alone."""
        return self.workload._replace(
            sample=request.circuit(slice(1)),
            n_states=len(request.X),
            measured=request.qubits,
            noise_scale=request.scale,
            observables=recipe.observables,
        )

    def _paired_workload(self, request: Request, recipe: ShotRecipe, n_pairs: int) -> Workload:
        """What to ask of an engine for the overlaps of the request's rows."""
        return self.workload._replace(
            n_pairs=n_pairs,
            noise_scale=request.scale,
            observables=recipe.observables,
            rows_held=2 * self._copies_per_row(recipe),
        )

    def _copies_per_row(self, recipe: ShotRecipe) -> int:
        """The states that a paired row holds: at each scale one forwards, and one back per mean."""
        n_means = sum(len(draw.mean_indices) for draw in recipe.draws)
        return len(self.requests) * (1 + n_means)

    def _recipe(self, request: Request, score: Score) -> ShotRecipe:
        """The recipe for a score of the request's qubits. It is kept for other scales and tiles."""
        qubits = request.qubits
        key = (score, qubits, request.calibrated)
        if key not in self._recipes:
            confusion = self.noise.confusion(max(qubits) + 1)[list(qubits)]
            self._recipes[key] = recipe_for(
                score, qubits, request.calibrated, confusion, sampled=bool(self.shots)
            )
        return self._recipes[key]

    def _keys(self, request: Request, circuit: Circuit) -> Array:
        """The key that seeds each row's shots. Another draw, scale or measurement has others."""
        context = (request.draw, request.scale, *request.qubits)
        return row_keys(circuit.angles, salt(self.seed, circuit.operations, *context))

    def _plan_of(self, request: Request, engine: NoisyEngine) -> Plan:
        """The plan of one request, with the depth and the gates of its folded circuit."""
        plan = Plan.of(
            request.circuit(slice(1)),
            method=engine.method,
            reason=explain(engine, self.workload),
            count=_n_circuits(request),
            shots=self.shots,
        )
        return replace(
            plan,
            depth=plan.depth * request.scale,
            two_qubit_gates=plan.two_qubit_gates * request.scale,
        )


def _n_circuits(request: Request) -> int:
    """The number of different circuits in a request: its pairs, and its rows that run alone."""
    rows = range(len(request.X))
    alone = rows[request.alone]
    left = rows[request.left]
    right = rows[request.right]
    if left != right:
        return len(left) * len(right) + len(alone)
    # Each pair runs once, and a left row that runs alone is already on the diagonal.
    alone_beyond_left = range(max(alone.start, len(left)), alone.stop)
    return len(left) * (len(left) + 1) // 2 + len(alone_beyond_left)
