"""IonQ, through qiskit-ionq."""

import math
import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any

from qiskit_ionq import ErrorMitigation, IonQProvider
from qiskit_ionq.exceptions import IonQAPIError, IonQJobFailureError, IonQTranspileLevelWarning

from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import Untraceable
from qkern.backends.device.providers.base import Provider, Pub, ion_seconds
from qkern.backends.device.qiskit_private import ionq_description, ionq_most_shots, ionq_url
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SHOT

_MOST_PAGES = 20
_MOST_GATES = 150_000
_DEBIASED_SHOTS = 500
"""From so many shots IonQ debiases a job unless told not to, and that raises its least price."""


def connect(name: str, gateset: Any = "qis", url: str | None = None, options: Any = ()) -> Any:
    """With the token of the environment."""
    # It advises level 1 of Qiskit's compiler, which is the one that qkern uses.
    with warnings.catch_warnings(action="ignore", category=IonQTranspileLevelWarning):
        device = IonQProvider(url=url).get_backend(name, gateset=gateset)
    device.options.update_options(**dict(options))
    return device


class IonQ(Provider):
    keeps_barriers = False

    def address(self) -> list[str | None]:
        return [self.device.name]

    def reconnection(self) -> tuple[Any, tuple[Any, ...]]:
        device, url = self.device, ionq_url(self.device)
        return connect, (device.name, device.gateset(), url, dict(device.options))

    def most_shots(self) -> int | None:
        return ionq_most_shots(self.device)

    def most_circuits(self, shots: int, gates: int) -> int:
        return max(1, min(_MOST_GATES // gates, self.device.max_circuits or _MOST_GATES))

    def shot_seconds(self, compiled: Compiled) -> float:
        return max(super().shot_seconds(compiled), ion_seconds(compiled, self._timing))

    def billing_unit(self) -> str:
        return SHOT

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        price, minimum = self._quote(compiled, shots)
        return None if price is None else max(price, minimum)

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        _, minimum = self._quote(compiled, shots)
        return minimum

    def prepare(self, pubs: list[Pub]) -> Any:
        _ = self.device.client  # a missing token is an error now, and no job that may have arrived
        return super().prepare(pubs)

    def send(self, prepared: Any, shots: int, record: JobRecord, mode: Any) -> Any:
        circuits = prepared if prepared[1:] else prepared[0]
        return self.device.run(circuits, **{**self.options, "shots": shots, "name": record.tag})

    def can_find(self, record: JobRecord) -> bool:
        return True

    def retrieve(self, record: JobRecord) -> Any:
        try:
            return self.device.retrieve_job(record.job_id)
        except IonQJobFailureError as error:  # the client makes no object for a failed job
            return _FailedJob(record.job_id, error)

    def search(self, record: JobRecord) -> Any:
        asked: dict[str, Any] = {"limit": 100}
        for _ in range(_MOST_PAGES):
            try:
                page = self._get("jobs", **asked)
            except IonQAPIError as error:
                raise Untraceable from error
            for job in page["jobs"]:
                if job.get("name") == record.tag and not job.get("parent_job_id"):
                    return self.retrieve(record._replace(job_id=job["id"]))
            if not page.get("next"):
                return None
            asked["next"] = page["next"]
        raise Untraceable

    def status(self, job: Any) -> str:
        try:
            return super().status(job)
        except IonQJobFailureError:
            return "ERROR"

    def billed_seconds(self, job: Any) -> float | None:
        description = ionq_description(job)
        if description.get("status") == "canceled" and not description.get("started_at", True):
            return 0.0
        milliseconds = description.get("execution_duration_ms")
        return milliseconds / 1000 if milliseconds and math.isfinite(milliseconds) else None

    def _quote(self, compiled: Compiled, shots: int) -> tuple[float | None, float]:
        """The price of a job of this one circuit, and the minimum that each circuit may bear."""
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
        return answer.get("estimated_total_cost", quote.cost), minimum

    @cached_property
    def _timing(self) -> dict[str, float]:
        with suppress(Exception):  # a plan needs no service
            name = self.device.name.removeprefix("ionq_")
            latest = self._get("backends", name, "characterizations", limit=1)
            return dict(latest["characterizations"][0]["timing"])
        return {}

    def _get(self, *path: str, **asked: Any) -> Any:
        """One request. The client's own methods would try again without end."""
        client = self.device.client
        answer = client.get_with_retry(client.make_path(*path), asked, client.api_headers)
        IonQAPIError.raise_for_status(answer)
        return answer.json()


class _FailedJob:
    def __init__(self, job_id: str, error: Exception) -> None:
        self._id, self._error = job_id, error

    def job_id(self) -> str:
        return self._id

    def status(self) -> str:
        return "ERROR"

    def result(self) -> None:
        raise self._error
