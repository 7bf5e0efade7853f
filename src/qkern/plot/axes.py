"""What all pictures share: axes, colours, and labels that fit."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from qkern._utils.wording import printable

# Okabe and Ito's colours, which stay apart under colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a7a7a")

_CHARACTERS_PER_EM = 4
"""More characters than fit in one font size, even of the narrowest."""
_FEWEST_KEPT = 2
"""The characters that a truncated label always keeps: its first and its last."""
_EMS_OF_A_NUMBER = 2.5
"""The room for a suffix such as " (12)"."""
_POINTS_PER_INCH = 72


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The given axes, or those of a new figure of this size. Only the latter imports pyplot."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    _, new = pyplot.subplots(figsize=size, layout="constrained")
    return new


def truncated_label(text: object, ems: float = 30) -> str:
    """The text as one line that matplotlib will not read as a formula, at most `ems` wide.

    An em is the font's size. The middle is left out, since long names tend to differ at an end.
    The first and the last character always stay, even if they do not fit.
    """
    whole = printable(" ".join(str(text).split()))
    line = whole
    n_kept = min(len(whole), max(int(_CHARACTERS_PER_EM * ems), _FEWEST_KEPT + 1))
    while n_kept > _FEWEST_KEPT and (len(line) > n_kept + 1 or _width_in_ems(line) > ems):
        n_kept -= 1 + n_kept // 20  # in steps of 5%, as measuring text is slow
        n_at_end = n_kept // 2
        line = f"{whole[: n_kept - n_at_end]}…{whole[-n_at_end:]}"
    return line.replace("$", r"\$")


def _width_in_ems(line: str) -> float:
    font = FontProperties(size=1)
    width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return width


def distinct_labels(names: Iterable[object], ems: float) -> list[str]:
    """A `truncated_label` for each name. Labels that come out alike get their places, from 1."""
    names = list(names)
    labels = [truncated_label(name, ems) for name in names]
    return [
        label
        if labels.count(label) == 1
        else f"{truncated_label(name, ems - _EMS_OF_A_NUMBER)} ({place})"
        for place, (name, label) in enumerate(zip(names, labels, strict=True), 1)
    ]


def label_axes(ax: Axes, x_label: object, y_label: object) -> None:
    """Label the x and y axes, each with text that is cut to fit its side."""
    sides = (ax.xaxis, x_label, ax.bbox.width), (ax.yaxis, y_label, ax.bbox.height)
    for axis, text, pixels in sides:
        points = _POINTS_PER_INCH * pixels / ax.figure.dpi
        ems = 0.95 * points / float(axis.label.get_fontsize())
        axis.set_label_text(truncated_label(text, ems))


def set_legend_labels(legend: Legend, labels: Sequence[str]) -> None:
    """Label a legend's last entries. `Axes.legend` itself would hide a label that starts with _."""
    for entry, label in zip(legend.get_texts()[-len(labels) :], labels, strict=True):
        entry.set_text(label)


def number_text(value: float, _place: float | None = None) -> str:
    """A tick's label, with no offset or factor to look for elsewhere. It is a tick formatter."""
    return f"{value + 0.0:,.6g}".replace("-", "−")  # adding 0 turns −0 into 0


def finish_curve(ax: Axes, x_label: str, y_label: str, label: str | None) -> Axes:
    """Label the axes of a curve over whole numbers, and name the last curve in a legend."""
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if label is not None:
        ax.lines[-1].set_label(truncated_label(label))
        ax.legend(fontsize="small")
    return ax
