"""The statevector engine."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.config import get_config
from qkern._utils.memory import format_bytes
from qkern._utils.rows import Array, writable
from qkern._utils.threads import parallel_matmul
from qkern.circuits.circuit import PREPARE, Circuit, require_operations
from qkern.circuits.lowering import expand_preparations, without_last_fixed_gates
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import (
    NEIGHBOURS_ONLY,
    Differentiated,
    ExpectationEngine,
    OverlapEngine,
    Workload,
)
from qkern.simulation.simd import CACHE_LINE, LANE_BITS, aligned_empty
from qkern.simulation.statevector import gram, sweeps
from qkern.simulation.statevector.fused import Fused, angles_of, by_rows, cheapest_fusion
from qkern.simulation.statevector.paulis import add_means, apply_sum

_WIDEST_TIMED = 60
"""No memory holds a wider state, and its masks of qubits would soon outgrow an int64."""
_LEAST_AMPLITUDE_SECONDS = 2e-10
"""A low bound on the time to prepare one amplitude, whatever the circuit."""
_PAULI_AMPLITUDE_SECONDS = 3e-10
"""The time that one amplitude adds to the mean of one Pauli string."""
_PAIR_SECONDS = 5e-10
"""The time to write one entry of a kernel matrix."""
# The time that one amplitude adds to an overlap in double precision: one real product, or three.
_REAL_OVERLAP_SECONDS = 1.5e-11
_COMPLEX_OVERLAP_SECONDS = 4e-11
_TILES_BUDGET_PARTS = 3
"""Tiles of overlaps count for a third of the budget at most. A small budget holds few rows, whose
tiles need less than full ones."""
_OUTCOME_BYTES = 32
"""Room for four doubles an outcome, as its probability is copied and sorted."""


class StatevectorEngine(OverlapEngine, ExpectationEngine):
    """Simulates any circuit that fits in memory, by holding all 2ⁿ amplitudes of each row's state.

    States are arrays of shape (rows, 2, padded size): a plane of real parts, then one of imaginary
    parts. They are right up to one global phase that all rows share.
    """

    method = option = "statevector"
    has_adjoint = True
    measured: tuple[int, ...] | None = None
    """The qubits whose outcome probabilities `measure` gives, if it gives those."""
    paulis: Paulis = ()
    """The observables whose means `measure` gives. With neither, it gives Bloch vectors."""

    def __init__(self, sample: Circuit, dtype: DTypeLike = np.float64) -> None:
        self.n_qubits = sample.n_qubits
        self.dtype = np.dtype(dtype)
        # Preparations that open the circuit are copied into the state. Any other becomes gates.
        self._registers = _leading_registers(sample)
        rest = sample.operations[len(self._registers) :]
        self._expands = any(operation.name == PREPARE for operation in rest)
        if self._expands:
            sample = expand_preparations(sample[:1])
            self._registers = []
        self._operations = sample.operations
        self._simulated = sample.operations  # `offer` drops the gates that change no overlap
        # Idle qubits fill a vector. Padding after each plane spreads the planes over the cache.
        self._width = max(self.n_qubits, LANE_BITS)
        self._size = 2**self._width
        self._stride = self._size
        if self._size > gram.MOST_SHORT_AMPLITUDES:
            self._stride += CACHE_LINE // self.dtype.itemsize
        self.row_bytes = 2 * self._stride * self.dtype.itemsize

    @cached_property
    def scratch_bytes(self) -> int:  # type: ignore[override]
        config = get_config()
        for_tiles = min(
            config.n_threads * gram.SCRATCH_BYTES, int(config.memory_budget / _TILES_BUDGET_PARTS)
        )
        if self.n_qubits > _WIDEST_TIMED:
            return for_tiles
        return for_tiles + config.n_threads * self._from_start.scratch_bytes

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        # Planning takes longer than seeing that no plan could win.
        amplitudes = 2.0 ** min(workload.sample.n_qubits, _WIDEST_TIMED)
        if _LEAST_AMPLITUDE_SECONDS * amplitudes * workload.n_states > to_beat:
            return None
        return cls._for_workload(workload)

    @classmethod
    def _for_workload(cls, workload: Workload) -> Self:
        """An engine that is set to measure what the workload asks for."""
        engine = cls(workload.sample, workload.dtype)
        engine.paulis = workload.paulis
        if workload.n_pairs:
            engine._simulated = without_last_fixed_gates(engine._operations)
        if workload.measured is not None and not workload.gradient:
            # The squared amplitudes and their copy take as much again as the state.
            engine.measured = workload.measured
            engine.row_bytes = 2 * engine.row_bytes + _OUTCOME_BYTES * 2 ** len(workload.measured)
        return engine

    @property
    def reason(self) -> str:
        return f"a state takes {self._state_size}"

    @property
    def _state_size(self) -> str:
        return format_bytes(2 * self.dtype.itemsize * 2**self.n_qubits)

    def refusal(self, n_bytes: int) -> str:
        limit, remedy = self._memory_limit()
        return (
            f"A statevector of {self.n_qubits} qubits takes {self._state_size}, a job needs room "
            f"for several, and {limit}. Use fewer columns; or, for a kernel, {NEIGHBOURS_ONLY} "
            f'with method="auto" or "mps"; or {remedy}.'
        )

    def _memory_limit(self) -> tuple[str, str]:
        """Two phrases of a refusal: what memory there is, and how to get more."""
        limit = f"the memory budget is {format_bytes(get_config().memory_budget)}"
        return limit, "raise the budget with config_context(memory_budget=...)"

    def _fuse(self, from_zero: bool) -> Fused:
        """The circuit, fused in the way that is quickest on this engine's device."""
        return cheapest_fusion(self._simulated, self._width, self.dtype, from_zero)

    @cached_property
    def _from_start(self) -> Fused:
        """The fused circuit for a run from |0…0>, or from the leading registers' amplitudes."""
        return self._fuse(from_zero=not self._registers)

    @cached_property
    def _from_any_state(self) -> Fused:
        """The fused circuit for a run from given states, of which no amplitude is known to be 0."""
        return self._fuse(from_zero=False)

    def seconds(self, n_states: int, n_pairs: int) -> float:
        if self.n_qubits > _WIDEST_TIMED:
            return np.inf
        fused = self._from_start
        per_state = fused.seconds + _PAULI_AMPLITUDE_SECONDS * self._size * len(self.paulis)
        per_amplitude = _REAL_OVERLAP_SECONDS if fused.is_real else _COMPLEX_OVERLAP_SECONDS
        per_pair = _PAIR_SECONDS + self._size * per_amplitude
        # Single precision pairs twice as fast.
        return n_states * per_state + n_pairs * per_pair * self.dtype.itemsize / 8

    def prepare(self, circuit: Circuit, initial: Array | None = None) -> Array:
        """The circuit's states, from |0…0> or from `initial`, all of which one row may serve."""
        angles = self._angles(circuit)
        states = self._new_states(len(angles if initial is None else initial))

        def load(rows: slice) -> None:
            if initial is not None:
                states[rows] = initial[rows]
            elif self._registers:
                self._load_registers(angles[rows], states[rows])

        fused = self._from_start if initial is None else self._from_any_state
        return fused.evolve(states, angles, load)

    def fidelities(self, left: Array, right: Array, out: Array) -> None:
        gram.fidelities(left, right, 2**self.n_qubits, self._from_start.is_real, out)

    def measure(self, circuit: Circuit) -> Array:
        states = self.prepare(circuit)
        if self.paulis:
            return self.pauli_means(states, self.paulis)
        if self.measured is None:
            return self.bloch_vectors(states)
        return self.probabilities(states, self.measured)

    def bloch_vectors(self, states: Array) -> Array:
        """<X>, <Y> and <Z> of each qubit: shape (rows, qubits, 3)."""
        out = np.empty((len(states), self.n_qubits, 3))

        def run(rows: slice) -> None:
            sweeps.bloch_vectors(states[rows], self._size, out[rows])

        by_rows(run, len(states), self._size)
        return out

    def pauli_means(self, states: Array, paulis: Paulis) -> Array:
        """The mean of each Pauli string: shape (rows, strings)."""
        masks, factors = _masks_and_factors(paulis)
        out = np.zeros((len(states), len(paulis)), complex)

        def run(rows: slice) -> None:
            add_means(states[rows], self._size, masks, out[rows])

        by_rows(run, len(states), self._size)
        return (out * factors).real

    def probabilities(self, states: Array, qubits: Sequence[int]) -> Array:
        """The distribution of outcomes on `qubits`: shape (rows, 2**len(qubits))."""
        n, planes = self.n_qubits, self._planes(states)
        tensor = np.einsum("rpz,rpz->rz", planes, planes).reshape(len(states), *[2] * n)
        # Qubit q is axis n − q. The measured ones move to the end, the first of them last.
        kept = np.moveaxis(tensor, [n - qubit for qubit in qubits], range(n, n - len(qubits), -1))
        return kept.reshape(len(states), -1, 2 ** len(qubits)).sum(axis=1, dtype=np.float64)

    def expectations(self, states: Array, diagonal: Array) -> Array:
        """<ψ|D|ψ> for each row, where D is diagonal, with 2**n_qubits entries."""
        parts = self._planes(states)

        def run(rows: slice) -> Array:
            return (np.square(parts[rows]) @ diagonal).sum(axis=1)

        return np.concatenate(by_rows(run, len(states), self._size))

    def gradient(
        self, circuit: Circuit, states: Array, cotangents: Array, from_zero: bool = False
    ) -> Array:
        """∂L/∂angles, shaped as the circuit's angles, for a loss with dL = 2·Re<cotangent|dψ>.

        `states` are the circuit's final states. A one-row circuit gets the sum over all of them.
        """
        fused = self._from_start if from_zero else self._from_any_state

        def fill(rows: slice, bras: Array) -> None:
            np.copyto(bras, cotangents[rows])

        return self._adjoint(fused, circuit, states, fill)

    def expectation_gradient(
        self, circuit: Circuit, states: Array, diagonal: Array, weights: Array
    ) -> Array:
        """`gradient` for L = Σ weights · `expectations`."""
        padded = np.zeros(self._stride)
        padded[: len(diagonal)] = diagonal

        def fill(rows: slice, bras: Array) -> None:
            factors = weights[rows, None, None] * padded[: self._size]
            np.multiply(states[rows, :, : self._size], factors, out=bras[:, :, : self._size])

        return self._adjoint(self._from_any_state, circuit, states, fill)

    def overlap_gradient(self, circuit: Circuit, others: Circuit, weights: Array) -> Array:
        """`gradient` for L = Σ weights[i, j]·|<circuit_i|others_j>|², with the others held.

        The cotangent of state i is Σ_j weights[i, j]·<others_j|circuit_i>·|others_j>.
        """
        states = self.prepare(circuit)
        own = self._download(states)
        fixed = own if others is circuit else self._download(self.prepare(others))
        left, right = self._planes_as_rows(own), self._planes_as_rows(fixed)
        products = np.empty((len(own), 2, len(fixed), 2), self.dtype)
        parallel_matmul(left, right.T, products.reshape(len(left), len(right)))
        re = weights * (products[:, 0, :, 0] + products[:, 1, :, 1])
        im = weights * (products[:, 1, :, 0] - products[:, 0, :, 1])
        # Each weighted overlap, as the real 2×2 matrix that multiplies a state's two planes by it.
        factors = np.array([[re, -im], [im, re]], self.dtype).transpose(2, 0, 3, 1)
        cotangents = self._empty(len(own))
        parallel_matmul(
            factors.reshape(len(left), len(right)), right, self._planes_as_rows(cotangents)
        )
        return self.gradient(circuit, states, self._upload(cotangents), from_zero=True)

    def pauli_gradient(self, circuit: Circuit, paulis: Paulis, weights: Array) -> Array:
        """`gradient` for L = Σ weights · `pauli_means`, whose cotangents are Σ weights·P|ψ>."""
        states = self.prepare(circuit)
        own = self._download(states)
        masks, factors = _masks_and_factors(paulis)
        weights = np.ascontiguousarray(weights * factors)
        cotangents = self._empty(len(states))

        def run(rows: slice) -> None:
            apply_sum(own[rows], self._size, masks, weights[rows], cotangents[rows])

        by_rows(run, len(own), self._size)
        return self.gradient(circuit, states, self._upload(cotangents), from_zero=True)

    def observables(self, circuit: Circuit, diagonal: Array) -> Differentiated:
        """W†DW for each row's unitary W, and the pullback from Hermitian ρ for Σ Tr(ρ·W†DW)."""
        count, size = len(circuit), len(diagonal)
        # W is run on the basis states, all of which one row of angles can serve.
        n_copies = size if count > 1 else 1
        each = circuit.with_angles(circuit.angles.repeat(n_copies, axis=0))
        states = self.prepare(each, self._basis_states[np.arange(count * size) % size])
        transposes = self.to_complex(states).reshape(count, size, size)
        scored = transposes * diagonal

        def pullback(densities: Array) -> Array:
            cotangents = self.from_complex((densities.mT @ scored).reshape(-1, size))
            gradients = self.gradient(each, states, cotangents)
            return gradients.reshape(count, -1, gradients.shape[1]).sum(axis=1)

        return transposes.conj() @ scored.mT, pullback

    def to_complex(self, states: Array) -> Array:
        """The states as complex amplitudes, of shape (rows, 2**n_qubits)."""
        parts = self._planes(self._download(states))
        return parts[:, 0] + 1j * parts[:, 1]

    def from_complex(self, amplitudes: Array) -> Array:
        """Complex amplitudes as states in the engine's own layout."""
        states = self._empty(len(amplitudes))
        states[:, :, 2**self.n_qubits :] = 0
        parts = self._planes(states)
        parts[:, 0], parts[:, 1] = amplitudes.real, amplitudes.imag
        return self._upload(states)

    def _download(self, states: Array) -> Array:
        """The states in the computer's own memory. On the CPU they are there already."""
        return states

    def _upload(self, states: Array) -> Array:
        """The states where the engine keeps them. On the CPU they are there already."""
        return states

    @cached_property
    def _basis_states(self) -> Array:
        """All 2**n_qubits basis states, in the engine's own layout."""
        return self.from_complex(np.eye(2**self.n_qubits))

    def _adjoint(
        self,
        fused: Fused,
        circuit: Circuit,
        states: Array,
        fill_bras: Callable[[slice, Array], None],
    ) -> Array:
        """The adjoint method, on copies of a few rows at a time.

        `fill_bras(rows, bras)` writes the cotangents of those rows.
        """
        angles = self._differentiable_angles(circuit)

        def run(rows: slice) -> Array:
            kets = self._empty(rows.stop - rows.start)
            bras = self._empty(rows.stop - rows.start)
            kets[:] = states[rows]
            fill_bras(rows, bras)
            return fused.backpropagate(kets, bras, angles_of(angles, rows))

        parts = np.concatenate(by_rows(run, len(states), self._size))
        return parts.sum(axis=0, keepdims=True) if len(angles) == 1 else parts

    def _differentiable_angles(self, circuit: Circuit) -> Array:
        """The circuit's angles, unless some of its columns are amplitudes."""
        if self._registers or self._expands:
            raise ValueError("The amplitudes of a state preparation have no gradient.")
        return self._angles(circuit)

    def _angles(self, circuit: Circuit) -> Array:
        """The circuit's angles as compiled loops take them, once its operations are checked."""
        if self._expands:
            circuit = expand_preparations(circuit)
        require_operations(circuit, self.n_qubits, self._operations)
        return writable(circuit.angles)

    def _load_registers(self, angles: Array, states: Array) -> None:
        """Write the product of the registers' amplitudes, with all higher qubits in |0>."""
        column = self._registers[0]
        amplitudes = angles[:, :column]
        for size in self._registers[1:]:
            outer = angles[:, column : column + size, None] * amplitudes[:, None, :]
            amplitudes = outer.reshape(len(angles), -1)
            column += size
        states[:] = 0
        states[:, 0, : amplitudes.shape[1]] = amplitudes

    def _planes(self, states: Array) -> Array:
        """A view of the states without their padding."""
        return states[:, :, : 2**self.n_qubits]

    def _empty(self, n_rows: int) -> Array:
        """Room for states in the computer's own memory."""
        return aligned_empty((n_rows, 2, self._stride), self.dtype)

    def _new_states(self, n_rows: int) -> Array:
        """Room for states where the engine keeps them."""
        return self._empty(n_rows)

    def _planes_as_rows(self, states: Array) -> Array:
        """A view of shape (2·rows, size), with which complex products are real ones."""
        return states.reshape(2 * len(states), -1)[:, : self._size]


def _masks_and_factors(paulis: Paulis) -> tuple[Array, Array]:
    """Each Pauli string as factor·X^x·Z^z: the masks (x, z), and the factors, as Y is iXZ."""
    factors = [1j ** (pauli.letters.count("Y") % 4) for pauli in paulis]
    return np.array([pauli.masks() for pauli in paulis]), np.array(factors, complex)


def _leading_registers(circuit: Circuit) -> list[int]:
    """The sizes of the preparations that open a circuit, side by side from qubit 0 upwards."""
    sizes, first = [], 0
    for operation in circuit.operations:
        stop = first + len(operation.qubits)
        if operation.name != PREPARE or operation.qubits != tuple(range(first, stop)):
            break
        sizes.append(operation.n_columns)
        first = stop
    return sizes
