"""Completing a symmetric matrix."""

from qkern._utils.jit import compiled
from qkern._utils.rows import Array


@compiled
def mirror(out: Array, top: int, bottom: int, left: int, right: int) -> None:
    """Copy the entries of a tile that lie above the diagonal to their places below it."""
    for column in range(left, right):
        for row in range(top, min(bottom, column)):
            out[column, row] = out[row, column]
