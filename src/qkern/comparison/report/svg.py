"""Drawing a matplotlib figure as a small SVG that a page can hold inline."""

import io
import re
from collections.abc import Callable
from urllib.parse import quote

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
"""None for each, so that matplotlib leaves it out and the same result gives the same bytes."""


def svg_uri(draw: Callable[[Axes], object], inches: tuple[float, float]) -> str:
    """A data URI of the figure that `draw` makes on new axes.

    As an image's source, its ids and styles stay apart from the page's.
    """
    figure = Figure(inches, layout="constrained")
    ax = figure.subplots()
    draw(ax)
    for image in ax.images:
        image.set_interpolation("none")  # one cell for each value, sharp at any size
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=_NO_METADATA)
    return "data:image/svg+xml," + quote(_minified(file.getvalue()), safe=" /:=;,()'+")


def _minified(document: str) -> str:
    """An SVG document without its XML prolog, needless white space and needless digits."""
    svg = document[document.index("<svg") :]
    svg = " ".join(svg.split()).replace("> <", "><")
    return re.sub("<[^>]*>", lambda match: _minified_tag(match[0]), svg)


def _minified_tag(tag: str) -> str:
    """An SVG tag with two decimals to a number, and single quotes, which a URI need not escape."""
    if "transform" not in tag:  # a scale factor needs all its digits
        tag = re.sub(r"(\.\d\d)\d+", r"\1", tag)
    return tag.replace("'", "").replace('"', "'")
