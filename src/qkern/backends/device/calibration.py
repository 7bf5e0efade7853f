"""Readout errors drift, so a result is corrected by the calibration of its own time."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.device import counts
from qkern.backends.device.pending import Experiment, PendingCircuits, joined, row_digests
from qkern.backends.device.store import Store, now
from qkern.backends.mitigation import undo_readout
from qkern.backends.requests import Request
from qkern.backends.scores import as_seen
from qkern.circuits.circuit import identity

_LIFETIME = timedelta(hours=12)
_NO_ANGLES = Request(identity(0).with_angles, np.empty((1, 0)), ())


class _Calibration(NamedTuple):
    date: str
    packed: list[bytes]
    n_bits: int


class Calibrations:
    """What a store has of the readout of some qubits.

    `experiments(n)` is the n-th calibration: the pieces of the qubits prepared in 0, and in 1.
    """

    def __init__(self, store: Store, experiments: Callable[[int], list[list[Experiment]]]) -> None:
        self._store, self._experiments = store, experiments

    def needed(self, measuring: bool) -> list[PendingCircuits]:
        """The latest. The next, if there is none, or if it is too old for `measuring` anew."""
        number = len(self._stored)
        if number:
            age = datetime.fromisoformat(now()) - datetime.fromisoformat(self._stored[-1].date)
            if not measuring or age < _LIFETIME:
                number -= 1
        return [PendingCircuits(piece, _NO_ANGLES) for piece in chain(*self._experiments(number))]

    def in_force(self, date: str) -> int:
        """The number of the last one that was sent by this date, or else of the first."""
        return bisect_right(self._stored, date, lo=1, key=lambda stored: stored.date) - 1

    def inverse_confusion(self, number: int) -> Array:
        _, packed, n_bits = self._stored[number]
        ones = counts.mean_scores(packed, lambda _, bits: bits, as_seen(n_bits)).mean.T
        return undo_readout(np.stack([1 - ones, ones], axis=2))

    @cached_property
    def _stored(self) -> list[_Calibration]:
        [row], stored = row_digests(identity(0)), []
        for both in map(self._experiments, count()):
            if not all(list(self._store.keys(piece.digest)) for piece in chain(*both)):
                break
            zero, one = (joined(self._store, pieces, [(row, row)]) for pieces in both)
            date, n_bits = min(zero.dates + one.dates), len(both[0][0].compiled.measured)
            stored.append(_Calibration(date, zero.packed + one.packed, n_bits))
        return stored
