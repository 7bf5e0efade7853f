"""What is sent: as planned, within the limits, and never twice."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit.primitives import StatevectorSampler
from qiskit.providers import BackendV2, Options
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from samplers import Recorder, line_device
from services import ANY_SHOTS
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from qkern import (
    FidelityKernel,
    ProjectedKernel,
    QiskitBackend,
    QuantumSVC,
    VariationalClassifier,
    ZZFeatureMap,
)
from qkern.backends.device import calibration, dispatch
from qkern.backends.device.errors import BudgetError, JobError

X = np.random.default_rng(0).uniform(0, 6, (20, 2))
y = np.sin(X[:, 0]) > 0
EVERY = ("readout", "zne", "depolarizing", "bit_flip")


def recorded(sampler=None, **settings):
    sampler = sampler or Recorder()
    return QiskitBackend(line_device(), sampler=sampler, **{"shots": 50} | settings), sampler


def totals(plan):
    return plan.circuits, plan.shots, plan.jobs


@pytest.mark.parametrize(
    ("kind", "mitigation"),
    [(FidelityKernel, ()), (FidelityKernel, EVERY), (ProjectedKernel, EVERY[:3])],
)
@pytest.mark.parametrize("rows", [(X[[0, 1, 2, 1, 3]],), (X[:3], X[1:6])], ids=["square", "cross"])
def test_the_plan_is_what_runs(kind, mitigation, rows, tmp_path):
    backend, sampler = recorded(mitigation=mitigation, max_circuits=17, store=tmp_path / "runs")
    kernel = kind(backend=backend, **({"gamma": 1.0} if kind is ProjectedKernel else {}))
    plan = kernel.plan(*rows)
    assert not sampler.attempts
    assert not list(tmp_path.iterdir())
    kernel(*rows)
    assert sampler.totals == totals(plan)
    circuits = [pub.circuit for job in sampler.jobs for pub in job]
    assert plan.depth == max(circuit.depth() for circuit in circuits)
    assert plan.two_qubit_gates == max(circuit.num_nonlocal_gates() for circuit in circuits)
    assert totals(kernel.plan(*rows)) == (0, 0, 0)
    more = kernel.plan(X[2:8])
    kernel(X[2:8])
    assert sampler.totals == totals(plan + more)


def test_a_huge_plan_lists_no_pairs():
    rows = np.random.default_rng(0).uniform(0, 6, (20_000, 2))
    plan = FidelityKernel(backend=QiskitBackend(FakeManilaV2())).plan(rows)
    assert (plan.circuits, plan.jobs) == (200_010_000, -(-200_010_000 // (10**7 // 4096)))
    assert 250e-6 < plan.device_seconds / plan.shots < 300e-6


def test_folds_grids_and_predictions_pay_once():
    backend, sampler = recorded()
    model = QuantumSVC(FidelityKernel(backend=backend), C=10.0).fit(X, y)
    GridSearchCV(model, {"C": [0.1, 1, 10]}, cv=3, error_score="raise").fit(X[::-1], y[::-1])
    model.predict(X)
    assert len(sampler.circuits) == len(set(sampler.circuits)) == 210
    new = X[:3] + 0.1
    model.predict(new)
    model.decision_std(new)
    assert len(sampler.circuits) - 210 == 3 * len(model.support_vectors_) < 3 * len(X)


def test_a_pair_is_one_measurement_either_way_round():
    backend, sampler = recorded()
    kernel = FidelityKernel(backend=backend)
    np.testing.assert_array_equal(kernel(X[:2], X[2:5]), kernel(X[2:5], X[:2]).T)
    assert len(sampler.circuits) == 6


@pytest.mark.parametrize("limit", [{"max_circuits": 50}, {"shots": 200_000}])
def test_jobs_keep_to_the_limits(limit):
    assert FidelityKernel(backend=recorded(**limit)[0]).plan(X).jobs == 5


def test_a_rerun_sends_only_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(type(line_device()), "max_circuits", 50)
    backend, sampler = recorded(Recorder(fails=lambda number: number >= 3), store=tmp_path)
    with pytest.raises(JobError, match=r"failed 3 times.*fridge.*only what is missing"):
        FidelityKernel(backend=backend)(X)
    assert (sampler.attempts, len(sampler.circuits)) == (5, 100)
    backend, again = recorded(store=tmp_path)
    np.testing.assert_allclose(FidelityKernel(backend=backend)(X), FidelityKernel()(X), atol=0.3)
    assert [sum(pub.size for pub in job) for job in again.jobs] == [50, 50, 10]
    assert not set(again.circuits) & set(sampler.circuits)


def test_a_failed_job_is_sent_again():
    backend, sampler = recorded(Recorder(fails=lambda number: number == 2), max_circuits=4)
    FidelityKernel(backend=backend.set_params(max_executions=500))(X[:4])
    assert (sampler.attempts, len(sampler.circuits)) == (4, 10)


def test_memory_is_bounded_by_the_job():
    class Stop(BaseException):
        pass

    def stop(pub):
        raise Stop(pub.size, tracemalloc.get_traced_memory()[1])

    kernel = FidelityKernel(backend=recorded(Recorder(check=stop), max_circuits=100)[0])
    rows = np.random.default_rng(0).uniform(0, 6, (400, 2))
    kernel.plan(rows)
    tracemalloc.start()
    with pytest.raises(Stop) as stopped:
        kernel(rows)
    tracemalloc.stop()
    n_circuits, peak = stopped.value.args
    assert n_circuits == 100
    assert peak < 8 * 400**2 + 1e6  # the angles of all pairs alone would take 7.7 MB


def test_the_budget_refuses_before_the_first_job_and_covers_clones():
    backend, sampler = recorded(max_executions=210 * 50 - 1, max_circuits=10)
    with pytest.raises(BudgetError, match="needs 10,500 executions"):
        FidelityKernel(backend=backend)(X)
    assert not sampler.attempts
    kernel = FidelityKernel(backend=backend.set_params(max_executions=15 * 50))
    np.testing.assert_array_equal(kernel(X[:5]), clone(kernel)(X[:5]))
    with pytest.raises(BudgetError, match="750 are spent"):
        clone(kernel)(X[5:6])


def test_the_budget_and_the_plan_cover_a_whole_variational_fit():
    backend, sampler = recorded(mitigation="readout")
    model = VariationalClassifier(
        ZZFeatureMap(), depth=1, optimizer="spsa", max_iter=4, tol=0, n_restarts=1, backend=backend
    )
    plan = model.plan(X[:6], y[:6])
    with pytest.raises(BudgetError):
        model.set_params(backend__max_executions=plan.shots - 1).fit(X[:6], y[:6])
    assert not sampler.attempts
    model.set_params(backend__max_executions=plan.shots).fit(X[:6], y[:6])
    assert sampler.totals == totals(plan)


def test_lbfgs_keeps_to_its_plan_under_shots():
    backend, sampler = recorded(shots=10)
    settings = {"depth": 0, "optimizer": "lbfgs", "max_iter": 2, "n_restarts": 2, "tol": 0}
    model = VariationalClassifier(ZZFeatureMap(), backend=backend, random_state=0, **settings)
    plan = model.plan(X[:3], [0, 1, 0])
    model.set_params(backend__max_executions=plan.shots).fit(X[:3], [0, 1, 0])
    assert plan.shots / 2 < sampler.totals[1] <= plan.shots
    assert model.n_iter_ >= 1


def aer(p):
    model = NoiseModel(basis_gates=["cx", "rz", "sx"])
    model.add_all_qubit_quantum_error(depolarizing_error(p, 2), ["cx"])
    return AerSimulator(noise_model=model)


def test_whatever_changes_a_result_changes_its_key(tmp_path):
    def missing(device, **settings):
        backend = QiskitBackend(device, **{"shots": 20, "store": tmp_path} | settings)
        count = FidelityKernel(backend=backend).plan(X[:2]).circuits
        return count, FidelityKernel(backend=backend)

    for device in (aer(0.01), manila := FakeManilaV2()):
        missing(device)[1](X[:2])
    assert missing(aer(0.01))[0] == missing(FakeManilaV2(), sampler=Sampler(mode=manila))[0] == 0
    assert missing(manila, options={"environment": {"job_tags": ["a"]}}, retries=0)[0] == 0
    worse = FakeManilaV2()
    worse.target["cx"][0, 1].error = 0.2
    for count, _ in [
        missing(aer(0.02)),
        missing(worse),
        missing(manila, shots=21),
        missing(manila, run="tuesday"),
        missing(manila, initial_layout=[1, 2]),
        missing(manila, options={"twirling": {"enable_gates": True}}),
        missing(manila, sampler=StatevectorSampler()),
    ]:
        assert count == 3


def test_a_new_calibration_does_not_move_the_circuits(tmp_path):
    class Drifting(BackendV2):
        target, max_circuits, run = None, None, None
        _default_options = classmethod(lambda cls: Options())

    def kernel(bad_qubits, store):
        device = Drifting(name="drifting")
        device.target = copy.deepcopy(FakeManilaV2().target)
        for qubit in bad_qubits:
            properties = device.target["measure"][qubit,]
            properties.error = 0.4
            device.target.update_instruction_properties("measure", (qubit,), properties)
        backend = QiskitBackend(device, sampler=(sampler := Recorder()), shots=10, store=store)
        backend.set_params(**ANY_SHOTS)
        FidelityKernel(backend=backend)(X[:2])
        return [
            pub.circuit.layout.initial_index_layout()[:2] for job in sampler.jobs for pub in job
        ]

    [first] = kernel([], tmp_path)
    assert kernel(first, tmp_path) == []
    assert not set(kernel(first, None)[0]) & set(first)


def test_new_circuits_get_a_readout_calibration_of_their_own_time(monkeypatch):
    class Drifting:
        flip, circuits = 0.0, 0

        def run(self, pubs, *, shots):
            self.circuits += sum(len(values) for _, values in pubs)
            model = NoiseModel()
            model.add_all_qubit_readout_error(ReadoutError([[1 - self.flip, self.flip], [0, 1]]))
            sampler = AerSampler(seed=1, options={"backend_options": {"noise_model": model}})
            return sampler.run(pubs, shots=shots)

    sampler = Drifting()
    kernel = FidelityKernel(
        backend=QiskitBackend(sampler, shots=4000, mitigation="readout", **ANY_SHOTS)
    )

    def measure(date, rows, n_circuits):
        for module in (calibration, dispatch):
            monkeypatch.setattr(module, "now", lambda: f"2030-01-{date}:00:00+00:00")
        planned, before = kernel.plan(rows).circuits, sampler.circuits
        values = kernel(rows)
        assert planned == sampler.circuits - before == n_circuits
        np.testing.assert_allclose(values, FidelityKernel()(rows), atol=0.06)
        return values

    measure("01T08", X[:1], 1 + 2)
    old = measure("01T09", X[:2], 2)
    sampler.flip = 0.15
    measure("04T08", X[:2], 0)
    np.testing.assert_array_equal(measure("04T08", X[:3], 3 + 2)[:2, :2], old)
    measure("09T08", X[:3], 0)


class Wrapper:
    """No subclass of Qiskit's, and its jobs have no id."""

    def __init__(self, inner):
        self.inner, self.itself, self.sizes = inner, self, []

    def run(self, pubs, *, shots):
        self.sizes.append(sum(len(values) for _, values in pubs))
        return SimpleNamespace(result=self.inner.run(pubs, shots=shots).result)


