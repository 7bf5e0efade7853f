"""A device that bills money is sent nothing until it has a cap in the unit that it bills in."""

import re

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from services import on
from services.cloud import Refused
from sklearn.base import clone

import qkern
from qkern import AngleFeatureMap, BudgetError, FidelityKernel, JobError, QiskitBackend
from qkern.cli import main
from qkern.cli.devices import BackendOptions

X = np.random.default_rng(0).uniform(0, 3, (36, 2))
y = X[:, 0] > 1.5
EVERY = ("IBM", "IonQ", "AQT", "Braket", "BraketIons", "Other")
BY_THE_SHOT = EVERY[1:]
pytestmark = pytest.mark.filterwarnings("ignore:Results from", "ignore:Transpiler default")


@pytest.fixture
def device(cloud):
    cloud.plan = "Pay-As-You-Go"
    return cloud.device()


def kernel(device, **settings):
    backend = QiskitBackend(device, **{"shots": 100} | settings)
    return FidelityKernel(AngleFeatureMap(), backend=backend)


def advised(refusal, name):
    return float(re.search(rf"{name}=(\d+)", str(refusal.value))[1])


@on(*EVERY)
def test_no_default_call_sends_a_shot(cloud, device):
    backend, rows, labels = QiskitBackend(device), X[:6], [0, 1] * 3
    measured = FidelityKernel(backend=backend)
    on_simulator = qkern.VariationalClassifier(AngleFeatureMap(), max_iter=1).fit(rows, labels)
    for call in (
        lambda: measured(rows[:1]),
        lambda: qkern.ProjectedKernel(backend=backend).transform(rows),
        lambda: qkern.QuantumSVC(measured, C=1).fit(rows, labels),
        lambda: qkern.QuantumRidge(measured, alpha=1).fit(rows, labels),
        lambda: qkern.TrainedKernel(measured).fit(rows, labels),
        lambda: qkern.VariationalClassifier(AngleFeatureMap(), backend=backend).fit(rows, labels),
        lambda: on_simulator.set_params(backend=backend).predict(rows[:1]),
        lambda: qkern.rehearse(X, y, device, n_predict=5).model.fit(X, y),
    ):
        with pytest.raises(BudgetError, match=r"no cap is set.*\d shots.*None of it was sent"):
            call()
    assert not cloud.jobs


@on("IBM", "IonQ", "AQT", "BraketIons")
def test_no_default_command_sends_a_shot(cloud, device, tmp_path, capsys):
    table, model = str(tmp_path / "rows.csv"), str(tmp_path / "model")
    np.savetxt(table, np.column_stack([X, y])[:12], delimiter=",")
    fit = ["fit", table, "--out", model, "--feature-map", "z", "--no-validate"]
    # What was allowed on a simulator is no leave to spend as much on a paid device.
    main([*fit, "--backend", "aer", "--max-minutes", "99", "--max-executions", "9999999"])
    option = "--max-minutes" if cloud.name.startswith("ibm") else "--max-executions"
    for arguments in (fit, ["kernel", table], ["predict", model, table], ["score", model, table]):
        with pytest.raises(SystemExit):
            main([*arguments, "--backend", cloud.name])
        assert re.search(f"no cap is set.*{option} \\d+.*--max-cost", capsys.readouterr().err)
    main(["plan", table, "--matrix", "--backend", cloud.name])
    assert re.search(f"no cap is set.*would be refused.*{option} \\d+", capsys.readouterr().out)
    assert not cloud.jobs


@pytest.mark.parametrize("cap", [{}, {"max_executions": 9}, {"max_minutes": 0.01}, {"max_cost": 1}])
@on("IBM")
def test_a_plan_gives_the_refusal_that_a_run_raises(cloud, device, cap):
    measured = kernel(device, price_per_minute=96, **cap)
    with pytest.raises(BudgetError) as refusal:
        measured(X[:3])
    foretold, *_ = BackendOptions(**cap).remarks(measured.plan(X[:3]))
    raised = str(refusal.value).replace(cloud.name, "This device")
    assert foretold == raised.replace("None of it was sent.", "It would be refused.")


