"""AQT's cloud, through qiskit-aqt-provider. It can neither list jobs nor cancel one."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from aqt_connector import ArnicaConfig
from qiskit import QuantumCircuit
from qiskit_aqt_provider import AQTProvider
from qiskit_aqt_provider.persistence import JobSnapshot, encode_job

from qkern.backends.device.providers.base import Provider
from qkern.backends.device.qiskit_private import aqt_url
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SHOT


def connect(workspace: str, resource: str, url: str | None = None) -> Any:
    """With the login that AQT's client has saved."""
    config = ArnicaConfig()
    config.arnica_url = url or config.arnica_url
    found = AQTProvider().cloud(config).fetch_workspaces().get_by_id(workspace)
    if found is None:
        raise ValueError(f"Your AQT login has no workspace {workspace!r}.")
    return found.get_backend(resource)


class AQT(Provider):
    keeps_barriers = False

    @property
    def _in_cloud(self) -> bool:
        return hasattr(self.device, "workspace_id")

    def address(self) -> list[str | None] | None:
        return [f"aqt:{self.device.workspace_id}/{self.device.id}"] if self._in_cloud else None

    def reconnection(self) -> tuple[Any, tuple[Any, ...]] | None:
        if not self._in_cloud:
            return None
        return connect, (self.device.workspace_id, self.device.id, aqt_url(self.device))

    def billing_unit(self) -> str:
        return SHOT

    def most_circuits(self, shots: int, gates: int) -> int | None:
        # With direct access, a job sends its circuits while it is waited for, and may lose one.
        return super().most_circuits(shots, gates) if self._in_cloud else 1

    def can_find(self, record: JobRecord) -> bool:
        return self._in_cloud and bool(record.job_id and record.measured)

    def retrieve(self, record: JobRecord) -> Any:
        """The client wants the circuits again, but only to see which qubit each bit is."""
        circuits = []
        for (n_circuits, n_bits), measured in zip(record.parts(), record.measured, strict=True):
            (circuit := QuantumCircuit(max(measured) + 1, n_bits)).measure(measured, range(n_bits))
            circuits += [circuit] * n_circuits
        name, job_id = self.device.name, record.job_id
        snapshot = JobSnapshot(UUID(job_id), "cloud", name, record.shots(), False, circuits)
        job = self.device.restore_job(job_id, store=_Snapshot(encode_job(snapshot)))
        job.status()  # raises if the service does not have it
        return job


@dataclass
class _Snapshot:
    payload: bytes

    def load(self, job_id: str) -> bytes:
        return self.payload
