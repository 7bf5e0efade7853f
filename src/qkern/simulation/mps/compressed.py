"""The engine for any circuit whose bond turns out to be moderate, whatever its structure allows."""

import math
from bisect import bisect
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError, format_bytes
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import check_cancelled, parallel_map, serial_blas
from qkern.circuits.circuit import Circuit, require_operations
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import ExpectationEngine, OverlapEngine, Workload
from qkern.simulation.mps import products
from qkern.simulation.mps.compression import Chain, schedule
from qkern.simulation.mps.loops import Bounds, pair_tiles
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.reports import flush_level, warn_of_truncation, warn_of_underflow
from qkern.simulation.mps.steps import to_steps, without_shared_ending
from qkern.simulation.simd import LANES, aligned_empty

ROUNDING = {np.dtype(np.float64): 1e-13, np.dtype(np.float32): 1e-7}
"""The norm that one compression may drop when no truncation is asked for."""
_CALL_SECONDS = 8e-5
_RUNAWAY_BOND = 128
_TRIAL_SECONDS = 2.0
"""A job this long by another method is worth a trial of compression."""
_TRIAL_MARGIN = 4
"""How much faster the trial must be, since other rows may be more entangled than the sample's."""


class _TooSlowError(Exception):
    """A trial state took longer than it was given."""


class PackedStates(NamedTuple):
    tensors: Array
    starts: Array
    bonds: Array
    """(rows, qubits + 1)"""
    means: Array
    """The Bloch vectors, or the means of the engine's observables."""


class _PackedState(NamedTuple):
    tensors: Array
    bonds: list[int]
    means: Array
    angle: float
    seconds: float


