"""The caps on executions and device time, against the record of every job that started."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from qkern.backends.device.errors import BudgetError
from qkern.backends.device.store import PENDING, JobRecord, Store
from qkern.backends.plan import format_seconds

DEFAULT_MINUTES = 10
"""The cap on a paid device that was given none."""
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


@dataclass
class Budget:
    """That of a backend and its clones, which share `name`."""

    store: Store
    tally: Store
    """Has the jobs that they sent through other stores too."""
    name: str
    max_executions: float | None
    max_minutes: float | None
    paid: bool

    def __post_init__(self) -> None:
        self._by_default = self.paid and self.max_minutes is None and self.max_executions is None
        self.minutes = DEFAULT_MINUTES if self._by_default else self.max_minutes
        self.most_seconds = math.inf if self.minutes is None else 60 * self.minutes

    @property
    def is_capped(self) -> bool:
        return self.max_executions is not None or self.most_seconds < math.inf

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

    def require(self, cost: Cost, *, under_way: bool = False) -> None:
        """With `under_way`, the jobs that are pending belong to the cost."""
        if not self.is_capped or not (any(cost) or under_way):
            return
        jobs = self.jobs()
        outcome = "No more is sent." if under_way else "None of it was sent."
        needs = "The rest needs" if under_way else "This needs"
        is_rerun = any(job.budget_id != self.name for job in jobs)
        earlier = " with earlier runs of the same work" if is_rerun else ""
        executions, most = sum(job.executions for job in jobs), self.max_executions
        if most is not None and cost.executions and executions + cost.executions > most:
            raise BudgetError(
                f"{needs} {cost.executions:,} executions (circuits × shots), {executions:,} are "
                f"spent{earlier}, and max_executions is {most:,.0f}. {outcome} Use fewer rows or "
                f"shots, or raise max_executions to {executions + cost.executions:,}."
            )
        factor, pending = slowdown(jobs), [j for j in jobs if under_way and j.state == PENDING]
        spent = sum(job.seconds for job in jobs) - sum(job.seconds for job in pending)
        seconds = factor * cost.seconds
        seconds += sum(min(factor * job.estimate, job.limit or math.inf) for job in pending)
        if seconds and spent + seconds > self.most_seconds + _ROUNDING:
            cap = f"max_minutes is {self.minutes:g}"
            cap = f"the default cap is {DEFAULT_MINUTES} minutes" if self._by_default else cap
            before = f", {format_seconds(spent)} are spent{earlier}," if spent else ","
            minutes = math.ceil((spent + seconds) / 60)
            raise BudgetError(
                f"{needs} about {format_seconds(seconds)} of device time{before} and {cap}. "
                f"{outcome} Use fewer rows or shots, or allow it with max_minutes={minutes} "
                f"(--max-minutes {minutes})."
            )

    def time_limit(self, seconds: float, of_all: float, can_wait: bool) -> int | None:
        """The seconds after which the service should stop a job, or None if it had better wait.

        The limits of all jobs under way fit in the cap, to a second. Each is generous, so that a
        job that is only a little slow is not lost.
        """
        jobs = self.jobs()
        left = self.most_seconds - sum(job.seconds for job in jobs)
        free = self.most_seconds - sum(max(job.seconds, job.held) for job in jobs)
        share, seconds = left * seconds / of_all, seconds * slowdown(jobs)
        wanted = min(max(2 * seconds + 10, min(share, 10 * seconds + 60)), _LONGEST_LIMIT)
        if free < wanted and can_wait:
            return None
        if free < max(seconds, 1) - _ROUNDING:
            raise BudgetError(
                f"The cap of {self.minutes:g} minutes is spent, or held by jobs under way. "
                "No more is sent. Raise max_minutes."
            )
        # A limit is in whole seconds. One below the estimate would bill a job, and then stop it.
        return max(int(min(wanted, free) + _ROUNDING), math.ceil(min(seconds, wanted) - _ROUNDING))


def slowdown(jobs: list[JobRecord]) -> float:
    """How many times its estimates the device has taken, and at least 1."""
    timed = [job for job in jobs if job.timed and job.estimate]
    seconds = sum(job.seconds - _LOADING_DOUBT for job in timed)
    return max(1.0, seconds / sum(job.estimate for job in timed)) if timed else 1.0
