"""Circuits as diagrams."""

from typing import NamedTuple

from qkern.circuits.circuit import BARRIER, PREPARE, ROTATION, Circuit, Operation, with_columns

_SYMBOLS = {"cx": ("●", "⊕"), "cz": ("●", "●"), "swap": ("×", "×")}
_LINE_WIDTH = 100


class Placed(NamedTuple):
    """An operation's label on each of its qubits, and the moment at which it is drawn."""

    moment: int
    labels: dict[int, str]


def lay_out(circuit: Circuit) -> list[Placed]:
    """Place each operation as early as it can go. Angles are shown for a circuit of one row."""
    free_from = [0] * circuit.n_qubits
    placed = []
    for operation, column in with_columns(circuit.operations):
        crossed = slice(min(operation.qubits), max(operation.qubits) + 1)
        moment = max(free_from[crossed])
        free_from[crossed] = [moment + 1] * (crossed.stop - crossed.start)
        labels = _labels(operation, circuit, column)
        placed.append(Placed(moment, dict(zip(operation.qubits, labels, strict=True))))
    return placed


def _labels(operation: Operation, circuit: Circuit, column: int) -> tuple[str, ...]:
    if operation.name == ROTATION:
        angle = f"{circuit.angles[0, column]:.3g}" if len(circuit) == 1 else f"a{column}"
        return (f"R{operation.paulis}({angle})", *operation.paulis[1:])
    label = {PREPARE: "Prepare", BARRIER: "░"}.get(operation.name, operation.name.upper())
    return _SYMBOLS.get(operation.name, (label,) * len(operation.qubits))


def draw(circuit: Circuit) -> str:
    """A text diagram, folded to 100 characters. Even lines are wires and odd lines are gaps."""
    n_lines = 2 * circuit.n_qubits - 1
    placed = lay_out(circuit)
    moments = [[""] * n_lines for _ in range(1 + max((p.moment for p in placed), default=0))]
    for moment, labels in placed:
        for line in range(2 * min(labels), 2 * max(labels) + 1):
            moments[moment][line] = "│" if line % 2 else labels.get(line // 2, "┼")
    digits = len(str(circuit.n_qubits - 1))
    margin = [
        " " * (digits + 3) if line % 2 else f"q{line // 2:<{digits}}: " for line in range(n_lines)
    ]
    pages = [margin]
    for cells in moments:
        width = 2 + max(map(len, cells))
        if len(pages[-1][0]) + width > _LINE_WIDTH:
            pages.append(margin)
        pages[-1] = [
            text + cell.center(width, " " if line % 2 else "─")
            for line, (text, cell) in enumerate(zip(pages[-1], cells, strict=True))
        ]
    return "\n\n".join("\n".join(line.rstrip() for line in page) for page in pages)
