import pickle

import numpy as np
import pandas as pd
import published
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit_aer import AerSimulator
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine, make_blobs, make_friedman1
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR

from qkern import (
    AngleFeatureMap,
    BudgetError,
    FidelityKernel,
    GaussianKernel,
    IQPFeatureMap,
    Nystroem,
    ProjectedKernel,
    QiskitBackend,
    QuantumRidgeClassifier,
    QuantumSVC,
    QuantumSVR,
    Simulator,
    TooLargeError,
    TrainedKernel,
    ZZFeatureMap,
    datasets,
)
from qkern.learning.data import TrainingData
from qkern.learning.select import Family
from qkern.models import defaults
from qkern.models.svm.grid import SVMGrid
from qkern.models.svm.validation import CrossValidation


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, {0: 3.0, 1: 0.5}])
def test_a_given_kernel_and_c_give_scikit_learns_svc(n_classes, class_weight):
    X, y = make_blobs(150, centers=n_classes, cluster_std=4, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 150)
    settings = {"C": 2.0, "class_weight": class_weight}
    ours = QuantumSVC(GaussianKernel(3.0), **settings).fit(X, y, weights)
    theirs = SVC(kernel=GaussianKernel(3.0), **settings).fit(X, y, weights)
    new = np.random.default_rng(1).uniform(-12, 12, (3000, 2))
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    if n_classes == 2:
        np.testing.assert_allclose(ours.decision_function(new), theirs.decision_function(new))
    assert ours.C_ == 2.0
    assert not hasattr(ours, "cv_results_")


def test_a_given_kernel_c_and_epsilon_give_scikit_learns_svr():
    X, y = make_friedman1(120, random_state=0)
    ours = QuantumSVR(GaussianKernel(1.0), C=20.0, epsilon=0.3).fit(X, y)
    theirs = SVR(gamma=0.5, C=20.0, epsilon=0.3).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.02)


def test_the_original_points_of_havlicek():
    X, y, X_test, y_test = published.havlicek()
    assert QuantumSVC(FidelityKernel(ZZFeatureMap()), C=1).fit(X, y).score(X_test, y_test) == 1


def test_the_default_model_reaches_the_papers_accuracy_on_its_points():
    scores = []
    for depth in (None, 0, 1, 2, 3, 4):  # the kernel experiment's set, and the variational ones
        X, y, X_test, y_test = published.havlicek(depth)
        scores.append(QuantumSVC().fit(X, y).score(X_test, y_test))
    assert scores[0] >= 0.994
    assert np.mean(scores[1:]) >= 0.994


def test_the_published_iqp_scores():
    verified = pd.read_csv(published.path("bowles/verified.csv"))
    settings = pd.read_csv(published.path("bowles/published.csv"))
    settings = settings[settings["model"] == "IQPKernelClassifier"].set_index("task")
    tasks = verified["task"][verified["iqp_train_and_test_exact"]]
    assert len(tasks) == 16
    for task in tasks:
        stated = dict(item.split("=") for item in settings.loc[task, "hyperparameters"].split(";"))
        kernel = FidelityKernel(IQPFeatureMap(int(stated["repeats"])))
        model = make_pipeline(
            MinMaxScaler((-np.pi / 2, np.pi / 2)), QuantumSVC(kernel, C=float(stated["C"]))
        )
        X, y, X_test, y_test = published.bowles(task)
        scores = model.fit(X, y).score(X, y), model.score(X_test, y_test)
        expected = settings.loc[task, ["train_accuracy", "test_accuracy"]].to_numpy(float)
        np.testing.assert_allclose(scores, expected, atol=1e-6, err_msg=task)


