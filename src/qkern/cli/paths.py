"""The files that a command names, checked once for all commands before any of them starts."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

_OUTPUTS = {"out", "plot", "json", "report", "latex", "predictions"}
"""The options that name a file to write. Every other path is an input."""
_TABLES = {"file", "more", "test", "against"}
"""Inputs that are text, as they may also name a built-in data set."""


def check_paths(arguments: Mapping[str, Any]) -> None:
    """Refuse an output that could not be written, or that would replace another file."""
    outputs, taken = [], []
    for name, value in _flattened(arguments):
        if name in _OUTPUTS and isinstance(value, Path):
            outputs.append(value)
        elif isinstance(value, Path) or (name in _TABLES and value and Path(value).is_file()):
            taken.append(Path(value))
    for path in outputs:
        if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device
            continue
        if any(_same(path, other) for other in taken):
            raise ValueError(
                f"Writing {path} would overwrite another file of this command. Choose another name."
            )
        _require_writable(path)
        taken.append(path)


def _flattened(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value with its option's name, also from groups of options and repeated ones."""
    for name, value in arguments.items():
        if is_dataclass(value):
            yield from _flattened(vars(value))
        elif isinstance(value, tuple):
            yield from ((name, each) for each in value)
        else:
            yield name, value


def _require_writable(path: Path) -> None:
    from qkern.backends.device.store import FILE_NAME

    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file to write.")
    # A saved model names its store itself, so this cannot rest on --store.
    if path.resolve().name.lower().startswith(FILE_NAME):  # SQLite's journals too
        raise ValueError(
            f"Writing {path} could overwrite a store of measured results. Choose another name."
        )
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"Cannot write {path}: permission denied.")


def _same(path: Path, other: Path) -> bool:
    both_exist = path.exists() and other.exists()
    return path.samefile(other) if both_exist else path.resolve() == other.resolve()
