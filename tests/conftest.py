from typing import NamedTuple

import pytest
from hypothesis import settings
from sklearn.datasets import load_iris

from qkern.cli import main

# The first example may wait for Numba to compile, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def few_models(monkeypatch):
    """Without the linear model and the trees, which take most of a small comparison's time."""
    from qkern.comparison import run

    built_in = run.built_in
    slow = ("linear", "boosting", "forest")
    monkeypatch.setattr(
        run, "built_in", lambda *given: [s for s in built_in(*given) if s.kind not in slow]
    )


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
