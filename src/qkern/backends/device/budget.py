"""The caps on executions, device time and money, against the record of every job that started."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from qkern.backends.device.billing import Tariff
from qkern.backends.device.errors import BudgetError
from qkern.backends.device.refusals import Amount, Refusal
from qkern.backends.device.store import PENDING, JobRecord, Store
from qkern.backends.plan import MINUTE, SHOT

DEFAULT_MINUTES = 10
"""The cap on IBM's free plan if none is given: all that the plan allows in 28 days."""
JOB_SECONDS = 2.0
"""What a service takes to load a job."""
_LOADING_DOUBT = 3.0
_LONGEST_LIMIT = 3 * 3600
"""The most that IBM lets a job be given."""
_ROUNDING = 1e-6


class Cost(NamedTuple):
    executions: int
    seconds: float
    """As estimated, however slow the device has proved."""
    fees: float | None = 0.0
    """The price of the shots and jobs, without that of their time. None if it is not known."""


class Caps(NamedTuple):
    """`max_executions`, `max_minutes` and `max_cost`, as the user set them."""

    executions: float | None
    minutes: float | None
    money: float | None


@dataclass
class Budget:
    """The spending caps that a backend shares with its clones, which all have its `name`."""

    store: Store
    tally: Store
    """Has the jobs that they sent through other stores too."""
    name: str
    caps: Caps
    tariff: Tariff

    @property
    def paid(self) -> bool:
        """Whether jobs use up money or an allowance, as all do but a local simulator's."""
        return not self.tariff.connection.provider.local

    @property
    def is_limited(self) -> bool:
        """Whether any work could be refused."""
        return self.paid or any(cap is not None for cap in self.caps)

    @property
    def minutes(self) -> float | None:
        """The cap on device time that is in force."""
        is_free_plan = self.paid and not self.tariff.units
        if is_free_plan and self.caps.minutes is None and self.caps.executions is None:
            return DEFAULT_MINUTES
        return self.caps.minutes

    @property
    def uncapped(self) -> list[str]:
        """The units that the device bills in and that have no cap. With any, nothing is sent."""
        if self.caps.money is not None:
            return []
        caps = {SHOT: self.caps.executions, MINUTE: self.caps.minutes}
        return [unit for unit in self.tariff.units if caps[unit] is None]

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Clones have the store in common, or the tally, or both."""
        with self.tally.lock("budget"), self.store.lock("budget"):
            yield

    @contextmanager
    def noting_refusal(self, work: str) -> Iterator[None]:
        """A call that is refused sends no job, so a note tells a rerun what was spent before it."""
        try:
            yield
        except BudgetError:
            if self.paid and (jobs := self.jobs()):
                here = {job.tag for job in self.store.jobs()}
                elsewhere = [job._asdict() | {"keys": ""} for job in jobs if job.tag not in here]
                note = json.dumps(elsewhere)
                self.store.add_notes({f"refused {work} {self.name} {len(jobs)}": note})
            raise

    def continue_from(self, work: str, earlier: list[JobRecord]) -> None:
        """Take on what the runs that were refused this work, or sent these jobs, have spent."""
        if not self.paid:
            return
        refusals = self.store.notes_after(f"refused {work} ")
        names = {job.budget_id for job in earlier} | {subject.split()[0] for subject in refusals}
        if not (others := names - set(self._names())):
            return
        self.store.add_notes({f"budget {self.name} continues {name}": "" for name in others})
        elsewhere = [JobRecord(**job) for note in refusals.values() for job in json.loads(note)]
        inherited = {job.tag: job for job in (*elsewhere, *self.jobs())}
        for job in inherited.values():
            self.tally.record(job._replace(keys=b""))
        names = {job.budget_id for job in inherited.values()} - {self.name}
        self.tally.add_notes({f"budget {self.name} continues {name}": "" for name in names})

    def jobs(self) -> list[JobRecord]:
        """Those that count: all that may have started. The store's record is the later one."""
        names, stores = self._names(), (self.tally, self.store)
        found = {job.tag: job for store in stores for name in names for job in store.jobs_of(name)}
        return [job for job in found.values() if job.started]

    def _names(self) -> list[str]:
        names = [self.name]
        for name in names:
            for store in (self.tally, self.store):
                names += store.notes_after(f"budget {name} continues ").keys() - set(names)
        return names

    def spent(self, jobs: list[JobRecord], like: Cost) -> Amount:
        """What the jobs took. One that had no known price counts at the rate of `like`."""
        seconds = sum(job.seconds for job in jobs)
        money = self.tariff.total(_fees(jobs, like), seconds)
        return Amount(sum(job.executions for job in jobs), seconds, money)

    def require(self, cost: Cost, *, under_way: bool = False) -> None:
        """Refuse what would pass a cap. With `under_way`, the pending jobs' time is part of it."""
        if not self.is_limited or not (cost.executions or cost.seconds or under_way):
            return
        jobs = self.jobs()
        factor = slowdown(jobs)
        seconds = factor * cost.seconds
        for place, job in enumerate(jobs):
            if under_way and job.state == PENDING:
                seconds += min(factor * job.estimate, job.limit or math.inf)
                jobs[place] = job._replace(seconds=0.0)
        needed = Amount(cost.executions, seconds, self.tariff.total(cost.fees, seconds))
        spent = self.spent(jobs, cost)
        is_rerun = any(job.budget_id != self.name for job in jobs)
        refusal = Refusal(self.tariff.connection.name, needed, spent, under_way, is_rerun)

        if self.uncapped:
            raise refusal.no_cap(self.uncapped)
        if _passes(self.caps.executions, spent.executions, needed.executions):
            raise refusal.over_executions(self.caps.executions or 0)
        if _passes(self.minutes, spent.seconds / 60, needed.seconds / 60):
            raise refusal.over_minutes(self.minutes or 0, is_default=self.caps.minutes is None)
        if self.caps.money is None or not self.tariff.has_prices:
            return
        if needed.money is None:
            raise refusal.no_price(SHOT if cost.fees is None else MINUTE)
        if _passes(self.caps.money, spent.money or 0, needed.money):
            raise refusal.over_cost(self.caps.money)

    def most_seconds(self, rest: Cost) -> float:
        """The device time that all jobs may take, once the fees of the unsent `rest` are paid."""
        most = math.inf if self.minutes is None else 60 * self.minutes
        if self.caps.money is None or not self.tariff.per_second:
            return most
        left_for_time = self.caps.money - _fees(self.jobs(), rest) - (rest.fees or 0)
        return min(most, left_for_time / self.tariff.per_second)

    def time_limit(self, seconds: float, rest: Cost, can_wait: bool) -> int | None:
        """The seconds after which the service should stop a job, or None if it had better wait.

        The limits of all jobs under way fit in the cap, to a second. Each is generous, so that a
        job that is only a little slow is not lost. `rest` is all that is unsent, with this job.
        """
        jobs, most_seconds = self.jobs(), self.most_seconds(rest)
        left = most_seconds - sum(job.seconds for job in jobs)
        free = most_seconds - sum(max(job.seconds, job.held) for job in jobs)
        share, seconds = left * seconds / rest.seconds, seconds * slowdown(jobs)
        wanted = min(max(2 * seconds + 10, min(share, 10 * seconds + 60)), _LONGEST_LIMIT)
        if free < wanted and can_wait:
            return None
        if free < max(seconds, 1) - _ROUNDING:
            raise BudgetError(
                f"The {most_seconds / 60:.3g} minutes that the caps allow are spent, or held by "
                "jobs under way. No more is sent. Raise max_minutes, or max_cost if that is set."
            )
        # A limit is in whole seconds. One below the estimate would bill a job, and then stop it.
        return max(int(min(wanted, free) + _ROUNDING), math.ceil(min(seconds, wanted) - _ROUNDING))


def _passes(cap: float | None, spent: float, needed: float) -> bool:
    return cap is not None and needed > 0 and spent + needed > cap + _ROUNDING


def _fees(jobs: list[JobRecord], like: Cost) -> float:
    per_execution = (like.fees or 0) / max(like.executions, 1)
    return sum(per_execution * job.executions if job.fees is None else job.fees for job in jobs)


def slowdown(jobs: list[JobRecord]) -> float:
    """How many times its estimates the device has taken, and at least 1."""
    timed = [job for job in jobs if job.timed and job.estimate]
    seconds = sum(job.seconds - _LOADING_DOUBT for job in timed)
    return max(1.0, seconds / sum(job.estimate for job in timed)) if timed else 1.0
