"""A comparison as one HTML page, with no script and nothing to fetch."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from qkern.comparison.models import FLOOR
from qkern.comparison.report import figures
from qkern.comparison.report.templates import filled
from qkern.plot.axes import number_text


def of_one_table(result: Any, title: str) -> str:
    ticks = _ticks(result)
    with figures.styled():
        pictures = {
            "gap": figures.gaps(result),
            "curve": figures.learning_curve(result),
            "pictures": figures.of_kernel(result.best),
        }
    return filled(
        "one_table",
        result=result,
        title=title,
        ticks={tick: number_text(tick) for tick in ticks},
        place=lambda score: round(float(np.interp(score, ticks[[0, -1]], [0, 100])), 2),
        **pictures,
    )


def of_several_tables(results: Any, title: str) -> str:
    with figures.styled():
        forest = figures.gaps(results)
    return filled("several_tables", result=results, title=title, forest=forest)


def _ticks(result: Any) -> Any:
    """The axis leaves out scores so low that they would crush the others together."""
    models, unit = [model for model in result.models if model.kind != FLOOR], result.unit
    lowest = max(models[0].score - 1.5 * unit, min(model.low for model in models))
    highest = max(model.high for model in result.models)
    locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10])
    return np.asarray(locator.tick_values(min(lowest, highest - 0.01 * unit), highest))
