"""The texts in a user's own sampler or device that may say where its jobs go.

Two samplers of one class may send their jobs to different machines, and a store must not give the
results of one to the other. So their names and addresses are part of their identity. Texts that
change from run to run are left out, or every run would pay for its circuits again.
"""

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

from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2

from qkern.backends.device.redaction import is_credential, redacted

CREDENTIAL = "a credential"
"""What stands in place of a credential's text."""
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
"""The names that are read even if they are properties, which `vars` does not list."""
_DEVICE_ATTRIBUTE = re.compile(
    rf"(^|_)({'|'.join(_DEVICE_WORDS)})(_+(name|id|arn|index))?$", re.IGNORECASE
)
_ADDRESS_ATTRIBUTE = re.compile(r"(^|_)(name|arn|url|host|endpoint|region)$", re.IGNORECASE)
_TRANSIENT_ATTRIBUTE = re.compile(
    r"(^|_)(job|task|session|request|trace|tag|log|logger|logfile|cache|history|last|status|"
    r"time|timestamp|date|created|started|expiry|expires|pid|run_id)s?(_|$)",
    re.IGNORECASE,
)
_TRANSIENT_TEXT = re.compile(
    r"^[^/]*([0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d\d:\d\d:\d\d)|\.(log|txt|csv|jsonl)$"
)
"""A UUID or a time, unless it is part of an address; or a file to write to."""
_NUMBERED_KEY = re.compile(r"\d\d|^\d|\d$")
_MOST_DEPTH = 4
"""How many objects down the search goes. Not tuned: it reaches `client.config.url` and ends
any cycle. Another value would change some identities, and so hide their stored results."""


def is_library_class(kind: type) -> bool:
    """Whether a class comes from Qiskit or a known provider, and not from the user."""
    package = str(kind.__module__).partition(".")[0]
    return package in _LIBRARIES


def identifying_texts(
    holder: BaseSamplerV2 | BackendV2, addresses_only: bool = False
) -> dict[str, str]:
    """The lasting texts in a user's sampler or device, by the path of attributes to each.

    A credential's text is `CREDENTIAL`. With `addresses_only`, a text counts only if its attribute
    is named like an address or a device.
    """
    if is_library_class(type(holder)):
        return {}
    attributes = _class_attributes(type(holder)) | _instance_attributes(holder)
    for name in _PROPERTIES:
        with suppress(Exception):  # a property may raise anything
            attributes[name] = getattr(holder, name)

    assigned_by_run = _assigned_by_run(holder)
    texts: dict[str, str] = {}
    for name, value in attributes.items():
        is_vital = _DEVICE_ATTRIBUTE.search(name) or is_credential(name, value)
        if is_vital or name not in assigned_by_run:
            texts.update(_texts_in(value, name, addresses_only, _MOST_DEPTH))
    return texts


def _class_attributes(kind: type) -> dict[str, object]:
    """The attributes that a class and those of its bases that the user wrote define."""
    attributes: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        if not is_library_class(base):
            attributes.update(vars(base))
    return {name: value for name, value in attributes.items() if not name.startswith("__")}


def _instance_attributes(holder: object) -> dict[str, object]:
    """An object's own attributes, whether in `__slots__` or in `__dict__`."""
    attributes: dict[str, object] = {}
    for kind in type(holder).__mro__:
        for name in vars(kind).get("__slots__", ()):
            attributes[name] = getattr(holder, name, None)
    return attributes | getattr(holder, "__dict__", {})


def _assigned_by_run(holder: BaseSamplerV2 | BackendV2) -> set[str]:
    """The attributes that the `run` method assigns to, which so change with each job."""
    code = getattr(holder.run, "__code__", None)
    if code is None:
        return set()
    return {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}


def _texts_in(
    value: object, path: str, addresses_only: bool, depth: int
) -> Iterator[tuple[str, str]]:
    """The identifying texts in the value at `path`, down to `depth` levels, each with its path."""
    names_device = bool(_DEVICE_ATTRIBUTE.search(path))
    is_text = isinstance(value, str | os.PathLike | Enum)
    is_device_number = names_device and type(value) is int

    if is_credential(path, value) and not names_device:
        yield path, CREDENTIAL
    elif is_text or is_device_number:
        text = redacted(str(value))
        if text != str(value):
            yield f"{path} login", CREDENTIAL
        is_wanted = not addresses_only or _ADDRESS_ATTRIBUTE.search(path)
        if text and (names_device or (is_wanted and not _is_transient(path, text))):
            yield path, text
    elif depth > 0:
        # Of a client and the like only addresses are read: the rest is its state.
        is_settings = isinstance(value, Mapping | tuple | SimpleNamespace) or is_dataclass(value)
        for name, child in _children(value, names_device):
            yield from _texts_in(
                child, f"{path}_{name}", addresses_only or not is_settings, depth - 1
            )


def _children(value: object, names_device: bool) -> list[tuple[object, object]]:
    """The named parts of a value that are worth searching for texts.

    Lists, and entries with numbered keys, are taken for records of what has run, and left out. But
    if the value's own attribute `names_device`, a list is one of devices.
    """
    if isinstance(value, BackendV2):
        return [("name", value.name)]
    is_code = callable(value) or isinstance(value, ModuleType | Logger)
    if is_code or isinstance(value, BaseSamplerV2) or is_library_class(type(value)):
        return []
    if isinstance(value, Mapping):
        entries = list(value.items())  # at once, as another thread may be adding to it
        return [(key, item) for key, item in entries if not _NUMBERED_KEY.search(str(key))]
    if isinstance(value, tuple):
        return list(enumerate(value))
    if isinstance(value, list):
        if not names_device:
            return []
        return [(f"{index}_name", item) for index, item in enumerate(value)]
    children: list[tuple[object, object]] = list(_instance_attributes(value).items())
    if names_device:
        children.append(("name", getattr(value, "name", None)))
    return children


def _is_transient(path: str, text: str) -> bool:
    """Whether a text is likely to differ in the next run, as a job's id or a log file does."""
    if text.startswith(tempfile.gettempdir() + os.sep) or _TRANSIENT_TEXT.search(text):
        return True
    # `job_url` is a lasting address in spite of its name, and `last_url` is not.
    is_lasting_url = "://" in text and "last" not in path
    return bool(_TRANSIENT_ATTRIBUTE.search(path)) and not is_lasting_url
