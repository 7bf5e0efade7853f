"""A floor that is known exactly, and a metric that needs positive predictions."""

import numpy as np
import pytest
from known_tables import verdict_alone
from sklearn.metrics import mean_poisson_deviance

pytestmark = pytest.mark.usefixtures("few_models")


def test_the_majority_class_has_a_balanced_accuracy_of_exactly_a_half():
    X = np.random.default_rng(0).normal(size=(60, 2))
    result = verdict_alone(X, X[:, 0] > 0.7, cv=3)
    floor = next(model for model in result.models if model.kind == "floor")
    assert result.metric == "balanced_accuracy"
    assert [floor.score, floor.low, floor.high] == pytest.approx([0.5] * 3, abs=1e-12)


def test_poisson_deviance_scores_models_that_may_predict_negative_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    counts = rng.poisson(np.exp(1.5 * X[:, 0]))
    result = verdict_alone(X, counts, scoring="neg_mean_poisson_deviance", cv=3)
    predictions = result.predictions.sort_values("row")
    assert (predictions[[model.name for model in result.models]] < 0).any(axis=None)
    for model in result.models:
        positive = predictions[model.name].clip(lower=1e-6 * counts.mean())
        assert model.score == pytest.approx(-mean_poisson_deviance(counts, positive))
    assert any("0 or less counts as" in note for note in result.notes)
