"""The README's commands, and the others that a new user meets, as installed programs."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"(?m)^qkern .*", "".join(re.findall(r"(?s)```sh(.*?)```", README)))


def run(line, folder):
    """What the command prints. No library may warn, not even of what is hidden by default."""
    program = shutil.which("qkern", path=sysconfig.get_path("scripts"))
    shown = {"PYTHONWARNINGS": "default::DeprecationWarning", "PYTHONUTF8": "1"}
    arguments = [program, *shlex.split(line)[1:]]
    done = subprocess.run(
        arguments, cwd=folder, env=os.environ | shown, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_the_readme_shows_both_questions():
    assert [line.split()[1] for line in COMMANDS] == ["compare", "rehearse"]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_of_the_readme_answers(line, tmp_path):
    expected = re.search(r"expect\s+accuracy\s+(\d\.\d+)", run(line, tmp_path))
    assert float(expected[1]) > 0.85
    for name in re.findall(r"--report (\S+)", line):
        assert "</html>" in (tmp_path / name).read_text(encoding="utf-8")


def test_a_projected_model_is_fitted_saved_and_used(tmp_path):
    run("qkern fit wine --kernel projected --feature-map angle --standardize --out m", tmp_path)
    assert len(run("qkern predict m wine", tmp_path).splitlines()) == 1 + 178
    assert float(re.search(r"\d\.\d+", run("qkern score m wine", tmp_path))[0]) > 0.9
