"""A comparison as one HTML page, with no script and nothing to fetch."""

from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from qkern._utils.wording import printable
from qkern.study.report.figures import figures


def render(result: Any, title: str) -> str:
    environment = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda count: "unknown" if count is None else f"{count:,}"
    lowest = max(-0.5, min(model.low for model in result.models))  # R² has no floor
    highest = max(lowest + 0.1, *(model.high for model in result.models))
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(lowest, highest)
    ticks = np.round(ticks, 6) + 0.0
    return environment.get_template("page.html.j2").render(
        result=result,
        title=printable(title),
        figures=figures(result.best),
        ticks=ticks,
        place=lambda score: round(float(np.interp(score, ticks[[0, -1]], [0, 100])), 2),
        version=version("qkern"),
    )
