"""Pictures of fitted models."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from qkern._utils.columns import column_names
from qkern._utils.remarks import collecting
from qkern._utils.rows import Array, as_rows
from qkern.plot.axes import COLORS, axes_or_new, distinct, finish_curve, label_axes

_MARKERS = "os^vDP<>"
_MOST_NAMED = 12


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
    ax = axes_or_new(ax)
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
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    label_axes(ax, *names or ())
    ax.locator_params(nbins=5)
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


def _legend(ax: Axes, handles: list[Any], classes: Array) -> None:
    labels = distinct(classes[:_MOST_NAMED], 9)
    title = f"{len(labels)} of {len(classes)}" if len(labels) < len(classes) else None
    style: Any = {"fontsize": "small", "title_fontsize": "small", "frameon": False, "title": title}
    beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    legend = ax.legend(
        handles[: len(labels)], [" "] * len(labels), handletextpad=0, **beside, **style
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set_text(label)  # set afterwards, since a leading _ hides an entry


def training_curve(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The loss at each step: a fitted model's `loss_curve_`, or a sequence of losses."""
    if hasattr(model, "fit") and not hasattr(model, "loss_curve_"):
        raise ValueError(
            f"This {type(model).__name__} has no loss_curve_. "
            "Only a fitted model that trains step by step has one."
        )
    losses = getattr(model, "loss_curve_", model)
    curves = losses if len(losses) and np.ndim(losses[0]) else [losses]  # one for each class pair
    ax = axes_or_new(ax)
    color = None
    for curve in curves:
        color = ax.plot(np.arange(1, len(curve) + 1), curve, color=color)[0].get_color()
    return finish_curve(ax, "step", "loss", label)
