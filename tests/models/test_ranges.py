"""Far values, far rows, the order of rows and the units of columns, in every estimator."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import qkern
from qkern import diagnostics, plot
from qkern._utils.remarks import DataWarning, collecting
from qkern._utils.rows import outside_range, row_order
from qkern.models.classical.baselines import Boosting, Linear

NAMES = [name for name in qkern.__all__ if hasattr(getattr(qkern, name), "predict")]
NAMES.remove("TableModel")  # it holds one of the others
MODELS = {name: getattr(qkern, name)() for name in NAMES}
MODELS["VariationalClassifier"].set_params(max_iter=40, n_restarts=1)
MODELS["VariationalRegressor"].set_params(max_iter=10, n_restarts=1)
MODELS["trained"] = qkern.QuantumSVC(qkern.TrainedKernel(max_iter=10))
CLASSIFIERS = [name for name, model in MODELS.items() if is_classifier(model)]
each_model = pytest.mark.parametrize("name", MODELS)
pytestmark = pytest.mark.filterwarnings("ignore::qkern._utils.remarks.DataWarning")


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def table(name, n_rows=80, seed=0):
    a, b, c = np.random.default_rng(seed).normal(size=(3, n_rows))
    y = a + np.sin(2 * b) + 0.2 * c
    return np.column_stack([np.round(a, 1), np.exp(b)]), y > 0 if name in CLASSIFIERS else y


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    ("levels", "jitter"), [((10, 100, 1000), 0), ((10, 100, 1000), 0.03), ((-1, -1e3, -1e9), 0.03)]
)
def test_rare_far_classes_stay_apart(name, levels, jitter):
    y = np.repeat([0, 1, 2], [184, 8, 8])
    x = np.take(levels, y) * np.random.default_rng(0).normal(1, jitter, 200)
    model = clone(MODELS[name]).fit(x[:, None], y)
    assert model.predict(np.reshape(levels, (3, 1))).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["QuantumSVC", "QuantumRidgeClassifier", "RBFNetworkClassifier"])
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_code_in_many_rows_does_not_flatten_its_column(name, share):
    rng = np.random.default_rng(0)
    (a, b), is_missing = rng.normal(size=(2, 500)), rng.random(500) < share
    X, y = np.c_[np.where(is_missing, -999, a), b], np.where(is_missing, b > 0, a > 0)
    assert clone(MODELS[name]).fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.92


@each_model
def test_a_far_row_gets_the_answer_at_the_edge_and_is_counted(name):
    X = pd.DataFrame({"x": np.tile(np.arange(1.0, 6), 8), "z": np.linspace(0, 1, 40)})
    model = clone(MODELS[name]).fit(X, X["x"] > 3 if name in CLASSIFIERS else X["x"])
    far = pd.DataFrame({"x": [-50, 3, 50, 1e300], "z": 0.5})
    with pytest.warns(DataWarning, match="3 of 4 rows lie outside .* in 'x'; .* edge") as caught:
        found = outputs(model, far)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(found, outputs(model, far.clip(upper=5).replace(-50, 1)))
        model.plan(far)
    assert np.sign(found[[0, 2]] - 3 * (name not in CLASSIFIERS)).tolist() == [-1, 1]


def test_raw_angles_do_not_wrap_far_rows():
    X, y = qkern.datasets.make_havlicek(200, random_state=0)
    for model in (
        qkern.QuantumSVC(),
        qkern.QuantumSVC(qkern.TrainedKernel(qkern.FidelityKernel())),
    ):
        assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95
        far = np.column_stack([np.linspace(7, 70, 9), np.ones(9)])
        assert np.ptp(model.decision_function(far)) < 1e-9


def test_a_given_kernel_is_not_clipped_and_the_warning_says_so():
    model = qkern.QuantumRidge(qkern.GaussianKernel(), alpha=1).fit(*table(""))
    with pytest.warns(DataWarning, match="1 of 1 row lies .* column 0; .* sets no bounds"):
        assert model.predict([[50.0, 1.0]]) == pytest.approx(model.intercept_)


def test_only_rows_clearly_outside_or_too_many_are_remarked():
    train, new = np.random.default_rng(0).normal(size=(2, 300, 20))
    seen = train.min(axis=0), train.max(axis=0), 300
    n_outside = ((new < seen[0]) | (new > seen[1])).any(axis=1).sum()
    assert n_outside > 10
    assert not any(outside_range(rows, *seen) for rows in (new, *new[:, None]))
    assert outside_range(new + 2 * np.eye(20)[4], *seen).columns[0] == 4
    far = np.vstack([new, np.full(20, np.nan), 30 * np.eye(20)[0]])
    assert str(outside_range(far, *seen)).startswith(f"{n_outside + 1} of 302 rows lie outside")


def test_later_batches_widen_the_range():
    x = np.linspace(0, 10, 200)[:, None]
    model = qkern.RBFNetworkRegressor().fit(x[:180], x[:180, 0])
    model.partial_fit(x[180:], x[180:, 0])
    with collecting() as notes:
        np.testing.assert_allclose(model.predict(x[180:]), x[180:, 0], atol=0.05)
    assert not notes


def test_a_plot_does_not_warn():
    X, y = table("QuantumSVC")
    with warnings.catch_warnings(action="error", category=DataWarning):
        plot.decision_regions(qkern.QuantumSVC().fit(X, y), X, limits=((-9, 9), (0, 50)))


@each_model
def test_row_order_and_units_change_no_prediction(name):
    (X, y), (new, _) = table(name), table(name, seed=1)
    X[70:], weights, groups = X[:10], np.tile([1, 2.0], 40), np.arange(80) // 2
    model, order = clone(MODELS[name]), np.random.default_rng(0).permutation(80)
    expected = outputs(model.fit(X, y, weights, groups), new)
    model.fit(X[order], y[order], weights[order], groups[order])
    np.testing.assert_allclose(outputs(model, new), expected, atol=1e-8)
    factors, offsets = np.array([1e-6, 1.8]), np.array([5, 32])
    model.fit(X * factors + offsets, y, weights, groups)
    np.testing.assert_allclose(outputs(model, new * factors + offsets), expected, atol=0.02)


@pytest.mark.parametrize(
    "model",
    [
        qkern.QuantumRidge(n_landmarks=20),
        qkern.QuantumRidge(qkern.Nystroem(qkern.GaussianKernel(), 20)),
        qkern.QuantumSVR(qkern.TrainedKernel(max_rows=30, max_iter=3)),
        qkern.RBFNetworkRegressor(centers="kmeans"),
        Linear("regression"),
        Boosting("regression"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_samples_do_not_follow_the_order_of_the_rows(model):
    X, y = table("")
    first, second = (model.fit(X[::step], y[::step].round()).predict(X) for step in (1, -1))
    np.testing.assert_allclose(first, second, atol=1e-8)


def test_the_search_follows_neither_order_nor_an_outlier():
    X, y = table("", 150)
    y[0] = 9999
    first, second = (qkern.search_kernel(X[::k], y[::k], budget=12, max_rows=99) for k in (1, -1))
    assert (first.description, first.score) == (second.description, pytest.approx(second.score))
    assert first.model.fit(X, y).score(*table("", seed=1)) > 0.7


def test_rows_are_ordered_as_a_dictionary_is():
    X = np.random.default_rng(0).integers(0, [150, 3, 2], (200, 3))
    assert X[row_order(X[:, :2], X[:, 2])].tolist() == sorted(X.tolist())


@each_model
def test_sparse_rows_are_as_dense_ones(name):
    X, y = table(name, 30)
    expected = outputs(clone(MODELS[name]).fit(X, y), X)
    model = clone(MODELS[name]).fit(sparse.csr_matrix(X), y)
    np.testing.assert_allclose(outputs(model, sparse.coo_array(X)), expected)


def test_kernels_the_search_and_diagnostics_take_sparse_rows():
    X, y = table("", 30)
    rows, kernel = sparse.csc_array(X), qkern.ProjectedKernel(gamma="scale")
    np.testing.assert_allclose(kernel.fit(rows)(rows, rows), kernel.fit(X)(X))
    assert qkern.TrainedKernel(max_iter=1).fit(rows, y)(rows).shape == (30, 30)
    assert qkern.search_kernel(rows, y, budget=2).score == qkern.search_kernel(X, y, budget=2).score
    assert diagnostics.bond_dimension(kernel, rows) == 2
    assert diagnostics.effective_rank(sparse.eye_array(5)) == pytest.approx(5)


def test_a_sparse_matrix_too_large_to_be_dense_is_refused():
    with pytest.raises(qkern.TooLargeError, match="TruncatedSVD"):
        qkern.QuantumRidge().fit(sparse.eye_array(10**6, format="csr"), np.arange(10.0**6))
