"""Machine code on disk is used only with the source that it was compiled from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qkern._utils import jit

FILES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 0\n",
    "helper.py": """
from qkern._utils.jit import inlined
@inlined
def scaled(x):
    return 2 * x
""",
    "loop.py": """
from qkern._utils.jit import compiled
from qkern.constants import OFFSET
from qkern.helper import scaled
@compiled
def loop(x):
    return scaled(x) + OFFSET
""",
}
RUN = "from qkern.loop import loop; print(loop(10), len(loop.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A small package around the real `jit.py`."""
    (root := tmp_path / "qkern").joinpath("_utils").mkdir(parents=True)
    shutil.copy(jit.__file__, root / "_utils")
    for name, text in FILES.items():
        (root / name).write_text(text, encoding="utf-8")
    return root


def edit(file, old, new):
    """With the same size and date, as an installer may leave them."""
    before = file.stat()
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def run(package, code=RUN):
    """The loop's value, and whether its code came from disk."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", code]
    printed = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return tuple(map(int, printed.split()))


def test_a_change_in_a_helper_or_a_constant_is_compiled_and_old_code_is_removed(package):
    assert run(package) == (20, 0)
    assert run(package) == (20, 1)
    edit(package / "helper.py", "2 * x", "3 * x")
    assert run(package) == (30, 0)
    edit(package / "constants.py", "0", "1")
    assert run(package) == (31, 0)
    assert sorted(file.suffix for file in package.rglob("*.nb?")) == [".nbc", ".nbi"]


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_the_next(package):
    new = FILES["helper.py"].replace("2 * x", "3 * x")
    upgrade = (
        f"import pathlib; pathlib.Path({str(Path(package, 'helper.py'))!r}).write_text({new!r})"
    )
    assert run(package, f"import qkern.helper; {upgrade}; {RUN}") == (20, 0)
    assert run(package) == (30, 0)
