import numpy as np
import pytest

from qkern.learning.data import TrainingData, infer_task
from qkern.learning.monitor import Monitor
from qkern.learning.scoring import Trial, row_scores, standard_error
from qkern.learning.select import ALWAYS_WINS, Family, select

DATA = TrainingData.of(np.arange(200.0)[:, None], np.arange(200) % 2, "classification")


def wrong_on(rows):
    """A candidate is the rows that it gets wrong."""
    decisions = DATA.targets[:, 0] * np.where(np.isin(np.arange(200), rows), -1, 1)
    return [Trial({"rows": rows}, DATA, decisions, row_scores(decisions, DATA))]


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_a_handicapped_family_must_win_by_more_than_chance(scoring):
    first, lucky, better = range(40), range(45, 83), range(10)

    def chosen(later, min_gain):
        selection = select([Family([first]), Family([later], min_gain)], wrong_on, scoring)
        assert selection.cv_results()["rank_test_score"][selection.best_index] == 1
        return selection.best.params["rows"]

    assert (chosen(lucky, 0), chosen(lucky, 1), chosen(better, 1)) == (lucky, first, better)
    assert chosen(range(100), ALWAYS_WINS) == range(100)
    assert chosen(range(40, 80), 0) == first


def test_the_jackknife_agrees_with_the_closed_form():
    rng = np.random.default_rng(0)
    pairs = [[wrong_on(rng.choice(200, 50))[0] for _ in range(2)] for _ in range(15)]
    closed, jackknife = (
        [standard_error(*p, scoring) for p in pairs] for scoring in (None, "accuracy")
    )
    assert np.mean(jackknife) == pytest.approx(np.mean(closed), rel=0.2)


def test_a_proposer_is_sent_the_scores():
    def descend():
        count = 64
        while (yield Family([range(count)]))[0].score < 0.95:
            count //= 2

    assert [len(t.params["rows"]) for t in select(descend(), wrong_on).trials] == [64, 32, 16, 8]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(500) % 52, "regression"),
        (np.arange(500) % 20, "classification"),
        (np.arange(500) % 3 + 0.5, "regression"),
        (np.arange(500) % 2 + 0.5, "classification"),
        (np.arange(500).astype(str), "classification"),
    ],
)
def test_the_task_of_a_target(y, task):
    assert infer_task(y) == task


@pytest.mark.parametrize("unit", [0.1, 1e6])
def test_the_monitor_stops_when_the_loss_falls_by_under_tol_of_itself(unit):
    def steps(tol, patience):
        monitor, losses = Monitor(50, tol), iter(unit * (1 + 0.5 ** np.arange(99)))
        while not monitor.should_stop(next(losses), np.zeros(1), patience):
            pass
        return len(monitor.losses)

    assert (steps(0.01, 1), steps(0.01, 3), steps(0, 1)) == (8, 11, 50)


def test_a_group_counts_as_one_observation_in_a_standard_error():
    """Ten copies of each row are no more evidence than one, once they are known to be a group."""
    rng = np.random.default_rng(0)
    X, y, outputs = rng.normal(size=(40, 1)), np.arange(40) % 2, rng.normal(size=(2, 40))

    def error(copies, groups):
        data = TrainingData.of(X.repeat(copies, 0), y.repeat(copies), None, groups=groups)
        repeated = outputs.repeat(copies, 1)
        return standard_error(*(Trial({}, data, o, row_scores(o, data)) for o in repeated), None)

    assert error(10, np.arange(40).repeat(10)) == pytest.approx(error(1, None))
