"""The same data give the same answer through each interface. Nothing is patched here."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import qkern
from qkern import QuantumSVC, TableModel

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")


def patients(n_patients, n_visits, seed):
    """A patient's visits are alike. About half are ill: those with a high `dose`, but for a few."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(n_patients), n_visits)
    own = rng.normal(size=(n_patients, 3))
    dose_ranks = own[:, 0].argsort().argsort()
    is_ill = (dose_ranks >= n_patients / 2) ^ (dose_ranks % 6 == 2)
    frame = pd.DataFrame(own[ids] + 0.1 * rng.normal(size=(len(ids), 3))).round(4)
    frame.columns = ["dose", "age", "mass"]
    frame["patient_id"] = [f"P{seed}{number:03d}" for number in ids]
    frame["ill"] = np.where(is_ill[ids], "yes", "no")
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def split(frame):
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def scores(models):
    return {(each["name"], key): each[key] for each in models for key in ("score", "low", "high")}


def printed_interval(text):
    """The first score that a command prints, and the ends of its interval."""
    number = r"(-?\d\.\d+)"
    found = re.search(
        rf"{number} \(95% interval[^)]*?{number} to {number}\)", " ".join(text.split())
    )
    return [float(each) for each in found.groups()]


@pytest.fixture(scope="module")
def visits():
    return patients(30, 4, seed=0)


@pytest.fixture(scope="module")
def compared(visits):
    return qkern.compare(*split(visits))


@pytest.fixture(scope="module")
def rehearsed(visits):
    return qkern.rehearse(*split(visits), random_state=0)


def test_score_and_a_test_set_give_one_interval_for_a_few_patients(visits, run):
    visits.to_csv("train.csv", index=False)
    patients(12, 50, seed=1).to_csv("test.csv", index=False)
    run("compare train.csv --test test.csv --json result.json --out winner.qkern")
    best = json.loads(Path("result.json").read_text())["models"][0]

    score, low, high = printed_interval(run("score winner.qkern test.csv").out)
    assert [score, low, high] == pytest.approx([best["score"], best["low"], best["high"]], abs=6e-4)
    assert high - low > 0.3  # 12 observations, and not 600

    _, low, high = printed_interval(run("score winner.qkern test.csv --group none").out)
    assert high - low < 0.1


def test_the_command_and_python_compare_alike(visits, compared, run):
    visits.to_csv("visits.csv", index=False)
    run("compare visits.csv --json result.json")
    result = json.loads(Path("result.json").read_text())
    assert scores(result["models"]) == pytest.approx(scores(compared.models))
    assert result["gap"] == pytest.approx(compared.gap._asdict())
    assert result["verdict"] == compared.verdict


def test_the_command_and_python_rehearse_alike(visits, rehearsed, run):
    visits.to_csv("visits.csv", index=False)
    printed = printed_interval(run("fit visits.csv --minutes 10 --out model.qkern").out)
    assert printed == pytest.approx([rehearsed.score, rehearsed.low, rehearsed.high], abs=6e-4)


def test_the_command_and_python_fit_alike(visits, run):
    visits.to_csv("visits.csv", index=False)
    run("fit visits.csv --out model.qkern --no-validate")
    in_python = TableModel(QuantumSVC(probability=True, random_state=0), target="ill").fit(visits)
    new, _ = split(patients(10, 2, seed=2))
    saved = qkern.load("model.qkern")
    assert saved.predict_proba(new) == pytest.approx(in_python.predict_proba(new))


def test_a_named_group_and_shuffled_rows_and_columns_change_no_comparison(visits, compared):
    X, y = split(visits.sort_values(["ill", "dose"]))
    result = qkern.compare(X[X.columns[::-1]], y, groups="patient_id")
    assert scores(result.models) == pytest.approx(scores(compared.models))
    new, _ = split(patients(10, 2, seed=2))
    assert result.winner.predict(new).tolist() == compared.winner.predict(new).tolist()


