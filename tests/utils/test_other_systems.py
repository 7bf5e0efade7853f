"""Files under the rules of Windows and macOS, and processors that LLVM cannot describe."""

import errno
import os
import shutil
import stat
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import qkern
from qkern._utils import files
from qkern.simulation import simd

X = np.arange(1.0, 41)[:, None]


class Products(qkern.Kernel):
    """It counts the values that it computes, and is interrupted once it has done `stop_at`."""

    n_values, stop_at = 0, None

    def evaluate(self, X, Y):
        if Products.stop_at is not None and Products.n_values >= Products.stop_at:
            Products.stop_at = None
            raise KeyboardInterrupt
        Products.n_values += len(X) * len(Y)
        return X @ Y.T


def is_in_use(path):
    process = psutil.Process()
    held = {each.path for each in (*process.open_files(), *process.memory_maps())}
    return os.path.realpath(path) in held


def as_on_windows(operation):
    """The operation, refused for a file that this process has open or mapped, or is read-only."""

    def checked(*paths, **options):
        is_read_only = (
            Path(paths[-1]).exists() and not Path(paths[-1]).stat().st_mode & stat.S_IWRITE
        )
        if is_read_only or any(map(is_in_use, paths)):
            raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
        return operation(*paths, **options)

    return checked


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder in which files are renamed and deleted as on Windows."""
    if sys.platform == "darwin":
        pytest.skip("psutil does not list a process's mapped files on macOS")
    monkeypatch.setattr(Products, "n_values", 0)
    monkeypatch.setattr(Products, "stop_at", None)
    with monkeypatch.context() as patch, qkern.config_context(memory_budget=320):
        if sys.platform != "win32":
            for name in ("replace", "rename", "unlink"):
                patch.setattr(os, name, as_on_windows(getattr(os, name)))
            patch.setattr(files, "_PAUSES_SECONDS", [0.0])
        yield tmp_path


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    "kernel", [Products(), qkern.FidelityKernel(qkern.ZFeatureMap())], ids=repr
)
def test_a_matrix_is_written_and_leaves_no_other_file(folder, kernel):
    with qkern.config_context(memory_budget=1e8, n_threads=2):
        np.testing.assert_allclose(kernel.to_file(folder / "gram.npy", X), kernel(X), atol=1e-12)
    assert names_in(folder) == {"gram.npy"}


def test_an_interrupted_matrix_resumes(folder):
    Products.stop_at = 500
    with pytest.raises(KeyboardInterrupt):
        Products().to_file(folder / "gram.npy", X)
    np.testing.assert_array_equal(Products().to_file(folder / "gram.npy", X), X @ X.T)
    assert names_in(folder) == {"gram.npy"}


def test_a_matrix_that_is_held_is_not_replaced_and_neither_is_lost(folder):
    path = folder / "gram.npy"
    earlier = Products().to_file(path, X)
    with pytest.raises(PermissionError, match=r"gram\.npy cannot be replaced.*Delete that array"):
        Products().to_file(path, 2 * X)
    np.testing.assert_array_equal(earlier, X @ X.T)
    del earlier
    n_values = Products.n_values
    np.testing.assert_array_equal(Products().to_file(path, 2 * X), 4 * X @ X.T)
    assert Products.n_values == n_values
    assert names_in(folder) == {"gram.npy"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses, as the test above shows")
def test_elsewhere_a_matrix_that_is_held_outlives_its_file(tmp_path):
    earlier = Products().to_file(tmp_path / "gram.npy", X)
    later = Products().to_file(tmp_path / "gram.npy", 2 * X)
    np.testing.assert_array_equal(later, 4 * earlier)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows claims the space itself")
def test_a_disk_that_is_too_small_is_refused_where_space_cannot_be_claimed(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "posix_fallocate", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=8 * len(X) ** 2))
    with pytest.raises(OSError, match=r"No space left.*gram\.npy"):
        Products().to_file(tmp_path / "gram.npy", X)
    assert not names_in(tmp_path)
    assert Products().to_file(tmp_path / "gram.npy", X[1:]).shape == (39, 39)


def test_a_lock_admits_one_at_a_time_and_is_removed(folder):
    events = []

    def second():
        with files.lock(folder / "lock"):
            events.append("second")

    thread = threading.Thread(target=second)
    with files.lock(folder / "lock"):
        thread.start()
        thread.join(0.3)
        events.append("first")
    thread.join()
    assert events == ["first", "second"]
    assert not names_in(folder)


def test_a_write_waits_for_a_brief_reader(folder, monkeypatch):
    (path := folder / "model").write_bytes(b"old")
    with path.open("rb") as reader:
        monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: reader.close()))
        with files.atomic_write(path) as file:
            file.write(b"new")
    assert path.read_bytes() == b"new"


def test_a_read_only_file_is_named_and_no_draft_is_left(folder):
    (path := folder / "model").write_bytes(b"old")
    path.chmod(stat.S_IREAD)
    with pytest.raises(PermissionError, match=r"model'$"), files.atomic_write(path) as file:
        file.write(b"new")
    assert (names_in(folder), path.read_bytes()) == ({"model"}, b"old")


def test_a_processor_that_llvm_cannot_describe_has_no_special_features(monkeypatch):
    def refuse():
        raise RuntimeError("failed to get host cpu features.")

    monkeypatch.setattr(simd.config, "CPU_FEATURES", None)
    monkeypatch.setattr(simd.binding, "get_host_cpu_features", refuse)
    assert simd._processor_features() == ""
