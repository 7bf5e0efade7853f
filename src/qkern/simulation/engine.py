"""What an exact method of simulation provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, spans
from qkern.circuits.circuit import Circuit


class Engine(ABC):
    """Simulates circuits that share the operations of the sample that it was made from.

    Making one allocates nothing large, so its size and speed can be asked first.
    """

    method: str
    row_bytes: int
    """Memory that one prepared row holds."""
    scratch_bytes: int = 0
    """Working memory beyond the prepared rows, whatever their number."""

    @abstractmethod
    def seconds(self, n_states: int, n_pairs: int) -> float:
        """A rough time to prepare and pair so many states, good enough to choose a method."""

    @abstractmethod
    def prepare(self, circuit: Circuit) -> Any:
        """A state for each row, in the engine's own form."""

    @abstractmethod
    def fidelities(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out[i, j]` with |<left_i|right_j>|². If `right is left`, it is symmetric."""

    @abstractmethod
    def bloch_vectors(self, states: Any) -> Array:
        """<X>, <Y> and <Z> of each qubit: shape (rows, qubits, 3)."""


def fill_tiles(
    out: Array, symmetric: bool, side: int, fill: Callable[[slice, slice, Array], None]
) -> None:
    """Call `fill(rows, columns, out[rows, columns])` on threads, over tiles of about side².

    Of a symmetric matrix only the upper tiles are filled, and each is mirrored while in cache.
    Only the upper triangle of a tile on the diagonal is read.
    """
    from qkern.simulation.mirror import mirror

    if out.size > side**2:
        # On many cores, smaller tiles keep them all busy.
        share = out.size / (1 + symmetric) / get_config().n_threads
        side = min(side, max(64, math.isqrt(int(share)) + 1))
    row_spans = spans(out.shape[0], side)
    tallest = -(-out.shape[0] // len(row_spans))
    column_spans = row_spans if symmetric else spans(out.shape[1], side * (side // tallest))
    tiles = [
        (rows, columns)
        for index, rows in enumerate(row_spans)
        for columns in column_spans[index if symmetric else 0 :]
    ]

    def run(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        fill(rows, columns, out[rows, columns])
        if symmetric:
            mirror(out, rows.start, rows.stop, columns.start, columns.stop)

    # Diagonal tiles are half the work, so they come last and even out the threads.
    parallel_map(run, sorted(tiles, key=lambda tile: symmetric and tile[0] == tile[1]))
