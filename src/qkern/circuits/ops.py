"""What a circuit is made of. The modules that `Circuit` calls need only this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qkern._utils.rows import Array

ROTATION, PREPARE, BARRIER = "rotation", "prepare", "barrier"
DELAY, RESET, ECR = "delay", "reset", "ecr"


class Operation(NamedTuple):
    """One of four things, by `name`.

    - A key of `GATES`.
    - `ROTATION`: exp(−i·angle·P/2), where P has `paulis[k]` on `qubits[k]`. It takes one column.
    - `PREPARE`: takes qubits from |0…0> to real, normalised amplitudes, one column each.
    - `BARRIER`: does nothing, but a device's compiler may not merge gates across it.

    A circuit that is placed on a noisy device may also hold `delay` steps, `RESET` and the gate
    `ECR`. Inverting leaves them as they are, and only `simulation.density.channels` reads them.
    """

    name: str
    qubits: tuple[int, ...]
    paulis: str = ""

    @property
    def n_columns(self) -> int:
        return 2 ** len(self.qubits) if self.name == PREPARE else int(self.name == ROTATION)

    @property
    def wait(self) -> float | None:
        """How long a `delay` lasts. None for any other operation."""
        return float(self.name[len(DELAY) + 1 : -1]) if self.name.startswith(DELAY) else None


def delay(qubit: int, duration: float) -> Operation:
    """The qubit is idle, and relaxes."""
    return Operation(f"{DELAY}[{duration:.9g}]", (qubit,))


Operations = tuple[Operation, ...]


def with_columns(operations: Operations) -> Iterator[tuple[Operation, int]]:
    """Each operation with its first column of angles: they take the columns in order."""
    column = 0
    for operation in operations:
        yield operation, column
        column += operation.n_columns


@dataclass(frozen=True, eq=False, repr=False)
class CircuitData:
    n_qubits: int
    operations: Operations
    angles: Array
