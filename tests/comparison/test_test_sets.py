"""A test set is held to the rules of the folds."""

import numpy as np
import pandas as pd
import pytest
from known_tables import verdict_alone
from problems import problem_and_test_set
from sklearn.metrics import r2_score

pytestmark = [
    pytest.mark.usefixtures("few_models"),
    pytest.mark.filterwarnings("ignore::qkern.DataWarning"),
]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = 50 + 10 * X[:, 0] + RNG.normal(size=120)


def held_back(*arguments, **options):
    return problem_and_test_set(*arguments, **options)[1]


def test_a_wild_target_is_not_scored():
    y = np.select([np.arange(60) == 5, np.arange(60) == 2], [9999, np.nan], Y[60:])
    result = verdict_alone(X[:60], Y[:60], test=(X[60:], y))
    rows, best = result.predictions["row"], result.models[0]
    assert set(range(60)) - set(rows) == {2, 5}
    assert 0.9 < best.score == pytest.approx(r2_score(y[rows], result.predictions[best.name]))
    assert any("Not scored, being far" in n and "'9999' on row 5" in n for n in result.notes)


def test_many_wild_targets_stay_and_are_named():
    test = held_back(X[:100], Y[:100], (X[100:], np.where(np.arange(20) < 5, 9999, Y[100:])))
    assert len(test.data) == 20
    assert "too many to leave out" in str(test.remarks[-1])


FRAME, IDS = pd.DataFrame(X, columns=["a", "b"]), np.arange(120) // 4
DAYS = pd.date_range("2020-01-01", periods=120)
IS_LATE, IS_MIXED = np.arange(120) >= 80, np.arange(120) % 3 == 1


@pytest.mark.parametrize(
    ("frame", "options", "caution"),
    [
        (FRAME.assign(patient=IDS), {}, "40 with a group"),
        (FRAME.assign(site=IDS), {"groups": "site"}, "40 with a group"),
        (FRAME.set_index(pd.Index(IDS, name="patient")), {}, "40 with a group"),
        (FRAME.assign(when=DAYS.strftime("%d/%m/%Y")), {"order": "when"}, "40 with a time"),
        (FRAME.set_index(DAYS), {"order": True}, "40 with a time"),
        (np.column_stack([X, np.arange(120) / 2]), {"order": 3}, "40 with a time"),
    ],
)
def test_a_test_set_that_is_not_new_gets_a_caution(frame, options, caution):
    mixed, late = (
        held_back(frame[~held], Y[~held], (frame[held], Y[held]), **options)
        for held in (IS_MIXED, IS_LATE)
    )
    assert caution in str(mixed.leaks[0])
    assert not late.leaks
    assert "group" not in caution or late.data.clusters().max() + 1 == 10


def test_groups_that_came_as_values_are_found_in_the_test_set():
    frame = FRAME.assign(patient=IDS)
    assert held_back(frame[:82], Y[:82], (frame[82:], Y[82:]), groups=IDS[:82]).leaks


def test_the_caution_stands_beside_the_verdict():
    result = verdict_alone(X[:40], Y[:40], groups=IDS[:40], test=(X[37:60], Y[37:60], IDS[37:60]))
    assert result.leaks == [
        "The test rows include 3 with a group of the training rows and 3 with the values of a "
        "training row, so the scores may be flattered."
    ]
    assert "may be flattered" in result.to_latex()


@pytest.mark.parametrize("count", [8, 22])
def test_copies_of_test_rows_prove_nothing_more(count):
    rows, y = X[30 : 30 + count], Y[30 : 30 + count] > 50
    once, often = (
        verdict_alone(X[:30], Y[:30] > 50, test=(np.tile(rows, (k, 1)), np.tile(y, k)))
        for k in (1, 20)
    )
    np.testing.assert_allclose([*often.gap, often.p_value], [*once.gap, once.p_value], atol=1e-9)
