"""Jobs for kernel matrices, which are filled tile by tile within the memory budget."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import require_memory
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_matmul, spans
from qkern.backends import cluster
from qkern.backends.jobs import Job
from qkern.backends.plan import Plan
from qkern.simulation.tiles import mirror

Tile = tuple[slice, slice]
_TILE_SECONDS = 1.0
_STRIP_ENTRIES = 2**21
# Beyond both of these, preparing more rows at once only takes memory.
_AMPLE_ROWS, _AMPLE_BYTES = 768, 2**26


class MatrixJob(Job[Array]):
    """k(X, Y), or k(X, X) if Y is None. A subclass says how rows are prepared, and then paired.

    `features` is a job that gives a row for each of X and then of Y, to take their place.
    """

    row_bytes: int = 0
    """Memory that one prepared row holds."""
    scratch_bytes: int = 0
    """Working memory beyond the prepared rows, whatever their number."""
    pair_seconds: float = 0.0
    """A rough time for one entry, which keeps tiles short enough to show progress."""
    longest_side: float = math.inf
    device: str = "cpu"
    """With "cuda", tiles are as large as memory allows, since a card mirrors them faster."""
    distributable: bool = True
    """Whether other processes may work on its tiles."""
    streams: bool = False
    """Whether it will be read in `blocks`, so that its plan need not count the whole matrix."""
    cache: dict[str, Any] | None = None
    """Where the caller lets it keep the prepared rows of Y, for a later job."""
    _gives_variances: bool = False

    def __init__(self, X: Array, Y: Array | None, features: Job[Array] | None = None) -> None:
        self.X, self.Y, self.features = X, Y, features

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.X if self.Y is None else self.Y)

    def prepare(self, rows: Array) -> Any:
        # A new view, since the same object on both sides would mean a symmetric tile.
        return np.require(rows, requirements=["C", "W"]).view()

    def prepare_columns(self, rows: Array) -> Any:
        return self.prepare(rows)

    @abstractmethod
    def pair(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out[i, j]` with k(left_i, right_j). If `right is left`, it must be symmetric."""

    def pair_variances(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out` with the variance that sampling gives each entry of `pair`."""
        out[:] = 0

    def circuits(self) -> Plan:
        """The plan, but for the memory."""
        return Plan("classical", "this kernel runs no circuit")

    def plan(self) -> Plan:
        n_rows, n_columns = self.shape
        n_entries = n_rows * n_columns
        result = 8 * (min(n_entries, _STRIP_ENTRIES) if self.streams else n_entries)
        if self.features:
            plan = self.features.plan()
            return replace(plan, memory_bytes=plan.memory_bytes + result)
        prepared = min(n_rows + (0 if self.Y is None else n_columns), Tiler(self).capacity)
        peak = result + prepared * self.row_bytes + self.scratch_bytes
        return replace(self.circuits(), memory_bytes=peak)

    def run(self) -> Array:
        require_memory(
            8 * math.prod(self.shape),
            f"A kernel matrix of {self.shape[0]:,} × {self.shape[1]:,} entries",
            "Write it to disk with kernel.to_file, or use landmarks: Nystroem, QuantumRidge or "
            "QuantumRidgeClassifier.",
        )
        job = self.with_features()
        return Tiler(job).fill(job.X, np.empty(self.shape))

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield `(rows, k(X[rows], Y))` in order, a few megabytes at a time."""
        job = self.with_features()
        X, Y = job.X, job.X if job.Y is None else job.Y
        tiler = Tiler(job.of(X, Y))
        # If Y must be prepared again for each strip, the strips are taller.
        entries = _STRIP_ENTRIES * (1 if len(Y) + tiler.side <= tiler.capacity else 16)
        row_spans = spans(len(X), max(64, entries // len(Y)))
        blocks: Iterator[Array]
        if tiler.client is None:
            blocks = (tiler.fill(X[r], np.empty((r.stop - r.start, len(Y)))) for r in row_spans)
        else:
            blocks = cluster.run(tiler.client, (job.of(X[rows], Y).run for rows in row_spans))
        with progress("Kernel rows", len(X)) as advance:
            for rows, block in zip(row_spans, blocks, strict=True):
                yield rows, block
                advance(len(block))

    def dot(self, weights: Array) -> Array:
        """The matrix times the weights, without ever holding the matrix."""
        out = np.empty((len(self.X), *np.shape(weights)[1:]))
        for rows, block in self.blocks():
            parallel_matmul(block, weights, out[rows])
        return out

    def variances(self) -> Self:
        """The job for the variance of each entry."""
        job = copy(self)
        job._gives_variances = True
        return job

    def of(self, X: Array, Y: Array | None) -> Self:
        """The same job for some of its rows."""
        job = copy(self)
        job.X, job.Y, job.features = X, Y, None
        return job

    def with_features(self) -> Self:
        if self.features is None:
            return self
        left, right = np.split(self.features.run(), [len(self.X)])
        return self.of(left, None if self.Y is None else right)


class Tiler:
    """Cuts a job into square tiles, and prepares each piece of rows as seldom as memory allows.

    As many pieces of Y as fit are held while the pieces of X stream past them.
    """

    def __init__(self, job: MatrixJob, longest_side: float = math.inf) -> None:
        self.job, self.Y = job, job.Y
        config, row_bytes = get_config(), job.row_bytes or job.X[0].nbytes
        self.client = config.client if job.distributable else None
        self.capacity = max(2, int((config.memory_budget - job.scratch_bytes) // row_bytes))
        by_time = math.sqrt(_TILE_SECONDS / max(job.pair_seconds, 1e-12))
        by_need = max(_AMPLE_ROWS * math.sqrt(config.n_threads), _AMPLE_BYTES // row_bytes)
        by_need = math.inf if job.device == "cuda" else by_need
        limits = self.capacity // 2, by_time, by_need, longest_side, job.longest_side
        self.side = max(1, int(min(limits)))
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
        job, held, Y = self.job, self._held, X if self.Y is None else self.Y
        pair = job.pair_variances if job._gives_variances else job.pair
        left, left_rows = None, None
        for rows, columns in tiles:
            # A piece is freed before the next is prepared, to stay within the budget.
            if rows != left_rows:
                left, left_rows = None, rows
            if columns.start not in held:
                if len(held) >= n_held:
                    del held[next(iter(held))]
                held[columns.start] = job.prepare_columns(Y[columns])
            if self.Y is None and rows.start in held:
                left = held[rows.start]
            elif left is None:
                left = job.prepare(X[rows])
            pair(left, held[columns.start], out[rows, columns])
            yield rows, columns

    def _away(self, X: Array, tiles: list[Tile], out: Array) -> Iterator[Tile]:
        Y = X if self.Y is None else self.Y
        jobs = (
            self.job.of(X[rows], None if self.Y is None and rows == columns else Y[columns]).run
            for rows, columns in tiles
        )
        for tile, values in zip(tiles, cluster.run(self.client, jobs), strict=True):
            out[tile] = values
            yield tile
