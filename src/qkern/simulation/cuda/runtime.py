"""Finding the GPU, sharing out its memory, and launching kernels on it."""

import math
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.config import get_config
from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.simulation.tiles import mirror

if TYPE_CHECKING:
    import cupy as cp

DeviceArray: TypeAlias = "cp.ndarray"
"""An array in the GPU's memory."""
ComputeTile = Callable[[slice, slice], DeviceArray]
"""Queues the work for some rows and columns of a matrix, and gives the array that will hold it."""

SIDE = 16
"""A block of threads covers SIDE × SIDE entries of a matrix."""
THREADS = SIDE * SIDE
"""The threads of every thread block. 256 is the customary size, which every GPU allows."""
TILE_BITS = 11
"""2**11 complex doubles take 36 kB, within the shared memory that every GPU gives a thread
block."""
_STATES_SHARE = 0.4
"""The share of the GPU for prepared states: under half, as products and permutations copy them."""
_PANEL_SHARE = 0.08
"""The share of the GPU for rows of the result. Twice that fits beside the states and copies."""
_STRIPS_PER_PANEL = 8
"""The fewest strips in a panel, as a strip passes through several arrays of its size. Not tuned."""
_STRIP_ROWS = 1024
"""cuBLAS is fastest on multiples of its own tiles."""
_COPY_BYTES = 2**23
"""The size of one copy from the GPU. Not tuned: larger copies are faster, but each thread pins
memory of this size."""
_COPY_BUDGET_PARTS = 4
"""The copies of all threads take at most a quarter of the memory budget."""


@cache
def cupy() -> ModuleType:
    """CuPy, once it is known to have a GPU."""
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
    """The CUDA source of all kernels."""
    return files(__package__).joinpath("kernels.cu").read_text(encoding="utf-8")


def definitions(dtype: DTypeLike) -> tuple[str, ...]:
    """The compiler's options that define the source's precision and sizes."""
    real = "double" if dtype == np.float64 else "float"
    sizes = {"THREADS": THREADS, "TILE_BITS": TILE_BITS, "SIDE": SIDE}
    return f"-DREAL={real}", *(f"-D{name}={value}" for name, value in sizes.items())


@cache
def _module(dtype: np.dtype) -> "cp.RawModule":
    """The kernels for one precision. CuPy compiles them on first use, and caches them on disk."""
    return cupy().RawModule(code=source(), options=definitions(dtype))


def launch(
    name: str, dtype: DTypeLike, n_blocks: int, *arguments: "DeviceArray | int | float"
) -> None:
    """Run a kernel of `kernels.cu`. Its arrays must be contiguous, and its numbers Python's own."""
    _module(np.dtype(dtype)).get_function(name)((n_blocks,), (THREADS,), arguments)


def blocks_for(n_threads: int) -> int:
    """The number of thread blocks that hold `n_threads` threads."""
    return math.ceil(n_threads / THREADS)


def blocks_over(tile: DeviceArray) -> int:
    """The number of thread blocks of SIDE × SIDE threads that cover a matrix."""
    return math.prod(math.ceil(length / SIDE) for length in tile.shape)


def upload(values: Array, dtype: DTypeLike | None = None) -> DeviceArray:
    """A contiguous copy of an array on the GPU."""
    return cupy().asarray(np.ascontiguousarray(values, dtype))


def usable_bytes() -> int:
    """The GPU's free memory, counting what CuPy already holds."""
    free, _ = cupy().cuda.runtime.memGetInfo()
    return int(free + cupy().get_default_memory_pool().total_bytes())


def as_budget_share(gpu_bytes: int) -> int:
    """Convert GPU memory to bytes of the memory budget, so that both are the same share.

    Prepared rows are counted in these bytes, and tiling then keeps them within the GPU's memory.
    """
    budget = math.ceil(get_config().memory_budget)
    room = int(_STATES_SHARE * usable_bytes())
    return -(-gpu_bytes * budget // room)  # rounded up, in integers, as it may outgrow a float


def fill_from_gpu(out: Array, symmetric: bool, compute: ComputeTile) -> None:
    """Fill `out` with the tiles `compute(rows, columns)`: only the upper ones, if it is symmetric.

    Strips of rows are queued on the GPU, and mirrored there into a panel of whole rows. So the
    GPU never waits for the host, whose threads each write one stretch of memory.
    """
    n_columns = out.shape[1]
    panel_height = int(_PANEL_SHARE * usable_bytes() / out[0].nbytes)
    strip_height = max(1, min(_STRIP_ROWS, panel_height // _STRIPS_PER_PANEL))
    for rows in spans(len(out), panel_height):
        first_column = rows.start if symmetric else 0
        target = out[rows, first_column:]
        panel = cupy().empty(target.shape, np.float64)
        done = []
        for top in range(rows.start, rows.stop, strip_height):
            strip = slice(top, min(top + strip_height, rows.stop))
            # The square on the diagonal is a tile of its own, as it takes less work.
            edges = sorted({top, strip.stop, n_columns}) if symmetric else [0, n_columns]
            for first, stop in pairwise(edges):
                tile = compute(strip, slice(first, stop))
                _place_tile(tile, panel, top - rows.start, first - first_column, symmetric)
            done.append(cupy().cuda.get_current_stream().record())
        _download(panel, done, strip_height, target)
        if symmetric and rows.stop < n_columns:
            mirror(out, rows.start, rows.stop, rows.stop, n_columns)


def _place_tile(
    tile: DeviceArray, panel: DeviceArray, top: int, left: int, symmetric: bool
) -> None:
    """Launch the copy of a tile into the panel, with its corner at row `top` and column `left`."""
    n_rows, n_columns = tile.shape
    height, width = panel.shape
    # place_tile(tile, n_rows, n_columns, panel, height, width, top, first, symmetric)
    launch(
        "place_tile",
        tile.dtype,
        blocks_over(tile),
        tile,
        n_rows,
        n_columns,
        panel,
        height,
        width,
        top,
        left,
        int(symmetric),
    )


def _download(
    panel: DeviceArray, done: "list[cp.cuda.Event]", strip_height: int, out: Array
) -> None:
    """Copy the panel on threads. Each event of `done` says that one more strip of it is whole."""
    cuda, config = cupy().cuda, get_config()
    stream = cuda.Stream(non_blocking=True)

    def copy(rows: slice) -> None:
        with panel.device:  # each thread has a current device of its own
            # Copies to pinned memory are several times faster, and run beside the kernels.
            pinned = np.ndarray(out[rows].shape, float, cuda.alloc_pinned_memory(out[rows].nbytes))
            done[(rows.stop - 1) // strip_height].synchronize()
            out[rows] = panel[rows].get(stream, out=pinned)

    copy_bytes = min(_COPY_BYTES, config.memory_budget / (_COPY_BUDGET_PARTS * config.n_threads))
    parallel_map(copy, spans(len(out), int(copy_bytes / out[0].nbytes)))
