"""The engine for any circuit whose bond turns out to be moderate, whatever its structure allows."""

import math
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import check_cancelled, parallel_map, serial_blas
from qkern.circuits.circuit import Circuit, require_operations
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import NEIGHBOURS_ONLY, ExpectationEngine, OverlapEngine, Workload
from qkern.simulation.mps import products
from qkern.simulation.mps.compression import MatrixProductState, schedule
from qkern.simulation.mps.loops import Bounds, pair_tiles
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.reports import flush_level, warn_of_truncation, warn_of_underflow
from qkern.simulation.mps.steps import WireOperation, to_steps, without_shared_ending
from qkern.simulation.simd import aligned_empty

ROUNDING = {np.dtype(np.float64): 1e-13, np.dtype(np.float32): 1e-7}
"""The norm that one compression may drop when no truncation is asked for."""
_CALL_SECONDS = 8e-5
"""The fixed time of one compression, which is that of its calls from Python."""
_QR_SECONDS = 8e-10
"""The time to compress an m × n matrix, over m·n·min(m, n)."""
_SITE_SECONDS = 5e-8
"""The fixed time of one site of one overlap."""
_PRODUCT_SECONDS = 1.2e-11
"""The time for one real product of an overlap."""
_TILE_SECONDS = 1e-3
"""The time of one task. Not tuned: it is far more than its overhead, and too short to leave threads
idle."""
_MOST_BOND_BITS = 30
"""No memory holds a larger bond. The limit keeps the arithmetic of sizes finite."""
_WORK_BYTES = 1024
"""This times the bond squared is a generous bound on the memory of one compression."""
# Growth is extrapolated once the bond is large enough to be slow, if much is still to come.
# Neither limit is tuned. They trade an earlier refusal against the risk of a false one.
_RUNAWAY_BOND = 128
_EARLY_SHARE = 0.5
_TRIAL_SECONDS = 2.0
"""A job this long by another method is worth a trial of compression. Not tuned."""
_TRIAL_MARGIN = 4
"""How much faster the trial must be, since other rows may be more entangled than the sample's."""
_LEAST_STATES = 4
"""The fewest states among which the job's time is divided, to give the trial state its time limit.
A trial that fails then wastes little."""


class _TooSlowError(Exception):
    """A trial state took longer than it was given."""


class PackedStates(NamedTuple):
    """The compressed states of some rows, laid out for `products.pair_dense`."""

    tensors: Array
    """All rows' tensors, in one flat array."""
    starts: Array
    """(rows + 1,): where each row's tensors begin."""
    bonds: Array
    """(rows, qubits + 1): the bond dimension at each cut, and 1 at both ends."""
    means: Array
    """The Bloch vectors, or the means of the engine's observables."""


class _PackedState(NamedTuple):
    """The compressed state of one row."""

    tensors: Array
    bonds: list[int]
    means: Array
    error_angle: float
    """A bound on the angle between this state and the exact one."""
    seconds: float
    """The modelled time of its simulation."""


