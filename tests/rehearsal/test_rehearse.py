import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samplers import Recorder, line_device
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.svm import SVC

import qkern
from qkern import (
    BudgetError,
    FidelityKernel,
    IQPFeatureMap,
    Noise,
    ProjectedKernel,
    QiskitBackend,
    QuantumSVC,
    Scaling,
    rehearse,
)
from qkern.tables.encoder import TableEncoder
from qkern.tables.model import TableModel

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning", "ignore:Qiskit backend")


def table(n_rows, n_columns=3, seed=0):
    """Only the last two columns matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return 10 * X + 100, np.where(X[:, -1] + X[:, -2] + 0.3 * rng.normal(size=n_rows) > 0, "a", "b")


def test_the_score_comes_true_and_rises_with_the_minutes():
    X, y = make_friedman1(2200, n_features=5, noise=0.3, random_state=0)
    rehearsal = rehearse(X[:200], y[:200], minutes=3, n_predict=2000)
    real = rehearsal.simulated.fit(X[:200], y[:200]).score(X[200:], y[200:])
    assert rehearsal.low < real < rehearsal.high < rehearsal.low + 0.15
    assert rehearsal.score + 0.01 < rehearsal.exact_score
    curve = rehearsal.curve.set_index("minutes")
    assert curve.score[3] == rehearsal.score
    assert curve.score[0.9] < curve.score[30] == pytest.approx(rehearsal.exact_score, abs=0.02)
    assert 0.09 not in curve.index  # it would not pay for the predictions
    assert rehearsal.plan.two_qubit_gates > 0
    assert 150 < rehearsal.plan.device_seconds <= 180
    for words in (f"R² {rehearsal.score:.3f}", "no entangling gates", "Noise.typical()"):
        assert words in " ".join(str(rehearsal).split())
    line = qkern.plot.budget_curve(rehearsal, ax=Figure().subplots()).lines[0]
    assert line.get_xydata().tolist() == rehearsal.curve[["minutes", "score"]].to_numpy().tolist()


def test_a_fake_device_scores_within_the_interval_and_bills_no_more_than_planned(tmp_path):
    from qiskit_ibm_runtime.fake_provider import FakeManilaV2

    X, y = table(100)
    rehearsal = rehearse(X[:60], y[:60], FakeManilaV2(), minutes=0.2, n_predict=40)
    plan, model = rehearsal.plan, clone(rehearsal.model).fit(X[:60], y[:60])
    assert rehearsal.low <= model.score(X[60:], y[60:]) <= rehearsal.high
    jobs = model.model_.kernel_.backend.sampling_job([]).budget.jobs()
    assert sum(job.executions for job in jobs) == plan.shots
    assert sum(job.seconds for job in jobs) <= plan.device_seconds + 1e-6 <= 12
    with pytest.raises(BudgetError):
        model.predict(table(40, seed=1)[0])
    qkern.save(model, tmp_path / "m.qkern")
    loaded = qkern.load(tmp_path / "m.qkern")
    loaded.model_.kernel_.set_params(backend=qkern.Simulator())
    assert loaded.score(X[60:], y[60:]) > 0.75


def test_a_users_backend_is_used_and_keeps_its_caps(tmp_path):
    X, y = table(40)
    options = {"sampler": Recorder(), "store": tmp_path, "initial_layout": [4, 3, 2, 1]}
    backend = QiskitBackend(line_device(), max_executions=9000, price_per_shot=2, **options)
    before = backend.get_params()
    rehearsal = rehearse(X, y, backend, n_predict=10)
    assert (backend.sampler.totals, backend.get_params()) == ((0, 0, 0), before)
    assert 8000 < rehearsal.plan.shots == rehearsal.plan.cost / 2 <= 9000
    rehearsal.model.fit(X, y)
    assert backend.sampler.totals[1] == 0.8 * rehearsal.plan.shots
    with pytest.raises(ValueError, match=r"leaves 1,800 shots.*Raise max_executions"):
        rehearse(X, y, backend, n_predict=20)
    # Another process would find the same design, and pay only for the predictions.
    again = rehearse(X, y, backend.but(), n_predict=10)
    assert (again.design, again.plan.circuits) == (rehearsal.design, 20)
    assert rehearse(X, y, backend.but(max_executions=None, max_minutes=2)).minutes == 2


@pytest.mark.parametrize("model", [None, IQPFeatureMap(entanglement="linear", bandwidth=0.01)])
def test_a_budget_too_small_names_the_least_that_would_do(model):
    X, y = table(30, 2)
    with pytest.raises(ValueError, match="too small") as refusal:
        rehearse(X, y, minutes=0.01, n_predict=2000, model=model)
    least = float(re.search(r"minutes=([\d.]+) ", str(refusal.value))[1])
    assert rehearse(X, y, None, least, 2000, model=model).plan.device_seconds <= 60 * least
    with pytest.raises(ValueError, match="too small"):
        rehearse(X, y, None, 0.85 * least, 2000, model=model)


def test_more_rows_than_the_budget_can_use_are_not_measured():
    X, y = table(5000)
    rehearsal = rehearse(X, y, minutes=0.15, n_predict=100)
    model = rehearsal.simulated.fit(X, y).model_
    assert 100 < len(model.support_) == model.max_rows < 500
    assert rehearsal.plan.circuits == 2 * (model.max_rows + 100)
    assert rehearsal.score > 0.85


def test_columns_are_chosen_for_few_qubits_and_within_each_fold():
    device, (X, y) = line_device(2), table(80, 150)
    rehearsal = rehearse(X[:, -12:], y, device)
    assert rehearsal.plan.qubits == 2
    kept = rehearsal.simulated.fit(X[:, -12:], y).model_.kernel_.scaling.projection
    assert np.flatnonzero(kept.any(axis=1)).tolist() == [10, 11]
    # The best 5 of so many random columns would score well on the rows that chose them.
    assert rehearse(X[:, :-2], y, line_device(5)).score < 0.63


def test_columns_that_share_one_cause_are_merged():
    rng = np.random.default_rng(0)
    X = (cause := rng.normal(size=(80, 1))) + 1.5 * rng.normal(size=(80, 30))
    rehearsal = rehearse(X, cause[:, 0], line_device(2))
    assert "principal components" in rehearsal.design
    assert rehearsal.score > 0.75


def test_text_gaps_rare_classes_and_other_scorers():
    X, y = table(60)
    frame = pd.DataFrame(X, columns=list("uvw")).assign(kind=["p", "q"] * 27 + ["r"] * 6)
    frame.loc[::7, "u"] = np.nan
    rehearsal = rehearse(frame, np.where(np.arange(60) == 0, "rare", y))
    assert rehearsal.simulated.model.class_weight is None
    model = clone(rehearsal.simulated).fit(frame[:40], y[:40])
    assert model.score(frame[40:], y[40:]) > 0.7 < rehearsal.score
    assert rehearse(frame, y, scoring="neg_log_loss").high < 0
    by_rank = rehearse(frame, y, scoring="roc_auc")
    assert rehearsal.score < by_rank.score <= by_rank.high <= 1
    assert rehearse(frame, y, scoring="balanced_accuracy").model.model.class_weight == "balanced"


def test_groups_stay_on_one_side():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 4)
    X, y = rng.normal(size=(30, 4))[groups] + 0.02 * rng.normal(size=(120, 4)), groups % 2
    assert rehearse(X, y, groups=groups).score < 0.75 < 0.9 < rehearse(X, y, order=False).score
    with pytest.warns(UserWarning, match="folds follow the order"):
        assert rehearse(X, y).score < 0.75


def test_raw_angles_get_their_kernel_whose_entangling_gates_matter():
    rehearsal = rehearse(*qkern.datasets.make_havlicek(80, random_state=0), n_predict=50)
    assert "ZZ kernel" in rehearsal.design
    assert rehearsal.unentangled_score < 0.8 < 0.9 < rehearsal.score


@pytest.mark.parametrize("kind", [FidelityKernel, ProjectedKernel])
def test_a_given_kernel_is_kept(kind):
    X, y = table(40)
    X[:, 0] = 1  # the given scaling expects this column too
    backend = qkern.Simulator(mitigation="readout")
    feature_map = IQPFeatureMap(entanglement="linear", bandwidth=0.5)
    kernel = kind(feature_map, scaling=Scaling.standard(X), backend=backend)
    if kind is ProjectedKernel:
        kernel.observables = ("Y", "YZ")
    rehearsal = rehearse(X, y, Noise(readout=0.02), 1, 20, model=QuantumSVC(kernel, C=1e6))
    found = rehearsal.simulated.fit(X, y).kernel_
    assert (type(found), found.feature_map.get_params()) == (kind, feature_map.get_params())
    np.testing.assert_array_equal(found.scaling(X), kernel.scaling(X))
    assert (found.backend.mitigation, backend.shots) == ("readout", None)
    assert min(rehearsal.score, rehearsal.unentangled_score, rehearsal.exact_score) > 0.75
    assert 45 < rehearsal.plan.device_seconds <= 60


def test_a_table_model_keeps_its_encoder_and_its_kind():
    X, y = table(30)
    frame = pd.DataFrame(X, columns=list("uvw"))
    given = TableModel(QuantumSVC(), encoder=TableEncoder(drop=["u"]))
    rehearsal = rehearse(frame, y, model=given)
    assert isinstance(rehearsal.simulated.fit(frame, y).model_, QuantumSVC)
    assert rehearsal.plan.qubits == rehearsal.simulated.model_.n_features_in_ == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"minutes": np.nan}, "minutes is a positive"),
        ({"n_predict": -1}, "n_predict is a number"),
        ({"model": SVC()}, "It got a SVC"),
        ({"model": QuantumSVC(qkern.GaussianKernel())}, "It got a GaussianKernel"),
        ({"device": 7}, "device is a Qiskit device"),
        ({"scoring": "r2", "task": "classification"}, "cannot score"),
        ({"scoring": "luck"}, "no metric 'luck'"),
    ],
)
def test_refusals(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        rehearse(*table(20), **options)


def test_compare_rehearses_the_whole_table_and_sends_nothing():
    backend = QiskitBackend(line_device(), sampler=Recorder())
    result = qkern.compare(*table(150), budget=0.03, backend=backend)
    answer = result.to_dict()["device"]
    assert result.n_rows_used < answer["n_train"] == 150
    assert 0.6 < answer["low"] < answer["score"] < answer["high"]
    assert answer["minutes_needed"] in (1, 10, 100)
    assert 500 < answer["device_seconds"] <= 600
    assert backend.sampler.totals == (0, 0, 0)
    assert f"accuracy {answer['score']:.3f}" in " ".join(str(result).split())


def test_the_interval_of_few_rows_holds_a_perfect_score():
    rehearsal = rehearse(*qkern.datasets.load("iris"), n_predict=10)
    assert rehearsal.high == 1
    assert 10 * rehearsal.low == pytest.approx(round(10 * rehearsal.low))


def test_the_largest_error_is_refused():
    with pytest.raises(ValueError, match="largest error"):
        rehearse(*make_friedman1(30), scoring="neg_max_error")
