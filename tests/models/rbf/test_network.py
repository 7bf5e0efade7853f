import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1

from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    QuantumRBFRegressor,
    RBFNetworkClassifier,
    RBFNetworkRegressor,
)
from qkern.models.rbf.tensor import contract

X, y = make_friedman1(500, 5, noise=0.1, random_state=0)
each_regressor = pytest.mark.parametrize("make", [RBFNetworkRegressor, QuantumRBFRegressor])


def streamed(model, X, y, step, **first):
    model = clone(model)
    for start in range(0, len(y), step):
        model.partial_fit(X[start : start + step], y[start : start + step], **first)
    return model


def test_with_all_samples_it_is_kernel_ridge_with_a_free_bias():
    gram = np.exp(-cdist(X, X[:60], "sqeuclidean") / 0.5)
    system = np.block([[gram[:60] + 0.1 * np.eye(60), np.ones((60, 1))], [np.ones(60), 0]])
    *weights, bias = np.linalg.solve(system, np.append(y[:60], 0))
    model = RBFNetworkRegressor(0.5, centers="samples", ridge=0.1).fit(X[:60], y[:60])
    np.testing.assert_allclose(model.predict(X), gram @ weights + bias, atol=1e-9)


def test_without_a_ridge_it_interpolates():
    model = RBFNetworkRegressor("paper", ridge=0).fit(X[:60], y[:60])
    np.testing.assert_allclose(model.predict(X[:60]), y[:60], atol=1e-8)


@pytest.mark.parametrize("step", [1, 33])
def test_recursive_least_squares_equals_the_batch_fit(step):
    model = RBFNetworkRegressor(0.7, centers=X[:40], ridge=1e-3)
    online = streamed(model, X, y, step)
    assert online.warm_up_ is None
    np.testing.assert_allclose(online.coef_, model.fit(X, y).coef_, rtol=0, atol=1e-9)
    np.testing.assert_allclose(online.predict(X), model.predict(X), rtol=0, atol=1e-9)


def test_default_batches_of_one_class_each_equal_the_batch_fit():
    X, y = load_iris(return_X_y=True)
    online = streamed(RBFNetworkClassifier(), X, y, 50, classes=[0, 1, 2])
    batch = RBFNetworkClassifier().fit(X, y)
    np.testing.assert_allclose(online.predict_proba(X), batch.predict_proba(X), atol=1e-9)
    first = RBFNetworkClassifier().partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    assert first.predict_proba(X).shape == (150, 3)
    with pytest.raises(ValueError, match=r"holds \[5\]"):
        first.partial_fit(X[:1], [5])


@pytest.mark.parametrize("sigma", ["auto", "paper"])
def test_a_first_batch_of_few_rows_does_not_fix_the_centres(sigma):
    online = streamed(RBFNetworkRegressor(sigma), X[:140], y[:140], 2)
    assert len(online.centers_) >= 128
    batch = RBFNetworkRegressor(kernel=online.kernel_, centers=online.centers_, ridge=online.ridge_)
    np.testing.assert_allclose(online.predict(X), batch.fit(X[:140], y[:140]).predict(X), atol=1e-6)


@each_regressor
def test_k_means_centres(make):
    model = make(centers="kmeans").fit(X[:300], y[:300])
    assert len(model.centers_) == int(8 * 300**0.5)
    assert model.score(X[300:], y[300:]) > 0.98


@each_regressor
def test_columns_of_noise_are_scaled_down(make):
    X, y = make_friedman1(600, 10, random_state=1)
    model = make().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.98
    assert model.kernel_.scaling.scale[5:].max() < model.kernel_.scaling.scale[:5].min()


@each_regressor
def test_degenerate_rows_and_targets(make):
    same = make().fit(np.ones((6, 2)), np.arange(6.0))
    np.testing.assert_allclose(same.predict([[1.0, 1.0], [1e9, 0.0]]), 2.5, atol=1e-6)
    np.testing.assert_allclose(make().fit(X[:20], np.full(20, 3.0)).predict(X), 3.0)


@each_regressor
def test_a_quantum_kernel_can_be_the_basis(make):
    model = make(kernel=FidelityKernel(AngleFeatureMap(bandwidth=2.0))).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95


def test_the_weights_are_a_matrix_product_state_whose_loss_falls():
    model = QuantumRBFRegressor(0.8, ridge=1e-3, bond_dimension=2, max_iter=4, tol=0)
    model.fit(X[:200], y[:200])
    assert [core.shape for core in model.cores_] == [(1, 2, 2), *[(2, 2, 2)] * 6, (2, 2, 1)]
    weights = contract(model.cores_).ravel()[:200]
    basis, gram = (model.kernel_(rows, model.centers_) for rows in (X[:200], model.centers_))
    errors = basis @ weights + model.intercept_ - y[:200]
    loss = (errors @ errors + 1e-3 * weights @ gram @ weights) / 200
    assert model.loss_curve_[-1] == pytest.approx(loss)
    assert model.n_iter_ == 4
    assert (np.diff(model.loss_curve_) < 0).all()
