"""What wide circuits lose, to underflow or to truncation, and telling the user so."""

import math
import warnings
from functools import cache

import numpy as np

from qkern._utils.rows import Array

_NARROWEST_TO_UNDERFLOW = 24
"""On fewer qubits a 0 means orthogonal states, and nothing is lost. Not tuned."""
_SAMPLED_ROWS = 8
"""A few rows tell whether most of a tile is 0, and cost nothing beside the tile."""
# Fidelities below these come out as 0. They leave a margin above the least normal numbers, which
# are 2**-1022 and 2**-126.
_LEAST_DOUBLE_FIDELITY = 2.0**-1000
_LEAST_SINGLE_FIDELITY = 2.0**-110
_LARGEST_ERROR = 2.0
"""A Pauli expectation lies between −1 and 1."""


class UnderflowWarning(RuntimeWarning):
    """Most values of a kernel matrix were too small for floating point, and came out as 0."""


class TruncationWarning(UserWarning):
    """States were truncated, as was asked. `bound` limits the error of any one result."""

    def __init__(self, message: str, bound: float = math.nan) -> None:
        super().__init__(message)
        self.bound = bound


def _least_fidelity(dtype: np.dtype) -> float:
    """The least fidelity that does not come out as 0 in this precision."""
    return _LEAST_DOUBLE_FIDELITY if dtype == np.float64 else _LEAST_SINGLE_FIDELITY


@cache
def flush_level(dtype: np.dtype, squared: bool = False) -> float:
    """The number which, added and subtracted, rounds to 0 an amplitude that would underflow.

    With `squared`, it does so for a fidelity.
    """
    least = _least_fidelity(dtype) if squared else _least_fidelity(dtype) ** 0.5
    return least / float(np.finfo(dtype).eps)


def warn_of_underflow(out: Array, symmetric: bool, n_qubits: int, dtype: np.dtype) -> None:
    """Warn if most of a tile of fidelities is 0, not counting the diagonal."""
    if n_qubits < _NARROWEST_TO_UNDERFLOW:
        return
    rows = out[:: math.ceil(len(out) / _SAMPLED_ROWS)]
    n_values = rows.size - len(rows) if symmetric else rows.size
    if np.count_nonzero(rows == 0) > n_values / 2:
        remedy = 'precision="double", ' if dtype != np.float64 else ""
        warnings.warn(
            f"Most kernel values underflow to 0: these states of {n_qubits} qubits are so nearly "
            f"orthogonal that their fidelities are under {_least_fidelity(dtype):.0e}, and no "
            f"model can learn from them. Use {remedy}a smaller bandwidth (about 1/√columns on "
            "standardised columns), fewer columns, or a ProjectedKernel.",
            UnderflowWarning,
            stacklevel=2,
        )


def warn_of_truncation(truncation: float, angle: float) -> None:
    """Warn of the error of truncated states, which lie within `angle` of the exact ones."""
    bound = min(_LARGEST_ERROR, 2 * angle)
    # The text is rounded up, so that Python shows it once and not for every tile.
    shown = 10.0 ** math.ceil(math.log10(bound))
    message = (
        f"With truncation={truncation:g}, each kernel value and each Pauli expectation is off by "
        f"at most {min(shown, _LARGEST_ERROR):g}. Set truncation=0 for exact values."
    )
    warnings.warn(TruncationWarning(message, bound), stacklevel=2)
