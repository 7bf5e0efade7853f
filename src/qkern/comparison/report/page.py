"""A comparison as one HTML page, with no script and nothing to fetch."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from qkern._utils.rows import Array
from qkern.comparison.contestants import FLOOR
from qkern.comparison.report import figures
from qkern.comparison.report.protocols import OneTableResult, SeveralTablesResult
from qkern.comparison.report.templates import filled
from qkern.plot.axes import number_text

# The axis of the chart of scores, in the metric's unit. Both are choices of layout.
_WIDEST_AXIS = 1.5
"""How far below the best score the axis may reach. An R² can be any distance below."""
_NARROWEST_AXIS = 0.01
"""The axis has this length even if all the scores are equal."""


def of_one_table(result: OneTableResult, title: str) -> str:
    """The HTML of the report on one table. `title` names the data."""
    with figures.styled():
        gap = figures.gap_picture(result)
        curve = figures.learning_curve_picture(result)
        kernel_pictures = figures.kernel_pictures(result.best)
    ticks = _score_ticks(result)

    def percent_along_axis(score: float) -> float:
        return round(float(np.interp(score, [ticks[0], ticks[-1]], [0, 100])), 2)

    return filled(
        "one_table",
        result=result,
        title=title,
        gap=gap,
        curve=curve,
        kernel_pictures=kernel_pictures,
        ticks={tick: number_text(tick) for tick in ticks},
        percent_along_axis=percent_along_axis,
    )


def of_several_tables(several: SeveralTablesResult, title: str) -> str:
    """The HTML of the report across tables. `title` names the data."""
    with figures.styled():
        forest = figures.forest_picture(several)
    return filled("several_tables", result=several, title=title, forest=forest)


def _score_ticks(result: OneTableResult) -> Array:
    """Round values for the axis of the chart of scores, which runs from the first to the last.

    The axis need not reach the model that ignores the features, nor a score so low that it would
    crush the others together.
    """
    learners = [model for model in result.models if model.kind != FLOOR]
    best_score = learners[0].score
    highest = max(model.high for model in result.models)
    lowest = min(model.low for model in learners)
    lowest = max(lowest, best_score - _WIDEST_AXIS * result.unit)
    lowest = min(lowest, highest - _NARROWEST_AXIS * result.unit)
    locator = MaxNLocator(nbins=4, steps=[1, 2, 2.5, 5, 10])
    return np.asarray(locator.tick_values(lowest, highest))