class CompressedEngine(OverlapEngine):
    """Bonds depend on the angles, so this engine sizes itself on the sample's most entangling row.

    That takes the time of one state. It raises TooLargeError if the bond outgrows the memory
    budget, and _TooSlowError if the state would take more than `patience` seconds.
    """

    method = option = "mps"

    def __init__(
        self,
        sample: Circuit,
        dtype: Any = np.float64,
        truncation: float = 0.0,
        patience: float = math.inf,
        paulis: Paulis = (),
    ) -> None:
        self.n_qubits, self.dtype = sample.n_qubits, np.dtype(dtype)
        self.truncation = truncation
        self._operations, self._budget = sample.operations, get_config().memory_budget
        sample = expand_preparations(sample)
        steps, wire_of = to_steps(self.n_qubits, sample.operations)
        if not isinstance(self, ExpectationEngine):  # these gates cancel in an overlap
            steps = without_shared_ending(steps)
        network = best_network(self.n_qubits, steps)
        self._groups = schedule(steps, network.order)
        self._site_of = np.argsort(network.order)[wire_of]
        self._strings = [{self._site_of[q]: letter for q, letter in p.factors()} for p in paulis]
        self._most_bonds = np.exp2(np.minimum(network.bond_bits(), 30))
        self._largest_bond = 1 + bisect(range(2, 2**30 + 1), self._budget, key=self._pair_bytes)
        self._n_compressions = np.zeros(self.n_qubits, int)
        for first, last, _ in self._groups:
            self._n_compressions[first:last] += 1
        if _CALL_SECONDS * self._n_compressions.sum() > patience:
            raise _TooSlowError

        columns = [step.column for step in steps if len(step.wires) > 1 and step.column >= 0]
        hardest = sample.angles[np.abs(np.sin(sample.angles[:, columns])).sum(axis=1).argmax()]
        with serial_blas():
            trial = self._simulate(hardest, patience)
        self._trial = hardest, trial
        self.bond = max(trial.bonds)
        # Joining the rows copies them, and other rows may be larger than this one.
        self.row_bytes = 2 * trial.tensors.nbytes
        self.scratch_bytes = get_config().n_threads * (trial.tensors.nbytes + 1024 * self.bond**2)
        bonds = np.array(trial.bonds)
        padded = bonds + -bonds % LANES
        n_products = 6 * bonds[:-1] * padded[1:] * (padded[:-1] + padded[1:])
        self._pair_seconds = 5e-8 * self.n_qubits + 1.2e-11 * float(n_products.sum())

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> "CompressedEngine | None":
        if workload.measured is not None or to_beat <= _TRIAL_SECONDS:
            return None
        kind = CompressedEngine if workload.n_pairs else CompressedBlochEngine
        patience = to_beat / _TRIAL_MARGIN / max(workload.n_states, 4)
        # With no other method, the refusal is the answer.
        with suppress(*(_TooSlowError, TooLargeError) if to_beat < math.inf else ()):
            trial = kind(
                workload.sample, workload.dtype, workload.truncation, patience, workload.paulis
            )
            if _TRIAL_MARGIN * trial.seconds(workload.n_states, workload.n_pairs) < to_beat:
                return trial
        return None

    @property
    def reason(self) -> str:
        how = f"truncation={self.truncation:g}" if self.truncation else "exact compression"
        return f"with {how}, a trial state has bond dimension {self.bond}"

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return n_states * self._trial[1].seconds + n_pairs * self._pair_seconds

    def prepare(self, circuit: Circuit) -> PackedStates:
        require_operations(circuit, self.n_qubits, self._operations)
        held = [0]
        with progress("Preparing states", len(circuit)) as advance:

            def run(angles: Array) -> _PackedState:
                known, row = self._trial
                row = row if np.array_equal(angles, known) else self._simulate(angles)
                held.append(row.tensors.nbytes)
                if sum(held) > max(self._budget, len(circuit) * self.row_bytes):
                    raise self._refusal(f"reaches {max(row.bonds)} in some rows")
                advance()
                return row

            rows = parallel_map(run, expand_preparations(circuit).angles)
        starts = np.cumsum([0, *(len(row.tensors) for row in rows)])
        tensors = aligned_empty((starts[-1],), self.dtype)
        np.concatenate([row.tensors for row in rows], out=tensors)
        _, bonds, means, angles, _ = zip(*rows, strict=True)
        if self.truncation > ROUNDING[self.dtype] ** 2 and max(angles) > ROUNDING[self.dtype]:
            warn_of_truncation(self.truncation, max(angles))
        return PackedStates(tensors, starts, np.array(bonds), np.array(means))

    def fidelities(self, left: PackedStates, right: PackedStates, out: Array) -> None:
        if out.shape != (len(left.bonds), len(right.bonds)):
            raise ValueError(f"The prepared rows do not match {out.shape} entries.")
        symmetric, floor = right is left, flush_level(self.dtype)
        size = products.work_size(max(left.bonds.max(), right.bonds.max()))

        def pair(bounds: Bounds) -> None:
            work = aligned_empty((size,), self.dtype)
            products.pair_dense(left[:3], right[:3], work, floor, bounds, out)

        pair_tiles(out, symmetric, math.ceil(math.sqrt(1e-3 / self._pair_seconds)), pair)
        warn_of_underflow(out, symmetric, self.n_qubits, self.dtype)

    def _simulate(self, angles: Array, patience: float = math.inf) -> _PackedState:
        done, seconds = np.zeros(self.n_qubits, int), _CALL_SECONDS * self.n_qubits

        def watch(cut: int, n_rows: int, n_columns: int, bond: int) -> None:
            nonlocal seconds
            check_cancelled()
            # Times are modelled, never measured, so that a job always takes the same method.
            seconds += _CALL_SECONDS + 8e-10 * n_rows * n_columns * min(n_rows, n_columns)
            done[cut] += 1
            if bond > self._largest_bond:
                raise self._refusal(f"passes {self._largest_bond}")
            # Filling the memory can take minutes, so early growth is extrapolated.
            share = done[cut] / self._n_compressions[cut]
            expected = min(bond / share**3, self._most_bonds[cut])
            if bond >= _RUNAWAY_BOND and share <= 0.5 and expected > self._largest_bond:
                to_come = f"{1 - share:.0%} of the couplings still to come"
                raise self._refusal(f"is {bond} with {to_come}")
            if seconds > patience:
                raise _TooSlowError

        chain = Chain(self.n_qubits, max(math.sqrt(self.truncation), ROUNDING[self.dtype]), watch)
        vectors = chain.run(self._groups, angles)[self._site_of]
        bonds = [1, *(tensor.shape[2] for tensor in chain.tensors)]
        packed = products.pack(chain.tensors, self.dtype)
        means = chain.pauli_means(self._strings) if self._strings else vectors
        seconds += _CALL_SECONDS * len(self._strings)
        return _PackedState(packed, bonds, means, chain.angle, seconds)

    def _pair_bytes(self, bond: int) -> float:
        """What two states of this bond take, if no cut passes its own limit."""
        return 2 * 32 * np.square(np.minimum(self._most_bonds, bond)).sum()

    def _refusal(self, what: str) -> TooLargeError:
        return TooLargeError(
            f"These states of {self.n_qubits} qubits are too entangled for a matrix product state "
            f"within the memory budget of {format_bytes(self._budget)}: the bond dimension {what}. "
            'Use entanglement="linear", fewer repetitions, a smaller bandwidth or fewer columns; '
            "accept a bounded error with Simulator(truncation=...); or raise "
            "config_context(memory_budget=...)."
        )


class CompressedBlochEngine(CompressedEngine, ExpectationEngine):
    def measure(self, circuit: Circuit) -> Array:
        return self.prepare(circuit).means
