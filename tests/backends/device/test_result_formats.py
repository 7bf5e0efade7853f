"""The shapes in which a BackendV2 may return its results."""

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2
from services import ANY_SHOTS, on
from services.cloud import Death

from qkern import AngleFeatureMap, FidelityKernel, JobError, QiskitBackend
from qkern.backends.device.tracking import live_jobs

X = np.array([[0.1, 0.9], [1.4, 2.7], [0.6, 0.2]])
pytestmark = on("Other")


class Own(BackendSamplerV2):
    pass


def assert_right(device, store):
    backend = QiskitBackend(device, shots=1000, store=store, **ANY_SHOTS)
    measured, exact = (FidelityKernel(AngleFeatureMap(), backend=b)(X) for b in (backend, None))
    np.testing.assert_allclose(measured, exact, atol=0.08)


def rotate(results):
    results.append(results.pop(0))


def one_name(results):
    for result in results:
        result["header"] = results[0]["header"]


def binary_memory(results):
    for result in results:
        del result["data"]["counts"]


def hexadecimal_memory(results):
    for result in results:
        result["data"] = {"memory": [hex(int(shot, 2)) for shot in result["data"]["memory"]]}


@pytest.mark.parametrize("change", [rotate, one_name, binary_memory, hexadecimal_memory])
def test_another_order_or_only_memory_is_read_rightly(cloud, tmp_path, change):
    cloud.change = change
    assert_right(cloud.device(), tmp_path / "device")
    assert_right(Own(backend=cloud.device()), tmp_path / "sampler")
    assert len(cloud.jobs) == 2


def test_a_job_that_is_found_again_is_put_in_order_too(cloud, tmp_path):
    def die(kind):
        if kind == "poll":
            cloud.before = lambda kind: None
            raise Death

    cloud.change, cloud.before = rotate, die
    with pytest.raises(Death):
        assert_right(cloud.device(), tmp_path)
    live_jobs.clear()
    assert_right(cloud.device(), tmp_path)
    assert len(cloud.jobs) == 1


def test_only_a_circuit_that_was_left_out_goes_again(cloud, tmp_path):
    cloud.change = lambda results: results[1:] and results.pop(0)
    assert_right(cloud.device(), tmp_path)
    assert [len(job.circuits) for job in cloud.jobs.values()] == [6, 1]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"00": 500}, "1,000 shots were asked for, and 500 came back"),
        ({"100": 1000}, "2 bits were measured, and an outcome has 3"),
    ],
)
def test_an_unreadable_result_says_what_is_wrong(cloud, tmp_path, counts, message):
    cloud.change = lambda results: results[0].update(data={"counts": counts})
    with pytest.raises(JobError, match=message):
        assert_right(cloud.device(), tmp_path)
