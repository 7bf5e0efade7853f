import os
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from qkern import (
    FeatureMap,
    FidelityKernel,
    Noise,
    ProjectedKernel,
    Simulator,
    ZZFeatureMap,
    config_context,
)

X = np.random.default_rng(0).uniform(0, 6, (50, 3))


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as c,
    ):
        yield c


def n_tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "kernel",
    [
        FidelityKernel(),
        FidelityKernel(backend=Simulator("mps")),
        FidelityKernel(backend=Simulator(shots=200, random_state=0)),
        FidelityKernel(backend=Simulator(shots=200, noise=Noise(two_qubit=0.02), random_state=0)),
        ProjectedKernel(),
        ProjectedKernel(backend=Simulator(shots=200, random_state=0)),
    ],
    ids=str,
)
def test_a_cluster_gives_the_local_result(client, kernel, tmp_path):
    def results():
        written = kernel.to_file(tmp_path / "gram.npy", X)
        return (
            kernel(X),
            kernel(X[:20], X[10:]),
            kernel.dot(X, X[:9], np.ones(9)),
            np.array(written),
        )

    local, before = results(), n_tasks_run(client)
    with config_context(client=client):
        remote = results()
    assert n_tasks_run(client) > before + 10
    for ours, expected in zip(remote, local, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-13)


def test_a_worker_that_dies_midway_changes_nothing(client, tmp_path):
    survivor, marker, fatal_row = os.getpid(), tmp_path / "died", X[30, 0]

    class Fatal(FeatureMap):
        def encode(self, rows):
            if os.getpid() != survivor and fatal_row in rows and not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            return ZZFeatureMap().encode(rows)

    kernel = FidelityKernel(Fatal(), backend=Simulator(shots=200, random_state=0))
    with config_context(client=client):
        remote = kernel(X)
    assert marker.exists()
    np.testing.assert_array_equal(remote, kernel(X))
