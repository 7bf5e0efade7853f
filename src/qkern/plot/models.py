"""Pictures of fitted models."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qkern._utils.columns import column_names
from qkern._utils.remarks import ignoring_remarks
from qkern._utils.rows import Array, as_rows
from qkern.plot.axes import (
    COLORS,
    axes_or_new,
    distinct_labels,
    finish_curve,
    label_axes,
    set_legend_labels,
)

_MARKERS = "os^vDP<>"
_MOST_NAMED_CLASSES = 12
"""The entries of a legend. Not tuned: it fits beside a small picture."""
_MARGIN_SHARE = 0.05
"""How far the plane reaches past the rows, as a share of their range, as in matplotlib."""
_MARGIN_OF_CONSTANT = 0.5
"""The same for a column that has no range, in its own unit."""


def decision_regions(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    resolution: int = 150,
    limits: tuple[tuple[float, float], tuple[float, float]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a fitted model predicts over the plane of its two columns, with the rows X on top.

    `limits` is ((left, right), (bottom, top)), by default a little beyond the rows.
    """
    rows = as_rows(X)
    names = column_names(X)
    if rows.shape[1] != 2:
        raise ValueError(
            f"Decision regions need a model of two columns; X has {rows.shape[1]}. "
            "Fit the model on two columns, or on two principal components."
        )
    box = _box_around(rows) if limits is None else np.asarray(limits, float)
    grid_x, grid_y = np.meshgrid(*(np.linspace(low, high, resolution) for low, high in box))
    grid = np.column_stack([grid_x.ravel(), grid_y.ravel()])
    if hasattr(model, "feature_names_in_"):  # such a model needs names, and refuses any others
        if not names:
            names = list(model.feature_names_in_)
        grid = pd.DataFrame(grid, columns=names)
    with ignoring_remarks():  # the plane reaches past the training rows
        predicted = model.predict(grid)

    ax = axes_or_new(ax)
    placing: dict[str, Any] = {"extent": tuple(box.ravel()), "origin": "lower", "aspect": "auto"}
    classes = getattr(model, "classes_", None)
    if classes is None:
        image = ax.imshow(predicted.reshape(grid_x.shape), **placing)
        _scatter_targets(ax, rows, y, image)
        ax.figure.colorbar(image, ax=ax, label="prediction")
    else:
        colors = _class_colors(len(classes))
        codes = pd.Index(classes).get_indexer(predicted).reshape(grid_x.shape)
        shades = ListedColormap(colors)
        ax.imshow(codes, cmap=shades, vmin=-0.5, vmax=len(colors) - 0.5, alpha=0.25, **placing)
        _scatter_classes(ax, rows, y, classes, colors)
    ax.set(xlim=box[0], ylim=box[1])
    if names:
        label_axes(ax, x_label=names[0], y_label=names[1])
    else:
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
    ax.locator_params(nbins=5)
    return ax


def _box_around(rows: Array) -> Array:
    """The low and the high limit for each column, a little beyond its values."""
    ranges = np.ptp(rows, axis=0)
    margins = np.where(ranges > 0, _MARGIN_SHARE * ranges, _MARGIN_OF_CONSTANT)
    return np.column_stack([rows.min(axis=0) - margins, rows.max(axis=0) + margins])


def _class_colors(count: int) -> list[ColorType]:
    """A colour for each class: qkern's own while they last, or else all from a rainbow."""
    if count <= len(COLORS):
        return list(COLORS[:count])
    return list(colormaps["turbo"](np.linspace(0, 1, count)))


def _scatter_targets(ax: Axes, rows: Array, y: ArrayLike | None, predictions: AxesImage) -> None:
    """Draw a regression's rows, coloured by their targets on the scale of the predictions."""
    if y is None:
        ax.scatter(rows[:, 0], rows[:, 1], s=16, edgecolors="white", color="0.2")
    else:
        points = ax.scatter(rows[:, 0], rows[:, 1], s=16, edgecolors="white", c=y)
        points.set_norm(predictions.norm)


def _scatter_classes(
    ax: Axes, rows: Array, y: ArrayLike | None, classes: Array, colors: list[ColorType]
) -> None:
    """Draw the rows with a colour and a marker for each class, and a legend; or grey, with no y."""
    scatter = partial(ax.scatter, s=18, edgecolors="white", linewidths=0.4)
    if y is None:
        scatter(rows[:, 0], rows[:, 1], color="0.2")
        return
    handles = []
    for label, color, marker in zip(classes, colors, cycle(_MARKERS), strict=False):
        own = rows[np.asarray(y) == label]
        handles.append(scatter(own[:, 0], own[:, 1], color=color, marker=marker))
    _class_legend(ax, handles, classes)


def _class_legend(ax: Axes, handles: Sequence[Artist], classes: Array) -> None:
    """Name the first classes beside the axes. If there are more, the title says how many."""
    labels = distinct_labels(classes[:_MOST_NAMED_CLASSES], ems=9)
    legend = ax.legend(
        handles[: len(labels)],
        [" "] * len(labels),
        title=f"{len(labels)} of {len(classes)}" if len(labels) < len(classes) else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        handletextpad=0,
        fontsize="small",
        title_fontsize="small",
        frameon=False,
    )
    set_legend_labels(legend, labels)


def training_curve(
    model: BaseEstimator | Sequence[float], *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The loss at each step: a fitted model's `loss_curve_`, or a sequence of losses."""
    if hasattr(model, "fit") and not hasattr(model, "loss_curve_"):
        raise ValueError(
            f"This {type(model).__name__} has no loss_curve_. "
            "Only a fitted model that trains step by step has one."
        )
    losses: Any = getattr(model, "loss_curve_", model)
    has_curve_per_class_pair = len(losses) > 0 and np.ndim(losses[0]) > 0
    curves = losses if has_curve_per_class_pair else [losses]
    ax = axes_or_new(ax)
    color = None  # all of a model's curves take the colour that its first one gets
    for curve in curves:
        (line,) = ax.plot(np.arange(1, len(curve) + 1), curve, color=color)
        color = line.get_color()
    return finish_curve(ax, "step", "loss", label)
