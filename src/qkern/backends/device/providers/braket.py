"""Amazon Braket, through qiskit-braket-provider. A job is always one task."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError
from braket.aws import AwsDevice, AwsQuantumTask
from braket.device_schema import DeviceActionType
from qiskit import QuantumCircuit
from qiskit_braket_provider import BraketAwsBackend

from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import Untraceable, is_refusal
from qkern.backends.device.providers.base import (
    Mode,
    Payload,
    Provider,
    Reconnection,
    ion_shot_seconds,
)
from qkern.backends.device.qiskit_private import braket_device, braket_task
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import MINUTE, SHOT

_STATUSES = {"CREATED": "QUEUED", "COMPLETED": "DONE", "FAILED": "ERROR", "CANCELLING": "RUNNING"}
"""Qiskit's name for each state of a task that Braket names otherwise."""
_CLOCK_ERROR = timedelta(hours=1)
"""How far this machine's clock may be ahead of Braket's. Not tuned: with more, the search for
a lost task only reads more pages."""
_TASK_FEE = 0.30
"""Dollars for a task on any QPU, from Braket's price list. A device's `deviceCost` leaves it out,
and at a few hundred shots it is most of the bill. `price_per_job` replaces it."""


def connect(arn: str, name: str | None = None) -> BraketAwsBackend:
    """A device of Braket, reached with the credentials that boto3 finds."""
    return BraketAwsBackend(device=AwsDevice(arn), name=name)


class _TaskJob:
    """A task of Braket's SDK, with the methods of a Qiskit job."""

    def __init__(self, task: AwsQuantumTask) -> None:
        self.task = task

    def job_id(self) -> str:
        return self.task.id

    def status(self) -> str:
        """The task's state, by the names of Qiskit's JobStatus."""
        state = self.task.state()
        return _STATUSES.get(state, state)

    def cancel(self) -> None:
        self.task.cancel()


class Braket(Provider):
    """A device of Amazon Braket.

    Its jobs are the SDK's tasks, as the Qiskit provider's cannot read a program set found again.
    """

    def __init__(self, device: BraketAwsBackend, options: Mapping[str, Any]) -> None:
        super().__init__(device, options)
        self._aws = braket_device(device)
        self.hexadecimal_memory = True
        # Braket compiles nothing that is sent verbatim.
        self.keeps_barriers = bool(options.get("verbatim") or options.get("native"))

    def address(self) -> list[str | None]:
        return [str(self._aws.arn)]

    def reconnection(self) -> Reconnection:
        return connect, (self._aws.arn, self.device.name)

    def most_shots(self) -> int | None:
        _, most = self._aws.properties.service.shotsRange
        return most

    def most_circuits(self, shots: int, gates: int) -> int:
        """The most circuits of one task: those of a program set, if the device takes any."""
        limits = self._aws.properties.action.get(DeviceActionType.OPENQASM_PROGRAM_SET)
        if not limits:
            return 1  # for more, the provider would start many tasks and name them only later
        return max(1, min(limits.maximumExecutables, limits.maximumTotalShots // shots))

    def shot_seconds(self, compiled: Compiled) -> float:
        return max(super().shot_seconds(compiled), ion_shot_seconds(compiled, self._timing))

    def billing_unit(self) -> str:
        """SHOT for Braket's QPUs, and MINUTE for its simulators."""
        return SHOT if self.minute_price() is None else MINUTE

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        per_shot = self._price_per("shot")
        return None if per_shot is None else per_shot * shots

    def minute_price(self) -> float | None:
        return self._price_per("minute")

    def job_price(self) -> float:
        return _TASK_FEE if self.billing_unit() == SHOT else 0.0

    def finalize(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """The circuit without barriers and global phase, of which the provider would warn."""
        circuit = circuit.copy()
        circuit.data = [step for step in circuit.data if step.name != "barrier"]
        circuit.global_phase = 0
        return circuit

    def send(self, payload: Payload, shots: int, record: JobRecord, mode: Mode) -> _TaskJob:
        tags = {**self.options.get("tags", {}), "qkern": record.tag}
        job = self.device.run(payload, **{**self.options, "shots": shots, "tags": tags})
        return _TaskJob(braket_task(job))

    def can_find(self, record: JobRecord) -> bool:
        return True

    def retrieve_by_id(self, record: JobRecord) -> _TaskJob:
        task = AwsQuantumTask(record.job_id, self._aws.aws_session)
        task.state()  # raises if the service does not have it
        return _TaskJob(task)

    def search_by_tag(self, record: JobRecord) -> _TaskJob | None:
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
                        return self.retrieve_by_id(record._replace(job_id=task["quantumTaskArn"]))
        except ClientError as error:
            if is_refusal(error):  # the account may not list tasks
                raise Untraceable from error
            raise
        return None

    def counts(self, job: _TaskJob, record: JobRecord) -> list[bytes | None]:
        result = job.task.result()
        if result is None:
            metadata = job.task.metadata(use_cached_value=True)
            raise RuntimeError(metadata.get("failureReason", "It has no result"))
        if hasattr(result, "measurement_counts"):
            found = [result.measurement_counts]
        else:  # the circuits of a program set fail one by one
            found = [getattr(program[0], "counts", None) for program in result]
        return counts.pack_job([_in_qiskit_bit_order(each) for each in found], record)

    def billed_seconds(self, job: _TaskJob) -> float | None:
        """0 for a cancelled task, which can only have been in the queue. Otherwise not known."""
        return 0.0 if job.status() == "CANCELLED" else None

    def _price_per(self, unit: str) -> float | None:
        """The device's price in dollars, if it is stated for this unit: "shot" or "minute"."""
        cost = self._aws.properties.service.deviceCost
        if cost is None or cost.unit != unit:
            return None
        return cost.price

    @cached_property
    def _timing(self) -> dict[str, float]:
        """The seconds of each kind of operation, which devices of trapped ions state."""
        maker = getattr(self._aws.properties, "provider", None)
        timing = getattr(maker, "timing", None)
        return timing if isinstance(timing, dict) else {}


def _in_qiskit_bit_order(found: Mapping[str, int] | None) -> dict[str, int] | None:
    """A circuit's counts with the first qubit rightmost. Braket writes it leftmost."""
    if found is None:
        return None
    return {bits[::-1]: count for bits, count in found.items()}
