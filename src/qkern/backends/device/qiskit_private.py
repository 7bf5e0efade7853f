"""The only module that uses the private names of Qiskit and of its providers."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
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


def options_of_sampler(sampler: Any) -> dict[str, Any]:
    """What a `BackendSamplerV2`, or AQT's sampler, would give its device's `run`."""
    options = sampler._options
    options = options if isinstance(options, Mapping) else vars(options)
    seed = options.get("seed_simulator")
    return ({} if seed is None else {"seed_simulator": seed}) | (options.get("run_options") or {})


def twirled_shots(shots: int, twirling: Any) -> int:
    """Twirling runs whole randomisations."""
    if True not in (getattr(twirling, f"enable_{part}", None) for part in ("gates", "measure")):
        return shots
    given = twirling.num_randomizations, twirling.shots_per_randomization
    numbers = (number if isinstance(number, int) else "auto" for number in given)
    return math.prod(calculate_twirling_shots(shots, *numbers))


def ionq_most_shots(device: Any) -> int | None:
    return None if device._simulator else device._max_shots  # the simulator's says 1


def ionq_url(device: Any) -> str | None:
    return device._provider.credentials.get("url")


def ionq_description(job: Any) -> dict[str, Any]:
    """The service's last answer about a job that has ended."""
    return getattr(job, "_metadata", {})


def aqt_url(device: Any) -> str:
    return device._arnica.config.arnica_url


def braket_device(device: Any) -> Any:
    return device._device


def braket_task(job: Any) -> Any:
    return job._tasks[0] if isinstance(job._tasks, list) else job._tasks
