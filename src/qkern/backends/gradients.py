"""Values with their pullback to the angles: by the adjoint method, or else by parameter shift."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.measurement import measurement_of
from qkern.backends.simulator.engines import ADJOINT_COPIES
from qkern.circuits.circuit import Circuit, Operations, extent
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import Differentiated, Engine
from qkern.simulation.mps.steps import LightCones, to_steps


class Differences:
    """Central differences of values of shape (rows, outputs), where input i `moves[i]` some.

    Inputs that share no output are shifted together, so a chain of any length takes a few shifts.
    """

    def __init__(self, moves: Array) -> None:
        taken, colours = np.zeros_like(moves), np.full(len(moves), -1)
        for index in np.flatnonzero(moves.any(axis=1)):
            colours[index] = taken[:, moves[index]].any(axis=1).argmin()
            taken[colours[index]] |= moves[index]
        self.moves, self.groups = moves, np.arange(colours.max(initial=-1) + 1)[:, None] == colours
        self.shifts = [sign * group for group in self.groups for sign in (1.0, -1.0)]

    def pullback(self, values: Iterator[Array], weights: Array) -> Array:
        """Σ weights·(above − below)/2, from the values at `shifts`: shape (rows, inputs)."""
        sums = np.zeros((len(weights), len(self.moves)))
        for group, above, below in zip(self.groups, values, values, strict=False):
            sums[:, group] = (weights * (above - below)) @ self.moves[group].T / 2
        return sums


def parameter_shift(
    measure: Callable[[Array], Job[Iterable[Array]]], differences: Differences
) -> Job[Differentiated]:
    """d<f>/dθ = (<f>(θ + π/2) − <f>(θ − π/2))/2. The pullback can be called once.

    `measure` gives the values with each of several offsets added to the angles of all rows.
    """
    offsets = np.pi / 2 * np.array([np.zeros(len(differences.moves)), *differences.shifts])
    job = measure(offsets).then(iter)
    return job.then(lambda values: (next(values), partial(differences.pullback, values)))


def differentiate_overlaps(backend: Backend, circuit: Circuit) -> Job[Differentiated]:
    """The overlaps of the rows, and their pullback to the angles of each pair's first row."""

    def job_at(angles: Array) -> Job[Array]:
        return backend.overlaps(circuit.with_angles, angles, circuit.angles)

    def pullback(weights: Array) -> Array:
        tile, blocks = engine.overlap_gradient, _blocks(engine, circuit)
        return np.vstack([sum(tile(a, b, weights[i, j]) for j, b in blocks) for i, a in blocks])

    if engine := backend.adjoint_engine(circuit, len(circuit), n_pairs=len(circuit) ** 2 // 2 + 1):
        return backend.overlaps(circuit.with_angles, circuit.angles).then(lambda K: (K, pullback))
    differences = Differences(np.ones_like(circuit.angles.T, bool))
    return parameter_shift(partial(_one_by_one, job_at, circuit.angles), differences)


def differentiate_pauli_means(
    backend: Backend, circuit: Circuit, observables: Paulis
) -> Job[Differentiated]:
    """Shape (rows, observables), and their pullback to the angles."""
    measurement = measurement_of(circuit.n_qubits, circuit.operations, observables)
    varying = measurement.varying

    def job_at(angles: Array) -> Job[Array]:
        job = backend.pauli_means(circuit.with_angles, angles, observables)
        return job.then(lambda estimate: estimate.mean)

    def pullback(weights: Array) -> Array:
        weights, blocks = weights[:, measurement.columns], _blocks(engine, circuit)
        return np.vstack([engine.pauli_gradient(b, varying, weights[rows]) for rows, b in blocks])

    paulis = () if measurement.one_qubit else varying
    if engine := backend.adjoint_engine(circuit, len(circuit), paulis=paulis):
        return job_at(circuit.angles).then(lambda means: (means, pullback))
    differences = _by_light_cones(circuit.n_qubits, circuit.operations, observables)
    return parameter_shift(partial(_one_by_one, job_at, circuit.angles), differences)


def _blocks(engine: Engine, circuit: Circuit) -> list[tuple[slice, Circuit]]:
    most = (get_config().memory_budget - engine.scratch_bytes) / ADJOINT_COPIES // engine.row_bytes
    return [(rows, circuit[rows]) for rows in spans(len(circuit), int(most))]


def _one_by_one(job_at: Callable[[Array], Job[Array]], angles: Array, offsets: Array) -> Job[Any]:
    """Each job is made and run when its values are read, so they are never all held."""
    jobs = partial(map, lambda offset: job_at(angles + offset), offsets)
    return CompositeJob(lambda: (job.run() for job in jobs()), jobs)


@lru_cache(maxsize=8)
def _by_light_cones(n_qubits: int, operations: Operations, observables: Paulis) -> Differences:
    steps, wire_of = to_steps(n_qubits, operations)
    cones, reaches = LightCones(n_qubits, steps), np.zeros((extent(operations)[1], n_qubits), bool)
    for qubit, wire in enumerate(wire_of):
        reaches[[step.column for step in cones[wire] if step.operation.n_columns], qubit] = True
    moves = np.zeros((len(reaches), len(observables)), bool)
    for column in measurement_of(n_qubits, operations, observables).columns:
        moves[:, column] = reaches[:, observables[column].qubits].any(axis=1)
    return Differences(moves)
