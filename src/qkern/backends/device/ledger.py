"""What a store's jobs have cost, and cancelling those of a run that has ended."""

import os
from collections import Counter, defaultdict

from qkern._utils.remarks import setting
from qkern._utils.wording import counted
from qkern.backends.device.backend import require_qiskit
from qkern.backends.device.errors import StoreError
from qkern.backends.device.store import PENDING, SESSION, JobRecord, Store
from qkern.backends.plan import format_seconds


class Ledger:
    """The jobs in a store's folder, by device, as `qkern jobs` lists and cancels them."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.store = Store(folder)
        if not self.store.file.exists():
            raise StoreError(
                f"There is no store in {folder}. Give the folder that {setting('store')} named."
            )

    def describe(self) -> list[str]:
        """Lines on what is spent and what is pending on each device. No service is asked."""
        lines = []
        for name, jobs in self._jobs_by_device().items():
            lines += _describe_device(name, jobs)
        return lines or ["No job has been sent."]

    def cancel(self) -> list[str]:
        """Cancel the pending jobs that have not started, and return lines that say what was done.

        The devices are reached through the user's saved accounts.
        """
        require_qiskit()
        lines = []
        for name, jobs in self._jobs_by_device().items():
            pending = [job._replace(name=name) for job in jobs if job.state == PENDING]
            lines += self._cancel_on(name, pending)
        return lines or ["No job is pending."]

    def _cancel_on(self, name: str, pending: list[JobRecord]) -> list[str]:
        """Cancel jobs on the devices of one name. Return a line for each address that they have."""
        from qkern.backends.device.catalogue import device_named
        from qkern.backends.device.connection import Connection
        from qkern.backends.device.old_stores import job_address
        from qkern.backends.device.tracking import Tracker

        by_address = defaultdict(list)
        for job in pending:
            by_address[job_address(job, name)].append(job)
        lines = []
        for address, jobs in by_address.items():
            if address:
                provider = Connection(device_named(*address)).provider
                lines.append(Tracker(provider, self.store).cancel(jobs))
            else:
                lines.append(f"qkern cannot reach {name}. Cancel its jobs with its provider.")
        return lines

    def _jobs_by_device(self) -> dict[str, list[JobRecord]]:
        """The store's jobs by their device's name, or by its identity if no name is known."""
        names = self.store.device_names()
        by_device = defaultdict(list)
        for job in self.store.jobs():
            name = job.name or names.get(job.device, job.device)
            by_device[name].append(job)
        return by_device


def _describe_device(name: str, jobs: list[JobRecord]) -> list[str]:
    """Lines on how a device's jobs ended, what they spent, and which are pending."""
    pending = [job for job in jobs if job.state == PENDING]
    ended = [job for job in jobs if job.state != PENDING]
    outcomes = Counter(job.outcome or job.state for job in ended if job.outcome != SESSION)
    endings = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    lines = [
        name,
        f"  ended    {endings or 'none'}",
        f"  spent    {_describe_total([job for job in ended if job.started])}",
        f"  pending  {_describe_total(pending)}",
    ]
    for job in pending:
        lines.append(f"    {job.label}  sent {job.date}, {job.executions:,} executions")
    return lines


def _describe_total(jobs: list[JobRecord]) -> str:
    """A phrase such as "3 jobs, 1,200 executions, about 6 seconds of device time"."""
    if not jobs:
        return "nothing"
    n_sessions = sum(job.outcome == SESSION for job in jobs)
    text = counted(len(jobs) - n_sessions, "job")
    if n_sessions:
        text += f" and {counted(n_sessions, 'session')}"
    text += f", {sum(job.executions for job in jobs):,} executions"
    seconds = sum(job.seconds for job in jobs)
    if seconds:
        about = "" if all(job.timed for job in jobs) else "about "
        text += f", {about}{format_seconds(seconds)} of device time"
    return text
