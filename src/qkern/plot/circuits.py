"""Circuit diagrams."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.drawing import Placed, lay_out
from qkern.plot.axes import COLORS, axes_or_new

_MOST_DRAWN_OPERATIONS = 2000
"""The most operations in a diagram. Not tuned: more take long to draw, and are too small to
read."""

# Lengths are in units of the spacing of the wires. They only affect the look.
_WIRE_OVERHANG = 0.2
_MOMENT_PADDING = 0.45
_CHARACTER_WIDTH = 0.14
_INCHES_PER_UNIT = 0.5
_MOST_INCHES = 60
_LARGEST_FONT_POINTS = 8.0
_FONT_POINTS_PER_INCH_OF_SPACING = 19
_SYMBOLS = "●⊕×░"
"""The labels that are drawn with no box: a control, a target, a swap and a barrier."""


def circuit(circuit: Circuit, *, ax: Axes | None = None) -> Axes:
    """A circuit diagram, such as that of `feature_map(X[:1])`."""
    if len(circuit.operations) > _MOST_DRAWN_OPERATIONS:
        raise ValueError(
            f"The circuit has {len(circuit.operations):,} operations, and at most "
            f"{_MOST_DRAWN_OPERATIONS:,} can be drawn. Draw the map on fewer columns."
        )
    placed = lay_out(circuit)
    widths = _moment_widths(placed)
    centers = np.cumsum(widths) - widths / 2
    length = widths.sum() + _WIRE_OVERHANG
    ax = axes_or_new(ax, circuit_size(circuit))
    ax.set(
        xlim=(-_WIRE_OVERHANG, length),
        ylim=(circuit.n_qubits - 0.5, -0.5),
        aspect="equal",
        xticks=[],
    )
    ax.set_yticks(range(circuit.n_qubits), [f"q{qubit}" for qubit in range(circuit.n_qubits)])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.hlines(
        range(circuit.n_qubits), -_WIRE_OVERHANG, length, color="0.55", linewidth=0.8, zorder=0
    )
    # Labels are sized in points, so they shrink with a diagram that must fit given axes.
    spacing_inches = min(ax.bbox.width / length, ax.bbox.height / circuit.n_qubits) / ax.figure.dpi
    font_size = min(_LARGEST_FONT_POINTS, _FONT_POINTS_PER_INCH_OF_SPACING * spacing_inches)
    for moment, labels in placed:
        ax.vlines(centers[moment], min(labels), max(labels), color=COLORS[0], lw=1, zorder=1)
        for qubit, label in labels.items():
            _draw_label(ax, centers[moment], qubit, label, font_size)
    return ax


def circuit_size(circuit: Circuit) -> tuple[float, float]:
    """The width and height, in inches, of a figure that suits the diagram."""
    length = _moment_widths(lay_out(circuit)).sum()
    width = _INCHES_PER_UNIT * length + 0.7  # with room for the qubits' names
    height = _INCHES_PER_UNIT * circuit.n_qubits + 0.3
    return min(width, _MOST_INCHES), min(height, _MOST_INCHES)


def _moment_widths(placed: list[Placed]) -> Array:
    """The width of each column of gates, by its longest label. An angle takes its own line."""
    widths = np.zeros(1 + max((moment for moment, _ in placed), default=0))
    for moment, labels in placed:
        longest = max(len(line) for label in labels.values() for line in label.split("("))
        widths[moment] = max(widths[moment], _MOMENT_PADDING + _CHARACTER_WIDTH * longest)
    return widths


def _draw_label(ax: Axes, x: float, qubit: int, label: str, size: float) -> None:
    """Draw a gate on one wire: as a bare symbol, or as a box with its name over its angle."""
    write = partial(ax.text, x, qubit, ha="center", va="center", zorder=2)
    if label in _SYMBOLS:
        write(label, size=1.4 * size, color=COLORS[0])
    else:
        box = {"boxstyle": "round,pad=0.25", "fc": "#e3f0f8", "ec": COLORS[0], "lw": 0.7}
        write(label.replace("(", "\n").rstrip(")"), size=size, color="0.1", bbox=box)
