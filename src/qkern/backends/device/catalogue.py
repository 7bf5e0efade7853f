"""Devices by name."""

from typing import Any

from qiskit.exceptions import QiskitError
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService, fake_provider

_PACKAGES = {
    "ionq_": "qiskit-ionq",
    "aqt:": "qiskit-aqt-provider",
    "arn:": "qiskit-braket-provider",
}


def device_named(name: str, instance: str | None = None) -> Any:
    """Aer, a fake device of the runtime, or a real one through the user's saved account."""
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
    if start := next(filter(name.startswith, _PACKAGES), None):
        try:
            return _of_another_provider(name)
        except ModuleNotFoundError as error:
            raise ImportError(
                f"{name} needs its provider: pip install {_PACKAGES[start]}"
            ) from error
        except Exception as error:  # their errors share no base class
            raise ValueError(f"{name} cannot be reached with your account: {error}") from error
    if not name.startswith("ibm"):
        raise ValueError(
            f'There is no backend {name!r}. Use "simulator", "aer", a fake device such as '
            '"fake_manila", or a real one: "ibm_NAME", "ionq_qpu.NAME", "aqt:WORKSPACE/NAME" or '
            "the ARN of a Braket device."
        )
    try:
        return QiskitRuntimeService().backend(name, instance=instance)
    except QiskitError as error:
        raise ValueError(
            f"{name} cannot be reached with your saved IBM account: {error} An account is saved "
            "with QiskitRuntimeService.save_account."
        ) from error


def _of_another_provider(name: str) -> Any:
    if name.startswith("ionq_"):
        from qkern.backends.device.providers import ionq

        return ionq.connect(name)
    if name.startswith("aqt:"):
        from qkern.backends.device.providers import aqt

        workspace, _, resource = name.removeprefix("aqt:").partition("/")
        return aqt.connect(workspace, resource)
    from qkern.backends.device.providers import braket

    return braket.connect(name)
