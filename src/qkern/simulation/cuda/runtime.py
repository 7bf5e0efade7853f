"""Finding the GPU, sharing out its memory, and launching kernels on it."""

import math
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.extras import import_extra
from qkern._utils.rows import Array
from qkern.simulation.tiles import fill_tiles

SIDE = 16
THREADS = SIDE * SIDE
TILE_BITS = 11
"""2**11 complex doubles are 32 kB, within the shared memory that every card gives a block."""
WIDEST = 64
"""The most entries of an environment. Each thread holds two."""
_STATES_SHARE = 0.4
_LONGEST_TILE = 4096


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
    """Copy each `compute(rows, columns)` into `out`. Some threads copy while others compute."""
    cuda = cupy().cuda
    device = cuda.runtime.getDevice()
    cuda.get_current_stream().synchronize()

    def fill(rows: slice, columns: slice, tile: Array) -> None:
        with cuda.Device(device), cuda.Stream.ptds:  # each thread has its own of both
            values = compute(rows, columns)
            # Copies to pinned memory are several times faster, and run beside the kernels.
            pinned = np.ndarray(tile.shape, values.dtype, cuda.alloc_pinned_memory(values.nbytes))
            tile[:] = values.get(out=pinned)

    # A tile passes through about five arrays of its size, on each thread.
    room = min(get_config().memory_budget, 0.1 * usable_bytes()) / (40 * get_config().n_threads)
    fill_tiles(out, symmetric, max(1, min(_LONGEST_TILE, math.isqrt(int(room)))), fill)