def test_wrappers_are_seen_through(tmp_path):
    def kernel(sampler):
        return FidelityKernel(backend=QiskitBackend(sampler, shots=20, store=tmp_path))

    limited = Wrapper(Wrapper(Sampler(mode=aer(0.01))))
    limited.max_circuits = 4
    kernel(limited)(X[:3])
    assert limited.sizes == [4, 2]
    assert kernel(Sampler(mode=aer(0.01))).plan(X[:3]).circuits == 0
    assert kernel(Wrapper(Wrapper(Sampler(mode=aer(0.02))))).plan(X[:3]).circuits == 6


def test_samplers_of_the_users_own_are_kept_apart(tmp_path):
    class One:
        def __init__(self, device=None):
            self.device = device

        def run(self, pubs, *, shots):
            return StatevectorSampler().run(pubs, shots=shots)

    class Another(One):
        pass

    def kernel(sampler):
        return FidelityKernel(backend=QiskitBackend(sampler, shots=5, store=tmp_path, **ANY_SHOTS))

    for make in (One, Another, lambda: One("north"), lambda: One("south")):
        assert kernel(make()).plan(X[:2]).circuits == 3
        kernel(make())(X[:2])
        assert kernel(make()).plan(X[:2]).circuits == 0


def test_workers_share_the_results_and_the_budget_without_a_store():
    kernel = FidelityKernel(backend=QiskitBackend(AerSimulator(), shots=10, max_executions=100))
    kernel(X[:3])
    script = "import pickle, sys; kernel, rows = pickle.load(sys.stdin.buffer); kernel(rows)"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps((kernel, X[:4])), check=True)
    assert kernel.plan(X[:4]).circuits == 0
    with pytest.raises(BudgetError, match="100 are spent"):
        kernel(X[4:5])


