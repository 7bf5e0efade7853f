"""Printing, and the files that commands write."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from qkern._utils.files import atomic_write
from qkern._utils.wording import printable


def echo(*lines: str, err: bool = False) -> None:
    """Print plain text: to standard error if `err`, so that it stays out of piped results."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        text = printable(line).encode(encoding, "backslashreplace").decode(encoding)
        print(text, file=stream, flush=True)


def check_outputs(*outputs: Path | None, inputs: list[str | Path | None]) -> None:
    """Refuse, before any long work, what could not be written or would replace another file."""
    taken = [Path(name) for name in inputs if name and Path(name).is_file()]
    for path in filter(None, outputs):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and not path.is_file():  # a pipe or a device
            continue
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"Cannot write {path}: permission denied.")
        if any(_same(path, other) for other in taken):
            raise ValueError(
                f"Writing {path} would overwrite another file of this command. Choose another name."
            )
        taken.append(path)


def _same(path: Path, other: Path) -> bool:
    both_exist = path.exists() and other.exists()
    return path.samefile(other) if both_exist else path.resolve() == other.resolve()


def open_output(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """The file at `path`, replaced only once it is whole, or else standard output."""
    return nullcontext(sys.stdout.buffer) if path is None else atomic_write(path)
