"""Values and limits through each provider's own client."""

import copy
import pickle

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2
from reference import one_qubit_means
from services import ANY_SHOTS, on
from services.cloud import TOKEN

import qkern
from qkern import FidelityKernel, ProjectedKernel, QiskitBackend, ZZFeatureMap

X = np.random.default_rng(0).uniform(0, 6, (20, 4))
pytestmark = pytest.mark.filterwarnings("ignore:Results from", "ignore:Transpiler default")


def totals(plan):
    return plan.circuits, plan.shots, plan.jobs


def assert_right(backend, rows, shots):
    measured = FidelityKernel(backend=backend)(rows)
    np.testing.assert_allclose(measured, FidelityKernel()(rows), atol=2.3 / shots**0.5)


@on("IBM", "IonQ", "AQT", "Braket", "BraketIons", "Other")
def test_kernels_and_projected_features_are_right(cloud):
    backend = QiskitBackend(cloud.device(), shots=1000, **ANY_SHOTS)
    for n_qubits in (1, 2, 3, 4):
        rows, encode = X[:2, :n_qubits], ZZFeatureMap(entanglement="linear").checked_encode
        assert_right(backend, rows, 1000)
        measured = one_qubit_means(backend, encode, rows[:1]).run().mean
        exact = one_qubit_means(qkern.Simulator(), encode, rows[:1]).run().mean
        np.testing.assert_allclose(measured, exact, atol=4.6 / 1000**0.5)


def test_shots_and_circuits_are_split_to_fit_as_planned(cloud):
    backend = QiskitBackend(cloud.device(), shots=12_000, mitigation="readout", **ANY_SHOTS)
    plan = FidelityKernel(backend=backend).plan(X[:2, :2])
    assert not cloud.jobs
    assert_right(backend, X[:2, :2], 12_000)
    assert cloud.totals == totals(plan)
    assert plan.shots == 5 * 12_000
    assert not FidelityKernel(backend=backend).plan(X[:2, :2]).circuits


@on("AQT", "Braket")
def test_a_matrix_of_more_circuits_than_a_job_takes(cloud):
    kernel = FidelityKernel(
        qkern.AngleFeatureMap(), backend=QiskitBackend(cloud.device(), shots=9, **ANY_SHOTS)
    )
    plan = kernel.plan(X[:15, :1])
    kernel(X[:15, :1])
    assert cloud.totals == totals(plan) == (120, 1080, 3 if cloud.name.startswith("aqt") else 2)


@on("Other")
def test_shots_that_do_not_divide_are_rounded_up_in_the_plan(cloud):
    kernel = FidelityKernel(backend=QiskitBackend(cloud.device(), shots=3001, **ANY_SHOTS))
    plan = kernel.plan(X[:1, :1])
    kernel(X[:1, :1])
    assert cloud.totals == totals(plan) == (2, 3002, 1)


@on("IonQ")
def test_a_job_keeps_to_the_gates_that_ionq_takes(cloud):
    rows = np.random.default_rng(0).uniform(0, 6, (50, 8))
    plan = FidelityKernel(backend=QiskitBackend(cloud.device(), shots=1)).plan(rows)
    assert (
        plan.circuits * plan.two_qubit_gates / plan.jobs
        < 150_000
        < plan.circuits * plan.two_qubit_gates
    )


@on("IonQ")
def test_native_gates(cloud):
    assert_right(QiskitBackend(cloud.device("native"), shots=1000, **ANY_SHOTS), X[:2, :3], 1000)
    assert cloud.jobs.popitem()[1].about["input"]["gateset"] == "native"


@on("IonQ", "AQT", "Other")
def test_a_sampler_that_would_misread_the_device_does_not(cloud):
    class Own(BackendSamplerV2):
        pass

    for kind in (BackendSamplerV2, Own):
        assert_right(
            QiskitBackend(kind(backend=cloud.device()), shots=999, **ANY_SHOTS), X[:2, :3], 999
        )
    assert len(cloud.jobs) == 2


@on("AQT")
def test_the_sampler_and_the_offline_simulator_of_aqt(cloud):
    from qiskit_aqt_provider import AQTProvider
    from qiskit_aqt_provider.primitives import AQTSampler

    assert_right(QiskitBackend(AQTSampler(backend=cloud.device()), **ANY_SHOTS), X[:2, :2], 4096)
    offline = QiskitBackend(AQTProvider().offline.ideal(), options={"seed_simulator": 0})
    assert FidelityKernel(backend=offline).plan(X).uncapped == ()
    assert_right(offline, X[:2, :2], 4096)


