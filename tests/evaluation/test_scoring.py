import known_gaps
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from qkern.comparison.signed_rank import SignedRank
from qkern.comparison.verdict import Gap, Rule
from qkern.evaluation.intervals import Interval, Scorer
from qkern.evaluation.metrics import Metric
from qkern.learning.data import TrainingData

RULE = Rule(0.01)


def metric_of(name, y, task="classification"):
    return Metric.of(name, TrainingData.of(np.zeros((len(y), 1)), y, task))


def gap_of(scorer, quantum, classical):
    return Gap.between(*([scorer.score(each) for each in side] for side in (quantum, classical)))


def accuracy_scorer(y, n_folds=1, n_rounds=1, **options):
    """For independent rows, with each fold a stretch of them."""
    rows = np.tile(np.arange(len(y)), n_rounds)
    overlap = 0 if n_folds == 1 else n_folds / (n_folds - 1) / len(y)
    return Scorer(
        metric=metric_of("accuracy", y).take(rows),
        clusters=rows,
        folds=rows * n_folds // len(y),
        rounds=np.arange(n_rounds).repeat(len(y)),
        is_original=np.ones(len(rows), bool),
        **{"overlap": overlap} | options,
    )


def right_at(rate, y, rng):
    return np.where(rng.random(len(y)) < rate, y, 1 - y)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("no", "yes")])
def test_scores_are_those_of_scikit_learn(labels):
    rng = np.random.default_rng(0)
    codes, shares = 1 * (rng.random(90) < 0.3), rng.random(90).round(1)
    y, guess = np.take(labels, codes), np.take(labels, 1 * (shares > 0.5))
    positive = 1 if 1 in labels else labels[1]
    of_positive = shares if positive == labels[1] else 1 - shares
    for name, expected in {
        "accuracy": metrics.accuracy_score(y, guess),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guess),
        "f1": metrics.f1_score(y, guess, pos_label=positive),
        "recall": metrics.recall_score(y, guess, pos_label=positive),
        "f1_macro": metrics.f1_score(y, guess, average="macro"),
        "MCC": metrics.matthews_corrcoef(y, guess),
        "ROC-AUC": metrics.roc_auc_score(y, shares),
        "ap": metrics.average_precision_score(y, of_positive, pos_label=positive),
        "log_loss": -metrics.log_loss(y, shares),
        "brier": -metrics.brier_score_loss(codes, shares),
    }.items():
        metric = metric_of(name, y)
        outputs = 1 * (shares > 0.5) if metric.response == "predict" else shares
        assert metric.value(outputs) == pytest.approx(expected), name


def test_scores_of_numbers_and_of_more_classes():
    rng = np.random.default_rng(0)
    y, guess = 50 * rng.normal(size=(2, 60))
    for name, expected in {
        "r2": metrics.r2_score(y, guess),
        "mae": -metrics.mean_absolute_error(y, guess),
        "mse": -metrics.mean_squared_error(y, guess),
        "rmse": -metrics.root_mean_squared_error(y, guess),
    }.items():
        assert metric_of(name, y, "regression").value(guess) == pytest.approx(expected)
    assert metric_of("mae", y, "regression").unit == pytest.approx(np.abs(y - y.mean()).mean())
    labels, shares = np.arange(60) % 3, rng.dirichlet([1, 1, 1], 60)
    assert metric_of("log_loss", labels).value(shares) == pytest.approx(
        -metrics.log_loss(labels, shares)
    )
    expected = metrics.roc_auc_score(labels, shares, multi_class="ovr")
    assert metric_of("roc_auc_ovr", labels).value(shares) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scoring", "cause"),
    [
        ("roc_auc", "Use roc_auc_ovr"),
        ("acuracy", "no metric 'acuracy'"),
        ("r2", "task is classification"),
        (["f1", "accuracy"], "one scorer"),
        (metrics.f1_score, "cannot score"),
        (lambda model, X, y: X[:, 0].mean(), "cannot score"),
    ],
)
def test_a_scorer_that_does_not_suit_is_refused_at_once(scoring, cause):
    with pytest.raises(ValueError, match=cause):
        metric_of(scoring, np.arange(30) % 3)


def test_the_interval_is_that_of_nadeau_and_bengio():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    quantum, classical = rng.integers(2, size=(2, 3, 3000))
    scorer = accuracy_scorer(y, n_folds=5, n_rounds=3)
    differences = 1.0 * (quantum == y) - (classical == y)
    of_one_fold = differences.var(axis=1, ddof=1).mean() / 600
    half = stats.t(2999).ppf(0.995) * np.sqrt((1 / 15 + 600 / 2400) * of_one_fold)
    gap = gap_of(scorer, [quantum.ravel()], [classical.ravel()]).interval()
    np.testing.assert_allclose(
        gap, differences.mean() + np.array([0, -half, half]), atol=half / 200
    )


def test_equal_models_are_rarely_told_apart_though_each_side_has_many_tries():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    scorer = accuracy_scorer(y)

    def verdict(rate):
        sides = ([right_at(each, y, rng) for _ in range(4)] for each in (rate, 0.7))
        return RULE.verdict(gap_of(scorer, *sides).interval())

    assert sum(verdict(0.7) != "no difference" for _ in range(200)) <= 2
    assert (verdict(0.99), verdict(0.3)) == ("quantum", "classical")