def test_a_comparison_foretells_what_a_rehearsal_scores(compared, rehearsed):
    """The comparison's own rehearsal is a quick one, which tunes less."""
    device = compared.device
    assert device["score"] == pytest.approx(rehearsed.score, abs=0.06)
    assert device["high"] - device["low"] == pytest.approx(rehearsed.high - rehearsed.low, rel=0.3)


@pytest.mark.parametrize("given", ["by name", "as values"])
def test_a_rehearsals_model_tunes_on_a_given_group_as_on_one_that_it_finds(
    visits, rehearsed, given
):
    X, y = split(visits)
    wards = X.pop("patient_id") if given == "as values" else "ward"
    X = X.rename(columns={"patient_id": "ward"})
    rehearsal = qkern.rehearse(X, y, groups=wards, random_state=0)
    assert rehearsal.score == pytest.approx(rehearsed.score)

    new, _ = split(patients(10, 2, seed=2))
    found = clone(rehearsed.simulated).fit(*split(visits))
    named = clone(rehearsal.simulated).fit(X, y)
    assert named.predict_proba(new) == pytest.approx(found.predict_proba(new))
    ungrouped = clone(rehearsal.simulated).fit(X, y, groups=False)
    assert ungrouped.predict_proba(new) != pytest.approx(found.predict_proba(new), abs=0.01)


def test_a_comparisons_model_learns_its_scaling_anew_in_each_fit(visits, compared, tmp_path):
    X, y = split(visits)
    qkern.save(compared.model, tmp_path / "model.qkern")
    in_other_units = X.assign(dose=X["dose"] / 1000, age=1000 + 10 * X["age"])
    refitted = clone(qkern.load(tmp_path / "model.qkern")).fit(in_other_units, y)
    expected = compared.model.predict_proba(X)
    assert refitted.predict_proba(in_other_units) == pytest.approx(expected, abs=0.02)


def test_score_finds_the_group_that_training_would_find(visits, run):
    visits.drop(columns="patient_id").to_csv("train.csv", index=False)
    run("fit train.csv --out model.qkern --no-validate")
    test = patients(20, 6, seed=1).sort_values("patient_id")
    test.insert(0, "specimen", [f"S{row // 2:03d}" for row in range(len(test))])
    test.to_csv("test.csv", index=False)

    assert TableModel(None, target="ill").problem(test).group_name == "patient_id"
    found = printed_interval(run("score model.qkern test.csv").out)
    assert found == printed_interval(run("score model.qkern test.csv --group patient_id").out)
    assert found != printed_interval(run("score model.qkern test.csv --group specimen").out)


def test_pythons_score_names_unseen_classes_as_the_command_does(visits):
    X, y = split(visits)
    model = TableModel(QuantumSVC()).fit(X, y)
    with pytest.warns(qkern.DataWarning, match="Wrong, being no class of the model"):
        assert model.score(X, y.map({"yes": "cat", "no": "dog"})) == 0


@pytest.mark.parametrize(
    ("scoring", "class_weight"), [("f1", "balanced"), ("accuracy", None), ("log_loss", None)]
)
def test_a_rehearsal_weighs_uneven_classes_as_a_comparison_does(scoring, class_weight):
    X = np.random.default_rng(0).normal(size=(80, 2))
    rehearsal = qkern.rehearse(X, X[:, 0] > 0.8, scoring=scoring)
    assert rehearsal.estimator.class_weight == class_weight


def test_a_users_map_gets_a_constant_column_but_no_running_id(visits):
    X, y = split(visits.drop(columns="patient_id").sort_values("ill"))
    X = X.assign(id=np.arange(len(X)), batch=1)
    rehearsal = qkern.rehearse(X, y, model=qkern.AngleFeatureMap())
    encoder = clone(rehearsal.simulated).fit(X, y).encoder_
    assert list(encoder.get_feature_names_out()) == ["dose", "age", "mass", "batch"]
