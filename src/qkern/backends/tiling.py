"""Filling kernel matrices tile by tile, within the memory budget."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import require_memory
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends import cluster
from qkern.backends.base import Pairing
from qkern.simulation.mirror import mirror

Tile = tuple[slice, slice]
_TILE_SECONDS = 1.0
_STRIP_ENTRIES = 2**21
# Beyond both of these, preparing more rows at once only takes memory.
_AMPLE_ROWS, _AMPLE_BYTES = 768, 2**26


def matrix(pairing: Pairing, X: Array, Y: Array | None) -> Array:
    """The whole matrix, of X against Y or against itself."""
    shape = len(X), len(X if Y is None else Y)
    require_memory(
        8 * math.prod(shape),
        f"A kernel matrix of {shape[0]:,} × {shape[1]:,} entries",
        "Write it to disk with kernel.to_file, or use landmarks: Nystroem, QuantumRidge or "
        "QuantumRidgeClassifier.",
    )
    out = np.empty(shape)
    Tiler(pairing, Y).fill(X, out)
    return out


def strips(pairing: Pairing, X: Array, Y: Array) -> Iterator[tuple[slice, Array]]:
    """Yield `(rows, k(X[rows], Y))` in order."""
    tiler = Tiler(pairing, Y, recurring=True)
    # If Y must be prepared again for each strip, the strips are taller.
    entries = _STRIP_ENTRIES * (1 if len(Y) + tiler.side <= tiler.capacity else 16)
    row_spans = spans(len(X), max(64, entries // len(Y)))
    blocks: Iterator[Array]
    if tiler.client is None:
        blocks = (tiler.fill(X[r], np.empty((r.stop - r.start, len(Y)))) for r in row_spans)
    else:
        blocks = cluster.run(tiler.client, matrix, ((pairing, X[r], Y) for r in row_spans))
    with progress("Kernel rows", len(X)) as advance:
        for rows, block in zip(row_spans, blocks, strict=True):
            yield rows, block
            advance(len(block))


def peak_bytes(pairing: Pairing, X: Array, Y: Array | None) -> int:
    """The memory that `matrix` takes: its result, the prepared rows and the scratch space."""
    n_columns = len(X if Y is None else Y)
    prepared = min(len(X) + (0 if Y is None else n_columns), Tiler(pairing, Y).capacity)
    return 8 * len(X) * n_columns + prepared * pairing.row_bytes + pairing.scratch_bytes


class Tiler:
    """Cuts a job into square tiles, and prepares each piece of rows as seldom as memory allows.

    As many pieces of Y as fit are held while the pieces of X stream past them.
    """

    def __init__(
        self,
        pairing: Pairing,
        Y: Array | None,
        longest_side: float = math.inf,
        recurring: bool = False,
    ) -> None:
        self.pairing, self.Y = pairing, Y
        config, row_bytes = get_config(), max(1, pairing.row_bytes)
        self.client = config.client if pairing.distributable else None
        self.capacity = max(2, int((config.memory_budget - pairing.scratch_bytes) // row_bytes))
        by_time = math.sqrt(_TILE_SECONDS / max(pairing.pair_seconds, 1e-12))
        by_need = max(_AMPLE_ROWS * math.sqrt(config.n_threads), _AMPLE_BYTES // row_bytes)
        self.side = max(1, int(min(self.capacity // 2, by_time, by_need, longest_side)))
        self._prepare_held = pairing.prepare_recurring if recurring else pairing.prepare
        self._held: dict[int, Any] = {}

    def fill(
        self,
        X: Array,
        out: Array,
        is_done: Callable[[Tile], bool] = lambda tile: False,
        on_done: Callable[[Tile], None] = lambda tile: None,
    ) -> Array:
        """Fill `out` with k(X, Y), but for the tiles that are already done."""
        side = self.side if self.client is None else min(self.side, cluster.side(self.client, out))
        row_spans, column_spans = (spans(length, side) for length in out.shape)
        n_held = 1 if len(row_spans) == 1 else max(1, self.capacity // side - 1)
        panels = [column_spans[k : k + n_held] for k in range(0, len(column_spans), n_held)]
        tiles = [
            (rows, columns)
            for panel in panels
            for rows in row_spans
            for columns in panel
            if (self.Y is not None or rows.start <= columns.start) and not is_done((rows, columns))
        ]
        filled = (
            self._here(X, tiles, out, n_held) if self.client is None else self._away(X, tiles, out)
        )
        with progress("Kernel matrix", len(tiles)) as advance:
            for rows, columns in filled:
                if self.Y is None and rows != columns:
                    mirror(out, rows.start, rows.stop, columns.start, columns.stop)
                on_done((rows, columns))
                advance()
        return out

    def _here(self, X: Array, tiles: list[Tile], out: Array, n_held: int) -> Iterator[Tile]:
        pairing, held, Y = self.pairing, self._held, X if self.Y is None else self.Y
        left, left_rows = None, None
        for rows, columns in tiles:
            # A piece is freed before the next is prepared, to stay within the budget.
            if rows != left_rows:
                left, left_rows = None, rows
            if columns.start not in held:
                if len(held) >= n_held:
                    del held[next(iter(held))]
                held[columns.start] = self._prepare_held(Y[columns])
            if self.Y is None and rows.start in held:
                left = held[rows.start]
            elif left is None:
                left = pairing.prepare(X[rows])
            pairing.pair(left, held[columns.start], out[rows, columns])
            yield rows, columns

    def _away(self, X: Array, tiles: list[Tile], out: Array) -> Iterator[Tile]:
        Y = X if self.Y is None else self.Y
        jobs = (
            (self.pairing, X[rows], None if self.Y is None and rows == columns else Y[columns])
            for rows, columns in tiles
        )
        for tile, values in zip(tiles, cluster.run(self.client, matrix, jobs), strict=True):
            out[tile] = values
            yield tile
