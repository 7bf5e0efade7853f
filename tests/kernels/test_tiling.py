import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import Counter
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qkern import FidelityKernel, GaussianKernel, Kernel, Simulator, config_context
from qkern.backends.matrix import MatrixJob


class Products(MatrixJob):
    """k(x, y) = x·y. It counts its work, and can fail on a given tile."""

    row_bytes = 100

    def __init__(self, X, Y=None, fail_at=None):
        super().__init__(X, Y)
        self.counts, self.fail_at = Counter(), fail_at

    def prepare(self, rows):
        self.counts["rows"] += len(rows)
        return rows.copy()

    def pair(self, left, right, out):
        self.counts["tiles"] += 1
        if self.counts["tiles"] == self.fail_at:
            raise KeyboardInterrupt
        out[:] = left @ right.T


def column(n_rows, start=1):
    return np.arange(start, start + n_rows, dtype=float)[:, None]


@given(st.integers(1, 40), st.none() | st.integers(1, 40), st.integers(2, 90), st.integers(1, 30))
def test_any_shape_under_any_budget(n_rows, n_columns, capacity, side):
    X, Y = column(n_rows), n_columns and column(n_columns, 100)
    job = Products(X, Y)
    job.pair_seconds = 1 / side**2
    with config_context(memory_budget=100 * capacity):
        np.testing.assert_array_equal(job.run(), X @ (X if Y is None else Y).T)


def test_rows_that_fit_are_prepared_once():
    job = Products(column(50))
    job.pair_seconds = 1 / 100
    job.run()
    assert job.counts == {"rows": 50, "tiles": 15}
    job = Products(column(3000), column(2000))
    strips = [block.sum() for _, block in job.blocks()]
    assert len(strips) > 1
    assert job.counts["rows"] == 5000
    assert sum(strips) == column(3000).sum() * column(2000).sum()


def test_memory_stays_within_the_budget():
    X = np.random.default_rng(0).uniform(0, 6, (150, 16))
    kernel = FidelityKernel(backend=Simulator("statevector"))
    expected = kernel(X[:5], X[-5:])
    tracemalloc.start()
    with config_context(memory_budget=8e7, n_threads=2):
        ours, planned = kernel(X), kernel.plan(X).memory_bytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= planned <= 8e7 + ours.nbytes
    np.testing.assert_allclose(ours[:5, -5:], expected, atol=1e-14)


class Interruptible(GaussianKernel):
    fail_at = last_job = None

    def make_job(self, X, Y):
        Interruptible.last_job = Products(X, Y, Interruptible.fail_at)
        Interruptible.fail_at = None
        return Interruptible.last_job


def interrupt(path, X):
    Interruptible.fail_at = 7
    with pytest.raises(KeyboardInterrupt):
        Interruptible().to_file(path, X)


def test_a_file_resumes_with_the_missing_tiles_only(tmp_path):
    path, X = tmp_path / "gram.npy", column(40)
    path.write_bytes(b"old")
    with config_context(memory_budget=2000):
        interrupt(path, X)
        assert path.read_bytes() == b"old"
        np.testing.assert_array_equal(Interruptible().to_file(tmp_path / "b.npy", -X), X @ X.T)
        assert Interruptible.last_job.counts["tiles"] == 10
        np.testing.assert_array_equal(Interruptible().to_file(path, X), X @ X.T)
    assert Interruptible.last_job.counts["tiles"] == 4
    assert {file.name for file in tmp_path.iterdir()} == {"gram.npy", "b.npy"}


def test_a_draft_of_other_rows_is_not_resumed(tmp_path):
    with config_context(memory_budget=2000):
        interrupt(tmp_path / "gram.npy", column(40))
        X = column(40, 5)
        np.testing.assert_array_equal(Interruptible().to_file(tmp_path / "gram.npy", X), X @ X.T)


def test_a_second_writer_that_dies_spoils_nothing(tmp_path):
    """The second starts while the first is in its first tile, and fails in its own."""
    path, X, writers = tmp_path / "gram.npy", column(40), []

    class Overtaken(Kernel):
        def evaluate(self, X, Y):
            if threading.current_thread() in writers:
                raise KeyboardInterrupt
            if not writers:
                writers.append(threading.Thread(target=second))
                writers[0].start()
                writers[0].join(0.5)
                assert writers[0].is_alive()
            return X @ Y.T

    def second():
        with suppress(KeyboardInterrupt):
            kernel.to_file(path, X)

    kernel = Overtaken()
    with mock.patch("joblib.hash", return_value="same"):  # a local class has no pickle to hash
        np.testing.assert_array_equal(kernel.to_file(path, X), X @ X.T)
        writers[0].join()
    np.testing.assert_array_equal(np.load(path), X @ X.T)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_file_resumes_after_a_kill(tmp_path):
    script = """
import numpy, qkern
with qkern.config_context(memory_budget=400):
    qkern.GaussianKernel(50).to_file("gram.npy", numpy.arange(1.0, 901)[:, None])
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while not list(tmp_path.glob("*.tiles")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "gram.npy").exists()
    resumed = GaussianKernel(50).to_file(tmp_path / "gram.npy", column(900))
    np.testing.assert_array_equal(resumed, GaussianKernel(50)(column(900)))
    assert not list(tmp_path.glob("*.partial"))
