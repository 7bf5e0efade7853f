"""Backends by name, for the command line."""

import os
from typing import Any

from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.simulator import Simulator


def backend_from_name(
    name: str,
    *,
    shots: int | None = None,
    store: str | os.PathLike[str] | None = None,
    max_executions: float | None = None,
    mitigation: Any = (),
    random_state: int | None = None,
) -> Backend:
    """The backend "simulator", "aer", "fake_…", or "ibm_…" through the user's saved account.

    Without `shots` the simulator is exact, and a device takes its default.
    """
    common = {"mitigation": mitigation, "random_state": random_state}
    if name == "simulator":
        if store is not None or max_executions is not None:
            raise ValueError(
                "A store and max_executions are for devices, and the simulator costs nothing. "
                'Leave them out, or name a backend such as "aer" or "fake_manila".'
            )
        return Simulator(shots=shots, **common)
    require_qiskit()
    from qkern.backends.device.catalogue import device_named

    backend = QiskitBackend(
        device_named(name), store=store, max_executions=max_executions, **common
    )
    return backend if shots is None else backend.set_params(shots=shots)
