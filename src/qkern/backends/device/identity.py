"""The identity of a device and its sampler: a digest that changes only when their results would.

The keys of every store derive from it. So what this module writes must stay the same to the byte,
or users pay for their stored results again.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qkern.backends.device.qiskit_private import options_at_run
from qkern.backends.device.sampler_fingerprint import CREDENTIAL
from qkern.backends.device.sampler_layers import (
    held_by,
    is_transparent,
    layers_of,
    library_name,
    own_texts,
    wrapped_by,
)
from qkern.backends.device.store import digest

Description = list[object]
"""Nested lists, texts and numbers, which JSON writes alike in every process."""
_OPTIONS_WITHOUT_EFFECT = {"id", "environment", "max_execution_time", "default_shots", "shots"}
_FLOAT_DECIMALS = 15
"""The decimals that count in a number: all that a float near 1 holds reliably."""
_ARRAY_DECIMALS = 12
"""The decimals that count in an array. It is computed, so its last ones may vary by machine."""


def identity_of(description: Description, seed: int | None, labels: Sequence[str] = ()) -> str:
    """The name under which a store knows a device and its sampler."""
    described = digest(json.dumps(description).encode()).hex()
    return digest(" ".join([described, str(seed), *labels]).encode()).hex()


def description_of(device: BackendV2 | None, sampler: BaseSamplerV2) -> Description:
    """The settings of a device and of its sampler that bear on their results."""
    # A sampler mostly holds the same device, and a noise model is slow to read.
    describe_device = cache(_describe_device)
    of_device = None if device is None else describe_device(device)
    return [of_device, _describe_sampler(sampler, describe_device)]


def sampler_labels(sampler: BaseSamplerV2) -> list[str]:
    """What tells the user's own samplers apart: their classes, and the texts that they hold."""
    labels = []
    for layer in layers_of(sampler):
        if not is_transparent(layer):
            # A worker process knows the user's script as __mp_main__.
            module = type(layer).__module__.replace("__mp_main__", "__main__")
            labels.append(f"{module}.{type(layer).__qualname__}")
        labels += text_labels(own_texts(layer))
    return labels


def text_labels(texts: dict[str, str]) -> list[str]:
    """A label "path=text" for each identifying text. A credential, which may change, gets none."""
    return sorted(f"{path}={text}" for path, text in texts.items() if text != CREDENTIAL)


def _describe_sampler(
    sampler: BaseSamplerV2,
    describe_device: Callable[[BackendV2], Description],
    enclosing: tuple[BaseSamplerV2, ...] = (),
) -> Description:
    """A sampler's class, settings, inner samplers, devices, their options, and noise models.

    A wrapper that adds no setting is described as the sampler within it, and so shares its results.
    """
    name = library_name(sampler)
    settings = _canonical({key: getattr(sampler, key, None) for key in ("options", "seed")})
    inner = [
        _describe_sampler(wrapped, describe_device, (*enclosing, sampler))
        for wrapped in wrapped_by(sampler, enclosing)
    ]
    if len(inner) == 1 and not name:
        _, inner_settings, *_ = inner[0]
        if not settings or settings == inner_settings:
            return inner[0]

    devices = held_by(sampler, BackendV2)
    if isinstance(sampler, Sampler):
        # The runtime's sampler does not go through a device's `run`, which those options govern.
        options = []
    else:
        options = [_describe_options(device) for device in devices]
    noise = [_canonical(model) for model in held_by(sampler, NoiseModel)]
    return [name, settings, inner, [describe_device(device) for device in devices], options, noise]


def _describe_device(device: BackendV2) -> Description:
    """A real device by its name alone, as its calibration drifts. A simulator by its noise too."""
    if isinstance(device, AerSimulator):
        return [device.name, _canonical(dict(device.options))]
    if not isinstance(device, FakeBackendV2 | GenericBackendV2):
        return [device.name]
    target = device.target
    gates = {
        f"{name}{qubits}": (properties.error, properties.duration)
        for name in target.operation_names
        for qubits, properties in target[name].items()
        if properties is not None
    }
    lifetimes = [
        (qubit.t1, qubit.t2) for qubit in target.qubit_properties or () if qubit is not None
    ]
    return [device.name, _canonical(gates), _canonical(lifetimes)]


def _describe_options(device: BackendV2) -> object:
    """The options of a device's `run`. None for Aer, whose own description has them."""
    if isinstance(device, AerSimulator):
        return None
    return _canonical(options_at_run(device))


def _canonical(value: Any) -> object:
    """Any setting as lists, texts and numbers, in an order that does not vary between processes."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return round(value, _FLOAT_DECIMALS)
    if isinstance(value, np.ndarray):
        rounded = value.astype(complex).round(_ARRAY_DECIMALS) + 0  # adding 0 makes -0.0 into 0.0
        return digest(rounded.tobytes()).hex()
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, Mapping):
        keys = [k for k in value if k not in _OPTIONS_WITHOUT_EFFECT and value[k] is not None]
        return [[str(key), _canonical(value[key])] for key in sorted(keys, key=str)]
    if isinstance(value, NoiseModel):
        return sorted(json.dumps(_canonical(error)) for error in value.to_dict()["errors"])
    if isinstance(value, np.random.Generator):
        return "generator"
    if hasattr(value, "model_dump"):  # the runtime's options, which are pydantic's models
        return _canonical(value.model_dump(exclude_defaults=True))
    if hasattr(value, "to_sparse_list"):  # a sum of Pauli operators
        return _canonical(value.to_sparse_list())
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        return _canonical(vars(value))
    return repr(value)  # at worst this holds an address, and the circuits are measured again
