"""Far and skewed targets, in every regressor."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.metrics import r2_score
from sklearn.svm import SVR

import qkern
from qkern._utils.remarks import DataWarning, collecting
from qkern.learning.data import TrainingData
from qkern.models.classical.baselines import Boosting, Linear
from qkern.models.targets import robust_targets

KINDS = [getattr(qkern, name) for name in qkern.__all__ if hasattr(getattr(qkern, name), "predict")]
KINDS.remove(qkern.TableModel)  # it holds one of the others
KINDS.remove(qkern.VariationalRegressor)  # it is slow, and its own tests have these cases in one
each_regressor = pytest.mark.parametrize("make", [kind for kind in KINDS if is_regressor(kind())])
pytestmark = pytest.mark.filterwarnings("ignore::qkern._utils.remarks.DataWarning")
X, NEW = np.random.default_rng(0).normal(size=(2, 200, 2))
NEW = NEW.clip(-2, 2)


def bowl(rows):
    return rows[:, 0] + rows[:, 1] ** 2


def steep(rows):
    return np.exp(2.5 * rows[:, 0])


def spoilt(y, values):
    return np.append(values, y[len(values) :])


def relative_error(predicted, true):
    return np.median(np.abs(predicted / true - 1))


@each_regressor
@pytest.mark.parametrize(
    ("values", "weight"),
    [([9999], 1), ([9999], 1e-9), ([-9999, 80, 1e12, -300], 1), ([-999] * 12, 1)],
    ids=["one", "light", "several", "code"],
)
def test_wild_targets_are_left_out_and_named(make, values, weight):
    rows = X.clip(-2.5, 2.5)  # held out, the one row beyond would decide R²
    with pytest.warns(DataWarning, match=f"leaves out {len(values)} row.*: {min(values)}"):
        model = make().fit(rows, spoilt(bowl(rows), values), spoilt(np.ones(200), [weight]))
    assert model.outliers_.tolist() == list(range(len(values)))
    assert model.score(NEW, bowl(NEW)) > 0.98
    assert model.cv_results_["mean_test_score"][model.best_index_] > 0.95


@each_regressor
@pytest.mark.parametrize("sign", [1, -1])
def test_a_steep_target_has_small_relative_errors(make, sign):
    model = make().fit(X, spoilt(sign * steep(X), [-sign * 1e4]))
    assert relative_error(model.predict(NEW), sign * steep(NEW)) < 0.1


@each_regressor
@pytest.mark.parametrize("spread", [1, 2])
def test_the_top_of_a_long_tail_stays_apart(make, spread):
    x = np.sort(np.exp(spread * X[:, :1]), axis=0)
    model = make().fit(x, 3 * x[:, 0])
    top = model.predict(np.vstack([x[-20::4], x[-1:]]))
    assert (np.diff(top) > 0).all()
    assert top[-1] == pytest.approx(3 * x[-1, 0], rel=0.2)


@each_regressor
@pytest.mark.parametrize("target", [bowl, steep])
def test_the_targets_unit_and_offset_change_no_prediction(make, target):
    y = spoilt(target(X[:80]), [-1e6])
    expected = make().fit(X[:80], y).predict(NEW)
    for unit, offset in ((1e-200, 0), (1e200, 0), (1.8, 1e5)):
        found = (make().fit(X[:80], y * unit + offset).predict(NEW) - offset) / unit
        np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_honest_tails_lose_no_row_and_a_jump_keeps_its_scale(seed):
    rng = np.random.default_rng(seed)
    a, b, noise = (rows := rng.normal(size=(3, 500)))
    targets = {
        "bowl": a + b**2,
        "rare regime": a + 100 * (a > 1.5),
        "claims": (a + noise > 1.5) * np.exp(b / 2 + rng.normal(size=500)),
        "zero inflated": (a > 1.3) * np.exp(b),
        "counts": rng.poisson(np.exp(a)),
        "rare flag": 1.0 * (noise > 2.3),
    }
    for name, y in targets.items():
        data = robust_targets(TrainingData.of(rows[:2].T, y, "regression"))
        assert len(data) == 500, name
        assert name != "rare regime" or data.target_scaling is None


def test_a_code_in_too_many_targets_is_named_and_one_in_a_tiny_table_is_left_out():
    with pytest.warns(DataWarning, match="30 of 200 targets .*: -999. They are too many"):
        assert not qkern.QuantumRidge().fit(X, spoilt(bowl(X), [-999] * 30)).outliers_.size
    x = np.arange(8.0)[:, None]
    model = qkern.QuantumRidge().fit(x, [0, 1, 2, 9999, 4, 5, 6, 7])
    np.testing.assert_allclose(model.predict(x), x[:, 0], atol=0.1)


@each_regressor
def test_records_that_hold_only_a_code_do_not_rule_the_tuning(make):
    rows, y = X.copy(), X.sum(axis=1)
    rows[:4] = y[:4] = 9999
    assert make().fit(rows, y).score(NEW, NEW.sum(axis=1)) > 0.9


def test_the_far_rows_of_a_large_table_are_all_judged():
    rows = np.random.default_rng(0).normal(size=(40_000, 2))
    y = spoilt(bowl(rows), np.full(2500, 9999))
    data = robust_targets(TrainingData.of(rows, y, "regression"))
    assert data.positions.tolist() == list(range(2500, 40_000))


def test_what_is_given_keeps_its_meaning():
    y, kernel = spoilt(steep(X), [-9999]), qkern.GaussianKernel()
    with collecting() as notes:
        ours = qkern.QuantumSVR(kernel, C=20.0, epsilon=0.3).fit(X, y)
        assert not qkern.QuantumRidge(robust_target=False).fit(X, y).outliers_.size
    theirs = SVR(gamma=0.5, C=20.0, epsilon=0.3).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.1)
    assert not notes
    tube = qkern.QuantumSVR(epsilon=0.3).fit(X, y)
    assert (tube.epsilon_, tube.target_scaling_, tube.outliers_.tolist()) == (0.3, None, [0])


def test_a_tuned_model_can_be_rebuilt_and_saved(tmp_path):
    tuned = qkern.QuantumRidge().fit(X, steep(X))
    again = qkern.QuantumRidge(clone(tuned.kernel_), alpha=tuned.alpha_, robust_target=True)
    qkern.save(again.fit(X, steep(X)), tmp_path / "model")
    np.testing.assert_allclose(qkern.load(tmp_path / "model").predict(NEW), tuned.predict(NEW))


def test_a_scorer_sees_the_targets_own_units():
    seen = []
    model = qkern.QuantumRidge(
        scoring=lambda m, X, y: seen.append(y) or -relative_error(m.predict(X), y)
    )
    assert model.fit(X, steep(X)).cv_results_["mean_test_score"].max() > -0.05
    np.testing.assert_allclose(np.sort(seen[0]), np.sort(steep(X)))


def test_standard_errors_are_in_the_targets_units():
    kernel = qkern.FidelityKernel(qkern.AngleFeatureMap(bandwidth=0.5))
    model = qkern.QuantumRidge(kernel, alpha=0.1, robust_target=True).fit(X[:60], steep(X[:60]))
    assert model.target_scaling_
    runs = []
    for seed in range(150):
        model.kernel_.set_params(backend=qkern.Simulator(shots=100_000, random_state=seed))
        runs.append(model.predict(NEW[:6]))
    np.testing.assert_allclose(model.decision_std(NEW[:6]) / np.std(runs, axis=0), 1, atol=0.25)


def test_later_batches_are_screened_and_scaled_alike():
    model = qkern.RBFNetworkRegressor().fit(X[:120], steep(X[:120]))
    with pytest.warns(DataWarning, match="leaves out 1 row"):
        model.partial_fit(X[120:], spoilt(steep(X[120:]), [-9999]))
    assert relative_error(model.predict(NEW), steep(NEW)) < 0.1


@pytest.mark.parametrize("kind", [Linear, Boosting])
def test_the_baselines_are_served_alike(kind):
    model = kind("regression")
    assert r2_score(NEW[:, 0], model.fit(X, spoilt(X[:, 0], [9999])).predict(NEW)) > 0.95
    rows = np.column_stack([spoilt(X[:, 0], [1e9]), X[:, 1]])
    assert r2_score(NEW[:, 0], model.fit(rows, X[:, 0]).predict(NEW)) > 0.85
    assert relative_error(model.fit(X, steep(X)).predict(NEW), steep(NEW)) < 0.25


def test_many_zeros_do_not_choose_the_scale_of_the_rest():
    X = np.random.default_rng(1).normal(size=(1500, 3))
    y = np.where(X[:, 0] > 0.8, np.exp(1 + X[:, 1]), 0)
    assert qkern.QuantumRidge().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.35


def test_far_targets_in_one_corner_of_the_columns_stay():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 5))
    y = X[:, 0] + 0.3 * rng.normal(size=500) + 60 * (X[:, 1:3] > 1).all(axis=1)
    assert not len(qkern.QuantumRidge().fit(X, y).outliers_)


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
def test_a_code_is_left_out_wherever_it_stands():
    X = np.random.default_rng(0).normal(size=(400, 4))
    y = np.where(np.arange(400) % 20, 125 + 5 * X[:, 0], 0)
    assert qkern.QuantumRidge().fit(X, y).outliers_.tolist() == [*range(0, 400, 20)]
