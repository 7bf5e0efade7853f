"""Circuits as diagrams."""

from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, CircuitData, with_columns

_SYMBOLS: dict[str, tuple[str, ...]] = {"cx": ("●", "⊕"), "cz": ("●", "●"), "swap": ("×", "×")}
_LINE_WIDTH = 100
Placed = tuple[int, dict[int, str]]
"""The moment at which an operation is drawn, and its label on each of its qubits."""


def lay_out(circuit: CircuitData) -> list[Placed]:
    """Place each operation as early as it can go. Angles are shown for a circuit of one row."""
    free_from = [0] * circuit.n_qubits
    placed = []
    for (name, qubits, paulis), column in with_columns(circuit.operations):
        crossed = slice(min(qubits), max(qubits) + 1)
        moment = max(free_from[crossed])
        free_from[crossed] = [moment + 1] * (crossed.stop - crossed.start)
        if name == ROTATION:
            angle = f"{circuit.angles[0, column]:.3g}" if len(circuit.angles) == 1 else f"a{column}"
            labels = (f"R{paulis}({angle})", *paulis[1:])
        else:
            label = {PREPARE: "Prepare", BARRIER: "░"}.get(name, name.upper())
            labels = _SYMBOLS.get(name, (label,) * len(qubits))
        placed.append((moment, dict(zip(qubits, labels, strict=True))))
    return placed


def draw(circuit: CircuitData) -> str:
    """A text diagram, folded to 100 characters. Even lines are wires and odd lines are gaps."""
    n_lines = 2 * circuit.n_qubits - 1
    placed = lay_out(circuit)
    moments = [[""] * n_lines for _ in range(1 + max((moment for moment, _ in placed), default=0))]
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
