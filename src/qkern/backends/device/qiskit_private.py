"""The only module that uses the private names of Qiskit and of its providers."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2, JobV1
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

if TYPE_CHECKING:
    from braket.aws import AwsDevice, AwsQuantumTask


def billed_instance(device: IBMBackend) -> str | None:
    """The IBM instance that a device's jobs are billed to."""
    return device._instance


def service_of(*holders: BackendV2 | BaseSamplerV2 | None) -> QiskitRuntimeService | None:
    """The first service of these devices and samplers that can find a job by its id, as IBM's."""
    for holder in holders:
        for name in ("service", "_service"):
            service = getattr(holder, name, None)
            if hasattr(service, "job"):
                return service
    return None


def options_at_run(device: BackendV2) -> dict[str, Any]:
    """A device's options as they are once it has run, so that running does not change its identity.

    A fake device adds its noise to its options at its first run. Here a copy does so.
    """
    has_run = vars(device).get("sim") or vars(device).get("_sim")
    if isinstance(device, FakeBackendV2 | GenericBackendV2) and not has_run:
        device = copy.copy(device)
        device._options = copy.copy(device.options)
        device._setup_sim()
    return dict(device.options)


def options_of_sampler(sampler: BaseSamplerV2) -> dict[str, Any]:
    """What a `BackendSamplerV2`, or AQT's sampler, would give its device's `run`."""
    options = sampler._options
    if not isinstance(options, Mapping):
        options = vars(options)
    run_options = {}
    if options.get("seed_simulator") is not None:
        run_options["seed_simulator"] = options["seed_simulator"]
    return run_options | (options.get("run_options") or {})


def twirled_shots(shots: int, sampler_options: object) -> int:
    """The shots that run when `shots` are asked for: twirling runs only whole randomisations."""
    twirling: Any = getattr(sampler_options, "twirling", None)
    switches = [getattr(twirling, name, None) for name in ("enable_gates", "enable_measure")]
    if True not in switches:  # one that is unset is neither True nor False
        return shots
    n_randomizations, shots_each = calculate_twirling_shots(
        shots,
        _number_or_auto(twirling.num_randomizations),
        _number_or_auto(twirling.shots_per_randomization),
    )
    return n_randomizations * shots_each


def _number_or_auto(option: object) -> int | str:
    """A twirling option's number, or "auto" if it is unset."""
    return option if isinstance(option, int) else "auto"


def ionq_most_shots(device: BackendV2) -> int | None:
    """The most shots of a circuit on IonQ. Its simulator states 1, but has no limit."""
    return None if device._simulator else device._max_shots


def ionq_url(device: BackendV2) -> str | None:
    """The address of the service behind a device of IonQ."""
    return device._provider.credentials.get("url")


def ionq_description(job: JobV1) -> dict[str, Any]:
    """The last answer of IonQ's service about a job that has ended."""
    return getattr(job, "_metadata", {})


def aqt_url(device: BackendV2) -> str:
    """The address of the service behind a device in AQT's cloud."""
    return device._arnica.config.arnica_url


def braket_device(device: BackendV2) -> "AwsDevice":
    """The device of Braket's SDK behind one of its Qiskit provider."""
    return device._device


def braket_task(job: JobV1) -> "AwsQuantumTask":
    """The one task of Braket's SDK behind a job of its Qiskit provider."""
    return job._tasks[0] if isinstance(job._tasks, list) else job._tasks
