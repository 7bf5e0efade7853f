"""Following jobs that were sent: their results, what they cost, and cancelling them."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from qkern._utils.wording import counted
from qkern.backends.device import failures
from qkern.backends.device.errors import JobError
from qkern.backends.device.providers.base import Provider, ProviderJob
from qkern.backends.device.store import DONE, FAILED, JobRecord, Store

# Outcomes of a job besides DONE and FAILED, as a store's notes spell them.
CANCELLED = "cancelled"
LOST = "lost"
REFUSED = "refused"
TOO_LONG = "ran too long"

# Statuses of a job at its service, by the names of Qiskit's JobStatus.
_NOT_STARTED = ("INITIALIZING", "QUEUED", "VALIDATING")
_ENDED_BADLY = ("ERROR", "CANCELLED")
_NO_STATUS = "NONE"
"""In place of a status, for a job that has no method to give one."""

_CANCELLATION_CHECKS = 3
"""How often to ask whether jobs are cancelled. Not tuned: it keeps a user who has pressed
Ctrl-C waiting for 3 seconds at most. A job that is not confirmed by then stays pending."""

live_jobs: dict[str, ProviderJob] = {}
"""This process's remote jobs that have not ended, by tag. Some providers cannot find them again."""


class JobFailure(NamedTuple):
    """Why a job gave no result for some of its circuits, or for all."""

    error: Exception
    outcome: str
    missing: list[int]
    """The indices in the job of the circuits that have no result."""


@dataclass
class _Cancellation:
    """How far the cancelling of some jobs has come, so that it can be reported at any moment."""

    remaining: dict[str, JobRecord]
    """The jobs that are not known to be cancelled, by tag."""
    requested: dict[str, ProviderJob] = field(default_factory=dict)
    """The remaining jobs that the service has been asked to cancel."""
    obstacle: str | None = None
    """A sentence on why some could not be cancelled."""

    def report(self, records: Sequence[JobRecord]) -> str:
        """Sentences on how many of all these jobs were cancelled, and which may still be billed."""
        sentences = []
        n_cancelled = len(records) - len(self.remaining)
        if n_cancelled:
            sentences.append(f"Cancelled {counted(n_cancelled, 'job')} that had not started.")
        if self.remaining:
            if self.obstacle is not None:
                sentences.append(self.obstacle)
            labels = ", ".join(record.label for record in self.remaining.values())
            device = records[0].name or "the device"
            sentences.append(f"These stay on {device}, and may be billed: {labels}.")
        return " ".join(sentences)


