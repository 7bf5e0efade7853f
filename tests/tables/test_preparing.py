import io

import numpy as np
import pandas as pd
import published
import pytest
from problems import problem_of_table
from sklearn.linear_model import LinearRegression

from qkern.tables.encoder import TableEncoder
from qkern.tables.estimator_schema import EstimatorSchema
from qkern.tables.model import TableModel
from qkern.tables.reading import read_table
from qkern.tables.table import Table
from qkern.tables.writing import write_csv


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "No.": np.arange(60),
            "name": [f"p{i}" for i in range(60)],
            "size": np.where(np.arange(60) % 10, rng.normal(size=60), np.nan),
            "dose": ["lost", *map(str, rng.integers(1, 5, 59))],
            "color": pd.Categorical(["red", "blue", "None"] * 20),
            "smokes": [True, False] * 30,
            "seen": pd.date_range("2024-01-01", periods=6).repeat(10),
            "Start date": rng.integers(45_000, 45_300, 60),
            "site": "Rome",
            "remark": [f"came late on day {i}" for i in range(60)],
            "body mass index": rng.integers(18, 45, 60),
        }
    )


def test_mixed_columns(frame):
    encoder = TableEncoder().fit(frame)
    assert encoder.left_out_ == {
        "No.": "an identifier",
        "name": "an identifier",
        "seen": "dates or times",
        "Start date": "dates or times",
        "site": "constant",
        "remark": "free text",
    }
    assert list(encoder.schema_) == ["size", "dose", "color", "smokes", "body mass index"]
    size, dose = frame["size"].median(), frame["dose"][1:].astype(int).median()
    first = [size, 1, dose, 0, 0, 1, 1, frame["body mass index"][0]]
    np.testing.assert_allclose(encoder.transform(frame)[0], first)
    said = " ".join(encoder.describe(frame))
    assert "1 value of 'dose' ('lost' on row 0)" in said
    assert all(repr(name) in said for name in encoder.left_out_)


def test_new_rows_go_by_name_and_use_what_was_fitted(frame):
    encoder = TableEncoder().fit(frame)
    new = frame.iloc[:2, ::-1].drop(columns="name").rename(columns=str.upper).assign(more=1)
    np.testing.assert_array_equal(encoder.transform(new), encoder.transform(frame)[:2])
    colors = encoder.transform(frame[:2].assign(color=["green", "RED"]))[:, 3:6]
    assert colors.tolist() == [[0, 0, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="lacks 1 column that the model needs: 'size'"):
        encoder.transform(frame.drop(columns="size"))
    with pytest.raises(ValueError, match="needs numbers, and not 60 values of 'size'"):
        encoder.transform(frame.assign(size="large"))


def test_unnamed_rows_go_by_position_with_or_without_the_target():
    rows = np.random.default_rng(0).normal(size=(9, 3))
    encoder = TableEncoder("y").fit(pd.DataFrame(rows, columns=["a", "y", "b"]))
    np.testing.assert_array_equal(encoder.transform(rows), rows[:, [0, 2]])
    np.testing.assert_array_equal(encoder.transform(rows[:, [0, 2]]), rows[:, [0, 2]])
    with pytest.raises(ValueError, match="needs 2, or 3 with the target"):
        encoder.transform(rows[:, :1])


def test_a_plain_estimator_is_matched_by_the_same_rules():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["target", "b", "y"])
    X = frame[["target", "b"]]
    model = LinearRegression().fit(X, frame["y"])
    for new in (frame.iloc[:, ::-1].rename(columns=str.upper), X.to_numpy(), frame.to_numpy()):
        rows, notes = EstimatorSchema(model).encode(Table.of(new))
        pd.testing.assert_frame_equal(rows, X)
    assert str(notes[-1]) == "The extra one, 'column 3', is taken to be the target."
    with pytest.raises(ValueError, match="The model needs 2, or 3 with the target"):
        EstimatorSchema(model).encode(Table.of(X.to_numpy()[:, :1]))
    with pytest.raises(ValueError, match="needs numbers, and not 1 value of 'b'"):
        EstimatorSchema(model).encode(Table.of(X.assign(b=["high", *X["b"][1:]])))


def test_a_table_model_passes_on_weights_and_groups():
    class Grouped(LinearRegression):
        def fit(self, X, y, groups):
            self.groups_ = groups
            return super().fit(X, y)

    X, y, weights = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5]}), [1, 3, 5, 90], [1, 1, 1, 0]
    model = TableModel(LinearRegression()).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.predict(X), [1, 3, 5, 7])
    assert model.score(X, y, sample_weight=weights) == pytest.approx(1)
    assert model.score(X, y) < 0
    assert TableModel(Grouped()).fit(X, y, groups=list("aabb")).groups_.tolist() == list("aabb")


