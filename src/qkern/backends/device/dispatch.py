"""Sending jobs so that none is paid for twice, whenever the process dies.

A job is recorded before it is sent, and its id as soon as that is known. Only the holder of a
device's lock sends jobs, so a job that it finds pending belongs to a run that has ended.
"""

import json
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from qkern.backends.device import counts
from qkern.backends.device.connection import Connection, ExecutionMode
from qkern.backends.device.errors import JobError
from qkern.backends.device.pending import PendingCircuits
from qkern.backends.device.store import PENDING, JobRecord, Store, now

_QUEUED_JOBS = 20
PAUSE_SECONDS = 2.0
"""The wait before asking a service again. It doubles each time."""
Part: TypeAlias = tuple[PendingCircuits, list[tuple[int, int]]]
"""Some pairs of rows from one batch."""


def pack(everything: Iterable[PendingCircuits], size: int) -> Iterator[list[Part]]:
    """The missing circuits, in jobs that are all full but the last."""
    parts, room = [], size
    for batch in everything:
        missing = batch.missing()
        while pairs := list(islice(missing, room)):
            parts.append((batch, pairs))
            room -= len(pairs)
            if not room:
                yield parts
                parts, room = [], size
    if parts:
        yield parts


class _Submission(NamedTuple):
    parts: list[Part]
    record: JobRecord
    job: Any
    failures: int


@dataclass
class Dispatcher:
    connection: Connection
    store: Store
    budget_id: str
    shots: int
    retries: int
    group: ExecutionMode | None = None

    def recover(self) -> None:
        """Wait for the jobs of runs that ended early. Those that failed count as never sent."""
        for record in self.store.pending(self.connection.identity):
            if (job := self.connection.find(record)) is None:
                self.store.fail(record)
            else:
                self._collect(record._replace(job_id=str(job.job_id())), job)

    def send(self, jobs: Iterator[list[Part]], advance: Callable[[], None]) -> None:
        # A job that dies with this process is collected before the next one is sent.
        room = 1 if self.connection.service is None else _QUEUED_JOBS
        submitted: deque[_Submission] = deque()
        while True:
            for parts in islice(jobs, room - len(submitted)):
                submitted.append(self._submit(parts, 0))
            if not submitted:
                return
            self._await(*submitted.popleft())
            advance()

    def _await(self, parts: list[Part], record: JobRecord, job: Any, failures: int) -> None:
        while (error := self._collect(record, job)) is not None:
            if self.connection.service is not None and _status(job) == "CANCELLED":
                raise self._stopped(f"Job {record.job_id} was cancelled.") from error
            self._allow_retry(error, failures)
            self._pause(failures)
            parts, record, job, failures = self._submit(parts, failures + 1)

    def _submit(self, parts: list[Part], failures: int) -> _Submission:
        pubs = [(batch.experiment.compiled.circuit, batch.values(pairs)) for batch, pairs in parts]
        keys = [key for batch, pairs in parts for key in batch.keys(pairs)]
        record = JobRecord(
            tag=f"qkern-{uuid.uuid4().hex}",
            device=self.connection.identity,
            budget_id=self.budget_id,
            state=PENDING,
            job_id="",
            date=now(),
            executions=len(keys) * self.shots,
            shapes=json.dumps([[len(values), circuit.num_clbits] for circuit, values in pubs]),
            keys=b"".join(keys),
        )
        self.store.record(record)
        try:
            job = self.connection.submit(pubs, self.shots, record, self.group)
        except Exception as error:
            self._pause(failures)
            # The job may have arrived, and only the answer have been lost.
            if (job := self.connection.find(record)) is None:
                self.store.fail(record)
                self._allow_retry(error, failures)
                return self._submit(parts, failures + 1)
        # A wrapper's job may offer nothing but its result.
        record = record._replace(job_id=str(job.job_id()) if hasattr(job, "job_id") else record.tag)
        self.store.record(record)
        return _Submission(parts, record, job, failures)

    def _collect(self, record: JobRecord, job: Any) -> Exception | None:
        """Store the job's results, or else return why it failed."""
        for attempt in range(self.retries + 1):
            try:
                result = job.result()
                break
            except Exception as error:  # the runtime's errors share no base class
                if self.connection.service is None or _status(job) in ("ERROR", "CANCELLED"):
                    self.store.fail(record)
                    return error
                # The job itself may be sound, so it stays pending and is never sent again.
                if attempt == self.retries:
                    raise self._stopped(f"Job {record.job_id} is out of reach: {error}.") from error
                self._pause(attempt)
        try:
            packed = _counts_of(result, record)
        except (AttributeError, TypeError, ValueError) as error:
            self.store.fail(record)
            problem = f"Job {record.job_id} did not return the bits that it was asked for: {error}."
            raise self._stopped(problem) from error
        self.store.finish(record, packed)
        return None

    def _allow_retry(self, error: Exception, failures: int) -> None:
        if failures >= self.retries:
            problem = f"A job failed {failures + 1} times: {error}."
            raise self._stopped(f"{problem} If it was too large, lower max_circuits.") from error
        if self.group is not None:
            self.group.close()  # it may have expired

    def _pause(self, failures: int) -> None:
        if self.connection.service is not None:
            time.sleep(PAUSE_SECONDS * 2**failures)

    def _stopped(self, problem: str) -> JobError:
        return JobError(
            f"{problem} What {self.connection.name} has finished is kept: run this again to "
            "send only what is missing."
        )


def _status(job: Any) -> str:
    with suppress(Exception):  # the connection that failed `result` may fail here too
        return str(getattr(status := job.status(), "name", status))
    return "UNKNOWN"


def _counts_of(result: Any, record: JobRecord) -> list[bytes]:
    shapes = json.loads(record.shapes)
    shots = record.executions // sum(n_circuits for n_circuits, _ in shapes)
    packed = []
    for part, (n_circuits, n_bits) in zip(result, shapes, strict=True):
        bits = part.data.meas
        # Twirling rounds the shots up, so there may be more.
        if (bits.size, bits.num_bits) != (n_circuits, n_bits) or bits.num_shots < shots:
            raise ValueError(f"{n_circuits} × {shots} shots of {n_bits} bits came back as {bits}")
        each = bits.array.reshape(n_circuits, bits.num_shots, -1)
        packed += [counts.pack(one, n_bits) for one in each]
    return packed
