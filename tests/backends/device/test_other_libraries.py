"""`compare` refuses a model that could reach a paid device, whichever library it is from."""

import functools
import logging
import sys
from types import ModuleType

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from samplers import Recorder, RemoteSampler
from services import on
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import qkern
from qkern.comparison.paid_devices import device_in

X = np.random.default_rng(0).uniform(0, 3, (16, 2))
y = np.arange(16) % 2
settings = ModuleType("settings")


def fidelity(sampler):
    return FidelityQuantumKernel(feature_map=zz_feature_map(2), fidelity=ComputeUncompute(sampler))


def measure(A, B):
    return np.array([settings.kernel.evaluate(a[None], B)[0] for a in A])


class Holder:
    __slots__ = ("inner", "unset")

    def __init__(self, inner):
        self.inner = inner

    def __call__(self, A, B):
        return self.inner.evaluate(A, B)


class Own(BaseEstimator):
    def fit(self, X, y):
        return measure(X, X)


def models(sampler):
    settings.kernel = kernel = fidelity(sampler)
    return [
        QSVC(quantum_kernel=kernel),
        VQC(feature_map=zz_feature_map(2), ansatz=real_amplitudes(2), sampler=sampler),
        make_pipeline(SVC(kernel=kernel.evaluate)),
        GridSearchCV(SVC(), {"kernel": np.array([kernel.evaluate])}),
        SVC(kernel=lambda A, B: measure(A, B)),
        SVC(kernel=functools.partial(FidelityQuantumKernel.evaluate, kernel)),
        SVC(kernel=functools.cache(lambda A, B, kernel=kernel: kernel.evaluate(A, B))),
        SVC(kernel=Holder(kernel)),
        Own(),
    ]


@on("IBM", "IonQ", "AQT", "Braket", "Other")
def test_a_sampler_on_a_paid_device_is_refused(cloud):
    device = cloud.device()
    sampler = (
        Sampler(mode=device) if cloud.name.startswith("ibm") else BackendSamplerV2(backend=device)
    )
    for model in models(sampler):
        with pytest.raises(qkern.BudgetError, match=r"'theirs' runs on a device.*Nothing was sent"):
            qkern.compare(X, y, models={"theirs": model})
    assert device_in(Holder(BackendEstimatorV2(backend=device))) is device
    assert not cloud.jobs


def test_an_unknown_sampler_and_an_account_count_as_devices():
    assert all(map(device_in, models(RemoteSampler(service=None))))
    assert device_in(SVC(kernel=lambda A, B: QiskitRuntimeService().backend("ibm_x")))


def test_what_a_function_imports_itself_is_seen(monkeypatch):
    def through_an_account(A, B):
        from qiskit_ionq import IonQProvider

        return IonQProvider().get_backend("qpu").run([])

    def through_a_module(A, B):
        from lab import kernel

        return kernel.evaluate(A, B)

    assert device_in(SVC(kernel=through_an_account)) is through_an_account
    (module := ModuleType("lab")).kernel = fidelity(sampler := RemoteSampler(service=None))
    monkeypatch.setitem(sys.modules, "lab", module)
    assert device_in(SVC(kernel=through_a_module)) is sampler


def test_simulators_are_let_through():
    local = [StatevectorSampler(), Sampler(mode=FakeManilaV2()), Recorder()]
    for sampler in (*local, BackendSamplerV2(backend=AerSimulator())):
        assert [device_in(model) for model in models(sampler)] == [None] * 9
    assert device_in([SVC(kernel=rbf_kernel), Holder(logging.getLogger())]) is None


def test_a_pennylane_plugin_is_a_device_unless_qkern_only_reads_its_gates():
    qml = pytest.importorskip("pennylane")

    class Remote(qml.devices.Device):
        def execute(self, circuits, execution_config=None):
            raise AssertionError("A circuit was sent.")

    def overlap(x):
        qml.RX(x[0], 0)
        return qml.probs(0)

    remote, local = (qml.QNode(overlap, d) for d in (Remote(), qml.device("default.qubit")))
    assert isinstance(device_in(SVC(kernel=lambda A, B: remote(A))), Remote)
    assert device_in(SVC(kernel=lambda A, B: local(A))) is None
    assert device_in(qkern.FidelityKernel(qkern.PennyLaneFeatureMap(remote))) is None
