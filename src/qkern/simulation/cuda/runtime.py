"""Finding the GPU, sharing out its memory, and launching kernels on it."""

import math
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.simulation.tiles import mirror

SIDE = 16
THREADS = SIDE * SIDE
TILE_BITS = 11
"""2**11 complex doubles take 36 kB, within the shared memory that every card gives a block."""
WIDEST = 64
"""The most entries of an environment. Each thread holds two."""
_STATES_SHARE, _PANEL_SHARE = 0.4, 0.08
_STRIP_ROWS = 1024
"""cuBLAS is fastest on multiples of its own tiles."""
_COPY_BYTES = 2**23


@cache
def cupy() -> Any:
    """CuPy, once it is known to have a card."""
    module = import_extra("cupy", "gpu")
    try:
        module.cuda.runtime.getDeviceCount()
    except module.cuda.runtime.CUDARuntimeError as error:
        raise ValueError(
            f'device="cuda" needs an NVIDIA GPU and its driver, and CUDA found none ({error}). '
            'Check that nvidia-smi lists one, or use device="cpu".'
        ) from error
    return module


def source() -> str:
    return files(__package__).joinpath("kernels.cu").read_text(encoding="utf-8")


def definitions(dtype: Any) -> tuple[str, ...]:
    real = "double" if dtype == np.float64 else "float"
    sizes = {"THREADS": THREADS, "TILE_BITS": TILE_BITS, "SIDE": SIDE, "WIDEST": WIDEST}
    return f"-DREAL={real}", *(f"-D{name}={value}" for name, value in sizes.items())


@cache
def _module(dtype: np.dtype) -> Any:
    return cupy().RawModule(code=source(), options=definitions(dtype))


def launch(name: str, dtype: Any, n_blocks: int, *arguments: Any) -> None:
    """Run a kernel. Its arrays must be contiguous, and its numbers Python's own."""
    _module(np.dtype(dtype)).get_function(name)((n_blocks,), (THREADS,), arguments)


def blocks_for(n_threads: int) -> int:
    return -(-n_threads // THREADS)


def blocks_over(tile: Any) -> int:
    """The blocks of SIDE × SIDE threads that cover a matrix."""
    return math.prod(-(-length // SIDE) for length in tile.shape)


def upload(values: Array, dtype: Any = None) -> Any:
    return cupy().asarray(np.ascontiguousarray(values, dtype))


def usable_bytes() -> int:
    """The card's free memory, counting what CuPy already holds."""
    free, _ = cupy().cuda.runtime.memGetInfo()
    return int(free + cupy().get_default_memory_pool().total_bytes())


def as_budget_share(card_bytes: int) -> int:
    """The bytes that take the same share of the memory budget as these do of the card.

    Prepared rows are counted so, and tiling then keeps them within the card's memory. They get
    under half of it, as products and permutations need copies.
    """
    return -(
        -card_bytes * math.ceil(get_config().memory_budget) // int(_STATES_SHARE * usable_bytes())
    )


def fill_from_card(out: Array, symmetric: bool, compute: Callable[[slice, slice], Any]) -> None:
    """Fill `out` with the tiles `compute(rows, columns)`: only the upper ones, if it is symmetric.

    Strips of rows are queued on the card, and mirrored there into a panel of whole rows. So the
    card never waits for the host, whose threads each write one stretch of memory.
    """
    n_columns, height = out.shape[1], int(_PANEL_SHARE * usable_bytes() / out[0].nbytes)
    # A strip passes through several arrays of its size.
    step = max(1, min(_STRIP_ROWS, height // 8))
    for rows in spans(len(out), height):
        target = out[rows, rows.start * symmetric :]
        panel, done = cupy().empty(target.shape, np.float64), []
        for top in range(rows.start, rows.stop, step):
            strip = slice(top, min(top + step, rows.stop))
            edges = sorted({top, strip.stop, n_columns}) if symmetric else [0, n_columns]
            for first, stop in pairwise(edges):
                tile = compute(strip, slice(first, stop))
                place = top - rows.start, first - rows.start * symmetric, int(symmetric)
                arguments = tile, *tile.shape, panel, *panel.shape, *place
                launch("place_tile", tile.dtype, blocks_over(tile), *arguments)
            done.append(cupy().cuda.get_current_stream().record())
        _download(panel, done, step, target)
        if symmetric and rows.stop < n_columns:
            mirror(out, rows.start, rows.stop, rows.stop, n_columns)


def _download(panel: Any, done: list[Any], step: int, out: Array) -> None:
    """Copy the panel on threads. Each event of `done` says that `step` more rows are whole."""
    cuda, config = cupy().cuda, get_config()
    stream = cuda.Stream(non_blocking=True)

    def copy(rows: slice) -> None:
        with panel.device:  # each thread has a current device of its own
            # Copies to pinned memory are several times faster, and run beside the kernels.
            pinned = np.ndarray(out[rows].shape, float, cuda.alloc_pinned_memory(out[rows].nbytes))
            done[(rows.stop - 1) // step].synchronize()
            out[rows] = panel[rows].get(stream, out=pinned)

    most = min(_COPY_BYTES, config.memory_budget / (4 * config.n_threads))
    parallel_map(copy, spans(len(out), int(most / out[0].nbytes)))
