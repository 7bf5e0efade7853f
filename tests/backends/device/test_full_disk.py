"""A store that cannot be written is not damaged, and what was paid for stays in it."""

import errno
import sqlite3

import numpy as np
import pytest
from services import ANY_SHOTS, on

from qkern import AngleFeatureMap, FidelityKernel, QiskitBackend, StoreError
from qkern.backends.device import store
from qkern.backends.device.tracking import live_jobs

X = np.random.default_rng(0).uniform(0, 3, (7, 1))


@pytest.fixture
def kernel(cloud, tmp_path):
    settings = {"shots": 100, "store": tmp_path / "runs"} | ANY_SHOTS
    return lambda: FidelityKernel(
        AngleFeatureMap(), backend=QiskitBackend(cloud.device(), **settings)
    )


def restrict(patch, pragma):
    """SQLite then raises its own error, for this store only."""
    connect = sqlite3.connect

    def restricted(path, **options):
        database = connect(path, **options)
        if "runs" in str(path) and str(path).endswith(store.FILE_NAME):
            database.execute(pragma)
        return database

    patch.setattr(sqlite3, "connect", restricted)


@pytest.mark.filterwarnings("ignore:These stay on")
@pytest.mark.parametrize("moment", ["before the job", "before its result"])
@on("Other")
def test_a_full_disk_loses_nothing_and_is_not_called_damage(cloud, kernel, moment):
    first = kernel()(X[:2])
    with pytest.MonkeyPatch.context() as patch:

        def fill(kind="result"):
            if kind == "result":
                restrict(patch, "PRAGMA max_page_count = 1")

        cloud.before = fill
        if moment == "before the job":
            fill()
        with pytest.raises(StoreError, match=r"are intact.*Free some space and rerun") as raised:
            kernel().set_params(backend__mitigation="readout")(np.linspace(0, 3, 40)[:, None])
    assert "damaged" not in str(raised.value)
    assert "aside" not in str(raised.value)
    cloud.before = lambda kind: None
    live_jobs.clear()
    kernel().set_params(backend__mitigation="readout")(np.linspace(0, 3, 40)[:, None])
    np.testing.assert_array_equal(kernel()(X[:2]), first)
    assert cloud.billed_executions == 100 * (3 + 820 + 2)


@on("Other")
def test_a_store_that_is_read_only_is_not_called_damage(cloud, kernel, monkeypatch):
    kernel()(X[:2])
    restrict(monkeypatch, "PRAGMA query_only = ON")
    with pytest.raises(StoreError, match=r"readonly.*are intact.*can be written"):
        kernel()(X[:3])
    assert len(cloud.jobs) == 1


@on("Other")
def test_a_store_that_cannot_be_made_says_so_before_any_job(cloud, kernel, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "atomic_write", full)
    with pytest.raises(StoreError, match=r"No space left.*Free some space"):
        kernel()(X[:2])
    assert not cloud.jobs
