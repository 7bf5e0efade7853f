"""The report's figures, with their captions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from qkern import diagnostics, plot
from qkern._utils.rows import Array
from qkern.comparison.report.protocols import (
    OneTableResult,
    RefittedModel,
    ResultWithVerdict,
    SeveralTablesResult,
)
from qkern.comparison.report.svg import svg_uri
from qkern.comparison.report.wording import has_scores_in_units
from qkern.kernels.base import QuantumKernel
from qkern.kernels.gaussian import GaussianKernel, median_distance
from qkern.kernels.scaling import Scaling
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.learning.splitting import generator

# These are not tuned. They weigh a figure's detail against the size of the page's file.
_MATRIX_ROWS = 120
_MATRIX_SHADES = 24
_MOST_DOTS = 300
_MOST_DRAWN_QUBITS = 12
_MOST_DRAWN_OPERATIONS = 70

# These suit the layout in page.css.
_HALF_PAGE_INCHES = (3.8, 3.0)
_PAGE_WIDTH_INCHES = 7.9
_PHONE_WIDTH_INCHES = 3.3
_GAP_HEIGHT_INCHES = 1.05
_INCHES_PER_TABLE = 0.24
_PIXELS_PER_INCH = 96
"""As CSS defines an inch."""

_REGULARIZATION = 0.01
"""The λ of the geometric difference, which the caption states. Not tuned."""
_RELATIVE_WIDTHS = np.geomspace(1 / 16, 16, 25)
"""The Gaussian widths to try, as multiples of the median distance: three to each doubling."""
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
_GAP_CAPTION = (
    "Right of 0, the quantum side is ahead. The sides are equivalent if the whole 99% interval "
    "lies in the grey margin."
)


class Picture(NamedTuple):
    """A figure of the page, whose image is the data URI of an SVG."""

    title: str
    caption: str
    uri: str
    narrow_uri: str = ""
    """The same figure drawn for a phone, where the labels of a wide one would be too small."""
    width: int = 0
    """The fixed width in pixels of a figure that scrolls, or 0 for one that shrinks to fit."""


@contextmanager
def styled() -> Iterator[None]:
    """Within this block, figures have the report's style, whatever the user's own settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser supplies the fonts
        yield


def gap_picture(result: OneTableResult) -> Picture:
    """The gap between the two sides on one table, with its interval and the margin."""
    return _picture_of_gaps(result, "The gap", _GAP_CAPTION, _GAP_HEIGHT_INCHES)


def forest_picture(several: SeveralTablesResult) -> Picture:
    """A forest plot, with each table's gap and the gap across the tables."""
    caption = f"{_GAP_CAPTION} A colour marks a side's win, and an arrow an interval that goes on."
    if has_scores_in_units(several):
        caption += " A gap in an error is drawn as a share of the error of predicting the mean."
    height = _GAP_HEIGHT_INCHES + _INCHES_PER_TABLE * len(several.results)
    return _picture_of_gaps(several, "The gaps", caption, height)


def learning_curve_picture(result: OneTableResult) -> Picture | None:
    """The two leaders' scores against their training rows, or None if only one size was tried."""
    if not result.on_learning():
        return None
    return Picture(
        title="Learning curve",
        caption="Each side's best model, fitted afresh on fewer rows, with 95% intervals.",
        uri=svg_uri(partial(plot.learning_curve, result), _HALF_PAGE_INCHES),
    )


def kernel_pictures(best: RefittedModel) -> list[Picture]:
    """The best quantum kernel's matrix and spectrum, and where they fit its predictions and map."""
    rng = generator(0)
    task = CLASSIFICATION if is_classifier(best.model) else REGRESSION
    sample = TrainingData.of(best.X, best.y, task).subsample(_MATRIX_ROWS, rng)
    sample = sample[np.argsort(best.y[sample], kind="stable")]
    X, y = best.X[sample], best.y[sample]
    kernel = cast(QuantumKernel, best.model.kernel_)
    gram = kernel(X)

    pictures = [
        _matrix_picture(gram, y, task),
        _spectrum_picture(gram, _nearest_gaussian_gram(gram, X, rng)),
    ]
    if best.X.shape[1] == 2:
        pictures.append(_predictions_picture(best))
    feature_map = _feature_map_picture(kernel, best.X[:1])
    if feature_map is not None:
        pictures.append(feature_map)
    return pictures


