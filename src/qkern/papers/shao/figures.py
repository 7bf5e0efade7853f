"""Figures 5, 6 and 7."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.datasets import make_circles, make_moons
from sklearn.svm import SVC

from qkern import TensorSVC, plot
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern.papers.shao import models
from qkern.papers.shao.patterns import FIGURE_5, PATTERNS

_LOG_SIZES = range(4, 11)
"""The values of m = log₂ M in figure 6."""
_SIGMA = 0.4
"""The width of the Gaussians in figure 7. Not tuned: it suits patterns about 2 wide."""
_HARD_MARGIN_C = 1e6
"""A penalty that no violation is worth, as scikit-learn's SVC needs a finite one."""


def regions(M: int, resolution: int) -> Figure:
    """Figure 5: the quantum network's decision regions on four patterns of M rows."""
    figure = Figure((10, 9), layout="constrained")
    figure.suptitle(f"Figure 5, on stand-in patterns: the quantum RBF network at M = {M}")
    for ax, letter, name in zip(figure.subplots(2, 2).flat, "abcd", FIGURE_5, strict=True):
        X, y = PATTERNS[name](M, 0)
        model = models.quantum().fit(X, y)
        plot.decision_regions(model, X, y, resolution=resolution, ax=ax)
        ax.set_title(
            f"({letter}) {name}: {len(model.theta_[0])} angles, RCP {model.score(X, y):.3f}"
        )
    return figure


def sample_size(largest: int, repeats: int) -> Figure:
    """Figure 6: the quantum network's training scores against its rows, up to `largest` rows."""
    figure = Figure((12, 4), layout="constrained")
    figure.suptitle(f"Figure 6, on stand-in patterns: means of {repeats} draws")
    axes = figure.subplots(1, 3)
    rcp_ax, mse_ax, left_out_ax = axes
    log_sizes = [m for m in _LOG_SIZES if 2**m <= largest]
    for name, color in zip(track(FIGURE_5, "Figure 6"), plot.COLORS, strict=False):
        by_size = np.array([_mean_scores(name, 2**m, repeats) for m in log_sizes])
        for ax, means in zip(axes, by_size.T, strict=True):
            ax.plot(log_sizes, means, "o-", color=color, label=name)
    # Two marks stand for the paper's results.
    rcp_ax.plot(_LOG_SIZES[-1], 0.9, "k^", label="paper: all above this")
    mse_ax.plot(_LOG_SIZES[-1], 0.35, "k^")
    left_out_ax.sharey(rcp_ax)
    for ax, measure in zip(axes, ("RCP", "MSE", "leave-one-out accuracy"), strict=True):
        ax.set(xlabel="m = log₂ M", ylabel=measure, xticks=_LOG_SIZES)
    rcp_ax.set_ylim(0.3, 1.02)
    rcp_ax.legend(loc="lower right")
    return figure


def _mean_scores(pattern: str, n_rows: int, repeats: int) -> Array:
    """The quantum network's `TrainingScores`, averaged over several draws of a pattern."""
    scores = []
    for seed in range(repeats):
        X, y = PATTERNS[pattern](n_rows, seed)
        scores.append(models.scores(models.quantum().fit(X, y), y))
    return np.mean(scores, axis=0)


def boundaries() -> Figure:
    """Figure 7: the boundaries of an ordinary SVM and of one with product-state weights."""
    figure = Figure((10, 5), layout="constrained")
    figure.suptitle("Figure 7, on stand-in patterns: hard-margin SVMs")
    moons_ax, circles_ax = figure.subplots(1, 2)
    _draw_both_svms(moons_ax, *make_moons(128, noise=0.08, random_state=0))
    _draw_both_svms(circles_ax, *make_circles(128, noise=0.06, factor=0.5, random_state=0))
    keys = [
        Line2D([], [], color="black", label="free weights"),
        Line2D([], [], color="blue", label="product-state weights (equation 35)"),
        Line2D([], [], color="black", marker="o", mfc="none", ms=9, ls="", label="support vectors"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_both_svms(ax: Axes, X: Array, y: Array) -> None:
    """Fit both SVMs. Draw their boundaries, the rows, and the ordinary one's support vectors."""
    free = SVC(C=_HARD_MARGIN_C, gamma=0.5 / _SIGMA**2).fit(X, y)
    tensor = TensorSVC(_SIGMA, C=np.inf, solver="dual").fit(X, y)
    steps = np.linspace(X.min(axis=0) - 0.2, X.max(axis=0) + 0.2, 150)
    grid_x, grid_y = np.meshgrid(steps[:, 0], steps[:, 1])
    grid = np.column_stack([grid_x.ravel(), grid_y.ravel()])
    for model, color in ((free, "black"), (tensor, "blue")):
        decisions = model.decision_function(grid).reshape(grid_x.shape)
        ax.contour(grid_x, grid_y, decisions, [0], colors=color)
    ax.scatter(X[:, 0], X[:, 1], c=np.array(plot.COLORS[1:3])[y], s=14)
    support = free.support_vectors_
    ax.scatter(support[:, 0], support[:, 1], s=90, facecolors="none", edgecolors="black")
    ax.set_title(f"training accuracy: {free.score(X, y):.3f} and {tensor.score(X, y):.3f}")
