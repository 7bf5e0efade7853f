"""From the counts in a store to the mean score of each circuit."""

from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.device import counts
from qkern.backends.device.calibration import ReadoutCalibrations
from qkern.backends.device.circuit_sets import Experiment, pooled_counts
from qkern.backends.device.store import Store
from qkern.backends.jobs import Estimate
from qkern.backends.scores import Score, as_seen

_MOST_CIRCUITS_READ = 4096
"""The circuits in one query. Not tuned: it is under SQLite's limit of 32,766 values in a query."""
_MOST_BITS_SCORED = 2**21
"""The bits of outcomes that are scored at once. Not tuned: as floats they take 16 MB."""


class StoredRows(NamedTuple):
    """The rows of a request, with all that is needed to read their results from a store."""

    shot_batches: list[Experiment]
    digests: list[bytes]
    """The digest of each row's angles."""
    score: Score
    calibrations: ReadoutCalibrations | None
    """None if readout errors are left as they are."""

    @property
    def n_bits(self) -> int:
        return len(self.shot_batches[0].compiled.measured)

    def calibration_numbers(self, dates: list[str]) -> Array:
        """The number of the calibration in force at each date, or 0 if there are none."""
        if self.calibrations is None:
            return np.zeros(len(dates), int)
        return np.array([self.calibrations.in_force(date) for date in dates])

    def inverse_confusion(self, calibration_number: int) -> Array:
        """The matrices that undo readout errors, or that change nothing without calibrations."""
        if self.calibrations is None:
            return as_seen(self.n_bits)
        return self.calibrations.inverse_confusion(calibration_number)


def read_scores(
    store: Store, rows: StoredRows, pairs: list[tuple[bytes, bytes]], shots: int
) -> Estimate:
    """The mean scores of the circuit of each pair of row digests: shape (pairs, values).

    `shots` are those of one shot batch, which bound the number of its outcomes.
    """
    most_outcomes = len(rows.shot_batches) * min(shots, 2**rows.n_bits)
    chunk_size = min(_MOST_CIRCUITS_READ, _MOST_BITS_SCORED // (most_outcomes * rows.n_bits))
    estimates = []
    positions = []
    for chunk in spans(len(pairs), chunk_size):
        results = pooled_counts(store, rows.shot_batches, pairs[chunk])
        packed = [circuit_counts for circuit_counts, _ in results]
        numbers = rows.calibration_numbers([date for _, date in results])
        # The circuits that share a calibration are scored together, and put in order below.
        for number in np.unique(numbers):
            chosen = np.flatnonzero(numbers == number)
            correction = rows.inverse_confusion(number)
            estimates.append(
                counts.mean_scores([packed[k] for k in chosen], rows.score, correction)
            )
            positions.append(chunk.start + chosen)
    order = np.concatenate(positions).argsort()
    means, variances = zip(*estimates, strict=True)
    return Estimate(np.concatenate(means)[order], np.concatenate(variances)[order])
