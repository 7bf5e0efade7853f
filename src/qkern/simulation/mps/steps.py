"""A circuit as one-qubit gates and diagonal couplings, and the parts of it that a job needs."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from qkern.circuits.gates import DIAGONAL, GATES
from qkern.circuits.lowering import to_z_rotations
from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, Operation, Operations, with_columns


class WireOperation(NamedTuple):
    """A one-qubit gate, CZ, a rotation about Z…Z or a preparation, with its first column."""

    name: str
    wires: tuple[int, ...]
    column: int

    @property
    def diagonal(self) -> bool:
        """Whether the step only changes phases, and so commutes with all couplings."""
        return self.name == ROTATION or self.name in DIAGONAL

    @property
    def operation(self) -> Operation:
        """The step as an operation of a circuit whose qubits are the wires."""
        axes = "Z" * len(self.wires) if self.name == ROTATION else ""
        return Operation(self.name, self.wires, axes)


def to_steps(n_qubits: int, operations: Operations) -> tuple[list[WireOperation], list[int]]:
    """The steps, and the wire on which each qubit ends: a swap only renames two wires.

    A gate that meets its inverse goes, so a run of X·X rotations is diagonal between two H layers.
    """
    wire_of = list(range(n_qubits))
    steps: list[WireOperation | None] = []
    history: list[list[int]] = [[] for _ in wire_of]  # the numbers of the steps on each wire

    def add(name: str, wires: tuple[int, ...], column: int = -1) -> None:
        """Append a step, or cancel it against the step before it on its wire."""
        earlier = history[wires[0]]
        if name in GATES and len(wires) == 1 and earlier:
            last = steps[earlier[-1]]
            if last is not None and last.name == GATES[name].inverse:
                steps[earlier.pop()] = None
                return
        for wire in wires:
            history[wire].append(len(steps))
        steps.append(WireOperation(name, wires, column))

    for (name, qubits, _), column in with_columns(to_z_rotations(operations)):
        wires = tuple(wire_of[qubit] for qubit in qubits)
        if name == "swap":
            wire_of[qubits[1]], wire_of[qubits[0]] = wires
        elif name == "cx":
            add("h", wires[1:])
            add("cz", wires)
            add("h", wires[1:])
        elif name != BARRIER:
            add(name, wires, column if name in (ROTATION, PREPARE) else -1)
    return [step for step in steps if step is not None], wire_of


def without_shared_ending(steps: Sequence[WireOperation]) -> list[WireOperation]:
    """Drop the fixed gates that commute to the end of the circuit: they cancel in an overlap.

    This drops more than `lowering.without_last_fixed_gates`, and the difference decides the bond.
    A CZ goes even if rotations about Z follow it, and so does a last rotation's change of basis.
    """
    kept: list[WireOperation] = []
    # The wires on which a later step is kept, and those on which such a step is not diagonal.
    used: set[int] = set()
    mixed: set[int] = set()
    for step in reversed(steps):
        blocked = mixed if step.diagonal else used
        if step.name in GATES and blocked.isdisjoint(step.wires):
            continue
        kept.append(step)
        used.update(step.wires)
        if not step.diagonal:
            mixed.update(step.wires)
    return kept[::-1]


class LightCones:
    """`cones[wire]` lists the steps that can change what is measured on a wire.

    Diagonal steps commute, so a coupling reaches only what precedes the last other gate on each
    of its wires.
    """

    def __init__(self, n_wires: int, steps: Sequence[WireOperation]) -> None:
        self.steps = steps
        self.on_wire: list[list[int]] = [[] for _ in range(n_wires)]
        """The numbers of the steps on each wire."""
        self.mixing: list[list[int]] = [[-1] for _ in range(n_wires)]
        """The numbers of the steps on each wire that are not diagonal, after a −1 for the start."""
        for index, step in enumerate(steps):
            for wire in step.wires:
                self.on_wire[wire].append(index)
                if not step.diagonal:
                    self.mixing[wire].append(index)

    def __getitem__(self, target: int) -> list[WireOperation]:
        return self.of([target])

    def of(self, targets: Sequence[int]) -> list[WireOperation]:
        """The steps that can change what is measured on several wires together."""
        inside: set[int] = set()
        n_taken: dict[int, int] = {}  # how many of each wire's first steps are inside
        # Each entry says that all steps on a wire, up to the one of this number, are inside.
        frontier = [(target, len(self.steps)) for target in targets]
        while frontier:
            wire, last = frontier.pop()
            start = n_taken.get(wire, 0)
            stop = bisect_right(self.on_wire[wire], last)
            n_taken[wire] = max(start, stop)
            for index in self.on_wire[wire][start:stop]:
                inside.add(index)
                for other in self.steps[index].wires:
                    mixing = self.mixing[other]
                    last_mixing = mixing[bisect_right(mixing, index) - 1]
                    frontier.append((other, last_mixing))
        return [self.steps[index] for index in sorted(inside)]
