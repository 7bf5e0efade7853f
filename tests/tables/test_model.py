"""`TableModel` and `TableEncoder` beside other estimators."""

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import make_pipeline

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
