"""`sample_weight`, `groups` and `scoring`, in every estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_wine, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, make_scorer, mean_absolute_error, roc_auc_score

import qkern
from qkern import GaussianKernel
from qkern.tables.model import TableModel

NAMES = [name for name in qkern.__all__ if hasattr(getattr(qkern, name), "predict")]
NAMES.remove("TableModel")  # it holds one of the others
CLASSIFIERS = [name for name in NAMES if is_classifier(getattr(qkern, name)())]
each_model = pytest.mark.parametrize("name", NAMES)
each_classifier = pytest.mark.parametrize("name", CLASSIFIERS)
rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 90, 2))


def target(model, rows):
    values = rows[:, 0] + np.sin(2 * rows[:, 1])
    return values > 0 if is_classifier(model) else values


def outputs(model, rows=NEW):
    return getattr(model, "decision_function", model.predict)(rows)


def make(name, **params):
    quick = {"max_iter": 40, "n_restarts": 1} if name.startswith("Variational") else {}
    quick |= {"max_iter": 20, "depth": 1} if name == "VariationalRegressor" else {}
    return getattr(qkern, name)(**quick | params)


@each_model
def test_a_row_of_no_weight_is_absent(name):
    model, kept = make(name), np.arange(90) % 3 > 0
    y = target(model, np.where(kept[:, None], X, -X))
    weighted = clone(model).fit(np.where(kept[:, None], X, 1e6), y, sample_weight=kept)
    np.testing.assert_allclose(outputs(weighted), outputs(model.fit(X[kept], y[kept])), atol=1e-6)


@each_model
def test_heavy_rows_outvote_light_ones(name):
    model, rows = make(name), np.vstack([X, X + 0.01])
    y = np.concatenate([target(model, X), target(model, -X)])
    for weights, side in (([1, 0.02], NEW), ([0.02, 1], -NEW)):
        model.fit(rows, y, sample_weight=np.repeat(weights, 90))
        assert model.score(NEW, target(model, side)) > 0.7


@each_model
def test_the_unit_of_the_weights_does_not_matter(name):
    model, weights = make(name), np.linspace(0.5, 2, 90)
    small, large = (clone(model).fit(X, target(model, X), weights * k) for k in (1e-3, 1e3))
    near = NEW.clip(-2, 2)  # far beyond the rows, close rivals in tuning extrapolate differently
    scores = [each.score(near, target(model, near)) for each in (small, large)]
    assert min(scores) > 0.8
    assert scores[0] == pytest.approx(scores[1], abs=0.05)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (qkern.QuantumSVC(GaussianKernel(), C=2), 1e-2),
        (qkern.QuantumSVR(GaussianKernel(), C=2, epsilon=0.1), 1e-2),
        (qkern.QuantumRidge(GaussianKernel(), alpha=0.1), 1e-8),
        (qkern.RBFNetworkRegressor(1.0, centers=X[:20], ridge=0.1), 1e-8),
        (qkern.RBFNetworkClassifier(1.0, centers=X[:20], ridge=0.1), 1e-8),
        (qkern.QuantumRBFRegressor(1.0, centers=X[:8], ridge=0.1), 1e-6),
        (qkern.VariationalClassifier(qkern.AngleFeatureMap(), max_iter=5, n_restarts=1), 1e-6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_without_tuning_a_weight_is_a_repeated_row(model, tolerance):
    y, counts = target(model, X), np.arange(90) % 4 + 1
    weighted = outputs(clone(model).fit(X, y, sample_weight=counts))
    repeated = outputs(clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)))
    np.testing.assert_allclose(weighted, repeated, atol=tolerance)
    assert np.abs(weighted - outputs(clone(model).fit(X, y))).max() > 3 * tolerance


@each_model
def test_tuning_follows_the_groups(name):
    """Near copies with labels at random: only recall can score on them."""
    model, rng = make(name), np.random.default_rng(1)
    model.set_params(scoring="accuracy" if is_classifier(model) else "r2")
    groups = np.arange(120) // 5
    rows = rng.normal(size=(24, 9))[groups] + rng.normal(0, 1e-3, (120, 9))
    y = (np.arange(24) % 2 if is_classifier(model) else rng.normal(size=24))[groups]
    leaky = clone(model).fit(rows, y, order=False)
    honest = clone(model).fit(rows, y, groups=groups.astype(str), order=False)
    assert leaky.cv_results_["mean_test_score"].max() > 0.9
    assert honest.cv_results_["mean_test_score"].max() < 0.8
    assert clone(model).fit(rows, y).cv_results_["mean_test_score"].max() < 0.8  # by their order


@each_model
def test_rank_one_is_the_chosen_model(name):
    for seed in range(3):
        rows = np.random.default_rng(seed).normal(size=(60, 3))
        model = make(name)
        model.fit(rows, target(model, rows + np.roll(rows, 1, axis=0) / 2))
        ranks = model.cv_results_["rank_test_score"]
        assert np.flatnonzero(ranks == 1).tolist() == [model.best_index_]
        assert len(pd.DataFrame(model.cv_results_)) == len(ranks)
        for key, value in model.cv_results_["params"][model.best_index_].items():
            assert getattr(model, f"{key}_", value) == value


@each_model
def test_tuning_maximises_the_scorer(name):
    def worst(model, rows, y):
        return (
            -np.mean(model.predict(rows) == y)
            if is_classifier(model)
            else np.std(model.predict(rows) - y)
        )

    model = make(name, scoring="accuracy" if name in CLASSIFIERS else "r2")
    y = target(model, X)
    usual = model.fit(X, y).cv_results_["mean_test_score"][model.best_index_]
    perverse = clone(model).set_params(scoring=worst).fit(X, y)
    score = perverse.cv_results_["mean_test_score"][perverse.best_index_]
    assert (-score if is_classifier(model) else 1 - score**2 / y.var()) < usual - 0.02


@each_classifier
@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "f1", "neg_log_loss"])
def test_named_scorers_take_text_labels(name, scoring):
    labels = np.where(X[:, 0] > 0.5, "yes", "no")
    model = make(name, scoring=scoring).fit(X, labels)
    best = model.cv_results_["mean_test_score"][model.best_index_]
    assert (-0.3 < best < 0) if scoring == "neg_log_loss" else (0.85 < best <= 1)


def test_the_score_is_that_of_the_held_out_decisions():
    rows, y = make_blobs([50, 15], centers=[[0, 0], [1.5, 1]], random_state=0)
    weights, fixed = np.linspace(1, 2, 65), qkern.QuantumRidgeClassifier(GaussianKernel(), alpha=1)
    others = ~np.eye(65, dtype=bool)
    fits = (clone(fixed).fit(rows[rest], y[rest], weights[rest]) for rest in others)
    held_out = np.array(
        [fit.decision_function(row[None])[0] for fit, row in zip(fits, rows, strict=True)]
    )
    first_class = make_scorer(f1_score, pos_label=0)
    for scoring, expected in [
        ("roc_auc", roc_auc_score(y, held_out, sample_weight=weights)),
        (first_class, f1_score(y, held_out > 0, pos_label=0, sample_weight=weights)),
    ]:
        model = clone(fixed).set_params(scoring=scoring, probability=True).fit(rows, y, weights)
        assert model.cv_results_["mean_test_score"] == pytest.approx([expected])


@each_model
def test_bad_weights_groups_and_scorers_are_named(name):
    model = make(name)
    y = target(model, X)
    for arguments, cause in [
        ({"sample_weight": -np.ones(90)}, "Negative"),
        ({"sample_weight": np.ones(9)}, "sample_weight"),
        ({"groups": np.arange(9)}, "90 rows and groups"),
        ({"groups": np.zeros(90)}, "one group"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y, **arguments)
    with pytest.raises(ValueError, match="not a valid scoring"):
        model.set_params(scoring="acuracy").fit(X, y)
    if not is_classifier(model):
        with pytest.raises(ValueError, match="cannot score this regression"):
            model.set_params(scoring="accuracy").fit(X, y)


def test_a_list_of_kernels_is_chosen_among():
    rows, y = load_wine(return_X_y=True)
    kernels = [GaussianKernel(width, scaling=qkern.Scaling.standard(rows)) for width in (0.1, 4)]
    for kind in (qkern.QuantumSVC, qkern.QuantumRidgeClassifier):
        assert kind(kernels).fit(rows, y).kernel_.sigma == 4
        with pytest.raises(ValueError, match="list of them"):
            kind([]).fit(rows, y)


@pytest.mark.parametrize("name", ["TensorSVC", "QuantumRBFClassifier"])
def test_weights_and_C_trade_against_each_other(name):
    y = X[:, 0] * X[:, 1] > 0
    first, second = (make(name, sigma=1.0, C=20 / k).fit(X, y, np.full(90, k)) for k in (1, 64))
    np.testing.assert_allclose(outputs(first), outputs(second), atol=1e-4)


@pytest.mark.parametrize("labels", [[2, 3, 100], [2, 100, 100]])
def test_a_named_scorer_sees_the_labels(labels):
    y = np.take(labels, np.digitize(X[:, 0] + NEW[:, 0], [-0.5, 0.5]))
    scorers = "neg_mean_absolute_error", make_scorer(mean_absolute_error, greater_is_better=False)
    named, made = (make("QuantumSVC", scoring=s).fit(X, y).cv_results_ for s in scorers)
    np.testing.assert_allclose(named["mean_test_score"], made["mean_test_score"])
    assert named["mean_test_score"].max() < -5


@pytest.mark.parametrize("name", ["f1", "average_precision", "neg_brier_score", "neg_log_loss"])
def test_a_named_scorer_takes_the_later_of_two_words_as_positive(name):
    y = X[:, 0] + NEW[:, 0] > 0.8
    targets = y.astype(int), np.where(y, "yes", "no")
    numbers, words = (make("QuantumSVC", scoring=name).fit(X, t).cv_results_ for t in targets)
    np.testing.assert_allclose(numbers["mean_test_score"], words["mean_test_score"])


def test_a_scorer_that_takes_no_weights_is_refused_with_the_remedy():
    model = make("QuantumSVC", scoring=lambda model, X, y: model.score(X, y))
    with pytest.raises(ValueError, match="sample_weight=None"):
        model.fit(X, X[:, 0] > 0, np.linspace(1, 2, 90))


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_a_missing_group_is_refused(missing):
    with pytest.raises(ValueError, match="groups has the missing value"):
        make("QuantumSVC").fit(X, X[:, 0] > 0, groups=[missing, *range(89)])


def test_a_kernel_that_learns_the_target_cannot_join_a_list():
    for learner in (qkern.TrainedKernel(), qkern.Nystroem(qkern.TrainedKernel())):
        with pytest.raises(ValueError, match="GridSearchCV"):
            make("QuantumSVC", kernel=[GaussianKernel(), learner]).fit(X, X[:, 0] > 0)
    blind = [qkern.ProjectedKernel(gamma="scale"), qkern.Nystroem(GaussianKernel(), 20)]
    assert make("QuantumSVC", kernel=blind).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9


def test_the_free_weight_network_balances_classes():
    y = X[:, 0] + NEW[:, 0] > 1.5
    weights = 1 / np.bincount(y)[y.astype(int)] * 45
    model = make("RBFNetworkClassifier", sigma=2.0, ridge=1.0)
    expected = outputs(clone(model).fit(X, y, weights))
    model.set_params(class_weight="balanced")
    np.testing.assert_allclose(outputs(model.fit(X, y)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="One batch"):
        model.partial_fit(X, y)


@each_model
def test_a_fit_that_fails_leaves_the_model_as_it_was(name):
    def interrupt(model, X, y):
        raise KeyboardInterrupt

    model = make(name, scoring=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, target(model, X))
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = outputs(model.set_params(scoring=None).fit(X, target(model, X)))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(scoring=interrupt).fit(np.hstack([X, NEW]), target(model, NEW))
    np.testing.assert_allclose(outputs(model), before)


def test_a_plan_takes_and_refuses_what_a_fit_does():
    model = qkern.QuantumSVC(qkern.FidelityKernel(backend=qkern.Simulator(shots=10)))
    assert model.plan(X, X[:, 0] > 0, sample_weight=np.arange(90) < 20).circuits == 20 * 21 / 2
    with pytest.raises(ValueError, match="only one class"):
        model.plan(X, np.zeros(90))


def test_rows_of_no_weight_do_not_fill_a_tables_gaps():
    frame, kept = pd.DataFrame(X, columns=["a", "b"], copy=True), np.arange(90) < 40
    frame.loc[40:, "a"] += 50
    frame.loc[:5, "a"] = np.nan
    weighted = TableModel(qkern.QuantumRidge()).fit(frame, X[:, 0], sample_weight=kept)
    alone = TableModel(qkern.QuantumRidge()).fit(frame[kept], X[kept, 0])
    np.testing.assert_allclose(weighted.predict(frame[:9]), alone.predict(frame[:9]), atol=1e-6)


def test_a_batch_may_lack_the_class_that_has_a_weight():
    y = (X[:, 0] > 0).astype(int)
    model = make("RBFNetworkClassifier", sigma=1.0, ridge=0.1, centers=NEW[:9], class_weight={1: 5})
    whole = clone(model).fit(X, y)
    for label in (0, 1):
        model.partial_fit(X[y == label], y[y == label], classes=[0, 1])
    np.testing.assert_allclose(outputs(model), outputs(whole), atol=1e-6)
