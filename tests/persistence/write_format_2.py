"""Writes format_2: files of release 0.2.0, and what it answered after loading them.

Run it with commit 019e902: `PYTHONPATH=that/src:tests python tests/persistence/write_format_2.py`.
It leaves the files that exist alone. Each is kept compressed, as its schema is long and repetitive.
"""

import contextlib
import json
import lzma
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from release_models import METHODS, OWN, sequel_of
from release_tables import ATTRIBUTES, LAB_CSV, TABLES, answer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qkern as q
from qkern.cli import main
from qkern.tables.model import TableModel
from qkern.tables.preparing.encoder import TableEncoder

assert "_known" in q.ProjectedKernel().get_params(), "This is not the release."
FOLDER = Path(__file__).resolve().with_name("format_2")
MODEL_FILE = Path("model.qkern")
PREDICTIONS = [*METHODS, "diag", "pauli_features", "score"]
DESCRIPTIONS = [*ATTRIBUTES.split(), "get_feature_names_out", "encoder_", "cv_results_"]


def save(model):
    q.save(model, MODEL_FILE, trusted=OWN)


def fitted(name, table, model):
    """A case: the name of its file, that of its table, and a function that writes MODEL_FILE."""
    rows, y, _ = TABLES[table]
    return name, table, lambda: save(model.fit(rows, y))


def messy_tables():
    model = q.QuantumRidge(q.GaussianKernel(5.0), alpha=0.1)
    scaled = make_pipeline(StandardScaler(), model)
    yield fitted("cells-units", "units", TableModel(scaled))
    yield fitted("cells-amounts", "amounts", TableModel(scaled))
    encoder = TableEncoder(numeric=["lenient"], categorical=["codes"])
    yield fitted("cells-spellings", "spellings", TableModel(scaled, encoder=encoder))
    Path("lab.csv").write_text(LAB_CSV, encoding="utf-8")
    command = f"fit lab.csv --model rbf-network --no-validate --out {MODEL_FILE}"
    yield "cells-lab", "lab", partial(main, command.split())


def parameters_of(model):
    """The numbers and words among the parameters of qkern's objects, at any depth."""
    parameters = model.get_params()
    kept = {}
    for name, value in parameters.items():
        owner = parameters.get(name.rpartition("__")[0], model)
        is_ours = type(owner).__module__.startswith("qkern.")
        if is_ours and isinstance(value, bool | int | float | str):
            kept[name] = value
    return kept


def record(name, table):
    model = q.load(MODEL_FILE, trusted=OWN)
    has_no_connection = name.endswith("-device")
    questions = DESCRIPTIONS if has_no_connection else PREDICTIONS + DESCRIPTIONS
    questions = [each for each in questions if getattr(model, each, None) is not None]
    if sequel_of(name):
        questions.append("sequel")
    parameters = parameters_of(model)
    answers = {each: answer(model, each, name, TABLES[table]) for each in questions}
    return {"table": table, "parameters": parameters, "answers": answers}


def write(name, table, write_model_file):
    path = FOLDER / f"{name}.qkern.xz"
    if path.exists():
        return
    write_model_file()
    text = json.dumps(record(name, table), default=lambda value: np.asarray(value).tolist())
    (FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8", newline="\n")
    path.write_bytes(lzma.compress(MODEL_FILE.read_bytes()))


warnings.simplefilter("ignore", q.DataWarning)
FOLDER.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    for cases in (messy_tables,):
        for case in cases():
            write(*case)
