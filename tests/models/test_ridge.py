import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_friedman1, make_moons
from sklearn.linear_model import Ridge

from qkern import (
    FidelityKernel,
    GaussianKernel,
    QuantumRidge,
    QuantumRidgeClassifier,
    Simulator,
    datasets,
)
from qkern.kernels.nystroem import inverse_root
from qkern.learning.data import TrainingData
from qkern.models.ridge.leave_one_out import LeaveOneOut

X, y = make_friedman1(120, n_features=5, noise=0.5, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 120)


@pytest.mark.parametrize("n_landmarks", [30, 120])
def test_it_is_linear_ridge_on_the_landmarks_features(n_landmarks):
    kernel = GaussianKernel(0.5)
    model = QuantumRidge(kernel, alpha=0.3, n_landmarks=n_landmarks).fit(X, y, WEIGHTS)
    landmarks = model.support_vectors_
    assert len(landmarks) == n_landmarks
    values, vectors = np.linalg.eigh(kernel(landmarks))
    features, new = (kernel(rows, landmarks) @ vectors / np.sqrt(values) for rows in (X, X + 0.1))
    expected = Ridge(0.3).fit(features, y, WEIGHTS).predict(new)
    np.testing.assert_allclose(model.predict(X + 0.1), expected, atol=1e-8)


@pytest.mark.parametrize("groups", [None, np.arange(120) % 40], ids=["rows", "groups"])
@pytest.mark.parametrize("n_centers", [30, 120])
def test_leave_one_out_equals_refitting(groups, n_centers):
    kernel, data = GaussianKernel(0.7), TrainingData.of(X, y, "regression", WEIGHTS, groups)
    held_out = LeaveOneOut(data, [1.0, 0.01], None)
    if n_centers == 120:
        features = np.linalg.cholesky(kernel(X))
        predictions = held_out.of_gram(kernel(X))
    else:
        features = kernel(X, X[:30]) @ inverse_root(kernel(X[:30]))
        predictions = held_out.of_features(features)
    for index, alpha in enumerate([1.0, 0.01]):
        for row in (0, 57):
            rest = np.arange(120) != row if groups is None else groups != groups[row]
            model = Ridge(alpha).fit(features[rest], y[rest], WEIGHTS[rest])
            assert predictions[index, row] == pytest.approx(model.predict(features[[row]]))


def test_it_tunes_itself_on_raw_columns():
    images, digits = load_digits(return_X_y=True)
    model = QuantumRidgeClassifier().fit(images[::3], digits[::3])
    assert model.score(images[1::3], digits[1::3]) > 0.96
    assert QuantumRidge().fit(X[:90] * 1e3, y[:90]).score(X[90:] * 1e3, y[90:]) > 0.9


def test_probabilities_are_as_confident_as_they_are_right():
    rows, labels = make_moons(3000, noise=0.4, random_state=0)
    model = QuantumRidgeClassifier(probability=True).fit(rows[:500], labels[:500])
    confidence = model.predict_proba(rows[500:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(rows[500:], labels[500:]), abs=0.05)


def test_many_rows_stream_without_their_matrix():
    rows, labels = make_moons(100_000, noise=0.2, random_state=0)
    model = QuantumRidgeClassifier(n_landmarks=200).fit(rows[:300], labels[:300])
    tracemalloc.start()
    score = model.fit(rows, labels).score(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.965
    assert peak < 8 * 100_000 * 200


@pytest.mark.parametrize("n_landmarks", [30, "auto"])
def test_it_classifies_under_shots_with_the_circuits_it_planned(n_landmarks):
    rows, labels = datasets.make_havlicek(200, random_state=0)
    kernel = FidelityKernel(backend=Simulator(shots=500, random_state=0))
    model = QuantumRidgeClassifier(kernel, n_landmarks=n_landmarks).fit(rows[:100], labels[:100])
    assert model.score(rows[100:], labels[100:]) > 0.95
    kept = len(model.support_)
    planned = model.plan(rows[:100], labels[:100]).circuits
    assert planned == kernel.plan(rows[:kept]).circuits + (100 - kept) * kept


def test_the_inverse_root_drops_what_a_negative_eigenvalue_shows_to_be_noise():
    np.testing.assert_allclose(inverse_root(np.diag([4, 0.01, -0.02])), np.diag([0.5, 0, 0]))
