from itertools import product

import numpy as np
import pytest
from sklearn import datasets
from sklearn.base import BaseEstimator

from qkern import QuantumRidge, QuantumRidgeClassifier, QuantumSVC
from qkern.learning.data import TrainingData
from qkern.learning.scoring import row_scores
from qkern.learning.splitting import generator, linked_rows
from qkern.models.ridge.leave_one_out import LeaveOneOut
from tests.ordered_tables import independent, runs, series, walks

SERIES, INDEPENDENT = series(generator(0), 300), independent(generator(0), 300)


def data_of(X, y, order=None, **options):
    task = "regression" if y.dtype.kind == "f" else "classification"
    return TrainingData.of(X, y, task, order=order, **options)


@pytest.mark.parametrize("name", SERIES)
def test_a_series_is_found_from_either_end(name):
    X, y = SERIES[name]
    assert data_of(X, y).order is not None
    assert data_of(X[::-1], y[::-1]).order is not None
    assert data_of(X, y, False).order is None


@pytest.mark.parametrize("name", INDEPENDENT)
def test_sorted_and_planned_rows_are_no_series(name):
    assert data_of(*INDEPENDENT[name]).order is None


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_the_bundled_sets_are_no_series(name):
    assert data_of(*getattr(datasets, f"load_{name}")(return_X_y=True)).order is None


@pytest.mark.parametrize("memory", [0.9, 1.0])
def test_a_long_series_is_found_and_its_gap_follows_the_dependence(memory):
    rng = generator(0)
    data = data_of(walks(rng, 20_000, 4, memory), walks(rng, 20_000, 1, memory)[:, 0])
    assert 10 < data.gap < 60 if memory < 1 else data.gap > 1000


def test_forward_folds_keep_their_gap_in_a_sample_and_cut_no_place():
    X, y = SERIES["a smooth target"]
    whole = data_of(X, y, np.arange(300) // 3).sorted()
    data = whole.take(whole.subsample(150, generator(0)))
    folds = data.outer_folds(generator(0), 5)
    assert len(folds) == 5
    for train, test in folds:
        assert data.positions[test].min() - data.positions[train].max() > whole.gap > 10
    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested) == pytest.approx(105, abs=3)
    assert sum(len(set(data.order[test])) for _, test in folds) == len(set(data.order[tested]))
    clusters = data.take(tested).clusters()[np.argsort(data.order[tested])]
    assert clusters.max() == 7
    assert (np.diff(clusters) >= 0).all()


def test_tuning_holds_each_row_out_once_with_a_gap():
    data = data_of(*SERIES["runs"]).sorted()
    folds = data.folds(generator(0))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(300))
    for train, test in folds:
        assert np.abs(data.order[train, None] - data.order[test]).min() > data.gap > 3


def test_a_class_that_comes_late_delays_the_first_test():
    y = np.append(np.zeros(150, int), runs(generator(0), 150, 10))
    folds = data_of(SERIES["runs"][0], y, True).outer_folds(generator(0), 5)
    assert [set(y[train]) for train, _ in folds] == [{0, 1}] * 5


def test_classes_in_blocks_are_each_a_series():
    rng, y = generator(0), np.repeat([0, 1, 2], [150, 100, 50])
    X = rng.normal(size=(60, 4)).repeat(5, axis=0) + 0.05 * rng.normal(size=(300, 4))
    folds = data_of(X, y).outer_folds(rng, 3)
    assert len(folds) == 3
    for (train, test), label in product(folds, range(3)):
        assert train[y[train] == label].max() < test[y[test] == label].min()


@pytest.mark.parametrize("groups", [np.arange(300) % 20, np.arange(300) // 7])
def test_groups_do_not_straddle_folds_that_follow_an_order(groups):
    data = data_of(*SERIES["runs"], np.arange(300) // 4, groups=groups)
    forward, tuning = data.outer_folds(generator(0), 5), data.folds(generator(0), 5)
    assert len(forward) == len(tuning) == 5
    assert not any(set(groups[train]) & set(groups[test]) for train, test in forward + tuning)
    assert all(len(train) > 20 and train.max() < test.min() for train, test in forward)
    assert data.clusters().max() >= 7


def test_an_estimator_that_takes_only_groups_gets_stretches():
    class Grouped(BaseEstimator):
        def fit(self, X, y, groups=None):
            return groups

    assert (np.diff(data_of(*SERIES["runs"]).fit(Grouped())) == 1).sum() >= 7
    assert data_of(*SERIES["runs"], False).fit_params(QuantumSVC()) == {"order": False}


@pytest.mark.parametrize("model", [QuantumSVC(), QuantumRidgeClassifier()], ids=["svm", "ridge"])
def test_tuning_is_not_flattered_by_neighbours(model):
    X, y = walks(rng := generator(0), 200), runs(rng, 200, 10)

    def best(**order):
        fitted = model.but(scoring="accuracy").fit(X, y, **order)
        return fitted.cv_results_["mean_test_score"][fitted.best_index_]

    assert best() < 0.65 < 0.75 < best(order=False)


def test_leaving_out_a_stretch_equals_fitting_without_it():
    data = data_of(*SERIES["a smooth target"])
    held_out = LeaveOneOut(data, [2.0], row_scores).of_features(data.X)[0, :, 0]
    for train, test in data.block_folds(8):
        X, y = data.X - data.X[train].mean(axis=0), data.y[train]
        slopes = np.linalg.solve(X[train].T @ X[train] + 2 * np.eye(4), X[train].T @ y)
        np.testing.assert_allclose(held_out[test], y.mean() + X[test] @ slopes, atol=1e-6)


@pytest.mark.parametrize("order", [["a"] * 300, [np.nan] * 300, [None] * 300, [1, 2], "date"])
def test_a_bad_order_is_refused(order):
    with pytest.raises(ValueError, match="order"):
        QuantumRidge().fit(*SERIES["a smooth target"], order=order)


def discrete_tables(rng):
    answers = np.clip(np.round(rng.normal(size=(800, 1)) + rng.normal(0, 0.7, (800, 6))), -2, 2)
    skewed = rng.choice(5, (500, 4), p=[0.7, 0.2, 0.05, 0.03, 0.02])
    return {
        "two flags": rng.integers(2, size=(300, 2)),
        "an experiment run twice": np.tile([*product(range(4), repeat=2)], (2, 1)),
        "nine flags": rng.integers(2, size=(300, 9)),
        "nine flags, many rows": rng.integers(2, size=(2000, 9)),
        "related answers": answers,
        "skewed categories": np.eye(5)[skewed].reshape(500, -1),
        "rare flags": rng.random((400, 12)) < 0.05,
        "ages": rng.integers(20, 80, size=(300, 1)),
    }


@pytest.mark.parametrize("name", discrete_tables(generator(0)))
def test_repeats_that_chance_explains_are_not_linked(name):
    X = discrete_tables(generator(0))[name].astype(float)
    assert len(np.unique(X, axis=0)) < len(X) == linked_rows(X, None).max() + 1


@pytest.mark.parametrize("levels", [None, 5])
def test_an_oversampled_class_is_linked(levels):
    rng = generator(0)
    X = rng.normal(size=(300, 5)) if levels is None else rng.integers(levels, size=(300, 5))
    X = np.column_stack([X, rng.integers(2, size=300)])
    X = np.vstack([X, X[rng.integers(30, size=240)]])
    assert linked_rows(X, None).max() + 1 == len(np.unique(X, axis=0))
