from typing import NamedTuple

import pytest
from sklearn.datasets import load_iris

from qkern.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def flowers(tmp_path, monkeypatch):
    """A small table, also written to flowers.csv in a new working folder."""
    monkeypatch.chdir(tmp_path)
    iris = load_iris()
    frame = load_iris(as_frame=True).data.iloc[:, 2:].set_axis(["length", "width"], axis=1)
    frame = frame.assign(kind=iris.target_names[iris.target])[::5].reset_index(drop=True)
    frame.to_csv("flowers.csv", index=False)
    return frame


@pytest.fixture
def run(flowers, capsys):
    def run(line, *, fails=False):
        status = 0
        try:
            main(line.split())
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert bool(status) == fails, outcome.err
        return outcome

    return run
