"""What a paid device is sent when jobs fail, the service is busy, or the user stops."""

import pickle
import shutil
import sqlite3
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from services import ANY_SHOTS, on
from services.cloud import Death, Lost, Refused
from sklearn.base import clone

import qkern
from qkern import AngleFeatureMap, BudgetError, FidelityKernel, JobError, QiskitBackend
from qkern.backends.device.tracking import live_jobs
from qkern.cli import main

X = np.random.default_rng(0).uniform(0, 3, (150, 1))
pytestmark = pytest.mark.filterwarnings("ignore:Results from", "ignore:Transpiler default")


@pytest.fixture
def kernel(cloud, tmp_path):
    """Makes a kernel with a new backend, as a new process would."""
    device = cloud.device()

    cap = {} if cloud.name.startswith("ibm") else ANY_SHOTS  # IBM's is on the free plan

    def make(**settings):
        usual = {"shots": 100, "store": tmp_path / "runs"} | cap
        backend = QiskitBackend(device, **usual | settings)
        return FidelityKernel(AngleFeatureMap(), backend=backend)

    return make


def at(kind, fault, number=1):
    """A hook that raises at that request of its kind."""
    numbers = count(1)

    def hook(asked):
        if asked == kind and next(numbers) == number:
            raise fault

    return hook


def test_a_lost_poll_is_asked_again_and_a_killed_runs_job_is_found(cloud, kernel):
    cloud.before = at("poll", Lost())
    kernel(max_executions=1000)(X[:4])
    assert cloud.totals == (10, 1000, 1)
    cloud.before = at("poll", Death())
    with pytest.raises(Death):
        kernel()(X[:5])
    live_jobs.clear()
    assert kernel().plan(X[:5]).circuits == 0
    np.testing.assert_allclose(kernel()(X[:5]), FidelityKernel(AngleFeatureMap())(X[:5]), atol=0.25)
    assert cloud.totals == (15, 1500, 2)


@on("AQT")
def test_a_job_that_cannot_be_looked_for_counts_as_spent(cloud, kernel):
    cloud.after = at("submit", Lost())
    with pytest.warns(UserWarning, match="may have run"), pytest.raises(BudgetError):
        kernel(max_executions=1999)(X[:4])
    assert len(cloud.jobs) == 1


@on("IBM")
def test_a_job_that_ran_too_long_counts_and_is_never_sent_as_it_was(cloud, kernel):
    start = cloud._start

    def stop_large_jobs(job, time):
        job.limit = 1 if len(job.circuits) > 10 else None
        start(job, time)

    cloud._start = stop_large_jobs
    for _ in range(2):
        with pytest.raises(BudgetError, match="2,100 are spent"):
            kernel(max_executions=2100)(X[:6])
    assert cloud.billed_executions == 2100
    kernel(max_executions=4200)(X[:6])
    assert [len(job.circuits) for job in cloud.jobs.values()] == [21, 10, 10, 1]


@on("IBM")
def test_a_single_circuit_that_ran_too_long_waits_for_more_time(cloud, kernel):
    cloud.shot_seconds = 0.1
    for _ in range(2):
        with pytest.raises(JobError, match="single circuit"):
            kernel(options={"max_execution_time": 5})(X[:1])
    kernel(options={"max_execution_time": 50})(X[:1])
    assert cloud.states() == ["too long", "done"]
    cloud.fate = lambda job: "too long" if len(cloud.jobs) == 3 else "done"
    with pytest.raises(JobError, match="raise the cap"):
        kernel(max_executions=500)(X[1:2])
    kernel(max_executions=600)(X[1:2])


@on("IBM", "IonQ", "Other")
def test_failed_jobs_count_also_in_a_rerun_but_not_against_other_work(cloud, kernel):
    cloud.fate = lambda job: "failed"
    with pytest.raises(BudgetError, match="2,000 are spent"):
        kernel(max_executions=2500)(X[:4])
    with pytest.raises(BudgetError, match="2,000 are spent with earlier runs"):
        kernel(max_executions=2500)(X[:4])
    with pytest.raises(JobError, match=r"failed 3 times.*Too warm"):
        kernel(max_executions=2500)(X[4:6])
    assert cloud.billed_executions == 2000 + 900


@on("Other")
def test_finished_work_counts_against_no_later_run(cloud, kernel):
    kernel()(X[:3])
    later = kernel(mitigation="readout", max_executions=600, max_minutes=float("inf"))
    later(X[:3])
    later(X[:4])
    assert cloud.billed_executions == 600 + 600


@on("IBM")
def test_a_result_that_is_late_is_waited_for_and_one_that_is_gone_blocks_nothing(cloud, kernel):
    results, answers = cloud._results, iter([False, False, True, *[False] * 6])
    cloud._results = lambda job: results(job) if next(answers, True) else ""
    kernel()(X[:1])
    with pytest.raises(JobError, match="is gone"):
        kernel()(X[1:2])
    kernel()(X[1:2])
    assert len(cloud.jobs) == 3


