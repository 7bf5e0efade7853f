"""Runs each Python block of the README and the docs as a test, in a temporary folder."""

import contextlib
import tempfile

import matplotlib as mpl
import pytest
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

mpl.use("agg")


@pytest.fixture(scope="module")
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


pytest_collect_file = Sybil(
    [PythonCodeBlockParser(), SkipParser()], patterns=["*.md"], fixtures=["scratch_folder"]
).pytest()
