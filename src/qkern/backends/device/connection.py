"""From what the user gave to a device, its provider, and its identity in a store."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

from qiskit.primitives import BackendSamplerV2, BaseSamplerV2
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qkern.backends.device.identity import description_of, identity_of, sampler_labels, text_labels
from qkern.backends.device.providers.base import Provider, simulates_here
from qkern.backends.device.providers.samplers import RuntimeProvider, SamplerProvider, reads_memory
from qkern.backends.device.qiskit_private import options_of_sampler
from qkern.backends.device.redaction import redacted
from qkern.backends.device.sampler_fingerprint import identifying_texts
from qkern.backends.device.sampler_layers import devices_of, is_sampler

_PROVIDERS = {
    ("qiskit_aqt_provider", "CloudResource"): "AQT",
    ("qiskit_aqt_provider", "DirectAccessResource"): "AQT",
    ("qiskit_braket_provider", "BraketAwsBackend"): "Braket",
    ("qiskit_ionq", "IonQBackend"): "IonQ",
}
"""The class in `providers` for a device's package and class. Its module has the name in lower case.

All go by name, so that only the package of the device in use is imported.
"""


def provider_of(device: BackendV2 | None, options: Mapping[str, Any]) -> Provider:
    """The provider for a device's class or one of its bases, or else the general one."""
    for kind in type(device).__mro__:
        package = kind.__module__.partition(".")[0]
        name = _PROVIDERS.get((package, kind.__name__))
        if name is not None:
            module = import_module(f"qkern.backends.device.providers.{name.lower()}")
            return getattr(module, name)(device, options)
    return Provider(device, options)


class Connection:
    """A device and its sampler, with the provider that runs jobs on them.

    The arguments are `backend`, `sampler`, `options` and `random_state` of a `QiskitBackend`.

    Attributes
    ----------
    device : the device to compile for, or None if a sampler came alone and holds none.
    seed : the seed of the runtime's sampler on a simulator, and otherwise None.
    identity : the digest under which a store keeps the results of this device and sampler.
    """

    def __init__(
        self,
        device: BackendV2 | BaseSamplerV2,
        sampler: BaseSamplerV2 | None = None,
        options: dict[str, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        device, sampler = _device_and_sampler(device, sampler, options)
        self.provider: Provider
        self.seed: int | None = None
        if sampler is None and _runtime_supports(device):
            runtime = RuntimeProvider(device, options, seed)
            self.provider = runtime
            self.seed = runtime.seed
            sampler = runtime.sampler
        else:
            if sampler is None:
                sampler = BackendSamplerV2(backend=device, options=options)
            self.provider = _provider_for_sampler(sampler, device)
            if device is not None and not simulates_here(device):
                self.provider.local = False

        self.device = device
        self.sampler = sampler
        self.name: str = type(sampler).__name__ if device is None else redacted(device.name)
        self.description = description_of(device, sampler)
        self.identity = self._identity()

    @cached_property
    def target(self) -> Target | None:
        """The device's gates and couplers, which a remote device may have to fetch."""
        return None if self.device is None else self.device.target

    @cached_property
    def translation_plugin(self) -> str | None:
        """The device's own plugin for translating gates, if it has one."""
        if self.device is None or not hasattr(self.device, "get_translation_stage_plugin"):
            return None
        return self.device.get_translation_stage_plugin()

    def _identity(self) -> str:
        """The digest of the description, the seed, and the labels that tell look-alikes apart."""
        labels = sampler_labels(self.sampler)
        if not self.provider.hexadecimal_memory:
            labels.append("read as counts")
        devices = (self.device, *devices_of(self.sampler))
        labels += sorted({label for device in devices for label in _device_labels(device)})
        if self.provider.local:
            return identity_of(self.description, self.seed, labels)
        # A new token must not hide the results that the old one paid for.
        return identity_of(redacted(self.description), self.seed, labels)


def _device_and_sampler(
    backend: object, sampler: BaseSamplerV2 | None, options: dict[str, Any] | None
) -> tuple[BackendV2 | None, BaseSamplerV2 | None]:
    """The device and the sampler among the user's arguments, of which `backend` may be either."""
    if sampler is None and is_sampler(backend):
        sampler = backend
        backend = None
    if sampler is not None and options is not None:
        raise ValueError("options are for the default sampler. Set them on your own sampler.")
    if backend is None and sampler is not None:
        return next(iter(devices_of(sampler)), None), sampler
    if not isinstance(backend, BackendV2):
        raise TypeError(
            "QiskitBackend takes a Qiskit BackendV2, such as AerSimulator(), or a SamplerV2; "
            f"got {type(backend).__name__}."
        )
    return backend, sampler


def _device_labels(device: BackendV2) -> list[str]:
    """What tells remote devices of one name apart: a provider's address, or the device's texts."""
    provider = provider_of(device, {})
    if provider.local:
        return []
    is_known_provider = type(provider) is not Provider
    if is_known_provider:
        return [str(part) for part in provider.address() or () if part != device.name]
    texts = identifying_texts(device, addresses_only=True)
    return text_labels({path: text for path, text in texts.items() if text != device.name})


def _runtime_supports(device: BackendV2) -> bool:
    """Whether the runtime's sampler runs on this device. It would simulate any other device."""
    is_simulator = isinstance(device, FakeBackendV2 | AerSimulator) and simulates_here(device)
    return is_simulator or isinstance(device, IBMBackend)


def _provider_for_sampler(sampler: BaseSamplerV2, device: BackendV2 | None) -> Provider:
    """The provider that runs jobs as this sampler would.

    A library's sampler that only calls its device's `run` is bypassed, as it hides the job and
    the job's id.
    """
    if reads_memory(sampler) and type(sampler).__module__.startswith("qiskit"):
        return provider_of(sampler.backend, options_of_sampler(sampler))
    return SamplerProvider(sampler, provider_of(device, {}))