@on("IBM")
def test_a_refused_job_costs_nothing_and_says_why(cloud, kernel):
    def refuse(kind):
        if kind == "submit":
            raise Refused(400, "No such gate")

    cloud.before = refuse
    with pytest.raises(JobError, match="No such gate"):
        kernel(max_executions=1000)(X[:4])
    cloud.before = lambda kind: None
    kernel(max_executions=1000)(X[:4])


def test_a_limit_on_the_rate_of_jobs_is_waited_out(cloud, kernel):
    cloud.jobs_a_minute = 5
    kernel(max_circuits=1, retries=0, max_executions=600)(X[:3])
    assert cloud.n_refused
    assert cloud.states() == ["done"] * 6


@on("IBM")
def test_a_limit_on_the_queue_is_waited_out_too(cloud, kernel):
    def refuse(kind):
        if kind == "submit" and cloud.states().count("queued") == 2:
            raise Refused(429, "Too many jobs are pending")

    cloud.before, cloud.queue_seconds = refuse, 1200
    kernel(max_circuits=1, retries=0)(X[:2])
    assert cloud.states() == ["done"] * 3
    cloud.jobs_a_minute = -1
    with pytest.raises(JobError, match="no job for a quarter of an hour"):
        kernel()(X[2:3])


@on("IBM")
def test_the_default_cap_refuses_before_the_first_job(cloud, kernel):
    message = r"about \S+ hours of device time, and the default cap is 10 minutes.*max_minutes=\d+"
    with pytest.raises(BudgetError, match=message):
        kernel(shots=4096)(X)
    assert not cloud.jobs


@on("IBM")
def test_either_argument_raises_the_default_cap_and_copies_share_it(cloud, kernel):
    options = {"execution": {"rep_delay": 0.1}}  # so a circuit takes 100 seconds
    cloud.shot_seconds, slow = 0.1, {"shots": 1000, "store": None, "options": options}
    for cap in ({"max_minutes": 11}, {"max_executions": 6000}):
        kernel(**slow, **cap)(X[:3])
    for cap in ({}, {"max_cost": 100}):
        with pytest.raises(BudgetError, match="default cap"):
            kernel(**slow, **cap)(X[:3])
    (first := kernel(**slow))(X[:2])
    for twin in (clone(first), pickle.loads(pickle.dumps(first))):
        with pytest.raises(BudgetError, match=r"5\.1 minutes are spent"):
            twin(X[2:4])


@on("IBM")
def test_the_default_cap_covers_whole_fits(cloud, kernel):
    backend, rows = kernel(shots=3000).backend, np.random.default_rng(0).uniform(0, 3, (30, 2))
    y = rows[:, 0] > 1.5
    for model in (
        qkern.VariationalClassifier(qkern.ZZFeatureMap(), backend=backend),
        qkern.QuantumSVC(qkern.TrainedKernel(FidelityKernel(backend=backend)), C=1),
    ):
        with pytest.raises(BudgetError, match="default cap"):
            model.fit(rows, y)
    assert not cloud.jobs


def test_only_known_simulators_are_free():
    class Elsewhere(GenericBackendV2):
        def run(self, circuits, **options):
            raise NotImplementedError

    def is_paid(device):
        return FidelityKernel(backend=QiskitBackend(device)).plan(X[:1]).uncapped == ("shot",)

    free = (AerSimulator(), FakeManilaV2(), GenericBackendV2(2), Sampler(mode=FakeManilaV2()))
    assert not any(map(is_paid, free))
    assert is_paid(Elsewhere(2))
    with pytest.raises(BudgetError, match=r"the cap \(max_minutes=\) is 0\.5"):
        FidelityKernel(backend=QiskitBackend(AerSimulator(), max_minutes=0.5))(X)


@on("IBM")
@pytest.mark.parametrize("states_usage", [True, False])
def test_the_plans_own_time_is_enough_and_jobs_are_a_part_of_it(cloud, kernel, states_usage):
    cloud.states_usage, cloud.shot_seconds = states_usage, 200e-6
    plan = kernel(shots=150_000).plan(X[:4])
    kernel(shots=150_000, max_minutes=plan.device_seconds / 60)(X[:4])
    assert cloud.states() == ["done"] * plan.jobs == ["done"] * 4


@on("IBM", "IonQ")
def test_a_device_that_proves_slow_is_stopped(cloud, kernel):
    cloud.shot_seconds = 2.5e-3
    with pytest.raises(BudgetError, match=r"The rest needs.*Cancelled \d job"):
        kernel(shots=5000, max_circuits=1, max_minutes=1)(X[:4])
    cloud.sleep(1000)
    assert cloud.billed_seconds <= 60


