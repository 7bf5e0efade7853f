"""Printing, and the files that commands write."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from qkern._utils.files import atomic_write
from qkern._utils.wording import printable


def echo(*lines: object, err: bool = False) -> None:
    """Print plain text: to standard error if `err`, so that it stays out of piped results."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        text = printable(str(line)).encode(encoding, "backslashreplace").decode(encoding)
        print(text, file=stream, flush=True)


def open_output(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """The file at `path`, replaced only once it is whole, or else standard output."""
    return nullcontext(sys.stdout.buffer) if path is None else atomic_write(path)
