"""Rows as the amplitudes of a state."""

from typing import Self

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, preparation
from qkern.feature_maps.base import FeatureMap


class AmplitudeFeatureMap(FeatureMap):
    """|x> = x/‖x‖, padded with zeros to a power of two, so K(x, y) = (x·y)²/(‖x‖²‖y‖²)."""

    def for_rows(self, *tables: Array) -> Self:
        """The map itself, unless a row is all zeros."""
        for table in tables:
            zero_rows = np.flatnonzero(~table.any(axis=1))
            if len(zero_rows) > 0:
                raise ValueError(
                    f"Amplitude encoding cannot normalise row {zero_rows[0]}, which is all zeros. "
                    "Drop that row, or add a constant column."
                )
        return self

    def encode(self, X: Array) -> Circuit:
        n_qubits = max(1, (X.shape[1] - 1).bit_length())
        amplitudes = np.empty((len(X), 2**n_qubits), dtype=X.dtype)
        amplitudes[:, X.shape[1] :] = 0
        # Dividing by the largest entry first keeps the squares from overflowing.
        largest = np.maximum(X.real.max(axis=1), -X.real.min(axis=1))
        np.divide(X, largest[:, None], out=amplitudes[:, : X.shape[1]])
        norms = np.sqrt(np.einsum("ij,ij->i", amplitudes, amplitudes))
        amplitudes *= 1 / norms[:, None]
        return preparation(range(n_qubits), amplitudes)
