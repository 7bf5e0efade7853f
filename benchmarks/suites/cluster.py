"""A Gram matrix on a local Dask cluster of one-core workers."""

from functools import partial

from distributed import Client, LocalCluster

from benchmarks.harness import Case, angles
from qkern import FidelityKernel, ZZFeatureMap, config_context


def on(client, X):
    def run():
        with config_context(client=client):
            return FidelityKernel(ZZFeatureMap())(X)

    with config_context(client=client):
        FidelityKernel(ZZFeatureMap())(X[:200])  # the workers import and load their loops
    return run


def cases():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    start = partial(LocalCluster, threads_per_worker=1, **local)
    with (
        start(n_workers=2) as pair,
        start(n_workers=1) as lone,
        Client(pair) as two,
        Client(lone) as one,
    ):
        name = "ZZ map, 14 qubits × 3,000 rows, on two workers"
        yield Case(name, angles(3000, 14), partial(on, two), {"one worker": partial(on, one)}, 1.6)
