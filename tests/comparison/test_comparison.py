import json

import known_tables as known
import numpy as np
import pandas as pd
import published
import pytest
from known_tables import verdict_alone
from problems import problem_of_table, said

import qkern
from qkern.tables.table import Table


def scores(result):
    return {model.name: model.score for model in result.models}


def test_havlicek_data_needs_the_quantum_kernel():
    result = qkern.compare(*qkern.datasets.load("havlicek"))
    assert (result.verdict, result.equivalent, result.rows_needed) == ("quantum", False, None)
    assert result.p_value < 0.01
    assert result.models[0].family == result.models[0]["family"] == "quantum"
    assert (result.kernel.qubits, result.kernel.cheap_to_simulate) == (2, True)
    assert result.kernel.training_circuits == 400 * 401 // 2
    assert "ZZFeatureMap" in result.kernel.description
    assert [m.name for m in result.models if m.family == "quantum"] == ["Quantum SVC"]
    assert len(result.models) == 9
    added = scores(result)["Quantum SVC"] - scores(result)["Quantum SVC, unentangled"]
    assert 0 < result.entanglement["low"] < result.entanglement["value"] == pytest.approx(added)
    quantum, classical = (each for _, each in result.learning_curve.groupby("model", sort=False))
    assert classical["n_train"].tolist() == [80, 160, 320]
    assert classical["score"].is_monotonic_increasing
    assert quantum["score"].min() > 0.95
    content = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (content["seed"], content["versions"]["numpy"]) == (0, np.__version__)


@pytest.mark.usefixtures("few_models")
def test_another_pauli_map_of_the_angles_is_found():
    X = np.random.default_rng(0).uniform(0, 2 * np.pi, (200, 2))
    gram = qkern.FidelityKernel(qkern.PauliFeatureMap(("Y", "XX"), reps=3))(X, X[:2])
    result = verdict_alone(X, gram[:, 0] - gram[:, 1])
    assert (result.verdict, result.models[0].score > 0.99) == ("quantum", True)


def test_a_table_for_trees_is_classical_and_its_winner_can_be_saved(tmp_path):
    X, y = known.table(known.made_for_trees, 0)
    result = verdict_alone(X, y)
    assert (result.verdict, result.models[0].name) == ("classical", "Gradient boosting")
    qkern.save(result.winner, tmp_path / "m")
    new, truth = known.table(known.made_for_trees, 1)
    assert (qkern.load(tmp_path / "m").predict(new) == truth).mean() > 0.95


@pytest.mark.usefixtures("few_models")
def test_repeats_that_chance_explains_are_no_leak():
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(300, 2))
    result = verdict_alone(flags, flags[:, 0] ^ flags[:, 1])
    assert result.verdict == "no difference"
    assert result.leader("quantum").score == result.leader("classical").score == 1
    levels = np.indices((4, 4)).reshape(2, -1).T.repeat(6, axis=0)
    y = rng.normal(size=(4, 4))[*levels.T] + rng.normal(0, 0.05, 96)
    assert verdict_alone(levels, y).leader("classical").score > 0.98


@pytest.mark.usefixtures("few_models")
@pytest.mark.parametrize("kind", ["cosines", "parity"])
def test_what_product_states_can_learn_is_classical(kind):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2 * np.pi, (200, 4)) if kind == "cosines" else rng.integers(2, size=(200, 9))
    y = np.cos(X * (1 if kind == "cosines" else np.pi)).prod(axis=1) > 0
    result = verdict_alone(X, y, cv=3)
    assert result.verdict != "quantum"
    assert (result.models[0].name, result.models[0].family) == ("Periodic SVC", "classical")
    assert result.models[0].score > 0.85


@pytest.mark.usefixtures("few_models")
def test_a_series_is_tested_on_its_future_and_a_sorted_file_keeps_its_score():
    rng = np.random.default_rng(0)
    walks, labels = rng.normal(size=(300, 4)).cumsum(axis=0), np.arange(300) // 15 % 2
    result = verdict_alone(walks, labels)
    assert result.models[0].score < 0.7
    assert result.predictions["fold"].is_monotonic_increasing
    assert "follow the order" in str(result.folds)
    X = rng.normal(size=(60, 3))
    y = X[:, 0] + X[:, 1] > 0
    orders = np.arange(60), np.argsort(y), np.argsort(X[:, 0])
    first, *others = (scores(verdict_alone(X[rows], y[rows], cv=2)) for rows in orders)
    assert all(each == pytest.approx(first) for each in others)


@pytest.mark.usefixtures("few_models")
def test_stock_prices_do_not_predict_their_future():
    frame = pd.read_csv(published.path("suite/stock.csv"))
    assert verdict_alone(frame.iloc[:, :-1], frame.iloc[:, -1], budget=0.1).models[0].score < 0.5


