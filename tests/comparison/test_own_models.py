"""A comparison with the user's own models, metric, folds, test set and tables."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import published
import pytest
from known_tables import verdict_alone
from problems import problem_and_test_set
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import Bunch

import qkern
from qkern.comparison.across import across
from qkern.comparison.candidates import KernelsOfKind
from qkern.comparison.user_models import user_contestants
from qkern.evaluation.entanglement import entangles, unentangled
from qkern.evaluation.intervals import Interval
from qkern.evaluation.metrics import Metric

pytestmark = pytest.mark.usefixtures("few_models")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = 1 * (X[:, 0] + 0.7 * RNG.normal(size=60) > 0)
RING = qkern.FidelityKernel(qkern.IQPFeatureMap())


def by_name(result):
    return {model.name: model for model in result.models}


def test_the_covariant_map_gets_its_columns_in_their_own_order():
    rows, y = published.labelled("covariant/dataset_graph7.csv")
    frame = pd.DataFrame(rows, columns=[*"nmlkjihgfedcba"])
    edges = [(0, 2), (3, 4), (2, 5), (1, 4), (2, 3), (4, 6)]
    result = verdict_alone(frame, y, models={"map": qkern.CovariantFeatureMap(edges)}, cv=3)
    assert (by_name(result)["map"].score, by_name(result)["map"].family) == (1, "quantum")
    assert result.entanglement["twin"] == "map, unentangled"
    assert result.model.score(frame[sorted(frame)], y) == 1


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (SVC(), False),
        (SVC(kernel=RING), True),
        (SVC(kernel=lambda a, b, kernel=RING: kernel(a, b)), True),
        (qkern.QuantumSVC(qkern.FidelityKernel(zz_feature_map(2))), True),
        (qkern.QuantumSVC(qkern.FidelityKernel(qkern.AngleFeatureMap())), False),
        (qkern.QuantumSVC(qkern.FidelityKernel(qkern.ReuploadingFeatureMap(reps=1))), False),
        (qkern.QuantumSVC(qkern.TrainedKernel(max_iter=2)), True),
        (
            qkern.QuantumSVC(
                qkern.TrainedKernel(RING.but(feature_map=qkern.ReuploadingFeatureMap()))
            ),
            True,
        ),
        (make_pipeline(qkern.ProjectedKernel(observables=["X", "ZZ"]), LogisticRegression()), True),
        (GridSearchCV(qkern.QuantumSVC(C=1), {"kernel": [RING]}, cv=2), True),
        (qkern.VariationalClassifier(qkern.AngleFeatureMap(), max_iter=2, n_restarts=0), True),
        (qkern.RBFNetworkClassifier(), False),
    ],
)
def test_a_model_is_quantum_if_it_entangles_and_its_twin_does_not(model, expected):
    assert entangles(model.fit(X[:20], Y[:20]), X[:20]) is expected
    if "lambda" not in repr(model):
        assert not entangles(unentangled(model, X).fit(X[:20], Y[:20]), X[:20])


def controlled(first, last=None, width=2):
    """Both columns turn qubit 1, under the control of qubit 0."""
    x, circuit = ParameterVector("x", 2), QuantumCircuit(width)
    getattr(circuit, first)(0)
    circuit.cry(1.5 * x[0] * x[1], 0, 1)
    if last:
        getattr(circuit, last)(1, 0)
    return circuit


@pytest.mark.parametrize(
    ("kernel", "rows", "expected"),
    [
        (qkern.FidelityKernel(controlled("x")), X, False),
        (qkern.FidelityKernel(controlled("x", width=40)), X, False),
        (qkern.FidelityKernel(controlled("x", "cx")), X, False),
        (qkern.ProjectedKernel(controlled("x", "cx")), X, True),
        (qkern.ProjectedKernel(controlled("x", "swap")), X, False),
        (qkern.FidelityKernel(controlled("h")), X, True),
        (qkern.FidelityKernel(controlled("h")), X * [1, 0], False),
        (qkern.FidelityKernel(qkern.CovariantFeatureMap(theta=0)), np.hstack([X, X]), True),
    ],
)
def test_the_states_decide_and_not_the_gates(kernel, rows, expected):
    assert entangles(qkern.QuantumSVC(kernel, C=1).fit(rows, Y), rows) is expected


def test_a_circuit_of_product_states_wins_for_the_classical_side():
    rows = np.random.default_rng(0).uniform(0, 6.28, (80, 2))
    y = np.cos(1.5 * rows.prod(axis=1)) > 0
    best = verdict_alone(rows, y, models={"mine": controlled("x")}, cv=2).models[0]
    assert (best.name, best.family) == ("mine", "classical")


def test_a_circuit_takes_the_columns_of_its_parameters_names():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("signal") / 2 + Parameter("noise") / 1000, 0)
    frame, kernel = pd.DataFrame(X, columns=["signal", "noise"]), qkern.FidelityKernel(circuit)
    models = {"circuit": circuit, "kernel": kernel, "svc": SVC(kernel=kernel)}
    found = by_name(verdict_alone(frame, X[:, 0] > 0, models=models, cv=2))
    assert min(found[name].score for name in models) > 0.8


def test_a_circuit_out_of_reach_gets_no_false_twin():
    rows, y = qkern.datasets.make_havlicek(40, random_state=0)
    kernel = qkern.FidelityKernel()
    result = verdict_alone(
        rows + 9, y, models={"f": SVC(kernel=lambda a, b: kernel(a - 9, b - 9))}, cv=2
    )
    assert (result.models[0].name, result.models[0].family) == ("f", "quantum")
    assert "f, unentangled" not in by_name(result)
    assert "what entanglement adds there is unknown" in result.notes[-1]


def test_a_twins_kernel_is_that_of_the_same_circuit_without_its_pairs():
    twin = unentangled(qkern.FidelityKernel(qkern.ZZFeatureMap()), X)
    np.testing.assert_allclose(twin(X), qkern.FidelityKernel(qkern.ZFeatureMap())(X), atol=1e-12)


@pytest.mark.parametrize(
    ("scoring", "cv"),
    [
        ("roc_auc", KFold(3)),
        ("neg_log_loss", ShuffleSplit(3, test_size=0.4, random_state=0)),
        (
            metrics.make_scorer(metrics.f1_score, pos_label=0),
            PredefinedSplit(np.arange(60) % 3 - 1),
        ),
    ],
)
def test_fold_scores_are_those_of_cross_val_score(scoring, cv):
    mine = make_pipeline(StandardScaler(), LogisticRegression())
    result = verdict_alone(X, Y, models={"mine": mine}, scoring=scoring, cv=cv)
    expected = cross_val_score(mine, X, Y, scoring=scoring, cv=cv)
    np.testing.assert_allclose(result.fold_scores["mine"], expected, rtol=1e-6)
    assert result.n_folds == len(expected)
    if scoring == "roc_auc":
        for name, model in by_name(result).items():
            assert model.low <= model.score == pytest.approx(within_folds(result, name, Y))


def within_folds(result, name, y):
    folds = [(y[own["row"]], own[name]) for _, own in result.predictions.groupby("fold")]
    pairs = [(metrics.roc_auc_score(t, s), len(t) * t.var()) for t, s in folds if t.var()]
    return np.average([score for score, _ in pairs], weights=[weight for _, weight in pairs])


def test_rows_are_ranked_within_folds_that_differ_in_prevalence():
    rng, groups = np.random.default_rng(0), np.arange(5).repeat(24)
    y = 1 * (np.tile(np.arange(24), 5) < np.array([0, 3, 8, 16, 21])[groups])
    rows = rng.normal(size=(120, 2))
    rows[:, 0] += 1.5 * (y - (np.bincount(groups, y) / 24)[groups])
    result = verdict_alone(rows, y, groups=groups, scoring="auc")
    for name, model in by_name(result).items():
        assert model.score == pytest.approx(within_folds(result, name, y))
    assert result.models[0].score > 0.7
    assert "within each fold" in result.folds[-1]
    assert qkern.rehearse(rows, y, groups=groups, scoring="auc").exact_score > 0.7


def test_folds_of_one_class_each_are_ranked_together():
    result = verdict_alone(X, Y, groups=Y + 2 * (np.arange(60) % 2), scoring="auc")
    best, found = result.models[0], result.predictions
    assert best.score == pytest.approx(metrics.roc_auc_score(Y[found["row"]], found[best.name]))
    assert "ranked together" in result.folds[-1]


PRECISION = partial(metrics.average_precision_score, pos_label="disease")


@pytest.mark.parametrize(
    ("labels", "scoring", "function"),
    [
        ([2, 1], "auc", metrics.roc_auc_score),
        ([2, 1], "ap", metrics.average_precision_score),
        ([2, 1], "brier", metrics.brier_score_loss),
        (
            ["healthy", "disease"],
            metrics.make_scorer(
                PRECISION.func, response_method="predict_proba", **PRECISION.keywords
            ),
            PRECISION,
        ),
    ],
)
def test_scikit_learn_gets_the_score_from_the_predictions(labels, scoring, function):
    y = np.take(labels, Y[:40])
    result = verdict_alone(
        X[:40], y, models={"decisions": SVC()} if scoring == "ap" else {}, scoring=scoring, cv=2
    )
    for name, model in by_name(result).items():
        found = function(y[result.predictions["row"]], result.predictions[name])
        assert abs(model.score) == pytest.approx(found), name


def test_a_matrix_follows_the_rows_past_those_with_no_target():
    rows, y = qkern.datasets.make_havlicek(60, random_state=0)
    y, kernel = np.where(np.arange(60) % 10, y, np.nan), qkern.FidelityKernel()
    models = {"measured": kernel(rows), "noise": np.eye(60), "circuit": kernel}
    with pytest.warns(qkern.DataWarning):
        result = verdict_alone(rows, y, models=models, families={"noise": "classical"}, cv=3)
    assert set(result.predictions["row"]) == set(np.flatnonzero(np.isfinite(y)))
    found = by_name(result)
    assert (found["measured"].family, found["noise"].family) == ("quantum", "classical")
    assert min(found["measured"].score, found["circuit"].score) > 0.9 > found["noise"].score


def test_a_test_set_scores_models_that_were_fitted_once():
    frame = pd.DataFrame(
        {"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")}, RNG.permutation(60)
    )
    y = 1000 * (X[:, 0] + (X[:, 1] > 0)) + RNG.normal(0, 100, 60)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    mine, gram = make_pipeline(columns, LinearRegression()), qkern.GaussianKernel()(X, X[:40])
    models, test = {"mine": mine, "matrix": gram}, (frame[40:], y[40:])
    result = verdict_alone(frame[:40], y[:40], models=models, scoring="mae", test=test)
    expected = mine.fit(frame[:40], y[:40]).predict(frame[40:])
    np.testing.assert_allclose(result.predictions["mine"], expected)
    assert by_name(result)["mine"].score == pytest.approx(-np.abs(expected - y[40:]).mean())
    assert by_name(result)["matrix"].score > 0.6 * by_name(result)["Mean"].score
    assert result.margin == pytest.approx(np.abs(y[:40] - y[:40].mean()).mean() / 100)
    assert (result.n_rows, result.n_rows_tested, result.has_test_set) == (40, 20, True)


LEAKY = pd.DataFrame({"id": np.argsort(np.argsort(Y)), "a": X[:, 0], "outcome": Y, "b": X[:, 1]})


def picking(*steps):
    columns = make_column_transformer(*steps, ("drop", []), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"drop": ["outcome"]}, [(StandardScaler(), ["a"])]),
        ({"groups": "outcome"}, [("drop", ["id"])]),
        ({"order": "outcome"}, []),
    ],
)
def test_a_model_of_raw_rows_gets_no_column_that_the_others_lack(options, steps, tmp_path):
    frame, test = LEAKY[:40], (LEAKY[40:].iloc[:, ::-1], Y[40:])
    problem, test = problem_and_test_set(frame, Y[:40], test, **options)
    settings = Bunch(seed=0, metric=Metric.of("accuracy", problem.data))
    (mine,) = user_contestants(
        {"mine": picking(*steps)},
        None,
        problem=problem,
        test=test,
        settings=settings,
        taken_names=[],
    )
    train, X_test = mine.inputs.prepare(problem.unsorted, np.arange(20))
    assert set(train.X) == set(X_test) == {"a", "b"}
    qkern.save(mine.inputs.taking_all_columns(train.fit(mine.unfitted(train))), tmp_path / "m")
    expected = picking().fit(X[:40], Y[:40]).predict_proba(X[40:])
    np.testing.assert_allclose(qkern.load(tmp_path / "m").predict_proba(LEAKY[40:]), expected)


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (["a", "outcome"], "asks for 'outcome'"),
        ([1], "by position"),
        (lambda _: ["id"], "No model"),
    ],
)
def test_a_model_that_asks_for_a_dropped_column_is_refused(chosen, cause):
    with pytest.raises(ValueError, match=cause):
        verdict_alone(LEAKY, Y, drop="outcome", models={"a": picking((StandardScaler(), chosen))})


def test_folds_that_part_a_group_are_used_and_named():
    result = verdict_alone(X, Y, groups=np.arange(60) % 20, cv=KFold(2))
    assert "part rows that share a group" in result.leaks[-1]
    several = across({"a": result, "b": result})
    for text in (result.to_latex(), str(several), several.to_latex(), several._repr_html_()):
        assert "may be flattered" in " ".join(text.split()).partition("Verdict")[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": [SVC()]}, "dict from names"),
        ({"models": {"RBF SVC": SVC()}}, "in use"),
        ({"models": {"a": SVC}}, "must be an estimator"),
        ({"models": {"a": LinearRegression()}}, "not for classification"),
        ({"models": {"a": SVC()}, "scoring": "log_loss"}, "has no predict_proba"),
        ({"models": {"a": SVC(kernel="precomputed")}}, "Give the matrix itself"),
        ({"models": {"a": np.eye(5)}}, "each of the 60 rows"),
        ({"models": {"a": zz_feature_map(3)}}, "'a' failed: The circuit has 3"),
        ({"models": {"a": RING.but(backend=qkern.QiskitBackend("fake_manila"))}}, "on a device"),
        ({"families": {"a": "quantum"}}, "families maps"),
        ({"margin": 0}, "margin is a positive"),
        ({"cv": 1}, "from 2"),
        ({"cv": iter([])}, "no folds"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "tests rows that it trains on"),
        ({"cv": [([0, 1], [99])]}, "pairs of positions"),
        ({"cv": 3, "test": (X, Y)}, "not both"),
        ({"test": X}, "test is"),
        ({"test": (X, Y + 5)}, "one of the model's classes"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        verdict_alone(X, Y, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"models": {"a": pd.DataFrame(np.eye(60))[::-1]}},
        {"models": {"a": pd.DataFrame(np.eye(60)).iloc[:, ::-1]}},
        {"test": (pd.DataFrame(X + 1), pd.Series(Y)[::-1])},
        {"test": (pd.DataFrame(X + 1), Y, pd.Series(Y)[::-1])},
    ],
)
def test_a_matrix_or_a_test_set_with_its_labels_in_another_order_is_refused(options):
    with pytest.raises(ValueError, match="index labels of X in another order"):
        verdict_alone(pd.DataFrame(X), Y, **options)


def test_several_tables_each_get_their_own_comparison():
    tables = {"labels": (X[:30], Y[:30]), "numbers": (X[:30], X[:30].sum(axis=1), {"cv": 3})}
    found = qkern.compare_tables(tables, cv=2)
    assert found.table["metric"].tolist() == ["accuracy", "r2"]
    assert [each.n_folds for each in found.results.values()] == [2, 3]
    assert (found.verdict, found.gap.low) == ("no difference", -np.inf)
    assert "needs 8 of them" in found.evidence()
    with pytest.raises(ValueError, match=r"^bad: .*only one class"):
        qkern.compare_tables(tables | {"bad": (X, ["a"] * 60)})
    with pytest.raises(ValueError, match="'labels' and 'again' have the same rows"):
        qkern.compare_tables(tables | {"again": (X[29::-1], Y[29::-1])})


def test_the_best_of_many_classical_models_does_not_win_across_tables_by_luck():
    rng, template = np.random.default_rng(0), verdict_alone(X[:30], Y[:30], cv=2)

    def result(lead):
        scores = 0.8 + rng.normal(0, 0.02, 8) + lead * (np.arange(8) == 0)
        kinds = ["quantum", "floor", *"abcdef"]
        models = [
            Bunch(name=kind, kind=kind, score=score, family="classical" if k else "quantum")
            for k, (kind, score) in enumerate(zip(kinds, scores, strict=True))
        ]
        gap = Interval(scores[0] - scores[1:].max(), -1, 1)
        return replace(template, models=sorted(models, key=lambda m: -m.score), gap=gap)

    def verdict(lead):
        return across({str(k): result(lead) for k in range(20)}).verdict

    assert [verdict(0) for _ in range(30)].count("no difference") >= 29
    assert (verdict(0.1), verdict(-0.05)) == ("quantum", "classical")


_ZZ_KERNEL = qkern.FidelityKernel()


def _inner_kernel(a, b):
    return _ZZ_KERNEL(a, b)


def _outer_kernel(a, b):
    return _inner_kernel(a, b)


def _kernel_made_in_the_call(a, b):
    return qkern.FidelityKernel()(a, b)


def test_a_circuit_behind_functions_is_quantum_or_its_side_is_asked_for():
    rows, y = qkern.datasets.make_havlicek(40, random_state=0)
    models = {"nested": SVC(kernel=_outer_kernel), "made": SVC(kernel=_kernel_made_in_the_call)}
    with pytest.raises(ValueError, match=r"families=\{'made': 'quantum'\}"):
        verdict_alone(rows, y, models=models, cv=2)
    found = by_name(verdict_alone(rows, y, models=models, families={"made": "quantum"}, cv=2))
    assert found["nested"].family == found["made"].family == "quantum"


def test_a_function_that_loads_its_kernel_has_its_side_asked_for(tmp_path):
    file = str(tmp_path / "kernel.qkern")
    qkern.save(qkern.FidelityKernel(), file)
    models = {"loaded": SVC(kernel=lambda a, b: qkern.load(file)(a, b))}
    with pytest.raises(ValueError, match="families="):
        verdict_alone(*qkern.datasets.make_havlicek(40, random_state=0), models=models, cv=2)


def test_an_ablation_that_wins_is_saved_and_refitted_with_no_entangling_gates(tmp_path):
    machine = unentangled(qkern.QuantumSVC(KernelsOfKind("entangling")), X)
    qkern.save(machine.fit(X, X[:, 0] > 0), tmp_path / "twin.qkern")
    refitted = clone(qkern.load(tmp_path / "twin.qkern")).fit(X[:, :1] + X, X[:, 0] > 0)
    assert not entangles(refitted, X)
