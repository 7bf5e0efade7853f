"""The files that a command names, checked once for all commands before any of them starts."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path

_OUTPUTS = {"out", "plot", "json", "report", "latex", "predictions"}
"""The options that name a file to write. Every other path is an input."""
_TABLES = {"file", "more", "test", "against"}
"""The inputs that are parsed as text and not as paths, as they may name a built-in data set."""


def check_paths(arguments: Mapping[str, object]) -> None:
    """Refuse an output that could not be written, or that would replace another of these files."""
    files_in_use, outputs = _inputs_and_outputs(arguments)
    for output in outputs:
        if _is_pipe_or_device(output):
            continue
        if any(_is_same_file(output, other) for other in files_in_use):
            raise ValueError(
                f"Writing {output} would overwrite another file of this command. Choose another "
                "name."
            )
        _require_writable(output)
        files_in_use.append(output)


def _inputs_and_outputs(arguments: Mapping[str, object]) -> tuple[list[Path], list[Path]]:
    """The paths that a command reads, and the paths that it writes."""
    inputs, outputs = [], []
    for name, value in _option_values(arguments):
        if isinstance(value, Path) and name in _OUTPUTS:
            outputs.append(value)
        elif isinstance(value, Path):
            inputs.append(value)
        elif isinstance(value, str) and name in _TABLES and Path(value).is_file():
            inputs.append(Path(value))
    return inputs, outputs


def _option_values(arguments: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Yield each option's name and value, also from groups of options and from repeated ones."""
    for name, value in arguments.items():
        if is_dataclass(value):
            yield from _option_values(vars(value))
        elif isinstance(value, tuple):
            for item in value:
                yield name, item
        else:
            yield name, value


def _is_pipe_or_device(path: Path) -> bool:
    """Whether this is something like /dev/stdout, where writing replaces nothing."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _require_writable(path: Path) -> None:
    """Refuse a folder, a store's file, and a path that the system would not let us write."""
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
    is_read_only = path.exists() and not os.access(path, os.W_OK)
    if is_read_only or not os.access(folder, os.W_OK):
        raise ValueError(f"Cannot write {path}: permission denied.")


def _is_same_file(path: Path, other: Path) -> bool:
    """Whether two paths lead to one file, through links too. Neither need exist yet."""
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()
