"""Runs that die, jobs that fail, and processes that meet."""

import multiprocessing
import os
import signal
import time

import numpy as np
import pytest
from samplers import Recorder, RemoteSampler, Service, ServiceJob
from services import ANY_SHOTS
from services.cloud import Death

from qkern import AngleFeatureMap, FidelityKernel, QiskitBackend
from qkern.backends.device import failures
from qkern.backends.device.errors import JobError
from qkern.backends.device.tracking import live_jobs

X = np.random.default_rng(0).uniform(0, 6, (12, 1))
N_PAIRS = 78
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(failures, "PAUSE_SECONDS", 0)


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path / "service")


def kernel_on(service, after=lambda job: job, **settings):
    backend = QiskitBackend(RemoteSampler(service, after), shots=100, max_circuits=6, **ANY_SHOTS)
    backend.set_params(**{"store": service.folder.parent / "store"} | settings)
    return FidelityKernel(AngleFeatureMap(), backend=backend)


def assert_completes(service, n_repeats=0):
    np.testing.assert_allclose(
        kernel_on(service)(X), FidelityKernel(AngleFeatureMap())(X), atol=0.25
    )
    assert len(set(service.circuits)) == N_PAIRS == len(service.circuits) - n_repeats


def dying_at(number, error=Death):
    count = iter(range(1, 1000))

    def after(job):
        if next(count) == number:
            live_jobs.clear()
            raise error
        return job

    return after


def forked(work):
    (process := multiprocessing.get_context("fork").Process(target=work)).start()
    return process


@pytest.mark.parametrize("seed", range(3))
def test_sigkill_at_random_moments_repeats_no_job(service, seed):
    service.delay, rng = 0.02, np.random.default_rng(seed)
    kernel_on(Service(service.folder.parent / "warm"), store=None).plan(X)
    n_killed = 0
    for _ in range(8):
        n_before, process = len(service.jobs()), forked(lambda: kernel_on(service)(X))
        while process.is_alive() and len(service.jobs()) == n_before and rng.random() < 0.9:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        n_killed += process.exitcode == -signal.SIGKILL
    assert n_killed
    assert_completes(service)


def test_a_kill_before_the_id_is_recorded(service):
    process = forked(
        lambda: kernel_on(service, lambda job: os.kill(os.getpid(), signal.SIGKILL))(X)
    )
    process.join()
    [job] = service.jobs()
    assert job.state["tags"][0] == "mine"
    assert_completes(service)


def test_processes_share_a_store(service):
    processes = [forked(lambda rows=rows: kernel_on(service)(rows)) for rows in (X, X[::-1], X[3:])]
    for process in processes:
        process.join()
        assert process.exitcode == 0
    assert kernel_on(service).plan(X).circuits == 0
    assert_completes(service)


def test_jobs_still_queued_are_waited_for_and_not_planned(service):
    service.delay = 0.5
    with pytest.raises(Death):
        kernel_on(service, dying_at(4))(X)
    service.delay = 0
    assert "QUEUED" in {job.status() for job in service.jobs()}
    assert kernel_on(service).plan(X).circuits == N_PAIRS - 24
    assert_completes(service)


@pytest.mark.parametrize("status", ["ERROR", "CANCELLED"])
def test_a_job_that_ended_badly_meanwhile_is_sent_again(service, status):
    with pytest.raises(Death):
        kernel_on(service, dying_at(3))(X)
    service.jobs()[0].end_as(status)
    assert_completes(service, n_repeats=6)


def test_jobs_that_the_service_has_forgotten_are_sent_again(service):
    with pytest.raises(Death):
        kernel_on(service, dying_at(3))(X)
    for file in service.folder.iterdir():
        file.unlink()
    assert_completes(service)


def test_a_job_cancelled_during_the_run_stops_it(service):
    with pytest.raises(JobError, match="was cancelled"):
        kernel_on(service, lambda job: job.end_as("CANCELLED") or job)(X[:2])
    assert len(service.jobs()) == 1


def test_a_lost_answer_is_not_a_lost_job(service):
    kernel_on(service, dying_at(2, ConnectionError))(X)
    assert_completes(service)


def test_an_unreachable_service_is_never_paid_again(service, monkeypatch):
    def offline(*args):
        raise ConnectionError("no route")

    with monkeypatch.context() as patch:
        patch.setattr(ServiceJob, "result", offline)
        with pytest.raises(JobError, match="out of reach"):
            kernel_on(service)(X)
        live_jobs.clear()
        patch.setattr(Service, "job", offline)
        with pytest.raises(ConnectionError):
            kernel_on(service)(X)
    assert_completes(service)


def test_a_result_of_the_wrong_size_is_not_kept(service):
    def shorten(job):
        job.state["bits"] = [bits.slice_shots(range(50)) for bits in job.state["bits"]]
        return job

    with pytest.raises(JobError, match="did not return the bits"):
        kernel_on(service, shorten)(X[:2])
    assert kernel_on(service).plan(X[:2]).circuits == 3


def test_a_remote_run_without_a_store_warns(service):
    with pytest.warns(UserWarning, match="will be lost"):
        kernel_on(service, store=None)(X[:2])


def test_a_local_job_dies_with_its_process(tmp_path):
    def die(pub):
        raise Death

    backend = QiskitBackend(Recorder(check=die), shots=10, store=tmp_path)
    with pytest.raises(Death):
        FidelityKernel(backend=backend)(X[:2])
    kernel = FidelityKernel(backend=backend.set_params(backend=Recorder()))
    assert kernel.plan(X[:2]).circuits == 3
    assert kernel(X[:2])[0, 0] == 1
