"""Looking inside a sampler, which may wrap other samplers and hold devices.

A sampler and each sampler within it are its layers. A wrapper need not derive from Qiskit's class.
"""

import inspect
from collections.abc import Iterator
from typing import TypeVar

from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import Sampler

from qkern.backends.device.sampler_fingerprint import identifying_texts, is_library_class

Part = TypeVar("Part")
# The keys of every store hold these words, so they must outlast the classes' names.
_SAMPLER_NAMES = {
    AerSampler: "qiskit_aer.SamplerV2",
    BackendSamplerV2: "qiskit.BackendSamplerV2",
    Sampler: "qiskit_ibm_runtime.Sampler",
    StatevectorSampler: "qiskit.StatevectorSampler",
}


def is_sampler(candidate: object) -> bool:
    """Whether an object has a `run` method, and is neither a device nor a class."""
    has_run = callable(getattr(candidate, "run", None))
    return has_run and not isinstance(candidate, BackendV2 | type)


def held_by(sampler: BaseSamplerV2, kind: type[Part]) -> list[Part]:
    """The values of a sampler's own attributes that are of this kind."""
    attributes = getattr(sampler, "__dict__", {})
    return [value for value in attributes.values() if isinstance(value, kind)]


def wrapped_by(
    sampler: BaseSamplerV2, enclosing: tuple[BaseSamplerV2, ...] = ()
) -> list[BaseSamplerV2]:
    """The samplers that this one holds directly: Qiskit's, and wrappers around Qiskit's.

    `enclosing` are the wrappers around `sampler`. They are left out, as a part may refer back.
    """
    enclosing = (*enclosing, sampler)
    wrapped = []
    for part in held_by(sampler, object):
        if not is_sampler(part) or part in enclosing:
            continue
        if isinstance(part, BaseSamplerV2) or wrapped_by(part, enclosing):
            wrapped.append(part)
    return wrapped


def layers_of(
    sampler: BaseSamplerV2, enclosing: tuple[BaseSamplerV2, ...] = ()
) -> Iterator[BaseSamplerV2]:
    """The sampler, and then the samplers that it wraps at any depth."""
    yield sampler
    for inner in wrapped_by(sampler, enclosing):
        yield from layers_of(inner, (*enclosing, sampler))


def devices_of(sampler: BaseSamplerV2) -> list[BackendV2]:
    """The devices that any layer of a sampler holds."""
    return [device for layer in layers_of(sampler) for device in held_by(layer, BackendV2)]


def library_name(sampler: BaseSamplerV2) -> str:
    """The name of the Qiskit sampler that this one is or extends, or "" if there is none.

    It is part of an identity, as some of those samplers heed a device's noise and some do not.
    """
    for kind in type(sampler).__mro__:
        if kind.__module__.startswith("qiskit") and not kind.__name__.startswith("Base"):
            package = kind.__module__.partition(".")[0]
            return _SAMPLER_NAMES.get(kind, f"{package}.{kind.__name__}")
    return ""


def own_texts(sampler: BaseSamplerV2) -> dict[str, str]:
    """A sampler's identifying texts, without those that it repeats from its devices and layers."""
    repeated = {device.name for device in devices_of(sampler)}
    _, *inner_layers = layers_of(sampler)
    for layer in inner_layers:
        repeated.update(identifying_texts(layer).values())
    # A wrapper's other text, such as a mode or a note, is about its own bookkeeping.
    is_wrapper = bool(wrapped_by(sampler) or library_name(sampler))
    texts = identifying_texts(sampler, addresses_only=is_wrapper)
    return {path: text for path, text in texts.items() if text not in repeated}


def is_transparent(sampler: BaseSamplerV2) -> bool:
    """Whether the jobs of this layer are known to go where a library's sampler would send them.

    They do if its `run` is a library's, or can only hand jobs to its base class or to a sampler
    that it wraps. That it holds a simulator proves nothing if it also holds an address, a name or
    a token.
    """
    owner = _class_defining_run(type(sampler))
    if is_library_class(owner):
        return True
    if own_texts(sampler):
        return False
    if _calls_library_base(sampler, owner):
        return True
    wrapped = wrapped_by(sampler)
    if not wrapped:
        return False
    inner_devices = [device for inner in wrapped for device in devices_of(inner)]
    return all(device in inner_devices for device in held_by(sampler, BackendV2))


def _class_defining_run(kind: type) -> type:
    """The first of a class and its bases that defines `run`, or the class itself if none does."""
    return next((base for base in kind.__mro__ if "run" in vars(base)), kind)


def _calls_library_base(sampler: BaseSamplerV2, owner: type) -> bool:
    """Whether `owner` extends a library's working sampler, and its `run` refers to a base class."""
    if not any(is_library_class(base) and base is not BaseSamplerV2 for base in owner.__mro__):
        return False
    code = getattr(inspect.unwrap(sampler.run), "__code__", None)
    if code is None:
        return False
    ways_to_a_base = {"super", *(base.__name__ for base in owner.__mro__[1:])}
    return not ways_to_a_base.isdisjoint(code.co_names)
