"""Noise at any width, for circuits that are shallow or of small bond."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.config import config_context, get_config
from qkern._utils.memory import format_bytes
from qkern._utils.rows import Array, writable
from qkern._utils.threads import check_cancelled, parallel_map, spans
from qkern.circuits.circuit import Circuit, require_operations
from qkern.circuits.lowering import expand_preparations, to_device_gates
from qkern.circuits.ops import BARRIER, Operations
from qkern.simulation.density.channels import GateNoise
from qkern.simulation.density.contraction import (
    N_WORKING_BOUNDARIES,
    WIDTH,
    ContractionProgram,
    compile_networks,
    contract,
    places_needed,
)
from qkern.simulation.density.network import NoisyGates, NoisyNetwork
from qkern.simulation.density.observables import Observable, Polynomial
from qkern.simulation.density.program import fuse
from qkern.simulation.engine import NEIGHBOURS_ONLY, NoisyEngine, Workload
from qkern.simulation.simd import aligned_empty

_PLACE_BYTES = 8 * WIDTH + 16
"""A place of a boundary holds a double for each row, and has two addresses."""
_TERM_BYTES = 160
"""A rough size of what the program holds for one term of a polynomial, at one coefficient."""
_OUTPUT_BYTES = 2 * 8 * WIDTH
"""A coefficient of WIDTH rows, and as much again for the values that are made from it."""
_FEWEST_QUBITS = 5
"""Density matrices are always as quick below this."""
_SMALL_PEAK = 2**9
"""The peak size up to which one network for all observables is quick, so that separate light cones
are not planned. Not tuned."""
_HOPELESS_PEAK = 2**26
"""The working boundaries of a cone this large take 55 GB, so planning others would be wasted."""
_PLANNING_SECONDS = 2e-4
"""The time to fuse, order and compile one operation of the circuit."""
_STEP_SECONDS = 3e-9
_PRODUCT_SECONDS = 2e-10
"""For one row, a step takes a fixed time, and this for each of its products."""
_WORK_BUDGET_PARTS = 4
"""Fewer threads run, if their memory would take more than a quarter of the budget."""
# The size of one task. Not tuned: it is short enough to spread the work evenly, and small in
# memory.
_TASKS_PER_CALL = 16
_TASK_BYTES = 2**22
_CALL_PRODUCTS = 2**22
"""How many products one compiled call takes for each row in its lanes. Ctrl-C waits for it."""


class _Contraction:
    """The networks that give some polynomials' coefficients, with their work and their size."""

    def __init__(self, gates: NoisyGates, polynomials: Sequence[Polynomial]) -> None:
        self.networks = _cheapest_networks(gates, polynomials)
        self.cost = sum(network.cost for network in self.networks)
        self.n_steps = sum(len(network.tensors) for network in self.networks)
        self.peak = max(network.peak for network in self.networks)
        self.n_places = max(map(places_needed, self.networks))

    @cached_property
    def program(self) -> ContractionProgram:
        """The networks as flat arrays. Only an engine that is chosen compiles them."""
        return compile_networks(self.networks)


def _cheapest_networks(gates: NoisyGates, polynomials: Sequence[Polynomial]) -> list[NoisyNetwork]:
    """The light cone of each polynomial, unless one network for all takes less work."""
    whole = NoisyNetwork(gates, polynomials)
    all_on_same_qubits = len({each.qubits for each in polynomials}) <= 1
    if whole.peak <= _SMALL_PEAK or all_on_same_qubits:
        return [whole]
    cones = []
    cost = 0
    for polynomial in polynomials:
        cone = NoisyNetwork(gates, [polynomial])
        cost += cone.cost
        if cost > whole.cost or cone.peak > _HOPELESS_PEAK:
            return [whole]
        cones.append(cone)
    return cones


@lru_cache(maxsize=64)
def _plan_contraction(
    n_qubits: int,
    operations: Operations,
    noise: GateNoise,
    scale: int,
    polynomials: tuple[Polynomial, ...],
) -> _Contraction:
    """The contraction of a circuit's noisy device gates. All tiles of a job share it."""
    lowered = to_device_gates(Circuit(n_qubits, operations, np.empty((0, 0)))).operations
    return _Contraction(NoisyGates(n_qubits, fuse(lowered, noise, scale)), polynomials)


