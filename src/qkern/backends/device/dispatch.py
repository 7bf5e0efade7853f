"""Sending jobs within the budget, so that none is paid for twice, whenever the process dies.

A job is recorded before it is sent, and its id as soon as that is known. Only the holder of a
device's lock sends jobs, so a job that it finds pending belongs to a run that has ended.
"""

import json
import math
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import count, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from qkern._utils.wording import counted
from qkern.backends.device import failures
from qkern.backends.device.budget import JOB_SECONDS, Budget, Cost, slowdown
from qkern.backends.device.errors import JobError
from qkern.backends.device.modes import ExecutionMode
from qkern.backends.device.pending import PendingCircuits
from qkern.backends.device.store import PENDING, JobRecord, now
from qkern.backends.device.tracking import CANCELLED, REFUSED, TOO_LONG, Tracker

_QUEUED_JOBS = 20
Circuits: TypeAlias = list[tuple[PendingCircuits, tuple[int, int]]]
"""Pairs of rows, each with its batch."""


class _Unsent(NamedTuple):
    circuits: Circuits
    n_failures: int = 0


class _Sent(NamedTuple):
    what: _Unsent
    record: JobRecord
    job: Any


@dataclass
class Sizes:
    """How circuits are cut into jobs, and what they cost. Plans and runs both ask here."""

    job_size: int
    shots: int
    """To ask for, for each circuit."""
    shots_run: int
    shot_seconds: dict[PendingCircuits, float]
    circuit_prices: dict[PendingCircuits, float] | None
    """None if one of them is not known."""
    job_price: float

    def n_jobs(self, missing: dict[PendingCircuits, int]) -> int:
        return -(-sum(missing.values()) // self.job_size)

    def cost(self, missing: dict[PendingCircuits, int]) -> Cost:
        seconds = self.shots_run * sum(n * self.shot_seconds[b] for b, n in missing.items())
        executions = self.shots_run * sum(missing.values())
        n_jobs = self.n_jobs(missing)
        fees = None
        if (prices := self.circuit_prices) is not None:
            fees = n_jobs * self.job_price + sum(n * prices[b] for b, n in missing.items() if n)
        return Cost(executions, seconds + JOB_SECONDS * n_jobs, fees)


@dataclass
class Dispatcher:
    tracker: Tracker
    budget: Budget
    sizes: Sizes
    blank: JobRecord
    """What the records of all its jobs share."""
    missing: dict[PendingCircuits, int]
    """How many circuits of each batch are neither measured nor under way."""
    retries: int
    group: ExecutionMode | None
    too_long: list[JobRecord]
    """Earlier jobs of this work that the service stopped."""
    _unsent: deque[_Unsent] = field(default_factory=deque)
    _sent: deque[_Sent] = field(default_factory=deque)
    _room: int = 1

    def send(self, advance: Callable[[int], None]) -> None:
        new = ((batch, pair) for batch in list(self.missing) for pair in batch.missing())
        while True:
            while len(self._sent) < self._room and self._take(new) and self._submit_next():
                pass
            if not self._sent:
                return
            advance(self._collect(self._sent.popleft()))
            if self._sent:  # the device may have proved too slow for those in its queue
                self.budget.require(Cost(0, 0), under_way=True)

    def _take(self, new: Iterator[Any]) -> bool:
        """Put the next job first among the unsent, if there is one."""
        size = self.sizes.job_size
        circuits, n_failures = self._unsent.popleft() if self._unsent else ([*islice(new, size)], 0)
        parts = [_Unsent(circuits[k : k + size], n_failures) for k in range(0, len(circuits), size)]
        self._unsent.extendleft(reversed(parts))
        return bool(parts)

    def _submit_next(self) -> bool:
        """False if it has to wait for a job under way."""
        provider, what = self.tracker.provider, self._unsent[0]
        groups = groupby(what.circuits, itemgetter(0))
        parts = [(batch, [pair for _, pair in pairs]) for batch, pairs in groups]
        if self.group is not None:
            self.group.open(provider.device, self.budget, self.blank)
        prepared = provider.prepare(
            [(b.experiment.compiled.circuit, b.values(p)) for b, p in parts]
        )
        if (record := self._reserve(parts)) is None:
            return False
        self._unsent.popleft()
        if (job := self._submit(prepared, record, what)) is not None:
            self._sent.append(_Sent(what, self.tracker.follow(record, job), job))
            for batch, pairs in parts:
                self.missing[batch] -= len(pairs)
            self._room = self._queue_length(self._sent[-1])
        return True

    def _queue_length(self, sent: _Sent) -> int:
        """Jobs that could be neither cancelled nor found again are sent one at a time."""
        provider = self.tracker.provider
        if provider.local:
            return 1
        return _QUEUED_JOBS if provider.can_cancel(sent.job) else 1 + provider.can_find(sent.record)

    def _reserve(self, parts: list[tuple[PendingCircuits, list[Any]]]) -> JobRecord | None:
        """Put the job on record, if the budget has room for it and for all that is still unsent."""
        budget, provider = self.budget, self.tracker.provider
        cost = self.sizes.cost({batch: len(pairs) for batch, pairs in parts})
        rest = self.sizes.cost(self.missing)
        if self.group is not None and self.group.in_session:
            cost, rest = cost._replace(seconds=0), rest._replace(seconds=0)
        measured = [list(batch.experiment.compiled.measured) for batch, _ in parts]
        shapes = [[len(pairs), len(bits)] for (_, pairs), bits in zip(parts, measured, strict=True)]
        with budget.lock() if budget.is_limited else nullcontext():
            budget.require(rest, under_way=True)
            limit, seconds = None, cost.seconds
            if seconds and budget.most_seconds(rest) < math.inf:
                if provider.limits_time and (limit := self._time_limit(cost, rest)) is None:
                    return None
                seconds *= slowdown(budget.jobs())
            record = self.blank._replace(
                tag=f"qkern-{uuid.uuid4().hex}",
                state=PENDING,
                date=now(),
                executions=cost.executions,
                shapes=json.dumps(shapes),
                keys=b"".join(key for batch, pairs in parts for key in batch.keys(pairs)),
                measured=measured,
                estimate=cost.seconds,
                seconds=seconds,
                limit=min(filter(None, (limit, provider.longest_job)), default=None),
                held=limit or 0.0,
                fees=cost.fees,
            )
            self._refuse_repeat(record)
            budget.store.record(record)
        return record

    def _time_limit(self, cost: Cost, rest: Cost) -> int | None:
        budget = self.budget
        if (limit := budget.time_limit(cost.seconds, rest, can_wait=True)) or self._sent:
            return limit
        here = {job.tag for job in budget.store.jobs()}
        for job in (job for job in budget.jobs() if job.held and job.state != PENDING):
            store = budget.store if job.tag in here else budget.tally
            Tracker(self.tracker.provider, store).confirm(job)
        budget.require(rest, under_way=True)
        return budget.time_limit(cost.seconds, rest, can_wait=False)

    def _refuse_repeat(self, record: JobRecord) -> None:
        """A job that cannot be halved goes again only if the user has changed something."""
        for job in (job for job in self.too_long if job.executions <= record.executions):
            has_more_time = (record.limit or math.inf) > (job.limit or math.inf)
            if job.caps == record.caps and not has_more_time:
                raise JobError(
                    f"Job {job.job_id} ran too long with a single circuit, and is not sent again. "
                    "Use fewer shots, allow a job more time, or raise the cap to try once more."
                )

    def _submit(self, prepared: Any, record: JobRecord, what: _Unsent) -> Any:
        """The job, or None if it is to be sent again."""
        tracker, mode = self.tracker, self.group and self.group.opened
        for n_waits in count():
            try:
                return tracker.provider.send(prepared, self.sizes.shots, record, mode)
            except Exception as raised:
                error = raised
            is_busy = failures.is_rate_limit(error)
            if failures.is_refusal(error) or tracker.provider.local:
                tracker.end(record, REFUSED, started=False)
            else:  # the job may have arrived, and the error have come after that
                self._pause(what)
                if (job := tracker.find(record)) is not None:
                    return job
            if not is_busy or tracker.counts_as_spent(record):
                break
            if n_waits == failures.MOST_WAITS:
                return self._wait_for_the_queue(what, error)
            failures.pause(n_waits)
            tracker.store.record(record)
        self._pause(what)
        self._again(what, error, "could not be sent")
        return None

    def _wait_for_the_queue(self, what: _Unsent, error: Exception) -> None:
        """A service may limit the jobs in its queue, and not their rate."""
        if not self._sent:
            problem = f"{self.blank.name} has taken no job for a quarter of an hour"
            raise self.tracker.stopped(problem, error) from error
        self._unsent.appendleft(what)
        self._room = len(self._sent)

    def _collect(self, sent: _Sent) -> int:
        """Wait for a job. Return how many of its circuits it measured."""
        (circuits, n_failures), record, job = sent
        if (failure := self.tracker.collect(record, job)) is None:
            return len(circuits)
        if failure.outcome == CANCELLED and not self.tracker.provider.local:
            raise self.tracker.stopped(f"Job {record.job_id} was cancelled") from failure.error
        if failure.outcome == TOO_LONG:
            self.too_long.append(record)
            self.sizes.job_size = min(self.sizes.job_size, max(1, len(circuits) // 2))
        what = _Unsent([circuits[place] for place in failure.missing], n_failures)
        for batch, _ in what.circuits:
            self.missing[batch] += 1
        self._again(what, failure.error, failure.outcome)
        self._pause(what)
        return len(circuits) - len(what.circuits)

    def _again(self, what: _Unsent, error: Exception, outcome: str) -> None:
        if what.n_failures >= self.retries:
            times = counted(what.n_failures + 1, "time")
            problem = f"A job for {self.blank.name} {outcome} {times}"
            raise self.tracker.stopped(problem, error) from error
        if self.group is not None:
            self.group.close()  # it may have expired
        self._unsent.appendleft(what._replace(n_failures=what.n_failures + 1))

    def _pause(self, what: _Unsent) -> None:
        if not self.tracker.provider.local:
            failures.pause(what.n_failures + 1)
