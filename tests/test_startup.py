"""What a new process loads, compiles and can do without."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from sklearn.utils._param_validation import make_constraint

import qkern

FIT = """
import numba.core.event, qkern
X, y = qkern.datasets.load("iris")
with numba.core.event.install_recorder("numba:compile") as compiled:
    qkern.QuantumSVC().fit(X, y).predict(X)
    qkern.FidelityKernel()(X), qkern.ProjectedKernel()(X)
print(len(compiled.buffer))
"""


def python(code, **environment):
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize(
    "code",
    [
        "import qkern",
        "import runpy; sys.argv[1:] = ['--help']; runpy.run_module('qkern', run_name='__main__')",
    ],
    ids=["import", "help"],
)
def test_starting_loads_neither_scikit_learn_nor_numba(code):
    loaded = python(f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}")
    assert "qkern" in loaded.split()
    assert not {"sklearn", "numba"} & set(loaded.split())


def test_the_version_is_the_projects_and_is_read_only_when_asked_for():
    code = "import qkern; print('__version__' in vars(qkern), qkern.__version__)"
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert python(code).split() == ["False", project["version"]]


def test_a_second_process_compiles_nothing():
    python(FIT)
    assert python(FIT) == "0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_fit_past_a_memory_cap_is_refused_before_it_tunes():
    code = """
import resource, numpy, psutil, qkern
model, rows = qkern.QuantumSVC(), numpy.arange(20_000)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, -1))
try:
    model.fit(rows[:, None], rows % 2)
except qkern.TooLargeError as error:
    print(hasattr(model, "kernel_"), error)
"""
    assert python(code).startswith("False The kernel matrix of 20,000 training rows needs 3.2 GB")


def test_it_runs_where_numba_can_cache_nothing():
    code = """
import numba.core.caching, qkern
numba.core.caching.CacheImpl._locator_classes = []
from qkern.simulation.tiles import mirror
print(qkern.GaussianKernel(1)([[0], [2]])[1, 0], mirror.stats.cache_path)
"""
    value, cache = python(code).split()
    assert (float(value), cache) == (pytest.approx(0.1353352832), "None")


@pytest.mark.parametrize("name", qkern.__all__)
def test_every_public_name_has_a_docstring(name):
    assert getattr(qkern, name).__doc__


@pytest.mark.parametrize("name", qkern.__all__)
def test_every_parameter_is_public_and_has_constraints_that_scikit_learn_reads(name):
    """A constraint is read only once its parameter is given, which few tests would do."""
    for parameter, constraints in getattr(
        getattr(qkern, name), "_parameter_constraints", {}
    ).items():
        assert not parameter.startswith("_")
        assert all(map(make_constraint, constraints))
