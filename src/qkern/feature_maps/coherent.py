"""Coherent states, whose overlaps are Gaussians."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, pdtrc, softmax, xlogy
from sklearn.base import clone

from qkern._utils.memory import TooLargeError
from qkern._utils.params import COUNT, FINITE, Positive, between, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, identity, preparation
from qkern.feature_maps.base import FeatureMap, scalar_or_shape

_WIDEST_REGISTER = 14
"""Qubits for one column. Preparing them takes about 2¹⁴ gates, and they hold |α| up to about 125.
Not tuned: it only bounds the size of the circuit."""
_MOST_LOST = 1e-4
"""The probability that a register may cut off, before overlaps count as depending on the centre.
Not tuned: the overlaps' error is about this large."""
_CANDIDATE_WIDTHS = np.arange(1, 64)
"""The registers that sizing tries: all whose number of levels fits a 64-bit integer."""
_MOST_PHOTONS = 1e18
"""α² is capped at this, which the widest candidate still holds: 2⁶³ is 9e18."""


@parametrized
class CoherentFeatureMap(FeatureMap):
    """⊗_j |ψ_j>, with |ψ_j> ∝ Σ_{k<N} α^k/√k! |k> for α = (x_j − center_j)/σ.

    Two such states overlap by exp(−‖x − y‖²/2σ²), so their fidelity is exp(−‖x − y‖²/σ²).

    Parameters
    ----------
    sigma : the width σ.
    center : a number, or one for each column. It changes no overlap, but N grows as α². By default
        it is the middle of each column's range, over all rows of a job. Expectations, and overlaps
        on registers that are too small, do depend on it: use `sized_for(X)` for those.
    register_qubits : log₂ N, for all columns or for each. By default, the fewest that will do.
    tolerance : the most probability that such a default may cut from a column's state.
    """

    sigma: Positive = 1.0
    _: KW_ONLY
    center: Annotated[Any, FINITE, "array-like", None] = None
    register_qubits: Annotated[Any, COUNT, "array-like", None] = None
    tolerance: Annotated[float, between(0.0, 1.0, "neither")] = 1e-10

    def sized_for(self, *tables: Array) -> Self:
        """A copy with each column's centre and register filled in, however large they are."""
        self._validate_params()
        low = np.min([table.min(axis=0) for table in tables], axis=0)
        high = np.max([table.max(axis=0) for table in tables], axis=0)
        center = low / 2 + high / 2 if self.center is None else _per_column(self.center, len(low))
        if self.register_qubits is None:
            farthest = np.maximum(high - center, center - low)
            lost = self._lost_probability(_CANDIDATE_WIDTHS[:, None], farthest)
            n_too_narrow = np.count_nonzero(lost > self.tolerance, axis=0)
            qubits = n_too_narrow + 1
        else:
            qubits = _per_column(self.register_qubits, len(low))
            if qubits.dtype.kind not in "iu" or qubits.min() < 1:
                raise ValueError(f"register_qubits are whole numbers from 1; got {qubits}.")
        return clone(self).set_params(center=center, register_qubits=qubits)

    def for_rows(self, *tables: Array) -> Self:
        """The sized map, unless a register is too wide or the overlaps depend on these rows."""
        sized = self.sized_for(*tables)
        column = int(np.argmax(sized.register_qubits))
        width = sized.register_qubits[column]
        if width > _WIDEST_REGISTER and self.register_qubits is not None:
            raise TooLargeError(
                f"A register of {width} qubits has 2^{width} levels, and takes as many gates. Give "
                f"register_qubits of at most {_WIDEST_REGISTER}, or leave it out."
            )
        if width > _WIDEST_REGISTER:
            raise TooLargeError(
                f"At sigma={self.sigma:g}, the coherent states of column {column} take 2^{width} "
                f"levels, and as many gates; the limit is 2^{_WIDEST_REGISTER}. Scale the columns, "
                "or raise sigma. GaussianKernel gives the same overlaps without circuits."
            )
        # A small register cuts the states off, so they depend on the centre. A centre that
        # follows two tables together is not the one that the training rows had alone.
        if self.center is None and self.register_qubits is not None and len(tables) > 1:
            farthest = np.abs(np.vstack(tables) - sized.center).max(axis=0)
            if self._lost_probability(sized.register_qubits, farthest).max() > _MOST_LOST:
                self.require_fixed()
        return sized

    def require_fixed(self) -> None:
        if self.center is None or self.register_qubits is None:
            raise ValueError(
                "These values of CoherentFeatureMap depend on its center and register_qubits, "
                "which by default follow the rows of each call, so new rows would not match the "
                "training rows. Give both, or use CoherentFeatureMap(...).sized_for(X)."
            )

    def _lost_probability(self, n_qubits: Array, distance: Array) -> Array:
        """The probability that a register cuts from a value at this distance from the centre.

        That is P(k ≥ N), where the level k is Poisson with mean α².
        """
        with np.errstate(over="ignore"):
            photons = np.square(distance / self.sigma)
        return pdtrc(2.0**n_qubits - 1, np.minimum(photons, _MOST_PHOTONS))

    def registers(self, first_qubit: int = 0) -> list[range]:
        """The qubits of each column, for a map that has been sized."""
        stops = first_qubit + np.cumsum(self.register_qubits)
        starts = stops - self.register_qubits
        return [range(start, stop) for start, stop in zip(starts, stops, strict=True)]

    def amplitudes(self, X: Array, column: int) -> Array:
        """One column's states, of shape (rows, N), for a map that has been sized."""
        alpha = (X[:, column, None] - self.center[column]) / self.sigma
        k = np.arange(2 ** int(self.register_qubits[column]))
        log_weights = 2 * xlogy(k, np.abs(alpha)) - gammaln(k + 1)  # log(α^2k / k!)
        sizes = np.sqrt(softmax(log_weights, axis=1))
        return np.where((alpha < 0) & (k % 2 == 1), -sizes, sizes)

    def encode(self, X: Array) -> Circuit:
        preparations = [
            preparation(qubits, self.amplitudes(X, column))
            for column, qubits in enumerate(self.registers())
        ]
        return identity(0).then(*preparations)


def _per_column(values: ArrayLike, n_columns: int) -> Array:
    """A value for each column, from one number or from one for each."""
    rule = f"center and register_qubits are one number, or one for each of the {n_columns} columns"
    return np.full(n_columns, scalar_or_shape(values, (n_columns,), rule))
