"""One circuit description for a whole batch: shared operations, and a row of angles per sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.rows import Array
from qkern.circuits import drawing, export
from qkern.circuits.gates import GATES, PAULIS
from qkern.circuits.lowering import expand_preparations, inverse_gate, synthesize_preparation
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, CircuitData, Operation, Operations

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

Targets = Iterable[int | Sequence[int]]
"""The qubits of a layer's gates: for each gate, a qubit or a group of qubits."""


@dataclass(frozen=True, eq=False, repr=False)
class Circuit(CircuitData):
    """`operations` applied to |0…0>, once for each row of `angles` (rows × columns).

    Build one from `gates` and `rotations`, joined by `then`. A circuit of one row joins a batch of
    any length.
    """

    def __len__(self) -> int:
        return len(self.angles)

    def __getitem__(self, rows: int | slice | Sequence[int] | Array) -> "Circuit":
        return self.with_angles(np.atleast_2d(self.angles[rows]))

    def with_angles(self, angles: Array) -> "Circuit":
        """The same operations, for other rows of angles."""
        return Circuit(self.n_qubits, self.operations, angles)

    def then(self, *others: "Circuit") -> "Circuit":
        """This circuit, followed by the others."""
        parts = (self, *others)
        angles = [part.angles for part in parts]
        batch_lengths = set(map(len, angles)) - {1}
        if len(batch_lengths) > 1:
            raise ValueError(
                f"Circuits of {sorted(batch_lengths)} rows cannot be joined row by row."
            )
        if batch_lengths:
            n_rows = batch_lengths.pop()
            angles = [own if len(own) == n_rows else own.repeat(n_rows, axis=0) for own in angles]
        n_qubits = max([part.n_qubits for part in parts])
        operations = tuple(chain(*[part.operations for part in parts]))
        return Circuit(n_qubits, operations, np.concatenate(angles, axis=1))

    def repeat(self, times: int) -> "Circuit":
        """This circuit repeated `times` times, with the same angles each time."""
        if times < 1:
            return Circuit(self.n_qubits, (), self.angles[:, :0])
        angles = np.concatenate([self.angles] * times, axis=1)
        return Circuit(self.n_qubits, self.operations * times, angles)

    def inverse(self) -> "Circuit":
        """The circuit that undoes this one. State preparations are first written as gates."""
        circuit = expand_preparations(self)
        operations = tuple(
            inverse_gate(operation) if operation.name in GATES else operation
            for operation in reversed(circuit.operations)
        )
        return Circuit(self.n_qubits, operations, -circuit.angles[:, ::-1])

    def to_qiskit(self, row: int | None = None) -> "QuantumCircuit":
        """A Qiskit circuit: with the angles of `row`, or else with a parameter for each angle."""
        if row is None:
            return export.to_qiskit(self[0], bound=False)
        return export.to_qiskit(self[row], bound=True)

    def to_qasm(self, row: int = 0) -> str:
        """The OpenQASM 3 program of one row."""
        return export.to_qasm(self[row])

    def __str__(self) -> str:
        return drawing.draw(self)

    def __repr__(self) -> str:
        size = f"{self.n_qubits} qubits, {len(self.operations)} operations, {len(self)} rows"
        return f"<Circuit: {size}>"


class Extent(NamedTuple):
    """The number of qubits, and of columns of angles, that some operations take."""

    n_qubits: int
    n_columns: int


@lru_cache(maxsize=32)
def extent(operations: Operations) -> Extent:
    """The number of qubits and the number of columns of angles that these operations take."""
    qubits = [qubit for operation in operations for qubit in operation.qubits]
    if min(qubits, default=0) < 0:
        raise ValueError("Qubits are numbered from 0.")
    n_qubits = 1 + max(qubits, default=0)
    n_columns = sum(operation.n_columns for operation in operations)
    return Extent(n_qubits, n_columns)


def require_operations(circuit: Circuit, n_qubits: int, operations: Operations) -> None:
    """Refuse a circuit other than the one an engine was built for: its loops check no bounds."""
    if (circuit.n_qubits, circuit.operations) != (n_qubits, operations):
        raise ValueError("A feature map must give the same operations for all rows.")


