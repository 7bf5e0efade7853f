"""IBM's batches and sessions."""

import warnings
from contextlib import suppress
from typing import NamedTuple

from qiskit.providers import BackendV2
from qiskit_ibm_runtime import Batch, Session
from qiskit_ibm_runtime.exceptions import IBMError

from qkern.backends.device.budget import Budget, Cost
from qkern.backends.device.store import DONE, SESSION, JobRecord, Store, new_tag, now


class _SessionCharge(NamedTuple):
    """The record that stands for a session's time in the budget, and the store that has it."""

    store: Store
    record: JobRecord


class ExecutionMode:
    """A batch or, with `session_seconds`, a session that lasts at most that long.

    It opens with its first job, so stored results never open one. A session is billed by the clock,
    so it counts in the budget as one job of its whole length, until the service says less.
    """

    def __init__(self, session_seconds: int | None) -> None:
        self.session_seconds = session_seconds
        self.opened: Batch | Session | None = None
        self._closed = False
        self._charge: _SessionCharge | None = None

    @property
    def in_session(self) -> bool:
        """Whether a session is open, and so counts in the budget already."""
        return self._charge is not None

    @property
    def can_open(self) -> bool:
        """Whether it has yet to open. It does so only once."""
        return self.opened is None and not self._closed

    def open(self, device: BackendV2, budget: Budget, template: JobRecord) -> None:
        """Open it, if it has yet to. A session is charged to the budget as a job's record."""
        if not self.can_open:
            return
        seconds = self.session_seconds
        if seconds is not None:
            budget.require(Cost(executions=0, seconds=seconds))
        kind = Batch if seconds is None else Session
        try:
            self.opened = kind(device, max_time=seconds)
        except IBMError as error:  # not every plan allows sessions
            self._closed = True
            warnings.warn(
                f"No {kind.__name__} could open, so jobs go singly: {error}", stacklevel=2
            )
            return
        if seconds is not None:
            record = template._replace(
                tag=new_tag(),
                state=DONE,
                job_id=self.opened.session_id or "",
                date=now(),
                seconds=seconds,
                outcome=SESSION,
            )
            self._charge = _SessionCharge(budget.store, record)
            budget.store.record(record)

    def close(self) -> None:
        """Close it, and lower a session's charge to the time that the service says it lasted.

        Jobs that were sent still run. Later ones go singly.
        """
        opened = self.opened
        charge = self._charge
        self.opened = None
        self._charge = None
        self._closed = True
        if opened is None:
            return
        with suppress(IBMError):  # it then ends by itself, and hides no other error
            opened.close()
            if charge is None:
                return
            details = opened.details()
            if details and details["state"] == "closed" and details["usage_time"]:
                charge.store.record(charge.record._replace(seconds=details["usage_time"]))
