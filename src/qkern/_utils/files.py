"""Writing files so that neither a failure nor a second writer spoils them."""

import gc
import os
import secrets
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PAUSES_SECONDS = (0.01, 0.1, 0.3, 0.6)
"""The waits for a file that is in use. Not tuned: they add up to a second, and a virus scanner or
an indexer seldom holds a new file for longer."""
_DRAFT_STEM_CHARACTERS = 64
"""How much of a file's name its draft repeats. Not tuned: it leaves room for the rest of the
draft's name, as file systems allow 255 bytes."""
_LOCK_WAIT_SECONDS = 0.25
"""How long SQLite waits for a lock at a time. Not tuned: Ctrl-C gets through only between."""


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
    draft = target.with_name(f".{target.name[:_DRAFT_STEM_CHARACTERS]}.{secrets.token_hex(4)}.tmp")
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
        # The user knows the path that they gave, and not the draft's.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):  # there is none left after a success
            draft.chmod(stat.S_IWRITE)  # Windows deletes no read-only file
        _remove(draft)


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Hold the lock at this path against other threads and processes. Death releases it.

    The lock is an exclusive transaction on an empty SQLite file, which works on every system. The
    file is removed afterwards. Every release of qkern must take the same kind of lock, or two of
    them that share a store could send the same circuits at once.
    """
    database = None
    while database is None:
        database = _try_lock(path)
    try:
        yield
    finally:
        # The file must go while it is held, or the next holder's could be removed.
        # Windows refuses that, but it also refuses to remove the next holder's.
        try:
            is_removed = _remove(path)
        finally:
            database.close()
        if not is_removed:
            _remove(path)


def _try_lock(path: Path) -> sqlite3.Connection | None:
    """A connection that holds the lock at this path, or None if it has to be tried again."""
    before = _identity(path)
    with ExitStack() as unless_held:
        database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS)
        unless_held.callback(database.close)
        try:
            database.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return None
        # The last holder may have removed the file meanwhile, and a lock on that one excludes
        # nobody. Of a file that did not exist before, this cannot be told.
        if before is None or before != _identity(path):
            return None
        unless_held.pop_all()
        return database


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