def gates(name: str, targets: Targets) -> Circuit:
    """A fixed gate on each target: `gates("h", range(3))`, `gates("cx", [(0, 1), (1, 2)])`."""
    if name not in GATES:
        raise ValueError(f"There is no gate {name!r}. The gates are {', '.join(GATES)}.")
    return _layer(name, targets, group_size=GATES[name].n_qubits, angles=np.empty((1, 0)))


def rotations(paulis: str, targets: Targets, angles: ArrayLike) -> Circuit:
    """exp(−i·angle·P/2) on each target, with `paulis[k]` on the target's k-th qubit.

    `angles` has shape (rows, targets), or (targets,) or () where all rows share them.
    """
    if not paulis or not PAULIS.keys() >= set(paulis):
        raise ValueError(f"A rotation's axis is a string of X, Y and Z; got {paulis!r}.")
    groups = _as_groups(targets)
    angles = np.asarray(angles)
    if angles.ndim == 0:
        angles = np.full((1, len(groups)), angles)
    elif angles.ndim == 1:
        angles = angles[None]
    return _layer(ROTATION, groups, group_size=len(paulis), angles=angles, paulis=paulis)


def preparation(qubits: Sequence[int], amplitudes: Array) -> Circuit:
    """Take `qubits`, still in |0…0>, to real unit vectors of shape (rows, 2**len(qubits))."""
    return _layer(PREPARE, [qubits], group_size=len(qubits), angles=np.atleast_2d(amplitudes))


def multiplexed_preparation(
    controls: Sequence[int], qubits: Sequence[int], amplitudes: Array
) -> Circuit:
    """Take `qubits` from |0…0> to `amplitudes[row, c]` wherever the controls hold the number c."""
    n_qubits = 1 + max((*controls, *qubits), default=-1)
    operations, angles = synthesize_preparation(controls, qubits, amplitudes)
    return Circuit(n_qubits, operations, angles)


def barrier(n_qubits: int) -> Circuit:
    """A barrier on all qubits, across which a device's compiler may not merge gates."""
    return _layer(BARRIER, [range(n_qubits)], group_size=n_qubits, angles=np.empty((1, 0)))


def blank(n_qubits: int, operations: Operations) -> Circuit:
    """These operations with one row of zero angles, for work that depends on the gates alone."""
    n_columns = extent(operations).n_columns
    return Circuit(n_qubits, operations, np.zeros((1, n_columns)))


def identity(n_qubits: int) -> Circuit:
    """A circuit of this width that has no operations."""
    return Circuit(n_qubits, (), np.empty((1, 0)))


def _layer(
    name: str, targets: Targets, group_size: int, angles: Array, paulis: str = ""
) -> Circuit:
    """The circuit of one kind of operation on each target, which is `group_size` qubits."""
    groups = _as_groups(targets)
    n_qubits, operations = _layer_operations(
        name, paulis, group_size, groups.shape, groups.tobytes()
    )
    n_columns = len(operations) * operations[0].n_columns if operations else 0
    if angles.ndim != 2 or angles.shape[1] != n_columns:
        raise ValueError(
            f"{len(groups)} {paulis or name} operations need angles of shape (rows, {n_columns}); "
            f"got {angles.shape}."
        )
    return Circuit(n_qubits, operations, angles)


def _as_groups(targets: Targets) -> Array:
    """The targets as a matrix, with a row of qubits for each gate."""
    groups = np.asarray(targets if isinstance(targets, np.ndarray) else list(targets), np.intp)
    return groups[:, None] if groups.ndim == 1 else groups


@lru_cache(maxsize=256)
def _layer_operations(
    name: str, paulis: str, group_size: int, groups_shape: tuple[int, ...], groups_bytes: bytes
) -> tuple[int, Operations]:
    """The number of qubits and the checked operations of a layer.

    A map asks for the same layer at every call, so this is cached. An array has no hash, so the
    matrix of qubits comes as its shape and its bytes.
    """
    groups = np.frombuffer(groups_bytes, np.intp).reshape(groups_shape).tolist()
    for qubits in groups:
        if len(qubits) != group_size or len(set(qubits)) != group_size or min(qubits) < 0:
            raise ValueError(
                f"{paulis or name} acts on {group_size} different qubits, numbered from 0; "
                f"got {qubits}."
            )
    n_qubits = 1 + max(map(max, groups), default=-1)
    return n_qubits, tuple(Operation(name, tuple(qubits), paulis) for qubits in groups)
