"""Amazon Braket, through qiskit-braket-provider. A job is always one task."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError
from braket.aws import AwsDevice, AwsQuantumTask
from braket.device_schema import DeviceActionType
from qiskit_braket_provider import BraketAwsBackend

from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import Untraceable, is_refusal
from qkern.backends.device.providers.base import Provider, ion_seconds
from qkern.backends.device.qiskit_private import braket_device, braket_task
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import MINUTE, SHOT

_STATUSES = {"CREATED": "QUEUED", "COMPLETED": "DONE", "FAILED": "ERROR", "CANCELLING": "RUNNING"}
_CLOCK_ERROR = timedelta(hours=1)
_TASK_FEE = 0.30
"""Dollars for a task on any QPU, from Braket's price list. A device's `deviceCost` leaves it out,
and at a few hundred shots it is most of the bill. `price_per_job` replaces it."""


def connect(arn: str, name: str | None = None) -> Any:
    """With the credentials that boto3 finds."""
    return BraketAwsBackend(device=AwsDevice(arn), name=name)


class Braket(Provider):
    """Its jobs are the SDK's tasks, as the provider's cannot read a program set found again."""

    def __init__(self, device: Any, options: Any) -> None:
        super().__init__(device, options)
        self._aws, self.hexadecimal = braket_device(device), True
        # Braket compiles nothing that is sent verbatim.
        self.keeps_barriers = bool(options.get("verbatim") or options.get("native"))

    def address(self) -> list[str | None]:
        return [str(self._aws.arn)]

    def reconnection(self) -> tuple[Any, tuple[Any, ...]]:
        return connect, (self._aws.arn, self.device.name)

    def most_shots(self) -> int | None:
        return self._aws.properties.service.shotsRange[1]

    def most_circuits(self, shots: int, gates: int) -> int:
        """Without program sets, the provider would start many tasks and name them only later."""
        sets = self._aws.properties.action.get(DeviceActionType.OPENQASM_PROGRAM_SET)
        return max(1, min(sets.maximumExecutables, sets.maximumTotalShots // shots)) if sets else 1

    def shot_seconds(self, compiled: Compiled) -> float:
        return max(super().shot_seconds(compiled), ion_seconds(compiled, self._timing))

    def billing_unit(self) -> str:
        """Its QPUs bill by the shot, and its simulators by the minute."""
        return SHOT if self.minute_price() is None else MINUTE

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        per_shot = self._price_per("shot")
        return None if per_shot is None else per_shot * shots

    def minute_price(self) -> float | None:
        return self._price_per("minute")

    def job_price(self) -> float:
        return _TASK_FEE if self.billing_unit() == SHOT else 0.0

    def finished(self, circuit: Any) -> Any:
        """Without what the provider would drop with a warning."""
        circuit = circuit.copy()
        circuit.data = [step for step in circuit.data if step.name != "barrier"]
        circuit.global_phase = 0
        return circuit

    def send(self, prepared: Any, shots: int, record: JobRecord, mode: Any) -> Any:
        tags = {**self.options.get("tags", {}), "qkern": record.tag}
        job = self.device.run(prepared, **{**self.options, "shots": shots, "tags": tags})
        return _Task(braket_task(job))

    def can_find(self, record: JobRecord) -> bool:
        return True

    def retrieve(self, record: JobRecord) -> Any:
        task = AwsQuantumTask(record.job_id, self._aws.aws_session)
        task.state()  # raises if the service does not have it
        return _Task(task)

    def search(self, record: JobRecord) -> Any:
        since = (datetime.fromisoformat(record.date) - _CLOCK_ERROR).strftime("%Y-%m-%dT%H:%M:%SZ")
        filters = [
            {"name": "deviceArn", "operator": "EQUAL", "values": [self._aws.arn]},
            {"name": "createdAt", "operator": "GT", "values": [since]},
        ]
        pages = self._aws.aws_session.braket_client.get_paginator("search_quantum_tasks")
        try:
            for page in pages.paginate(filters=filters):
                for task in page["quantumTasks"]:
                    if task.get("tags", {}).get("qkern") == record.tag:
                        return self.retrieve(record._replace(job_id=task["quantumTaskArn"]))
        except ClientError as error:
            if is_refusal(error):
                raise Untraceable from error
            raise
        return None

    def counts(self, job: Any, record: JobRecord) -> list[bytes | None]:
        if (result := job.task.result()) is None:
            raise RuntimeError(job.task.metadata(True).get("failureReason", "It has no result"))
        if hasattr(result, "measurement_counts"):
            found = [result.measurement_counts]
        else:  # the circuits of a program set fail one by one
            found = [getattr(program[0], "counts", None) for program in result]
        turned = [each and {bits[::-1]: n for bits, n in each.items()} for each in found]
        return counts.pack_job(turned, record)

    def billed_seconds(self, job: Any) -> float | None:
        return 0.0 if job.status() == "CANCELLED" else None  # a task is cancelled only in the queue

    def _price_per(self, unit: str) -> float | None:
        cost = self._aws.properties.service.deviceCost
        return cost.price if cost is not None and cost.unit == unit else None

    @cached_property
    def _timing(self) -> dict[str, float]:
        timing = getattr(getattr(self._aws.properties, "provider", None), "timing", None)
        return timing if isinstance(timing, dict) else {}


class _Task:
    def __init__(self, task: Any) -> None:
        self.task = task

    def job_id(self) -> str:
        return self.task.id

    def status(self) -> str:
        state = self.task.state()
        return _STATUSES.get(state, state)

    def cancel(self) -> None:
        self.task.cancel()