def test_another_process_compiles_the_same_circuits(tmp_path):
    script = f"""
import numpy as np
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qkern import FidelityKernel, QiskitBackend
rows = np.linspace(0, 5, 8).reshape(2, 4)
kernels = [
    FidelityKernel(backend=QiskitBackend(device, shots=5, store={str(tmp_path)!r}, **settings))
    for device, settings in [
        (FakeManilaV2(), {{"mitigation": ("readout", "zne"), "zne_scales": (1, 3)}}),
        (AerSimulator.from_backend(FakeManilaV2()), {{}}),
    ]
]
"""
    exec(script, names := {})
    for kernel in names["kernels"]:
        kernel(names["rows"])
    command = [sys.executable, "-c", script + "print([k.plan(rows).circuits for k in kernels])"]
    environment = os.environ | {"PYTHONHASHSEED": "7", "RAYON_NUM_THREADS": "3"}
    assert subprocess.check_output(command, env=environment, text=True).strip() == "[0, 0]"


def test_copies_share_results_and_strangers_do_not():
    kernel = FidelityKernel(backend=QiskitBackend(FakeManilaV2(), shots=30))
    values = kernel(X[:3])
    for twin in (clone(kernel), copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert twin.backend.shots == 30
        np.testing.assert_array_equal(twin(X[:3]), values)
    stranger = QiskitBackend(kernel.backend.backend, shots=30)
    assert FidelityKernel(backend=stranger).plan(X[:3]).circuits == 6