@on(*BY_THE_SHOT)
def test_minutes_do_not_cap_a_bill_by_the_shot(cloud, device):
    with pytest.raises(BudgetError, match=r"2,297,856 shots .* about 6[89],\d{3}\.\d\d") as refusal:
        kernel(device, shots=4096, price_per_shot=0.03, max_minutes=10**4)(X[:33])
    assert 68_936 <= advised(refusal, "max_cost") < 70_000
    with pytest.raises(BudgetError, match="no cap is set on shots"):
        qkern.rehearse(X, y, device, minutes=5, n_predict=5).model.fit(X, y)
    with pytest.raises(BudgetError, match="no cap is set") as refusal:
        kernel(device, max_minutes=5)(X[:3])
    assert not cloud.jobs
    kernel(device, max_executions=advised(refusal, "max_executions"))(X[:3])
    assert cloud.billed_executions == 600


@on("BraketIons")
def test_the_refusal_gives_the_price_that_braket_reports(cloud, device, capsys):
    with pytest.raises(BudgetError, match=r"40,960 shots .* about 3,279\.80.*max_cost=3280"):
        kernel(device, shots=4096)(X[:4])
    with pytest.raises(SystemExit):
        main(["fit", "iris", "--minutes", "30", "--out", "unwritten", "--backend", cloud.name])
    assert "no cap is set on shots" in capsys.readouterr().err
    assert kernel(device, price_per_shot=1, price_per_job=0).plan(X[:4]).cost == 1000
    assert not cloud.jobs


@pytest.mark.parametrize("shots", [100, 600, 4000])
@on("IonQ", "Braket", "BraketIons")
def test_max_cost_holds_at_the_providers_own_prices(cloud, device, shots):
    rows, params = X[:2], {"feature_map": qkern.ZZFeatureMap()}
    cost = kernel(device, shots=shots).set_params(**params).plan(rows).cost
    with pytest.raises(BudgetError, match=r"and the cap \(max_cost=\) is"):
        kernel(device, shots=shots, max_cost=cost - 0.01).set_params(**params)(rows)
    assert not cloud.jobs
    (allowed := kernel(device, shots=shots, max_cost=cost).set_params(**params))(rows)
    assert cloud.billed_money == pytest.approx(cost)
    with pytest.raises(BudgetError, match=f"{cost:,.2f} is spent"):
        clone(allowed)(X[2:3])


@on("IonQ")
def test_ionqs_older_quotes_are_read_and_none_is_no_price(cloud, device):
    cost = kernel(device).plan(X[:2]).cost
    cloud.quote_form = "older"
    assert kernel(device).plan(X[:2]).cost == cost == pytest.approx(3 * 0.5)
    cloud.quote_form = None
    assert kernel(device).plan(X[:2]).cost is None
    with pytest.raises(BudgetError, match="reports no price for a shot"):
        kernel(device, max_cost=100)(X[:2])


@on("IBM", "AQT", "Other")
def test_max_cost_needs_the_price_of_the_unit_that_is_billed(cloud, device):
    is_ibm = cloud.name.startswith("ibm")
    price = "price_per_minute" if is_ibm else "price_per_shot"
    model = qkern.VariationalClassifier(AngleFeatureMap(), max_iter=1)
    for settings in ({}, {"max_executions": 10**9, "max_minutes": 10**4}, {"price_per_job": 1}):
        measured = kernel(device, max_cost=10**6, **settings)
        with pytest.raises(BudgetError, match=rf"max_cost=\) cannot be kept.*Give {price}="):
            measured(X[:2])
        with pytest.raises(BudgetError, match=f"Give {price}"):
            model.set_params(backend=measured.backend).fit(X, y)
    assert not cloud.jobs
    kernel(device, max_cost=10, **{price: 0.01})(X[:2])
    assert cloud.billed_executions == 300


@on("Other")
def test_shots_that_were_sent_with_no_price_count_once_there_is_one(cloud, device):
    (measured := kernel(device, max_executions=10**6))(X[:2])
    with pytest.raises(BudgetError, match=r"3\.00 is spent"):
        measured.set_params(backend__price_per_shot=0.01, backend__max_cost=5)(X[2:4])


