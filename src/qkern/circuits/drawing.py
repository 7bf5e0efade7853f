"""Circuits as diagrams."""

from qkern.circuits.ops import BARRIER, PREPARE, ROTATION, CircuitData, Operation, with_columns

_GATE_SYMBOLS = {"cx": ("●", "⊕"), "cz": ("●", "●"), "swap": ("×", "×")}
_LABELS = {PREPARE: "Prepare", BARRIER: "░"}
_LINE_WIDTH = 100
"""The characters in a line of a text diagram. Not tuned: most terminals hold this many."""

Placed = tuple[int, dict[int, str]]
"""The moment at which an operation is drawn, and its label on each of its qubits."""


def lay_out(circuit: CircuitData) -> list[Placed]:
    """Place each operation at the first moment at which all the wires that it crosses are free."""
    free_from = [0] * circuit.n_qubits
    placed = []
    for operation, column in with_columns(circuit.operations):
        crossed = range(min(operation.qubits), max(operation.qubits) + 1)
        moment = max(free_from[qubit] for qubit in crossed)
        for qubit in crossed:
            free_from[qubit] = moment + 1
        labels = _labels(circuit, operation, column)
        placed.append((moment, dict(zip(operation.qubits, labels, strict=True))))
    return placed


def _labels(circuit: CircuitData, operation: Operation, column: int) -> tuple[str, ...]:
    """An operation's label on each of its qubits. Angles are shown for a circuit of one row."""
    name, qubits, paulis = operation
    if name == ROTATION:
        angle = f"{circuit.angles[0, column]:.3g}" if len(circuit.angles) == 1 else f"a{column}"
        return (f"R{paulis}({angle})", *paulis[1:])
    if name in _GATE_SYMBOLS:
        return _GATE_SYMBOLS[name]
    return (_LABELS.get(name, name.upper()),) * len(qubits)


def draw(circuit: CircuitData) -> str:
    """A text diagram, folded into pages. Line 2q is the wire of qubit q, and odd lines are gaps."""
    n_lines = 2 * circuit.n_qubits - 1
    n_digits = len(str(circuit.n_qubits - 1))
    margin = [" " * (n_digits + len("q: "))] * n_lines
    for qubit in range(circuit.n_qubits):
        margin[2 * qubit] = f"q{qubit:<{n_digits}}: "

    pages = [margin.copy()]
    for cells in _cells_by_moment(lay_out(circuit), n_lines):
        width = 2 + max(map(len, cells))
        if len(pages[-1][0]) + width > _LINE_WIDTH:
            pages.append(margin.copy())
        for line, cell in enumerate(cells):
            is_wire = line % 2 == 0
            pages[-1][line] += cell.center(width, "─" if is_wire else " ")
    return "\n\n".join("\n".join(line.rstrip() for line in page) for page in pages)


def _cells_by_moment(placed: list[Placed], n_lines: int) -> list[list[str]]:
    """For each moment, what stands on each line: a label, part of a vertical link, or nothing."""
    n_moments = 1 + max((moment for moment, _ in placed), default=0)
    cells = [[""] * n_lines for _ in range(n_moments)]
    for moment, labels in placed:
        for line in range(2 * min(labels), 2 * max(labels) + 1):
            is_wire = line % 2 == 0
            cells[moment][line] = labels.get(line // 2, "┼") if is_wire else "│"
    return cells
