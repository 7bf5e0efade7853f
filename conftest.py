"""Sets up the run, in which each Python block of the README and the docs is a test too."""

import contextlib
import gc
import os
import tempfile

# The workers fill the cores, so a library's further threads only hold them up.
# qkern's own threads stay. These are read as the libraries load.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_THREAD_LIMIT", "1")

import matplotlib as mpl
import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

mpl.use("agg")
# As in the command: by default, a tenth of the run goes to searching the libraries for garbage.
gc.set_threshold(100_000)

# A long file that started late would leave a core idle. The first compiles most loops, and the
# next two need few, so that the workers seldom compile the same one at once.
FIRST = (
    "tests/models/test_contract.py",
    "tests/backends/device/test_faults.py",
    "tests/backends/device/test_budget.py",
    "tests/comparison/test_comparison.py",
    "docs/tutorial.md",
    "tests/test_readme.py",
    "tests/test_two_doors.py",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(FIRST)))


@pytest.fixture(scope="module")
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


pytest_collect_file = Sybil(
    [PythonCodeBlockParser(), SkipParser()], patterns=["*.md"], fixtures=["scratch_folder"]
).pytest()