class _BothWays(NamedTuple):
    """Prepared rows: the angles of their circuits, and those of the inverse circuits."""

    forward: Array
    inverse: Array


class NoisyNetworkEngine(NoisyEngine):
    """Simulates noise by contracting a tensor network, once for each row or pair of rows.

    An overlap is the network of one row's circuit, and then the inverse of its partner's.
    """

    method, option = "tensor network", "mps"

    def __init__(self, workload: Workload) -> None:
        config = get_config()
        sample = expand_preparations(workload.sample)
        polynomials = tuple(each.polynomial for each in workload.observables)
        self.workload = workload
        self.n_qubits = sample.n_qubits
        self.operations = sample.operations
        self.n_outputs = sum(each.size for each in polynomials)
        # Three doubles an angle, for the circuit, its inverse and a copy; and one for each value.
        self.row_bytes = 3 * 8 * sample.angles.shape[1] + 8 * workload.n_values
        # Finding an order for a deep circuit would take seconds, only to refuse it.
        least_boundary = 4 ** _rough_legs(sample, workload.measured or ())
        self.scratch_bytes = N_WORKING_BOUNDARIES * _PLACE_BYTES * least_boundary
        if self.scratch_bytes > config.memory_budget:
            return  # such an engine is only asked for its refusal
        self.inverse_operations = sample.inverse().operations if workload.n_pairs else ()
        self.contraction = _plan_contraction(
            self.n_qubits,
            self.operations + self.inverse_operations,
            workload.noise,
            workload.noise_scale,
            polynomials,
        )
        output_bytes = max(_TASK_BYTES, _OUTPUT_BYTES * self.n_outputs)
        thread_bytes = self.contraction.n_places * _PLACE_BYTES + output_bytes
        work_bytes = int(config.memory_budget) // _WORK_BUDGET_PARTS
        self.n_threads = min(config.n_threads, max(1, work_bytes // thread_bytes))
        n_terms = sum(each.size * sum(map(len, each.factors)) for each in polynomials)
        self.scratch_bytes = self.n_threads * thread_bytes + _TERM_BYTES * n_terms

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        is_narrow = workload.sample.n_qubits < _FEWEST_QUBITS
        if workload.method == "auto" and (is_narrow or to_beat < _planning_seconds(workload)):
            return None
        return cls(workload)

    @property
    def reason(self) -> str:
        return f"the noisy gates contract exactly with {self.contraction.peak:,} numbers a row"

    def refusal(self, n_bytes: int) -> str:
        return (
            "This circuit is too deep, or couples too many pairs of qubits, to simulate its noise: "
            f"a density matrix of {self.n_qubits} qubits takes {format_bytes(8 * 4**self.n_qubits)}"
            f", a tensor network needs {format_bytes(n_bytes)} or more, and the "
            f"memory budget is {format_bytes(get_config().memory_budget)}. Use {NEIGHBOURS_ONLY}, "
            "fewer repetitions or columns, or shots without noise, or raise the budget "
            "with config_context(memory_budget=...)."
        )

    def seconds(self, n_states: int, n_pairs: int) -> float:
        contraction = self.contraction
        per_run = _STEP_SECONDS * contraction.n_steps + _PRODUCT_SECONDS * contraction.cost
        n_runs = n_pairs if n_pairs else n_states
        planning = _planning_seconds(self.workload) if n_states else 0.0
        return planning + n_runs * per_run

    def measure(self, circuit: Circuit) -> Array:
        angles = self._angles(circuit, self.operations)
        rows = np.arange(len(angles))
        with_themselves = np.stack([rows, rows], axis=1)
        out = np.empty((self.workload.n_values, len(angles)))
        self._contract(angles, angles, pairs=with_themselves, columns=rows, out=out)
        return out.T

    def prepare(self, circuit: Circuit) -> _BothWays:
        return _BothWays(
            forward=self._angles(circuit, self.operations),
            inverse=self._angles(circuit.inverse(), self.inverse_operations),
        )

    def fidelities(self, left: _BothWays, right: _BothWays, out: Array) -> None:
        out[:] = 0
        wanted = np.ones(out.shape[1:], bool)
        if right is left:
            wanted = np.triu(wanted)
        self._contract(
            left.forward,
            right.inverse,
            pairs=np.ascontiguousarray(np.argwhere(wanted)),
            columns=np.flatnonzero(wanted),
            out=out.reshape(len(out), -1),
        )

    def _angles(self, circuit: Circuit, operations: Operations) -> Array:
        """The circuit's angles as compiled loops take them, once its operations are checked."""
        circuit = expand_preparations(circuit)
        require_operations(circuit, self.n_qubits, operations)
        return writable(circuit.angles)

    def _contract(
        self, left: Array, right: Array, pairs: Array, columns: Array, out: Array
    ) -> None:
        """Write the values of each pair (left row, right row) of angles to its column of `out`."""
        contraction = self.contraction
        program = contraction.program
        weigh = _weigher(self.workload.observables)
        cost = contraction.cost + 1
        # A long program is cut into stages, between which the job can be cancelled.
        n_steps = len(program.steps)
        stages = spans(n_steps, n_steps * _CALL_PRODUCTS // cost)
        # A group is WIDTH pairs. With several stages this gives one, as the memory keeps no more.
        groups_per_task = min(
            _CALL_PRODUCTS // _TASKS_PER_CALL // cost,
            _TASK_BYTES // (_OUTPUT_BYTES * self.n_outputs),
        )

        def run(groups: slice) -> None:
            part = slice(groups.start * WIDTH, groups.stop * WIDTH)
            memory = aligned_empty((contraction.n_places + 1, WIDTH), float)
            bases = np.empty((contraction.peak, 2), np.int64)
            coefficients = np.empty((self.n_outputs, part.stop - part.start))
            for stage in stages:
                check_cancelled()
                contract(
                    steps=program.steps[stage],
                    places=program.places,
                    terms=program.terms,
                    axes=program.axes,
                    left=left,
                    right=right,
                    pairs=pairs[part],
                    memory=memory,
                    bases=bases,
                    out=coefficients,
                )
            out[:, columns[part]] = weigh(coefficients[:, : len(pairs[part])])

        n_groups = math.ceil(len(pairs) / WIDTH)
        with config_context(n_threads=self.n_threads):
            parallel_map(run, spans(n_groups, groups_per_task))


def _rough_legs(circuit: Circuit, measured: Sequence[int]) -> int:
    """A low estimate of the legs of a boundary: the couplings a qubit, or the widest light cone.

    Gates that follow one another on a pair count as one coupling.
    """
    cones = [1 << qubit for qubit in range(circuit.n_qubits)]  # each qubit's light cone, as bits
    last_group: dict[int, set[int]] = {}
    n_couplings = 0
    for name, qubits, _ in circuit.operations:
        if len(qubits) > 1 and name != BARRIER:
            group = set(qubits)
            if any(last_group.get(qubit) != group for qubit in qubits):
                n_couplings += 1
            cone = reduce(or_, (cones[qubit] for qubit in qubits))
            for qubit in qubits:
                last_group[qubit] = group
                cones[qubit] = cone
    widest_cone = max(cones[qubit].bit_count() for qubit in measured)
    return min(n_couplings // circuit.n_qubits, widest_cone)


def _planning_seconds(workload: Workload) -> float:
    """A rough time to plan the contraction, which is paid once for a job."""
    return _PLANNING_SECONDS * len(workload.sample.operations)


def _weigher(observables: Sequence[Observable]) -> Callable[[Array], Array]:
    """The function from the coefficients of all polynomials, one after another, to the values."""
    ends = np.cumsum([each.polynomial.size for each in observables]).tolist()
    parts = [
        (each.table, end - each.polynomial.size, end)
        for each, end in zip(observables, ends, strict=True)
    ]
    return lambda rows: np.vstack([table @ rows[start:end] for table, start, end in parts])
