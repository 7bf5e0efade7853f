"""The text that a sampler or a device of the user's own holds: where its jobs may go."""

import dis
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from logging import Logger
from types import ModuleType, SimpleNamespace
from typing import Any

from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2

from qkern.backends.device.redaction import is_credential, redacted

CREDENTIAL = "a credential"
_LIBRARIES = {
    "qiskit",
    "qiskit_aer",
    "qiskit_aqt_provider",
    "qiskit_braket_provider",
    "qiskit_ibm_runtime",
}
_DEVICE_WORDS = ("backend", "device", "target", "machine", "qpu")
_PROPERTIES = ["name"] + [
    f"{private}{word}{suffix}"
    for private in ("", "_")
    for word in _DEVICE_WORDS
    for suffix in ("", "_name", "_id", "_arn")
]
_DEVICE = re.compile(rf"(^|_)({'|'.join(_DEVICE_WORDS)})(_+(name|id|arn|index))?$", re.I)
_ADDRESS = re.compile(r"(^|_)(name|arn|url|host|endpoint|region)$", re.I)
_PASSING_NAME = re.compile(
    r"(^|_)(job|task|session|request|trace|tag|log|logger|logfile|cache|history|last|status|"
    r"time|timestamp|date|created|started|expiry|expires|pid|run_id)s?(_|$)",
    re.I,
)
_PASSING_TEXT = re.compile(
    r"^[^/]*([0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d\d:\d\d:\d\d)|\.(log|txt|csv|jsonl)$"
)
"""A UUID or a time, unless it is part of an address; or a file to write to."""
_MOST_DEPTH = 4


def is_of_library(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in _LIBRARIES


def texts(holder: Any, addresses_only: bool = False) -> dict[str, str]:
    """By attribute, without what changes from run to run. A credential's text is `CREDENTIAL`."""
    if is_of_library(type(holder)):
        return {}
    kinds = [kind for kind in reversed(type(holder).__mro__) if not is_of_library(kind)]
    constants = (item for kind in kinds for item in vars(kind).items())
    parts = {name: part for name, part in constants if not name.startswith("__")} | _parts(holder)
    for name in _PROPERTIES:
        with suppress(Exception):  # a property may raise anything
            parts[name] = getattr(holder, name)
    code = getattr(holder.run, "__code__", None)
    steps = dis.get_instructions(code) if code else ()
    noted = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return {
        path: text
        for name, part in parts.items()
        if name not in noted or _DEVICE.search(name) or is_credential(name, part)
        for path, text in _texts(name, part, addresses_only, _MOST_DEPTH)
    }


def _parts(holder: Any) -> dict[str, Any]:
    slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
    return {name: getattr(holder, name, None) for name in slots} | getattr(holder, "__dict__", {})


def _texts(path: str, value: Any, addresses_only: bool, depth: int) -> Iterator[tuple[str, str]]:
    names_device = _DEVICE.search(path)
    if is_credential(path, value) and not names_device:
        yield path, CREDENTIAL
    elif isinstance(value, str | os.PathLike | Enum) or (names_device and type(value) is int):
        if (text := redacted(str(value))) != str(value):
            yield f"{path} login", CREDENTIAL
        is_wanted = _ADDRESS.search(path) or not addresses_only
        if text and (names_device or (is_wanted and not _is_passing(path, text))):
            yield path, text
    elif depth:
        # Of a client and the like only addresses are read: the rest is its state.
        is_settings = isinstance(value, Mapping | tuple | SimpleNamespace) or is_dataclass(value)
        for name, part in _inner(value, bool(names_device)):
            yield from _texts(f"{path}_{name}", part, addresses_only or not is_settings, depth - 1)


def _inner(value: Any, names_device: bool) -> list[tuple[Any, Any]]:
    """Lists, and keys that hold a number, are taken for records of what has run."""
    if isinstance(value, BackendV2):
        return [("name", value.name)]
    is_code = callable(value) or isinstance(value, ModuleType | Logger)
    if is_code or isinstance(value, BaseSamplerV2) or is_of_library(type(value)):
        return []
    if isinstance(value, Mapping):
        return [item for item in [*value.items()] if not re.search(r"\d\d|^\d|\d$", str(item[0]))]
    if isinstance(value, tuple):
        return [*enumerate(value)]
    if isinstance(value, list):
        return [(f"{k}_name", item) for k, item in enumerate(value)] if names_device else []
    name = [("name", getattr(value, "name", None))] if names_device else []
    return [*_parts(value).items(), *name]


def _is_passing(path: str, text: str) -> bool:
    is_temporary = text.startswith(tempfile.gettempdir() + os.sep)
    is_named_so = _PASSING_NAME.search(path) and ("://" not in text or "last" in path)
    return bool(is_temporary or is_named_so or _PASSING_TEXT.search(text))
