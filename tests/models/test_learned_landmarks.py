import numpy as np
import pytest
from samplers import Recorder
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.base import clone

import qkern
from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    ProjectedKernel,
    QiskitBackend,
    QuantumRidge,
    QuantumRidgeClassifier,
    Scaling,
    Simulator,
)
from qkern.models.ridge.landmark_descent import LandmarkSpace, _expected_error, fit_gaussian
from qkern.models.ridge.learned_landmarks import denoised

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 2))
Y = X[:, 0] - X[:, 1] + 0.1 * RNG.normal(size=len(X))


def learner(backend, kind=QuantumRidge, **params):
    kernel = FidelityKernel(AngleFeatureMap(bandwidth=0.5), backend=backend)
    return kind(kernel, **{"learn_landmarks": True, "n_landmarks": 3, "fit_shots": 20} | params)


def test_the_gradient_is_that_of_the_expected_error():
    rng = np.random.default_rng(1)
    landmarks, targets = rng.normal(size=(3, 2)), rng.normal(size=(len(X), 2))
    shares = rng.dirichlet(np.ones(len(X)))
    targets -= shares @ targets

    def error(points):
        return _expected_error(X, points.reshape(3, 2), targets, shares, 0.8, 5)

    numeric = approx_fprime(landmarks.ravel(), lambda points: error(points)[0])
    np.testing.assert_allclose(error(landmarks)[1].ravel(), numeric, atol=1e-5)


def test_the_pilot_shows_the_width_and_the_damping():
    gram = np.random.default_rng(2).binomial(200, 0.7 * np.exp(-0.3 * cdist(X, X) ** 2)) / 200
    np.testing.assert_allclose(fit_gaussian(X, gram), (0.7, 0.3), rtol=0.1)


def test_points_go_back_to_their_rows_through_any_scaling():
    rows = np.column_stack([np.exp(3 * X[:, 0]), X[:, 1], np.ones(len(X))])
    scaling = Scaling.robust(rows)
    scaling = scaling.but(scale=scaling.scale * [1, -2, 1], projection=np.ones((3, 5)).cumsum(0))
    space = LandmarkSpace(rows, scaling)
    np.testing.assert_allclose(space.rows_of(space.points_of(rows)), rows, atol=1e-9)
    seen = space.points @ space.to_map
    np.testing.assert_allclose(seen, scaling(rows) - scaling(rows).mean(axis=0), atol=1e-9)


def test_denoising_gives_the_slope_that_more_shots_would():
    rng = np.random.default_rng(3)
    chances = rng.uniform(0.3, 0.7, 50_000)
    few, many = (rng.binomial(shots, chances) / shots for shots in (5, 50))
    guess = denoised(few[:, None], np.ones(len(few)), 5, 50)[:, 0]
    slopes = [np.polyfit(values, chances, 1)[0] for values in (few, guess, many)]
    assert slopes[0] < 0.3
    assert slopes[1] == pytest.approx(slopes[2], abs=0.05)


def test_it_is_ridge_on_the_landmarks_whatever_the_order_of_rows():
    model = learner(Simulator(), alpha=1e-3).fit(X, Y)
    values = model.kernel(X, model.support_vectors_)
    centred = values - values.mean(axis=0)
    coef = np.linalg.solve(centred.T @ centred + 1e-3 * np.eye(3), centred.T @ Y)
    np.testing.assert_allclose(model.predict(X), centred @ coef + Y.mean(), atol=1e-8)
    np.testing.assert_allclose(clone(model).fit(X[::-1], Y[::-1]).predict(X), model.predict(X))
    assert model.score(X, Y) > 0.9


def test_landmarks_that_seek_one_corner_keep_circuits_of_their_own():
    rows = X[:, :1] / 10
    model = learner(Simulator(shots=100, random_state=0), n_landmarks=8).fit(rows, X[:, 0])
    gaps = np.diff(np.sort(model.support_vectors_[:, 0]))
    assert 1e-8 < gaps.min() < 1e-3


@pytest.mark.parametrize("rows", [X, X.round() > 0, 0 * X], ids=["numbers", "flags", "constant"])
def test_it_survives_a_file(rows, tmp_path):
    backend = Simulator(shots=50, random_state=0)
    model = learner(backend, QuantumRidgeClassifier, n_landmarks="auto", probability=True)
    model.fit(rows, np.digitize(Y, [-0.5, 0.5]), sample_weight=np.arange(len(X)))
    qkern.save(model, tmp_path / "model.qkern")
    loaded = qkern.load(tmp_path / "model.qkern")
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert (loaded.fit_shots, loaded.kernel_.backend.shots) == (20, 50)


def test_a_device_runs_the_plan_and_no_circuit_twice():
    sampler = Recorder()
    model = learner(QiskitBackend(sampler, shots=60))
    plan = model.plan(X, Y)
    assert not sampler.jobs
    model.fit(X, Y)
    assert sampler.totals == (plan.circuits, 20 * plan.circuits, plan.jobs)
    assert len(set(sampler.circuits)) == plan.circuits
    assert model.cv_results_["n_held_out"][0] == len(X)
    assert model.score(X[:8], Y[:8]) > 0.5
    assert sampler.totals[1] == plan.shots + 8 * 3 * 60


def test_a_store_resumes_the_fit_and_then_needs_no_budget(tmp_path):
    def on(sampler, **params):
        return learner(QiskitBackend(sampler, shots=60, store=tmp_path, retries=0, **params))

    failing, working, idle = Recorder(fails=lambda number: number == 2), Recorder(), Recorder()
    with pytest.raises(Exception, match="the fridge warmed up"):
        on(failing).fit(X, Y)
    resumed = on(working, max_executions=len(X) * 3 * 20).fit(X, Y)
    assert len(working.circuits) == len(X) * 3
    again = on(idle, max_executions=0).fit(X, Y)
    np.testing.assert_array_equal(again.dual_coef_, resumed.dual_coef_)
    assert not idle.jobs


def test_a_fit_past_the_budget_sends_no_pilot():
    sampler = Recorder()
    with pytest.raises(qkern.BudgetError):
        learner(QiskitBackend(sampler, shots=60, max_executions=1000)).fit(X, Y)
    assert not sampler.jobs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": None}, "needs one FidelityKernel"),
        ({"kernel": ProjectedKernel()}, "needs one FidelityKernel"),
        ({"learn_landmarks": False}, "fit_shots needs learn_landmarks"),
        ({"kernel__backend__mitigation": "readout"}, "calibrated twice"),
        ({"fit_shots": 1}, "fit_shots"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        learner(Simulator(shots=50)).set_params(**changes).fit(X, Y)
