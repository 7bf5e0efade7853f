"""The jobs that train an ansatz: the mean readout after a row's circuit and then the ansatz."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import rows_at_once
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.gradients import Differences, parameter_shift
from qkern.backends.jobs import ANGLE_COPIES, CompositeJob, Encode, Estimate, Job
from qkern.backends.scores import Readout
from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import Differentiated, Pullback
from qkern.simulation.statevector.engine import StatevectorEngine

Rows = slice | Array

_MOST_MATRIX_QUBITS = 6
"""Up to this width the ansatz is applied as one 2ⁿ × 2ⁿ matrix, and beyond it gate by gate.

On 600 rows the matrix is 3 times as fast at 6 qubits, about level at 7, and half as fast at 8.
"""
_ROWS_PER_BASIS_STATE = 2
"""The least rows for which the matrix pays, as making it runs the ansatz on each basis state."""
_CACHED_STATES = 4096
"""The states in one job that applies the ansatz as a matrix. Not tuned: they should fit the
processor's cache."""
_LEAST_CACHED_ROWS = 512
"""The fewest rows in such a job, over which the cost of the matrices is spread. Not tuned."""
_MOST_SAMPLED_ROWS = 2**14
"""The rows of one job by parameter shift. Not tuned: it bounds its array of means."""


@dataclass
class Readouts:
    """The mean readouts of some rows under an ansatz, and their gradients, on any backend.

    A job's circuits go to the backend as one batch, and gradients are by parameter shift.
    `ansatz` has a row of angles for each of some circuits, and X has shape (rows, 1 or circuits,
    columns). Means have shape (circuits, rows), and a pullback gives the shape of those angles.
    """

    backend: Backend
    encode: Encode
    X: Array
    ansatz: Circuit
    readout: Readout
    trained: Array | bool = True
    """Which of the ansatz's angles need a gradient."""

    # With no annotation, these are not parameters of the constructor.
    has_adjoint = False
    kept_bytes = 0
    """The memory that it holds between jobs."""
    most_rows = _MOST_SAMPLED_ROWS
    """The most rows to ask for in one job."""

    def with_adjoint(self) -> "Readouts":
        """The same jobs by the adjoint method, if the backend has it."""
        engine_for = partial(
            self.backend.adjoint_engine, n_states=len(self.X), measured=self.readout.qubits
        )
        encoder = engine_for(self.encode(self.X[0]))
        engine = engine_for(self.ansatz)
        if isinstance(encoder, StatevectorEngine) and isinstance(engine, StatevectorEngine):
            return AdjointReadouts(self, encoder, engine)
        return self

    def estimates(self, angle_sets: Array, rows: Rows, draw: int = 0) -> Job[Estimate]:
        """The means at several sets of the ansatz's angles: shape (sets, circuits, rows)."""
        X = self.X[rows]
        shape = (len(angle_sets), len(self.ansatz), len(X))
        encode = partial(_numbered_circuits, self.encode, X, self.ansatz, angle_sets)
        numbers = np.arange(math.prod(shape))[:, None]
        job = self.backend.expectations(encode, numbers, self.readout, draw)
        return job.then(
            lambda flat: Estimate(flat.mean.reshape(shape), flat.variance.reshape(shape))
        )

    def differentiate(self, angles: Array, rows: Rows, draw: int = 0) -> Job[Differentiated]:
        """The means at these angles of the ansatz, and their pullback to the angles."""

        def measure(offsets: Array) -> Job[Array]:
            job = self.estimates(angles + offsets[:, None], rows, draw)
            return job.then(lambda estimate: estimate.mean)

        needs_shift = np.logical_and(_visible_angles(self.ansatz), self.trained)
        moves = np.tile(needs_shift, (len(self.X[rows]), 1)).T  # an angle moves every row's mean
        return parameter_shift(measure, Differences(moves))


