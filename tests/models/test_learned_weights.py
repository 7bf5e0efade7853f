import numpy as np
import pandas as pd
import published
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

import qkern
from qkern import (
    IQPFeatureMap,
    ProjectedKernel,
    QuantumRidge,
    QuantumRidgeClassifier,
    QuantumSVC,
    QuantumSVR,
    RadialKernel,
    Simulator,
)
from qkern.backends.simulator.noiseless import NoiselessPauliMeans
from qkern.tables.model import TableModel

pytestmark = pytest.mark.filterwarnings("ignore::qkern._utils.remarks.DataWarning")
each_model = pytest.mark.parametrize(
    "make", [QuantumSVC, QuantumSVR, QuantumRidge, QuantumRidgeClassifier]
)
ROWS, TARGET = make_friedman1(700, 25, noise=0.5, random_state=0)
X, NEW = ROWS[:300], ROWS[300:]


def targets(make):
    return np.split(np.median(TARGET) < TARGET if is_classifier(make()) else TARGET, [300])


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def measuring(backend):
    feature_map = IQPFeatureMap(entanglement="linear", bandwidth=0.5)
    scaling = qkern.Scaling.ranked(X)
    return ProjectedKernel(feature_map, scaling=scaling, weights="auto", backend=backend)


@pytest.fixture
def measured_rows(monkeypatch):
    counts, run = [], NoiselessPauliMeans.run
    monkeypatch.setattr(
        NoiselessPauliMeans, "run", lambda job: counts.append(len(job.X)) or run(job)
    )
    return counts


@each_model
def test_idle_columns_fade_and_the_kernel_is_plain(make):
    y, answers = targets(make)
    model = make().fit(X, y)
    assert model.score(NEW, answers) > 0.85
    assert set(np.argsort(model.feature_importances_)[-5:]) == set(range(5))
    assert model.feature_importances_[:5].sum() > 0.8
    kernel = clone(model.kernel_)
    assert isinstance(kernel, ProjectedKernel)
    plan = kernel.but(backend=Simulator(shots=10)).plan(X)
    assert (plan.circuits, plan.two_qubit_gates) == (2 * len(X), 2 * 24)
    penalty = {name: getattr(model, f"{name}_") for name in ("C", "alpha") if hasattr(model, name)}
    rebuilt = make(kernel, **penalty).fit(X, y)
    np.testing.assert_allclose(outputs(rebuilt, NEW), outputs(model, NEW), atol=5e-3)
    tried = {type(params["kernel"]).__name__ for params in model.cv_results_["params"]}
    assert tried == {"ProjectedKernel", "FidelityKernel"}


@each_model
def test_the_classical_kernel_gains_as_much(make):
    y, answers = targets(make)
    model = make(RadialKernel(weights="auto", scaling=qkern.Scaling.ranked(X))).fit(X, y)
    assert model.score(NEW, answers) > 0.85
    assert model.kernel.weights == "auto"


def test_weights_do_not_flatter_the_held_out_score():
    rng, scores = np.random.default_rng(0), []
    for _ in range(8):
        model = QuantumSVC(RadialKernel(weights="auto"), C=5)
        scores += [
            *model.fit(rng.normal(size=(100, 40)), np.arange(100) % 2).cv_results_[
                "mean_test_score"
            ]
        ]
    assert np.mean(scores) < 0.56


def test_what_only_tells_groups_apart_gets_no_weight():
    rng, groups = np.random.default_rng(0), np.arange(300) // 10
    rows = np.column_stack([rng.normal(size=300), rng.normal(size=(30, 3))[groups]])
    y = rows[:, 0] + 2 * rng.normal(size=30)[groups]
    model = QuantumRidge(RadialKernel(weights="auto")).fit(rows, y, groups=groups)
    assert model.kernel_.weights.argmax() == 0


def test_repeating_every_row_changes_no_weight():
    once, thrice = (
        RadialKernel(weights="auto").fit(np.tile(X[:150], (k, 1)), np.tile(TARGET[:150], k))
        for k in (1, 3)
    )
    np.testing.assert_allclose(thrice.weights_, once.weights_, rtol=1e-3)


@each_model
def test_each_row_is_measured_once(make, measured_rows, tmp_path):
    y, answers = targets(make)
    model = make(measuring(Simulator(shots=2000, random_state=0)))
    assert model.plan(X, y).circuits == 2 * len(X)
    assert model.fit(X, y).score(NEW, answers) > 0.8
    assert measured_rows == [len(X), len(NEW)]
    assert model.plan(NEW).circuits == 2 * len(NEW)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
    measured = model.kernel_.transform(model.support_vectors_)
    np.testing.assert_allclose(model.support_features_, measured, atol=1e-12)
    qkern.save(model, tmp_path / "model.qkern")
    loaded = qkern.load(tmp_path / "model.qkern")
    np.testing.assert_allclose(outputs(loaded, NEW), outputs(model, NEW), atol=1e-9)