def test_one_default_serves_raw_columns_angles_and_intricate_boundaries():
    board = np.random.default_rng(0).uniform(0, 400, (900, 2))
    for (X, y), least in [
        (load_wine(return_X_y=True), 0.95),
        (datasets.make_havlicek(200, random_state=3), 0.98),
        ((board, (board // 100).sum(axis=1) % 2), 0.9),
    ]:
        X, X_test, y, y_test = train_test_split(X, y, random_state=0)
        assert QuantumSVC().fit(X, y).score(X_test, y_test) >= least


def test_outliers_neither_flatten_a_column_nor_wrap_round():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[::20, 0] = -9999
    y = X[:, 0] + X[:, 1] > 0
    model = QuantumSVC().fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95
    assert not model.predict([[far, 0, 0] for far in -np.geomspace(10, 1e6, 50)]).any()


def test_the_regressor_follows_a_wave_in_one_column():
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = X[:, 0] + np.sin(2 * X[:, 1])
    assert QuantumSVR().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.93


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_the_regressor_takes_targets_of_any_scale(scale):
    X, y = make_friedman1(400, n_features=5, random_state=0)
    model = QuantumSVR().fit(X[:300] * 1000, (y[:300] + 1e4) * scale)
    assert model.score(X[300:] * 1000, (y[300:] + 1e4) * scale) > 0.97


def test_a_constant_target_is_predicted():
    X = np.random.default_rng(0).normal(size=(20, 2))
    np.testing.assert_allclose(QuantumSVR().fit(X, np.full(20, 3.0)).predict(X), 3)


@pytest.mark.parametrize(
    ("kind", "method"), [(QuantumSVC, "decision_function"), (QuantumSVR, "predict")]
)
def test_the_chosen_kernel_keeps_its_scaling_through_clone(kind, method):
    X, y = load_wine(return_X_y=True)
    order = np.lexsort(X.T[::-1])  # a tuned model sorts its rows, and the solver's end follows that
    X, y = X[order], y[order]
    tuned = kind().fit(X, y)
    again = kind(clone(tuned.kernel_), C=tuned.C_).fit(X, y)
    np.testing.assert_allclose(getattr(again, method)(X), getattr(tuned, method)(X), atol=1e-12)


@pytest.mark.parametrize("kind", [QuantumSVC, QuantumSVR, QuantumRidgeClassifier])
@pytest.mark.parametrize("weights", [None, "auto"])
def test_the_fitted_kernel_names_its_features(kind, weights):
    X, y = load_iris(return_X_y=True, as_frame=True)
    kernel = ProjectedKernel(observables=("X", "Y"), weights=weights)
    fitted = kind(kernel).fit(X[::3], y[::3]).kernel_
    names = fitted.get_feature_names_out()
    assert list(names) == [f"{letter}{qubit}" for qubit in range(4) for letter in "XY"]
    assert fitted.transform(X).shape == (150, len(names))


def test_the_default_kernel_names_its_features():
    X = np.random.default_rng(0).normal(size=(80, 3))
    kernel = QuantumSVR().fit(X, np.sin(2 * X[:, 0])).kernel_
    assert len(kernel.get_feature_names_out()) == len(kernel.weights) == 6


def test_what_is_given_is_not_tuned():
    X, y = load_iris(return_X_y=True)
    assert {p["C"] for p in QuantumSVC(C=7.0).fit(X, y).cv_results_["params"]} == {7.0}
    kernel = FidelityKernel(ZZFeatureMap(bandwidth=0.1))
    model = QuantumSVC(kernel).fit(X, y)
    np.testing.assert_array_equal(model.kernel_(X), kernel(X))
    assert len(model.cv_results_["params"]) == 4


@given(st.integers(0, 2**32), st.integers(8, 60), st.sampled_from([0, 2, 4]))
def test_cross_validation_gives_libsvms_held_out_values(seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n_rows, 4)), rng.uniform(0.5, 2, n_rows)
    y = np.arange(n_rows) % n_classes if n_classes else rng.normal(500, 100, n_rows)
    data = TrainingData.of(X, y, "classification" if n_classes else "regression", weights)
    train, test, kernel = np.arange(3, n_rows), np.arange(3), GaussianKernel(1.0)
    grid = SVMGrid.of(data, epsilon=20.0)
    outputs = CrossValidation(grid, data, [(train, test)]).held_out(kernel(X))
    for C, ours in zip(grid.Cs, outputs[:, test], strict=True):
        model = QuantumSVC(kernel, C=C) if n_classes else QuantumSVR(kernel, C=C, epsilon=20.0)
        model.fit(X[train], y[train], weights[train])
        theirs = model.decision_function(X[test]) if n_classes else model.predict(X[test])
        if n_classes > 2:  # a margin within the tolerance of 0 can move a vote
            ours, theirs = np.sort(ours), np.sort(theirs)
        np.testing.assert_allclose(ours, theirs, atol=0.01 * grid.unit)


def test_prediction_evaluates_support_vectors_only(monkeypatch):
    X, y = load_iris(return_X_y=True)
    model, sizes, job = QuantumSVC().fit(X, y), [], FidelityKernel.make_job
    monkeypatch.setattr(
        FidelityKernel, "make_job", lambda k, A, B: sizes.append(len(B)) or job(k, A, B)
    )
    model.predict(X)
    assert sizes == [len(model.support_)]
    assert len(model.support_) < 100


def test_a_grid_over_nested_parameters_scores_as_hand_built_models():
    X, y = load_wine(return_X_y=True)
    grid = {"quantumsvc__kernel__feature_map__bandwidth": [0.2, 3.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), QuantumSVC(C=1)), grid, cv=3).fit(X, y)
    for bandwidth, score in zip([0.2, 3.0], search.cv_results_["mean_test_score"], strict=True):
        kernel = FidelityKernel(IQPFeatureMap(entanglement="linear", bandwidth=bandwidth))
        model = make_pipeline(StandardScaler(), QuantumSVC(kernel, C=1))
        assert score == pytest.approx(cross_val_score(model, X, y, cv=3).mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_calibrated(n_classes):
    X, y = make_blobs(2500, centers=np.eye(n_classes) * 1.5, random_state=0)
    model = QuantumSVC(probability=True).fit(X[:500], y[:500])
    probabilities = model.predict_proba(X[500:])
    accuracy = model.score(X[500:], y[500:])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    platt = CalibratedClassifierCV(SVC(kernel="precomputed", C=model.C_), ensemble=False)
    platt.fit(model.kernel_(X[:500]), y[:500])
    theirs = platt.predict_proba(model.kernel_(X[500:], X[:500]))
    assert log_loss(y[500:], probabilities) < log_loss(y[500:], theirs) + 0.01
    assert not hasattr(QuantumSVC(), "predict_proba")


def test_weights_count_as_rows():
    X, y = make_blobs([190, 10], centers=[[0, 0], [1.5, 1.5]], random_state=0)
    plain, balanced = (QuantumSVC(class_weight=w).fit(X, y) for w in (None, "balanced"))
    rare = np.random.default_rng(0).normal(1.5, 1, (500, 2))
    assert balanced.predict(rare).mean() > plain.predict(rare).mean() + 0.3
    dropped = QuantumSVC().fit(X, y, sample_weight=np.arange(200) >= 50)
    expected = QuantumSVC().fit(X[50:], y[50:])
    np.testing.assert_allclose(dropped.decision_function(X), expected.decision_function(X))
    np.testing.assert_array_equal(X[dropped.support_], dropped.support_vectors_)


@pytest.mark.parametrize(
    "kernel",
    [FidelityKernel(), ProjectedKernel(gamma=0.5), Nystroem(FidelityKernel(), 12)],
    ids=str,
)
def test_standard_errors_match_the_spread_of_repeated_runs(kernel):
    X, y = datasets.make_havlicek(46, random_state=0)
    model = QuantumSVC(kernel, C=1).fit(X[6:], y[6:])
    assert not model.decision_std(X[:6]).any()
    measured = getattr(model.kernel_, "kernel_", model.kernel_)
    runs = []
    for seed in range(150):
        measured.set_params(backend=Simulator(shots=2000, random_state=seed))
        runs.append(model.decision_function(X[:6]))
    ratios = model.decision_std(X[:6]) / np.std(runs, axis=0)
    np.testing.assert_allclose(ratios, 1, atol=0.25)


def test_a_sampled_matrix_is_repaired_and_still_classifies():
    X, y = load_iris(return_X_y=True)
    kernel = QuantumSVC().fit(X, y).kernel_.set_params(backend=Simulator(shots=200, random_state=0))
    repaired, raw = (QuantumSVC(kernel, C=3, repair=r).fit(X[::2], y[::2]) for r in (True, False))
    assert repaired.score(X[1::2], y[1::2]) > 0.85
    assert not np.allclose(repaired.decision_function(X), raw.decision_function(X))
    errors = repaired.decision_std(X)
    assert errors.shape == (150, 3)
    assert errors.min() > 0


@pytest.mark.parametrize("wrap", [TrainedKernel, Nystroem])
def test_a_devices_budget_covers_the_kernels_own_fit_too(wrap):
    X, y = datasets.make_havlicek(8, random_state=0)
    kernel = wrap(FidelityKernel(backend=QiskitBackend(AerSimulator(), shots=10)))
    model = QuantumSVC(kernel, C=1)
    needed = model.plan(X, y).shots
    assert needed > kernel.plan_fit(X).shots > 0
    model.set_params(kernel__kernel__backend__max_executions=needed - 1)
    with pytest.raises(BudgetError):
        model.fit(X, y)
    assert model.plan(X, y).shots == needed


def test_too_many_rows_are_refused_before_tuning():
    with pytest.raises(TooLargeError, match="QuantumRidgeClassifier"):
        QuantumSVC().fit(np.zeros((1_000_000, 1)), np.arange(1_000_000) % 2)


@pytest.mark.parametrize("kind", [QuantumSVC, QuantumRidgeClassifier])
@pytest.mark.parametrize(
    "change", ["one far cell", "one huge cell", "a constant column", "2π more"]
)
def test_no_single_cell_switches_the_raw_map_off(kind, change):
    X, y = datasets.make_havlicek(300, random_state=1)
    X[0, 0] = {"one far cell": 6.4, "one huge cell": 1e200, "2π more": 13}.get(change, X[0, 0])
    X = np.column_stack([np.full(300, 3.0), X]) if change == "a constant column" else X
    assert kind().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.97


def test_the_prepared_support_is_never_stale_and_never_saved(tmp_path):
    X, y = datasets.make_havlicek(40, random_state=0)
    model = QuantumSVC(FidelityKernel(ZZFeatureMap()), C=1).fit(X, y)
    size = len(pickle.dumps(model))
    for change in ({}, {"feature_map__bandwidth": 0.5}, {"backend__precision": "single"}):
        model.kernel_.set_params(**change)
        expected = model.kernel_(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
        for _ in range(2):
            np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)
        assert change or len(pickle.dumps(model)) == size


def test_a_new_family_of_kernels_needs_only_its_place_in_the_list(monkeypatch):
    def parity(X, standard):
        return Family([FidelityKernel(AngleFeatureMap(bandwidth=np.pi / 50))], 1)

    X = np.random.default_rng(0).uniform(0, 3000, (150, 1))
    y = np.cos(X[:, 0] * np.pi / 50) > 0
    monkeypatch.setattr(defaults, "FAMILIES", [*defaults.FAMILIES, parity])
    assert QuantumSVC().fit(X[:75], y[:75]).score(X[75:], y[75:]) > 0.85


def test_a_refit_replaces_only_the_fitted_attributes():
    rows = np.random.default_rng(0).normal(size=(40, 2))
    labels = rows[:, 0] > 0
    kernel = FidelityKernel()
    with config_context(enable_metadata_routing=True):
        model = QuantumSVC(kernel, probability=True).set_fit_request(sample_weight=True)
        model.fit(pd.DataFrame(rows, columns=["a", "b"]), labels)
        model.note = "the user's own"
        model.set_params(C=1.0, probability=False).fit(rows, labels)
        assert model.get_metadata_routing().fit.requests["sample_weight"] is True
    assert model.kernel is kernel
    assert model.note == "the user's own"
    for stale in ("cv_results_", "best_index_", "temperature_", "feature_names_in_"):
        assert not hasattr(model, stale)
