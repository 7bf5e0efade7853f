"""Following jobs that were sent: their results, what they cost, and cancelling them."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from qkern._utils.wording import counted
from qkern.backends.device import failures
from qkern.backends.device.errors import JobError
from qkern.backends.device.providers.base import Provider
from qkern.backends.device.store import DONE, FAILED, JobRecord, Store

# Outcomes of a job, as a store's notes spell them.
CANCELLED = "cancelled"
REFUSED = "refused"
TOO_LONG = "ran too long"
_NOT_STARTED = ("INITIALIZING", "QUEUED", "VALIDATING")
_ENDED_BADLY = ("ERROR", "CANCELLED")
_NO_STATUS = "NONE"
_MOST_LOOKS = 3
live_jobs: dict[str, Any] = {}
"""This process's remote jobs that have not ended, by tag. Some providers cannot find them again."""


class Failure(NamedTuple):
    error: Exception
    outcome: str
    missing: list[int]
    """The places of the circuits that have no result."""


@dataclass
class Tracker:
    provider: Provider
    store: Store

    def recover(self, records: Sequence[JobRecord]) -> None:
        """Wait for the jobs of runs that ended early. What they lack is then missing as before."""
        for record in records:
            if (job := self.find(record)) is not None:
                self.collect(self.follow(record, job), job)

    def find(self, record: JobRecord) -> Any:
        """The job, or else None once it is on record as lost. An unreachable service raises."""
        try:
            if record.tag in live_jobs:
                return live_jobs[record.tag]
            job = failures.asking_again(partial(self.provider.find, record))
        except failures.Untraceable:
            self.end(record, "lost", started=not self.provider.local)
            if not self.provider.local:
                warnings.warn(
                    f"Job {record.job_id or 'of ' + record.date} may have run on {record.name}, "
                    "which has no way to find it again. It counts as spent.",
                    stacklevel=2,
                )
            return None
        if job is None:
            self.end(record, "lost" if record.job_id else REFUSED, started=bool(record.job_id))
        return job

    def counts_as_spent(self, record: JobRecord) -> bool:
        """Whether the store has it as a job that may have started."""
        return any(job.started for job in self.store.jobs("tag = ?", record.tag))

    def follow(self, record: JobRecord, job: Any) -> JobRecord:
        """Record the job's id."""
        if not self.provider.local:
            live_jobs[record.tag] = job
        # A wrapper's job may offer nothing but its result.
        record = record._replace(job_id=str(job.job_id()) if hasattr(job, "job_id") else record.tag)
        self.store.record(record)
        return record

    def collect(self, record: JobRecord, job: Any) -> Failure | None:
        """Wait for the job, and store the results that it has."""
        try:
            ask = partial(self.provider.counts, job, record)
            found = failures.asking_again(ask, partial(self._is_final, job))
        except Exception as error:
            is_final, status = self._is_final(job, error), self._status(job)
            if status == "DONE" and failures.is_not_found(error):  # or it would block every run
                self.end(record, "lost", job)
                raise self.stopped(f"The result of job {record.job_id} is gone", error) from error
            if not is_final and status not in _ENDED_BADLY:
                # The job itself may be sound, so it stays pending and is never sent again.
                if self.provider.can_find(record):
                    live_jobs.pop(record.tag, None)
                raise self.stopped(f"Job {record.job_id} is out of reach", error) from error
            return self._failed(record, job, error, status)
        if missing := [place for place, packed in enumerate(found) if packed is None]:
            outcome = CANCELLED if self._status(job) == "CANCELLED" else FAILED
            self.end(record, outcome, job, found=found)
            problem = RuntimeError(f"{counted(len(missing), 'circuit')} gave no result")
            return Failure(problem, outcome, missing)
        self.end(record, DONE, job, found=found)
        return None

    def end(
        self,
        record: JobRecord,
        outcome: str,
        job: Any = None,
        *,
        started: bool = True,
        found: Sequence[bytes | None] = (),
    ) -> None:
        """Record how a job ended and what it cost, with its results."""
        record = record._replace(outcome=outcome, started=started)
        if outcome == TOO_LONG:
            record = record._replace(seconds=record.limit or record.seconds)
        self.store.finish(self._billed(record, job), found)
        live_jobs.pop(record.tag, None)

    def confirm(self, record: JobRecord) -> None:
        """Ask once more what an ended job was billed. Failing that, it holds the time it ran."""
        job, ran = None, 0.0
        with suppress(Exception):
            job = self.provider.find(record)
            ran = self.provider.running_seconds(job)
        self.store.record(self._billed(record._replace(held=min(record.held, ran)), job))

    def cancel(self, records: Sequence[JobRecord]) -> str:
        """Cancel those that have not started. Say so, and name the rest."""
        rest, asked, why = {record.tag: record for record in records}, {}, ""
        with suppress(KeyboardInterrupt):  # a second one gives up, but the jobs are still named
            # The last first, or else each would start as the one before it is cancelled.
            for record in reversed(records):
                try:
                    if (job := live_jobs.get(record.tag) or self.provider.find(record)) is None:
                        continue
                    rest[record.tag] = record._replace(job_id=record.job_id or str(job.job_id()))
                    if not self.provider.can_cancel(job):
                        why = "The provider cannot cancel a job."
                    elif self.provider.status(job) in _NOT_STARTED:
                        job.cancel()
                        asked[record.tag] = job
                except Exception as error:
                    why = f"Not all could be cancelled ({str(error) or type(error).__name__})."
            for n_waits in range(_MOST_LOOKS):  # a service may take a moment, or start the job
                for tag in [tag for tag, job in asked.items() if self._status(job) == "CANCELLED"]:
                    self.end(rest.pop(tag), CANCELLED, asked.pop(tag), started=False)
                if asked and n_waits + 1 < _MOST_LOOKS:
                    failures.pause(n_waits)
        lines = []
        if n_cancelled := len(records) - len(rest):
            lines.append(f"Cancelled {counted(n_cancelled, 'job')} that had not started.")
        if rest:
            names = ", ".join(record.job_id or record.tag for record in rest.values())
            device = records[0].name or "the device"
            lines += [why, f"These stay on {device}, and may be billed: {names}."]
        return " ".join(filter(None, lines))

    def stopped(self, problem: str, cause: Exception | None = None) -> JobError:
        why = "" if cause is None else f": {str(cause).rstrip('.')}"
        return JobError(
            f"{problem}{why}. What has finished is kept: run this again to send only what is "
            "missing."
        )

    def _is_final(self, job: Any, error: Exception) -> bool:
        """Whether asking for the result again is of no use."""
        if isinstance(error, failures.UnreadableResult) or failures.ran_too_long(error):
            return True
        if failures.is_passing(error):
            return self.provider.local and self._status(job) in _ENDED_BADLY
        return self.provider.local or self._status(job) in (*_ENDED_BADLY, _NO_STATUS)

    def _failed(self, record: JobRecord, job: Any, error: Exception, status: str) -> Failure:
        if failures.ran_too_long(error):
            outcome = TOO_LONG
        else:
            outcome = CANCELLED if status == "CANCELLED" else FAILED
        # A simulator's job with no status failed before it ran.
        never_ran = self.provider.local and status == _NO_STATUS and outcome == FAILED
        self.end(record, outcome, job, started=not never_ran)
        if isinstance(error, failures.UnreadableResult) and status not in _ENDED_BADLY:
            problem = f"Job {record.job_id} did not return the bits that it was asked for"
            raise self.stopped(problem, error) from error
        return Failure(error, outcome, list(range(len(record.each_key()))))

    def _billed(self, record: JobRecord, job: Any) -> JobRecord:
        """Until the service says what a job took, it holds all the time that it was allowed."""
        seconds = None
        with suppress(Exception):
            seconds = None if job is None else self.provider.billed_seconds(job)
        if seconds is None or (not seconds and record.outcome in (DONE, TOO_LONG)):
            return record
        record = record._replace(started=bool(seconds), held=0.0)
        # In a session it is the clock that is billed.
        return record._replace(seconds=float(seconds), timed=True) if record.estimate else record

    def _status(self, job: Any) -> str:
        if not hasattr(job, "status"):
            return _NO_STATUS
        with suppress(Exception):  # the connection that failed `result` may fail here too
            return self.provider.status(job)
        return "UNKNOWN"
