"""IonQ, through qiskit-ionq."""

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from qiskit.providers import BackendV2
from qiskit_ionq import ErrorMitigation, IonQProvider
from qiskit_ionq.exceptions import IonQAPIError, IonQJobFailureError, IonQTranspileLevelWarning

from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import Untraceable
from qkern.backends.device.providers.base import (
    Mode,
    Payload,
    Provider,
    ProviderJob,
    Pub,
    Reconnection,
    ion_shot_seconds,
)
from qkern.backends.device.qiskit_private import ionq_description, ionq_most_shots, ionq_url
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SHOT

_JOBS_PER_PAGE = 100
_MOST_PAGES = 20
"""The most pages that the search for a lost job reads. Not tuned: a job that is not among those
2,000 counts as spent."""
_MOST_GATES = 150_000
"""The limit on the gates of all circuits in one of IonQ's jobs."""
_DEBIASED_SHOTS = 500
"""From this number of shots, IonQ debiases a job unless told not to, and that raises its least
price."""


def connect(
    name: str,
    gateset: Literal["qis", "native"] = "qis",
    url: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> BackendV2:
    """A device of IonQ with these options, reached with the token in the environment."""
    # The client advises level 1 of Qiskit's compiler, which is the one that qkern uses.
    with warnings.catch_warnings(action="ignore", category=IonQTranspileLevelWarning):
        device = IonQProvider(url=url).get_backend(name, gateset=gateset)
    if options:
        device.options.update_options(**options)
    return device


class _Quote(NamedTuple):
    """What IonQ's service says that a job of one circuit costs."""

    price: float | None
    minimum: float
    """The least that a job costs, which each of its circuits may have to bear."""


class IonQ(Provider):
    """A device of IonQ. A job's name at the service is its tag."""

    keeps_barriers = False

    def address(self) -> list[str | None]:
        return [self.device.name]

    def reconnection(self) -> Reconnection:
        device = self.device
        return connect, (device.name, device.gateset(), ionq_url(device), dict(device.options))

    def most_shots(self) -> int | None:
        return ionq_most_shots(self.device)

    def most_circuits(self, shots: int, gates: int) -> int:
        most = _MOST_GATES // gates
        if self.device.max_circuits:
            most = min(most, self.device.max_circuits)
        return max(1, most)

    def shot_seconds(self, compiled: Compiled) -> float:
        return max(super().shot_seconds(compiled), ion_shot_seconds(compiled, self._timing))

    def billing_unit(self) -> str:
        return SHOT

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        quote = self._quote(compiled, shots)
        return None if quote.price is None else max(quote.price, quote.minimum)

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        return self._quote(compiled, shots).minimum

    def prepare(self, pubs: list[Pub]) -> Payload:
        # A missing token raises here. In `send`, it would pass for a job that may have arrived.
        _ = self.device.client
        return super().prepare(pubs)

    def send(self, payload: Payload, shots: int, record: JobRecord, mode: Mode) -> ProviderJob:
        circuits = payload[0] if len(payload) == 1 else payload
        return self.device.run(circuits, **{**self.options, "shots": shots, "name": record.tag})

    def can_find(self, record: JobRecord) -> bool:
        return True

    def retrieve_by_id(self, record: JobRecord) -> ProviderJob:
        try:
            return self.device.retrieve_job(record.job_id)
        except IonQJobFailureError as error:  # the client makes no object for a failed job
            return _FailedJob(record.job_id, error)

    def search_by_tag(self, record: JobRecord) -> ProviderJob:
        query: dict[str, object] = {"limit": _JOBS_PER_PAGE}
        for _ in range(_MOST_PAGES):
            try:
                page = self._get("jobs", **query)
            except IonQAPIError as error:
                raise Untraceable from error
            for job in page["jobs"]:
                # A job of many circuits has a child for each, which is not the one to follow.
                if job.get("name") == record.tag and not job.get("parent_job_id"):
                    return self.retrieve_by_id(record._replace(job_id=job["id"]))
            if not page.get("next"):
                return None
            query["next"] = page["next"]
        raise Untraceable

    def status(self, job: ProviderJob) -> str:
        try:
            return super().status(job)
        except IonQJobFailureError:
            return "ERROR"

    def billed_seconds(self, job: ProviderJob) -> float | None:
        description = ionq_description(job)
        never_started = "started_at" in description and not description["started_at"]
        if description.get("status") == "canceled" and never_started:
            return 0.0
        milliseconds = description.get("execution_duration_ms")
        if not milliseconds or not math.isfinite(milliseconds):
            return None
        return milliseconds / 1000

    def _quote(self, compiled: Compiled, shots: int) -> _Quote:
        """Ask the service what a job of this one circuit would cost."""
        mitigation = {**self.device.options, **self.options}.get("error_mitigation")
        debiases = shots >= _DEBIASED_SHOTS and mitigation is not ErrorMitigation.NO_DEBIASING
        quote = self.device.client.estimate_job(
            backend=self.device.name,
            oneq_gates=compiled.one_qubit_gates,
            twoq_gates=compiled.two_qubit_gates,
            qubits=len(compiled.qubits),
            shots=shots,
            error_mitigation=debiases,
        )
        # The client reads an older form of the answer than IonQ's API reference now gives.
        answer = quote.to_dict()
        rates = answer.get("rate_card", {}).get("rates", [quote.rate_information])
        minimum = max((rate.get("job_cost_minimum") or 0.0 for rate in rates), default=0.0)
        return _Quote(price=answer.get("estimated_total_cost", quote.cost), minimum=minimum)

    @cached_property
    def _timing(self) -> dict[str, float]:
        """The seconds of each kind of operation, as last published. Empty if asking fails."""
        try:
            name = self.device.name.removeprefix("ionq_")
            latest = self._get("backends", name, "characterizations", limit=1)
            return dict(latest["characterizations"][0]["timing"])
        except Exception:  # a plan needs no service
            return {}

    def _get(self, *path: str, **query: object) -> dict[str, Any]:
        """The JSON answer to one GET request. The client's own methods would retry without end."""
        client = self.device.client
        answer = client.get_with_retry(client.make_path(*path), query, client.api_headers)
        IonQAPIError.raise_for_status(answer)
        return answer.json()


class _FailedJob:
    """Stands for a job that has failed, and raises its error when asked for the result."""

    def __init__(self, job_id: str, error: Exception) -> None:
        self._id = job_id
        self._error = error

    def job_id(self) -> str:
        return self._id

    def status(self) -> str:
        return "ERROR"

    def result(self) -> None:
        raise self._error
