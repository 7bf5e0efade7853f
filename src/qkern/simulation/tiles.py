"""Filling a matrix tile by tile, and completing a symmetric one."""

import math
from collections.abc import Callable
from itertools import combinations, product

from qkern._utils.config import get_config
from qkern._utils.jit import compiled
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans

Tile = tuple[slice, slice]
"""The rows and the columns of a part of a matrix."""

# Not tuned: smaller tasks spread the work more evenly, but each must be handed to a thread.
_MOST_UNTHREADED_ROWS = 16
_LEAST_SIDE = 64


@compiled
def mirror(out: Array, top: int, bottom: int, left: int, right: int) -> None:
    """Copy the entries of a tile that lie above the diagonal to their places below it."""
    for column in range(left, right):
        for row in range(top, min(bottom, column)):
            out[column, row] = out[row, column]


def fill_tiles(
    out: Array, symmetric: bool, side: int, fill: Callable[[slice, slice, Array], None]
) -> None:
    """Call `fill(rows, columns, out[rows, columns])` on threads, over tiles of about side².

    Of a symmetric matrix only the upper tiles are filled, and each is mirrored while in cache.
    Only the upper triangle of a tile on the diagonal is read.
    """
    n_rows, n_columns = out.shape
    if out.size > side**2:
        # On many cores, smaller tiles keep them all busy.
        n_entries = out.size / 2 if symmetric else out.size
        side_for_one_each = math.isqrt(int(n_entries / get_config().n_threads)) + 1
        side = min(side, max(_LEAST_SIDE, side_for_one_each))
    elif not symmetric and n_rows <= _MOST_UNTHREADED_ROWS:
        fill(slice(0, n_rows), slice(0, n_columns), out)
        return

    def run(tile: Tile) -> None:
        rows, columns = tile
        fill(rows, columns, out[rows, columns])
        if symmetric:
            mirror(out, rows.start, rows.stop, columns.start, columns.stop)

    tiles = _upper_tiles(n_rows, side) if symmetric else _all_tiles(n_rows, n_columns, side)
    parallel_map(run, tiles)


def _upper_tiles(n_rows: int, side: int) -> list[Tile]:
    """The tiles of an upper triangle.

    The diagonal ones are half the work, so they come last and even out the threads.
    """
    parts = spans(n_rows, side)
    return [*combinations(parts, 2), *((part, part) for part in parts)]


def _all_tiles(n_rows: int, n_columns: int, side: int) -> list[Tile]:
    """The tiles of a whole matrix. With few rows they are wider, so they still hold about side²."""
    row_spans = spans(n_rows, side)
    tallest = math.ceil(n_rows / len(row_spans))
    column_spans = spans(n_columns, side * (side // tallest))
    return list(product(row_spans, column_spans))
