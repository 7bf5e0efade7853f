"""No command writes over a file that it reads."""

from pathlib import Path

import pytest

INPUTS = {
    "compare": ["IN", "flowers.csv IN", "flowers.csv --test IN", "flowers.csv --circuit IN"],
    "rehearse": ["IN", "flowers.csv --circuit IN"],
    "fit": ["IN", "flowers.csv --circuit IN"],
    "predict": ["IN flowers.csv", "model IN"],
    "kernel": ["IN", "flowers.csv --against IN", "flowers.csv --circuit IN"],
}
OUTPUTS = {
    "compare": ["--json", "--report", "--latex", "--predictions", "--out"],
    "rehearse": ["--plot"],
}


@pytest.mark.parametrize("command", INPUTS)
def test_no_output_replaces_any_input(run, command):
    (precious := Path("mine.svg")).write_bytes(b"the only copy")
    Path("link.svg").hardlink_to(precious)
    for inputs in INPUTS[command]:
        for option in OUTPUTS.get(command, ["--out"]):
            for name in ("mine.svg", "./mine.svg", "link.svg"):
                line = f"{command} {inputs.replace('IN', 'mine.svg')} {option} {name}"
                assert "would overwrite" in run(line, fails=True).err, line
    assert precious.read_bytes() == b"the only copy"


@pytest.mark.parametrize("store", ["--backend aer --store runs", ""])
def test_no_output_replaces_a_store(run, store):
    Path("runs").mkdir()
    (results := Path("runs/results.sqlite")).write_bytes(b"paid for")
    assert "a store of" in run(f"kernel flowers.csv {store} --out {results}", fails=True).err
    assert "a store of" in run(f"kernel flowers.csv --out {results}-journal", fails=True).err
    assert results.read_bytes() == b"paid for"


def test_an_output_may_not_take_the_place_of_a_new_store(run):
    line = "fit flowers.csv --backend aer --store runs --out runs"
    assert "would overwrite" in run(line, fails=True).err


def test_a_word_that_is_no_path_may_be_a_files_name(run):
    for _ in range(2):
        run("kernel flowers.csv --kernel fidelity --out fidelity")
    assert len(Path("fidelity").read_text(encoding="utf-8").splitlines()) == 30
