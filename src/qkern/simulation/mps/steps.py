"""A circuit as one-qubit gates and diagonal couplings, and the parts of it that a job needs."""

from bisect import bisect_left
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
        return self.name == ROTATION or self.name in DIAGONAL

    @property
    def operation(self) -> Operation:
        return Operation(self.name, self.wires, "Z" * len(self.wires) * (self.name == ROTATION))


def to_steps(n_qubits: int, operations: Operations) -> tuple[list[WireOperation], list[int]]:
    """The steps, and the wire on which each qubit ends: a swap only renames two wires.

    A gate that meets its inverse goes, so a run of X·X rotations is diagonal between two H layers.
    """
    wire_of = list(range(n_qubits))
    steps: list[WireOperation | None] = []
    history: list[list[int]] = [[] for _ in wire_of]

    def add(name: str, wires: tuple[int, ...], column: int = -1) -> None:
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
    """Drop the fixed gates that commute to the end of the circuit: they cancel in an overlap."""
    kept: list[WireOperation] = []
    used: set[int] = set()
    mixed: set[int] = set()
    for step in reversed(steps):
        if step.name in GATES and (mixed if step.diagonal else used).isdisjoint(step.wires):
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
        self.mixing: list[list[int]] = [[-1] for _ in range(n_wires)]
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
        taken: dict[int, int] = {}
        frontier = [(target, len(self.steps)) for target in targets]
        while frontier:
            wire, last = frontier.pop()
            start, stop = taken.get(wire, 0), bisect_left(self.on_wire[wire], last + 1)
            taken[wire] = max(start, stop)
            for index in self.on_wire[wire][start:stop]:
                inside.add(index)
                for other in self.steps[index].wires:
                    mixing = self.mixing[other]
                    frontier.append((other, mixing[bisect_left(mixing, index + 1) - 1]))
        return [self.steps[index] for index in sorted(inside)]
