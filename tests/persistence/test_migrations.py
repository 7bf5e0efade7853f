import json
from dataclasses import dataclass, field
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from release_models import LABELS, NEW, OwnSVC, X

import qkern
from qkern.persistence import FORMAT, ModelFileError, migrations, trusted


def kernel():
    backend = qkern.Simulator(shots=50, noise=qkern.Noise(readout=0.1), random_state=0)
    return qkern.FidelityKernel(qkern.ZZFeatureMap(reps=1), backend=backend)


@pytest.fixture
def written(tmp_path):
    def write(model, number, renamed=(), **options):
        """A file that claims this format, and in which classes have other names."""
        qkern.save(model, tmp_path / "today", **options)
        with ZipFile(tmp_path / "today") as today, ZipFile(tmp_path / "model", "w") as file:
            members = {name: today.read(name) for name in today.namelist()}
            assert json.loads(members["manifest.json"])["format"] == 2
            members["manifest.json"] = json.dumps({"format": number})
            for name, former in dict(renamed).items():
                members["schema.json"] = members["schema.json"].replace(name, former)
            for name, content in members.items():
                file.writestr(name, content)
        return tmp_path / "model"

    return write


@pytest.mark.parametrize("number", [1, FORMAT])
def test_a_missing_parameter_gets_its_default(written, number, monkeypatch):
    monkeypatch.setattr(migrations, "STEPS", {})  # these files have today's attributes
    model = OwnSVC(kernel(), C=1.0).fit(X, LABELS)
    expected, backend = model.decision_function(NEW), model.kernel_.backend
    del model.probability, backend.zne_scales, backend.method, backend.noise.one_qubit
    loaded = qkern.load(written(model, number, trusted=[OwnSVC]), trusted=[OwnSVC])
    np.testing.assert_allclose(loaded.decision_function(NEW), expected)
    assert (loaded.probability, loaded.kernel_.backend.zne_scales) == (False, (1, 3, 5))


@dataclass(frozen=True)
class Record:
    size: int = 3
    notes: list = field(default_factory=list)


def test_a_missing_field_gets_its_default(written, monkeypatch):
    monkeypatch.setitem(trusted._HOMES, "Record", __name__)
    vars(record := Record(4, ["a"])).clear()
    vars(record)["other"] = 1
    assert qkern.load(written(qkern.Scaling(record), FORMAT)).center == Record(3, [])


def test_steps_rename_and_fold_the_classes_of_format_1_only(written, monkeypatch):
    def machine(attributes):
        attributes["shots"] *= attributes.pop("noise")["factor"]

    def errors(attributes):
        attributes["factor"] = round(30 * attributes["readout"])

    monkeypatch.setattr(migrations, "STEPS", {"Machine": machine, "Errors": errors})
    monkeypatch.setitem(migrations.RENAMED, "Machine", "Simulator")
    monkeypatch.setitem(migrations.RENAMED, "Errors", None)
    names = {b'"Simulator"': b'"Machine"', b'"Noise"': b'"Errors"'}
    backend = qkern.load(written(kernel(), 1, names)).backend
    assert backend.get_params() == qkern.Simulator(shots=150, random_state=0).get_params()
    with pytest.raises(ModelFileError, match=r"Errors.*Machine.*does not load"):
        qkern.load(written(kernel(), FORMAT, names))


@pytest.mark.parametrize(("number", "C"), [(1, 7), (FORMAT, 1)])
def test_a_subclass_takes_the_step_of_its_base(written, monkeypatch, number, C):
    monkeypatch.setattr(migrations, "STEPS", {"QuantumSVC": lambda found: found.update(C=7)})
    assert qkern.load(written(OwnSVC(C=1), number, trusted=[OwnSVC]), trusted=[OwnSVC]).C == C


@pytest.mark.parametrize("name", [b'"load"', b'"BudgetError"', b'"datasets"', b'"class_named"'])
def test_other_names_of_qkern_are_refused(written, name):
    with pytest.raises(ModelFileError, match="does not load"):
        qkern.load(written(kernel(), FORMAT, {b'"Noise"': name}))


def test_a_file_cannot_ask_for_a_call(written):
    with pytest.raises(ModelFileError, match="does not load"):
        qkern.load(written(kernel(), FORMAT, {b"ObjectNode": b"ConstructorFromReduceNode"}))


def test_an_export_is_all_that_a_new_class_needs(written, monkeypatch):
    new = type("NewMap", (qkern.ZFeatureMap,), {"__module__": "qkern.feature_maps.new"})
    with pytest.raises(TypeError, match=r"cannot hold.*NewMap"):
        written(new(reps=3), FORMAT)
    monkeypatch.setattr(qkern, "NewMap", new, raising=False)
    monkeypatch.setattr(qkern, "__all__", [*qkern.__all__, "NewMap"])
    loaded = qkern.load(written(new(reps=3), FORMAT))
    assert (type(loaded), loaded.reps) == (new, 3)


def test_an_old_trained_kernel_still_refuses_reordered_columns(written):
    kernel, frame = qkern.TrainedKernel(max_iter=1).fit(X, LABELS), pd.DataFrame(X, columns=[*"ab"])
    kernel.columns_ = ["a", "b"]
    loaded = qkern.load(written(kernel, 1))
    np.testing.assert_allclose(loaded(frame), kernel(X))
    with pytest.raises(ValueError, match="in the order"):
        loaded(frame[["b", "a"]])


def test_an_old_variational_model_that_named_mps_still_answers(written):
    model = qkern.VariationalClassifier(qkern.ZZFeatureMap(), max_iter=1).fit(X, LABELS)
    expected = model.decision_function(NEW)
    loaded = qkern.load(written(model.set_params(backend__method="mps"), 1))
    np.testing.assert_allclose(loaded.decision_function(NEW), expected)