class AdjointReadouts(Readouts):
    """`Readouts` on exact statevectors, with gradients by the adjoint method.

    `encoder` simulates the rows' circuits, and `engine` the ansatz. The rows' states do not change
    in training, so they are kept between jobs, in up to `kept_bytes`.
    """

    has_adjoint = True

    def __init__(
        self, plain: Readouts, encoder: StatevectorEngine, engine: StatevectorEngine
    ) -> None:
        super().__init__(**vars(plain))
        self.encoder = encoder
        self.engine = engine
        self.diagonal = _on_basis_states(self.readout, self.ansatz.n_qubits)
        self.row_bytes = self.X.shape[1] * encoder.row_bytes
        # A row has a final state for each circuit, two for the pullback, and copies of its angles.
        working_bytes = (len(self.ansatz) + 2) * engine.row_bytes
        working_bytes += ANGLE_COPIES * self.encode(self.X[0]).angles.nbytes
        self.most_rows = rows_at_once(self.row_bytes + working_bytes)
        if self.ansatz.n_qubits <= _MOST_MATRIX_QUBITS:
            cached_rows = max(_LEAST_CACHED_ROWS, _CACHED_STATES // len(self.ansatz))
            self.most_rows = min(self.most_rows, cached_rows)
        self.kept_bytes = int(min(len(self.X) * self.row_bytes, get_config().memory_budget / 2))
        self.kept: dict[tuple[int, int], Array | list[Array]] = {}
        """The states of slices of the rows, by each slice's start and stop."""

    def differentiate(self, angles: Array, rows: Rows, draw: int = 0) -> Job[Differentiated]:
        def run() -> Differentiated:
            states = self._states_of(rows)
            if isinstance(states, list):
                return self._by_gates(states, angles)
            means, pullback, _ = self._by_matrix(states, angles)
            return means, pullback

        return CompositeJob(run, parts=lambda: [self.estimates(angles[None], rows)])

    def after_ry(self, inputs: Array, angles: Array) -> tuple[Array, Pullback, Array]:
        """With RY gates in place of X's circuits: the means, their pullback, and their slopes.

        The gates' angles `inputs`, and the slopes by them, have shape (circuits, qubits, rows).
        """
        n_circuits = len(angles)
        _, n_qubits, n_rows = inputs.shape
        halves = inputs / 2
        # Each qubit is in the state (cos, sin), and a row's state is their Kronecker product.
        qubit_states = np.stack([np.cos(halves), np.sin(halves)], axis=2)
        states = np.ones_like(halves[:, :1])
        for qubit in range(n_qubits):
            product = qubit_states[:, qubit, :, None] * states[:, None]
            states = product.reshape(n_circuits, -1, n_rows)
        means, pullback, observed = self._by_matrix(states, angles)

        slopes = np.empty_like(halves)
        for qubit in range(n_qubits):  # turning a qubit takes its (a, b) towards (−b, a)/2
            by_bit = (n_circuits, -1, 2, 2**qubit, n_rows)  # higher bits, this bit, lower bits
            left = observed.reshape(by_bit)
            right = states.reshape(by_bit)
            slopes[:, qubit] = np.einsum("khlr,khlr->kr", left[:, :, 1], right[:, :, 0])
            slopes[:, qubit] -= np.einsum("khlr,khlr->kr", left[:, :, 0], right[:, :, 1])
        return means, pullback, slopes

    def _states_of(self, rows: Rows) -> Array | list[Array]:
        """The rows' states before the ansatz, which are kept if the rows are an early slice."""
        if not isinstance(rows, slice):  # a random batch does not come again
            return self._prepare(self.X[rows])
        key = (rows.start, rows.stop)
        if key in self.kept:
            return self.kept[key]
        states = self._prepare(self.X[rows])
        if rows.stop * self.row_bytes <= self.kept_bytes:
            self.kept[key] = states
        return states

    def _prepare(self, X: Array) -> Array | list[Array]:
        """The states of some rows: as one array if `_by_matrix` suits them, or else as a list."""
        states = [self.encoder.prepare(self.encode(inputs)) for inputs in X.swapaxes(0, 1)]
        n_qubits = self.ansatz.n_qubits
        if n_qubits > _MOST_MATRIX_QUBITS or len(X) < _ROWS_PER_BASIS_STATE * 2**n_qubits:
            return states
        return np.array([self.encoder.to_complex(each).T for each in states])

    def _by_matrix(self, states: Array, angles: Array) -> tuple[Array, Pullback, Array]:
        """The means and their pullback by the matrix O = W†fW, and also O·states.

        W is the ansatz and f the readout. `states` has shape (1 or circuits, amplitudes, rows).
        """
        circuit = self.ansatz.with_angles(angles)
        matrices, density_pullback = self.engine.observables(circuit, self.diagonal)
        if not np.iscomplexobj(states):  # real states see only the real part
            matrices = matrices.real.copy()
        observed = matrices @ states
        bras = states.conj()
        means = np.einsum("kar,kar->kr", bras, observed).real

        def pullback(weights: Array) -> Array:
            weighted_density = (states * weights[:, None]) @ bras.mT
            return density_pullback(weighted_density)

        return means, pullback, observed

    def _by_gates(self, states: list[Array], angles: Array) -> Differentiated:
        """The means and their pullback, by running each circuit of the ansatz on the states."""
        engine = self.engine
        circuits = [self.ansatz.with_angles(row[None]) for row in angles]
        # All circuits share one set of states, or each has its own.
        finals = [
            engine.prepare(circuit, states[index % len(states)])
            for index, circuit in enumerate(circuits)
        ]

        def pullback(weights: Array) -> Array:
            gradients = [
                engine.expectation_gradient(circuit, final, self.diagonal, row_weights)
                for circuit, final, row_weights in zip(circuits, finals, weights, strict=True)
            ]
            return np.vstack(gradients)

        return np.array([engine.expectations(final, self.diagonal) for final in finals]), pullback


def _visible_angles(ansatz: Circuit) -> list[bool]:
    """For each rotation, whether a measurement can see it: all but an RZ that ends its qubit."""
    numbered = list(enumerate(ansatz.operations))
    last_on_qubit = {qubit: index for index, operation in numbered for qubit in operation.qubits}
    return [
        operation.paulis != "Z" or index < last_on_qubit[operation.qubits[0]]
        for index, operation in numbered
        if operation.paulis
    ]


def _on_basis_states(readout: Readout, n_qubits: int) -> Array:
    """The readout's number for each basis state of the whole register."""
    basis = np.arange(2**n_qubits)
    outcomes = sum(((basis >> qubit) & 1) << bit for bit, qubit in enumerate(readout.qubits))
    return readout.diagonal()[outcomes]


def _numbered_circuits(
    encode: Encode, X: Array, ansatz: Circuit, angle_sets: Array, numbers: Array
) -> Circuit:
    """The circuits with these numbers, each a row's feature map and then the ansatz.

    They are numbered by set of angles, then circuit, then row. A backend takes the numbers as its
    rows, and so can build a few circuits at a time.
    """
    sets, circuits, rows = np.unravel_index(numbers[:, 0], (len(angle_sets), len(ansatz), len(X)))
    features = encode(X[rows, circuits % X.shape[1]])
    return features.then(ansatz.with_angles(angle_sets[sets, circuits]))
