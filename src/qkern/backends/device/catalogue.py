"""Devices by name."""

from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService, fake_provider

_PACKAGES = {
    "ionq_": "qiskit-ionq",
    "aqt:": "qiskit-aqt-provider",
    "arn:": "qiskit-braket-provider",
}
"""The package that reaches the devices whose names begin so."""


def device_named(name: str, instance: str | None = None) -> BackendV2:
    """Aer, a fake device of the runtime, or a real one through the user's saved account.

    `instance` is the IBM instance that jobs are billed to.
    """
    if name in ("aer", "aer_simulator"):
        return AerSimulator()
    if name.startswith("fake_"):
        return _fake_device(name)
    if name.startswith("ibm"):
        return _ibm_device(name, instance)
    for prefix, package in _PACKAGES.items():
        if name.startswith(prefix):
            try:
                return _other_providers_device(name)
            except ModuleNotFoundError as error:
                raise ImportError(f"{name} needs its provider: pip install {package}") from error
            except Exception as error:  # their errors share no base class
                raise ValueError(f"{name} cannot be reached with your account: {error}") from error
    raise ValueError(
        f'There is no backend {name!r}. Use "simulator", "aer", a fake device such as '
        '"fake_manila", or a real one: "ibm_NAME", "ionq_qpu.NAME", "aqt:WORKSPACE/NAME" or '
        "the ARN of a Braket device."
    )


def _fake_device(name: str) -> BackendV2:
    """One of the runtime's simulators of IBM's devices, which each have a configuration file."""
    classes = [kind for kind in vars(fake_provider).values() if hasattr(kind, "conf_filename")]
    fakes = {kind.backend_name: kind for kind in classes}
    if name not in fakes:
        raise ValueError(f"There is no {name}. The fake devices are {', '.join(sorted(fakes))}.")
    return fakes[name]()


def _ibm_device(name: str, instance: str | None) -> BackendV2:
    """One of IBM's real devices, through the saved account."""
    try:
        return QiskitRuntimeService().backend(name, instance=instance)
    except QiskitError as error:
        raise ValueError(
            f"{name} cannot be reached with your saved IBM account: {error} An account is saved "
            "with QiskitRuntimeService.save_account."
        ) from error


def _other_providers_device(name: str) -> BackendV2:
    """A device of IonQ, AQT or Braket. Only that provider's package is imported."""
    if name.startswith("ionq_"):
        from qkern.backends.device.providers import ionq

        return ionq.connect(name)
    if name.startswith("aqt:"):
        from qkern.backends.device.providers import aqt

        workspace, _, resource = name.removeprefix("aqt:").partition("/")
        return aqt.connect(workspace, resource)
    from qkern.backends.device.providers import braket

    return braket.connect(name)