def test_the_p_value_agrees_with_the_interval():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    scorer, seen = accuracy_scorer(y, 5), set()
    for rate in np.linspace(0.4, 1, 40):
        sides = ([right_at(each, y, rng) for _ in range(2)] for each in (rate, 0.7))
        _, low, high = (gap := gap_of(scorer, *sides)).interval()
        assert (gap.p_value < 0.01) == (low > 0 or high < 0)
        seen.add(RULE.verdict(gap.interval()))
    assert len(seen) == 3


@pytest.mark.parametrize("name", known_gaps.METRICS)
def test_intervals_cover_and_equivalence_is_rarely_wrong(name):
    score, gap, wrongly_equivalent = known_gaps.rates(name, 300, False, 100, new_rows=50_000)
    assert score >= 0.86
    assert gap >= 0.95
    assert wrongly_equivalent <= 0.03


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_intervals_cover_where_rows_are_ranked_within_folds(name):
    score, gap = known_gaps.rates_within_folds(name, 10, 30, 60, n_truth=150)
    assert score >= 0.86
    assert gap >= 0.93


@pytest.mark.parametrize(
    ("scoring", "ranks"),
    [
        (lambda model, X, y: metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]), True),
        (lambda model, X, y: -metrics.log_loss(y, model.predict_proba(X)), False),
        ("f1", False),
    ],
)
def test_a_metric_of_ranks_is_known_by_its_values(scoring, ranks):
    assert metric_of(scoring, np.arange(30) % 2).ranks is ranks


def test_few_rows_without_a_disagreement_prove_no_equivalence():
    """A model that is worse by the margin agrees on all of 300 rows one time in twenty."""
    for n_rows, expected in [(300, False), (3000, True)]:
        y = np.arange(n_rows) % 2
        gap = gap_of(accuracy_scorer(y), [y], [y])
        assert RULE.equivalent(gap.interval()) is expected


def test_the_rows_that_are_said_to_be_needed_settle_it():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    wrong = (rng.permutation(200) < count for count in (40, 40, 30))
    quantum, close, best = (y ^ rows for rows in wrong)

    def gap(copies):
        scorer = accuracy_scorer(np.tile(y, copies), 5)
        return gap_of(scorer, [np.tile(quantum, copies)], np.tile([close, best], copies))

    copies = RULE.rows_needed(gap(1), 200) / 200
    assert copies > 2
    assert RULE.verdict(gap(int(1.1 * copies) + 1).interval()) == "classical"
    assert not RULE.settles(gap(int(0.8 * copies)).interval())


def test_a_sure_gap_within_the_margin_is_no_win():
    sure = Interval(0.02, 0.01, 0.03)
    assert (RULE.verdict(sure), RULE.equivalent(sure)) == ("quantum", False)
    assert (Rule(0.05).verdict(sure), Rule(0.05).equivalent(sure)) == ("no difference", True)


def test_folds_that_trained_on_their_own_samples_show_their_luck():
    rng, y, folds = np.random.default_rng(0), np.arange(20_000) % 2, np.arange(20_000) // 4000
    lucky = right_at(np.array([0.9, 0.8, 0.8, 0.8, 0.8])[folds], y, rng)
    steady = right_at(0.8, y, rng)
    scorers = [accuracy_scorer(y, 5, overlap=0, resampled=each) for each in (False, True)]
    verdicts = [RULE.verdict(gap_of(each, [lucky], [steady]).interval()) for each in scorers]
    assert verdicts == ["quantum", "no difference"]


def test_the_interval_for_new_rows_counts_models_that_differ_between_folds():
    y = np.arange(400) % 2
    scorer = accuracy_scorer(y, n_folds=4)
    # Half the folds' models are always right, and the others half the time.
    _, low, high = scorer.score(np.where(scorer.folds % 2, y, 1)).interval(n_new_rows=2000)
    assert low < 0.5 < 0.9 < high


def test_the_interval_for_new_rows_holds_their_scores():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    scorer, n_held = accuracy_scorer(y, n_folds=5), 0
    for _ in range(200):
        _, low, high = scorer.score(right_at(0.8, y, rng)).interval(n_new_rows=40)
        n_held += low <= rng.binomial(40, 0.8) / 40 <= high
    assert n_held >= 184
    assert high - low < 0.45


@pytest.mark.parametrize("count", [5, 9, 21])
def test_signed_ranks_are_those_of_scipy(count):
    differences = np.random.default_rng(count).normal(0.5, 1, count)
    test = SignedRank(differences)

    def above(shift):
        return stats.wilcoxon(differences - shift, alternative="greater", method="exact").pvalue

    assert test.p_above == pytest.approx(above(0))
    assert test.p_below == pytest.approx(SignedRank(-differences).p_above)
    assert above(test.low(0.05) - 1e-9) <= 0.05 < above(test.low(0.05) + 1e-9)
    assert np.isinf(test.high(0.005)) == (count < 8)


@pytest.mark.parametrize("scoring", ["recall", "precision", "f1", "average_precision", "roc_auc"])
def test_three_positives_that_are_all_found_prove_little(scoring):
    y = np.arange(100) < 3
    data = TrainingData.of(np.arange(100.0)[:, None], y, None)
    score = Scorer.of_test_set(data, Metric.of(scoring, data)).score(1 * y)
    # Wilson's interval for 3 of 3 starts at 0.44.
    assert score.interval() == pytest.approx((1, 0.44, 1), abs=0.03)


def test_one_right_call_proves_no_precision():
    data = TrainingData.of(np.arange(100.0)[:, None], np.arange(100) < 50, None)
    scorer = Scorer.of_test_set(data, Metric.of("precision", data))
    assert scorer.score(1 * (np.arange(100) < 1)).interval().low < 0.3
