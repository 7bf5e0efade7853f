"""Cholesky factors in place. SciPy's Python wrappers hold the GIL, and its C ones do not."""

import ctypes
from functools import cache
from typing import Any

from numba.extending import get_cython_function_address

from qkern._utils.rows import Array


def factor(matrix: Array) -> bool:
    """Put L in the lower triangle of a symmetric matrix. False if it is not positive definite."""
    return _call("potrf", matrix)


def invert(root: Array) -> bool:
    """Turn that L into the lower triangle of the matrix's inverse."""
    return _call("potri", root)


def _call(name: str, matrix: Array) -> bool:
    if not matrix.flags.c_contiguous or matrix.shape != (len(matrix),) * 2:
        raise ValueError(f"{name} needs a square matrix in C order; got shape {matrix.shape}.")
    side, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    routine = _routine({"f": "s", "d": "d"}[matrix.dtype.char] + name)
    routine(b"U", side, matrix.ctypes.data, side, ctypes.byref(status))  # Fortran's upper triangle
    return not status.value


@cache
def _routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)
