"""How circuits are cut into jobs, and what those cost. Plans and runs both ask here."""

import math
from dataclasses import dataclass

from qkern.backends.device.billing import Tariff
from qkern.backends.device.budget import JOB_SECONDS, Cost
from qkern.backends.device.circuit_sets import CircuitSet
from qkern.backends.device.errors import MOST_EXECUTIONS
from qkern.backends.device.providers.base import Provider, lowest_limit
from qkern.backends.device.store import JobRecord

CircuitCounts = dict[CircuitSet, int]
"""A number of circuits for each set."""

MOST_CIRCUITS = 5_000
"""The circuits of one job, where nothing else limits them. Not tuned: larger jobs take more
memory and lose more if they fail, and smaller ones pay more often for loading."""
_PAID_JOB_SECONDS = 120
"""The work in a job on a paid device. One that fails or is stopped is paid for and lost whole, so
none is long. Not tuned: at this length, loading a job adds under 2% to its time."""
_SAFE_SHARE = 0.7
"""The share of the user's time limit for a job that its planned work may fill. Not tuned: it
leaves room for a device that is 40% slower than planned."""


@dataclass
class JobSizing:
    """The size of a call's jobs, and the time and the price of its circuits."""

    job_size: int
    """The most circuits in a job. It shrinks if a job runs too long."""
    shots_asked: int
    """The shots to ask for, for each circuit."""
    shots_run: int
    """The shots that then run and are billed, which twirling may round up."""
    shot_seconds: dict[CircuitSet, float]
    circuit_prices: dict[CircuitSet, float] | None
    """None if one of them is not known."""
    job_price: float

    def n_jobs(self, circuits: CircuitCounts) -> int:
        """The number of jobs that these circuits fill."""
        return math.ceil(sum(circuits.values()) / self.job_size)

    def cost(self, circuits: CircuitCounts) -> Cost:
        """The executions, time and fees of these circuits, with those of the jobs they fill."""
        n_jobs = self.n_jobs(circuits)
        seconds_of_one_shot_each = sum(n * self.shot_seconds[each] for each, n in circuits.items())
        fees = None
        if self.circuit_prices is not None:
            prices = [n * self.circuit_prices[each] for each, n in circuits.items() if n]
            fees = n_jobs * self.job_price + sum(prices)
        return Cost(
            executions=self.shots_run * sum(circuits.values()),
            seconds=self.shots_run * seconds_of_one_shot_each + JOB_SECONDS * n_jobs,
            fees=fees,
        )


def size_jobs(
    missing: CircuitCounts,
    tariff: Tariff,
    *,
    shots: int,
    max_circuits: int | None,
    too_long: list[JobRecord],
) -> JobSizing:
    """The largest jobs for the missing circuits that the provider and `max_circuits` allow.

    They also fit the time that a job may take, and are half the size of any that ran `too_long`.
    """
    provider = tariff.connection.provider
    shots_run = provider.shots_run(shots)
    shot_seconds = {each: provider.shot_seconds(each.experiment.compiled) for each in missing}
    most_gates = max(each.experiment.compiled.circuit.size() for each in missing)

    limits: list[float] = [MOST_CIRCUITS, MOST_EXECUTIONS // shots_run]
    stated_limit = lowest_limit(max_circuits, provider.most_circuits(shots_run, most_gates))
    if stated_limit is not None:
        limits.append(stated_limit)
    circuit_seconds = shots_run * max(shot_seconds.values())
    if circuit_seconds > 0:
        limits.append((_longest_job_seconds(provider) - JOB_SECONDS) / circuit_seconds)
    limits += [job.executions // shots_run // 2 for job in too_long]

    return JobSizing(
        job_size=max(1, int(min(limits))),
        shots_asked=shots,
        shots_run=shots_run,
        shot_seconds=shot_seconds,
        circuit_prices=_circuit_prices(missing, tariff, shots_run),
        job_price=tariff.per_job,
    )


def _longest_job_seconds(provider: Provider) -> float:
    """The most time that a job may be planned to take. A local simulator's has no end."""
    longest = math.inf if provider.local else _PAID_JOB_SECONDS
    if provider.longest_job:
        return min(longest, _SAFE_SHARE * provider.longest_job)
    return longest


def _circuit_prices(
    missing: CircuitCounts, tariff: Tariff, shots: int
) -> dict[CircuitSet, float] | None:
    """The price of one circuit of each set that has any missing. None if one is not known."""
    prices = {}
    for circuit_set, n_missing in missing.items():
        if n_missing:
            price = tariff.per_circuit(circuit_set.experiment.compiled, shots)
            if price is None:
                return None
            prices[circuit_set] = price
    return prices
