"""Kernel matrices in memory-mapped files, which resume after a kill."""

import errno
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from qkern._utils.files import atomic_write, lock, move_into_place
from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob, Tile, Tiler

_LONGEST_TILE_SIDE = 4096
"""Such a tile takes 128 MB. Not tuned: it trades the work that a kill loses against the cost
of flushing the file after each tile."""


def write(path: Path, fingerprint: str, job: MatrixJob) -> Array:
    """Write the job's matrix. A second writer of the same path waits for the first."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a .npy file.")
    if not os.access(path.parent.resolve(strict=True), os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    # The draft is named by the fingerprint of the kernel and rows, so no other job can resume it.
    draft = path.with_name(f"{path.name}.{fingerprint[:16]}.partial")
    journal = draft.with_suffix(".tiles")
    with lock(path.with_name(f"{path.name}.lock")):
        _fill(draft, journal, job.with_features())
        try:
            move_into_place(draft, path)
        except PermissionError as error:
            raise PermissionError(
                f"The matrix is finished, but {path} cannot be replaced. Windows refuses while it "
                "is in use: by an array that to_file or np.load returned, by the traceback of an "
                "interrupted call, or by another program. Delete that array or close that program, "
                f"and repeat the call. It takes the matrix from {draft.name}."
            ) from error
        journal.unlink(missing_ok=True)
        return np.load(path, mmap_mode="r")


def _fill(draft: Path, journal: Path, job: MatrixJob) -> None:
    """Compute the tiles that the draft lacks, noting each in the journal once it is on disk.

    The draft is mapped only during this call, as Windows renames no file that is mapped.
    """
    if draft.exists() and journal.exists():
        done = json.loads(journal.read_bytes())
    else:
        journal.unlink(missing_ok=True)
        _create(draft, job.shape)
        done = []
    out = np.lib.format.open_memmap(draft, "r+")

    def is_done(tile: Tile) -> bool:
        rows, columns = tile
        # An earlier run may have had another memory budget, and so other tiles.
        return any(
            _lies_within(rows, top, bottom) and _lies_within(columns, left, right)
            for top, bottom, left, right in done
        )

    def on_done(tile: Tile) -> None:
        out.flush()
        rows, columns = tile
        done.append([rows.start, rows.stop, columns.start, columns.stop])
        with atomic_write(journal) as file:
            file.write(json.dumps(done).encode())

    Tiler(job, _LONGEST_TILE_SIDE).fill(job.X, np.asarray(out), is_done, on_done)


def _lies_within(span: slice, start: int, stop: int) -> bool:
    return start <= span.start and span.stop <= stop


def _create(draft: Path, shape: tuple[int, int]) -> None:
    """Make a .npy file of zeros, or leave none."""
    try:
        np.lib.format.open_memmap(draft, "w+", np.float64, shape)
        _claim_space(draft)
    except OSError as error:
        with suppress(OSError):  # the first error is the one to report
            draft.unlink()
        error.filename = error.filename or str(draft)
        raise


def _claim_space(draft: Path) -> None:
    """Reserve the file's room on disk, so that a full disk is an error here.

    Otherwise it would be a crash, when a page of the sparse file is first written.
    """
    size = draft.stat().st_size
    if hasattr(os, "posix_fallocate"):
        with draft.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, size)
    # Windows claimed the space as the file grew. On macOS it can only be looked for.
    elif sys.platform != "win32" and shutil.disk_usage(draft.parent).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
