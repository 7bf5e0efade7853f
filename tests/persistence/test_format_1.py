"""Files of format 1 must open in every later release, so those in format_1/ never change.

Running this module writes the file of a model that has none yet.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import qkern
from qkern.tables.model import TableModel

FOLDER = Path(__file__).with_name("format_1")
X = np.sin(np.arange(48.0) ** 2).reshape(24, 2)
CLASSIFIERS = "QuantumSVC QuantumRidgeClassifier VariationalClassifier QuantumRBFClassifier"
CLASSIFIERS += " RBFNetworkClassifier TensorSVC"
REGRESSORS = "QuantumSVR QuantumRidge QuantumRBFRegressor RBFNetworkRegressor"
LABELS = np.array(["low", "middle", "high"])[np.digitize(X.sum(axis=1), [-0.4, 0.4])]
FRAME = pd.DataFrame({"a": np.where(X[:, 0] > 0.9, np.nan, X[:, 0]), "b": [*"uvw"] * 8})
CASES = (
    {name: (getattr(qkern, name)(), X, LABELS) for name in CLASSIFIERS.split()}
    | {name: (getattr(qkern, name)(), X, X.sum(axis=1)) for name in REGRESSORS.split()}
    | {"TableModel": (TableModel(qkern.QuantumSVC(probability=True)), FRAME, LABELS)}
)


def outputs(model, rows):
    return getattr(model, "decision_function", model.predict)(rows[:4])


@pytest.mark.parametrize("name", CASES)
def test_an_old_file_gives_its_old_outputs(name):
    model, (_, rows, y) = qkern.load(FOLDER / f"{name}.qkern"), CASES[name]
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    np.testing.assert_allclose(outputs(model, rows), expected, atol=1e-7)
    assert clone(model).get_params().keys() == model.get_params().keys()
    assert model.score(rows, y) > 0.4


@pytest.mark.parametrize("name", CASES)
def test_a_new_file_gives_the_same_outputs(name, tmp_path):
    model, rows, y = CASES[name]
    model = clone(model).fit(rows, y)
    qkern.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        outputs(qkern.load(tmp_path / "model"), rows), outputs(model, rows)
    )


if __name__ == "__main__":
    for name, (model, rows, y) in CASES.items():
        if not (path := FOLDER / f"{name}.qkern").exists():
            qkern.save(model.fit(rows, y), path)
            path.with_suffix(".json").write_text(json.dumps(outputs(model, rows).tolist()) + "\n")
