"""IBM's batches and sessions."""

import uuid
import warnings
from contextlib import suppress
from typing import Any

from qiskit_ibm_runtime import Batch, Session
from qiskit_ibm_runtime.exceptions import IBMError

from qkern.backends.device.budget import Budget, Cost
from qkern.backends.device.store import DONE, SESSION, JobRecord, now


class ExecutionMode:
    """A batch or, with `seconds`, a session of at most so long.

    It opens with its first job, so stored results never open one. A session is billed by the clock,
    so it counts in the budget as one job of its whole length, until the service says less.
    """

    def __init__(self, seconds: int | None) -> None:
        self.seconds = seconds
        self.opened: Any = None
        self._closed = False
        self._entry: tuple[Budget, JobRecord] | None = None

    @property
    def in_session(self) -> bool:
        return self._entry is not None

    @property
    def wants_session(self) -> bool:
        return self.seconds is not None and self.opened is None and not self._closed

    def open(self, device: Any, budget: Budget, blank: JobRecord) -> None:
        if self.opened is not None or self._closed:
            return
        kind = Batch if self.seconds is None else Session
        if self.seconds is not None:
            budget.require(Cost(0, self.seconds))
        try:
            self.opened = kind(device, max_time=self.seconds)
        except IBMError as error:  # not every plan allows sessions
            self._closed = True
            warnings.warn(
                f"No {kind.__name__} could open, so jobs go singly: {error}", stacklevel=2
            )
            return
        if self.seconds is not None:
            tag, job_id = f"qkern-{uuid.uuid4().hex}", self.opened.session_id or ""
            record = blank._replace(tag=tag, state=DONE, job_id=job_id, date=now())
            self._entry = budget, record._replace(seconds=self.seconds, outcome=SESSION)
            budget.store.record(self._entry[1])

    def close(self) -> None:
        """Jobs that were sent still run. Later ones go singly."""
        opened, entry = self.opened, self._entry
        self.opened, self._entry, self._closed = None, None, True
        if opened is None:
            return
        with suppress(IBMError):  # it then ends by itself, and hides no other error
            opened.close()
            details = opened.details() if entry else None
            if entry and details and details["state"] == "closed" and details["usage_time"]:
                entry[0].store.record(entry[1]._replace(seconds=details["usage_time"]))
