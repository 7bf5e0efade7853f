"""Pictures of models, kernels and circuits.

Each function draws on the matplotlib axes `ax`, or on new ones, and returns them.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from qkern import diagnostics
from qkern._utils.notices import collecting
from qkern._utils.rows import Array, as_rows, column_names
from qkern._utils.wording import printable, shortened
from qkern.circuits.circuit import Circuit
from qkern.circuits.drawing import Placed, lay_out

# Okabe and Ito's colours, which stay apart under colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a7a7a")
_MARKERS = "os^vDP<>"
_MOST_DRAWN_OPERATIONS = 2000


def _axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def _literal(text: Any, most: int = 60) -> str:
    """Shortened text that matplotlib will not read as a formula."""
    return printable(shortened(str(text), most)).replace("$", r"\$")


def _legend(ax: Axes, handles: list[Any], labels: Any) -> None:
    beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handletextpad": 0}
    legend = ax.legend(handles, [" "] * len(handles), fontsize="small", frameon=False, **beside)
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set_text(_literal(label, 16))  # set afterwards, since a leading _ hides an entry


def decision_regions(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    resolution: int = 150,
    limits: tuple[tuple[float, float], tuple[float, float]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a fitted model predicts over the plane of its two columns, with the rows X on top.

    `limits` is ((left, right), (bottom, top)), by default a little beyond the rows.
    """
    rows, names = as_rows(X), column_names(X)
    if rows.shape[1] != 2:
        raise ValueError(
            f"Decision regions need a model of two columns; X has {rows.shape[1]}. "
            "Fit the model on two columns, or on two principal components."
        )
    margin = np.where(np.ptp(rows, axis=0) > 0, 0.05 * np.ptp(rows, axis=0), 0.5)
    box = np.column_stack([rows.min(axis=0) - margin, rows.max(axis=0) + margin])
    box = box if limits is None else np.asarray(limits, float)
    across, up = np.meshgrid(*(np.linspace(low, high, resolution) for low, high in box))
    grid = np.column_stack([across.ravel(), up.ravel()])
    if hasattr(model, "feature_names_in_"):
        names = names or list(model.feature_names_in_)  # the model refuses any others
        grid = pd.DataFrame(grid, columns=names)
    with collecting():  # the plane reaches past the training rows
        predicted = model.predict(grid)
    ax = _axes(ax)
    placing: Any = {"extent": tuple(box.ravel()), "origin": "lower", "aspect": "auto"}
    classes = getattr(model, "classes_", None)
    if classes is None:
        image = ax.imshow(predicted.reshape(across.shape), **placing)
        shading: Any = {"color": "0.2"} if y is None else {"c": y, "norm": image.norm}
        ax.scatter(rows[:, 0], rows[:, 1], s=16, edgecolors="white", **shading)
        ax.figure.colorbar(image, ax=ax, label="prediction")
    else:
        colors = _class_colors(len(classes))
        codes = pd.Index(classes).get_indexer(predicted).reshape(across.shape)
        shades = ListedColormap(colors)
        ax.imshow(codes, cmap=shades, vmin=-0.5, vmax=len(colors) - 0.5, alpha=0.25, **placing)
        _scatter_classes(ax, rows, y, classes, colors)
    ax.set(xlim=box[0], ylim=box[1])
    ax.set_xlabel(_literal(names[0]) if names else "$x_1$")
    ax.set_ylabel(_literal(names[1]) if names else "$x_2$")
    return ax


def _class_colors(count: int) -> list[Any]:
    if count <= len(COLORS):
        return list(COLORS[:count])
    return list(colormaps["turbo"](np.linspace(0, 1, count)))


def _scatter_classes(ax: Axes, rows: Array, y: Any, classes: Array, colors: list[Any]) -> None:
    style: Any = {"s": 18, "edgecolors": "white", "linewidths": 0.4}
    if y is None:
        ax.scatter(*rows.T, color="0.2", **style)
        return
    points = [
        ax.scatter(*rows[np.asarray(y) == label].T, color=color, marker=_MARKERS[k % 8], **style)
        for k, (label, color) in enumerate(zip(classes, colors, strict=True))
    ]
    _legend(ax, points, classes)


def gram_matrix(K: Any, y: Any = None, *, colorbar: bool = True, ax: Axes | None = None) -> Axes:
    """A kernel matrix as an image. With labels y, rows and columns are sorted by them."""
    K = as_rows(K, "K")
    if y is not None:
        if (len(y), len(y)) != K.shape:
            raise ValueError(f"{len(y)} labels need a square matrix of that size; got {K.shape}.")
        order = np.argsort(np.asarray(y), kind="stable")
        K = K[np.ix_(order, order)]
    ax = _axes(ax)
    image = ax.imshow(K, vmin=min(0, K.min()), vmax=max(1, K.max()), interpolation="nearest")
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label="kernel value", fraction=0.046)
    classes, counts = np.unique(np.asarray([] if y is None else y), return_counts=True)
    if 1 < len(classes) <= 12:
        ends = np.cumsum(counts) - 0.5
        for end in ends[:-1]:
            ax.axhline(end, color="white", linewidth=0.7)
            ax.axvline(end, color="white", linewidth=0.7)
        labels = [_literal(label, 12) for label in classes]
        ax.set_xticks(ends - counts / 2, labels, rotation=90 * (sum(map(len, labels)) > 24))
        ax.set_yticks(ends - counts / 2, labels)
    return ax


