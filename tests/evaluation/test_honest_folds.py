from functools import partial

import numpy as np
import pandas as pd
import pytest
from problems import problem_of_table, said
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from qkern import DataWarning, FidelityKernel, QuantumRidgeClassifier, rehearse
from qkern._utils.remarks import collecting
from qkern.cli.actions.scoring import held_out_score
from qkern.comparison.run import read_arguments
from qkern.learning.splitting import generator
from qkern.tables.model import TableModel
from qkern.tables.reading import read_table
from tests import published
from tests.ordered_tables import runs, walks

RNG = generator(0)
WALKS = pd.DataFrame(walks(RNG, 400), columns=[*"abcd"])
NOISE = pd.DataFrame(RNG.normal(size=(400, 4)), columns=[*"abcd"])
RUNS, SHUFFLED = runs(RNG, 400, 16), RNG.permutation(400)
DAYS = pd.Series(pd.date_range("1999-06-01", periods=400))


def problem(X, y, groups=None, **options):
    with collecting():
        return read_arguments(X, y, groups=groups, **options)


def score(problem):
    model = (KNeighborsClassifier if problem.data.classifies else KNeighborsRegressor)(1)
    return held_out_score(problem, model, False, 0).interval


def test_unrelated_labels_score_as_chance_does_unless_that_is_overruled():
    found = problem(WALKS, RUNS)
    assert score(found).low < 0.5 < score(found).high
    assert score(found).value < 0.65
    assert "follow the order of the rows" in str(found.fold_remarks[0])
    assert score(problem(WALKS, RUNS, order=False)).low > 0.8


def test_stock_prices_are_scored_on_the_future():
    table = read_table(published.path("suite/stock.csv"))
    assert (
        score(problem_of_table(table)).value
        < 0
        < 0.95
        < score(problem_of_table(table, order=False)).value
    )


@pytest.mark.parametrize("name", ["airfoil", "yacht", "concrete", "yeast", "soybean", "spambase"])
def test_sorted_tables_keep_random_folds(name):
    found = problem_of_table(read_table(published.path(f"suite/{name}.csv")))
    assert (found.time_order.ranks, found.groups, found.leaks) == (None, None, [])


@pytest.mark.parametrize("asked", [None, "when"])
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%B %d, %Y", None],
)
def test_dates_give_a_shuffled_table_its_order(spelling, asked):
    X = WALKS.assign(when=DAYS.dt.strftime(spelling) if spelling else DAYS).iloc[SHUFFLED]
    found = problem(X, RUNS[SHUFFLED], order=asked)
    np.testing.assert_array_equal(found.time_order.ranks, SHUFFLED)
    assert found.X.shape[1] == 4
    assert "'when'" in str(found.fold_remarks[0])


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize("spelling", ["%d%m%Y", "%m%d%Y", "%Y%m%d", "%d%m%Y%H%M"])
def test_dates_with_no_separators_are_not_sorted_as_numbers(spelling, kind):
    X = WALKS.assign(date=DAYS.dt.strftime(spelling).map(kind)).iloc[SHUFFLED]
    for asked in (None, "date"):
        found = problem(X, RUNS[SHUFFLED], order=asked)
        np.testing.assert_array_equal(found.time_order.ranks, SHUFFLED)
        assert found.X.shape[1] == 4


def test_six_digits_are_read_only_where_that_is_clear():
    X = NOISE.assign(when=DAYS.dt.strftime("%d%m%y").map(int))
    np.testing.assert_array_equal(problem(X, RUNS, order="when").time_order.ranks, np.arange(400))
    with pytest.raises(ValueError, match="from the month or the year"):
        problem(X.iloc[SHUFFLED], RUNS, order="when")


@pytest.mark.parametrize("first", [0, 10_100, 40_100, 1_011_900, 1_700_000_000])
def test_a_count_is_no_date(first):
    np.testing.assert_array_equal(
        problem(NOISE, RUNS, order=first + SHUFFLED).time_order.ranks, SHUFFLED
    )


@pytest.mark.parametrize("times", [DAYS, DAYS.dt.tz_localize("UTC"), DAYS.dt.date, DAYS.index / 7])
def test_an_order_may_be_given_as_values_and_skips_rows_with_no_target(times):
    y = np.where(np.arange(400) < 10, np.nan, RUNS)
    np.testing.assert_array_equal(problem(NOISE, y, order=times).time_order.ranks, np.arange(390))
    plan = QuantumRidgeClassifier().plan
    assert str(plan(NOISE, RUNS, order=times)) == str(plan(NOISE, RUNS, order=True))


