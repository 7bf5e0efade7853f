"""Pauli means of shallow circuits at any width: each from its own light cone."""

from collections import defaultdict
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.circuits.circuit import PREPARE, Circuit, Operations, extent, require_operations
from qkern.circuits.gates import TO_Z_BASIS
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import Operation
from qkern.circuits.paulis import AXES, Pauli, Paulis, on_every_qubit
from qkern.simulation.engine import ExpectationEngine, Workload
from qkern.simulation.mps import sweeps, tables
from qkern.simulation.mps.chains import NETWORK_COST_SECONDS, STEP_SECONDS
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.stages import MOST_LIVE_BITS, Stages, compile_stages, most_bytes
from qkern.simulation.mps.steps import LightCones, WireOperation, to_steps
from qkern.simulation.simd import LANES, aligned_empty
from qkern.simulation.statevector.engine import StatevectorEngine

_MOST_VECTOR_QUBITS = 22
"""The most qubits of a cone's statevector, of which each thread holds its own: 64 MB. Not tuned."""
_BLOCH_SECONDS = 2e-10
"""The time to read Bloch vectors from a statevector, for each amplitude and qubit."""
# A preparation is written out as gates only if its statevector takes longer than both of these.
_EXPANSION_SECONDS = 1e-4
_EXPANSION_COLUMN_SECONDS = 1e-6
_GROUP_SECONDS = 3e-5
"""The fixed time of a group of cones, which is that of its calls from Python."""
_LEAST_CONE_SECONDS = 1e-8
"""The time of a cone beyond its simulation, for gathering its angles."""
# The size of one task. Not tuned: it is long enough to hide its overhead, and small enough to stay
# cached.
_TASK_SECONDS = 2e-3
_TASK_BYTES = 2**22


class Cone:
    """The circuit behind one wire, `target`, with its wires and columns counted from 0.

    It is contracted as a network or simulated as a statevector, whichever is quicker.
    """

    def __init__(self, operations: Operations, target: int) -> None:
        self.target = target
        n_wires, n_columns = extent(operations)
        self.circuit = Circuit(n_wires, operations, np.zeros((1, n_columns)))
        self.expands = any(operation.name == PREPARE for operation in operations)
        by_vector = by_network = np.inf
        if n_wires <= _MOST_VECTOR_QUBITS:
            self.vector_engine = StatevectorEngine(self.circuit)
            by_vector = self.vector_engine.seconds(1, 0) + _BLOCH_SECONDS * n_wires * 2**n_wires
        # A register alone is best as a statevector, and slow to write out as gates.
        to_expand = max(_EXPANSION_SECONDS, _EXPANSION_COLUMN_SECONDS * n_columns)
        if not self.expands or by_vector > to_expand:
            steps, _ = to_steps(n_wires, expand_preparations(self.circuit).operations)
            self.network = best_network(n_wires, steps, open_wire=target)
            if self.network.live_bits.max() <= MOST_LIVE_BITS:
                by_network = STEP_SECONDS * len(steps) + NETWORK_COST_SECONDS * self.network.cost
        self.seconds = min(by_vector, by_network)
        """The time for one row. It is infinite if the cone is too large for both ways."""
        self.contracts = by_network < by_vector

    @cached_property
    def program(self) -> tuple[Array, Stages]:
        """The instructions that build the network's tables, and those that contract them."""
        return tables.network_updates(self.network), compile_stages(self.network)

    @cached_property
    def row_bytes(self) -> int:
        """The memory that one row takes while it is simulated."""
        angle_bytes = self.circuit.angles.nbytes
        if self.contracts:
            n_entries = tables.table_starts(self.network)[-1]
            return angle_bytes + 16 * n_entries
        return angle_bytes + self.vector_engine.row_bytes

    def bloch_vectors(self, angles: Array) -> Array:
        """The target's Bloch vector for each row of the cone's own angles: shape (rows, 3)."""
        circuit = self.circuit.with_angles(angles)
        if not self.contracts:
            states = self.vector_engine.prepare(circuit)
            return self.vector_engine.bloch_vectors(states)[:, self.target]
        updates, (stages, terms, widest) = self.program
        if self.expands:
            angles = expand_preparations(circuit).angles
        work = aligned_empty((2 * widest * tables.ENTRY,), float)
        out = np.empty((len(angles), 3))
        sweeps.reduce_rows(tables.build_tables(updates, angles, float), stages, terms, work, out)
        return out


class ConeGroup(NamedTuple):
    """The targets whose cones have the same operations, and so can be simulated as one batch."""

    cone: Cone
    targets: Array
    """The numbers of the targets."""
    columns: Array
    """(targets, the cone's columns): where each target's angles are among the whole circuit's."""


