"""The report's figures, as SVG."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from qkern import diagnostics, plot
from qkern.kernels.gaussian import GaussianKernel, median_distance
from qkern.kernels.scaling import Scaling
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.splitting import generator

_ROWS, _DOTS, _PIXELS_PER_INCH, _REGULARIZATION = 120, 300, 96, 0.01
_MOST_QUBITS, _MOST_OPERATIONS, _SHADES = 12, 70, 24
_SIZE, _PAGE_INCHES, _PHONE_INCHES = (3.8, 3.0), 7.9, 3.3
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # the first sets the layout, and is the wider
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "svg.fonttype": "none",  # text stays text, in any script that the reader has a font for
    "svg.hashsalt": "qkern",  # the same result gives the same bytes
}
Draw = Callable[[Axes], Any]


class Picture(NamedTuple):
    title: str
    caption: str
    uri: str
    narrow_uri: str = ""
    """The same drawn for a phone, where the labels of a wide figure would be too small."""
    width: int = 0
    """In pixels, for a figure that scrolls and does not shrink."""


@contextmanager
def styled() -> Iterator[None]:
    """The figures are drawn inside this, whatever the user's own matplotlib settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def gaps(result: Any) -> Picture:
    tables = getattr(result, "results", {})
    caption = (
        "Right of 0, the quantum side is ahead. The sides are equivalent if the whole 99% interval "
        "lies in the grey margin."
    )
    if tables:
        caption += " A colour marks a side's win, and an arrow an interval that goes on."
    if tables and any(each.unit != 1 for each in tables.values()):
        caption += " A gap in an error is drawn as a share of the error of predicting the mean."
    wide, narrow = (
        _svg(lambda ax: plot.gaps(result, ax), (inches, 1.05 + 0.24 * len(tables)))
        for inches in (_PAGE_INCHES, _PHONE_INCHES)
    )
    return Picture("The gaps" if tables else "The gap", caption, wide, narrow)


def learning_curve(result: Any) -> Picture | None:
    if not result.on_learning():
        return None
    caption = "Each side's best model, fitted afresh on fewer rows, with 95% intervals."
    return Picture("Learning curve", caption, _svg(lambda ax: plot.learning_curve(result, ax)))


def of_kernel(best: Any) -> list[Picture]:
    return [*_kernel_pictures(best), *_regions(best), *_circuit(best)]


def _svg(draw: Draw, size: tuple[float, float] = _SIZE) -> str:
    """As a data URI, so that its ids and styles stay apart from the page's."""
    figure = Figure(size, layout="constrained")
    draw(ax := figure.subplots())
    for image in ax.images:
        image.set_interpolation("none")  # one cell for each value, sharp at any size
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(file := io.StringIO(), format="svg", metadata=metadata)
    svg = " ".join(file.getvalue()[file.getvalue().index("<svg") :].split()).replace("> <", "><")
    svg = re.sub("<[^>]*>", lambda tag: _compact(tag[0]), svg)
    return "data:image/svg+xml," + quote(svg, safe=" /:=;,()'+")


def _compact(tag: str) -> str:
    """Without needless digits, and with quotes that a URI need not escape."""
    if "transform" not in tag:
        tag = re.sub(r"(\.\d\d)\d+", r"\1", tag)
    return tag.replace("'", "").replace('"', "'")


def _kernel_pictures(best: Any) -> list[Picture]:
    rng, classifies = generator(0), is_classifier(best.model)
    task = CLASSIFICATION if classifies else REGRESSION
    chosen = TrainingData.of(best.X, best.y, task).subsample(_ROWS, rng)
    chosen = chosen[np.argsort(best.y[chosen], kind="stable")]
    X, y = best.X[chosen], best.y[chosen]
    quantum, scaled = best.model.kernel_(X), Scaling.robust(X)(X)
    widths = median_distance(scaled, rng) * np.geomspace(1 / 16, 16, 25)
    classical = min(
        (GaussianKernel(width)(scaled) for width in widths.tolist()),
        key=lambda gram: float(np.linalg.norm(gram - quantum)),
    )
    terms = diagnostics.geometric_terms(classical, quantum, _REGULARIZATION)
    alignment = diagnostics.alignment(quantum, y, task)
    pattern = "Bright blocks on the diagonal" if classifies else "A bright diagonal band"

    def draw_matrix(ax: Axes) -> None:
        plot.gram_matrix(quantum, y if classifies else None, ax=ax)
        ax.images[0].set_clim(np.quantile(quantum, 0.01), 1)  # a wide kernel is near 1 throughout
        ax.images[0].set_cmap(ax.images[0].cmap.resampled(_SHADES))  # fewer compress better

    matrix = Picture(
        "Kernel matrix",
        f"{len(X)} rows, sorted by the target. {pattern} would mean that the kernel sees it "
        f"directly. The centred alignment is {alignment:.2f}, out of 1.",
        _svg(draw_matrix),
    )

    def draw_spectra(ax: Axes) -> None:
        ax.set_prop_cycle(color=plot.COLORS)
        plot.spectrum(quantum, label="quantum", ax=ax)
        plot.spectrum(classical, label="nearest Gaussian", ax=ax)
        for line in ax.lines:
            line.set_marker("")

    spectra = Picture(
        "Spectrum",
        f"The effective rank is {diagnostics.effective_rank(quantum):.1f}. The geometric "
        f"difference from the nearest Gaussian kernel is {terms.generalization:.1f} at λ = "
        f"{_REGULARIZATION}, and its training-error term {terms.training:.1f}. Only if both are "
        "near 1 or less can the Gaussian learn whatever this kernel can. With either near "
        f"√{len(X)} ≈ {len(X) ** 0.5:.0f}, it may not.",
        _svg(draw_spectra),
    )
    return [matrix, spectra]


def _regions(best: Any) -> list[Picture]:
    if best.X.shape[1] != 2:
        return []
    rows = pd.DataFrame(best.X, columns=best.columns)[:: 1 + len(best.X) // _DOTS]
    y = best.y[rows.index]
    caption = "What this model predicts, under rows that it was trained on."
    uri = _svg(lambda ax: plot.decision_regions(best.model, rows, y, ax=ax))
    return [Picture("Predictions", caption, uri)]


def _circuit(best: Any) -> list[Picture]:
    kernel = best.model.kernel_
    circuit = kernel._part("feature_map")(kernel._rows(best.X[:1], None)[0])
    if circuit.n_qubits > _MOST_QUBITS or len(circuit.operations) > _MOST_OPERATIONS:
        return []
    size = plot.circuit_size(circuit)
    caption = "The circuit that encodes the first row."
    uri = _svg(lambda ax: plot.circuit(circuit, ax=ax), size)
    return [Picture("Feature map", caption, uri, width=round(size[0] * _PIXELS_PER_INCH))]
