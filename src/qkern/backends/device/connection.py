"""From what the user gave to a device, its provider, and its name in a store."""

from functools import cached_property
from importlib import import_module
from typing import Any

from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qkern.backends.device.attributes import texts
from qkern.backends.device.identity import (
    description,
    devices_of,
    identity,
    is_plain,
    is_sampler,
    labels,
    layers,
    text_labels,
    wrapped,
)
from qkern.backends.device.providers.base import Provider, simulates_here
from qkern.backends.device.providers.samplers import Runtime, SamplerProvider, reads_memory
from qkern.backends.device.qiskit_private import options_of_sampler
from qkern.backends.device.redaction import redacted

_PROVIDERS = {
    ("qiskit_aqt_provider", "CloudResource"): "AQT",
    ("qiskit_aqt_provider", "DirectAccessResource"): "AQT",
    ("qiskit_braket_provider", "BraketAwsBackend"): "Braket",
    ("qiskit_ionq", "IonQBackend"): "IonQ",
}


def provider_of(device: Any, options: dict[str, Any]) -> Provider:
    """That of the device's class or of one of its bases. No other's package is imported."""
    for kind in type(device).__mro__:
        if name := _PROVIDERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            module = import_module(f"qkern.backends.device.providers.{name.lower()}")
            return getattr(module, name)(device, options)
    return Provider(device, options)


class Connection:
    def __init__(self, device: Any, sampler: Any, options: Any, seed: int | None) -> None:
        if is_sampler(device) and sampler is None:
            device, sampler = None, device
        if sampler is not None and options is not None:
            raise ValueError("options are for the default sampler. Set them on your own sampler.")
        if device is None and sampler is not None:
            device = next(iter(devices_of(sampler)), None)
        elif not isinstance(device, BackendV2):
            raise TypeError(
                "QiskitBackend takes a Qiskit BackendV2, such as AerSimulator(), or a SamplerV2; "
                f"got {type(device).__name__}."
            )
        self.provider: Provider
        if sampler is None and _runtime_knows(device):
            self.provider = runtime = Runtime(device, options, seed)
            sampler, seed = runtime.sampler, runtime.seed
        else:
            if sampler is None:
                sampler = BackendSamplerV2(backend=device, options=options)
            self.provider, seed = _provider_behind(sampler, device), None
            self.provider.local &= device is None or simulates_here(device)
        self.device = device
        self.name = type(sampler).__name__ if device is None else redacted(device.name)
        described = description(device, sampler)
        more = labels(sampler) + ([] if self.provider.hexadecimal else ["read as counts"])
        more += sorted({label for d in (device, *devices_of(sampler)) for label in _labels(d)})
        public = described if self.provider.local else redacted(described)
        self.identity = identity(public, seed, more)
        was_read_rightly = self.provider.hexadecimal
        self.former_identity = identity(described, seed) if was_read_rightly else None
        """That under which qkern 0.1.0 stored results, unless it may have misread them."""
        self.passed_for_another = any(wrapped(s) and not is_plain(s) for s in layers(sampler))
        """Whether qkern 0.1.0 took the sampler for one that it merely holds."""

    @cached_property
    def target(self) -> Any:
        return None if self.device is None else self.device.target

    @cached_property
    def translation(self) -> str | None:
        """The device's own plugin for that stage of compiling."""
        return getattr(self.device, "get_translation_stage_plugin", lambda: None)()


def _labels(device: Any) -> list[str]:
    """What tells remote devices of one name apart."""
    if (provider := provider_of(device, {})).local:
        return []
    if type(provider) is not Provider:
        return [str(part) for part in provider.address() or () if part != device.name]
    found = texts(device, addresses_only=True)
    return text_labels({name: text for name, text in found.items() if text != device.name})


def _runtime_knows(device: Any) -> bool:
    """The runtime's sampler would simulate any other device, and not run on it."""
    is_simulator = isinstance(device, FakeBackendV2 | AerSimulator) and simulates_here(device)
    return is_simulator or isinstance(device, IBMBackend)


def _provider_behind(sampler: Any, device: Any) -> Provider:
    """A library's sampler that only calls `run` is passed by, as it hides the job and its id."""
    if reads_memory(sampler) and type(sampler).__module__.startswith("qiskit"):
        return provider_of(sampler.backend, options_of_sampler(sampler))
    return SamplerProvider(sampler, provider_of(device, {}))
