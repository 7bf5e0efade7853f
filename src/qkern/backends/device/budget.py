"""The caps on executions, device time and money, against the record of every job that started."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from qkern.backends.device.billing import Tariff
from qkern.backends.device.errors import BudgetError
from qkern.backends.device.refusals import ROUNDING, Amount, Caps, Demand, Stage, refusals
from qkern.backends.device.store import PENDING, JobRecord, Store
from qkern.backends.plan import MINUTE, SHOT

DEFAULT_MINUTES = 10
"""The cap on IBM's free plan if none is given: all that the plan allows in 28 days."""
JOB_SECONDS = 2.0
"""What a service takes to load a job. Public bills of IBM's Heron devices show 2 to 3 seconds."""
_LOADING_SLACK_SECONDS = 3.0
"""How far a job may overrun its estimate before the device counts as slow. Not tuned: it is about a
job's loading time. With less, the loading of small jobs would pass for a slow device."""
_LONGEST_LIMIT_SECONDS = 3 * 3600
"""The most that IBM lets a job be given."""

# A job's time limit is its expected seconds times a factor, plus a margin. These are not tuned.
# A tight limit loses a job that is only a little slow, and its bill. A loose one holds more of the
# cap, so that fewer jobs can wait in the queue together.
_TIGHT_LIMIT_FACTOR = 2
_TIGHT_LIMIT_MARGIN_SECONDS = 10
_LOOSE_LIMIT_FACTOR = 10
_LOOSE_LIMIT_MARGIN_SECONDS = 60


class Cost(NamedTuple):
    """What some jobs are planned to take."""

    executions: int
    seconds: float
    """As estimated, however slow the device has proved."""
    fees: float | None = 0.0
    """The price of the shots and jobs, without that of their time. None if it is not known."""


