"""A model file is an uncompressed zip: a manifest, beside the schema and arrays of skops."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from pickle import whichmodule  # type: ignore[attr-defined]
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import skops.io
from sklearn.base import BaseEstimator
from skops.io.exceptions import UnsupportedTypeException

import qkern
from qkern._utils.files import atomic_write
from qkern.persistence import trusted as listing
from qkern.persistence.consistency import InconsistentError
from qkern.persistence.migrations import FORMAT, RENAMED, migrate
from qkern.persistence.portable import portable

_MANIFEST, _SCHEMA = "manifest.json", "schema.json"
_REMEDY = (
    "Only listed classes and functions are known to load safely. If you vouch for others, your own "
    "or a library's, pass them as trusted=[...] to both save and load."
)
_NAMELESS = (
    "A file names a function, and holds no code. In place of a lambda, a partial or a method, "
    "define a function at the top of a module, and pass it as trusted=[...] to both save and load."
)


class ModelFileError(ValueError):
    """A file is damaged, foreign, or from a later qkern."""


def save(model: Any, path: str | os.PathLike[str], *, trusted: Iterable[type] = ()) -> None:
    """Write a model, kernel or Pipeline to one file. If that fails, an older file stays whole.

    A device is saved by name only, and a function given as `callback` or `scoring` is left out.
    `trusted` lists further classes and functions, such as a feature map of your own.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path; got {type(model).__name__} first.")
    own = {_path(kind): kind for kind in trusted}
    try:
        packed = ZipFile(io.BytesIO(skops.io.dumps(portable(model, [*own.values()]))))
    except (TypeError, AttributeError, RecursionError, UnsupportedTypeException) as error:
        raise TypeError(f"This model holds something that is not plain data: {error}") from error
    schema = json.loads(packed.read(_SCHEMA))
    for node in _nodes(schema):
        if (kind := listing.class_named(node["__class__"])) and _path(kind) == _name(node):
            node["__module__"] = listing.__name__
    if unlisted := _unlisted(schema, own):
        is_nameless = any(_name(node) in unlisted and _is_nameless(node) for node in _nodes(schema))
        remedy = _NAMELESS if is_nameless else _REMEDY
        raise TypeError(f"A model file cannot hold {', '.join(unlisted)}. {remedy}")
    manifest = {"format": FORMAT, "qkern": qkern.__version__, "model": type(model).__name__}
    content = _zipped(manifest, schema, packed)
    try:
        _read(ZipFile(content), path, own)
    except Exception as error:
        raise TypeError(f"A model file cannot hold this: it would not load ({error}).") from error
    with atomic_write(path) as file:
        file.write(content.getbuffer())


def load(path: str | os.PathLike[str], *, trusted: Iterable[type] = ()) -> Any:
    """Read what `save` wrote. Only listed types are built, and nothing in the file is run."""
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                model = _read(archive, path, {_path(kind): kind for kind in trusted})
            if not isinstance(model, BaseEstimator):
                raise TypeError("it holds no model")
        except ModelFileError:
            raise
        except InconsistentError as error:
            raise ModelFileError(
                f"{path} holds {error}. The file was edited or is damaged, and is not safe to use. "
                "Copy it again, or fit the model again."
            ) from error
        except Exception as error:  # each way of being damaged has an exception of its own
            raise ModelFileError(
                f"{path} is not a qkern model file, or it is damaged ({str(error)[:120]}). "
                "Copy it again, or fit the model again."
            ) from error
    return model


def _zipped(manifest: Any, schema: Any, arrays: ZipFile) -> io.BytesIO:
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        archive.writestr(_SCHEMA, json.dumps(schema, separators=(",", ":")))
        for name in arrays.namelist():
            if name not in (_MANIFEST, _SCHEMA):
                archive.writestr(name, arrays.read(name))
    return content


def _read(archive: ZipFile, path: Any, own: dict[str, type]) -> Any:
    is_format_1 = _checked_format(archive, path) == 1
    schema = json.loads(archive.read(_SCHEMA))
    former = [f"{listing.__name__}.{name}" for name in RENAMED if is_format_1]
    if unlisted := _unlisted(schema, [*own, *former]):
        raise ModelFileError(
            f"{path} holds {', '.join(map(repr, unlisted[:5]))}, which qkern does not "
            f"load. {_REMEDY}"
        )
    for node in list(_nodes(schema)):
        migrate(node, is_format_1, own.get(_name(node)))
    migrated = _zipped(None, schema, archive)
    return skops.io.load(migrated, trusted=sorted(set(map(_name, _nodes(schema)))))


def _checked_format(archive: ZipFile, path: Any) -> int:
    if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")  # and so could grow without bound
    if _MANIFEST not in archive.namelist():
        raise ValueError("it has no manifest")
    found = json.loads(archive.read(_MANIFEST))["format"]
    if type(found) is not int or found < 1:
        raise ValueError("its format has no number")
    if found > FORMAT:
        raise ModelFileError(
            f"{path} has format version {found}, and this qkern reads up to {FORMAT}. "
            "Upgrade qkern to open it."
        )
    return found


def _nodes(state: Any) -> Iterator[dict[str, Any]]:
    """Every entry of a schema that names a type."""
    pending = [state]
    while pending:
        state = pending.pop()
        if isinstance(state, dict):
            if isinstance(state.get("__loader__"), str):
                yield state
            pending += state.values()
        elif isinstance(state, list):
            pending += state


def _name(node: dict[str, Any]) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _is_nameless(node: dict[str, Any]) -> bool:
    return node["__class__"] == "<lambda>" or node["__loader__"] in ("PartialNode", "MethodNode")


def _path(kind: Any) -> str:
    # A ufunc may name no module. For anything else Python 3.14's search would import, or raise.
    module = getattr(kind, "__module__", None) or whichmodule(kind, kind.__name__)
    return f"{module}.{kind.__name__}"


def _unlisted(schema: Any, allowed: Iterable[str]) -> list[str]:
    return sorted(
        {_name(node) for node in _nodes(schema) if not listing.accepts(node)} - {*allowed}
    )
