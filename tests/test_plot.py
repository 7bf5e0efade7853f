import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from qkern import ZZFeatureMap, plot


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