def test_the_standard_error_is_that_of_the_new_rows_shots():
    model = QuantumSVR(measuring(Simulator(shots=1000, random_state=0))).fit(X, TARGET[:300])
    stated, draws = model.decision_std(NEW[:3]), []
    for seed in range(100):
        model.kernel_.set_params(backend__random_state=seed)
        draws.append(model.predict(NEW[:3]))
    np.testing.assert_allclose(np.std(draws, axis=0), stated, rtol=0.3)


def test_a_fit_computes_features_once_and_predictions_keep_the_centres(measured_rows):
    model = QuantumSVR(measuring(None)).fit(X, TARGET[:300])
    model.predict(NEW[:1])
    assert measured_rows == [300, 1]


@pytest.mark.parametrize("fit_shots", [None, 500])
def test_a_fitted_model_survives_a_change_of_backend(fit_shots):
    rows = np.random.default_rng(0).normal(size=(500, 4))
    y = np.sin(2 * rows[:, 0]) + rows[:, 1]
    tuned = QuantumRidge(measuring(None).but(scaling=None)).fit(rows[:200], y[:200]).kernel_
    model = QuantumRidge(tuned.but(backend=Simulator(shots=fit_shots, random_state=0)))
    model.fit(rows[:200], y[:200])
    np.testing.assert_allclose(model.feature_importances_, [0.35, 0.65, 0, 0], atol=0.1)
    for shots in (None, 4000):
        model.kernel_.set_params(backend=Simulator(shots=shots, random_state=1))
        assert model.score(rows[200:], y[200:]) > 0.9


@pytest.mark.parametrize("make", [QuantumSVC, QuantumRidgeClassifier])
def test_sample_weights_balance_a_rare_class_as_class_weights_do(make):
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(2400, 5))
    y = rows[:, 0] + rng.normal(size=2400) > 2.2
    model = make().fit(rows[:400], y[:400], compute_sample_weight("balanced", y[:400]))
    assert balanced_accuracy_score(y[400:], model.predict(rows[400:])) > 0.72


@pytest.mark.parametrize("make", [QuantumSVC, QuantumRidgeClassifier])
def test_more_rows_of_each_patient_do_no_harm(make):
    rng, groups, scores = np.random.default_rng(1), np.arange(360) // 6, []
    for _ in range(3):
        patients = rng.normal(size=(560, 6))
        y = patients[:, 0] + rng.normal(size=560) / 2 > 0
        rows = patients[groups] + rng.normal(size=(360, 6)) / 20
        scores.append(make().fit(rows, y[groups], groups=groups).score(patients[60:], y[60:]))
    assert np.mean(scores) > 0.75


def test_importances_do_not_follow_the_support_vectors():
    rows = np.column_stack([np.random.default_rng(0).normal(size=600), np.arange(600) % 50 == 0])
    shares = QuantumSVR().fit(rows, rows @ [1, 8]).feature_importances_
    np.testing.assert_allclose(shares, [0.44, 0.56], atol=0.08)


def test_importances_are_the_variance_shares_in_any_unit():
    rows = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    y = 2 * rows[:, 0] + rows[:, 2]
    for units in ([1, 1, 1], [1e3, 1e-4, 1]):
        shares = QuantumRidge().fit(rows * units, y).feature_importances_
        np.testing.assert_allclose(shares, [0.8, 0, 0.2], atol=0.04)


def test_a_table_has_an_importance_for_each_of_its_own_columns():
    rng = np.random.default_rng(0)
    colours = rng.choice(["red", "green", "blue", "grey"], 300)
    frame = pd.DataFrame({"z": X[:, 0], "id": np.arange(300), "colour": colours, "a": X[:, 1]})
    model = TableModel(QuantumSVR()).fit(frame, 2.0 * (colours == "red") + 2 * frame["z"])
    shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert list(shares) == list(frame)
    assert shares["colour"] > shares["z"] > 0.15
    assert shares["id"] == 0
    assert shares["a"] < 0.02


@pytest.mark.parametrize("wanted", ["yacht", "aquatic_toxicity", "maternal_health"])
def test_published_tables_score_near_the_best_reference(wanted):
    [(_, task, rows, y, reference)] = (each for each in published.suite() if each[0] == wanted)
    model = TableModel(QuantumSVC() if task == "classification" else QuantumSVR())
    folds = np.arange(len(y)) % 4
    parts = [(folds != fold, folds == fold) for fold in range(4)]
    scores = [model.fit(rows[a], y[a]).score(rows[b], y[b]) for a, b in parts]
    assert np.mean(scores) > reference.catboost - 0.015
