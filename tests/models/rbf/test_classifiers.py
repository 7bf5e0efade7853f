import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from qkern import (
    FidelityKernel,
    QuantumRBFClassifier,
    RBFNetworkClassifier,
    Simulator,
    TensorSVC,
    ZZFeatureMap,
)
from qkern.datasets import make_havlicek
from qkern.models.rbf.tensor import product_state

each_classifier = pytest.mark.parametrize(
    "make", [QuantumRBFClassifier, TensorSVC, RBFNetworkClassifier]
)


def blobs(sizes, n_columns=2):
    centers = 8.0 * np.arange(len(sizes))[:, None] * np.ones(n_columns)
    return datasets.make_blobs(sizes, n_columns, centers=centers, random_state=0)


@each_classifier
def test_raw_columns_need_no_arguments(make):
    assert cross_val_score(make(), *datasets.load_wine(return_X_y=True), cv=3).mean() > 0.94


@each_classifier
def test_the_order_of_the_rows_changes_nothing(make):
    X, y = datasets.load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = make().fit(X[order], y[order])
    np.testing.assert_allclose(
        shuffled.decision_function(X), make().fit(X, y).decision_function(X), atol=1e-8
    )


@each_classifier
def test_probabilities_agree_with_predictions(make):
    X, y = datasets.load_iris(return_X_y=True)
    model = make().fit(X, np.array(["c", "a", "b"])[y])
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (model.classes_[chances.argmax(axis=1)] == model.predict(X)).all()


@each_classifier
@pytest.mark.parametrize("sigma", ["auto", "paper", 0.5])
@pytest.mark.parametrize("sizes", [(40, 10), (30, 5, 30)])
def test_a_far_row_gets_the_class_of_its_nearest_centre(make, sigma, sizes):
    model = make(sigma).fit(*blobs(sizes))
    far = np.array([[-1e3], [-1e200], [1e3], [1e200]]) * np.ones(2)
    assert model.predict(far).tolist() == [0, 0, len(sizes) - 1, len(sizes) - 1]
    assert np.isfinite(model.predict_proba(far)).all()


@each_classifier
@pytest.mark.parametrize("sizes", [(30, 1), (20, 1, 20), (1, 1)])
def test_a_class_of_one_row_beside_a_constant_column(make, sizes):
    X, y = blobs(sizes)
    X = np.column_stack([X, np.full(len(y), 7.0)])
    assert make().fit(X, y).score(X, y) == 1


@each_classifier
@pytest.mark.parametrize("sigma", ["auto", "paper"])
def test_identical_rows_are_refused(make, sigma):
    with pytest.raises(ValueError, match="identical"):
        make(sigma).fit(np.ones((10, 3)), np.arange(10) % 2)


@each_classifier
@pytest.mark.parametrize("table", ["digits", "wine"])
def test_the_papers_narrow_width_is_no_trap(make, table):
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    X, y = (X[y < 4][:400], y[y < 4][:400]) if table == "digits" else (scale(X), y)
    assert make("paper").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


@each_classifier
def test_one_wild_value_does_not_flatten_its_column(make):
    X, y = datasets.make_moons(400, noise=0.1, random_state=0)
    X[0, 1] = 1e9
    assert make().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.97


@each_classifier
@pytest.mark.parametrize("backend", [None, Simulator(shots=20_000, random_state=0)])
def test_a_quantum_kernel_can_be_the_basis(make, backend):
    X, y = make_havlicek(240, random_state=0)
    kernel = FidelityKernel(ZZFeatureMap(), backend=backend)
    model = make(kernel=kernel).fit(X[:120], y[:120])
    assert model.score(X[120:], y[120:]) > 0.95
    assert model.sigma_ is None
    assert model.plan(X).qubits == make(kernel=kernel).plan(X, y).qubits == 2
    assert (model.decision_std(X[120:]) > 0).all() == (backend is not None)
    with pytest.raises(ValueError, match="not both"):
        make(1.0, kernel=kernel).fit(X, y)