def training_curve(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The loss at each step: a fitted model's `loss_curve_`, or a sequence of losses."""
    if hasattr(model, "fit") and not hasattr(model, "loss_curve_"):
        raise ValueError(
            f"This {type(model).__name__} has no loss_curve_. "
            "Only a fitted model that trains step by step has one."
        )
    losses = getattr(model, "loss_curve_", model)
    curves = losses if len(losses) and np.ndim(losses[0]) else [losses]  # one for each class pair
    ax = _axes(ax)
    color = None
    for curve in curves:
        color = ax.plot(np.arange(1, len(curve) + 1), curve, color=color)[0].get_color()
    return _finish_curve(ax, "step", "loss", label)


def budget_curve(rehearsal: Any, *, ax: Axes | None = None) -> Axes:
    """A rehearsal's score against minutes of device time, beside the exact score."""
    ax, curve = _axes(ax), rehearsal.curve
    band: Any = {"color": COLORS[0], "alpha": 0.15, "lw": 0, "label": "95% interval"}
    ax.plot(curve.minutes, curve.score, "o-", color=COLORS[0], ms=4, label="expected")
    ax.fill_between(curve.minutes, curve.low, curve.high, **band)
    ax.axhline(rehearsal.exact_score, color=COLORS[1], ls="--", lw=1, label="no shots or noise")
    ax.axvline(rehearsal.minutes, color=COLORS[-1], ls=":", lw=1)
    ax.set(xscale="log", ylabel=_literal(rehearsal.metric_name))
    ax.set_xlabel(_literal(f"minutes on {rehearsal.device.name}"))
    ax.set_xticks(curve.minutes, [f"{minutes:g}" for minutes in curve.minutes])
    ax.minorticks_off()
    ax.legend(fontsize="small", frameon=False, loc="lower right")
    return ax


def spectrum(K: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The eigenvalues of a Gram matrix, largest first, on a log scale, down to rounding error."""
    values = diagnostics.spectrum(K)
    values = values[values > 1e-12 * values[0]]
    ax = _axes(ax)
    ax.semilogy(np.arange(1, len(values) + 1), values, marker=".", markersize=3)
    return _finish_curve(ax, "rank", "eigenvalue", label)


def _finish_curve(ax: Axes, across: str, up: str, label: str | None) -> Axes:
    ax.set(xlabel=across, ylabel=up)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if label is not None:
        ax.lines[-1].set_label(_literal(label))
        ax.legend(fontsize="small")
    return ax


def circuit(circuit: Circuit, *, ax: Axes | None = None) -> Axes:
    """A circuit diagram, such as that of `feature_map(X[:1])`."""
    if len(circuit.operations) > _MOST_DRAWN_OPERATIONS:
        raise ValueError(
            f"The circuit has {len(circuit.operations):,} operations, and at most "
            f"{_MOST_DRAWN_OPERATIONS:,} can be drawn. Draw the map on fewer columns."
        )
    placed = lay_out(circuit)
    widths = _moment_widths(placed)
    centers, length = np.cumsum(widths) - widths / 2, widths.sum() + 0.2
    ax = _axes(ax, circuit_size(circuit))
    ax.set(xlim=(-0.2, length), ylim=(circuit.n_qubits - 0.5, -0.5), aspect="equal", xticks=[])
    ax.set_yticks(range(circuit.n_qubits), [f"q{qubit}" for qubit in range(circuit.n_qubits)])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.hlines(range(circuit.n_qubits), -0.2, length, color="0.55", linewidth=0.8, zorder=0)
    # Labels are sized in points, so they shrink with a diagram that must fit given axes.
    inches = min(ax.bbox.width / length, ax.bbox.height / circuit.n_qubits) / ax.figure.dpi
    size = min(8.0, 19 * inches)
    for moment, labels in placed:
        ax.vlines(centers[moment], min(labels), max(labels), color=COLORS[0], lw=1, zorder=1)
        for qubit, label in labels.items():
            _draw_label(ax, centers[moment], qubit, label, size)
    return ax


def circuit_size(circuit: Circuit) -> tuple[float, float]:
    """The width and height, in inches, of a figure that suits the diagram."""
    length = _moment_widths(lay_out(circuit)).sum()
    return min(0.5 * length + 0.7, 60), min(0.5 * circuit.n_qubits + 0.3, 60)


def _moment_widths(placed: list[Placed]) -> Array:
    widths = np.zeros(1 + max((moment for moment, _ in placed), default=0))
    for moment, labels in placed:
        longest = max(len(line) for label in labels.values() for line in label.split("("))
        widths[moment] = max(widths[moment], 0.45 + 0.14 * longest)
    return widths


def _draw_label(ax: Axes, x: float, qubit: int, label: str, size: float) -> None:
    if label in "●⊕×░":
        text, size, box = label, 1.4 * size, None
    else:
        text = label.replace("(", "\n").rstrip(")")
        box = {"boxstyle": "round,pad=0.25", "fc": "#e3f0f8", "ec": COLORS[0], "lw": 0.7}
    color = "0.1" if box else COLORS[0]
    ax.text(x, qubit, text, size=size, color=color, ha="center", va="center", bbox=box, zorder=2)
