"""Sending jobs within the budget, so that none is paid for twice, whenever the process dies.

A job is recorded before it is sent, and its id as soon as that is known. Only the holder of a
device's lock sends jobs, so a job that it finds pending belongs to a run that has ended.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from qkern._utils.wording import counted
from qkern.backends.device import failures
from qkern.backends.device.budget import Budget, Cost, slowdown
from qkern.backends.device.circuit_sets import CircuitSet, RowPair
from qkern.backends.device.errors import JobError
from qkern.backends.device.modes import ExecutionMode
from qkern.backends.device.providers.base import Payload, Provider, ProviderJob, lowest_limit
from qkern.backends.device.sizing import CircuitCounts, JobSizing
from qkern.backends.device.store import PENDING, JobRecord, new_tag, now
from qkern.backends.device.tracking import CANCELLED, REFUSED, TOO_LONG, Tracker, run_stopped

_MOST_QUEUED_JOBS = 20
"""The jobs that wait at a service together. Not tuned: more keep the device busy, and fewer
leave less to be billed if this process is killed."""

_Circuit = tuple[CircuitSet, RowPair]
_Parts = dict[CircuitSet, list[RowPair]]
"""The circuits of a job by their set. Each part is sent as one parametrised circuit."""


class _UnsentJob(NamedTuple):
    """Circuits that are to go in one job, and how often sending or running them has failed."""

    circuits: list[_Circuit]
    n_failures: int = 0

    def parts(self) -> _Parts:
        """Its circuits by their set, in the same order, as those of a set stand together."""
        parts: _Parts = {}
        for circuit_set, pair in self.circuits:
            parts.setdefault(circuit_set, []).append(pair)
        return parts


class _SentJob(NamedTuple):
    """A job that the service has taken, and whose results are not collected yet."""

    content: _UnsentJob
    record: JobRecord
    job: ProviderJob


@dataclass
class Dispatcher:
    """Sends the missing circuits of one call as jobs, and sends again those that fail."""

    tracker: Tracker
    budget: Budget
    sizing: JobSizing
    template: JobRecord
    """The fields that the records of all its jobs share."""
    missing: CircuitCounts
    """How many circuits of each set are neither measured nor under way."""
    retries: int
    mode: ExecutionMode | None
    """The batch or session for its jobs, or None if they go singly."""
    too_long: list[JobRecord]
    """Earlier jobs of this work that the service stopped."""
    _unsent: deque[_UnsentJob] = field(default_factory=deque)
    _sent: deque[_SentJob] = field(default_factory=deque)
    _queue_limit: int = 1
    """How many jobs may be under way. It is 1 until a job has shown what the provider can do."""

    @property
    def _provider(self) -> Provider:
        return self.tracker.provider

    def send(self, advance: Callable[[int], None]) -> None:
        """Measure all missing circuits. `advance` is told how many each job has measured."""
        new_circuits = ((each, pair) for each in list(self.missing) for pair in each.missing())
        while True:
            self._fill_queue(new_circuits)
            if not self._sent:
                return
            advance(self._collect(self._sent.popleft()))
            if self._sent:  # the device may have proved too slow for the jobs in its queue
                self.budget.require(Cost(executions=0, seconds=0), under_way=True)

    def _fill_queue(self, new_circuits: Iterator[_Circuit]) -> None:
        """Send jobs until the queue is full, none is left, or one has to wait for the others."""
        while len(self._sent) < self._queue_limit:
            unsent = self._next_unsent(new_circuits)
            if unsent is None:
                return
            parts = unsent.parts()
            if self.mode is not None:
                self.mode.open(self._provider.device, self.budget, self.template)
            payload = self._prepare(parts)
            record = self._reserve(parts)
            if record is None:
                self._unsent.appendleft(unsent)
                return
            job = self._submit(payload, record, unsent)
            if job is not None:
                self._enqueue(unsent, record, job)

    def _next_unsent(self, new_circuits: Iterator[_Circuit]) -> _UnsentJob | None:
        """Take the next job to send: one that was put back, or else one of new circuits."""
        size = self.sizing.job_size
        if not self._unsent:
            circuits = list(islice(new_circuits, size))
            return _UnsentJob(circuits) if circuits else None
        unsent = self._unsent.popleft()
        # Jobs may have shrunk since this one was made.
        first, *others = (
            unsent._replace(circuits=unsent.circuits[start : start + size])
            for start in range(0, len(unsent.circuits), size)
        )
        self._unsent.extendleft(reversed(others))
        return first

    def _prepare(self, parts: _Parts) -> Payload:
        """A job's circuits with their angles, in the form that the provider sends."""
        pubs = [
            (circuit_set.experiment.compiled.circuit, circuit_set.parameter_values(pairs))
            for circuit_set, pairs in parts.items()
        ]
        return self._provider.prepare(pubs)

    def _reserve(self, parts: _Parts) -> JobRecord | None:
        """Put a job on record, if the budget has room for it and for all that is still unsent.

        Return None if it should wait until a job under way frees the time that it holds.
        """
        budget = self.budget
        cost = self.sizing.cost({each: len(pairs) for each, pairs in parts.items()})
        all_unsent = self.sizing.cost(self.missing)
        if self.mode is not None and self.mode.in_session:  # whose whole time is counted already
            cost = cost._replace(seconds=0)
            all_unsent = all_unsent._replace(seconds=0)

        with budget.lock() if budget.is_limited else nullcontext():
            budget.require(all_unsent, under_way=True)
            limit = None
            expected_seconds = cost.seconds
            if cost.seconds and budget.most_seconds(all_unsent) < math.inf:
                if self._provider.limits_time:
                    limit = self._time_limit(cost, all_unsent)
                    if limit is None:
                        return None
                expected_seconds *= slowdown(budget.jobs())
            record = self._new_record(parts, cost, expected_seconds, limit)
            self._refuse_repeat(record)
            budget.store.record(record)
        return record

    def _new_record(
        self, parts: _Parts, cost: Cost, expected_seconds: float, limit: int | None
    ) -> JobRecord:
        """The record of a job that is about to be sent. `limit` is the time the budget gives it."""
        measured = {each: list(each.experiment.compiled.measured) for each in parts}
        shapes = [[len(pairs), len(measured[each])] for each, pairs in parts.items()]
        return self.template._replace(
            tag=new_tag(),
            state=PENDING,
            date=now(),
            executions=cost.executions,
            shapes=json.dumps(shapes),
            keys=b"".join(key for each, pairs in parts.items() for key in each.keys(pairs)),
            measured=list(measured.values()),
            estimate=cost.seconds,
            seconds=expected_seconds,
            limit=lowest_limit(limit, self._provider.longest_job),
            held=limit or 0.0,
            fees=cost.fees,
        )

    def _time_limit(self, cost: Cost, all_unsent: Cost) -> int | None:
        """The time limit for a job, or None if it should wait for a job under way."""
        limit = self.budget.time_limit(cost.seconds, all_unsent, can_wait=True)
        if limit is not None or self._sent:
            return limit
        # There is no job to wait for, so it is ended jobs with unknown bills that hold the time.
        self._confirm_bills()
        self.budget.require(all_unsent, under_way=True)
        return self.budget.time_limit(cost.seconds, all_unsent, can_wait=False)

    def _confirm_bills(self) -> None:
        """Ask the service again for the bill of each ended job that still holds time."""
        budget = self.budget
        in_store = {job.tag for job in budget.store.jobs()}
        for job in budget.jobs():
            if job.held and job.state != PENDING:
                store = budget.store if job.tag in in_store else budget.tally
                Tracker(self._provider, store).confirm_bill(job)

    def _refuse_repeat(self, record: JobRecord) -> None:
        """Refuse a job that is no smaller than one that ran too long, and would do so again.

        Such a job could not be halved. It goes only with other caps, or with a longer time limit.
        """
        for earlier in self.too_long:
            is_smaller = record.executions < earlier.executions
            has_more_time = (record.limit or math.inf) > (earlier.limit or math.inf)
            if not is_smaller and not has_more_time and record.caps == earlier.caps:
                raise JobError(
                    f"Job {earlier.job_id} ran too long with a single circuit, and is not sent "
                    "again. Use fewer shots, allow a job more time, or raise the cap to try once "
                    "more."
                )

    def _submit(self, payload: Payload, record: JobRecord, unsent: _UnsentJob) -> ProviderJob:
        """Send a recorded job, waiting out any limit on the rate of jobs.

        Return the provider's job, or None if it failed and is back among the unsent.
        """
        opened_mode = None if self.mode is None else self.mode.opened
        n_waits = 0
        while True:
            try:
                return self._provider.send(payload, self.sizing.shots_asked, record, opened_mode)
            except Exception as raised:
                error = raised

            was_refused = failures.is_refusal(error) or self._provider.local
            if was_refused:
                self.tracker.end(record, REFUSED, started=False)
            else:
                # The job may have arrived before the error, and take a moment to be listed.
                self._pause_after_failure(unsent)
                job = self.tracker.find(record)
                if job is not None:
                    return job

            if not failures.is_rate_limit(error) or self.tracker.counts_as_spent(record):
                if was_refused:  # otherwise the pause was made before looking for the job
                    self._pause_after_failure(unsent)
                self._put_back_for_retry(unsent, error, "could not be sent")
                return None
            if n_waits == failures.MOST_WAITS:
                self._wait_for_the_queue(unsent, error)
                return None
            failures.pause(n_waits)
            n_waits += 1
            self.tracker.store.record(record)  # it is pending again

    def _wait_for_the_queue(self, unsent: _UnsentJob, error: Exception) -> None:
        """Put a job back until one under way ends, as the limit may be on the service's queue."""
        if not self._sent:
            problem = f"{self.template.name} has taken no job for a quarter of an hour"
            raise run_stopped(problem, error) from error
        self._unsent.appendleft(unsent)
        self._queue_limit = len(self._sent)

    def _enqueue(self, content: _UnsentJob, record: JobRecord, job: ProviderJob) -> None:
        """Count a job that the service has taken as under way."""
        sent = _SentJob(content, self.tracker.follow(record, job), job)
        self._sent.append(sent)
        for circuit_set, _ in content.circuits:
            self.missing[circuit_set] -= 1
        self._queue_limit = self._safe_queue_limit(sent)

    def _safe_queue_limit(self, sent: _SentJob) -> int:
        """How many jobs like this one may be under way, given what a stopped run would lose."""
        if self._provider.local:
            return 1
        if self._provider.can_cancel(sent.job):
            return _MOST_QUEUED_JOBS
        if self._provider.can_find(sent.record):
            return 2  # one runs and the next waits: both are billed, but a rerun collects them
        return 1

    def _collect(self, sent: _SentJob) -> int:
        """Wait for a job, and put back its circuits that failed. Return how many it measured."""
        circuits = sent.content.circuits
        failure = self.tracker.collect(sent.record, sent.job)
        if failure is None:
            return len(circuits)
        if failure.outcome == CANCELLED and not self._provider.local:  # somebody wanted it stopped
            raise run_stopped(f"Job {sent.record.job_id} was cancelled") from failure.error
        if failure.outcome == TOO_LONG:
            self.too_long.append(sent.record)
            self.sizing.job_size = min(self.sizing.job_size, max(1, len(circuits) // 2))

        failed = sent.content._replace(circuits=[circuits[index] for index in failure.missing])
        for circuit_set, _ in failed.circuits:
            self.missing[circuit_set] += 1
        self._put_back_for_retry(failed, failure.error, failure.outcome)
        self._pause_after_failure(failed)
        return len(circuits) - len(failed.circuits)

    def _put_back_for_retry(self, failed: _UnsentJob, error: Exception, outcome: str) -> None:
        """Make a failed job the next to be sent, or raise a JobError if it has no retry left."""
        n_failures = failed.n_failures + 1
        if n_failures > self.retries:
            problem = f"A job for {self.template.name} {outcome} {counted(n_failures, 'time')}"
            raise run_stopped(problem, error) from error
        if self.mode is not None:
            self.mode.close()  # it may have expired
        self._unsent.appendleft(failed._replace(n_failures=n_failures))

    def _pause_after_failure(self, failed: _UnsentJob) -> None:
        """Give a remote service time to recover, and more after each failure of the same job."""
        if not self._provider.local:
            failures.pause(failed.n_failures + 1)