class CompressedEngine(OverlapEngine):
    """Overlaps of matrix product states, whose bonds are compressed as each row is simulated.

    Bonds depend on the angles, so the engine sizes itself on the sample's most entangling row. That
    takes the time of one state. It raises TooLargeError if the bond outgrows the memory budget, and
    _TooSlowError if the state would take more than `patience` seconds.
    """

    method = option = "mps"
    keeps_last_gates = False
    """Whether fixed gates at the end are simulated. They cancel in an overlap."""

    def __init__(
        self,
        sample: Circuit,
        dtype: DTypeLike = np.float64,
        truncation: float = 0.0,
        patience: float = math.inf,
        paulis: Paulis = (),
    ) -> None:
        self.n_qubits = sample.n_qubits
        self.dtype = np.dtype(dtype)
        self.truncation = truncation
        self._operations = sample.operations
        self._budget = get_config().memory_budget
        sample = expand_preparations(sample)
        steps, wire_of = to_steps(self.n_qubits, sample.operations)
        if not self.keeps_last_gates:
            steps = without_shared_ending(steps)
        network = best_network(self.n_qubits, steps)
        self._groups = schedule(steps, network.order)
        self._site_of = np.argsort(network.order)[wire_of]
        self._strings = [{self._site_of[q]: letter for q, letter in p.factors()} for p in paulis]
        self._bond_limits = np.exp2(np.minimum(network.bond_bits(), _MOST_BOND_BITS))
        """For each cut, the bond that the gates allow at any angles."""
        bonds = range(2, 2**_MOST_BOND_BITS + 1)
        self._affordable_bond = 1 + bisect(bonds, self._budget, key=self._pair_bytes)
        self._n_compressions = np.zeros(self.n_qubits, int)
        for group in self._groups:
            self._n_compressions[group.first : group.last] += 1
        if _CALL_SECONDS * self._n_compressions.sum() > patience:
            raise _TooSlowError

        self._trial_angles = _most_entangling_row(sample.angles, steps)
        with serial_blas():
            self._trial = self._simulate(self._trial_angles, patience)
        self.bond = max(self._trial.bonds)
        state_bytes = self._trial.tensors.nbytes
        # Joining the rows copies them, and other rows may be larger than this one.
        self.row_bytes = 2 * state_bytes
        self.scratch_bytes = get_config().n_threads * (state_bytes + _WORK_BYTES * self.bond**2)
        n_products = products.count_products(self._trial.bonds)
        self._pair_seconds = _SITE_SECONDS * self.n_qubits + _PRODUCT_SECONDS * n_products

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> "CompressedEngine | None":
        if workload.measured is not None or to_beat <= _TRIAL_SECONDS:
            return None
        kind = CompressedEngine if workload.n_pairs else CompressedBlochEngine
        patience = to_beat / _TRIAL_MARGIN / max(workload.n_states, _LEAST_STATES)
        try:
            engine = kind(
                workload.sample, workload.dtype, workload.truncation, patience, workload.paulis
            )
        except (_TooSlowError, TooLargeError):
            if to_beat == math.inf:  # with no other method, the refusal is the answer
                raise
            return None
        if _TRIAL_MARGIN * engine.seconds(workload.n_states, workload.n_pairs) < to_beat:
            return engine
        return None

    @property
    def reason(self) -> str:
        how = f"truncation={self.truncation:g}" if self.truncation else "exact compression"
        return f"with {how}, a trial state has bond dimension {self.bond}"

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return n_states * self._trial.seconds + n_pairs * self._pair_seconds

    def prepare(self, circuit: Circuit) -> PackedStates:
        require_operations(circuit, self.n_qubits, self._operations)
        allowed_bytes = max(self._budget, len(circuit) * self.row_bytes)
        held_bytes: list[int] = []  # threads can append to a list, where a sum would need a lock
        with progress("Preparing states", len(circuit)) as advance:

            def run(angles: Array) -> _PackedState:
                is_trial = np.array_equal(angles, self._trial_angles)
                state = self._trial if is_trial else self._simulate(angles)
                held_bytes.append(state.tensors.nbytes)
                if sum(held_bytes) > allowed_bytes:
                    raise self._too_entangled(f"reaches {max(state.bonds)} in some rows")
                advance()
                return state

            states = parallel_map(run, expand_preparations(circuit).angles)
        error_angle = max(state.error_angle for state in states)
        if self.truncation > ROUNDING[self.dtype] ** 2 and error_angle > ROUNDING[self.dtype]:
            warn_of_truncation(self.truncation, error_angle)
        starts = np.cumsum([0, *(len(state.tensors) for state in states)])
        tensors = aligned_empty((starts[-1],), self.dtype)
        np.concatenate([state.tensors for state in states], out=tensors)
        return PackedStates(
            tensors=tensors,
            starts=starts,
            bonds=np.array([state.bonds for state in states]),
            means=np.array([state.means for state in states]),
        )

    def fidelities(self, left: PackedStates, right: PackedStates, out: Array) -> None:
        if out.shape != (len(left.bonds), len(right.bonds)):
            raise ValueError(f"The prepared rows do not match {out.shape} entries.")
        symmetric = right is left
        floor = flush_level(self.dtype)
        size = products.work_size(max(left.bonds.max(), right.bonds.max()))
        bras = left.tensors, left.starts, left.bonds
        kets = right.tensors, right.starts, right.bonds

        def pair(bounds: Bounds) -> None:
            work = aligned_empty((size,), self.dtype)
            products.pair_dense(bras, kets, work, floor, bounds, out)

        pair_tiles(out, symmetric, math.ceil(math.sqrt(_TILE_SECONDS / self._pair_seconds)), pair)
        warn_of_underflow(out, symmetric, self.n_qubits, self.dtype)

    def _simulate(self, angles: Array, patience: float = math.inf) -> _PackedState:
        """One row's state. It stops as soon as the bond is too large, or the time too long."""
        n_done = np.zeros(self.n_qubits, int)
        # Times are modelled, never measured, so that a job always takes the same method.
        seconds = _CALL_SECONDS * self.n_qubits

        def watch(cut: int, n_rows: int, n_columns: int, bond: int) -> None:
            nonlocal seconds
            check_cancelled()
            seconds += _CALL_SECONDS + _QR_SECONDS * n_rows * n_columns * min(n_rows, n_columns)
            n_done[cut] += 1
            self._check_bond(cut, bond, n_done[cut] / self._n_compressions[cut])
            if seconds > patience:
                raise _TooSlowError

        tolerance = max(math.sqrt(self.truncation), ROUNDING[self.dtype])
        state = MatrixProductState(self.n_qubits, tolerance, watch)
        bloch_vectors = state.run(self._groups, angles)[self._site_of]
        # Pauli means move the state's centre, so it is packed before they are taken.
        bonds = [1, *(tensor.shape[2] for tensor in state.tensors)]
        packed = products.pack(state.tensors, self.dtype)
        means = state.pauli_means(self._strings) if self._strings else bloch_vectors
        return _PackedState(
            tensors=packed,
            bonds=bonds,
            means=means,
            error_angle=state.error_angle,
            seconds=seconds + _CALL_SECONDS * len(self._strings),
        )

    def _check_bond(self, cut: int, bond: int, share_done: float) -> None:
        """Refuse a bond that has outgrown the budget, or is clearly going to."""
        if bond > self._affordable_bond:
            raise self._too_entangled(f"passes {self._affordable_bond}")
        # Filling the memory can take minutes, so early growth is extrapolated, as a cube.
        if bond >= _RUNAWAY_BOND and share_done <= _EARLY_SHARE:
            expected = min(bond / share_done**3, self._bond_limits[cut])
            if expected > self._affordable_bond:
                to_come = f"{1 - share_done:.0%} of the couplings still to come"
                raise self._too_entangled(f"is {bond} with {to_come}")

    def _pair_bytes(self, bond: int) -> float:
        """What two states of this bond take, if no cut passes its own limit."""
        # A site holds two square matrices of complex doubles.
        state_bytes = 2 * 16 * np.square(np.minimum(self._bond_limits, bond)).sum()
        return 2 * state_bytes

    def _too_entangled(self, what: str) -> TooLargeError:
        """The error for a bond that is too large. `what` completes "the bond dimension …"."""
        return TooLargeError(
            f"These states of {self.n_qubits} qubits are too entangled for a matrix product state "
            f"within the memory budget of {format_bytes(self._budget)}: the bond dimension {what}. "
            f"Use {NEIGHBOURS_ONLY}, fewer repetitions, a smaller bandwidth or fewer columns; "
            "accept a bounded error with Simulator(truncation=...); or raise "
            "config_context(memory_budget=...)."
        )


class CompressedBlochEngine(CompressedEngine, ExpectationEngine):
    """`CompressedEngine` for Bloch vectors and Pauli means, which need the whole circuit."""

    keeps_last_gates = True

    def measure(self, circuit: Circuit) -> Array:
        return self.prepare(circuit).means


def _most_entangling_row(angles: Array, steps: Sequence[WireOperation]) -> Array:
    """The row whose couplings are furthest from multiples of π, at which they entangle nothing."""
    columns = [step.column for step in steps if len(step.wires) > 1 and step.column >= 0]
    return angles[np.abs(np.sin(angles[:, columns])).sum(axis=1).argmax()]
