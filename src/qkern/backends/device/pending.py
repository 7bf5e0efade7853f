"""The distinct circuits behind a request, and which of them are still to be measured."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.store import DIGEST_BYTES, Store, digest
from qkern.backends.requests import Request, overlap
from qkern.backends.sampling import rounded
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import to_device_gates


@dataclass(frozen=True)
class Experiment:
    """Everything about a measurement but its angles.

    One of more shots than a device takes at once is made of several of these, its pieces.
    """

    compiled: Compiled
    digest: bytes
    notes: dict[str, str]
    """What the store should remember of it."""

    def key(self, one: bytes, other: bytes) -> bytes:
        """K(x, y) and K(y, x) are one measurement, so the lower digest always comes first."""
        return self.digest + (one + other if one < other else other + one)


class Stored(NamedTuple):
    packed: list[bytes]
    dates: list[str]


def row_digests(circuit: Circuit) -> list[bytes]:
    return [digest(row.tobytes()) for row in rounded(circuit.angles).astype("<f8", copy=False)]


def joined(store: Store, pieces: list[Experiment], pairs: list[tuple[bytes, bytes]]) -> Stored:
    """The counts of each pair of rows over all pieces, and the date of the first."""
    first, *others = (store.results([piece.key(*pair) for pair in pairs]) for piece in pieces)
    for other in others:
        first = [(a[0] + b[0], min(a[1], b[1])) for a, b in zip(first, other, strict=True)]
    return Stored([packed for packed, _ in first], [date for _, date in first])


class PendingCircuits:
    """Distinct rows are numbered in the order of their digests. A circuit is a pair a ≤ b of them.

    A row that runs alone is the pair (a, a). The pairs are counted, and never all listed at once.
    """

    def __init__(self, experiment: Experiment, request: Request) -> None:
        self.experiment, self._mirrored = experiment, request.mirrored
        circuit = request.encode(request.X)
        digests = row_digests(circuit)
        row_of = {row_digest: row for row, row_digest in enumerate(digests)}
        self._digests = sorted(row_of)
        self._rows = circuit[[row_of[row_digest] for row_digest in self._digests]]
        self._number = {row_digest: n for n, row_digest in enumerate(self._digests)}
        numbers = np.array([self._number[row_digest] for row_digest in digests])
        self._alone, self._left, self._right = (
            np.bincount(numbers[rows], minlength=len(row_of)) > 0
            for rows in (request.alone, request.left, request.right)
        )
        self._both = self._left & self._right
        self._known = np.zeros(0, np.int64)

    def content(self) -> bytes:
        """A digest of all its circuits, whether or not they are measured."""
        masks = (mask.tobytes() for mask in (self._alone, self._left, self._right))
        return digest(b"".join([self.experiment.digest, *self._digests, *masks]))

    def mark_known(self, keys: Iterable[bytes]) -> None:
        """Say which keys of this experiment need no measuring."""
        number, size = self._number.get, DIGEST_BYTES
        pairs = ((number(key[size:-size], -1), number(key[-size:], -1)) for key in keys)
        a, b = np.fromiter((pair for pair in pairs if min(pair) >= 0), (np.int64, 2)).T
        paired = self._left[a] & self._right[b] | self._left[b] & self._right[a]
        self._known = np.unique(self._code(a, b)[paired | (a == b) & self._alone[a]])

    def n_missing(self) -> int:
        n_left, n_right, n_both = (int(m.sum()) for m in (self._left, self._right, self._both))
        n_pairs = n_left * n_right - n_both * (n_both - 1) // 2
        return n_pairs + int((self._alone & ~self._both).sum()) - len(self._known)

    def missing(self) -> Iterator[tuple[int, int]]:
        alone, right = np.flatnonzero(self._alone & ~self._both), np.flatnonzero(self._right)
        yield from self._unknown(alone, alone)
        for row in np.flatnonzero(self._left):
            partners = right[~(self._both[row] & self._both[right] & (right < row))]
            yield from self._unknown(np.minimum(row, partners), np.maximum(row, partners))

    def keys(self, pairs: Iterable[tuple[int, int]]) -> list[bytes]:
        return [self.experiment.key(self._digests[a], self._digests[b]) for a, b in pairs]

    def values(self, pairs: list[tuple[int, int]]) -> Array:
        """The compiled circuit's parameters for each pair."""
        a, b = np.array(pairs).T
        circuit = overlap(self._rows[a], self._rows[b]) if self._mirrored else self._rows[a]
        return to_device_gates(circuit).angles[:, self.experiment.compiled.columns]

    def _code(self, a: Array, b: Array) -> Array:
        return a * len(self._digests) + b

    def _unknown(self, a: Array, b: Array) -> Iterator[tuple[int, int]]:
        codes = self._code(a, b)
        new = self._known.searchsorted(codes) == self._known.searchsorted(codes, "right")
        return zip(a[new].tolist(), b[new].tolist(), strict=True)
