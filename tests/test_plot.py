import io
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from qkern import ZZFeatureMap, plot
from qkern.plot.axes import truncated_label


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)  # text that is taken for a formula fails only here


def test_regions_lie_where_the_model_predicts_them(ax):
    X = pd.DataFrame({"$\\oops$": [0.0, 0.0], "up": [0.0, 1.0]})
    y = ["_low", "$\\high$"]
    plot.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, resolution=4, ax=ax)
    (image,) = ax.images
    assert image.origin == "lower"
    assert image.get_array()[:, 0].tolist() == [1, 1, 0, 0]  # the classes are sorted
    assert [text.get_text() for text in ax.get_legend().texts] == ["\\$\\high\\$", "_low"]


@pytest.mark.filterwarnings("error")
def test_regions_of_an_array_take_the_models_column_names(ax):
    X = pd.DataFrame({"across": [0.0, 1.0, 0.0], "up": [0.0, 0.0, 1.0]})
    model = make_pipeline(make_column_transformer(("passthrough", ["up"])), LinearRegression())
    model.fit(X, X["up"])
    plot.decision_regions(model, X.to_numpy(), resolution=2, limits=((0, 1), (0, 2)), ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), [[0, 0], [2, 2]], atol=1e-12)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")
    with pytest.raises(ValueError, match="feature names should match"):
        plot.decision_regions(LinearRegression().fit(X, X["up"]), X[["up", "across"]], ax=ax)


def test_regions_of_a_regressor(ax):
    X = np.array([[0, 0], [1, 0], [0, 1.0]])
    model = LinearRegression().fit(X, X[:, 0])
    plot.decision_regions(model, X, X[:, 0], resolution=3, limits=((0, 2), (0, 1)), ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), [[0, 1, 2]] * 3, atol=1e-12)
    with pytest.raises(ValueError, match="X has 3"):
        plot.decision_regions(model, np.eye(3), ax=ax)


def test_gram_matrix_is_sorted_by_class(ax):
    y = np.array(["b", "a", "b"])
    plot.gram_matrix(y[:, None] == y, y, ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 0, 0], [0, 1, 1], [0, 1, 1]]


def test_curves(ax):
    plot.spectrum([[1, 0.5], [0.5, 1]], label="K", ax=ax)
    plot.training_curve([3, 2, 1], ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1.5, 0.5])
    assert ax.lines[1].get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    with pytest.raises(ValueError, match="no loss_curve_"):
        plot.training_curve(LinearRegression(), ax=ax)


def test_circuit_shows_each_gate_on_its_qubit(ax):
    plot.circuit(ZZFeatureMap(reps=1)([[0.5, 1.0]]), ax=ax)
    drawn = [(text.get_text(), text.get_position()[1]) for text in ax.texts]
    assert drawn[:4] == [("H", 0), ("H", 1), ("RZ\n1", 0), ("RZ\n2", 1)]


def gap_of(gap, unit=1.0, verdict="no difference"):
    return SimpleNamespace(gap=gap, unit=unit, margin=0.01 * unit, verdict=verdict)


def forest(names):
    tables = [gap_of((0.1, 0.05, 0.2), verdict="quantum"), gap_of((-200, -400, 100), 2000)]
    results = dict(zip(names, tables, strict=False))
    return SimpleNamespace(
        gap=(0.0, -np.inf, 0.15), margin=0.01, verdict="no difference", results=results
    )


def test_a_forest_plot_is_in_each_tables_unit_and_ends_an_endless_interval_with_an_arrow(ax):
    plot.gaps(forest(["a", "b"]), ax)
    left = ax.get_xlim()[0]
    spans = [line.get_xdata() for line in ax.lines if line.get_linewidth() == 1.8]
    np.testing.assert_allclose(spans, [[0.05, 0.2], [-0.2, 0.05], [left, 0.15]])
    assert [line.get_xdata()[0] for line in ax.lines if line.get_marker() in "<>"] == [left]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "across tables"]


def test_one_gap_is_in_its_metrics_unit(ax):
    plot.gaps(gap_of((-200, -400, -100), 2000), ax)
    assert ax.get_xlim() == pytest.approx((-400, 20), abs=30)
    assert ax.get_legend().texts[0].get_text() == "margin, ±20"
    for draw in (plot.gaps, plot.learning_curve):
        with pytest.raises(TypeError, match="result of compare"):
            draw([1, 2], ax)


@pytest.mark.parametrize("figure_name", ["regions", "matrix", "forest"])
def test_long_names_are_neither_clipped_nor_overlapping_nor_alike(figure_name):
    names = [f"{'W' * 40}{k:02}$\\bad${'W' * 40}" for k in range(15)]
    y = np.repeat(names, [30, 30] + [1] * 13)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 2)), columns=names[:2])
    ax = (figure := Figure((3.8, 3), layout="constrained")).subplots()
    if figure_name == "regions":
        plot.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, resolution=4, ax=ax)
        labels = [ax.xaxis.label, ax.yaxis.label, *ax.get_legend().texts]
    elif figure_name == "matrix":
        plot.gram_matrix(np.eye(70), y[:70], ax=ax)  # 12 classes, the most that it names
        labels = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    else:
        labels = plot.gaps(forest(names), ax).get_yticklabels()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == len(labels) >= 3
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("ems", [-1, 0, 0.7, 0.75, 1])
def test_a_label_with_no_room_keeps_only_its_ends(ems):
    assert truncated_label("a long name", ems) == "a…e"
    assert truncated_label("ab", ems) == "ab"