@pytest.mark.usefixtures("few_models")
def test_an_id_is_the_group_and_a_leak_and_stray_labels_are_named():
    rng, ids = np.random.default_rng(0), np.arange(150) // 5
    frame = pd.DataFrame(rng.normal(size=(30, 3))[ids] + rng.normal(0, 0.01, (150, 3))).add_prefix(
        "x"
    )
    frame, y = frame.assign(patient_id=ids), np.where(rng.permutation(30)[ids] % 2, "yes", "no")
    typed = np.where(np.isin(np.arange(150), [3, 77]), np.char.title(y), y)
    with pytest.warns(qkern.DataWarning):
        result = verdict_alone(frame, typed)
    assert (result.metric, result.leaks) == ("accuracy", [])
    assert result.models[0].score < 0.8
    assert "patient_id" in str(result.folds)
    assert "'Yes'" in str(result.notes) or "'No'" in str(result.notes)
    assert set(result.model.classes_) == {"no", "yes"}
    with pytest.warns(qkern.DataWarning, match="batch"):
        result = qkern.compare(frame[["x0"]].assign(batch=np.char.add("study-", y))[::3], y[::3])
    assert "'batch'" in str(result).partition("Verdict:")[2].partition("\n\n")[0]


@pytest.mark.usefixtures("few_models")
@pytest.mark.parametrize("labels", [[1, 2, 3], [True, False], [10.0, 2.0], [0.5, 1.5], ["b", "a"]])
def test_models_give_the_users_own_labels(labels):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = np.take(labels, np.argsort(np.argsort(X[:, 0])) * len(labels) // 30)
    result = verdict_alone(X, y, groups=np.arange(30) // 2, cv=2)
    held_out = result.predictions["Quantum SVC"].to_numpy()
    for found in (result.model.predict(X), result.best.model.predict(result.best.X), held_out):
        assert set(found) == set(labels)
    assert result.model.predict(X).dtype.kind in (y.dtype.kind, "O")
    assert (result.model.predict(X) == y).mean() > 0.8


@pytest.mark.usefixtures("few_models")
def test_ignorance_does_not_read_as_equality():
    frame = pd.read_csv(published.path("suite/pc1.csv"))
    result = verdict_alone(frame.iloc[:, :-1], frame.iloc[:, -1], budget=0.15)
    assert (result.verdict, result.equivalent) == ("no difference", False)
    assert "too close to call" in result.headline
    assert result.rows_needed > result.n_rows
    assert f"{result.rows_needed:,} rows" in result.evidence()
    assert f"gain at most {result.gap.high:.3f}" in result.evidence()


@pytest.mark.usefixtures("few_models")
def test_a_sample_trains_and_all_rows_test_so_equivalence_can_be_shown():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    result = verdict_alone(X + np.sign(X[:, :1]), X[:, 0] > 0, budget=0.05)
    assert (result.n_rows_used, result.n_rows_tested) == (100, 4000)
    assert result.predictions["row"].tolist() == list(range(4000))
    assert (result.verdict, result.equivalent, result.rows_needed) == ("no difference", True, None)
    assert "equivalent within the margin of 0.01" in result.headline


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.usefixtures("few_models")
def test_recalling_a_twin_earns_nothing(grouped):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)).repeat(3, axis=0), rng.integers(2, size=40).repeat(3)
    options = {"groups": np.arange(120) // 3} if grouped else {}
    result = verdict_alone(X + grouped * rng.normal(0, 1e-3, X.shape), y, budget=0.3, **options)
    assert result.models[0].score < 0.8


def mixed(rng, n_rows=50):
    frame = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.choice([*"uvw"], n_rows)})
    frame["y"] = np.where(frame["a"] + (frame["b"] == "u") > 1.2, "rare", "usual")
    frame.loc[::7, "a"] = np.nan
    return frame


def test_held_out_rows_change_nothing_that_is_fitted():
    frame, fold = mixed(np.random.default_rng(0)), [(np.arange(35), np.arange(35, 50))]
    other = frame.copy()
    other.loc[42:, ["a", "b"]] = [1e6, "new"]
    other.loc[35:, "y"] = np.roll(frame["y"][35:], 1)
    first, second = (
        verdict_alone(each[["a", "b"]], each["y"], cv=fold, scoring="roc_auc").predictions
        for each in (frame, other)
    )
    shared = second.columns.intersection(first.columns)
    assert len(shared) == 3 + 9
    pd.testing.assert_frame_equal(first[shared][:7], second[shared][:7])
    assert not first[shared][7:].equals(second[shared][7:])


