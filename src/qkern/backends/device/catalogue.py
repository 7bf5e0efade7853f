"""Devices by name."""

from typing import Any

from qiskit.exceptions import QiskitError
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, fake_provider

from qkern.backends.device.identity import held, layers
from qkern.backends.device.qiskit_private import billed_instance


def device_named(name: str, instance: str | None = None) -> Any:
    """Aer, a fake device of the runtime, or an IBM device through the user's saved account."""
    if name in ("aer", "aer_simulator"):
        return AerSimulator()
    if name.startswith("fake_"):
        kinds = (kind for kind in vars(fake_provider).values() if hasattr(kind, "conf_filename"))
        fakes = {kind.backend_name: kind for kind in kinds}
        if name not in fakes:
            raise ValueError(
                f"There is no {name}. The fake devices are {', '.join(sorted(fakes))}."
            )
        return fakes[name]()
    if not name.startswith("ibm"):
        raise ValueError(
            f'There is no backend {name!r}. Use "simulator", "aer", a fake device such as '
            '"fake_manila", or the name of an IBM device, which begins with "ibm".'
        )
    try:
        return QiskitRuntimeService().backend(name, instance=instance)
    except QiskitError as error:
        raise ValueError(
            f"{name} cannot be reached with your saved IBM account: {error} An account is saved "
            "with QiskitRuntimeService.save_account."
        ) from error


class _Reconnect:
    def __init__(self, device: Any) -> None:
        self.arguments = (device.name, billed_instance(device))

    def __reduce__(self) -> tuple[Any, ...]:
        return device_named, self.arguments


def without_account(device: Any, sampler: Any) -> Any:
    """What to pickle for a device. One of IBM's holds a token, so it connects again by its name."""
    on_ibm = isinstance(device, IBMBackend)
    samplers = [*layers(sampler), *([] if on_ibm else layers(device))]
    if (on_ibm and sampler is not None) or any(held(layer, IBMBackend) for layer in samplers):
        raise TypeError(
            "A sampler on an IBM device holds your token, and is not pickled. Give "
            "QiskitBackend the device and options=..., or leave n_jobs at 1."
        )
    return _Reconnect(device) if on_ibm else device
