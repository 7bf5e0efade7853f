from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import ensemble

import qkern
from qkern.learning.data import TrainingData
from qkern.models.classical.baselines import Boosting, Forest, Linear
from qkern.models.classical.trees import Trees

X, NEW = np.random.default_rng(0).normal(size=(2, 80, 3))
Y = X[:, 0] * X[:, 1]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_trees_as_arrays_give_what_scikit_learn_does(n_classes):
    y = np.argsort(np.argsort(Y)) * n_classes // 80 if n_classes else Y
    kind = "Classifier" if n_classes else "Regressor"
    forest = getattr(ensemble, f"RandomForest{kind}")(5, random_state=0).fit(X, y)
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=5).fit(X, y)
    for trees, method in [
        (Trees.of_forest(forest), forest.predict_proba if n_classes else forest.predict),
        (
            Trees.of_boosting(boosting),
            boosting.decision_function if n_classes else boosting.predict,
        ),
    ]:
        np.testing.assert_allclose(trees(NEW), method(NEW).reshape(80, -1), atol=1e-12)


@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("penalty", [0.1, 30.0])
def test_the_linear_model_minimises_its_penalised_loss(n_classes, penalty):
    """At the minimum, the weighted errors' pull on each coefficient balances the penalty's."""
    y, weights = X[:, 0] + Y, np.linspace(0.5, 2, len(X))
    task = "classification" if n_classes else "regression"
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // len(y)
    data = TrainingData.of(X, y, task, sample_weight=weights)
    planes = Linear(task)._fitted(data, None, penalty)
    outputs = planes(data.X)
    if n_classes == 2:
        errors = data.y[:, None] - expit(outputs)
    elif n_classes:
        errors = np.eye(n_classes)[data.y] - softmax(outputs, axis=1)
    else:
        errors = data.y[:, None] - outputs
    pull = (data.weights[:, None] * errors).T @ data.X
    np.testing.assert_allclose(pull, penalty * planes.coef, atol=0.02)


def test_damaged_trees_are_refused():
    trees = Trees.of_forest(ensemble.RandomForestRegressor(2, random_state=0).fit(X, Y))
    for damage in (
        {"children": trees.children.clip(max=0)},
        {"children": trees.children * 2},
        {"columns": trees.columns + 3},
        {"roots": trees.roots - 1},
        {"first_outputs": trees.first_outputs + 1},
        {"thresholds": trees.thresholds[:1]},
    ):
        with pytest.raises(ValueError, match="damaged"):
            replace(trees, **damage)(NEW)


@pytest.mark.parametrize("kind", [Linear, Forest])
def test_a_saved_baseline_keeps_its_labels_and_probabilities(kind, tmp_path):
    model = kind().fit(X, np.where(X[:, 0] > 0, "up", "down"))
    qkern.save(model, tmp_path / "m")
    loaded = qkern.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert ((loaded.predict(NEW) == "up") == (NEW[:, 0] > 0)).mean() > 0.9


def test_a_baseline_scores_as_scikit_learns_models_do():
    labels, weights = X[:, 0] > Y, np.arange(len(X))
    classifier, regressor = Linear().fit(X, labels), Linear("regression").fit(X, X[:, 0] + Y)
    accuracy = np.average(classifier.predict(X) == labels, weights=weights)
    assert classifier.score(X, labels, sample_weight=weights) == pytest.approx(accuracy)
    unexplained = np.mean((regressor.predict(X) - Y) ** 2) / Y.var()
    assert regressor.score(X, Y) == pytest.approx(1 - unexplained)


def test_the_periodic_kernel_follows_its_formula_and_holds_rotated_qubits():
    rows = np.hstack([X, NEW[:, :2]])[:20]
    expected = (0.2 + 0.8 * np.cos(rows[:, None] - rows)).prod(axis=2)
    np.testing.assert_allclose(qkern.PeriodicKernel(0.2)(rows), expected, atol=1e-12)
    states = qkern.FidelityKernel(qkern.AngleFeatureMap("y"))
    np.testing.assert_allclose(qkern.PeriodicKernel()(rows), states(rows), atol=1e-12)


def test_weighted_boosting_finds_a_threshold_among_many_values():
    X = np.random.default_rng(0).lognormal(0, 3, (2000, 2))
    y = X[:, 0] > np.quantile(X[:, 0], 0.9)
    model = Boosting("classification", class_weight="balanced").fit(X[:1000], y[:1000])
    assert np.mean(model.predict(X[1000:]) == y[1000:]) > 0.98