@lru_cache(maxsize=32)
def _cone_groups(n_qubits: int, operations: Operations, targets: Paulis) -> list[ConeGroup] | None:
    """The cones of the targets, or of all qubits if none is given. None if one is too large."""
    if not targets:
        targets = on_every_qubit(n_qubits, "Z")
    steps, wire_of = to_steps(n_qubits, operations)
    light_cones = LightCones(n_qubits, steps)
    cone_of = cache(Cone)  # equal operations give the same object, which then keys the groups
    members, columns = defaultdict(list), defaultdict(list)
    for index, (letters, qubits) in enumerate(targets):
        wires = tuple(wire_of[qubit] for qubit in qubits)
        inside = light_cones.of(wires)
        cone = cone_of(*_cone_circuit(inside, Pauli(letters, wires)))
        if cone.seconds == np.inf:
            return None
        members[cone].append(index)
        columns[cone].append([s.column + k for s in inside for k in range(s.operation.n_columns)])
    return [
        ConeGroup(cone, targets=np.array(members[cone]), columns=np.array(columns[cone], np.intp))
        for cone in members
    ]


def _cone_circuit(steps: list[WireOperation], target: Pauli) -> tuple[Operations, int]:
    """A cone's operations on wires counted from 0, and the wire whose Z is then the target.

    After the steps, each of the target's letters is turned to Z, and CX gathers their parity.
    """
    wires = sorted({*target.qubits, *(wire for step in steps for wire in step.wires)})
    number = {wire: k for k, wire in enumerate(wires)}
    moved = (step._replace(wires=tuple(number[wire] for wire in step.wires)) for step in steps)
    factors = sorted((number[wire], letter) for wire, letter in target.factors())
    *others, last = (wire for wire, _ in factors)
    turns = (Operation(TO_Z_BASIS[letter], (wire,)) for wire, letter in factors if letter != "Z")
    parity = (Operation("cx", (wire, last)) for wire in others)
    return (*(step.operation for step in moved), *turns, *parity), last


@lru_cache(maxsize=32)
def _targets(paulis: Paulis) -> tuple[Paulis, Array]:
    """The observables that need a cone each, and each string's place in their flattened vectors."""
    targets: dict[Pauli, int] = {}
    places = []
    for pauli in paulis:
        if len(pauli.qubits) == 1:  # one cone gives a qubit's X, Y and Z
            target, axis = pauli._replace(letters="Z"), pauli.letters
        else:
            target, axis = pauli, "Z"
        number = targets.setdefault(target, len(targets))
        places.append(3 * number + AXES.index(axis))
    return tuple(targets), np.array(places, np.intp)


class ConeEngine(ExpectationEngine):
    """Simulates only the gates that can reach each observable. Cones of one shape are one batch."""

    method, option = "light cones", "mps"

    def __init__(self, sample: Circuit, groups: list[ConeGroup], places: Array) -> None:
        self.n_qubits = sample.n_qubits
        self._operations = sample.operations
        self._groups = groups
        self._places = places
        self._n_targets = sum(len(group.targets) for group in groups)
        cones = [group.cone for group in groups]
        self.widest = max(cone.circuit.n_qubits for cone in cones)
        self.row_bytes = 3 * 8 * self._n_targets  # a Bloch vector of doubles for each
        networks = [cone.network for cone in cones if cone.contracts]
        task_bytes = max(_TASK_BYTES, *(2 * cone.row_bytes for cone in cones))
        most_entries = max((2 ** int(each.live_bits.max()) for each in networks), default=0)
        thread_bytes = task_bytes + 8 * tables.ENTRY * most_entries
        self.scratch_bytes = get_config().n_threads * thread_bytes + sum(map(most_bytes, networks))

    @classmethod
    def offer(cls, workload: Workload, to_beat: float) -> Self | None:
        if workload.n_pairs or workload.measured is not None:
            return None
        targets, places = _targets(workload.paulis)
        groups = _cone_groups(workload.sample.n_qubits, workload.sample.operations, targets)
        return None if groups is None else cls(workload.sample, groups, places)

    @property
    def reason(self) -> str:
        what = "observable" if len(self._places) else "qubit"
        return f"no {what} depends on more than {self.widest} qubits"

    def seconds(self, n_states: int, n_pairs: int) -> float:
        return sum(
            _GROUP_SECONDS + n_states * len(group.targets) * group.cone.seconds
            for group in self._groups
        )

    def measure(self, circuit: Circuit) -> Array:
        require_operations(circuit, self.n_qubits, self._operations)
        out = np.empty((len(circuit), self._n_targets, 3))

        def run(task: tuple[ConeGroup, slice]) -> None:
            group, part = task
            rows, members = np.divmod(np.arange(part.start, part.stop), len(group.targets))
            angles = circuit.angles[rows[:, None], group.columns[members]]
            out[rows, group.targets[members]] = group.cone.bloch_vectors(angles)

        tasks = [(group, part) for group in self._groups for part in _task_slices(group, len(out))]
        parallel_map(run, tasks)
        if len(self._places) == 0:  # no observables were named, so these are the qubits' vectors
            return out
        return out.reshape(len(out), -1)[:, self._places]


def _task_slices(group: ConeGroup, n_rows: int) -> list[slice]:
    """A group's pairs (row, target), numbered row by row, in slices for one task each."""
    by_time = max(LANES, _TASK_SECONDS / (group.cone.seconds + _LEAST_CONE_SECONDS))
    by_memory = _TASK_BYTES / group.cone.row_bytes
    return spans(n_rows * len(group.targets), int(min(by_time, by_memory)))
