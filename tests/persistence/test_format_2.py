"""Files of format 2 must open in every later release, so those in format_2/ never change.

Commit 019e902 wrote them all, by write_format_2.py.
"""

import io
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from release_models import METHODS, NEW, OWN, assert_same_answer, qkern_classes_in, saved_and_loaded
from release_tables import NEW_LAB_CSV, TABLES, answer
from sklearn.base import clone

import qkern
from qkern.cli import main

FOLDER = Path(__file__).with_name("format_2")
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
MODELS = [name for name in NAMES if name != "sklearn-options"]  # which only lists values
# Every class of qkern that format 2 admits, but for the three abstract bases.
CLASSES = """
    AmplitudeFeatureMap AngleFeatureMap ChebyshevFeatureMap CoherentFeatureMap CovariantFeatureMap
    HamiltonianFeatureMap HeisenbergFeatureMap IQPFeatureMap PauliFeatureMap PennyLaneFeatureMap
    QiskitFeatureMap ReuploadingFeatureMap Unentangled ZFeatureMap ZZFeatureMap
    Circuit Operation Template Noise QiskitBackend Simulator AutoScaling Scaling
    FidelityKernel FrozenKernel GaussianKernel Nystroem PeriodicKernel ProjectedKernel RadialKernel
    TrainedKernel QuantumSVC QuantumSVR QuantumRidge QuantumRidgeClassifier OutputScaling
    TargetScaling QuantumRBFClassifier QuantumRBFRegressor RBFNetworkClassifier RBFNetworkRegressor
    TensorSVC LeastSquares VariationalClassifier VariationalRegressor Ansatz CircuitModel
    Linear Hyperplanes Boosting Forest Trees Votes
    Notation NumericField CategoricalField TableEncoder TableModel Packed
"""
NEEDING_QISKIT = {"backend-calibration", "backend-device", "fit-minutes-device"}

pytestmark = [
    pytest.mark.filterwarnings("ignore::qkern.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning:sklearn"),  # of its steps' old parameters
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The model files by name, decompressed."""
    folder = tmp_path_factory.mktemp("format_2")
    paths = {name: folder / f"{name}.qkern" for name in NAMES}
    for name, path in paths.items():
        path.write_bytes(lzma.decompress((FOLDER / f"{name}.qkern.xz").read_bytes()))
    return paths


def record_of(name):
    if name in NEEDING_QISKIT:
        pytest.importorskip("qiskit_ibm_runtime")
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def assert_as_recorded(model, name):
    record = record_of(name)
    assert_same_answer(model.get_params(), record["parameters"], "parameter")
    for question, expected in record["answers"].items():
        found = answer(model, question, name, TABLES[record["table"]])
        # An optimiser may stop elsewhere near the same minimum.
        is_optimised = question == "sequel" and name.endswith("-continued")
        assert_same_answer(found, expected, question, 0.01 if is_optimised else 1e-7)


def test_every_class_of_format_2_is_in_a_file(files):
    held = {name for path in files.values() for name in qkern_classes_in(path)}
    assert held == set(CLASSES.split())


@pytest.mark.parametrize("name", NAMES)
def test_an_old_file_gives_its_old_answers_as_it_is_and_saved_again(name, files, tmp_path):
    model = qkern.load(files[name], trusted=OWN)
    again = saved_and_loaded(model, tmp_path / "again.qkern")
    assert_as_recorded(model, name)
    assert_as_recorded(again, name)


@pytest.mark.parametrize("name", MODELS)
def test_an_old_model_can_be_cloned_and_fitted_again(name, files):
    record, model = record_of(name), clone(qkern.load(files[name], trusted=OWN))
    table, answers = TABLES[record["table"]], record["answers"]
    if name.endswith("-device"):
        with pytest.raises(ValueError, match="holds no connection"):
            model.fit(table.rows, table.y)
        return
    model.fit(table.rows, table.y)
    # A later release may read and tune differently, so only the kind and the quality must agree.
    known = table._replace(new=table.rows[:4])
    for method in answers.keys() & METHODS:
        assert np.shape(answer(model, method, name, known)) == np.shape(answers[method])
    if "score" in answers:
        assert model.score(table.rows, table.y) > answers["score"] - 0.2


def test_values_that_skops_cannot_write_keep_their_types(files):
    backend = qkern.load(files["backend-device"]).kernel.backend
    assert (type(backend.mitigation), backend.mitigation) == (frozenset, {"readout"})
    assert backend.store == Path("results")
    mitigation = qkern.load(files["backend-typical-noise"]).backend.mitigation
    assert (type(mitigation), mitigation) == (set, {"readout", "bit_flip"})
    assert qkern.load(files["svc-weighted"]).class_weight == {False: 1, True: 5}
    draws = qkern.load(files["search-randomized"]).param_distributions
    assert (draws["kernel__gamma"], draws["C"].support()) == (range(1, 4), (0.1, 10))
    columns = qkern.load(files["sklearn-columns"])
    assert columns[0].transformers[1][2] == slice(0, 1)
    assert columns[-1].support_vectors_.format == "csr"


@pytest.mark.parametrize("name", ["svc-default", "search-grid"])
def test_the_kernels_that_lost_in_tuning_still_work(name, files):
    """The release wrote a parameter `_known` for each projected kernel, which is now none."""
    candidates = [each["kernel"] for each in qkern.load(files[name]).cv_results_["params"]]
    projected = [each for each in candidates if isinstance(each, qkern.ProjectedKernel)]
    assert projected
    for kernel in projected:
        assert "_known" not in kernel.get_params()
        np.testing.assert_allclose(clone(kernel)(NEW), kernel(NEW))


@pytest.mark.parametrize(
    ("table", "column", "cell"),
    [
        ("units", "mass", "500 g"),
        ("units", "power", "5 mW"),
        ("units", "laser", "5 MW"),
        ("units", "air", "20 °F"),
        ("units", "stay", "3 weeks"),
        ("amounts", "share", "0.45"),
        ("amounts", "salary", "€12k"),
        ("amounts", "all thousands", "12000"),
        ("spellings", "words", "plenty"),
    ],
)
def test_an_old_model_still_refuses_a_cell_in_another_form(table, column, cell, files):
    model = qkern.load(files[f"cells-{table}"])
    with pytest.raises(ValueError, match=column):
        model.predict(TABLES[table].new.assign(**{column: cell}))


def test_the_command_reads_a_row_of_units_and_decimal_commas_as_it_did(files, tmp_path, capsys):
    (tmp_path / "new.csv").write_text(NEW_LAB_CSV, encoding="utf-8")
    main(["predict", str(files["cells-lab"]), str(tmp_path / "new.csv")])
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    meant = pd.DataFrame({"mass": [1.25, 12], "volume": [3.5, 7.125], "colour": ["red", "blue"]})
    expected = qkern.load(files["cells-lab"]).predict(meant)
    np.testing.assert_allclose(written["prediction"], expected, rtol=1e-5)
