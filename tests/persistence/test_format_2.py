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
from release_models import OWN, assert_same_answer, saved_and_loaded
from release_tables import NEW_LAB_CSV, TABLES, answer

import qkern
from qkern.cli import main

FOLDER = Path(__file__).with_name("format_2")
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))

pytestmark = [
    pytest.mark.filterwarnings("ignore::qkern.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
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
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def assert_as_recorded(model, name):
    record = record_of(name)
    assert_same_answer(model.get_params(), record["parameters"], "parameter")
    for question, expected in record["answers"].items():
        found = answer(model, question, name, TABLES[record["table"]])
        assert_same_answer(found, expected, question)


@pytest.mark.parametrize("name", NAMES)
def test_an_old_file_gives_its_old_answers_as_it_is_and_saved_again(name, files, tmp_path):
    model = qkern.load(files[name], trusted=OWN)
    again = saved_and_loaded(model, tmp_path / "again.qkern")
    assert_as_recorded(model, name)
    assert_as_recorded(again, name)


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
