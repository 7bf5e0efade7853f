"""Running noisy circuits forwards on states, and backwards on measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from qkern._utils.config import config_context, get_config
from qkern._utils.jit import compiled, inlined
from qkern._utils.memory import format_bytes
from qkern._utils.rows import Array, writable
from qkern._utils.threads import check_cancelled, parallel_map, parallel_matmul, spans
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import on_each_qubit
from qkern.circuits.lowering import to_device_gates
from qkern.simulation.density.observables import WALSH
from qkern.simulation.density.program import NO_ANGLE, NO_QUBIT, compile_program
from qkern.simulation.engine import NoisyEngine, Workload

_CALL_NUMBERS = 2**25
"""How many numbers one compiled call updates. Ctrl-C waits for it."""
_STEPS_PER_OPERATION = 50
"""A rough weight of one operation of the circuit, against one product of two density matrices."""
_STEP_SECONDS = 3e-8
_NUMBER_SECONDS = 3e-11
"""A step takes a fixed time, and this for each number of a density matrix."""
# The threads' density matrices take at most a quarter of the budget, and 4 GB. Not tuned.
_WORK_BUDGET_PARTS = 4
_MOST_WORK_BYTES = 2**32
_MOST_LANES = 32
"""The rows that run side by side. They share each index, but crowd the cache. Not tuned: on 6
qubits, half as many took 6% less time, and twice as many 15% more."""
_TASK_NUMBERS = 2**10
"""The entries up to which the small matrices of several groups of rows make one task. Not tuned."""


class DensityEngine(NoisyEngine):
    """Simulates noise by whole density matrices: Tr(ρP) for each of the 4ⁿ Pauli strings P.

    An overlap is Tr(E_y·ρ_x), where E_y is the measurement taken backwards through the noisy
    inverse circuit of y. So M rows need 2M simulations and one product, and not M²/2 simulations.
    """

    method = option = "density"
    reason = "it holds noise exactly"

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.n_qubits = workload.sample.n_qubits
        self.row_bytes = 8 * 4**self.n_qubits
        n_threads, n_lanes = _workspace(self.n_qubits)
        self.scratch_bytes = self.row_bytes * n_threads * n_lanes

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        return cls(workload)

    def refusal(self, n_bytes: int) -> str:
        return (
            f"A density matrix of {self.n_qubits} qubits takes {format_bytes(self.row_bytes)}, "
            f"this job needs {format_bytes(n_bytes)}, and the memory budget is "
            f"{format_bytes(get_config().memory_budget)}. Use fewer columns, or shots without "
            'noise, or method="auto", or raise the budget with config_context(memory_budget=...).'
        )

    def seconds(self, n_states: int, n_pairs: int) -> float:
        # For overlaps, each row is run forwards once, and backwards once for each value.
        n_backward = self.workload.n_values if self.workload.n_pairs else 0
        n_operations = n_states * (1 + n_backward) * len(self.workload.sample.operations)
        n_steps = _STEPS_PER_OPERATION * n_operations + n_backward * n_pairs
        return n_steps * (_STEP_SECONDS + _NUMBER_SECONDS * 4**self.n_qubits)

    def prepare(self, circuit: Circuit) -> "_NoisyRows":
        return _NoisyRows(circuit, self.workload)

    def fidelities(self, left: "_NoisyRows", right: "_NoisyRows", out: Array) -> None:
        for effects, block in zip(right.backward, out, strict=True):
            parallel_matmul(left.forward, effects.T, block)

    def measure(self, circuit: Circuit) -> Array:
        measured = self.workload.measured or ()
        z_means = self.prepare(circuit).forward[:, _z_strings(measured)]
        return _walsh(z_means) @ _diagonals(self.workload, measured).T


@dataclass(frozen=True)
class _NoisyRows:
    """Rows are simulated forwards once they stand on the left, and backwards on the right."""

    circuit: Circuit
    workload: Workload

    @cached_property
    def forward(self) -> Array:
        """The final states, of shape (rows, 4**qubits)."""
        zero_state = np.ones((1, 2**self.circuit.n_qubits))  # every string of I and Z has mean 1
        return _simulate(self.circuit, self.workload, zero_state, backward=False)[0]

    @cached_property
    def backward(self) -> Array:
        """Each value's measurement before the inverse circuit: (values, rows, 4**qubits)."""
        diagonals = _diagonals(self.workload, range(self.circuit.n_qubits))
        return _simulate(self.circuit.inverse(), self.workload, _walsh(diagonals), backward=True)


def _diagonals(workload: Workload, measured: Sequence[int]) -> Array:
    """Each of the workload's values at each outcome of the measured qubits: (values, outcomes)."""
    return np.vstack([observable.diagonal(measured) for observable in workload.observables])


def _walsh(table: Array) -> Array:
    """Transform between a number for each outcome, and one for each of `_z_strings`."""
    n_qubits = table.shape[-1].bit_length() - 1
    return on_each_qubit(np.tile(WALSH, (n_qubits, 1, 1)), table)