@dataclass
class Tracker:
    """Keeps a store's records of jobs in step with what their provider says of them."""

    provider: Provider
    store: Store

    def recover(self, records: Sequence[JobRecord]) -> None:
        """Wait for the jobs of runs that ended early. What they lack is then missing as before."""
        for record in records:
            job = self.find(record)
            if job is not None:
                self.collect(self.follow(record, job), job)

    def find(self, record: JobRecord) -> ProviderJob:
        """The job behind a record. If there is none, end the record and return None.

        A service that cannot be reached raises, and the record stays pending.
        """
        if record.tag in live_jobs:
            return live_jobs[record.tag]
        try:
            job = failures.with_retries(partial(self.provider.find, record))
        except failures.Untraceable:
            self._end_untraceable(record)
            return None
        if job is not None:
            return job
        if record.job_id:  # the service took it once, so it may have run
            self.end(record, LOST)
        else:
            self.end(record, REFUSED, started=False)
        return None

    def counts_as_spent(self, record: JobRecord) -> bool:
        """Whether the store has it as a job that may have started."""
        return any(job.started for job in self.store.jobs_tagged(record.tag))

    def follow(self, record: JobRecord, job: ProviderJob) -> JobRecord:
        """Keep hold of a job that the service has taken. Store its id, and return its record."""
        if not self.provider.local:
            live_jobs[record.tag] = job
        # A wrapper's job may offer nothing but its result.
        job_id = str(job.job_id()) if hasattr(job, "job_id") else record.tag
        record = record._replace(job_id=job_id)
        self.store.record(record)
        return record

    def collect(self, record: JobRecord, job: ProviderJob) -> JobFailure | None:
        """Wait for a job, and store the results that it has. Return None if it has them all."""
        try:
            counts = failures.with_retries(
                partial(self.provider.counts, job, record), is_final=partial(self._is_final, job)
            )
        except Exception as error:
            return self._handle_no_result(record, job, error)
        missing = [index for index, packed in enumerate(counts) if packed is None]
        if not missing:
            self.end(record, DONE, job, counts=counts)
            return None
        outcome = CANCELLED if self._status(job) == "CANCELLED" else FAILED
        self.end(record, outcome, job, counts=counts)
        problem = RuntimeError(f"{counted(len(missing), 'circuit')} gave no result")
        return JobFailure(problem, outcome, missing)

    def end(
        self,
        record: JobRecord,
        outcome: str,
        job: ProviderJob = None,
        *,
        started: bool = True,
        counts: Sequence[bytes | None] = (),
    ) -> None:
        """Record how a job ended and what it cost, with its results."""
        record = record._replace(outcome=outcome, started=started)
        if outcome == TOO_LONG and record.limit:
            record = record._replace(seconds=record.limit)
        self.store.finish(self._with_bill(record, job), counts)
        live_jobs.pop(record.tag, None)

    def confirm_bill(self, record: JobRecord) -> None:
        """Ask once more what an ended job was billed. Failing that, it holds the time it ran."""
        job = None
        seconds_run = 0.0
        with suppress(Exception):
            job = self.provider.find(record)
            seconds_run = self.provider.running_seconds(job)
        record = record._replace(held=min(record.held, seconds_run))
        self.store.record(self._with_bill(record, job))

    def cancel(self, records: Sequence[JobRecord]) -> str:
        """Cancel the jobs that have not started. Return a report that also names the others."""
        cancellation = _Cancellation(remaining={record.tag: record for record in records})
        with suppress(KeyboardInterrupt):  # a second one gives up, but the jobs are still named
            # The last first, or else each would start as the one before it is cancelled.
            for record in reversed(records):
                try:
                    self._request_cancellation(record, cancellation)
                except Exception as error:
                    reason = str(error) or type(error).__name__
                    cancellation.obstacle = f"Not all could be cancelled ({reason})."
            self._confirm_cancellations(cancellation)
        return cancellation.report(records)

    def _request_cancellation(self, record: JobRecord, cancellation: _Cancellation) -> None:
        """Ask the service to cancel a job, if it can be found and has not started."""
        job = live_jobs.get(record.tag)
        if job is None:
            job = self.provider.find(record)
        if job is None:
            return
        if not record.job_id:
            cancellation.remaining[record.tag] = record._replace(job_id=str(job.job_id()))
        if not self.provider.can_cancel(job):
            cancellation.obstacle = "The provider cannot cancel a job."
        elif self.provider.status(job) in _NOT_STARTED:
            job.cancel()
            cancellation.requested[record.tag] = job

    def _confirm_cancellations(self, cancellation: _Cancellation) -> None:
        """End the jobs that are seen to be cancelled. A service may take a moment, or start one."""
        requested = cancellation.requested
        for n_checks in range(_CANCELLATION_CHECKS):
            if n_checks > 0 and requested:
                failures.pause(n_checks - 1)
            cancelled = [tag for tag, job in requested.items() if self._status(job) == "CANCELLED"]
            for tag in cancelled:
                record = cancellation.remaining.pop(tag)
                self.end(record, CANCELLED, requested.pop(tag), started=False)

    def _end_untraceable(self, record: JobRecord) -> None:
        """End a job that the provider cannot look for. A remote one counts as spent."""
        if self.provider.local:
            self.end(record, LOST, started=False)
            return
        self.end(record, LOST)
        which = record.job_id or f"of {record.date}"
        warnings.warn(
            f"Job {which} may have run on {record.name}, which has no way to find it again. It "
            "counts as spent.",
            stacklevel=3,
        )

    def _handle_no_result(
        self, record: JobRecord, job: ProviderJob, error: Exception
    ) -> JobFailure:
        """Settle a job whose result could not be had. Raise unless it may be sent again now."""
        is_final = self._is_final(job, error)
        status = self._status(job)
        if status == "DONE" and failures.is_not_found(error):
            self.end(record, LOST, job)  # left pending, it would block every run
            raise run_stopped(f"The result of job {record.job_id} is gone", error) from error
        if not is_final and status not in _ENDED_BADLY:
            # The job itself may be sound, so it stays pending and is never sent again.
            if self.provider.can_find(record):
                live_jobs.pop(record.tag, None)
            raise run_stopped(f"Job {record.job_id} is out of reach", error) from error

        if failures.ran_too_long(error):
            outcome = TOO_LONG
        elif status == "CANCELLED":
            outcome = CANCELLED
        else:
            outcome = FAILED
        # A simulator's job with no status failed before it ran.
        never_ran = self.provider.local and status == _NO_STATUS and outcome == FAILED
        self.end(record, outcome, job, started=not never_ran)
        if isinstance(error, failures.UnreadableResult) and status not in _ENDED_BADLY:
            # Another job would be paid for, and be no more readable.
            problem = f"Job {record.job_id} did not return the bits that it was asked for"
            raise run_stopped(problem, error) from error
        return JobFailure(error, outcome, missing=list(range(len(record.each_key()))))

    def _is_final(self, job: ProviderJob, error: Exception) -> bool:
        """Whether it is of no use to ask for a job's result again, after this error."""
        if isinstance(error, failures.UnreadableResult) or failures.ran_too_long(error):
            return True
        if failures.is_transient(error):
            return self.provider.local and self._status(job) in _ENDED_BADLY
        return self.provider.local or self._status(job) in (*_ENDED_BADLY, _NO_STATUS)

    def _with_bill(self, record: JobRecord, job: ProviderJob) -> JobRecord:
        """The record with the seconds that the service billed, if it says.

        Until it does, the job holds all the time that it was allowed.
        """
        seconds = None
        if job is not None:
            with suppress(Exception):
                seconds = self.provider.billed_seconds(job)
        if seconds is None:
            return record
        if seconds == 0 and record.outcome in (DONE, TOO_LONG):  # it ran, so that is not its bill
            return record
        record = record._replace(started=bool(seconds), held=0.0)
        if not record.estimate:  # it ran in a session, where it is the clock that is billed
            return record
        return record._replace(seconds=float(seconds), timed=True)

    def _status(self, job: ProviderJob) -> str:
        """A job's status at its service, or "UNKNOWN" if the asking fails."""
        if not hasattr(job, "status"):
            return _NO_STATUS
        try:
            return self.provider.status(job)
        except Exception:  # the connection that failed `result` may fail here too
            return "UNKNOWN"


def run_stopped(problem: str, cause: Exception | None = None) -> JobError:
    """The error that ends a run for this problem, and tells the user how to go on."""
    if cause is not None:
        problem += f": {str(cause).rstrip('.')}"
    return JobError(
        f"{problem}. What has finished is kept: run this again to send only what is missing."
    )
