"""Refusing work that memory cannot hold."""

from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import psutil

from qkern._utils.config import get_config

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ALWAYS_FITS_BYTES = 1e8
"""Less than this is never refused, which spares small calls the system calls. Not tuned."""
_USABLE_SHARE = 0.8
"""The share of the free memory that one result may take. Not tuned: the rest is headroom."""
_MOST_BLOCK_BYTES = 2**26
"""Not tuned: larger blocks take more memory, and smaller ones more calls from Python."""


class TooLargeError(MemoryError, ValueError):
    """A job was refused, before anything was allocated, because it cannot fit in memory."""


def format_bytes(n_bytes: float) -> str:
    """A size to three figures, in decimal units: "1.5 GB"."""
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB")):
        if n_bytes < 999.5 * 1000**power:  # anything larger would round to 1000
            return f"{n_bytes / 1000**power:.3g} {unit}"
    return f"{Decimal(n_bytes):.1e} bytes"  # 2**4096 overflows a float


def free_memory() -> int:
    """The bytes left on the machine, in its container and under `ulimit -v`: the least of them."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        free.append(int(_CONTAINER_LIMIT.read_text(encoding="ascii")) - used.rss)
    if hasattr(process, "rlimit"):  # Windows and macOS have none
        soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft_limit > 0:
            free.append(soft_limit - used.vms)
    return max(0, min(free))


def fits_in_memory(n_bytes: float) -> bool:
    """Whether the machine's free memory holds `n_bytes` more, whatever the budget."""
    return n_bytes < _ALWAYS_FITS_BYTES or n_bytes < _USABLE_SHARE * free_memory()


def rows_at_once(row_bytes: float) -> int:
    """The rows of a block that stays well inside the memory budget."""
    block_bytes = min(get_config().memory_budget / 2, _MOST_BLOCK_BYTES)
    return max(1, int(block_bytes // row_bytes))


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a result that the machine's free memory cannot hold."""
    if not fits_in_memory(n_bytes):
        free = format_bytes(free_memory())
        raise TooLargeError(f"{what} needs {format_bytes(n_bytes)}, and {free} is free. {remedy}")


def matrix_fits(n_rows: int) -> bool:
    """Whether to hold a Gram matrix whole: up to twice the memory budget, if that much is free."""
    n_bytes = 8 * n_rows**2
    return n_bytes <= 2 * get_config().memory_budget and fits_in_memory(n_bytes)
