from dataclasses import replace

import known_tables as known
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, r2_score

import qkern
from qkern.study import scoring
from qkern.study.compare import run
from qkern.study.scoring import Scorer
from qkern.tables.preparing.problem import define_problem
from qkern.tables.table import Table


@pytest.fixture
def no_rehearsal(monkeypatch):
    """It takes seconds, and does not enter the verdict."""
    monkeypatch.setattr("qkern.study.compare.run.device_answer", lambda *given: {})


def test_havlicek_data_needs_the_quantum_kernel():
    result = qkern.compare(*qkern.datasets.load("havlicek"))
    assert result.verdict == "quantum"
    assert result.models[0].family == result.models[0]["family"] == "quantum"
    assert (result.kernel.qubits, result.kernel.cheap_to_simulate) == (2, True)
    assert result.kernel.training_circuits == 400 * 401 // 2
    assert "ZZFeatureMap" in result.kernel.description
    assert {m.family for m in result.models if "Gaussian" in m.about} == {"classical"}
    assert len(result.models) == 12


@pytest.mark.usefixtures("no_rehearsal")
def test_a_table_for_trees_is_classical():
    result = qkern.compare(*known.made_for_trees(0), budget=0.4)
    assert (result.verdict, result.models[0].name) == ("classical", "Gradient boosting")


@pytest.mark.parametrize("make_table", [known.random_labels, known.linear_rule])
@pytest.mark.usefixtures("no_rehearsal")
def test_no_false_verdict(make_table):
    assert known.verdicts(make_table, 2, budget=0.4)["quantum"] == 0


def test_equal_models_are_rarely_told_apart_though_each_side_has_many_tries():
    rng, rows = np.random.default_rng(0), np.arange(200)
    scorer = Scorer(scoring.ACCURACY, rows % 2, 5, rows)

    def verdict(quantum_rate):
        quantum, classical = ([*1.0 * (rng.random((4, 1, 200)) < p)] for p in (quantum_rate, 0.7))
        return scoring.verdict(scorer.gap(quantum, classical))

    assert sum(verdict(0.7) != "no difference" for _ in range(200)) <= 2
    assert (verdict(0.99), verdict(0.3)) == ("quantum", "classical")


def test_the_interval_is_that_of_nadeau_and_bengio():
    rng, rows = np.random.default_rng(0), np.arange(100)
    quantum, classical = rng.normal(size=(2, 3, 100))
    gap = Scorer(scoring.R2, rng.normal(size=100), 5, rows).gap([quantum], [classical])
    of_one_fold = (quantum - classical).var(axis=1, ddof=1).mean() / 20
    half = stats.t(99).ppf(0.995) * np.sqrt((1 / 15 + 20 / 80) * of_one_fold)
    assert gap == pytest.approx((quantum - classical).mean() + np.array([0, -half, half]))


def test_the_quantum_models_share_the_level_and_the_default_takes_half():
    rng, rows = np.random.default_rng(0), np.arange(100)
    good, classical = rng.normal(size=(2, 1, 100))
    scorer = Scorer(scoring.R2, rng.normal(size=100), 5, rows)
    alone, poor = scorer.gap([good], [classical]), good - 9
    error = (alone.value - alone.low) / stats.t(99).isf(0.005)
    for side, share in [([good, poor, poor, poor], 1 / 2), ([poor, poor, good, poor], 1 / 6)]:
        expected = alone.value - stats.t(99).isf(0.005 * share) * error
        assert scorer.gap(side, [classical]).low == pytest.approx(expected)


def test_row_scores_average_to_scikit_learns_metrics():
    rng, rows = np.random.default_rng(0), np.arange(90)
    y, guess = rng.choice(3, (2, 90), p=[0.7, 0.2, 0.1])
    for metric, oracle in ((scoring.BALANCED_ACCURACY, balanced_accuracy_score), ("r2", r2_score)):
        scorer = Scorer(metric, y, 5, rows)
        score, low, high = scorer.interval(scorer.row_scores(guess[None]))
        assert low < score == pytest.approx(oracle(y, guess))
        assert score < high


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.usefixtures("no_rehearsal")
def test_recalling_a_twin_earns_nothing(grouped):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)).repeat(3, axis=0), rng.integers(2, size=40).repeat(3)
    options = {"groups": np.arange(120) // 3} if grouped else {}
    result = qkern.compare(X + grouped * rng.normal(0, 1e-3, X.shape), y, budget=0.3, **options)
    assert result.models[0].score < 0.8


def mixed(rng, n_rows=50):
    frame = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.choice([*"uvw"], n_rows)})
    frame["y"] = np.where(frame["a"] + (frame["b"] == "u") > 1.2, "rare", "usual")
    frame.loc[::7, "a"] = np.nan
    return frame


