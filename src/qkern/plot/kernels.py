"""Pictures of kernel matrices."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qkern import diagnostics
from qkern._utils.rows import Array, as_rows
from qkern.plot.axes import axes_or_new, distinct_labels, finish_curve

# These three are not tuned. They suit a matrix a few inches wide.
_MOST_MARKED_CLASSES = 12
_LINES_PER_SIDE = 13
"""The lines of small text that fit down the side of the matrix."""
_CHARACTERS_PER_SIDE = 20
"""The characters of small text that fit along the bottom of the matrix."""

_ROUNDING_SHARE = 1e-12
"""Eigenvalues under this share of the largest are rounding: 2e-16 times some thousands of rows."""


def gram_matrix(
    K: ArrayLike, y: ArrayLike | None = None, *, colorbar: bool = True, ax: Axes | None = None
) -> Axes:
    """A kernel matrix as an image. With labels y, rows and columns are sorted by them."""
    K = as_rows(K, "K")
    if y is not None:
        y = np.asarray(y)
        if (len(y), len(y)) != K.shape:
            raise ValueError(f"{len(y)} labels need a square matrix of that size; got {K.shape}.")
        order = np.argsort(y, kind="stable")
        K = K[np.ix_(order, order)]
    ax = axes_or_new(ax)
    image = ax.imshow(K, vmin=min(0, K.min()), vmax=max(1, K.max()), interpolation="nearest")
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label="kernel value", fraction=0.046)
    if y is not None:
        _mark_classes(ax, y)
    return ax


def _mark_classes(ax: Axes, y: Array) -> None:
    """Draw lines between the classes of a sorted matrix, and name them, unless they are many."""
    classes, counts = np.unique(y, return_counts=True)
    if not 1 < len(classes) <= _MOST_MARKED_CLASSES:
        return
    ends = np.cumsum(counts) - 0.5
    for end in ends[:-1]:
        ax.axhline(end, color="white", linewidth=0.7)
        ax.axvline(end, color="white", linewidth=0.7)

    centers = ends - counts / 2
    named = _classes_with_room(centers, counts)
    ticks = centers[named]
    labels = np.array(distinct_labels(classes, ems=8))[named]
    ax.set_yticks(ticks, labels, fontsize="small")
    narrowest_share = np.diff(ticks).min(initial=len(y)) / len(y)
    if max(map(len, labels)) <= _CHARACTERS_PER_SIDE * narrowest_share:
        ax.set_xticks(ticks, labels, fontsize="small")
    else:  # long names stand on one side only
        ax.set_xticks([])


def _classes_with_room(centers: Array, counts: Array) -> list[int]:
    """The classes whose names do not overlap. Where small classes crowd, the larger are named."""
    line_height = counts.sum() / _LINES_PER_SIDE
    named: list[int] = []
    for index in np.argsort(-counts, kind="stable"):
        if all(abs(centers[index] - centers[other]) > line_height for other in named):
            named.append(index)
    return sorted(named)


def spectrum(K: ArrayLike, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The eigenvalues of a Gram matrix, largest first, on a log scale, down to rounding error."""
    values = diagnostics.spectrum(K)
    values = values[values > _ROUNDING_SHARE * values[0]]
    ax = axes_or_new(ax)
    ax.semilogy(np.arange(1, len(values) + 1), values, marker=".", markersize=3)
    return finish_curve(ax, "rank", "eigenvalue", label)
