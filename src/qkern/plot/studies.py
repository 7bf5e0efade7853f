"""Pictures of comparisons and rehearsals.

The results' classes belong to layers that import this one, so it knows them only by attributes.
"""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from qkern.plot.axes import (
    COLORS,
    axes_or_new,
    distinct_labels,
    label_axes,
    number_text,
    set_legend_labels,
)

_COLOR_OF_SIDE = {"quantum": COLORS[0], "classical": COLORS[1]}
_MARKER_OF_SIDE = {"quantum": "o", "classical": "s"}
_UNDECIDED_COLOR = "#566171"


class _ForestRow(NamedTuple):
    """A line of a forest plot: a gap with its interval."""

    height: float
    value: float
    low: float
    high: float
    verdict: str
    is_summary: bool = False
    """Whether it is the gap across the tables above it."""


def gaps(result: Any, ax: Axes | None = None) -> Axes:
    """The quantum score less the classical one, with its 99% interval, against the margin.

    For the result of `compare_tables`, a forest plot: each table's gap as a share of its `unit`,
    and last the gap across them. An arrow ends an interval that goes on beyond the axes.
    """
    if not hasattr(result, "gap"):
        raise TypeError(f"This needs the result of compare or compare_tables; got {type(result)}.")
    tables = getattr(result, "results", {})  # only `compare_tables` gives any
    unit = getattr(result, "unit", 1.0)  # and its gaps are already shares of their units
    rows = _forest_rows(result, tables)
    left, right = _gap_limits(rows, result.margin, unit)

    ax = axes_or_new(ax, size=(6.4, 1.3 + 0.25 * len(rows)))
    rounded_margin = float(f"{result.margin:.3g}")
    margin_label = f"margin, ±{number_text(rounded_margin)}"
    ax.axvspan(-result.margin, result.margin, color="#d5dbe2", lw=0, label=margin_label)
    ax.axvline(0, color="0.35", lw=0.6)
    for row in rows:
        _draw_forest_row(ax, row, left, right)

    inches = ax.bbox.width / ax.figure.dpi
    ax.set(xlim=(left, right), ylim=(rows[-1].height + 0.7, -0.7), yticks=[])
    if tables:
        names = distinct_labels(tables, ems=max(10, 3 * inches))
        ax.set_yticks([row.height for row in rows], [*names, "across tables"])
        ax.get_yticklabels()[-1].set_fontweight("bold")
        ax.axhline(rows[-1].height - 0.7, color="0.8", lw=0.6)
    ax.tick_params(axis="y", length=0, pad=6)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(6 if inches > 4 else 3, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(number_text)
    ax.set_xlabel("quantum − classical")
    _legend_above(ax)
    return ax


def _forest_rows(result: Any, tables: dict[str, Any]) -> list[_ForestRow]:
    """A row for each table, if there are any, and last a row for the result's own gap."""
    rows = []
    for height, table in enumerate(tables.values()):
        value, low, high = np.divide(table.gap, table.unit)
        rows.append(_ForestRow(height, value, low, high, table.verdict))
    value, low, high = result.gap
    last_height = len(tables) + 0.4 if tables else 0  # a little apart from the tables
    rows.append(_ForestRow(last_height, value, low, high, result.verdict, is_summary=bool(tables)))
    return rows


def _gap_limits(rows: list[_ForestRow], margin: float, unit: float) -> tuple[float, float]:
    """The left and right limits of a forest plot, which hold the margin and the finite ends.

    They reach at most one `unit` past the gaps, so that one vague interval cannot crush the rest.
    """
    values = np.array([row.value for row in rows])
    points = np.array([(row.value, row.low, row.high) for row in rows])
    shown = points[np.isfinite(points)].clip(values.min() - unit, values.max() + unit)
    left = min(shown.min(), -margin)
    right = max(shown.max(), margin)
    padding = 0.06 * (right - left)
    return left - padding, right + padding


def _draw_forest_row(ax: Axes, row: _ForestRow, left: float, right: float) -> None:
    """Draw a gap and its interval in the verdict's colour, with arrows where the limits cut it."""
    color = _COLOR_OF_SIDE.get(row.verdict, _UNDECIDED_COLOR)
    ends = [max(row.low, left), min(row.high, right)]
    ax.plot(ends, [row.height, row.height], color=color, lw=1.8)
    if row.is_summary:
        ax.plot(row.value, row.height, "D", color=color, ms=7)
    else:
        ax.plot(row.value, row.height, _MARKER_OF_SIDE.get(row.verdict, "o"), color=color, ms=6)
    if row.low < left:
        ax.plot(left, row.height, "<", color=color, ms=5, clip_on=False)
    if row.high > right:
        ax.plot(right, row.height, ">", color=color, ms=5, clip_on=False)


def learning_curve(result: Any, ax: Axes | None = None) -> Axes:
    """Each side's best model: its held-out score against training rows, with 95% intervals."""
    if not hasattr(result, "learning_curve"):
        raise TypeError(
            f"This needs the result of compare; got {type(result)}. "
            "For one of several tables, give results[name]."
        )
    ax = axes_or_new(ax)
    curve = result.learning_curve
    leaders = {side: result.leader(side).name for side in _COLOR_OF_SIDE}
    for side, name in leaders.items():
        points = curve[curve.model == name]
        color = _COLOR_OF_SIDE[side]
        marker = _MARKER_OF_SIDE[side]
        ax.plot(points.n_train, points.score, marker=marker, color=color, ms=4, label="model")
        ax.fill_between(points.n_train, points.low, points.high, color=color, alpha=0.15, lw=0)
        ax.vlines(points.n_train, points.low, points.high, color=color, alpha=0.3, lw=1)
    sizes = curve.n_train.unique()
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.minorticks_off()
    if len(curve):  # an error's interval may reach far down, so the axis stops a unit under it
        floor = curve.score.min() - result.unit
        ceiling = 1.05 * curve.high.max() - 0.05 * floor  # with a margin of 5%
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, floor), min(top, ceiling))
    ax.yaxis.set_major_formatter(number_text)
    label_axes(ax, "training rows", result.metric_name)
    set_legend_labels(_legend_above(ax), distinct_labels(leaders.values(), ems=19))
    return ax


def _legend_above(ax: Axes) -> Legend:
    """A legend over the top left corner of the axes, where it hides no data."""
    return ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, fontsize="small", frameon=False
    )


def budget_curve(rehearsal: Any, *, ax: Axes | None = None) -> Axes:
    """A rehearsal's score against minutes of device time, beside the exact score."""
    ax = axes_or_new(ax)
    curve = rehearsal.curve
    ax.plot(curve.minutes, curve.score, "o-", color=COLORS[0], ms=4, label="expected")
    ax.fill_between(
        curve.minutes,
        curve.low,
        curve.high,
        color=COLORS[0],
        alpha=0.15,
        lw=0,
        label="95% interval",
    )
    ax.axhline(rehearsal.exact_score, color=COLORS[1], ls="--", lw=1, label="no shots or noise")
    ax.axvline(rehearsal.minutes, color=COLORS[-1], ls=":", lw=1)
    ax.set_xscale("log")
    label_axes(ax, f"minutes on {rehearsal.device.name}", rehearsal.metric_name)
    ax.set_xticks(curve.minutes, [f"{minutes:g}" for minutes in curve.minutes])
    ax.minorticks_off()
    ax.legend(fontsize="small", frameon=False, loc="lower right")
    return ax