@dataclass
class Budget:
    """The spending caps that a backend shares with its clones, which all have its `name`.

    What is spent is never held in memory: it is added up from the records of jobs. A budget that
    repeats the unfinished work of an earlier one continues it, and counts its jobs too. So a script
    that fails and is rerun does not get its cap anew.
    """

    store: Store
    tally: Store
    """The record of all the clones' jobs, also of those that went through other stores."""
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
    def uncapped(self) -> tuple[str, ...]:
        """The units that the device bills in and that have no cap. With any, nothing is sent."""
        if self.caps.money is not None:
            return ()
        caps = {SHOT: self.caps.executions, MINUTE: self.caps.minutes}
        return tuple(unit for unit in self.tariff.units if caps[unit] is None)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep every clone from spending meanwhile. Clones share the store, the tally, or both."""
        with self.tally.lock("budget"), self.store.lock("budget"):
            yield

    def jobs(self) -> list[JobRecord]:
        """The jobs that count against the caps: all that may have started."""
        names = self._continued_names()
        by_tag = {}
        for store in (self.tally, self.store):  # the store's record is the later one
            for name in names:
                by_tag.update({job.tag: job for job in store.jobs_of(name)})
        return [job for job in by_tag.values() if job.started]

    def spent(self, jobs: list[JobRecord], like: Cost) -> Amount:
        """What the jobs took. One that had no known price counts at the rate of `like`."""
        seconds = sum(job.seconds for job in jobs)
        return Amount(
            executions=sum(job.executions for job in jobs),
            seconds=seconds,
            money=self.tariff.total(_fees(jobs, like), seconds),
        )

    def require(self, cost: Cost, *, under_way: bool = False) -> None:
        """Raise a BudgetError if this cost would pass a cap, or if the device lacks one.

        With `under_way`, part of the work has been sent, and its pending jobs must fit as well.
        """
        if not self.is_limited or not (cost.executions or cost.seconds or under_way):
            return
        demand = self._demand(cost, under_way)
        unpriced = None
        if self.tariff.has_prices and demand.needed.money is None:
            unpriced = SHOT if cost.fees is None else MINUTE
        reasons = refusals(
            demand, self.caps, minutes=self.minutes, uncapped=self.uncapped, unpriced=unpriced
        )
        if reasons:
            raise BudgetError(str(reasons[0]))

    def _demand(self, cost: Cost, under_way: bool) -> Demand:
        """What a cost comes to at the speed that the device has shown, beside what is spent.

        With `under_way`, the time of each pending job is estimated anew, and moves from what is
        spent to what is needed.
        """
        jobs = self.jobs()
        factor = slowdown(jobs)
        seconds = factor * cost.seconds
        counted_jobs = []
        for job in jobs:
            if under_way and job.state == PENDING:
                seconds += min(factor * job.estimate, job.limit or math.inf)
                counted_jobs.append(job._replace(seconds=0.0))
            else:
                counted_jobs.append(job)
        return Demand(
            device=self.tariff.connection.name,
            needed=Amount(cost.executions, seconds, self.tariff.total(cost.fees, seconds)),
            spent=self.spent(counted_jobs, like=cost),
            stage=Stage.UNDER_WAY if under_way else Stage.UNSENT,
            is_rerun=any(job.budget_id != self.name for job in jobs),
        )

    def most_seconds(self, unsent: Cost) -> float:
        """The device time that all jobs may take, once the fees of the unsent work are paid."""
        most = math.inf if self.minutes is None else 60 * self.minutes
        if self.caps.money is None or not self.tariff.per_second:
            return most
        left_for_time = self.caps.money - _fees(self.jobs(), like=unsent) - (unsent.fees or 0)
        return min(most, left_for_time / self.tariff.per_second)

    def time_limit(self, seconds: float, unsent: Cost, can_wait: bool) -> int | None:
        """The seconds after which the service should stop a job that is planned to take `seconds`.

        The limits of all jobs under way fit in the cap, to a second. Each is generous, so that a
        job that is only a little slow is not lost. If other jobs hold too much of the cap for that,
        a job that `can_wait` gets None. `unsent` is all the unsent work, with this job.
        """
        jobs = self.jobs()
        most_seconds = self.most_seconds(unsent)
        unspent = most_seconds - sum(job.seconds for job in jobs)
        unheld = most_seconds - sum(max(job.seconds, job.held) for job in jobs)
        expected = seconds * slowdown(jobs)
        wanted = _generous_limit(expected, fair_share=unspent * seconds / unsent.seconds)
        if unheld < wanted and can_wait:
            return None
        if unheld < max(expected, 1) - ROUNDING:
            raise BudgetError(
                f"The {most_seconds / 60:.3g} minutes that the caps allow are spent, or held by "
                "jobs under way. No more is sent. Raise max_minutes, or max_cost if that is set."
            )
        # A limit is in whole seconds. One below the estimate would bill a job, and then stop it.
        affordable = int(min(wanted, unheld) + ROUNDING)
        least_useful = math.ceil(min(expected, wanted) - ROUNDING)
        return max(affordable, least_useful)

    @contextmanager
    def noting_refusal(self, work: str) -> Iterator[None]:
        """If the block is refused, note so in the store, for `continue_from` in a rerun.

        A refused call sends no job, so nothing else would tie its `work` to this budget. The note
        lists the jobs that went through other stores, which a rerun could not find.
        """
        try:
            yield
        except BudgetError:
            jobs = self.jobs() if self.paid else []
            if jobs:
                in_store = {job.tag for job in self.store.jobs()}
                elsewhere = [
                    job._asdict() | {"keys": ""} for job in jobs if job.tag not in in_store
                ]
                subject = f"refused {work} {self.name} {len(jobs)}"
                self.store.add_notes({subject: json.dumps(elsewhere)})
            raise

    def continue_from(self, work: str, earlier: list[JobRecord]) -> None:
        """Take on the spending of the budgets that were refused this work, or sent these jobs."""
        if not self.paid:
            return
        refusal_notes = self.store.notes_with_prefix(f"refused {work} ")
        refused = {subject.split()[0] for subject in refusal_notes}
        senders = {job.budget_id for job in earlier}
        new_names = (refused | senders) - set(self._continued_names())
        if not new_names:
            return
        self._note_continuing(self.store, new_names)

        # Clones with other stores see only the tally, so it gets all that is inherited.
        elsewhere = [
            JobRecord(**job) for note in refusal_notes.values() for job in json.loads(note)
        ]
        inherited = {job.tag: job for job in (*elsewhere, *self.jobs())}
        for job in inherited.values():
            self.tally.record(job._replace(keys=b""))
        names = {job.budget_id for job in inherited.values()} - {self.name}
        self._note_continuing(self.tally, names)

    def _note_continuing(self, store: Store, names: Iterable[str]) -> None:
        """Note in a store that the jobs of the named budgets count against this one."""
        store.add_notes({f"budget {self.name} continues {name}": "" for name in names})

    def _continued_names(self) -> list[str]:
        """The name of this budget, and of each that it continues, directly or through others."""
        names = [self.name]
        for name in names:  # the list grows as it is walked
            for store in (self.tally, self.store):
                continued = store.notes_with_prefix(f"budget {name} continues ")
                names += [other for other in continued if other not in names]
        return names


def slowdown(jobs: list[JobRecord]) -> float:
    """How many times its estimates the device has taken for these jobs, and at least 1."""
    timed = [job for job in jobs if job.timed and job.estimate]
    if not timed:
        return 1.0
    taken = sum(job.seconds - _LOADING_SLACK_SECONDS for job in timed)
    return max(1.0, taken / sum(job.estimate for job in timed))


def _generous_limit(expected: float, fair_share: float) -> float:
    """A job's share of the seconds that are left, kept between a tight limit and a loose one."""
    tight = _TIGHT_LIMIT_FACTOR * expected + _TIGHT_LIMIT_MARGIN_SECONDS
    loose = _LOOSE_LIMIT_FACTOR * expected + _LOOSE_LIMIT_MARGIN_SECONDS
    return min(max(tight, min(fair_share, loose)), _LONGEST_LIMIT_SECONDS)


def _fees(jobs: list[JobRecord], like: Cost) -> float:
    """The sum of the jobs' fees. A job with none on record pays for a shot what `like` does."""
    per_execution = (like.fees or 0) / max(like.executions, 1)
    return sum(per_execution * job.executions if job.fees is None else job.fees for job in jobs)
