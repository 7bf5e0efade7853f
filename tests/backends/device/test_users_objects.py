"""The user's device and sampler stay as they were given."""

import copy

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from samplers import RemoteSampler, Service
from services import ANY_SHOTS

from qkern import FidelityKernel, QiskitBackend

X = np.array([[0.1, 0.9], [0.4, 0.7]])
# Reading a public property, such as `target`, fills these.
CACHES = {"_target", "_props_dict", "_coupling_map"}


def kernel_on(device, **settings):
    return FidelityKernel(
        backend=QiskitBackend(device, shots=20, max_circuits=2, **settings, **ANY_SHOTS)
    )


def state(device):
    parts = {name: id(part) for name, part in vars(device).items() if name not in CACHES}
    return parts, {name: id(value) for name, value in device.options.items()}


@pytest.mark.parametrize("make", [FakeManilaV2, lambda: GenericBackendV2(2, seed=0)])
def test_neither_a_plan_nor_stored_results_set_a_fake_device_up(make, tmp_path):
    def kernel(device):
        return kernel_on(device, sampler=BackendSamplerV2(backend=device), store=tmp_path)

    measured = kernel(used := make())(X)  # the device's own `run` adds its noise to its options
    before = state(fresh := make())
    assert kernel(fresh).plan(X).circuits == kernel(used).plan(X).circuits == 0
    np.testing.assert_array_equal(kernel(fresh)(X), measured)
    assert state(fresh) == before


@pytest.mark.parametrize("make", [FakeManilaV2, AerSimulator])
def test_a_run_changes_no_device_sampler_or_options(make):
    device, options = make(), {"environment": {"job_tags": ["mine"]}}
    sampler = Sampler(mode=device, options=copy.deepcopy(options))
    before = state(device), copy.deepcopy(options), sampler.options.model_dump(), {**vars(sampler)}
    kernel_on(device, options=options, random_state=0)(X)
    kernel_on(device, sampler=sampler, random_state=0)(X)
    assert (state(device), options, sampler.options.model_dump(), vars(sampler)) == before


class Counting(BaseSamplerV2):
    def __init__(self, inner):
        self.inner, self.n_jobs = inner, 0

    @property
    def options(self):
        return self.inner.options

    def run(self, pubs, *, shots=None):
        self.n_jobs += 1
        return self.inner.run(pubs, shots=shots)


@pytest.mark.parametrize("wrapped", [False, True])
def test_jobs_are_tagged_and_the_sampler_never_is(tmp_path, wrapped):
    def look(job):
        seen.append([*remote.options.environment.job_tags])
        return job

    seen, remote = [], RemoteSampler(service := Service(tmp_path / "service"), after=look)
    sampler, before = Counting(remote) if wrapped else remote, {**vars(remote)}
    kernel_on(sampler, store=tmp_path / "store")(X)
    assert seen == [["mine"], ["mine"]]
    assert vars(remote) == before
    assert [job.state["tags"][1][:6] for job in service.jobs()] == ["qkern-", "qkern-"]
    if wrapped:
        assert (sampler.inner, sampler.n_jobs) == (remote, 2)