@on("Other")
def test_prices_put_money_in_the_plan(kernel):
    plan = kernel(price_per_minute=96, price_per_shot=0.01).plan(X[:4])
    assert plan.cost == pytest.approx(1.6 * plan.device_seconds + 10)
    assert (plan + 2 * plan + kernel().plan(X[:4])).cost == pytest.approx(3 * plan.cost)
    assert f"about {plan.cost:.2f}" in str(plan)
    assert kernel().plan(X[:4]).cost is None


@on("IBM", "IonQ", "Braket", "Other")
def test_an_interruption_cancels_what_has_not_started_and_names_the_rest(cloud, kernel):
    def interrupt(kind):
        if kind == "poll" and len(cloud.jobs) == 20:
            cloud.before = lambda kind: None
            cloud.sleep(3.5)
            raise KeyboardInterrupt

    cloud.before = interrupt
    with (
        pytest.warns(UserWarning, match="Cancelled 19 jobs") as said,
        pytest.raises(KeyboardInterrupt),
    ):
        kernel(max_circuits=1, max_executions=2100)(X[:6])
    assert cloud.states() == ["running", *["cancelled"] * 19]
    assert any(next(iter(cloud.jobs)) in str(warning.message) for warning in said)
    live_jobs.clear()
    kernel(max_executions=2100)(X[:6])
    assert cloud.billed_executions == 2100


@on("AQT")
def test_few_jobs_wait_where_none_can_be_cancelled(cloud, kernel):
    cloud.before = at("poll", KeyboardInterrupt())
    with pytest.warns(UserWarning, match="These stay on ibex"), pytest.raises(KeyboardInterrupt):
        kernel(max_circuits=1)(X[:6])
    assert len(cloud.jobs) == 2


@on("IBM", "IonQ", "Braket")
def test_the_command_lists_and_cancels_the_jobs_of_a_killed_run(cloud, kernel, tmp_path, capsys):
    kernel()(X[:1])
    cloud.after = at("submit", Death(), 3)
    with pytest.raises(Death):
        kernel(max_circuits=1)(X[:3])
    live_jobs.clear()
    cloud.sleep(3.5)
    main(["jobs", str(tmp_path / "runs")])
    listed, ids = capsys.readouterr().out, [*cloud.jobs]
    assert "spent    1 job, 100 executions" in listed
    assert "pending  3 jobs, 300 executions" in listed
    assert [job_id in listed for job_id in ids] == [False, True, True, False]
    main(["jobs", str(tmp_path / "runs"), "--cancel"])
    assert "Cancelled 2 jobs" in capsys.readouterr().out
    assert cloud.states() == ["done", "running", "cancelled", "cancelled"]


@on("IBM")
def test_pending_jobs_of_the_release_are_listed_cancelled_and_found(
    cloud, kernel, tmp_path, capsys
):
    cloud.before = at("poll", Death())
    with pytest.raises(Death):
        kernel(max_circuits=2)(X[:2])
    live_jobs.clear()
    cloud.sleep(3.5)
    with closing(sqlite3.connect(tmp_path / "runs/results.sqlite")) as database, database:
        database.execute("DELETE FROM notes WHERE subject GLOB 'job *'")  # it wrote none
    main(["jobs", str(tmp_path / "runs"), "--cancel"])
    assert "Cancelled 1 job that had not started. These stay on ibm_mock" in capsys.readouterr().out
    kernel()(X[:2])
    assert cloud.billed_executions == 300


@on("IBM")
def test_commands_keep_to_the_default_cap(cloud, tmp_path, capsys):
    def said(*arguments):
        main([*arguments, "--backend", cloud.name])
        return capsys.readouterr().out

    plan = said("plan", "iris", "--matrix")
    assert "the default cap is 10 minutes. It would be refused." in plan
    assert "cap" not in said("plan", "iris", "--matrix", "--max-minutes", "500")
    for arguments in (
        ["kernel", "iris"],
        ["fit", "iris", "--feature-map", "z", "--out", str(tmp_path / "m")],
    ):
        with pytest.raises(SystemExit):
            said(*arguments)
        assert "--max-minutes" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["jobs", str(tmp_path / "none")])
    assert "There is no store" in capsys.readouterr().err
    assert not cloud.jobs


@on("IBM")
def test_jobs_share_batches_and_never_a_session_unasked(cloud, kernel):
    rows, y = X[:4], np.array([0, 1, 0, 1])
    kernel(max_circuits=2)(rows[:2])
    kernel()(X[4:5])
    qkern.RBFNetworkClassifier(kernel=kernel()).fit(rows, y)
    model = qkern.QuantumRBFClassifier(1.5, C=0, max_iter=1).fit(rows[:2], y[:2])
    model.set_params(backend=kernel().backend).predict(rows[:1])
    assert {session["mode"] for session in cloud.sessions} == {"batch"}
    in_batches = [job.about["request"].get("session_id") for job in cloud.jobs.values()]
    assert in_batches[:3] == ["1", "1", None]


