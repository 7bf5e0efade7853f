"""The only module that uses Qiskit's private names."""

import copy
from typing import Any

from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2


def billed_instance(device: Any) -> str | None:
    return device._instance


def service_of(*holders: Any) -> Any:
    """The first service of these devices and samplers that can find a job by its id."""
    services = (getattr(h, name, None) for h in holders for name in ("service", "_service"))
    return next((service for service in services if hasattr(service, "job")), None)


def options_at_run(device: Any) -> dict[str, Any]:
    """A fake device adds its noise to its options at its first run. Here a copy does so."""
    has_run = vars(device).get("sim") or vars(device).get("_sim")
    if isinstance(device, FakeBackendV2 | GenericBackendV2) and not has_run:
        device = copy.copy(device)
        device._options = copy.copy(device.options)
        device._setup_sim()
    return dict(device.options)
