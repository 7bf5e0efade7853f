"""What a job will cost, worked out before it starts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """The method chosen for a job, the reason, and what it takes."""

    method: str
    reason: str = ""
    qubits: int = 0
    depth: int = 0
    two_qubit_gates: int = 0
    circuits: int = 0
    shots: int = 0
    """Over all circuits."""
    jobs: int = 0
    memory_bytes: int = 0
    device_seconds: float | None = None