def test_drop_and_keep(frame):
    problem = problem_of_table(Table.of(frame), "smokes", drop=["size"], keep=[1], groups="color")
    assert list(problem.encoder.schema_) == ["body mass index", "dose", "No."]
    assert len(set(problem.groups)) == 3


def test_long_whole_numbers_are_an_id_only_if_nothing_follows_them():
    rng = np.random.default_rng(0)
    area, noise = rng.integers(10**4, 10**6, 200), rng.normal(size=200)
    assert TableEncoder().fit(np.column_stack([area, noise])).left_out_
    assert not TableEncoder().fit(np.column_stack([area, area**0.5 + noise])).left_out_


def posed(labels, **options):
    return problem_of_table(
        Table.of(pd.DataFrame({"x": np.arange(len(labels)), "y": labels})), **options
    )


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["01", "1", "02"], ["01", "1", "02"]),
        (["+1", "-1"], ["+1", "-1"]),
        (["1", "1.0", "1", "-1"], [1, 1, 1, -1]),
        (["NA", "EU", "APAC"], ["NA", "EU", "APAC"]),
        (["male", "NA", "female", "", "?"], ["male", "female"]),
        (["None", "mild"], ["None", "mild"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
    ],
)
def test_labels(written, labels):
    problem = posed(written * 3)
    assert problem.y.tolist() == labels * 3
    assert ("no target" in " ".join(map(str, problem.remarks))) == (len(labels) < len(written))


def test_task():
    assert posed([3, 4, 5] * 9).task == "classification"
    assert posed([3, 4, 5] * 9, task="regression").y.dtype == float
    assert posed(np.arange(50)).task == "regression"
    assert posed([0.5, 1.5, 2.25] * 9).task == "regression"


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (["a"] * 5, {}, "only one class, 'a'"),
        ([f"p{i}" for i in range(30)], {}, "too many to be classes"),
        (["1", "2"] * 5 + ["about 2"], {}, "'about 2' on row 10"),
        (["a", "b"] * 3, {"task": "regression"}, "finite number as each target"),
        (["a", "b"] * 3, {"target": "z"}, "no column 'z'. Give one of 'x', 'y'"),
        (["a", "b"] * 3, {"target": 0}, "position from 1 to 2"),
    ],
)
def test_unusable_targets(labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        posed(labels, **options)


def test_formulas_are_written_as_text_and_numbers_unchanged():
    write_csv(file := io.BytesIO(), [["=1+1", "@x", "-2+3", 'a,"b"', "-1", "+1", -1, 1e-20, "é"]])
    assert file.getvalue().decode() == '\'=1+1,\'@x,\'-2+3,"a,""b""",-1,+1,-1,1e-20,é\n'


@pytest.mark.parametrize(
    ("name", "target", "rows", "used", "classes"),
    [
        ("ionosphere.csv", -1, 351, 33, 2),
        ("pima-indians-diabetes.csv", -1, 768, 8, 2),
        ("banknote_authentication.csv", -1, 1372, 4, 2),
        ("german.csv", -1, 1000, 20, 2),
        ("breast-cancer-wisconsin.data", -1, 699, 9, 2),
        ("ecoli.data", -1, 336, 7, 8),
        ("processed.cleveland.data", "Target", 303, 13, 5),
        ("penguins_raw.csv", "Species", 344, 10, 3),
        ("winequality-red.csv", "quality", 1599, 11, 6),
        ("HTRU_2.csv", "class", 17898, 8, 2),
        ("Raisin_Dataset.xlsx", "Class", 900, 7, 2),
    ],
)
def test_published_tables(name, target, rows, used, classes):
    problem = problem_of_table(read_table(published.path(f"tables/{name}")), target)
    found = len(problem.y), len(problem.encoder.schema_), len(set(problem.y))
    assert found == (rows, used, classes)


def test_the_target_never_stands_in_for_a_feature_of_a_like_name():
    frame = pd.DataFrame({"price": [1.5, 2.5, 0.5], "size": [3.5, 1.5, 2.5], "Price": [1, 2, 4]})
    with pytest.raises(ValueError, match="lacks 1 column"):
        TableEncoder("Price").fit(frame).transform(frame[["size", "Price"]])
