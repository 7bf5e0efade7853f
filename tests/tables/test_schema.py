"""Columns keep their meaning from the training table to new rows, or the rows are refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from qkern import DataWarning, QuantumSVC, QuantumSVR, load, save
from qkern.tables.encoder import TableEncoder
from qkern.tables.model import TableModel

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")
NOISE = np.random.default_rng(0).normal(size=4000)


def frame(cells, name="v"):
    return pd.DataFrame({name: cells, "noise": NOISE[: len(cells)]})


def encoded(trained, given=None, **options):
    """The first feature of the given cells."""
    encoder = TableEncoder(**options).fit(frame(trained))
    return encoder.transform(frame(trained if given is None else given))[:, 0]


def measured(form, low=10, high=90):
    return [form.format(value) for value in np.linspace(low, high, 41).round(2)]


@pytest.mark.parametrize(
    "ascending",
    [
        ["1st", "2nd", "3rd", "4th", "11th", "21st"],
        ["<0.5", "0.5", "0.6", "99", "100", ">100"],
        ["<1", "≤1", "1", ">=1", "> 1", "2"],
        ["0", "1", "2", "3", "3+"],
        ["900", "1.5k", "12k", "300K", "1.2M"],
        ["$950", "$12k", "$1.2m", "$3bn"],
        ["CHF (2,555.67)", "CHF 3", "CHF 1204.09"],
        ["(2.1)%", "1%", "3%"],
        ["1 day", "2 days", "10 Days"],
        ["-inf", "-5", "about 2", "~3", "4*", "inf"],
    ],
)
@pytest.mark.parametrize("copies", [1, 10])
def test_words_around_numbers_keep_them_apart_and_in_order(ascending, copies):
    assert (np.diff(encoded(ascending * copies, ascending)) > 0).all()


@pytest.mark.parametrize("word", ["Unknown", "not done", "refused"])
def test_numbers_stay_numbers_among_many_words(word):
    cells = measured("{}") + [word] * 60
    rows = TableEncoder().fit_transform(frame(cells))
    np.testing.assert_allclose(rows[:, 0], [*map(float, cells[:41]), *[50] * 60])
    assert rows[:, 1].tolist() == [0] * 41 + [1] * 60


def test_words_that_recur_among_numbers_stay_apart():
    rows = TableEncoder().fit_transform(frame(measured("{}") * 3 + ["trace", "None", ""] * 2))
    assert len(np.unique(rows[-3:, :-1], axis=0)) == 3


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{40 + i % 30} years {7 * i} days" for i in range(50)], "look like measurements"),
        ([f"{100 + i}/{60 + i % 20}" for i in range(50)], "look like measurements"),
        ([f"{5 + i % 2}'{i % 12}.{i % 5}\"" for i in range(50)], "look like measurements"),
        ([*measured("{} kg"), "500 g"], r"'500 g' on row 41\) is in g"),
        ([*measured("{}%"), "0.45"], r"'0.45' on row 41\) has no unit"),
        ([*measured("{} g", 500, 900), "1.2"], "has no unit"),
        ([*measured("{}"), "69 lb"], r"'69 lb' on row 41\) is in lb"),
        (measured("{} mL/min/1.73m2"), "look like measurements"),
        (measured("tensor({})"), "look like measurements"),
        ([*measured("{}"), "4..5"], "needs numbers, and not 1 value"),
        ([*measured("{}"), "10-20"], "needs numbers, and not 1 value"),
    ],
)
def test_a_measured_value_is_never_replaced_on_a_guess(cells, cause):
    with pytest.raises(ValueError, match=f"{cause}.*drop='v'"):
        encoded(cells)
    assert len(encoded(cells, categorical=["v"])) == len(cells)


def test_numeric_counts_other_text_as_missing():
    assert encoded([*measured("{} kg"), "500 g", "4..5"], numeric=["v"])[-2:].tolist() == [50, 50]


@pytest.mark.parametrize("bad", ["heavy", "4..5", "500 g"])
def test_a_bad_cell_of_a_numeric_column_is_missing_in_any_batch(bad):
    trained = measured("{} kg")
    for others in ([], ["12 kg"], [""] * 100):
        assert encoded(trained, [bad, *others], numeric=["v"])[0] == 50
    with pytest.raises(ValueError, match="20 values of 'v'"):
        encoded(trained, [bad] * 20, numeric=["v"])


def test_the_missing_category_is_named_as_missing_numbers_are():
    encoder = TableEncoder().fit(pd.DataFrame({"v": ["red", "blue", ""] * 10}))
    assert encoder.get_feature_names_out().tolist() == ["v is missing", "v = blue", "v = red"]


def test_a_numeric_column_needs_a_number_in_training():
    with pytest.raises(ValueError, match="needs numbers"):
        encoded(["4..5", "5..6", "6..7"], numeric=["v"])


@pytest.mark.parametrize(
    "levels",
    [["1", "1a", "1b", "2"], ["01", "1", "10"], ["2", "2B", "3", "3B"], ["5-9", "<5", "10"]],
)
def test_codes_that_start_with_digits_stay_apart(levels):
    rows = TableEncoder().fit_transform(frame(levels * 9))[: len(levels), :-1]
    assert sorted(rows.tolist()) == sorted(np.eye(len(levels)).tolist())


@pytest.mark.parametrize(
    ("trained", "given", "forms"),
    [
        (measured("{} kg"), "50000 g", "in g.* in kg"),
        (measured("{} kg"), "50 lb", "in lb.* in kg"),
        (measured("{} kg"), "50000", "no unit.* in kg"),
        (measured("${}"), "€50", r"in €.* in \$"),
        (measured("{}", 0, 1), "45%", "in %.* with no unit"),
        (measured("{}", 0, 100), "45%", "in %.* with no unit"),
        (measured("{}%", 0, 100), "0.45", "no unit.* in %"),
        (measured("{}"), "50 lb", "in lb.* with no unit"),
        (measured("{}k"), "50", "no unit.* in k"),
        (measured("{}", 280, 310), "300K", "with no unit"),
        (measured("{}"), "high", "needs numbers"),
        (["male", "female"] * 9, "1", "'female', 'male', and not numbers"),
    ],
)
def test_another_form_is_refused_by_name(trained, given, forms):
    with pytest.raises(ValueError, match=forms) as refusal:
        encoded(trained, [given])
    assert f"'v' ({given!r} on row 0)" in str(refusal.value)


@pytest.mark.parametrize(
    ("trained", "given", "values"),
    [
        (measured("{} kg"), ["50 KG", "60kg", "70"], [50, 60, 70]),
        (measured("${}"), [50.5], [50.5]),
        (measured("{}", 1000, 90_000), ["$5,000", "12k"], [5000, 12_000]),
        ([True, False] * 9, [1, 0], [1, 0]),
        ([True, False] * 9, ["1.0", "0.0"], [1, 0]),
        (["TRUE", "false"] * 9, [True, False], [1, 0]),
        (["yes", "no"] * 9, [True, False], [1, 0]),
        (["yes", "no"] * 9, ["Y", "N"], [1, 0]),
        ([1, 0] * 9, [True, False], [1, 0]),
        (["01", "02"] * 9, [2, 1], [1, 0]),
        ([">50K.", "<=50K."] * 9, ["<=50K", ">50K"], [0, 1]),
        ([cell.replace(".", ",") for cell in measured("{}", 0, 5)], ["1,250"], [1.25]),
        ([cell.replace(".", ",") for cell in measured("{}", 0, 5)], ["1.250"], [1.25]),
        ([cell.replace(".", ",") for cell in measured("{}", 900, 5000)], ["1.250"], [1250]),
    ],
)
def test_another_form_of_the_same_value_is_read(trained, given, values):
    np.testing.assert_allclose(encoded(trained, given), values)


@pytest.mark.parametrize("new", ["M", None, ""])
@pytest.mark.parametrize("levels", [["male", "female"], ["male", "female", "other"]])
def test_an_unseen_value_is_none_of_the_seen_ones(levels, new):
    encoder = TableEncoder().fit(frame(levels * 9))
    with pytest.warns(DataWarning, match="no category.*1 value of 'v'"):
        *seen, unseen = encoder.transform(frame([*levels, new]))[:, :-1]
    distances = np.linalg.norm(np.array(seen) - unseen, axis=1)
    assert distances.min() == pytest.approx(distances.max())
    assert distances.min() > 0.4


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", range(1960, 2020)),
        ("Jahr", range(1800, 2020)),
        ("dose", range(1, 31)),
        ("level", range(1, 201)),
        ("day", range(1, 731)),
    ],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_planned_series_is_used(name, values, shuffled):
    X = frame(values, name).sample(frac=1, random_state=0) if shuffled else frame(values, name)
    assert TableModel(LinearRegression()).fit(X, 2.0 * X[name]).score(X, 2.0 * X[name]) > 0.999


@pytest.mark.parametrize(("name", "count"), [("id", 30), ("obs", 30), ("MRN", 30), ("visit", 600)])
def test_a_row_number_is_left_out_with_a_warning(name, count):
    X = frame(np.random.default_rng(0).permutation(count) + 1, name)
    with pytest.warns(DataWarning, match=f"Left out: '{name}' .an identifier"):
        TableModel(LinearRegression()).fit(X, X[name] > count / 2)


def test_a_running_number_that_could_be_either_needs_the_option():
    X, y = frame(range(1, 151), "flower"), np.repeat(["a", "b", "c"], 50)
    with pytest.raises(ValueError, match=r"drop='flower'.* keep='flower'"):
        TableModel(QuantumSVC()).fit(X, y)
    assert "flower" in TableEncoder(keep=["flower"]).fit(X, y).schema_


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("NO", np.random.default_rng(0).integers(0, 60, 200)),
        ("sales to date", np.random.default_rng(0).integers(25_000, 60_000, 200)),
        (
            "v",
            ["agrees with the whole plan", "is against the whole plan"] * 20
            + [f"wrote a remark of number {i}" for i in range(3)],
        ),
    ],
)
def test_a_name_or_a_few_stray_cells_drop_no_column(name, values):
    assert not TableEncoder().fit(frame(values, name)).left_out_


@pytest.mark.parametrize("codes", [[10, 20, 30], ["01", "02", "03"], range(60)])
def test_a_declared_type_wins(codes):
    X = frame(pd.Categorical([*codes] * 2), "site_id")
    assert TableEncoder().fit_transform(X).shape[1] == len(codes) + 1


def test_fifty_categories_are_all_told_apart():
    rows = TableEncoder().fit_transform(frame([f"state {i}" for i in range(50)] * 4))
    assert len(np.unique(rows[:, :-1], axis=0)) == 50


@pytest.mark.parametrize("seed", range(3))
def test_rare_categories_do_not_swamp_the_numbers(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["a", "b"])
    y = np.hypot(X["a"], X["b"]) < 1.18
    X = X.assign(**{name: rng.choice([f"c{i}" for i in range(30)], 1200) for name in "uv"})
    assert TableModel(QuantumSVC()).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.94


def test_far_rows_are_counted_once_by_their_own_column():
    X = pd.DataFrame({"kind": ["a", "b", "c"] * 20, "x": np.linspace(1, 5, 60)})
    model = TableModel(QuantumSVC()).fit(X, np.where(X["x"] > 3, "high", "low"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        labels = model.predict(pd.DataFrame({"kind": "a", "x": [-50, 50, 4]}))
    assert labels.tolist() == ["low", "high", "high"]
    assert [warning.filename for warning in caught] == [__file__]
    assert "2 of 3 rows lie outside the training range, in 'x'" in str(caught[0].message)


def test_a_clean_table_gives_no_warning():
    X = pd.DataFrame({"kind": ["a", "b", "c"] * 20, "x": NOISE[:60]})
    with warnings.catch_warnings(action="error"):
        TableModel(QuantumSVR()).fit(X, X["x"] + (X["kind"] == "a")).predict(X)


def test_numbered_columns_that_were_moved_go_back():
    X = pd.DataFrame(NOISE[:30].reshape(10, 3))
    np.testing.assert_array_equal(TableEncoder().fit(X).transform(X[[2, 0, 1]]), X)


@pytest.mark.parametrize("labels", [[2019, 2020, 2021], [("a", 1), ("a", 2), ("b", 1)]])
def test_any_labels_are_names(labels):
    X = pd.DataFrame(NOISE[:30].reshape(10, 3), columns=pd.Index(labels))
    np.testing.assert_array_equal(TableEncoder().fit(X).transform(X.iloc[:, ::-1]), X)


def test_two_columns_of_one_name_are_refused():
    X = frame(NOISE[100:120])
    with pytest.raises(ValueError, match="two different columns 'v'"):
        TableEncoder().fit(X).transform(pd.concat([X["v"] + 1, X], axis=1))


def test_values_of_another_size_are_named_though_they_are_in_range():
    shares = 100 * NOISE[:200] ** 2
    with pytest.warns(DataWarning, match=r"check the unit: 'v' \(0.01 times"):
        TableEncoder().fit(frame([0, *shares])).transform(frame([0, *shares / 100]))


def test_rising_ids_that_give_the_class_away_need_the_option():
    X = frame(np.cumsum(np.random.default_rng(0).integers(1, 90, 200)), "tag")
    with pytest.raises(ValueError, match="drop='tag'"):
        TableEncoder().fit(X, np.arange(200) // 100)


def test_the_schema_is_saved(tmp_path):
    X = frame(measured("{} kg"))
    save(TableModel(QuantumSVR()).fit(X, X["noise"]), tmp_path / "m")
    with pytest.raises(ValueError, match=r"in g.* in kg, from 10 to 90"):
        load(tmp_path / "m").predict(frame(["500 g"]))
