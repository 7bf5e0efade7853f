"""A model file is an uncompressed zip: a manifest, beside the schema and arrays of skops."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from pickle import whichmodule  # type: ignore[attr-defined]
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import skops.io
from sklearn.base import BaseEstimator
from skops.io.exceptions import UnsupportedTypeException

import qkern
from qkern._utils.files import atomic_write
from qkern.persistence import trusted as allowlist
from qkern.persistence.consistency import InconsistentError
from qkern.persistence.migrations import FORMAT, RENAMED
from qkern.persistence.portable import portable
from qkern.persistence.restoring import prepare_node
from qkern.persistence.trusted import SchemaNode

_MANIFEST = "manifest.json"
_SCHEMA = "schema.json"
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


def save(
    model: BaseEstimator, path: str | os.PathLike[str], *, trusted: Iterable[type] = ()
) -> None:
    """Write a model, kernel or Pipeline to one file. If that fails, an older file stays whole.

    A device is saved by name only, and a function given as `callback` or `scoring` is left out.
    `trusted` lists further classes and functions, such as a feature map of your own.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path; got {type(model).__name__} first.")
    users_types = _by_full_name(trusted)
    try:
        dumped = ZipFile(io.BytesIO(skops.io.dumps(portable(model, list(users_types.values())))))
    except (TypeError, AttributeError, RecursionError, UnsupportedTypeException) as error:
        raise TypeError(f"This model holds something that is not plain data: {error}") from error
    schema = json.loads(dumped.read(_SCHEMA))
    _give_stable_modules(schema)
    _refuse_unlisted(schema, users_types)
    manifest = {"format": FORMAT, "qkern": qkern.__version__, "model": type(model).__name__}
    content = _zipped(manifest, schema, dumped)
    try:
        _read(ZipFile(content), path, users_types)
    except Exception as error:
        raise TypeError(f"A model file cannot hold this: it would not load ({error}).") from error
    with atomic_write(path) as file:
        file.write(content.getbuffer())


def load(path: str | os.PathLike[str], *, trusted: Iterable[type] = ()) -> Any:
    """Read what `save` wrote. Only listed types are built, and nothing in the file is run."""
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                model = _read(archive, path, _by_full_name(trusted))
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


def _give_stable_modules(schema: SchemaNode) -> None:
    """Name qkern's classes as those of `trusted.py`, so that moving them breaks no file."""
    for node in _nodes(schema):
        kind = allowlist.class_named(node["__class__"])
        if kind is not None and _full_name(kind) == _type_name(node):
            node["__module__"] = allowlist.__name__


def _refuse_unlisted(schema: SchemaNode, users_types: Iterable[str]) -> None:
    """Refuse to save a type that `load` would not build."""
    unlisted = _unlisted(schema, users_types)
    if not unlisted:
        return
    refused_nodes = (node for node in _nodes(schema) if _type_name(node) in unlisted)
    remedy = _NAMELESS if any(map(_is_nameless, refused_nodes)) else _REMEDY
    raise TypeError(f"A model file cannot hold {', '.join(unlisted)}. {remedy}")


def _zipped(manifest: object, schema: SchemaNode, arrays: ZipFile) -> io.BytesIO:
    """A model file in memory, with this manifest and schema, and the arrays of another zip."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        archive.writestr(_SCHEMA, json.dumps(schema, separators=(",", ":")))
        for name in arrays.namelist():
            if name not in (_MANIFEST, _SCHEMA):
                archive.writestr(name, arrays.read(name))
    return content


def _read(archive: ZipFile, path: str | os.PathLike[str], users_types: dict[str, type]) -> object:
    """Check that a file names only listed types, and then have skops build its objects."""
    is_format_1 = _checked_format(archive, path) == 1
    schema = json.loads(archive.read(_SCHEMA))
    also_allowed = list(users_types)
    if is_format_1:
        also_allowed += [f"{allowlist.__name__}.{name}" for name in RENAMED]
    if unlisted := _unlisted(schema, also_allowed):
        raise ModelFileError(
            f"{path} holds {', '.join(map(repr, unlisted[:5]))}, which qkern does not "
            f"load. {_REMEDY}"
        )
    for node in list(_nodes(schema)):  # a list, as preparing a node adds others
        prepare_node(node, is_format_1, users_types.get(_type_name(node)))
    checked_types = sorted({_type_name(node) for node in _nodes(schema)})
    return skops.io.load(_zipped(None, schema, archive), trusted=checked_types)


def _checked_format(archive: ZipFile, path: str | os.PathLike[str]) -> int:
    """The number of a file's format, if it is a model file that this qkern can read."""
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


def _nodes(schema: SchemaNode) -> Iterator[SchemaNode]:
    """Every entry of a schema that names a type."""
    pending: list[object] = [schema]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            if isinstance(item.get("__loader__"), str):
                yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def _type_name(node: SchemaNode) -> str:
    """The module and name of an entry's type, as in "numpy.ndarray"."""
    return f"{node['__module__']}.{node['__class__']}"


def _is_nameless(node: SchemaNode) -> bool:
    """Whether an entry is a function that cannot be imported by its name."""
    return node["__class__"] == "<lambda>" or node["__loader__"] in ("PartialNode", "MethodNode")


def _full_name(kind: Callable[..., object]) -> str:
    """The module and name of a class or a function, as a schema has them."""
    # A ufunc may name no module. For anything else Python 3.14's search would import, or raise.
    module = getattr(kind, "__module__", None) or whichmodule(kind, kind.__name__)
    return f"{module}.{kind.__name__}"


def _by_full_name(kinds: Iterable[type]) -> dict[str, type]:
    return {_full_name(kind): kind for kind in kinds}


def _unlisted(schema: SchemaNode, also_allowed: Iterable[str]) -> list[str]:
    """The full names of a schema's types that neither `trusted.py` nor the caller allows."""
    refused = {_type_name(node) for node in _nodes(schema) if not allowlist.accepts(node)}
    return sorted(refused.difference(also_allowed))
