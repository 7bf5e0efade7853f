"""A rehearsal's model reads and tunes as the rehearsal did, and its interval is the common one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

import qkern
from qkern import rehearse

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X, X["a"] + 0.3 * rng.normal(size=n_rows)


def test_slips_in_the_labels_and_missing_targets_are_read_as_in_the_rehearsal():
    X, signal = table(60)
    y = pd.Series(np.where(signal > 0, "Yes", "No"), dtype=object)
    y[::29] = y[::29].str.lower()
    y[[3, 11]] = None
    model = rehearse(X, y).simulated.fit(X, y)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert model.score(X, y) > 0.8


def test_the_model_follows_the_order_that_was_rehearsed_also_from_a_file(tmp_path):
    X, y = table(80)
    X["step"] = np.random.default_rng(1).permutation(80)
    qkern.save(rehearse(X, y, order="step").simulated, tmp_path / "unfitted.qkern")
    model = qkern.load(tmp_path / "unfitted.qkern").fit(X, y)
    assert model.encoder_.get_feature_names_out().tolist() == ["a", "b"]

    def tuning_scores(fitted):
        return fitted.cv_results_["mean_test_score"]

    bare = model.model.but().fit(X[["a", "b"]], y, order=X["step"])
    assert tuning_scores(model) == pytest.approx(tuning_scores(bare))
    assert tuning_scores(model) != pytest.approx(tuning_scores(bare.fit(X[["a", "b"]], y)))


def test_a_correlations_interval_ends_at_1():
    X, _ = table(60)
    y = X["a"] + 0.1 * np.sin(99 * X["b"]) > 0
    rehearsal = rehearse(X, y, scoring="mcc")
    assert 0 < rehearsal.low < rehearsal.score <= rehearsal.high <= 1


@pytest.mark.parametrize("scoring", ["accuracy", "mcc", "roc_auc"])
def test_a_perfect_score_on_few_rows_is_uncertain(scoring):
    X, _ = table(25)
    y = np.arange(25) % 2
    rehearsal = rehearse(
        X.assign(a=0.1 * X["a"] + 3 * y, b=0.1 * X["b"] + 3 * y), y, scoring=scoring
    )
    assert rehearsal.score == rehearsal.high == pytest.approx(1)
    assert rehearsal.low < 0.9


def test_a_rating_is_a_regression_if_the_metric_is_an_error():
    X, signal = table(400)
    rating = (signal + 3).round().clip(1, 5).astype(int)
    rehearsal = rehearse(X[:100], rating[:100], scoring="mae", n_predict=300)
    predicted = rehearsal.simulated.fit(X[:100], rating[:100]).predict(X[100:])
    assert len(np.unique(predicted)) > 5
    assert rehearsal.low < -mean_absolute_error(rating[100:], predicted) < rehearsal.high
