"""BLAS and LAPACK in place. SciPy's Python wrappers hold the GIL, and its C ones do not."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from qkern._utils.rows import Array

_TRIANGLE = b"U"
"""Fortran reads a C matrix transposed, so its upper triangle is our lower one."""
_PREFIX_OF_DTYPE = {"f": "s", "d": "d"}
"""A routine's first letter, by NumPy's letter for single and for double precision."""


def factor(matrix: Array) -> bool:
    """Put the Cholesky factor L of a symmetric matrix in its lower triangle.

    Returns False if the matrix is not positive definite.
    """
    return _call_in_place("potrf", matrix)


def invert(root: Array) -> bool:
    """Turn the L that `factor` left into the lower triangle of the matrix's inverse."""
    return _call_in_place("potri", root)


def add_product(rows: Array, sums: Array) -> None:
    """Add rowsᵀ·rows to the lower triangle of `sums`, a matrix of doubles in C order."""
    rows = np.ascontiguousarray(rows, float)
    n_rows, n_columns = rows.shape
    if not sums.flags.c_contiguous or sums.dtype != float or sums.shape != (n_columns, n_columns):
        raise ValueError(f"Rows of shape {rows.shape} need a square matrix; got {sums.shape}.")
    count = ctypes.byref(ctypes.c_int(n_rows))
    side = ctypes.byref(ctypes.c_int(n_columns))
    one = ctypes.byref(ctypes.c_double(1))
    # dsyrk(uplo, trans, n, k, alpha, A, lda, beta, C, ldc) sets C to alpha·A·Aᵀ + beta·C.
    dsyrk = _routine("blas", "dsyrk", n_arguments=10)
    dsyrk(_TRIANGLE, b"N", side, count, one, rows.ctypes.data, side, one, sums.ctypes.data, side)


def _call_in_place(name: str, matrix: Array) -> bool:
    """Run a LAPACK routine of the form (uplo, n, A, lda, info). Return whether it succeeded."""
    if not matrix.flags.c_contiguous or matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"{name} needs a square matrix in C order; got shape {matrix.shape}.")
    side = ctypes.byref(ctypes.c_int(len(matrix)))
    status = ctypes.c_int()
    routine = _routine("lapack", _PREFIX_OF_DTYPE[matrix.dtype.char] + name, n_arguments=5)
    routine(_TRIANGLE, side, matrix.ctypes.data, side, ctypes.byref(status))
    return status.value == 0


@cache
def _routine(library: str, name: str, n_arguments: int) -> Callable[..., None]:
    """A routine of SciPy's "blas" or "lapack", as a C function that takes only pointers."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)
    return signature(address)
