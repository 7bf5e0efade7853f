"""What a store's jobs have cost, and cancelling those of a run that has ended."""

import os
from collections import Counter, defaultdict

from qkern._utils.wording import counted
from qkern.backends.device.backend import require_qiskit
from qkern.backends.device.errors import StoreError
from qkern.backends.device.store import PENDING, SESSION, JobRecord, Store
from qkern.backends.plan import format_seconds


class Ledger:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.store = Store(folder)
        if not self.store.file.exists():
            raise StoreError(f"There is no store in {folder}. Give the folder that --store named.")

    def describe(self) -> list[str]:
        """For each device what is spent and what is pending. No service is asked."""
        lines = []
        for name, jobs in self._by_device().items():
            pending = [job for job in jobs if job.state == PENDING]
            over = [job for job in jobs if job.state != PENDING]
            spent = [job for job in over if job.started]
            outcomes = Counter(job.outcome or job.state for job in over if job.outcome != SESSION)
            ended = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
            lines += [name, f"  ended    {ended or 'none'}", f"  spent    {_total(spent)}"]
            lines.append(f"  pending  {_total(pending)}")
            lines += [
                f"    {job.job_id or job.tag}  sent {job.date}, {job.executions:,} executions"
                for job in pending
            ]
        return lines or ["No job has been sent."]

    def cancel(self) -> list[str]:
        """Cancel the pending jobs that have not started, through the user's saved accounts."""
        require_qiskit()
        from qkern.backends.device.catalogue import device_named
        from qkern.backends.device.connection import Connection
        from qkern.backends.device.tracking import Tracker

        lines = []
        for name, jobs in self._by_device().items():
            by_address = defaultdict(list)
            for job in (job for job in jobs if job.state == PENDING):
                # qkern 0.1.0 recorded no address.
                address = job.address or [name] * name.startswith("ibm")
                by_address[tuple(address)].append(job._replace(name=name))
            for address, pending in by_address.items():
                if not address:
                    lines.append(f"qkern cannot reach {name}. Cancel its jobs with its provider.")
                    continue
                provider = Connection(device_named(*address), None, None, None).provider
                lines.append(Tracker(provider, self.store).cancel(pending))
        return lines or ["No job is pending."]

    def _by_device(self) -> dict[str, list[JobRecord]]:
        names = {facts["device"]: facts["device_name"] for facts in self.store.experiments()}
        found = defaultdict(list)
        for job in self.store.jobs():
            found[job.name or names.get(job.device, job.device)].append(job)
        return found


def _total(jobs: list[JobRecord]) -> str:
    if not jobs:
        return "nothing"
    executions, seconds = sum(job.executions for job in jobs), sum(job.seconds for job in jobs)
    about = "" if all(job.timed for job in jobs) else "about "
    time = f", {about}{format_seconds(seconds)} of device time" if seconds else ""
    n_sessions = sum(job.outcome == SESSION for job in jobs)
    sessions = f" and {counted(n_sessions, 'session')}" if n_sessions else ""
    return f"{counted(len(jobs) - n_sessions, 'job')}{sessions}, {executions:,} executions{time}"
