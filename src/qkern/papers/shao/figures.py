"""Figures 5, 6 and 7."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.datasets import make_circles, make_moons
from sklearn.svm import SVC

from qkern import TensorSVC, plot
from qkern._utils.progress import track
from qkern.papers.shao import models
from qkern.papers.shao.patterns import FIGURE_5, PATTERNS


def regions(M: int, resolution: int) -> Figure:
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
    figure = Figure((12, 4), layout="constrained")
    figure.suptitle(f"Figure 6, on stand-in patterns: means of {repeats} draws")
    rcp, mse, left_out = axes = figure.subplots(1, 3)
    bits = range(4, largest.bit_length())
    for name, color in track(list(zip(FIGURE_5, plot.COLORS, strict=False)), "Figure 6"):
        draws = [[PATTERNS[name](2**m, seed) for seed in range(repeats)] for m in bits]
        table = [[models.scores(models.quantum().fit(*d), d[1]) for d in row] for row in draws]
        for ax, means in zip(axes, np.mean(table, axis=1).T, strict=True):
            ax.plot(bits, means, "o-", color=color, label=name)
    rcp.plot(10, 0.9, "k^", label="paper: all above this")
    mse.plot(10, 0.35, "k^")
    left_out.sharey(rcp)
    for ax, measure in zip(axes, ("RCP", "MSE", "leave-one-out accuracy"), strict=True):
        ax.set(xlabel="m = log₂ M", ylabel=measure, xticks=range(4, 11))
    rcp.set_ylim(0.3, 1.02)
    rcp.legend(loc="lower right")
    return figure


def boundaries() -> Figure:
    figure = Figure((10, 5), layout="constrained")
    figure.suptitle("Figure 7, on stand-in patterns: hard-margin SVMs")
    sets = (
        make_moons(128, noise=0.08, random_state=0),
        make_circles(128, noise=0.06, factor=0.5, random_state=0),
    )
    sigma = 0.4
    for ax, (X, y) in zip(figure.subplots(1, 2), sets, strict=True):
        free = SVC(C=1e6, gamma=0.5 / sigma**2).fit(X, y)
        tensor = TensorSVC(sigma, C=np.inf, solver="dual").fit(X, y)
        grid = np.meshgrid(*np.linspace(X.min(axis=0) - 0.2, X.max(axis=0) + 0.2, 150).T)
        for model, color in ((free, "black"), (tensor, "blue")):
            decisions = model.decision_function(np.reshape(grid, (2, -1)).T)
            ax.contour(*grid, decisions.reshape(grid[0].shape), [0], colors=color)
        ax.scatter(*X.T, c=np.array(plot.COLORS[1:3])[y], s=14)
        ax.scatter(*free.support_vectors_.T, s=90, facecolors="none", edgecolors="black")
        ax.set_title(f"training accuracy: {free.score(X, y):.3f} and {tensor.score(X, y):.3f}")
    keys = [
        Line2D([], [], color="black", label="free weights"),
        Line2D([], [], color="blue", label="product-state weights (equation 35)"),
        Line2D([], [], color="black", marker="o", mfc="none", ms=9, ls="", label="support vectors"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure
