"""An array that carries its columns' names binds a circuit as a DataFrame does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from sklearn.base import clone

import qkern
from qkern._utils.columns import NamedRows

NAMES = ["width", "age"]  # Qiskit would sort them the other way round
X = np.random.default_rng(0).uniform(0, 2, (30, 2))
y = 1 * (X[:, 0] > 1)


def circuit():
    built = QuantumCircuit(2)
    built.ry(2 * Parameter("width"), 0)
    built.ry(Parameter("age") / 4, 1)
    return built


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (qkern.QuantumSVC(qkern.FidelityKernel(circuit())), "fit"),
        (qkern.QuantumRidgeClassifier(qkern.ProjectedKernel(circuit())), "fit"),
        (qkern.VariationalClassifier(circuit(), depth=1, max_iter=2, n_restarts=1), "fit"),
        (qkern.RBFNetworkClassifier(kernel=qkern.FidelityKernel(circuit())), "partial_fit"),
    ],
    ids=["svm", "ridge", "variational", "partial_fit"],
)
def test_parameters_take_the_columns_of_their_names(model, method):
    named = getattr(clone(model), method)(NamedRows.of(X, NAMES), y)
    by_frame = getattr(clone(model), method)(pd.DataFrame(X, columns=NAMES), y)
    with pytest.warns(qkern.DataWarning, match="taken as 'age', 'width'"):
        by_position = getattr(clone(model), method)(X, y)
    decisions = named.decision_function(NamedRows.of(X, NAMES))
    np.testing.assert_allclose(decisions, by_frame.decision_function(pd.DataFrame(X, None, NAMES)))
    assert not np.allclose(decisions, by_position.decision_function(X))
    assert type(decisions) is np.ndarray
    assert b"NamedRows" not in pickle.dumps(named)
