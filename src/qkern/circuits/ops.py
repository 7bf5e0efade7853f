"""What a circuit is made of. The modules that `Circuit` calls need only this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qkern._utils.rows import Array

ROTATION = "rotation"
PREPARE = "prepare"
BARRIER = "barrier"
DELAY = "delay"
RESET = "reset"
ECR = "ecr"


class Operation(NamedTuple):
    """One step of a circuit, without its angles. By its `name`, it is one of four things.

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
        """How many columns of a circuit's angles it takes."""
        if self.name == ROTATION:
            return 1
        if self.name == PREPARE:
            return 2 ** len(self.qubits)
        return 0

    @property
    def wait(self) -> float | None:
        """How long a `delay` lasts. None for any other operation."""
        if not self.name.startswith(DELAY):
            return None
        return float(self.name.removeprefix(DELAY).strip("[]"))


def delay(qubit: int, duration: float) -> Operation:
    """A time in which the qubit is idle and relaxes. The name holds it, as in "delay[2e-07]"."""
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
    """The fields of a `Circuit`, for the modules that `Circuit` imports and so cannot name it."""

    n_qubits: int
    operations: Operations
    angles: Array