@on("IBM")
def test_a_session_has_a_limit_that_is_planned_and_counted(cloud, kernel):
    measuring = kernel(session_minutes=6, price_per_minute=2, max_minutes=10)
    plan = 2 * measuring.plan(X[:1])
    assert (plan.session_seconds, plan.cost + plan.session_cost) == (360, 12)
    assert "up to 6.0 minutes, billed by the clock" in str(plan)
    with measuring.session(lambda: plan), measuring.session(lambda: plan):
        measuring(X[:1])
        cloud.sleep(300)
        measuring(X[1:2])
    assert [(s["mode"], s["max_ttl"]) for s in cloud.sessions] == [("dedicated", 360)]
    with pytest.raises(BudgetError, match=r"6\.0 minutes of .* 12\.00, 5\.\d minutes are spent"):
        measuring(X[2:3])
    with pytest.raises(BudgetError, match="session_minutes is 1"):
        kernel(session_minutes=1)(X)
    with pytest.raises(ValueError, match="for IBM's devices"):
        FidelityKernel(backend=QiskitBackend(GenericBackendV2(2), session_minutes=1))(X)


@on("IBM")
def test_jobs_go_singly_if_no_session_opens(cloud, kernel, monkeypatch):
    def answer(kind, method, path, *more, given=cloud.answer):
        if "sessions" in path:
            raise Refused(400, "Not on this plan")
        return given(kind, method, path, *more)

    monkeypatch.setattr(cloud, "answer", answer)
    with pytest.warns(UserWarning, match="go singly"):
        kernel(session_minutes=5)(X[:1])
    assert cloud.states() == ["done"]


@on("Other")
@pytest.mark.parametrize("n_stores", [1, 3])
def test_a_rerun_after_a_refusal_between_calls_has_no_new_budget(cloud, kernel, tmp_path, n_stores):
    def script(cap):
        measuring = kernel(max_executions=cap)
        for k in range(3):
            measuring.set_params(backend__store=tmp_path / str(k % n_stores))(X[2 * k : 2 * k + 2])

    for cap, billed in [(400, 300), (400, 300), (700, 600), (700, 600), (700, 600)]:
        with pytest.raises(BudgetError, match=f"{billed} are spent"):
            script(cap)
        assert cloud.billed_executions == billed
    script(900)
    script(0)
    kernel(max_executions=300, store=tmp_path / "0")(X[8:10])  # other work has its own budget


@on("Other")
def test_a_rerun_after_a_fit_was_refused_whole_has_no_new_budget(cloud, kernel):
    def model(backend):
        settings = {"depth": 0, "max_iter": 1, "n_restarts": 1, "random_state": 0}
        return qkern.VariationalClassifier(AngleFeatureMap(), backend=backend, **settings)

    cap = model(kernel().backend).plan(X[:2], [0, 1]).shots
    for _ in range(2):
        backend = kernel(max_executions=cap).backend
        model(backend).fit(X[:2], [0, 1])
        with pytest.raises(BudgetError):
            model(backend).fit(X[2:4], [0, 1])
    assert cloud.billed_executions == cap


@on("Other")
def test_the_cap_covers_clones_whatever_their_stores(cloud, kernel, tmp_path):
    first = kernel(max_executions=700)
    first(X[:2])
    shutil.rmtree(tmp_path / "runs")
    clone(first).set_params(backend__store=None)(X[:2])
    with pytest.raises(BudgetError, match="600 are spent"):
        clone(first).set_params(backend__store=tmp_path / "new")(X[:2])
    assert cloud.billed_executions == 600


@on("Other")
@pytest.mark.parametrize("lacks", ["nothing", "a store", "retrieve_job"])
def test_an_interruption_says_who_can_collect_the_results(cloud, kernel, lacks):
    measuring = kernel(store=None) if lacks == "a store" else kernel()
    if lacks == "retrieve_job":
        measuring.backend.backend.retrieve_job = None
    cloud.before, cloud.cancel = at("poll", KeyboardInterrupt()), lambda job_id: None
    said = "next run with this store" if lacks == "nothing" else "only this process can collect"
    with pytest.warns(UserWarning, match=said), pytest.raises(KeyboardInterrupt):
        measuring(X[:2])
    measuring(X[:2])
    assert len(cloud.jobs) == 1


@on("IBM")
def test_a_session_is_not_listed_as_a_job(cloud, kernel, tmp_path, capsys):
    kernel(session_minutes=5)(X[:1])
    main(["jobs", str(tmp_path / "runs")])
    assert "ended    1 done\n  spent    1 job and 1 session, 100 exec" in capsys.readouterr().out
