"""A model file is an uncompressed zip: a manifest, beside the schema and arrays of skops."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import skops.io
from sklearn.base import BaseEstimator

from qkern._utils.files import atomic_write
from qkern.persistence import trusted as listing
from qkern.persistence.portable import portable

FORMAT = 1
_MANIFEST, _SCHEMA = "manifest.json", "schema.json"
_REMEDY = "If it is your own class, pass trusted=[the class] to both save and load."


class ModelFileError(ValueError):
    """A file is damaged, foreign, or from a later qkern."""


def save(model: Any, path: str | os.PathLike[str], *, trusted: Iterable[type] = ()) -> None:
    """Write a model, kernel or Pipeline to one file. If that fails, an older file stays whole.

    A device is saved by name only, and callbacks are left out. `trusted` lists your own classes,
    such as a feature map.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path; got {type(model).__name__} first.")
    try:
        packed = ZipFile(io.BytesIO(skops.io.dumps(portable(model))))
    except (TypeError, AttributeError, skops.io.exceptions.UnsupportedTypeException) as error:
        raise TypeError(f"This model holds something that is not plain data: {error}") from error
    schema = json.loads(packed.read(_SCHEMA))
    for node in _nodes(schema):
        if node["__module__"].startswith("qkern.") and node["__class__"] in listing.HOMES:
            node["__module__"] = listing.__name__
    if unlisted := _unlisted(schema, trusted):
        raise TypeError(f"A model file cannot hold {', '.join(unlisted)}. {_REMEDY}")
    manifest = {"format": FORMAT, "qkern": version("qkern"), "model": type(model).__name__}
    with atomic_write(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        archive.writestr(_SCHEMA, json.dumps(schema, separators=(",", ":")))
        for name in packed.namelist():
            if name != _SCHEMA:
                archive.writestr(name, packed.read(name))


def load(path: str | os.PathLike[str], *, trusted: Iterable[type] = ()) -> Any:
    """Read what `save` wrote. Only listed types are built, and nothing in the file is run."""
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                schema = _checked_schema(archive, path)
            if unlisted := _unlisted(schema, trusted):
                raise ModelFileError(
                    f"{path} holds {', '.join(map(repr, unlisted[:5]))}, which qkern does not "
                    f"load. {_REMEDY}"
                )
            model = skops.io.load(file, trusted=sorted(set(map(_name, _nodes(schema)))))
            if not isinstance(model, BaseEstimator):
                raise TypeError("it holds no model")
        except ModelFileError:
            raise
        except Exception as error:  # each way of being damaged has an exception of its own
            raise ModelFileError(
                f"{path} is not a qkern model file, or it is damaged ({str(error)[:120]}). "
                "Copy it again, or fit the model again."
            ) from error
    return model


def _checked_schema(archive: ZipFile, path: Any) -> Any:
    members = archive.infolist()
    if any(member.compress_type != ZIP_STORED for member in members):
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
    return json.loads(archive.read(_SCHEMA))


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


def _unlisted(schema: Any, trusted: Iterable[type]) -> list[str]:
    own = {f"{kind.__module__}.{kind.__name__}" for kind in trusted}
    return sorted(
        {
            _name(node)
            for node in _nodes(schema)
            if _name(node) not in own and not listing.accepts(node)
        }
    )
