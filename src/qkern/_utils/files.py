"""Writing files so that neither a failure nor a second writer spoils them."""

import gc
import os
import secrets
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# A virus scanner or an indexer holds a new file for a moment, and seldom for a second.
_PAUSES_SECONDS = (0.01, 0.1, 0.3, 0.6)


def move_into_place(draft: Path, target: Path) -> None:
    """Rename a draft over its target, waiting briefly if either is in use.

    Windows raises PermissionError while any program has one of them open or memory-mapped.
    """
    for pause in _PAUSES_SECONDS:
        with suppress(PermissionError):
            draft.replace(target)
            return
        gc.collect()  # the holder may be an array of ours that only garbage refers to
        time.sleep(pause)
    draft.replace(target)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has succeeded."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        move_into_place(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):  # there is none left after a success
            draft.chmod(stat.S_IWRITE)  # Windows deletes no read-only file
        _remove(draft)


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Wait until no other thread or process holds this file. Death releases it.

    The lock is SQLite's, which works on every system.
    """
    while True:  # in short waits, so that Ctrl-C gets through
        opened = _identity(path)
        with closing(sqlite3.connect(path, timeout=0.25)) as database:
            try:
                database.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                continue
            if not opened or opened != _identity(path):  # it is new, or its holder has removed it
                continue
            try:
                yield
            finally:
                # The file must go while it is held, or the next holder's could be removed.
                # Windows refuses that, but it also refuses to remove the next holder's.
                if not _remove(path):
                    database.close()
                    _remove(path)
            return


def _remove(path: Path) -> bool:
    """Delete a file if the system allows it, and say whether it is gone."""
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def _identity(path: Path) -> tuple[int, int] | None:
    """What tells a file from a later one of the same name. None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, PermissionError):  # Windows denies access to one that is going
        return None
    return status.st_ino, status.st_ctime_ns
