"""Readout errors drift, so a result is corrected by the calibration of its own time."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.device import counts
from qkern.backends.device.circuit_sets import CircuitSet, Experiment, pooled_counts, row_digests
from qkern.backends.device.store import Store, now
from qkern.backends.mitigation import undo_readout
from qkern.backends.requests import Request
from qkern.backends.scores import as_seen
from qkern.circuits.circuit import identity

_LIFETIME = timedelta(hours=12)
"""The age at which a calibration is too old for new circuits. Not tuned: a shorter one follows
drift more closely, and pays more often for the two circuits of a calibration."""
_ONE_ROW_WITHOUT_ANGLES = Request(identity(0).with_angles, X=np.empty((1, 0)), qubits=())
"""The request behind a calibration circuit, which has no parameters."""


class CalibrationPair(NamedTuple):
    """The two circuits of a readout calibration: all qubits prepared in 0, and all in 1.

    Each has an experiment for each batch of its shots.
    """

    zeros: list[Experiment]
    ones: list[Experiment]

    @property
    def shot_batches(self) -> list[Experiment]:
        return self.zeros + self.ones


class _StoredCalibration(NamedTuple):
    """A calibration that has been measured."""

    date: str
    packed: list[bytes]
    """The counts of the qubits prepared in 0, and then in 1."""
    n_bits: int


class ReadoutCalibrations:
    """The readout calibrations of some physical qubits in a store, numbered from 0 by age.

    `experiments(number)` gives the experiments of the calibration with that number.
    """

    def __init__(self, store: Store, experiments: Callable[[int], CalibrationPair]) -> None:
        self._store = store
        self._experiments = experiments

    def needed(self, measuring: bool) -> list[CircuitSet]:
        """The circuits of the calibration that a call needs. They may be in the store already.

        The latest one serves, unless the call is `measuring` new circuits and it has expired.
        """
        if not self._stored or (measuring and self._latest_has_expired()):
            number = len(self._stored)
        else:
            number = len(self._stored) - 1
        shot_batches = self._experiments(number).shot_batches
        return [CircuitSet(shot_batch, _ONE_ROW_WITHOUT_ANGLES) for shot_batch in shot_batches]

    def in_force(self, date: str) -> int:
        """The number of the last calibration that was sent by this date, or else of the first."""
        return bisect_right(self._stored, date, lo=1, key=lambda stored: stored.date) - 1

    def inverse_confusion(self, number: int) -> Array:
        """For each qubit, the matrix that undoes its readout errors in this calibration."""
        stored = self._stored[number]
        estimate = counts.mean_scores(stored.packed, lambda _, bits: bits, as_seen(stored.n_bits))
        read_as_one = estimate.mean.T  # shape (qubits, prepared bit)
        return undo_readout(np.stack([1 - read_as_one, read_as_one], axis=2))

    def _latest_has_expired(self) -> bool:
        age = datetime.fromisoformat(now()) - datetime.fromisoformat(self._stored[-1].date)
        return age >= _LIFETIME

    @cached_property
    def _stored(self) -> list[_StoredCalibration]:
        """The calibrations that the store has whole, oldest first."""
        [row] = row_digests(identity(0))
        stored: list[_StoredCalibration] = []
        while True:
            pair = self._experiments(len(stored))
            if not all(
                list(self._store.keys(shot_batch.digest)) for shot_batch in pair.shot_batches
            ):
                return stored
            [(zeros, date_of_zeros)] = pooled_counts(self._store, pair.zeros, [(row, row)])
            [(ones, date_of_ones)] = pooled_counts(self._store, pair.ones, [(row, row)])
            calibration = _StoredCalibration(
                date=min(date_of_zeros, date_of_ones),
                packed=[zeros, ones],
                n_bits=len(pair.zeros[0].compiled.measured),
            )
            stored.append(calibration)
