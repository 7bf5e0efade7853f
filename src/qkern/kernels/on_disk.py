"""Kernel matrices in memory-mapped files, which resume after a kill."""

import errno
import json
import os
from pathlib import Path

import numpy as np

from qkern._utils.files import atomic_write, lock
from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob, Tile, Tiler

_LONGEST_SIDE = 4096


def write(path: Path, fingerprint: str, job: MatrixJob) -> Array:
    """Write the job's matrix. A second writer of the same path waits for the first."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a .npy file.")
    if not os.access(path.parent.resolve(strict=True), os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    with lock(path.with_name(f"{path.name}.lock")):
        return _fill(path, fingerprint, job.with_features())


def _fill(path: Path, fingerprint: str, job: MatrixJob) -> Array:
    """Fill a draft beside `path`, noting each tile once it is on disk, then put it in place.

    The draft is named by the fingerprint of the kernel and rows, so no other job can resume it.
    """
    draft = path.with_name(f"{path.name}.{fingerprint[:16]}.partial")
    journal = draft.with_suffix(".tiles")
    if draft.exists() and journal.exists():
        done, out = json.loads(journal.read_bytes()), np.lib.format.open_memmap(draft, "r+")
    else:
        journal.unlink(missing_ok=True)
        done, out = [], _create(draft, job.shape)

    def is_done(tile: Tile) -> bool:
        rows, columns = tile
        return any(
            top <= rows.start
            and rows.stop <= bottom
            and left <= columns.start
            and columns.stop <= right
            for top, bottom, left, right in done
        )

    def on_done(tile: Tile) -> None:
        out.flush()
        done.append([edge for span in tile for edge in (span.start, span.stop)])
        with atomic_write(journal) as file:
            file.write(json.dumps(done).encode())

    Tiler(job, _LONGEST_SIDE).fill(job.X, np.asarray(out), is_done, on_done)
    draft.replace(path)
    journal.unlink(missing_ok=True)
    return np.load(path, mmap_mode="r")


def _create(draft: Path, shape: tuple[int, int]) -> np.memmap:
    try:
        out = np.lib.format.open_memmap(draft, "w+", np.float64, shape)
        # A full disk is an error now, but would be a crash when a sparse page is first written.
        if hasattr(os, "posix_fallocate"):
            with draft.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
    except OSError as error:
        draft.unlink(missing_ok=True)
        error.filename = error.filename or str(draft)
        raise
    return out