def _workspace(n_qubits: int) -> tuple[int, int]:
    """The number of threads, and of rows that each runs side by side, within the budget."""
    config = get_config()
    work_bytes = int(min(config.memory_budget / _WORK_BUDGET_PARTS, _MOST_WORK_BYTES))
    n_matrices = max(1, work_bytes // (8 * 4**n_qubits))
    n_threads = min(config.n_threads, n_matrices)
    return n_threads, min(_MOST_LANES, n_matrices // n_threads)


def _z_strings(qubits: Sequence[int]) -> Array:
    """The index of the string with Z on each subset of the qubits, of which the first is bit 0."""
    indices = np.zeros(1, np.int64)
    for qubit in qubits:
        indices = np.concatenate([indices, indices + 3 * 4**qubit])
    return indices


def _simulate(circuit: Circuit, workload: Workload, starts: Array, backward: bool) -> Array:
    """Take each start through each row's noisy circuit: shape (starts, rows, 4**qubits).

    A start is given by its coefficients of `_z_strings`.
    """
    n_qubits = circuit.n_qubits
    size = 4**n_qubits
    circuit = to_device_gates(circuit)
    program = compile_program(circuit.operations, workload.noise, workload.noise_scale, backward)
    angles = writable(circuit.angles)
    strings = _z_strings(range(n_qubits))
    out = np.empty((len(starts), len(circuit), size))
    n_threads, n_lanes = _workspace(n_qubits)
    width = min(n_lanes, len(circuit))
    # A long circuit is cut into stages, between which the job can be cancelled.
    stages = spans(len(program.blocks), _CALL_NUMBERS // (width * size))
    if not stages:  # a circuit with no gates must still write its start
        stages = [slice(0, 0)]

    def run(task: tuple[int, slice]) -> None:
        which, rows = task
        start = np.ascontiguousarray(starts[which])
        state = np.empty((size, width))
        for index, stage in enumerate(stages):
            check_cancelled()
            _evolve(
                blocks=program.blocks[stage],
                places=program.places,
                terms=program.terms,
                angles=angles[rows],
                strings=strings,
                start=start,
                state=state,
                is_first=index == 0,
                is_last=index == len(stages) - 1,
                out=out[which, rows],
            )

    # Between stages, `state` keeps only one group of rows.
    groups_per_task = max(1, _TASK_NUMBERS // size) if len(stages) == 1 else 1
    chunks = spans(len(circuit), width * groups_per_task)
    with config_context(n_threads=n_threads):
        parallel_map(run, [(which, rows) for which in range(len(starts)) for rows in chunks])
    return out


@inlined
def _with_zero_digit(index: int, qubit: int) -> int:
    """The index of a Pauli string, with an identity inserted for this qubit."""
    low = index & ((1 << 2 * qubit) - 1)
    return (index - low) << 2 | low


@compiled
def _evolve(
    blocks: Array,
    places: Array,
    terms: Array,
    angles: Array,
    strings: Array,
    start: Array,
    state: Array,
    is_first: bool,
    is_last: bool,
    out: Array,
) -> None:
    """Take `state`, of shape (4**qubits, width), through the blocks of a `ChannelProgram`.

    Each lane of its last axis is a row of `angles`, so the innermost loops are contiguous, and the
    rows share all work on indices. A block acts on groups of 4 or 16 strings, which differ only on
    its qubits. Each group is copied aside, and then overwritten by the block's nonzero entries.

    The first stage of a circuit begins with `start` at `strings`, and the last one fills `out`.
    """
    size, width = state.shape
    before = np.empty((16, width))  # one group
    offsets = np.empty(16, np.int64)  # where its strings lie, from its first
    factors = np.empty((16 * 16, width))  # a block's entries at each row's angle
    for top in range(0, len(angles), width):
        used = min(width, len(angles) - top)
        if is_first:
            state[:] = 0
            for k in range(len(strings)):
                state[strings[k]] = start[k]
        for block in range(len(blocks)):
            first, second, column, begin, end = blocks[block]
            for lane in range(used):
                angle = 0.0 if column == NO_ANGLE else angles[top + lane, column]
                cos, sin = math.cos(angle), math.sin(angle)
                for e in range(begin, end):
                    factors[e - begin, lane] = terms[e, 0] + terms[e, 1] * cos + terms[e, 2] * sin
            side = 4 if second == NO_QUBIT else 16
            for k in range(side):
                offsets[k] = ((k & 3) << 2 * first) | ((k >> 2) << 2 * max(second, 0))
            for group in range(size // side):
                base = group if second == NO_QUBIT else _with_zero_digit(group, min(first, second))
                base = _with_zero_digit(base, max(first, second))
                for k in range(side):
                    source = base + offsets[k]
                    for lane in range(used):
                        before[k, lane] = state[source, lane]
                for e in range(begin, end):
                    target = base + offsets[places[e, 0]]
                    k = places[e, 1]
                    if e == begin or places[e, 0] != places[e - 1, 0]:  # a row's first entry
                        for lane in range(used):
                            state[target, lane] = factors[e - begin, lane] * before[k, lane]
                    else:
                        for lane in range(used):
                            state[target, lane] += factors[e - begin, lane] * before[k, lane]
        if is_last:
            for k in range(size):
                for lane in range(used):
                    out[top + lane, k] = state[k, lane]