@each_classifier
def test_many_rows_need_no_square_matrix(make):
    X, y = datasets.make_moons(32_000, noise=0.2, random_state=0)
    tracemalloc.start()
    model = make().fit(X[:30_000], y[:30_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e8
    assert model.score(X[30_000:], y[30_000:]) > 0.96


@pytest.mark.parametrize("make", [QuantumRBFClassifier, TensorSVC])
def test_class_weights_raise_the_recall_of_a_rare_class(make):
    X, y = datasets.make_blobs((600, 40), centers=[[0, 0], [1.2, 1]], random_state=0)
    plain, balanced = (
        make(class_weight=w).fit(X, y).predict(X[y == 1]) for w in (None, "balanced")
    )
    assert balanced.mean() > max(0.65, plain.mean() + 0.2)


@pytest.mark.parametrize("loss", ["relaxed", "normalized"])
def test_decisions_follow_from_theta_and_padding_adds_nothing(loss):
    X, y = blobs((5, 20))
    model = QuantumRBFClassifier(3.0, loss=loss).fit(X, y)
    basis = np.exp(-cdist(X + 0.1, model.centers_, "sqeuclidean") / 18)
    if loss == "normalized":
        basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    weights = model.scale_[0] * product_state(model.theta_[0])[model.slots_[0]]
    np.testing.assert_allclose(model.decision_function(X + 0.1), basis @ weights + model.intercept_)


def test_each_pair_has_one_angle_more_than_its_larger_class_has_bits():
    model = QuantumRBFClassifier().fit(*blobs((3, 16, 17)))
    assert [len(theta) for theta in model.theta_] == [5, 6, 6]


def test_many_centres_bring_a_second_look_at_finer_patterns():
    X = np.random.default_rng(0).uniform(0, 16, (7000, 2))
    y = np.floor(X).sum(axis=1) % 2
    model = QuantumRBFClassifier(max_centers=5000).fit(X[:5000], y[:5000])
    assert len(set(model.cv_results_["n_held_out"])) == 2
    assert model.score(X[5000:], y[5000:]) > 0.8


def test_a_target_of_too_many_classes_is_refused():
    with pytest.raises(ValueError, match="129 classes"):
        TensorSVC().fit(np.arange(387.0)[:, None], np.arange(387) // 3)


def test_untrained_it_is_the_parzen_classifier_of_the_papers_width():
    X, y = datasets.make_moons(64, noise=0.3, random_state=0)
    plain = {"C": 0, "max_iter": 0, "fit_scale": False, "fit_intercept": False}
    model = QuantumRBFClassifier("paper", **plain).fit(X, y)
    assert model.sigma_ == pytest.approx(pdist(X).max() / 128**0.5)
    parzen = np.exp(-cdist(X, X, "sqeuclidean") / (2 * model.sigma_**2)) @ (2 * y - 1) / 8
    np.testing.assert_allclose(model.decision_function(X), parzen)


def test_the_chosen_basis_and_penalty_give_the_same_model():
    X, y = datasets.load_wine(return_X_y=True)
    tuned = TensorSVC().fit(X, y)
    again = TensorSVC(kernel=tuned.kernel_, C=tuned.C_).fit(X, y)
    np.testing.assert_allclose(again.decision_function(X), tuned.decision_function(X))


@pytest.mark.parametrize("make", [QuantumRBFClassifier, RBFNetworkClassifier])
def test_a_code_for_missing_values_does_not_flatten_its_column(make):
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[::20, 0] = -9999
    y = X[:, 0] + X[:, 1] > 0
    assert make().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


def test_the_angles_of_equal_pairs_form_a_matrix():
    assert QuantumRBFClassifier().fit(*datasets.load_iris(return_X_y=True)).theta_.shape == (3, 7)


def test_over_twenty_classes():
    X, y = datasets.make_blobs(440, 6, centers=22, random_state=0)
    assert QuantumRBFClassifier(4.0).fit(X[:220], y[:220]).score(X[220:], y[220:]) > 0.95
