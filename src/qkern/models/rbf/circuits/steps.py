"""Circuits as lists of steps, whose size is known without building their millions of gates."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, Operation, gates, identity, multiplexed_preparation

_MOST_GATES = 300_000


class Prepare(NamedTuple):
    """A `multiplexed_preparation`, or its inverse. The amplitudes wait until it is built."""

    controls: Sequence[int]
    qubits: Sequence[int]
    amplitudes: Callable[[], Array]
    inverted: bool = False

    def inverse(self) -> "Prepare":
        return self._replace(inverted=not self.inverted)


Steps = list[Prepare | Circuit]
"""The plain circuits among them hold only fixed gates."""


class Size(NamedTuple):
    qubits: int
    depth: int
    two_qubit_gates: int
    gates: int


def inverse(steps: Steps) -> Steps:
    return [step.inverse() for step in reversed(steps)]


def build(steps: Steps) -> Circuit:
    if (whole := size(steps)).gates > _MOST_GATES:
        raise TooLargeError(
            f"This circuit has {whole.gates:,} gates on {whole.qubits} qubits, and the limit is "
            f"{_MOST_GATES:,} gates. Use fewer rows or columns, a wider sigma, or a noiseless "
            "Simulator(shots=...), which needs no gates."
        )
    return identity(0).then(*map(_circuit, steps))


def _circuit(step: Prepare | Circuit) -> Circuit:
    if isinstance(step, Circuit):
        return step
    circuit = multiplexed_preparation(step.controls, step.qubits, step.amplitudes())
    return circuit.inverse() if step.inverted else circuit


def size(steps: Steps) -> Size:
    """The exact size of `build(steps)`, in a time that grows with the number of qubits only."""
    busy_until: dict[int, int] = defaultdict(int)
    two_qubit_gates = n_gates = 0
    for step in steps:
        if isinstance(step, Circuit):
            for _, qubits, _ in step.operations:
                busy_until |= dict.fromkeys(qubits, 1 + max(busy_until[q] for q in qubits))
                two_qubit_gates += len(qubits) == 2
            n_gates += len(step.operations)
            continue
        for target, length, uses in _multiplexers(step):
            # Gates follow one another on the target. A control that is late holds up the rest.
            start, starts = busy_until[target], []
            for position, control in uses:
                start = max(start, busy_until[control] + 1 - position)
                starts.append(start)
            busy_until |= {c: s + position for s, (position, c) in zip(starts, uses, strict=True)}
            busy_until[target] = start + length
            two_qubit_gates += length // 2
            n_gates += length
    return Size(1 + max(busy_until), max(busy_until.values()), two_qubit_gates, n_gates)


def _multiplexers(step: Prepare) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Each target, its number of gates, and the places of each control's first and last use."""
    positions = range(len(step.qubits))
    for index in positions if step.inverted else reversed(positions):
        controls = (*step.qubits[index + 1 :], *step.controls)
        length = 2 ** (len(controls) + 1) if controls else 1
        uses = []
        for bit, control in enumerate(controls):  # in a Gray code, which the top bit closes
            top = bit + 1 == len(controls)
            uses += [(2 << bit, control), (length if top else length - (2 << bit), control)]
        if step.inverted:
            uses = [(length + 1 - position, control) for position, control in uses]
        yield step.qubits[index], length, sorted(uses)


def toffoli(a: int, b: int, c: int) -> Circuit:
    """X on c if a and b are 1, in the textbook's six CX gates."""
    sequence: list[Any] = [
        ("h", c), ("cx", b, c), ("tdg", c), ("cx", a, c), ("t", c), ("cx", b, c), ("tdg", c),
        ("cx", a, c), ("t", b), ("t", c), ("h", c), ("cx", a, b), ("t", a), ("tdg", b),
        ("cx", a, b),
    ]  # fmt: skip
    operations = tuple(Operation(gate[0], gate[1:]) for gate in sequence)
    return Circuit(1 + max(a, b, c), operations, identity(0).angles)


def controlled_swap(control: int, a: int, b: int) -> Circuit:
    link = gates("cx", [(b, a)])
    return link.then(toffoli(control, a, b), link)


def controlled_not(controls: Sequence[int], target: int, spare: Sequence[int]) -> Steps:
    """X under any number of controls. It borrows all but two as many spare qubits, in any state."""
    if len(controls) == 1:
        return [gates("cx", [(controls[0], target)])]
    chain = [*spare[: len(controls) - 2], target]
    base = toffoli(controls[0], controls[1], chain[0])
    rungs = [toffoli(controls[k], chain[k - 2], chain[k - 1]) for k in range(2, len(controls))]
    restore = [*rungs[-2::-1], base, *rungs[:-1]] if rungs else []
    return [*rungs[::-1], base, *rungs, *restore]
