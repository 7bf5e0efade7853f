"""`TableModel` and `TableEncoder` beside other estimators."""

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

import qkern
from qkern import FidelityKernel, QuantumRidge, QuantumSVC, TableEncoder, TableModel
from qkern._utils.remarks import notify
from qkern.tables.notes import GroupFound
from qkern.tables.table import Table


def test_a_pipelines_circuit_takes_the_columns_of_its_parameters_names():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("width") + Parameter("age") / 1000, 0)
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 2, (120, 2)), columns=["width", "age"])
    y = X["width"] > 1
    pipeline = make_pipeline(TableEncoder(), QuantumSVC(FidelityKernel(circuit)))
    assert pipeline.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9
    assert pipeline.score(X[["age", "width"]][60:], y[60:]) > 0.9


def test_a_feature_does_not_stand_in_for_a_dropped_column_of_a_like_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["ID", "id"])
    with pytest.warns(qkern.DataWarning):
        columns = TableEncoder(drop=["id"]).fit(X).column_set()
    assert columns.find(Table.of(X[["ID"]]), "id") is None
    assert columns.find(Table.of(X), "id").name == "id"


class Remarking(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        notify([GroupFound("inner")])
        return X[:, 0]


def test_the_inner_models_remarks_are_passed_on_but_none_is_made_twice():
    X = pd.DataFrame({"length": np.linspace(0.1, 1.3, 20)})
    with pytest.warns(qkern.DataWarning, match="inner"):
        TableModel(Remarking(), order=False).fit(X, X["length"]).predict(X)

    model = TableModel(QuantumRidge(), order=False).fit(X, X["length"])
    with pytest.warns(qkern.DataWarning) as caught:
        model.predict(X + 100)
    assert sum("outside the training range" in str(each.message) for each in caught) == 1


def visits():
    """Near copies of 20 patients, whose target is drawn for each: only recall can predict it."""
    rng = np.random.default_rng(0)
    ids = np.arange(80) // 4
    X = pd.DataFrame(rng.normal(size=(20, 2))[ids] + 0.01 * rng.normal(size=(80, 2)))
    return X.add_prefix("x").assign(ward=ids), pd.Series(rng.normal(size=20)[ids])


def tuning_score(model):
    return model.cv_results_["mean_test_score"].max()


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
def test_groups_and_weights_reach_the_end_of_a_pipeline_and_the_folds_of_a_search():
    X, y = visits()
    pipeline = make_pipeline(StandardScaler(), QuantumRidge())
    grouped = TableModel(pipeline, groups="ward", order=False).fit(X, y, np.linspace(1, 2, 80))
    ungrouped = TableModel(pipeline, drop=["ward"], groups=False, order=False).fit(X, y)
    assert tuning_score(grouped.model_[-1]) < 0.5 < tuning_score(ungrouped.model_[-1])

    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1]}, cv=GroupKFold(3))
    assert tuning_score(TableModel(search, groups="ward").fit(X, y)) < 0.5
    with pytest.warns(qkern.DataWarning, match="cv=GroupKFold"):
        TableModel(search.set_params(cv=3), groups="ward").fit(X, y)
    assert TableModel(LinearRegression()).fit(X, y, groups=X["ward"]).predict(X).shape == (80,)


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
def test_groups_that_a_study_keeps_follow_their_rows(tmp_path):
    X, y = visits()
    wards = X.pop("ward").to_numpy()
    reader = TableModel(QuantumRidge(), order=False)
    kept = TableModel.for_problem(QuantumRidge(), reader.problem(X, y, groups=wards))
    qkern.save(kept, tmp_path / "kept.qkern")
    rows = np.random.default_rng(0).permutation(80)[:70]
    some = X.iloc[rows, ::-1], y.iloc[rows]
    refitted = clone(qkern.load(tmp_path / "kept.qkern")).fit(*some)
    assert tuning_score(refitted) == pytest.approx(
        tuning_score(reader.fit(*some, groups=wards[rows]))
    )
    with pytest.warns(qkern.DataWarning, match="are for 80 other rows"):
        kept.fit(X + 1, y)


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
def test_a_target_in_the_table_is_scored_with_no_y():
    X, _ = visits()
    X["y"] = X["x0"] + X["x1"] ** 2
    model = TableModel(LinearRegression(), target="y", drop=["ward"]).fit(X)
    assert model.score(X) == pytest.approx(r2_score(X["y"], model.predict(X)))
    with pytest.raises(ValueError, match="LinearRegression is for regression"):
        model.but(task="classification").fit(X)


@pytest.mark.filterwarnings("error")
def test_names_last_through_a_function_of_each_value_and_their_loss_is_told():
    circuit = QuantumCircuit(1)
    circuit.ry(2 * Parameter("width") + Parameter("age") / 1000, 0)
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 2, (60, 2)), columns=["width", "age"])
    y, svm = X["width"] > 1, QuantumSVC(FidelityKernel(circuit))
    logarithm = FunctionTransformer(np.log1p, feature_names_out="one-to-one")
    assert make_pipeline(TableEncoder(), logarithm, svm).fit(X, y).score(X, y) > 0.9
    assert TableModel(make_pipeline(logarithm, svm)).fit(X, y).score(X, y) > 0.9

    scaled = make_pipeline(TableEncoder(), MinMaxScaler(), svm)
    with pytest.warns(qkern.DataWarning, match="taken as 'age', 'width'"):
        scaled.fit(X, y)
    assert scaled.set_output(transform="pandas").fit(X, y).score(X, y) > 0.9
