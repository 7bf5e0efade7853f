import tracemalloc

import numpy as np
import pytest

import qkern
from qkern.learning import one_vs_one
from qkern.learning.one_vs_one import OneVsOne


def clusters(n_classes, n_rows, seed):
    y = np.arange(n_rows) % n_classes
    centers = np.random.default_rng(0).normal(size=(n_classes, 6))
    return centers[y] + np.random.default_rng(seed).normal(0, 0.25, (n_rows, 6)), y


@pytest.mark.parametrize("kind", [qkern.QuantumSVC, qkern.QuantumRidgeClassifier])
def test_three_hundred_classes_take_little_memory(kind, tmp_path):
    X, y = clusters(300, 600, seed=2)
    tracemalloc.start()
    model = kind(probability=True).fit(*clusters(300, 3000, seed=1))
    chances, stds = model.predict_proba(X), model.decision_std(X)
    qkern.save(model, tmp_path / "model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e8
    assert stds.shape == chances.shape == (600, 300)
    assert (accuracy := np.mean(chances.argmax(axis=1) == y)) > 0.85
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize("kind", [qkern.QuantumSVC, qkern.TensorSVC, qkern.VariationalClassifier])
def test_thousands_of_classes_are_refused_with_a_hint(kind):
    with pytest.raises(ValueError, match=r"2,000 classes.*use a regressor"):
        kind().fit(*clusters(2000, 20_000, seed=1))


@pytest.mark.parametrize("kind", [qkern.QuantumRidgeClassifier, qkern.RBFNetworkClassifier])
def test_classes_beyond_memory_are_refused_with_a_hint(kind):
    with pytest.raises(qkern.TooLargeError, match=r"200,000 classes.*use a regressor"):
        kind().fit(*clusters(200_000, 500_000, seed=1))


def test_the_search_takes_many_classes():
    X, y = clusters(300, 3000, seed=1)
    assert qkern.search_kernel(X, y, task="classification", budget=3).score > 0.8


@pytest.mark.parametrize("kind", [qkern.QuantumSVC, qkern.TensorSVC])
def test_standard_errors_need_only_the_pairs_that_decide(kind, monkeypatch):
    X, y = clusters(6, 36, seed=1)
    backend = qkern.Simulator(shots=1000, random_state=0)
    model = kind(kernel=qkern.FidelityKernel(qkern.AngleFeatureMap(), backend=backend), C=1.0)
    whole, sizes, weights = model.fit(X, y).decision_std(X), [], OneVsOne.weights
    monkeypatch.setattr(one_vs_one, "_BLOCK_ENTRIES", 100)
    monkeypatch.setattr(OneVsOne, "weights", lambda o, p: sizes.append(len(p)) or weights(o, p))
    np.testing.assert_allclose(model.decision_std(X), whole)
    assert whole.min() > 0
    assert max(sizes) <= 6
