import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import qkern
from qkern import AngleFeatureMap, Simulator, VariationalRegressor
from qkern.cli import main
from qkern.learning.data import TrainingData
from qkern.models.variational.training import TrainingJob

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")
x, NEW = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 80, 1))


def small(**settings):
    return VariationalRegressor(AngleFeatureMap(), depth=0, n_restarts=1, **settings)


def test_default_finds_a_sine_of_several_periods_in_any_units():
    model = VariationalRegressor().fit(1e3 * x + 5, 40 * np.sin(4 * x[:, 0]) - 900)
    assert model.score(1e3 * NEW + 5, 40 * np.sin(4 * NEW[:, 0]) - 900) > 0.9


def test_default_keeps_up_with_a_linear_model_on_a_noisy_table():
    X, y = qkern.datasets.load("diabetes")
    ours, linear = (m.fit(X[::2], y[::2]) for m in (VariationalRegressor(), RidgeCV()))
    assert ours.score(X[1::2], y[1::2]) > linear.score(X[1::2], y[1::2]) - 0.06


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam", "spsa", "cobyla"])
def test_each_optimizer_finds_the_gain_and_the_bias(optimizer):
    model = small(optimizer=optimizer, tol=0, max_iter=300 if optimizer == "spsa" else 80)
    model.fit(x, 700 + 30 * np.sin(x[:, 0]))
    assert (abs(model.gain_), model.bias_[0]) == pytest.approx((30, 700), abs=5)
    assert model.loss_curve_[-1] == pytest.approx(
        1 - model.score(x, 700 + 30 * np.sin(x[:, 0])), abs=0.1
    )


@pytest.mark.parametrize(
    ("feature_map", "method"), [(None, "auto"), (AngleFeatureMap(), "auto"), (None, "density")]
)
def test_each_gradient(feature_map, method):
    model = VariationalRegressor(feature_map, depth=1, backend=Simulator(method))
    data = TrainingData.of(x[:5], 9 * NEW[:5, 0] + 4, "regression", np.arange(1, 6))
    job = TrainingJob(model, model._first_model(data), data)
    point = job.first_point(rng := np.random.default_rng(0)) + 0.3
    steps = 1e-6 * np.vstack([rng.normal(size=(2, len(point))), np.eye(len(point))[-2:]])
    expected = (job.losses(point + steps) - job.losses(point - steps)) / 2
    np.testing.assert_allclose(steps @ job.loss_and_gradient(point)[1], expected, atol=1e-12)


def test_shots_follow_the_plan_and_have_the_stated_error():
    backend, y = Simulator(shots=2000, random_state=0), np.exp(2 * x[:, 0])
    model = VariationalRegressor(depth=1, max_iter=4, backend=backend)
    assert model.plan(x, y).circuits == 4 * 2 * 80
    assert model.fit(x, y).target_scaling_
    rows = np.linspace(-2, 2, 400)[:, None]
    measured, std = model.predict(rows), model.decision_std(rows)
    exact = model.set_params(backend=None).predict(rows)
    assert np.std((measured - exact) / std) == pytest.approx(1, abs=0.15)
    assert np.median(abs(exact / np.exp(2 * rows[:, 0]) - 1)) < 0.5


def test_a_warm_start_keeps_the_targets_scale():
    y, low = np.exp(2 * x[:, 0]), x[:, 0] < -2
    model = VariationalRegressor(depth=1, max_iter=30, warm_start=True).fit(x, y)
    scaling, before = model.target_scaling_, model.predict(x[~low])
    model.set_params(optimizer="cobyla", max_iter=1).fit(x[low], y[low])  # which only evaluates
    assert model.target_scaling_ == scaling is not None
    np.testing.assert_allclose(model.predict(x[~low]), before)


@pytest.mark.parametrize("y", [np.sin(x[:, 0]), np.exp(2 * x[:, 0])], ids=["plain", "skewed"])
def test_a_warm_start_follows_a_new_unit_or_offset(y):
    model = VariationalRegressor(depth=1, max_iter=30, warm_start=True).fit(x, y)
    before = model.predict(NEW)
    model.set_params(optimizer="cobyla", max_iter=1)  # which only evaluates
    for unit, offset in [(1e3, 0), (1e-6, 0), (1, 1e5), (-1.8, 32), (1e200, 0), (1, 0)]:
        after = (model.fit(x, unit * y + offset).predict(NEW) - offset) / unit
        assert np.median(np.abs(after - before)) < 0.05 * y.std()
    assert model.plan(x, y).circuits == 2 * len(x)


def test_a_wild_target_is_left_out_of_a_steep_one_in_any_units():
    y, model = np.append(-1e4, np.exp(2 * x[1:, 0])), VariationalRegressor(depth=1, max_iter=50)
    with pytest.warns(qkern.DataWarning, match="leaves out 1 row"):
        expected = model.fit(x, y).predict(NEW)
    assert model.outliers_.tolist() == [0]
    assert np.median(abs(expected / np.exp(2 * NEW[:, 0]) - 1)) < 0.2
    np.testing.assert_allclose(model.fit(x, 1e200 * y).predict(NEW) / 1e200, expected, rtol=1e-6)
    assert not small(max_iter=1).fit(x, y).outliers_.size  # a given map sees the target as it is


def test_a_constant_target_is_predicted():
    model = small().fit(x, np.full(80, 1e-9))
    np.testing.assert_allclose(model.predict(NEW), 1e-9, rtol=1e-6)


def test_the_command_takes_a_continuous_target(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": x[:12, 0], "y": 3 * x[:12, 0] + 0.5}).to_csv("line.csv", index=False)
    main(["fit", "line.csv", "--model", "variational", "--out", "line.qkern"])
    assert "VariationalRegressor" in "".join(capsys.readouterr())
    assert qkern.load("line.qkern").predict(pd.DataFrame({"x": [1]})) == pytest.approx(3.5, abs=0.3)