@pytest.mark.parametrize("column", [{"date": DAYS}, {"time": np.arange(400) / 2}])
def test_a_table_with_the_newest_row_first_is_tested_on_the_newest(column):
    found = problem(WALKS.assign(**column)[::-1], RUNS[::-1])
    np.testing.assert_array_equal(found.time_order.ranks, np.arange(400)[::-1])


def test_dates_alone_change_nothing():
    found = problem(NOISE.assign(date=DAYS), NOISE["a"] + NOISE["b"] > 0)
    assert found.time_order.ranks is None
    assert "random" in str(found.fold_remarks[0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/01/2020", "01/02/2020", "02/03/2020", "01/01/2020"], "day cannot be told"),
        (["2020-01-01", "", "2020-01-03", "2020-01-04"], "needs a date"),
        (["2020-01-01", "soon", "2020-01-03", "2020-01-04"], "'soon' on row 1"),
        ([7] * 4, "never varies"),
    ],
)
def test_an_order_that_cannot_be_read_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        problem(NOISE.assign(when=cells * 100), RUNS, order="when")


def patients(size):
    ids = SHUFFLED // size
    return NOISE.iloc[ids].reset_index(drop=True) + 0.02 * NOISE, ids, SHUFFLED[ids] % 2


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("patient_id", int),
        ("PATIENTID", "P{:03}".format),
        ("subject", int),
        ("User", "name {}".format),
        ("customer", lambda k: 1000.0 + 7 * k),
        ("who", "P{:03}".format),
        ("k", int),
    ],
)
def test_a_repeating_id_is_the_group(name, spell, size):
    X, ids, y = patients(size)
    X = X.assign(**{name: [*map(spell, ids)]})
    found = problem(X, y)
    assert found.X.shape[1] == 4
    assert score(found).value < 0.7
    assert any(f"{name!r} repeats" in note for note in said(found.warnings))
    assert problem(X, y, groups=False).groups is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("visits", SHUFFLED % 40),
        ("users", SHUFFLED % 40),
        (
            "subject",
            [["maths", "art", "law", "music", "French", "physics"][k % 6] for k in SHUFFLED],
        ),
        ("region_id", SHUFFLED % 4),
        ("zip", [f"z{95000 + k % 50}" for k in SHUFFLED]),
        ("shelf", [f"C{k % 25:02}" for k in SHUFFLED]),
        ("age", np.round(50 + 10 * NOISE["a"])),
    ],
)
def test_a_category_or_a_count_is_no_group(name, values):
    X = NOISE.assign(b=NOISE["a"] + 0.1 * NOISE["b"], c=NOISE["a"] + 0.1 * NOISE["c"])
    found = problem(X.assign(**{name: values}), SHUFFLED // 200)
    assert found.groups is None
    assert name in found.encoder.schema_


class Recorder(KNeighborsClassifier):
    def fit(self, X, y, groups=None, order=None):
        self.given_ = X.shape[1], groups, order
        return super().fit(X, y)


def test_a_table_model_finds_the_group_and_the_order():
    X, ids, y = patients(5)
    with pytest.warns(DataWarning) as caught:
        _, groups, order = TableModel(Recorder()).fit(X.assign(subject=ids), y).model_.given_
    assert any("is the group" in str(each.message) for each in caught)
    assert (len(set(zip(groups, ids, strict=True))), order) == (80, False)
    X, y = WALKS.assign(date=DAYS, step=DAYS.index / 2).iloc[SHUFFLED], RUNS[SHUFFLED]
    for asked, n_columns in [(None, 5), ("step", 4)]:
        with collecting():
            width, _, order = TableModel(Recorder()).fit(X, y, order=asked).model_.given_
        assert width == n_columns
        np.testing.assert_array_equal(np.argsort(order), np.argsort(SHUFFLED))


@pytest.mark.parametrize("asked", [None, "index"])
@pytest.mark.parametrize("days", [DAYS, DAYS.dt.to_period("D"), DAYS.dt.strftime("%d/%m/%Y")])
def test_an_index_of_dates_is_the_order(days, asked):
    X, y = WALKS.set_index(days).iloc[SHUFFLED], np.where(SHUFFLED < 390, RUNS[SHUFFLED], np.nan)
    found = problem(X, y, order=asked)
    np.testing.assert_array_equal(found.time_order.ranks, SHUFFLED[SHUFFLED < 390])
    assert found.X.shape[1] == 4
    width, _, order = TableModel(Recorder()).fit(X, RUNS[SHUFFLED], order=asked).model_.given_
    assert (width, order.argsort().tolist()) == (4, SHUFFLED.argsort().tolist())


@pytest.mark.parametrize(("name", "asked"), [("patient", None), ("target", "target")])
def test_a_level_of_the_index_is_the_group(name, asked):
    _, ids, y = patients(5)
    X = NOISE.set_index([pd.Index(ids % 3, name="visit"), pd.Index(ids, name=name)])
    found = problem(X, y, asked)
    with collecting():
        width, groups, _ = TableModel(Recorder()).fit(X, y, groups=asked).model_.given_
    assert found.X.shape[1] == width == 4
    assert len({*zip(found.groups, groups, ids, strict=True)}) == len({*groups}) == 80
    assert problem(X, y, False).groups is None
    assert problem(NOISE.set_index(ids), y).groups is None


@pytest.mark.parametrize("role", ["y", "groups", "order"])
@pytest.mark.parametrize(
    "call", [problem, TableModel(Recorder()).fit, partial(rehearse, model=FidelityKernel())]
)
def test_the_same_labels_in_another_order_are_refused(call, role):
    given = {"y": RUNS, role: pd.Series(RUNS)}
    with pytest.raises(ValueError, match=r"another order.*\.loc\[X.index\].*\.to_numpy"):
        call(NOISE.iloc[SHUFFLED], **given)


def test_other_labels_go_by_position():
    np.testing.assert_array_equal(problem(NOISE.set_index(SHUFFLED + 7), pd.Series(RUNS)).y, RUNS)


LABELS, VALUES = pd.Series(SHUFFLED % 3), NOISE["a"] + NOISE["b"]


@pytest.mark.parametrize(
    ("y", "column"),
    [
        (LABELS, "study-" + LABELS.astype(str)),
        (LABELS, LABELS.astype(str) + np.where(RUNS, "x", "y")),
        (LABELS, 10 * LABELS + RUNS),
        (LABELS, LABELS.where(SHUFFLED > 20)),
        (SHUFFLED < 20, np.where(SHUFFLED < 20, "fraud", None)),
        (VALUES, (32 - 1.8 * VALUES).round(1)),
        (VALUES, np.exp(VALUES).where(SHUFFLED > 20)),
    ],
)
def test_a_column_that_restates_the_target_is_kept_and_named(y, column):
    with pytest.warns(DataWarning) as caught:
        found = read_arguments(NOISE.assign(batch=column), y)
    assert len(found.leaks) == 1
    assert "drop='batch'" in str(found.leaks[0])
    assert str(found.leaks[0]) in [str(each.message) for each in caught]
    assert "batch" in found.encoder.schema_


def test_a_strong_feature_is_no_leak():
    X, y = load_iris(return_X_y=True)
    assert not problem(X, y).leaks
    assert not problem(X[:100], y[:100]).leaks
    assert not problem(NOISE.assign(e=VALUES + 0.1 * NOISE["c"]), VALUES).leaks
    assert not problem(NOISE.assign(e=SHUFFLED % 2), SHUFFLED == 7).leaks


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"yes": 200, "no": 198, "Yes": 1, "No": 1}, ["no", "yes"]),
        ({"<=50K": 200, "<=50K.": 100, ">50K": 60, ">50K.": 40}, ["<=50K", ">50K"]),
        ({"not ill": 200, "not  ill": 3, "Not ill.": 1, "ill": 196}, ["ill", "not ill"]),
        ({"y": 200, "n": 198, "Y": 2}, ["n", "y"]),
        ({"a": 200, "A": 100, "b": 100}, ["A", "a", "b"]),
        ({"AA": 340, "Aa": 55, "aa": 5}, ["AA", "Aa", "aa"]),
    ],
)
def test_stray_spellings_join_their_class(counts, classes):
    found = problem(NOISE, np.repeat([*counts], [*counts.values()]))
    assert found.data.classes.tolist() == classes
    assert any("Stray" in note for note in said(found.warnings)) == (len(classes) < len(counts))
