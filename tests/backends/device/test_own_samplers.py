"""Which samplers of the user's own are paid, and which share results."""

import logging
import shutil
import uuid
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from services import ANY_SHOTS, on

from qkern import FidelityKernel, QiskitBackend, ZZFeatureMap

X = np.array([[0.1, 0.9], [0.4, 0.7]])


class Own(BaseSamplerV2):
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def run(self, pubs, *, shots=None):
        self.remark = f"sent {uuid.uuid4().int}"
        return StatevectorSampler().run(pubs, shots=shots)


class Client:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.fixture
def kernel(tmp_path):
    return lambda sampler: FidelityKernel(
        backend=QiskitBackend(sampler, shots=5, store=tmp_path, **ANY_SHOTS)
    )


def test_holding_something_local_does_not_make_a_sampler_free(kernel):
    class Subclass(StatevectorSampler):
        run = Own.run

    class Replaced(StatevectorSampler):
        def run(self, pubs, *, shots=None):
            raise NotImplementedError

    kernel(local := StatevectorSampler())(X)
    (subclass := Subclass()).url = "https://x.invalid"
    for sampler in (
        Own(fallback=local, url="https://x.invalid"),
        Own(fallback=local, token="t"),
        Own(fallback=local, config={"host": "x.invalid"}),
        Own(fallback=local, session=Client(headers={"Authorization": "t"})),
        Own(fallback=local, compile_for=GenericBackendV2(2)),
        Own(compile_for=GenericBackendV2(2)),
        Own(inner=Own(fallback=local, token="t")),
        Own(fallback=local, jobs_url="https://x.invalid/jobs"),
        type("Constant", (Own,), {"URL": "https://x.invalid"})(fallback=local),
        subclass,
        Replaced(),
    ):
        plan = kernel(sampler).set_params(backend__max_executions=None).plan(X)
        assert (plan.uncapped, plan.circuits) == (("shot",), 3)


def test_a_paid_sampler_does_not_read_what_the_release_simulated(tmp_path):
    store = shutil.copytree(Path(__file__).with_name("format_1_devices"), tmp_path / "old")
    sampler = Own(fallback=StatevectorSampler(seed=1), url="https://x.invalid")
    backend = QiskitBackend(sampler, shots=200, store=store, run="again")
    assert FidelityKernel(ZZFeatureMap(reps=1), backend=backend).plan(X).circuits == 3


def test_a_wrapper_that_counts_or_records_is_the_sampler_that_it_wraps(kernel):
    class Counting(StatevectorSampler):
        def run(self, pubs, *, shots=None):
            return super().run(pubs, shots=shots)

    local, on_device = StatevectorSampler(), BackendSamplerV2(backend=GenericBackendV2(2, seed=0))
    kernel(Own(inner=local, n_jobs=0))(X)
    kernel(on_device)(X)
    for sampler in (
        local,
        Counting(),
        Own(inner=local, ids=["a"], seen={1: "b"}, out="calls.txt", log=logging.getLogger("mine")),
        Own(inner=local, mode="crash"),
        Own(inner=on_device, backend=on_device.backend),
    ):
        plan = kernel(sampler).plan(X)
        assert (plan.uncapped, plan.circuits) == ((), 0)


@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda text, name=name: {name: text}
            for name in ("device_arn", "device_id", "name", "machine", "qpu", "flavour")
        ),
        lambda text: {"config": {"device": text}},
        lambda text: {"config": SimpleNamespace(chip=text)},
        lambda text: {"client": Client(device=Client(id=text))},
        lambda text: {"device_id": ord(text)},
        lambda text: {"device_id": str(uuid.UUID(int=ord(text)))},
        lambda text: {"url": f"https://x.invalid/?token=t&chip={text}"},
    ],
)
def test_text_tells_samplers_apart(kernel, make):
    kernel(Own(**make("a")))(X)
    assert [kernel(Own(**make(text))).plan(X).circuits for text in "ab"] == [0, 3]


def test_credentials_and_what_changes_with_each_run_do_not(kernel, tmp_path):
    def sampler():
        new = uuid.uuid4().hex
        return Own(
            url=f"https://me:{new}@x.invalid/qpu?token={new}",
            api_key=new[:9],
            session_id=new[:9],
            mine=new,
            since=datetime.now().isoformat(),
            bill=f"{new}.csv",
            client=Client(nonce=new[:9]),
        )

    kernel(used := sampler())(X)
    assert kernel(used).plan(X).circuits == kernel(sampler()).plan(X).circuits == 0


@on("Braket", "Other")
def test_devices_of_one_name_are_told_apart_by_their_address(cloud, kernel):
    def device(region):
        if cloud.name == "other":
            (made := cloud.device()).url = f"https://{region}.invalid"
            return made
        from qiskit_braket_provider import BraketAwsBackend

        return BraketAwsBackend(f"{cloud.name}-{region}", name="same")

    kernel(device("north"))(X)
    assert [kernel(device(region)).plan(X).circuits for region in ("north", "south")] == [0, 3]
