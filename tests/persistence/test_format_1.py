"""Files of format 1 must open in every later release, so those in format_1/ never change.

Commit dca98fc wrote them all: each estimator with its defaults, and the rest by write_format_1.py.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from release_models import (
    FRAME,
    LABELS,
    NEW,
    OWN,
    TARGETS,
    X,
    assert_same_answer,
    messy_rows,
    outputs,
    qkern_classes_in,
    saved_and_loaded,
    sequel_of,
)
from sklearn.base import clone

import qkern
from qkern.tables.model import TableModel

FOLDER = Path(__file__).with_name("format_1")
CLASSIFIERS = "QuantumSVC QuantumRidgeClassifier VariationalClassifier QuantumRBFClassifier"
CLASSIFIERS += " RBFNetworkClassifier TensorSVC"
REGRESSORS = "QuantumSVR QuantumRidge QuantumRBFRegressor RBFNetworkRegressor"
PARTS = """
    AmplitudeFeatureMap AngleFeatureMap CoherentFeatureMap CovariantFeatureMap HamiltonianFeatureMap
    IQPFeatureMap PauliFeatureMap QiskitFeatureMap ReuploadingFeatureMap ZFeatureMap ZZFeatureMap
    Circuit Scaling FidelityKernel GaussianKernel Nystroem ProjectedKernel TrainedKernel Noise
    QiskitBackend Simulator Operation Template LeastSquares OutputLayer Ansatz CircuitModel
    TableEncoder TableModel
"""
CASES = (
    {name: (getattr(qkern, name)(), X, LABELS) for name in CLASSIFIERS.split()}
    | {name: (getattr(qkern, name)(), X, TARGETS) for name in REGRESSORS.split()}
    | {"TableModel": (TableModel(qkern.QuantumSVC(probability=True)), FRAME, LABELS)}
)
MORE = sorted(path.stem for path in FOLDER.glob("more/*.qkern"))


def old(name):
    return qkern.load(FOLDER / "more" / f"{name}.qkern", trusted=OWN)


def test_every_class_of_format_1_is_in_a_file():
    held = {name for file in FOLDER.rglob("*.qkern") for name in qkern_classes_in(file)}
    assert held == {*CLASSIFIERS.split(), *REGRESSORS.split(), *PARTS.split()}


@pytest.mark.parametrize("name", CASES)
def test_an_old_file_gives_its_old_outputs(name):
    model, (_, rows, y) = qkern.load(FOLDER / f"{name}.qkern"), CASES[name]
    expected = json.loads((FOLDER / f"{name}.json").read_bytes())
    np.testing.assert_allclose(outputs(model, rows[:4]), expected, atol=1e-7)
    assert clone(model).get_params().keys() == model.get_params().keys()
    assert model.score(rows, y) > 0.4


@pytest.mark.parametrize("saved_again", [False, True], ids=["as it is", "saved again"])
@pytest.mark.parametrize("name", MORE)
def test_an_old_file_gives_all_its_old_answers(name, saved_again, tmp_path):
    model, answers = old(name), json.loads((FOLDER / "more" / f"{name}.json").read_bytes())
    if saved_again:
        model = saved_and_loaded(model, tmp_path / "model")
    assert clone(model).get_params().keys() == model.get_params().keys()
    for method, expected in answers.items():
        is_sequel = method == "sequel"
        found = outputs(sequel_of(name)(model)) if is_sequel else getattr(model, method)(NEW)
        # An optimiser may stop elsewhere near the same minimum.
        tolerance = 0.01 if is_sequel and name == "variational-warm" else 1e-7
        assert_same_answer(found, expected, method, tolerance)


def test_a_warm_start_begins_where_the_old_file_ended():
    model = old("variational-warm").set_params(max_iter=1)
    before, cold = outputs(model), clone(model)
    np.testing.assert_allclose(outputs(model.fit(X[:20], TARGETS[:20] > 0)), before, atol=0.01)
    assert abs(outputs(cold.fit(X[:20], TARGETS[:20] > 0)) - before).max() > 0.1


@pytest.mark.filterwarnings("ignore::qkern.DataWarning")
def test_an_old_model_reads_messy_cells_as_it_did(tmp_path):
    qkern.save(model := qkern.load(FOLDER / "messy.qkern"), tmp_path / "again")
    expected = json.loads((FOLDER / "messy.json").read_bytes())
    for each in (model, qkern.load(tmp_path / "again")):
        np.testing.assert_allclose(each.predict(messy_rows()[1]), expected, atol=1e-7)


def test_an_old_file_keeps_false_as_a_key():
    assert old("svc-binary").class_weight == {False: 1, True: 5}


def test_an_old_model_of_a_device_waits_for_one():
    pytest.importorskip("qiskit_aer")
    with pytest.raises(ValueError, match=r"aer_simulator.*holds no connection"):
        old("svc-device").predict(NEW)


@pytest.mark.parametrize("name", CASES)
def test_a_new_file_gives_the_same_outputs(name, tmp_path):
    model, rows, y = CASES[name]
    model = clone(model).fit(rows, y)
    qkern.save(model, tmp_path / "model")
    loaded = qkern.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(loaded, rows[:4]), outputs(model, rows[:4]))
