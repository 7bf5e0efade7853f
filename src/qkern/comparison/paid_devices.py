"""Finding a device inside a model of the user's, before a comparison fits it many times.

qkern cannot count or cap what another library sends, so it looks at all that the model can reach.
"""

import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from qkern.backends.base import Backend
from qkern.backends.device.backend import require_qiskit
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.base import FeatureMap

_ACCOUNTS = {
    "AQTProvider",
    "AwsDevice",
    "BraketProvider",
    "CloudProvider",
    "IonQProvider",
    "QiskitRuntimeService",
}
"""Classes that reach remote devices, and are no Qiskit backend themselves."""
_PRIMITIVES = {"BaseSamplerV1", "BaseSamplerV2", "BaseEstimatorV1", "BaseEstimatorV2"}
_QISKIT_LIBRARIES = {"qiskit", "qiskit_aer", "qiskit_ibm_runtime", "qiskit_machine_learning"}
"""Their samplers and estimators either simulate, or hold the backend that they run on."""
_PENNYLANE_LIBRARIES = {"pennylane", "pennylane_lightning", "pennylane_qiskit", "pennylane_qulacs"}
"""Likewise for their devices."""
_INSTALLED = tuple(sysconfig.get_path(place) for place in ("stdlib", "purelib", "platlib"))


def device_in(model: Any) -> Any:
    """The first part that may send jobs to a device, or None if all are known simulators."""
    seen: dict[int, Any] = {}  # the values are kept, so that no id is used twice
    pending = [model]
    while pending:
        part = pending.pop()
        if id(part) in seen or isinstance(part, str | bytes | int | float):
            continue
        seen[id(part)] = part
        sends = _sends_jobs(part)
        if sends:
            return part
        if sends is None:
            pending.extend(_held_by(part))
    return None


def _sends_jobs(part: Any) -> bool | None:
    """True or False for a backend, a sampler or the like. None if it depends on what it holds."""
    if isinstance(part, FunctionType):
        # It may import an account's class itself, so that only the name shows beforehand.
        names_account = _is_users_own(part) and not _ACCOUNTS.isdisjoint(_names_in(part.__code__))
        return True if names_account else None
    kind = part if isinstance(part, type) else type(part)
    bases = {(_library(base), base.__name__) for base in kind.__mro__}
    if any(name in _ACCOUNTS for _, name in bases):
        return True
    if isinstance(part, type):
        return None
    if isinstance(part, Backend):
        return not isinstance(part, Simulator)
    if isinstance(part, FeatureMap):
        return False  # qkern reads a QNode's gates, and never runs it
    if ("qiskit", "BackendV2") in bases:
        from qkern.backends.device.providers.base import simulates_here

        return not simulates_here(part)
    is_primitive = any(name in _PRIMITIVES for _, name in bases)
    if is_primitive and _library(kind) not in _QISKIT_LIBRARIES:
        require_qiskit()
        from qkern.backends.device.connection import Connection

        return not Connection(part, None, None, None).provider.local
    if ("pennylane", "Device") in bases and _library(kind) not in _PENNYLANE_LIBRARIES:
        return True
    return None


def _held_by(part: Any) -> Iterable[Any]:
    if isinstance(part, Mapping):
        return part.values()
    if isinstance(part, list | tuple | set | frozenset | deque):
        return part
    if isinstance(part, np.ndarray):
        return part.flat if part.dtype == object else ()
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if inspect.ismethod(part):
        return part.__self__, part.__func__
    if isinstance(part, FunctionType):
        return _used_by(part)
    if isinstance(part, property):
        return [part.fget]
    if isinstance(part, type):
        return [vars(base) for base in part.__mro__ if _is_users_own(base)]
    if _library(type(part)) in sys.stdlib_module_names and not isinstance(part, SimpleNamespace):
        # A logger or a module leads to everything. A decorator leads to its function.
        return [] if isinstance(part, ModuleType) else [getattr(part, "__wrapped__", None)]
    return [type(part), *_attributes(part)]


def _attributes(part: Any) -> Iterator[Any]:
    yield from getattr(part, "__dict__", {}).values()
    for base in type(part).__mro__:
        for slot in filter(inspect.ismemberdescriptor, vars(base).values()):
            with suppress(AttributeError):  # it is not set
                yield slot.__get__(part)


def _used_by(function: FunctionType) -> Iterator[Any]:
    """Its defaults and enclosed values, and for the user's own code all that it names."""
    yield function.__defaults__
    yield function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents
    if not _is_users_own(function):
        return
    names = set(_names_in(function.__code__))
    for name in names:
        value = function.__globals__.get(name, sys.modules.get(name))  # it may import a module
        if isinstance(value, ModuleType):  # as in `settings.sampler`
            yield from (vars(value)[inner] for inner in names & vars(value).keys())
        else:
            yield value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a lambda or a generator inside it
            yield from _names_in(constant)


def _is_users_own(defined: type | FunctionType) -> bool:
    library = _library(defined)
    if library == "qkern" or library in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(defined.__module__), "__file__", None) or ""
    return not file.startswith(_INSTALLED)


def _library(defined: type | FunctionType) -> str:
    return str(defined.__module__).partition(".")[0]