@on("IonQ", "AQT", "Braket")
def test_mitigation_that_needs_barriers_is_refused(cloud):
    backend = QiskitBackend(cloud.device())
    for name in ("zne", "depolarizing", "bit_flip"):
        with pytest.raises(ValueError, match=r'drops barriers.*"readout"'):
            FidelityKernel(backend=backend.set_params(mitigation=name))(X[:2, :2])
    assert not cloud.jobs


@on("Braket")
def test_folds_reach_braket_verbatim(cloud):
    options = {"run_options": {"verbatim": True}}
    backend = QiskitBackend(
        cloud.device(), options=options, mitigation="zne", zne_scales=(1, 3), **ANY_SHOTS
    )
    np.testing.assert_allclose(FidelityKernel(backend=backend)(X[:1, :2]), 1)
    [job] = cloud.jobs.values()
    assert [(text.count("cz"), "verbatim" in text) for text, _ in job.circuits] == [
        (8, True),
        (24, True),
    ]


@on("IBM")
@pytest.mark.parametrize(("shots", "sent"), [(100, 128), (2000, 2048)])
def test_twirling_is_in_the_plan(cloud, shots, sent):
    options = {"twirling": {"enable_gates": True}}
    backend = QiskitBackend(cloud.device(), shots=shots, options=options, max_executions=10**9)
    kernel = FidelityKernel(ZZFeatureMap(reps=1), backend=backend)
    plan = kernel.plan(X[:1, :2])
    assert kernel(X[:1, :2]) == pytest.approx(1)
    assert cloud.billed_executions == plan.shots == sent
    options["execution"] = {"rep_delay": 0.0}  # so that only their number limits a job
    assert kernel.plan(np.arange(200.0).reshape(100, 2)).jobs == -(
        -5050 // min(5000, 10**7 // sent)
    )


@on("IBM")
def test_the_pause_between_shots_is_in_the_plan(cloud):
    def seconds(**options):
        backend = QiskitBackend(cloud.device(), shots=1000, options=options, max_minutes=100)
        return FidelityKernel(backend=backend).plan(X[:4, :2]).device_seconds

    assert seconds(execution={"rep_delay": 500e-6}) - seconds() == pytest.approx(10_000 * 250e-6)


@on("IonQ")
def test_ions_are_planned_by_their_own_timing(cloud):
    cloud.timing = {"1q": 1e-4, "2q": 6e-4, "readout": 3e-4, "reset": 2e-5, "t1": 100}
    kernel = FidelityKernel(backend=QiskitBackend(cloud.device()))
    plan = kernel.plan(X[:, :2])
    assert 8 * 6e-4 < plan.device_seconds / plan.shots < 12e-3
    with pytest.raises(qkern.BudgetError):
        kernel(X[:, :2])


@on("IBM", "IonQ", "AQT", "Braket")
def test_no_copy_holds_a_credential(cloud, tmp_path):
    device, store = cloud.device(), tmp_path / "store"
    kernel = ProjectedKernel(
        gamma=1.0, backend=QiskitBackend(device, shots=50, store=store, **ANY_SHOTS)
    )
    values = kernel(X[:2, :1])
    qkern.save(kernel, tmp_path / "kernel.qkern")
    pickled = pickle.dumps(kernel)
    files = [tmp_path / "kernel.qkern", store / "results.sqlite"]
    assert TOKEN.encode() not in pickled + b"".join(file.read_bytes() for file in files)
    again = pickle.loads(pickled)
    assert again.backend.backend is not device
    np.testing.assert_array_equal(again(X[:2, :1]), values)
    again(X[2:3, :1])
    assert cloud.billed_executions == 3 * 3 * 50
    with pytest.raises(TypeError, match="holds your token"):
        pickle.dumps(QiskitBackend(BackendSamplerV2(backend=device)))


@on("Other")
def test_an_unknown_device_with_a_credential_is_not_pickled(cloud):
    device = cloud.device()
    device.cloud = None
    assert pickle.loads(pickle.dumps(QiskitBackend(device))).backend.name == device.name
    for secret in ({"headers": {"Authorization": TOKEN}}, {"_api_key": TOKEN}, {"token": TOKEN}):
        vars(holder := copy.copy(device)).update(secret)
        with pytest.raises(TypeError, match="may hold your token"):
            pickle.dumps(QiskitBackend(holder))
