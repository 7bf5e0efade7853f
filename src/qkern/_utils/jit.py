"""The one way that loops are compiled, and the only use of Numba's private names."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.cpython.unsafe import numbers
from numba.extending import is_jitted

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
# Entry points for other callers, and reference counts, would add a third to the time to compile.
_OPTIONS |= {"no_cfunc_wrapper": True}
_HELPER: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
OPERATOR_OPTIONS: Any = {"forceinline": True, "no_cfunc_wrapper": True}
trailing_zeros: Any = numbers.trailing_zeros


def _source_digest() -> str:
    """A digest of the whole package, since a loop may take helpers and constants from any file."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].glob("**/*.py")):
        with suppress(FileNotFoundError):  # an editor's lock file is a link to nothing
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


# Taken at import, so that a process which outlives an upgrade keeps the old digest.
_SOURCE = _source_digest()


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    # Numba checks only the date and size of the function's own file. It names the cached code
    # after the function, so with the digest in that name, any change to the source makes it miss.
    function.__qualname__ += f"_{_SOURCE}"
    try:
        loop = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(function, **_OPTIONS)
    if is_jitted(loop):  # NUMBA_DISABLE_JIT leaves the plain function
        _remove_stale_code(loop.stats.cache_path)
    return loop


@cache
def _remove_stale_code(folder: str) -> None:
    """Neither pip nor Numba deletes the code of other sources, so it would pile up."""
    for file in Path(folder).glob("*.nb[ic]"):
        if _SOURCE not in file.name:
            with suppress(OSError):  # another process came first, or another user owns it
                file.unlink()


def inlined(function: Callable[..., Any]) -> Any:
    """A small `subroutine`, which LLVM merges into its callers."""
    return numba.njit(function, forceinline=True, **_HELPER)


def subroutine(function: Callable[..., Any]) -> Any:
    """A helper of compiled loops. It counts no references, so it can make or return no array."""
    return numba.njit(function, **_HELPER)
