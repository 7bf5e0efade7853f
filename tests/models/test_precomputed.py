import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

import qkern
from qkern import QuantumRidge, QuantumRidgeClassifier, QuantumSVC, QuantumSVR
from qkern.learning.data import TrainingData
from qkern.models.precomputed import numbered

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(90, 3)), rng.normal(size=(60, 3))
y, y_new = (np.sin(rows[:, 0]) + rows[:, 1] for rows in (X, NEW))
KERNEL = qkern.GaussianKernel(2.0)
K, K_NEW = KERNEL(X), KERNEL(NEW, X)
KINDS = [QuantumSVC, QuantumRidgeClassifier, QuantumSVR, QuantumRidge]


def target(model, values=y):
    return np.digitize(values, [-0.7, 0.7]) if is_classifier(model) else values


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def penalty(model):
    return {"C": model.C_} if hasattr(model, "C_") else {"alpha": model.alpha_}


@pytest.mark.parametrize("kind", KINDS)
def test_it_tunes_and_answers_as_on_the_kernel(kind, tmp_path):
    model = kind("precomputed").fit(K, target(kind()))
    assert len(model.cv_results_["params"]) > 3
    assert model.kernel_ == model.cv_results_["params"][0]["kernel"] == "precomputed"
    on_rows = kind(KERNEL).fit(X, target(model))
    assert penalty(model) == pytest.approx(penalty(on_rows))
    qkern.save(model, file := tmp_path / "model.qkern")
    np.testing.assert_allclose(outputs(qkern.load(file), K_NEW), outputs(on_rows, NEW), atol=0.02)
    assert not hasattr(model, "feature_importances_")
    assert model.plan(K, target(model)).circuits == model.plan(K_NEW).circuits == 0


def test_with_a_given_penalty_it_is_scikit_learns():
    ours, theirs = (
        m.fit(K, y > 0) for m in (QuantumSVC("precomputed", C=2), SVC(kernel="precomputed", C=2))
    )
    np.testing.assert_allclose(ours.decision_function(K_NEW), theirs.decision_function(K_NEW))