def test_held_out_rows_change_nothing_that_is_fitted():
    frame, held_out = mixed(np.random.default_rng(0)), np.arange(50) >= 40
    cv, *_ = run._set_up(define_problem(Table.of(frame)), 1, np.random.default_rng(0))
    frame = frame.iloc[cv.table.source.lines].reset_index(drop=True)
    frame.loc[40:, ["a", "b"]] = [1e6, "new"]
    flipped = replace(cv.data, y=np.where(held_out, 1 - cv.data.y, cv.data.y))
    other = replace(cv, table=Table.of(frame), data=flipped)
    first, second = cv.prepare(np.arange(40)), other.prepare(np.arange(40))
    np.testing.assert_array_equal(first.X[:40], second.X[:40])
    assert not np.array_equal(first.X[40:], second.X[40:])
    for spec in cv.allocation.models:
        answers = (cv.fit(spec, fold.train).predict(first.X + 0.3) for fold in (first, second))
        np.testing.assert_array_equal(*answers)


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
    result = qkern.compare(X, 3 * X[:, 50] + 100, budget=0.04)
    assert (result.metric, result.n_rows, result.n_rows_used) == ("r2", 400, 80)
    assert result.leader("classical").score > 0.99
    assert "80 of the 400 rows" in result.cuts[0]
    assert "40 of 60 columns" in result.cuts[0]


@pytest.mark.usefixtures("no_rehearsal")
def test_ridge_models_stand_in_when_the_matrix_is_too_large():
    X = np.random.default_rng(0).normal(size=(300, 2))
    with qkern.config_context(memory_budget=2e5):
        result = qkern.compare(X, X[:, 0] > X[:, 1], budget=0.2)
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


@pytest.mark.usefixtures("no_rehearsal")
def test_one_cell_and_a_constant_column_leave_the_verdict_alone():
    X, y = qkern.datasets.load("havlicek")
    X[0, 0] = 6.4
    result = qkern.compare(np.column_stack([X, np.ones(len(X))]), y, budget=0.4)
    assert result.verdict == "quantum"
    assert result.leader("quantum").score > 0.98


@pytest.mark.usefixtures("no_rehearsal")
def test_groups_never_part_equal_rows():
    rng, twins = np.random.default_rng(0), np.arange(40).repeat(4)
    X, y = rng.normal(size=(40, 4))[twins], twins % 2
    with pytest.raises(ValueError, match="share neither values nor a group"):
        qkern.compare(X, y, groups=np.arange(160) % 4)
    groups = np.where(twins < 24, np.arange(160) % 4, twins)  # one chain takes most rows
    result = qkern.compare(X, y, groups=groups, budget=0.1)
    assert max(model.score for model in result.models) < 0.75
    assert any("17 sets in all" in note for note in result.notes)


@pytest.mark.usefixtures("no_rehearsal")
def test_rows_with_no_group_are_counted_in_a_note():
    frame = pd.DataFrame({"x": np.arange(6.0), "g": [1, 1, None, 2, None, 2], "y": [0, 1] * 3})
    problem = define_problem(Table.of(frame), "y", group="g")
    assert len(set(problem.groups)) == 4
    assert "Each row with no group (2 in all) is a group of its own." in problem.notes


def test_a_number_that_is_both_a_label_and_a_position_is_refused():
    with pytest.raises(ValueError, match="a label of X, or a position"):
        qkern.compare(pd.DataFrame(np.eye(12)), [0, 1] * 6, drop=[1])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_backend_is_tried_although_one_row_alone_differs(task):
    X, backend = np.random.default_rng(0).normal(size=(30, 2)), qkern.Simulator(shots=100)
    result = qkern.compare(X, [0] + [1] * 29, task=task, budget=0.1, backend=backend)
    assert np.isfinite([result.device["score"], result.device["exact_score"]]).all()
