"""Faults at random points. QKERN_FAULT_RUNS sets the runs for each provider."""

import os
from collections import Counter

import numpy as np
import pytest
from services import ANY_SHOTS
from services.cloud import Death, Lost, Refused

from qkern import AngleFeatureMap, BudgetError, FidelityKernel, JobError, QiskitBackend
from qkern.backends.device.tracking import live_jobs

N_RUNS = int(os.environ.get("QKERN_FAULT_RUNS", 40))
X = np.array([[0.3], [1.1], [2.9]])
SHOTS, N_PAIRS = 400, 6
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Faults:
    def __init__(self, cloud, rng):
        self.cloud, self.rng, self.is_dead = cloud, rng, False
        self.rate, self.seen, self.unanswered = 0.06, Counter(), set()
        cloud.before, cloud.after, cloud.fate = self.before, self.after, self.fate

    def before(self, kind):
        self._strike([Lost(), Refused(429, "Slow down"), Death(), KeyboardInterrupt()])

    def after(self, kind):
        try:
            self._strike([Lost(), Death()])
        except (Lost, Death):
            self.unanswered |= {[*self.cloud.jobs][-1]} if kind == "submit" else set()
            raise

    def fate(self, job):
        fate = self.rng.choice(["failed", "too long"]) if self._happens(2.5) else "done"
        self.seen[fate] += 1
        return str(fate)

    def _happens(self, times=1.0):
        return self.rng.random() < times * self.rate

    def _strike(self, faults):
        if self.is_dead:
            raise Death
        if self._happens():
            fault = faults[self.rng.integers(len(faults))]
            self.seen[type(fault).__name__] += 1
            self.is_dead = isinstance(fault, Death)
            raise fault


def bill(cloud):
    if cloud.name.startswith("ibm"):
        return 96 * cloud.billed_seconds / 60
    return cloud.billed_money if hasattr(cloud, "billed_money") else 0.01 * cloud.billed_executions


def one_run(cloud, device, store, seed):
    """Rerun until the matrix is whole or the cap is reached, and then finish with a loose one."""
    rng, is_ibm = np.random.default_rng(seed), cloud.name.startswith("ibm")
    cloud.reset()

    def kernel(**cap):
        # Each device gets a loose cap in the unit that it bills in, unless that one is on test.
        loose = {"price_per_minute": 96, "max_minutes": 10**4} if is_ibm else ANY_SHOTS
        price = {} if is_ibm or hasattr(cloud, "billed_money") else {"price_per_shot": 0.01}
        settings = loose | price | cap
        backend = QiskitBackend(device, shots=SHOTS, max_circuits=2, store=store, **settings)
        return FidelityKernel(AngleFeatureMap(), backend=backend)

    plan, room = kernel().plan(X), rng.uniform(1, 2)
    name, planned, billed = {
        0: ("max_executions", plan.shots, lambda: cloud.billed_executions),
        1: ("max_minutes", plan.device_seconds / 60, lambda: cloud.billed_seconds / 60),
        2: ("max_cost", plan.cost, lambda: bill(cloud)),
    }[seed % 3]
    cap = {name: room * planned}
    # Only IBM can be told when to stop a job, so only there may the device be slower than planned.
    cloud.shot_seconds = 250e-6 * (rng.choice([1, 20]) if is_ibm else 1)
    faults = Faults(cloud, rng)
    for _ in range(6):
        try:
            kernel(**cap)(X)
            break
        except BudgetError:
            break
        except (Death, KeyboardInterrupt, JobError):
            faults.is_dead = False
            live_jobs.clear()
            cloud.sleep(rng.choice([0, 60]))
    faults.rate, faults.is_dead = 0, False
    cloud.sleep(1000)
    assert billed() <= room * planned + 1e-6

    values = kernel()(X)
    np.testing.assert_allclose(values, FidelityKernel(AngleFeatureMap())(X), atol=0.13)
    # Where jobs cannot be listed, one whose id never arrived is out of reach.
    excused = faults.unanswered if cloud.name.startswith(("aqt", "other")) else set()
    measured = Counter()
    for job in (job for job in cloud.jobs.values() if job.id not in excused):
        in_part = cloud.name.startswith("arn") and job.state in ("failed", "too long")
        n_good = len(job.circuits) if job.state == "done" else in_part * len(job.circuits) // 2
        measured.update(name for name, _ in job.circuits[:n_good])
    assert list(measured.values()) == [1] * N_PAIRS  # so none was paid twice, and none lost
    assert not {"queued", "running"} & set(cloud.states())
    return faults.seen


def test_the_bill_stays_under_the_cap_and_no_result_is_lost_or_paid_twice(cloud, tmp_path):
    device, seen = cloud.device(), Counter()
    for seed in range(N_RUNS):
        try:
            seen += one_run(cloud, device, tmp_path / str(seed), seed)
        except BaseException as error:
            error.add_note(f"The seed was {seed}.")
            raise
    assert {"Lost", "Refused", "Death", "KeyboardInterrupt", "failed", "too long"} <= set(seen)
