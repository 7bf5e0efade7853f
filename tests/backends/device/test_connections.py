"""Naming, copying and saving a device."""

import pickle
import sys
import zipfile

import numpy as np
import pytest
from qiskit_ibm_runtime import IBMBackend, Sampler
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from samplers import Recorder, line_device
from services import ANY_SHOTS

from qkern import FidelityKernel, QiskitBackend, QuantumSVC, Simulator, load, save
from qkern.backends.device import catalogue
from qkern.cli.actions import choose_backend

X = np.random.default_rng(0).uniform(0, 6, (8, 2))


def named(name, seed=None, **options):
    return choose_backend({"backend": name, **options}, seed)


def test_names(tmp_path):
    assert named("simulator").exact
    assert named("simulator", shots=9).get_params() == Simulator(shots=9).get_params()
    assert named("aer").backend.name == "aer_simulator"
    fake = named("fake_manila", shots=7, store=tmp_path, max_executions=70)
    assert isinstance(fake.backend, FakeManilaV2)
    assert (fake.shots, fake.store, fake.max_executions) == (7, tmp_path, 70)


def test_another_device_keeps_the_saved_shots_and_caps():
    kept = {"shots": 200, "max_executions": 70_000, "max_minutes": 3, "mitigation": "readout"}
    its_own = {"initial_layout": [3, 4], "options": {"a": 1}, "price_per_shot": 2}
    saved = QiskitBackend("fake_manila", **kept, **its_own)
    moved = choose_backend({"backend": "aer"}, 0, saved).get_params()
    assert moved.items() >= (kept | dict.fromkeys(its_own)).items()
    changed = choose_backend({"backend": "aer", "shots": 9}, 0, saved)
    assert (changed.shots, changed.max_executions) == (9, 70_000)
    assert choose_backend({"backend": "aer"}, 0, Simulator(shots=200)).shots == 200
    assert choose_backend({"backend": "aer"}, 0, Simulator()).shots == 4096


def test_a_seed_repeats_a_simulated_device():
    first, again, other = (
        FidelityKernel(backend=named("aer", shots=99, seed=seed))(X) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


def test_bad_names(monkeypatch):
    def no_account():
        raise AccountNotFoundError("Unable to find account.")

    monkeypatch.setattr(catalogue, "QiskitRuntimeService", no_account)
    for name, message in [
        ("fake_atlantis", "fake_manila"),
        ("simulatr", '"simulator", "aer"'),
        ("ibm_fez", "save_account"),
    ]:
        with pytest.raises(ValueError, match=message):
            named(name)
    with pytest.raises(ValueError, match="for devices"):
        named("simulator", store="runs")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    kernel = FidelityKernel(backend=QiskitBackend(line_device()))
    monkeypatch.setitem(sys.modules, "qiskit_ibm_runtime", None)
    for use in (lambda: kernel(X), lambda: named("aer")):
        with pytest.raises(ImportError, match=r"pip install.*\[qiskit\]"):
            use()


def test_a_saved_model_holds_no_sampler(tmp_path):
    sampler, device = Recorder(), line_device()
    sampler.token = "a-secret-token"
    backend = QiskitBackend(device, sampler=sampler, shots=60, store=tmp_path / "runs", **ANY_SHOTS)
    model = QuantumSVC(FidelityKernel(backend=backend), C=1.0).fit(X, X[:, 0] > 3)
    save(model, tmp_path / "model.qkern")
    with zipfile.ZipFile(tmp_path / "model.qkern") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert b"a-secret-token" not in content
    assert b"Recorder" not in content
    loaded = load(tmp_path / "model.qkern")
    with pytest.raises(ValueError, match=f"{device.name}.*set_params"):
        loaded.predict(X)
    loaded.kernel_.set_params(backend__backend=device, backend__sampler=sampler)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert len(sampler.jobs) == 1


def test_a_pickle_holds_no_token(monkeypatch):
    class Account:
        is_local, token = False, "a-secret-token"

        def backend(self, name, instance):
            return name, instance

    device = IBMBackend(FakeManilaV2().configuration(), Account(), None, instance="mine")
    device.name = "ibm_nowhere"
    monkeypatch.setattr(catalogue, "QiskitRuntimeService", Account)
    content = pickle.dumps(QiskitBackend(device))
    assert b"a-secret-token" not in content
    assert pickle.loads(content).backend == (device.name, "mine")
    wrapper = Recorder()
    wrapper.inner = Sampler(mode=device)
    for backend in (QiskitBackend(device, sampler=wrapper.inner), QiskitBackend(wrapper)):
        with pytest.raises(TypeError, match="holds your token"):
            pickle.dumps(backend)
