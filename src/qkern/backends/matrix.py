"""Jobs for kernel matrices, which are filled tile by tile within the memory budget."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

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

if TYPE_CHECKING:
    from distributed import Client

Tile = tuple[slice, slice]
"""The rows and the columns of a block of the matrix."""
PreparedRows: TypeAlias = Any
"""Rows in whatever form one kind of job pairs them: quantum states, say, or plain features."""

SAMPLED_BLOCK_SIDE = 192
"""The side of the blocks in which a tile's shots are drawn, on threads.

Sides from 128 to 256 take the same time to within 7%. Larger blocks are slower.
"""
_TILE_SECONDS = 1.0
"""About the longest that a tile should take, so that progress shows. Not tuned."""
_AMPLE_ROWS = 768
"""The side of a tile that keeps one thread's matrix product efficient.

On 10 qubits, half or twice this side is within 6% of its time, and an eighth is 25% slower.
"""
_AMPLE_BYTES = 2**26
"""Prepared rows that take less than this are not worth cutting further. Not tuned."""
_STRIP_ENTRIES = 2**21
"""The entries of a strip of a streamed matrix, 17 MB.

Half or twice as many take the same time to within 15%.
"""
_TALL_STRIP_ENTRIES = 2**25
"""The entries of a strip if each strip must prepare all of Y again, which makes more memory worth
its cost."""
_LEAST_STRIP_ROWS = 64
"""The fewest rows in a strip. Not tuned: it keeps a strip a matrix product, however many columns
there are."""


class MatrixJob(Job[Array]):
    """The kernel matrix k(X, Y), or k(X, X) if Y is None.

    A subclass says how rows are prepared, and then paired. If `features` is given, it is a job that
    gives a row for each of X and then of Y, and those rows are paired in their place.
    """

    row_bytes: int = 0
    """Memory that one prepared row holds."""
    scratch_bytes: int = 0
    """Working memory beyond the prepared rows, whatever their number."""
    pair_seconds: float = 0.0
    """A rough time for one entry, which keeps tiles short enough to show progress."""
    longest_side: float = math.inf
    """The job's own limit on the side of a tile."""
    device: str = "cpu"
    """With "cuda", tiles are as large as memory allows, since a GPU mirrors them faster."""
    distributable: bool = True
    """Whether other processes may work on its tiles."""
    streams: bool = False
    """Whether it will be read in `blocks`, so that its plan need not count the whole matrix."""
    cache: dict[str, Any] | None = None
    """Where the caller lets it keep the prepared rows of Y, for a later job."""
    _gives_variances: bool = False

    def __init__(self, X: Array, Y: Array | None, features: Job[Array] | None = None) -> None:
        self.X = X
        self.Y = Y
        self.features = features

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.X if self.Y is None else self.Y)

    def prepare(self, rows: Array) -> PreparedRows:
        """Do the work that each row needs only once, whatever it is paired with. Here, none."""
        # A new view, since the same object on both sides would mean a symmetric tile.
        return np.require(rows, requirements=["C", "W"]).view()

    def prepare_columns(self, rows: Array) -> PreparedRows:
        """`prepare` for rows of Y, which a subclass may keep in `cache`."""
        return self.prepare(rows)

    @abstractmethod
    def pair(self, left: PreparedRows, right: PreparedRows, out: Array) -> None:
        """Fill `out[i, j]` with k(left_i, right_j). If `right is left`, it must be symmetric."""

    def pair_variances(self, left: PreparedRows, right: PreparedRows, out: Array) -> None:
        """Fill `out` with the variance that sampling gives each entry of `pair`."""
        out[:] = 0

    def circuits(self) -> Plan:
        """The plan of the circuits that it runs, to which `plan` adds the memory."""
        return Plan("classical", "this kernel runs no circuit")

    def plan(self) -> Plan:
        n_rows, n_columns = self.shape
        n_entries_held = n_rows * n_columns
        if self.streams:
            n_entries_held = min(n_entries_held, _STRIP_ENTRIES)
        result_bytes = 8 * n_entries_held
        if self.features is not None:
            plan = self.features.plan()
            return replace(plan, memory_bytes=plan.memory_bytes + result_bytes)
        n_distinct_rows = n_rows if self.Y is None else n_rows + n_columns
        n_prepared = min(n_distinct_rows, Tiler(self).capacity)
        peak = result_bytes + n_prepared * self.row_bytes + self.scratch_bytes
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
        X = job.X
        Y = X if job.Y is None else job.Y
        tiler = Tiler(job.for_rows(X, Y))
        holds_all_of_y = len(Y) + tiler.side <= tiler.capacity
        strip_entries = _STRIP_ENTRIES if holds_all_of_y else _TALL_STRIP_ENTRIES
        strips = spans(len(X), max(_LEAST_STRIP_ROWS, strip_entries // len(Y)))
        blocks: Iterator[Array]
        if tiler.client is None:
            blocks = (tiler.fill(X[rows], np.empty((len(X[rows]), len(Y)))) for rows in strips)
        else:
            blocks = cluster.run(tiler.client, (job.for_rows(X[rows], Y).run for rows in strips))
        with progress("Kernel rows", len(X)) as advance:
            for rows, block in zip(strips, blocks, strict=True):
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

    def for_rows(self, X: Array, Y: Array | None) -> Self:
        """The same job for some of its rows, or of its features if it has them."""
        job = copy(self)
        job.X = X
        job.Y = Y
        job.features = None
        return job

    def with_features(self) -> Self:
        """Run the job of the features, if there is one, and return the job that pairs them."""
        if self.features is None:
            return self
        of_x, of_y = np.split(self.features.run(), [len(self.X)])
        return self.for_rows(of_x, None if self.Y is None else of_y)


class Tiler:
    """Cuts a job into square tiles, and prepares each piece of rows as seldom as memory allows.

    As many pieces of Y as fit are held while the pieces of X stream past them. `capacity` is the
    number of prepared rows that the memory budget holds, and `side` is the longest side of a tile.
    """

    def __init__(self, job: MatrixJob, longest_side: float = math.inf) -> None:
        config = get_config()
        self.job = job
        self.client = config.client if job.distributable else None
        row_bytes = job.row_bytes if job.row_bytes else job.X[0].nbytes
        self.capacity = max(2, int((config.memory_budget - job.scratch_bytes) // row_bytes))

        limits = [self.capacity // 2, longest_side, job.longest_side]
        if job.pair_seconds > 0:
            limits.append(math.sqrt(_TILE_SECONDS / job.pair_seconds))
        if job.device != "cuda":  # beyond both of these, a larger tile only takes memory
            limits.append(max(_AMPLE_ROWS * math.sqrt(config.n_threads), _AMPLE_BYTES // row_bytes))
        self.side = max(1, int(min(limits)))

        self._held: dict[int, PreparedRows] = {}
        """Prepared pieces of Y by their first row, oldest first. They outlast a call of `fill`."""

    def fill(
        self,
        X: Array,
        out: Array,
        is_done: Callable[[Tile], bool] = lambda tile: False,
        on_done: Callable[[Tile], None] = lambda tile: None,
    ) -> Array:
        """Fill `out` with k(X, Y), but for the tiles that are already done, and return it."""
        side = self.side
        if self.client is not None:
            side = min(side, cluster.tile_side(self.client, out.size))
        row_spans = spans(out.shape[0], side)
        column_spans = spans(out.shape[1], side)
        # One piece's room is for X. If X is a single piece, no piece of Y is needed twice.
        most_held = 1 if len(row_spans) == 1 else max(1, self.capacity // side - 1)
        in_order = self._tiles_in_order(row_spans, column_spans, most_held)
        tiles = [tile for tile in in_order if not is_done(tile)]

        if self.client is None:
            filled = self._fill_locally(X, tiles, out, most_held)
        else:
            filled = self._fill_on_cluster(self.client, X, tiles, out)
        with progress("Kernel matrix", len(tiles)) as advance:
            for rows, columns in filled:
                if self.job.Y is None and rows != columns:
                    mirror(out, rows.start, rows.stop, columns.start, columns.stop)
                on_done((rows, columns))
                advance()
        return out

    def _tiles_in_order(
        self, row_spans: list[slice], column_spans: list[slice], most_held: int
    ) -> Iterator[Tile]:
        """All rows against the pieces of Y that are held together, then against the next such.

        A symmetric matrix has only the tiles on and above its diagonal.
        """
        is_symmetric = self.job.Y is None
        for first in range(0, len(column_spans), most_held):
            for rows in row_spans:
                for columns in column_spans[first : first + most_held]:
                    if not is_symmetric or rows.start <= columns.start:
                        yield rows, columns

    def _fill_locally(
        self, X: Array, tiles: list[Tile], out: Array, most_held: int
    ) -> Iterator[Tile]:
        """Compute each tile in this process, and yield it once it is in `out`."""
        job = self.job
        held = self._held
        Y = X if job.Y is None else job.Y
        pair = job.pair_variances if job._gives_variances else job.pair
        left = None
        rows_of_left = None
        for rows, columns in tiles:
            # A piece is freed before the next is prepared, to stay within the budget.
            if rows != rows_of_left:
                left = None
                rows_of_left = rows
            if columns.start not in held:
                if len(held) >= most_held:
                    oldest = next(iter(held))
                    del held[oldest]
                held[columns.start] = job.prepare_columns(Y[columns])
            if job.Y is None and rows.start in held:
                left = held[rows.start]
            elif left is None:
                left = job.prepare(X[rows])
            pair(left, held[columns.start], out[rows, columns])
            yield rows, columns

    def _fill_on_cluster(
        self, client: "Client", X: Array, tiles: list[Tile], out: Array
    ) -> Iterator[Tile]:
        """Send each tile to Dask as a job of its own, and yield it once it is in `out`."""
        tasks = (self._job_of_tile(X, tile).run for tile in tiles)
        for tile, values in zip(tiles, cluster.run(client, tasks), strict=True):
            out[tile] = values
            yield tile

    def _job_of_tile(self, X: Array, tile: Tile) -> MatrixJob:
        """A job that carries only this tile's rows. On the diagonal it is symmetric."""
        rows, columns = tile
        if self.job.Y is not None:
            return self.job.for_rows(X[rows], self.job.Y[columns])
        return self.job.for_rows(X[rows], None if rows == columns else X[columns])
