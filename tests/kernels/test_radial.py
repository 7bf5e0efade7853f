import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from qkern import IQPFeatureMap, ProjectedKernel, RadialKernel, Scaling, Simulator, TrainedKernel
from qkern.kernels.training.weights import WeightPosterior
from qkern.learning.data import TrainingData

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 70, 3))
WEIGHTS = RNG.uniform(0, 2, 6)
CHAIN = IQPFeatureMap(entanglement="linear", bandwidth=0.6)
OUTERS = pytest.mark.parametrize(("outer", "share"), [("gaussian", 0), ("laplace", 1), (0.3, 0.3)])


def projected(**params):
    return ProjectedKernel(CHAIN, observables=["X", "Y"], **params)


def bloch_vectors(rows):
    """Each neighbour's coupling shortens a qubit's vector by its cosine."""
    angles = 0.6 * rows
    links = np.pad(np.cos(angles[:, 1:] * angles[:, :-1]), [(0, 0), (1, 1)], constant_values=1)
    lengths = links[:, 1:] * links[:, :-1]
    return np.stack([lengths * np.cos(angles), lengths * np.sin(angles)], -1).reshape(len(rows), -1)


@OUTERS
@pytest.mark.parametrize("gamma", [0.7, 40])
def test_the_projected_kernel_is_its_formula(outer, share, gamma):
    kernel = clone(projected(outer=outer, gamma=gamma, weights=WEIGHTS))
    d = cdist(bloch_vectors(X) * WEIGHTS, bloch_vectors(Y) * WEIGHTS)
    expected = share * np.exp(-gamma * d) + (1 - share) * np.exp(-gamma * d**2)
    np.testing.assert_allclose(kernel(X, Y), expected, rtol=1e-10, atol=1e-300)
    np.testing.assert_allclose(kernel(X).diagonal(), 1, atol=1e-14)


def test_the_radial_kernel_is_scikit_learns_matern():
    expected = Matern(length_scale=1 / WEIGHTS[:3], nu=0.5)(X, Y)
    np.testing.assert_allclose(RadialKernel(weights=WEIGHTS[:3])(X, Y), expected, rtol=1e-12)
    assert RadialKernel()(X, Y + 1e6).max() == 0


@pytest.mark.parametrize("outer", ["gaussian", "laplace"])
def test_gamma_by_scale_takes_out_the_unit(outer):
    kernel = RadialKernel(outer=outer, gamma="scale")
    np.testing.assert_allclose(clone(kernel).fit(1e3 * X)(1e3 * X), kernel.fit(X)(X), atol=1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weights": [1, 2]}, "each of the 6 features"),
        ({"weights": [np.nan] * 6}, "NaN"),
        ({"weights": "auto"}, "call fit first"),
        ({"outer": "cauchy"}, "outer"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        projected(**params)(X)


@OUTERS
def test_the_gradient_follows_the_outer_form_and_the_weights(outer, share):
    kernel, rows, pulls = projected(outer=outer, weights=WEIGHTS), X[:5], RNG.normal(size=(5, 5))
    pulls += pulls.T
    gradient = kernel.on_features().differentiable(f := bloch_vectors(rows)).job().run()[1](pulls)
    total = lambda flat: np.vdot(kernel.on_features()(flat.reshape(f.shape)), pulls) / 2  # noqa: E731
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(f.ravel(), total, 1e-7), atol=1e-5)
    trained = TrainedKernel(kernel, max_iter=4).fit(X, X[:, 0] * X[:, 2])
    assert trained.loss_curve_[-1] < trained.loss_curve_[0]


@OUTERS
def test_the_variance_of_a_sum_is_that_of_the_shots(outer, share):
    def kernel(seed):
        return projected(
            outer=outer, weights=WEIGHTS, backend=Simulator(shots=4000, random_state=seed)
        )

    coefficients = np.cos(np.arange(10))
    sums = [kernel(seed).dot(X[:4], Y[:10], coefficients) for seed in range(120)]
    stated = kernel(0).dot_variance(X[:4], Y[:10], coefficients) ** 0.5
    np.testing.assert_allclose(np.std(sums, axis=0), stated, rtol=0.3)


def test_it_is_a_transformer():
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(70) + 5)
    kernel = projected(weights=WEIGHTS).set_output(transform="pandas")
    features = kernel.fit_transform(frame)
    assert list(features) == ["X0", "Y0", "X1", "Y1", "X2", "Y2"]
    assert features.index.equals(frame.index)
    np.testing.assert_allclose(features, bloch_vectors(X), atol=1e-12)
    np.testing.assert_allclose(kernel(frame), projected(weights=WEIGHTS)(X), atol=1e-12)
    with pytest.raises(ValueError, match=r"order|same"):
        kernel.transform(frame[list("cba")])
    pipeline = make_pipeline(projected(), LogisticRegression()).fit(X, X[:, 1] > 0)
    assert pipeline.score(Y, Y[:, 1] > 0) > 0.85


@estimator_checks.parametrize_with_checks([ProjectedKernel(CHAIN, gamma="scale")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names(check):
    check("ProjectedKernel", ProjectedKernel(CHAIN))


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_likelihoods_gradient_is_right(task):
    y = X[:, 0] ** 2 + Y[:, 0] / 3
    y = y if task == "regression" else np.digitize(y, [0.3, 1])
    data = TrainingData.of(X, y, task, np.linspace(1, 3, 70), np.arange(70) // 3)
    objective, point = WeightPosterior(data), np.cos(np.arange(7)) / 2
    loss = lambda at: objective.loss_and_gradient(at)[0]  # noqa: E731
    differences = [(loss(point + step) - loss(point - step)) / 0.04 for step in 0.02 * np.eye(7)]
    np.testing.assert_allclose(objective.loss_and_gradient(point)[1], differences, atol=0.02)


def test_a_kernel_learns_its_own_weights():
    kernel = RadialKernel(weights="auto").fit(X, np.sin(2 * X[:, 1]))
    assert kernel.weights_[1] > 3 * kernel.weights_[[0, 2]].max()
    np.testing.assert_allclose(kernel(Y), RadialKernel(**kernel.outer_params())(Y), atol=1e-12)
    with pytest.raises(ValueError, match=r"fit\(X, y\)"):
        kernel.fit(X)


def test_ranks_spread_a_skewed_column_and_leave_a_flag():
    rows = np.column_stack(
        [np.exp(3 * RNG.normal(size=2000)), np.arange(2000) % 3 == 0, np.ones(2000)]
    )
    ranks, half, robust = (Scaling.ranked(rows, share=share)(rows) for share in (1, 0.5, 0))
    np.testing.assert_allclose(
        ranks[:, 0], (rankdata(rows[:, 0]) / 2000 - 0.5) * 12**0.5, atol=0.15
    )
    np.testing.assert_allclose(robust, Scaling.robust(rows)(rows), atol=1e-9)
    np.testing.assert_allclose(half, (ranks + robust) / 2, atol=1e-9)
    np.testing.assert_allclose(ranks[:, 1:], robust[:, 1:], atol=1e-9)
