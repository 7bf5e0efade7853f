"""AQT's cloud, through qiskit-aqt-provider. It can neither list jobs nor cancel one."""

from dataclasses import dataclass
from uuid import UUID

from aqt_connector import ArnicaConfig
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aqt_provider import AQTProvider
from qiskit_aqt_provider.persistence import JobSnapshot, encode_job

from qkern.backends.device.providers.base import Provider, ProviderJob, Reconnection
from qkern.backends.device.qiskit_private import aqt_url
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SHOT


def connect(workspace: str, resource: str, url: str | None = None) -> BackendV2:
    """A device in AQT's cloud, reached with the login that AQT's client has saved."""
    config = ArnicaConfig()
    if url:
        config.arnica_url = url
    found = AQTProvider().cloud(config).fetch_workspaces().get_by_id(workspace)
    if found is None:
        raise ValueError(f"Your AQT login has no workspace {workspace!r}.")
    return found.get_backend(resource)


class AQT(Provider):
    """A device of AQT, in its cloud or with direct access."""

    keeps_barriers = False

    @property
    def _in_cloud(self) -> bool:
        """Whether the device is reached through the cloud, and not by direct access."""
        return hasattr(self.device, "workspace_id")

    def address(self) -> list[str | None] | None:
        if not self._in_cloud:
            return None
        return [f"aqt:{self.device.workspace_id}/{self.device.id}"]

    def reconnection(self) -> Reconnection | None:
        if not self._in_cloud:
            return None
        return connect, (self.device.workspace_id, self.device.id, aqt_url(self.device))

    def billing_unit(self) -> str:
        return SHOT

    def most_circuits(self, shots: int, gates: int) -> int | None:
        if self._in_cloud:
            return super().most_circuits(shots, gates)
        # With direct access, a job sends its circuits while it is waited for, and may lose one.
        return 1

    def can_find(self, record: JobRecord) -> bool:
        return self._in_cloud and bool(record.job_id and record.measured)

    def retrieve_by_id(self, record: JobRecord) -> ProviderJob:
        """The job with the record's id. AQT's client restores one only from a snapshot of it."""
        snapshot = JobSnapshot(
            job_id=UUID(record.job_id),
            backend_kind="cloud",
            backend_name=self.device.name,
            shots=record.shots(),
            memory=False,
            circuits=_measurements_only(record),
        )
        job = self.device.restore_job(record.job_id, store=_SnapshotStore(encode_job(snapshot)))
        job.status()  # raises if the service does not have it
        return job


def _measurements_only(record: JobRecord) -> list[QuantumCircuit]:
    """Stand-ins for a job's circuits. The client reads them only to see which qubit each bit is."""
    assert record.measured is not None
    circuits = []
    for (n_circuits, n_bits), measured in zip(record.parts(), record.measured, strict=True):
        circuit = QuantumCircuit(max(measured) + 1, n_bits)
        circuit.measure(measured, range(n_bits))
        circuits += [circuit] * n_circuits
    return circuits


@dataclass
class _SnapshotStore:
    """A store of jobs as AQT's client expects one, which holds a single job's snapshot."""

    payload: bytes

    def load(self, job_id: str) -> bytes:
        """The snapshot, whichever job is asked for."""
        return self.payload