@pytest.mark.usefixtures("few_models")
def test_a_dataframe_with_text_gaps_and_skewed_classes():
    frame = mixed(np.random.default_rng(0), 80)
    frame.loc[3, "y"] = None
    with qkern.config_context(n_threads=2):
        result = qkern.compare(frame[["a", "b"]], frame["y"], budget=0.3)
    assert (result.metric, result.n_rows) == ("balanced_accuracy", 79)
    assert next(m.score for m in result.models if m.name == "Majority class") == pytest.approx(0.5)
    assert result.models[0].score > 0.8
    assert "no target" in str(result)
    with qkern.config_context(n_threads=1):
        assert result == qkern.compare(frame[["a", "b"]], frame["y"], budget=0.3)


def test_a_continuous_target_on_more_rows_and_columns_than_the_budget_allows():
    X = np.random.default_rng(0).normal(size=(400, 60))
    result = verdict_alone(X, 3 * X[:, 50] + 100, budget=0.04, cv=2)
    assert (result.metric, result.n_rows, result.n_rows_used) == ("r2", 400, 80)
    assert result.leader("classical").score > 0.99
    assert "80 of the 400 rows" in result.cuts[0]
    assert "40 of 60 columns" in result.cuts[0]


@pytest.mark.usefixtures("few_models")
def test_ridge_models_stand_in_when_the_matrix_is_too_large():
    X = np.random.default_rng(0).normal(size=(300, 2))
    with qkern.config_context(memory_budget=2e5):
        result = verdict_alone(X, X[:, 0] > X[:, 1], budget=0.2)
    assert isinstance(result.best.model, qkern.QuantumRidgeClassifier)
    assert result.leader("quantum").score > 0.9
    assert "would not fit in memory" in result.cuts[-1]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.eye(4), [0, 1, 0, 1], "at least 10 rows"),
        (np.eye(12), [0, 1], "12 rows, so the target needs as many"),
        (np.arange(808.0).reshape(-1, 2) ** 0.5, [f"c{i // 4}" for i in range(404)], "101 classes"),
        (np.eye(12), [1] * 12, "only one class"),
        (np.ones((12, 2)), [0, 1] * 6, "No column is left"),
        (np.ones(12), [0, 1] * 6, "rows and columns"),
    ],
)
def test_refusals(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        qkern.compare(X, y)


@pytest.mark.usefixtures("few_models")
def test_one_cell_and_a_constant_column_leave_the_verdict_alone():
    X, y = qkern.datasets.load("havlicek")
    X[0, 0] = 6.4
    result = verdict_alone(np.column_stack([X, np.ones(len(X))]), y, budget=0.4)
    assert result.verdict == "quantum"
    assert result.leader("quantum").score > 0.98


@pytest.mark.usefixtures("few_models")
def test_groups_never_part_equal_rows():
    rng, twins = np.random.default_rng(0), np.arange(40).repeat(4)
    X, y = rng.normal(size=(40, 4))[twins], twins % 2
    with pytest.raises(ValueError, match="share neither values nor a group"):
        qkern.compare(X, y, groups=np.arange(160) % 4)
    groups = np.where(twins < 24, np.arange(160) % 4, twins)  # one chain takes most rows
    result = verdict_alone(X, y, groups=groups, budget=0.1)
    assert max(model.score for model in result.models) < 0.75
    assert any("17 sets in all" in note for note in result.folds)


def test_rows_with_no_group_are_counted_in_a_note():
    frame = pd.DataFrame({"x": np.arange(6.0), "g": [1, 1, None, 2, None, 2], "y": [0, 1] * 3})
    problem = problem_of_table(Table.of(frame), "y", groups="g")
    assert len(set(problem.groups)) == 4
    assert "Each row with no group (2 in all) is a group of its own." in said(problem.remarks)


def test_a_number_that_is_both_a_label_and_a_position_is_refused():
    with pytest.raises(ValueError, match="a label of X, or a position"):
        qkern.compare(pd.DataFrame(np.eye(12)), [0, 1] * 6, drop=[1])


@pytest.mark.usefixtures("few_models")
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_backend_is_tried_although_one_row_alone_differs(task):
    X, backend = np.random.default_rng(0).normal(size=(30, 2)), qkern.Simulator(shots=100)
    result = qkern.compare(X, [0] + [1] * 29, task=task, budget=0.1, backend=backend)
    assert np.isfinite([result.device["score"], result.device["exact_score"]]).all()


def test_the_interval_on_a_long_table_is_narrow(few_models):
    frame = pd.read_csv(published.path("tables/HTRU_2.csv"))
    result = verdict_alone(frame.drop(columns="class"), frame["class"])
    assert len(result.fold_scores) == 10
    assert len(result.predictions) == len(frame)
    assert result.gap.high - result.gap.low < 0.033