def _picture_of_gaps(result: ResultWithVerdict, title: str, caption: str, height: float) -> Picture:
    """`plot.gaps`, drawn once for the page's whole width and once for a phone."""
    draw = partial(plot.gaps, result)
    return Picture(
        title=title,
        caption=caption,
        uri=svg_uri(draw, (_PAGE_WIDTH_INCHES, height)),
        narrow_uri=svg_uri(draw, (_PHONE_WIDTH_INCHES, height)),
    )


def _matrix_picture(gram: Array, y: Array, task: str) -> Picture:
    """A heat map of the kernel matrix of rows that are sorted by their target."""
    if task == CLASSIFICATION:
        labels, pattern = y, "Bright blocks on the diagonal"
    else:
        labels, pattern = None, "A bright diagonal band"

    def draw(ax: Axes) -> None:
        plot.gram_matrix(gram, labels, ax=ax)
        image = ax.images[0]
        image.set_clim(np.quantile(gram, 0.01), 1)  # a wide kernel is near 1 throughout
        image.set_cmap(image.cmap.resampled(_MATRIX_SHADES))  # fewer shades compress better

    alignment = diagnostics.alignment(gram, y, task)
    caption = (
        f"{len(y)} rows, sorted by the target. {pattern} would mean that the kernel sees it "
        f"directly. The centred alignment is {alignment:.2f}, out of 1."
    )
    return Picture("Kernel matrix", caption, svg_uri(draw, _HALF_PAGE_INCHES))


def _nearest_gaussian_gram(gram: Array, X: Array, rng: np.random.Generator) -> Array:
    """The Gaussian kernel matrix of the scaled rows that is nearest to `gram`, over its widths."""
    scaled = Scaling.robust(X)(X)
    widths = median_distance(scaled, rng) * _RELATIVE_WIDTHS
    gaussians = (GaussianKernel(width)(scaled) for width in widths.tolist())
    return min(gaussians, key=lambda gaussian: float(np.linalg.norm(gaussian - gram)))


def _spectrum_picture(quantum: Array, gaussian: Array) -> Picture:
    """The eigenvalues of the two kernel matrices, captioned with their geometric difference."""

    def draw(ax: Axes) -> None:
        ax.set_prop_cycle(color=plot.COLORS)
        plot.spectrum(quantum, label="quantum", ax=ax)
        plot.spectrum(gaussian, label="nearest Gaussian", ax=ax)
        for line in ax.lines:
            line.set_marker("")

    terms = diagnostics.geometric_terms(gaussian, quantum, _REGULARIZATION)
    n_rows = len(quantum)
    caption = (
        f"The effective rank is {diagnostics.effective_rank(quantum):.1f}. The geometric "
        f"difference from the nearest Gaussian kernel is {terms.generalization:.1f} at λ = "
        f"{_REGULARIZATION}, and its training-error term {terms.training:.1f}. Only if both are "
        "near 1 or less can the Gaussian learn whatever this kernel can. With either near "
        f"√{n_rows} ≈ {n_rows**0.5:.0f}, it may not."
    )
    return Picture("Spectrum", caption, svg_uri(draw, _HALF_PAGE_INCHES))


def _predictions_picture(best: RefittedModel) -> Picture:
    """What a model of two columns predicts over their plane, under some of its training rows."""
    stride = 1 + len(best.X) // _MOST_DOTS
    rows = pd.DataFrame(best.X[::stride], columns=best.columns)
    y = best.y[::stride]
    return Picture(
        title="Predictions",
        caption="What this model predicts, under rows that it was trained on.",
        uri=svg_uri(
            lambda ax: plot.decision_regions(best.model, rows, y, ax=ax), _HALF_PAGE_INCHES
        ),
    )


def _feature_map_picture(kernel: QuantumKernel, first_row: Array) -> Picture | None:
    """The diagram of the circuit that encodes one row, or None if it is too large to read."""
    scaled_row, _ = kernel._rows(first_row, None)
    circuit = kernel._part("feature_map")(scaled_row)
    if circuit.n_qubits > _MOST_DRAWN_QUBITS or len(circuit.operations) > _MOST_DRAWN_OPERATIONS:
        return None
    width, height = plot.circuit_size(circuit)
    return Picture(
        title="Feature map",
        caption="The circuit that encodes the first row.",
        uri=svg_uri(lambda ax: plot.circuit(circuit, ax=ax), (width, height)),
        width=round(width * _PIXELS_PER_INCH),
    )
