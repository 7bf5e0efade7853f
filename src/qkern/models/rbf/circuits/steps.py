"""Circuits as lists of steps, whose size is known without building their millions of gates."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, Operation, gates, identity, multiplexed_preparation

_MOST_GATES = 300_000
"""The largest circuit that is built. Not tuned: it limits time and memory, as each gate is a Python
object, and is far beyond what a device can run."""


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
    """The size of a circuit, in the gates that a device would run."""

    qubits: int
    depth: int
    two_qubit_gates: int
    gates: int


def inverse(steps: Steps) -> Steps:
    """The steps that undo these."""
    return [step.inverse() for step in reversed(steps)]


def build(steps: Steps) -> Circuit:
    """The circuit of the steps, gate by gate. One of too many gates is refused."""
    whole = size(steps)
    if whole.gates > _MOST_GATES:
        raise TooLargeError(
            f"This circuit has {whole.gates:,} gates on {whole.qubits} qubits, and the limit is "
            f"{_MOST_GATES:,} gates. Use fewer rows or columns, a wider sigma, or a noiseless "
            "Simulator(shots=...), which needs no gates."
        )
    return identity(0).then(*map(_circuit, steps))


def _circuit(step: Prepare | Circuit) -> Circuit:
    """The gates of one step."""
    if isinstance(step, Circuit):
        return step
    circuit = multiplexed_preparation(step.controls, step.qubits, step.amplitudes())
    return circuit.inverse() if step.inverted else circuit


def size(steps: Steps) -> Size:
    """The exact size of `build(steps)`, in a time that grows with the number of qubits only."""
    tally = _GateTally()
    for step in steps:
        if isinstance(step, Circuit):
            for operation in step.operations:
                tally.add_gate(operation.qubits)
        else:
            for multiplexer in _multiplexers(step):
                tally.add_multiplexer(multiplexer)
    return Size(
        qubits=1 + max(tally.depths),
        depth=max(tally.depths.values()),
        two_qubit_gates=tally.two_qubit_gates,
        gates=tally.gates,
    )


class _Multiplexer(NamedTuple):
    """A multiplexed RY: a run of gates on one target, in which every other gate is a CX."""

    target: int
    n_gates: int
    control_uses: list[tuple[int, int]]
    """(place in the run from 1, control) for each control's first and last CX, in their order."""


class _GateTally:
    """Counts gates, and the depth that each qubit reaches if every gate runs as early as it can."""

    def __init__(self) -> None:
        self.depths: dict[int, int] = defaultdict(int)
        self.gates = 0
        self.two_qubit_gates = 0

    def add_gate(self, qubits: Sequence[int]) -> None:
        depth = 1 + max(self.depths[qubit] for qubit in qubits)
        for qubit in qubits:
            self.depths[qubit] = depth
        self.gates += 1
        if len(qubits) == 2:
            self.two_qubit_gates += 1

    def add_multiplexer(self, multiplexer: _Multiplexer) -> None:
        # The gate at place p ends at offset + p. A control that is late holds up all that follow.
        offset = self.depths[multiplexer.target]
        control_depths = {}
        for place, control in multiplexer.control_uses:
            offset = max(offset, self.depths[control] + 1 - place)
            control_depths[control] = offset + place
        self.depths.update(control_depths)
        self.depths[multiplexer.target] = offset + multiplexer.n_gates
        self.gates += multiplexer.n_gates
        self.two_qubit_gates += multiplexer.n_gates // 2


def _multiplexers(step: Prepare) -> Iterator[_Multiplexer]:
    """The multiplexers of a preparation, in order. Each qubit is controlled by those above it."""
    indices = range(len(step.qubits))
    for index in indices if step.inverted else reversed(indices):
        controls = (*step.qubits[index + 1 :], *step.controls)
        n_gates = 2 ** (len(controls) + 1) if controls else 1
        uses = []
        for bit, control in enumerate(controls):
            # The CX gates follow a Gray code, symmetric but for the top bit that closes it.
            first = 2 << bit
            is_top_bit = bit == len(controls) - 1
            last = n_gates if is_top_bit else n_gates - first
            uses += [(first, control), (last, control)]
        if step.inverted:
            uses = [(n_gates + 1 - place, control) for place, control in uses]
        yield _Multiplexer(target=step.qubits[index], n_gates=n_gates, control_uses=sorted(uses))


def toffoli(a: int, b: int, c: int) -> Circuit:
    """X on c if a and b are 1, in the textbook's six CX gates."""
    sequence = [
        ("h", (c,)), ("cx", (b, c)), ("tdg", (c,)), ("cx", (a, c)), ("t", (c,)),
        ("cx", (b, c)), ("tdg", (c,)), ("cx", (a, c)), ("t", (b,)), ("t", (c,)), ("h", (c,)),
        ("cx", (a, b)), ("t", (a,)), ("tdg", (b,)), ("cx", (a, b)),
    ]  # fmt: skip
    operations = tuple(Operation(name, qubits) for name, qubits in sequence)
    no_angles = identity(0).angles
    return Circuit(1 + max(a, b, c), operations, no_angles)


def controlled_swap(control: int, a: int, b: int) -> Circuit:
    """The Fredkin gate: of a swap's three CX gates, only the middle one needs the control."""
    outer = gates("cx", [(b, a)])
    return outer.then(toffoli(control, a, b), outer)


def controlled_not(controls: Sequence[int], target: int, spare: Sequence[int]) -> Steps:
    """X under any number k of controls, by a ladder of Toffoli gates.

    It borrows k − 2 of the `spare` qubits, which may be in any state, and restores them.
    """
    if len(controls) == 1:
        return [gates("cx", [(controls[0], target)])]
    if len(controls) == 2:
        return [toffoli(controls[0], controls[1], target)]
    chain = [*spare[: len(controls) - 2], target]
    base = toffoli(controls[0], controls[1], chain[0])
    rungs = [toffoli(controls[k], chain[k - 2], chain[k - 1]) for k in range(2, len(controls))]
    flip_target = [*reversed(rungs), base, *rungs]
    spare_rungs = rungs[:-1]
    restore_spares = [*reversed(spare_rungs), base, *spare_rungs]
    return [*flip_target, *restore_spares]