@pytest.mark.parametrize("kind", [QuantumSVC, QuantumRidge])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_matrixs_unit_and_order_change_nothing(kind, unit):
    model, order = kind("precomputed"), np.random.default_rng(0).permutation(len(y))
    expected = outputs(clone(model).fit(K, target(model)), K_NEW)
    model.fit(unit * K[np.ix_(order, order)], target(model)[order])
    np.testing.assert_allclose(outputs(model, unit * K_NEW[:, order]), expected, atol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_of_no_weight_is_absent(kind):
    model, weights = kind("precomputed"), np.arange(len(y)) % 3
    kept, groups = np.flatnonzero(weights), np.arange(len(y)) // 6
    whole = clone(model).fit(K, target(model), weights, groups)
    model.fit(K[np.ix_(kept, kept)], target(model)[kept], weights[kept], groups[kept])
    np.testing.assert_allclose(outputs(whole, K_NEW), outputs(model, K_NEW[:, kept]), atol=1e-8)


@pytest.mark.parametrize(
    "model", [QuantumRidge(max_rows=40), QuantumRidge(n_landmarks=40), QuantumSVR(max_rows=40)]
)
def test_only_the_columns_of_the_support_are_read(model):
    model = clone(model).set_params(kernel="precomputed").fit(K, y)
    assert len(model.support_) <= 40
    assert model.score(K_NEW * np.isin(np.arange(len(y)), model.support_), y_new) > 0.9


def test_scikit_learn_slices_it():
    model = QuantumSVC("precomputed", probability=True, scoring="roc_auc")
    assert cross_val_score(model, K, y > 0, cv=3, scoring="neg_log_loss").mean() > -0.4
    search = GridSearchCV(QuantumRidge("precomputed"), {"alpha": [100, 0.01]}, cv=3).fit(K, y)
    assert search.score(K_NEW, y_new) > 0.95


def test_far_targets_are_left_out_and_steep_ones_are_not():
    spoiled = np.where(np.arange(len(y)) < 3, 1e4 + 1e3 * y, y)
    with pytest.warns(qkern.DataWarning, match="leaves out 3 rows"):
        model = QuantumRidge("precomputed").fit(K, spoiled)
    assert model.outliers_.tolist() == [0, 1, 2]
    assert model.score(K_NEW, y_new) > 0.95
    steep = QuantumRidge("precomputed").fit(K, np.exp(2 * y))
    assert np.median(np.abs(steep.predict(K_NEW) / np.exp(2 * y_new) - 1)) < 0.2


def test_a_noisy_matrix_is_repaired_as_the_public_function_does():
    noise = np.random.default_rng(1).normal(0, 0.03, (150, 90))
    noisy, new = K + noise[:90], K_NEW + noise[90:]
    model = QuantumRidge("precomputed", alpha=1e-3)
    assert clone(model).set_params(repair=False).fit(noisy, y).score(new, y_new) < 0.5
    assert model.fit(noisy, y).score(new, y_new) > 0.8
    repaired = qkern.repair_kernel(noisy)
    assert np.linalg.eigvalsh(repaired)[0] > -1e-9
    by_hand = clone(model).fit(repaired, y).predict(qkern.repair_kernel(noisy, new))
    np.testing.assert_allclose(model.predict(new), by_hand, atol=1e-6)
    np.testing.assert_allclose(qkern.repair_kernel(K, K_NEW), K_NEW)


@pytest.mark.parametrize("shots", [None, 200])
def test_repeated_rows_are_never_split(shots):
    rows = np.tile(np.arange(30), 3)
    matrix = K[np.ix_(rows, rows)]
    if shots:
        matrix = np.random.default_rng(0).binomial(shots, matrix.clip(0, 1)) / shots
    data = numbered(TrainingData.of(matrix, rows % 2, "classification"))[1]
    folds = data.folds(np.random.default_rng(0))
    assert folds
    assert not any(set(rows[train]) & set(rows[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (X, "must be square"),
        (cdist(X, X), "Turn distances"),
        (np.triu(K), "one triangle"),
        (np.random.default_rng(0).normal(50, 1, K.shape), "far from symmetric"),
        (np.random.default_rng(0).random(K.shape) * np.arange(90), "no kernel matrix"),
        (2 - K, "more alike than each is to itself"),
        (np.where(np.eye(90), np.nan, K), "NaN at row 0"),
    ],
)
def test_what_is_no_kernel_is_refused(matrix, message):
    for call in (qkern.repair_kernel, lambda matrix: QuantumSVC("precomputed").fit(matrix, y > 0)):
        with pytest.raises(ValueError, match=message):
            call(matrix)


def test_only_a_given_order_is_followed():
    walks = np.random.default_rng(0).normal(size=(200, 5)).cumsum(axis=0)
    matrix, model = qkern.GaussianKernel(3.0)(walks[:, :4]), QuantumRidge("precomputed")
    unsaid, shuffled, ordered = (
        model.fit(matrix, walks[:, 4], order=order).cv_results_["mean_test_score"].max()
        for order in (None, False, True)
    )
    assert unsaid == pytest.approx(shuffled)
    assert ordered < shuffled - 0.2


def test_a_matrix_that_shots_have_drowned_is_still_taken():
    flat = np.random.default_rng(0).binomial(1000, 0.06, (150, 90)) / 1000
    assert abs(QuantumRidge("precomputed").fit(flat[:90], y).score(flat[90:], y_new)) < 0.3


def test_new_rows_need_every_training_column_and_no_range():
    model = QuantumSVC("precomputed", C=1).fit(K, y > 0)
    with pytest.raises(ValueError, match=r"90 training rows\. This one may need transposing"):
        model.predict(K_NEW.T)
    with pytest.raises(ValueError, match="does not tell its shots"):
        model.decision_std(K_NEW)
    assert len(model.predict(-K_NEW)) == len(NEW)
    assert model.set_params(kernel=KERNEL).fit(X, y > 0).score(X, y > 0) > 0.9