@on("AQT")
def test_a_price_by_the_minute_does_not_make_shots_free(cloud, device):
    for cap in ({"max_minutes": 5}, {"max_cost": 100}):
        with pytest.raises(BudgetError):
            kernel(device, price_per_minute=1, **cap)(X[:2])
    assert not cloud.jobs


@on("Other")
def test_the_users_price_says_how_an_unknown_provider_bills(cloud, device):
    with pytest.raises(BudgetError, match="by the minute"):
        kernel(device, price_per_minute=96, max_executions=10**6)(X[:2])
    kernel(device, price_per_minute=96, max_minutes=1)(X[:2])


@on("Braket")
def test_a_simulator_of_braket_bills_by_the_minute(cloud):
    cloud.device_cost = {"price": 0.075, "unit": "minute"}
    plan = kernel(cloud.device()).plan(X[:2])
    assert plan.uncapped == ("minute",)
    assert plan.cost == pytest.approx(0.075 * plan.device_seconds / 60)


@on("IBM")
def test_only_the_open_plan_has_a_default_allowance(cloud):
    free = cloud.device()
    cloud.plan = "Premium"
    paid = cloud.device()
    for refused in (
        kernel(paid),
        kernel(paid, max_executions=10**6),
        kernel(Sampler(mode=paid)),
        kernel(free, sampler=Sampler(mode=paid)),
        kernel(FakeManilaV2(), sampler=Sampler(mode=paid)),
        kernel(free, price_per_minute=96),
    ):
        with pytest.raises(BudgetError, match=r"by the minute.*max_minutes=1,"):
            refused(X[:1])
    assert not cloud.jobs
    for allowed in (kernel(free), kernel(Sampler(mode=free)), kernel(paid, max_minutes=1)):
        allowed(X[:1])
    assert cloud.states() == ["done"] * 3


@on("IBM")
def test_max_cost_stops_a_device_that_proves_slow(cloud, device):
    cloud.shot_seconds = 2.5e-3
    with pytest.raises(BudgetError, match="The rest needs"):
        kernel(device, shots=5000, max_circuits=1, price_per_minute=96, max_cost=96)(X[:4])
    cloud.sleep(1000)
    assert 0 < cloud.billed_seconds <= 60


@on("BraketIons")
def test_a_sampler_has_the_prices_of_its_device(cloud, device):
    direct = kernel(device).plan(X[:2]).cost
    assert (
        kernel(BackendSamplerV2(backend=device)).plan(X[:2]).cost == direct == pytest.approx(24.9)
    )


def test_a_local_simulator_needs_no_cap_and_keeps_one():
    kernel(AerSimulator(), price_per_shot=1)(X[:2])
    kernel(AerSimulator(), max_cost=1)(X[:2])
    with pytest.raises(BudgetError, match=r"300 shots at a cost of about 300\.00"):
        kernel(AerSimulator(), price_per_shot=1, max_cost=299)(X[:2])


@on("IBM", "Braket")
def test_a_rehearsal_fits_its_design_into_max_cost(cloud, device):
    is_ibm = cloud.name.startswith("ibm")
    backend = QiskitBackend(device, max_cost=20, price_per_minute=96 if is_ibm else None)
    rehearsal = qkern.rehearse(X[:30], y[:30], backend, n_predict=6)
    assert 10 < rehearsal.plan.cost <= 20
    rehearsal.model.fit(X[:30], y[:30]).predict(X[30:])
    assert 10 < (1.6 * cloud.billed_seconds if is_ibm else cloud.billed_money) <= 20
    with pytest.raises(BudgetError, match=r"leaves .* too little.*raise max_cost"):
        qkern.rehearse(X[:30], y[:30], clone(backend).set_params(max_cost=0.5), n_predict=6)


