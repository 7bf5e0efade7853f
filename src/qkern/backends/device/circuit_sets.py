"""The distinct circuits behind a request, and which of them are still to be measured."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.store import DIGEST_BYTES, Store, StoredCounts, digest
from qkern.backends.requests import Request, overlap
from qkern.backends.row_keys import rounded
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import to_device_gates

RowPair = tuple[int, int]
"""One circuit of a `CircuitSet`: the numbers of its two rows, the lower first."""


@dataclass(frozen=True)
class Experiment:
    """Everything about a measurement but its angles.

    A measurement of more shots than a device takes at once is split into *shot batches*, each of
    which is an experiment of its own.
    """

    compiled: Compiled
    digest: bytes
    notes: dict[str, str]
    """What the store should remember of it, by subject."""

    def key(self, row: bytes, other_row: bytes) -> bytes:
        """The store's key for the circuit of two rows, which are given by their digests.

        K(x, y) and K(y, x) are one measurement, so the lower digest always comes first.
        """
        if row < other_row:
            return self.digest + row + other_row
        return self.digest + other_row + row


def row_digests(circuit: Circuit) -> list[bytes]:
    """A digest of each row's angles, which is the same on every machine."""
    angles = rounded(circuit.angles).astype("<f8", copy=False)
    return [digest(row.tobytes()) for row in angles]


def pooled_counts(
    store: Store, shot_batches: list[Experiment], pairs: list[tuple[bytes, bytes]]
) -> list[StoredCounts]:
    """For each pair of row digests, the counts of all shot batches, with the earliest date."""
    pooled, *other_batches = (
        store.results([shot_batch.key(*pair) for pair in pairs]) for shot_batch in shot_batches
    )
    for results in other_batches:
        pooled = [
            (packed + more_packed, min(date, other_date))
            for (packed, date), (more_packed, other_date) in zip(pooled, results, strict=True)
        ]
    return pooled


class CircuitSet:
    """The distinct circuits that a request needs of one experiment, and which are still missing.

    Distinct rows are numbered in the order of their digests. A circuit is a pair a ≤ b of them, and
    a row that runs alone is the pair (a, a). The pairs are counted, and never all listed at once.
    """

    def __init__(self, experiment: Experiment, request: Request) -> None:
        self.experiment = experiment
        self._mirrored = request.mirrored

        circuit = request.encode(request.X)
        digests = row_digests(circuit)
        row_in_request = {row_digest: row for row, row_digest in enumerate(digests)}
        self._digests = sorted(row_in_request)
        self._rows = circuit[[row_in_request[row_digest] for row_digest in self._digests]]
        self._number_of = {row_digest: number for number, row_digest in enumerate(self._digests)}
        numbers = np.array([self._number_of[row_digest] for row_digest in digests])

        def among(rows: slice) -> Array:
            """Whether each distinct row is among these rows of the request."""
            return np.bincount(numbers[rows], minlength=len(self._digests)) > 0

        self._is_alone = among(request.alone)
        self._is_left = among(request.left)
        self._is_right = among(request.right)
        self._on_both_sides = self._is_left & self._is_right
        # A row on both sides is paired with itself, which is the circuit of that row alone.
        self._only_alone = self._is_alone & ~self._on_both_sides
        self._known_codes = np.zeros(0, np.int64)

    def content_digest(self) -> bytes:
        """A digest of all its circuits, whether or not they are measured."""
        masks = [mask.tobytes() for mask in (self._is_alone, self._is_left, self._is_right)]
        return digest(b"".join([self.experiment.digest, *self._digests, *masks]))

    def mark_known(self, keys: Iterable[bytes]) -> None:
        """Take these keys of the experiment as all that need no measuring."""
        a, b = np.fromiter(self._pairs_of_own_rows(keys), dtype=(np.int64, 2)).T
        is_paired = (self._is_left[a] & self._is_right[b]) | (self._is_left[b] & self._is_right[a])
        is_alone = (a == b) & self._is_alone[a]
        self._known_codes = np.unique(self._codes(a, b)[is_paired | is_alone])

    def n_missing(self) -> int:
        """The number of circuits that are not marked as known."""
        n_ordered_pairs = int(self._is_left.sum()) * int(self._is_right.sum())
        n_both = int(self._on_both_sides.sum())
        n_counted_twice = n_both * (n_both - 1) // 2
        n_circuits = n_ordered_pairs - n_counted_twice + int(self._only_alone.sum())
        return n_circuits - len(self._known_codes)

    def missing(self) -> Iterator[RowPair]:
        """Each circuit that is not marked as known, once."""
        alone = np.flatnonzero(self._only_alone)
        yield from self._unknown(alone, alone)
        right = np.flatnonzero(self._is_right)
        for row in np.flatnonzero(self._is_left):
            came_earlier = self._on_both_sides[row] & self._on_both_sides[right] & (right < row)
            partners = right[~came_earlier]
            yield from self._unknown(np.minimum(row, partners), np.maximum(row, partners))

    def keys(self, pairs: Iterable[RowPair]) -> list[bytes]:
        """The store's key for each of these circuits."""
        return [self.experiment.key(self._digests[a], self._digests[b]) for a, b in pairs]

    def parameter_values(self, pairs: list[RowPair]) -> Array:
        """The values of the compiled circuit's parameters, with a row for each of these pairs."""
        a, b = np.array(pairs).T
        circuit = self._rows[a]
        if self._mirrored:
            circuit = overlap(circuit, self._rows[b])
        return to_device_gates(circuit).angles[:, self.experiment.compiled.columns]

    def _pairs_of_own_rows(self, keys: Iterable[bytes]) -> Iterator[RowPair]:
        """The pair in each key, leaving out the keys with a row that this request lacks."""
        for key in keys:
            a = self._number_of.get(key[DIGEST_BYTES:-DIGEST_BYTES])
            b = self._number_of.get(key[-DIGEST_BYTES:])
            if a is not None and b is not None:
                yield a, b

    def _codes(self, a: Array, b: Array) -> Array:
        """One integer for each pair, so that pairs can be sorted and searched."""
        return a * len(self._digests) + b

    def _unknown(self, a: Array, b: Array) -> Iterator[RowPair]:
        """The pairs among (a[k], b[k]) that are not marked as known."""
        codes = self._codes(a, b)
        known = self._known_codes
        is_absent = known.searchsorted(codes, "left") == known.searchsorted(codes, "right")
        return zip(a[is_absent].tolist(), b[is_absent].tolist(), strict=True)
