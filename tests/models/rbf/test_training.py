import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.datasets import make_moons

from qkern import GaussianKernel, QuantumRBFClassifier, TensorSVC
from qkern.models.rbf.arrangement import Arrangement
from qkern.models.rbf.tensor import product_state
from qkern.models.rbf.tensor_svc import MarginProblem
from qkern.models.rbf.training import LOSSES, OPTIMIZERS, Loss, expand

X, y = make_moons((25, 45), noise=0.2, shuffle=False, random_state=0)
GRAM = GaussianKernel(0.5)(X)
WEIGHTS = np.where(y, 1.0, 2.0)


def start(C=1.0):
    return Arrangement(GRAM, 25, WEIGHTS).network(C, 5)


def differences(function, point):
    return (approx_fprime(point, function, 1e-5) + approx_fprime(point, function, -1e-5)) / 2


@pytest.mark.parametrize("name", LOSSES)
def test_loss_gradient_and_hessian(name):
    network = start()
    loss = Loss.of(name, network, GRAM, WEIGHTS)
    basis = GRAM / np.linalg.norm(GRAM, axis=1, keepdims=True) if name == "normalized" else GRAM

    def plainly(point):
        outputs = point[-2] * basis @ product_state(point[:-2])[network.slots] + point[-1]
        return np.average((outputs - loss.targets) ** 2, weights=WEIGHTS) / 2

    point = np.random.default_rng(0).normal(size=len(network.theta) + 2)
    value, gradient, hessian = expand(loss.moments, point, second=True)
    assert value == pytest.approx(plainly(point))
    np.testing.assert_allclose(gradient, differences(plainly, point), atol=1e-8)
    bends = differences(lambda p: expand(loss.moments, p, second=False).gradient, point)
    np.testing.assert_allclose(hessian, bends, atol=1e-8)


@pytest.mark.parametrize("solver", ["primal", "dual"])
def test_gradients_of_the_margin_problems(solver):
    objective = MarginProblem(start(), GRAM, 3 * WEIGHTS, solver == "dual").loss_and_gradient
    point = np.random.default_rng(1).normal(size=8)
    expected = differences(lambda p: objective(p)[0], point)
    np.testing.assert_allclose(objective(point)[1], expected, atol=1e-6)


def test_the_arrangement_comes_close_to_the_free_dual_optimum():
    signs, soft = 2.0 * y - 1, GRAM + np.diag(0.5 / WEIGHTS)
    best = minimize(
        lambda v: (v @ soft @ v / 2 - signs @ v, soft @ v - signs),
        0 * signs,
        jac=True,
        bounds=[(0, None) if sign > 0 else (None, 0) for sign in signs],
        constraints={"type": "eq", "fun": np.sum},
    )
    network = start()
    v = network.weights
    assert len(set(network.slots)) == len(y)
    assert abs(v.sum()) < 1e-9
    assert (v * signs >= 0).all()
    assert best.fun <= v @ soft @ v / 2 - signs @ v <= 0.9 * best.fun


def test_the_optimisers_reach_the_same_minimum_of_the_papers_loss():
    settings = {"C": 0, "loss": "plain", "fit_scale": False, "fit_intercept": False, "tol": 0}
    ends = []
    for optimizer, steps in zip(OPTIMIZERS, (400, 40, 60), strict=True):
        model = QuantumRBFClassifier(0.3, optimizer=optimizer, max_iter=steps, **settings).fit(X, y)
        assert model.n_iter_ == len(model.loss_curve_) == steps
        assert (np.diff(model.loss_curve_) <= 0).all()
        ends.append(np.mean((model.decision_function(X) - (2 * y - 1)) ** 2) / 2)
        assert ends[-1] == pytest.approx(model.loss_curve_[-1], rel=1e-4)
        assert ends[-1] < 0.9 * model.loss_curve_[0]
    np.testing.assert_allclose(ends, ends[0], rtol=1e-2)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_callback_sees_each_step_and_can_stop(optimizer):
    seen = []
    model = QuantumRBFClassifier(optimizer=optimizer, max_iter=5, tol=0, callback=seen.append)
    model.fit(X, y)
    assert [step.iteration for step in seen] == [1, 2, 3, 4, 5]
    assert model.set_params(callback=lambda step: step.iteration == 2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("solver", ["primal", "dual"])
def test_the_svm_keeps_both_constraints_and_counts_its_steps(solver):
    model = TensorSVC(0.5, C=1.0, solver=solver, max_iter=7, tol=0).fit(X, y)
    v = model.dual_coef_[0]
    assert abs(v.sum()) < 1e-9
    assert (v * (2 * model.center_classes_ - 1) >= 0).all()
    assert model.n_iter_ == len(model.loss_curve_) == 7
    assert model.score(X, y) > 0.9


def test_a_hard_margin_separates_and_needs_the_dual():
    X, y = make_moons(64, noise=0.05, random_state=0)
    assert TensorSVC(0.4, C=np.inf, solver="dual").fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match='solver="dual"'):
        TensorSVC(0.4, C=np.inf).fit(X, y)