@on("Braket")
def test_a_budgeted_fit_and_its_predictions_share_max_cost(cloud, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("rows.csv", np.column_stack([X, y])[:30], delimiter=",")
    np.savetxt("new.csv", X[30:], delimiter=",")
    np.savetxt("many.csv", X[:20] + 0.01, delimiter=",")
    on_device = ["--backend", cloud.name]
    budget = ["--minutes", "10", "--n-predict", "6", "--max-cost", "20"]
    main(["fit", "rows.csv", "--out", "model", *budget, *on_device])
    with pytest.raises(SystemExit):
        main(["predict", "model", "many.csv", *on_device])
    assert "the cap (--max-cost) is" in capsys.readouterr().err
    main(["predict", "model", "new.csv", *on_device])
    assert 10 < cloud.billed_money <= 20


@on("IBM")
def test_minutes_that_the_user_gives_a_rehearsal_are_a_cap_on_time(cloud, device):
    qkern.rehearse(X, y, device, minutes=0.2, n_predict=5).model.fit(X, y)
    assert 0 < cloud.billed_seconds <= 12


@on("IBM")
def test_a_rehearsals_default_minutes_do_not_follow_its_model_to_a_paid_device(cloud):
    free = cloud.device()
    cloud.plan = "Premium"
    for rehearsed_on in (free, FakeManilaV2()):
        model = qkern.rehearse(X, y, rehearsed_on, n_predict=5).model
        with pytest.raises(BudgetError, match="no cap is set"):
            model.set_params(model__kernel__backend__backend=cloud.device()).fit(X, y)
    assert not cloud.jobs


@pytest.mark.parametrize("slowdown", [1.5, 3])
@on("IBM")
def test_a_cap_holds_while_the_service_has_not_stated_the_bill(cloud, device, slowdown):
    cloud.states_usage, cloud.shot_seconds = False, slowdown * 260e-6
    capped = kernel(device, shots=4000, max_minutes=1)
    with pytest.raises(BudgetError):
        list(map(capped, np.split(X, 12)))
    assert 40 < cloud.billed_seconds <= 60


@on("IonQ")
def test_a_price_for_shots_leaves_ionqs_minimum_in_force(cloud, device):
    cheap = kernel(device, shots=10, price_per_shot=0.001, max_cost=1)
    with pytest.raises(BudgetError, match=r"at a cost of about 5\.00"):
        cheap(X[:4])
    assert cheap.set_params(backend__price_per_job=0).plan(X[:4]).cost == pytest.approx(0.1)
    assert not cloud.jobs


@pytest.mark.filterwarnings("ignore:.*may have run")
@pytest.mark.parametrize(
    "error", [ValueError("1 validation error"), TypeError("no id"), KeyError("id"), "rate limit"]
)
@on("Other")
def test_an_error_after_a_job_was_accepted_counts_it(cloud, device, error):
    def fail(kind):
        if kind == "submit":
            raise RuntimeError(error) if isinstance(error, str) else error

    cloud.after, capped = fail, kernel(device, max_executions=1000)
    for _ in range(2):
        with pytest.raises(BudgetError, match="1,000 are spent"):
            capped(X[:4])
    assert cloud.totals == (10, 1000, 1)


@on("IBM", "IonQ", "Braket")
def test_after_such_an_error_the_job_is_looked_for(cloud, device):
    def fail(kind):
        if kind == "submit":
            raise ValueError("1 validation error")

    capped = kernel(device, max_executions=1000, max_minutes=1)
    cloud.before = fail
    with pytest.raises(JobError, match="could not be sent 3 times"):
        capped(X[:4])
    cloud.before, cloud.after = lambda kind: None, fail
    capped(X[:4])
    assert cloud.totals == (10, 1000, 1)


@on("AQT", "Other")
def test_an_answer_of_4xx_costs_nothing(cloud, device):
    def refuse(kind):
        if kind == "submit":
            raise Refused(422, "No such gate")

    capped, cloud.before = kernel(device, max_executions=1000), refuse
    with pytest.raises(JobError, match="could not be sent"):
        capped(X[:4])
    cloud.before = lambda kind: None
    capped(X[:4])
    assert cloud.totals == (10, 1000, 1)
