"""Values with their pullback to the angles: by the adjoint method, or else by parameter shift."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.base import AdjointEngine, Backend
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.measurement import Measurement, measurement_of
from qkern.backends.simulator.engines import ADJOINT_COPIES
from qkern.circuits.circuit import Circuit, Operations, extent
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import Differentiated
from qkern.simulation.mps.steps import LightCones, to_steps


class Differences:
    """Central differences of values of shape (rows, outputs), with as few evaluations as may be.

    `moves[i, k]` says whether input i affects output k. Inputs that share no output are shifted
    together, so a chain of any length takes a few shifts. `shifts` are the directions in which to
    evaluate: up and then down, for each such group.
    """

    def __init__(self, moves: Array) -> None:
        self.moves = moves
        self.groups = _independent_groups(moves)
        self.shifts = [sign * group for group in self.groups for sign in (1.0, -1.0)]

    def pullback(self, values: Iterator[Array], weights: Array) -> Array:
        """Σ weights·(above − below)/2, from the values at `shifts`: shape (rows, inputs)."""
        sums = np.zeros((len(weights), len(self.moves)))
        for group in self.groups:
            above = next(values)
            below = next(values)
            sums[:, group] = (weights * (above - below)) @ self.moves[group].T / 2
        return sums


def _independent_groups(moves: Array) -> Array:
    """Masks of inputs, such that no two in a mask move one output. It is a greedy colouring."""
    group_of = np.full(len(moves), -1)  # an input that moves nothing is in none
    outputs_of_group = np.zeros_like(moves)
    for index in np.flatnonzero(moves.any(axis=1)):
        clashes = outputs_of_group[:, moves[index]].any(axis=1)
        group = clashes.argmin()  # the first with no clash
        group_of[index] = group
        outputs_of_group[group] |= moves[index]
    n_groups = group_of.max(initial=-1) + 1
    return np.arange(n_groups)[:, None] == group_of


def parameter_shift(
    measure: Callable[[Array], Job[Iterable[Array]]], differences: Differences
) -> Job[Differentiated]:
    """d<f>/dθ = (<f>(θ + π/2) − <f>(θ − π/2))/2. The pullback can be called once.

    `measure` gives the values with each of several offsets added to the angles of all rows.
    """
    no_shift = np.zeros(len(differences.moves))
    offsets = np.pi / 2 * np.array([no_shift, *differences.shifts])

    def with_pullback(measured: Iterable[Array]) -> Differentiated:
        values = iter(measured)
        unshifted = next(values)
        return unshifted, partial(differences.pullback, values)

    return measure(offsets).then(with_pullback)


def differentiate_overlaps(backend: Backend, circuit: Circuit) -> Job[Differentiated]:
    """The overlaps of the rows, and their pullback to the angles of each pair's first row."""
    n_rows, n_angles = circuit.angles.shape
    engine = backend.adjoint_engine(circuit, n_rows, n_pairs=n_rows**2 // 2 + 1)
    if engine is not None:
        pullback = partial(_adjoint_overlap_pullback, engine, circuit)
        return backend.overlaps(circuit.with_angles, circuit.angles).then(lambda K: (K, pullback))

    def job_at(angles: Array) -> Job[Array]:
        return backend.overlaps(circuit.with_angles, angles, circuit.angles)

    # Each angle of a row moves its overlap with every other row.
    differences = Differences(np.ones((n_angles, n_rows), bool))
    return parameter_shift(partial(_one_by_one, job_at, circuit.angles), differences)


def differentiate_pauli_means(
    backend: Backend, circuit: Circuit, observables: Paulis
) -> Job[Differentiated]:
    """The observables' means, of shape (rows, observables), and their pullback to the angles."""

    def job_at(angles: Array) -> Job[Array]:
        job = backend.pauli_means(circuit.with_angles, angles, observables)
        return job.then(lambda estimate: estimate.mean)

    measurement = measurement_of(circuit.n_qubits, circuit.operations, observables)
    paulis = () if measurement.one_qubit else measurement.varying  # none means Bloch vectors
    engine = backend.adjoint_engine(circuit, len(circuit), paulis=paulis)
    if engine is not None:
        pullback = partial(_adjoint_pauli_pullback, engine, circuit, measurement)
        return job_at(circuit.angles).then(lambda means: (means, pullback))
    differences = _differences_in_light_cones(circuit.n_qubits, circuit.operations, observables)
    return parameter_shift(partial(_one_by_one, job_at, circuit.angles), differences)


def _adjoint_overlap_pullback(engine: AdjointEngine, circuit: Circuit, weights: Array) -> Array:
    """The gradient of Σ weights·overlaps by the angles of each pair's first row, tile by tile."""
    blocks = _adjoint_blocks(engine, circuit)
    gradients = []
    for rows, left in blocks:
        tiles = (
            engine.overlap_gradient(left, right, weights[rows, columns])
            for columns, right in blocks
        )
        gradients.append(sum(tiles))
    return np.vstack(gradients)


def _adjoint_pauli_pullback(
    engine: AdjointEngine, circuit: Circuit, measurement: Measurement, weights: Array
) -> Array:
    """The gradient of Σ weights·means by each row's angles. Constant observables add nothing."""
    if not measurement.varying:
        return np.zeros(circuit.angles.shape)
    weights = weights[:, measurement.columns]
    gradients = [
        engine.pauli_gradient(block, measurement.varying, weights[rows])
        for rows, block in _adjoint_blocks(engine, circuit)
    ]
    return np.vstack(gradients)


def _adjoint_blocks(engine: AdjointEngine, circuit: Circuit) -> list[tuple[slice, Circuit]]:
    """The rows and their circuits, in blocks on which the adjoint method keeps to the budget."""
    room = get_config().memory_budget - engine.scratch_bytes
    most_rows = int(room / ADJOINT_COPIES // engine.row_bytes)
    return [(rows, circuit[rows]) for rows in spans(len(circuit), most_rows)]


def _one_by_one(
    job_at: Callable[[Array], Job[Array]], angles: Array, offsets: Array
) -> Job[Iterable[Array]]:
    """The values at each offset from the angles, as a lazy iterator.

    Each job is made and run when its values are read, so they are never all held.
    """

    def jobs() -> Iterator[Job[Array]]:
        return (job_at(angles + offset) for offset in offsets)

    return CompositeJob(lambda: (job.run() for job in jobs()), parts=jobs)


@lru_cache(maxsize=8)
def _differences_in_light_cones(
    n_qubits: int, operations: Operations, observables: Paulis
) -> Differences:
    """Differences in which an angle moves only the observables that have it in their light cone."""
    steps, wire_of = to_steps(n_qubits, operations)
    cones = LightCones(n_qubits, steps)
    n_angles = extent(operations).n_columns
    reaches_qubit = np.zeros((n_angles, n_qubits), bool)
    for qubit, wire in enumerate(wire_of):
        angles_in_cone = [step.column for step in cones[wire] if step.operation.n_columns]
        reaches_qubit[angles_in_cone, qubit] = True
    moves = np.zeros((n_angles, len(observables)), bool)
    for column in measurement_of(n_qubits, operations, observables).columns:
        moves[:, column] = reaches_qubit[:, observables[column].qubits].any(axis=1)
    return Differences(moves)
