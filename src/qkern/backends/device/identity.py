"""A description of a device and its sampler that changes only when their results would."""

import dataclasses
import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qkern.backends.device.attributes import CREDENTIAL, is_of_library, texts
from qkern.backends.device.qiskit_private import options_at_run
from qkern.backends.device.store import digest

_WITHOUT_EFFECT = {"id", "environment", "max_execution_time", "default_shots", "shots"}
# The keys of every store hold these words, so they must outlast the classes' names.
_SAMPLER_NAMES = {
    AerSampler: "qiskit_aer.SamplerV2",
    BackendSamplerV2: "qiskit.BackendSamplerV2",
    Sampler: "qiskit_ibm_runtime.Sampler",
    StatevectorSampler: "qiskit.StatevectorSampler",
}


def is_sampler(candidate: Any) -> bool:
    """A wrapper need not derive from Qiskit's class."""
    return callable(getattr(candidate, "run", None)) and not isinstance(candidate, BackendV2 | type)


def layers(sampler: Any, outer: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The sampler, and those that it wraps at any depth."""
    yield sampler
    for part in wrapped(sampler, outer):
        yield from layers(part, (*outer, sampler))


def held(sampler: Any, kind: type = object) -> list[Any]:
    return [part for part in getattr(sampler, "__dict__", {}).values() if isinstance(part, kind)]


def wrapped(sampler: Any, outer: tuple[Any, ...] = ()) -> list[Any]:
    outer = (*outer, sampler)  # a part may refer back to its wrapper
    parts = (part for part in held(sampler) if is_sampler(part) and part not in outer)
    return [part for part in parts if isinstance(part, BaseSamplerV2) or wrapped(part, outer)]


def description(device: Any, sampler: Any) -> list[Any]:
    """A real device is its name, as its calibration drifts. A simulator is its noise too."""
    of_device = cache(_device)  # a sampler mostly holds the same one, and noise is slow to read

    def of_sampler(sampler: Any, outer: tuple[Any, ...] = ()) -> Any:
        inner = [of_sampler(part, (*outer, sampler)) for part in wrapped(sampler, outer)]
        settings = _plain({name: getattr(sampler, name, None) for name in ("options", "seed")})
        kind = _library_class(sampler)
        adds_nothing = not settings or [settings] == [part[1] for part in inner]
        if len(inner) == 1 and not kind and adds_nothing:  # it only wraps another
            return inner[0]
        backends = held(sampler, BackendV2)
        # The runtime's sampler does not go through a backend's `run`, which its options govern.
        options = [] if isinstance(sampler, Sampler) else [_options(part) for part in backends]
        noise = [_plain(part) for part in held(sampler, NoiseModel)]
        return [kind, settings, inner, [of_device(part) for part in backends], options, noise]

    return [device and of_device(device), of_sampler(sampler)]


def identity(described: list[Any], seed: int | None, more: Sequence[str] = ()) -> str:
    text = digest(json.dumps(described).encode()).hex()
    return digest(" ".join([text, str(seed), *more]).encode()).hex()


def labels(sampler: Any) -> list[str]:
    """What tells the user's own samplers apart: their classes, and the text that they hold."""
    found = []
    for layer in layers(sampler):
        if not is_plain(layer):
            module = type(layer).__module__.replace("__mp_main__", "__main__")  # as a worker has it
            found.append(f"{module}.{type(layer).__qualname__}")
        found += text_labels(_own_texts(layer))
    return found


def text_labels(held_text: dict[str, str]) -> list[str]:
    return sorted(f"{name}={text}" for name, text in held_text.items() if text != CREDENTIAL)


def is_plain(sampler: Any) -> bool:
    """Whether its `run` is a library's, or can only hand jobs to its base class or another sampler.

    That it holds a simulator proves nothing if it also holds an address, a name or a token.
    """
    owner = next((kind for kind in type(sampler).__mro__ if "run" in vars(kind)), type(sampler))
    if is_of_library(owner):
        return True
    if _own_texts(sampler):
        return False
    if any(is_of_library(kind) and kind is not BaseSamplerV2 for kind in owner.__mro__):
        used = getattr(getattr(inspect.unwrap(sampler.run), "__code__", None), "co_names", ())
        if "super" in used or any(kind.__name__ in used for kind in owner.__mro__[1:]):
            return True
    inner = [device for part in wrapped(sampler) for device in devices_of(part)]
    return bool(wrapped(sampler)) and all(device in inner for device in held(sampler, BackendV2))


def devices_of(sampler: Any) -> list[Any]:
    return [device for layer in layers(sampler) for device in held(layer, BackendV2)]


def _own_texts(sampler: Any) -> dict[str, str]:
    """Without what it only repeats of its devices and of the samplers that it wraps."""
    repeated = {device.name for device in devices_of(sampler)}
    repeated.update(text for layer in [*layers(sampler)][1:] for text in texts(layer).values())
    # A wrapper's other text, such as a mode or a note, is about its own bookkeeping.
    held_text = texts(sampler, addresses_only=bool(wrapped(sampler) or _library_class(sampler)))
    return {name: text for name, text in held_text.items() if text not in repeated}


def _library_class(sampler: Any) -> str:
    """The sampler of Qiskit's that this one is or extends: some heed a device's noise, some not."""
    for kind in type(sampler).__mro__:
        if kind.__module__.startswith("qiskit") and not kind.__name__.startswith("Base"):
            return _SAMPLER_NAMES.get(kind, f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
    return ""


def _device(device: Any) -> list[Any]:
    if isinstance(device, AerSimulator):
        return [device.name, _plain(dict(device.options))]
    if not isinstance(device, FakeBackendV2 | GenericBackendV2):
        return [device.name]
    target = device.target
    gates = {
        f"{name}{qubits}": (figures.error, figures.duration)
        for name in target.operation_names
        for qubits, figures in target[name].items()
        if figures is not None
    }
    lives = [(life.t1, life.t2) for life in target.qubit_properties or () if life is not None]
    return [device.name, _plain(gates), _plain(lives)]


def _options(device: Any) -> Any:
    # Aer's are part of its description.
    return None if isinstance(device, AerSimulator) else _plain(options_at_run(device))


def _plain(value: Any) -> Any:
    """Lists, text and numbers only, in an order that does not vary between processes."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return round(value, 15)
    if isinstance(value, np.ndarray):
        return digest((value.astype(complex).round(12) + 0).tobytes()).hex()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        kept = (key for key in value if key not in _WITHOUT_EFFECT and value[key] is not None)
        return [[str(key), _plain(value[key])] for key in sorted(kept, key=str)]
    if isinstance(value, NoiseModel):
        return sorted(json.dumps(_plain(error)) for error in value.to_dict()["errors"])
    if isinstance(value, np.random.Generator):
        return "generator"
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(exclude_defaults=True))
    if hasattr(value, "to_sparse_list"):
        return _plain(value.to_sparse_list())
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        return _plain(vars(value))
    return repr(value)  # at worst this holds an address, and the circuits are measured again
