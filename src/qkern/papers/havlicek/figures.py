"""The paper's figures, from our results."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from qkern import plot
from qkern.papers.havlicek import experiments
from qkern.papers.havlicek.experiments import CONDITIONS, DEPTHS, NOISY_CONDITIONS, Results

_DEEPEST = DEPTHS[-1]
_SHOWN_ROW = 8
"""The row of the kernel matrices that is also drawn as a curve. Any would do."""


def success_by_depth(results: Results) -> Figure:
    """The variational classifier's test success against its depth, ours beside the paper's."""
    figure = Figure((6, 4), layout="constrained")
    ax = figure.subplots()
    for index, (condition, success) in enumerate(results.variational_success.items()):
        places = np.array(DEPTHS) + 0.06 * (index - 1)  # a little apart, so that none is hidden
        color = plot.COLORS[index]
        ax.plot(places, success.mean(axis=1), "o-", color=color, label=condition)
        ax.plot(places, success, ".", color=color, alpha=0.4)
    ax.plot(DEPTHS, experiments.PUBLISHED_VARIATIONAL, "kx--", label=experiments.PUBLISHED_LABEL)
    ax.set(xlabel="depth", ylabel="test success (%)", xticks=DEPTHS)
    ax.set_title("Variational classifier: each set, and their mean")
    ax.legend()
    return figure


def cost_curves(results: Results) -> Figure:
    """The training cost on the first set under noise, at the least and the greatest depth."""
    figure = Figure((9, 3.6), layout="constrained")
    for ax, depth in zip(figure.subplots(1, 2, sharey=True), (0, _DEEPEST), strict=True):
        ax.set_prop_cycle(color=plot.COLORS[1:])
        for condition in NOISY_CONDITIONS:
            plot.training_curve(results.variational[condition, depth][0], label=condition, ax=ax)
        ax.set(title=f"Set I, depth {depth}", xlabel="SPSA step", ylabel="the paper's cost")
    return figure


def kernel_matrices(results: Results) -> Figure:
    """The first set's kernel matrix under each condition, and below them one row of each."""
    grams = results.grams
    labels = np.sort(results.sets[0].y)
    figure = Figure((10, 6.2), layout="constrained")
    axes = figure.subplot_mosaic([list(grams), ["row"] * len(grams)], height_ratios=(3, 2))
    for (condition, K), color in zip(grams.items(), plot.COLORS, strict=False):
        plot.gram_matrix(K, labels, colorbar=condition == CONDITIONS[-1], ax=axes[condition])
        axes[condition].images[0].set_clim(0, 1)
        axes[condition].set_title(condition)
        axes["row"].plot(K[_SHOWN_ROW], ".-", color=color, linewidth=0.8, label=condition)
    axes["row"].set(
        title=f"Row {_SHOWN_ROW} of each matrix", xlabel="column", ylabel="kernel value"
    )
    axes["row"].legend()
    return figure


def decision_regions(results: Results, resolution: int) -> Figure:
    """Both methods' decision regions on the first set, under each condition."""
    data = results.sets[0]
    models: dict[str, BaseEstimator] = {}
    for condition in CONDITIONS:
        models[f"kernel, {condition}"] = results.kernel[condition][0]
    for condition in CONDITIONS:
        title = f"variational, depth {_DEEPEST}, {condition}"
        models[title] = results.variational[condition, _DEEPEST][0]
    figure = Figure((11, 7.4), layout="constrained")
    square = ((0, 2 * np.pi), (0, 2 * np.pi))
    for ax, (title, model) in zip(figure.subplots(2, 3).flat, models.items(), strict=True):
        plot.decision_regions(model, data.X, data.y, resolution=resolution, limits=square, ax=ax)
        ax.set_title(title)
    return figure
